/* The fields of recordings, spans, events and images as they are stored: each writer beside its
 * reader. A reader leaves malformed input in its cursor, and returns only a lack of memory.
 * It gives enumerators as they are stored, even those of a later version. */
#pragma once

#include "libop/base/cursor.h"
#include "libop/model/session.h"

/* A number below `limit`; otherwise 0, and the cursor fails. */
uint64_t op_get_below(struct op_cursor *in, uint64_t limit);
uint32_t op_get_u32(struct op_cursor *in);
uint32_t op_get_optional(struct op_cursor *in, uint64_t limit);

void op_put_recording(struct op_buffer *out, const struct op_recording *recording);
OP_MUST_CHECK struct op_error *op_get_recording(struct op_cursor *in, struct op_recording *out);

void op_put_span(struct op_buffer *out, const struct op_span *span);
struct op_span op_get_span(struct op_cursor *in, size_t recordings);

void op_put_event(struct op_buffer *out, const struct op_event *event);
void op_get_event(struct op_cursor *in, struct op_event *out);

/* Without symbols and contents. */
void op_put_image(struct op_buffer *out, const struct op_image *image);
OP_MUST_CHECK struct op_error *op_get_image(struct op_cursor *in, struct op_image *out);
