/* Plays an imported recording's records through the engine, in order and in bounded memory, and
 * hands the counts on in flushes. */
#pragma once

#include "libop/engine/engine.h"
#include "libop/names/generations.h"
#include "pp/import/images/identify.h"
#include "pp/import/images/kernel.h"
#include "pp/import/replay/deferred_chains.h"
#include "pp/import/replay/sleeps.h"

/* perf gives times from here on to the off-CPU samples that it adds at the end. */
#define OP_AFTERWARDS_NS (UINT64_MAX << 32)

/* The pid of a mapping that stands for code which the kernel has generated. */
#define OP_KERNEL_PID UINT32_MAX

typedef struct op_error *op_flush_fn(void *argument, const struct op_session *flush);

struct op_auxtrace;

struct op_replay {
	/* Set these; the rest starts as zeroes. */
	struct op_metadata *metadata;
	op_flush_fn *keep;
	void *argument;
	struct op_auxtrace *auxtrace; /* sees each record first */
	uint64_t linger_ns; /* for which processes are kept after they end, beyond the usual */

	struct op_engine *engine; /* NULL until op_replay_begin() */
	struct op_order order;
	struct op_imported_kernel kernel;
	struct op_generations generations;
	struct op_identifier identifier;
	struct op_deferred_chains chains;
	struct op_sleeps sleeps;
	struct op_order afterwards; /* samples with no time of their own, to be played last */
	uint32_t event_count;
	uint64_t round_ns;     /* the latest time at the end of the previous round */
	uint64_t half_full_ns; /* the latest time when the queue was last half full */

	/* Processes that ended before sweep_ns may be forgotten. */
	uint64_t sweep_ns, next_sweep_ns;
	uint32_t exits; /* since those last moved */

	/* A flush's sequence numbers are those of its records, so a recording that was cut short
	 * is a part of the whole one, and importing both counts nothing twice. */
	uint64_t played, first_unflushed;
	uint64_t span_start_ns, now_ns;
};

void op_replay_release(struct op_replay *replay);

/* What identifies the recording's binaries. */
struct op_engine_host op_replay_host(struct op_replay *replay);

/* Once the catalogue's recording has its UUID. Records pushed before that are only queued. */
OP_MUST_CHECK struct op_error *op_replay_begin(struct op_replay *replay);

/* Gives the position by which records refer to the event. */
OP_MUST_CHECK struct op_error *
op_replay_add_event(struct op_replay *replay, const struct op_event *event, uint32_t *position);

/* A record of OP_LEDGER_LOST_RING has its event's position in the catalogue. */
OP_MUST_CHECK struct op_error *op_replay_push(struct op_replay *replay,
					      const struct op_record *record);

/* The recorder has been once round all of its rings. */
OP_MUST_CHECK struct op_error *op_replay_end_round(struct op_replay *replay);

/* Every record up to that time has been pushed. */
OP_MUST_CHECK struct op_error *op_replay_until(struct op_replay *replay, uint64_t limit_ns);

/* Plays what is still queued, and hands on the last flush. */
OP_MUST_CHECK struct op_error *op_replay_finish(struct op_replay *replay);
