/* What this kernel lets this user see of waits, and sentences for what it does not. */
#pragma once

#include "daemon/source/rings/features.h"
#include "libop/base/text.h"
#include "libop/kernel/trace_format.h"

/* A tracepoint of the scheduler, and where its fields are. */
struct op_sched_tracepoint {
	bool exists;
	uint64_t id;
	struct op_trace_field type, flags, own_tid; /* as in every tracepoint */
	struct op_trace_field other_tid;            /* the thread that comes next, or is woken */
	struct op_trace_field state; /* of sched_switch: that of the one that leaves */
};

struct op_wait_abilities {
	bool whole_cpus;     /* else only the target's threads can be watched */
	bool switch_records; /* PERF_RECORD_SWITCH */
	bool preempt_flag;   /* and they say whether the thread could have run on */
	bool switch_samples; /* a call chain at each switch */
	bool schedstat;      /* /proc says how long a thread has waited for a CPU */

	/* Whether sched_switch is used in place of switch records, since the kernel can filter it
	 * by thread. Not inside a PID namespace: tracepoints number threads as the outermost does.
	 */
	bool filters;
	struct op_sched_tracepoint sched_switch, sched_waking;
};

struct op_wait_abilities op_wait_abilities_probe(const struct op_perf_kernel *kernel,
						 const struct op_features *features);

/* Whether switches can be recorded at all. If not, /proc is polled. */
static inline bool op_wait_abilities_trace(const struct op_wait_abilities *can)
{
	return can->switch_records || can->filters;
}

/* Adds a sentence for each thing that is missing, with the way to get it. */
OP_MUST_CHECK struct op_error *op_wait_abilities_explain(const struct op_wait_abilities *can,
							 const struct op_features *features,
							 struct op_strings *notes);
