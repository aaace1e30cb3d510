#include "pp/profile/calls/calls.h"

#include "pp/profile/messages/warnings.h"

void op_calls_release(struct op_calls *calls)
{
	op_table_release(&calls->nodes);
	op_vec_release(&calls->path);
	free(OP_MOVE(calls->frame_nodes));
	free(OP_MOVE(calls->on_path));
}

static bool is_of_other_image(const struct op_calls *calls, const struct op_frame_key *frame)
{
	return calls->only_image && frame->image != *calls->only_image;
}

static uint32_t node_of_parent(const struct op_calls *calls, const struct op_frame_key *frame)
{
	return frame->parent == OP_NONE ? OP_NONE : calls->frame_nodes[frame->parent];
}

static struct op_error *add_frame(struct op_profile *profile, bool inlined, uint32_t id,
				  struct op_ids *chain, struct op_calls *calls)
{
	const struct op_frame_key *frame = &profile->frames.items[id].key;
	calls->frame_nodes[id] = node_of_parent(calls, frame);
	if (is_of_other_image(calls, frame))
		return NULL;
	OP_TRY(op_profile_functions_at(profile, frame->image, frame->offset, inlined, chain));
	OP_VEC_EACH(function, chain) {
		const struct op_call_node_key key = { *function, calls->frame_nodes[id] };
		const struct op_call_node *node = op_table_put(&calls->nodes, &key);
		if (!node)
			return op_error_no_memory();
		calls->frame_nodes[id] = op_table_id(&calls->nodes, node);
	}
	return NULL;
}

static void mark_frames(const struct op_calls *calls, uint32_t leaf)
{
	for (uint32_t at = leaf; at != OP_NONE && calls->frame_nodes[at] == OP_NONE;
	     at = calls->profile->frames.items[at].key.parent)
		calls->frame_nodes[at] = 0;
}

struct op_error *op_calls_build(struct op_profile *profile, bool inlined, struct op_calls *calls)
{
	calls->profile = profile;
	uint32_t *nodes = malloc((profile->frames.count + 1) * sizeof *nodes);
	if (!nodes)
		return op_error_no_memory();

	/* Mark the frames of chosen stacks, so that no other binary is opened. */
	calls->frame_nodes = memset(nodes, 0xff, profile->frames.count * sizeof *nodes);
	OP_VEC_EACH(stack, &profile->stacks)
		mark_frames(calls, stack->key.leaf);
	if (calls->more_leaves)
		OP_VEC_EACH(leaf, calls->more_leaves)
			mark_frames(calls, *leaf);

	OP_LOCAL(op_ids) chain = { 0 };
	for (uint32_t id = 0; id < profile->frames.count; id++)
		if (nodes[id] != OP_NONE)
			OP_TRY(add_frame(profile, inlined, id, &chain, calls));
	calls->on_path = calloc(op_profile_function_count(profile) + 1, sizeof *calls->on_path);
	if (!calls->on_path)
		return op_error_no_memory();
	return calls->quiet ? NULL : op_warn_of_short_stacks(profile);
}

static void mark_recursion(const struct op_calls *calls)
{
	for (size_t i = calls->path.count; i--;) {
		struct op_call *call = &calls->path.items[i];
		call->recursive = calls->on_path[call->function];
		calls->on_path[call->function] = true;
	}
	OP_VEC_EACH(call, &calls->path)
		calls->on_path[call->function] = false;
}

struct op_error *op_calls_trace(struct op_calls *calls, const struct op_stack *stack)
{
	const struct op_frame *frames = calls->profile->frames.items;
	const struct op_call_node *nodes = calls->nodes.items;
	bool has_callee = false; /* the last call in the path was made by the next function */
	calls->path.count = 0;
	for (uint32_t at = stack->key.leaf; at != OP_NONE; at = frames[at].key.parent) {
		const struct op_frame_key *frame = &frames[at].key;
		const uint32_t owner =
			op_profile_owner(calls->profile, stack->key.context, frame->image);
		if (is_of_other_image(calls, frame) ||
		    (calls->exclude_dependent && owner != frame->image)) {
			has_callee = false;
			continue;
		}
		const uint32_t end = node_of_parent(calls, frame);
		for (uint32_t node = calls->frame_nodes[at]; node != end;
		     node = nodes[node].key.parent) {
			const struct op_call call = { .function = nodes[node].key.function,
						      .owner = owner,
						      .caller = OP_NONE };
			if (has_callee) {
				struct op_call *callee = &calls->path.items[calls->path.count - 1];
				callee->caller = call.function;
				callee->site = frame->offset;
			}
			OP_TRY(op_vec_push(&calls->path, call));
			has_callee = true;
		}
	}
	mark_recursion(calls);
	return NULL;
}
