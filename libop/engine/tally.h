/* Inside the engine: adds located samples to the session of the current span, and keeps its
 * ledger. op_tallies_cut() hands that session over and starts the next. */
#pragma once

#include "libop/engine/engine.h"
#include "libop/model/sample_log.h"

struct op_counted_event {
	struct op_event event;
	uint32_t id;     /* in the session */
	uint64_t stored; /* in this span: kept out of the ledger's table, which is slower */
};

struct op_batched {
	struct op_count count;
	uint64_t boot_ns;
	struct op_thread_id thread;
	uint32_t caller;   /* a frame, or OP_NONE */
	uint8_t stack_end; /* enum op_stack_end */
	bool has_stack;
	bool untimed;
};

#define OP_BATCH_SAMPLES 32

struct op_tallies {
	struct op_session session;
	uint64_t serial; /* of the session; never 0 */
	OP_VEC(struct op_counted_event) events;
	struct op_engine_totals totals;
	uint64_t boot_offset_ns;

	/* Samples that are counted, but not yet in the session. Its large hash tables are out of
	 * the CPU's cache whenever the recorder wakes, and a batch lets the cache misses overlap.
	 * Room is made for a whole batch before its first sample, so applying it cannot fail. */
	struct op_batched batch[OP_BATCH_SAMPLES];
	size_t batched;

	/* Sets of labels that were lately looked up, since that hashes each of their texts. */
	struct op_recent_labels {
		struct op_sample_labels labels;
		uint32_t set;
	} recent[128];

	/* Those of the last sample, which the next one mostly shares. */
	uint32_t last_context;
	uint32_t last_frames[64]; /* by depth */
};

void op_tallies_release(struct op_tallies *tallies);

/* A file whose identity has not come counts as unidentified. */
OP_MUST_CHECK struct op_error *op_tallies_count(struct op_tallies *tallies,
						const struct op_located *sample);

/* Gives the ids of its context and its innermost frame, or OP_NONE if it has none. Counts nothing.
 */
OP_MUST_CHECK struct op_error *op_tallies_intern(struct op_tallies *tallies,
						 const struct op_located *sample, uint32_t *context,
						 uint32_t *leaf);

/* For the mapping cache, straight after counting a sample with one frame. Gives the key that it
 * was counted under, and whether later samples in its mapping need nothing more than
 * op_tallies_repeat(). */
bool op_tallies_would_repeat(const struct op_tallies *tallies, const struct op_located *sample,
			     struct op_count_key *key);

/* For when texts have been freed, so that others may have their addresses. */
void op_tallies_forget_labels(struct op_tallies *tallies);

void op_tallies_apply_batch(struct op_tallies *tallies);

/* Counts a sample whose ids are known. False, with nothing done, without memory. */
static inline bool op_tallies_repeat(struct op_tallies *tallies, const struct op_record *record,
				     const struct op_count *count)
{
	if (!tallies->batched && !op_table_reserve(&tallies->session.counts, OP_BATCH_SAMPLES))
		return false;
	op_table_fetch_slot(&tallies->session.counts, &count->key);
	tallies->batch[tallies->batched++] =
		(struct op_batched){ .count = *count,
				     .boot_ns = record->time_ns + tallies->boot_offset_ns,
				     .thread = { record->pid, record->tid } };
	if (tallies->batched == OP_BATCH_SAMPLES)
		op_tallies_apply_batch(tallies);
	tallies->events.items[record->sample.event].stored += count->tally.samples;
	tallies->totals.stored += count->tally.samples;
	return true;
}

/* Enters a loss, a filter or a note in the ledger. `event` may be OP_NONE. */
OP_MUST_CHECK struct op_error *op_tallies_note(struct op_tallies *tallies, uint32_t event,
					       enum op_ledger_item item, uint64_t value);

/* Enters a sample as lost to `err`, which it returns; or, if that is NULL, as filtered out. */
OP_MUST_CHECK struct op_error *op_tallies_leave_out(struct op_tallies *tallies,
						    const struct op_record *record,
						    struct op_error *err);

OP_MUST_CHECK struct op_error *op_tallies_cut(struct op_tallies *tallies,
					      const struct op_recording *recording,
					      const struct op_span *span, struct op_session *out);
