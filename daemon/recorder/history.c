#include "daemon/recorder/history.h"

#include "libop/model/intervals.h"
#include "libop/model/merge.h"
#include "libop/model/thin.h"

static void op_wanted_times_release(struct op_wanted_times *stretches)
{
	op_vec_release(stretches);
}

void op_history_release(struct op_history *history)
{
	OP_VEC_EACH(past, &history->flushes)
		op_session_release(&past->flush);
	op_vec_release(&history->flushes);
	op_wanted_times_release(&history->wanted);
	op_wanted_times_release(&history->saved);
}

void op_history_forget_saved(struct op_history *history)
{
	history->saved.count = 0;
	/* What only the last session wanted must not come into this one. */
	OP_VEC_EACH(stretch, &history->wanted)
		stretch->start_ns = OP_MIN(
			OP_MAX(stretch->start_ns, history->last_span.end_boot_ns), stretch->end_ns);
}

static uint64_t whole_second_before(uint64_t time_ns)
{
	return time_ns - time_ns % OP_USUAL_STEP_NS;
}

static uint64_t whole_second_after(uint64_t time_ns)
{
	return whole_second_before(time_ns + OP_USUAL_STEP_NS - 1);
}

/* The interest at a time, and how long it lasts, up to end_ns. */
static struct op_wanted_time stretch_from(const struct op_wanted_times *stretches, uint64_t time_ns,
					  uint64_t end_ns)
{
	const size_t next =
		OP_COUNT_LEADING(at, stretches->count, stretches->items[at].end_ns <= time_ns);
	if (next == stretches->count)
		return (struct op_wanted_time){ time_ns, end_ns, OP_INTEREST_ORDINARY };
	const struct op_wanted_time *found = &stretches->items[next];
	return found->start_ns > time_ns
		       ? (struct op_wanted_time){ time_ns, OP_MIN(found->start_ns, end_ns),
						  OP_INTEREST_ORDINARY }
		       : (struct op_wanted_time){ time_ns, OP_MIN(found->end_ns, end_ns),
						  found->interest };
}

/* Raises the interest of a stretch, and forgets what ends before a time. */
static struct op_error *raise_interest(struct op_wanted_times *stretches,
				       struct op_wanted_time raised, uint64_t forget_ns)
{
	OP_LOCAL(op_wanted_times) next = { 0 };
	for (uint64_t at_ns = forget_ns; at_ns < UINT64_MAX;) {
		const bool inside = at_ns >= raised.start_ns && at_ns < raised.end_ns;
		struct op_wanted_time part =
			stretch_from(stretches, at_ns,
				     inside                    ? raised.end_ns
				     : at_ns < raised.start_ns ? raised.start_ns
							       : UINT64_MAX);
		if (inside)
			part.interest = OP_MAX(part.interest, raised.interest);
		at_ns = part.end_ns;
		struct op_wanted_time *last = next.count ? &next.items[next.count - 1] : NULL;
		if (last && last->end_ns == part.start_ns && last->interest == part.interest)
			last->end_ns = part.end_ns;
		else if (part.interest != OP_INTEREST_ORDINARY)
			OP_TRY(op_vec_push(&next, part));
	}
	OP_SWAP(*stretches, next);
	return NULL;
}

/* The earliest time that a mark at this time wants. */
static uint64_t reach_back(uint64_t time_ns)
{
	return whole_second_before(time_ns - OP_MIN(time_ns, OP_BEFORE_MARK_NS));
}

static struct op_error *note_wanted(struct op_history *history, const struct op_session *flush)
{
	const uint64_t forget_ns = reach_back(flush->spans.items[0].start_boot_ns);
	OP_VEC_EACH(mark, &flush->timeline.marks) {
		const struct op_wanted_time around = {
			reach_back(mark->time_ns),
			whole_second_after(mark->time_ns + OP_AFTER_MARK_NS), OP_INTEREST_MARKED
		};
		history->mark_is_short |= around.start_ns < history->dropped_ns;
		OP_TRY(raise_interest(&history->wanted, around, forget_ns));
	}
	if (!flush->log)
		return NULL;
	OP_VEC_EACH(stall, &flush->log->wanted) {
		const struct op_wanted_time around = { whole_second_before(stall->start_ns),
						       whole_second_after(stall->end_ns),
						       stall->interest };
		OP_TRY(raise_interest(&history->wanted, around, forget_ns));
	}
	return NULL;
}

static struct op_error *thin_ordinary(struct op_history *history, struct op_session *flush)
{
	const struct op_thinning_limits usual =
		op_usual_limits(flush->recordings.items[0].cpu_count, &history->borrowed_contexts);
	OP_LOCAL_VEC(struct op_thinning_limits) limits = { 0 };
	while (limits.count < flush->timeline.intervals.count)
		OP_TRY(op_vec_push(&limits, usual));
	return op_timeline_thin(flush, limits.items);
}

/* Copies what the log's keys refer to. Rows that are added in order keep their ids. */
static struct op_error *copy_tables(struct op_session *into, const struct op_session *flush)
{
	uint32_t id;
	OP_TRY(op_session_copy_span(into, flush, flush->spans.items[0], &id));
	OP_VEC_EACH(event, &flush->events)
		OP_TRY(op_session_add_event(into, event, &id));
	OP_LOCAL(op_transfer) transfer = { .into = into, .from = flush };
	OP_TRY(op_transfer_begin(&transfer));
	for (uint32_t i = 0; i < flush->images.count; i++)
		OP_TRY(op_transfer_image(&transfer, &(uint32_t){ i }));
	for (uint32_t i = 0; i < flush->contexts.count; i++)
		OP_TRY(op_transfer_context(&transfer, &(uint32_t){ i }));
	if (into->images.count != flush->images.count ||
	    into->contexts.count != flush->contexts.count)
		return op_error_new("a flush has two rows for one image or context");
	OP_TRY(op_vec_reserve(&into->frames, flush->frames.count));
	for (; into->frames.count < flush->frames.count; into->frames.count++)
		into->frames.items[into->frames.count] = flush->frames.items[into->frames.count];
	return NULL;
}

static struct op_error *keep_log(struct op_history *history, struct op_session *flush)
{
	const struct op_span *span = &flush->spans.items[0];
	if (!flush->log || flush->log->incomplete || span->start_boot_ns >= span->end_boot_ns)
		return NULL;
	OP_LOCAL(op_session) copy = { 0 };
	OP_TRY(op_vec_reserve(&history->flushes, 1));
	OP_TRY(copy_tables(&copy, flush));
	struct op_past_flush *past = &history->flushes.items[history->flushes.count++];
	*past = (struct op_past_flush){ copy, span->start_boot_ns, op_session_bytes(&copy) };
	past->flush.log = OP_MOVE(flush->log);
	copy = (struct op_session){ 0 };
	return NULL;
}

/* Drops the oldest samples, until the rest are recent and fit. */
static void trim(struct op_history *history)
{
	const uint64_t forget_ns = reach_back(history->last_span.end_boot_ns);
	uint64_t bytes = 0;
	OP_VEC_EACH(past, &history->flushes)
		bytes += past->table_bytes + op_sample_log_bytes(past->flush.log);
	while (history->flushes.count) {
		struct op_past_flush *past = &history->flushes.items[0];
		struct op_sample_log *log = past->flush.log;
		const uint64_t end_ns = past->flush.spans.items[0].end_boot_ns;
		const bool is_old = end_ns <= OP_MAX(forget_ns, past->whole_from_ns) ||
				    (log->blocks.count &&
				     log->blocks.items[0]->last_tick < forget_ns / OP_LOG_TICK_NS);
		if (!is_old && bytes <= history->most_bytes)
			return;

		bytes -= op_sample_log_bytes(log);
		const uint64_t after_ns =
			log->blocks.count ? op_sample_log_drop_block(log) : end_ns;
		/* A sample from before the span counts as one of its first tick. */
		past->whole_from_ns =
			OP_MAX(past->whole_from_ns,
			       whole_second_after(OP_MAX(
				       after_ns, past->flush.spans.items[0].start_boot_ns + 1)));
		if (!is_old)
			history->dropped_ns = OP_MIN(past->whole_from_ns, end_ns);
		if (end_ns > OP_MAX(forget_ns, past->whole_from_ns)) {
			bytes += op_sample_log_bytes(log);
			continue;
		}
		bytes -= past->table_bytes;
		op_session_release(&past->flush);
		op_vec_splice(&history->flushes, 0, 1, 0);
	}
}

/* Covers the span of a flush that has its log. */
static struct op_error *add_intervals(const struct op_history *history, struct op_session *flush)
{
	const struct op_span *span = &flush->spans.items[0];
	const bool whole = history->keeps_every_sample;
	const struct op_interval interval = { .thinning =
						      whole ? OP_THINNING_NONE : OP_THINNING_SOME,
					      .start_ns = span->start_boot_ns,
					      .end_ns = span->end_boot_ns,
					      .step_ns =
						      whole ? OP_FINE_STEP_NS : OP_USUAL_STEP_NS };
	const struct op_log_request request = { &interval, interval.start_ns < interval.end_ns,
						op_entries_within(history->most_bytes), false };
	return op_log_add_intervals(flush, &request);
}

static struct op_error *add_timeline(struct op_history *history, struct op_session *flush)
{
	OP_TRY(note_wanted(history, flush));
	OP_TRY(add_intervals(history, flush));
	if (!history->keeps_every_sample) {
		OP_TRY(thin_ordinary(history, flush));
		OP_TRY(keep_log(history, flush));
	}
	/* Where no log is kept, this is all the timeline that there will be. */
	OP_VEC_EACH(wanted, &history->wanted)
		OP_TRY(op_timeline_raise_interest(flush, 0, wanted->start_ns, wanted->end_ns,
						  wanted->interest));
	return NULL;
}

struct op_error *op_history_add(struct op_history *history, struct op_session *flush)
{
	history->last_span = flush->spans.items[flush->spans.count - 1];
	if (!flush->log && !history->keeps_every_sample)
		history->dropped_ns = history->last_span.end_boot_ns;
	struct op_error *err = add_timeline(history, flush);
	op_sample_log_free(OP_MOVE(flush->log));
	return err;
}

/* The first second, or part of one, that is wanted and not yet saved. It is empty if
 * the flush has none. */
static struct op_wanted_time next_unsaved(const struct op_history *history,
					  const struct op_past_flush *past)
{
	const uint64_t end_ns = past->flush.spans.items[0].end_boot_ns;
	for (uint64_t at_ns = past->whole_from_ns; at_ns < end_ns;) {
		struct op_wanted_time wanted = stretch_from(&history->wanted, at_ns, end_ns);
		const struct op_wanted_time saved =
			stretch_from(&history->saved, at_ns, wanted.end_ns);
		wanted.end_ns = OP_MIN(saved.end_ns, whole_second_after(at_ns + 1));
		if (wanted.interest > saved.interest)
			return wanted;
		at_ns = saved.end_ns;
	}
	return (struct op_wanted_time){ 0 };
}

/* Copies every sample of a stretch from an earlier flush. */
static struct op_error *copy_stretch(const struct op_history *history, struct op_session *old,
				     struct op_wanted_time stretch, struct op_transfer *transfer)
{
	const struct op_interval interval = { .thinning = OP_THINNING_NONE,
					      .interest = stretch.interest,
					      .start_ns = stretch.start_ns,
					      .end_ns = stretch.end_ns,
					      .step_ns = OP_FINE_STEP_NS };
	const struct op_log_request request = { &interval, 1,
						op_entries_within(history->most_bytes), false };
	if (!op_table_reserve(&old->frames, 1)) /* which makes their index */
		return op_error_no_memory();
	struct op_error *err = op_log_add_intervals(old, &request);
	if (!err && !(err = op_transfer_begin(transfer)))
		err = op_transfer_timeline(transfer);
	op_timeline_release(&old->timeline);
	return err;
}

static struct op_error *take_from(struct op_history *history, struct op_past_flush *past,
				  struct op_session *out)
{
	struct op_session *old = &past->flush;
	OP_LOCAL(op_ids) events = { 0 };
	OP_LOCAL(op_transfer) transfer = { .into = out, .from = old, .events = &events };
	for (struct op_wanted_time next;
	     (next = next_unsaved(history, past)).interest &&
	     out->timeline.entries.count < op_entries_within(history->most_bytes) / 4;) {
		struct op_span span = history->last_span;
		span.start_boot_ns = span.end_boot_ns;
		OP_TRY(op_session_copy_span(out, old, span, &(uint32_t){ 0 }));
		OP_TRY(op_ids_reset(&events, old->events.count));
		for (size_t i = 0; i < events.count; i++)
			OP_TRY(op_session_add_event(out, &old->events.items[i], &events.items[i]));
		OP_TRY(copy_stretch(history, old, next, &transfer));
		OP_TRY(raise_interest(&history->saved, next,
				      history->flushes.items[0].whole_from_ns));
	}
	return NULL;
}

struct op_error *op_history_take(struct op_history *history, struct op_session *out)
{
	struct op_error *err = NULL;
	OP_VEC_EACH(past, &history->flushes)
		if (!err)
			err = take_from(history, past, out);
	if (!err && out->spans.count)
		err = op_timeline_join(&out->timeline);
	if (err) /* an interval with a part of its samples would replace a whole one */
		op_session_release(out);
	if (!out->spans.count)
		trim(history);
	return err;
}
