/* Writes the framing of the stored format: fragments, chunks and rows. Call a begin function,
 * append the contents to the buffer, and call the end function, which fills in the size. A lack of
 * memory is remembered in the buffer, and reported by op_put_fragment_end(). */
#pragma once

#include "libop/base/buffer.h"
#include "libop/store/format/format.h"

/* Each of these returns the `start` to pass to its end function. */
size_t op_put_fragment_begin(struct op_buffer *out);
size_t op_put_chunk_begin(struct op_buffer *out, enum op_chunk type);

/* Ends a chunk, or a row: a row's `start` is the size that the buffer had before it. */
void op_put_end(struct op_buffer *out, size_t start);
OP_MUST_CHECK struct op_error *op_put_fragment_end(struct op_buffer *out, size_t start);

/* Makes a buffer that holds one whole fragment longer by `bytes`, which is below 16384. Does
 * nothing if a chunk cannot have just that size. */
OP_MUST_CHECK struct op_error *op_pad_fragment(struct op_buffer *fragment, size_t bytes);

/* NULL is stored as "". */
void op_put_text(struct op_buffer *out, const char *text);

/* A number that may be OP_NONE. */
void op_put_optional(struct op_buffer *out, uint32_t value);
