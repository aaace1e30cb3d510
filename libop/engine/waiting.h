/* Inside the engine: samples that wait for the host, so that the thread which reads the rings never
 * has to. Each is counted once its answers have come, or when it has waited too long. */
#pragma once

#include "libop/engine/locate.h"
#include "libop/engine/tally.h"

/* A sample that waits for unwind rules: a copy of its record, and its process and labels of that
 * time. */
struct op_unwind_queued {
	struct op_process process;
	struct op_sample_labels labels;
	struct op_record *record;
	uint64_t awaited; /* as in op_location */
	size_t bytes;
};

/* False, with nothing to release, without memory. */
bool op_unwind_queued_init(struct op_unwind_queued *sample, const struct op_record *record,
			   const struct op_process *process, const struct op_sample_labels *labels,
			   uint64_t awaited);
void op_unwind_queued_release(struct op_unwind_queued *sample);

/* Sets *again if the sample is to wait on, and otherwise fills in *location. */
OP_MUST_CHECK struct op_error *op_unwind_queued_locate(struct op_locator *locator,
						       struct op_unwind_queued *sample,
						       bool may_wait, struct op_location *location,
						       bool *again);

/* Whether the host has answered about every file of the sample. */
bool op_located_is_answered(const struct op_located *sample);

/* All zeroes is empty. */
struct op_waiting {
	OP_VEC(struct op_unwind_queued) for_rules;
	size_t rules_bytes;

	/* For the identity of a file. Each struct op_located is followed by its frames and
	 * branches, and holds references to their files. */
	struct op_buffer for_identity;
};

void op_waiting_release(struct op_waiting *waiting);

/* Keeps a sample whose stack stopped short at `awaited`. False if there is no room. */
bool op_waiting_add_for_rules(struct op_waiting *waiting, const struct op_record *record,
			      const struct op_process *process,
			      const struct op_sample_labels *labels, uint64_t awaited);

/* Keeps a located sample if it needs an identity and there is room, and otherwise counts it. */
OP_MUST_CHECK struct op_error *op_waiting_add_or_count(struct op_waiting *waiting,
						       const struct op_location *location,
						       struct op_tallies *tallies);

/* Counts the samples whose answers have all come, and those from before give_up_ns. */
OP_MUST_CHECK struct op_error *op_waiting_retry(struct op_waiting *waiting, uint64_t give_up_ns,
						struct op_locator *locator,
						struct op_tallies *tallies);

void op_waiting_keep_texts(const struct op_waiting *waiting, struct op_text_pool *pool);

bool op_waiting_has_up_to(const struct op_waiting *waiting, uint64_t time_ns);
