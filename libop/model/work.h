/* One recording's timeline as series of numbers: how much work each part of the machine did in each
 * slot of time. It is what unusual.c searches. */
#pragma once

#include "libop/model/session.h"

/* A second, or a step that is longer. */
struct op_slot {
	uint32_t span;
	bool has_code; /* its samples say where they were */
	uint64_t start_ns;
	uint64_t end_ns;
};

enum op_work_part_kind {
	OP_WORK_WHOLE,
	OP_WORK_COMMAND,
	OP_WORK_THREAD,
	OP_WORK_IMAGE, /* from here on, known only in slots with code */
	OP_WORK_PAGE,
	OP_WORK_FUNCTION,
};

/* What one part did in one slot. */
struct op_work {
	struct op_work_part {
		uint64_t which;
		uint32_t image;
		uint32_t kind; /* enum op_work_part_kind */
	} key;
	uint32_t slot;
	float cpus;     /* how many it kept busy */
	float evidence; /* the number of samples from which that is known */
};

struct op_work_series {
	OP_VEC(struct op_slot) slots; /* in order of time; none far from any work */
	OP_VEC(struct op_work) work; /* by part and then by slot; very small amounts are left out */
};

/* `functions` is NULL, or has a number for each leaf frame. The caller releases the series even
 * after an error. */
OP_MUST_CHECK struct op_error *op_work_series_build(const struct op_session *session,
						    uint32_t recording, const uint32_t *functions,
						    struct op_work_series *series);
void op_work_series_release(struct op_work_series *series);

/* A slot that was cut short counts as a whole second, so that it cannot stand out by little work.
 */
static inline double op_slot_seconds(const struct op_slot *slot)
{
	return OP_MAX((double)(slot->end_ns - slot->start_ns) / 1e9, 1);
}
