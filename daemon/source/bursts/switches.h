/* The perf event that tells when a thread leaves and enters a CPU. opbranches needs it to hold a
 * thread, and the recorder opens it once beforehand, to see whether that will be allowed. */
#pragma once

#include "libop/arch/arch.h"
#include "libop/perf/abi.h"

/* Gives a sample of the user registers each time that the thread leaves its CPU, and a record each
 * time that it enters one, maps or protects memory, or runs another program. The samples are taken
 * in the kernel, and so need the right to profile it. */
static inline struct op_perf_attr op_switch_event(void)
{
	return (struct op_perf_attr){
		.type = OP_PERF_TYPE_SOFTWARE,
		.config = OP_PERF_SW_CONTEXT_SWITCHES,
		.sample_period = 1,
		.sample_type = OP_PERF_SAMPLE_CPU | OP_PERF_SAMPLE_REGS_USER,
		.flags = OP_PERF_CONTEXT_SWITCH | OP_PERF_MMAP | OP_PERF_MMAP_DATA | OP_PERF_COMM |
			 OP_PERF_COMM_EXEC,
		.sample_regs_user = op_arch_of_this_program()->all_perf_registers,
	};
}
