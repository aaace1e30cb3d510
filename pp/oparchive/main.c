/* oparchive: a session and the files that its reports need, in one directory. */
#include "libop/base/cli.h"
#include "libop/base/terminal.h"
#include "pp/oparchive/pack.h"
#include "pp/profile/load/load.h"

struct options {
	struct op_profile_options common;
	char *output_directory;
	int exclude_dependent;
	int list_files;
};

static void options_release(struct options *options)
{
	op_profile_options_release(&options->common);
	free(options->output_directory);
}

static struct op_error *load(const struct options *options, const struct op_profile_spec *spec,
			     struct op_strings *messages, struct op_profile **out)
{
	const struct op_profile_request request = {
		.options = &options->common,
		.spec = spec,
		.merge = OP_MERGE_ALL & ~(uint32_t)OP_MERGE_LIB,
		.exclude_dependent = options->exclude_dependent,
		.stacks = !options->exclude_dependent,
		.branches = !options->exclude_dependent,
		.any_axes = true,
		.images_only = true,
	};
	return op_profile_load(&request, messages, out);
}

static struct op_error *archive(const struct options *options, struct op_profile_spec *spec,
				struct op_strings *messages)
{
	OP_SCOPED(op_profile) profile = NULL;
	OP_LOCAL(op_strings) copies = { 0 };
	OP_TRY(load(options, spec, messages, &profile));
	if (options->list_files) {
		OP_TRY(op_pack_binaries(profile, NULL));
		return op_pack_sessions(profile, NULL, &copies);
	}

	OP_LOCAL(op_archive) output = { 0 };
	OP_TRY(op_archive_open(options->output_directory, &output));
	OP_TRY(op_pack_sessions(profile, &output, &copies));

	/* A live daemon may have added samples meanwhile, so the copies decide the binaries. */
	op_profile_free(OP_MOVE(profile));
	op_strings_release(&spec->values[OP_TAG_SESSION]);
	op_strings_release(&spec->values[OP_TAG_SESSION_EXCLUDE]);
	OP_VEC_EACH(copy, &copies)
		OP_TRY(op_strings_add(&spec->values[OP_TAG_SESSION], *copy));
	op_strings_release(messages);
	OP_TRY(load(options, spec, messages, &profile));
	return op_pack_binaries(profile, &output);
}

static struct op_error *run(int argc, const char **argv, struct op_strings *messages)
{
	OP_LOCAL(options) options = { 0 };
	const struct poptOption table[] = {
		{ "output-directory", 'o', POPT_ARG_STRING, &options.output_directory, 0,
		  "write the archive to this directory", "DIR" },
		{ "exclude-dependent", 'x', POPT_ARG_NONE, &options.exclude_dependent, 0,
		  "leave out the libraries and kernel files of applications", NULL },
		{ "list-files", 'l', POPT_ARG_NONE, &options.list_files, 0,
		  "print what would be copied, and copy nothing", NULL },
		OP_PROFILE_OPTIONS(&options.common),
		POPT_TABLEEND,
	};
	const struct op_cli cli = { .program = "oparchive",
				    .arguments = "-o DIR [OPTION...] [PROFILE SPECIFICATION]",
				    .table = table };
	OP_LOCAL(op_strings) words = { 0 };
	bool answered = false;
	OP_TRY(op_cli_parse(&cli, argc, argv, &words, &answered));
	if (answered)
		return NULL;
	if (!options.list_files && (!options.output_directory || !*options.output_directory))
		return op_error_suggest(op_error_new("no output directory was given"),
					"name one with --output-directory=DIR");

	OP_LOCAL(op_profile_spec) spec = { 0 };
	OP_TRY(op_profile_spec_parse(&words, &spec));
	return archive(&options, &spec, messages);
}

int main(int argc, const char **argv)
{
	op_progress_begin();
	struct op_strings messages = { 0 };
	return op_profile_finish("oparchive", &messages, run(argc, argv, &messages));
}
