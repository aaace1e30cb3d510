#include "pp/profile/calls.h"

#include "pp/profile/load.h"

/* Takes the stack's samples out of `bare`, which starts as a copy of the counts' tallies. A stack
 * is cut down to what its count holds, as after a damaged sample file. */
static bool claim_samples(const struct op_session *session, struct op_stack *stack,
			  struct op_tally *bare)
{
	const struct op_frame_key *leaf = &session->frames.items[stack->key.leaf].key;
	const struct op_count_key key = { leaf->offset, leaf->image, stack->key.context };
	const struct op_count *count = op_table_find(&session->counts, &key);
	if (!count)
		return false;
	struct op_tally *left = &bare[op_table_id(&session->counts, count)];
	stack->tally.samples = OP_MIN(stack->tally.samples, left->samples);
	stack->tally.period = OP_MIN(stack->tally.period, left->period);
	left->samples -= stack->tally.samples;
	left->period -= stack->tally.period;
	return stack->tally.samples || stack->tally.period;
}

struct op_error *op_load_complete_stacks(struct op_profile *profile)
{
	struct op_session *session = &profile->session;
	OP_AUTO_FREE struct op_tally *bare = calloc(session->counts.count + 1, sizeof *bare);
	if (!bare)
		return op_error_no_memory();
	for (size_t i = 0; i < session->counts.count; i++)
		bare[i] = session->counts.items[i].tally;
	OP_TABLE_KEEP(&session->stacks, stack, claim_samples(session, stack, bare));
	profile->has_stacks = session->stacks.count;

	for (size_t i = 0; i < session->counts.count; i++) {
		if (!bare[i].samples && !bare[i].period)
			continue;
		const struct op_count_key *key = &session->counts.items[i].key;
		const struct op_frame_key frame = { key->offset, key->image, OP_NONE };
		struct op_stack stack = { .key.context = key->context, .tally = bare[i] };
		OP_TRY(op_session_add_frame(session, &frame, &stack.key.leaf));
		OP_TRY(op_session_add_stack(session, &stack));
	}
	return NULL;
}

void op_calls_release(struct op_calls *calls)
{
	op_table_release(&calls->nodes);
	free(calls->frame_nodes);
	calls->frame_nodes = NULL;
}

static struct op_error *add_frame(struct op_profile *profile, bool inlined, uint32_t id,
				  struct op_function_ids *chain, struct op_calls *calls)
{
	const struct op_frame_key *frame = &profile->session.frames.items[id].key;
	OP_TRY(op_profile_functions_at(profile, frame->image, frame->offset, inlined, chain));
	uint32_t node = frame->parent == OP_NONE ? OP_NONE : calls->frame_nodes[frame->parent];
	OP_VEC_EACH(function, chain) {
		const struct op_call_key key = { *function, node };
		const struct op_call *call = op_table_put(&calls->nodes, &key);
		if (!call)
			return op_error_no_memory();
		node = op_table_id(&calls->nodes, call);
	}
	calls->frame_nodes[id] = node;
	return NULL;
}

struct op_error *op_calls_build(struct op_profile *profile, bool inlined, struct op_calls *calls)
{
	const struct op_session *session = &profile->session;
	const struct op_frame *frames = session->frames.items;
	uint32_t *nodes = malloc((session->frames.count + 1) * sizeof *nodes);
	if (!nodes)
		return op_error_no_memory();
	calls->frame_nodes = memset(nodes, 0xff, session->frames.count * sizeof *nodes);
	OP_VEC_EACH(stack, &session->stacks)
		for (uint32_t at = stack->key.leaf; at != OP_NONE && nodes[at] == OP_NONE;
		     at = frames[at].key.parent)
			nodes[at] = 0;

	OP_LOCAL(op_function_ids) chain = { 0 };
	for (uint32_t id = 0; id < session->frames.count; id++)
		if (nodes[id] != OP_NONE)
			OP_TRY(add_frame(profile, inlined, id, &chain, calls));
	return op_load_warn_of_short_stacks(profile);
}
