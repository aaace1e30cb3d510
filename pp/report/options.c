/* opreport's command line. */
#include "libop/base/cli.h"
#include "pp/report/report.h"

/* Each update of --live is a write to the session's disk, which on a board is flash. */
enum {
	DEFAULT_INTERVAL_S = 5,
	MAX_INTERVAL_S = 86400,
};

#define SWITCH(name, letter, target, help)                         \
	{                                                          \
		name, letter, POPT_ARG_NONE, target, 0, help, NULL \
	}

static struct op_error *read_words(int argc, const char **argv, struct op_report_options *o,
				   struct op_strings *words, bool *answered)
{
	struct poptOption views[] = {
		SWITCH("symbols", 'l', &o->symbols, "a row for each symbol"),
		SWITCH("details", 'd', &o->details, "also a row for each address"),
		SWITCH("callgraph", 'c', &o->callgraph, "each symbol's callers and callees"),
		SWITCH("inclusive", '\0', &o->inclusive, "add totals that include callees"),
		SWITCH("tree", '\0', &o->tree, "the call tree, from the top down"),
		SWITCH("invert", '\0', &o->invert, "the call tree, from the bottom up"),
		SWITCH("inline", '\0', &o->inlined, "inlined functions as rows and frames"),
		SWITCH("branches", '\0', &o->branches, "the most often taken branches"),
		SWITCH("timeline", '\0', &o->timeline, "what stands out in each span of time"),
		SWITCH("stats", '\0', &o->stats, "account for every sample"),
		SWITCH("explain", '\0', &o->explain, "say where each binary was looked for"),
		SWITCH("live", '\0', &o->live, "follow the running daemon, as top does"),
		{ "interval", '\0', POPT_ARG_INT, &o->interval_s, 0,
		  "between the updates of --live", "SECONDS" },
		POPT_TABLEEND
	};
	struct poptOption rows[] = {
		OP_THRESHOLD_OPTION(&o->view, "hide smaller rows"),
		OP_MERGE_OPTION(&o->view),
		{ "separate", '\0', POPT_ARG_ARGV, &o->separate_lists, 0,
		  "file samples under their application: lib, kernel or none", "LIST" },
		OP_DEPENDENT_OPTION(&o->view),
		OP_SYMBOL_OPTIONS(&o->view),
		{ "sort", 's', POPT_ARG_ARGV, &o->sort_lists, 0,
		  "by sample, total, symbol, image, app-name, debug or vma", "LIST" },
		SWITCH("reverse-sort", 'r', &o->reverse_sort, "reverse the order"),
		POPT_TABLEEND
	};
	struct poptOption output[] = {
		SWITCH("debug-info", 'g', &o->debug_info, "add the source file and line"),
		SWITCH("long-filenames", 'f', &o->long_filenames, "show whole paths"),
		SWITCH("show-address", 'w', &o->show_address, "add each symbol's address"),
		SWITCH("accumulated", 'a', &o->accumulated, "add running totals"),
		SWITCH("global-percent", '%', &o->global_percent,
		       "nested rows show their share of the whole"),
		SWITCH("no-header", 'n', &o->no_header, "leave out the preamble and titles"),
		OP_DEMANGLE_OPTION(&o->view),
		SWITCH("xml", 'X', &o->xml, "write XML"),
		SWITCH("json", '\0', &o->json, "write JSON"),
		SWITCH("html", '\0', &o->html, "write one web page, with a flame graph"),
		{ "search-dirs", '\0', POPT_ARG_ARGV, &o->search_dirs, 0,
		  "for --html: where the sources are now", "LIST" },
		{ "base-dirs", '\0', POPT_ARG_ARGV, &o->base_dirs, 0,
		  "where they were when compiled", "LIST" },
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
	return op_cli_parse(&cli, argc, argv, words, answered);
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
		o->inclusive |= key == OP_SORT_TOTAL;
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
	if (o->interval_s < 1 || o->interval_s > MAX_INTERVAL_S)
		return op_error_suggest(op_error_new("--interval does not take %d", o->interval_s),
					"give 1 to %d seconds", MAX_INTERVAL_S);
	return read_sort(o);
}

struct named_switch {
	bool on;
	const char *name;
};

static struct op_error *refuse_with(struct named_switch first, const struct named_switch *others,
				    size_t count)
{
	for (size_t i = 0; first.on && i < count; i++)
		if (others[i].on)
			return op_error_suggest(op_error_new("%s cannot be used with %s",
							     first.name, others[i].name),
						"leave one of them out");
	return NULL;
}

#define REFUSE_WITH(first, ...)                                            \
	refuse_with(first, (const struct named_switch[]){ __VA_ARGS__ },   \
		    sizeof((const struct named_switch[]){ __VA_ARGS__ }) / \
			    sizeof(struct named_switch))

static struct op_error *check_combination(const struct op_report_options *o)
{
	const struct named_switch details = { o->details, "--details" };
	const struct named_switch callgraph = { o->callgraph, "--callgraph" };
	const struct named_switch inclusive = { o->inclusive, "--inclusive" };
	const struct named_switch tree = { o->tree, o->invert ? "--invert" : "--tree" };
	const struct named_switch running = { o->accumulated, "--accumulated" };
	const struct named_switch global = { o->global_percent, "--global-percent" };
	const struct named_switch xml = { o->xml, "--xml" };
	const struct named_switch json = { o->json, "--json" };
	const struct named_switch stats = { o->stats, "--stats" };
	const struct named_switch explain = { o->explain, "--explain" };
	const struct named_switch branches = { o->branches, "--branches" };
	const struct named_switch braces = { o->specs.differential, "a differential profile" };
	const struct named_switch own = { o->request.exclude_dependent, "--exclude-dependent" };
	const struct named_switch libs = { o->request.merge & OP_MERGE_LIB, "--merge=lib" };

	OP_TRY(REFUSE_WITH(callgraph, details));
	OP_TRY(REFUSE_WITH(tree, details, callgraph, running));
	OP_TRY(REFUSE_WITH(xml, running, global, json, tree, inclusive, stats, explain));
	OP_TRY(REFUSE_WITH(braces, callgraph, details, xml, tree, inclusive, stats, explain));
	OP_TRY(REFUSE_WITH(explain, json, stats));
	OP_TRY(REFUSE_WITH(branches, details, callgraph, inclusive, tree, running, xml, json, stats,
			   explain, braces));
	OP_TRY(REFUSE_WITH(own, libs));

	const struct named_switch html = { o->html, "--html" };
	const struct named_switch live = { o->live, "--live" };
	const struct named_switch file = { o->output_file, "--output-file" };
	const struct named_switch inlined = { o->inlined, "--inline" };
	const struct named_switch window = { o->common.since || o->common.until,
					     "--since or --until" };
	OP_TRY(REFUSE_WITH(html, xml, json, stats, explain, branches, live));
	OP_TRY(REFUSE_WITH(live, details, callgraph, inclusive, tree, inlined, xml, json, stats,
			   explain, branches, braces, file, window));

	const struct named_switch timeline = { o->timeline, "--timeline" };
	const struct named_switch lines = { o->debug_info, "--debug-info" };
	const struct named_switch addresses = { o->show_address, "--show-address" };
	const struct named_switch order = { o->sort_lists || o->reverse_sort, "sorting" };
	const struct named_switch threshold = { o->view.threshold, "--threshold" };
	OP_TRY(REFUSE_WITH(timeline, details, callgraph, inclusive, tree, inlined, running, xml,
			   json, html, live, stats, explain, branches, braces, lines, addresses,
			   order, threshold));

	const struct named_switch need_symbols[] = {
		lines,
		addresses,
		{ o->filter.include.count, "--include-symbols" },
		{ o->filter.exclude.count, "--exclude-symbols" },
		running,
		braces,
	};
	for (size_t i = 0; !o->symbols && i < OP_COUNT_OF(need_symbols); i++)
		if (need_symbols[i].on)
			return op_error_suggest(op_error_new("%s is meaningless without --symbols",
							     need_symbols[i].name),
						"add -l");
	return NULL;
}

struct op_error *op_report_options_parse(int argc, const char **argv, struct op_report_options *o,
					 bool *answered)
{
	OP_LOCAL(op_strings) words = { 0 };
	o->interval_s = DEFAULT_INTERVAL_S;
	OP_TRY(read_words(argc, argv, o, &words, answered));
	if (*answered)
		return NULL;
	for (int i = 1; i < argc; i++)
		OP_TRY(op_strings_add(&o->command_line, argv[i]));
	OP_TRY(op_profile_specs_parse(&words, &o->specs));
	OP_TRY(read_values(o));

	o->tree |= o->invert;
	o->show_address |= o->details;
	o->symbols |= o->branches | o->html | o->live | o->timeline;
	o->symbols |= o->details | o->callgraph | o->inclusive | o->tree | o->inlined | o->xml;
	OP_TRY(check_combination(o));

	struct op_profile_request *request = &o->request;
	request->options = &o->common;
	request->spec = &o->specs.spec;
	request->regroup = o->separate_lists;
	request->stacks = o->callgraph || o->inclusive || o->tree || o->html;
	request->by_span = o->html || o->timeline;
	request->branches = o->branches;
	request->any_axes = o->branches || o->xml || o->json || o->stats || o->explain;
	request->allow_empty = o->stats || o->live;
	if (o->html || o->live || o->timeline) { /* they show one event at a time */
		request->merge |= OP_MERGE_CPU | OP_MERGE_TID | OP_MERGE_TGID;
		request->any_axes = true;
	}
	return NULL;
}

void op_report_options_release(struct op_report_options *o)
{
	free(o->output_file);
	op_option_free(o->search_dirs);
	op_option_free(o->base_dirs);
	op_option_free(o->separate_lists);
	op_option_free(o->sort_lists);
	op_view_options_release(&o->view);
	op_profile_options_release(&o->common);
	op_strings_release(&o->command_line);
	op_profile_specs_release(&o->specs);
	op_vec_release(&o->sort);
	op_symbol_filter_release(&o->filter);
}
