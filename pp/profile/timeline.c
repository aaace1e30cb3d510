#include "pp/profile/timeline.h"

#include <math.h>

#include "libop/base/clock.h"
#include "libop/perf/record.h"
#include "pp/profile/internal.h"

#define LONGEST_SHORT_RUN_NS (3600 * OP_SECOND_NS)

/* A row can be from before its span, and the wall clock may have been set in between. */
static struct op_clock clock_at(const struct op_profile *profile, uint32_t id, uint64_t boot_ns)
{
	const struct op_session *session = op_profile_session(profile);
	const struct op_span *own = &session->spans.items[id];
	if (boot_ns < own->start_boot_ns || boot_ns > own->end_boot_ns)
		OP_VEC_EACH(span, &session->spans)
			if (span->recording == own->recording && boot_ns >= span->start_boot_ns &&
			    boot_ns <= span->end_boot_ns)
				return op_clock_of(session, span);
	return op_clock_of(session, own);
}

static bool is_short_run(const struct op_profile *profile)
{
	const struct op_boots *boots = &profile->internal->window.boots;
	const char *recorder = profile->recordings.items->recorder;
	return boots->all.count == 1 && boots->oldest.recording == boots->newest.recording &&
	       boots->newest.end_boot_ns - boots->oldest.start_boot_ns < LONGEST_SHORT_RUN_NS &&
	       !(recorder && op_text_starts_with(recorder, "oprofiled "));
}

struct op_time_text op_profile_time_text(const struct op_profile *profile, uint32_t span,
					 uint64_t boot_ns)
{
	const int64_t elapsed_ns = op_profile_elapsed_ns(profile, span, boot_ns);
	if (is_short_run(profile) && elapsed_ns > -(int64_t)OP_MILLISECOND_NS)
		return op_elapsed_time_text(elapsed_ns);
	return op_boots_time_text(&profile->internal->window.boots,
				  clock_at(profile, span, boot_ns), boot_ns);
}

int64_t op_profile_elapsed_ns(const struct op_profile *profile, uint32_t span, uint64_t boot_ns)
{
	const struct op_session *session = op_profile_session(profile);
	return op_boots_elapsed_ns(&profile->internal->window.boots,
				   op_clock_of(session, &session->spans.items[span]), boot_ns);
}

bool op_profile_wall_ns(const struct op_profile *profile, uint32_t span, uint64_t boot_ns,
			int64_t *wall_ns)
{
	return op_boots_wall_ns(&profile->internal->window.boots, clock_at(profile, span, boot_ns),
				boot_ns, wall_ns);
}

bool op_profile_clip(const struct op_profile *profile, uint32_t span, uint64_t *start_ns,
		     uint64_t *end_ns)
{
	if (!profile->windowed)
		return true;
	const struct op_session *session = op_profile_session(profile);
	const struct op_window_range range = op_window_range(
		&profile->internal->window, op_clock_of(session, &session->spans.items[span]));
	if (!op_window_overlaps(range, *start_ns, *end_ns))
		return false;
	*start_ns = OP_MAX(*start_ns, range.since_ns);
	*end_ns = OP_MIN(*end_ns, range.until_ns);
	return true;
}

enum op_placeholder op_profile_placeholder_of(const struct op_profile *profile,
					      const struct op_timed *entry)
{
	const struct op_session *session = op_profile_session(profile);
	const bool idle = op_labels_are_idle(&session->labels,
					     session->contexts.items[entry->context].key.labels);
	return idle ? OP_PLACEHOLDER_IDLE : OP_PLACEHOLDER_THINNED;
}

bool op_image_is_untimed(const struct op_image *image)
{
	return image->kind == OP_IMAGE_UNKNOWN &&
	       op_strings_contain(&image->paths, OP_NAME_NOT_SAMPLED);
}

uint32_t op_profile_entry_leaf(const struct op_profile *profile, const struct op_timed *entry)
{
	return entry->leaf != OP_NONE
		       ? entry->leaf
		       : profile->internal->placeholders[op_profile_placeholder_of(profile, entry)];
}

/* How much of an amount lies before a point of its step. `dither` is from 0 to 1, and spreads the
 * rounding so that entries of one sample do not all fall on the same side. */
static uint64_t amount_before(uint64_t amount, double share, double dither)
{
	const double before = (double)amount * share + dither;
	return share >= 1 || before >= (double)amount ? amount : (uint64_t)before;
}

static struct op_tally tally_before(const struct op_session *session, const struct op_timed *entry,
				    uint64_t time_ns)
{
	const struct op_interval *in = &session->timeline.intervals.items[entry->interval];
	const uint64_t start_ns = op_step_start_ns(in, entry->step);
	const uint64_t end_ns = op_step_end_ns(in, entry->step);
	if (time_ns <= start_ns)
		return (struct op_tally){ 0 };
	if (time_ns >= end_ns)
		return entry->tally;
	const uint64_t seed[] = { start_ns, entry->tally.period, entry->thread.tid,
				  entry->leaf == OP_NONE
					  ? 0
					  : session->frames.items[entry->leaf].key.offset };
	const double dither = (double)(op_table_hash(seed, sizeof seed) & 0xffff) / 0x10000;
	double share = (double)(time_ns - start_ns) / (double)(end_ns - start_ns);
	const uint64_t samples = amount_before(entry->tally.samples, share, dither);
	const uint32_t event = session->contexts.items[entry->context].key.event;
	if (entry->tally.samples && !op_event_is_wait(&session->events.items[event]))
		share = (double)samples / (double)entry->tally.samples;
	return (struct op_tally){ samples, amount_before(entry->tally.period, share, 0.5) };
}

struct op_tally op_profile_entry_within(const struct op_profile *profile,
					const struct op_timed *entry, uint64_t start_ns,
					uint64_t end_ns)
{
	const struct op_tally before = tally_before(op_profile_session(profile), entry, start_ns);
	const struct op_tally upto =
		tally_before(op_profile_session(profile), entry, OP_MAX(start_ns, end_ns));
	return (struct op_tally){ upto.samples - before.samples, upto.period - before.period };
}

double op_entry_variance(const struct op_timed *entry, uint64_t samples)
{
	if (!entry->kept || entry->kept >= entry->tally.samples)
		return 0;
	return (double)samples * (double)samples *
	       (1.0 / entry->kept - 1.0 / (double)entry->tally.samples);
}

/* A share p that is found from such draws has a variance of at most p(1 - p) times theirs, over the
 * total squared. Two standard deviations at the worst p, a half, are the root of that. */
double op_margin_percent(double variance, double samples)
{
	return samples > 0 ? OP_MIN(100 * sqrt(variance) / samples, 100) : 0;
}

const struct op_interval *op_interval_at(const struct op_session *session, uint32_t recording,
					 uint64_t time_ns)
{
	OP_VEC_EACH(in, &session->timeline.intervals)
		if (in->start_ns <= time_ns && time_ns < in->end_ns &&
		    session->spans.items[in->span].recording == recording)
			return in;
	return NULL;
}

bool op_timeline_covers(const struct op_session *session, uint32_t recording, uint64_t start_ns,
			uint64_t end_ns)
{
	bool any = false;
	OP_VEC_EACH(in, &session->timeline.intervals)
		if (in->start_ns <= start_ns && start_ns < in->end_ns &&
		    session->spans.items[in->span].recording == recording) {
			start_ns = in->end_ns;
			any = true;
		}
	return any && start_ns >= end_ns;
}

const struct op_marks *op_profile_marks(const struct op_profile *profile)
{
	return &profile->internal->window.marks;
}

const struct op_placed_mark *op_profile_placed_mark(const struct op_profile *profile,
						    const struct op_mark *mark)
{
	const struct op_marks *all = op_profile_marks(profile);
	const int64_t elapsed_ns = op_profile_elapsed_ns(profile, mark->span, mark->time_ns);
	for (size_t i = OP_COUNT_LEADING(at, all->count, all->items[at].elapsed_ns < elapsed_ns);
	     i < all->count && all->items[i].elapsed_ns == elapsed_ns; i++)
		if (!strcmp(all->items[i].text, mark->text))
			return &all->items[i];
	return NULL;
}

struct op_error *op_profile_find_unusual(struct op_profile *profile, struct op_unusuals *found)
{
	OP_LOCAL(op_ids) functions = { 0 };
	OP_TRY(op_ids_reset(&functions, profile->frames.count));
	OP_VEC_EACH(entry, &profile->timeline.entries) {
		if (entry->leaf == OP_NONE || functions.items[entry->leaf] != OP_NONE)
			continue;
		const struct op_frame_key *leaf = &profile->frames.items[entry->leaf].key;
		OP_TRY(op_profile_function_at(profile, leaf->image, leaf->offset,
					      &functions.items[entry->leaf]));
	}
	return op_unusual_find_by_function(op_profile_session(profile), functions.items, found);
}
