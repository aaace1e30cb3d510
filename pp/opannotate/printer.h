/* What opannotate's two outputs, source.c and assembly.c, share: the options, a buffer of text, and
 * functions that append the parts of an annotated line to it. main.c fills in a printer and calls
 * op_print_source() or op_print_assembly(). */
#pragma once

#include "pp/annotate/annotation.h"

struct op_printer {
	int source, assembly; /* set by popt */
	char *output_dir;     /* or NULL */
	double threshold;
	struct op_strings include_files, exclude_files; /* globs */
	struct op_strings summary; /* the lines of the opening comment, before the preamble */
	struct op_annotation *annotation;
	struct op_buffer text;
};

/* Moves the text to standard output. */
OP_MUST_CHECK struct op_error *op_printer_flush(struct op_printer *printer);

/* Whether a row's share reaches --threshold in some column. */
bool op_printer_shows(const struct op_printer *printer, struct op_row_ref row);

#define OP_NO_SAMPLES ((struct op_row_ref){ NULL, OP_NONE })

/* The counts and shares of a row, and the same as a line's prefix, which ends in a colon. */
void op_print_figures(struct op_printer *printer, struct op_row_ref row);
void op_print_prefix(struct op_printer *printer, struct op_row_ref row);

/* Untrusted text inside a C comment, which it cannot end. */
void op_print_comment_text(struct op_printer *printer, const char *text);

/* A line of source, with its tabs. False, with nothing added, if there is no such line. */
bool op_print_source_line(struct op_printer *printer, struct op_line line);

/* The comment with the total of a function's row. */
void op_print_function_total(struct op_printer *printer, uint32_t row);

/* The comment that says what was asked for and what was counted. */
OP_MUST_CHECK struct op_error *op_print_heading(struct op_printer *printer);

OP_MUST_CHECK struct op_error *op_print_source(struct op_printer *printer);
OP_MUST_CHECK struct op_error *op_print_assembly(struct op_printer *printer);

/* Withdraws the warnings about binaries that are below the threshold. */
OP_MUST_CHECK struct op_error *op_printer_warn_only_of_shown(const struct op_printer *printer);
