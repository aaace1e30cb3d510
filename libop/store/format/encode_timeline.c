#include "libop/store/format/encode_timeline.h"

#include "libop/store/format/rows.h"

struct writing {
	const struct op_timeline_encoder *encoder;
	const struct op_timeline *timeline;
	const struct op_positions *positions;
	struct op_buffer *out;
	struct last_leaf {
		uint32_t interval; /* plus one */
		uint32_t leaf;
	} * last; /* by track */
};

void op_timeline_encoder_release(struct op_timeline_encoder *encoder)
{
	op_table_release(&encoder->tracks);
}

/* Tracks. */

static struct op_track_key track_key(const struct op_session *body, uint32_t context,
				     struct op_thread_id thread, uint32_t stack)
{
	struct op_track_key key = { body->contexts.items[context].key, thread, stack };
	key.context.span = 0;
	return key;
}

static uint32_t stack_of(const struct op_timed *entry)
{
	return entry->has_stack ? entry->stack_end + 1U : 0;
}

static struct op_error *add_to_track(struct op_timeline_encoder *encoder, uint32_t context,
				     struct op_thread_id thread, uint32_t stack,
				     struct op_tally tally)
{
	const struct op_track_key key = track_key(encoder->body, context, thread, stack);
	struct op_encoded_track *track = op_table_put(&encoder->tracks, &key);
	if (!track)
		return op_error_no_memory();
	if (!track->rows++)
		track->context = context;
	op_tally_add(&track->tally, tally);
	return NULL;
}

static struct op_error *add_party(struct op_timeline_encoder *encoder, const struct op_party *party,
				  uint32_t stack)
{
	return party->context == OP_NONE ? NULL
					 : add_to_track(encoder, party->context, party->thread,
							stack, (struct op_tally){ 0 });
}

static uint32_t find_track(const struct writing *w, uint32_t context, struct op_thread_id thread,
			   uint32_t stack)
{
	const struct op_track_key key = track_key(w->encoder->body, context, thread, stack);
	return op_table_id(&w->encoder->tracks, op_table_find(&w->encoder->tracks, &key));
}

static int compare_busiest_first(const void *a, const void *b)
{
	const struct op_encoded_track *x = a;
	const struct op_encoded_track *y = b;
	int order = OP_ORDER(y->rows, x->rows);
	order = order ? order : OP_ORDER(x->context, y->context);
	order = order ? order : OP_ORDER(x->key.thread.pid, y->key.thread.pid);
	order = order ? order : OP_ORDER(x->key.thread.tid, y->key.thread.tid);
	return order ? order : OP_ORDER(x->key.stack, y->key.stack);
}

static struct op_error *beyond_limits(const char *what)
{
	return op_error_new("%s of the timeline is beyond the limits of the session format", what);
}

struct op_error *op_timeline_encoder_begin(struct op_timeline_encoder *encoder,
					   const struct op_session *body)
{
	const struct op_timeline *timeline = &body->timeline;
	encoder->body = body;
	OP_VEC_EACH(interval, &timeline->intervals)
		if (!op_stored_steps(interval))
			return beyond_limits("an interval");
	OP_VEC_EACH(entry, &timeline->entries) {
		if (entry->step >= op_stored_steps(&timeline->intervals.items[entry->interval]))
			return beyond_limits("a step");
		OP_TRY(add_to_track(encoder, entry->context, entry->thread, stack_of(entry),
				    entry->tally));
	}
	OP_VEC_EACH(wait, &timeline->waits) {
		if (wait->waiter.context == OP_NONE || wait->start_ns > wait->end_ns ||
		    wait->end_ns >= OP_MOST_TIME_NS || op_wait_ns(wait) >= OP_MOST_TIME_NS)
			return beyond_limits("a wait");
		OP_TRY(add_party(encoder, &wait->waiter, wait->stack_end + 1U));
		OP_TRY(add_party(encoder, &wait->waker, 0));
		OP_TRY(add_party(encoder, &wait->cpu_holder, 0));
	}
	if (encoder->tracks.count > OP_MOST_ROWS)
		return beyond_limits("the number of threads");
	op_vec_sort(&encoder->tracks, compare_busiest_first);
	op_table_reindex(&encoder->tracks);
	return NULL;
}

static uint64_t usual_period(const struct op_encoded_track *track)
{
	return track->tally.samples ? track->tally.period / track->tally.samples : 0;
}

static void put_tracks(const struct writing *w)
{
	const size_t chunk = op_put_chunk_begin(w->out, OP_CHUNK_TRACKS);
	uint64_t period = 0;
	OP_VEC_EACH(track, &w->encoder->tracks) {
		const struct op_thread_id thread = track->key.thread;
		const uint32_t flags = (thread.pid != OP_NONE ? OP_TRACK_PID : 0) |
				       (thread.tid != thread.pid ? OP_TRACK_TID : 0) |
				       (usual_period(track) != period ? OP_TRACK_PERIOD : 0);
		period = usual_period(track);
		op_buffer_varint(w->out, w->positions->contexts->items[track->context]);
		op_buffer_varint(w->out, (uint64_t)track->key.stack * OP_TRACK_STACK | flags);
		if (flags & OP_TRACK_PID)
			op_buffer_varint(w->out, thread.pid);
		if (flags & OP_TRACK_TID)
			op_buffer_signed_varint(w->out, (int64_t)thread.tid - thread.pid);
		if (flags & OP_TRACK_PERIOD)
			op_buffer_varint(w->out, period);
	}
	op_put_end(w->out, chunk);
}

/* Intervals, each with its entries. */

struct placed_entry {
	const struct op_timed *entry;
	uint32_t track;
};

static int compare_entries(const void *a, const void *b)
{
	const struct placed_entry *x = a;
	const struct placed_entry *y = b;
	int order = OP_ORDER(x->entry->interval, y->entry->interval);
	order = order ? order : OP_ORDER(x->entry->step, y->entry->step);
	order = order ? order : OP_ORDER(x->track, y->track);
	return order ? order : OP_ORDER(x->entry, y->entry);
}

static enum op_entry_form form_of(const struct op_timed *entry, uint64_t period)
{
	if (entry->leaf == OP_NONE)
		return OP_ENTRY_TOTAL;
	if (entry->kept != 1)
		return OP_ENTRY_SEVERAL;
	return entry->tally.samples == 1 && entry->tally.period == period ? OP_ENTRY_SAMPLE
									  : OP_ENTRY_DRAWN;
}

static void put_step(const struct writing *w, const struct placed_entry *rows, size_t count)
{
	op_buffer_varint(w->out, count);
	uint32_t track = 0;
	for (size_t i = 0; i < count; i++) {
		const struct op_timed *entry = rows[i].entry;
		const uint64_t period = usual_period(&w->encoder->tracks.items[rows[i].track]);
		const enum op_entry_form form = form_of(entry, period);
		struct last_leaf *last = &w->last[rows[i].track];
		const bool repeats =
			last->interval == entry->interval + 1 && last->leaf == entry->leaf;
		op_buffer_varint(w->out, (uint64_t)(rows[i].track - track) * OP_ENTRY_FORMS + form +
						 (repeats ? OP_ENTRY_SAME_LEAF : 0));
		track = rows[i].track;
		if (form != OP_ENTRY_TOTAL && !repeats) {
			op_buffer_varint(w->out, w->positions->frames->items[entry->leaf]);
			*last = (struct last_leaf){ entry->interval + 1, entry->leaf };
		}
		if (form == OP_ENTRY_SEVERAL)
			op_buffer_varint(w->out, entry->kept);
		if (form != OP_ENTRY_SAMPLE)
			op_put_tally(w->out, entry->tally, period);
	}
}

static void put_interval(const struct writing *w, const struct op_interval *interval,
			 const struct placed_entry *rows, size_t count)
{
	const size_t chunk = op_put_chunk_begin(w->out, OP_CHUNK_INTERVAL);
	op_buffer_varint(w->out, w->positions->spans->items[interval->span]);
	op_buffer_varint(w->out, interval->start_ns);
	op_buffer_varint(w->out, interval->end_ns - interval->start_ns);
	op_buffer_varint(w->out, interval->step_ns);
	op_buffer_varint(w->out, interval->thinning);
	op_buffer_varint(w->out, interval->interest);
	uint32_t step = 0;
	for (size_t first = 0, end = 0; first < count; first = end) {
		op_buffer_varint(w->out, rows[first].entry->step - step);
		step = rows[first].entry->step;
		while (end < count && rows[end].entry->step == step)
			end++;
		put_step(w, rows + first, end - first);
	}
	op_put_end(w->out, chunk);
}

static struct op_error *put_intervals(const struct writing *w)
{
	OP_LOCAL_VEC(struct placed_entry) rows = { 0 };
	OP_TRY(op_vec_reserve(&rows, w->timeline->entries.count));
	OP_VEC_EACH(entry, &w->timeline->entries)
		rows.items[rows.count++] =
			(struct placed_entry){ entry, find_track(w, entry->context, entry->thread,
								 stack_of(entry)) };
	op_vec_sort(&rows, compare_entries);
	for (size_t id = 0, first = 0, end = 0; id < w->timeline->intervals.count;
	     id++, first = end) {
		while (end < rows.count && rows.items[end].entry->interval == id)
			end++;
		put_interval(w, &w->timeline->intervals.items[id], rows.items + first, end - first);
	}
	return NULL;
}

/* Marks and waits. */

static void put_marks(const struct writing *w)
{
	const size_t chunk = op_put_chunk_begin(w->out, OP_CHUNK_MARKS);
	OP_VEC_EACH(mark, &w->timeline->marks) {
		op_buffer_varint(w->out, w->positions->spans->items[mark->span]);
		op_buffer_varint(w->out, mark->time_ns);
		op_put_text(w->out, mark->text);
	}
	op_put_end(w->out, chunk);
}

struct placed_wait {
	const struct op_wait *wait;
	uint32_t span;
};

static int compare_waits(const void *a, const void *b)
{
	const struct placed_wait *x = a;
	const struct placed_wait *y = b;
	int order = OP_ORDER(x->span, y->span);
	order = order ? order : OP_ORDER(x->wait->start_ns, y->wait->start_ns);
	return order ? order : OP_ORDER(x->wait, y->wait);
}

static void put_party(const struct writing *w, const struct op_party *party, uint32_t stack)
{
	if (party->context == OP_NONE)
		return;
	op_buffer_varint(w->out, find_track(w, party->context, party->thread, stack));
	op_put_optional(w->out, party->leaf == OP_NONE ? OP_NONE
						       : w->positions->frames->items[party->leaf]);
}

static void put_wait(const struct writing *w, const struct op_wait *wait)
{
	const uint32_t stored = (wait->woken_ns ? OP_STORED_WAIT_WOKEN : 0) |
				(wait->waker.context != OP_NONE ? OP_STORED_WAIT_WAKER : 0) |
				(wait->cpu_holder.context != OP_NONE ? OP_STORED_WAIT_HOLDER : 0);
	op_buffer_varint(w->out, wait->end_ns - wait->start_ns);
	op_buffer_varint(w->out, (uint64_t)wait->flags * OP_STORED_WAIT_FLAGS | stored);
	if (stored & OP_STORED_WAIT_WOKEN)
		op_buffer_varint(w->out, wait->end_ns - wait->woken_ns);
	if (wait->flags & OP_WAIT_JOINED) {
		op_buffer_varint(w->out, wait->count);
		op_buffer_varint(w->out, wait->joined_ns);
		op_buffer_varint(w->out, wait->joined_cpu_ns);
	}
	put_party(w, &wait->waiter, wait->stack_end + 1U);
	put_party(w, &wait->waker, 0);
	put_party(w, &wait->cpu_holder, 0);
}

static void put_waits_of_span(const struct writing *w, const struct placed_wait *rows, size_t count)
{
	uint64_t start_ns = rows[0].wait->start_ns;
	uint64_t end_ns = 0;
	for (size_t i = 0; i < count; i++)
		end_ns = OP_MAX(end_ns, rows[i].wait->end_ns);
	const size_t chunk = op_put_chunk_begin(w->out, OP_CHUNK_WAITS);
	op_buffer_varint(w->out, w->positions->spans->items[rows[0].span]);
	op_buffer_varint(w->out, start_ns);
	op_buffer_varint(w->out, end_ns - start_ns);
	for (size_t i = 0; i < count; i++) {
		op_buffer_varint(w->out, rows[i].wait->start_ns - start_ns);
		start_ns = rows[i].wait->start_ns;
		put_wait(w, rows[i].wait);
	}
	op_put_end(w->out, chunk);
}

static struct op_error *put_waits(const struct writing *w)
{
	const struct op_context_row *contexts = w->encoder->body->contexts.items;
	OP_LOCAL_VEC(struct placed_wait) rows = { 0 };
	OP_VEC_EACH(wait, &w->timeline->waits)
		OP_TRY(op_vec_push(&rows, (struct placed_wait){
						  wait, contexts[wait->waiter.context].key.span }));
	op_vec_sort(&rows, compare_waits);
	for (size_t first = 0, end = 0; first < rows.count; first = end) {
		while (end < rows.count && rows.items[end].span == rows.items[first].span)
			end++;
		put_waits_of_span(w, rows.items + first, end - first);
	}
	return NULL;
}

struct op_error *op_timeline_encode(const struct op_timeline_encoder *encoder,
				    const struct op_positions *positions, struct op_buffer *out)
{
	OP_AUTO_FREE struct last_leaf *last = calloc(encoder->tracks.count + 1, sizeof *last);
	if (!last)
		return op_error_no_memory();
	const struct writing w = { encoder, &encoder->body->timeline, positions, out, last };
	if (encoder->tracks.count)
		put_tracks(&w);
	if (w.timeline->marks.count)
		put_marks(&w);
	OP_TRY(put_intervals(&w));
	return put_waits(&w);
}
