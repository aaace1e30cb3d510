#include "pp/views/why/stalls.h"

#include "libop/base/clock.h"

enum {
	FEWEST_FOR_ROUTINE = 5, /* waits at one place, and of about one length or more */
	TIMES_USUAL = 3,        /* how much longer than those a wait must be to stand out */
};

#define ANYWHERE (OP_NONE - 1)
#define ANY_LOCK (OP_PLACE_MUTEX | OP_PLACE_LOCK_NAME)
#define LONGEST_RETRY_NS ((int64_t)(2 * OP_DEFAULT_WAIT_THRESHOLD_NS))
#define NEVER_IDLE (OP_PLACE_MUTEX | OP_PLACE_FULL_PIPE | OP_PLACE_FULL_SOCKET)

/* What a nanosecond counts for in the ranking. Idle waits are the longest by far. */
static const double urgency[] = {
	[OP_STALL_IDLE] = 0,          [OP_STALL_NOT_ROUTINE] = 0.02, [OP_STALL_BUSY_WAKER] = 0.3,
	[OP_STALL_OUT_OF_LOOP] = 0.5, [OP_STALL_LOCK_NAME] = 0.8,    [OP_STALL_BLOCKED] = 1,
};

/* The long waits of threads of one name at one place, in all of the profile. */
struct habit {
	struct habit_key {
		uint32_t command, thread, leaf, kind;
	} key;
	OP_VEC(uint64_t) lengths_ns; /* sorted */
};

/* How often one thread waited at one place, and with ANYWHERE at its commonest. */
struct visits {
	struct visits_key {
		uint32_t tid, leaf;
	} key;
	uint64_t count;
};

struct habits {
	OP_TABLE(struct habit) by_name;
	OP_TABLE(struct visits) by_thread;
};

static void habits_release(struct habits *habits)
{
	OP_VEC_EACH(habit, &habits->by_name)
		op_vec_release(&habit->lengths_ns);
	op_table_release(&habits->by_name);
	op_table_release(&habits->by_thread);
}

void op_stalls_release(struct op_stalls *stalls)
{
	op_activity_release(&stalls->activity);
	op_places_release(&stalls->places);
	op_table_release(&stalls->found);
	op_vec_release(&stalls->retried);
}

static struct habit_key habit_of(const struct op_profile *profile, const struct op_party *waiter)
{
	return (struct habit_key){
		op_profile_context_text_id(profile, waiter->context, OP_LABEL_COMMAND),
		op_profile_context_text_id(profile, waiter->context, OP_LABEL_THREAD), waiter->leaf,
		op_profile_wait_kind(profile, waiter->context)
	};
}

static struct op_error *add_habit(const struct op_profile *profile, const struct op_wait *wait,
				  uint64_t count, uint64_t length_ns, struct habits *habits)
{
	const struct habit_key key = habit_of(profile, &wait->waiter);
	struct habit *habit = op_table_put(&habits->by_name, &key);
	if (!habit || !op_table_reserve(&habits->by_thread, 2))
		return op_error_no_memory();
	for (uint64_t i = 0; i < OP_MIN(count, FEWEST_FOR_ROUTINE); i++)
		OP_TRY(op_vec_push(&habit->lengths_ns, length_ns));
	const struct visits_key here = { wait->waiter.thread.tid, wait->waiter.leaf };
	const struct visits_key anywhere = { wait->waiter.thread.tid, ANYWHERE };
	const uint64_t visits = op_table_put(&habits->by_thread, &here)->count += count;
	struct visits *most = op_table_put(&habits->by_thread, &anywhere);
	most->count = OP_MAX(most->count, visits);
	return NULL;
}

static int compare_lengths(const void *a, const void *b)
{
	return OP_ORDER(*(const uint64_t *)a, *(const uint64_t *)b);
}

static struct op_error *find_habits(const struct op_activity *activity, struct habits *habits)
{
	OP_VEC_EACH(action, &activity->waits)
		if (action->chosen && op_timespan_ns(op_action_blocked(action)))
			OP_TRY(add_habit(activity->profile, action->wait, 1,
					 op_timespan_ns(op_action_blocked(action)), habits));
	OP_VEC_EACH(action, &activity->routine)
		if (action->chosen)
			OP_TRY(add_habit(
				activity->profile, action->wait, op_wait_count(action->wait),
				op_wait_ns(action->wait) / OP_MAX(op_wait_count(action->wait), 1),
				habits));
	OP_VEC_EACH(habit, &habits->by_name)
		op_vec_sort(&habit->lengths_ns, compare_lengths);
	return NULL;
}

struct op_error *op_stalls_read_wait(struct op_stalls *stalls, const struct op_action *wait,
				     struct op_wait_place *out)
{
	const struct op_party *waiter = &wait->wait->waiter;
	OP_TRY(op_place_read(&stalls->places, waiter->leaf, out));
	const enum op_wait_kind kind =
		op_profile_wait_kind(stalls->places.profile, waiter->context);
	if (kind != OP_WAIT_KIND_UNKNOWN)
		out->kind = kind;
	if (op_timespan_ns(op_action_runnable(wait)) > op_timespan_ns(op_action_blocked(wait)))
		out->kind = OP_WAIT_KIND_CPU;
	if (out->kind == OP_WAIT_KIND_CPU)
		out->signs = 0;
	return NULL;
}

struct op_error *op_stalls_read_waker(struct op_stalls *stalls, const struct op_action *wait,
				      uint32_t *tid, uint32_t *signs)
{
	const struct op_party *waker = &wait->wait->waker;
	struct op_wait_place place = { 0 };
	if (waker->context != OP_NONE)
		OP_TRY(op_place_read(&stalls->places, waker->leaf, &place));
	const bool is_bystander =
		(wait->wait->flags & OP_WAIT_WOKEN_BY_IRQ) && !(place.signs & OP_PLACE_LOOPBACK);
	*tid = waker->context == OP_NONE || is_bystander ? OP_NONE : waker->thread.tid;
	*signs = place.signs;
	return NULL;
}

/* The stack of a thread that wakes another is seldom recorded. But an unlock wakes one waiter, and
 * a fatal signal wakes all the threads of a process at once, never to run again. */
static struct op_error *died_with_another(struct op_stalls *stalls, const struct op_action *wait,
					  bool *died)
{
	const struct op_activity *activity = &stalls->activity;
	const int64_t woken_ns = op_action_blocked(wait).end_ns;
	*died = false;
	if (wait->wait->waker.context == OP_NONE ||
	    op_activity_goes_on(activity, wait->thread.tid,
				wait->time.end_ns + 10 * LONGEST_RETRY_NS))
		return NULL;
	OP_VEC_EACH(other, &activity->waits) {
		if (other == wait || other->thread.pid != wait->thread.pid ||
		    other->wait->waker.thread.tid != wait->wait->waker.thread.tid ||
		    llabs(op_action_blocked(other).end_ns - woken_ns) > (int64_t)OP_MILLISECOND_NS)
			continue;
		struct op_wait_place place;
		OP_TRY(op_stalls_read_wait(stalls, other, &place));
		*died |= (place.signs & ANY_LOCK) && !(place.signs & OP_PLACE_SHARED_LOCK);
	}
	return NULL;
}

struct op_error *op_stalls_is_stuck(struct op_stalls *stalls, const struct op_action *wait,
				    bool *stuck)
{
	struct op_wait_place place;
	uint32_t waker, waker_signs;
	OP_TRY(op_stalls_read_wait(stalls, wait, &place));
	OP_TRY(op_stalls_read_waker(stalls, wait, &waker, &waker_signs));
	const bool by_name =
		(place.signs & OP_PLACE_LOCK_NAME) && !(wait->wait->flags & OP_WAIT_BEGAN_BEFORE);
	*stuck = (place.signs & OP_PLACE_MUTEX) || by_name;
	if (!*stuck || (wait->wait->flags & OP_WAIT_UNENDED))
		return NULL;
	*stuck = place.kind == OP_WAIT_KIND_LOCK && (waker_signs & OP_PLACE_SIGNAL);
	const bool may_have_died = !*stuck && place.kind == OP_WAIT_KIND_LOCK && waker != OP_NONE;
	return may_have_died ? died_with_another(stalls, wait, stuck) : NULL;
}

/* Whether it is a wait for a lock, and ran out of time. */
static struct op_error *has_timed_out(struct op_stalls *stalls, const struct op_action *wait,
				      bool *timed_out)
{
	*timed_out = false;
	if (!(wait->wait->flags & OP_WAIT_WOKEN_BY_IRQ))
		return NULL;
	struct op_wait_place place;
	uint32_t waker, signs;
	OP_TRY(op_stalls_read_waker(stalls, wait, &waker, &signs));
	if (!(signs & OP_PLACE_TIMER))
		return NULL;
	OP_TRY(op_place_read(&stalls->places, wait->wait->waiter.leaf, &place));
	*timed_out = (place.signs & OP_PLACE_MUTEX) ||
		     ((place.signs & OP_PLACE_LOCK_NAME) &&
		      op_profile_wait_kind(stalls->places.profile, wait->wait->waiter.context) !=
			      OP_WAIT_KIND_LOCK);
	return NULL;
}

/* The JVM tries a contended monitor again each second, and PostgreSQL wakes to look for deadlocks.
 * To the user each is one wait, so a wait for a lock that timed out is joined to the next, if that
 * follows at once at the same place. */
static struct op_error *join_retries(struct op_stalls *stalls)
{
	const struct op_profile *profile = stalls->places.profile;
	int64_t last_ns = INT64_MIN;
	OP_VEC_EACH(action, &stalls->activity.waits)
		last_ns = OP_MAX(last_ns, action->time.end_ns);
	/* Actions point into it, so it must not move. */
	OP_TRY(op_vec_reserve(&stalls->retried, stalls->activity.waits.count));
	struct op_action *all = stalls->activity.waits.items;
	size_t kept = 0;
	bool timed_out = false;
	OP_VEC_EACH(each, &stalls->activity.waits) {
		struct op_action action = *each;
		struct op_wait wait = *action.wait;
		const struct op_action *before = timed_out ? &all[kept - 1] : NULL;
		const bool retries =
			before && before->thread.tid == action.thread.tid &&
			before->wait->waiter.leaf == wait.waiter.leaf &&
			action.time.start_ns - before->time.end_ns < LONGEST_RETRY_NS &&
			profile->contexts.items[before->wait->waiter.context].recording ==
				profile->contexts.items[wait.waiter.context].recording;
		if (retries) {
			action.time.start_ns = before->time.start_ns;
			wait.start_ns = before->wait->start_ns;
			wait.flags |= before->wait->flags & OP_WAIT_BEGAN_BEFORE;
			kept--;
		}
		OP_TRY(has_timed_out(stalls, &action, &timed_out));
		if (retries && timed_out && last_ns - action.time.end_ns < LONGEST_RETRY_NS)
			wait.flags |=
				OP_WAIT_UNENDED; /* the next try is too young to be recorded */
		if (retries) {
			OP_TRY(op_vec_push(&stalls->retried, wait));
			action.wait = &stalls->retried.items[stalls->retried.count - 1];
		}
		all[kept++] = action;
	}
	stalls->activity.waits.count = kept;
	return NULL;
}

static bool is_never_idle(const struct op_wait_place *place)
{
	return place->kind == OP_WAIT_KIND_CPU || place->kind == OP_WAIT_KIND_DISK ||
	       (place->signs & NEVER_IDLE);
}

/* Whether the waker spent most of the wait running, or held up itself. */
static struct op_error *had_busy_waker(struct op_stalls *stalls, const struct op_action *wait,
				       bool *busy)
{
	uint32_t waker, signs;
	OP_TRY(op_stalls_read_waker(stalls, wait, &waker, &signs));
	*busy = false;
	if (waker == OP_NONE)
		return NULL;
	const struct op_timespan time = op_action_blocked(wait);
	struct op_doings doings;
	OP_TRY(op_activity_of(&stalls->activity, waker, time, &doings));
	uint64_t busy_ns = doings.ran_ns + doings.short_ns;
	const op_actions waits = op_activity_waits(&stalls->activity, waker, time);
	OP_VEC_EACH(own, &waits) {
		struct op_wait_place place;
		OP_TRY(op_stalls_read_wait(stalls, own, &place));
		if (is_never_idle(&place) || (place.signs & OP_PLACE_LOCK_NAME))
			busy_ns += op_timespan_ns(op_timespan_overlap(own->time, time));
	}
	*busy = busy_ns >= op_timespan_ns(time) / 2;
	return NULL;
}

static bool is_routine(const struct habit *habit, uint64_t length_ns)
{
	const size_t count = habit ? habit->lengths_ns.count : 0;
	return count >= FEWEST_FOR_ROUTINE &&
	       length_ns / TIMES_USUAL <= habit->lengths_ns.items[count - FEWEST_FOR_ROUTINE];
}

static bool is_out_of_loop(const struct habits *habits, const struct op_party *waiter)
{
	const struct visits_key here = { waiter->thread.tid, waiter->leaf };
	const struct visits_key anywhere = { waiter->thread.tid, ANYWHERE };
	const struct visits *own = op_table_find(&habits->by_thread, &here);
	const struct visits *most = op_table_find(&habits->by_thread, &anywhere);
	return own && most && most->count >= FEWEST_FOR_ROUTINE * own->count;
}

/* Whether its start was not seen because the thread was asleep all along. The start of a polled
 * thread's wait is not seen either, but that thread was awake just before. */
static bool was_found_asleep(const struct op_profile *profile, const struct op_wait *wait)
{
	if (!(wait->flags & OP_WAIT_BEGAN_BEFORE))
		return false;
	const uint32_t recording = profile->contexts.items[wait->waiter.context].recording;
	OP_VEC_EACH(span, &profile->spans)
		if (span->recording == recording &&
		    span->start_boot_ns + OP_SECOND_NS < wait->start_ns)
			return false;
	return true;
}

/* By all but the waker, which takes longer to look into. */
static enum op_stall_reason judge(const struct op_profile *profile, const struct habits *habits,
				  const struct habit *habit, const struct op_action *action,
				  const struct op_wait_place *place)
{
	const struct op_wait *wait = action->wait;
	if (is_never_idle(place))
		return OP_STALL_BLOCKED;
	if (was_found_asleep(profile, wait))
		return OP_STALL_IDLE;
	const bool routine = is_routine(habit, op_timespan_ns(op_action_blocked(action)));
	/* Python builds its queues and events of locks, so idle threads wait on those. */
	if ((place->signs & OP_PLACE_LOCK_NAME) && !(routine && place->kind == OP_WAIT_KIND_LOCK))
		return OP_STALL_LOCK_NAME;
	/* With no end and no waker to go by, only a loop that has stopped turning stands out. */
	if ((wait->flags & OP_WAIT_UNENDED) && (place->signs & OP_PLACE_RESTING))
		return !routine && habit && habit->lengths_ns.count >= FEWEST_FOR_ROUTINE
			       ? OP_STALL_NOT_ROUTINE
			       : OP_STALL_IDLE;
	const bool rested =
		(wait->flags & OP_WAIT_WOKEN_BY_IRQ) && (place->signs & OP_PLACE_RESTING);
	/* A stack from /proc differs from the kernel's stack of the same place. */
	const bool was_polled = wait->flags & OP_WAIT_BEGAN_BEFORE;
	if (!was_polled && is_out_of_loop(habits, &wait->waiter) &&
	    !(place->signs & OP_PLACE_CHILD) && !rested)
		return OP_STALL_OUT_OF_LOOP;
	return routine ? OP_STALL_IDLE : OP_STALL_NOT_ROUTINE;
}

static struct op_error *add_part(struct op_stalls *stalls, const struct op_stall_key *key,
				 const struct op_action *action, struct op_timespan time,
				 const struct habit *habit)
{
	const uint64_t ns = op_timespan_ns(op_timespan_overlap(time, stalls->window));
	if (!ns)
		return NULL;
	struct op_stall *stall = op_table_put(&stalls->found, key);
	if (!stall)
		return op_error_no_memory();
	stall->count++;
	stall->total_ns += ns;
	if (ns > stall->longest_ns) {
		stall->longest_ns = ns;
		stall->longest = action;
	}
	if (habit && habit->lengths_ns.count >= FEWEST_FOR_ROUTINE)
		stall->usual_ns = habit->lengths_ns.items[habit->lengths_ns.count / 2];
	return NULL;
}

/* An idle thread that is woken and then kept from its CPU has stalled, so each part is judged. */
static struct op_error *add_long_wait(struct op_stalls *stalls, const struct habits *habits,
				      const struct op_action *action)
{
	const struct op_profile *profile = stalls->places.profile;
	const struct op_wait *wait = action->wait;
	const struct habit_key names = habit_of(profile, &wait->waiter);
	struct op_wait_place place;
	OP_TRY(op_stalls_read_wait(stalls, action, &place));
	const struct op_timespan runnable = place.kind == OP_WAIT_KIND_CPU && !wait->woken_ns
						    ? action->time
						    : op_action_runnable(action);
	if (place.kind == OP_WAIT_KIND_CPU ||
	    op_timespan_ns(runnable) >= OP_DEFAULT_WAIT_THRESHOLD_NS) {
		const struct op_stall_key key = { names.command,
						  names.thread,
						  op_profile_context_text_id(
							  profile, wait->cpu_holder.context,
							  OP_LABEL_THREAD),
						  OP_WAIT_KIND_CPU,
						  OP_STALL_BLOCKED,
						  false };
		OP_TRY(add_part(stalls, &key, action, runnable, NULL));
	}
	if (place.kind == OP_WAIT_KIND_CPU)
		return NULL;
	const struct habit *habit = op_table_find(&habits->by_name, &names);
	enum op_stall_reason reason = judge(profile, habits, habit, action, &place);
	bool busy = false;
	if (reason == OP_STALL_NOT_ROUTINE)
		OP_TRY(had_busy_waker(stalls, action, &busy));
	if (busy)
		reason = OP_STALL_BUSY_WAKER;
	const struct op_stall_key key = { names.command,        names.thread,    names.leaf,
					  (uint16_t)place.kind, (uint8_t)reason, false };
	return add_part(stalls, &key, action, op_action_blocked(action), habit);
}

static struct op_error *judge_short(struct op_stalls *stalls, const struct op_timed *entry,
				    struct op_stall_key *key)
{
	const struct op_profile *profile = stalls->places.profile;
	struct op_wait_place place;
	OP_TRY(op_place_read(&stalls->places, entry->leaf, &place));
	if (op_profile_wait_kind(profile, entry->context) != OP_WAIT_KIND_UNKNOWN)
		place.kind = op_profile_wait_kind(profile, entry->context);
	enum op_stall_reason reason =
		place.kind == OP_WAIT_KIND_LOCK ? OP_STALL_NOT_ROUTINE : OP_STALL_IDLE;
	if (is_never_idle(&place))
		reason = OP_STALL_BLOCKED;
	*key = (struct op_stall_key){
		op_profile_context_text_id(profile, entry->context, OP_LABEL_COMMAND),
		op_profile_context_text_id(profile, entry->context, OP_LABEL_THREAD),
		place.kind == OP_WAIT_KIND_CPU ? OP_NONE : entry->leaf,
		(uint16_t)place.kind,
		(uint8_t)reason,
		true
	};
	return NULL;
}

static struct op_error *add_short_waits(struct op_stalls *stalls)
{
	struct second {
		struct second_key {
			uint32_t stall, second;
		} key;
		uint64_t ns;
	};
	OP_LOCAL_TABLE(struct second) seconds = { 0 };
	OP_VEC_EACH(action, &stalls->activity.short_waits) {
		const uint64_t inside_ns =
			op_timespan_ns(op_timespan_overlap(action->time, stalls->window));
		if (!action->chosen || !inside_ns)
			continue;
		struct op_stall_key key;
		OP_TRY(judge_short(stalls, action->entry, &key));
		struct op_stall *stall = op_table_put(&stalls->found, &key);
		if (!stall)
			return op_error_no_memory();
		const struct second_key when = { op_table_id(&stalls->found, stall),
						 (uint32_t)(action->time.start_ns /
							    (int64_t)OP_SECOND_NS) };
		struct second *second = op_table_put(&seconds, &when);
		if (!second)
			return op_error_no_memory();
		const uint64_t ns =
			(uint64_t)((double)action->entry->tally.period * (double)inside_ns /
				   (double)op_timespan_ns(action->time));
		stall->total_ns += ns;
		second->ns += ns;
		if (second->ns >= stall->longest_ns) {
			stall->longest_ns = second->ns;
			stall->longest = action;
		}
	}
	return NULL;
}

double op_stall_urgency(const struct op_stall *stall)
{
	return urgency[stall->key.reason] * (double)stall->total_ns;
}

static int compare_stalls(const void *left, const void *right)
{
	const struct op_stall *a = left;
	const struct op_stall *b = right;
	const int order = OP_ORDER(op_stall_urgency(b), op_stall_urgency(a));
	if (order || a->total_ns != b->total_ns)
		return order ? order : OP_ORDER(b->total_ns, a->total_ns);
	return OP_ORDER(a->longest->thread.tid, b->longest->thread.tid);
}

struct op_error *op_stalls_find(struct op_profile *profile, struct op_timespan window,
				uint64_t least_ns, struct op_stalls *stalls)
{
	stalls->places.profile = profile;
	stalls->window = window;
	OP_TRY(op_activity_build(profile, &stalls->activity));
	OP_TRY(join_retries(stalls));
	OP_LOCAL(habits) habits = { 0 };
	OP_TRY(find_habits(&stalls->activity, &habits));
	OP_VEC_EACH(action, &stalls->activity.waits)
		if (action->chosen &&
		    op_timespan_ns(op_timespan_overlap(action->time, window)) > least_ns)
			OP_TRY(add_long_wait(stalls, &habits, action));
	if (!least_ns)
		OP_TRY(add_short_waits(stalls));
	op_vec_sort(&stalls->found, compare_stalls);
	op_table_reindex(&stalls->found);
	return NULL;
}
