#include "pp/profile/options/boots.h"

#include <inttypes.h>
#include <stdio.h>

#include "libop/base/clock.h"

#define SECOND ((int64_t)OP_SECOND_NS)
#define MILLISECOND ((int64_t)OP_MILLISECOND_NS)

void op_boots_release(struct op_boots *boots)
{
	op_table_release(&boots->all);
}

int64_t op_bounded_ns(int64_t ns)
{
	const int64_t most = (int64_t)OP_MOST_SECONDS * SECOND;
	return OP_MAX(-most, OP_MIN(most, ns));
}

static int64_t start_of(const struct op_span *span)
{
	return op_bounded_ns((int64_t)span->start_boot_ns);
}

static int64_t end_of(const struct op_span *span)
{
	return op_bounded_ns((int64_t)span->end_boot_ns);
}

/* A recording with no boot id is treated as a boot of its own. */
static const struct op_uuid *boot_of(struct op_clock clock)
{
	static const struct op_uuid none;
	return memcmp(&clock.recording->boot_id, &none, sizeof none) ? &clock.recording->boot_id
								     : &clock.recording->uuid;
}

static bool same_boot(const struct op_uuid *a, const struct op_uuid *b)
{
	return !memcmp(a, b, sizeof *a);
}

/* The span, with its boot's clock if it had none. */
static struct op_span dated(const struct op_boots *boots, struct op_clock clock)
{
	struct op_span copy = *clock.span;
	const struct op_boot *boot = op_table_find(&boots->all, boot_of(clock));
	if (boot && boot->dated && !copy.wall_clock_set) {
		copy.wall_offset_ns = boot->wall_offset_ns;
		copy.wall_clock_set = true;
	}
	copy.wall_offset_ns = op_bounded_ns(copy.wall_offset_ns);
	return copy;
}

static struct op_error *list_boots(struct op_boots *boots, const struct op_session *session)
{
	OP_VEC_EACH(span, &session->spans) {
		const size_t known = boots->all.count;
		struct op_boot *boot =
			op_table_put(&boots->all, boot_of(op_clock_of(session, span)));
		if (!boot)
			return op_error_no_memory();
		if (boots->all.count > known || start_of(span) < boot->start_ns)
			boot->start_ns = start_of(span);
		boot->end_ns = OP_MAX(boot->end_ns, end_of(span));
		boot->dated |= span->wall_clock_set;
		if (span->wall_clock_set)
			boot->wall_offset_ns = op_bounded_ns(span->wall_offset_ns);
	}
	return NULL;
}

static void find_ends(struct op_boots *boots, const struct op_session *session)
{
	struct op_span *oldest = &boots->oldest;
	struct op_span *newest = &boots->newest;
	OP_VEC_EACH(stored, &session->spans) {
		const struct op_uuid *boot = boot_of(op_clock_of(session, stored));
		const struct op_span span = dated(boots, op_clock_of(session, stored));
		if (stored == session->spans.items)
			*oldest = *newest = span;

		if (same_boot(boot, boot_of(op_clock_of(session, newest)))
			    ? end_of(&span) > end_of(newest)
			    : !span.wall_clock_set || !newest->wall_clock_set ||
				      end_of(&span) + span.wall_offset_ns >
					      end_of(newest) + newest->wall_offset_ns)
			*newest = span;
		if (same_boot(boot, boot_of(op_clock_of(session, oldest)))
			    ? start_of(&span) < start_of(oldest)
			    : span.wall_clock_set && oldest->wall_clock_set &&
				      start_of(&span) + span.wall_offset_ns <
					      start_of(oldest) + oldest->wall_offset_ns)
			*oldest = span;
		boots->newest_boot = *boot_of(op_clock_of(session, newest));
	}
}

static int64_t wall_start_of(const struct op_boot *boot)
{
	return op_bounded_ns(boot->start_ns + boot->wall_offset_ns);
}

static bool goes_before(const struct op_boots *boots, const struct op_boot *a,
			const struct op_boot *b)
{
	if (same_boot(&a->key, &boots->newest_boot) || same_boot(&b->key, &boots->newest_boot))
		return same_boot(&b->key, &boots->newest_boot);
	return a->dated && b->dated && wall_start_of(a) < wall_start_of(b);
}

/* By insertion, since boots with no date have no order but the one that they are in. */
static void order_boots(struct op_boots *boots)
{
	struct op_boot *all = boots->all.items;
	for (size_t next = 1; next < boots->all.count; next++)
		for (size_t at = next; at && goes_before(boots, &all[at], &all[at - 1]); at--)
			OP_SWAP(all[at], all[at - 1]);
	op_table_reindex(&boots->all);

	int64_t reached_ns = 0;
	for (size_t at = 0; at < boots->all.count; at++) {
		if (at && all[at].dated && all[at - 1].dated) {
			const int64_t ended_ns =
				op_bounded_ns(all[at - 1].end_ns + all[at - 1].wall_offset_ns);
			const int64_t gap_ns = op_bounded_ns(wall_start_of(&all[at]) - ended_ns);
			reached_ns = op_bounded_ns(reached_ns + OP_MAX(gap_ns, 0));
		}
		all[at].axis_offset_ns = op_bounded_ns(reached_ns - all[at].start_ns);
		reached_ns = op_bounded_ns(all[at].end_ns + all[at].axis_offset_ns);
	}
}

struct op_error *op_boots_scan(struct op_boots *boots, const struct op_session *session)
{
	OP_TRY(list_boots(boots, session));
	find_ends(boots, session);
	order_boots(boots);
	return NULL;
}

size_t op_boots_age(const struct op_boots *boots, struct op_clock clock)
{
	const struct op_boot *boot = op_table_find(&boots->all, boot_of(clock));
	return boot ? boots->all.count - 1 - op_table_id(&boots->all, boot) : SIZE_MAX;
}

int64_t op_boots_elapsed_ns(const struct op_boots *boots, struct op_clock clock, uint64_t boot_ns)
{
	const struct op_boot *boot = op_table_find(&boots->all, boot_of(clock));
	return op_bounded_ns(op_bounded_ns((int64_t)boot_ns) + (boot ? boot->axis_offset_ns : 0));
}

bool op_boots_wall_ns(const struct op_boots *boots, struct op_clock clock, uint64_t boot_ns,
		      int64_t *wall_ns)
{
	const struct op_span span = dated(boots, clock);
	if (span.wall_clock_set)
		*wall_ns = op_bounded_ns(op_bounded_ns((int64_t)boot_ns) + span.wall_offset_ns);
	return span.wall_clock_set;
}

/* A time in whole seconds, and its milliseconds as decimals with no needless digit. */
struct rounded {
	int64_t seconds;
	char fraction[8];
};

static struct rounded round_time(int64_t ns)
{
	const int64_t ms = (OP_MAX(ns, 0) + MILLISECOND / 2) / MILLISECOND;
	struct rounded time = { .seconds = ms / 1000 };
	OP_SET_TEXT(time.fraction, ".%03d", (int)(ms % 1000));
	for (size_t end = 4; end && strchr("0.", time.fraction[end - 1]); end--)
		time.fraction[end - 1] = '\0';
	return time;
}

/* The hour that comes twice in autumn is written as seconds since 1970. */
static struct op_time_text clock_text(struct rounded time)
{
	const time_t clock = (time_t)time.seconds;
	struct tm fields;
	char date[32];
	struct op_time_text out;
	bool plain = localtime_r(&clock, &fields) &&
		     strftime(date, sizeof date, "%Y-%m-%dT%H:%M:%S", &fields);
	if (plain) {
		fields.tm_isdst = !fields.tm_isdst;
		const struct tm shown = fields;
		plain = mktime(&fields) == clock || fields.tm_hour != shown.tm_hour ||
			fields.tm_min != shown.tm_min;
	}
	if (plain)
		OP_SET_TEXT(out.text, "%s%s", date, time.fraction);
	else
		OP_SET_TEXT(out.text, "@%" PRId64 "%s", time.seconds, time.fraction);
	return out;
}

static struct op_time_text boot_text(size_t age, struct rounded time)
{
	struct op_time_text out;
	if (age)
		OP_SET_TEXT(out.text, "boot-%u+%" PRId64 "%ss", (unsigned)age, time.seconds,
			    time.fraction);
	else
		OP_SET_TEXT(out.text, "boot+%" PRId64 "%ss", time.seconds, time.fraction);
	return out;
}

struct op_time_text op_boots_time_text(const struct op_boots *boots, struct op_clock clock,
				       uint64_t boot_ns)
{
	int64_t wall_ns = 0;
	if (op_boots_wall_ns(boots, clock, boot_ns, &wall_ns))
		return clock_text(round_time(wall_ns));
	return boot_text(op_boots_age(boots, clock), round_time(op_bounded_ns((int64_t)boot_ns)));
}

struct op_time_text op_elapsed_time_text(int64_t elapsed_ns)
{
	const struct rounded time = round_time(elapsed_ns);
	struct op_time_text out;
	OP_SET_TEXT(out.text, "+%" PRId64 "%ss", time.seconds, time.fraction);
	return out;
}

void op_boots_span_text(const struct op_boots *boots, struct op_clock clock,
			struct op_time_text *since, struct op_time_text *until)
{
	const struct op_span span = dated(boots, clock);
	const int64_t offset_ns = span.wall_clock_set ? span.wall_offset_ns : 0;
	const struct rounded last = { .seconds = (end_of(&span) + offset_ns) / SECOND };
	const struct rounded first = {
		.seconds = OP_MIN(last.seconds, (start_of(&span) + offset_ns + SECOND - 1) / SECOND)
	};
	const size_t age = op_boots_age(boots, clock);
	*since = span.wall_clock_set ? clock_text(first) : boot_text(age, first);
	*until = span.wall_clock_set ? clock_text(last) : boot_text(age, last);
}

static void describe_time(const struct op_span *span, int64_t boot_ns, bool milliseconds,
			  struct op_buffer *out)
{
	const int64_t wall_ns = boot_ns + span->wall_offset_ns;
	const struct rounded time = milliseconds ? round_time(wall_ns)
						 : (struct rounded){ .seconds = wall_ns / SECOND };
	const time_t clock = (time_t)time.seconds;
	const int digits = milliseconds ? 3 : 1;
	struct tm fields;
	char date[32];
	char zone[32];
	if (span->wall_clock_set && localtime_r(&clock, &fields) &&
	    strftime(date, sizeof date, "%Y-%m-%d %H:%M:%S", &fields) &&
	    strftime(zone, sizeof zone, " %Z", &fields))
		op_buffer_printf(out, "%s%s%s (boot+%.*fs)", date, time.fraction, zone, digits,
				 (double)boot_ns / 1e9);
	else
		op_buffer_printf(out, "boot+%.*fs", digits, (double)boot_ns / 1e9);
}

void op_describe_session_time(const struct op_session *session, bool milliseconds,
			      struct op_buffer *out)
{
	OP_LOCAL(op_boots) boots = { 0 };
	OP_SCOPED(op_error) err = op_boots_scan(&boots, session);
	out->failed |= err != NULL;
	op_buffer_printf(out, "from ");
	describe_time(&boots.oldest, start_of(&boots.oldest), milliseconds, out);
	op_buffer_printf(out, " to ");
	describe_time(&boots.newest, end_of(&boots.newest), milliseconds, out);
}
