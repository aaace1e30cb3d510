/* Measures what the kernel spends on one record, which it charges to whichever thread is switching
 * and reports nowhere. That varies a hundredfold between machines, and with a CPU's speed.
 *
 * A few events on the calling thread each write a record whenever it sleeps. The kernel writes them
 * one after the other, so the time between two stamps is the cost of the first. */
#pragma once

#include "daemon/source/rings/ring.h"

#define OP_METER_READINGS 9

struct op_meter_readings {
	uint32_t ns[OP_METER_READINGS];
	uint32_t count; /* ever taken */
};

/* All zeroes is a closed meter. Closing one keeps its readings. */
struct op_meter {
	int fds[3];
	size_t fd_count;
	struct op_ring ring;
	struct op_meter_readings plain, stack;
};

/* `stack_attr` says what a sample with a stack holds; NULL if there are none, and then switch
 * records are measured. If this fails, the meter stays closed and gives guesses. */
void op_meter_open(struct op_meter *meter, const struct op_perf_kernel *kernel,
		   const struct op_perf_attr *stack_attr);
void op_meter_close(struct op_meter *meter, const struct op_perf_kernel *kernel);

/* Takes the readings that have come. It makes no system call. */
void op_meter_read(struct op_meter *meter, struct op_ring_spill *spill);

/* Medians of the latest readings. */
uint32_t op_meter_plain_ns(const struct op_meter *meter);
uint32_t op_meter_stack_ns(const struct op_meter *meter);
