#include "daemon/recorder/record_clock.h"

#include <inttypes.h>
#include <stdio.h>

#include "libop/base/clock.h"
#include "libop/base/file.h"
#include "libop/base/vec.h"

/* The two clocks drift apart by less than one part in so many. */
#define DRIFT_DIVISOR 2000

/* The rings are read ten times a second, so a record that seems older than this was written before
 * a suspend or while the reader was held up. */
#define MOST_RECORD_AGE_NS (500 * OP_MILLISECOND_NS)

void op_record_clock_init(struct op_record_clock *clock, bool is_monotonic)
{
	*clock = (struct op_record_clock){ .is_monotonic = is_monotonic };
	char line[64];
	int64_t seconds, nanoseconds;
	if (op_file_first_line("/proc/self/timens_offsets", line, sizeof line) &&
	    sscanf(line, "monotonic %11" SCNd64 " %9" SCNd64, &seconds, &nanoseconds) == 2)
		clock->shift_ns = (uint64_t)seconds * OP_SECOND_NS + (uint64_t)nanoseconds;
}

/* A record is read some time after it is written, so each gives too large an offset. The least of
 * the recent ones is the best. */
void op_record_clock_observe(struct op_record_clock *clock, uint64_t record_ns, uint64_t boot_ns)
{
	const uint64_t excess_ns = boot_ns - record_ns - clock->offset_ns;
	const uint64_t drift_ns = (boot_ns - clock->observed_ns) / DRIFT_DIVISOR;
	const bool is_age = clock->is_known && excess_ns < MOST_RECORD_AGE_NS;
	clock->offset_ns += is_age ? OP_MIN(excess_ns, drift_ns) : excess_ns;
	clock->observed_ns = boot_ns;
	clock->is_known = true;
}

uint64_t op_record_clock_boot_offset(struct op_record_clock *clock)
{
	if (!clock->is_monotonic)
		return clock->offset_ns;
	/* Being preempted between the two reads makes the offset too small, never too large. */
	const uint64_t boot_ns = op_clock_ns(CLOCK_BOOTTIME);
	const uint64_t offset_ns = boot_ns - op_clock_ns(CLOCK_MONOTONIC) + clock->shift_ns;
	if (!clock->is_known || (int64_t)(offset_ns - clock->offset_ns) > 0)
		clock->offset_ns = offset_ns;
	clock->is_known = true;
	return clock->offset_ns;
}
