#include "libop/store/checkpoint/timeline_files.h"

#include "libop/model/intervals.h"
#include "libop/store/format/encode.h"

/* How many rows are thinned at once. Each is also sorted, and looked at for unusual seconds. */
#define FEWEST_ROWS 2048
#define MOST_ROWS 24576
#define BYTES_A_ROW 128

/* How many rows take as much memory as each of these does. */
#define ROWS_A_WAIT 2
#define ROWS_A_CONTEXT 4
#define ROWS_A_TEXT 2 /* beside its bytes */
#define ROWS_AN_IMAGE 8

/* Sizes are estimated, so the first try aims a little low, and each further one lower. */
#define MOST_TRIES 12

struct writer {
	struct op_union *all;
	struct op_manifest *next;
	struct op_timeline_plan plan;
	struct op_directory dir;
	struct op_ids spans;     /* by the union's: that of `next`, or OP_NONE if it was merged */
	struct op_session saved; /* the symbols of the sources */
	struct op_stretches marked;
	bool knows_marked, has_merged;

	/* Rows on their way. */
	const struct op_planned_source *source;
	struct op_session read, thinned;

	/* The file at hand, if it has a size. */
	struct op_timeline_file file;
	int fd;
	struct op_offset_set held;

	uint64_t used_bytes; /* of the files that are listed */
	double written[OP_STAGE_GONE + 1];
	bool overflows; /* from then on, files are only measured */
};

static void writer_release(struct writer *w)
{
	op_timeline_plan_release(&w->plan);
	op_ids_release(&w->spans);
	op_session_release(&w->saved);
	op_stretches_release(&w->marked);
	op_session_release(&w->read);
	op_session_release(&w->thinned);
	op_close_scoped(&w->fd);
	op_offset_set_release(&w->held);
}

/* Its memory, in rows. */
static size_t rows_of(const struct op_session *body)
{
	const struct op_timeline *timeline = &body->timeline;
	return timeline->entries.count + timeline->intervals.count + timeline->marks.count +
	       body->frames.count / 2 + ROWS_A_WAIT * timeline->waits.count +
	       ROWS_A_CONTEXT * body->contexts.count + ROWS_AN_IMAGE * body->images.count +
	       ROWS_A_TEXT * body->labels.texts.count +
	       (size_t)(body->labels.text_bytes / BYTES_A_ROW);
}

static size_t most_rows(const struct writer *w)
{
	const uint64_t memory = w->plan.budget->memory_bytes;
	return memory ? (size_t)OP_MIN(OP_MAX(memory / BYTES_A_ROW, FEWEST_ROWS), MOST_ROWS)
		      : MOST_ROWS;
}

/* Writing. */

static struct op_error *add_symbols(const struct op_session *saved, struct op_session *body)
{
	OP_VEC_EACH(frame, &body->frames) {
		const uint32_t id = frame->key.image;
		const struct op_image_id *known =
			op_table_find(&saved->image_ids, &body->image_ids.items[id].key);
		const struct op_saved_symbol *symbol =
			known ? op_image_symbol_at(
					&saved->images.items[op_table_id(&saved->image_ids, known)],
					frame->key.offset)
			      : NULL;
		if (symbol)
			OP_TRY(op_image_add_moved_symbol(&body->images.items[id], symbol->offset,
							 symbol->offset - symbol->displacement,
							 symbol->size, symbol->name));
	}
	return NULL;
}

static struct op_error *end_file(struct writer *w)
{
	if (!w->file.listed.size)
		return NULL;
	const struct op_timeline_file file = w->file;
	const uint64_t bytes = op_disk_budget_round(w->plan.budget, file.listed.size);
	OP_AUTO_CLOSE int fd = op_move_fd(&w->fd);
	w->file.listed.size = 0;
	op_offset_set_release(&w->held);
	w->used_bytes += bytes;
	w->written[file.stage] +=
		(double)(file.listed.size < w->plan.file_bytes ? file.listed.size : bytes);
	OP_TRY(op_vec_push(&w->next->timeline, file));
	return w->overflows ? NULL : op_directory_sync_file(w->dir, file.listed.member.name, fd);
}

static struct op_error *write_thinned(struct writer *w)
{
	OP_LOCAL(op_session) body = w->thinned;
	w->thinned = (struct op_session){ 0 };
	if (!rows_of(&body))
		return NULL;
	OP_LOCAL(op_buffer) bytes = { 0 };
	OP_TRY(add_symbols(&w->saved, &body));
	OP_TRY(op_encode(&(struct op_encode_request){ &w->next->head, &body, false, &w->held },
			 &bytes));
	op_offset_set_add_saved(&w->held, &body);

	struct op_listed_file *file = &w->file.listed;
	if (!file->size)
		file->member = op_member_timeline(w->next->timeline.count, w->next->generation);
	file->size += bytes.size;
	w->overflows |= w->used_bytes + op_disk_budget_round(w->plan.budget, file->size) >
			w->plan.room_bytes;
	if (!w->overflows && w->fd < 0)
		OP_TRY(op_directory_create(w->dir, file->member.name, &w->fd));
	if (!w->overflows)
		OP_TRY(op_directory_write(w->dir, file->member.name, w->fd, &bytes));
	return file->size >= w->plan.file_bytes ? end_file(w) : NULL;
}

/* Thinning. */

/* The model's functions want one session, so the body borrows the head's tables meanwhile. */
static struct op_error *age(struct writer *w, struct op_session *body)
{
	struct op_session *head = &w->next->head;
	const struct op_session *exact = &w->all->whole.head;
	while (head->events.count < exact->events.count)
		OP_TRY(op_vec_push(&head->events, exact->events.items[head->events.count]));
	const struct op_session none = { 0 };
	body->recordings = head->recordings;
	body->spans = head->spans;
	body->events = head->events;
	struct op_error *err = op_timeline_settle(body);
	err = err ? err : op_timeline_age(body, w->source->stage, &w->marked);
	body->recordings = none.recordings;
	body->spans = none.spans;
	body->events = none.events;
	return err;
}

/* A fragment is written once it is large, or a file's worth of a small budget. */
static struct op_error *thin_what_was_read(struct writer *w)
{
	OP_TRY(age(w, &w->read));
	OP_LOCAL(op_transfer) transfer = { .into = &w->thinned, .from = &w->read };
	OP_TRY(op_transfer_begin(&transfer));
	OP_TRY(op_transfer_timeline(&transfer));
	op_session_release(&w->read);
	w->file.stage = w->source->stage;
	w->file.span = w->all->buckets.items[w->source->span];
	w->file.end_ns = w->source->end_ns;
	const uint64_t enough = OP_MIN(most_rows(w) / 2, w->plan.file_bytes / 4);
	return rows_of(&w->thinned) >= enough ? write_thinned(w) : NULL;
}

static struct op_error *after_fragment(void *argument)
{
	struct writer *w = argument;
	/* The next fragment of a file may be as large as all that is thinned at once. */
	const size_t enough = w->source->source.file ? most_rows(w) / 4 : most_rows(w);
	return rows_of(&w->read) >= enough ? thin_what_was_read(w) : NULL;
}

/* Reading. */

/* Under the union's spans. */
static struct op_error *read_outline(struct writer *w, const struct op_planned_source *source,
				     struct op_session *out)
{
	const struct op_read_options options = { .timeline = OP_TIMELINE_OUTLINE };
	return op_union_take_timeline(
		w->all, &source->source,
		&(struct op_timeline_taking){ .options = &options, .body = out });
}

static struct op_error *find_marked(struct writer *w)
{
	w->knows_marked = true;
	OP_VEC_EACH(source, &w->plan.sources) {
		OP_LOCAL(op_session) outline = { 0 };
		if (!source->source.file &&
		    !source->source.input->snapshot.entries.items[source->source.entry]
			     .timeline.is_marked)
			continue;
		OP_TRY(read_outline(w, source, &outline));
		OP_VEC_EACH(interval, &outline.timeline.intervals) {
			const uint32_t span = w->spans.items[interval->span];
			if (interval->interest == OP_INTEREST_MARKED && span != OP_NONE)
				OP_TRY(op_vec_push(
					&w->marked,
					(struct op_stretch){
						w->next->head.spans.items[span].recording,
						interval->start_ns, interval->end_ns }));
		}
	}
	return NULL;
}

/* A journal holds each symbol once, in the first entry that needed it. */
static struct op_error *read_journal_symbols(struct writer *w)
{
	const struct op_decode_request request = { .body = &w->saved, .symbols = true };
	OP_VEC_EACH(input, &w->all->inputs)
		for (size_t i = 0; input->taken && i < input->snapshot.entries.count; i++)
			if (input->snapshot.entries.items[i].has_symbols)
				OP_TRY(op_union_take_entry(w->all, input, i, &request));
	return NULL;
}

/* A merged recording goes by the wall clock. */
static struct op_error *take_merged_marks(struct writer *w)
{
	OP_LOCAL(op_session) outline = { 0 };
	OP_TRY(read_outline(w, w->source, &outline));
	OP_VEC_EACH(old, &outline.timeline.marks) {
		const int64_t offset_ns = w->all->whole.head.spans.items[old->span].wall_offset_ns;
		const struct op_mark mark = { w->all->buckets.items[old->span],
					      old->time_ns + (uint64_t)offset_ns, old->text };
		if (w->spans.items[old->span] == OP_NONE)
			OP_TRY(op_timeline_add_mark(&w->read.timeline, mark));
	}
	return NULL;
}

static struct op_error *rewrite(struct writer *w, const struct op_planned_source *source)
{
	const bool only_marks = source->stage == OP_STAGE_ONLY_MARKS;
	if (!w->knows_marked && op_stages[source->stage].details[OP_INTEREST_ORDINARY].only_names)
		OP_TRY(find_marked(w));
	const struct op_read_options options = { .timeline = only_marks ? OP_TIMELINE_OUTLINE
									: OP_TIMELINE_SAMPLES,
						 .waits = !only_marks,
						 .argument = w };
	const struct op_timeline_taking taking = { &options, &w->read,
						   source->source.file ? &w->saved : NULL,
						   after_fragment, &w->spans };
	w->source = source;
	OP_TRY(w->has_merged ? take_merged_marks(w) : NULL);
	return op_union_take_timeline(w->all, &source->source, &taking);
}

static struct op_error *end_stage(struct writer *w)
{
	if (rows_of(&w->read))
		OP_TRY(thin_what_was_read(w));
	OP_TRY(write_thinned(w));
	return end_file(w);
}

static struct op_error *follow_plan(struct writer *w)
{
	w->used_bytes = 0;
	w->overflows = false;
	w->source = NULL;
	memset(w->written, 0, sizeof w->written);
	OP_VEC_EACH(source, &w->plan.sources) {
		if (!source->stays)
			continue;
		struct op_timeline_file file = *source->source.file;
		file.span = w->all->buckets.items[source->span];
		w->used_bytes += op_disk_budget_round(w->plan.budget, file.listed.size);
		OP_TRY(op_vec_push(&w->next->timeline, file));
	}
	OP_VEC_EACH(source, &w->plan.sources) {
		if (w->source && source->stage != w->source->stage)
			OP_TRY(end_stage(w));
		if (!source->stays && source->stage != OP_STAGE_GONE)
			OP_TRY(rewrite(w, source));
	}
	return end_stage(w);
}

/* Removes the files of a try that did not fit, and learns from their sizes. */
static struct op_error *take_back(struct writer *w)
{
	OP_VEC_EACH(file, &w->next->timeline)
		if (file->listed.member.generation == w->next->generation)
			OP_TRY(op_directory_remove(w->dir, file->listed.member.name));
	w->next->timeline.count = 0;
	for (unsigned stage = 0; stage < OP_STAGE_GONE; stage++)
		if (w->plan.estimates[stage] > 0)
			w->plan.corrections[stage] = w->written[stage] / w->plan.estimates[stage];
	return NULL;
}

static struct op_error *map_spans(struct writer *w)
{
	const struct op_session *exact = &w->all->whole.head;
	const struct op_session *head = &w->next->head;
	OP_TRY(op_ids_reset(&w->spans, exact->spans.count));
	for (size_t i = 0; i < exact->spans.count; i++) {
		const uint32_t bucket = w->all->buckets.items[i];
		const struct op_flush_range was = op_flush_range_of(exact, &exact->spans.items[i]);
		const struct op_flush_range is =
			op_flush_range_of(head, &head->spans.items[bucket]);
		if (op_flush_range_same_recording(&was, &is))
			w->spans.items[i] = bucket;
	}
	return NULL;
}

struct op_error *op_timeline_files_write(struct op_union *all, struct op_aged *aged,
					 const struct op_disk_budget *budget, uint64_t room_bytes,
					 bool can_stay)
{
	OP_LOCAL(writer)
	w = { .all = all,
	      .next = &aged->manifest,
	      .plan = { .budget = budget, .room_bytes = room_bytes },
	      .dir = op_snapshot_directory(&all->inputs.items[0].snapshot),
	      .has_merged = aged->renamed,
	      .fd = -1 };
	OP_TRY(op_timeline_plan_begin(&w.plan, all, aged, can_stay));
	if (!w.plan.sources.count)
		return NULL;
	OP_TRY(map_spans(&w));
	OP_TRY(read_journal_symbols(&w));
	const uint64_t block = op_disk_budget_round(budget, 1);
	for (unsigned tries = 0;; tries++) {
		const uint64_t margin = room_bytes / (MOST_TRIES + 4) * (tries + 1);
		op_timeline_plan_fit(&w.plan,
				     tries < MOST_TRIES ? room_bytes - margin / block * block : 0);
		OP_TRY(follow_plan(&w));
		if (!w.overflows)
			return NULL;
		OP_TRY(take_back(&w));
	}
}
