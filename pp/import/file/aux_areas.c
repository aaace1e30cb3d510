#include "pp/import/file/aux_areas.h"

#include "libop/base/file.h"

enum {
	FLAG_TRUNCATED = 0x01,
	FLAG_OVERWRITE = 0x02,
	FLAG_UNFORMATTED = 0x100,

	FRAME_BYTES = 16,
	MOST_PADDING = 7,
	READ_BYTES = 64 << 10,
	MOST_WAITING = 1 << 16
};

void op_areas_release(struct op_areas *areas)
{
	OP_VEC_EACH(area, &areas->table)
		op_vec_release(&area->pieces);
	op_table_release(&areas->table);
	op_vec_release(&areas->waiting);
	op_buffer_release(&areas->bytes);
	op_fclose_scoped(&areas->spool.file);
}

static struct op_area_key key_of(uint32_t cpu, uint32_t tid)
{
	return cpu == UINT32_MAX ? (struct op_area_key){ true, tid }
				 : (struct op_area_key){ false, cpu };
}

/* Sets where the piece's trace can be read later, and its size there. */
static struct op_error *place_piece(struct op_areas *areas, struct op_aux_piece *piece)
{
	struct op_input *input = areas->input;
	const uint64_t start = input->position;
	bool compressed;
	OP_TRY(op_spool_is_compressed(input, piece->size, &compressed));
	piece->spooled = compressed || !input->seekable;
	piece->position = piece->spooled ? areas->spool.size : start;
	if (piece->spooled) {
		OP_TRY(op_spool_add(&areas->spool, input, piece->size, compressed));
		piece->size = areas->spool.size - piece->position;
	} else {
		piece->size = OP_MIN(piece->size, input->size - OP_MIN(start, input->size));
	}
	const uint64_t stored = piece->spooled ? input->position - start : piece->size;
	areas->stored_bytes += stored;
	input->undecoded += stored;
	return NULL;
}

/* A piece is padded to 8 bytes, and a snapshot may repeat the end of the one before it. */
static void trim_overlap(struct op_area *area, struct op_aux_piece *piece)
{
	const uint64_t overlap = area->saved_end - OP_MIN(piece->offset, area->saved_end);
	if (overlap > MOST_PADDING) {
		const uint64_t repeated = OP_MIN(overlap, piece->size);
		piece->offset += repeated;
		piece->position += repeated;
		piece->size -= repeated;
	} else if (area->pieces.count) {
		struct op_aux_piece *last = &area->pieces.items[area->pieces.count - 1];
		last->size -= OP_MIN(overlap, last->size);
	}
}

struct op_error *op_areas_add_piece(struct op_areas *areas, struct op_cursor body)
{
	struct op_aux_piece piece = { .size = op_cursor_u64(&body) };
	piece.offset = op_cursor_u64(&body);
	op_cursor_take(&body, sizeof(uint64_t) + sizeof(uint32_t)); /* a reference, and an index */
	const uint32_t tid = op_cursor_u32(&body);
	const struct op_area_key key = key_of(op_cursor_u32(&body), tid);
	if (body.failed)
		return op_input_damaged(areas->input);
	OP_TRY(place_piece(areas, &piece));
	if (piece.size > UINT64_MAX - piece.offset)
		return op_input_damaged(areas->input);

	struct op_area *area = op_table_put(&areas->table, &key);
	if (!area)
		return op_error_no_memory();
	trim_overlap(area, &piece);
	if (!piece.size)
		return NULL;
	area->saved_end = piece.offset + piece.size;
	areas->has_new_pieces = true;
	areas->piece_count++;
	areas->saved_bytes += piece.size;
	return op_vec_push(&area->pieces, piece);
}

static struct op_error *hand_over(struct op_areas *areas, const struct op_aux_chunk *chunk)
{
	struct op_buffer *bytes = &areas->bytes;
	const size_t size = bytes->size;
	op_buffer_append(bytes, (const uint8_t[FRAME_BYTES]){ 0 }, FRAME_BYTES);
	OP_TRY(op_buffer_check(bytes));
	OP_TRY(areas->read(areas->argument, chunk, bytes->bytes, size));
	op_buffer_truncate(bytes, 0);
	areas->read_bytes += size;
	const double left = 1 - (double)areas->read_bytes / (double)areas->saved_bytes;
	areas->input->undecoded = (uint64_t)(OP_MAX(left, 0) * (double)areas->stored_bytes);
	op_input_show_progress(areas->input);
	return NULL;
}

static struct op_error *end_run(struct op_areas *areas, const struct op_aux_chunk *chunk)
{
	if (areas->bytes.size)
		OP_TRY(hand_over(areas, chunk));
	return areas->read(areas->argument, chunk, NULL, 0);
}

static struct op_error *load(struct op_areas *areas, const struct op_aux_chunk *chunk,
			     const struct op_aux_piece *piece, uint64_t offset, uint64_t size)
{
	const int fd = piece->spooled ? fileno(areas->spool.file) : areas->input->fd;
	uint64_t position = piece->position + (offset - piece->offset);
	while (size) {
		const size_t part = (size_t)OP_MIN(size, READ_BYTES - areas->bytes.size);
		uint8_t *room = op_buffer_extend(&areas->bytes, part);
		if (!room)
			return op_error_no_memory();
		OP_TRY(op_file_pread(fd, "its trace", position, room, part));
		position += part;
		size -= part;
		if (areas->bytes.size == READ_BYTES)
			OP_TRY(hand_over(areas, chunk));
	}
	return NULL;
}

static void drop_pieces(struct op_areas *areas, struct op_area *area, uint64_t end)
{
	for (; area->pieces_done < area->pieces.count; area->pieces_done++) {
		const struct op_aux_piece *piece = &area->pieces.items[area->pieces_done];
		if (piece->offset + piece->size > end)
			break;
		if (piece->spooled)
			op_spool_forget(&areas->spool, piece->position, piece->size);
	}
	if (area->pieces_done > area->pieces.count / 2) {
		op_vec_splice(&area->pieces, 0, area->pieces_done, 0);
		area->pieces_done = 0;
	}
}

static struct op_error *read_chunk(struct op_areas *areas, struct op_area *area,
				   const struct op_aux_chunk *chunk)
{
	const uint64_t end = chunk->offset + chunk->size;
	uint64_t at = chunk->offset;
	uint64_t found = 0;
	for (size_t i = area ? area->pieces_done : 0; area && i < area->pieces.count; i++) {
		const struct op_aux_piece *piece = &area->pieces.items[i];
		if (piece->offset >= end)
			break;
		if (piece->offset > at) {
			OP_TRY(end_run(areas, chunk));
			const uint64_t to_frame = (chunk->offset - piece->offset) % FRAME_BYTES;
			at = piece->offset + OP_MIN(to_frame, piece->size);
		}
		const uint64_t stop = OP_MIN(end, piece->offset + piece->size);
		if (stop <= at)
			continue;
		OP_TRY(load(areas, chunk, piece, at, stop - at));
		found += stop - at;
		at = stop;
	}
	if (!chunk->may_be_gone)
		areas->absent_bytes += chunk->size - found;
	if (area)
		drop_pieces(areas, area, end);
	return end_run(areas, chunk);
}

/* A thread's chunks may say which CPU they ran on. */
static struct op_area *area_of(const struct op_areas *areas, const struct op_aux_chunk *chunk)
{
	const struct op_area_key thread = key_of(UINT32_MAX, chunk->tid);
	const struct op_area_key cpu = key_of(chunk->cpu, chunk->tid);
	struct op_area *area = op_table_find(&areas->table, &thread);
	return area ? area : op_table_find(&areas->table, &cpu);
}

/* Tries the waiting chunks from `first` on. Those before `overdue` wait no longer. */
static struct op_error *read_waiting(struct op_areas *areas, size_t first, size_t overdue)
{
	size_t kept = first;
	for (size_t i = first; i < areas->waiting.count; i++) {
		struct op_aux_chunk chunk = areas->waiting.items[i];
		struct op_area *area = area_of(areas, &chunk);
		chunk.of_one_thread = area && area->key.of_one_thread;
		chunk.carried = area ? &area->carried : NULL;
		if (i < overdue || (area && area->saved_end >= chunk.offset + chunk.size))
			OP_TRY(read_chunk(areas, area, &chunk));
		else
			areas->waiting.items[kept++] = chunk;
	}
	areas->waiting.count = kept;
	areas->has_new_pieces = false;
	return NULL;
}

struct op_error *op_areas_add_chunk(struct op_areas *areas, const struct op_record *record,
				    uint64_t moment)
{
	const struct op_aux_record *trace = &record->aux;
	areas->overruns += trace->flags & FLAG_TRUNCATED;

	/* Where the area is overwritten, the kernel gives the offset of a chunk's end. */
	const bool by_end = trace->flags & FLAG_OVERWRITE;
	const uint64_t size =
		OP_MIN(trace->size, by_end ? trace->offset : UINT64_MAX - trace->offset);
	if (!size)
		return NULL;
	const struct op_area_key key = key_of(trace->cpu, record->tid);
	struct op_area *area = op_table_put(&areas->table, &key);
	if (!area)
		return op_error_no_memory();
	OP_TRY(op_vec_push(&areas->waiting,
			   (struct op_aux_chunk){ .offset = trace->offset - (by_end ? size : 0),
						  .size = size,
						  .began = area->last_chunk_ended,
						  .cpu = trace->cpu,
						  .tid = record->tid,
						  .framed = !(trace->flags & FLAG_UNFORMATTED),
						  .may_be_gone = by_end }));
	area->last_chunk_ended = moment;
	if (areas->waiting.count >= MOST_WAITING)
		return read_waiting(areas, 0, MOST_WAITING / 2);
	return read_waiting(areas, areas->has_new_pieces ? 0 : areas->waiting.count - 1, 0);
}

struct op_error *op_areas_finish(struct op_areas *areas)
{
	return read_waiting(areas, 0, SIZE_MAX);
}

uint64_t op_areas_unclaimed_bytes(const struct op_areas *areas)
{
	const uint64_t explained = areas->read_bytes + areas->piece_count * (FRAME_BYTES - 1);
	return areas->saved_bytes > explained ? areas->saved_bytes - areas->read_bytes : 0;
}
