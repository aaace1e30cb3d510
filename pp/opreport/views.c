#include "pp/opreport/views.h"

#define BIT(option) (UINT64_C(1) << (option))
#define O(name) BIT(OP_OPTION_##name)

/* Options that are taken together. */
#define ANY_REPORT (O(OUTPUT_FILE) | O(WINDOW))
#define ANY_TEXT (ANY_REPORT | O(LONG_FILENAMES) | O(NO_HEADER))
#define GROUPING (O(EXCLUDE_DEPENDENT) | O(SEPARATE) | O(MERGE_LIB))
#define FILTERS (O(INCLUDE_SYMBOLS) | O(EXCLUDE_SYMBOLS))
#define NAMES (O(SYMBOLS) | FILTERS | O(DEMANGLE))
#define TREES (O(TREE) | O(INVERT))
#define ANY_TABLE                                                                             \
	(ANY_TEXT | GROUPING | NAMES | O(INLINE) | O(SORT) | O(REVERSE_SORT) | O(THRESHOLD) | \
	 O(DEBUG_INFO) | O(SHOW_ADDRESS))
#define ONE_PROFILE_TABLE (ANY_TABLE | O(GLOBAL_PERCENT) | O(INCLUSIVE) | O(JSON) | O(STATS))

/* The first view that is asked for writes the report, and every one that is asked for has to take
 * all else. A view also takes an option that asks for what it does anyway, and what OProfile took,
 * such as --sort with --xml. */
static const struct op_view views[] = {
	{ .name = "--html",
	  .option = OP_OPTION_HTML,
	  .needs = OP_NEEDS_SYMBOLS | OP_NEEDS_STACKS | OP_NEEDS_SPANS | OP_NEEDS_EVENTS,
	  .takes = ANY_REPORT | GROUPING | NAMES | O(INLINE) | O(DIFFERENTIAL),
	  .write = op_view_html },
	{ .name = "--live",
	  .help = "follow the running daemon, as top does",
	  .help_place = 5,
	  .option = OP_OPTION_LIVE,
	  .needs = OP_NEEDS_SYMBOLS | OP_NEEDS_EVENTS | OP_MAY_BE_EMPTY | OP_LOADS_ITSELF,
	  .takes = GROUPING | NAMES | O(LONG_FILENAMES),
	  .write = op_view_live },
	{ .name = "--timeline",
	  .help = "what stands out in each span of time",
	  .help_place = 2,
	  .needs = OP_NEEDS_SYMBOLS | OP_NEEDS_SPANS | OP_NEEDS_EVENTS,
	  .takes = ANY_TEXT | GROUPING | NAMES,
	  .write = op_view_timeline },
	{ .name = "--branches",
	  .help = "the most often taken branches",
	  .help_place = 1,
	  .needs = OP_NEEDS_SYMBOLS | OP_NEEDS_BRANCHES | OP_ANY_COLUMNS,
	  .takes = ANY_TEXT | GROUPING | NAMES | O(THRESHOLD) | O(DEBUG_INFO),
	  .write = op_view_branches },
	{ .name = "--explain",
	  .help = "say where each binary was looked for",
	  .help_place = 4,
	  .needs = OP_ANY_COLUMNS,
	  .takes = ANY_TEXT | GROUPING | O(THRESHOLD),
	  .write = op_view_explain },
	{ .name = "--stats",
	  .help = "account for every sample",
	  .help_place = 3,
	  .option = OP_OPTION_STATS,
	  .needs = OP_ANY_COLUMNS | OP_MAY_BE_EMPTY | OP_LEDGER_ONLY,
	  .takes = ANY_TEXT | O(MERGE_LIB),
	  .yields_to = O(JSON), /* which always has the ledger */
	  .write = op_view_stats },
	{ .name = "--xml", /* --stats and a differential profile refuse it, in their own names */
	  .option = OP_OPTION_XML,
	  .needs = OP_NEEDS_SYMBOLS | OP_ANY_COLUMNS,
	  .takes = ANY_TABLE | O(DETAILS) | O(CALLGRAPH) | O(STATS) | O(DIFFERENTIAL),
	  .write = op_view_xml },
	{ .name = "--json",
	  .option = OP_OPTION_JSON,
	  .needs = OP_ANY_COLUMNS,
	  .takes = ONE_PROFILE_TABLE | O(DETAILS) | O(CALLGRAPH) | TREES | O(DIFFERENTIAL),
	  .write = op_view_json },
	{ .name = "a differential profile",
	  .option = OP_OPTION_DIFFERENTIAL,
	  .takes = ANY_TABLE | O(GLOBAL_PERCENT) | O(ACCUMULATED) | O(JSON) | O(HTML),
	  .write = op_view_differential },
	{ .name = "--details",
	  .option = OP_OPTION_DETAILS,
	  .needs = OP_NEEDS_SYMBOLS,
	  .takes = ONE_PROFILE_TABLE | O(ACCUMULATED) | O(XML),
	  .yields_to = O(CALLGRAPH) | TREES, /* which refuse it */
	  .write = op_view_symbols },
	{ .name = "--callgraph",
	  .option = OP_OPTION_CALLGRAPH,
	  .needs = OP_NEEDS_SYMBOLS | OP_NEEDS_CALLERS,
	  .takes = ONE_PROFILE_TABLE | O(ACCUMULATED) | O(XML),
	  .yields_to = TREES, /* likewise */
	  .write = op_view_callgraph },
	{ .name = "--invert",
	  .option = OP_OPTION_INVERT,
	  .needs = OP_NEEDS_SYMBOLS | OP_NEEDS_CALLERS,
	  .takes = ONE_PROFILE_TABLE | TREES,
	  .write = op_view_tree },
	{ .name = "--tree",
	  .option = OP_OPTION_TREE,
	  .needs = OP_NEEDS_SYMBOLS | OP_NEEDS_CALLERS,
	  .takes = ONE_PROFILE_TABLE | TREES,
	  .write = op_view_tree },

	/* When no other is asked for. */
	{ .option = OP_OPTION_SYMBOLS, .write = op_view_symbols },
	{ .write = op_view_images },
};

/* The options that only change a view. Like the views, they are in the order in which a refusal
 * looks for one to name. */
static const struct op_view modifiers[] = {
	{ "--sort", .option = OP_OPTION_SORT },
	{ "--reverse-sort", .option = OP_OPTION_REVERSE_SORT },
	{ "--inclusive", .option = OP_OPTION_INCLUSIVE,
	  .needs = OP_NEEDS_SYMBOLS | OP_NEEDS_CALLERS },
	{ "--inline", .option = OP_OPTION_INLINE, .needs = OP_NEEDS_SYMBOLS },
	{ "--symbols", .option = OP_OPTION_SYMBOLS, .needs = OP_NEEDS_SYMBOLS },
	{ "--threshold", .option = OP_OPTION_THRESHOLD },
	{ "--include-symbols", .option = OP_OPTION_INCLUDE_SYMBOLS },
	{ "--exclude-symbols", .option = OP_OPTION_EXCLUDE_SYMBOLS },
	{ "--exclude-dependent", .option = OP_OPTION_EXCLUDE_DEPENDENT, .takes = ~O(MERGE_LIB) },
	{ "--separate", .option = OP_OPTION_SEPARATE },
	{ "--merge=lib", .option = OP_OPTION_MERGE_LIB },
	{ "--debug-info", .option = OP_OPTION_DEBUG_INFO },
	{ "--show-address", .option = OP_OPTION_SHOW_ADDRESS },
	{ "--accumulated", .option = OP_OPTION_ACCUMULATED },
	{ "--global-percent", .option = OP_OPTION_GLOBAL_PERCENT },
	{ "--long-filenames", .option = OP_OPTION_LONG_FILENAMES },
	{ "--no-header", .option = OP_OPTION_NO_HEADER },
	{ "--demangle", .option = OP_OPTION_DEMANGLE },
	{ "--output-file", .option = OP_OPTION_OUTPUT_FILE },
	{ "--since or --until", .option = OP_OPTION_WINDOW },
};

/* These mean nothing in the image summary. */
#define ONLY_WITH_SYMBOLS \
	(O(DIFFERENTIAL) | FILTERS | O(DEBUG_INFO) | O(SHOW_ADDRESS) | O(ACCUMULATED))

_Static_assert(OP_COUNT_OF(views) <= OP_MOST_VIEWS && OP_OPTION_COUNT <= 64, "room for them all");

struct poptOption *op_views_add_switches(int asked[OP_MOST_VIEWS], struct poptOption *rows)
{
	while (rows->longName)
		rows++;
	for (unsigned place = 0; place <= OP_COUNT_OF(views); place++)
		for (size_t i = 0; i < OP_COUNT_OF(views); i++)
			if (views[i].help && views[i].help_place == place)
				*rows++ = (struct poptOption){ .longName = views[i].name + 2,
							       .argInfo = POPT_ARG_NONE,
							       .arg = &asked[i],
							       .descrip = views[i].help };
	return rows;
}

/* The rows of both tables that the command line has, in order. */
struct given {
	OP_VEC(const struct op_view *) rows;
	uint64_t options;
	uint32_t needs;
};

static void given_release(struct given *given)
{
	op_vec_release(&given->rows);
}

static struct op_error *add_given(struct given *given, const struct op_view *row)
{
	given->options |= BIT(row->option);
	given->needs |= row->needs;
	return op_vec_push(&given->rows, row);
}

/* The first that has one of these bits, other than `but`; or NULL. */
static const struct op_view *first_of(const struct given *given, uint64_t options,
				      const struct op_view *but)
{
	OP_VEC_EACH(row, &given->rows)
		if (*row != but && BIT((*row)->option) & options)
			return *row;
	return NULL;
}

static struct op_error *check_combination(const struct given *given)
{
	OP_VEC_EACH(row, &given->rows) {
		const struct op_view *other = first_of(given, ~(*row)->takes, *row);
		const bool decides =
			((*row)->write || (*row)->takes) && !((*row)->yields_to & given->options);
		if (other && decides)
			return op_error_suggest(op_error_new("%s cannot be used with %s",
							     (*row)->name, other->name),
						"leave one of them out");
	}
	const struct op_view *needy = first_of(given, ONLY_WITH_SYMBOLS, NULL);
	if (needy && !(given->needs & OP_NEEDS_SYMBOLS))
		return op_error_suggest(
			op_error_new("%s is meaningless without --symbols", needy->name), "add -l");
	return NULL;
}

static void request_needs(uint32_t needs, struct op_profile_request *request)
{
	request->images_only = !(needs & OP_NEEDS_SYMBOLS);
	request->stacks = needs & (OP_NEEDS_STACKS | OP_NEEDS_CALLERS);
	request->only_with_stacks = needs & OP_NEEDS_CALLERS;
	request->by_span = needs & OP_NEEDS_SPANS;
	request->branches = needs & OP_NEEDS_BRANCHES;
	request->any_axes = needs & (OP_ANY_COLUMNS | OP_NEEDS_EVENTS);
	request->allow_empty = needs & OP_MAY_BE_EMPTY;
	if (needs & OP_NEEDS_EVENTS)
		request->merge |= OP_MERGE_LABELS;
}

struct op_error *op_views_choose(const int asked[OP_MOST_VIEWS], struct op_report_options *options,
				 struct op_view *chosen)
{
	int *has = options->has;
	OP_LOCAL(given) given = { 0 };
	for (size_t i = 0; i < OP_COUNT_OF(views); i++)
		if (views[i].name && (asked[i] || has[views[i].option]))
			OP_TRY(add_given(&given, &views[i]));
	for (size_t i = 0; i < OP_COUNT_OF(modifiers); i++)
		if (has[modifiers[i].option])
			OP_TRY(add_given(&given, &modifiers[i]));
	OP_TRY(check_combination(&given)); /* first, so that a refusal names what was typed */

	for (size_t option = OP_OPTION_NONE + 1; option < OP_OPTION_COUNT; option++)
		has[option] = (given.options & BIT(option)) != 0;
	has[OP_OPTION_SYMBOLS] = (given.needs & OP_NEEDS_SYMBOLS) != 0;
	has[OP_OPTION_TREE] |= has[OP_OPTION_INVERT];
	has[OP_OPTION_SHOW_ADDRESS] |= has[OP_OPTION_DETAILS];

	size_t at = 0;
	while (at + 1 < OP_COUNT_OF(views) &&
	       (!(asked[at] || has[views[at].option]) || views[at].yields_to & given.options))
		at++;
	*chosen = views[at];
	options->request.ledger_only = chosen->needs & OP_LEDGER_ONLY;
	chosen->needs = given.needs;
	request_needs(given.needs, &options->request);
	return NULL;
}
