/* The timeline of a profile: when its samples were taken, its marks and its long waits. The rows
 * are those of libop/model/timeline.h, and their ids are positions in the profile's arrays.
 *
 *	request.timeline = true;
 *	OP_TRY(op_profile_load(&request, &messages, &profile));
 *	OP_VEC_EACH(entry, &profile->timeline.entries) {
 *		const struct op_interval *in = &profile->timeline.intervals.items[entry->interval];
 *		const uint64_t start_ns = op_step_start_ns(in, entry->step);
 *		puts(op_profile_time_text(profile, in->span, start_ns).text);
 *	}
 *
 * A time is always a span and a CLOCK_BOOTTIME, since a session can hold several boots. Contexts
 * have only the labels in request.labels, and frames have their callers whatever request.stacks
 * says. A session from before timelines, or one that has aged, has time with no interval. */
#pragma once

#include "libop/model/unusual.h"
#include "pp/profile/profile.h"

/* The images of samples for which a thinned timeline has only a total. */
#define OP_NAME_IDLE "[idle]"
#define OP_NAME_THINNED "[thinned]"

/* The time as --since and --until take it, to the nearest millisecond: "+1.25s" in one short run,
 * and otherwise "2026-01-31T03:12:07.25", or "boot+12.5s" with no clock. A shell leaves it alone.
 */
struct op_time_text op_profile_time_text(const struct op_profile *profile, uint32_t span,
					 uint64_t boot_ns);

/* Nanoseconds from the start of the session, whatever the window, on one axis for all boots. Boots
 * with no clock follow each other without a gap. */
int64_t op_profile_elapsed_ns(const struct op_profile *profile, uint32_t span, uint64_t boot_ns);

/* Nanoseconds since 1970. False if the clock was never set in that boot. */
bool op_profile_wall_ns(const struct op_profile *profile, uint32_t span, uint64_t boot_ns,
			int64_t *wall_ns);

/* Narrows a stretch of time to what --since and --until ask for. False if nothing is left. */
bool op_profile_clip(const struct op_profile *profile, uint32_t span, uint64_t *start_ns,
		     uint64_t *end_ns);

/* The span that the times of a long wait belong to. */
static inline uint32_t op_profile_wait_span(const struct op_profile *profile,
					    const struct op_wait *wait)
{
	return profile->contexts.items[wait->waiter.context].span;
}

/* Whether its samples are in no entry: they stand for CPU time that no sample saw. */
bool op_image_is_untimed(const struct op_image *image);

/* An entry's leaf, or a frame of OP_NAME_IDLE or OP_NAME_THINNED if it has none. */
uint32_t op_profile_entry_leaf(const struct op_profile *profile, const struct op_timed *entry);

/* An entry's share, by time, of a stretch. Those of stretches that touch add up exactly. */
struct op_tally op_profile_entry_within(const struct op_profile *profile,
					const struct op_timed *entry, uint64_t start_ns,
					uint64_t end_ns);

/* The marks of the whole session, and the one of them that is a mark of the timeline. That is NULL
 * if the mark was made while the session was being read. */
const struct op_marks *op_profile_marks(const struct op_profile *profile);
const struct op_placed_mark *op_profile_placed_mark(const struct op_profile *profile,
						    const struct op_mark *mark);

/* The seconds that stand out among the chosen entries, whose functions it looks up. */
OP_MUST_CHECK struct op_error *op_profile_find_unusual(struct op_profile *profile,
						       struct op_unusuals *found);
