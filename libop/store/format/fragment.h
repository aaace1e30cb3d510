/* Opens one fragment for reading, and copies rows of its tables into a session. It borrows the
 * bytes, and checks all of them.
 *
 * Opening only finds the rows and reads the small tables, so it is cheap to take one image out of a
 * large fragment. All zeroes is a closed fragment, and one struct can be opened many times. */
#pragma once

#include "libop/base/cursor.h"
#include "libop/model/flush_ranges.h"
#include "libop/model/merge.h"
#include "libop/store/format/format.h"

struct op_fragment {
	uint32_t version;
	OP_VEC(struct op_cursor) rows[OP_CHUNK_TYPES]; /* of the chunks that are tables */
	struct op_buffer texts; /* whole, one after another; their rows point here */
	struct op_cursor frames;
	uint64_t base_period, base_offset; /* see OP_CHUNK_BASES */
	OP_VEC(struct op_packed_chunk {
		enum op_chunk type;
		uint32_t context; /* OP_NONE where the type has none */
		uint32_t image;
		struct op_cursor rest;
	}) packed;
	struct op_cursor tracks;
	OP_VEC(struct op_packed_chunk) timeline; /* intervals, marks and waits */

	/* These refer to each other by position in the fragment. */
	OP_VEC(struct op_span) spans;
	OP_VEC(struct op_context) contexts; /* without their labels */

	/* Chunks or fields of a later release were skipped, so a rewritten copy would lack them.
	 * Reading more rows may set it. */
	bool extended;
};

/* `bytes` run from the magic to the checksum, which the caller has checked. A format that is too
 * new gives ENOTSUP, and a malformed fragment EBADMSG. */
OP_MUST_CHECK struct op_error *op_fragment_open(struct op_fragment *fragment, const uint8_t *bytes,
						size_t size);
void op_fragment_release(struct op_fragment *fragment);

/* To be called with a row's cursor once its fields are read. */
OP_MUST_CHECK struct op_error *op_fragment_end_row(struct op_fragment *fragment,
						   const struct op_cursor *row);

/* Each of these adds one row to a session, and gives its id there. A span brings its recording. */
OP_MUST_CHECK struct op_error *op_fragment_add_span(struct op_fragment *fragment, size_t position,
						    struct op_session *into, uint32_t *id);
OP_MUST_CHECK struct op_error *op_fragment_add_event(struct op_fragment *fragment, size_t position,
						     struct op_session *into, uint32_t *id);

/* The flushes of the span at that position. */
struct op_flush_range op_fragment_range(const struct op_fragment *fragment, size_t position);

/* Adds every span, and sets `ids` to theirs. */
OP_MUST_CHECK struct op_error *op_fragment_add_spans(struct op_fragment *fragment,
						     struct op_session *into, struct op_ids *ids);

/* Interns the labels of the context at that position. */
OP_MUST_CHECK struct op_error *op_fragment_add_labels(const struct op_fragment *fragment,
						      size_t position, struct op_labels *into,
						      uint32_t *set);

/* Adds all the events, and the ledger of each span whose id in `spans` is not OP_NONE. */
OP_MUST_CHECK struct op_error *op_fragment_add_ledger(struct op_fragment *fragment,
						      const struct op_ids *spans,
						      struct op_session *into);

/* Without symbols and contents. */
OP_MUST_CHECK struct op_error *op_fragment_get_image(struct op_fragment *fragment, size_t position,
						     struct op_image *out);

struct op_error *op_format_malformed(void);
struct op_error *op_format_too_new(void);
