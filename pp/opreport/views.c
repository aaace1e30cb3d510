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

/* The first view that is asked for writes the report. Each view that is asked for must take
 * everything else on the command line. A view also takes an option that asks for what it does
 * anyway, and what OProfile took, such as --sort with --xml. */
/* clang-format off */
static const struct op_view views[] = {
	{ "--html", op_view_html, OP_OPTION_HTML,
	  .needs = OP_NEEDS_SYMBOLS | OP_NEEDS_STACKS | OP_NEEDS_SPANS | OP_NEEDS_EVENTS |
		   OP_NEEDS_TIMELINE,
	  .takes = ANY_REPORT | GROUPING | NAMES | O(INLINE) | O(DIFFERENTIAL) },
	{ "--live", op_view_live, OP_OPTION_LIVE,
	  .help = "follow the running daemon, as top does", .help_place = 5,
	  .needs = OP_NEEDS_SYMBOLS | OP_NEEDS_EVENTS | OP_MAY_BE_EMPTY | OP_LOADS_ITSELF |
		   OP_NEEDS_NAMES,
	  .takes = GROUPING | NAMES | O(LONG_FILENAMES) | O(BY) },
	{ "--overview", op_view_overview, OP_OPTION_NONE,
	  .help = "start here: how busy the machine was, and with what", .help_place = 0,
	  .needs = OP_NEEDS_SYMBOLS | OP_NEEDS_EVENTS | OP_NEEDS_NAMES | OP_NEEDS_TIMELINE,
	  .takes = ANY_REPORT | O(DEMANGLE) },
	{ "--why", op_view_why, OP_OPTION_NONE,
	  .help = "what the chosen threads waited for, and who kept them waiting", .help_place = 0,
	  .needs = OP_NEEDS_SYMBOLS | OP_NEEDS_EVENTS | OP_NEEDS_NAMES | OP_NEEDS_WAITS,
	  .takes = ANY_REPORT | O(DEMANGLE) },
	{ "--timeline", op_view_timeline, OP_OPTION_TIMELINE,
	  .help = "what stands out in each stretch of time", .help_place = 2,
	  .needs = OP_NEEDS_SYMBOLS | OP_NEEDS_SPANS | OP_NEEDS_EVENTS | OP_NEEDS_TIMELINE,
	  .takes = ANY_TEXT | GROUPING | NAMES,
	  .yields_to = O(JSON) },
	{ "--marks", op_view_marks, OP_OPTION_NONE,
	  .help = "list the instants that opcontrol --mark noted", .help_place = 2,
	  .needs = OP_ANY_COLUMNS | OP_MAY_BE_EMPTY | OP_LEDGER_ONLY | OP_NEEDS_TIMELINE,
	  .takes = ANY_REPORT | O(NO_HEADER) },
	{ "--branches", op_view_branches, OP_OPTION_NONE,
	  .help = "the most often taken branches", .help_place = 1,
	  .needs = OP_NEEDS_SYMBOLS | OP_NEEDS_BRANCHES | OP_ANY_COLUMNS,
	  .takes = ANY_TEXT | GROUPING | NAMES | O(THRESHOLD) | O(DEBUG_INFO) },
	{ "--explain", op_view_explain, OP_OPTION_NONE,
	  .help = "say where each binary was looked for", .help_place = 4,
	  .needs = OP_ANY_COLUMNS,
	  .takes = ANY_TEXT | GROUPING | O(THRESHOLD) },
	{ "--stats", op_view_stats, OP_OPTION_STATS,
	  .help = "account for every sample", .help_place = 3,
	  .needs = OP_ANY_COLUMNS | OP_MAY_BE_EMPTY | OP_LEDGER_ONLY,
	  .takes = ANY_TEXT | O(MERGE_LIB),
	  .yields_to = O(JSON) }, /* which always has the ledger */
	/* --stats and a differential profile refuse --xml, in their own names */
	{ "--xml", op_view_xml, OP_OPTION_XML,
	  .needs = OP_NEEDS_SYMBOLS | OP_ANY_COLUMNS,
	  .takes = ANY_TABLE | O(DETAILS) | O(CALLGRAPH) | O(STATS) | O(DIFFERENTIAL) },
	{ "--json", op_view_json, OP_OPTION_JSON,
	  .needs = OP_ANY_COLUMNS | OP_NEEDS_NAMES,
	  .takes = ONE_PROFILE_TABLE | O(DETAILS) | O(CALLGRAPH) | TREES | O(DIFFERENTIAL) | O(BY) |
		   O(TIMELINE) },
	{ "--by", op_view_groups, OP_OPTION_BY,
	  .needs = OP_NEEDS_EVENTS,
	  .takes = ANY_TEXT | GROUPING | NAMES | O(THRESHOLD) | O(JSON) | O(LIVE) },
	{ "a differential profile", op_view_differential, OP_OPTION_DIFFERENTIAL,
	  .takes = ANY_TABLE | O(GLOBAL_PERCENT) | O(ACCUMULATED) | O(JSON) | O(HTML) },
	{ "--details", op_view_symbols, OP_OPTION_DETAILS,
	  .needs = OP_NEEDS_SYMBOLS,
	  .takes = ONE_PROFILE_TABLE | O(ACCUMULATED) | O(XML),
	  .yields_to = O(CALLGRAPH) | TREES }, /* which refuse it */
	{ "--callgraph", op_view_callgraph, OP_OPTION_CALLGRAPH,
	  .needs = OP_NEEDS_SYMBOLS | OP_NEEDS_CALLERS,
	  .takes = ONE_PROFILE_TABLE | O(ACCUMULATED) | O(XML),
	  .yields_to = TREES }, /* likewise */
	{ "--invert", op_view_tree, OP_OPTION_INVERT,
	  .needs = OP_NEEDS_SYMBOLS | OP_NEEDS_CALLERS,
	  .takes = ONE_PROFILE_TABLE | TREES },
	{ "--tree", op_view_tree, OP_OPTION_TREE,
	  .needs = OP_NEEDS_SYMBOLS | OP_NEEDS_CALLERS,
	  .takes = ONE_PROFILE_TABLE | TREES },

	/* When no other is asked for. */
	{ .write = op_view_symbols, .option = OP_OPTION_SYMBOLS },
	{ .write = op_view_images },
};
/* clang-format on */

#define MODIFIER(option_, name_) { .name = (name_), .option = OP_OPTION_##option_ },
static const struct op_view modifiers[] = { OP_REPORT_MODIFIERS(MODIFIER) };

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

/* The views and modifiers that the command line has, in the order of their tables. */
struct given {
	const struct op_view *items[OP_COUNT_OF(views) + OP_COUNT_OF(modifiers)];
	size_t count;
	uint64_t options;
	uint32_t needs;
};

static void add_given(struct given *given, const struct op_view *row)
{
	given->items[given->count++] = row;
	given->options |= BIT(row->option);
	given->needs |= row->needs;
}

/* The name of the first that has one of these bits, other than `but`; or NULL. */
static const char *first_of(const struct given *given, uint64_t options, const struct op_view *but)
{
	for (size_t i = 0; i < given->count; i++)
		if (given->items[i] != but && BIT(given->items[i]->option) & options)
			return given->items[i]->name;
	return NULL;
}

static struct op_error *check_combination(const struct given *given)
{
	for (size_t i = 0; i < given->count; i++) {
		const struct op_view *row = given->items[i];
		uint64_t refused =
			row->write && !(row->yields_to & given->options) ? ~row->takes : 0;
		if (row->option == OP_OPTION_EXCLUDE_DEPENDENT)
			refused = O(MERGE_LIB);
		const char *other = first_of(given, refused, row);
		if (other)
			return op_error_suggest(
				op_error_new("%s cannot be used with %s", row->name, other),
				"leave one of them out");
	}
	const char *needy = first_of(given, ONLY_WITH_SYMBOLS, NULL);
	if (needy && !(given->needs & OP_NEEDS_SYMBOLS))
		return op_error_suggest(op_error_new("%s is meaningless without --symbols", needy),
					"add -l");
	return NULL;
}

static void request_needs(uint32_t needs, const struct op_grouping *by,
			  struct op_profile_request *request)
{
	request->labels = needs & OP_NEEDS_NAMES ? OP_ALL_LABELS : op_grouping_labels(by);
	request->by_thread_id =
		op_grouping_has(by, OP_LABEL_TGID) || op_grouping_has(by, OP_LABEL_TID);
	request->labels_only = by->count && !op_grouping_has(by, OP_GROUP_IMAGE) &&
			       !(needs & (OP_NEEDS_SYMBOLS | OP_NEEDS_NAMES));
	request->waits = needs & OP_NEEDS_WAITS;
	request->only_waits = op_grouping_has(by, OP_LABEL_WAIT);
	request->images_only = !(needs & OP_NEEDS_SYMBOLS);
	request->stacks = needs & (OP_NEEDS_STACKS | OP_NEEDS_CALLERS);
	request->only_with_stacks = needs & OP_NEEDS_CALLERS;
	request->by_span = needs & OP_NEEDS_SPANS;
	request->timeline = needs & OP_NEEDS_TIMELINE;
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
	struct given given = { 0 };
	for (size_t i = 0; i < OP_COUNT_OF(views); i++)
		if (views[i].name && (asked[i] || has[views[i].option]))
			add_given(&given, &views[i]);
	for (size_t i = 0; i < OP_COUNT_OF(modifiers); i++)
		if (has[modifiers[i].option])
			add_given(&given, &modifiers[i]);
	if (given.options & (O(SYMBOLS) | O(INLINE) | O(INCLUSIVE)))
		given.needs |= OP_NEEDS_SYMBOLS | (has[OP_OPTION_INCLUSIVE] ? OP_NEEDS_CALLERS : 0);
	if (has[OP_OPTION_BY] &&
	    (op_grouping_has(&options->by, OP_GROUP_SYMBOL) || given.options & FILTERS))
		given.needs |= OP_NEEDS_SYMBOLS;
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
	options->request.whole_ledger = given.needs & OP_LEDGER_ONLY;
	chosen->needs = given.needs;
	request_needs(given.needs, &options->by, &options->request);
	return NULL;
}
