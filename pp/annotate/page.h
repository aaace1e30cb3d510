/* What opannotate's two views share: the options, and the parts of the text. */
#pragma once

#include "pp/annotate/annotation.h"

struct op_annotate_options {
	bool source;
	bool assembly;
	const char *output_dir; /* or NULL */
	double threshold;
	struct op_strings include_files, exclude_files; /* globs */
	struct op_strings summary; /* the lines of the opening comment, before the preamble */
};

struct op_page {
	const struct op_annotate_options *options;
	struct op_annotation *annotation;
	struct op_buffer text;
};

void op_page_release(struct op_page *page);

/* Moves the text to standard output. */
OP_MUST_CHECK struct op_error *op_page_flush(struct op_page *page);

/* Whether a row's share reaches --threshold in some column. */
bool op_page_shows(const struct op_page *page, struct op_row_ref row);

#define OP_NO_SAMPLES ((struct op_row_ref){ NULL, OP_NONE })

/* The counts and shares of a row, and the same as a line's prefix, which ends in a colon. */
void op_page_figures(struct op_page *page, struct op_row_ref row);
void op_page_prefix(struct op_page *page, struct op_row_ref row);

/* Untrusted text inside a C comment, which it cannot end. */
void op_page_comment_text(struct op_page *page, const char *text);

/* A line of source, with its tabs. False, with nothing added, if there is no such line. */
bool op_page_source_line(struct op_page *page, struct op_line line);

/* The comment with the total of a function's row. */
void op_page_function_total(struct op_page *page, uint32_t row);

/* The comment that says what was asked for and what was counted. */
OP_MUST_CHECK struct op_error *op_page_heading(struct op_page *page);

OP_MUST_CHECK struct op_error *op_view_source(struct op_page *page);
OP_MUST_CHECK struct op_error *op_view_assembly(struct op_page *page);

/* Withdraws the warnings about binaries that are below the threshold. */
OP_MUST_CHECK struct op_error *op_page_warn_of_shown(const struct op_page *page);
