#include "pp/profile/load/load.h"

#include "libop/base/terminal.h"
#include "pp/profile/load/steps.h"

static struct op_error *read_verbosity(char *list, uint32_t *verbose)
{
	/* The words with no effect are OProfile's, and are accepted for the sake of scripts. */
	static const struct op_option_word choices[] = {
		{ "sfile", OP_VERBOSE_SESSIONS },
		{ "bfd", OP_VERBOSE_BINARIES },
		{ "all", OP_VERBOSE_SESSIONS | OP_VERBOSE_BINARIES },
		{ "debug", 0 },
		{ "level1", 0 },
		{ "stats", 0 },
		{ "xml", 0 },
		{ NULL, 0 },
	};
	char *const values[] = { list, NULL };
	return list ? op_option_flags("--verbose", values, choices, verbose) : NULL;
}

static struct op_error *open_finder(struct op_profile *profile,
				    const struct op_profile_request *request)
{
	struct op_search *search = &profile->internal->search;
	search->root = request->options->search.root;
	search->image_paths = request->options->search.image_paths;
	for (enum op_tag tag = OP_TAG_BINARY; tag <= OP_TAG_LIB_IMAGE; tag++)
		OP_VEC_EACH(word, &request->spec->values[tag])
			OP_TRY(op_strings_add(&search->named, *word));
	return op_finder_new(search, &profile->internal->finder);
}

struct op_error *op_profile_load(const struct op_profile_request *request,
				 struct op_strings *messages, struct op_profile **out)
{
	OP_AUTO_FREE struct op_profile_internal *internal = calloc(1, sizeof *internal);
	OP_SCOPED(op_profile) profile = internal ? calloc(1, sizeof *profile) : NULL;
	if (!profile)
		return op_error_no_memory();
	profile->internal = OP_MOVE(internal);
	profile->labels = &op_profile_session(profile)->labels;
	profile->messages = messages;
	profile->internal->demangling = request->demangling;
	OP_TRY(read_verbosity(request->options->verbose, &profile->internal->verbose));
	OP_TRY(op_load_sessions(profile, request));
	OP_TRY(op_load_edges(profile, request));
	op_load_drop_wait_accounts(profile, request);
	OP_TRY(op_load_ledger(profile));
	OP_TRY(open_finder(profile, request));
	OP_TRY(op_warn_of_losses(profile));
	if (!profile->counts.count && !profile->branches.count && !request->allow_empty)
		return op_explain_empty_session(profile);

	op_progress_step("Adding up the samples");
	OP_TRY(op_load_waits(profile, request));
	OP_TRY(op_load_select(profile, request));
	OP_TRY(op_load_drop_labels(profile, request));
	OP_TRY(op_load_join_copies(profile, request));
	OP_TRY(op_load_columns(profile, request));
	if (request->stacks || request->timeline)
		OP_TRY(op_load_cut_exec_stacks(profile));
	if (request->stacks)
		OP_TRY(op_load_complete_stacks(profile, request));
	OP_TRY(op_load_images(profile));
	OP_TRY(op_warn_of_timer_bias(profile));
	OP_TRY(op_load_name_folded_stacks(profile));
	OP_TRY(op_warn_of_folding(profile, request));
	*out = OP_MOVE(profile);
	return NULL;
}
