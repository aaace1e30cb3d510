/* The event WAIT, and what a thread waits for. */
#pragma once

#include "libop/model/event.h"
#include "libop/model/labels.h"

#define OP_DEFAULT_WAIT_THRESHOLD_NS UINT64_C(10000000)

/* Of kind UNKNOWN: the image of waits whose place was not recorded. */
#define OP_NAME_NO_STACK "[no stack]"

/* Each of a recording's notes on waits starts with this, so that other reports can leave it out. */
#define OP_WAIT_NOTE_START "Waits "

struct op_event op_wait_event(uint64_t threshold_ns);

/* The kind says how the kernel was asked to wait, not why. A condition variable is a lock, as any
 * futex is; a database that waits for a row lock in epoll_wait() sleeps. */
enum op_wait_kind {
	OP_WAIT_KIND_UNKNOWN,
	OP_WAIT_KIND_CPU,
	OP_WAIT_KIND_DISK, /* or a page, or another device that the kernel cannot leave */
	OP_WAIT_KIND_LOCK,
	OP_WAIT_KIND_SLEEP, /* or polling, or reading a pipe, socket or terminal */
	OP_WAIT_KIND_COUNT
};

/* The values of OP_LABEL_WAIT: "unknown", "cpu", "disk", "lock" and "sleep". */
extern const char *const op_wait_kind_names[OP_WAIT_KIND_COUNT];

/* Unknown too if the set has no such label. */
enum op_wait_kind op_wait_kind_of_labels(const struct op_labels *labels, uint32_t set);
