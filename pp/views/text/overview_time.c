#include "pp/views/text/overview_time.h"

#include "libop/base/clock.h"
#include "libop/base/escape.h"
#include "pp/profile/functions.h"
#include "pp/profile/waits.h"
#include "pp/views/tables/spikes.h"

enum {
	SPIKE_ROWS = 3,
	COMMAND_BYTES = 15,
	MARK_BYTES = 24,
	BEFORE_MARK_S = 2,
};

void op_overview_time_release(struct op_overview_time *time)
{
	op_buffer_release(&time->text);
	op_buffer_release(&time->spike.since);
	op_buffer_release(&time->spike.until);
	op_buffer_release(&time->mark.since);
	op_buffer_release(&time->mark.until);
}

void op_overview_cut(struct op_buffer *text, size_t start, size_t most)
{
	if (text->size - start <= most)
		return;
	size_t end = start + most - strlen("...");
	while (end > start && (text->bytes[end] & 0xc0) == 0x80)
		end--;
	op_buffer_truncate(text, end);
	op_buffer_printf(text, "...");
}

void op_overview_end_line(struct op_buffer *text, size_t start)
{
	op_overview_cut(text, start, OP_OVERVIEW_LINE_BYTES);
	op_buffer_u8(text, '\n');
}

/* Without its date, if it is within half a day of the end. */
static struct op_time_text brief_time(const struct op_profile *profile, uint32_t span,
				      uint64_t boot_ns)
{
	const struct op_interval *last =
		profile->timeline.intervals.count
			? &profile->timeline.intervals.items[profile->timeline.intervals.count - 1]
			: NULL;
	struct op_time_text time = op_profile_time_text(profile, span, boot_ns);
	const char *of_day = strchr(time.text, 'T');
	if (of_day && last && !profile->windowed &&
	    op_profile_elapsed_ns(profile, last->span, last->end_ns) -
			    op_profile_elapsed_ns(profile, span, boot_ns) <
		    (int64_t)(12 * 3600 * OP_SECOND_NS))
		memmove(time.text, of_day + 1, strlen(of_day));
	return time;
}

static void write_spike(struct op_profile *profile, const struct op_spike *spike, int time_bytes,
			struct op_buffer *text)
{
	const struct op_unusual *when = &spike->when;
	const size_t start = text->size;
	op_buffer_printf(text, "%-*s %8s  ", time_bytes,
			 brief_time(profile, when->span, when->start_ns).text,
			 op_duration_text(when->end_ns - when->start_ns).text);
	const size_t field = text->size;
	op_escape_text(text, spike->command ? spike->command : OP_NAME_UNKNOWN);
	op_overview_cut(text, field, COMMAND_BYTES);
	op_buffer_printf(text, "%*s  ", (int)(COMMAND_BYTES + field - text->size), "");
	if (spike->function != OP_NONE) {
		const struct op_function_key key =
			op_profile_function(profile, spike->function)->key;
		op_escape_text(text, key.kind == OP_FUNCTION_UNNAMED
					     ? op_profile_image_name(profile, key.image, false)
					     : op_profile_function_name(profile, spike->function));
		if (key.kind == OP_FUNCTION_UNNAMED)
			op_buffer_printf(text, " (no symbols)");
	}
	op_overview_end_line(text, start);
}

static void write_spikes(struct op_profile *profile, const struct op_spikes *spikes,
			 struct op_overview_time *time)
{
	char heading[64] = "stands out";
	if (spikes->found > spikes->largest.count)
		OP_SET_TEXT(heading, "stands out (%zu of %zu)", spikes->largest.count,
			    spikes->found);
	size_t time_bytes = strlen(heading);
	OP_VEC_EACH(spike, &spikes->largest)
		time_bytes = OP_MAX(
			time_bytes,
			strlen(brief_time(profile, spike->when.span, spike->when.start_ns).text));
	op_buffer_printf(&time->text, "%-*s %8s  %-*s  %s\n", (int)time_bytes, heading, "for",
			 COMMAND_BYTES, "command", "symbol");
	OP_VEC_EACH(spike, &spikes->largest)
		write_spike(profile, spike, (int)time_bytes, &time->text);

	const struct op_unusual *when = &spikes->largest.items->when;
	op_buffer_printf(&time->spike.since, "%s",
			 op_profile_time_text(profile, when->span, when->start_ns).text);
	op_buffer_printf(&time->spike.until, "%s",
			 op_profile_time_text(profile, when->span, when->end_ns).text);
	time->spike_command = spikes->largest.items->command;
}

/* The latest first, as many as fit on a line. */
static void write_marks(const struct op_profile *profile, struct op_buffer *text)
{
	const size_t start = text->size;
	op_buffer_printf(text, "Marks:");
	for (size_t left = profile->timeline.marks.count; left; left--) {
		const struct op_mark *mark = &profile->timeline.marks.items[left - 1];
		const size_t before = text->size;
		const bool is_first = left == profile->timeline.marks.count;
		op_buffer_printf(text, "%s %s ", is_first ? "" : ",",
				 brief_time(profile, mark->span, mark->time_ns).text);
		const size_t field = text->size;
		op_escape_text(text, mark->text);
		op_overview_cut(text, field, MARK_BYTES);
		const size_t room = left > 1 ? strlen(", and 9999 more (--marks)") : 0;
		if (!is_first && text->size - start + room > OP_OVERVIEW_LINE_BYTES) {
			op_buffer_truncate(text, before);
			op_buffer_printf(text, ", and %zu more (--marks)", left);
			break;
		}
	}
	op_overview_end_line(text, start);
}

/* A text that is long, or that would be escaped, is no use in a command. */
static void suggest_mark(const struct op_profile *profile, struct op_overview_window *window)
{
	const struct op_mark *mark =
		&profile->timeline.marks.items[profile->timeline.marks.count - 1];
	const struct op_placed_mark *placed = op_profile_placed_mark(profile, mark);
	OP_LOCAL(op_buffer) shown = { 0 };
	op_escape_text(&shown, mark->text);
	if (placed && shown.size <= MARK_BYTES && !strcmp(op_buffer_text(&shown), mark->text)) {
		op_marks_write_time(op_profile_marks(profile), placed, -BEFORE_MARK_S,
				    &window->since);
		op_marks_write_time(op_profile_marks(profile), placed, 0, &window->until);
		return;
	}
	const uint64_t since_ns =
		OP_MAX(mark->time_ns, BEFORE_MARK_S * OP_SECOND_NS) - BEFORE_MARK_S * OP_SECOND_NS;
	op_buffer_printf(&window->since, "%s",
			 op_profile_time_text(profile, mark->span, since_ns).text);
	op_buffer_printf(&window->until, "%s",
			 op_profile_time_text(profile, mark->span, mark->time_ns).text);
}

struct op_error *op_overview_time_find(struct op_profile *profile, uint32_t column,
				       struct op_overview_time *time)
{
	OP_LOCAL(op_spikes) spikes = { 0 };
	OP_TRY(op_spikes_find(profile, column, SPIKE_ROWS, &spikes));
	if (spikes.found || profile->timeline.marks.count)
		op_buffer_u8(&time->text, '\n');
	if (spikes.found)
		write_spikes(profile, &spikes, time);
	if (profile->timeline.marks.count)
		write_marks(profile, &time->text);
	if (profile->timeline.marks.count && !profile->windowed)
		suggest_mark(profile, &time->mark);
	return NULL;
}
