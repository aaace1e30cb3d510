/* --why: how the chosen threads' time divides, the stalls that most need explaining, and what the
 * recording lacked. */
#include "pp/views/why/why.h"

#include <inttypes.h>

#include "libop/base/clock.h"
#include "pp/profile/load/load.h"
#include "pp/profile/messages/preamble.h"
#include "pp/views/why/story.h"

enum {
	MOST_STALLS = 4,
	SCREEN_LINES = 20, /* no stall is begun after so many */
	RUNNING = OP_WAIT_KIND_COUNT,
};

/* How far beyond the window to look, for what is usual and for how a wait began and ended. */
#define MARGIN_NS (300 * OP_SECOND_NS)
#define TIME(ns) op_duration_text(ns).text

static struct op_error *check_choice(const struct op_profile_spec *spec)
{
	for (enum op_tag tag = 0; tag < OP_TAG_FIRST_LABEL; tag++)
		if (spec->values[tag].count && (tag <= OP_TAG_IMAGE_EXCLUDE || tag >= OP_TAG_EVENT))
			return op_error_suggest(
				op_error_new("--why is about threads, and \"%s\" chooses %s",
					     spec->values[tag].items[0],
					     tag <= OP_TAG_IMAGE_EXCLUDE ? "code" : "an event"),
				"use command:NAME, thread:NAME or cgroup:PATH; opreport "
				"--by=command,thread event:WAIT lists them");
	return NULL;
}

/* The ends of the time that was both asked for and recorded. */
struct bounds {
	struct op_timespan time;
	struct bound {
		uint32_t span;
		uint64_t boot_ns;
	} first, last;
};

static struct bounds find_bounds(const struct op_profile *profile)
{
	struct bounds bounds = { .time = { INT64_MAX, INT64_MIN } };
	for (uint32_t span = 0; span < profile->spans.count; span++) {
		uint64_t start_ns = profile->spans.items[span].start_boot_ns;
		uint64_t end_ns = profile->spans.items[span].end_boot_ns;
		if (!op_profile_clip(profile, span, &start_ns, &end_ns))
			continue;
		const struct op_timespan time = { op_profile_elapsed_ns(profile, span, start_ns),
						  op_profile_elapsed_ns(profile, span, end_ns) };
		if (time.start_ns < bounds.time.start_ns) {
			bounds.time.start_ns = time.start_ns;
			bounds.first = (struct bound){ span, start_ns };
		}
		if (time.end_ns > bounds.time.end_ns) {
			bounds.time.end_ns = time.end_ns;
			bounds.last = (struct bound){ span, end_ns };
		}
	}
	return bounds;
}

struct op_error *op_report_load_stalls(const struct op_report *report, uint64_t least_ns,
				       struct op_profile **wider, struct op_stalls *stalls)
{
	const struct op_profile *profile = report->profile;
	const struct bounds bounds = find_bounds(profile);
	struct op_profile_options options = report->options->common;
	struct op_time_text since, until;
	if (bounds.time.start_ns > bounds.time.end_ns)
		return NULL;
	if (options.since) {
		const uint64_t back_ns = OP_MIN(MARGIN_NS, bounds.first.boot_ns);
		const bool reaches_start = bounds.time.start_ns <= (int64_t)back_ns;
		if (!reaches_start)
			since = op_profile_time_text(profile, bounds.first.span,
						     bounds.first.boot_ns - back_ns);
		options.since = reaches_start ? NULL : since.text;
	}
	if (options.until) {
		until = op_profile_time_text(profile, bounds.last.span,
					     bounds.last.boot_ns + MARGIN_NS);
		options.until = until.text;
	}
	struct op_profile_request request = report->options->request;
	request.options = &options;
	request.waits = request.timeline = request.unchosen = request.allow_empty = true;
	OP_LOCAL(op_strings) repeated = { 0 };
	OP_TRY(op_profile_load(&request, &repeated, wider));
	(*wider)->messages = report->messages;
	return op_stalls_find(*wider, bounds.time, least_ns, stalls);
}

static struct op_error *count_threads(const struct op_stalls *stalls, size_t *count)
{
	OP_LOCAL_TABLE(struct seen { uint32_t key; }) seen = { 0 };
	const struct op_activity *activity = &stalls->activity;
	const op_actions lists[] = { { activity->waits.items, activity->waits.count },
				     { activity->routine.items, activity->routine.count },
				     { activity->short_waits.items, activity->short_waits.count },
				     { activity->samples.items, activity->samples.count } };
	for (size_t i = 0; i < OP_COUNT_OF(lists); i++)
		OP_VEC_EACH(action, &lists[i])
			if (action->chosen && action->thread.tid != OP_NONE &&
			    op_timespan_ns(op_timespan_overlap(action->time, stalls->window)) &&
			    !op_table_put(&seen, &action->thread.tid))
				return op_error_no_memory();
	*count = seen.count;
	return NULL;
}

static struct op_error *write_division(struct op_report *report, const struct op_stalls *stalls)
{
	static const struct {
		unsigned part;
		const char *name;
	} rows[] = {
		{ RUNNING, "running" },
		{ OP_WAIT_KIND_CPU, "waiting for a CPU" },
		{ OP_WAIT_KIND_DISK, "waiting for the disk or a page" },
		{ OP_WAIT_KIND_LOCK, "waiting for a lock or a condition" },
		{ OP_WAIT_KIND_SLEEP, "asleep or polling" },
		{ OP_WAIT_KIND_UNKNOWN, "waiting, for what is not known" },
	};
	const struct op_profile *profile = report->profile;
	OP_AUTO_FREE const struct op_event **clocks = op_profile_clocks(profile);
	if (!clocks)
		return op_error_no_memory();
	uint64_t parts_ns[RUNNING + 1] = { 0 };
	double all_ns = 0;
	OP_VEC_EACH(count, &profile->counts) {
		const uint32_t context = count->key.context;
		const bool waited = op_profile_is_wait(profile, context);
		if (!waited && !op_profile_tells_cpu_time(profile, context, clocks))
			continue;
		const uint64_t ns = op_profile_time_ns(profile, context, count->tally);
		parts_ns[waited ? op_profile_wait_kind(profile, context) : RUNNING] += ns;
		all_ns += (double)ns;
	}
	size_t threads = 0;
	OP_TRY(count_threads(stalls, &threads));
	OP_LOCAL(op_buffer) title = { 0 };
	if (threads)
		op_buffer_printf(&title, "The time of %zu thread%s", threads,
				 threads == 1 ? "" : "s");
	else
		op_buffer_printf(&title, "The threads' time");
	const struct bounds bounds = find_bounds(profile);
	op_buffer_printf(
		&title, " in the %s from %s:", TIME(op_timespan_ns(bounds.time)),
		op_profile_time_text(profile, bounds.first.span, bounds.first.boot_ns).text);
	op_story_paragraph(&report->text, "", &title);
	for (size_t i = 0; i < OP_COUNT_OF(rows); i++) {
		const double percent = 100 * (double)parts_ns[rows[i].part] / OP_MAX(all_ns, 1);
		if (percent >= 0.05 || parts_ns[rows[i].part] >= OP_DEFAULT_WAIT_THRESHOLD_NS)
			op_buffer_printf(&report->text, "%10s %5.1f%%  %s\n",
					 TIME(parts_ns[rows[i].part]), percent, rows[i].name);
	}
	return NULL;
}

static size_t count_lines(const struct op_buffer *text)
{
	size_t lines = 0;
	for (size_t at = 0; at < text->size; at++)
		lines += text->bytes[at] == '\n';
	return lines;
}

static struct op_error *write_rest(struct op_story *story, const struct op_stall *idlest,
				   uint64_t idle_ns, uint64_t more_ns)
{
	OP_LOCAL(op_buffer) rest = { 0 };
	if (more_ns)
		op_buffer_printf(&rest, "Not shown: %s of other waits", TIME(more_ns));
	if (idlest) {
		op_buffer_printf(&rest, "%s %s that look%s idle",
				 more_ns ? ", and" : "Not shown:", TIME(idle_ns),
				 more_ns ? "" : "s");
		OP_LOCAL(op_buffer) place = { 0 };
		const struct op_action *action = idlest->longest;
		OP_TRY(op_place_print(&story->stalls->places,
				      action->wait ? action->wait->waiter.leaf
						   : action->entry->leaf,
				      30, &place));
		if (place.size)
			op_buffer_printf(&rest, ", as in %s", op_buffer_text(&place));
	}
	op_buffer_printf(story->out, "%s", rest.size ? "\n" : "");
	op_story_paragraph(story->out, "", &rest);
	return NULL;
}

/* On a crowded machine a thread's waits for a CPU have many holders, and would fill the screen. */
static bool repeats_cpu_stall(const struct op_stall *first, const struct op_stall *stall)
{
	for (; first < stall && stall->key.kind == OP_WAIT_KIND_CPU; first++)
		if (first->key.kind == OP_WAIT_KIND_CPU && first->key.thread == stall->key.thread &&
		    first->key.command == stall->key.command)
			return true;
	return false;
}

static struct op_error *write_stalls(struct op_story *story)
{
	const struct op_stalls *stalls = story->stalls;
	const struct op_stall *idlest = NULL;
	uint64_t idle_ns = 0;
	uint64_t more_ns = 0;
	unsigned told = 0;
	OP_VEC_EACH(stall, &stalls->found) {
		if (stall->key.reason == OP_STALL_IDLE) {
			idlest = idlest ? idlest : stall;
			idle_ns += stall->total_ns;
		} else if (op_story_has_told(story, stall->longest) &&
			   stall->key.kind != OP_WAIT_KIND_CPU) {
			more_ns += stall->total_ns - stall->longest_ns;
		} else if (told == MOST_STALLS || count_lines(story->out) > SCREEN_LINES ||
			   repeats_cpu_stall(stalls->found.items, stall) ||
			   op_stall_urgency(stall) < op_stall_urgency(stalls->found.items) / 20) {
			more_ns += stall->total_ns;
		} else {
			op_buffer_u8(story->out, '\n');
			OP_TRY(op_story_tell(story, ++told, stall));
		}
	}
	if (!told)
		op_buffer_printf(story->out, "\nNo wait stands out.\n");
	if (!told && idlest && idlest->longest->wait) {
		op_buffer_printf(story->out, "These look idle, but took the most time:\n");
		OP_TRY(op_story_tell(story, 1, idlest));
		return NULL;
	}
	return write_rest(story, idlest, idle_ns, more_ns);
}

static uint64_t part_of_window_ns(const struct op_stalls *stalls, uint32_t span, uint64_t start_ns,
				  uint64_t end_ns)
{
	return op_timespan_ns(op_timespan_overlap(
		op_timespan_of(stalls->places.profile, span, start_ns, end_ns), stalls->window));
}

static uint64_t find_untimed_ns(const struct op_stalls *stalls)
{
	const struct op_profile *profile = stalls->places.profile;
	uint64_t ns = 0;
	for (uint32_t span = 0; span < profile->spans.count; span++)
		ns += part_of_window_ns(stalls, span, profile->spans.items[span].start_boot_ns,
					profile->spans.items[span].end_boot_ns);
	OP_VEC_EACH(interval, &profile->timeline.intervals) {
		const uint64_t timed_ns = part_of_window_ns(stalls, interval->span,
							    interval->start_ns, interval->end_ns);
		ns -= OP_MIN(ns, timed_ns);
	}
	return ns;
}

static struct op_error *write_lacks(struct op_report *report, const struct op_story *story)
{
	const struct op_profile *profile = report->profile;
	OP_LOCAL(op_strings) lacks = { 0 };
	OP_AUTO_FREE const struct op_event **clocks = op_profile_clocks(profile);
	OP_AUTO_FREE bool *has_waits = calloc(profile->recordings.count + 1, sizeof *has_waits);
	if (!clocks || !has_waits)
		return op_error_no_memory();
	OP_VEC_EACH(context, &profile->contexts)
		has_waits[context->recording] |= op_event_is_wait(context->event);
	OP_VEC_EACH(column, &profile->columns)
		if (!column->in_time && op_column_event(profile, column)->unit == OP_UNIT_CYCLES)
			OP_TRY(op_strings_add_once(&lacks,
						   "Running time is worked out from cycles, so "
						   "it is too low if the CPU was slowed."));
	OP_VEC_EACH(span, &profile->spans) {
		const struct op_recording *recording = &profile->recordings.items[span->recording];
		if (!has_waits[span->recording])
			OP_TRY(op_strings_add_once(
				&lacks, "Some of the time was recorded without --waits."));
		else if (!clocks[span->recording])
			OP_TRY(op_strings_add_once(
				&lacks, "No samples tell CPU time, so running is left out."));
		else if (!recording->stack_depth)
			OP_TRY(op_strings_add_once(
				&lacks, "Callers were not recorded: add -g or --callgraph."));
	}
	const uint64_t gaps = op_profile_ledger_total(profile, OP_LEDGER_WAIT_GAPS);
	const uint64_t stackless_ns = op_profile_ledger_total(profile, OP_LEDGER_WAIT_NO_STACKS_NS);
	const uint64_t polled_ns = op_profile_ledger_total(profile, OP_LEDGER_WAIT_POLLED_NS);
	if (gaps)
		OP_TRY(op_strings_addf(&lacks,
				       "Switches were lost %" PRIu64
				       " time%s in or near this time, so "
				       "waits may be missing.",
				       gaps, gaps == 1 ? "" : "s"));
	if (stackless_ns)
		OP_TRY(op_strings_addf(
			&lacks,
			"Stacks of waits were given up for %s in or near this time, to "
			"stay within --wait-overhead.",
			TIME(stackless_ns)));
	if (polled_ns)
		OP_TRY(op_strings_addf(
			&lacks,
			"For %s in or near this time, threads were only polled, so waits "
			"may be missing.",
			TIME(polled_ns)));
	bool late = false;
	OP_VEC_EACH(action, &story->stalls->activity.waits)
		late |= action->chosen && action->wait->stack_end == OP_STACK_RULES_LATE &&
			op_timespan_ns(op_timespan_overlap(action->time, story->stalls->window)) >
				op_timespan_ns(story->stalls->window) / 100;
	if (late)
		OP_TRY(op_strings_add(&lacks, "Some stacks end early, since the recorder was still "
					      "reading unwind tables."));
	uint64_t routine = 0;
	OP_VEC_EACH(action, &story->stalls->activity.routine)
		if (action->chosen &&
		    op_timespan_ns(op_timespan_overlap(action->time, story->stalls->window)))
			routine += action->wait->count;
	if (routine)
		OP_TRY(op_strings_add(&lacks,
				      "Routine waits have been joined to save space: only their "
				      "total is known."));
	const uint64_t untimed_ns = find_untimed_ns(story->stalls);
	if (untimed_ns > op_timespan_ns(story->stalls->window) / 100)
		OP_TRY(op_strings_addf(&lacks,
				       "The timeline of %s of this time is gone, with any stalls "
				       "in it.",
				       TIME(untimed_ns)));
	op_buffer_printf(&report->text, "%s", lacks.count ? "\n" : "");
	OP_VEC_EACH(lack, &lacks) {
		OP_LOCAL(op_buffer) line = { 0 };
		op_buffer_printf(&line, "%s", *lack);
		op_story_paragraph(&report->text, "Note: ", &line);
	}
	return op_profile_notes(profile, report->messages);
}

struct op_error *op_view_why(struct op_report *report)
{
	OP_TRY(check_choice(&report->options->specs.spec));
	OP_TRY(op_profile_need_waits(report->profile));
	OP_SCOPED(op_profile) wider = NULL;
	OP_LOCAL(op_stalls) stalls = { 0 };
	OP_TRY(op_report_load_stalls(report, 0, &wider, &stalls));
	if (!wider)
		return op_error_suggest(op_error_new("nothing was recorded in that time"),
					"opreport --timeline lists what was");
	OP_LOCAL(op_story) story = { .stalls = &stalls, .out = &report->text };
	OP_TRY(write_division(report, &stalls));
	OP_TRY(write_stalls(&story));
	OP_TRY(write_lacks(report, &story));
	return op_profile_warn_only_of(wider, &stalls.places.shown);
}
