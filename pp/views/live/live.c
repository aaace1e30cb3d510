/* --live: the running daemon's hottest symbols, or other groups, as top shows processes. */
#include <inttypes.h>

#include "libop/base/clock.h"
#include "libop/control/client.h"
#include "pp/views/live/screen.h"
#include "pp/views/live/sums.h"

enum {
	HEAD_ROWS = 4,
	FOOT_ROWS = 1,
	REDRAW_KEY = 'L' - '@',
};

struct live {
	const struct op_report_options *options;
	struct op_live_sums sums;
	struct op_screen screen;
	struct op_strings messages; /* of the last update */
	uint32_t column, table;
	bool totals, paused, daemon_gone;
};

static void live_release(struct live *live)
{
	op_screen_release(&live->screen);
	op_live_sums_release(&live->sums);
	op_strings_release(&live->messages);
}

struct ranked {
	uint64_t weight;
	uint64_t amount;
	const struct op_live_row *row;
};

static int compare_ranked(const void *left, const void *right)
{
	const struct ranked *a = left;
	const struct ranked *b = right;
	return a->weight != b->weight ? OP_ORDER(b->weight, a->weight)
				      : strcmp(a->row->fields, b->row->fields);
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

struct ranking {
	OP_VEC(struct ranked) ranks;
	struct ranked all;
};

static void ranking_release(struct ranking *ranking)
{
	op_vec_release(&ranking->ranks);
}

static struct op_error *rank_rows(const struct live *live, uint32_t table, struct ranking *ranking)
{
	OP_VEC_EACH(row, &live->sums.rows) {
		const struct op_tally tally = live->totals ? row->total : row->recent;
		if (row->table != table || row->column != live->column ||
		    (!tally.samples && !tally.period))
			continue;
		const struct op_column *column = &live->sums.columns.items[row->column];
		const uint64_t weight = op_column_weight(column, tally);
		const uint64_t amount = op_column_amount(column, tally);
		OP_TRY(op_vec_push(&ranking->ranks, (struct ranked){ weight, amount, row }));
		ranking->all.weight += weight;
		ranking->all.amount += amount;
	}
	op_vec_sort(&ranking->ranks, compare_ranked);
	return NULL;
}

static double percent_of(const struct ranking *ranking, const struct ranked *rank)
{
	return 100.0 * (double)rank->weight / (double)OP_MAX(ranking->all.weight, 1);
}

static struct op_error *draw_commands(struct live *live, unsigned row)
{
	OP_LOCAL(ranking) commands = { 0 };
	OP_TRY(rank_rows(live, OP_LIVE_COMMANDS, &commands));
	OP_LOCAL(op_buffer) line = { 0 };
	OP_VEC_EACH(rank, &commands.ranks)
		if (line.size < live->screen.columns)
			op_buffer_printf(&line, "%s%s %.1f%%",
					 line.size ? ", " : "Commands: ", rank->row->fields,
					 percent_of(&commands, rank));
	op_screen_line(&live->screen, row, op_buffer_text(&line));
	return op_buffer_check(&line);
}

static struct op_error *draw(struct live *live, bool afresh)
{
	const struct op_live_sums *sums = &live->sums;
	if (live->column >= sums->columns.count)
		live->column = 0;
	OP_LOCAL(ranking) ranking = { 0 };
	OP_TRY(rank_rows(live, live->table, &ranking));

	const char *unit = sums->columns.count ? op_column_unit(&sums->columns.items[live->column])
					       : "samples";
	op_screen_begin(&live->screen, afresh);
	put(live, 0, "%s: %" PRIu64 " %s in %s %.1f s; %" PRIu64 " lost in the session",
	    sums->columns.count ? sums->columns.items[live->column].title : "Waiting",
	    ranking.all.amount, unit, live->totals ? "all" : "the last",
	    live->totals ? sums->seconds : sums->recent_seconds, sums->lost);
	put(live, 1, "%s", status(live));
	OP_TRY(draw_commands(live, 2));
	put(live, 3, "%9s %6s  %s", unit, "%", op_buffer_text(&sums->titles[live->table]));
	for (unsigned row = HEAD_ROWS; row + FOOT_ROWS < live->screen.rows; row++) {
		if (row - HEAD_ROWS >= ranking.ranks.count) {
			op_screen_line(&live->screen, row, "");
			continue;
		}
		const struct ranked *rank = &ranking.ranks.items[row - HEAD_ROWS];
		put(live, row, "%9" PRIu64 " %6.1f  %s", rank->amount, percent_of(&ranking, rank),
		    rank->row->fields);
	}
	put(live, live->screen.rows - 1,
	    "q quit   t totals or recent   b group by   e event   p pause   space update");
	return op_screen_end(&live->screen);
}

/* A failure, as in the middle of a reset, is shown over the last good figures. */
static struct op_error *update(struct live *live)
{
	op_strings_release(&live->messages);
	OP_SCOPED(op_error) err = op_live_sums_update(&live->sums, live->options, &live->messages);
	live->daemon_gone = !op_control_is_live(live->sums.session_dir, &(pid_t){ 0 });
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
		live->table = (live->table + (key == 'b')) % OP_LIVE_TABLES;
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
	OP_TRY(op_live_sums_update(&live.sums, live.options, &live.messages));
	if (!op_control_is_live(live.sums.session_dir, &(pid_t){ 0 }))
		return op_error_suggest(
			op_error_new("no daemon is recording into %s", live.sums.session_dir),
			"run opcontrol --start, or read the session with opreport -l");
	OP_TRY(op_screen_open(&live.screen));
	return follow(&live);
}
