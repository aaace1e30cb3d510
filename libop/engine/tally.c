#include "libop/engine/tally.h"

/* The session has one span, which is added when it is cut. */
enum {
	THE_SPAN = 0
};

void op_tallies_release(struct op_tallies *tallies)
{
	op_session_release(&tallies->session);
	op_vec_release(&tallies->events);
}

static struct op_error *enter(struct op_session *session, uint32_t event_id,
			      enum op_ledger_item item, uint64_t value)
{
	const struct op_ledger_row row = { { THE_SPAN, event_id, item }, value };
	return op_session_add_to_ledger(session, &row);
}

struct op_error *op_tallies_note(struct op_tallies *tallies, uint32_t event,
				 enum op_ledger_item item, uint64_t value)
{
	if (!value)
		return NULL;
	const uint32_t id =
		event < tallies->events.count ? tallies->events.items[event].id : OP_NONE;
	if (op_ledger_is_loss(item) || op_ledger_is_filter(item)) {
		/* Both rows exist before either changes, so that they always add up. */
		OP_TRY(enter(&tallies->session, id, item, 0));
		OP_TRY(enter(&tallies->session, id, OP_LEDGER_RECEIVED, value));
		*(op_ledger_is_loss(item) ? &tallies->totals.lost : &tallies->totals.filtered) +=
			value;
	}
	return enter(&tallies->session, id, item, value);
}

struct op_error *op_tallies_leave_out(struct op_tallies *tallies, const struct op_record *record,
				      struct op_error *err)
{
	const struct op_sample_record *sample = &record->sample;
	if (!err)
		return op_tallies_note(tallies, sample->event, OP_LEDGER_FILTERED_IMAGE,
				       sample->samples);
	op_error_free(
		op_tallies_note(tallies, sample->event, OP_LEDGER_LOST_MEMORY, sample->samples));
	return err;
}

static bool is_identified(const struct op_mapped_file *code, uint64_t time_ns)
{
	return (code->state == OP_MAPPED_IDENTIFIED || code->image.kind == OP_IMAGE_ANON) &&
	       time_ns >= code->valid_from_ns;
}

/* Where a place is counted, now that the host has said what its file is. */
static inline struct op_place settled(struct op_place place)
{
	const struct op_mapped_file *code = place.code;
	if (code->is_generated && code->anonymous)
		return (struct op_place){ place.offset - code->mapped_offset + code->mapped_address,
					  code->anonymous };
	place.offset -= code->member.offset;
	return place;
}

static struct op_error *image_id(struct op_tallies *tallies, struct op_mapped_file *code,
				 uint64_t time_ns, uint32_t *id)
{
	const bool identified = is_identified(code, time_ns);
	struct op_image_slot *slot = identified ? &code->slot : &code->unidentified_slot;
	if (slot->serial != tallies->serial) {
		const struct op_image nameless = { .kind = code->image.kind,
						   .paths = code->image.paths };
		OP_TRY(op_session_add_image(&tallies->session,
					    identified ? &code->image : &nameless, &slot->id));
		slot->serial = tallies->serial;
	}
	*id = slot->id;
	return NULL;
}

/* Gives the frame of the sampled function's caller. A stack mostly begins as the last one did. */
static struct op_error *add_callers(struct op_tallies *tallies, const struct op_located *sample,
				    uint32_t *caller)
{
	const struct op_session *session = &tallies->session;
	const bool is_known = sample->callers && sample->callers->serial == tallies->serial;
	*caller = is_known ? sample->callers->id : OP_NONE;
	if (is_known)
		return NULL;
	for (uint32_t depth = 0; depth + 1 < sample->frame_count; depth++) {
		const struct op_place place =
			settled(sample->frames[sample->frame_count - 1 - depth]);
		struct op_frame_key frame = { .offset = place.offset, .parent = *caller };
		OP_TRY(image_id(tallies, place.code, sample->time_ns, &frame.image));
		uint32_t *last = &tallies->last_frames[depth % OP_COUNT_OF(tallies->last_frames)];
		if (*last >= session->frames.count ||
		    memcmp(&session->frames.items[*last], &frame, sizeof frame) != 0)
			OP_TRY(op_session_add_frame(&tallies->session, &frame, last));
		*caller = *last;
	}
	if (sample->callers)
		*sample->callers = (struct op_frame_slot){ tallies->serial, *caller };
	return NULL;
}

static struct op_error *count_branch(struct op_tallies *tallies,
				     const struct op_located_branch *seen, uint64_t time_ns)
{
	const struct op_place from = settled(seen->from);
	const struct op_place to = settled(seen->to);
	struct op_branch branch = { .key = { .from = from.offset,
					     .to = to.offset,
					     .run_end = seen->run_end.code
								? settled(seen->run_end).offset
								: seen->run_end.offset,
					     .context = tallies->last_context } };
	op_branch_set_count(&branch, seen->count, seen->scale);
	if (seen->flags & (OP_TAKEN_PREDICTED | OP_TAKEN_MISPREDICTED))
		branch.judged = branch.taken;
	if (seen->flags & OP_TAKEN_MISPREDICTED)
		branch.mispredicted = branch.taken;
	if (seen->flags & OP_TAKEN_FROM_THUMB)
		branch.key.flags |= OP_BRANCH_FROM_THUMB;
	if (seen->flags & OP_TAKEN_TO_THUMB)
		branch.key.flags |= OP_BRANCH_TO_THUMB;
	if (seen->run_end.code)
		branch.key.flags |= OP_BRANCH_HAS_RUN;
	OP_TRY(image_id(tallies, from.code, time_ns, &branch.key.from_image));
	OP_TRY(image_id(tallies, to.code, time_ns, &branch.key.to_image));
	return op_session_add_branch(&tallies->session, &branch);
}

void op_tallies_forget_labels(struct op_tallies *tallies)
{
	memset(tallies->recent, 0, sizeof tallies->recent);
}

static struct op_recent_labels *recent_slot(struct op_tallies *tallies,
					    const struct op_sample_labels *labels)
{
	uint64_t sum = 0;
#pragma GCC unroll 8
	for (size_t key = 0; key < OP_LABEL_KEY_COUNT; key++)
		sum = 3 * sum + labels->values[key].number;
	const uint64_t hash = sum * UINT64_C(0x9e3779b97f4a7c15) >> 48;
	return &tallies->recent[hash % OP_COUNT_OF(tallies->recent)];
}

/* Leaves the sample's context in last_context. */
static struct op_error *find_context(struct op_tallies *tallies, const struct op_located *sample)
{
	struct op_session *session = &tallies->session;
	struct op_recent_labels *recent = recent_slot(tallies, &sample->labels);
	if (!op_sample_labels_equal(&recent->labels, &sample->labels)) {
		uint32_t set;
		OP_TRY(op_labels_intern(&session->labels, &sample->labels, &set));
		*recent = (struct op_recent_labels){ sample->labels, set };
	}
	struct op_context context = { .span = THE_SPAN,
				      .event = tallies->events.items[sample->event].id,
				      .labels = recent->set };
	OP_TRY(image_id(tallies, sample->application, sample->time_ns, &context.application));
	if (tallies->last_context < session->contexts.count) {
		/* By members, since memcmp() stalls on those that have only just been stored. */
		const struct op_context *last = &session->contexts.items[tallies->last_context].key;
		if (last->application == context.application && last->event == context.event &&
		    last->labels == context.labels)
			return NULL;
	}
	return op_session_add_context(session, &context, &tallies->last_context);
}

static struct op_frame_key leaf_of(const struct op_batched *entry)
{
	return (struct op_frame_key){ entry->count.key.offset, entry->count.key.image,
				      entry->caller };
}

static inline void log_sample(struct op_sample_log *log, const struct op_batched *entry,
			      uint32_t row)
{
	if (log && !entry->untimed)
		op_sample_log_add(log, row, entry->boot_ns, entry->thread, entry->count.tally);
}

/* Each loop prefetches what the next one needs. */
void op_tallies_apply_batch(struct op_tallies *tallies)
{
	struct op_session *session = &tallies->session;
	for (size_t i = 0; i < tallies->batched; i++) {
		const struct op_frame_key leaf = leaf_of(&tallies->batch[i]);
		op_table_fetch_row(&session->counts, &tallies->batch[i].count.key);
		if (tallies->batch[i].has_stack)
			op_table_fetch_row(&session->frames, &leaf);
	}

	struct op_stack stacks[OP_BATCH_SAMPLES];
	const struct op_batched *stacked[OP_BATCH_SAMPLES];
	size_t stack_count = 0;
	for (size_t i = 0; i < tallies->batched; i++) {
		const struct op_batched *entry = &tallies->batch[i];
		struct op_count *count = op_table_put(&session->counts, &entry->count.key);
		op_tally_add(&count->tally, entry->count.tally);
		if (!entry->has_stack) {
			log_sample(session->log, entry,
				   OP_LOG_ROW(op_table_id(&session->counts, count), false));
			continue;
		}
		stacked[stack_count] = entry;
		struct op_stack *stack = &stacks[stack_count++];
		*stack = (struct op_stack){ .key = { .context = entry->count.key.context,
						     .end = entry->stack_end },
					    .tally = entry->count.tally };
		const struct op_frame_key leaf = leaf_of(entry);
		op_error_free(op_session_add_frame(session, &leaf, &stack->key.leaf));
		op_table_fetch_slot(&session->stacks, &stack->key);
	}
	for (size_t i = 0; i < stack_count; i++)
		op_table_fetch_row(&session->stacks, &stacks[i].key);
	for (size_t i = 0; i < stack_count; i++) {
		struct op_stack *stack = op_table_put(&session->stacks, &stacks[i].key);
		op_tally_add(&stack->tally, stacks[i].tally);
		log_sample(session->log, stacked[i],
			   OP_LOG_ROW(op_table_id(&session->stacks, stack), true));
	}
	tallies->batched = 0;
}

static struct op_error *count_frames(struct op_tallies *tallies, const struct op_located *sample)
{
	const struct op_place leaf = settled(sample->frames[0]);
	struct op_batched entry = {
		.count = { { .offset = leaf.offset, .context = tallies->last_context },
			   sample->tally },
		.boot_ns = sample->time_ns + tallies->boot_offset_ns,
		.thread = sample->thread,
		.stack_end = (uint8_t)sample->stack_end,
		.has_stack = sample->has_stack,
		.untimed = sample->untimed,
	};
	OP_TRY(image_id(tallies, leaf.code, sample->time_ns, &entry.count.key.image));
	struct op_session *session = &tallies->session;
	if ((!tallies->batched && !op_table_reserve(&session->counts, OP_BATCH_SAMPLES)) ||
	    (sample->has_stack &&
	     (!op_table_reserve(&session->frames, OP_BATCH_SAMPLES + sample->frame_count) ||
	      !op_table_reserve(&session->stacks, OP_BATCH_SAMPLES))))
		return op_error_no_memory();
	op_table_fetch_slot(&session->counts, &entry.count.key);
	if (sample->has_stack) {
		OP_TRY(add_callers(tallies, sample, &entry.caller));
		const struct op_frame_key frame = leaf_of(&entry);
		op_table_fetch_slot(&session->frames, &frame);
	}
	tallies->batch[tallies->batched++] = entry;
	if (tallies->batched == OP_BATCH_SAMPLES)
		op_tallies_apply_batch(tallies);
	tallies->events.items[sample->event].stored += sample->tally.samples;
	if (!op_event_is_wait(&tallies->events.items[sample->event].event))
		tallies->totals.stored += sample->tally.samples;
	return NULL;
}

static struct op_error *note_leaf(struct op_tallies *tallies, const struct op_located *sample)
{
	const struct op_mapped_file *code = settled(sample->frames[0]).code;
	const uint64_t samples = sample->tally.samples;
	if (!is_identified(code, sample->time_ns))
		return op_tallies_note(tallies, sample->event, OP_LEDGER_UNIDENTIFIED, samples);
	if (code->image.kind == OP_IMAGE_MODULE)
		tallies->totals.in_modules += samples;
	if (code->image.kind != OP_IMAGE_UNKNOWN ||
	    strcmp(op_mapped_file_path(code), OP_NAME_UNKNOWN) != 0)
		return NULL;
	tallies->totals.unmapped += samples;
	return op_tallies_note(tallies, sample->event, OP_LEDGER_UNMAPPED, samples);
}

struct op_error *op_tallies_count(struct op_tallies *tallies, const struct op_located *sample)
{
	const uint64_t samples = sample->tally.samples;
	struct op_error *err = find_context(tallies, sample);
	if (err || (samples && (err = count_frames(tallies, sample)))) {
		op_error_free(
			op_tallies_note(tallies, sample->event, OP_LEDGER_LOST_MEMORY, samples));
		return err;
	}
	if (samples)
		OP_TRY(note_leaf(tallies, sample));
	tallies->totals.has_branches |= sample->branch_count > 0;
	for (uint32_t i = 0; i < sample->branch_count; i++)
		OP_TRY(count_branch(tallies, &sample->branches[i], sample->time_ns));
	return NULL;
}

struct op_error *op_tallies_intern(struct op_tallies *tallies, const struct op_located *sample,
				   uint32_t *context, uint32_t *leaf)
{
	OP_TRY(find_context(tallies, sample));
	*context = tallies->last_context;
	*leaf = OP_NONE;
	if (!sample->frame_count)
		return NULL;
	/* The room that was made for the batch must not be taken. */
	if (!op_table_reserve(&tallies->session.frames, OP_BATCH_SAMPLES + sample->frame_count))
		return op_error_no_memory();
	const struct op_place place = settled(sample->frames[0]);
	struct op_frame_key frame = { .offset = place.offset };
	OP_TRY(image_id(tallies, place.code, sample->time_ns, &frame.image));
	OP_TRY(add_callers(tallies, sample, &frame.parent));
	return op_session_add_frame(&tallies->session, &frame, leaf);
}

bool op_tallies_would_repeat(const struct op_tallies *tallies, const struct op_located *sample,
			     struct op_count_key *key)
{
	const struct op_mapped_file *code = sample->frames[0].code;
	const enum op_image_kind kind = code->image.kind;
	*key = (struct op_count_key){ sample->frames[0].offset, code->slot.id,
				      tallies->last_context };
	return kind != OP_IMAGE_ANON && kind != OP_IMAGE_MODULE && kind != OP_IMAGE_UNKNOWN &&
	       !code->member.size && is_identified(code, sample->time_ns) &&
	       is_identified(sample->application, sample->time_ns);
}

struct op_error *op_tallies_cut(struct op_tallies *tallies, const struct op_recording *recording,
				const struct op_span *span, struct op_session *out)
{
	struct op_session *session = &tallies->session;
	OP_LOCAL(op_session) next = { 0 };
	uint32_t id;
	op_tallies_apply_batch(tallies);
	if (session->log && !(next.log = calloc(1, sizeof *next.log)))
		return op_error_no_memory();
	OP_VEC_EACH(event, &tallies->events) {
		OP_TRY(op_session_add_event(&next, &event->event, &id));
		OP_TRY(enter(session, event->id, OP_LEDGER_STORED, 0));
		OP_TRY(enter(session, event->id, OP_LEDGER_RECEIVED, event->stored));
		OP_TRY(enter(session, event->id, OP_LEDGER_STORED, event->stored));
		event->stored = 0;
	}
	struct op_span own = *span;
	OP_TRY(op_session_add_recording(session, recording, &own.recording));
	OP_TRY(op_session_add_span(session, &own, &id));

	if (session->log)
		op_sample_log_close(session->log, session);
	*out = *session;
	*session = next;
	next = (struct op_session){ 0 };
	tallies->serial++;
	op_tallies_forget_labels(tallies);
	return NULL;
}
