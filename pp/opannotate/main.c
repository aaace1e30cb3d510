/* opannotate: samples beside source lines and instructions. */
#include "libop/base/cli.h"
#include "libop/base/terminal.h"
#include "pp/opannotate/printer.h"
#include "pp/profile/load/load.h"
#include "pp/profile/options/view_options.h"
#include "pp/profile/symbol_filter.h"

struct command {
	/* As typed. */
	char **search_dirs, **base_dirs, **include_files, **exclude_files, **objdump_params;
	struct op_view_options view;
	struct op_profile_options common;
	struct op_strings words;

	/* As interpreted. */
	struct op_printer printer;
	struct op_symbol_filter filter;
};

static void command_release(struct command *c)
{
	free(c->printer.output_dir);
	op_option_free(c->search_dirs);
	op_option_free(c->base_dirs);
	op_option_free(c->include_files);
	op_option_free(c->exclude_files);
	op_option_free(c->objdump_params);
	op_view_options_release(&c->view);
	op_profile_options_release(&c->common);
	op_strings_release(&c->words);
	op_strings_release(&c->printer.include_files);
	op_strings_release(&c->printer.exclude_files);
	op_strings_release(&c->printer.summary);
	op_buffer_release(&c->printer.text);
	op_symbol_filter_release(&c->filter);
}

static struct op_error *parse(int argc, const char **argv, struct command *c, bool *answered)
{
	const struct poptOption table[] = {
		{ "source", 's', POPT_ARG_NONE, &c->printer.source, 0, "annotate source files",
		  NULL },
		{ "assembly", 'a', POPT_ARG_NONE, &c->printer.assembly, 0,
		  "annotate instructions; with -s, among their source lines", NULL },
		{ "output-dir", 'o', POPT_ARG_STRING, &c->printer.output_dir, 0,
		  "write a file for each source file, under this directory", "DIR" },
		{ "search-dirs", 'd', POPT_ARG_ARGV, &c->search_dirs, 0,
		  "where the sources are now", "DIRS" },
		{ "base-dirs", 'b', POPT_ARG_ARGV, &c->base_dirs, 0,
		  "where they were when compiled", "DIRS" },
		OP_THRESHOLD_OPTION(&c->view, "hide smaller files, or with -a smaller functions"),
		OP_SYMBOL_OPTIONS(&c->view),
		{ "include-file", '\0', POPT_ARG_ARGV, &c->include_files, 0,
		  "only the source files that match these globs", "FILES" },
		{ "exclude-file", '\0', POPT_ARG_ARGV, &c->exclude_files, 0,
		  "not the source files that match these globs", "FILES" },
		OP_DEPENDENT_OPTION(&c->view),
		OP_MERGE_OPTION(&c->view),
		OP_DEMANGLE_OPTION(&c->view),
		{ "objdump-params", '\0', POPT_ARG_ARGV, &c->objdump_params, 0,
		  "ignored: objdump is not run", "WORDS" },
		OP_PROFILE_OPTIONS(&c->common),
		POPT_TABLEEND
	};
	const struct op_cli cli = { .program = "opannotate",
				    .arguments = "-s|-a [OPTION...] [PROFILE SPECIFICATION]",
				    .table = table };
	return op_cli_parse(&cli, argc, argv, &c->words, answered);
}

static struct op_error *check(const struct command *c)
{
	const struct {
		bool wrong;
		const char *cause, *remedy;
	} rules[] = {
		{ !c->printer.source && !c->printer.assembly,
		  "neither --source nor --assembly was given", "add -s, -a or both" },
		{ c->printer.assembly && c->printer.output_dir,
		  "--output-dir cannot be used with --assembly", "redirect standard output" },
		{ c->printer.output_dir && !*c->printer.output_dir, "--output-dir is empty",
		  "name a directory" },
		{ c->printer.assembly && (c->include_files || c->exclude_files),
		  "--include-file and --exclude-file cannot be used with --assembly",
		  "choose functions with -i and -e" },
		{ c->base_dirs && !c->search_dirs,
		  "--base-dirs is meaningless without --search-dirs",
		  "say with -d where the sources are now" },
	};
	for (size_t i = 0; i < OP_COUNT_OF(rules); i++)
		if (rules[i].wrong)
			return op_error_suggest(op_error_new("%s", rules[i].cause), "%s",
						rules[i].remedy);
	return NULL;
}

static struct op_error *summarise(int argc, const char **argv, struct op_printer *printer)
{
	OP_LOCAL(op_buffer) line = { 0 };
	op_buffer_printf(&line, "Command line: opannotate");
	for (int i = 1; i < argc; i++)
		op_buffer_printf(&line, " %s", argv[i]);
	OP_TRY(op_buffer_check(&line));
	struct op_strings *summary = &printer->summary;
	OP_TRY(op_strings_add(summary, op_buffer_text(&line)));
	OP_TRY(op_strings_add(summary, ""));
	const char *with_source =
		printer->source ? "instructions among their source lines" : "instructions";
	OP_TRY(op_strings_addf(summary, "Samples by %s; percentages are of all chosen samples",
			       printer->assembly ? with_source : "source line"));
	if (printer->threshold > 0)
		OP_TRY(op_strings_addf(summary, "Only %s with at least %g%% are shown",
				       printer->assembly ? "functions" : "files",
				       printer->threshold));
	return op_strings_add(summary, "");
}

static struct op_error *annotate(struct command *c, struct op_profile *profile)
{
	OP_TRY(op_symbol_filter_apply(&c->filter, profile));
	if (c->objdump_params)
		OP_TRY(op_profile_warn(
			profile, "warning: --objdump-params is ignored, as objdump is not run."));

	OP_LOCAL(op_annotation) annotation = { .profile = profile };
	OP_TRY(op_option_split(c->search_dirs, &annotation.sources.search_dirs));
	OP_TRY(op_option_split(c->base_dirs, &annotation.sources.base_dirs));
	OP_TRY(op_annotation_build(&annotation));
	c->printer.annotation = &annotation;
	return c->printer.assembly ? op_print_assembly(&c->printer) : op_print_source(&c->printer);
}

/* Branch records may come under an event of their own, which is no reason to refuse columns by
 * thread or CPU. The samples alone decide that. */
static struct op_error *load(struct op_profile_request request, struct op_strings *messages,
			     struct op_profile **out)
{
	OP_SCOPED(op_profile) profile = NULL;
	request.any_axes = request.branches;
	OP_TRY(op_profile_load(&request, messages, &profile));
	if (request.branches && __builtin_popcount(profile->axes) > 1) {
		OP_SCOPED(op_profile) samples_alone = NULL;
		request.any_axes = request.branches = false;
		OP_TRY(op_profile_load(&request, messages, &samples_alone));
	}
	*out = OP_MOVE(profile);
	return NULL;
}

static struct op_error *run(int argc, const char **argv, struct op_strings *messages)
{
	OP_LOCAL(command) c = { 0 };
	bool answered = false;
	OP_TRY(parse(argc, argv, &c, &answered));
	if (answered)
		return NULL;
	OP_TRY(check(&c));
	OP_LOCAL(op_profile_spec) spec = { 0 };
	struct op_profile_request request = { .options = &c.common,
					      .spec = &spec,
					      .branches = c.printer.assembly,
					      .by_build = true };
	OP_TRY(op_view_options_read(&c.view, &request, &c.filter, &c.printer.threshold));
	OP_TRY(op_option_split(c.include_files, &c.printer.include_files));
	OP_TRY(op_option_split(c.exclude_files, &c.printer.exclude_files));
	OP_TRY(summarise(argc, argv, &c.printer));
	OP_TRY(op_profile_spec_parse(&c.words, &spec));
	OP_SCOPED(op_profile) profile = NULL;
	OP_TRY(load(request, messages, &profile));
	return annotate(&c, profile);
}

int main(int argc, const char **argv)
{
	op_progress_begin();
	struct op_strings messages = { 0 };
	return op_profile_finish("opannotate", &messages, run(argc, argv, &messages));
}
