/* Plans the timeline's part of a checkpoint: how far each file and each journal entry is to be
 * thinned, so that all fit their room. Nothing is thinned while there is room, and a file that
 * keeps its stage is not written again unless it is small. All zeroes is an empty plan. */
#pragma once

#include "libop/store/directory/union.h"
#include "libop/store/retention/age.h"
#include "libop/store/retention/budget.h"
#include "libop/store/retention/stages.h"

struct op_planned_source {
	struct op_timeline_source source;
	uint32_t span; /* the union's, and end_ns: as in op_timeline_file */
	uint64_t end_ns;
	double age_s;
	uint64_t bytes;      /* as it is, */
	uint64_t fine_bytes; /* and the part of them that stage 1 thins */
	bool can_stay;

	unsigned stage; /* that it is to have */
	bool stays;
};

struct op_timeline_plan {
	const struct op_disk_budget *budget;
	uint64_t room_bytes;
	uint64_t file_bytes;                      /* a file ends once it has so many */
	OP_VEC(struct op_planned_source) sources; /* by stage, and then the oldest first */

	/* By stage: the estimate of what is to be written, and how far off estimates have been. */
	double estimates[OP_STAGE_GONE + 1];
	double corrections[OP_STAGE_GONE + 1];
};

/* The most that the timeline of a planned union would take if nothing were thinned. */
uint64_t op_timeline_input_bytes(const struct op_union *all, const struct op_disk_budget *budget);

/* Set `budget` and `room_bytes` first. The union's buckets are those of `aged`. */
OP_MUST_CHECK struct op_error *op_timeline_plan_begin(struct op_timeline_plan *plan,
						      struct op_union *all,
						      const struct op_aged *aged, bool can_stay);
void op_timeline_plan_release(struct op_timeline_plan *plan);

/* Sets the stages at which, by estimate, the timeline takes at most `goal_bytes`. With 0, nothing
 * is left of it. */
void op_timeline_plan_fit(struct op_timeline_plan *plan, uint64_t goal_bytes);
