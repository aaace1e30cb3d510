/* The timeline as a trace, with a track for each thread.
 *
 * A long wait is drawn where it was. Samples know only their step, so each is drawn as wide as the
 * CPU time that it stands for, in the first time of its step that its track has free. Widths
 * therefore add up to what a report says. Short waits are the gaps. */
#include <inttypes.h>

#include "libop/base/clock.h"
#include "pp/formats/format.h"
#include "pp/formats/trace_events.h"
#include "pp/output/file.h"
#include "pp/profile/groups.h"
#include "pp/profile/messages/preamble.h"
#include "pp/profile/timeline.h"
#include "pp/profile/waits.h"

enum {
	PENDING_BYTES = 1 << 16,
	MOST_NAMES = 3,
	FIRST_MADE_UP_ID = 10000000, /* above any of the kernel's */
};

/* A thread or a process can be renamed, and its number can be used again. */
struct names {
	const char *first[MOST_NAMES];
	bool more;
};

struct track {
	struct track_key {
		struct op_thread_id thread;
		uint32_t command, name; /* texts of labels, only if the thread is not known */
		uint32_t overflow;      /* from 1 for time that did not fit in the track before */
	} key;
	struct op_trace_track shown;
	struct names names;
	struct op_ids waits; /* in order of time */
	size_t waits_drawn;
};

struct source {
	struct op_profile *profile;
	double ns_per_weight; /* 0 if the samples tell their own time */
};

struct writer {
	struct op_profile *profile;
	int fd;
	const char *path;
	struct op_buffer out;
	OP_TABLE(struct track) tracks;
	OP_TABLE(struct process {
		uint32_t key;
		struct names names;
	}) processes;
	struct op_trace_track detail;
	op_trace_stack stack, wait_stack;
	struct op_ids functions;
	struct op_strings texts; /* the names of slices that are no functions */
};

static void writer_release(struct writer *writer)
{
	op_buffer_release(&writer->out);
	OP_VEC_EACH(track, &writer->tracks) {
		op_vec_release(&track->shown.open);
		op_vec_release(&track->waits);
	}
	op_table_release(&writer->tracks);
	op_table_release(&writer->processes);
	op_vec_release(&writer->detail.open);
	op_vec_release(&writer->stack);
	op_vec_release(&writer->wait_stack);
	op_vec_release(&writer->functions);
	op_strings_release(&writer->texts);
}

static uint64_t trace_ns(const struct op_profile *profile, uint32_t span, uint64_t boot_ns)
{
	const int64_t elapsed_ns = op_profile_elapsed_ns(profile, span, boot_ns);
	return (uint64_t)OP_MAX(elapsed_ns, 0);
}

/* From boot times to those of the trace. False if none of it was asked for. */
static bool clip(const struct op_profile *profile, uint32_t span, uint64_t *start_ns,
		 uint64_t *end_ns)
{
	if (!op_profile_clip(profile, span, start_ns, end_ns))
		return false;
	*start_ns = trace_ns(profile, span, *start_ns);
	*end_ns = trace_ns(profile, span, *end_ns);
	return true;
}

static struct op_error *send_if_full(struct writer *writer)
{
	return writer->out.size < PENDING_BYTES
		       ? op_buffer_check(&writer->out)
		       : op_output_send(writer->fd, writer->path, &writer->out);
}

/* Tracks */

static void add_name(struct names *names, const char *name)
{
	size_t at = 0;
	while (at < MOST_NAMES && names->first[at] && names->first[at] != name)
		at++;
	if (at < MOST_NAMES)
		names->first[at] = name;
	else
		names->more |= name != NULL;
}

static void print_names(const struct names *names, struct op_buffer *out)
{
	for (size_t at = 0; at < MOST_NAMES && names->first[at]; at++)
		op_buffer_printf(out, "%s%s", at ? ", " : "", names->first[at]);
	op_buffer_printf(out, "%s", names->more ? ", ..." : names->first[0] ? "" : OP_NAME_UNKNOWN);
}

static struct op_error *find_track(struct writer *writer, struct op_thread_id thread,
				   uint32_t context, uint32_t overflow, struct track **out)
{
	const struct op_profile *profile = writer->profile;
	struct track_key key = { .thread = thread, .overflow = overflow };
	const bool known = thread.tid != OP_NONE;
	if (!known) {
		key.command = op_profile_context_text_id(profile, context, OP_LABEL_COMMAND);
		key.name = op_profile_context_text_id(profile, context, OP_LABEL_THREAD);
	}
	struct track *track = op_table_put(&writer->tracks, &key);
	if (!track)
		return op_error_no_memory();
	/* Made-up numbers are odd for processes and even for threads, so that they never meet. */
	track->shown.pid = known ? thread.pid : FIRST_MADE_UP_ID + 3 + 2 * key.command;
	track->shown.tid = known && !overflow
				   ? thread.tid
				   : FIRST_MADE_UP_ID + 2 + 2 * op_table_id(&writer->tracks, track);
	struct process *process = op_table_put(&writer->processes, &track->shown.pid);
	if (!process)
		return op_error_no_memory();
	add_name(&process->names, op_profile_context_text(profile, context, OP_LABEL_COMMAND));
	add_name(&track->names, op_profile_context_text(profile, context, OP_LABEL_THREAD));
	*out = track;
	return NULL;
}

static struct op_error *name_tracks(struct writer *writer)
{
	OP_LOCAL(op_buffer) name = { 0 };
	OP_VEC_EACH(process, &writer->processes) {
		op_buffer_truncate(&name, 0);
		print_names(&process->names, &name);
		op_trace_name_process(&writer->out, process->key, op_buffer_text(&name));
		OP_TRY(send_if_full(writer));
	}
	OP_VEC_EACH(track, &writer->tracks) {
		op_buffer_truncate(&name, 0);
		print_names(&track->names, &name);
		if (track->key.overflow || track->key.thread.tid == OP_NONE)
			op_buffer_printf(&name, " [any thread of this name]");
		op_trace_name_track(&writer->out, &track->shown, op_buffer_text(&name));
		OP_TRY(send_if_full(writer));
	}
	return op_buffer_check(&name);
}

/* Stacks */

static struct op_error *push_functions(struct writer *writer, uint32_t leaf, op_trace_stack *stack)
{
	OP_TRY(op_profile_frame_functions(writer->profile, leaf, true, &writer->functions));
	OP_VEC_EACH(function, &writer->functions)
		OP_TRY(op_vec_push(stack, op_profile_function_name(writer->profile, *function)));
	return NULL;
}

/* Pushes a copy that lasts as long as the writer. There are few different ones. */
static struct op_error *push_text(struct writer *writer, const char *text, op_trace_stack *stack)
{
	OP_VEC_EACH(kept, &writer->texts)
		if (!strcmp(*kept, text))
			return op_vec_push(stack, *kept);
	OP_TRY(op_strings_add(&writer->texts, text));
	return op_vec_push(stack, writer->texts.items[writer->texts.count - 1]);
}

/* Long waits */

static struct op_error *draw_part(struct writer *writer, struct track *track,
				  const struct op_wait *wait, enum op_wait_kind kind,
				  uint64_t start_ns, uint64_t end_ns)
{
	if (!clip(writer->profile, op_profile_wait_span(writer->profile, wait), &start_ns, &end_ns))
		return NULL;
	op_trace_stack *stack = &writer->wait_stack;
	stack->count = 0;
	OP_TRY(push_functions(writer, wait->waiter.leaf, stack));
	char name[96];
	OP_SET_TEXT(name, "[wait: %s%s]", op_wait_kind_names[kind],
		    wait->flags & OP_WAIT_UNENDED ? ", not ended" : "");
	OP_TRY(push_text(writer, name, stack));
	return op_trace_show(&writer->out, &track->shown, stack, start_ns, end_ns);
}

static struct op_error *note_party(struct writer *writer, const struct track *track,
				   const char *what, const struct op_party *party, bool is_irq,
				   uint64_t time_ns)
{
	if (party->context == OP_NONE && !is_irq)
		return NULL;
	OP_LOCAL(op_buffer) who = { 0 };
	if (is_irq)
		op_buffer_printf(&who, "an interrupt");
	else
		op_profile_print_party(writer->profile, party, &who);
	op_trace_instant(&writer->out, &track->shown, what, time_ns,
			 (struct op_trace_argument[]){ { "by", op_buffer_text(&who) }, { 0 } });
	return op_buffer_check(&who);
}

static struct op_error *draw_next_wait(struct writer *writer, struct track *track)
{
	const struct op_profile *profile = writer->profile;
	const struct op_wait *wait =
		&profile->timeline.waits.items[track->waits.items[track->waits_drawn++]];
	const uint64_t runnable_ns = op_wait_runnable_ns(wait);
	OP_TRY(draw_part(writer, track, wait, op_profile_wait_kind(profile, wait->waiter.context),
			 wait->start_ns, runnable_ns));
	OP_TRY(draw_part(writer, track, wait, OP_WAIT_KIND_CPU, runnable_ns, wait->end_ns));

	uint64_t start_ns = runnable_ns;
	uint64_t end_ns = runnable_ns + 1;
	if (!clip(profile, op_profile_wait_span(profile, wait), &start_ns, &end_ns))
		return NULL;
	OP_TRY(note_party(writer, track, "woken", &wait->waker, wait->flags & OP_WAIT_WOKEN_BY_IRQ,
			  start_ns));
	OP_TRY(note_party(writer, track, "CPU taken", &wait->cpu_holder, false, start_ns));
	return send_if_full(writer);
}

static uint64_t next_wait_ns(const struct writer *writer, const struct track *track)
{
	if (track->waits_drawn == track->waits.count)
		return UINT64_MAX;
	const struct op_profile *profile = writer->profile;
	const struct op_wait *wait =
		&profile->timeline.waits.items[track->waits.items[track->waits_drawn]];
	return trace_ns(profile, op_profile_wait_span(profile, wait), wait->start_ns);
}

static struct op_error *list_waits(struct writer *writer)
{
	const struct op_profile_timeline *timeline = &writer->profile->timeline;
	for (uint32_t id = 0; id < timeline->waits.count; id++) {
		const struct op_party *waiter = &timeline->waits.items[id].waiter;
		if (timeline->waits.items[id].flags & OP_WAIT_JOINED)
			continue; /* their times are gone */
		struct track *track;
		OP_TRY(find_track(writer, waiter->thread, waiter->context, 0, &track));
		OP_TRY(op_vec_push(&track->waits, id));
	}
	return NULL;
}

/* Samples */

static bool is_drawn(const struct op_profile *profile, const struct op_timed *entry)
{
	if (!op_profile_is_wait(profile, entry->context))
		return !op_profile_is_idle(profile, entry->context);
	const char *kind = op_profile_context_text(profile, entry->context, OP_LABEL_WAIT);
	return kind && !strcmp(kind, OP_WAIT_NAME_RUNNING); /* as under event:WALL */
}

/* Draws writer->stack in the track's free time between two times, and takes that from *left_ns. */
static struct op_error *fill(struct writer *writer, struct track *track, uint64_t from_ns,
			     uint64_t until_ns, uint64_t *left_ns)
{
	while (*left_ns) {
		const uint64_t start_ns = OP_MAX(from_ns, track->shown.end_ns);
		const uint64_t wait_ns = next_wait_ns(writer, track);
		if (start_ns >= until_ns)
			break;
		if (wait_ns <= start_ns) {
			OP_TRY(draw_next_wait(writer, track));
			continue;
		}
		const uint64_t width_ns = OP_MIN(*left_ns, OP_MIN(wait_ns, until_ns) - start_ns);
		from_ns = start_ns + width_ns;
		*left_ns -= width_ns;
		OP_TRY(op_trace_show(&writer->out, &track->shown, &writer->stack, start_ns,
				     from_ns));
	}
	return send_if_full(writer);
}

static struct op_error *draw_entry(struct writer *writer, const struct op_timed *entry,
				   uint64_t whole_ns)
{
	const struct op_profile *profile = writer->profile;
	const struct op_interval *interval = &profile->timeline.intervals.items[entry->interval];
	uint64_t start_ns = op_step_start_ns(interval, entry->step);
	uint64_t end_ns = op_step_end_ns(interval, entry->step);
	const double step_ns = (double)(end_ns - start_ns);
	if (!clip(profile, interval->span, &start_ns, &end_ns))
		return NULL;
	uint64_t left_ns = (uint64_t)((double)whole_ns * ((double)(end_ns - start_ns) / step_ns));
	const uint64_t period_ns = whole_ns / OP_MAX(entry->tally.samples, 1);

	writer->stack.count = 0;
	if (entry->leaf == OP_NONE)
		OP_TRY(op_vec_push(&writer->stack, "[total only]"));
	else if (interval->thinning != OP_THINNING_NONE)
		OP_TRY(op_vec_push(&writer->stack, "[estimated]"));
	OP_TRY(push_functions(writer, entry->leaf, &writer->stack));

	/* An entry that stands for several threads can hold more time than its step has. */
	const bool one_thread =
		interval->thinning == OP_THINNING_NONE && entry->thread.tid != OP_NONE;
	const uint32_t cpus =
		profile->recordings.items[profile->spans.items[interval->span].recording].cpu_count;
	const uint64_t until_ns = end_ns + OP_MAX(interval->step_ns / 10, 2 * period_ns);
	for (uint32_t overflow = 0; left_ns; overflow++) {
		struct track *track;
		OP_TRY(find_track(writer, entry->thread, entry->context, overflow, &track));
		/* A sample stands for the time before it, so it may close a gap of one period. */
		const uint64_t last_ns = track->shown.end_ns;
		const bool follows = track->shown.open.count && last_ns + period_ns > start_ns;
		const bool is_last = one_thread || overflow >= OP_MIN(cpus, 1024);
		const uint64_t before_ns = left_ns;
		OP_TRY(fill(writer, track, follows ? last_ns : start_ns,
			    is_last ? UINT64_MAX : until_ns, &left_ns));
		if (is_last && left_ns == before_ns)
			break;
	}
	return NULL;
}

/* The trace as a whole */

static struct op_error *draw_detail(struct writer *writer)
{
	static const char *const details[] = {
		[OP_THINNING_NONE] = "every sample",
		[OP_THINNING_SOME] = "some samples",
		[OP_THINNING_NAMES] = "totals by name",
	};
	op_trace_name_track(&writer->out, &writer->detail, "detail kept");
	OP_VEC_EACH(interval, &writer->profile->timeline.intervals) {
		uint64_t start_ns = interval->start_ns;
		uint64_t end_ns = interval->end_ns;
		if (!clip(writer->profile, interval->span, &start_ns, &end_ns))
			continue;
		char name[96];
		OP_SET_TEXT(name, "%s, in steps of %s", details[interval->thinning],
			    op_duration_text(interval->step_ns).text);
		writer->stack.count = 0;
		OP_TRY(push_text(writer, name, &writer->stack));
		OP_TRY(op_trace_show(&writer->out, &writer->detail, &writer->stack, start_ns,
				     end_ns));
		OP_TRY(send_if_full(writer));
	}
	op_trace_close(&writer->out, &writer->detail);
	return NULL;
}

static uint64_t weight_of(const struct op_profile *profile, const struct op_timed *entry)
{
	return op_tally_weight(entry->tally,
			       op_event_weight(profile->contexts.items[entry->context].event));
}

static struct op_error *write_trace(int fd, const char *path, const void *argument)
{
	const struct source *source = argument;
	struct op_profile *profile = source->profile;
	OP_LOCAL(writer) writer = { profile, fd, path,
				    .detail = { FIRST_MADE_UP_ID, FIRST_MADE_UP_ID } };
	op_trace_begin(&writer.out, FIRST_MADE_UP_ID, "[timeline]");
	OP_TRY(draw_detail(&writer));
	OP_VEC_EACH(mark, &profile->timeline.marks)
		op_trace_instant(
			&writer.out, NULL, mark->text, trace_ns(profile, mark->span, mark->time_ns),
			(struct op_trace_argument[]){
				{ "time",
				  op_profile_time_text(profile, mark->span, mark->time_ns).text },
				{ 0 } });
	OP_TRY(list_waits(&writer));
	OP_VEC_EACH(entry, &profile->timeline.entries) {
		if (!is_drawn(profile, entry))
			continue;
		const uint64_t whole_ns =
			source->ns_per_weight > 0
				? (uint64_t)(source->ns_per_weight *
					     (double)weight_of(profile, entry))
				: op_profile_time_ns(profile, entry->context, entry->tally);
		OP_TRY(draw_entry(&writer, entry, whole_ns));
	}
	OP_VEC_EACH(track, &writer.tracks) {
		while (track->waits_drawn < track->waits.count)
			OP_TRY(draw_next_wait(&writer, track));
		op_trace_close(&writer.out, &track->shown);
		OP_TRY(send_if_full(&writer));
	}
	OP_TRY(name_tracks(&writer));
	OP_LOCAL(op_buffer) time = { 0 };
	op_profile_describe_time(profile, &time);
	op_trace_end(&writer.out,
		     (struct op_trace_argument[]){ { "time", op_buffer_text(&time) }, { 0 } });
	return op_output_send(fd, path, &writer.out);
}

/* For an event that does not tell time: the scale at which the busiest thread just fills its
 * busiest stretch of the timeline. */
static struct op_error *find_scale(const struct op_profile *profile, double *ns_per_weight)
{
	struct stretch {
		struct stretch_key {
			uint32_t interval, part, tid, context;
		} key;
		double weight;
	};
	OP_LOCAL_TABLE(struct stretch) stretches = { 0 };
	double fastest = 0;
	OP_VEC_EACH(entry, &profile->timeline.entries) {
		if (!is_drawn(profile, entry))
			continue;
		const uint64_t step_ns = profile->timeline.intervals.items[entry->interval].step_ns;
		const uint32_t steps = (uint32_t)OP_MAX(OP_SECOND_NS / 10 / step_ns, 1);
		const struct stretch_key key = { entry->interval, entry->step / steps,
						 entry->thread.tid,
						 entry->thread.tid == OP_NONE ? entry->context
									      : 0 };
		struct stretch *stretch = op_table_put(&stretches, &key);
		if (!stretch)
			return op_error_no_memory();
		stretch->weight += (double)weight_of(profile, entry);
		fastest = OP_MAX(fastest, stretch->weight / (double)(steps * step_ns));
	}
	*ns_per_weight = fastest > 0 ? 1 / fastest : 0;
	return NULL;
}

static struct op_error *choose_scale(struct source *source)
{
	const struct op_profile *profile = source->profile;
	const struct op_event *sampled = NULL;
	OP_VEC_EACH(column, &profile->columns) {
		const struct op_event *event = op_column_event(profile, column);
		if (op_event_is_wait(event))
			continue;
		if (sampled)
			return op_error_suggest(
				op_error_new(
					"the samples are of several events, and a trace shows one"),
				"choose one, as with event:%s; with its waits, event:%s,WAIT",
				sampled->name, sampled->name);
		sampled = event;
	}
	bool tells_time = true;
	OP_VEC_EACH(entry, &profile->timeline.entries)
		tells_time &= !is_drawn(profile, entry) ||
			      op_profile_time_ns(profile, entry->context, entry->tally);
	if (tells_time || !sampled)
		return NULL;
	OP_TRY(find_scale(profile, &source->ns_per_weight));
	return op_profile_warn(profile,
			       "Note: %s does not tell time, so the width of a slice is only in "
			       "proportion to its events.",
			       sampled->name);
}

static struct op_error *check_coverage(const struct op_profile *profile)
{
	if (!profile->timeline.intervals.count)
		return op_error_suggest(
			op_error_new("these samples have no timeline: they are from an older "
				     "release, or it has aged away"),
			"use --format=folded or pprof, which need no times");
	double missing_ns = 0;
	for (uint32_t span = 0; span < profile->spans.count; span++) {
		uint64_t start_ns = profile->spans.items[span].start_boot_ns;
		uint64_t end_ns = profile->spans.items[span].end_boot_ns;
		if (op_profile_clip(profile, span, &start_ns, &end_ns))
			missing_ns += (double)(end_ns - start_ns);
	}
	bool thinned = false;
	OP_VEC_EACH(interval, &profile->timeline.intervals) {
		uint64_t start_ns = interval->start_ns;
		uint64_t end_ns = interval->end_ns;
		if (op_profile_clip(profile, interval->span, &start_ns, &end_ns))
			missing_ns -= (double)(end_ns - start_ns);
		thinned |= interval->thinning != OP_THINNING_NONE;
	}
	if (thinned)
		OP_TRY(op_profile_warn(profile, "Note: slices under [estimated] are from a thinned "
						"timeline, which has no order within a step."));
	if (missing_ns < (double)OP_SECOND_NS)
		return NULL;
	return op_profile_warn(profile, "warning: %s of the time has no timeline, and is blank.",
			       op_duration_text((uint64_t)missing_ns).text);
}

struct op_error *op_format_trace(struct op_profile *profile,
				 const struct op_export_settings *settings)
{
	struct source source = { profile, 0 };
	OP_TRY(check_coverage(profile));
	OP_TRY(choose_scale(&source));
	OP_TRY(op_output_stream(settings->output, write_trace, &source));
	return op_profile_notes(profile, profile->messages);
}
