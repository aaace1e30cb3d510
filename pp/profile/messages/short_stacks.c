/* A stack that ends early leaves its callers' totals too low. This says how often, and why. */
#include <inttypes.h>

#include "libop/arch/arch.h"
#include "pp/profile/functions.h"
#include "pp/profile/messages/warnings.h"

enum {
	LEAST_PERCENT = 1,
	LEAST_SAMPLES = 5, /* in a short recording, a stray sample or two is over 1% */
};

struct stop {
	struct stop_key {
		uint32_t end;   /* enum op_stack_end */
		uint32_t image; /* that is to blame, or OP_NONE */
	} key;
	uint64_t samples;
};

/* As on 32-bit Arm, whose tables and frame pointers differ from those of other machines. */
static bool uses_exidx(const struct op_image *image)
{
	return op_arch_of_elf(image->elf_machine)->frames.has_exidx;
}

static const char *reason_without_image(enum op_stack_end end)
{
	switch (end) {
	case OP_STACK_DEPTH_LIMIT:
		return "they reached the depth limit; record with a greater --callgraph";
	case OP_STACK_COPY_EXHAUSTED:
		return "they are deeper than the part of the stack that is sampled; "
		       "that is at most 64 KiB, and less with --stack-size or at a high rate, but "
		       "frame pointers have no such limit";
	case OP_STACK_RULES_LATE:
		return "their unwind tables were still being read; sample less often";
	default:
		return "they were cut down to keep the session inside its budget";
	}
}

/* Only a program is worth advice on keeping it. Other files that vanish are mostly a JIT
 * compiler's temporary ones. */
static bool is_a_program(const struct op_profile *profile, uint32_t image)
{
	if (op_text_starts_with(op_profile_image_name(profile, image, true), "/memfd:"))
		return false;
	OP_VEC_EACH(context, &profile->contexts)
		if (context->application == image)
			return true;
	return false;
}

static const char *advice_for_tables(enum op_language language, bool exidx)
{
	if (language == OP_LANGUAGE_GO)
		return ""; /* its own table covers all that Go compiled */
	if (language == OP_LANGUAGE_RUST)
		return "; build it with -C force-unwind-tables=yes";
	return exidx ? "; give it unwind directives if it is assembly, or else build it with "
		       "-funwind-tables"
		     : "; give it CFI directives if it is assembly, or else build it with "
		       "-fasynchronous-unwind-tables";
}

static const char *advice_for_frame_pointers(enum op_language language, bool exidx)
{
	/* On 32-bit Arm frame pointers make no reliable chain, and Go always has them. */
	if (exidx || language == OP_LANGUAGE_GO)
		return "; record with --unwind=tables";
	return language == OP_LANGUAGE_RUST ? "; build it with -C force-frame-pointers=yes"
					    : "; build it with -fno-omit-frame-pointer";
}

static struct op_error *warn_of(struct op_profile *profile, const struct stop *stop, double percent,
				bool by_frame_pointers)
{
	const enum op_stack_end end = (enum op_stack_end)stop->key.end;
	const uint32_t id = stop->key.image;
	if (id == OP_NONE)
		return op_profile_warn(profile, "warning: %.1f%% of stacks end early: %s.", percent,
				       reason_without_image(end));

	const struct op_image *image = op_profile_image(profile, id);
	const bool exidx = uses_exidx(image);
	const char *why = "whose caller could not be found";
	const char *advice = "";
	if (image->kind == OP_IMAGE_ANON && end == OP_STACK_NO_TABLES) {
		why = "which is generated code";
		advice = "; have its runtime keep frame pointers";
	} else if (image->kind == OP_IMAGE_ANON) {
		why = "which is generated code whose frame pointer may not have been its own";
	} else if (image->kind == OP_IMAGE_FILE && end == OP_STACK_UNREAD) {
		why = "which the recorder could not read";
		if (is_a_program(profile, id))
			advice = "; keep it in place until the recording ends";
	} else if (image->kind == OP_IMAGE_FILE) {
		struct op_binary *binary;
		OP_TRY(op_profile_binary(profile, id, &binary));
		const enum op_language language = op_binary_language(binary);
		why = end == OP_STACK_NO_TABLES
			      ? "where no unwind rule was found or could be derived"
			      : "where the next caller was not believable";
		if (end == OP_STACK_NO_TABLES)
			advice = advice_for_tables(language, exidx);
		else if (by_frame_pointers)
			advice = advice_for_frame_pointers(language, exidx);
	}
	return op_profile_warn(profile, "warning: %.1f%% of stacks end early in %s, %s%s.", percent,
			       op_profile_image_name(profile, id, true), why, advice);
}

/* Where threads and goroutines start, and Go's scheduler on a stack of its own. Their tables, if
 * they have any, do not say that there is no caller. */
static bool is_named_like_a_root(const char *name)
{
	static const char *const roots[] = {
		"_start",         "_dl_start_user",    "clone",          "clone3",
		"__clone",        "__clone3",          "start_thread",   "thread_start",
		"runtime.goexit", "runtime.rt0_go",    "runtime.mstart", "runtime.clone",
		"runtime.mcall",  "runtime.morestack",
	};
	const size_t length = strlen(name) - (op_text_ends_with(name, ".abi0") ? 5 : 0);
	for (size_t i = 0; i < OP_COUNT_OF(roots); i++)
		if (strlen(roots[i]) == length && !strncmp(name, roots[i], length))
			return true;
	return false;
}

/* 32-bit Arm's unwind tables are exact at call sites, but not elsewhere. So a bad frame there is
 * the fault of the function that was interrupted, even if that function's caller was found. */
static uint32_t image_to_blame(const struct op_profile *profile, const struct op_stack *stack,
			       const struct op_frame_key *outermost)
{
	if (stack->key.end != OP_STACK_BAD_FRAME ||
	    !uses_exidx(op_profile_image(profile, outermost->image)))
		return outermost->image;
	for (uint32_t at = stack->key.leaf; at != OP_NONE;
	     at = profile->frames.items[at].key.parent) {
		const uint32_t image = profile->frames.items[at].key.image;
		const enum op_image_kind kind = op_profile_image(profile, image)->kind;
		if (kind == OP_IMAGE_FILE || kind == OP_IMAGE_VDSO || kind == OP_IMAGE_ANON)
			return image;
	}
	return outermost->image;
}

/* Whether the sample is in the part of exec or exit that has released the user's stack. */
static struct op_error *has_no_user_side(struct op_profile *profile, const struct op_stack *stack,
					 bool *gone)
{
	for (uint32_t at = stack->key.leaf; at != OP_NONE && !*gone;
	     at = profile->frames.items[at].key.parent) {
		const struct op_frame_key *frame = &profile->frames.items[at].key;
		if (op_profile_image(profile, frame->image)->kind != OP_IMAGE_KERNEL)
			continue;
		uint32_t id;
		OP_TRY(op_profile_function_at(profile, frame->image, frame->offset, &id));
		const char *name = op_profile_function(profile, id)->name;
		*gone = !strcmp(name, "load_elf_binary") || !strcmp(name, "do_exit");
	}
	return NULL;
}

static struct op_error *find_stop(struct op_profile *profile, const struct op_stack *stack,
				  const struct op_frame_key *outermost, struct stop_key *key)
{
	*key = (struct stop_key){ stack->key.end, OP_NONE };
	const bool blamed = key->end == OP_STACK_NO_TABLES || key->end == OP_STACK_BAD_FRAME ||
			    key->end == OP_STACK_UNREAD;
	if (!blamed && key->end != OP_STACK_COPY_EXHAUSTED)
		return NULL;
	/* The frame that was to blame has been folded, which has a warning of its own. */
	if (blamed && outermost->offset == OP_OFFSET_OTHER) {
		key->end = OP_STACK_UNCHECKED;
		return NULL;
	}
	uint32_t id;
	OP_TRY(op_profile_function_at(profile, outermost->image, outermost->offset, &id));
	const struct op_function *function = op_profile_function(profile, id);
	bool whole = function->symbol && is_named_like_a_root(function->name);
	if (blamed)
		OP_TRY(has_no_user_side(profile, stack, &whole));
	if (whole)
		key->end = OP_STACK_COMPLETE;
	else if (blamed)
		key->image = image_to_blame(profile, stack, outermost);
	return NULL;
}

struct op_error *op_warn_of_short_stacks(struct op_profile *profile)
{
	const struct op_frame *frames = profile->frames.items;
	OP_AUTO_FREE uint32_t *outermost = calloc(profile->frames.count + 1, sizeof *outermost);
	if (!outermost)
		return op_error_no_memory();
	for (uint32_t i = 0; i < profile->frames.count; i++)
		outermost[i] =
			frames[i].key.parent == OP_NONE ? i : outermost[frames[i].key.parent];

	OP_LOCAL_TABLE(struct stop) stops = { 0 };
	uint64_t all = 0;
	bool by_frame_pointers = false; /* only the kernel's chains end with no reason */
	OP_VEC_EACH(stack, &profile->stacks) {
		const struct op_frame_key *root = &frames[outermost[stack->key.leaf]].key;
		all += stack->tally.samples;
		by_frame_pointers |= stack->key.end == OP_STACK_UNCHECKED &&
				     outermost[stack->key.leaf] != stack->key.leaf &&
				     op_profile_image(profile, root->image)->kind == OP_IMAGE_FILE;
		struct stop_key key;
		OP_TRY(find_stop(profile, stack, root, &key));
		if (key.end <= OP_STACK_COMPLETE || key.end > OP_STACK_UNREAD)
			continue;
		struct stop *stop = op_table_put(&stops, &key);
		if (!stop)
			return op_error_no_memory();
		stop->samples += stack->tally.samples;
	}
	OP_VEC_EACH(stop, &stops) {
		const double percent = all ? 100.0 * (double)stop->samples / (double)all : 0;
		if (percent >= LEAST_PERCENT && stop->samples >= LEAST_SAMPLES)
			OP_TRY(warn_of(profile, stop, percent, by_frame_pointers));
	}
	return NULL;
}
