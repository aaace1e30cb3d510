/* What /proc says of a thread. */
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

bool op_thread_is_real_time(pid_t tid);

/* True also if the kernel does not say. */
bool op_thread_has_children(pid_t pid, pid_t tid);
