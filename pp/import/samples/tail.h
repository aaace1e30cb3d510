/* perf record --tail-synthesize and --overwrite describe the running processes after the samples.
 * A first pass collects those records, so that each can be played before the samples it explains.
 *
 * They show a process as it was at the end. So they say nothing of the time before its last fork or
 * exec, and a mapping or a thread's name whose own record has survived holds only from then. */
#pragma once

#include "pp/import/replay/replay.h"

struct op_tail_process {
	uint32_t key;     /* the pid */
	uint64_t born_ns; /* its last fork or exec; 0 if there is none in the recording */
	OP_VEC(struct op_record *) records; /* synthesized */
};

struct op_tail_mapping {
	struct op_tail_mapping_key {
		uint64_t pid;
		uint64_t start;
	} key;
	uint64_t time_ns; /* when the kernel last announced one there */
};

/* All zeroes is empty. */
struct op_tail {
	OP_TABLE(struct op_tail_process) processes;
	OP_TABLE(struct op_tail_mapping) announced;
	OP_TABLE(struct op_tail_renamed { uint32_t key; }) renamed; /* by tid */
};

void op_tail_release(struct op_tail *tail);

/* The first pass, with each fork, exec, rename and mapping. */
OP_MUST_CHECK struct op_error *op_tail_note(struct op_tail *tail, const struct op_record *record,
					    bool synthesized);

/* Before the second pass: pushes the records of processes that were running from the start. */
OP_MUST_CHECK struct op_error *op_tail_begin(const struct op_tail *tail, struct op_replay *replay);

/* The second pass: pushes a record about a process, and any records that follow from it. */
OP_MUST_CHECK struct op_error *
op_tail_push(const struct op_tail *tail, const struct op_record *record, struct op_replay *replay);
