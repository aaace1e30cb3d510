/* opreport: where the samples fell, by image, symbol, address or caller. This file reads the
 * command line and loads the profile; views.c chooses the view that writes the report. */
#include "libop/base/cli.h"
#include "libop/base/terminal.h"
#include "pp/opreport/views.h"
#include "pp/profile/load/load.h"

/* Each update of --live is a write to the session's disk, which on a board is flash. */
enum {
	DEFAULT_INTERVAL_S = 5,
	MAX_INTERVAL_S = 86400,
};

#define SWITCH(name, letter, option, help)                                              \
	{                                                                               \
		name, letter, POPT_ARG_NONE, &o->has[OP_OPTION_##option], 0, help, NULL \
	}

static struct op_error *read_words(int argc, const char **argv, struct op_report_options *o,
				   int *asked, bool *answered)
{
	struct poptOption views[2 * OP_MOST_VIEWS] = {
		{ "by", '\0', POPT_ARG_ARGV, &o->by_lists, 0,
		  "a row for each command, thread, cgroup, mode, wait, pid, tid, cpu, image or "
		  "symbol",
		  "LIST" },
		SWITCH("symbols", 'l', SYMBOLS, "a row for each symbol"),
		SWITCH("details", 'd', DETAILS, "also a row for each address"),
		SWITCH("callgraph", 'c', CALLGRAPH, "each symbol's callers and callees"),
		SWITCH("inclusive", '\0', INCLUSIVE, "add totals that include callees"),
		SWITCH("tree", '\0', TREE, "the call tree, from the top down"),
		SWITCH("invert", '\0', INVERT, "the call tree, from the bottom up"),
		SWITCH("inline", '\0', INLINE, "inlined functions as rows and frames"),
	};
	const struct poptOption interval = { "interval",   '\0', POPT_ARG_STRING,
					     &o->interval, 0,    "between the updates of --live",
					     "SECONDS" };
	*op_views_add_switches(asked, views) = interval;
	struct poptOption rows[] = {
		OP_THRESHOLD_OPTION(&o->view, "hide smaller rows"),
		OP_MERGE_OPTION(&o->view),
		{ "separate", '\0', POPT_ARG_ARGV, &o->separate_lists, 0,
		  "file samples under their application: lib, kernel or none", "LIST" },
		OP_DEPENDENT_OPTION(&o->view),
		OP_SYMBOL_OPTIONS(&o->view),
		{ "sort", 's', POPT_ARG_ARGV, &o->sort_lists, 0,
		  "by sample, total, symbol, image, app-name, debug or vma", "LIST" },
		SWITCH("reverse-sort", 'r', REVERSE_SORT, "reverse the order"),
		POPT_TABLEEND
	};
	struct poptOption output[] = {
		SWITCH("debug-info", 'g', DEBUG_INFO, "add the source file and line"),
		SWITCH("long-filenames", 'f', LONG_FILENAMES, "show whole paths"),
		SWITCH("show-address", 'w', SHOW_ADDRESS, "add each symbol's address"),
		SWITCH("accumulated", 'a', ACCUMULATED, "add running totals"),
		SWITCH("global-percent", '%', GLOBAL_PERCENT,
		       "nested rows show their share of the whole"),
		SWITCH("no-header", 'n', NO_HEADER, "leave out the preamble and titles"),
		OP_DEMANGLE_OPTION(&o->view),
		SWITCH("xml", 'X', XML, "write XML"),
		SWITCH("json", '\0', JSON, "write JSON"),
		SWITCH("html", '\0', HTML, "write one web page, with a flame graph"),
		{ "search-dirs", '\0', POPT_ARG_ARGV, &o->search_dirs, 0,
		  "for --html: where the sources are now", "DIRS" },
		{ "base-dirs", '\0', POPT_ARG_ARGV, &o->base_dirs, 0,
		  "where they were when compiled", "DIRS" },
		{ "output-file", 'o', POPT_ARG_STRING, &o->output_file, 0, "write to a file",
		  "FILE" },
		POPT_TABLEEND
	};
	const struct poptOption table[] = {
		{ NULL, '\0', POPT_ARG_INCLUDE_TABLE, views, 0, "Views:", NULL },
		{ NULL, '\0', POPT_ARG_INCLUDE_TABLE, rows, 0,
		  "Choosing and ordering rows:", NULL },
		{ NULL, '\0', POPT_ARG_INCLUDE_TABLE, output, 0, "Output:", NULL },
		OP_PROFILE_OPTIONS(&o->common),
		POPT_TABLEEND
	};
	const struct op_cli cli = { .program = "opreport",
				    .arguments = "[OPTION...] [PROFILE SPECIFICATION]",
				    .table = table };
	return op_cli_parse(&cli, argc, argv, &o->words, answered);
}

static struct op_error *read_sort(struct op_report_options *o)
{
	/* Also the order in which ties are broken. */
	static const struct op_option_word choices[] = {
		{ "total", OP_SORT_TOTAL },   { "sample", OP_SORT_SAMPLE },
		{ "image", OP_SORT_IMAGE },   { "app-name", OP_SORT_APPLICATION },
		{ "symbol", OP_SORT_SYMBOL }, { "vma", OP_SORT_VMA },
		{ "debug", OP_SORT_DEBUG },   { NULL, 0 },
	};
	OP_LOCAL(op_strings) words = { 0 };
	OP_TRY(op_option_split(o->sort_lists, &words));
	OP_VEC_EACH(word, &words) {
		uint32_t key = 0;
		OP_TRY(op_option_choose("--sort", *word, choices, &key));
		OP_TRY(op_vec_push(&o->sort, (enum op_sort_key)key));
		o->has[OP_OPTION_INCLUSIVE] |= key == OP_SORT_TOTAL;
	}
	for (const struct op_option_word *choice = choices; choice->name; choice++)
		if (choice->value != OP_SORT_DEBUG) /* which would read DWARF unasked */
			OP_TRY(op_vec_push(&o->sort, (enum op_sort_key)choice->value));
	return NULL;
}

static struct op_error *read_values(struct op_report_options *o)
{
	static const struct op_option_word separations[] = {
		{ "none", 0 },
		{ "lib", OP_SEPARATE_LIB },
		{ "library", OP_SEPARATE_LIB },
		{ "kernel", OP_SEPARATE_KERNEL },
		{ NULL, 0 },
	};
	struct op_profile_request *request = &o->request;
	OP_TRY(op_view_options_read(&o->view, request, &o->filter, &o->threshold));
	OP_TRY(op_option_flags("--separate", o->separate_lists, separations, &request->separate));
	OP_TRY(op_grouping_parse(o->by_lists, false, &o->by));
	if (o->by.count && o->has[OP_OPTION_SYMBOLS]) {
		op_grouping_add(&o->by, OP_GROUP_IMAGE);
		op_grouping_add(&o->by, OP_GROUP_SYMBOL);
	}
	uint64_t seconds = DEFAULT_INTERVAL_S;
	if (o->interval &&
	    (!op_text_to_u64(o->interval, 0, &seconds) || !seconds || seconds > MAX_INTERVAL_S))
		return op_error_suggest(op_error_new("--interval does not take %s", o->interval),
					"give 1 to %d seconds", MAX_INTERVAL_S);
	o->interval_s = (int)seconds;
	return read_sort(o);
}

/* Adds the options that are not plain switches to o->has. */
static void note_values(struct op_report_options *o)
{
	o->has[OP_OPTION_DIFFERENTIAL] = o->specs.differential;
	o->has[OP_OPTION_BY] = o->by.count > 0;
	o->has[OP_OPTION_SORT] = o->sort_lists != NULL;
	o->has[OP_OPTION_THRESHOLD] = o->view.threshold != NULL;
	o->has[OP_OPTION_INCLUDE_SYMBOLS] = o->filter.include.count > 0;
	o->has[OP_OPTION_EXCLUDE_SYMBOLS] = o->filter.exclude.count > 0;
	o->has[OP_OPTION_EXCLUDE_DEPENDENT] = o->request.exclude_dependent;
	o->has[OP_OPTION_SEPARATE] = o->separate_lists != NULL;
	o->has[OP_OPTION_MERGE_LIB] = (o->request.merge & OP_MERGE_LIB) != 0;
	o->has[OP_OPTION_DEMANGLE] = o->view.demangle != NULL;
	o->has[OP_OPTION_OUTPUT_FILE] = o->output_file != NULL;
	o->has[OP_OPTION_WINDOW] = o->common.since || o->common.until;
}

static struct op_error *meaningless(const char *option, const char *needed)
{
	return op_error_suggest(op_error_new("%s is meaningless without %s", option, needed),
				"add %s, or leave it out", needed);
}

static struct op_error *parse(int argc, const char **argv, struct op_report_options *o,
			      struct op_view *view, bool *answered)
{
	int asked[OP_MOST_VIEWS] = { 0 };
	OP_TRY(read_words(argc, argv, o, asked, answered));
	if (*answered)
		return NULL;
	for (int i = 1; i < argc; i++)
		OP_TRY(op_strings_add(&o->command_line, argv[i]));
	OP_TRY(op_profile_specs_parse(&o->words, &o->specs));
	OP_TRY(read_values(o));
	note_values(o);
	o->request.options = &o->common;
	o->request.spec = &o->specs.spec;
	o->request.regroup = o->separate_lists;
	OP_TRY(op_views_choose(asked, o, view));
	if (o->interval && !o->has[OP_OPTION_LIVE])
		return meaningless("--interval", "--live");
	if ((o->base_dirs || o->search_dirs) && !o->has[OP_OPTION_HTML])
		return meaningless(o->base_dirs ? "--base-dirs" : "--search-dirs", "--html");
	return NULL;
}

static void op_report_options_release(struct op_report_options *o)
{
	free(o->output_file);
	free(o->interval);
	op_option_free(o->search_dirs);
	op_option_free(o->base_dirs);
	op_option_free(o->separate_lists);
	op_option_free(o->sort_lists);
	op_option_free(o->by_lists);
	op_view_options_release(&o->view);
	op_profile_options_release(&o->common);
	op_strings_release(&o->command_line);
	op_strings_release(&o->words);
	op_profile_specs_release(&o->specs);
	op_vec_release(&o->sort);
	op_symbol_filter_release(&o->filter);
}

static struct op_error *run(const struct op_report_options *options, const struct op_view *view,
			    struct op_strings *messages)
{
	OP_LOCAL(op_report) report = { .options = options, .messages = messages };
	if (view->needs & OP_LOADS_ITSELF)
		return view->write(&report);
	op_progress_begin();
	if (options->specs.differential) {
		struct op_profile_request earlier = options->request;
		earlier.spec = &options->specs.baseline;
		OP_TRY(op_profile_load(&earlier, messages, &report.baseline));
	}
	OP_TRY(op_profile_load(&options->request, messages, &report.profile));
	if (view->needs & OP_NEEDS_CALLERS && !report.profile->has_stacks)
		OP_TRY(op_profile_warn(report.profile,
				       "warning: no call stacks were recorded, so no callers are "
				       "known; record with opcontrol --callgraph=N or operf -g."));
	OP_TRY(view->write(&report));
	return op_report_close(&report);
}

int main(int argc, const char **argv)
{
	OP_LOCAL(op_report_options) options = { 0 };
	struct op_strings messages = { 0 };
	struct op_view view = { 0 };
	bool answered = false;
	struct op_error *err = parse(argc, argv, &options, &view, &answered);
	if (!err && !answered)
		err = run(&options, &view, &messages);
	return op_profile_finish("opreport", &messages, err);
}
