/* Finds how far boot time, which the timeline is in, is ahead of the clock of the records.
 *
 * Records cannot carry boot time itself: the kernel refuses that clock to counters that interrupt
 * by NMI. They carry the monotonic clock, which stands still in suspend; or, before Linux 4.1, the
 * scheduler's, which a program cannot read at all. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct op_record_clock {
	bool is_monotonic;
	bool is_known;
	uint64_t offset_ns;   /* boot time less the records' clock, modulo 2^64, as last found */
	uint64_t shift_ns;    /* what our time namespace adds to the monotonic clock */
	uint64_t observed_ns; /* boot time */
};

void op_record_clock_init(struct op_record_clock *clock, bool is_monotonic);

/* For the scheduler's clock: a record with that time had been written by that boot time. */
void op_record_clock_observe(struct op_record_clock *clock, uint64_t record_ns, uint64_t boot_ns);

uint64_t op_record_clock_boot_offset(struct op_record_clock *clock);
