/* What opreport's views share. A view is one function, in a file of its own, that reads
 * report->profile and appends to report->text. The table in pp/opreport/views.c says what is loaded
 * for it, and which options it takes.
 *
 * The sums that several views show are made in tables/. The views themselves are in a folder for
 * each kind of output: text/, json/, xml/, html/, live/ and why/. */
#pragma once

#include "pp/profile/options/grouping.h"
#include "pp/profile/options/view_options.h"
#include "pp/profile/rows.h"
#include "pp/profile/symbol_filter.h"

enum op_sort_key {
	OP_SORT_SAMPLE,
	OP_SORT_TOTAL,
	OP_SORT_SYMBOL,
	OP_SORT_IMAGE,
	OP_SORT_APPLICATION,
	OP_SORT_DEBUG,
	OP_SORT_VMA,
};

/* The options that change a view without choosing one, in the order in which a refusal looks for
 * one to name. */
/* clang-format off */
#define OP_REPORT_MODIFIERS(OPTION) \
	OPTION(SORT, "--sort") \
	OPTION(REVERSE_SORT, "--reverse-sort") \
	OPTION(INCLUSIVE, "--inclusive") \
	OPTION(INLINE, "--inline") \
	OPTION(SYMBOLS, "--symbols") \
	OPTION(THRESHOLD, "--threshold") \
	OPTION(INCLUDE_SYMBOLS, "--include-symbols") \
	OPTION(EXCLUDE_SYMBOLS, "--exclude-symbols") \
	OPTION(EXCLUDE_DEPENDENT, "--exclude-dependent") \
	OPTION(SEPARATE, "--separate") \
	OPTION(MERGE_LIB, "--merge=lib") \
	OPTION(DEBUG_INFO, "--debug-info") \
	OPTION(SHOW_ADDRESS, "--show-address") \
	OPTION(ACCUMULATED, "--accumulated") \
	OPTION(GLOBAL_PERCENT, "--global-percent") \
	OPTION(LONG_FILENAMES, "--long-filenames") \
	OPTION(NO_HEADER, "--no-header") \
	OPTION(DEMANGLE, "--demangle") \
	OPTION(OUTPUT_FILE, "--output-file") \
	OPTION(WINDOW, "--since or --until")
/* clang-format on */

/* What a view may take or refuse: those, and the options that choose a view and that others read.
 */
#define OP_OPTION_ENUMERATOR(option, name) OP_OPTION_##option,
enum op_report_option {
	OP_OPTION_NONE,
	OP_OPTION_HTML,
	OP_OPTION_LIVE,
	OP_OPTION_STATS,
	OP_OPTION_XML,
	OP_OPTION_JSON,
	OP_OPTION_BY,
	OP_OPTION_TIMELINE,
	OP_OPTION_DIFFERENTIAL, /* two specifications in braces */
	OP_OPTION_DETAILS,
	OP_OPTION_CALLGRAPH,
	OP_OPTION_INVERT,
	OP_OPTION_TREE,
	OP_REPORT_MODIFIERS(OP_OPTION_ENUMERATOR) OP_OPTION_COUNT
};

/* The command line. */
struct op_report_options {
	int has[OP_OPTION_COUNT]; /* it was typed, or another implies it; an int for popt's sake */

	/* As typed. */
	char *output_file, *interval;
	char **separate_lists, **sort_lists, **by_lists, **search_dirs, **base_dirs;
	struct op_view_options view;
	struct op_profile_options common;
	struct op_strings command_line;
	struct op_strings words; /* those that are not options */

	/* As understood. */
	struct op_profile_specs specs;
	struct op_profile_request request;
	struct op_grouping by;
	double threshold;
	int interval_s;
	OP_VEC(enum op_sort_key) sort; /* those asked for, then the rest */
	struct op_symbol_filter filter;
};

struct op_report {
	const struct op_report_options *options;
	struct op_profile *profile;
	struct op_profile *baseline; /* NULL unless the report is differential */
	struct op_strings *messages;

	/* Views append to `text`, and call op_report_write_pending() now and then. */
	struct op_buffer text;
	bool begun; /* the messages so far have been said */
	struct op_error *write_error;
};

/* Writes out the text once there is enough of it. An error is kept for op_report_close(). */
void op_report_write_pending(struct op_report *report);
OP_MUST_CHECK struct op_error *op_report_close(struct op_report *report);
void op_report_release(struct op_report *report);

static inline bool op_report_has(const struct op_report *report, enum op_report_option option)
{
	return report->options->has[option];
}

static inline const char *op_report_image_name(const struct op_report *report,
					       const struct op_profile *profile, uint32_t image)
{
	return op_profile_image_name(profile, image,
				     op_report_has(report, OP_OPTION_LONG_FILENAMES));
}

/* In place of a row that percentages are shares of: all the samples of each column. */
#define OP_ALL_SAMPLES ((struct op_row_ref){ NULL, 0 })

/* The share of a row, or of OP_ALL_SAMPLES, in one column: 0 to 100. */
static inline double op_report_percent(const struct op_profile *profile, struct op_tally part,
				       struct op_row_ref whole, uint32_t column)
{
	const struct op_column *of = &profile->columns.items[column];
	return op_column_percent(of, part, whole.rows ? op_row_tally(whole, column) : of->total);
}

/* Whether a row's share reaches --threshold in some column. */
bool op_report_shows(const struct op_report *report, struct op_row_ref part,
		     struct op_row_ref whole);

/* The key of the only row of a set that holds a sum. */
#define OP_WHOLE_KEY ((struct op_row_key){ 0, OP_NONE, OP_NONE })

/* Appends FILE:LINE, escaped; the file has its directory only with --long-filenames. */
void op_report_write_position(struct op_report *report, struct op_source_position position);

/* Appends the options that find the session and its binaries, for a command to suggest. */
void op_report_repeat_paths(const struct op_report_options *options, struct op_buffer *line);

/* How many bursts were taken, by the ledger. */
uint64_t op_report_bursts(const struct op_profile *profile);

typedef struct op_error *op_view_writer(struct op_report *report);
op_view_writer op_view_images, op_view_symbols, op_view_callgraph, op_view_tree,
	op_view_differential, op_view_stats, op_view_explain, op_view_branches, op_view_timeline,
	op_view_groups, op_view_overview, op_view_marks, op_view_xml, op_view_json, op_view_html,
	op_view_live, op_view_why;
