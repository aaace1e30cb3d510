/* Stacks that were sampled while the kernel was replacing a process's program.
 *
 * From that point the process has its old registers, and a stack that is no longer its own: the
 * parent that made it with vfork() has woken and is writing there. The address in the registers
 * is still right, but its callers are not. */
#include "libop/model/merge.h"
#include "pp/profile/load/steps.h"

/* Linux 5.8 renamed flush_old_exec to begin_new_exec. */
static bool gives_up_old_program(const struct op_profile *profile, const struct op_frame_key *frame)
{
	if (!op_profile_is_kernel(profile, frame->image))
		return false;
	const struct op_saved_symbol *symbol = op_image_symbol_at(
		&op_profile_session(profile)->images.items[frame->image], frame->offset);
	return symbol &&
	       (!strcmp(symbol->name, "begin_new_exec") || !strcmp(symbol->name, "flush_old_exec"));
}

/* Replaces *frame with one that has the same callers, up to the first in user code. */
static struct op_error *drop_user_callers(struct op_profile *profile, uint32_t *frame)
{
	struct op_session *session = op_profile_session(profile);
	OP_LOCAL_VEC(struct op_frame_key) chain = { 0 };
	for (uint32_t at = *frame; at != OP_NONE; at = session->frames.items[at].key.parent) {
		OP_TRY(op_vec_push(&chain, session->frames.items[at].key));
		if (!op_profile_is_kernel(profile, session->frames.items[at].key.image))
			break;
	}
	for (*frame = OP_NONE; chain.count; chain.count--) {
		struct op_frame_key key = chain.items[chain.count - 1];
		key.parent = *frame;
		OP_TRY(op_session_add_frame(session, &key, frame));
	}
	return NULL;
}

static struct op_error *replace_leaf(void *argument, uint32_t *leaf)
{
	const struct op_ids *cut = argument;
	*leaf = cut->items[*leaf] == OP_NONE ? *leaf : cut->items[*leaf];
	return NULL;
}

struct op_error *op_load_cut_exec_stacks(struct op_profile *profile)
{
	struct op_session *session = op_profile_session(profile);
	OP_LOCAL(op_ids) cut = { 0 }; /* by frame: the one that takes its place, if any */
	OP_TRY(op_ids_reset(&cut, session->frames.count));
	bool any = false;
	for (uint32_t id = 0; id < cut.count; id++) {
		struct op_frame_key frame = session->frames.items[id].key;
		if (frame.parent != OP_NONE && cut.items[frame.parent] != OP_NONE) {
			frame.parent = cut.items[frame.parent];
			OP_TRY(op_session_add_frame(session, &frame, &cut.items[id]));
		} else if (gives_up_old_program(profile, &frame)) {
			cut.items[id] = id;
			OP_TRY(drop_user_callers(profile, &cut.items[id]));
			any = true;
		}
	}
	if (!any)
		return NULL;

	OP_TRY(op_load_visit_leaves(profile, replace_leaf, &cut));
	OP_LOCAL(op_session) left = { 0 };
	OP_VEC_EACH(old, &session->stacks) {
		struct op_stack stack = *old;
		if (cut.items[stack.key.leaf] != OP_NONE) {
			stack.key.leaf = cut.items[stack.key.leaf];
			stack.key.end = OP_STACK_COMPLETE; /* the old program has no callers now */
		}
		OP_TRY(op_session_add_stack(&left, &stack));
	}
	OP_SWAP(session->stacks, left.stacks);
	op_profile_update(profile);
	return NULL;
}
