/* op_waits_age() keeps the waits that stand out, and joins the others into rows that say how many
 * there were and how long they took. Most are those of event loops with nothing to do. */
#include "libop/base/clock.h"
#include "libop/model/wait_kind.h"
#include "libop/store/retention/stages.h"

/* A place is a habit if it has this many waits, or one part in so many of all the time. */
#define HABIT_WAITS 8
#define HABIT_SHARES 4

/* A wait's score is its length over the usual length at its place, and that is at least this. */
#define LEAST_USUAL_NS (10 * OP_MILLISECOND_NS)
#define LEAST_STALL_SCORE 4
#define SLEEP_DISCOUNT 8 /* a sleep that is no habit is still mostly on purpose */
#define FEWEST_STALLS 8

/* A waker's own wait explains a stall if it takes one part in so many of it. */
#define CAUSE_SHARES 8
#define MOST_CAUSES 8 /* for each stall */

/* One stack of the threads with one name, in all spans. */
struct place {
	struct place_key {
		uint32_t application;
		uint32_t labels;
		uint32_t leaf;
	} key;
	uint64_t waits;
	uint64_t ns;
};

struct scored {
	double score;
	uint32_t wait;
};

struct ageing {
	struct op_session *session;
	const struct op_stage *stage;
	OP_TABLE(struct place) places;
	bool *stays; /* by wait */
	OP_VEC(struct covered {
		struct op_stretch time;
		enum op_interest interest;
	}) covered; /* the intervals, by recording and time */
};

static void ageing_release(struct ageing *ageing)
{
	op_table_release(&ageing->places);
	free(ageing->stays);
	op_vec_release(&ageing->covered);
}

static uint32_t recording_of(const struct op_session *session, const struct op_wait *wait)
{
	return session->spans.items[session->contexts.items[wait->waiter.context].key.span]
		.recording;
}

/* Finding the stalls. */

static struct place_key place_of(const struct op_session *session, const struct op_wait *wait)
{
	const struct op_context *context = &session->contexts.items[wait->waiter.context].key;
	return (struct place_key){ context->application, context->labels, wait->waiter.leaf };
}

static struct op_error *count_places(struct ageing *ageing)
{
	OP_VEC_EACH(wait, &ageing->session->timeline.waits) {
		const struct place_key key = place_of(ageing->session, wait);
		struct place *place = op_table_put(&ageing->places, &key);
		if (!place)
			return op_error_no_memory();
		place->waits += op_wait_count(wait);
		place->ns += op_wait_ns(wait);
	}
	return NULL;
}

static double score_of(const struct ageing *ageing, const struct op_wait *wait, uint64_t covered_ns)
{
	const struct place_key key = place_of(ageing->session, wait);
	const struct place *place = op_table_find(&ageing->places, &key);
	const double ns = (double)op_wait_ns(wait);
	if (wait->flags & OP_WAIT_JOINED)
		return 0;
	if (place->waits < HABIT_WAITS && place->ns < covered_ns / HABIT_SHARES) {
		const bool sleeps = op_wait_kind_of_labels(&ageing->session->labels, key.labels) ==
				    OP_WAIT_KIND_SLEEP;
		return ns / LEAST_USUAL_NS / (sleeps ? SLEEP_DISCOUNT : 1);
	}
	if (place->waits < 2)
		return 0;
	const double others_ns = ((double)place->ns - ns) / (double)(place->waits - 1);
	return ns / OP_MAX(others_ns, LEAST_USUAL_NS);
}

static int compare_highest_first(const void *a, const void *b)
{
	const struct scored *x = a;
	const struct scored *y = b;
	const int order = OP_ORDER(y->score, x->score);
	return order ? order : OP_ORDER(x->wait, y->wait);
}

/* Keeps what the stall's waker was waiting for meanwhile, and so on along the chain. */
static void keep_causes(struct ageing *ageing, const struct op_wait *stall)
{
	const struct op_session *session = ageing->session;
	const struct op_wait *chain[1 + MOST_CAUSES] = { stall };
	for (size_t next = 0, count = 1; next < count; next++) {
		const struct op_wait *effect = chain[next];
		if (effect->waker.context == OP_NONE || (effect->flags & OP_WAIT_WOKEN_BY_IRQ))
			continue;
		for (size_t i = 0; i < session->timeline.waits.count && count <= MOST_CAUSES; i++) {
			const struct op_wait *wait = &session->timeline.waits.items[i];
			if (wait->waiter.thread.tid == effect->waker.thread.tid &&
			    !ageing->stays[i] && !(wait->flags & OP_WAIT_JOINED) &&
			    recording_of(session, wait) == recording_of(session, stall) &&
			    op_wait_ns_within(wait, stall->start_ns, stall->end_ns) >
				    op_wait_ns(stall) / CAUSE_SHARES) {
				ageing->stays[i] = true;
				chain[count++] = wait;
			}
		}
	}
}

static struct op_error *keep_stalls(struct ageing *ageing, struct op_stretches *stalls)
{
	const struct op_timeline *timeline = &ageing->session->timeline;
	const uint64_t covered_ns = op_timeline_covered_ns(timeline);
	OP_LOCAL_VEC(struct scored) candidates = { 0 };
	for (uint32_t i = 0; i < timeline->waits.count; i++) {
		const double score = score_of(ageing, &timeline->waits.items[i], covered_ns);
		if (score >= LEAST_STALL_SCORE)
			OP_TRY(op_vec_push(&candidates, (struct scored){ score, i }));
	}
	op_vec_sort(&candidates, compare_highest_first);
	candidates.count = (size_t)OP_MIN(candidates.count,
					  FEWEST_STALLS + covered_ns / ageing->stage->ns_a_stall);
	OP_VEC_EACH(candidate, &candidates) {
		const struct op_wait *wait = &timeline->waits.items[candidate->wait];
		ageing->stays[candidate->wait] = true;
		keep_causes(ageing, wait);
		OP_TRY(op_vec_push(stalls, (struct op_stretch){ recording_of(ageing->session, wait),
								wait->start_ns, wait->end_ns }));
	}
	return NULL;
}

/* Joining the rest. */

static int compare_covered(const void *a, const void *b)
{
	const struct op_stretch *x = &((const struct covered *)a)->time;
	const struct op_stretch *y = &((const struct covered *)b)->time;
	const int order = OP_ORDER(x->recording, y->recording);
	return order ? order : OP_ORDER(x->start_ns, y->start_ns);
}

static struct op_error *list_covered(struct ageing *ageing)
{
	const struct op_session *session = ageing->session;
	OP_VEC_EACH(interval, &session->timeline.intervals) {
		const struct op_stretch time = { session->spans.items[interval->span].recording,
						 interval->start_ns, interval->end_ns };
		OP_TRY(op_vec_push(&ageing->covered, (struct covered){ time, interval->interest }));
	}
	op_vec_sort(&ageing->covered, compare_covered);
	return NULL;
}

/* The interval that holds the instant, or NULL. */
static const struct covered *covered_at(const struct ageing *ageing, uint32_t recording,
					uint64_t ns)
{
	const struct covered key = { .time = { recording, ns, ns } };
	const size_t after = OP_COUNT_LEADING(
		at, ageing->covered.count, compare_covered(&ageing->covered.items[at], &key) <= 0);
	const struct covered *found = after ? &ageing->covered.items[after - 1] : NULL;
	return found && found->time.recording == recording && ns <= found->time.end_ns ? found
										       : NULL;
}

/* A wait that began before these intervals, or goes on after them, has another row elsewhere. Both
 * must stay as they are for op_timeline_settle() to count it once. */
static bool can_join(const struct ageing *ageing, const struct op_wait *wait)
{
	const uint32_t recording = recording_of(ageing->session, wait);
	const struct covered *first = covered_at(ageing, recording, wait->start_ns);
	const struct covered *last = covered_at(ageing, recording, wait->end_ns);
	if (wait->flags & OP_WAIT_JOINED)
		return true;
	if (!first || (wait->flags & (OP_WAIT_UNENDED | OP_WAIT_BEGAN_BEFORE)) ||
	    op_wait_ns(wait) > ageing->stage->join_ns)
		return false;
	return !ageing->stage->keeps_marked_waits ||
	       (first->interest != OP_INTEREST_MARKED &&
		(!last || last->interest != OP_INTEREST_MARKED));
}

/* Makes it a joined row, of just itself unless it is one already. */
static struct op_wait as_joined(const struct op_wait *wait)
{
	if (wait->flags & OP_WAIT_JOINED)
		return *wait;
	const struct op_party nobody = { { OP_NONE, OP_NONE }, OP_NONE, OP_NONE };
	const bool was_woken = wait->woken_ns && wait->woken_ns <= wait->end_ns;
	return (struct op_wait){
		.waiter = wait->waiter,
		.waker = nobody,
		.cpu_holder = nobody,
		.stack_end = wait->stack_end,
		.flags = OP_WAIT_JOINED,
		.count = 1,
		.start_ns = wait->start_ns,
		.end_ns = wait->end_ns,
		.joined_ns = op_wait_ns(wait),
		.joined_cpu_ns =
			was_woken ? wait->end_ns - OP_MAX(wait->woken_ns, wait->start_ns) : 0,
	};
}

static void join(struct op_wait *into, const struct op_wait *wait)
{
	const struct op_wait more = as_joined(wait);
	*into = as_joined(into);
	into->count += OP_MIN(more.count, UINT32_MAX - into->count);
	into->start_ns = OP_MIN(into->start_ns, more.start_ns);
	into->end_ns = OP_MAX(into->end_ns, more.end_ns);
	into->joined_ns += more.joined_ns;
	into->joined_cpu_ns += more.joined_cpu_ns;
}

static struct op_error *keep_only_names(struct op_session *session, struct op_wait *wait)
{
	*wait = as_joined(wait);
	wait->waiter.leaf = wait->waiter.thread.pid = wait->waiter.thread.tid = OP_NONE;
	wait->stack_end = OP_STACK_UNCHECKED;
	return op_context_drop_ids(session, &wait->waiter.context);
}

struct joined_row {
	struct joined_key {
		uint64_t step;
		struct op_party waiter;
	} key;
	size_t row; /* plus one */
};

/* A wait that finds none to join keeps its waker. */
static struct op_error *join_routine(struct ageing *ageing)
{
	struct op_timeline *timeline = &ageing->session->timeline;
	OP_LOCAL_TABLE(struct joined_row) rows = { 0 };
	OP_LOCAL(op_timeline) left = { 0 };
	for (size_t i = 0; i < timeline->waits.count; i++) {
		struct op_wait wait = timeline->waits.items[i];
		if (!ageing->stays[i] && can_join(ageing, &wait)) {
			if (ageing->stage->drops_ids)
				OP_TRY(keep_only_names(ageing->session, &wait));
			const struct joined_key key = { wait.start_ns / ageing->stage->join_ns,
							wait.waiter };
			struct joined_row *known = op_table_put(&rows, &key);
			if (!known)
				return op_error_no_memory();
			if (known->row) {
				join(&left.waits.items[known->row - 1], &wait);
				continue;
			}
			known->row = left.waits.count + 1;
		} else if (!ageing->stays[i] &&
			   ageing->stage->details[OP_INTEREST_UNUSUAL].only_names) {
			/* Each thread that is asleep has a row, and their stacks would fill the
			 * room. */
			wait.waiter.leaf = wait.waker.leaf = OP_NONE;
		}
		OP_TRY(op_vec_push(&left.waits, wait));
	}
	OP_SWAP(timeline->waits, left.waits);
	return NULL;
}

struct op_error *op_waits_age(struct op_session *session, const struct op_stage *stage,
			      struct op_stretches *stalls)
{
	if (!session->timeline.waits.count)
		return NULL;
	OP_LOCAL(ageing) ageing = { .session = session, .stage = stage };
	ageing.stays = calloc(session->timeline.waits.count, sizeof *ageing.stays);
	if (!ageing.stays)
		return op_error_no_memory();
	OP_TRY(count_places(&ageing));
	OP_TRY(keep_stalls(&ageing, stalls));
	OP_TRY(list_covered(&ageing));
	return join_routine(&ageing);
}
