/* What each thread did, and when: a profile's long waits and samples, chosen or not, in order of
 * thread and time. Load the profile with request.timeline and request.unchosen.
 *
 * All times here are op_profile_elapsed_ns(), so that those of different spans can be compared. */
#pragma once

#include "pp/profile/timeline.h"
#include "pp/profile/waits.h"

struct op_timespan {
	int64_t start_ns;
	int64_t end_ns;
};

struct op_timespan op_timespan_of(const struct op_profile *profile, uint32_t span,
				  uint64_t start_ns, uint64_t end_ns);

static inline struct op_timespan op_timespan_overlap(struct op_timespan a, struct op_timespan b)
{
	return (struct op_timespan){ OP_MAX(a.start_ns, b.start_ns), OP_MIN(a.end_ns, b.end_ns) };
}

static inline uint64_t op_timespan_ns(struct op_timespan range)
{
	return range.end_ns > range.start_ns ? (uint64_t)(range.end_ns - range.start_ns) : 0;
}

/* A long wait, or an entry: the other pointer is NULL. */
struct op_action {
	struct op_thread_id thread;
	struct op_timespan time; /* of an entry, its step */
	const struct op_wait *wait;
	const struct op_timed *entry;
	bool chosen;
};

typedef OP_SLICE(struct op_action) op_actions;

struct op_activity {
	struct op_profile *profile;       /* borrowed */
	OP_VEC(struct op_action) waits;   /* long ones */
	OP_VEC(struct op_action) routine; /* rows that each stand for many long waits */
	OP_VEC(struct op_action) short_waits;
	OP_VEC(struct op_action) samples; /* of CPU time, without idle */
};

/* The caller releases it even after an error. */
OP_MUST_CHECK struct op_error *op_activity_build(struct op_profile *profile,
						 struct op_activity *activity);
void op_activity_release(struct op_activity *activity);

/* A thread's long waits that overlap a time. */
op_actions op_activity_waits(const struct op_activity *activity, uint32_t tid,
			     struct op_timespan time);

/* Whether anything is known of a thread after a time. */
bool op_activity_goes_on(const struct op_activity *activity, uint32_t tid, int64_t after_ns);

/* The parts of a long wait before and after the thread was woken. */
struct op_timespan op_action_blocked(const struct op_action *wait);
struct op_timespan op_action_runnable(const struct op_action *wait);

/* How a thread spent a time. */
struct op_doings {
	struct op_party who; /* with the leaf at which it ran most */
	uint64_t ran_ns;
	uint64_t top_ns; /* of that, in the function of the leaf */
	uint64_t waited_ns;
	const struct op_action *longest_wait; /* by its part in the time; or NULL */
	uint64_t short_ns;                    /* of short waits */
	const struct op_action *short_wait;   /* one of those at the place where it had most */
	bool estimated;                       /* the samples are from a thinned timeline */
};

OP_MUST_CHECK struct op_error *op_activity_of(const struct op_activity *activity, uint32_t tid,
					      struct op_timespan time, struct op_doings *out);

/* The thread that ran most in a time, other than `but`, in one process or with OP_NONE in any.
 * out->ran_ns is 0 if none did. */
OP_MUST_CHECK struct op_error *op_activity_busiest(const struct op_activity *activity, uint32_t pid,
						   uint32_t but, struct op_timespan time,
						   struct op_doings *out);
