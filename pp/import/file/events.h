/* Describes an event of a perf.data file as a session holds it, under the name that perf gives
 * it. */
#pragma once

#include "pp/import/file/metadata.h"

/* Where the periods of an event's samples come from. */
enum op_period_kind {
	OP_PERIOD_SAMPLED, /* the attr, or each sample */
	OP_PERIOD_LEADER,  /* the increase of the counter that sampled */
	OP_PERIOD_MEMBER,  /* that of a counter which is read when its group's leader samples */
	OP_PERIOD_OFF_CPU, /* the time that a thread slept */
};

/* first_period is that of its first sample. */
struct op_event op_perf_event_describe(const struct op_metadata *metadata,
				       const struct op_perf_event *from, enum op_period_kind kind,
				       uint64_t first_period);
