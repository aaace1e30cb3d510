/* Measures what the kernel spends on one record, which it charges to whichever thread is switching
 * and reports nowhere. That varies a hundredfold between machines, and with a CPU's speed.
 *
 * When two events record the same switch, the kernel writes their records one after the other, so
 * the time between the two stamps is the cost of the first. A stack is followed by its switch in
 * any case. For a plain record, the meter has two events of its own on the calling thread. */
#pragma once

#include "daemon/source/rings/ring.h"

/* A moving average, which a rare interruption hardly moves. */
struct op_record_cost {
	uint32_t mean_ns;
	uint32_t readings; /* up to the number that it is taken over */
};

/* All zeroes is a closed meter. Closing one keeps its readings. */
struct op_meter {
	int fds[2];
	size_t fd_count;
	struct op_ring ring;
	struct op_record_cost plain, stack;
};

/* If this fails, as it does before Linux 4.3, the meter stays closed and gives a guess. */
void op_meter_open(struct op_meter *meter, const struct op_perf_kernel *kernel);
void op_meter_close(struct op_meter *meter, const struct op_perf_kernel *kernel);

/* Takes the readings that have come. It makes no system call. */
void op_meter_read(struct op_meter *meter, struct op_ring_spill *spill);

void op_record_cost_add(struct op_record_cost *cost, uint64_t reading_ns);

uint32_t op_meter_plain_ns(const struct op_meter *meter);
uint32_t op_meter_stack_ns(const struct op_meter *meter);
