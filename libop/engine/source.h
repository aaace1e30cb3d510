/* The interface of every source of records: the kernel's rings, bursts,
 * a perf.data file, and hardware trace.
 *
 * A source is one file that defines a struct op_source_type, and one row in its program's table of
 * sources. The program opens each source, and adds it to a struct op_sources. It then waits for the
 * descriptors or the deadline, drains the sources into the queue, and delivers the queue to
 * op_sources_consume(). All of this is for the engine's thread. */
#pragma once

#include <poll.h>

#include "libop/engine/engine.h"

enum op_drain {
	OP_DRAIN_READY, /* the records that are at hand */
	OP_DRAIN_FLUSH, /* a flush follows: also what the source adds up, or has to ask for */
	OP_DRAIN_LAST,  /* the same, when the recording pauses or ends */
};

/* Only `drain` is required. */
struct op_source_type {
	/* Registers the events that the source has gained, with op_engine_add_event(), and keeps
	 * the numbers for its records. Called before each drain. A source may also keep the engine,
	 * and register an event just before its first record. */
	struct op_error *(*events)(void *self, struct op_engine *engine);

	/* Descriptors that become ready when there is something to drain. They are on loan until
	 * the next drain. Returns their number. */
	size_t (*descriptors)(const void *self, const struct pollfd **out);

	/* When to drain even if no descriptor is ready, on the monotonic clock. UINT64_MAX for
	 * never. */
	uint64_t (*deadline_ns)(const void *self);

	/* Pushes records to the queue. Counts whose time does not matter may go straight to the
	 * engine. It may be called at any time, also with nothing to do. */
	struct op_error *(*drain)(void *self, struct op_order *order, enum op_drain why);

	/* For a source that depends on the others' records. Sees them in order of time: a sample if
	 * the engine has kept it, and any other record before the engine applies it. */
	struct op_error *(*observe)(void *self, const struct op_record *record);

	void (*free)(void *self);
};

struct op_source {
	const struct op_source_type *type;
	void *self;
};

/* The sources of one recording, and the queue that merges their records. All zeroes is empty. */
struct op_sources {
	struct op_engine *engine; /* borrowed: set it before the first call that needs it */
	struct op_order order;
	OP_VEC(struct op_source) list;
	bool observed; /* whether to call `observe`; adding a source that has it sets this */
};

/* Frees the sources, the last first. Call it before the engine is freed. */
void op_sources_release(struct op_sources *sources);

/* Takes over `self`, even on failure. */
OP_MUST_CHECK struct op_error *op_sources_add(struct op_sources *sources,
					      const struct op_source_type *type, void *self);

/* Has each source register its new events, in the order in which the sources were added. */
OP_MUST_CHECK struct op_error *op_sources_add_events(struct op_sources *sources);

/* The earliest of the deadlines. */
uint64_t op_sources_deadline_ns(const struct op_sources *sources);

/* Registers new events, and then drains each source once. */
OP_MUST_CHECK struct op_error *op_sources_drain(struct op_sources *sources, enum op_drain why);

/* An op_record_fn, for op_order_deliver() and the shortcut: gives the record to the engine and to
 * the sources that observe. */
OP_MUST_CHECK struct op_error *op_sources_consume(void *sources, const struct op_record *record);
