/* Runs the cycle counter for a moment, to see whether it counts and interrupts. The sampler does so
 * before it chooses a rung, and the doctor on each CPU. That an event opens proves nothing: the
 * secure world may have locked the counters, or the device tree may name the wrong interrupt. */
#pragma once

#include "libop/events/spec.h"
#include "libop/perf/kernel.h"

enum op_probe_result {
	OP_PROBE_WORKS,
	OP_PROBE_NO_INTERRUPT, /* the kernel knows that it can only count */
	OP_PROBE_SILENT,       /* it counts, but the interrupt never comes */
	OP_PROBE_DEAD,         /* it stays at 0 */
	OP_PROBE_ABSENT,
	OP_PROBE_UNKNOWN, /* we may not try, or the thread did not get to run with it */
};

/* Spins in the calling thread, which should be on `cpu`: for under a millisecond if the counter
 * works, and at most a fifth of a second. */
enum op_probe_result op_probe_cycles(const struct op_perf_kernel *kernel,
				     const struct op_machine *machine, uint32_t cpu);

/* Counts the calling thread's cycles for two milliseconds. 0 if that cannot be done. */
uint32_t op_probe_speed_khz(const struct op_perf_kernel *kernel, const struct op_machine *machine,
			    uint32_t cpu);
