#include "libop/model/session.h"

#include "libop/model/sample_log.h"

void op_recording_release(struct op_recording *recording)
{
	char **const texts[] = OP_RECORDING_TEXTS(recording);
	for (size_t i = 0; i < OP_COUNT_OF(texts); i++)
		free(*texts[i]);
	op_strings_release(&recording->notes);
	*recording = (struct op_recording){ 0 };
}

void op_session_release(struct op_session *session)
{
	OP_VEC_EACH(recording, &session->recordings)
		op_recording_release(recording);
	OP_VEC_EACH(image, &session->images)
		op_image_release(image);
	op_vec_release(&session->recordings);
	op_vec_release(&session->spans);
	op_vec_release(&session->events);
	op_vec_release(&session->images);
	op_table_release(&session->image_ids);
	op_labels_release(&session->labels);
	op_table_release(&session->contexts);
	op_table_release(&session->counts);
	op_table_release(&session->frames);
	op_table_release(&session->stacks);
	op_table_release(&session->branches);
	op_table_release(&session->ledger);
	op_timeline_release(&session->timeline);
	op_sample_log_free(OP_MOVE(session->log));
	op_table_release(&session->recording_ids);
	op_table_release(&session->span_ids);
}

#define VEC_BYTES(vec) ((uint64_t)(vec).capacity * sizeof *(vec).items)
#define TABLE_BYTES(table) (VEC_BYTES(table) + (uint64_t)(table).index.mask * sizeof(uint32_t))
#define MALLOC_OVERHEAD 16

static uint64_t image_bytes(const struct op_image *image)
{
	uint64_t bytes = VEC_BYTES(image->paths) + VEC_BYTES(image->segments) +
			 VEC_BYTES(image->anchors) + VEC_BYTES(image->symbols) +
			 image->contents.capacity;
	OP_VEC_EACH(path, &image->paths)
		bytes += strlen(*path) + MALLOC_OVERHEAD;
	OP_VEC_EACH(symbol, &image->symbols)
		bytes += strlen(symbol->name) + MALLOC_OVERHEAD;
	return bytes;
}

uint64_t op_session_bytes(const struct op_session *session)
{
	uint64_t bytes = VEC_BYTES(session->recordings) + VEC_BYTES(session->spans) +
			 VEC_BYTES(session->events) + VEC_BYTES(session->images) +
			 TABLE_BYTES(session->image_ids) + TABLE_BYTES(session->contexts) +
			 TABLE_BYTES(session->counts) + TABLE_BYTES(session->frames) +
			 TABLE_BYTES(session->stacks) + TABLE_BYTES(session->branches) +
			 TABLE_BYTES(session->ledger) + TABLE_BYTES(session->recording_ids) +
			 TABLE_BYTES(session->span_ids) + TABLE_BYTES(session->labels.nodes) +
			 TABLE_BYTES(session->labels.texts) + session->labels.text_bytes +
			 (uint64_t)session->labels.texts.count * MALLOC_OVERHEAD;
	bytes += VEC_BYTES(session->timeline.intervals) + VEC_BYTES(session->timeline.entries) +
		 VEC_BYTES(session->timeline.marks) + VEC_BYTES(session->timeline.waits);
	OP_VEC_EACH(image, &session->images)
		bytes += image_bytes(image);
	return bytes;
}

struct op_error *op_session_add_recording(struct op_session *session,
					  const struct op_recording *recording, uint32_t *id)
{
	OP_TRY(op_vec_reserve(&session->recordings, 1));
	const struct op_recording_id *row = op_table_put(&session->recording_ids, &recording->uuid);
	if (!row)
		return op_error_no_memory();
	*id = op_table_id(&session->recording_ids, row);
	if (*id == session->recordings.count)
		OP_TRY(op_vec_push(&session->recordings,
				   (struct op_recording){ .uuid = recording->uuid,
							  .boot_id = recording->boot_id,
							  .cpu_khz = recording->cpu_khz,
							  .cpu_count = recording->cpu_count,
							  .separate = recording->separate,
							  .stack_depth = recording->stack_depth }));
	struct op_recording *own = &session->recordings.items[*id];
	char **const texts[] = OP_RECORDING_TEXTS(own);
	char *const *const given[] = OP_RECORDING_TEXTS(recording);
	for (size_t i = 0; i < OP_COUNT_OF(texts); i++)
		if (!*texts[i])
			OP_TRY(op_text_set(texts[i], *given[i]));
	OP_VEC_EACH(note, &recording->notes)
		OP_TRY(op_strings_add_once(&own->notes, *note));
	return NULL;
}

struct op_error *op_session_add_span(struct op_session *session, const struct op_span *span,
				     uint32_t *id)
{
	const uint64_t key[] = { span->recording, span->first_sequence, span->last_sequence };
	OP_TRY(op_vec_reserve(&session->spans, 1));
	const struct op_span_id *row = op_table_put(&session->span_ids, &key);
	if (!row)
		return op_error_no_memory();
	*id = op_table_id(&session->span_ids, row);
	return *id < session->spans.count ? NULL : op_vec_push(&session->spans, *span);
}

void op_session_number_span(struct op_session *session, uint32_t id, uint64_t first, uint64_t last)
{
	session->spans.items[id].first_sequence = session->span_ids.items[id].key[1] = first;
	session->spans.items[id].last_sequence = session->span_ids.items[id].key[2] = last;
	op_table_reindex(&session->span_ids);
}

static bool same_event(const struct op_event *a, const struct op_event *b)
{
	return !strcmp(a->name, b->name) && !strcmp(a->pmu, b->pmu) && a->type == b->type &&
	       a->config == b->config && a->config1 == b->config1 && a->unit_mask == b->unit_mask &&
	       a->count == b->count && a->frequency_hz == b->frequency_hz &&
	       a->kernel == b->kernel && a->user == b->user && a->sampling == b->sampling &&
	       a->unit == b->unit && a->weight == b->weight;
}

struct op_error *op_session_add_event(struct op_session *session, const struct op_event *event,
				      uint32_t *id)
{
	uint32_t at = 0;
	while (at < session->events.count && !same_event(&session->events.items[at], event))
		at++;
	*id = at;
	if (at == session->events.count)
		return op_vec_push(&session->events, *event);
	enum op_skid *const skid = &session->events.items[at].skid;
	if (*skid != event->skid)
		*skid = *skid == OP_SKID_POSSIBLE || event->skid == OP_SKID_POSSIBLE
				? OP_SKID_POSSIBLE
				: OP_SKID_UNKNOWN;
	return NULL;
}

struct op_error *op_session_add_image(struct op_session *session, const struct op_image *image,
				      uint32_t *id)
{
	const struct op_digest key = op_image_key(image);
	const struct op_image_id *row = op_table_find(&session->image_ids, &key);
	if (row) {
		*id = op_table_id(&session->image_ids, row);
		return op_image_absorb(&session->images.items[*id], image);
	}

	OP_LOCAL(op_image) copy = { 0 };
	OP_TRY(op_image_absorb(&copy, image));
	OP_TRY(op_vec_reserve(&session->images, 1));
	if (!op_table_put(&session->image_ids, &key))
		return op_error_no_memory();
	*id = (uint32_t)session->images.count;
	session->images.items[session->images.count++] = copy;
	copy = (struct op_image){ 0 };
	return NULL;
}

struct op_error *op_session_add_context(struct op_session *session,
					const struct op_context *context, uint32_t *id)
{
	const struct op_context_row *row = op_table_put(&session->contexts, context);
	if (!row)
		return op_error_no_memory();
	*id = op_table_id(&session->contexts, row);
	return NULL;
}

struct op_error *op_session_add_frame(struct op_session *session, const struct op_frame_key *frame,
				      uint32_t *id)
{
	const struct op_frame *row = op_table_put(&session->frames, frame);
	if (!row)
		return op_error_no_memory();
	*id = op_table_id(&session->frames, row);
	return NULL;
}

struct op_error *op_session_add_count(struct op_session *session, const struct op_count *count)
{
	struct op_count *row = op_table_put(&session->counts, &count->key);
	if (!row)
		return op_error_no_memory();
	op_tally_add(&row->tally, count->tally);
	return NULL;
}

struct op_error *op_session_add_stack(struct op_session *session, const struct op_stack *stack)
{
	struct op_stack *row = op_table_put(&session->stacks, &stack->key);
	if (!row)
		return op_error_no_memory();
	op_tally_add(&row->tally, stack->tally);
	return NULL;
}

struct op_error *op_session_add_branch(struct op_session *session, const struct op_branch *branch)
{
	struct op_branch *row = op_table_put(&session->branches, &branch->key);
	if (!row)
		return op_error_no_memory();
	row->count += branch->count;
	row->taken += branch->taken;
	row->judged += branch->judged;
	row->mispredicted += branch->mispredicted;
	return NULL;
}

struct op_error *op_session_add_to_ledger(struct op_session *session,
					  const struct op_ledger_row *row)
{
	struct op_ledger_row *sum = op_table_put(&session->ledger, &row->key);
	if (!sum)
		return op_error_no_memory();
	sum->value += row->value;
	return NULL;
}

struct op_error *op_session_note_at_end(struct op_session *session, enum op_ledger_item item,
					uint64_t value)
{
	const struct op_ledger_row row = { { (uint32_t)session->spans.count - 1, OP_NONE, item },
					   value };
	return value && session->spans.count ? op_session_add_to_ledger(session, &row) : NULL;
}

uint64_t op_session_ledger_total(const struct op_session *session, enum op_ledger_item item)
{
	uint64_t total = 0;
	OP_VEC_EACH(row, &session->ledger)
		if (row->key.item == item)
			total += row->value;
	return total;
}

#define DROP_EMPTY_ROWS(table)                                 \
	do {                                                   \
		size_t kept = 0;                               \
		OP_VEC_EACH(row, table)                        \
			if (row->tally.samples)                \
				(table)->items[kept++] = *row; \
		if (kept < (table)->count) {                   \
			(table)->count = kept;                 \
			op_table_reindex(table);               \
		}                                              \
	} while (0)

void op_session_drop_empty_rows(struct op_session *session)
{
	DROP_EMPTY_ROWS(&session->counts);
	DROP_EMPTY_ROWS(&session->stacks);
}
