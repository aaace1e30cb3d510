#include "pp/profile/options/window.h"

#include <inttypes.h>
#include <stdio.h>

#include "libop/base/clock.h"

#define SECOND ((int64_t)OP_SECOND_NS)

void op_window_release(struct op_window *window)
{
	op_table_release(&window->clocks);
}

static bool read_as(const char *text, const char *format, struct tm *fields)
{
	*fields = (struct tm){ .tm_isdst = -1 };
	const char *end = strptime(text, format, fields);
	return end && !*end;
}

static bool read_clock(const char *text, int64_t *ns)
{
	static const char *const formats[] = { "%Y-%m-%d %H:%M:%S", "%Y-%m-%dT%H:%M:%S",
					       "%Y-%m-%d %H:%M", "%Y-%m-%dT%H:%M", "%Y-%m-%d" };
	uint64_t seconds = UINT64_MAX;
	if (text[0] == '@' && !op_text_to_u64(text + 1, 10, &seconds))
		return false;
	for (size_t i = 0; i < OP_COUNT_OF(formats); i++) {
		struct tm fields;
		if (!read_as(text, formats[i], &fields))
			continue;
		const int day = fields.tm_mday;
		seconds = (uint64_t)mktime(&fields);
		if (fields.tm_mday != day) /* mktime() takes 30 February for a day in March */
			return false;
	}
	if (seconds > (uint64_t)OP_MOST_SECONDS)
		return false;
	*ns = (int64_t)seconds * SECOND;
	return true;
}

static struct op_error *parse_moment(const char *option, const char *text, struct op_moment *out)
{
	struct tm fields;
	if (!text) {
		out->kind = OP_MOMENT_NONE;
	} else if (op_text_to_duration_ns(text, &out->ns)) {
		out->kind = OP_MOMENT_AGO;
	} else if (op_text_starts_with(text, "boot+") &&
		   op_text_to_duration_ns(text + 5, &out->ns)) {
		out->kind = OP_MOMENT_BOOT;
	} else if (read_as(text, "%H:%M:%S", &fields) || read_as(text, "%H:%M", &fields)) {
		out->kind = OP_MOMENT_TIME_OF_DAY;
		out->ns = ((fields.tm_hour * 60 + fields.tm_min) * 60 + fields.tm_sec) * SECOND;
	} else if (read_clock(text, &out->ns)) {
		out->kind = OP_MOMENT_CLOCK;
	} else {
		return op_error_suggest(op_error_new("%s does not take \"%s\"", option, text),
					"give an age (10m), a clock time (03:15, "
					"2026-01-31T03:15) or a time since boot (boot+90s)");
	}
	return NULL;
}

struct op_error *op_window_parse(const char *since, const char *until, struct op_window *window)
{
	OP_TRY(parse_moment("--since", since, &window->since));
	return parse_moment("--until", until, &window->until);
}

/* Stored times are untrusted: this keeps their sums from overflowing. */
static int64_t bounded(int64_t ns)
{
	const int64_t most = (int64_t)OP_MOST_SECONDS * SECOND;
	return OP_MAX(-most, OP_MIN(most, ns));
}

static int64_t start_of(const struct op_span *span)
{
	return bounded((int64_t)span->start_boot_ns);
}

static int64_t end_of(const struct op_span *span)
{
	return bounded((int64_t)span->end_boot_ns);
}

/* A recording with no boot id is treated as a boot of its own. */
static const struct op_uuid *boot_of(const struct op_recording *recording)
{
	static const struct op_uuid none;
	return memcmp(&recording->boot_id, &none, sizeof none) ? &recording->boot_id
							       : &recording->uuid;
}

static const struct op_uuid *boot_at(const struct op_session *session, const struct op_span *span)
{
	return boot_of(&session->recordings.items[span->recording]);
}

static bool same_boot(const struct op_uuid *a, const struct op_uuid *b)
{
	return !memcmp(a, b, sizeof *a);
}

/* The span, with its boot's clock if it had none. */
static struct op_span dated(const struct op_window *window, const struct op_span *span,
			    const struct op_uuid *boot)
{
	struct op_span copy = *span;
	const struct op_boot_clock *clock = op_table_find(&window->clocks, boot);
	if (clock && !span->wall_clock_set) {
		copy.wall_offset_ns = clock->wall_offset_ns;
		copy.wall_clock_set = true;
	}
	copy.wall_offset_ns = bounded(copy.wall_offset_ns);
	return copy;
}

/* Notes each boot's clock, and finds the first and last span. Where a boot has no clock, the
 * order in which the spans were stored decides. */
static struct op_error *scan_spans(struct op_window *window, const struct op_session *session)
{
	OP_VEC_EACH(span, &session->spans) {
		if (!span->wall_clock_set)
			continue;
		struct op_boot_clock *clock = op_table_put(&window->clocks, boot_at(session, span));
		if (!clock)
			return op_error_no_memory();
		clock->wall_offset_ns = span->wall_offset_ns;
	}
	struct op_span *oldest = &window->oldest;
	struct op_span *newest = &window->newest;
	OP_VEC_EACH(stored, &session->spans) {
		const struct op_uuid *boot = boot_at(session, stored);
		const struct op_span span = dated(window, stored, boot);
		if (stored == session->spans.items)
			*oldest = *newest = span;

		if (same_boot(boot, boot_at(session, newest))
			    ? end_of(&span) > end_of(newest)
			    : !span.wall_clock_set || !newest->wall_clock_set ||
				      end_of(&span) + span.wall_offset_ns >
					      end_of(newest) + newest->wall_offset_ns)
			*newest = span;
		if (same_boot(boot, boot_at(session, oldest))
			    ? start_of(&span) < start_of(oldest)
			    : span.wall_clock_set && oldest->wall_clock_set &&
				      start_of(&span) + span.wall_offset_ns <
					      start_of(oldest) + oldest->wall_offset_ns)
			*oldest = span;
		window->newest_boot = *boot_at(session, newest);
	}
	return NULL;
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
	return (int64_t)mktime(&fields) * SECOND;
}

/* On the session's last day; or on the day before, if the session ended too early for it. */
static void place_in_session(struct op_moment *moment, int64_t first_ns, int64_t last_ns)
{
	if (moment->kind != OP_MOMENT_TIME_OF_DAY)
		return;
	const int64_t today = on_day(last_ns, 0, moment->ns);
	const bool yesterday = today > last_ns && first_ns < on_day(last_ns, 0, 0);
	*moment = (struct op_moment){ OP_MOMENT_CLOCK,
				      yesterday ? on_day(last_ns, -1, moment->ns) : today };
}

struct op_error *op_window_anchor(struct op_window *window, const struct op_session *session)
{
	OP_TRY(scan_spans(window, session));
	const int64_t first_ns = start_of(&window->oldest) + window->oldest.wall_offset_ns;
	const int64_t last_ns = end_of(&window->newest) + window->newest.wall_offset_ns;

	struct op_moment *since = &window->since;
	struct op_moment *until = &window->until;
	place_in_session(since, first_ns, last_ns);
	if (until->kind == OP_MOMENT_TIME_OF_DAY && since->kind == OP_MOMENT_CLOCK) {
		const int days = on_day(since->ns, 0, until->ns) < since->ns;
		*until = (struct op_moment){ OP_MOMENT_CLOCK, on_day(since->ns, days, until->ns) };
	}
	place_in_session(until, first_ns, last_ns);

	if (since->kind && since->kind == until->kind &&
	    (since->kind == OP_MOMENT_AGO ? since->ns < until->ns : since->ns > until->ns))
		return op_error_suggest(op_error_new("--since is later than --until"), "swap them");
	return NULL;
}

/* How long after the moment a time in the span is; `unknown` if the two cannot be compared. */
static int64_t compare(struct op_window *window, const struct op_moment *moment,
		       const struct op_span *stored, const struct op_uuid *boot, int64_t boot_ns,
		       int unknown)
{
	const struct op_span span = dated(window, stored, boot);
	const struct op_span *newest = &window->newest;
	const bool newest_boot = same_boot(boot, &window->newest_boot);
	if (!moment->kind)
		return -unknown; /* an open end leaves nothing out */
	if (moment->kind == OP_MOMENT_BOOT)
		return newest_boot ? boot_ns - moment->ns : unknown;
	if (moment->kind == OP_MOMENT_AGO && newest_boot)
		return boot_ns - bounded(end_of(newest) - moment->ns);
	if (!span.wall_clock_set || (moment->kind == OP_MOMENT_AGO && !newest->wall_clock_set)) {
		window->skipped_undated = true;
		return unknown;
	}
	const int64_t clock_ns =
		moment->kind == OP_MOMENT_AGO
			? bounded(end_of(newest) + newest->wall_offset_ns) - moment->ns
			: moment->ns;
	return bounded(boot_ns + span.wall_offset_ns) - bounded(clock_ns);
}

bool op_window_takes(const struct op_span *span, const struct op_recording *recording,
		     void *argument)
{
	struct op_window *window = argument;
	const struct op_uuid *boot = boot_of(recording);
	return compare(window, &window->since, span, boot, end_of(span), -1) > 0 &&
	       compare(window, &window->until, span, boot, start_of(span), 1) < 0;
}

struct op_window_fit op_window_fit(struct op_window *window, const struct op_session *session)
{
	struct op_window_fit fit = { 0 };
	OP_VEC_EACH(span, &session->spans) {
		const struct op_uuid *boot = boot_at(session, span);
		const int64_t start = start_of(span), end = end_of(span);
		const int64_t early = compare(window, &window->since, span, boot, start, 0);
		const int64_t late = compare(window, &window->until, span, boot, end, 0);
		const double seconds = (double)(end - start) / 1e9;
		const double outside = ((double)OP_MAX(late, 0) - (double)OP_MIN(early, 0)) / 1e9;
		fit.covered_s += seconds;
		fit.outside_s += OP_MIN(outside, seconds);
		if (outside > 0)
			fit.longest_s = OP_MAX(fit.longest_s, seconds);
	}
	return fit;
}

static bool print_clock(int64_t seconds, char *text, size_t capacity)
{
	const time_t clock = (time_t)seconds;
	struct tm fields;
	return localtime_r(&clock, &fields) &&
	       strftime(text, capacity, "%Y-%m-%dT%H:%M:%S", &fields);
}

static struct op_span_bounds bounds_of(const struct op_span *span)
{
	const int64_t offset_ns = span->wall_clock_set ? span->wall_offset_ns : 0;
	const int64_t until = (end_of(span) + offset_ns) / SECOND;
	const int64_t since = OP_MIN(until, (start_of(span) + offset_ns + SECOND - 1) / SECOND);
	struct op_span_bounds bounds;
	if (span->wall_clock_set && print_clock(since, bounds.since, sizeof bounds.since) &&
	    print_clock(until, bounds.until, sizeof bounds.until))
		return bounds;
	OP_SET_TEXT(bounds.since, "boot+%" PRId64 "s", since - offset_ns / SECOND);
	OP_SET_TEXT(bounds.until, "boot+%" PRId64 "s", until - offset_ns / SECOND);
	return bounds;
}

struct op_error *op_window_bounds(const struct op_session *session, struct op_span_bounds **out)
{
	OP_LOCAL(op_window) window = { 0 };
	OP_TRY(scan_spans(&window, session));
	struct op_span_bounds *bounds = calloc(session->spans.count + 1, sizeof *bounds);
	if (!bounds)
		return op_error_no_memory();
	for (size_t i = 0; i < session->spans.count; i++) {
		const struct op_span *stored = &session->spans.items[i];
		const struct op_span span = dated(&window, stored, boot_at(session, stored));
		bounds[i] = bounds_of(&span);
	}
	*out = bounds;
	return NULL;
}

static void describe_time(const struct op_span *span, int64_t boot_ns, struct op_buffer *out)
{
	const time_t clock = (time_t)((boot_ns + span->wall_offset_ns) / SECOND);
	struct tm fields;
	char text[64];
	if (span->wall_clock_set && localtime_r(&clock, &fields) &&
	    strftime(text, sizeof text, "%Y-%m-%d %H:%M:%S %Z", &fields))
		op_buffer_printf(out, "%s (boot+%.1fs)", text, (double)boot_ns / 1e9);
	else
		op_buffer_printf(out, "boot+%.1fs", (double)boot_ns / 1e9);
}

void op_window_describe(const struct op_session *session, struct op_buffer *out)
{
	OP_LOCAL(op_window) window = { 0 };
	OP_SCOPED(op_error) err = scan_spans(&window, session);
	out->failed |= err != NULL;
	op_buffer_printf(out, "from ");
	describe_time(&window.oldest, start_of(&window.oldest), out);
	op_buffer_printf(out, " to ");
	describe_time(&window.newest, end_of(&window.newest), out);
}
