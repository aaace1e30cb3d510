/* Folded stacks, for flame graph tools: "application;outer;inner weight", a line for each stack.
 * With --by, the values of those labels take the place of the application. */
#include <inttypes.h>

#include "libop/base/escape.h"
#include "pp/formats/format.h"
#include "pp/profile/calls/calls.h"
#include "pp/profile/groups.h"
#include "pp/profile/messages/preamble.h"

struct line {
	struct line_key {
		uint32_t node, application, labels;
	} key;
	struct op_buffer text;
	uint64_t weight;
};

struct lines {
	OP_TABLE(struct line) all;
};

static void lines_release(struct lines *lines)
{
	OP_VEC_EACH(line, &lines->all)
		op_buffer_release(&line->text);
	op_table_release(&lines->all);
}

/* The format has no quoting, so a semicolon is escaped like a control character. */
static void put_name(struct op_buffer *out, const char *name)
{
	while (*name) {
		const size_t length = *name == ';' ? 0 : op_escape_printable_length(name);
		if (length)
			op_buffer_append(out, name, length);
		else
			op_buffer_printf(out, "\\x%02x", (unsigned char)*name);
		name += OP_MAX(length, 1);
	}
}

static void put_root(const struct op_profile *profile, const struct op_grouping *by,
		     const struct line_key *key, struct op_buffer *out)
{
	if (!by->count)
		put_name(out, op_profile_image_name(profile, key->application, false));
	for (size_t at = 0; at < by->count; at++) {
		OP_LOCAL(op_buffer) value = { 0 };
		op_profile_print_label(profile, key->labels, by->keys[at], &value);
		op_buffer_printf(out, "%s", at ? ";" : "");
		put_name(out, op_buffer_text(&value));
		out->failed |= value.failed;
	}
}

static struct op_error *put_frames(struct op_profile *profile, struct op_calls *calls,
				   const struct op_stack *stack, struct op_buffer *out)
{
	OP_TRY(op_calls_trace(calls, stack));
	for (size_t at = calls->path.count; at--;) {
		op_buffer_u8(out, ';');
		put_name(out, op_profile_function_name(profile, calls->path.items[at].function));
	}
	return op_buffer_check(out);
}

static int compare_lines(const void *a, const void *b)
{
	return strcmp(op_buffer_text(&((const struct line *)a)->text),
		      op_buffer_text(&((const struct line *)b)->text));
}

struct op_error *op_format_folded(struct op_profile *profile,
				  const struct op_export_settings *settings, struct op_buffer *out)
{
	const struct op_grouping *by = &settings->by;
	OP_TRY(op_grouping_check(profile, by));
	if (profile->columns.count > 1)
		return op_error_suggest(
			op_error_new(
				"the samples are of several events, and folded stacks hold one"),
			"choose one, as with event:%s",
			op_column_event(profile, profile->columns.items)->name);
	OP_LOCAL(lines) lines = { 0 };
	OP_LOCAL(op_calls) calls = { 0 };
	OP_TRY(op_calls_build(profile, true, &calls));
	OP_VEC_EACH(stack, &profile->stacks) {
		const struct line_key key = {
			op_calls_leaf(&calls, stack), op_profile_stack_application(profile, stack),
			by->count ? profile->contexts.items[stack->key.context].labels
				  : OP_NO_LABELS
		};
		struct line *line = op_table_put(&lines.all, &key);
		if (!line)
			return op_error_no_memory();
		if (!line->text.size) {
			put_root(profile, by, &key, &line->text);
			OP_TRY(put_frames(profile, &calls, stack, &line->text));
		}
		line->weight += op_column_weight(profile->columns.items, stack->tally);
	}

	/* Different functions may have one name, so equal lines are added up. */
	op_vec_sort(&lines.all, compare_lines);
	uint64_t weight = 0;
	OP_VEC_EACH(line, &lines.all) {
		weight += line->weight;
		if (line + 1 < lines.all.items + lines.all.count && !compare_lines(line, line + 1))
			continue;
		op_buffer_printf(out, "%s %" PRIu64 "\n", op_buffer_text(&line->text), weight);
		weight = 0;
	}
	return op_profile_notes(profile, profile->messages);
}
