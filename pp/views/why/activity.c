#include "pp/views/why/activity.h"

void op_activity_release(struct op_activity *activity)
{
	op_vec_release(&activity->waits);
	op_vec_release(&activity->routine);
	op_vec_release(&activity->short_waits);
	op_vec_release(&activity->samples);
}

struct op_timespan op_timespan_of(const struct op_profile *profile, uint32_t span,
				  uint64_t start_ns, uint64_t end_ns)
{
	const int64_t start = op_profile_elapsed_ns(profile, span, start_ns);
	return (struct op_timespan){ start, start + (int64_t)(end_ns - start_ns) };
}

static struct op_error *add_wait(struct op_activity *activity, const struct op_wait *wait,
				 bool chosen)
{
	const struct op_profile *profile = activity->profile;
	const struct op_action action = { wait->waiter.thread,
					  op_timespan_of(profile,
							 op_profile_wait_span(profile, wait),
							 wait->start_ns, wait->end_ns),
					  .wait = wait, .chosen = chosen };
	return wait->flags & OP_WAIT_JOINED ? op_vec_push(&activity->routine, action)
					    : op_vec_push(&activity->waits, action);
}

static struct op_error *add_entry(struct op_activity *activity, const struct op_timed *entry,
				  const struct op_event **clocks, bool chosen)
{
	const struct op_profile *profile = activity->profile;
	const struct op_interval *interval = &profile->timeline.intervals.items[entry->interval];
	const struct op_action action = { entry->thread,
					  op_timespan_of(profile, interval->span,
							 op_step_start_ns(interval, entry->step),
							 op_step_end_ns(interval, entry->step)),
					  .entry = entry, .chosen = chosen };
	if (op_profile_is_wait(profile, entry->context))
		return op_vec_push(&activity->short_waits, action);
	return op_profile_tells_cpu_time(profile, entry->context, clocks)
		       ? op_vec_push(&activity->samples, action)
		       : NULL;
}

static int compare_actions(const void *left, const void *right)
{
	const struct op_action *a = left;
	const struct op_action *b = right;
	return a->thread.tid != b->thread.tid ? OP_ORDER(a->thread.tid, b->thread.tid)
					      : OP_ORDER(a->time.start_ns, b->time.start_ns);
}

struct op_error *op_activity_build(struct op_profile *profile, struct op_activity *activity)
{
	const struct op_profile_timeline *timeline = &profile->timeline;
	activity->profile = profile;
	OP_AUTO_FREE const struct op_event **clocks = op_profile_clocks(profile);
	if (!clocks)
		return op_error_no_memory();
	OP_VEC_EACH(wait, &timeline->waits)
		OP_TRY(add_wait(activity, wait, true));
	OP_VEC_EACH(wait, &timeline->other_waits)
		OP_TRY(add_wait(activity, wait, false));
	OP_VEC_EACH(entry, &timeline->entries)
		OP_TRY(add_entry(activity, entry, clocks, true));
	OP_VEC_EACH(entry, &timeline->other_entries)
		OP_TRY(add_entry(activity, entry, clocks, false));
	op_vec_sort(&activity->waits, compare_actions);
	op_vec_sort(&activity->short_waits, compare_actions);
	op_vec_sort(&activity->samples, compare_actions);
	return NULL;
}

/* A thread's actions of one sort do not overlap unless they share a step, so their ends are in
 * order too. */
static op_actions find(const struct op_action *all, size_t count, uint32_t tid,
		       struct op_timespan time)
{
	const size_t first = OP_COUNT_LEADING(
		at, count,
		all[at].thread.tid < tid ||
			(all[at].thread.tid == tid && all[at].time.end_ns <= time.start_ns));
	const size_t end =
		OP_COUNT_LEADING(at, count,
				 all[at].thread.tid < tid || (all[at].thread.tid == tid &&
							      all[at].time.start_ns < time.end_ns));
	return end > first ? (op_actions){ all + first, end - first } : (op_actions){ 0 };
}

op_actions op_activity_waits(const struct op_activity *activity, uint32_t tid,
			     struct op_timespan time)
{
	return find(activity->waits.items, activity->waits.count, tid, time);
}

bool op_activity_goes_on(const struct op_activity *activity, uint32_t tid, int64_t after_ns)
{
	const struct op_timespan later = { after_ns, INT64_MAX };
	const op_actions samples =
		find(activity->samples.items, activity->samples.count, tid, later);
	return op_activity_waits(activity, tid, later).count ||
	       (samples.count && samples.items[samples.count - 1].time.start_ns >= after_ns);
}

struct op_timespan op_action_blocked(const struct op_action *wait)
{
	const uint64_t blocked_ns = op_wait_runnable_ns(wait->wait) - wait->wait->start_ns;
	return (struct op_timespan){ wait->time.start_ns,
				     wait->time.start_ns + (int64_t)blocked_ns };
}

struct op_timespan op_action_runnable(const struct op_action *wait)
{
	return (struct op_timespan){ op_action_blocked(wait).end_ns, wait->time.end_ns };
}

static uint64_t outside_waits_ns(const struct op_activity *activity, uint32_t tid,
				 struct op_timespan time)
{
	uint64_t left_ns = op_timespan_ns(time);
	const op_actions waits = op_activity_waits(activity, tid, time);
	OP_VEC_EACH(wait, &waits)
		left_ns -= OP_MIN(left_ns, op_timespan_ns(op_timespan_overlap(wait->time, time)));
	return left_ns;
}

/* A step can be much longer than the time that is asked about. But the thread's long waits are
 * known exactly, and its entries can only be from the rest of the step. */
static uint64_t part_ns(const struct op_activity *activity, const struct op_action *action,
			struct op_timespan time)
{
	const uint64_t whole_ns =
		op_profile_time_ns(activity->profile, action->entry->context, action->entry->tally);
	const struct op_timespan inside = op_timespan_overlap(action->time, time);
	if (op_timespan_ns(inside) == op_timespan_ns(action->time))
		return whole_ns;
	const uint64_t free_ns = outside_waits_ns(activity, action->thread.tid, action->time);
	const double share = (double)outside_waits_ns(activity, action->thread.tid, inside) /
			     (double)OP_MAX(free_ns, 1);
	return (uint64_t)((double)whole_ns * share);
}

struct sum {
	uint32_t key;
	uint64_t ns;
	const struct op_action *action;
};

/* Adds up a thread's entries in a time, and finds one in the commonest function, at the stack
 * that is commonest there. */
static struct op_error *find_top(const struct op_activity *activity, op_actions actions,
				 struct op_timespan time, uint64_t *all_ns, struct sum *top)
{
	struct op_profile *profile = activity->profile;
	OP_LOCAL_TABLE(struct sum) leaves = { 0 };
	OP_VEC_EACH(action, &actions) {
		struct sum *leaf = op_table_put(&leaves, &action->entry->leaf);
		if (!leaf)
			return op_error_no_memory();
		leaf->ns += part_ns(activity, action, time);
		leaf->action = action;
	}
	OP_LOCAL_TABLE(struct in_function {
		uint32_t key;
		uint64_t ns;
		const struct sum *leaf;
	}) functions = { 0 };
	OP_VEC_EACH(leaf, &leaves) {
		*all_ns += leaf->ns;
		uint32_t id = OP_NONE;
		if (leaf->key != OP_NONE) {
			const struct op_frame_key *frame = &profile->frames.items[leaf->key].key;
			OP_TRY(op_profile_function_at(profile, frame->image, frame->offset, &id));
		}
		struct in_function *function = op_table_put(&functions, &id);
		if (!function)
			return op_error_no_memory();
		function->ns += leaf->ns;
		if (!function->leaf || leaf->ns > function->leaf->ns)
			function->leaf = leaf;
		if (function->ns > top->ns)
			*top = (struct sum){ id, function->ns, function->leaf->action };
	}
	return NULL;
}

struct op_error *op_activity_of(const struct op_activity *activity, uint32_t tid,
				struct op_timespan time, struct op_doings *out)
{
	struct op_doings doings = { .who = { { OP_NONE, tid }, OP_NONE, OP_NONE } };
	const op_actions waits = op_activity_waits(activity, tid, time);
	uint64_t longest_ns = 0;
	OP_VEC_EACH(wait, &waits) {
		const uint64_t ns = op_timespan_ns(op_timespan_overlap(wait->time, time));
		doings.waited_ns += ns;
		if (ns > longest_ns) {
			longest_ns = ns;
			doings.longest_wait = wait;
			doings.who = (struct op_party){ wait->thread, wait->wait->waiter.context,
							OP_NONE };
		}
	}
	struct sum top = { 0 };
	OP_TRY(find_top(activity,
			find(activity->short_waits.items, activity->short_waits.count, tid, time),
			time, &doings.short_ns, &top));
	doings.short_wait = top.action;

	top = (struct sum){ 0 };
	OP_TRY(find_top(activity, find(activity->samples.items, activity->samples.count, tid, time),
			time, &doings.ran_ns, &top));
	if (top.action) {
		const struct op_timed *entry = top.action->entry;
		/* Thinning can credit one thread with the time of others of its name. */
		const uint64_t most_ns =
			op_timespan_ns(time) - OP_MIN(doings.waited_ns, op_timespan_ns(time));
		const double scale = OP_MIN(1, (double)most_ns / (double)doings.ran_ns);
		doings.ran_ns = (uint64_t)((double)doings.ran_ns * scale);
		doings.top_ns = (uint64_t)((double)top.ns * scale);
		doings.who = (struct op_party){ entry->thread, entry->context, entry->leaf };
		doings.estimated =
			activity->profile->timeline.intervals.items[entry->interval].thinning !=
			OP_THINNING_NONE;
	}
	*out = doings;
	return NULL;
}

struct op_error *op_activity_busiest(const struct op_activity *activity, uint32_t pid, uint32_t but,
				     struct op_timespan time, struct op_doings *out)
{
	uint32_t busiest = OP_NONE;
	uint64_t most_ns = 0;
	uint64_t ran_ns = 0;
	OP_VEC_EACH(sample, &activity->samples) {
		const uint32_t tid = sample->thread.tid;
		if (sample != activity->samples.items && sample[-1].thread.tid != tid)
			ran_ns = 0;
		if (tid == but || tid == OP_NONE || (pid != OP_NONE && sample->thread.pid != pid) ||
		    !op_timespan_ns(op_timespan_overlap(sample->time, time)))
			continue;
		ran_ns += part_ns(activity, sample, time);
		if (ran_ns > most_ns) {
			most_ns = ran_ns;
			busiest = tid;
		}
	}
	*out = (struct op_doings){ 0 };
	return busiest == OP_NONE ? NULL : op_activity_of(activity, busiest, time, out);
}
