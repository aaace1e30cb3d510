/* The importer's counterpart of the recorder. It is the engine's host, it owns the sources, and
 * it plays their records through the engine in order of time and in bounded memory. It hands the
 * counts on in flushes.
 *
 * A source that reads the file never has to wait, so its first drain reads to the end. Meanwhile
 * it pushes records here, and says how far they are complete. */
#pragma once

#include "libop/engine/source.h"
#include "libop/names/generations.h"
#include "pp/import/file/input.h"
#include "pp/import/images/identify.h"
#include "pp/import/images/kernel.h"
#include "pp/import/images/rules.h"
#include "pp/import/replay/held.h"
#include "pp/import/replay/options.h"

/* perf gives times from here on to the off-CPU samples that it adds at the end. */
#define OP_AFTERWARDS_NS (UINT64_MAX << 32)

struct op_replay {
	/* Set these; the rest starts as zeroes. */
	const struct op_perf_import *options;
	struct op_input *input;
	struct op_strings *warnings;

	/* The sources fill these in. */
	struct op_metadata metadata;
	struct op_hasher *origin; /* of every record up to the first sample, which makes the UUID */
	uint64_t sample_records;  /* that the file has given */
	bool has_other_result;    /* some source has counted or listed something else */
	bool has_waits;           /* a record about them has been pushed */
	uint64_t linger_ns; /* for which processes are kept after they end, beyond the usual */

	struct op_sources sources; /* whose engine is NULL until op_replay_begin() */
	struct op_imported_kernel kernel;
	struct op_generations generations;
	struct op_identifier identifier;
	struct op_imported_rules rules;
	struct op_held held;
	uint32_t wait_event;        /* the number of WAIT, once the engine has it; else OP_NONE */
	struct op_order afterwards; /* samples with no time of their own, to be played last */
	uint64_t last_time_ns;      /* of the record last read */
	uint64_t round_ns;          /* the latest time at the end of the previous round */
	uint64_t half_full_ns;      /* the latest time when the queue was last half full */

	/* Processes that ended before sweep_ns may be forgotten. */
	uint64_t sweep_ns, next_sweep_ns;
	uint32_t exits; /* since those last moved */

	/* A flush's sequence numbers are those of its records, so a recording that was cut short
	 * is a part of the whole one, and importing both counts nothing twice. */
	uint64_t played, first_unflushed;
	uint64_t span_start_ns, now_ns;
};

/* A source of records that finds them in a perf.data file. Observing costs time for each sample,
 * so `observe` is called only once some source has found work, and has set sources.observed. */
struct op_import_source {
	struct op_source_type type;

	/* Makes the source's state, which type.free frees. NULL without memory. */
	void *(*open)(struct op_replay *replay);

	/* Optional. Sees, in the order of the file, each record that the source of samples has no
	 * use for. `trailer` has been taken off its body, or is NULL if perf wrote the record. */
	struct op_error *(*take)(void *self, const struct op_perf_decoded *trailer,
				 const struct op_perf_header *header, struct op_cursor body);

	/* At the end: warns of what was left out, or fails if the import was of no use. */
	struct op_error *(*conclude)(void *self);
};

/* The whole import. The rest of this header is for the sources. */
OP_MUST_CHECK struct op_error *op_replay_run(struct op_replay *replay,
					     const struct op_import_source *const *sources,
					     size_t count);
void op_replay_release(struct op_replay *replay);

/* Passes a record to every source's `take`. */
OP_MUST_CHECK struct op_error *op_replay_offer(struct op_replay *replay,
					       const struct op_perf_decoded *trailer,
					       const struct op_perf_header *header,
					       struct op_cursor body);

/* The `identify` of the engine's host. */
OP_MUST_CHECK struct op_error *op_replay_identify(void *self, struct op_mapped_file *code,
						  struct op_mapped_at where);

/* Makes the engine, just before the first thing to count. Until then records are only queued. */
OP_MUST_CHECK struct op_error *op_replay_begin(struct op_replay *replay);

/* Gives a record with no time that of the one before, so that it keeps its place in the file. */
static inline void op_replay_keep_time(struct op_replay *replay, struct op_record *record)
{
	if (record->time_ns >= OP_AFTERWARDS_NS && record->kind == OP_RECORD_SAMPLE)
		return;
	if (!record->time_ns || record->time_ns >= OP_AFTERWARDS_NS)
		record->time_ns = replay->last_time_ns;
	replay->last_time_ns = record->time_ns;
}

/* op_order_push(), which also plays the older half of the queue if that has grown too large. */
OP_MUST_CHECK struct op_error *op_replay_push(struct op_replay *replay,
					      const struct op_record *record);

/* PERF_RECORD_FINISHED_ROUND: perf has read each of its rings once more. */
OP_MUST_CHECK struct op_error *op_replay_end_round(struct op_replay *replay);

/* Every record up to that time has been pushed. */
OP_MUST_CHECK struct op_error *op_replay_until(struct op_replay *replay, uint64_t limit_ns);
