/* The one place where a profile's stacks of addresses become callers and callees. Call graphs,
 * trees, inclusive totals and exports all start from the list of calls that it gives for a stack.
 * Load the profile with request.stacks.
 *
 *	OP_LOCAL(op_calls) calls = { 0 };
 *	OP_TRY(op_calls_build(profile, false, &calls));
 *	OP_VEC_EACH(stack, &profile->stacks) {
 *		OP_TRY(op_calls_trace(&calls, stack));
 *		OP_VEC_EACH(call, &calls.path) ...
 *	}
 *
 * function_table.h adds the calls up by function. */
#pragma once

#include "pp/profile/functions.h"

/* One function of one stack, and how it was called. */
struct op_call {
	uint32_t function;
	uint32_t owner;  /* op_profile_owner() of the function's image */
	uint32_t caller; /* a function; OP_NONE for the outermost, and if the caller is left out */
	bool recursive;  /* the function is also further out, so a total must skip this call */
	uint64_t site;   /* the call's offset in the caller's image; 0 without a caller */
};

/* A node of the trie of the stacks' functions. A parent comes before its children. */
struct op_call_node {
	struct op_call_node_key {
		uint32_t function;
		uint32_t parent; /* the caller's node, or OP_NONE */
	} key;
};

struct op_calls {
	/* Options, which the caller sets before op_calls_build(). */
	bool exclude_dependent;     /* leave out functions whose owner is another image */
	const uint32_t *only_image; /* if set, leave out the others, and open no binary of theirs */
	bool quiet;                 /* do not warn of stacks that end early */
	const struct op_ids *more_leaves; /* if set, frames to name besides those of the stacks */

	OP_TABLE(struct op_call_node) nodes;
	OP_VEC(struct op_call) path; /* from the last op_calls_trace(), innermost first */

	/* Private. */
	const struct op_profile *profile;
	uint32_t *frame_nodes; /* by frame: its innermost node; OP_NONE if it is in no stack */
	bool *on_path;         /* by function; all false between traces */
};

/* Names the frames of every stack. With `inlined`, inlined functions are calls too. The caller
 * releases *calls even after an error. */
OP_MUST_CHECK struct op_error *op_calls_build(struct op_profile *profile, bool inlined,
					      struct op_calls *calls);
void op_calls_release(struct op_calls *calls);

/* Replaces calls->path with the calls of one of the profile's stacks. */
OP_MUST_CHECK struct op_error *op_calls_trace(struct op_calls *calls, const struct op_stack *stack);

/* A stack's innermost node. Stacks with the same functions have the same node. */
static inline uint32_t op_calls_leaf(const struct op_calls *calls, const struct op_stack *stack)
{
	return calls->frame_nodes[stack->key.leaf];
}
