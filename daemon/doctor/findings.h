/* Lays out the findings of `opcontrol --doctor` in a buffer. Each is a grade and a subject, then
 * sentences wrapped to 80 columns. */
#pragma once

#include "libop/base/buffer.h"

enum op_grade {
	OP_GRADE_GOOD,
	OP_GRADE_LIMITED,
	OP_GRADE_MISSING,
};

OP_PRINTF(4)
void op_findings_add(struct op_buffer *findings, enum op_grade grade, const char *subject,
		     const char *format, ...);

/* What to do about the finding above. */
OP_PRINTF(2) void op_findings_add_advice(struct op_buffer *findings, const char *format, ...);

/* A finding that something is missing, with the error's cause and remedy. */
void op_findings_add_error(struct op_buffer *findings, const char *subject,
			   const struct op_error *err);

/* Colours the grades of a finished list, for a terminal. */
void op_findings_colour(struct op_buffer *findings);
