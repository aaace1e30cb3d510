#include "libop/store/format/flush.h"

#include <errno.h>

#include "libop/store/format/decode.h"
#include "libop/store/format/decode_timeline.h"
#include "libop/store/format/encode.h"

/* A fragment that cannot be read would stop every later report and checkpoint. */
static struct op_error *check_readable(const struct op_buffer *bytes)
{
	OP_LOCAL(op_fragment) fragment = { 0 };
	OP_LOCAL(op_session) head = { 0 };
	OP_TRY(op_fragment_open(&fragment, bytes->bytes, bytes->size));
	for (size_t i = 0; i < fragment.rows[OP_CHUNK_EVENTS].count; i++)
		OP_TRY(op_fragment_add_event(&fragment, i, &head, &(uint32_t){ 0 }));
	for (size_t i = 0; i < fragment.rows[OP_CHUNK_IMAGES].count; i++) {
		OP_LOCAL(op_image) image = { 0 };
		OP_TRY(op_fragment_get_image(&fragment, i, &image));
	}
	return NULL;
}

struct op_error *op_flush_encode(const struct op_session *flush, const struct op_offset_set *held,
				 struct op_buffer *out)
{
	OP_TRY(op_encode(&(struct op_encode_request){ flush, flush, true, held }, out));
	OP_SCOPED(op_error) err = check_readable(out);
	if (err && err->errnum == EBADMSG)
		return op_error_new(
			"a span, event or image is beyond the limits of the session format");
	return OP_MOVE(err);
}

struct op_error *op_flush_pack(const struct op_session *flush, struct op_buffer *out)
{
	return op_flush_encode(flush, NULL, out);
}

static struct op_error *find_span(void *spans, uint32_t position, const struct op_time_range *time,
				  uint32_t *span)
{
	(void)time;
	*span = ((const struct op_ids *)spans)->items[position];
	return NULL;
}

struct op_error *op_flush_unpack(const struct op_buffer *packed, struct op_session *flush)
{
	OP_LOCAL(op_fragment) fragment = { 0 };
	OP_LOCAL(op_ids) spans = { 0 };
	OP_LOCAL(op_session) counted = { 0 };
	OP_TRY(op_fragment_open(&fragment, packed->bytes, packed->size));
	OP_TRY(op_fragment_add_spans(&fragment, flush, &spans));
	OP_TRY(op_fragment_add_ledger(&fragment, &spans, flush));
	const struct op_decode_setting setting = { .head = flush,
						   .spans = &spans,
						   .counted = &counted };
	const struct op_decode_request everything = {
		.body = flush, .counts = true, .branches = true, .stacks = true
	};
	OP_TRY(op_decode(&fragment, &setting, &everything));
	return op_decode_timeline(&fragment,
				  &(struct op_timeline_request){ flush, flush, OP_TIMELINE_SAMPLES,
								 true, find_span, &spans });
}
