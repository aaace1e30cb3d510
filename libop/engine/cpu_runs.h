/* Inside the engine: the last threads to have run on each CPU. They tell who had it while another
 * thread waited. */
#pragma once

#include "libop/base/table.h"
#include "libop/model/session.h"

#define OP_CPU_RUNS 256

struct op_cpu_history {
	uint64_t switched_ns; /* at the last switch that was seen, or 0 */
	bool is_running;      /* the newest run has not ended */
	uint32_t count;       /* of all runs so far; the newest is at count - 1, modulo the size */
	struct op_cpu_run {
		struct op_thread_id thread;
		uint64_t start_ns, end_ns;
	} runs[OP_CPU_RUNS];
};

/* All zeroes is empty. */
struct op_cpu_runs {
	OP_VEC(struct op_cpu_history *) cpus; /* by number; NULL for one that has had no switch */
};

void op_cpu_runs_release(struct op_cpu_runs *runs);

/* Both ignore a CPU whose number is not believable. */
OP_MUST_CHECK struct op_error *op_cpu_runs_begin(struct op_cpu_runs *runs, uint32_t cpu,
						 struct op_thread_id thread, uint64_t time_ns);
OP_MUST_CHECK struct op_error *op_cpu_runs_end(struct op_cpu_runs *runs, uint32_t cpu,
					       struct op_thread_id thread, uint64_t time_ns);

/* The time of the CPU's last switch, or 0; and the earliest of those of all CPUs. */
uint64_t op_cpu_runs_switched_ns(const struct op_cpu_runs *runs, uint32_t cpu);
uint64_t op_cpu_runs_earliest_switch_ns(const struct op_cpu_runs *runs);

/* Who ran longest in that time, or in as much of its end as is remembered. False if the CPU was
 * idle for longer, or ran threads whose switches are not reported. */
bool op_cpu_runs_holder(const struct op_cpu_runs *runs, uint32_t cpu, uint64_t from_ns,
			uint64_t to_ns, struct op_thread_id *out);
