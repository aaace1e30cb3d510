#include "pp/profile/slices.h"

#include "libop/base/clock.h"
#include "pp/profile/internal.h"

void op_slices_release(struct op_slices *slices)
{
	op_vec_release(&slices->all);
	op_ids_release(&slices->of_spans);
	op_vec_release(&slices->samples);
}

/* 0 if spans should stay whole. */
static uint64_t choose_length_ns(const struct op_profile *profile, unsigned most)
{
	static const uint32_t lengths_ms[] = { 10,    20,     50,     100,    200,    500,
					       1000,  2000,   5000,   10000,  20000,  30000,
					       60000, 120000, 300000, 600000, 1800000 };
	OP_VEC_EACH(column, &profile->columns)
		if (column->in_time)
			return 0;
	const double least_ms = op_profile_seconds(profile) * 1000 / most;
	for (size_t i = 0; i < OP_COUNT_OF(lengths_ms); i++)
		if (lengths_ms[i] >= least_ms)
			return lengths_ms[i] * OP_MILLISECOND_NS;
	return 0;
}

static bool overlaps(const struct op_profile *profile, const struct op_interval *in,
		     const struct op_slice *slice)
{
	return in->end_ns > slice->start_ns && in->start_ns < slice->end_ns &&
	       profile->spans.items[in->span].recording ==
		       profile->spans.items[slice->span].recording;
}

static bool can_split(const struct op_profile *profile, const struct op_slice *whole,
		      uint64_t length_ns)
{
	if (!length_ns || whole->end_ns <= whole->start_ns ||
	    (whole->end_ns - whole->start_ns) / 2 < length_ns ||
	    !op_timeline_covers(op_profile_session(profile),
				profile->spans.items[whole->span].recording, whole->start_ns,
				whole->end_ns))
		return false;
	OP_VEC_EACH(cut, &profile->internal->cut_spans)
		if (*cut == whole->span)
			return true;
	OP_VEC_EACH(in, &profile->timeline.intervals)
		if (in->thinning == OP_THINNING_NAMES && overlaps(profile, in, whole))
			return false;
	return true;
}

static uint64_t nearest_end_of_step(const struct op_profile *profile, uint32_t span,
				    uint64_t time_ns)
{
	const struct op_interval *in = op_interval_at(
		op_profile_session(profile), profile->spans.items[span].recording, time_ns);
	if (!in)
		return time_ns;
	const uint64_t start_ns = op_step_start_ns(in, op_step_at(in, time_ns));
	const uint64_t end_ns = op_step_end_ns(in, op_step_at(in, time_ns));
	return time_ns - start_ns < end_ns - time_ns ? start_ns : end_ns;
}

/* What is left at the end joins the last part if it is short, since its rate would be noise. */
static struct op_error *split(const struct op_profile *profile, struct op_slice whole,
			      uint64_t length_ns, struct op_slices *slices)
{
	struct op_slice part = { whole.span, .is_part = true, .end_ns = whole.start_ns };
	for (uint64_t done_ns = length_ns; part.end_ns < whole.end_ns; done_ns += length_ns) {
		const bool is_last = done_ns + length_ns / 2 > whole.end_ns - whole.start_ns;
		const uint64_t end_ns = is_last ? whole.end_ns
						: nearest_end_of_step(profile, whole.span,
								      whole.start_ns + done_ns);
		if (end_ns <= part.end_ns)
			continue;
		part.start_ns = part.end_ns;
		part.end_ns = OP_MIN(end_ns, whole.end_ns);
		OP_TRY(op_vec_push(&slices->all, part));
	}
	return NULL;
}

static struct op_error *fill(const struct op_profile *profile, uint32_t id,
			     struct op_slices *slices)
{
	struct op_slice *part = &slices->all.items[id];
	double variance = 0;
	double samples = 0;
	const struct op_timed *entries = profile->timeline.entries.items;
	const size_t count = profile->timeline.entries.count;
	OP_VEC_EACH(in, &profile->timeline.intervals) {
		if (!overlaps(profile, in, part))
			continue;
		const uint32_t interval = op_table_id(&profile->timeline.intervals, in);
		const uint32_t step = op_step_at(in, OP_MAX(in->start_ns, part->start_ns));
		for (size_t i = OP_COUNT_LEADING(at, count,
						 entries[at].interval != interval
							 ? entries[at].interval < interval
							 : entries[at].step < step);
		     i < count && entries[i].interval == interval &&
		     op_step_start_ns(in, entries[i].step) < part->end_ns;
		     i++) {
			const struct op_sliced row = { id, entries[i].context,
						       op_profile_entry_leaf(profile, &entries[i]),
						       op_profile_entry_within(profile, &entries[i],
									       part->start_ns,
									       part->end_ns) };
			if (row.tally.samples)
				OP_TRY(op_vec_push(&slices->samples, row));
			variance += op_entry_variance(&entries[i], row.tally.samples);
			samples += (double)row.tally.samples;
		}
	}
	part->margin_percent = op_margin_percent(variance, samples);
	return NULL;
}

struct op_error *op_slices_build(const struct op_profile *profile, unsigned most,
				 struct op_slices *slices)
{
	const uint64_t length_ns = choose_length_ns(profile, most);
	OP_TRY(op_ids_reset(&slices->of_spans, profile->spans.count));
	OP_AUTO_FREE bool *has_counts = calloc(profile->spans.count + 1, sizeof *has_counts);
	if (!has_counts)
		return op_error_no_memory();
	OP_VEC_EACH(count, &profile->counts)
		has_counts[profile->contexts.items[count->key.context].span] = true;
	for (uint32_t id = 0; id < profile->spans.count; id++) {
		const struct op_slice whole = { id,
						.start_ns = profile->spans.items[id].start_boot_ns,
						.end_ns = profile->spans.items[id].end_boot_ns };
		if (whole.end_ns == whole.start_ns && !has_counts[id])
			continue; /* it only brought what a mark saved */
		if (can_split(profile, &whole, length_ns)) {
			OP_TRY(split(profile, whole, length_ns, slices));
		} else {
			slices->of_spans.items[id] = (uint32_t)slices->all.count;
			OP_TRY(op_vec_push(&slices->all, whole));
		}
	}
	for (uint32_t id = 0; id < slices->all.count; id++)
		if (slices->all.items[id].is_part)
			OP_TRY(fill(profile, id, slices));
	return NULL;
}

/* With no timeline, a window takes every span that it touches, so whole seconds will do. */
void op_slice_text(const struct op_profile *profile, const struct op_slice *slice,
		   struct op_time_text *since, struct op_time_text *until)
{
	const struct op_session *session = op_profile_session(profile);
	if (!profile->timeline.intervals.count) {
		op_boots_span_text(&profile->internal->window.boots,
				   op_clock_of(session, &profile->spans.items[slice->span]), since,
				   until);
		return;
	}
	*since = op_profile_time_text(profile, slice->span, slice->start_ns);
	*until = op_profile_time_text(profile, slice->span, slice->end_ns);
}
