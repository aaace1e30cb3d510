/* --live: the running daemon's hottest symbols, as top shows processes. */
#include <inttypes.h>

#include "libop/base/clock.h"
#include "libop/control/client.h"
#include "pp/profile/load/load.h"
#include "pp/views/live/screen.h"
#include "pp/views/view.h"

enum {
	HEAD_ROWS = 3,
	FOOT_ROWS = 1,
	IMAGE_WIDTH = 20,
	REDRAW_KEY = 'L' - '@',
};

struct snapshot_row {
	struct snapshot_key {
		struct op_digest image;
		uint64_t title, symbol; /* checksums of the column's title and the name */
	} key;
	uint32_t column;
	char *image;
	char *symbol;
	struct op_tally total;
	struct op_tally recent;
};

/* Each symbol's samples so far, and those added since the update before. Every update loads a new
 * profile, whose ids differ, so rows are known by their names and no profile is kept. */
struct snapshot {
	OP_TABLE(struct snapshot_row) rows;
	OP_VEC(struct op_column) columns;
	char *session_dir;
	uint64_t start_boot_ns; /* of the first span; a reset changes it */
	double seconds, recent_seconds;
	uint64_t lost;
};

static void snapshot_release(struct snapshot *snapshot)
{
	OP_VEC_EACH(row, &snapshot->rows) {
		free(row->image);
		free(row->symbol);
	}
	op_table_release(&snapshot->rows);
	op_vec_release(&snapshot->columns);
	free(snapshot->session_dir);
}

static struct op_error *add_count(struct snapshot *snapshot, struct op_profile *profile,
				  const struct op_report_options *options,
				  const struct op_count *count)
{
	uint32_t function = 0;
	OP_TRY(op_profile_function_at(profile, count->key.image, count->key.offset, &function));
	if (!op_symbol_filter_passes(&options->filter, profile, function))
		return NULL;
	const uint32_t column = op_profile_column_of(profile, count->key.context);
	const char *symbol = op_profile_function_name(profile, function);
	const char *title = profile->columns.items[column].title;
	const struct snapshot_key key = { profile->images.items[count->key.image].key,
					  op_checksum_of(title, strlen(title)),
					  op_checksum_of(symbol, strlen(symbol)) };

	struct snapshot_row *row = op_table_put(&snapshot->rows, &key);
	if (!row)
		return op_error_no_memory();
	op_tally_add(&row->total, count->tally);
	row->recent = row->total;
	if (row->symbol)
		return NULL;
	row->column = column;
	OP_TRY(op_text_set(&row->image,
			   op_profile_image_name(profile, count->key.image,
						 options->has[OP_OPTION_LONG_FILENAMES])));
	return op_text_set(&row->symbol, symbol);
}

static void subtract(struct snapshot *now, const struct snapshot *before)
{
	now->recent_seconds -= before->seconds;
	OP_VEC_EACH(row, &now->rows) {
		const struct snapshot_row *old = op_table_find(&before->rows, &row->key);
		if (!old)
			continue;
		row->recent.samples -= OP_MIN(old->total.samples, row->total.samples);
		row->recent.period -= OP_MIN(old->total.period, row->total.period);
	}
}

/* Asks the daemon to flush, and reads the session again. A failure leaves the old figures. */
static struct op_error *snapshot_update(struct snapshot *snapshot,
					const struct op_report_options *options,
					struct op_strings *messages)
{
	OP_SCOPED(op_profile) profile = NULL;
	OP_TRY(op_profile_load(&options->request, messages, &profile));
	OP_LOCAL(snapshot) next = { .start_boot_ns = UINT64_MAX };
	OP_TRY(op_text_set(&next.session_dir, profile->session_dir));
	OP_VEC_EACH(column, &profile->columns)
		OP_TRY(op_vec_push(&next.columns, *column));
	OP_VEC_EACH(count, &profile->counts)
		OP_TRY(add_count(&next, profile, options, count));
	OP_VEC_EACH(span, &profile->spans)
		next.start_boot_ns = OP_MIN(next.start_boot_ns, span->start_boot_ns);
	OP_VEC_EACH(entry, &profile->ledger)
		next.lost += op_ledger_is_loss(entry->item) ? entry->value : 0;
	next.seconds = next.recent_seconds = op_profile_seconds(profile);
	if (next.start_boot_ns == snapshot->start_boot_ns)
		subtract(&next, snapshot);

	OP_SWAP(*snapshot, next);
	return NULL;
}

struct live {
	const struct op_report_options *options;
	struct snapshot snapshot;
	struct op_screen screen;
	struct op_strings messages; /* of the last update */
	uint32_t column;
	bool totals, paused, daemon_gone;
};

static void live_release(struct live *live)
{
	op_screen_release(&live->screen);
	snapshot_release(&live->snapshot);
	op_strings_release(&live->messages);
}

struct ranked {
	uint64_t weight;
	uint64_t samples;
	const struct snapshot_row *row;
};

static int compare_ranked(const void *left, const void *right)
{
	const struct ranked *a = left;
	const struct ranked *b = right;
	return a->weight != b->weight ? OP_ORDER(b->weight, a->weight)
				      : strcmp(a->row->symbol, b->row->symbol);
}

OP_PRINTF(3) static void put(struct live *live, unsigned row, const char *format, ...)
{
	char text[OP_SCREEN_MAX_COLUMNS + 1];
	va_list args;
	va_start(args, format);
	(void)vsnprintf(text, sizeof text, format, args);
	va_end(args);
	op_screen_line(&live->screen, row, text);
}

static const char *status(const struct live *live)
{
	if (live->daemon_gone)
		return "The daemon has stopped.";
	if (live->paused)
		return "Paused: no dumps are asked for.";
	OP_VEC_EACH(line, &live->messages)
		if (!op_text_starts_with(*line, "Using "))
			return *line;
	return "";
}

static struct op_error *draw(struct live *live, bool afresh)
{
	const struct snapshot *snapshot = &live->snapshot;
	if (live->column >= snapshot->columns.count)
		live->column = 0;
	OP_LOCAL_VEC(struct ranked) ranks = { 0 };
	struct ranked all = { 0 };
	OP_VEC_EACH(row, &snapshot->rows) {
		const struct op_tally tally = live->totals ? row->total : row->recent;
		if (row->column != live->column || !tally.samples)
			continue;
		const uint64_t weight =
			op_column_weight(&snapshot->columns.items[row->column], tally);
		OP_TRY(op_vec_push(&ranks, (struct ranked){ weight, tally.samples, row }));
		all.weight += weight;
		all.samples += tally.samples;
	}
	op_vec_sort(&ranks, compare_ranked);

	op_screen_begin(&live->screen, afresh);
	put(live, 0, "%s: %" PRIu64 " samples in %s %.1f s; %" PRIu64 " lost in the session",
	    snapshot->columns.count ? snapshot->columns.items[live->column].title : "Waiting",
	    all.samples, live->totals ? "all" : "the last",
	    live->totals ? snapshot->seconds : snapshot->recent_seconds, snapshot->lost);
	put(live, 1, "%s", status(live));
	put(live, 2, "%9s %6s  %-*s %s", "samples", "%", IMAGE_WIDTH, "image name", "symbol name");
	for (unsigned row = HEAD_ROWS; row + FOOT_ROWS < live->screen.rows; row++) {
		if (row - HEAD_ROWS >= ranks.count) {
			op_screen_line(&live->screen, row, "");
			continue;
		}
		const struct ranked *rank = &ranks.items[row - HEAD_ROWS];
		put(live, row, "%9" PRIu64 " %6.1f  %-*.*s %s", rank->samples,
		    100.0 * (double)rank->weight / (double)OP_MAX(all.weight, 1), IMAGE_WIDTH,
		    live->options->has[OP_OPTION_LONG_FILENAMES] ? -1 : IMAGE_WIDTH,
		    rank->row->image, rank->row->symbol);
	}
	put(live, live->screen.rows - 1,
	    "q quit   t totals or recent   e next event   p pause   space update");
	return op_screen_end(&live->screen);
}

/* A failure, as in the middle of a reset, is shown over the last good figures. */
static struct op_error *update(struct live *live)
{
	op_strings_release(&live->messages);
	OP_SCOPED(op_error) err = snapshot_update(&live->snapshot, live->options, &live->messages);
	live->daemon_gone = !op_control_is_live(live->snapshot.session_dir, &(pid_t){ 0 });
	if (!err)
		return NULL;
	op_strings_release(&live->messages);
	return op_strings_add(&live->messages, err->cause);
}

static struct op_error *follow(struct live *live)
{
	const uint64_t interval_ns = (uint64_t)live->options->interval_s * OP_SECOND_NS;
	uint64_t due_ns = op_clock_ns(CLOCK_MONOTONIC) + interval_ns;
	for (int key = OP_KEY_NONE; key != 'q' && key != OP_KEY_HANG_UP;) {
		live->totals ^= key == 't';
		live->paused ^= key == 'p';
		live->column += key == 'e';
		if (key == ' ' || (!live->paused && op_clock_ns(CLOCK_MONOTONIC) >= due_ns)) {
			OP_TRY(update(live));
			due_ns = op_clock_ns(CLOCK_MONOTONIC) + interval_ns;
		}
		OP_TRY(draw(live, key == REDRAW_KEY));
		const uint64_t now_ns = op_clock_ns(CLOCK_MONOTONIC);
		const uint64_t left_ns = due_ns - OP_MIN(due_ns, now_ns);
		key = op_screen_key(live->paused ? -1 : (int)(left_ns / OP_MILLISECOND_NS) + 1);
	}
	return NULL;
}

struct op_error *op_view_live(struct op_report *report)
{
	OP_LOCAL(live) live = { .options = report->options };
	OP_TRY(snapshot_update(&live.snapshot, live.options, &live.messages));
	if (!op_control_is_live(live.snapshot.session_dir, &(pid_t){ 0 }))
		return op_error_suggest(
			op_error_new("no daemon is recording into %s", live.snapshot.session_dir),
			"run opcontrol --start, or read the session with opreport -l");
	OP_TRY(op_screen_open(&live.screen));
	return follow(&live);
}
