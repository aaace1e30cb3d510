#include "libop/store/format/decode_timeline.h"

#include "libop/base/clock.h"
#include "libop/store/format/resolver.h"
#include "libop/store/format/rows.h"

struct track {
	uint32_t context; /* a position */
	struct op_thread_id thread;
	uint16_t has_stack;
	uint16_t stack_end;
	uint64_t usual_period;
	uint32_t last_interval; /* plus one: in which it last had a leaf, */
	uint32_t last_leaf;     /* and that leaf's position */
};

/* What has become of one of the fragment's contexts. */
struct known_context {
	bool is_known;
	struct op_context key; /* with the span that it was last needed in, */
	uint32_t id;           /* and its id there */
	size_t total;          /* the last entry that has its total, plus one */
};

struct reading {
	struct op_resolver ids;
	const struct op_timeline_request *request;
	struct op_timeline *timeline;
	OP_VEC(struct track) tracks;
	struct known_context *contexts; /* by position */
};

static void reading_release(struct reading *r)
{
	op_resolver_release(&r->ids);
	op_vec_release(&r->tracks);
	free(r->contexts);
}

static struct track get_track(const struct reading *r, struct op_cursor *in, uint64_t period)
{
	struct track track = { .usual_period = period };
	track.context = (uint32_t)op_get_below(in, r->ids.fragment->contexts.count);
	const uint64_t flags = op_cursor_varint(in);
	track.thread.pid = flags & OP_TRACK_PID ? op_get_u32(in) : OP_NONE;
	track.thread.tid = track.thread.pid;
	if (flags & OP_TRACK_TID)
		track.thread.tid += (uint32_t)op_cursor_signed_varint(in);
	if (flags & OP_TRACK_PERIOD)
		track.usual_period = op_cursor_varint(in);
	track.has_stack = flags >= OP_TRACK_STACK;
	if (track.has_stack)
		track.stack_end = op_resolver_stack_end(&r->ids, flags / OP_TRACK_STACK - 1);
	return track;
}

/* Done once, for the first row that needs them. */
static struct op_error *read_tracks(struct reading *r)
{
	if (r->contexts)
		return NULL;
	r->contexts = calloc(r->ids.fragment->contexts.count + 1, sizeof *r->contexts);
	if (!r->contexts)
		return op_error_no_memory();
	uint64_t period = 0;
	for (struct op_cursor in = r->ids.fragment->tracks; in.left;) {
		const struct track track = get_track(r, &in, period);
		if (in.failed || r->tracks.count == OP_MOST_ROWS)
			return op_format_malformed();
		period = track.usual_period;
		OP_TRY(op_vec_push(&r->tracks, track));
	}
	const bool needs_frames = r->request->part == OP_TIMELINE_SAMPLES || r->request->waits;
	return needs_frames ? op_resolver_read_frames(&r->ids) : NULL;
}

static struct op_error *need_context(struct reading *r, const struct track *track, uint32_t span,
				     uint32_t *id)
{
	struct known_context *known = &r->contexts[track->context];
	if (!known->is_known)
		OP_TRY(op_resolver_get_context(&r->ids, track->context, &known->key));
	if (!known->is_known || known->key.span != span) {
		known->is_known = true;
		known->key.span = span;
		OP_TRY(op_session_add_context(r->ids.body, &known->key, &known->id));
	}
	*id = known->id;
	return NULL;
}

static struct op_error *need_leaf(struct reading *r, uint32_t *leaf)
{
	if (*leaf != OP_NONE && *leaf >= r->ids.stored_frames.count)
		return op_format_malformed();
	return op_resolver_need_frame(&r->ids, leaf);
}

/* Reads a span's position and a time, with which chunks of intervals and of waits begin. */
static uint32_t get_heading(const struct op_fragment *fragment, struct op_cursor *in,
			    struct op_time_range *time)
{
	const uint32_t position = (uint32_t)op_get_below(in, fragment->spans.count);
	time->start_ns = op_get_below(in, OP_MOST_TIME_NS);
	time->end_ns = time->start_ns + op_get_below(in, OP_MOST_TIME_NS - time->start_ns);
	return position;
}

static struct op_error *find_span(const struct reading *r, uint32_t position,
				  const struct op_time_range *time, uint32_t *span)
{
	return r->request->find_span(r->request->argument, position, time, span);
}

/* Intervals. */

/* `first` is where the entries of this step begin. */
static struct op_error *add_total(struct reading *r, const struct track *track, size_t first,
				  struct op_timed entry)
{
	size_t *total = &r->contexts[track->context].total;
	if (*total > first) {
		op_tally_add(&r->timeline->entries.items[*total - 1].tally, entry.tally);
		return NULL;
	}
	*total = r->timeline->entries.count + 1;
	entry.leaf = entry.thread.pid = entry.thread.tid = OP_NONE;
	entry.kept = entry.has_stack = entry.stack_end = 0;
	return op_vec_push(&r->timeline->entries, entry);
}

static void get_entry(struct op_cursor *in, uint64_t word, struct track *track,
		      struct op_timed *entry)
{
	const enum op_entry_form form = (enum op_entry_form)(word % OP_ENTRY_SAME_LEAF);
	entry->thread = track->thread;
	entry->has_stack = track->has_stack;
	entry->stack_end = track->stack_end;
	if (word & OP_ENTRY_SAME_LEAF) {
		if (track->last_interval != entry->interval + 1)
			op_cursor_fail(in);
	} else if (form != OP_ENTRY_TOTAL) {
		track->last_interval = entry->interval + 1;
		track->last_leaf = (uint32_t)op_get_below(in, OP_MOST_ROWS);
	}
	entry->leaf = form == OP_ENTRY_TOTAL ? OP_NONE : track->last_leaf;
	entry->kept = form == OP_ENTRY_SEVERAL ? op_get_u32(in) : form != OP_ENTRY_TOTAL;
	entry->tally = form == OP_ENTRY_SAMPLE ? (struct op_tally){ 1, track->usual_period }
					       : op_get_tally(in, track->usual_period);
}

static struct op_error *take_step(struct reading *r, struct op_cursor *in, uint32_t span,
				  struct op_timed entry)
{
	const size_t first = r->timeline->entries.count;
	size_t position = 0;
	for (uint64_t left = op_cursor_varint(in); left; left--) {
		const uint64_t word =
			op_get_below(in, (r->tracks.count - position) * OP_ENTRY_FORMS);
		OP_TRY(op_resolver_check(in));
		position += (size_t)(word / OP_ENTRY_FORMS);
		struct track *track = &r->tracks.items[position];
		get_entry(in, word, track, &entry);
		OP_TRY(need_context(r, track, span, &entry.context));
		if (r->request->part == OP_TIMELINE_TOTALS) {
			OP_TRY(add_total(r, track, first, entry));
		} else {
			OP_TRY(need_leaf(r, &entry.leaf));
			OP_TRY(op_vec_push(&r->timeline->entries, entry));
		}
	}
	return op_resolver_check(in);
}

/* Reads what comes before its entries. Its span is a position. */
static struct op_error *get_interval(const struct op_fragment *fragment, struct op_cursor *in,
				     struct op_interval *out)
{
	struct op_time_range time;
	out->span = get_heading(fragment, in, &time);
	out->start_ns = time.start_ns;
	out->end_ns = time.end_ns;
	out->step_ns = op_cursor_varint(in);
	const uint64_t thinning = op_cursor_varint(in);
	const uint64_t interest = op_cursor_varint(in);
	if (in->failed || !op_stored_steps(out))
		return op_format_malformed();
	if (thinning > OP_THINNING_NAMES || interest > OP_INTEREST_MARKED)
		return op_format_too_new();
	out->thinning = (enum op_thinning)thinning;
	out->interest = (enum op_interest)interest;
	return NULL;
}

static struct op_error *take_interval(struct reading *r, struct op_cursor in)
{
	struct op_interval interval = { 0 };
	OP_TRY(get_interval(r->ids.fragment, &in, &interval));
	const uint32_t steps = op_stored_steps(&interval);
	OP_TRY(find_span(r, interval.span,
			 &(struct op_time_range){ interval.start_ns, interval.end_ns },
			 &interval.span));
	if (interval.span == OP_NONE)
		return NULL;
	struct op_timed entry = { .interval = (uint32_t)r->timeline->intervals.count };
	OP_TRY(op_vec_push(&r->timeline->intervals, interval));
	while (in.left && r->request->part >= OP_TIMELINE_TOTALS) {
		OP_TRY(read_tracks(r));
		entry.step += (uint32_t)op_get_below(&in, steps - entry.step);
		OP_TRY(take_step(r, &in, interval.span, entry));
	}
	return NULL;
}

/* Marks and waits. */

static struct op_error *take_marks(struct reading *r, struct op_cursor in)
{
	while (in.left) {
		const uint32_t position = (uint32_t)op_get_below(&in, r->ids.fragment->spans.count);
		struct op_mark mark = { .time_ns = op_cursor_varint(&in) };
		mark.text = (char *)op_cursor_string(&in);
		OP_TRY(op_resolver_check(&in));
		OP_TRY(find_span(r, position, NULL, &mark.span));
		if (mark.span != OP_NONE)
			OP_TRY(op_timeline_add_mark(r->timeline, mark));
	}
	return NULL;
}

/* Until need_party(), its context is the position of its track, and its leaf a position too. */
static struct op_party get_party(const struct reading *r, struct op_cursor *in, bool is_stored)
{
	struct op_party party = { { OP_NONE, OP_NONE }, OP_NONE, OP_NONE };
	if (is_stored) {
		party.context = (uint32_t)op_get_below(in, r->tracks.count);
		party.leaf = op_get_optional(in, OP_MOST_ROWS);
	}
	return party;
}

static struct op_error *need_party(struct reading *r, uint32_t span, struct op_party *party)
{
	if (party->context == OP_NONE)
		return NULL;
	const struct track *track = &r->tracks.items[party->context];
	party->thread = track->thread;
	OP_TRY(need_context(r, track, span, &party->context));
	return need_leaf(r, &party->leaf);
}

/* Reads what follows its start. */
static void get_wait(const struct reading *r, struct op_cursor *in, uint64_t last_ns,
		     struct op_wait *wait)
{
	wait->end_ns = wait->start_ns + op_get_below(in, last_ns - wait->start_ns + 1);
	const uint64_t flags = op_get_below(in, (UINT16_MAX + UINT64_C(1)) * OP_STORED_WAIT_FLAGS);
	wait->flags = (uint16_t)(flags / OP_STORED_WAIT_FLAGS);
	if (flags & OP_STORED_WAIT_WOKEN)
		wait->woken_ns = wait->end_ns - op_cursor_varint(in);
	if (wait->flags & OP_WAIT_JOINED) {
		wait->count = op_get_u32(in);
		wait->joined_ns = op_get_below(in, OP_MOST_TIME_NS);
		wait->joined_cpu_ns = op_cursor_varint(in);
	}
	wait->waiter = get_party(r, in, true);
	wait->waker = get_party(r, in, flags & OP_STORED_WAIT_WAKER);
	wait->cpu_holder = get_party(r, in, flags & OP_STORED_WAIT_HOLDER);
}

static struct op_error *take_waits(struct reading *r, struct op_cursor in)
{
	struct op_time_range all;
	const uint32_t position = get_heading(r->ids.fragment, &in, &all);
	uint32_t span = OP_NONE;
	OP_TRY(op_resolver_check(&in));
	OP_TRY(find_span(r, position, &all, &span));
	if (span == OP_NONE)
		return NULL;
	OP_TRY(read_tracks(r));
	for (uint64_t start_ns = all.start_ns; in.left;) {
		start_ns += op_get_below(&in, all.end_ns - start_ns + 1);
		struct op_wait wait = { .start_ns = start_ns };
		get_wait(r, &in, all.end_ns, &wait);
		OP_TRY(op_resolver_check(&in));
		OP_TRY(find_span(r, position, &(struct op_time_range){ start_ns, wait.end_ns },
				 &span));
		if (span == OP_NONE)
			continue;
		wait.stack_end = r->tracks.items[wait.waiter.context].stack_end;
		OP_TRY(need_party(r, span, &wait.waiter));
		OP_TRY(need_party(r, span, &wait.waker));
		OP_TRY(need_party(r, span, &wait.cpu_holder));
		OP_TRY(op_vec_push(&r->timeline->waits, wait));
	}
	return NULL;
}

struct op_error *op_decode_timeline(struct op_fragment *fragment,
				    const struct op_timeline_request *request)
{
	OP_LOCAL(reading)
	r = { .ids = { .fragment = fragment, .head = request->head, .body = request->body },
	      .request = request,
	      .timeline = &request->body->timeline };
	OP_TRY(op_resolver_reset(&r.ids));
	OP_VEC_EACH(chunk, &fragment->timeline) {
		if (chunk->type == OP_CHUNK_WAITS)
			OP_TRY(request->waits ? take_waits(&r, chunk->rest) : NULL);
		else if (request->part != OP_TIMELINE_NONE)
			OP_TRY(chunk->type == OP_CHUNK_MARKS ? take_marks(&r, chunk->rest)
							     : take_interval(&r, chunk->rest));
	}
	return NULL;
}

struct op_error *op_timeline_measure(const struct op_fragment *fragment,
				     struct op_timeline_size *out)
{
	*out = (struct op_timeline_size){ 0 };
	OP_VEC_EACH(chunk, &fragment->timeline) {
		struct op_interval interval = { .step_ns = OP_SECOND_NS };
		if (chunk->type == OP_CHUNK_INTERVAL)
			OP_TRY(get_interval(fragment, (struct op_cursor[]){ chunk->rest },
					    &interval));
		out->bytes += (uint32_t)chunk->rest.left;
		out->is_marked |= interval.interest == OP_INTEREST_MARKED;
		if (chunk->type == OP_CHUNK_WAITS ||
		    (interval.step_ns < OP_SECOND_NS && interval.interest == OP_INTEREST_ORDINARY))
			out->fine_bytes += (uint32_t)chunk->rest.left;
	}
	return NULL;
}
