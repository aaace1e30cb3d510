/* Any bytes, under any layout, decode without a fault, and what they point to can be read. */
#include <stdlib.h>

#include "libop/base/scope.h"
#include "libop/perf/decode.h"

static volatile uint64_t sink;

static void touch(struct op_cursor bytes)
{
	while (bytes.left)
		sink += op_cursor_u8(&bytes);
}

static void read_sample(const struct op_perf_layout *layout, const struct op_perf_decoded *decoded)
{
	const struct op_sample_record *sample = &decoded->record.sample;
	for (uint32_t i = 0; i < sample->chain_length; i++)
		sink += sample->chain[i];
	for (uint32_t i = 0; i < sample->branch_count; i++)
		sink += sample->branches[i].to;
	touch(decoded->user_regs);
	touch(decoded->user_stack);
	struct op_perf_reading reading;
	for (size_t i = 0;
	     op_perf_decode_reading(layout->read_format, decoded->counters, i, &reading); i++)
		sink += reading.value;
}

/* Whatever the short way accepts, the long way gives too. */
static void compare_ways(struct op_perf_layout layout, const struct op_perf_header *header,
			 struct op_cursor body, struct op_perf_scratch *scratch)
{
	layout.sample_type =
		(layout.sample_type & (OP_PERF_SAMPLE_CALLCHAIN | OP_PERF_SAMPLE_CGROUP)) |
		OP_PERF_SAMPLE_IP | OP_PERF_SAMPLE_TID | OP_PERF_SAMPLE_TIME | OP_PERF_SAMPLE_ID;
	if (header->type != OP_PERF_RECORD_SAMPLE || body.swap || !body.left)
		return;
	OP_AUTO_FREE uint8_t *aligned = malloc(body.left);
	struct op_record usual;
	if (!aligned ||
	    !op_perf_decode_usual(&layout, header->misc, memcpy(aligned, body.at, body.left),
				  body.left, &usual))
		return;
	struct op_perf_decoded decoded;
	const struct op_record *any = &decoded.record;
	if (op_perf_decode(&layout, header, &body, scratch, &decoded) != OP_PERF_DECODED ||
	    any->pid != usual.pid || any->tid != usual.tid || any->time_ns != usual.time_ns ||
	    any->sample.ip != usual.sample.ip || any->sample.mode != usual.sample.mode ||
	    any->sample.cgroup != usual.sample.cgroup ||
	    any->sample.chain_length != usual.sample.chain_length)
		abort();
	for (uint32_t i = 0; i < usual.sample.chain_length; i++)
		if (any->sample.chain[i] != usual.sample.chain[i])
			abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
	static struct op_perf_scratch scratch;
	struct op_cursor stream = op_cursor_over(bytes, size, false);
	const uint8_t choices = op_cursor_u8(&stream);
	struct op_perf_layout layout = { .sample_id_all = choices & 1, .build_ids = choices & 2 };
	layout.read_format = op_cursor_u8(&stream);
	layout.sample_regs_user = op_cursor_u8(&stream);
	layout.branch_sample_type = (uint64_t)op_cursor_u8(&stream) << 16;
	layout.sample_type = op_cursor_u32(&stream);
	stream.swap = choices & 4;

	struct op_perf_header header;
	struct op_cursor body;
	while (op_perf_next_record(&stream, &header, &body)) {
		compare_ways(layout, &header, body, &scratch);
		const uint64_t id = op_perf_record_id(&layout, &header, body);
		struct op_perf_decoded decoded;
		if (op_perf_decode(&layout, &header, &body, &scratch, &decoded) != OP_PERF_DECODED)
			continue;
		if (decoded.record.kind == OP_RECORD_MAPPING &&
		    strlen(decoded.record.mapping.path) >= body.left)
			abort();
		if (decoded.record.kind != OP_RECORD_SAMPLE)
			continue;
		if (id != decoded.id)
			abort();
		read_sample(&layout, &decoded);
	}
	return 0;
}
