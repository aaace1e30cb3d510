/* Reads a file or a pipe from front to back through a window of bounded size, and shows progress
 * on a terminal. Peek at the bytes that come next, and then advance over those that were used. */
#pragma once

#include "libop/base/buffer.h"
#include "libop/base/cursor.h"

struct op_input {
	const char *name; /* for messages */
	int fd;
	bool seekable;
	uint64_t size;             /* of a seekable file */
	uint64_t modified_wall_ns; /* of a seekable file; otherwise UINT64_MAX */
	uint64_t position;         /* of the next byte */
	uint64_t undecoded;        /* bytes of trace before that which are yet to be decoded */

	struct op_buffer window;
	size_t at, filled; /* in the window */
};

/* "-" is standard input. The input is released even after a failure. */
OP_MUST_CHECK struct op_error *op_input_open(struct op_input *input, const char *path);
void op_input_release(struct op_input *input);

/* If it is due. Reading does this by itself. */
void op_input_show_progress(const struct op_input *input);

/* The slow half of op_input_peek(). */
OP_MUST_CHECK struct op_error *op_input_fill(struct op_input *input, size_t size);

/* At least the next `size` bytes, or all that is left; on loan until the next call here. */
static inline OP_MUST_CHECK struct op_error *op_input_peek(struct op_input *input, size_t size,
							   bool big_endian, struct op_cursor *out)
{
	if (input->filled - input->at < size)
		OP_TRY(op_input_fill(input, size));
	*out = op_cursor_over(input->window.bytes + input->at, input->filled - input->at,
			      big_endian);
	return NULL;
}

/* Steps over bytes that were peeked at. */
static inline void op_input_advance(struct op_input *input, size_t size)
{
	input->at += size;
	input->position += size;
}

/* Goes to a position, which in a pipe lies ahead. Stops at the end if that comes first. */
OP_MUST_CHECK struct op_error *op_input_seek(struct op_input *input, uint64_t position);

/* The error for a record at the present position that makes no sense. */
struct op_error *op_input_damaged(const struct op_input *input);
