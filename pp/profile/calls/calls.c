#include "pp/profile/calls/calls.h"

#include "pp/profile/load/steps.h"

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
		const struct op_call_node_key key = { *function, node };
		const struct op_call_node *call = op_table_put(&calls->nodes, &key);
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
