/* A stack that ends early leaves its callers' totals too low. This says how often, and why. */
#include <elf.h>
#include <inttypes.h>

#include "pp/profile/load.h"

enum {
	LEAST_PERCENT = 1,
	LEAST_SAMPLES = 5, /* in a short recording, a stray sample or two is over 1% */
};

struct stop {
	struct stop_key {
		uint32_t end;   /* enum op_stack_end */
		uint32_t image; /* of the outermost frame, where that is to blame */
	} key;
	uint64_t samples;
};

static struct op_error *warn_of(const struct op_profile *profile, const struct stop *stop,
				double percent)
{
	const char *why = "they were cut down to keep the session inside its budget";
	if (stop->key.end == OP_STACK_DEPTH_LIMIT)
		why = "they reached the depth limit; record with a greater --callgraph";
	else if (stop->key.end == OP_STACK_COPY_EXHAUSTED)
		why = "they are deeper than the part of the stack that is sampled; --unwind=fp has "
		      "no such limit, but needs frame pointers";
	else if (stop->key.end == OP_STACK_RULES_LATE)
		why = "their unwind tables were still being read; record for longer, or less often";
	if (stop->key.image == OP_NONE)
		return op_profile_warn(profile, "warning: %.1f%% of stacks end early: %s.", percent,
				       why);

	const char *image = profile->image_names[stop->key.image].full;
	const enum op_image_kind kind = profile->session.images.items[stop->key.image].kind;
	if (kind == OP_IMAGE_ANON)
		return op_profile_warn(
			profile,
			"warning: %.1f%% of stacks end early in %s, which is generated "
			"code; have its runtime keep frame pointers.",
			percent, image);
	if (kind != OP_IMAGE_FILE) /* no flag of the user's would help */
		return op_profile_warn(profile,
				       "warning: %.1f%% of stacks end early in %s, whose caller "
				       "could not be found.",
				       percent, image);

	if (stop->key.end == OP_STACK_UNREAD)
		return op_profile_warn(
			profile,
			"warning: %.1f%% of stacks end early in %s, which the recorder "
			"could not read; keep it in place until the recording ends.",
			percent, image);

	const bool arm = profile->session.images.items[stop->key.image].elf_machine == EM_ARM;
	if (stop->key.end == OP_STACK_NO_TABLES)
		return op_profile_warn(profile,
				       "warning: %.1f%% of stacks end early in %s, which has no "
				       "unwind table for that code; build it with %s.",
				       percent, image,
				       arm ? "-funwind-tables" : "-fasynchronous-unwind-tables");

	/* Either unwinder may end here, and the session does not say which one ran. On Arm, frame
	 * pointers make no chain to follow. */
	return op_profile_warn(
		profile,
		"warning: %.1f%% of stacks end early in %s, where the next caller was "
		"not believable. With --unwind=tables, its tables are inexact there, "
		"as in assembly code; with --unwind=fp, %s.",
		percent, image,
		arm ? "use tables instead" : "build it with -fno-omit-frame-pointer");
}

struct op_error *op_load_warn_of_short_stacks(struct op_profile *profile)
{
	const struct op_session *session = &profile->session;
	OP_AUTO_FREE uint32_t *outermost = calloc(session->frames.count + 1, sizeof *outermost);
	if (!outermost)
		return op_error_no_memory();
	for (size_t i = 0; i < session->frames.count; i++) {
		const struct op_frame_key *frame = &session->frames.items[i].key;
		outermost[i] = frame->parent == OP_NONE ? frame->image : outermost[frame->parent];
	}

	OP_LOCAL_TABLE(struct stop) stops = { 0 };
	uint64_t all = 0;
	OP_VEC_EACH(stack, &session->stacks) {
		all += stack->tally.samples;
		const uint32_t end = stack->key.end;
		if (end <= OP_STACK_COMPLETE || end > OP_STACK_UNREAD)
			continue;
		const bool blamed = end == OP_STACK_NO_TABLES || end == OP_STACK_BAD_FRAME ||
				    end == OP_STACK_UNREAD;
		const struct stop_key key = { end, blamed ? outermost[stack->key.leaf] : OP_NONE };
		struct stop *stop = op_table_put(&stops, &key);
		if (!stop)
			return op_error_no_memory();
		stop->samples += stack->tally.samples;
	}
	OP_VEC_EACH(stop, &stops) {
		const double percent = all ? 100.0 * (double)stop->samples / (double)all : 0;
		if (percent >= LEAST_PERCENT && stop->samples >= LEAST_SAMPLES)
			OP_TRY(warn_of(profile, stop, percent));
	}
	return NULL;
}
