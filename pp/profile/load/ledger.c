/* Adds up each item of the ledger, and gives it a name for scripts and a label for people. */
#include "pp/profile/load/steps.h"

#define SLOW_DOWN "sample less often"

static const struct op_ledger_entry known[] = {
	{ OP_LEDGER_RECEIVED, "received", "received", NULL, 0 },
	{ OP_LEDGER_STORED, "stored", "stored", NULL, 0 },
	{ OP_LEDGER_FILTERED_IMAGE, "filtered_image", "not in --image", NULL, 0 },
	{ OP_LEDGER_FILTERED_MODE, "filtered_mode", "in a mode that the event excludes", NULL, 0 },
	{ OP_LEDGER_LOST_RING, "lost_ring", "the kernel's buffer was full", SLOW_DOWN, 0 },
	{ OP_LEDGER_LOST_HARDWARE, "lost_hardware", "the hardware dropped them", SLOW_DOWN, 0 },
	{ OP_LEDGER_LOST_MALFORMED, "lost_malformed", "their records could not be decoded", NULL,
	  0 },
	{ OP_LEDGER_LOST_MEMORY, "lost_memory", "the recorder ran out of memory",
	  "record with less separation or shallower call graphs", 0 },
	{ OP_LEDGER_LOST_DAMAGE, "lost_damage", "a sample file is damaged",
	  "copy the session again, if this is a copy", 0 },
	{ OP_LEDGER_UNMAPPED, "unmapped", "samples in no known mapping, shown as [unknown]", NULL,
	  0 },
	{ OP_LEDGER_UNIDENTIFIED, "unidentified", "samples in files that could not be identified",
	  NULL, 0 },
	{ OP_LEDGER_UNNAMED, "unnamed", "samples whose names a limit may have cost", NULL, 0 },
	{ OP_LEDGER_FOLDED, "folded", "samples folded into [other] to save space", NULL, 0 },
	{ OP_LEDGER_THROTTLES, "throttles", "times that the kernel throttled sampling",
	  SLOW_DOWN ", or raise kernel.perf_event_max_sample_rate", 0 },
	{ OP_LEDGER_GAPS, "gaps", "gaps in the recording", "the recorder's log says why", 0 },
	{ OP_LEDGER_LOST_TRACKING, "lost_tracking", "records of processes and mappings lost",
	  SLOW_DOWN, 0 },
	{ OP_LEDGER_UNFINISHED, "unfinished", "recordings that had not ended when they were copied",
	  NULL, 0 },
	{ OP_LEDGER_FOLDED_THREADS, "folded_threads",
	  "samples that lost their thread and CPU to save space", NULL, 0 },
	{ OP_LEDGER_FOLDED_STACKS, "folded_stacks",
	  "samples whose inner calls were folded to save space", NULL, 0 },
	{ OP_LEDGER_FOLDED_NAMES, "folded_names",
	  "samples that lost a command, thread name, cgroup or mode to save space", NULL, 0 },
	{ OP_LEDGER_WAIT_GAPS, "wait_gaps", "gaps in the record of waits", NULL, 0 },
	{ OP_LEDGER_WAIT_LOST_SWITCHES, "wait_lost_switches", "records of switches lost", NULL, 0 },
	{ OP_LEDGER_WAIT_NO_STACKS_NS, "wait_no_stacks_ns",
	  "nanoseconds in which short waits were recorded without stacks", NULL, 0 },
	{ OP_LEDGER_WAIT_POLLED_NS, "wait_polled_ns",
	  "nanoseconds in which waits were polled, not traced", NULL, 0 },
	{ OP_LEDGER_WAIT_COST_NS, "wait_cost_ns",
	  "nanoseconds of CPU time spent on recording waits", NULL, 0 },
	{ OP_LEDGER_BURST_BRANCHES, "burst_branches", "taken branches found", NULL, 0 },
	{ OP_LEDGER_BURST_COST_NS, "burst_cost_ns", "CPU time spent on bursts", NULL, 0 },
	{ OP_LEDGER_BURST_TARGET_NS, "burst_target_ns", "CPU time of the programs", NULL, 0 },
	{ OP_LEDGER_BURST_STOPPED_NS, "burst_stopped_ns", "time that threads were stopped", NULL,
	  0 },
	{ OP_LEDGER_BURST_HOLDS, "burst_holds", "times that a thread was held", NULL, 0 },
	{ OP_LEDGER_BURST_CALLS_PASSED, "burst_calls_passed",
	  "system calls that a thread was followed through", NULL, 0 },
	{ OP_LEDGER_ENDED_LENGTH, "ended_length", "at their full length", NULL, 0 },
	{ OP_LEDGER_ENDED_SYSTEM_CALL, "ended_system_call", "at a system call", NULL, 0 },
	{ OP_LEDGER_ENDED_INSTRUCTION, "ended_instruction",
	  "at an instruction that is not emulated", NULL, 0 },
	{ OP_LEDGER_ENDED_MEMORY, "ended_memory", "at memory that cannot be copied", NULL, 0 },
	{ OP_LEDGER_ENDED_GENERATED_CODE, "ended_generated_code", "at code that is in no file",
	  NULL, 0 },
	{ OP_LEDGER_ENDED_WAITING, "ended_waiting", "waiting for another thread", NULL, 0 },
	{ OP_LEDGER_ENDED_TIME, "ended_time", "at memory that was not copied in time", NULL, 0 },
	{ OP_LEDGER_ENDED_UNKNOWN, "ended_unknown", "at a value that is not known", NULL, 0 },
	{ OP_LEDGER_SKIPPED_IDLE, "skipped_idle", "the thread was no longer running", NULL, 0 },
	{ OP_LEDGER_SKIPPED_SIGNALS, "skipped_signals", "the thread has no signal to spare", NULL,
	  0 },
	{ OP_LEDGER_SKIPPED_PROTECTED, "skipped_protected", "the thread is real-time or protected",
	  NULL, 0 },
	{ OP_LEDGER_SKIPPED_REFUSED, "skipped_refused", "the kernel refused access to the thread",
	  NULL, 0 },
	{ OP_LEDGER_SKIPPED_FOREIGN, "skipped_foreign", "an instruction set that is not emulated",
	  NULL, 0 },
	{ OP_LEDGER_SKIPPED_FAILURE, "skipped_failure", "the helper failed", NULL, 0 },
	{ OP_LEDGER_SKIPPED_IGNORED_SIGNALS, "skipped_pestered",
	  "the process is sent signals that it ignores", NULL, 0 },
	{ OP_LEDGER_SKIPPED_WELL_KNOWN, "skipped_familiar", "the thread kept to well-known code",
	  NULL, 0 },
	{ OP_LEDGER_SKIPPED_MISSED, "skipped_missed", "the thread ran on before it could be held",
	  NULL, 0 },
	{ OP_LEDGER_SKIPPED_PRIORITY, "skipped_priority", "the helper lacks real-time priority",
	  NULL, 0 },
};

static int compare_entries(const void *a, const void *b)
{
	return OP_ORDER(((const struct op_ledger_entry *)a)->item,
			((const struct op_ledger_entry *)b)->item);
}

struct op_error *op_load_ledger(struct op_profile *profile)
{
	struct sum {
		uint32_t key;
		uint64_t value;
	};
	OP_LOCAL_TABLE(struct sum) sums = { 0 };
	for (size_t i = 0; i < OP_COUNT_OF(known); i++)
		if (!op_table_put(&sums, &known[i].item))
			return op_error_no_memory();
	OP_VEC_EACH(row, &op_profile_session(profile)->ledger) {
		if (row->key.item == OP_LEDGER_RUNS_BEGUN || row->key.item == OP_LEDGER_RUNS_ENDED)
			continue; /* readers show their difference, as OP_LEDGER_UNFINISHED */
		struct sum *sum = op_table_put(&sums, &row->key.item);
		if (!sum)
			return op_error_no_memory();
		sum->value += row->value;
	}
	for (size_t i = 0; i < sums.count; i++) {
		struct op_ledger_entry entry = {
			.item = sums.items[i].key,
			.label = "a cause that this version does not know"
		};
		if (i < OP_COUNT_OF(known))
			entry = known[i];
		entry.value = sums.items[i].value;
		OP_TRY(op_vec_push(&profile->ledger, entry));
	}
	op_vec_sort(&profile->ledger, compare_entries);
	return NULL;
}
