/* Keeps other CPUs from running a thread that is held.
 *
 * An idle CPU soon takes over a thread that is waiting behind us. So each CPU has a guard: a
 * real-time thread of ours, asleep. The held thread's arrival on that CPU raises a perf event,
 * which wakes the guard, and the guard preempts it while it is still in the kernel. The guard then
 * spins until it is relieved. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

struct op_guards;

/* Call it before pinning this process, and after any fork. Blocks SIGIO. NULL, which the other
 * functions accept, if there is one CPU or no memory. */
struct op_guards *op_guards_new(void);
void op_guards_free(struct op_guards *guards);

/* Until the next call, the guards of the thread's CPUs wake for it. A tid of 0 is none. */
void op_guards_assign(struct op_guards *guards, pid_t tid);

/* A guard that wakes before this monotonic time keeps its CPU until then. 0 relieves them all. */
void op_guards_set_deadline(struct op_guards *guards, uint64_t deadline_ns);

/* Whether that CPU's guard is keeping it. */
bool op_guards_keep(const struct op_guards *guards, uint32_t cpu);

/* Sends that CPU's guard back to sleep, since we have come to take its place. */
void op_guards_relieve(struct op_guards *guards, uint32_t cpu);
