#include "daemon/source/rings/probe.h"

#include <errno.h>

#include "daemon/source/rings/ring.h"
#include "libop/base/clock.h"

#define READ_FORMAT OP_PERF_FORMAT_TIME_RUNNING
#define COUNTS_WITHIN_NS (20 * OP_MILLISECOND_NS)
#define MEASURED_NS (2 * OP_MILLISECOND_NS)
#define INTERRUPTS_WITHIN_NS (200 * OP_MILLISECOND_NS) /* an emulator's can be very late */

enum {
	PERIOD_CYCLES = 100003,
	OVERDUE_PERIODS = 16,
	SPINS_A_CHECK = 20000,
};

/* User mode alone needs the least privilege, but some PMUs refuse to exclude anything. */
static int open_on_self(const struct op_perf_kernel *kernel, const struct op_encoding *encoding,
			uint64_t period)
{
	struct op_perf_attr attr = {
		.type = encoding->type,
		.config = encoding->config,
		.config1 = encoding->config1,
		.sample_period = period,
		.sample_type = OP_PERF_SAMPLE_IP,
		.read_format = READ_FORMAT,
		.flags = OP_PERF_EXCLUDE_KERNEL | OP_PERF_EXCLUDE_HV | OP_PERF_EXCLUDE_GUEST,
	};
	const int fd = kernel->open(&attr, 0, -1, -1);
	if (fd >= 0 || errno == ENOENT)
		return fd;
	attr.flags = 0;
	return kernel->open(&attr, 0, -1, -1);
}

static void spin(void)
{
	for (volatile unsigned spins = 0; spins < SPINS_A_CHECK; spins++)
		;
}

static bool read_counter(const struct op_perf_kernel *kernel, int fd, struct op_perf_reading *out)
{
	uint64_t words[2];
	return kernel->read(fd, words, sizeof words) == sizeof words &&
	       op_perf_decode_reading(READ_FORMAT,
				      op_cursor_over(words, sizeof words, OP_HOST_BIG_ENDIAN), 0,
				      out);
}

static bool find_cycles(const struct op_machine *machine, uint32_t cpu, struct op_encoding *out)
{
	const struct op_spec spec = op_spec_default(machine, &(struct op_spec_rules){ 0 });
	OP_SCOPED(op_error) err = op_spec_resolve(machine, &spec, cpu, out);
	return !err && out->available && out->hardware;
}

/* `ring` is NULL for a counter that is known to have no interrupt. */
static enum op_probe_result watch(const struct op_perf_kernel *kernel, int fd,
				  const struct op_ring *ring)
{
	const uint64_t start_ns = op_clock_ns(CLOCK_THREAD_CPUTIME_ID);
	for (;;) {
		spin();
		if (ring && op_ring_head(ring))
			return OP_PROBE_WORKS;

		struct op_perf_reading reading;
		if (!read_counter(kernel, fd, &reading))
			return OP_PROBE_UNKNOWN;
		if (reading.value && !ring)
			return OP_PROBE_NO_INTERRUPT;
		if (!reading.value && reading.running_ns >= COUNTS_WITHIN_NS)
			return OP_PROBE_DEAD;
		if (reading.running_ns >= INTERRUPTS_WITHIN_NS)
			return reading.value / PERIOD_CYCLES >= OVERDUE_PERIODS ? OP_PROBE_SILENT
										: OP_PROBE_UNKNOWN;
		/* We have moved to another kind of core, or other events hold the counters. */
		const uint64_t spent_ns = op_clock_ns(CLOCK_THREAD_CPUTIME_ID) - start_ns;
		if (spent_ns > 2 * reading.running_ns + COUNTS_WITHIN_NS)
			return OP_PROBE_UNKNOWN;
	}
}

enum op_probe_result op_probe_cycles(const struct op_perf_kernel *kernel,
				     const struct op_machine *machine, uint32_t cpu)
{
	struct op_encoding encoding;
	if (!find_cycles(machine, cpu, &encoding))
		return OP_PROBE_ABSENT;

	int fd = open_on_self(kernel, &encoding, PERIOD_CYCLES);
	const bool interrupts = fd >= 0;
	if (!interrupts && (errno == EOPNOTSUPP || errno == EINVAL))
		fd = open_on_self(kernel, &encoding, 0);
	if (fd < 0)
		return errno == ENOENT || errno == ENODEV ? OP_PROBE_ABSENT : OP_PROBE_UNKNOWN;

	struct op_ring ring = { 0 };
	enum op_probe_result result = OP_PROBE_UNKNOWN;
	if (!interrupts || op_ring_map(&ring, kernel, fd, op_ring_page_bytes()))
		result = watch(kernel, fd, interrupts ? &ring : NULL);
	op_ring_unmap(&ring, kernel);
	kernel->close(fd);
	return result;
}

uint32_t op_probe_speed_khz(const struct op_perf_kernel *kernel, const struct op_machine *machine,
			    uint32_t cpu)
{
	struct op_encoding encoding;
	const int fd =
		find_cycles(machine, cpu, &encoding) ? open_on_self(kernel, &encoding, 0) : -1;
	if (fd < 0)
		return 0;
	const uint64_t end_ns = op_clock_ns(CLOCK_THREAD_CPUTIME_ID) + COUNTS_WITHIN_NS;
	struct op_perf_reading reading = { 0 };
	do
		spin();
	while (read_counter(kernel, fd, &reading) && reading.running_ns < MEASURED_NS &&
	       op_clock_ns(CLOCK_THREAD_CPUTIME_ID) < end_ns);
	kernel->close(fd);
	if (reading.running_ns < MEASURED_NS)
		return 0;
	return (uint32_t)OP_MIN(reading.value * OP_MILLISECOND_NS / reading.running_ns, UINT32_MAX);
}
