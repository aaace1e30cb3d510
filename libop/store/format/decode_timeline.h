/* Reads the timeline of an open fragment into a session, which may be in two parts as in decode.h.
 * Rows are appended as they are stored, and not settled. */
#pragma once

#include "libop/store/format/fragment.h"

/* Each of these includes the one before. */
enum op_timeline_part {
	OP_TIMELINE_NONE,
	OP_TIMELINE_OUTLINE, /* marks and intervals */
	OP_TIMELINE_TOTALS,  /* an entry for each context of a step, with no leaf or thread */
	OP_TIMELINE_SAMPLES, /* the entries as they are */
};

/* From the first instant to the last. */
struct op_time_range {
	uint64_t start_ns;
	uint64_t end_ns;
};

struct op_timeline_request {
	struct op_session *head; /* gets the events */
	struct op_session *body;
	enum op_timeline_part part;
	bool waits;

	/* Gives the id in the head for the span at that position, or OP_NONE to leave rows out. It
	 * is asked for each interval, for each wait and run of waits, and with no `time` for each
	 * mark. */
	struct op_error *(*find_span)(void *argument, uint32_t position,
				      const struct op_time_range *time, uint32_t *span);
	void *argument;
};

OP_MUST_CHECK struct op_error *op_decode_timeline(struct op_fragment *fragment,
						  const struct op_timeline_request *request);

struct op_timeline_size {
	uint32_t bytes;      /* of the intervals, marks and waits, without the tables */
	uint32_t fine_bytes; /* of those, of waits and of ordinary steps under a second */
	bool is_marked;      /* any interval is */
};

OP_MUST_CHECK struct op_error *op_timeline_measure(const struct op_fragment *fragment,
						   struct op_timeline_size *out);
