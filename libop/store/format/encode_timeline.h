/* The part of encode.c that writes a timeline.
 *
 * Most entries and waits are of a few threads. So a fragment has a table of tracks, each a thread
 * in a context, and a row names its track in one byte. A track serves every span of the fragment.
 * All zeroes is an empty encoder. */
#pragma once

#include "libop/model/merge.h"
#include "libop/store/format/chunks.h"

struct op_timeline_encoder {
	const struct op_session *body;
	OP_TABLE(struct op_encoded_track {
		struct op_track_key {
			struct op_context context; /* with span 0 */
			struct op_thread_id thread;
			uint32_t stack; /* 0 for none, or enum op_stack_end plus one */
		} key;
		uint32_t context; /* one of those that it stands for */
		uint32_t rows;
		struct op_tally tally;
	}) tracks; /* the busiest first */
};

/* Finds the tracks, and refuses a timeline that could not be read back. */
OP_MUST_CHECK struct op_error *op_timeline_encoder_begin(struct op_timeline_encoder *encoder,
							 const struct op_session *body);
void op_timeline_encoder_release(struct op_timeline_encoder *encoder);

/* By id, the position of each row in the fragment. */
struct op_positions {
	const struct op_ids *spans, *contexts, *frames;
};

OP_MUST_CHECK struct op_error *op_timeline_encode(const struct op_timeline_encoder *encoder,
						  const struct op_positions *positions,
						  struct op_buffer *out);
