/* An annotation is a profile's samples added up by function, offset and source line. opannotate and
 * the HTML page both print one. code.h adds a function's instructions, and source_files.h the text
 * of its lines.
 *
 *	OP_LOCAL(op_annotation) annotation = { .profile = profile };
 *	OP_TRY(op_annotation_build(&annotation));
 *	OP_TRY(op_annotation_add_lines(&annotation));
 *	const struct op_row_ids files = op_children_of(&annotation.lines_below, OP_NONE);
 */
#pragma once

#include "pp/annotate/source_files.h"
#include "pp/profile/functions.h"
#include "pp/profile/rows.h"

/* Which part of a branch lies in a function. It is the `owner` of a row in `branches`. */
enum op_branch_part {
	OP_BRANCH_PART_FROM, /* the branch instruction */
	OP_BRANCH_PART_RUN,  /* the straight run of code that follows its target */
};

/* Where a sampled function begins. */
struct op_function_start {
	struct op_line line;
	uint32_t row; /* in `code` */
};

struct op_annotation {
	struct op_profile *profile;     /* borrowed; it must outlive the annotation */
	struct op_source_files sources; /* the caller may set its directories */

	/* Images, hottest first; under each its functions, hottest first; under each its offsets,
	 * ascending. Those are the rows' subjects. */
	struct op_rows code;
	struct op_children code_below;

	/* Files of `sources`, hottest first; under each its line numbers, ascending. Inlined code
	 * is on its own line, not on that of its call, so a file where a sampled function begins
	 * may have no samples. */
	struct op_rows lines;
	struct op_children lines_below;
	OP_VEC(struct op_function_start) starts; /* by file and line */
	uint64_t samples_without_file;

	/* Private: the profile's branches, under the rows of `code` that they touch. */
	struct op_rows branches;
	struct op_children branches_below;
};

void op_annotation_release(struct op_annotation *annotation);

/* Fills `code`. Call it once, first. */
OP_MUST_CHECK struct op_error *op_annotation_build(struct op_annotation *annotation);

/* Fills `lines` and `starts`, which reads debug information but no source. Call it at most once. */
OP_MUST_CHECK struct op_error *op_annotation_add_lines(struct op_annotation *annotation);

/* The row of `lines` for a line, or OP_NONE if it has no samples. */
uint32_t op_annotation_line_row(const struct op_annotation *annotation, struct op_line line);

/* The function of a row on the second level of `code`. */
static inline uint32_t op_annotation_function(const struct op_annotation *annotation, uint32_t row)
{
	return (uint32_t)annotation->code.rows.items[row].key.subject;
}
