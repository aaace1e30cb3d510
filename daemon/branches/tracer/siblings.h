/* Keeps the other threads of a process from noticing that one is held.
 *
 * The kernel throws an ignored signal away unless the thread that it is addressed to is traced. If
 * that thread is also stopped, another is woken for the signal, and its epoll_wait() fails with
 * EINTR. So the others are traced too, without being stopped: one that is woken then stops by
 * itself, and its call can be restarted. They are let go by the end of the tracing thread. */
#pragma once

#include "daemon/branches/tracer/native.h"
#include "libop/base/vec.h"

struct op_sibling {
	pid_t tid;
	struct op_system_call call;
};

/* All zeroes is none. */
struct op_siblings {
	pid_t pid, held;
	OP_VEC(struct op_sibling) threads;
};

/* Before the held thread is traced. Does nothing if no signal to the process can be addressed to
 * that one. */
void op_siblings_guard(struct op_siblings *siblings, pid_t pid, pid_t held);

/* Before the held thread goes on from a stop. It must not take a signal for which another has been
 * woken, since that one would then not stop. */
void op_siblings_settle(const struct op_siblings *siblings, uint64_t ignored_signals);

/* Whether SIGCONT has come, which wakes every traced thread for a stop. */
bool op_siblings_were_continued(const struct op_siblings *siblings);

/* Sends on those that have stopped, or that SIGCONT is about to stop. Returns whether any had been
 * interrupted by our doing. */
bool op_siblings_release(struct op_siblings *siblings, uint64_t ignored_signals);

/* Whether a thread would not have stopped with this status of waitid()'s, had it not been traced.
 */
bool op_stop_is_our_doing(int status, uint64_t ignored_signals);
