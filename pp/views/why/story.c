#include "pp/views/why/story.h"

#include <ctype.h>
#include <inttypes.h>

#include "libop/base/clock.h"
#include "libop/base/escape.h"

enum {
	LINE_BYTES = 79,
	FIRST_PLACE_BYTES = 125, /* two lines */
	PLACE_BYTES = 71,        /* one */
	MOST_LINKS = 5,
	MOST_PEERS = 3,
};

#define INDENT "   "
#define LEAST_DEADLOCK_NS (OP_SECOND_NS / 2)
#define TIME(ns) op_duration_text(ns).text

void op_story_release(struct op_story *story)
{
	op_vec_release(&story->told);
}

void op_story_paragraph(struct op_buffer *out, const char *lead, const struct op_buffer *text)
{
	OP_LOCAL(op_buffer) escaped = { 0 };
	op_escape_text(&escaped, op_buffer_text(text));
	out->failed |= text->failed || escaped.failed;
	const size_t room = LINE_BYTES - strlen(lead);
	const char *rest = op_buffer_text(&escaped);
	for (bool first = true; *rest; first = false) {
		size_t length = strlen(rest);
		if (length > room) {
			const char *space = memrchr(rest, ' ', room + 1);
			if (space && space > rest &&
			    isdigit((unsigned char)space[-1])) /* before a unit */
				space = memrchr(rest, ' ', (size_t)(space - rest));
			length = space ? (size_t)(space - rest) : strcspn(rest, " ");
		}
		op_buffer_printf(out, "%*s%.*s\n", (int)strlen(lead), first ? lead : "",
				 (int)length, rest);
		rest += length + strspn(rest + length, " ");
	}
}

/* Writes the sentence, and empties it. */
static void say(const struct op_story *story, const char *lead, struct op_buffer *sentence)
{
	op_story_paragraph(story->out, lead, sentence);
	op_buffer_truncate(sentence, 0);
}

static struct op_error *say_place(const struct op_story *story, uint32_t leaf, size_t room)
{
	OP_LOCAL(op_buffer) place = { 0 };
	OP_TRY(op_place_print(&story->stalls->places, leaf, room, &place));
	say(story, INDENT "  in ", &place);
	return NULL;
}

static const struct op_profile *profile_of(const struct op_story *story)
{
	return story->stalls->places.profile;
}

const char *op_story_purpose(const struct op_wait_place *place)
{
	if (place->kind == OP_WAIT_KIND_CPU)
		return "for a CPU";
	if (place->kind == OP_WAIT_KIND_DISK)
		return "for the disk or a page";
	if (place->signs & (OP_PLACE_MUTEX | OP_PLACE_LOCK_NAME))
		return "for a lock";
	if (place->signs & OP_PLACE_FULL_PIPE)
		return "to write to a full pipe";
	if (place->signs & OP_PLACE_FULL_SOCKET)
		return "to write to a full socket";
	if (place->signs & OP_PLACE_CHILD)
		return "for a child to end";
	if (place->kind == OP_WAIT_KIND_LOCK)
		return "for a lock or a condition";
	return place->kind == OP_WAIT_KIND_SLEEP ? "asleep or polling" : "off its CPU";
}

bool op_story_has_told(const struct op_story *story, const struct op_action *wait)
{
	OP_VEC_EACH(told, &story->told)
		if (*told == wait)
			return true;
	return false;
}

/* Ends a sentence with "ran for 40 ms, 90% of it", and then says where. */
static struct op_error *say_ran(struct op_story *story, const struct op_doings *doings,
				struct op_buffer *sentence)
{
	op_buffer_printf(sentence, "ran for %s%s", doings->estimated ? "about " : "",
			 TIME(doings->ran_ns));
	if (doings->who.leaf != OP_NONE)
		op_buffer_printf(sentence, ", %.0f%% of it",
				 100 * (double)doings->top_ns / (double)OP_MAX(doings->ran_ns, 1));
	say(story, INDENT, sentence);
	return say_place(story, doings->who.leaf, PLACE_BYTES);
}

/* For a CPU whose holder is not known. Samples do not say which CPU they are from. */
static struct op_error *say_busiest(struct op_story *story, uint32_t waiter,
				    struct op_timespan time, const char *when)
{
	OP_LOCAL(op_buffer) sentence = { 0 };
	struct op_doings busiest;
	OP_TRY(op_activity_busiest(&story->stalls->activity, OP_NONE, waiter, time, &busiest));
	if (busiest.ran_ns < op_timespan_ns(time) / 10 || !busiest.ran_ns) {
		op_buffer_printf(&sentence,
				 "No recorded thread ran much %s: many threads together, other "
				 "programs, a CPU quota or interrupts may have kept it waiting.",
				 when);
		say(story, INDENT, &sentence);
		return NULL;
	}
	op_buffer_printf(&sentence, "The busiest thread on any CPU %s was ", when);
	op_profile_print_party(profile_of(story), &busiest.who, &sentence);
	op_buffer_printf(&sentence, ", which ");
	return say_ran(story, &busiest, &sentence);
}

static struct op_error *say_cpu_holder(struct op_story *story, const struct op_action *action,
				       struct op_timespan time)
{
	const struct op_party *holder = &action->wait->cpu_holder;
	if (holder->context == OP_NONE)
		return say_busiest(story, action->thread.tid, time, "meanwhile");
	OP_LOCAL(op_buffer) sentence = { 0 };
	op_buffer_printf(&sentence, "The CPU was held longest by ");
	op_profile_print_party(profile_of(story), holder, &sentence);
	struct op_doings doings;
	OP_TRY(op_activity_of(&story->stalls->activity, holder->thread.tid, time, &doings));
	if (doings.ran_ns > op_timespan_ns(time) / 10) {
		op_buffer_printf(&sentence, ", which meanwhile ");
		return say_ran(story, &doings, &sentence);
	}
	op_buffer_u8(&sentence, '.');
	say(story, INDENT, &sentence);
	return NULL;
}

/* For a lock whose waker is not known. */
static struct op_error *say_possible_holder(struct op_story *story, struct op_thread_id waiter,
					    struct op_timespan time, bool *found)
{
	struct op_doings busiest = { 0 };
	if (waiter.pid != OP_NONE)
		OP_TRY(op_activity_busiest(&story->stalls->activity, waiter.pid, waiter.tid, time,
					   &busiest));
	*found = busiest.ran_ns && busiest.ran_ns >= op_timespan_ns(time) / 5;
	if (!*found)
		return NULL;
	OP_LOCAL(op_buffer) sentence = { 0 };
	op_buffer_printf(&sentence, "The holder may be ");
	op_profile_print_party(profile_of(story), &busiest.who, &sentence);
	op_buffer_printf(&sentence, ", of the same process, which meanwhile ");
	return say_ran(story, &busiest, &sentence);
}

/* The kernel does not know who holds a futex, so a cycle cannot be shown: only that several threads
 * of a process were stuck at once, and that none worked towards releasing them. */
static struct op_error *say_stuck(struct op_story *story, const struct op_action *action,
				  struct op_timespan time)
{
	bool has_holder;
	OP_TRY(say_possible_holder(story, action->thread, time, &has_holder));
	OP_LOCAL(op_buffer) sentence = { 0 };
	unsigned peers = 0;
	OP_VEC_EACH(other, &story->stalls->activity.waits) {
		bool stuck = false;
		if (!has_holder && other != action && other->thread.pid == action->thread.pid &&
		    op_timespan_ns(op_timespan_overlap(other->time, action->time)) >=
			    LEAST_DEADLOCK_NS)
			OP_TRY(op_stalls_is_stuck(story->stalls, other, &stuck));
		if (!stuck)
			continue;
		OP_TRY(op_vec_push(&story->told, other));
		if (++peers > MOST_PEERS)
			continue;
		op_buffer_printf(&sentence, "%s", peers == 1 ? "Possible deadlock: " : "So did ");
		op_profile_print_party(profile_of(story), &other->wait->waiter, &sentence);
		op_buffer_printf(&sentence, "%s for %s",
				 peers == 1 ? " also waited in vain for a lock," : ",",
				 TIME(op_timespan_ns(other->time)));
		say(story, INDENT, &sentence);
		OP_TRY(say_place(story, other->wait->waiter.leaf, FIRST_PLACE_BYTES));
	}
	if (peers > MOST_PEERS)
		op_buffer_printf(&sentence, "So did %u more. ", peers - MOST_PEERS);
	if (!has_holder)
		op_buffer_printf(&sentence,
				 "No thread of the process ran much meanwhile. Who holds %s "
				 "is not recorded.",
				 peers ? "each lock" : "the lock");
	say(story, INDENT, &sentence);
	return NULL;
}

static struct op_error *say_interrupt(struct op_story *story, const struct op_action *action,
				      uint32_t signs)
{
	const char *source = "an interrupt";
	if (signs & OP_PLACE_DISK)
		source = "the disk's interrupt";
	else if (signs & OP_PLACE_NETWORK)
		source = "a packet from the network";
	else if (signs & OP_PLACE_TIMER)
		source = "a timer: it had asked to sleep, or it timed out";
	OP_LOCAL(op_buffer) sentence = { 0 };
	op_buffer_printf(&sentence, "That was ended by %s.", source);
	say(story, INDENT, &sentence);
	if (signs & (OP_PLACE_DISK | OP_PLACE_NETWORK | OP_PLACE_TIMER) ||
	    action->wait->waker.context == OP_NONE)
		return NULL;
	return say_place(story, action->wait->waker.leaf, PLACE_BYTES);
}

/* Says what the waker did. If that was mostly a long wait, sets *next to it. */
static struct op_error *say_waker(struct op_story *story, const struct op_action *action,
				  struct op_timespan time, const struct op_action **next)
{
	const struct op_profile *profile = profile_of(story);
	struct op_party waker = action->wait->waker;
	struct op_doings doings;
	OP_TRY(op_activity_of(&story->stalls->activity, waker.thread.tid, time, &doings));
	if (!op_profile_context_text(profile, waker.context, OP_LABEL_THREAD))
		waker.context = doings.who.context;
	OP_LOCAL(op_buffer) sentence = { 0 };
	op_buffer_printf(&sentence, "That was ended by ");
	op_profile_print_party(profile, &waker, &sentence);
	OP_VEC_EACH(told, &story->told) {
		if (*told == action || (*told)->wait->waker.thread.tid != waker.thread.tid ||
		    op_timespan_ns(op_timespan_overlap((*told)->time, time)) <
			    op_timespan_ns(time) / 2)
			continue;
		uint32_t named, signs; /* none, if that thread only had an interrupt */
		OP_TRY(op_stalls_read_waker(story->stalls, *told, &named, &signs));
		if (named == OP_NONE)
			continue;
		op_buffer_printf(&sentence, ", as above.");
		say(story, INDENT, &sentence);
		return NULL;
	}
	const uint64_t most_ns = OP_MAX(doings.ran_ns, OP_MAX(doings.waited_ns, doings.short_ns));
	if (!most_ns ||
	    doings.ran_ns + doings.waited_ns + doings.short_ns < op_timespan_ns(time) / 10) {
		op_buffer_printf(&sentence, ", of which little else was recorded in that time.");
		say(story, INDENT, &sentence);
		return say_place(story, waker.leaf, PLACE_BYTES);
	}
	op_buffer_printf(&sentence, ", which meanwhile ");
	if (most_ns == doings.ran_ns)
		return say_ran(story, &doings, &sentence);

	struct op_wait_place place;
	if (most_ns == doings.waited_ns) {
		const struct op_action *own = *next = doings.longest_wait;
		OP_TRY(op_stalls_read_wait(story->stalls, own, &place));
		const uint64_t own_ns = op_timespan_ns(op_timespan_overlap(own->time, time));
		op_buffer_printf(&sentence, "waited %s", TIME(doings.waited_ns));
		if (own_ns < doings.waited_ns / 10 * 9)
			op_buffer_printf(&sentence, " in all, the longest %s", TIME(own_ns));
	} else {
		const struct op_timed *entry = doings.short_wait->entry;
		OP_TRY(op_place_read(&story->stalls->places, entry->leaf, &place));
		place.kind = op_profile_wait_kind(profile, entry->context);
		op_buffer_printf(&sentence, "had about %s of short waits, most often",
				 TIME(doings.short_ns));
	}
	op_buffer_printf(&sentence, " %s", op_story_purpose(&place));
	if (place.kind != OP_WAIT_KIND_CPU || doings.ran_ns < most_ns / 10) {
		say(story, INDENT, &sentence);
		return say_place(story, place.key, PLACE_BYTES);
	}
	/* It had work to do all along, and the work matters more than who shared its CPU. */
	*next = NULL;
	op_buffer_printf(&sentence, ", and ");
	return say_ran(story, &doings, &sentence);
}

/* Explains the part of a long wait that is in *time. Sets *next if the chain goes on. */
static struct op_error *follow(struct op_story *story, const struct op_action *action,
			       struct op_timespan *time, const struct op_action **next)
{
	struct op_wait_place place;
	OP_TRY(op_stalls_read_wait(story->stalls, action, &place));
	if (place.kind == OP_WAIT_KIND_CPU)
		return say_cpu_holder(story, action, op_timespan_overlap(*time, action->time));
	*time = op_timespan_overlap(*time, op_action_blocked(action));

	uint32_t waker, signs;
	bool stuck;
	OP_TRY(op_stalls_read_waker(story->stalls, action, &waker, &signs));
	OP_TRY(op_stalls_is_stuck(story->stalls, action, &stuck));
	OP_LOCAL(op_buffer) sentence = { 0 };
	const bool unended = action->wait->flags & OP_WAIT_UNENDED;
	if (unended) {
		op_buffer_printf(&sentence, "That had not ended when it was last recorded.");
	} else if (stuck) {
		op_buffer_printf(
			&sentence, "%s",
			signs & OP_PLACE_SIGNAL
				? "That was ended only by a signal"
				: "That was ended only as the thread was, as if by a signal");
		if (waker != OP_NONE) {
			op_buffer_printf(&sentence, " from ");
			op_profile_print_party(profile_of(story), &action->wait->waker, &sentence);
		}
		op_buffer_u8(&sentence, '.');
	} else if (waker != OP_NONE) {
		return say_waker(story, action, *time, next);
	} else if (action->wait->flags & OP_WAIT_WOKEN_BY_IRQ) {
		return say_interrupt(story, action, signs);
	} else {
		op_buffer_printf(&sentence, "Who ended that was not recorded.");
	}
	say(story, INDENT, &sentence);
	if (stuck)
		return say_stuck(story, action, *time);
	bool found;
	return place.kind == OP_WAIT_KIND_LOCK && !unended
		       ? say_possible_holder(story, action->thread, *time, &found)
		       : NULL;
}

static struct op_error *tell_long(struct op_story *story, const char *lead,
				  const struct op_stall *stall)
{
	const struct op_profile *profile = profile_of(story);
	const struct op_action *action = stall->longest;
	const struct op_wait *wait = action->wait;
	struct op_wait_place place;
	OP_TRY(op_stalls_read_wait(story->stalls, action, &place));
	place.kind = stall->key.kind;
	const bool for_cpu = place.kind == OP_WAIT_KIND_CPU;
	struct op_timespan time =
		for_cpu && wait->woken_ns ? op_action_runnable(action) : op_action_blocked(action);

	OP_LOCAL(op_buffer) sentence = { 0 };
	op_profile_print_party(profile, &wait->waiter, &sentence);
	const bool longer =
		wait->flags & (for_cpu ? OP_WAIT_UNENDED : OP_WAIT_UNENDED | OP_WAIT_BEGAN_BEFORE);
	const uint64_t start_ns =
		wait->start_ns + (uint64_t)(time.start_ns - action->time.start_ns);
	op_buffer_printf(
		&sentence, " waited %s%s %s, from %s%s", longer ? "at least " : "",
		TIME(op_timespan_ns(time)), op_story_purpose(&place),
		!for_cpu && (wait->flags & OP_WAIT_BEGAN_BEFORE) ? "before " : "",
		op_profile_time_text(profile, op_profile_wait_span(profile, wait), start_ns).text);
	if (stall->count > 1)
		op_buffer_printf(&sentence, " (the longest of %" PRIu64 ", %s in all)",
				 stall->count, TIME(stall->total_ns));
	else if (stall->usual_ns && !longer)
		op_buffer_printf(&sentence, " (usually %s)", TIME(stall->usual_ns));
	say(story, lead, &sentence);
	OP_TRY(say_place(story, wait->waiter.leaf, for_cpu ? PLACE_BYTES : FIRST_PLACE_BYTES));
	if (for_cpu)
		return say_cpu_holder(story, action, time);
	if (place.kind == OP_WAIT_KIND_SLEEP && (place.signs & OP_PLACE_LOCK_NAME))
		op_buffer_printf(story->out,
				 INDENT "Only those names show a lock: the totals have it as "
					"asleep (wait:sleep).\n");

	for (unsigned link = 0; action && link < MOST_LINKS; link++) {
		const struct op_action *next = NULL;
		OP_TRY(op_vec_push(&story->told, action));
		OP_TRY(follow(story, action, &time, &next));
		if (next && op_story_has_told(story, next)) {
			op_buffer_printf(story->out, INDENT "That wait is explained above.\n");
			return NULL;
		}
		action = next;
	}
	if (action)
		op_buffer_printf(story->out, INDENT "The chain goes on: ask about that thread.\n");
	return NULL;
}

static struct op_error *tell_short(struct op_story *story, const char *lead,
				   const struct op_stall *stall)
{
	const struct op_profile *profile = profile_of(story);
	const struct op_action *action = stall->longest;
	const struct op_timed *entry = action->entry;
	struct op_wait_place place;
	OP_TRY(op_place_read(&story->stalls->places, entry->leaf, &place));
	place.kind = stall->key.kind;
	const struct op_interval *interval = &profile->timeline.intervals.items[entry->interval];
	const struct op_party waiters = { { OP_NONE, OP_NONE }, entry->context, OP_NONE };
	OP_LOCAL(op_buffer) sentence = { 0 };
	op_profile_print_party(profile, &waiters, &sentence);
	op_buffer_printf(
		&sentence, " waited about %s %s in %s, most in the second up to %s",
		TIME(stall->total_ns), op_story_purpose(&place),
		op_profile_ledger_total(profile, OP_LEDGER_WAIT_POLLED_NS)
			? "waits that were not timed"
			: "many short waits",
		op_profile_time_text(profile, interval->span, op_step_end_ns(interval, entry->step))
			.text);
	say(story, lead, &sentence);

	const int64_t second_ns = (int64_t)OP_SECOND_NS;
	const struct op_timespan second = op_timespan_overlap(
		story->stalls->window,
		(struct op_timespan){ action->time.end_ns - second_ns, action->time.end_ns });
	if (place.kind == OP_WAIT_KIND_CPU)
		return say_busiest(story, action->thread.tid, second, "in that second");
	OP_TRY(say_place(story, entry->leaf, FIRST_PLACE_BYTES));
	bool found;
	return place.kind == OP_WAIT_KIND_LOCK
		       ? say_possible_holder(story, action->thread, second, &found)
		       : NULL;
}

struct op_error *op_story_tell(struct op_story *story, unsigned number,
			       const struct op_stall *stall)
{
	char lead[16];
	OP_SET_TEXT(lead, "%u. ", number);
	return stall->key.is_short ? tell_short(story, lead, stall) : tell_long(story, lead, stall);
}
