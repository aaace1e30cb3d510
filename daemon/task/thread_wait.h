/* What /proc says about a thread's waiting: how its time has divided, and where it sleeps. A thread
 * can end at any moment, so what cannot be read gives false or 0, and no error. */
#pragma once

#include "daemon/task/memory_reader.h"
#include "libop/model/wait_kind.h"

/* Since the thread began. */
struct op_thread_counts {
	uint64_t ran_ns;    /* for a running thread, up to the last tick */
	uint64_t queued_ns; /* waiting for a CPU, up to its last switch in; 0 without schedstat */
	uint64_t runs;      /* its switches in; without schedstat, its switches out */
};

/* Whether the kernel has CONFIG_SCHED_INFO. If not, the counts are slower to read, and times are
 * whole ticks. */
bool op_thread_has_schedstat(void);
bool op_thread_counts_read(uint32_t pid, uint32_t tid, bool schedstat,
			   struct op_thread_counts *out);

/* Of all its threads. It takes one system call, and no file. */
uint64_t op_process_cpu_ns(uint32_t pid);

/* As ps shows it; 0 for one that has ended. */
char op_thread_state(uint32_t pid, uint32_t tid);

struct op_thread_place {
	enum op_wait_kind kind; /* by the kernel's functions on its stack */
	uint64_t pc, sp; /* in user code; 0 for a kernel thread, or one that we may not trace */
	uint32_t stack_bytes; /* that were copied, from `sp` up */
};

/* Finds where a thread sleeps, without stopping or waking it. False if it ran meanwhile. */
bool op_thread_place_read(struct op_memory_reader *memory, uint32_t pid, uint32_t tid,
			  struct op_thread_place *out, uint8_t *stack, uint32_t capacity);

OP_MUST_CHECK struct op_error *
op_each_thread(uint32_t pid, struct op_error *(*visit)(void *argument, uint32_t tid),
	       void *argument);

/* Context switches on all CPUs since boot. */
uint64_t op_machine_switches(void);
