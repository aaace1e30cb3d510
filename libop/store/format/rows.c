#include "libop/store/format/rows.h"

#include "libop/store/format/chunks.h"

uint64_t op_get_below(struct op_cursor *in, uint64_t limit)
{
	const uint64_t value = op_cursor_varint(in);
	if (value < limit)
		return value;
	op_cursor_fail(in);
	return 0;
}

uint32_t op_get_u32(struct op_cursor *in)
{
	return (uint32_t)op_get_below(in, UINT64_C(1) << 32);
}

uint32_t op_get_optional(struct op_cursor *in, uint64_t limit)
{
	return (uint32_t)(op_get_below(in, limit + 1) - 1);
}

void op_put_tally(struct op_buffer *out, struct op_tally tally, uint64_t usual_period)
{
	const uint64_t excess = tally.period - tally.samples * usual_period;
	op_buffer_varint(out, tally.samples << 1 | (excess != 0));
	if (excess)
		op_buffer_signed_varint(out, (int64_t)excess);
}

uint32_t op_stored_steps(const struct op_interval *interval)
{
	if (!interval->step_ns || interval->step_ns >= OP_MOST_TIME_NS ||
	    interval->start_ns > interval->end_ns || interval->end_ns >= OP_MOST_TIME_NS)
		return 0;
	const uint64_t last =
		interval->end_ns / interval->step_ns - interval->start_ns / interval->step_ns;
	return last < OP_NONE - 1 ? (uint32_t)last + 1 : 0;
}

static bool get_bool(struct op_cursor *in)
{
	return op_get_below(in, 2);
}

static void get_short_text(struct op_cursor *in, char *out, size_t capacity)
{
	const char *text = op_cursor_string(in);
	const size_t length = strlen(text);
	if (length < capacity)
		memcpy(out, text, length + 1);
	else
		op_cursor_fail(in);
}

static void put_strings(struct op_buffer *out, const struct op_strings *list)
{
	const size_t count = OP_MIN(list->count, OP_MOST_STRINGS);
	op_buffer_varint(out, count);
	for (size_t i = 0; i < count; i++)
		op_put_text(out, list->items[i]);
}

static struct op_error *get_strings(struct op_cursor *in, struct op_strings *list)
{
	for (uint64_t left = op_get_below(in, OP_MOST_STRINGS + 1); left && !in->failed; left--)
		OP_TRY(op_strings_add(list, op_cursor_string(in)));
	return NULL;
}

void op_put_recording(struct op_buffer *out, const struct op_recording *recording)
{
	op_buffer_append(out, &recording->uuid, sizeof recording->uuid);
	op_buffer_append(out, &recording->boot_id, sizeof recording->boot_id);
	char *const *const texts[] = OP_RECORDING_TEXTS(recording);
	for (size_t i = 0; i < OP_COUNT_OF(texts); i++)
		op_put_text(out, *texts[i]);
	op_buffer_varint(out, recording->cpu_khz);
	op_buffer_varint(out, recording->cpu_count);
	op_buffer_varint(out, recording->separate);
	op_buffer_varint(out, recording->stack_depth);
	put_strings(out, &recording->notes);
}

struct op_error *op_get_recording(struct op_cursor *in, struct op_recording *out)
{
	op_cursor_copy(in, &out->uuid, sizeof out->uuid);
	op_cursor_copy(in, &out->boot_id, sizeof out->boot_id);
	char **const texts[] = OP_RECORDING_TEXTS(out);
	for (size_t i = 0; i < OP_COUNT_OF(texts); i++) {
		const char *text = op_cursor_string(in);
		OP_TRY(op_text_set(texts[i], *text ? text : NULL));
	}
	out->cpu_khz = op_get_u32(in);
	out->cpu_count = op_get_u32(in);
	out->separate = op_get_u32(in);
	out->stack_depth = op_get_u32(in);
	return get_strings(in, &out->notes);
}

void op_put_span(struct op_buffer *out, const struct op_span *span)
{
	op_buffer_varint(out, span->recording);
	op_buffer_varint(out, span->first_sequence);
	op_buffer_varint(out, span->last_sequence - span->first_sequence);
	op_buffer_varint(out, span->start_boot_ns);
	op_buffer_varint(out, span->end_boot_ns - span->start_boot_ns);
	op_buffer_signed_varint(out, span->wall_offset_ns);
	op_buffer_varint(out, span->wall_clock_set);
}

struct op_span op_get_span(struct op_cursor *in, size_t recordings)
{
	struct op_span span = { .recording = (uint32_t)op_get_below(in, recordings) };
	span.first_sequence = op_get_below(in, OP_MOST_SEQUENCE);
	span.last_sequence =
		span.first_sequence + op_get_below(in, OP_MOST_SEQUENCE - span.first_sequence);
	span.start_boot_ns = op_cursor_varint(in);
	span.end_boot_ns = span.start_boot_ns + op_cursor_varint(in);
	span.wall_offset_ns = op_cursor_signed_varint(in);
	span.wall_clock_set = get_bool(in);
	return span;
}

void op_put_event(struct op_buffer *out, const struct op_event *event)
{
	op_put_text(out, event->name);
	op_put_text(out, event->pmu);
	op_buffer_varint(out, event->type);
	op_buffer_varint(out, event->config);
	op_buffer_varint(out, event->config1);
	op_buffer_varint(out, event->unit_mask);
	op_buffer_varint(out, event->count);
	op_buffer_varint(out, event->frequency_hz);
	op_buffer_varint(out, event->kernel);
	op_buffer_varint(out, event->user);
	op_buffer_varint(out, event->sampling);
	op_buffer_varint(out, event->unit);
	op_put_text(out, event->description);
	op_put_text(out, event->unit_mask_description);
	op_buffer_varint(out, event->weight);
	op_buffer_varint(out, event->skid);
}

void op_get_event(struct op_cursor *in, uint32_t version, struct op_event *out)
{
	*out = (struct op_event){ 0 };
	get_short_text(in, out->name, sizeof out->name);
	get_short_text(in, out->pmu, sizeof out->pmu);
	out->type = op_get_u32(in);
	out->config = op_cursor_varint(in);
	out->config1 = op_cursor_varint(in);
	out->unit_mask = op_cursor_varint(in);
	out->count = op_cursor_varint(in);
	out->frequency_hz = op_get_u32(in);
	out->kernel = get_bool(in);
	out->user = get_bool(in);
	out->sampling = (enum op_sampling)op_get_below(in, INT32_MAX);
	out->unit = (enum op_unit)op_get_below(in, INT32_MAX);
	get_short_text(in, out->description, sizeof out->description);
	get_short_text(in, out->unit_mask_description, sizeof out->unit_mask_description);
	if (version > 1) {
		out->weight = (enum op_weight)op_get_below(in, INT32_MAX);
		out->skid = (enum op_skid)op_get_below(in, INT32_MAX);
	} else if (out->sampling == OP_SAMPLING_TRACE && out->count > 1) {
		out->weight = OP_WEIGHT_PERIOD;
	}
}

void op_put_label_text(struct op_buffer *out, const char *text, const char *before)
{
	const size_t length = strlen(text);
	const size_t before_length = strlen(before);
	const size_t most = OP_MIN(length, before_length);
	size_t start = 0;
	size_t end = 0;
	while (start < OP_MIN(most, OP_MOST_SHARED_START) && text[start] == before[start])
		start++;
	while (end < OP_MIN(most - start, OP_MOST_SHARED_END) &&
	       text[length - 1 - end] == before[before_length - 1 - end])
		end++;
	op_buffer_varint(out, start + end * (OP_MOST_SHARED_START + 1));
	op_buffer_append(out, text + start, length - start - end);
	op_buffer_append(out, "", 1);
}

size_t op_get_label_text(struct op_cursor *in, size_t before_length, struct op_buffer *texts)
{
	const uint64_t starts = OP_MOST_SHARED_START + 1;
	const uint64_t shared = op_get_below(in, starts * (OP_MOST_SHARED_END + 1));
	const size_t start = (size_t)(shared % starts);
	const size_t end = (size_t)(shared / starts);
	const char *middle = op_cursor_string(in);
	if (start + end > before_length)
		op_cursor_fail(in);
	if (in->failed || texts->failed)
		return 0;
	char tail[OP_MOST_SHARED_END + 1] =
		""; /* these are copies, since appending moves the bytes */
	char head[OP_MOST_SHARED_START];
	if (before_length) {
		const uint8_t *before_end = texts->bytes + texts->size - 1;
		memcpy(head, before_end - before_length, start);
		memcpy(tail, before_end - end, end);
		op_buffer_append(texts, head, start);
	}
	op_buffer_append(texts, middle, strlen(middle));
	op_buffer_append(texts, tail, end + 1);
	return start + strlen(middle) + end;
}

static enum op_label_form form_of(const struct op_label *list, size_t at)
{
	if (at && list[at].number == list[at - 1].number && !list[at].text == !list[at - 1].text)
		return OP_LABEL_REPEATED;
	return list[at].text ? OP_LABEL_TEXT : OP_LABEL_NUMBER;
}

void op_put_labels(struct op_buffer *out, const struct op_label *list, size_t count)
{
	uint64_t forms = 0;
	for (size_t i = 0; i < count; i++)
		forms |= (uint64_t)form_of(list, i) << 2 * list[i].key;
	op_buffer_varint(out, forms);
	for (size_t i = 0; i < count; i++)
		if (form_of(list, i) != OP_LABEL_REPEATED)
			op_buffer_varint(out, list[i].number);
}

/* Format 1 has an optional process, thread and CPU, which are the first three keys. */
static size_t get_format1_labels(struct op_cursor *in, struct op_label *out)
{
	size_t count = 0;
	for (uint32_t key = OP_LABEL_TGID; key <= OP_LABEL_CPU; key++) {
		const uint32_t number = op_get_optional(in, OP_NONE);
		if (number != OP_NONE)
			out[count++] = (struct op_label){ key, number, NULL };
	}
	return count;
}

size_t op_get_labels(struct op_cursor *in, uint32_t version, const struct op_cursor *texts,
		     size_t text_count, struct op_label out[OP_MOST_LABELS])
{
	if (version == 1)
		return get_format1_labels(in, out);
	size_t count = 0;
	struct op_label label = { 0 };
	for (uint64_t forms = op_cursor_varint(in); forms; forms >>= 2, label.key++) {
		const enum op_label_form form = (enum op_label_form)(forms & 3);
		if (form == OP_LABEL_ABSENT)
			continue;
		if (form != OP_LABEL_REPEATED)
			label = (struct op_label){ label.key, op_cursor_varint(in), NULL };
		if (form == OP_LABEL_TEXT && label.number < text_count)
			label.text = (const char *)texts[label.number].at;
		else if (form == OP_LABEL_TEXT || (form == OP_LABEL_REPEATED && !count))
			op_cursor_fail(in);
		out[count++] = label;
	}
	return count;
}

static void put_digest(struct op_buffer *out, bool present, const struct op_digest *digest)
{
	op_buffer_varint(out, present);
	op_buffer_append(out, digest, present ? sizeof *digest : 0);
}

static bool get_digest(struct op_cursor *in, struct op_digest *digest)
{
	const bool present = get_bool(in);
	if (present)
		op_cursor_copy(in, digest, sizeof *digest);
	return present;
}

void op_put_image(struct op_buffer *out, const struct op_image *image)
{
	op_buffer_varint(out, image->kind);
	op_buffer_varint(out, image->identity.build_id_size);
	op_buffer_append(out, image->identity.build_id, image->identity.build_id_size);
	put_digest(out, image->identity.has_layout, &image->identity.layout);
	put_digest(out, image->identity.has_content, &image->identity.content);
	put_strings(out, &image->paths);
	op_buffer_varint(out, image->elf_machine);
	op_buffer_varint(out, image->word_bytes);
	op_buffer_varint(out, image->big_endian);
	op_buffer_varint(out, image->tgid);
	op_buffer_varint(out, image->low_vaddr);
	op_buffer_varint(out, image->end_vaddr);

	/* Whoever makes a file with more than this loses the rest, and stops no recording. */
	const size_t segments = OP_MIN(image->segments.count, OP_MOST_SECTIONS);
	op_buffer_varint(out, segments);
	for (size_t i = 0; i < segments; i++) {
		const struct op_segment *segment = &image->segments.items[i];
		op_buffer_varint(out, segment->file_offset);
		op_buffer_varint(out, segment->file_size);
		op_buffer_varint(out, segment->vaddr);
		op_buffer_varint(out, segment->memory_size);
		op_buffer_varint(out, segment->flags);
	}
	const size_t anchors = OP_MIN(image->anchors.count, OP_MOST_SECTIONS);
	op_buffer_varint(out, anchors);
	for (size_t i = 0; i < anchors; i++) {
		op_put_text(out, image->anchors.items[i].name);
		op_buffer_varint(out, image->anchors.items[i].offset);
	}
	if (image->mapping.length) {
		op_buffer_varint(out, image->mapping.length);
		op_buffer_varint(out, image->mapping.file_offset);
		op_buffer_varint(out, image->mapping.start);
	}
}

static struct op_error *get_layout(struct op_cursor *in, struct op_image *out)
{
	for (uint64_t left = op_get_below(in, OP_MOST_SECTIONS + 1); left && !in->failed; left--) {
		struct op_segment segment = { .file_offset = op_cursor_varint(in) };
		segment.file_size = op_cursor_varint(in);
		segment.vaddr = op_cursor_varint(in);
		segment.memory_size = op_cursor_varint(in);
		segment.flags = op_get_u32(in);
		OP_TRY(op_vec_push(&out->segments, segment));
	}
	for (uint64_t left = op_get_below(in, OP_MOST_SECTIONS + 1); left && !in->failed; left--) {
		const char *name = op_cursor_string(in);
		OP_TRY(op_image_add_anchor(out, name, op_cursor_varint(in)));
	}
	return NULL;
}

struct op_error *op_get_image(struct op_cursor *in, struct op_image *out)
{
	out->kind = (enum op_image_kind)op_get_below(in, INT32_MAX);
	out->identity.build_id_size = (uint8_t)op_get_below(in, OP_BUILD_ID_MAX + 1);
	op_cursor_copy(in, out->identity.build_id, out->identity.build_id_size);
	out->identity.has_layout = get_digest(in, &out->identity.layout);
	out->identity.has_content = get_digest(in, &out->identity.content);
	OP_TRY(get_strings(in, &out->paths));
	if (!out->paths.count)
		op_cursor_fail(in);
	out->elf_machine = (uint16_t)op_get_below(in, UINT16_MAX + 1);
	out->word_bytes = (uint8_t)op_get_below(in, sizeof(uint64_t) + 1);
	out->big_endian = get_bool(in);
	out->tgid = op_get_u32(in);
	out->low_vaddr = op_cursor_varint(in);
	out->end_vaddr = op_cursor_varint(in);
	OP_TRY(get_layout(in, out));
	if (in->left) {
		out->mapping.length = op_cursor_varint(in);
		out->mapping.file_offset = op_cursor_varint(in);
		out->mapping.start = op_cursor_varint(in);
	}
	return NULL;
}
