/* Keeps a thread from running for a moment, by taking its CPU.
 *
 * We wait on the thread's CPU with real-time priority. A trigger wakes us, and so preempts it, as
 * any other task might. Nothing is done to the thread itself: it is not traced, signalled or
 * pinned, so there is nothing to undo if we die. But a hold can be lost at any time, as when we
 * sleep. The watch (watch.h) tells when that has happened. */
#pragma once

#include "daemon/source/bursts/target/guards.h"
#include "daemon/source/bursts/target/watch.h"
#include "libop/base/clock.h"
#include "libop/model/ledger.h"

#define OP_MOST_HELD_NS (20 * OP_MILLISECOND_NS) /* in all the holds of one burst */

struct op_hold {
	pid_t emulator; /* its process works while we sleep, and so must take the CPU too */
	struct op_guards *guards;
	bool real_time; /* both have real-time priority now, or have asked for it */
	bool lacks_priority;
	uint32_t cpu;      /* that both are on, plus one */
	uint64_t moved_ns; /* when they last followed the thread in the midst of a hold */

	uint64_t since_ns; /* of the present hold, on the monotonic clock; 0 if there is none */
	uint64_t held_ns;  /* in those that are over */
	unsigned count;    /* of them all */
	unsigned stops;    /* triggers that have fired, in vain or not */
	struct op_watch watch;
};

/* Has the kernel end this process, and those that it forks, if one spins with real-time priority.
 */
void op_hold_limit_real_time(void);

/* `hold` is zero but for `emulator` and `guards`, or has been closed. Stops will be `delay_ns` of
 * the thread's time apart. Returns 0, or OP_LEDGER_SKIPPED_...; close it either way. */
enum op_ledger_item op_hold_open(struct op_hold *hold, pid_t tid, uint64_t delay_ns);
void op_hold_close(struct op_hold *hold);

/* Lets the thread run for the delay, and holds it in user mode. Returns 0, or why not. */
enum op_ledger_item op_hold_stop(struct op_hold *hold, struct op_registers *out);

/* Lets the thread run, and holds it when it comes to `pc` with that stack pointer. */
bool op_hold_stop_at(struct op_hold *hold, uint64_t pc, uint64_t sp, bool thumb,
		     struct op_registers *out);

/* For a hold that is to last: keeps other CPUs from running the thread. Returns the monotonic time
 * by which the hold must be released, so that all since the opening are within the limit. */
uint64_t op_hold_guard(struct op_hold *hold);

/* Whether the thread has stood still from the stop until now. If not, the CPU is given back. */
bool op_hold_is_intact(struct op_hold *hold);

/* Gives the CPU back. The hold is intact until the thread does run. */
void op_hold_release(struct op_hold *hold);
