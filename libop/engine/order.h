/* A queue that puts records from several rings in order of time. That is needed because a
 * mapping is announced on the CPU that made it, so another CPU's samples can be read before it.
 *
 * The caller reads every ring in passes, and pushes what it finds. Whatever caused a record was
 * written before it, so after the next pass everything up to the latest time of this one can be
 * delivered. Ties keep their order of arrival. All zeroes is an empty queue; one that has
 * reached its working size allocates nothing.
 *
 * Most samples need no ordering, since no record of another kind is pending for their
 * process. A caller that can look ahead in its rings may open a shortcut, by which those are
 * never copied. */
#pragma once

#include "libop/base/buffer.h"
#include "libop/base/vec.h"
#include "libop/perf/record.h"

struct op_queued {
	uint64_t time_ns;
	size_t at; /* in `records` */
};

struct op_shortcut {
	op_record_fn *consume; /* NULL while it is closed */
	void *argument;
};

struct op_order {
	uint64_t latest_ns; /* of all that was ever pushed */
	struct op_buffer records;
	OP_VEC(struct op_queued) queue;
	OP_VEC(struct op_queued) spare;
	size_t tracking_count; /* queued records other than samples */

	/* The caller sets this. While it is open, every record that is not a sample must have been
	 * pushed or expected before any sample that was written after it is pushed. */
	struct op_shortcut shortcut;
	uint32_t pending[128];   /* a bit for each pid with such a record, modulo their number */
	bool all_pending;        /* there is one that may affect any process, */
	uint64_t all_pending_ns; /* and none is earlier than this */
};

void op_order_release(struct op_order *order);

/* Keeps the samples that this record could affect out of the shortcut, until the next delivery.
 * NULL stands for records that may have been lost. */
void op_order_expect(struct op_order *order, const struct op_record *record);

/* The same for records that may have been lost, none of them earlier than this. */
void op_order_expect_anything(struct op_order *order, uint64_t from_ns);

/* Copies the record and what it points to, unless it takes the shortcut. */
OP_MUST_CHECK struct op_error *op_order_push(struct op_order *order,
					     const struct op_record *record);

/* Hands over, and forgets, every record no newer than limit_ns. Samples with no other record
 * between them may come in any order. Stops at the first error; that record is gone. */
OP_MUST_CHECK struct op_error *op_order_deliver(struct op_order *order, uint64_t limit_ns,
						op_record_fn *consume, void *argument);
