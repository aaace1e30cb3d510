/* Matching a profile's stacks with its counts, so that every sample is in exactly one stack. */
#include <inttypes.h>

#include "pp/profile/load/steps.h"

#define NO_STACK_NAME "[no stack]"

/* Where a stack looks for the samples that are not in the count at its leaf, in turn. */
enum scope {
	SAME_IMAGE,
	SAME_PROGRAM,
	SCOPES
};

struct pool {
	struct pool_key {
		uint32_t image;
		uint32_t scope;
		struct op_context context;
	} key;
	struct op_tally free, claimed;
};

struct matching {
	struct op_session *session;
	struct op_tally *bare;    /* by count: its samples that no stack has claimed */
	struct op_tally *wanting; /* by stack: its samples that it has not found */
};

static void matching_release(struct matching *matching)
{
	free(matching->bare);
	free(matching->wanting);
}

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

/* Returns whether any stack is left wanting. */
static bool claim_at_leaves(const struct matching *matching)
{
	const struct op_session *session = matching->session;
	bool any = false;
	for (size_t i = 0; i < session->stacks.count; i++) {
		const struct op_count_key place = place_of(session, &session->stacks.items[i]);
		const struct op_count *count = op_table_find(&session->counts, &place);
		if (count && !session->stacks.items[i].key.reach)
			cancel(&matching->wanting[i],
			       &matching->bare[op_table_id(&session->counts, count)]);
		any |= !is_empty(matching->wanting[i]);
	}
	return any;
}

static struct pool_key pool_of(const struct op_session *session, struct op_count_key place,
			       enum scope scope)
{
	struct pool_key key = { .image = place.image,
				.scope = scope,
				.context = session->contexts.items[place.context].key };
	if (scope == SAME_PROGRAM) {
		key.image = OP_NONE;
		key.context.labels = OP_NO_LABELS;
	}
	return key;
}

static struct op_error *claim_within(const struct matching *matching, enum scope scope)
{
	const struct op_session *session = matching->session;
	OP_LOCAL_TABLE(struct pool) pools = { 0 };
	for (size_t i = 0; i < session->counts.count; i++) {
		const struct pool_key key = pool_of(session, session->counts.items[i].key, scope);
		struct pool *pool = op_table_put(&pools, &key);
		if (!pool)
			return op_error_no_memory();
		op_tally_add(&pool->free, matching->bare[i]);
	}
	for (size_t i = 0; i < session->stacks.count; i++) {
		const struct pool_key key =
			pool_of(session, place_of(session, &session->stacks.items[i]), scope);
		struct pool *pool = op_table_find(&pools, &key);
		if (pool)
			op_tally_add(&pool->claimed, cancel(&matching->wanting[i], &pool->free));
	}
	for (size_t i = 0; i < session->counts.count; i++) {
		const struct pool_key key = pool_of(session, session->counts.items[i].key, scope);
		struct pool *pool = op_table_find(&pools, &key);
		if (pool)
			cancel(&matching->bare[i], &pool->claimed);
	}
	return NULL;
}

/* A stack is cut down to the samples that it finds, as after a damaged sample file. */
static struct op_error *match(struct matching *matching)
{
	struct op_session *session = matching->session;
	matching->bare = calloc(session->counts.count + 1, sizeof *matching->bare);
	matching->wanting = calloc(session->stacks.count + 1, sizeof *matching->wanting);
	if (!matching->bare || !matching->wanting)
		return op_error_no_memory();
	for (size_t i = 0; i < session->counts.count; i++)
		matching->bare[i] = session->counts.items[i].tally;
	for (size_t i = 0; i < session->stacks.count; i++)
		matching->wanting[i] = session->stacks.items[i].tally;
	if (claim_at_leaves(matching))
		for (enum scope scope = SAME_IMAGE; scope < SCOPES; scope++)
			OP_TRY(claim_within(matching, scope));
	for (size_t i = 0; i < session->stacks.count; i++)
		cancel(&session->stacks.items[i].tally, &matching->wanting[i]);
	OP_TABLE_KEEP(&session->stacks, stack, !is_empty(stack->tally));
	return NULL;
}

/* Sets, by context, whether it was recorded without stacks though others of its column have some.
 */
static struct op_error *find_stackless(const struct op_profile *profile, bool *stackless)
{
	const struct op_session *session = &profile->session;
	struct source {
		struct source_key {
			uint32_t recording, event;
		} key;
	};
	OP_LOCAL_TABLE(struct source) with_stacks = { 0 };
	OP_VEC_EACH(stack, &session->stacks)
		stackless[stack->key.context] = true;
	for (int pass = 0; pass < 2; pass++)
		for (size_t i = 0; i < session->contexts.count; i++) {
			if (profile->context_columns[i] == OP_NONE)
				continue;
			const uint32_t event =
				profile->columns.items[profile->context_columns[i]].key.event;
			const uint32_t span = session->contexts.items[i].key.span;
			const struct source_key own = { session->spans.items[span].recording,
							event };
			const struct source_key any = { OP_NONE, event };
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
	OP_VEC_EACH(count, &profile->session.counts)
		samples += stackless[count->key.context] ? count->tally.samples : 0;
	if (!samples)
		return NULL;
	OP_TABLE_KEEP(&profile->session.counts, count, !stackless[count->key.context]);
	op_columns_add_up(profile);
	return op_profile_warn(profile,
			       "Note: %" PRIu64 " samples were recorded without call stacks, and "
			       "are left out of this view; opreport -l has them.",
			       samples);
}

static struct op_error *add_no_stack_frame(struct op_session *session, uint32_t *frame)
{
	OP_LOCAL(op_image) image = { .kind = OP_IMAGE_UNKNOWN };
	struct op_frame_key key = { .parent = OP_NONE };
	OP_TRY(op_strings_add(&image.paths, NO_STACK_NAME));
	OP_TRY(op_session_add_image(session, &image, &key.image));
	return op_session_add_frame(session, &key, frame);
}

struct op_error *op_load_complete_stacks(struct op_profile *profile,
					 const struct op_profile_request *request)
{
	struct op_session *session = &profile->session;
	OP_AUTO_FREE bool *stackless = calloc(session->contexts.count + 1, sizeof *stackless);
	if (!stackless)
		return op_error_no_memory();
	OP_TABLE_KEEP(&session->stacks, stack,
		      profile->context_columns[stack->key.context] != OP_NONE);
	OP_TRY(find_stackless(profile, stackless));
	if (request->only_with_stacks)
		OP_TRY(leave_out_stackless(profile, stackless));

	OP_LOCAL(matching) matching = { .session = session };
	OP_TRY(match(&matching));
	profile->has_stacks = session->stacks.count;
	uint32_t no_stack = OP_NONE;
	for (size_t i = 0; i < session->counts.count; i++) {
		if (is_empty(matching.bare[i]))
			continue;
		const struct op_count_key *key = &session->counts.items[i].key;
		if (stackless[key->context] && no_stack == OP_NONE)
			OP_TRY(add_no_stack_frame(session, &no_stack));
		const struct op_frame_key frame = { key->offset, key->image,
						    stackless[key->context] ? no_stack : OP_NONE };
		struct op_stack stack = { .key.context = key->context, .tally = matching.bare[i] };
		OP_TRY(op_session_add_frame(session, &frame, &stack.key.leaf));
		OP_TRY(op_session_add_stack(session, &stack));
	}
	return NULL;
}
