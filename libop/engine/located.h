/* A sample whose addresses have become places in code, and no longer depend on
 * any process. One block of memory: the head, the frames, then three places for each branch. */
#pragma once

#include "libop/engine/mapped_file.h"
#include "libop/model/session.h"

struct op_place {
	uint64_t offset;
	struct op_mapped_file *code; /* borrowed, unless the sample is waiting */
	uint32_t flags;              /* of a branch's source: enum op_taken_flag */
};

enum {
	OP_BRANCH_FROM,
	OP_BRANCH_TO,
	OP_BRANCH_RUN_END,
	OP_PLACES_A_BRANCH
};

struct op_located {
	uint64_t time_ns;
	struct op_tally tally;
	uint32_t event;
	uint32_t tgid, tid, cpu; /* OP_NONE unless separated */
	uint32_t frame_count;    /* at least the sampled address; innermost first */
	uint32_t branch_count;   /* a run's end has no code if it is not known */
	bool has_stack;
	enum op_stack_end stack_end;
	struct op_mapped_file *application;
	struct op_place places[];
};

static inline size_t op_located_place_count(const struct op_located *sample)
{
	return sample->frame_count + (size_t)sample->branch_count * OP_PLACES_A_BRANCH;
}

static inline size_t op_located_size(const struct op_located *sample)
{
	return sizeof *sample + op_located_place_count(sample) * sizeof(struct op_place);
}
