#include "daemon/source/waits/meter.h"

#include "libop/base/clock.h"
#include "libop/base/vec.h"

enum {
	MOST_READINGS = 32,
	OUTLIER_FACTOR = 3,
	FIRST_GUESS_NS = 500,
	PLAIN_PER_STACK = 8, /* roughly */
};

void op_meter_close(struct op_meter *meter, const struct op_perf_kernel *kernel)
{
	op_ring_unmap(&meter->ring, kernel);
	while (meter->fd_count)
		kernel->close(meter->fds[--meter->fd_count]);
}

static bool add_event(struct op_meter *meter, const struct op_perf_kernel *kernel)
{
	const struct op_perf_attr attr = {
		.type = OP_PERF_TYPE_SOFTWARE,
		.config = OP_PERF_SW_DUMMY,
		.sample_type = OP_PERF_SAMPLE_TIME,
		.flags = OP_PERF_CONTEXT_SWITCH | OP_PERF_SAMPLE_ID_ALL | OP_PERF_EXCLUDE_KERNEL |
			 OP_PERF_USE_CLOCKID,
		.clockid = CLOCK_MONOTONIC,
	};
	const int fd = kernel->open(&attr, 0, -1, -1);
	if (fd < 0)
		return false;
	meter->fds[meter->fd_count++] = fd;
	if (meter->fd_count == 1)
		return op_ring_map(&meter->ring, kernel, fd, op_ring_page_bytes());
	return !kernel->ioctl(fd, OP_PERF_IOC_SET_OUTPUT, (unsigned long)meter->fds[0]);
}

void op_meter_open(struct op_meter *meter, const struct op_perf_kernel *kernel)
{
	while (meter->fd_count < OP_COUNT_OF(meter->fds))
		if (!add_event(meter, kernel)) {
			op_meter_close(meter, kernel);
			return;
		}
}

/* It starts from a guess, and rises by steps to meet a slow machine. */
void op_record_cost_add(struct op_record_cost *cost, uint64_t reading_ns)
{
	if (!reading_ns) /* some clocks move only at the tick */
		return;
	const uint64_t mean_ns = OP_MAX(cost->mean_ns, FIRST_GUESS_NS);
	cost->readings = OP_MIN(cost->readings + 1, MOST_READINGS);
	const uint64_t most_ns = mean_ns * OUTLIER_FACTOR * MOST_READINGS / cost->readings;
	const uint64_t sum_ns =
		(uint64_t)cost->mean_ns * (cost->readings - 1) + OP_MIN(reading_ns, most_ns);
	cost->mean_ns = (uint32_t)OP_MIN(sum_ns / cost->readings, OP_SECOND_NS);
}

void op_meter_read(struct op_meter *meter, struct op_ring_spill *spill)
{
	if (!meter->fd_count)
		return;
	const uint32_t head = op_ring_head(&meter->ring);
	uint64_t out_ns = 0; /* of the record before, if that was a switch out */
	struct op_perf_header header;
	struct op_cursor body;
	for (uint32_t at = meter->ring.tail;
	     at != head && op_ring_read(&meter->ring, &at, head, spill, &header, &body);) {
		const uint64_t time_ns = op_cursor_u64(&body);
		const bool is_out = header.type == OP_PERF_RECORD_SWITCH &&
				    (header.misc & OP_PERF_MISC_SWITCH_OUT);
		if (is_out && out_ns)
			op_record_cost_add(&meter->plain, time_ns - out_ns);
		out_ns = is_out ? time_ns : 0;
	}
	op_ring_release_to(&meter->ring, head);
}

uint32_t op_meter_plain_ns(const struct op_meter *meter)
{
	if (meter->plain.readings)
		return meter->plain.mean_ns;
	return meter->stack.readings ? meter->stack.mean_ns / PLAIN_PER_STACK : FIRST_GUESS_NS;
}

uint32_t op_meter_stack_ns(const struct op_meter *meter)
{
	return meter->stack.readings ? meter->stack.mean_ns
				     : PLAIN_PER_STACK * op_meter_plain_ns(meter);
}
