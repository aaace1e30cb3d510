/* Brings together the two halves of recorded trace. With PERF_RECORD_AUX the kernel announces
 * each *chunk* that it has written to an AUX area, with its time and thread. With
 * PERF_RECORD_AUXTRACE, perf saves *pieces* of the areas whenever it likes. Add both as they
 * come: a chunk's bytes go to the reader once its pieces are there. Only their positions are
 * kept in memory. */
#pragma once

#include "libop/base/table.h"
#include "libop/perf/record.h"
#include "pp/import/file/spool.h"

struct op_aux_chunk {
	uint64_t offset, size; /* in its area */
	uint64_t began;        /* a moment no later than its first instruction */
	uint32_t cpu;          /* UINT32_MAX if it is not known */
	uint32_t tid;          /* that ran last */
	bool of_one_thread;    /* perf record --per-thread */
	bool framed;           /* by a formatter, and so perhaps from several units */
	bool may_be_gone;      /* a snapshot saves only the newest */
	uint64_t *carried;     /* a word for the reader, which lasts as long as the area */
};

struct op_aux_piece {
	uint64_t offset, size; /* in its area */
	uint64_t position;     /* in the input, or in the spool */
	bool spooled;
};

struct op_area {
	struct op_area_key {
		uint32_t of_one_thread;
		uint32_t owner; /* that thread, or a CPU */
	} key;
	OP_VEC(struct op_aux_piece) pieces;
	size_t pieces_done;
	uint64_t saved_end;
	uint64_t last_chunk_ended;
	uint64_t carried;
};

struct op_areas {
	/* Set these three; the rest starts as zeroes. */
	struct op_input *input;
	/* The reader. A size of 0 marks a gap, or the end of a chunk. 16 zeroes follow the bytes.
	 */
	struct op_error *(*read)(void *argument, const struct op_aux_chunk *chunk,
				 const uint8_t *bytes, size_t size);
	void *argument;

	OP_TABLE(struct op_area) table;
	OP_VEC(struct op_aux_chunk) waiting; /* for their pieces */
	bool has_new_pieces;
	struct op_spool spool;
	struct op_buffer bytes;

	uint64_t piece_count, saved_bytes, read_bytes;
	uint64_t stored_bytes; /* that the saved ones took in the input */
	uint64_t absent_bytes; /* announced, and never saved */
	uint64_t overruns;     /* times that an area was full */
};

void op_areas_release(struct op_areas *areas);

/* `body` is of an AUXTRACE record, whose piece is next in the input. May consume the piece. */
OP_MUST_CHECK struct op_error *op_areas_add_piece(struct op_areas *areas, struct op_cursor body);

/* Hands the reader this chunk and earlier ones, as far as their pieces have come. A moment is a
 * number of records played, since those of a single thread have no times. */
OP_MUST_CHECK struct op_error *op_areas_add_chunk(struct op_areas *areas,
						  const struct op_record *record, uint64_t moment);

/* Hands it what there is of the rest. */
OP_MUST_CHECK struct op_error *op_areas_finish(struct op_areas *areas);

/* Saved bytes, other than padding, that no chunk has claimed. */
uint64_t op_areas_unclaimed_bytes(const struct op_areas *areas);
