#include "libop/store/format/fragment.h"

#include <errno.h>

#include "libop/store/format/rows.h"

static struct op_error *with_errnum(struct op_error *err, int errnum)
{
	if (!err->errnum)
		err->errnum = errnum;
	return err;
}

struct op_error *op_format_malformed(void)
{
	return with_errnum(
		op_error_suggest(op_error_new("it is malformed, though its checksum is right"),
				 "it was not written by oprofile: remove it, and the rest of the "
				 "session can be read"),
		EBADMSG);
}

struct op_error *op_format_too_new(void)
{
	return with_errnum(
		op_error_suggest(op_error_new("it was written by a newer version of oprofile"),
				 "use that version, or move the session out of the way"),
		ENOTSUP);
}

void op_fragment_release(struct op_fragment *fragment)
{
	for (size_t i = 0; i < OP_CHUNK_TYPES; i++)
		op_vec_release(&fragment->rows[i]);
	op_buffer_release(&fragment->texts);
	op_vec_release(&fragment->packed);
	op_vec_release(&fragment->timeline);
	op_vec_release(&fragment->spans);
	op_vec_release(&fragment->contexts);
}

struct op_error *op_fragment_end_row(struct op_fragment *fragment, const struct op_cursor *row)
{
	fragment->extended |= row->left != 0;
	return row->failed ? op_format_malformed() : NULL;
}

/* A chunk or a row, which starts with its size. */
static struct op_cursor take_sized(struct op_cursor *in)
{
	return op_cursor_split(in, op_cursor_varint(in));
}

static struct op_error *index_table(struct op_fragment *fragment, enum op_chunk type,
				    struct op_cursor chunk)
{
	const size_t most = type == OP_CHUNK_EVENTS ? OP_MOST_EVENTS : OP_MOST_ROWS;
	/* Counted first, since the index of a row may be many times its size. */
	size_t count = fragment->rows[type].count;
	for (struct op_cursor rest = chunk; rest.left;)
		if (!take_sized(&rest).left || ++count > most)
			return op_format_malformed();
	while (chunk.left)
		OP_TRY(op_vec_push(&fragment->rows[type], take_sized(&chunk)));
	return NULL;
}

static struct op_error *index_packed(struct op_fragment *fragment, enum op_chunk type,
				     struct op_cursor chunk)
{
	struct op_packed_chunk packed = { .type = type, .context = OP_NONE, .image = OP_NONE };
	if (type != OP_CHUNK_SYMBOLS && type != OP_CHUNK_CONTENTS)
		packed.context =
			(uint32_t)op_get_below(&chunk, fragment->rows[OP_CHUNK_CONTEXTS].count);
	if (type != OP_CHUNK_STACKS)
		packed.image =
			(uint32_t)op_get_below(&chunk, fragment->rows[OP_CHUNK_IMAGES].count);
	packed.rest = chunk;
	return chunk.failed ? op_format_malformed() : op_vec_push(&fragment->packed, packed);
}

static struct op_error *read_bases(struct op_fragment *fragment, struct op_cursor in)
{
	fragment->base_period = op_cursor_varint(&in);
	fragment->base_offset = (uint64_t)op_cursor_signed_varint(&in);
	return op_fragment_end_row(fragment, &in);
}

static struct op_error *index_chunk(struct op_fragment *fragment, struct op_cursor *in)
{
	const uint64_t tag = op_cursor_varint(in);
	const struct op_cursor chunk = take_sized(in);
	const uint64_t type = tag / 2;
	if (in->failed || (type == OP_CHUNK_FRAMES && fragment->frames.at) ||
	    (type == OP_CHUNK_TRACKS && fragment->tracks.at))
		return op_format_malformed();
	if (type <= OP_CHUNK_PARTS || type == OP_CHUNK_TEXTS || type == OP_CHUNK_TIMELINE_FILES)
		return index_table(fragment, (enum op_chunk)type, chunk);
	if (type == OP_CHUNK_BASES)
		return read_bases(fragment, chunk);
	if (type == OP_CHUNK_FRAMES)
		fragment->frames = chunk;
	else if (type <= OP_CHUNK_CONTENTS)
		return index_packed(fragment, (enum op_chunk)type, chunk);
	else if (type == OP_CHUNK_TRACKS)
		fragment->tracks = chunk;
	else if (type <= OP_CHUNK_WAITS)
		return op_vec_push(
			&fragment->timeline,
			(struct op_packed_chunk){ (enum op_chunk)type, OP_NONE, OP_NONE, chunk });
	else if (tag % 2)
		return op_format_too_new();
	else if (type != OP_CHUNK_PADDING)
		fragment->extended = true;
	return NULL;
}

static struct op_error *read_spans(struct op_fragment *fragment)
{
	OP_VEC_EACH(row, &fragment->rows[OP_CHUNK_RECORDINGS])
		if (row->left < sizeof(struct op_uuid)) /* which op_fragment_range() reads */
			return op_format_malformed();
	OP_VEC_EACH(row, &fragment->rows[OP_CHUNK_SPANS]) {
		struct op_cursor in = *row;
		const struct op_span span =
			op_get_span(&in, fragment->rows[OP_CHUNK_RECORDINGS].count);
		OP_TRY(op_fragment_end_row(fragment, &in));
		OP_TRY(op_vec_push(&fragment->spans, span));
	}
	return NULL;
}

/* Returns how many labels it has. */
static size_t get_context(const struct op_fragment *fragment, struct op_cursor *in,
			  struct op_context *out, struct op_label labels[OP_MOST_LABELS])
{
	out->span = (uint32_t)op_get_below(in, fragment->spans.count);
	out->event = (uint32_t)op_get_below(in, fragment->rows[OP_CHUNK_EVENTS].count);
	out->application = op_get_optional(in, fragment->rows[OP_CHUNK_IMAGES].count);
	return op_get_labels(in, fragment->version, fragment->rows[OP_CHUNK_TEXTS].items,
			     fragment->rows[OP_CHUNK_TEXTS].count, labels);
}

static struct op_error *read_texts(struct op_fragment *fragment)
{
	if (fragment->texts.failed)
		op_buffer_release(&fragment->texts);
	op_buffer_truncate(&fragment->texts, 0);
	size_t length = 0;
	OP_VEC_EACH(row, &fragment->rows[OP_CHUNK_TEXTS]) {
		length = op_get_label_text(row, length, &fragment->texts);
		OP_TRY(op_fragment_end_row(fragment, row));
		row->left = length + 1;
	}
	OP_TRY(op_buffer_check(&fragment->texts));
	const uint8_t *at = fragment->texts.bytes;
	OP_VEC_EACH(row, &fragment->rows[OP_CHUNK_TEXTS]) {
		row->at = at;
		at += row->left;
	}
	return NULL;
}

static struct op_error *read_contexts(struct op_fragment *fragment)
{
	OP_VEC_EACH(row, &fragment->rows[OP_CHUNK_CONTEXTS]) {
		struct op_cursor in = *row;
		struct op_context context = { 0 };
		struct op_label labels[OP_MOST_LABELS];
		get_context(fragment, &in, &context, labels);
		OP_TRY(op_fragment_end_row(fragment, &in));
		OP_TRY(op_vec_push(&fragment->contexts, context));
	}
	return NULL;
}

struct op_error *op_fragment_open(struct op_fragment *fragment, const uint8_t *bytes, size_t size)
{
	for (size_t i = 0; i < OP_CHUNK_TYPES; i++)
		fragment->rows[i].count = 0;
	fragment->packed.count = fragment->spans.count = fragment->contexts.count = 0;
	fragment->timeline.count = 0;
	fragment->frames = fragment->tracks = (struct op_cursor){ 0 };
	fragment->base_period = fragment->base_offset = 0;
	fragment->extended = false;

	struct op_cursor in = op_cursor_over(bytes, size, false);
	op_cursor_take(&in, OP_FORMAT_MAGIC_BYTES);
	const uint32_t version = op_cursor_u32(&in);
	struct op_cursor chunks = op_cursor_split(&in, op_cursor_u32(&in));
	if (in.failed || !version)
		return op_format_malformed();
	if (version > OP_FORMAT_VERSION)
		return op_format_too_new();
	fragment->version = version;
	while (chunks.left)
		OP_TRY(index_chunk(fragment, &chunks));
	OP_TRY(read_spans(fragment));
	OP_TRY(read_texts(fragment));
	return read_contexts(fragment);
}

struct op_flush_range op_fragment_range(const struct op_fragment *fragment, size_t position)
{
	const struct op_span *span = &fragment->spans.items[position];
	struct op_flush_range range = { .first = span->first_sequence,
					.last = span->last_sequence };
	memcpy(&range.uuid, fragment->rows[OP_CHUNK_RECORDINGS].items[span->recording].at,
	       sizeof range.uuid);
	return range;
}

struct op_error *op_fragment_add_span(struct op_fragment *fragment, size_t position,
				      struct op_session *into, uint32_t *id)
{
	struct op_span span = fragment->spans.items[position];
	struct op_cursor in = fragment->rows[OP_CHUNK_RECORDINGS].items[span.recording];
	OP_LOCAL(op_recording) recording = { 0 };
	OP_TRY(op_get_recording(&in, &recording));
	OP_TRY(op_fragment_end_row(fragment, &in));
	OP_TRY(op_session_add_recording(into, &recording, &span.recording));
	return op_session_add_span(into, &span, id);
}

struct op_error *op_fragment_add_spans(struct op_fragment *fragment, struct op_session *into,
				       struct op_ids *ids)
{
	OP_TRY(op_ids_reset(ids, fragment->spans.count));
	for (size_t i = 0; i < ids->count; i++)
		OP_TRY(op_fragment_add_span(fragment, i, into, &ids->items[i]));
	return NULL;
}

struct op_error *op_fragment_add_labels(const struct op_fragment *fragment, size_t position,
					struct op_labels *into, uint32_t *set)
{
	struct op_cursor in = fragment->rows[OP_CHUNK_CONTEXTS].items[position];
	struct op_label labels[OP_MOST_LABELS];
	const size_t count = get_context(fragment, &in, &(struct op_context){ 0 }, labels);
	*set = OP_NO_LABELS;
	for (size_t i = 0; i < count; i++)
		OP_TRY(op_labels_add(into, set, labels[i]));
	return NULL;
}

struct op_error *op_fragment_add_event(struct op_fragment *fragment, size_t position,
				       struct op_session *into, uint32_t *id)
{
	struct op_cursor in = fragment->rows[OP_CHUNK_EVENTS].items[position];
	struct op_event event;
	op_get_event(&in, fragment->version, &event);
	OP_TRY(op_fragment_end_row(fragment, &in));
	if (event.sampling > OP_SAMPLING_WAITS || event.unit > OP_UNIT_INSTRUCTIONS ||
	    event.weight > OP_WEIGHT_PERIOD || event.skid > OP_SKID_NONE)
		return op_format_too_new();
	OP_TRY(op_session_add_event(into, &event, id));
	if (into->events.count > OP_MOST_EVENTS)
		return op_error_new("a session cannot hold more than %d events", OP_MOST_EVENTS);
	return NULL;
}

struct op_error *op_fragment_add_ledger(struct op_fragment *fragment, const struct op_ids *spans,
					struct op_session *into)
{
	OP_LOCAL(op_ids) events = { 0 };
	OP_TRY(op_ids_reset(&events, fragment->rows[OP_CHUNK_EVENTS].count));
	for (size_t i = 0; i < events.count; i++)
		OP_TRY(op_fragment_add_event(fragment, i, into, &events.items[i]));

	OP_VEC_EACH(stored, &fragment->rows[OP_CHUNK_LEDGER]) {
		struct op_cursor in = *stored;
		const size_t span = (size_t)op_get_below(&in, spans->count);
		const uint32_t event = op_get_optional(&in, events.count);
		struct op_ledger_row row = { .key.item = op_get_u32(&in) };
		row.value = op_cursor_varint(&in);
		OP_TRY(op_fragment_end_row(fragment, &in));
		row.key.span = spans->items[span];
		row.key.event = event == OP_NONE ? event : events.items[event];
		if (row.key.span != OP_NONE)
			OP_TRY(op_session_add_to_ledger(into, &row));
	}
	return NULL;
}

struct op_error *op_fragment_get_image(struct op_fragment *fragment, size_t position,
				       struct op_image *out)
{
	struct op_cursor in = fragment->rows[OP_CHUNK_IMAGES].items[position];
	OP_TRY(op_get_image(&in, out));
	if (out->kind > OP_IMAGE_ANON) /* whose other fields may differ too */
		return op_format_too_new();
	return op_fragment_end_row(fragment, &in);
}
