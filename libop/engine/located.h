/* A located sample has had its addresses turned into offsets in mapped files, so it no longer
 * depends on any process. It is what locate.h makes and tally.h counts. It borrows all that it
 * points to. */
#pragma once

#include "libop/engine/mapped_file.h"
#include "libop/model/session.h"

struct op_place {
	uint64_t offset;
	struct op_mapped_file *code;
};

struct op_located_branch {
	struct op_place from, to;
	struct op_place run_end; /* the next taken branch after `to`; no code if it is not known */
	uint64_t count;          /* times that it was seen */
	uint64_t scale;          /* executions that each of those stands for */
	uint32_t flags;          /* enum op_taken_flag */
};

struct op_located {
	uint64_t time_ns;
	struct op_sample_labels labels;
	struct op_mapped_file *application;
	uint32_t event;
	bool has_stack;
	enum op_stack_end stack_end;

	/* The sampled address and then its callers. With no frames there are only branches. */
	struct op_tally tally;
	uint32_t frame_count, branch_count;
	struct op_place *frames;
	struct op_located_branch *branches;
};
