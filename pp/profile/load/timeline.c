/* Brings the timeline that was read into the form that pp/profile/timeline.h promises. */
#include "libop/base/clock.h"
#include "libop/model/intervals.h"
#include "pp/profile/load/steps.h"

struct op_error *op_add_placeholder_frame(struct op_session *session, const char *name,
					  uint32_t *frame)
{
	OP_LOCAL(op_image) image = { .kind = OP_IMAGE_UNKNOWN };
	struct op_frame_key key = { .parent = OP_NONE };
	OP_TRY(op_strings_add(&image.paths, name));
	OP_TRY(op_session_add_image(session, &image, &key.image));
	return op_session_add_frame(session, &key, frame);
}

static struct op_error *add_placeholders(struct op_profile *profile)
{
	static const char *const names[OP_PLACEHOLDERS] = {
		[OP_PLACEHOLDER_IDLE] = OP_NAME_IDLE, [OP_PLACEHOLDER_THINNED] = OP_NAME_THINNED
	};
	struct op_session *session = op_profile_session(profile);
	uint32_t *frames = profile->internal->placeholders;
	memset(frames, 0xff, sizeof profile->internal->placeholders);
	OP_VEC_EACH(entry, &session->timeline.entries) {
		if (entry->leaf != OP_NONE)
			continue;
		const enum op_placeholder which = op_profile_placeholder_of(profile, entry);
		if (frames[which] == OP_NONE)
			OP_TRY(op_add_placeholder_frame(session, names[which], &frames[which]));
	}
	return NULL;
}

const struct op_span *op_first_span(const struct op_session *session, uint32_t recording)
{
	const struct op_span *first = NULL;
	OP_VEC_EACH(span, &session->spans)
		if (span->recording == recording &&
		    (!first || span->start_boot_ns < first->start_boot_ns))
			first = span;
	return first;
}

/* As what a mark saved from before a reset is, unless a window asks for it. */
static bool is_before_every_span(const struct op_session *session, const struct op_interval *in)
{
	const struct op_span *own = &session->spans.items[in->span];
	return in->end_ns <= own->start_boot_ns &&
	       in->end_ns <= op_first_span(session, own->recording)->start_boot_ns;
}

struct position {
	int64_t elapsed_ns;
	uint32_t id;
};

static int compare_positions(const void *left, const void *right)
{
	const struct position *a = left;
	const struct position *b = right;
	return a->elapsed_ns != b->elapsed_ns ? OP_ORDER(a->elapsed_ns, b->elapsed_ns)
					      : OP_ORDER(a->id, b->id);
}

static struct op_error *order_intervals(struct op_profile *profile)
{
	struct op_timeline *timeline = &op_profile_session(profile)->timeline;
	OP_LOCAL_VEC(struct position) order = { 0 };
	for (uint32_t id = 0; id < timeline->intervals.count; id++) {
		const struct op_interval *in = &timeline->intervals.items[id];
		const struct position at = { op_profile_elapsed_ns(profile, in->span, in->start_ns),
					     id };
		if (!is_before_every_span(op_profile_session(profile), in))
			OP_TRY(op_vec_push(&order, at));
	}
	op_vec_sort(&order, compare_positions);
	OP_LOCAL(op_timeline) sorted = { 0 };
	OP_LOCAL(op_ids) ids = { 0 };
	OP_TRY(op_ids_reset(&ids, timeline->intervals.count));
	OP_VEC_EACH(at, &order) {
		ids.items[at->id] = (uint32_t)sorted.intervals.count;
		OP_TRY(op_vec_push(&sorted.intervals, timeline->intervals.items[at->id]));
	}
	OP_SWAP(timeline->intervals, sorted.intervals);
	OP_VEC_EACH(entry, &timeline->entries)
		entry->interval = ids.items[entry->interval];
	OP_VEC_KEEP(&timeline->entries, entry, entry->interval != OP_NONE);
	op_timeline_sort(timeline);
	return NULL;
}

static int compare_marks(const void *left, const void *right, void *profile)
{
	const struct op_mark *a = left;
	const struct op_mark *b = right;
	const int64_t a_ns = op_profile_elapsed_ns(profile, a->span, a->time_ns);
	const int64_t b_ns = op_profile_elapsed_ns(profile, b->span, b->time_ns);
	return a_ns != b_ns ? OP_ORDER(a_ns, b_ns) : strcmp(a->text, b->text);
}

static uint32_t span_of_wait(const struct op_profile *profile, const struct op_wait *wait)
{
	return op_profile_session(profile)->contexts.items[wait->waiter.context].key.span;
}

static int compare_waits(const void *left, const void *right, void *profile)
{
	const struct op_wait *a = left;
	const struct op_wait *b = right;
	const int64_t a_ns = op_profile_elapsed_ns(profile, span_of_wait(profile, a), a->start_ns);
	const int64_t b_ns = op_profile_elapsed_ns(profile, span_of_wait(profile, b), b->start_ns);
	return a_ns != b_ns ? OP_ORDER(a_ns, b_ns)
			    : OP_ORDER(a->waiter.thread.tid, b->waiter.thread.tid);
}

struct op_error *op_load_order_timeline(struct op_profile *profile)
{
	struct op_timeline *timeline = &op_profile_session(profile)->timeline;
	OP_TRY(order_intervals(profile));
	if (timeline->marks.count)
		qsort_r(timeline->marks.items, timeline->marks.count, sizeof(struct op_mark),
			compare_marks, profile);
	if (timeline->waits.count)
		qsort_r(timeline->waits.items, timeline->waits.count, sizeof(struct op_wait),
			compare_waits, profile);
	OP_TRY(add_placeholders(profile));
	op_profile_update(profile);
	return NULL;
}

static bool is_in_window(const struct op_profile *profile, uint32_t span, uint64_t start_ns,
			 uint64_t end_ns)
{
	return op_profile_clip(profile, span, &start_ns, &end_ns);
}

struct op_error *op_load_trim_timeline(struct op_profile *profile,
				       const struct op_profile_request *request)
{
	struct op_timeline *timeline = &op_profile_session(profile)->timeline;
	if (!request->timeline)
		op_timeline_release(timeline);
	const struct op_interval *intervals = timeline->intervals.items;
	OP_VEC_KEEP(&timeline->entries, entry,
		    is_in_window(profile, intervals[entry->interval].span,
				 op_step_start_ns(&intervals[entry->interval], entry->step),
				 op_step_end_ns(&intervals[entry->interval], entry->step)));
	OP_VEC_KEEP(
		&timeline->waits, wait,
		is_in_window(profile, span_of_wait(profile, wait), wait->start_ns, wait->end_ns));
	OP_VEC_EACH(mark, &timeline->marks)
		if (!is_in_window(profile, mark->span,
				  mark->time_ns - OP_MIN(mark->time_ns, OP_MILLISECOND_NS),
				  mark->time_ns + OP_MILLISECOND_NS))
			free(OP_MOVE(mark->text));
	OP_VEC_KEEP(&timeline->marks, mark, mark->text);
	op_profile_update(profile);
	return NULL;
}

struct op_error *op_load_choose_timeline(struct op_profile *profile, bool keep_others,
					 op_row_chooser *is_chosen, const void *argument)
{
	struct op_session *session = op_profile_session(profile);
	struct op_timeline *timeline = &session->timeline;
	struct op_timeline *others = &profile->internal->unchosen;
	size_t kept = 0;
	OP_VEC_EACH(entry, &timeline->entries) {
		const uint32_t leaf = op_profile_entry_leaf(profile, entry);
		if (is_chosen(argument, entry->context, session->frames.items[leaf].key.image))
			timeline->entries.items[kept++] = *entry;
		else if (keep_others)
			OP_TRY(op_vec_push(&others->entries, *entry));
	}
	timeline->entries.count = kept;
	kept = 0;
	OP_VEC_EACH(wait, &timeline->waits) {
		const struct op_party *waiter = &wait->waiter;
		const uint32_t image = waiter->leaf == OP_NONE
					       ? OP_NONE
					       : session->frames.items[waiter->leaf].key.image;
		if (is_chosen(argument, waiter->context, image))
			timeline->waits.items[kept++] = *wait;
		else if (keep_others)
			OP_TRY(op_vec_push(&others->waits, *wait));
	}
	timeline->waits.count = kept;
	return NULL;
}

static struct op_error *visit(uint32_t *leaf, op_leaf_visitor *visitor, void *argument)
{
	return *leaf == OP_NONE ? NULL : visitor(argument, leaf);
}

struct op_error *op_load_visit_leaves(struct op_profile *profile, op_leaf_visitor *visitor,
				      void *argument)
{
	struct op_timeline *const both[] = { &op_profile_session(profile)->timeline,
					     &profile->internal->unchosen };
	for (size_t i = 0; i < OP_COUNT_OF(both); i++) {
		OP_VEC_EACH(entry, &both[i]->entries)
			OP_TRY(visit(&entry->leaf, visitor, argument));
		OP_VEC_EACH(wait, &both[i]->waits) {
			OP_TRY(visit(&wait->waiter.leaf, visitor, argument));
			OP_TRY(visit(&wait->waker.leaf, visitor, argument));
			OP_TRY(visit(&wait->cpu_holder.leaf, visitor, argument));
		}
	}
	for (size_t i = 0; i < OP_PLACEHOLDERS; i++)
		OP_TRY(visit(&profile->internal->placeholders[i], visitor, argument));
	return NULL;
}
