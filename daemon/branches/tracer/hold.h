/* Stops a running thread without its noticing, for a moment.
 *
 * PTRACE_INTERRUPT would make system calls fail with EINTR. Instead a timer that runs only in user
 * mode sends the thread a signal that it neither catches nor blocks, and that does nothing by
 * default. No stop is ever collected with wait(), so if the tracer dies at any moment the kernel
 * goes on to deliver whichever signal was in hand: a real one is not lost, and ours does nothing.
 *
 * Detaching needs a stop too, so a thread that has gone to sleep is let go by the end of the
 * tracing thread: use one thread for each hold, and end it after op_hold_release().
 * SIGCHLD is blocked in every thread. */
#pragma once

#include <signal.h>

#include "daemon/branches/tracer/siblings.h"
#include "libop/store/ledger.h"

struct op_hold {
	pid_t pid, tid;
	uint64_t ignored_signals; /* bit N - 1 */
	int signal;               /* ours */
	int timer;                /* a descriptor, or -1 */
	unsigned extensions;      /* of the wait for a stop */
	bool stopped;
	int signal_in_hand;  /* a real one, or 0 */
	uint64_t stopped_ns; /* when, on the monotonic clock */
	uint64_t held_ns;    /* in the stops that are over */
	bool woken_by_us;    /* for this stop, which is not one that we asked for */
	struct op_system_call call;
	struct op_siblings siblings;
	bool disturbed;  /* a sibling's call was interrupted, or its own could not be restarted */
	bool hides_mask; /* it blocks our signal except while it waits, so its status misleads */
};

/* Stops the thread after `delay_ns` more of its CPU time. Returns 0, or OP_LEDGER_SKIPPED_... */
enum op_ledger_item op_hold_take(struct op_hold *hold, pid_t pid, pid_t tid, uint64_t delay_ns);

/* Lets the thread run for as long again. */
bool op_hold_move_on(struct op_hold *hold);

/* Lets the thread run until it comes back from its next system call, which must be soon and at
 * `pc`. */
bool op_hold_follow_system_call(struct op_hold *hold, uint64_t pc, struct op_registers *out);

void op_hold_release(struct op_hold *hold);
