/* A profile's stacks as a trie of functions. Load the profile with request.stacks.
 *
 *	OP_LOCAL(op_calls) calls = { 0 };
 *	OP_TRY(op_calls_build(profile, false, &calls));
 *	OP_VEC_EACH(stack, &profile->session.stacks)
 *		for (uint32_t at = op_calls_leaf(&calls, stack); at != OP_NONE;
 *		     at = calls.nodes.items[at].key.parent) ...
 */
#pragma once

#include "pp/profile/functions.h"

/* A parent comes before its children. */
struct op_call_node {
	struct op_call_node_key {
		uint32_t function;
		uint32_t parent; /* the caller's node, or OP_NONE */
	} key;
};

struct op_calls {
	OP_TABLE(struct op_call_node) nodes;
	uint32_t *frame_nodes; /* by frame of the session; OP_NONE for one in no chosen stack */
};

/* With `inlined`, inlined functions are frames too. *calls starts as zeroes, and is released by the
 * caller even after an error. Images at which stacks stopped early go to the messages. */
OP_MUST_CHECK struct op_error *op_calls_build(struct op_profile *profile, bool inlined,
					      struct op_calls *calls);
void op_calls_release(struct op_calls *calls);

static inline uint32_t op_calls_leaf(const struct op_calls *calls, const struct op_stack *stack)
{
	return calls->frame_nodes[stack->key.leaf];
}
