/* What a budget has folded: naming as much of it as can be named, and telling of the rest. */
#include <inttypes.h>

#include "pp/profile/functions.h"
#include "pp/profile/load/steps.h"

#define BUDGET "to keep the session inside its budget (--max-disk)"

/* How far into a function to look for a place at which nothing is inlined. */
enum {
	MOST_PROLOGUE_BYTES = 64
};

/* If all of a range is in one function, moves the frame to an offset that stands for just that
 * function. Otherwise sets its offset to OP_OFFSET_OTHER. */
static struct op_error *name_range(struct op_profile *profile, struct op_frame_key *frame,
				   uint32_t reach)
{
	const uint64_t first = frame->offset;
	frame->offset = OP_OFFSET_OTHER;
	uint32_t function = 0;
	uint32_t last = 0;
	OP_TRY(op_profile_function_at(profile, frame->image, first, &function));
	OP_TRY(op_profile_function_at(profile, frame->image, first + reach - 1, &last));
	const struct op_symbol *symbol = op_profile_function(profile, function)->symbol;
	struct op_binary *binary = NULL;
	uint64_t vaddr = 0;
	OP_TRY(op_profile_binary(profile, frame->image, &binary));
	size_t symbols = 0;
	op_binary_symbols(binary, &symbols);
	if (!symbols) /* the image is then one function */
		frame->offset = first;
	if (function != last || !symbol || !op_binary_vaddr(binary, first, &vaddr))
		return NULL;

	const uint64_t entry = first - (vaddr - symbol->vaddr);
	OP_LOCAL(op_function_ids) chain = { 0 };
	for (uint64_t at = entry; at - entry < OP_MIN(symbol->size, MOST_PROLOGUE_BYTES); at++) {
		OP_TRY(op_profile_functions_at(profile, frame->image, at, true, &chain));
		if (chain.count == 1 && chain.items[0] == function) {
			frame->offset = at;
			break;
		}
	}
	return NULL;
}

static struct op_error *name_folded_end(struct op_profile *profile, struct op_stack *stack)
{
	struct op_session *session = &profile->session;
	const uint32_t innermost = op_stack_innermost_code(session, stack);
	if (stack->key.reach <= 1 || innermost == OP_NONE)
		return NULL;
	struct op_frame_key leaf = session->frames.items[stack->key.leaf].key;
	struct op_frame_key range = session->frames.items[innermost].key;
	OP_TRY(name_range(profile, &range, stack->key.reach));
	if (innermost == stack->key.leaf)
		return op_session_add_frame(session, &range, &stack->key.leaf);
	leaf.parent = range.parent;
	if (range.offset != OP_OFFSET_OTHER)
		OP_TRY(op_session_add_frame(session, &range, &leaf.parent));
	return op_session_add_frame(session, &leaf, &stack->key.leaf);
}

static double percent_of(uint64_t part, uint64_t whole)
{
	return 100.0 * (double)part / (double)OP_MAX(whole, 1);
}

struct op_error *op_load_name_folded_stacks(struct op_profile *profile)
{
	struct op_session *session = &profile->session;
	bool any = false;
	OP_VEC_EACH(stack, &session->stacks)
		any |= stack->key.reach;
	if (!any)
		return NULL;

	OP_LOCAL(op_session) named = { 0 };
	uint64_t all = 0;
	uint64_t cut = 0;
	OP_VEC_EACH(old, &session->stacks) {
		struct op_stack stack = *old;
		OP_TRY(name_folded_end(profile, &stack));
		all += stack.tally.samples;
		if (stack.key.reach &&
		    session->frames.items[stack.key.leaf].key.offset == OP_OFFSET_OTHER)
			cut += stack.tally.samples;
		stack.key.reach = 0;
		OP_TRY(op_session_add_stack(&named, &stack));
	}
	OP_SWAP(session->stacks, named.stacks);
	if (!cut)
		return NULL;
	return op_profile_warn(profile,
			       "warning: the inner calls of %" PRIu64
			       " stacks (%.1f%%) were folded "
			       "into [other] " BUDGET ". They count for their outer callers, and "
			       "not for the functions inside [other].",
			       cut, percent_of(cut, all));
}

bool op_load_is_other(const struct op_session *session, uint32_t image)
{
	return image != OP_NONE && session->images.items[image].kind == OP_IMAGE_UNKNOWN &&
	       !strcmp(session->images.items[image].paths.items[0], OP_NAME_OTHER);
}

bool op_load_lost_thread(const struct op_session *session, uint32_t context)
{
	const struct op_context *key = &session->contexts.items[context].key;
	const uint32_t separate =
		session->recordings.items[session->spans.items[key->span].recording].separate;
	return (separate & (OP_SEPARATE_THREAD | OP_SEPARATE_CPU)) && key->labels == OP_NO_LABELS;
}

static struct op_error *warn_of_folded_threads(const struct op_profile *profile)
{
	const struct op_session *session = &profile->session;
	if (!(profile->axes & (OP_AXIS_TGID | OP_AXIS_TID | OP_AXIS_CPU)) ||
	    !op_session_ledger_total(session, OP_LEDGER_FOLDED_THREADS))
		return NULL;
	uint64_t samples = 0;
	OP_VEC_EACH(count, &session->counts)
		if (op_load_lost_thread(session, count->key.context))
			samples += count->tally.samples;
	if (!samples)
		return NULL;
	return op_profile_warn(profile,
			       "warning: %" PRIu64 " samples lost their thread and CPU " BUDGET
			       ". They are in the column \"all\", and missing from their own.",
			       samples);
}

struct op_error *op_load_warn_of_folding(const struct op_profile *profile,
					 const struct op_profile_request *request)
{
	const struct op_session *session = &profile->session;
	if (request->ledger_only)
		return NULL;
	OP_TRY(warn_of_folded_threads(profile));
	uint64_t all = 0;
	uint64_t folded = 0;
	OP_VEC_EACH(count, &session->counts) {
		all += count->tally.samples;
		if (op_load_is_other(session, op_profile_owner(profile, count->key.context,
							       count->key.image)) ||
		    op_load_is_other(session, count->key.image) ||
		    (count->key.offset == OP_OFFSET_OTHER && !request->images_only))
			folded += count->tally.samples;
	}
	if (!folded)
		return NULL;
	return op_profile_warn(
		profile,
		"warning: %" PRIu64 " of %" PRIu64 " samples (%.1f%%) were folded into "
		"[other] " BUDGET ", and are missing from the rows that they belong to.",
		folded, all, percent_of(folded, all));
}

struct op_error *op_load_warn_of_folded_choices(const struct op_profile *profile, uint64_t chosen,
						uint64_t in_doubt)
{
	if (!in_doubt || in_doubt < chosen / 100)
		return NULL;
	return op_profile_warn(profile,
			       "warning: up to %" PRIu64 " more samples may belong here: they lost "
			       "their binary, thread or CPU " BUDGET ".",
			       in_doubt);
}
