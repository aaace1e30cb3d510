/* --overview: how busy the machine was, who kept it so, when, and what to type next. */
#include <inttypes.h>

#include "libop/base/escape.h"
#include "pp/output/command.h"
#include "pp/profile/messages/preamble.h"
#include "pp/views/tables/group_table.h"
#include "pp/views/tables/utilisation.h"
#include "pp/views/text/overview_time.h"
#include "pp/views/why/why.h"

enum {
	SCREEN_LINES = 23,
	FIRST_KEY_BYTES = 24, /* in a table of two keys */
	NAME_ROWS = 4,
	FUNCTION_ROWS = 5,
	HEADING_LINES = 2, /* of a table, with the blank one */
	ENOUGH_ROWS = 3,
};

struct overview {
	struct op_report *report;
	struct op_utilisation use;
};

static const struct op_column *column_of(const struct overview *overview)
{
	return &overview->report->profile->columns.items[overview->use.column];
}

static bool was_recorded(const struct overview *overview, enum op_label_key key)
{
	return overview->report->profile->recorded_labels & OP_LABEL_BIT(key);
}

static void write_duration(double seconds, struct op_buffer *text)
{
	const double hours = seconds / 3600;
	if (hours >= 48)
		op_buffer_printf(text, "%.1f days", hours / 24);
	else if (hours >= 2)
		op_buffer_printf(text, "%.1f hours", hours);
	else
		op_buffer_printf(text, "%.*f s", seconds < 10 ? 2 : 1, seconds);
}

static void write_utilisation(const struct overview *overview, struct op_buffer *text)
{
	const struct op_utilisation *use = &overview->use;
	op_buffer_printf(text, "Over ");
	write_duration(use->seconds, text);
	op_buffer_printf(text, ", ");
	if (column_of(overview)->in_time) {
		const struct op_event *event =
			op_column_event(overview->report->profile, column_of(overview));
		op_buffer_printf(text, "threads %s %s in all.\n",
				 strcmp(event->name, OP_EVENT_NAME_WAIT) ? "ran or waited"
									 : "waited",
				 op_duration_text(use->busy.period).text);
		return;
	}
	if (use->busy.samples && use->without_mode == use->busy.samples) {
		op_buffer_printf(text, "the session does not say which samples are idle.\n");
		return;
	}
	if (use->busy.samples && use->busy_seconds <= 0) {
		const bool cycles =
			op_column_event(overview->report->profile, column_of(overview))->unit ==
			OP_UNIT_CYCLES;
		if (cycles && use->seconds > 0)
			op_buffer_printf(text,
					 "the samples hold %.1f million cycles a second; CPU speed "
					 "unknown.\n",
					 (double)use->busy.period / use->seconds / 1e6);
		else
			op_buffer_printf(text, "this event does not say how busy the CPUs were.\n");
		return;
	}
	static const char *const bounds[2][2] = { { "", "at least " }, { "at most ", "roughly " } };
	const char *bound = bounds[use->without_mode > use->busy.samples / 100][use->lost_many];
	if (use->capacity_seconds <= 0) {
		op_buffer_printf(text, "the sampled code used %s%s%.2f s of CPU time.\n", bound,
				 use->cpu_khz ? "the cycles of " : "", use->busy_seconds);
		return;
	}
	const double percent = 100 * use->busy_seconds / use->capacity_seconds;
	char cpus[32];
	const double cpu_count = use->capacity_seconds / use->seconds;
	OP_SET_TEXT(cpus, "%.4g CPU%s", cpu_count, cpu_count < 1.0005 ? "" : "s");
	if (use->cpu_khz) /* a CPU that was slowed down is busier than its cycles say */
		op_buffer_printf(text, "the %s used %s%.1f%% of the cycles of %s at %.0f MHz.\n",
				 use->whole_machine ? "machine" : "sampled code", bound, percent,
				 cpus, use->cpu_khz / 1e3);
	else if (use->whole_machine)
		op_buffer_printf(text, "the machine (%s) was %s%.1f%% busy and %s%.1f%% idle.\n",
				 cpus, bound, OP_MIN(percent, 100), *bound ? "at least " : "",
				 100 - OP_MIN(percent, 100));
	else
		op_buffer_printf(text,
				 "the sampled code used %s%.2f s of CPU time, %.1f%% of %s.\n",
				 bound, use->busy_seconds, OP_MIN(percent, 100), cpus);
}

/* Leaves in groups->order the first few that have busy samples. */
static struct op_error *find_top(const struct overview *overview, size_t most,
				 struct op_groups *groups)
{
	groups->without_idle = true;
	groups->sort_column = overview->use.column;
	OP_TRY(op_groups_build(overview->report->profile, groups));
	size_t count = 0;
	while (count < OP_MIN(most, groups->order.count) &&
	       op_rows_tally(&groups->rows, groups->order.items[count], groups->sort_column)
		       .samples)
		count++;
	groups->order.count = count;
	return op_groups_warn_only_of(groups, (struct op_row_ids){ groups->order.items, count });
}

static double share_of(const struct overview *overview, const struct op_groups *groups,
		       uint32_t group)
{
	return op_column_percent(column_of(overview),
				 op_rows_tally(&groups->rows, group, overview->use.column),
				 overview->use.busy);
}

static struct op_error *write_modes(const struct overview *overview, struct op_buffer *text)
{
	const bool in_time = column_of(overview)->in_time;
	const enum op_label_key key = in_time ? OP_LABEL_WAIT : OP_LABEL_MODE;
	const bool known = was_recorded(overview, key);
	OP_LOCAL(op_groups) modes = { .by = { 1, { key } } };
	if (known)
		OP_TRY(find_top(overview, SIZE_MAX, &modes));
	size_t line = text->size;
	if (!in_time)
		op_buffer_printf(text, "%" PRIu64 " %ssample%s of ", overview->use.busy.samples,
				 known ? "busy " : "", overview->use.busy.samples == 1 ? "" : "s");
	op_escape_text(text, op_column_event(overview->report->profile, column_of(overview))->name);
	OP_VEC_EACH(mode, &modes.order) {
		op_buffer_u8(text, mode == modes.order.items ? ':' : ',');
		if (text->size - line + strlen(" [unknown] 99.9%,") > OP_OVERVIEW_LINE_BYTES) {
			op_buffer_printf(text, "\n ");
			line = text->size - 1;
		}
		op_buffer_u8(text, ' ');
		op_group_write_value(&modes, *mode, 0, text);
		op_buffer_printf(text, " %.1f%%", share_of(overview, &modes, *mode));
	}
	op_buffer_u8(text, '\n');
	return NULL;
}

/* Other reports give code without a symbol the path of its image, which would not fit here. */
static void write_last_key(const struct op_groups *groups, uint32_t group, struct op_buffer *text)
{
	const size_t at = groups->by.count - 1;
	struct op_label value;
	if (op_group_value(groups, group, at, &value) && value.key == OP_GROUP_SYMBOL &&
	    op_profile_function(groups->profile, (uint32_t)value.number)->key.kind ==
		    OP_FUNCTION_UNNAMED)
		op_buffer_printf(text, "(no symbols)");
	else
		op_group_write_value(groups, group, at, text);
}

static void write_table(const struct overview *overview, const struct op_groups *groups,
			struct op_buffer *text)
{
	const struct op_grouping *by = &groups->by;
	if (!groups->order.count)
		return;
	op_buffer_printf(text, "\n%-8s %5s  ", op_column_unit(column_of(overview)), "%");
	if (by->count > 1)
		op_buffer_printf(text, "%-*s  ", FIRST_KEY_BYTES, op_group_key_name(by->keys[0]));
	op_buffer_printf(text, "%s\n", op_group_key_name(by->keys[by->count - 1]));
	OP_VEC_EACH(group, &groups->order) {
		const size_t start = text->size;
		op_buffer_printf(
			text, "%-8" PRIu64 " %5.1f  ",
			op_column_amount(column_of(overview), op_rows_tally(&groups->rows, *group,
									    overview->use.column)),
			share_of(overview, groups, *group));
		if (by->count > 1) {
			const size_t field = text->size;
			op_group_write_value(groups, *group, 0, text);
			op_overview_cut(text, field, FIRST_KEY_BYTES);
			op_buffer_printf(text, "%*s  ", (int)(FIRST_KEY_BYTES + field - text->size),
					 "");
		}
		write_last_key(groups, *group, text);
		op_overview_end_line(text, start);
	}
}

/* The options and terms that chose the samples, less those that the caller will replace. */
static void repeat_choice(const struct op_report_options *options, bool has_command,
			  bool has_window, struct op_buffer *line)
{
	const struct op_profile_options *common = &options->common;
	op_report_repeat_paths(options, line);
	if (common->since && !has_window)
		op_command_word(line, " --since=", common->since);
	if (common->until && !has_window)
		op_command_word(line, " --until=", common->until);
	OP_VEC_EACH(word, &options->words)
		if (!has_command || !op_text_starts_with(*word, "command:"))
			op_command_word(line, " ", *word);
}

/* A command for the functions of one command, if that has a name, in a time, if there is one. The
 * line is never cut. */
static void write_next(const struct op_report *report, const char *lead, const char *command,
		       const struct op_overview_window *window, struct op_buffer *text)
{
	OP_LOCAL(op_buffer) term = { 0 };
	if (command && strcmp(command, OP_NAME_OTHER) != 0)
		op_profile_spec_write_term(&(struct op_label){ OP_LABEL_COMMAND, 0, command },
					   &term);

	OP_LOCAL(op_buffer) line = { .failed = term.failed };
	op_buffer_printf(&line, "opreport -l -t 1");
	if (report->profile->recorded_labels & op_label_keys_separated_by(UINT32_MAX))
		op_buffer_printf(&line, " -m tgid,cpu");
	if (window) {
		op_command_word(&line, " --since=", op_buffer_text(&window->since));
		op_command_word(&line, " --until=", op_buffer_text(&window->until));
	}
	repeat_choice(report->options, term.size, window, &line);
	if (term.size)
		op_command_word(&line, " ", op_buffer_text(&term));
	op_buffer_printf(text, "%s", lead);
	op_escape_text(text, op_buffer_text(&line));
	op_buffer_u8(text, '\n');
	text->failed |= line.failed;
}

/* The largest spike, or else the busiest command; and the last mark. */
static void write_next_steps(const struct op_report *report, const struct op_groups *commands,
			     const struct op_overview_time *time, struct op_buffer *text)
{
	const char *busiest = NULL;
	struct op_label command;
	OP_VEC_EACH(group, &commands->order)
		if (!busiest && op_group_value(commands, *group, 0, &command) && command.text &&
		    strcmp(command.text, OP_NAME_OTHER) != 0)
			busiest = command.text;
	if (time->spike.since.size)
		write_next(report, "\nNext: ", time->spike_command, &time->spike, text);
	else
		write_next(report, "\nNext: ", busiest, NULL, text);
	if (time->mark.since.size)
		write_next(report, "  or: ", NULL, &time->mark, text);
}

static size_t count_lines(const struct op_buffer *text)
{
	size_t lines = 0;
	for (size_t i = 0; i < text->size; i++)
		lines += text->bytes[i] == '\n';
	return lines;
}

/* Takes rows from the longest of the tables until they fit. If that is not enough, the first gives
 * way to the second, which names the commands too. */
static void fit(struct op_groups *const *tables, size_t count, size_t other_lines)
{
	for (;;) {
		size_t lines = other_lines;
		struct op_ids *longest = &tables[0]->order;
		for (size_t i = 0; i < count; i++) {
			struct op_ids *rows = &tables[i]->order;
			lines += rows->count ? HEADING_LINES + rows->count : 0;
			longest = rows->count > longest->count ? rows : longest;
		}
		if (lines <= SCREEN_LINES)
			return;
		if (longest->count <= ENOUGH_ROWS && tables[0]->order.count &&
		    tables[1]->order.count)
			tables[0]->order.count = 0;
		else if (longest->count > 1)
			longest->count--;
		else
			return;
	}
}

struct op_error *op_view_overview(struct op_report *report)
{
	struct overview overview = { .report = report };
	OP_TRY(op_utilisation_find(report->profile, &overview.use));
	OP_TRY(op_profile_notes(report->profile, report->messages));
	OP_LOCAL(op_overview_time) time = { 0 };
	if (!column_of(&overview)->in_time) /* a spike is one of CPU time */
		OP_TRY(op_overview_time_find(report->profile, overview.use.column, &time));
	OP_LOCAL(op_groups) commands = { .by = { 1, { OP_LABEL_COMMAND } } };
	OP_LOCAL(op_groups) threads = { .by = { 2, { OP_LABEL_COMMAND, OP_LABEL_THREAD } } };
	OP_LOCAL(op_groups) functions = { .by = { 2, { OP_GROUP_IMAGE, OP_GROUP_SYMBOL } } };
	if (was_recorded(&overview, OP_LABEL_COMMAND))
		OP_TRY(find_top(&overview, NAME_ROWS, &commands));
	if (was_recorded(&overview, OP_LABEL_THREAD))
		OP_TRY(find_top(&overview, NAME_ROWS, &threads));
	OP_TRY(find_top(&overview, FUNCTION_ROWS, &functions));

	struct op_buffer *text = &report->text;
	write_utilisation(&overview, text);
	OP_TRY(write_modes(&overview, text));
	OP_TRY(op_overview_stalls(report, &time.text));
	write_next_steps(report, &commands, &time, &time.text);
	struct op_groups *const tables[] = { &commands, &threads, &functions };
	fit(tables, OP_COUNT_OF(tables), count_lines(text) + count_lines(&time.text));
	for (size_t i = 0; i < OP_COUNT_OF(tables); i++)
		write_table(&overview, tables[i], text);
	op_buffer_append(text, time.text.bytes, time.text.size);
	return op_buffer_check(&time.text);
}
