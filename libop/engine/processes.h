/* Inside the engine: which processes and threads exist, their names, and what each process has
 * mapped, as the records tell. A process that no record has described, or whose records may have
 * been lost, is read from the host when it is next needed. */
#pragma once

#include "libop/engine/engine.h"
#include "libop/engine/text_pool.h"

/* Texts here are those of the pool, and NULL if they are not known. */
struct op_thread {
	uint32_t key; /* the tid */
	uint32_t pid;
	const char *name;
	bool ended;
	uint64_t ended_ns;

	/* For cgroups.c. */
	const char *sampled_cgroup; /* by the id in its last sample */
	const char *listed_cgroup;  /* as the host last said, or else as its parent's */
	uint64_t ask_again_ns;      /* 0 if the host has not been asked */
};

struct op_process {
	uint32_t key;   /* the pid */
	uint32_t epoch; /* the rest is trusted while this equals the table's epoch */
	struct op_space space;
	struct op_mapped_file *program;   /* NULL for a kernel thread */
	struct op_mapped_file *anonymous; /* made at the first sample in anonymous memory */
	struct op_mapped_file *jitdump;   /* which a runtime announces by mapping it */
	struct op_inheritance inherited;
	uint64_t started_ns; /* 0 if its fork was not seen */
	OP_VEC(uint32_t) threads;
	const char *command;    /* its name at exec; for a kernel thread, its latest name */
	bool just_renamed;      /* its first thread was, and nothing has been mapped since */
	bool awaits_program;    /* after exec, the first file mapped is the program */
	uint64_t known_from_ns; /* earlier samples ran a program that was never seen */
	uint64_t changed_ns;    /* the last fork, exec or exit */
};

struct op_processes {
	const struct op_engine_config *config; /* whose image filter is never NULL */
	OP_TABLE(struct op_process) table;
	OP_TABLE(struct op_thread) threads;
	struct op_text_pool texts;
	bool hides_tasks; /* some have the pid 0, being outside our PID namespace */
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

/* Applies a mapping, fork, exec, rename or exit. */
OP_MUST_CHECK struct op_error *op_processes_apply(struct op_processes *processes,
						  const struct op_record *record);

/* The process, read from the host if it is new or no longer trusted. On loan until the next call
 * here. NULL for the idle task and for one that has no pid. */
OP_MUST_CHECK struct op_error *op_processes_get(struct op_processes *processes, uint32_t pid,
						struct op_process **out);

/* Makes the process's `anonymous` if it has none, and tells the host. `tid` is a task with its
 * memory. */
OP_MUST_CHECK struct op_error *op_processes_make_anonymous(const struct op_processes *processes,
							   struct op_process *process, uint32_t tid,
							   uint64_t time_ns);

/* NULL if it is not known. On loan until the next call that may change the table. */
static inline struct op_thread *op_processes_thread(const struct op_processes *processes,
						    uint32_t pid, uint32_t tid)
{
	struct op_thread *thread = op_table_find(&processes->threads, &tid);
	return thread && thread->pid == pid ? thread : NULL;
}

/* Calls op_text_pool_keep() for those that processes and threads have. */
void op_processes_keep_texts(struct op_processes *processes);

void op_processes_forget(struct op_processes *processes);

/* Records may have been lost: has every process read again when it is next needed. */
void op_processes_distrust(struct op_processes *processes);

/* Tells the time, and now and then forgets processes that ended a while ago. */
void op_processes_advance(struct op_processes *processes, uint64_t now_ns);
