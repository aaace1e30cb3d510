/* One function's code as a list of entries, each an instruction with its samples, source line and
 * branch counts. Call op_annotate_function() for each function of an annotation that is shown.
 *
 * Every sample of the function is in exactly one entry. Where there is no code to show (generated
 * code, a kernel without its vmlinux), the entries are the sampled addresses. Code that no symbol
 * covers is listed in stretches: each sampled function that the unwind tables know, or else the
 * instructions from one sample to the next one nearby. */
#pragma once

#include "pp/annotate/annotation.h"

struct op_code_entry {
	uint64_t vaddr; /* to print; OP_OFFSET_OTHER for samples that have no address */
	uint32_t row;   /* in `tallies`; OP_NONE without samples */
	bool after_gap; /* code between the entry before and this one is left out */
	struct op_line line;
	char *text; /* as objdump has it, escaped for a terminal; NULL without code */

	/* From branch records. Only the last two can be compared with each other. */
	uint64_t taken;
	uint64_t judged; /* as in struct op_branch */
	uint64_t mispredicted;
	uint64_t runs_ended;  /* a conditional branch: straight runs that it ended, */
	uint64_t runs_passed; /* and those that went on past it */
};

/* All zeroes is an empty one. */
struct op_annotated_code {
	OP_VEC(struct op_code_entry) entries; /* by address */
	struct op_rows tallies;
};

void op_annotated_code_release(struct op_annotated_code *code);

/* Fills an empty one for a function's row of annotation->code. Without `lines`, no entry has a
 * file. A machine that cannot be decoded goes to the profile's messages. */
OP_MUST_CHECK struct op_error *op_annotate_function(struct op_annotation *annotation, uint32_t row,
						    bool lines, struct op_annotated_code *code);
