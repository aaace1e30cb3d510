#include "pp/profile/options/marks.h"

#include <ctype.h>
#include <inttypes.h>

#include "libop/base/clock.h"
#include "libop/base/escape.h"

enum {
	MOST_CHOICES = 5
};

void op_marks_release(struct op_marks *marks)
{
	OP_VEC_EACH(mark, marks)
		free(mark->text);
	op_vec_release(marks);
}

static int compare_times(const void *left, const void *right)
{
	const struct op_placed_mark *a = left;
	const struct op_placed_mark *b = right;
	return a->elapsed_ns != b->elapsed_ns ? OP_ORDER(a->elapsed_ns, b->elapsed_ns)
					      : strcmp(a->text, b->text);
}

static int compare_texts(const void *left, const void *right)
{
	const int order = strcmp(((const struct op_placed_mark *)left)->text,
				 ((const struct op_placed_mark *)right)->text);
	return order ? order : compare_times(left, right);
}

struct op_error *op_marks_list(struct op_marks *marks, const struct op_boots *boots,
			       const struct op_session *session)
{
	OP_VEC_EACH(mark, &session->timeline.marks) {
		const struct op_clock clock =
			op_clock_of(session, &session->spans.items[mark->span]);
		const struct op_placed_mark placed = { .elapsed_ns = op_boots_elapsed_ns(
							       boots, clock, mark->time_ns) };
		OP_TRY(op_vec_push(marks, placed));
		OP_TRY(op_text_set(&marks->items[marks->count - 1].text, mark->text));
	}
	op_vec_sort(marks, compare_texts);
	for (size_t first = 0, end = 0; first < marks->count; first = end) {
		while (end < marks->count &&
		       !strcmp(marks->items[end].text, marks->items[first].text))
			end++;
		for (size_t at = first; at < end; at++) {
			marks->items[at].number = (uint32_t)(at - first + 1);
			marks->items[at].of = (uint32_t)(end - first);
		}
	}
	op_vec_sort(marks, compare_times);
	return NULL;
}

/* What follows a mark's text. The number is 0 if there is none. */
static bool read_suffix(const char *text, unsigned long *number, int64_t *offset_ns)
{
	*number = 0;
	*offset_ns = 0;
	if (*text == '#' && isdigit((unsigned char)text[1])) {
		char *end;
		*number = strtoul(text + 1, &end, 10);
		if (!*number)
			return false;
		text = end;
	}
	if (!*text)
		return true;
	if (!strchr("+-", *text) || !op_text_to_duration_ns(text + 1, offset_ns))
		return false;
	*offset_ns *= *text == '-' ? -1 : 1;
	return true;
}

static struct op_error *no_such_mark(const struct op_marks *marks, const char *typed)
{
	struct op_error *err = op_error_new("the session has no mark \"%s\"", typed);
	if (!marks->count)
		return op_error_suggest(err, "it has none at all; opcontrol --mark=TEXT makes one, "
					     "and --save=NAME takes it along to session:NAME");
	OP_LOCAL(op_buffer) texts = { 0 };
	size_t listed = 0;
	for (size_t at = marks->count; at-- && listed < MOST_CHOICES;)
		if (marks->items[at].number == marks->items[at].of)
			op_buffer_printf(&texts, "%s\"%s\"", listed++ ? ", " : "",
					 marks->items[at].text);
	return op_error_suggest(err,
				"the latest are %s, and opreport --marks lists them all; an offset "
				"needs a unit, as in -2s",
				op_buffer_text(&texts));
}

const char *op_marks_skip_text(const char *typed, const char *text)
{
	if (op_text_starts_with(typed, text))
		return typed + strlen(text);
	OP_LOCAL(op_buffer) shown = { 0 };
	op_escape_text(&shown, text);
	return !shown.failed && op_text_starts_with(typed, op_buffer_text(&shown))
		       ? typed + shown.size
		       : NULL;
}

struct op_error *op_marks_find(const struct op_marks *marks, const char *typed,
			       const struct op_placed_mark *after,
			       const struct op_placed_mark **found, int64_t *offset_ns)
{
	const struct op_placed_mark *best = NULL;
	unsigned long number = 0;
	int64_t ns = 0;
	const char *suffix = typed;
	OP_VEC_EACH(mark, marks) {
		const char *rest = op_marks_skip_text(typed, mark->text);
		if (rest && rest >= suffix && read_suffix(rest, &number, &ns)) {
			best = mark;
			suffix = rest;
		}
	}
	if (!best)
		return no_such_mark(marks, typed);
	read_suffix(suffix, &number, offset_ns);
	if (number > best->of)
		return op_error_suggest(
			op_error_new("the mark \"%s\" has no #%lu: its last is #%" PRIu32,
				     best->text, number, best->of),
			"opreport --marks lists them");
	*found = best;
	OP_VEC_EACH(mark, marks)
		if (!strcmp(mark->text, best->text) &&
		    (number ? mark->number == number : after && mark >= after)) {
			*found = mark;
			break;
		}
	return NULL;
}

/* Another mark's text may be just what this would write. Then zeroes are added until it is not. */
void op_marks_write_time(const struct op_marks *marks, const struct op_placed_mark *mark,
			 int offset_s, struct op_buffer *out)
{
	op_buffer_printf(out, "mark:");
	const size_t start = out->size;
	for (int width = 0; !out->failed; width++) {
		op_buffer_truncate(out, start);
		op_buffer_printf(out, "%s", mark->text);
		if (mark->of > 1 || width)
			op_buffer_printf(out, "#%0*" PRIu32, width, mark->number);
		if (offset_s)
			op_buffer_printf(out, "%+ds", offset_s);
		const struct op_placed_mark *found = NULL;
		int64_t offset_ns = 0;
		if (out->failed || (!offset_s && mark->of == 1))
			return;
		OP_SCOPED(op_error) err =
			op_marks_find(marks, op_buffer_text(out) + start, NULL, &found, &offset_ns);
		if (found == mark)
			return;
	}
}
