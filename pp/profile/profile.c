#include "pp/profile/profile.h"

#include "libop/base/cli.h"
#include "libop/base/terminal.h"
#include "pp/profile/load/steps.h"

struct op_error *op_profile_warn(const struct op_profile *profile, const char *format, ...)
{
	va_list args;
	va_start(args, format);
	OP_AUTO_FREE char *line = op_text_vformat(format, args);
	va_end(args);
	if (!line)
		return op_error_no_memory();
	return op_strings_contain(profile->messages, line)
		       ? NULL
		       : op_strings_add(profile->messages, line);
}

static struct op_error *read_verbosity(char *list, uint32_t *verbose)
{
	/* Those that mean nothing are OProfile's, and are accepted for the sake of scripts. */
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
	struct op_search *search = &profile->search;
	search->root = request->options->search.root;
	search->image_paths = request->options->search.image_paths;
	OP_VEC_EACH(word, &request->options->search.named)
		OP_TRY(op_strings_add(&search->named, *word));
	for (enum op_tag tag = OP_TAG_BINARY; tag <= OP_TAG_LIB_IMAGE; tag++)
		OP_VEC_EACH(word, &request->spec->values[tag])
			OP_TRY(op_strings_add(&search->named, *word));
	return op_finder_new(search, &profile->finder);
}

struct op_error *op_profile_load(const struct op_profile_request *request,
				 struct op_strings *messages, struct op_profile **out)
{
	OP_SCOPED(op_profile) profile = calloc(1, sizeof *profile);
	if (!profile)
		return op_error_no_memory();
	profile->messages = messages;
	OP_TRY(read_verbosity(request->options->verbose, &profile->verbose));
	OP_TRY(op_load_sessions(profile, request));
	OP_TRY(open_finder(profile, request));
	OP_TRY(op_load_warn_of_losses(profile));
	if (!profile->session.counts.count && !profile->session.branches.count &&
	    !request->allow_empty)
		return op_load_explain_emptiness(profile);

	op_progress_step("Adding up the samples");
	OP_TRY(op_load_select(profile, request));
	OP_TRY(op_load_join_copies(profile, request));
	OP_TRY(op_load_columns(profile, request));
	if (request->stacks) {
		OP_TRY(op_load_cut_exec_stacks(profile));
		OP_TRY(op_load_complete_stacks(profile, request));
	}
	OP_TRY(op_load_image_names(profile));
	OP_TRY(op_load_warn_of_pile_up(profile));
	OP_TRY(op_symbolizer_new(profile, request->demangling, &profile->symbolizer));
	OP_TRY(op_load_name_folded_stacks(profile));
	OP_TRY(op_load_warn_of_folding(profile, request));
	*out = OP_MOVE(profile);
	return NULL;
}

void op_profile_free(struct op_profile *profile)
{
	if (!profile)
		return;
	op_symbolizer_free(profile->symbolizer);
	op_finder_free(profile->finder);
	op_strings_release(&profile->search.named);
	op_strings_release(&profile->search.archives);
	for (size_t i = 0; profile->image_names && i < profile->session.images.count; i++) {
		free(profile->image_names[i].full);
		free(profile->image_names[i].brief);
	}
	free(profile->image_names);
	free(profile->context_separations);
	free(profile->context_columns);
	op_table_release(&profile->columns);
	op_strings_release(&profile->session_paths);
	free(profile->session_dir);
	op_session_release(&profile->session);
	free(profile);
}

int op_profile_finish(const char *program, struct op_strings *messages, struct op_error *err)
{
	OP_VEC_EACH(line, messages)
		op_cli_say("%s", *line);
	op_strings_release(messages);
	return op_cli_finish(err && op_text_starts_with(err->cause, "error: ") ? NULL : program,
			     err);
}
