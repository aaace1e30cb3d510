#include "pp/profile/options/moment.h"

#include <ctype.h>

#include "libop/base/clock.h"
#include "libop/base/text.h"

#define SECOND ((int64_t)OP_SECOND_NS)
#define DIGITS "0123456789"

/* What follows whole seconds: nothing, or decimals. */
static bool read_fraction(const char *text, int64_t *ns)
{
	*ns = 0;
	if (!*text)
		return true;
	if (!strchr(".,", *text++) || !*text || text[strspn(text, DIGITS)])
		return false;
	for (int64_t unit = SECOND / 10; unit && *text; unit /= 10)
		*ns += (*text++ - '0') * unit;
	return true;
}

static bool read_as(const char *text, const char *format, struct tm *fields, int64_t *fraction_ns)
{
	*fields = (struct tm){ .tm_isdst = -1 };
	const char *end = strptime(text, format, fields);
	return end && (!*end || op_text_ends_with(format, "%S")) && read_fraction(end, fraction_ns);
}

/* Cuts "Z", " UTC", "+01:00" or "-0800" off a date with a time, and says whether there was one. */
static bool cut_zone(char *text, long *east_s)
{
	char *time = strchr(text, ':');
	char *zone = time ? time + strspn(time, DIGITS ":.,") : NULL;
	if (!zone || !*zone)
		return false;
	const char *name = zone + (*zone == ' ');
	struct tm fields = { 0 };
	const char *end = strcmp(name, "UTC") ? strptime(name, "%z", &fields) : "";
	if (!end || *end)
		return false;
	*east_s = fields.tm_gmtoff;
	*zone = '\0';
	return true;
}

static bool read_clock(const char *typed, int64_t *ns)
{
	static const char *const formats[] = { "%Y-%m-%d %H:%M:%S", "%Y-%m-%dT%H:%M:%S",
					       "%Y-%m-%d %H:%M", "%Y-%m-%dT%H:%M", "%Y-%m-%d" };
	char text[64];
	if (strlen(typed) >= sizeof text)
		return false;
	OP_SET_TEXT(text, "%s", typed);
	long east_s = 0;
	const bool has_zone = cut_zone(text, &east_s);
	uint64_t seconds = UINT64_MAX;
	int64_t fraction_ns = 0;
	if (text[0] == '@' && isdigit((unsigned char)text[1])) {
		char *end;
		seconds = strtoull(text + 1, &end, 10);
		if (!read_fraction(end, &fraction_ns))
			return false;
	}
	for (size_t i = 0; seconds == UINT64_MAX && i < OP_COUNT_OF(formats); i++) {
		struct tm fields;
		if (!read_as(text, formats[i], &fields, &fraction_ns))
			continue;
		const int day = fields.tm_mday;
		seconds = (uint64_t)(has_zone ? timegm(&fields) - east_s : mktime(&fields));
		if (fields.tm_mday != day) /* mktime() takes 30 February for a day in March */
			return false;
	}
	if (seconds >= (uint64_t)OP_MOST_SECONDS)
		return false;
	*ns = (int64_t)seconds * SECOND + fraction_ns;
	return true;
}

static bool read_time_of_day(const char *text, int64_t *ns)
{
	struct tm fields;
	if (!read_as(text, "%H:%M:%S", &fields, ns) && !read_as(text, "%H:%M", &fields, ns))
		return false;
	*ns += ((fields.tm_hour * 60 + fields.tm_min) * 60 + fields.tm_sec) * SECOND;
	return true;
}

static bool read_after(const char *text, int64_t *ns)
{
	return *text == '+' && op_text_to_duration_ns(text + 1, ns);
}

/* journalctl's users write a minus sign. */
static bool read_age(const char *text, int64_t *ns)
{
	return op_text_to_duration_ns(strcmp(text, "now") ? text + (*text == '-') : "0s", ns);
}

static bool read_boot_time(const char *text, struct op_moment *out)
{
	if (!op_text_starts_with(text, "boot"))
		return false;
	text += strlen("boot");
	if (*text == '-' && isdigit((unsigned char)text[1])) {
		char *end;
		out->boot_age = strtoul(text + 1, &end, 10);
		text = end;
	}
	return read_after(*text ? text : "+0s", &out->ns);
}

static struct op_error *refuse(const char *option, const char *text)
{
	struct op_error *err = op_error_new("%s does not take \"%s\"", option, text);
	const char *number = text + (*text == '+');
	const bool is_number =
		isdigit((unsigned char)*number) && !number[strspn(number, DIGITS ".")];
	if (is_number && strspn(text, DIGITS) >= strlen("1000000000"))
		return op_error_suggest(err, "write @%s for seconds since 1970", text);
	if (is_number)
		return op_error_suggest(err,
					"write +%ss for seconds after the start, %ss for seconds "
					"before the end, or boot+%ss",
					number, number, number);
	return op_error_suggest(err, "give an age (10m), a clock time (03:15:07.5, "
				     "2026-01-31T03:15), a time since the start (+1.5s) or since "
				     "boot (boot+90s), or a mark (mark:slow-2s)");
}

struct op_error *op_moment_parse(const char *option, const char *text, struct op_moment *out)
{
	struct op_moment moment = { 0 };
	if (!text)
		moment.kind = OP_MOMENT_NONE;
	else if (op_text_starts_with(text, "mark:"))
		moment = (struct op_moment){ OP_MOMENT_MARK, .mark = text + strlen("mark:") };
	else if (read_age(text, &moment.ns))
		moment.kind = OP_MOMENT_AGO;
	else if (read_after(text, &moment.ns))
		moment.kind = OP_MOMENT_ELAPSED;
	else if (read_boot_time(text, &moment))
		moment.kind = OP_MOMENT_BOOT;
	else if (read_time_of_day(text, &moment.ns))
		moment.kind = OP_MOMENT_TIME_OF_DAY;
	else if (read_clock(text, &moment.ns))
		moment.kind = OP_MOMENT_CLOCK;
	else
		return refuse(option, text);
	*out = moment;
	return NULL;
}
