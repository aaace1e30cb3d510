/* What the kernel says of a thread that need not be traced. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#define OP_SIGNAL_BIT(number) (UINT64_C(1) << ((number)-1))

struct op_thread_status {
	char state;
	bool traced;
	uint64_t threads; /* in its process */
	uint64_t sleeps;  /* so far, stops included */

	/* Sets of signals. Those that do nothing by default are `ignored` unless caught. */
	uint64_t caught, blocked, ignored, pending;
};

/* False if it has gone. */
bool op_thread_status_read(pid_t pid, pid_t tid, struct op_thread_status *out);

/* A system call that a thread was seen in. All zeroes is none. */
struct op_system_call {
	bool known;
	uint64_t number, arguments[6], sp, pc;
	uint64_t sleeps; /* of the thread, by then; 0 if it is known to be in this call still */
};

/* False unless it is asleep or stopped in a call. Leaves `sleeps` alone. */
bool op_thread_call_read(pid_t pid, pid_t tid, struct op_system_call *out);

/* Those of the first 32 signals that it is asleep in sigwait() for. Meanwhile its status shows them
 * as not blocked. */
uint64_t op_thread_awaited_signals(pid_t pid, pid_t tid);

/* Its memory, unless that is an I/O mapping. Sets errno if nothing could be read. */
bool op_thread_memory_read(pid_t tid, uint64_t address, void *out, size_t size);

bool op_thread_is_real_time(pid_t tid);

/* True also if the kernel does not say. */
bool op_thread_has_children(pid_t pid, pid_t tid);
