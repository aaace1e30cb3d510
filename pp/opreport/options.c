/* opreport's command line. */
#include "libop/base/cli.h"
#include "pp/views/view.h"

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
				   char **interval, struct op_strings *words, bool *answered)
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
		{ "interval", '\0', POPT_ARG_STRING, interval, 0, "between the updates of --live",
		  "SECONDS" },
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

static struct op_error *read_values(struct op_report_options *o, const char *interval)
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
	uint64_t seconds = DEFAULT_INTERVAL_S;
	if (interval &&
	    (!op_text_to_u64(interval, 0, &seconds) || !seconds || seconds > MAX_INTERVAL_S))
		return op_error_suggest(op_error_new("--interval does not take %s", interval),
					"give 1 to %d seconds", MAX_INTERVAL_S);
	o->interval_s = (int)seconds;
	return read_sort(o);
}

/* What can be asked for, as bits. */
enum {
	SYMBOLS = 1 << 0,
	DETAILS = 1 << 1,
	CALLGRAPH = 1 << 2,
	INCLUSIVE = 1 << 3,
	TREE = 1 << 4,
	INLINE = 1 << 5,
	BRANCHES = 1 << 6,
	TIMELINE = 1 << 7,
	STATS = 1 << 8,
	EXPLAIN = 1 << 9,
	LIVE = 1 << 10,
	XML = 1 << 11,
	JSON = 1 << 12,
	HTML = 1 << 13,
	BRACES = 1 << 14,
	THRESHOLD = 1 << 15,
	ORDER = 1 << 16,
	SYMBOL_FILTER = 1 << 17,
	OWN_IMAGE = 1 << 18,
	SEPARATE = 1 << 19,
	MERGE_LIB = 1 << 20,
	LINES = 1 << 21,
	ADDRESSES = 1 << 22,
	RUNNING = 1 << 23,
	GLOBAL = 1 << 24,
	WHOLE_PATHS = 1 << 25,
	NO_HEADER = 1 << 26,
	DEMANGLE = 1 << 27,
	OUTPUT_FILE = 1 << 28,
	WINDOW = 1 << 29,

	GROUPING = OWN_IMAGE | SEPARATE | MERGE_LIB,
	NAMES = SYMBOLS | SYMBOL_FILTER | DEMANGLE,
	ANY_REPORT = OUTPUT_FILE | WINDOW,
	WITH_SYMBOLS = SYMBOLS | DETAILS | CALLGRAPH | INCLUSIVE | TREE | INLINE | BRANCHES |
		       TIMELINE | LIVE | XML | HTML,
};

#define ALL_BUT(options) (~(uint32_t)(options))

/* What each view refuses, since it would ignore it. An option that asks for what the view does
 * anyway is taken, and so is what OProfile took, such as --sort with --xml. */
static const struct {
	uint32_t view;
	uint32_t refused;
	uint32_t unless;
} refusals[] = {
	{ HTML, ALL_BUT(ANY_REPORT | GROUPING | NAMES | INLINE | BRACES), 0 },
	{ LIVE, ALL_BUT(GROUPING | NAMES | WHOLE_PATHS), 0 },
	{ TIMELINE, ALL_BUT(ANY_REPORT | GROUPING | NAMES | WHOLE_PATHS | NO_HEADER), 0 },
	{ BRANCHES,
	  ALL_BUT(ANY_REPORT | GROUPING | NAMES | WHOLE_PATHS | NO_HEADER | THRESHOLD | LINES), 0 },
	{ EXPLAIN, ALL_BUT(ANY_REPORT | GROUPING | WHOLE_PATHS | NO_HEADER | THRESHOLD), 0 },
	/* JSON always has the ledger, beside whatever else is asked for. */
	{ STATS, ALL_BUT(ANY_REPORT | MERGE_LIB | WHOLE_PATHS | NO_HEADER), JSON },
	{ XML, RUNNING | GLOBAL | JSON | TREE | INCLUSIVE, 0 },
	{ JSON, RUNNING, 0 },
	{ BRACES, CALLGRAPH | DETAILS | XML | TREE | INCLUSIVE | STATS, 0 },
	{ TREE, DETAILS | CALLGRAPH | RUNNING, 0 },
	{ CALLGRAPH, DETAILS, 0 },
	{ OWN_IMAGE, MERGE_LIB, 0 },
};

struct asked {
	uint32_t bit;
	bool on;
	const char *name;
};

/* The first that is on, of those with one of these bits. `asked` ends in a row with no bit. */
static const char *first_of(const struct asked *asked, uint32_t bits)
{
	for (; asked->bit; asked++)
		if (asked->on && asked->bit & bits)
			return asked->name;
	return NULL;
}

static struct op_error *meaningless(const char *option, const char *needed)
{
	return op_error_suggest(op_error_new("%s is meaningless without %s", option, needed),
				"add %s, or leave it out", needed);
}

/* Called before any option has implied another, so that a refusal names what was typed. */
static struct op_error *check_combination(const struct op_report_options *o, bool has_interval)
{
	const struct asked asked[] = {
		{ HTML, o->html, "--html" },
		{ LIVE, o->live, "--live" },
		{ TIMELINE, o->timeline, "--timeline" },
		{ BRANCHES, o->branches, "--branches" },
		{ EXPLAIN, o->explain, "--explain" },
		{ STATS, o->stats, "--stats" },
		{ XML, o->xml, "--xml" },
		{ JSON, o->json, "--json" },
		{ BRACES, o->specs.differential, "a differential profile" },
		{ DETAILS, o->details, "--details" },
		{ CALLGRAPH, o->callgraph, "--callgraph" },
		{ TREE, o->invert, "--invert" },
		{ TREE, o->tree, "--tree" },
		{ ORDER, o->sort_lists, "--sort" },
		{ ORDER, o->reverse_sort, "--reverse-sort" },
		{ INCLUSIVE, o->inclusive, "--inclusive" },
		{ INLINE, o->inlined, "--inline" },
		{ SYMBOLS, o->symbols, "--symbols" },
		{ THRESHOLD, o->view.threshold, "--threshold" },
		{ SYMBOL_FILTER, o->filter.include.count, "--include-symbols" },
		{ SYMBOL_FILTER, o->filter.exclude.count, "--exclude-symbols" },
		{ OWN_IMAGE, o->request.exclude_dependent, "--exclude-dependent" },
		{ SEPARATE, o->separate_lists, "--separate" },
		{ MERGE_LIB, o->request.merge & OP_MERGE_LIB, "--merge=lib" },
		{ LINES, o->debug_info, "--debug-info" },
		{ ADDRESSES, o->show_address, "--show-address" },
		{ RUNNING, o->accumulated, "--accumulated" },
		{ GLOBAL, o->global_percent, "--global-percent" },
		{ WHOLE_PATHS, o->long_filenames, "--long-filenames" },
		{ NO_HEADER, o->no_header, "--no-header" },
		{ DEMANGLE, o->view.demangle, "--demangle" },
		{ OUTPUT_FILE, o->output_file, "--output-file" },
		{ WINDOW, o->common.since || o->common.until, "--since or --until" },
		{ 0 },
	};
	for (size_t i = 0; i < OP_COUNT_OF(refusals); i++) {
		const char *view = first_of(asked, refusals[i].view);
		const char *other = first_of(asked, refusals[i].refused & ~refusals[i].view);
		if (view && other && !first_of(asked, refusals[i].unless))
			return op_error_suggest(
				op_error_new("%s cannot be used with %s", view, other),
				"leave one of them out");
	}
	const char *needy = first_of(asked, LINES | ADDRESSES | SYMBOL_FILTER | RUNNING | BRACES);
	if (needy && !first_of(asked, WITH_SYMBOLS))
		return op_error_suggest(op_error_new("%s is meaningless without --symbols", needy),
					"add -l");
	if (has_interval && !o->live)
		return meaningless("--interval", "--live");
	if (o->base_dirs && !o->html)
		return meaningless("--base-dirs", "--html");
	return o->search_dirs && !o->html ? meaningless("--search-dirs", "--html") : NULL;
}

struct op_error *op_report_options_parse(int argc, const char **argv, struct op_report_options *o,
					 bool *answered)
{
	OP_LOCAL(op_strings) words = { 0 };
	OP_AUTO_FREE char *interval = NULL;
	OP_TRY(read_words(argc, argv, o, &interval, &words, answered));
	if (*answered)
		return NULL;
	for (int i = 1; i < argc; i++)
		OP_TRY(op_strings_add(&o->command_line, argv[i]));
	OP_TRY(op_profile_specs_parse(&words, &o->specs));
	OP_TRY(read_values(o, interval));
	OP_TRY(check_combination(o, interval));

	o->tree |= o->invert;
	o->show_address |= o->details;
	o->symbols |= o->branches | o->html | o->live | o->timeline;
	o->symbols |= o->details | o->callgraph | o->inclusive | o->tree | o->inlined | o->xml;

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
