/* Matches a profile's stacks with its counts, so that every sample is in exactly one stack.
 *
 * A session stores the two apart, and they can disagree: some samples have no stack, folding moves
 * a stack or its count, and a damaged file loses either. So each stack claims its samples from the
 * counts, first at its own leaf and then further away. A stack loses the samples that it cannot
 * find, and samples that no stack claims get a stack of one frame. */
#include <inttypes.h>

#include "libop/model/wait_kind.h"
#include "pp/profile/load/steps.h"

/* Where a stack looks for the samples that are not in the count at its leaf, in turn. */
enum scope {
	SAME_IMAGE,
	SAME_PROGRAM,
	SCOPES
};

/* Counts that are in the same scope. */
struct pool {
	struct pool_key {
		uint32_t image, span, event, application, labels;
	} key;
	struct op_tally free, claimed;
};

struct matching {
	struct op_session *session;
	const struct op_profile_context *contexts;
	struct op_tally *unclaimed; /* by count: its samples that no stack has claimed */
	struct op_tally *missing;   /* by stack: its samples that it has not found */
};

static bool is_empty(struct op_tally tally)
{
	return !tally.samples && !tally.period;
}

/* Takes from both what they have in common, and returns that. */
static struct op_tally cancel(struct op_tally *a, struct op_tally *b)
{
	const struct op_tally both = { OP_MIN(a->samples, b->samples),
				       OP_MIN(a->period, b->period) };
	*a = (struct op_tally){ a->samples - both.samples, a->period - both.period };
	*b = (struct op_tally){ b->samples - both.samples, b->period - both.period };
	return both;
}

static struct op_count_key place_of(const struct op_session *session, const struct op_stack *stack)
{
	const struct op_frame_key *leaf = &session->frames.items[stack->key.leaf].key;
	return (struct op_count_key){ leaf->offset, leaf->image, stack->key.context };
}

/* Returns whether any stack still has samples to find. */
static bool claim_at_leaves(const struct matching *matching)
{
	const struct op_session *session = matching->session;
	bool any = false;
	for (size_t i = 0; i < session->stacks.count; i++) {
		const struct op_count_key place = place_of(session, &session->stacks.items[i]);
		const struct op_count *count = op_table_find(&session->counts, &place);
		if (count && !op_stack_is_folded(&session->stacks.items[i]))
			cancel(&matching->missing[i],
			       &matching->unclaimed[op_table_id(&session->counts, count)]);
		any |= !is_empty(matching->missing[i]);
	}
	return any;
}

static struct pool_key pool_of(const struct matching *matching, struct op_count_key place,
			       enum scope scope)
{
	const struct op_profile_context *context = &matching->contexts[place.context];
	return (struct pool_key){
		.image = scope == SAME_IMAGE ? place.image : OP_NONE,
		.labels = scope == SAME_IMAGE ? context->labels : OP_NO_LABELS,
		.span = context->span,
		.event = (uint32_t)(context->event - matching->session->events.items),
		.application = context->application,
	};
}

static struct op_error *claim_within(const struct matching *matching, enum scope scope)
{
	const struct op_session *session = matching->session;
	OP_LOCAL_TABLE(struct pool) pools = { 0 };
	for (size_t i = 0; i < session->counts.count; i++) {
		const struct pool_key key = pool_of(matching, session->counts.items[i].key, scope);
		struct pool *pool = op_table_put(&pools, &key);
		if (!pool)
			return op_error_no_memory();
		op_tally_add(&pool->free, matching->unclaimed[i]);
	}
	for (size_t i = 0; i < session->stacks.count; i++) {
		const struct pool_key key =
			pool_of(matching, place_of(session, &session->stacks.items[i]), scope);
		struct pool *pool = op_table_find(&pools, &key);
		if (pool)
			op_tally_add(&pool->claimed, cancel(&matching->missing[i], &pool->free));
	}
	for (size_t i = 0; i < session->counts.count; i++) {
		const struct pool_key key = pool_of(matching, session->counts.items[i].key, scope);
		struct pool *pool = op_table_find(&pools, &key);
		if (pool)
			cancel(&matching->unclaimed[i], &pool->claimed);
	}
	return NULL;
}

/* A stack is cut down to the samples that it finds, as after a damaged sample file. */
static struct op_error *match(const struct matching *matching)
{
	struct op_session *session = matching->session;
	for (size_t i = 0; i < session->counts.count; i++)
		matching->unclaimed[i] = session->counts.items[i].tally;
	for (size_t i = 0; i < session->stacks.count; i++)
		matching->missing[i] = session->stacks.items[i].tally;
	if (claim_at_leaves(matching))
		for (enum scope scope = SAME_IMAGE; scope < SCOPES; scope++)
			OP_TRY(claim_within(matching, scope));
	for (size_t i = 0; i < session->stacks.count; i++)
		cancel(&session->stacks.items[i].tally, &matching->missing[i]);
	OP_TABLE_KEEP(&session->stacks, stack, !is_empty(stack->tally));
	return NULL;
}

/* Sets, by context, whether its recording has no stacks for an event although another has some. */
static struct op_error *find_stackless(const struct op_profile *profile, bool *stackless)
{
	struct recorded {
		struct recorded_key {
			uint32_t recording, event; /* the recording OP_NONE stands for any */
		} key;
	};
	OP_LOCAL_TABLE(struct recorded) with_stacks = { 0 };
	OP_VEC_EACH(stack, &op_profile_session(profile)->stacks)
		stackless[stack->key.context] = true; /* for the first pass: "has a stack" */
	for (int pass = 0; pass < 2; pass++)
		for (size_t i = 0; i < profile->contexts.count; i++) {
			const struct op_profile_context *context = &profile->contexts.items[i];
			if (context->column == OP_NONE)
				continue;
			const uint32_t event = profile->columns.items[context->column].key.event;
			const struct recorded_key own = { context->recording, event };
			const struct recorded_key any = { OP_NONE, event };
			if (pass)
				stackless[i] = op_table_find(&with_stacks, &any) &&
					       !op_table_find(&with_stacks, &own);
			else if (stackless[i] && (!op_table_put(&with_stacks, &own) ||
						  !op_table_put(&with_stacks, &any)))
				return op_error_no_memory();
		}
	return NULL;
}

static struct op_error *leave_out_stackless(struct op_profile *profile, const bool *stackless)
{
	uint64_t samples = 0;
	OP_VEC_EACH(count, &profile->counts)
		samples += stackless[count->key.context] ? count->tally.samples : 0;
	if (!samples)
		return NULL;
	OP_TABLE_KEEP(&op_profile_session(profile)->counts, count, !stackless[count->key.context]);
	return op_profile_warn(profile,
			       "Note: %" PRIu64 " samples were recorded without call stacks, and "
			       "are left out of this view; opreport -l has them.",
			       samples);
}

struct op_error *op_load_complete_stacks(struct op_profile *profile,
					 const struct op_profile_request *request)
{
	struct op_session *session = op_profile_session(profile);
	OP_AUTO_FREE bool *stackless = calloc(session->contexts.count + 1, sizeof *stackless);
	if (!stackless)
		return op_error_no_memory();
	OP_TABLE_KEEP(&session->stacks, stack,
		      op_profile_column_of(profile, stack->key.context) != OP_NONE);
	OP_TRY(find_stackless(profile, stackless));
	if (request->only_with_stacks)
		OP_TRY(leave_out_stackless(profile, stackless));

	OP_AUTO_FREE struct op_tally *unclaimed =
		calloc(session->counts.count + 1, sizeof *unclaimed);
	OP_AUTO_FREE struct op_tally *missing = calloc(session->stacks.count + 1, sizeof *missing);
	if (!unclaimed || !missing)
		return op_error_no_memory();
	OP_TRY(match(&(struct matching){ session, profile->contexts.items, unclaimed, missing }));
	profile->has_stacks = session->stacks.count;
	uint32_t no_stack = OP_NONE;
	for (size_t i = 0; i < session->counts.count; i++) {
		if (is_empty(unclaimed[i]))
			continue;
		const struct op_count_key *key = &session->counts.items[i].key;
		if (stackless[key->context] && no_stack == OP_NONE)
			OP_TRY(op_add_placeholder_frame(session, OP_NAME_NO_STACK, &no_stack));
		const struct op_frame_key frame = { key->offset, key->image,
						    stackless[key->context] ? no_stack : OP_NONE };
		struct op_stack stack = { .key.context = key->context, .tally = unclaimed[i] };
		OP_TRY(op_session_add_frame(session, &frame, &stack.key.leaf));
		OP_TRY(op_session_add_stack(session, &stack));
	}
	op_profile_update(profile);
	return NULL;
}
