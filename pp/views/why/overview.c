/* The stalls in --overview. On a whole machine something unusual is always waiting, so this lists
 * only what is plainly not idleness, and long enough to be felt. */
#include "libop/base/clock.h"
#include "libop/base/escape.h"
#include "pp/output/command.h"
#include "pp/views/why/story.h"
#include "pp/views/why/why.h"

enum {
	MOST_ROWS = 3,
};

#define LEAST_NS (100 * OP_MILLISECOND_NS)

static bool stands_out(const struct op_stall *stall)
{
	if (stall->key.is_short || stall->key.reason < OP_STALL_OUT_OF_LOOP ||
	    stall->longest_ns < LEAST_NS)
		return false;
	return stall->longest_ns >= 3 * stall->usual_ns;
}

static int compare_longest(const void *left, const void *right)
{
	const struct op_stall *a = left;
	const struct op_stall *b = right;
	return a->longest_ns != b->longest_ns
		       ? OP_ORDER(b->longest_ns, a->longest_ns)
		       : OP_ORDER(a->longest->thread.tid, b->longest->thread.tid);
}

/* The time of the part of the wait that is the stall, or of as much later. */
static struct op_time_text time_of(const struct op_profile *profile, const struct op_stall *stall,
				   uint64_t later_ns)
{
	const struct op_wait *wait = stall->longest->wait;
	const bool woken = stall->key.kind == OP_WAIT_KIND_CPU && wait->woken_ns;
	return op_profile_time_text(
		profile, op_profile_wait_span(profile, wait),
		OP_MIN((woken ? op_wait_runnable_ns(wait) : wait->start_ns) + later_ns,
		       wait->end_ns));
}

static struct op_error *write_row(struct op_stalls *stalls, const struct op_stall *stall,
				  struct op_buffer *text)
{
	const struct op_profile *profile = stalls->places.profile;
	const struct op_wait *wait = stall->longest->wait;
	struct op_wait_place place;
	OP_TRY(op_stalls_read_wait(stalls, stall->longest, &place));
	place.kind = stall->key.kind;
	char lead[48];
	OP_SET_TEXT(lead, "%8s  ", op_duration_text(stall->longest_ns).text);
	OP_LOCAL(op_buffer) row = { 0 };
	op_profile_print_party(
		profile, &(struct op_party){ { OP_NONE, OP_NONE }, wait->waiter.context, OP_NONE },
		&row);
	op_buffer_printf(&row, " %s%s, from %s", op_story_purpose(&place),
			 wait->flags & OP_WAIT_UNENDED ? ", not ended" : "",
			 time_of(profile, stall, 0).text);
	op_story_paragraph(text, lead, &row);
	return NULL;
}

static void write_command(const struct op_profile *profile, const struct op_stall *stall,
			  const struct op_report_options *options, struct op_buffer *text)
{
	const struct op_wait *wait = stall->longest->wait;
	const uint32_t labels = profile->contexts.items[wait->waiter.context].labels;
	OP_LOCAL(op_buffer) line = { 0 };
	op_buffer_printf(&line, "opreport --why");
	op_report_repeat_paths(options, &line);
	OP_VEC_EACH(word, &options->words)
		if (op_text_starts_with(*word, "session:") ||
		    op_text_starts_with(*word, "archive:") ||
		    op_text_starts_with(*word, "session-exclude:"))
			op_command_word(&line, " ", *word);
	op_command_word(&line, " --since=", time_of(profile, stall, 0).text);
	op_command_word(&line, " --until=", time_of(profile, stall, INT64_MAX).text);
	struct op_label name;
	OP_LOCAL(op_buffer) term = { 0 };
	if (op_labels_find(profile->labels, labels, OP_LABEL_THREAD, &name) && name.text) {
		op_profile_spec_write_term(&name, &term);
		op_command_word(&line, " ", op_buffer_text(&term));
	}
	op_buffer_printf(text, "Why: ");
	op_escape_text(text, op_buffer_text(&line));
	op_buffer_u8(text, '\n');
	text->failed |= line.failed || term.failed;
}

struct op_error *op_overview_stalls(struct op_report *report, struct op_buffer *text)
{
	if (!op_profile_has_waits(report->profile))
		return NULL;
	OP_SCOPED(op_profile) wider = NULL;
	OP_LOCAL(op_stalls) stalls = { 0 };
	OP_TRY(op_report_load_stalls(report, LEAST_NS - 1, &wider, &stalls));
	OP_LOCAL_VEC(struct op_stall) rows = { 0 };
	OP_VEC_EACH(stall, &stalls.found)
		if (stands_out(stall))
			OP_TRY(op_vec_push(&rows, *stall));
	op_vec_sort(&rows, compare_longest);
	rows.count = OP_MIN(rows.count, MOST_ROWS);
	if (rows.count)
		op_buffer_printf(text, "\nStalls that stand out:\n");
	OP_VEC_EACH(row, &rows)
		OP_TRY(write_row(&stalls, row, text));
	if (rows.count)
		write_command(wider, rows.items, report->options, text);
	return wider ? op_profile_warn_only_of(wider, &stalls.places.shown) : NULL;
}
