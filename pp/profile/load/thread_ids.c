/* Counts know their process and thread only if the recording was made with --separate=thread. But
 * each sample in the timeline does. So where that has every sample, a report that asks for those
 * numbers is counted from it. It is all or nothing: a part of a thread would pass for the whole. */
#include "libop/model/intervals.h"
#include "pp/profile/load/steps.h"

static bool chooses_by(const struct op_profile_spec *spec, uint32_t key)
{
	const struct op_strings *values = &spec->values[OP_TAG_OF_LABEL(key)];
	return values->count && !op_strings_contain(values, "all");
}

bool op_request_has_thread_ids(const struct op_profile_request *request)
{
	return request->by_thread_id || chooses_by(request->spec, OP_LABEL_TGID) ||
	       chooses_by(request->spec, OP_LABEL_TID);
}

/* Branches have no times, and short waits are only sampled. */
static bool has_every_sample(const struct op_profile *profile,
			     const struct op_profile_request *request)
{
	const struct op_session *session = op_profile_session(profile);
	if (session->branches.count)
		return false;
	OP_VEC_EACH(event, &session->events)
		if (op_event_is_wait(event) && op_request_allows_event(request, event))
			return false;
	for (uint32_t id = 0; id < session->spans.count; id++) {
		const struct op_span *span = &session->spans.items[id];
		uint64_t start_ns = span->start_boot_ns, end_ns = span->end_boot_ns;
		if (op_profile_clip(profile, id, &start_ns, &end_ns) &&
		    !op_timeline_covers(session, span->recording, start_ns, end_ns))
			return false;
	}
	OP_VEC_EACH(in, &session->timeline.intervals) {
		uint64_t start_ns = in->start_ns, end_ns = in->end_ns;
		if (in->thinning != OP_THINNING_NONE &&
		    op_profile_clip(profile, in->span, &start_ns, &end_ns))
			return false;
	}
	return true;
}

struct op_error *op_load_thread_ids(struct op_profile *profile,
				    const struct op_profile_request *request, bool *labelled)
{
	struct op_session *session = op_profile_session(profile);
	*labelled = profile->internal->wants_thread_ids && has_every_sample(profile, request);
	if (!*labelled)
		return NULL;
	OP_VEC_EACH(entry, &session->timeline.entries) {
		if (entry->thread.tid == OP_NONE)
			continue;
		struct op_context context = session->contexts.items[entry->context].key;
		OP_TRY(op_labels_add(&session->labels, &context.labels,
				     (struct op_label){ OP_LABEL_TGID, entry->thread.pid, NULL }));
		OP_TRY(op_labels_add(&session->labels, &context.labels,
				     (struct op_label){ OP_LABEL_TID, entry->thread.tid, NULL }));
		OP_TRY(op_session_add_context(session, &context, &entry->context));
	}
	op_timeline_sort(&session->timeline);
	return NULL;
}
