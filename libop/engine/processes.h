/* Inside the engine: which processes exist, and what each has mapped, as the fork, exec, exit
 * and mapping records tell. A process that no record has described, or whose records may have
 * been lost, is read from the host when it is next needed. */
#pragma once

#include "libop/engine/engine.h"

struct op_process {
	uint32_t key;   /* the pid */
	uint32_t epoch; /* the rest is trusted while this equals the table's epoch */
	struct op_space space;
	struct op_mapped_file *program;   /* NULL for a kernel thread */
	struct op_mapped_file *anonymous; /* made at the first sample in anonymous memory */
	struct op_mapped_file *jitdump;   /* which a runtime announces by mapping it */
	OP_VEC(uint32_t) threads;
	bool awaits_program;    /* after exec, the first file mapped is the program */
	uint64_t known_from_ns; /* earlier samples ran a program that was never seen */
	uint64_t changed_ns;    /* the last fork, exec or exit */
};

struct op_processes {
	const struct op_engine_config *config; /* whose image filter is never NULL */
	OP_TABLE(struct op_process) table;
	struct op_mapped_file_pool pool;
	/* [vectors] and [vsyscall]: in every process, and announced for few. */
	struct op_space gates;
	uint32_t epoch;
	uint64_t distrusted_ns;
	uint64_t now_ns;
	uint64_t swept_ns;
	size_t lingering; /* about how many in the table have ended */
};

void op_process_release(struct op_process *process);
void op_processes_release(struct op_processes *processes);

/* Applies a mapping, fork, exec or exit. */
OP_MUST_CHECK struct op_error *op_processes_apply(struct op_processes *processes,
						  const struct op_record *record);

/* The process, read from the host if it is new or no longer trusted. On loan until the next call
 * here. NULL for the idle task and for one that has no pid. */
OP_MUST_CHECK struct op_error *op_processes_get(struct op_processes *processes, uint32_t pid,
						struct op_process **out);

void op_processes_forget(struct op_processes *processes);

/* Records may have been lost: has every process read again when it is next needed. */
void op_processes_distrust(struct op_processes *processes);

/* Tells the time, and now and then forgets processes that ended a while ago. */
void op_processes_advance(struct op_processes *processes, uint64_t now_ns);
