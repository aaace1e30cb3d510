/* Tells stalls from idleness. Most waiting is a thread with nothing to do, and the kind of a wait
 * does not say which it is: a database waits for a row lock in epoll_wait(), and an idle worker on
 * a futex. So a wait is judged by its stack, by what is usual for its thread there, and by what its
 * waker did. */
#pragma once

#include "pp/views/why/activity.h"
#include "pp/views/why/place.h"

/* From the weakest evidence of a stall to the strongest. */
enum op_stall_reason {
	OP_STALL_IDLE, /* it is routine, or the thread has slept since before the recording */
	OP_STALL_NOT_ROUTINE, /* and no more is known */
	OP_STALL_BUSY_WAKER,  /* it lasted while its waker worked, or was held up */
	OP_STALL_OUT_OF_LOOP, /* its thread regularly waits elsewhere, and seldom here */
	OP_STALL_LOCK_NAME,   /* OP_PLACE_LOCK_NAME */
	OP_STALL_BLOCKED,     /* for a CPU, the disk, a mutex or room to write: never idleness */
};

/* Chosen waits that are alike: of threads of one name, for one reason, and at one place or for a
 * CPU that threads of one name had. */
struct op_stall {
	struct op_stall_key {
		uint32_t command, thread; /* texts of labels */
		uint32_t place;           /* a leaf; for a CPU, the text of the holder's name */
		uint16_t kind;            /* enum op_wait_kind */
		uint8_t reason;           /* enum op_stall_reason */
		uint8_t is_short;
	} key;
	const struct op_action *longest; /* of short waits, one from the second that had most */
	uint64_t longest_ns;             /* like total_ns, only the part in the window */
	uint64_t total_ns;
	uint64_t count;    /* 0 for short waits, which are sampled */
	uint64_t usual_ns; /* the median of all long waits at the place; 0 if they are too few */
};

/* Its time, weighed by how sure it is to be a stall. */
double op_stall_urgency(const struct op_stall *stall);

struct op_stalls {
	struct op_activity activity;
	struct op_places places;
	struct op_timespan window;
	OP_TABLE(struct op_stall) found; /* those that most need explaining first */
	OP_VEC(struct op_wait) retried;  /* private */
};

/* The profile should reach beyond the window, to show what is usual. With `least_ns`, only waits
 * that are longer are looked at. The caller releases *stalls even after an error. */
OP_MUST_CHECK struct op_error *op_stalls_find(struct op_profile *profile, struct op_timespan window,
					      uint64_t least_ns, struct op_stalls *stalls);
void op_stalls_release(struct op_stalls *stalls);

/* What a long wait was mostly for, and what its stack shows. */
OP_MUST_CHECK struct op_error *op_stalls_read_wait(struct op_stalls *stalls,
						   const struct op_action *wait,
						   struct op_wait_place *out);

/* The thread that woke a long wait, or OP_NONE; and the signs of where it did so. */
OP_MUST_CHECK struct op_error *op_stalls_read_waker(struct op_stalls *stalls,
						    const struct op_action *wait, uint32_t *tid,
						    uint32_t *signs);

/* Whether it is a wait for a lock that nobody released: it has not ended, or the thread was
 * killed in it. */
OP_MUST_CHECK struct op_error *op_stalls_is_stuck(struct op_stalls *stalls,
						  const struct op_action *wait, bool *stuck);
