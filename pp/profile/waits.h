/* Time in a profile: the event WAIT, the wall-clock event that is made from it, and what the
 * samples of other events come to in nanoseconds. load/waits.c says when they are chosen. */
#pragma once

#include "libop/model/wait_kind.h"
#include "pp/profile/functions.h"

/* event:WALL is the waits and the CPU time together. In it, CPU time has this kind of wait. */
#define OP_WALL_EVENT "WALL"
#define OP_WAIT_NAME_RUNNING "running"

/* Under event:WALL, that is also true of CPU time. */
static inline bool op_profile_is_wait(const struct op_profile *profile, uint32_t context)
{
	return op_event_is_wait(profile->contexts.items[context].event);
}

/* NULL if the context lacks that label. */
const char *op_profile_context_text(const struct op_profile *profile, uint32_t context,
				    enum op_label_key key);

/* A number that stands for that text in this profile; OP_NONE likewise. */
uint32_t op_profile_context_text_id(const struct op_profile *profile, uint32_t context,
				    enum op_label_key key);

static inline enum op_wait_kind op_profile_wait_kind(const struct op_profile *profile,
						     uint32_t context)
{
	return op_wait_kind_of_labels(profile->labels, profile->contexts.items[context].labels);
}

/* What one unit of an event's periods is worth; 0 if the event does not tell time. */
double op_event_unit_ns(const struct op_event *event, const struct op_recording *recording);

/* The time that samples stand for; 0 likewise. */
uint64_t op_profile_time_ns(const struct op_profile *profile, uint32_t context,
			    struct op_tally tally);

/* Whether any recording in the profile's time has waits, chosen or not; and an error if none has.
 */
bool op_profile_has_waits(const struct op_profile *profile);
OP_MUST_CHECK struct op_error *op_profile_need_waits(const struct op_profile *profile);

/* By recording: the event that best tells its CPU time, or NULL. The caller frees the array, which
 * is NULL without memory. */
const struct op_event **op_profile_clocks(const struct op_profile *profile);

/* Whether a context is of that event, and is not idle. */
bool op_profile_tells_cpu_time(const struct op_profile *profile, uint32_t context,
			       const struct op_event *const *clocks);

/* When a long wait turned into one for a CPU. Its end, if that is not known. */
static inline uint64_t op_wait_runnable_ns(const struct op_wait *wait)
{
	return wait->woken_ns ? OP_MIN(OP_MAX(wait->woken_ns, wait->start_ns), wait->end_ns)
			      : wait->end_ns;
}

/* Appends "thread (command, tid 7)", or as much of it as is known. It is not escaped. */
void op_profile_print_party(const struct op_profile *profile, const struct op_party *party,
			    struct op_buffer *out);

/* Replaces the list with the functions of a frame and its callers, outermost first. */
OP_MUST_CHECK struct op_error *op_profile_frame_functions(struct op_profile *profile, uint32_t leaf,
							  bool inlined, struct op_ids *functions);

/* To three digits, as in "850 us", "41.9 ms", "2.50 s" and "12.0 min". */
struct op_duration_text {
	char text[32];
} op_duration_text(uint64_t ns);
