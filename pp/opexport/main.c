/* opexport: a profile in the format of another tool. */
#include <signal.h>

#include "libop/base/cli.h"
#include "libop/base/terminal.h"
#include "pp/opexport/binaries.h"
#include "pp/output/file.h"
#include "pp/profile/load/load.h"
#include "pp/profile/messages/preamble.h"

struct options {
	struct op_profile_options common;
	char *format;
	char *output;
	char *estimate;
	char *gcc_version;
	char *bolt_version;
	char **by;
	struct op_export_settings settings;
	struct op_strings words;
};

static void options_release(struct options *options)
{
	op_profile_options_release(&options->common);
	free(options->format);
	free(options->output);
	free(options->estimate);
	free(options->gcc_version);
	free(options->bolt_version);
	op_option_free(options->by);
	op_strings_release(&options->words);
}

/* "12", or "12.2.0" as -dumpfullversion gives it. */
static struct op_error *parse_version(const char *option, const char *text, unsigned *major)
{
	if (!text)
		return NULL;
	const size_t digits = strspn(text, "0123456789");
	*major = digits && digits < 4 ? (unsigned)strtoul(text, NULL, 10) : 0;
	if (*major && (!text[digits] || text[digits] == '.'))
		return NULL;
	return op_error_suggest(op_error_new("%s=%s is no version", option, text),
				"give the major version as a number");
}

static struct op_error *check_options_apply(const struct options *options,
					    const struct op_format *format)
{
	const struct {
		bool given;
		enum op_format_option option;
		const char *name;
	} rows[] = {
		{ options->settings.all, OP_TAKES_ALL, "--all" },
		{ options->settings.addresses_only, OP_TAKES_ADDRESSES, "--addresses" },
		{ options->estimate, OP_TAKES_ESTIMATE, "--estimate" },
		{ options->settings.entry_counts, OP_TAKES_ENTRY_COUNTS, "--entry-counts" },
		{ options->gcc_version, OP_TAKES_GCC_VERSION, "--gcc-version" },
		{ options->bolt_version, OP_TAKES_BOLT_VERSION, "--bolt-version" },
		{ options->by, OP_TAKES_BY, "--by" },
	};
	for (size_t i = 0; i < OP_COUNT_OF(rows); i++)
		if (rows[i].given)
			OP_TRY(op_format_check_option(format, rows[i].option, rows[i].name));
	return NULL;
}

static struct op_error *check(struct options *options)
{
	struct op_export_settings *settings = &options->settings;
	static const struct op_option_word estimates[] = {
		{ "flow", OP_ESTIMATE_FLOW },
		{ "block", OP_ESTIMATE_BLOCK },
		{ "maximum", OP_ESTIMATE_MAXIMUM },
		{ "sum", OP_ESTIMATE_SUM },
		{ NULL, 0 },
	};
	OP_TRY(op_format_find(options->format, &settings->format));
	OP_TRY(check_options_apply(options, settings->format));
	uint32_t estimate = OP_ESTIMATE_FLOW;
	if (options->estimate)
		OP_TRY(op_option_choose("--estimate", options->estimate, estimates, &estimate));
	OP_TRY(parse_version("--gcc-version", options->gcc_version, &settings->gcc_version));
	OP_TRY(parse_version("--bolt-version", options->bolt_version, &settings->bolt_version));
	OP_TRY(op_grouping_parse(options->by, true, &settings->by));
	settings->output = options->output ? options->output : "-";
	settings->estimate = estimate;
	if (options->output ? !*options->output : !!settings->format->write_binary)
		return op_error_suggest(op_error_new("no output was named"), "add -o FILE");
	return NULL;
}

static struct op_error *parse(int argc, const char **argv, struct options *options, bool *answered)
{
	OP_LOCAL(op_buffer) formats = { 0 };
	op_format_list(&formats);
	const struct poptOption table[] = {
		{ "format", 'f', POPT_ARG_STRING, &options->format, 0, op_buffer_text(&formats),
		  "FORMAT" },
		{ "output-file", 'o', POPT_ARG_STRING, &options->output, 0,
		  "where to write: a directory for several binaries, - for standard output",
		  "FILE" },
		{ "all", 'a', POPT_ARG_NONE, &options->settings.all, 0,
		  "every binary that has samples and can be found", NULL },
		{ "addresses", '\0', POPT_ARG_NONE, &options->settings.addresses_only, 0,
		  "use the samples of addresses, even if there are branch records", NULL },
		{ "estimate", '\0', POPT_ARG_STRING, &options->estimate, 0,
		  "how addresses become counts: flow, block, maximum or sum", "METHOD" },
		{ "entry-counts", '\0', POPT_ARG_NONE, &options->settings.entry_counts, 0,
		  "give GCC entry counts too, so that it grows hot code", NULL },
		{ "gcc-version", '\0', POPT_ARG_STRING, &options->gcc_version, 0,
		  "the GCC that will read the profile, if not the one that built the binary", "N" },
		{ "bolt-version", '\0', POPT_ARG_STRING, &options->bolt_version, 0,
		  "the BOLT that will read the profile, and that the printed command is for", "N" },
		{ "by", '\0', POPT_ARG_ARGV, &options->by, 0,
		  "start folded stacks with: command, thread, cgroup, mode, wait, pid, tid or cpu",
		  "LIST" },
		OP_PROFILE_OPTIONS(&options->common),
		POPT_TABLEEND
	};
	const struct op_cli cli = {
		.program = "opexport",
		.arguments = "--format=FORMAT -o FILE [profile specification] BINARY...",
		.table = table,
	};
	OP_TRY(op_cli_parse(&cli, argc, argv, &options->words, answered));
	return *answered ? NULL : check(options);
}

static struct op_error *export_profile(const struct options *options, struct op_strings *messages)
{
	OP_LOCAL(op_profile_spec) spec = { 0 };
	OP_TRY(op_profile_spec_parse(&options->words, &spec));
	const struct op_export_settings *settings = &options->settings;
	const struct op_profile_request request = {
		.options = &options->common,
		.spec = &spec,
		.merge = OP_MERGE_ALL,
		.stacks = !settings->format->write_timeline,
		.timeline = settings->format->write_timeline != NULL,
		.waits = settings->format->write_timeline != NULL,
		.only_waits = op_grouping_has(&settings->by, OP_LABEL_WAIT),
		.labels = settings->format->labels | op_grouping_labels(&settings->by),
	};
	OP_SCOPED(op_profile) profile = NULL;
	OP_TRY(op_profile_load(&request, messages, &profile));
	if (settings->format->write_timeline)
		return settings->format->write_timeline(profile, settings);
	OP_TRY(op_profile_note_estimate(profile, messages));
	OP_LOCAL(op_buffer) contents = { 0 };
	OP_TRY(settings->format->write_profile(profile, settings, &contents));
	return op_output_write(settings->output, &contents);
}

/* Here a word without a tag names a binary to export. It does not choose samples, since all of a
 * library's samples count, whichever program called it. Nor is it split at commas. */
static struct op_error *split_words(const struct op_strings *words, struct op_strings *files,
				    struct op_profile_spec *spec)
{
	OP_LOCAL(op_strings) tagged = { 0 };
	OP_VEC_EACH(word, words) {
		const bool is_tagged = (*word)[strcspn(*word, ":/")] == ':' && access(*word, F_OK);
		struct op_strings *list = is_tagged ? &tagged : files;
		OP_TRY(op_strings_add_once(list, *word));
	}
	return op_profile_spec_parse(&tagged, spec);
}

static struct op_error *export_binaries(const struct options *options, struct op_strings *messages)
{
	const struct op_export_settings *settings = &options->settings;
	OP_LOCAL(op_profile_spec) spec = { 0 };
	OP_LOCAL(op_strings) files = { 0 };
	OP_TRY(split_words(&options->words, &files, &spec));
	if (!files.count && !settings->all)
		return op_error_suggest(
			op_error_new("no binary was named"),
			"add the unstripped copy of one that was sampled, or --all");
	const struct op_profile_request request = {
		.options = &options->common,
		.spec = &spec,
		.merge = OP_MERGE_ALL,
		.branches = !settings->addresses_only,
		.any_axes = true,
	};
	OP_SCOPED(op_profile) profile = NULL;
	OP_TRY(op_profile_load(&request, messages, &profile));
	OP_TRY(op_profile_note_estimate(profile, messages));
	OP_VEC_EACH(column, &profile->columns)
		if (column->in_time)
			return op_error_suggest(
				op_error_new(
					"%s does not say how often code runs, which an optimiser "
					"needs",
					column->title),
				"leave out event: and wait:, or name an event of the CPU");
	const struct op_search search = {
		.root = options->common.search.root,
		.image_paths = options->common.search.image_paths,
		.named = files,
		.archives = spec.values[OP_TAG_ARCHIVE],
	};
	return op_export_binaries(profile, settings, &search);
}

int main(int argc, const char **argv)
{
	op_progress_begin();
	(void)signal(SIGXFSZ, SIG_IGN);
	OP_LOCAL(options) options = { 0 };
	struct op_strings messages = { 0 };
	bool answered = false;
	struct op_error *err = parse(argc, argv, &options, &answered);
	if (!err && !answered)
		err = options.settings.format->write_binary ? export_binaries(&options, &messages)
							    : export_profile(&options, &messages);
	return op_profile_finish("opexport", &messages, err);
}
