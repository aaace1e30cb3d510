/* A short trial of the cycle counter. That an event opens proves nothing: the secure world may have
 * locked the counters, or the device tree may name the wrong interrupt. */
#pragma once

#include "libop/events/spec.h"
#include "libop/perf/kernel.h"

enum op_verdict {
	OP_VERDICT_WORKS,
	OP_VERDICT_NO_INTERRUPT, /* the kernel knows that it can only count */
	OP_VERDICT_SILENT,       /* it counts, but the interrupt never comes */
	OP_VERDICT_DEAD,         /* it stays at 0 */
	OP_VERDICT_ABSENT,
	OP_VERDICT_UNKNOWN, /* we may not try, or the thread did not get to run with it */
};

/* Spins in the calling thread, which should be on `cpu`: for under a millisecond if the counter
 * works, and at most a fifth of a second. */
enum op_verdict op_probe_cycles(const struct op_perf_kernel *kernel,
				const struct op_machine *machine, uint32_t cpu);
