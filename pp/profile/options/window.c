#include "pp/profile/options/window.h"

#include <inttypes.h>

#include "libop/base/clock.h"

#define SECOND ((int64_t)OP_SECOND_NS)
#define LONGEST_NIGHT_NS (SECOND * 20 * 3600)

void op_window_release(struct op_window *window)
{
	op_boots_release(&window->boots);
	op_marks_release(&window->marks);
	op_strings_release(&window->notes);
}

struct op_error *op_window_parse(const char *since, const char *until, struct op_window *window)
{
	OP_TRY(op_moment_parse("--since", since, &window->since));
	return op_moment_parse("--until", until, &window->until);
}

/* That time of day, `days` after the day that holds clock_ns. */
static int64_t on_day(int64_t clock_ns, int days, int64_t time_of_day_ns)
{
	const time_t clock = (time_t)(clock_ns / SECOND);
	const int seconds = (int)(time_of_day_ns / SECOND);
	struct tm fields = { 0 };
	localtime_r(&clock, &fields);
	fields.tm_mday += days;
	fields.tm_hour = seconds / 3600;
	fields.tm_min = seconds / 60 % 60;
	fields.tm_sec = seconds % 60;
	fields.tm_isdst = -1;
	return (int64_t)mktime(&fields) * SECOND + time_of_day_ns % SECOND;
}

/* On the session's last day; or on the day before, if the session ended too early for it. */
static void place_in_session(struct op_moment *moment, int64_t first_ns, int64_t last_ns)
{
	if (moment->kind != OP_MOMENT_TIME_OF_DAY)
		return;
	const int64_t today = on_day(last_ns, 0, moment->ns);
	const bool yesterday = today > last_ns && first_ns < on_day(last_ns, 0, 0);
	*moment = (struct op_moment){ OP_MOMENT_CLOCK,
				      .ns = yesterday ? on_day(last_ns, -1, moment->ns) : today };
}

/* *mark is the one that --since named, if any, and becomes the one that this moment names. */
static struct op_error *place_mark(struct op_window *window, struct op_moment *moment,
				   const struct op_placed_mark **mark)
{
	if (moment->kind != OP_MOMENT_MARK)
		return NULL;
	int64_t offset_ns = 0;
	OP_TRY(op_marks_find(&window->marks, moment->mark, *mark, mark, &offset_ns));
	const struct op_placed_mark *found = *mark;
	const bool numbered = *op_marks_skip_text(moment->mark, found->text) == '#';
	*moment = (struct op_moment){ OP_MOMENT_ELAPSED,
				      .ns = op_bounded_ns(found->elapsed_ns + offset_ns) };
	if (found->of == 1 || numbered)
		return NULL;
	return op_strings_addf(&window->notes,
			       "Note: the mark \"%s\" was made %" PRIu32
			       " times, and this is #%" PRIu32 "; opreport --marks lists them.",
			       found->text, found->of, found->number);
}

static int64_t wall_ns_of(const struct op_span *dated, uint64_t boot_ns)
{
	return op_bounded_ns(op_bounded_ns((int64_t)boot_ns) + dated->wall_offset_ns);
}

/* A time since boot leaves the other boots out, unless both ends name one and they lie between. */
static int64_t place_boot_time(const struct op_window *window, const struct op_moment *moment,
			       size_t age, int64_t outside)
{
	if (age == moment->boot_age)
		return moment->ns;
	const bool between = window->since.kind == window->until.kind &&
			     age <= window->since.boot_age && age >= window->until.boot_age;
	return between ? -outside : outside;
}

/* The moment in the clock's boot time. `outside` is a value that leaves out all of the boot. */
static int64_t place(const struct op_window *window, const struct op_moment *moment,
		     struct op_clock clock, int64_t outside, bool *undated)
{
	const struct op_boots *boots = &window->boots;
	if (!moment->kind)
		return -outside;
	if (moment->kind == OP_MOMENT_ELAPSED)
		return moment->ns - op_boots_elapsed_ns(boots, clock, 0);
	const size_t age = op_boots_age(boots, clock);
	if (moment->kind == OP_MOMENT_BOOT)
		return place_boot_time(window, moment, age, outside);
	if (moment->kind == OP_MOMENT_AGO && !age)
		return op_bounded_ns((int64_t)boots->newest.end_boot_ns) - moment->ns;

	int64_t offset_ns = 0;
	if (!op_boots_wall_ns(boots, clock, 0, &offset_ns) ||
	    (moment->kind == OP_MOMENT_AGO && !boots->newest.wall_clock_set)) {
		*undated = true;
		return outside;
	}
	const int64_t wall_ns =
		moment->kind == OP_MOMENT_AGO
			? wall_ns_of(&boots->newest, boots->newest.end_boot_ns) - moment->ns
			: moment->ns;
	return op_bounded_ns(wall_ns) - offset_ns;
}

/* Times of different kinds can be compared only on the clock of some span. */
static bool is_backwards(const struct op_window *window, const struct op_session *session)
{
	const struct op_moment *since = &window->since;
	const struct op_moment *until = &window->until;
	if (!since->kind || !until->kind)
		return false;
	if (since->kind == until->kind)
		return since->boot_age != until->boot_age ? since->boot_age < until->boot_age
		       : since->kind == OP_MOMENT_AGO     ? since->ns < until->ns
							  : since->ns > until->ns;
	bool any = false;
	OP_VEC_EACH(span, &session->spans) {
		const struct op_clock clock = op_clock_of(session, span);
		bool undated = false;
		const int64_t since_ns = place(window, since, clock, INT64_MAX, &undated);
		const int64_t until_ns = place(window, until, clock, -INT64_MAX, &undated);
		if (since_ns <= until_ns)
			return false;
		any |= since_ns != INT64_MAX && until_ns != -INT64_MAX;
	}
	return any;
}

/* 23:50 to 00:10 crosses midnight, but 03:15 to 03:10 is a slip and not most of a day. */
static int64_t place_after(int64_t since_ns, int64_t time_of_day_ns)
{
	const int64_t today = on_day(since_ns, 0, time_of_day_ns);
	const int64_t tomorrow = on_day(since_ns, 1, time_of_day_ns);
	return today < since_ns && tomorrow - since_ns <= LONGEST_NIGHT_NS ? tomorrow : today;
}

struct op_error *op_window_anchor(struct op_window *window, const struct op_session *session)
{
	const struct op_boots *boots = &window->boots;
	OP_TRY(op_boots_scan(&window->boots, session));
	OP_TRY(op_marks_list(&window->marks, boots, session));
	const int64_t first_ns = wall_ns_of(&boots->oldest, boots->oldest.start_boot_ns);
	const int64_t last_ns = wall_ns_of(&boots->newest, boots->newest.end_boot_ns);

	struct op_moment *since = &window->since;
	struct op_moment *until = &window->until;
	const bool meant_as_length =
		until->kind == OP_MOMENT_ELAPSED && since->kind != OP_MOMENT_ELAPSED;
	const struct op_placed_mark *mark = NULL;
	OP_TRY(place_mark(window, since, &mark));
	OP_TRY(place_mark(window, until, &mark));
	place_in_session(since, first_ns, last_ns);
	if (until->kind == OP_MOMENT_TIME_OF_DAY && since->kind == OP_MOMENT_CLOCK)
		*until = (struct op_moment){ OP_MOMENT_CLOCK,
					     .ns = place_after(since->ns, until->ns) };
	place_in_session(until, first_ns, last_ns);

	if (!is_backwards(window, session))
		return NULL;
	struct op_error *err = op_error_new("--since is later than --until");
	if (meant_as_length)
		return op_error_suggest(err, "a time with + counts from the start of the session, "
					     "not from --since: write both in the same form");
	return op_error_suggest(err, "swap them");
}

uint64_t op_window_snap(uint64_t time_ns, uint64_t start_ns, uint64_t end_ns)
{
	const uint64_t to_start = OP_MAX(time_ns, start_ns) - OP_MIN(time_ns, start_ns);
	const uint64_t to_end = OP_MAX(time_ns, end_ns) - OP_MIN(time_ns, end_ns);
	/* The microsecond is for the rounding of a duration. */
	if (OP_MIN(to_start, to_end) > OP_MILLISECOND_NS / 2 + 1000)
		return time_ns;
	return to_start <= to_end ? start_ns : end_ns;
}

static uint64_t snap_to_span(int64_t time_ns, const struct op_span *span)
{
	return op_window_snap((uint64_t)OP_MAX(time_ns, 0), span->start_boot_ns, span->end_boot_ns);
}

struct op_window_range op_window_range(const struct op_window *window, struct op_clock clock)
{
	struct op_window_range range = { 0 };
	const int64_t since_ns = place(window, &window->since, clock, INT64_MAX, &range.undated);
	const int64_t until_ns = place(window, &window->until, clock, -INT64_MAX, &range.undated);
	range.since_ns = window->since.kind ? snap_to_span(since_ns, clock.span) : 0;
	range.until_ns = window->until.kind ? snap_to_span(until_ns, clock.span) : UINT64_MAX;
	return range;
}
