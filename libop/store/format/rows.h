/* Writes and reads the fields of one recording, span, event, set of labels or image. Each writer is
 * beside its reader.
 *
 * A reader reports malformed input by failing its cursor, so the only error that it returns is a
 * lack of memory. It does not check enumerators, which may be those of a later release. */
#pragma once

#include "libop/base/cursor.h"
#include "libop/model/session.h"

/* A number below `limit`; otherwise 0, and the cursor fails. */
uint64_t op_get_below(struct op_cursor *in, uint64_t limit);
uint32_t op_get_u32(struct op_cursor *in);
uint32_t op_get_optional(struct op_cursor *in, uint64_t limit);

/* `usual_period` is what the reader will assume for each sample. */
void op_put_tally(struct op_buffer *out, struct op_tally tally, uint64_t usual_period);

static inline struct op_tally op_get_tally(struct op_cursor *in, uint64_t usual_period)
{
	const uint64_t word = op_cursor_varint(in);
	const uint64_t excess = word & 1 ? (uint64_t)op_cursor_signed_varint(in) : 0;
	return (struct op_tally){ word >> 1, (word >> 1) * usual_period + excess };
}

/* How many steps an interval's entries may be in, or 0 if it cannot be stored. A step that begins
 * at the very end counts. */
uint32_t op_stored_steps(const struct op_interval *interval);

void op_put_recording(struct op_buffer *out, const struct op_recording *recording);
OP_MUST_CHECK struct op_error *op_get_recording(struct op_cursor *in, struct op_recording *out);

void op_put_span(struct op_buffer *out, const struct op_span *span);
struct op_span op_get_span(struct op_cursor *in, size_t recordings);

void op_put_event(struct op_buffer *out, const struct op_event *event);
void op_get_event(struct op_cursor *in, uint32_t version, struct op_event *out);

/* A row of the table of texts, without the start and end that it shares with the text before it.
 * Reading appends the whole text and a NUL to `texts`, which ends with the one before, and returns
 * its length. */
void op_put_label_text(struct op_buffer *out, const char *text, const char *before);
size_t op_get_label_text(struct op_cursor *in, size_t before_length, struct op_buffer *texts);

/* The labels of a context, in the order of their keys. Texts are stored in a table of their own, so
 * here the `number` of a text is its position in that. Reading returns how many labels there are.
 */
void op_put_labels(struct op_buffer *out, const struct op_label *list, size_t count);
size_t op_get_labels(struct op_cursor *in, uint32_t version, const struct op_cursor *texts,
		     size_t text_count, struct op_label out[OP_MOST_LABELS]);

/* Without symbols and contents. */
void op_put_image(struct op_buffer *out, const struct op_image *image);
OP_MUST_CHECK struct op_error *op_get_image(struct op_cursor *in, struct op_image *out);
