#include "daemon/source/waits/meter.h"

#include "libop/base/clock.h"
#include "libop/base/vec.h"

#define PLAIN_SAMPLE_TYPE OP_PERF_SAMPLE_TIME

enum {
	PLAIN_BYTES = 16, /* a header and a time */
	RING_BYTES = 64 << 10,
	LEAST_READINGS = 3,
	GUESSED_PLAIN_NS = 400,
	GUESSED_STACK_NS = 2500,
};

void op_meter_close(struct op_meter *meter, const struct op_perf_kernel *kernel)
{
	op_ring_unmap(&meter->ring, kernel);
	while (meter->fd_count)
		kernel->close(meter->fds[--meter->fd_count]);
}

static bool add_event(struct op_meter *meter, const struct op_perf_kernel *kernel,
		      const struct op_perf_attr *attr, uint32_t ring_bytes)
{
	const int fd = kernel->open(attr, 0, -1, -1);
	if (fd < 0)
		return false;
	meter->fds[meter->fd_count++] = fd;
	if (meter->fd_count == 1)
		return op_ring_map(&meter->ring, kernel, fd, ring_bytes);
	return !kernel->ioctl(fd, OP_PERF_IOC_SET_OUTPUT, (unsigned long)meter->fds[0]);
}

/* The sample with the stack lies between two plain ones, whichever way the kernel goes. */
static bool add_samples(struct op_meter *meter, const struct op_perf_kernel *kernel,
			const struct op_perf_attr *stack_attr)
{
	const struct op_perf_attr plain = {
		.type = OP_PERF_TYPE_SOFTWARE,
		.config = OP_PERF_SW_CONTEXT_SWITCHES,
		.sample_period = 1,
		.sample_type = PLAIN_SAMPLE_TYPE,
		.flags = stack_attr->flags & OP_PERF_USE_CLOCKID,
		.clockid = stack_attr->clockid,
	};
	struct op_perf_attr stack = *stack_attr;
	stack.type = plain.type;
	stack.config = plain.config;
	stack.sample_type &=
		~(uint64_t)(OP_PERF_SAMPLE_IP | OP_PERF_SAMPLE_TID | OP_PERF_SAMPLE_RAW);
	stack.flags &= ~(OP_PERF_DISABLED | OP_PERF_INHERIT);
	const uint32_t bytes = OP_MAX(RING_BYTES, op_ring_page_bytes());
	return add_event(meter, kernel, &plain, bytes) && add_event(meter, kernel, &stack, 0) &&
	       add_event(meter, kernel, &plain, 0);
}

static bool add_switch_records(struct op_meter *meter, const struct op_perf_kernel *kernel)
{
	const struct op_perf_attr attr = {
		.type = OP_PERF_TYPE_SOFTWARE,
		.config = OP_PERF_SW_DUMMY,
		.sample_type = PLAIN_SAMPLE_TYPE,
		.flags = OP_PERF_CONTEXT_SWITCH | OP_PERF_SAMPLE_ID_ALL | OP_PERF_EXCLUDE_KERNEL |
			 OP_PERF_USE_CLOCKID,
		.clockid = CLOCK_MONOTONIC,
	};
	return add_event(meter, kernel, &attr, op_ring_page_bytes()) &&
	       add_event(meter, kernel, &attr, 0);
}

void op_meter_open(struct op_meter *meter, const struct op_perf_kernel *kernel,
		   const struct op_perf_attr *stack_attr)
{
	if (!meter->fd_count && !(stack_attr ? add_samples(meter, kernel, stack_attr)
					     : add_switch_records(meter, kernel)))
		op_meter_close(meter, kernel);
}

/* Where the time from one record to the next belongs; NULL if the thread slept between them. */
static struct op_meter_readings *readings_for(struct op_meter *meter, struct op_perf_header first,
					      struct op_perf_header next)
{
	if (first.type != next.type)
		return NULL;
	if (first.type == OP_PERF_RECORD_SWITCH)
		return first.misc & next.misc & OP_PERF_MISC_SWITCH_OUT ? &meter->plain : NULL;
	if (first.type != OP_PERF_RECORD_SAMPLE ||
	    (first.size == PLAIN_BYTES) == (next.size == PLAIN_BYTES))
		return NULL;
	return first.size == PLAIN_BYTES ? &meter->plain : &meter->stack;
}

void op_meter_read(struct op_meter *meter, struct op_ring_spill *spill)
{
	if (!meter->fd_count)
		return;
	const uint32_t head = op_ring_head(&meter->ring);
	struct op_perf_header before = { 0 }, header;
	uint64_t before_ns = 0;
	struct op_cursor body;
	for (uint32_t at = meter->ring.tail;
	     at != head && op_ring_read(&meter->ring, &at, head, spill, &header, &body);) {
		const uint64_t time_ns = op_cursor_u64(&body);
		struct op_meter_readings *readings = readings_for(meter, before, header);
		if (readings && time_ns > before_ns) /* some clocks move only at the tick */
			readings->ns[readings->count++ % OP_METER_READINGS] =
				(uint32_t)OP_MIN(time_ns - before_ns, UINT32_MAX);
		before = header;
		before_ns = time_ns;
	}
	op_ring_release_to(&meter->ring, head);
}

static uint32_t median_ns(const struct op_meter_readings *readings, uint32_t guess_ns)
{
	const uint32_t count = OP_MIN(readings->count, OP_METER_READINGS);
	if (count < LEAST_READINGS)
		return guess_ns;
	uint32_t sorted[OP_METER_READINGS];
	for (uint32_t i = 0; i < count; i++) {
		sorted[i] = readings->ns[i];
		for (uint32_t at = i; at && sorted[at] < sorted[at - 1]; at--)
			OP_SWAP(sorted[at], sorted[at - 1]);
	}
	return sorted[(count - 1) / 2];
}

uint32_t op_meter_plain_ns(const struct op_meter *meter)
{
	return median_ns(&meter->plain, GUESSED_PLAIN_NS);
}

uint32_t op_meter_stack_ns(const struct op_meter *meter)
{
	return median_ns(&meter->stack, GUESSED_STACK_NS);
}
