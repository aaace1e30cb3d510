#include "libop/control/values.h"

#include <inttypes.h>
#include <strings.h>

#include "libop/events/spec.h"
#include "libop/model/session.h"

/* A list of units starts with the largest, and ends with a NULL suffix. */
struct op_suffix {
	const char *suffix;
	uint64_t scale;
};

static const struct op_suffix no_units[] = { { "", 1 }, { 0 } };
static const struct op_suffix size_units[] = {
	{ "G", 1 << 30 },
	{ "GB", 1 << 30 },
	{ "GiB", 1 << 30 },
	{ "M", 1 << 20 },
	{ "MB", 1 << 20 },
	{ "MiB", 1 << 20 },
	{ "K", 1 << 10 },
	{ "KB", 1 << 10 },
	{ "KiB", 1 << 10 },
	{ "", 1 },
	{ 0 },
};
static const struct op_suffix duration_units[] = {
	{ "h", 3600000 }, { "m", 60000 }, { "min", 60000 }, { "s", 1000 }, { "", 1000 },
	{ "ms", 1 },      { 0 },
};

static void print_scaled(uint64_t value, const struct op_suffix *unit, struct op_buffer *out)
{
	while (value % unit->scale)
		unit++;
	op_buffer_printf(out, "%" PRIu64 "%s", value / unit->scale, value ? unit->suffix : "");
}

static bool read_scaled(const char *text, const struct op_suffix *units, uint64_t *out)
{
	const size_t length = strlen(text);
	for (const struct op_suffix *unit = units; unit->suffix; unit++) {
		char digits[32] = "";
		const size_t end = length - OP_MIN(length, strlen(unit->suffix));
		if (end >= sizeof digits || strcasecmp(text + end, unit->suffix))
			continue;
		(void)snprintf(digits, sizeof digits, "%.*s", (int)end, text);
		uint64_t count;
		if (op_text_to_u64(digits, 0, &count))
			return !__builtin_mul_overflow(count, unit->scale, out);
	}
	return false;
}

static struct op_error *parse_number(const struct op_setting *setting, const char *text, void *out)
{
	const struct op_suffix *units = setting->type->units;
	uint64_t value;
	if (read_scaled(text, units, &value) &&
	    ((value >= setting->least && value <= setting->most) ||
	     (!value && setting->zero_allowed))) {
		*(uint64_t *)out = value;
		return NULL;
	}
	OP_LOCAL(op_buffer) range = { 0 };
	print_scaled(setting->least, units, &range);
	op_buffer_printf(&range, " to ");
	print_scaled(setting->most, units, &range);
	return op_error_suggest(op_error_new("\"%s\" is not a valid value", text),
				"give a whole number from %s%s", op_buffer_text(&range),
				setting->zero_allowed ? ", or 0" : "");
}

static void print_number(const struct op_setting *setting, const void *value, struct op_buffer *out)
{
	print_scaled(*(const uint64_t *)value, setting->type->units, out);
}

const struct op_setting_type op_value_number = { parse_number, print_number, no_units };
const struct op_setting_type op_value_size = { parse_number, print_number, size_units };
const struct op_setting_type op_value_duration = { parse_number, print_number, duration_units };

static struct op_error *parse_number_or_none(const struct op_setting *setting, const char *text,
					     void *out)
{
	if (strcasecmp(text, "none"))
		return parse_number(setting, text, out);
	*(uint64_t *)out = 0;
	return NULL;
}

static void print_number_or_none(const struct op_setting *setting, const void *value,
				 struct op_buffer *out)
{
	if (*(const uint64_t *)value)
		print_number(setting, value, out);
	else
		op_buffer_printf(out, "none");
}

const struct op_setting_type op_value_duration_or_none = { parse_number_or_none,
							   print_number_or_none, duration_units };

static struct op_error *parse_flag(const struct op_setting *setting, const char *text, void *value)
{
	uint64_t *bits = value;
	if (!strcmp(text, "1"))
		*bits |= setting->bit;
	else if (!strcmp(text, "0"))
		*bits &= ~setting->bit;
	else
		return op_error_suggest(op_error_new("\"%s\" is not a valid value", text),
					"give 0 or 1");
	return NULL;
}

static void print_flag(const struct op_setting *setting, const void *value, struct op_buffer *out)
{
	op_buffer_printf(out, "%d", (*(const uint64_t *)value & setting->bit) != 0);
}

const struct op_setting_type op_value_flag = { parse_flag, print_flag, NULL };

static struct op_error *parse_separation(const struct op_setting *setting, const char *text,
					 void *value)
{
	static const struct {
		const char *word;
		uint32_t bits;
	} known[] = {
		{ "none", 0 },
		{ "lib", OP_SEPARATE_LIB },
		{ "library", OP_SEPARATE_LIB },
		{ "kernel", OP_SEPARATE_LIB | OP_SEPARATE_KERNEL },
		{ "thread", OP_SEPARATE_THREAD },
		{ "cpu", OP_SEPARATE_CPU },
		{ "all",
		  OP_SEPARATE_LIB | OP_SEPARATE_KERNEL | OP_SEPARATE_THREAD | OP_SEPARATE_CPU },
	};
	(void)setting;
	OP_LOCAL(op_strings) words = { 0 };
	OP_TRY(op_strings_split(&words, text, ','));
	uint64_t bits = 0;
	OP_VEC_EACH(word, &words) {
		size_t at = 0;
		while (at < OP_COUNT_OF(known) && strcasecmp(known[at].word, *word))
			at++;
		if (at == OP_COUNT_OF(known))
			return op_error_suggest(
				op_error_new("\"%s\" is not a separation", *word),
				"choose from none, lib, kernel, thread, cpu and all");
		bits = known[at].bits ? bits | known[at].bits : 0;
	}
	*(uint64_t *)value = bits;
	return NULL;
}

const struct op_setting_type op_value_separation = { parse_separation, NULL, NULL };

static struct op_error *parse_text(const struct op_setting *setting, const char *text, void *value)
{
	return op_text_set(value, *text ? text : setting->initial);
}

static void print_text(const struct op_setting *setting, const void *value, struct op_buffer *out)
{
	(void)setting;
	const char *text = *(char *const *)value;
	op_buffer_printf(out, "%s", text ? text : "");
}

const struct op_setting_type op_value_text = { parse_text, print_text, NULL };

static struct op_error *parse_paths(const struct op_setting *setting, const char *text, void *value)
{
	(void)setting;
	struct op_strings *paths = value;
	op_strings_release(paths);
	OP_TRY(op_strings_split(paths, text, ','));
	if (op_strings_contain(paths, "all"))
		op_strings_release(paths);
	return NULL;
}

static void print_paths(const struct op_setting *setting, const void *value, struct op_buffer *out)
{
	(void)setting;
	const struct op_strings *paths = value;
	for (size_t i = 0; i < paths->count; i++)
		op_buffer_printf(out, "%s%s", i ? "," : "", paths->items[i]);
}

const struct op_setting_type op_value_paths = { parse_paths, print_paths, NULL };

static struct op_error *parse_events(const struct op_setting *setting, const char *text,
				     void *value)
{
	(void)setting;
	struct op_strings *events = value;
	OP_TRY(op_spec_split(events, text));
	return events->count > OP_MAX_EVENTS ? op_error_new("more than %d events", OP_MAX_EVENTS)
					     : NULL;
}

const struct op_setting_type op_value_events = { parse_events, NULL, NULL };

static struct op_error *parse_range(const struct op_setting *setting, const char *text, void *value)
{
	(void)setting;
	OP_LOCAL(op_strings) ends = { 0 };
	OP_TRY(op_strings_split(&ends, text, ','));
	struct op_address_range range = { 0 };
	if (*text && (ends.count != 2 || !op_text_to_u64(ends.items[0], 16, &range.start) ||
		      !op_text_to_u64(ends.items[1], 16, &range.end) || range.start >= range.end))
		return op_error_suggest(op_error_new("\"%s\" is not a range of addresses", text),
					"give START,END in hexadecimal, the lower first");
	*(struct op_address_range *)value = range;
	return NULL;
}

static void print_range(const struct op_setting *setting, const void *value, struct op_buffer *out)
{
	(void)setting;
	const struct op_address_range *range = value;
	if (range->end)
		op_buffer_printf(out, "%" PRIx64 ",%" PRIx64, range->start, range->end);
}

const struct op_setting_type op_value_range = { parse_range, print_range, NULL };

static struct op_error *parse_choice(const struct op_setting *setting, const char *text,
				     void *value)
{
	OP_LOCAL(op_strings) choices = { 0 };
	OP_TRY(op_strings_split(&choices, setting->argument, '|'));
	for (size_t i = 0; i < choices.count; i++)
		if (!strcasecmp(choices.items[i], text)) {
			*(uint64_t *)value = i;
			return NULL;
		}
	return op_error_suggest(op_error_new("\"%s\" is not one of the choices", text), "give %s",
				setting->argument);
}

static void print_choice(const struct op_setting *setting, const void *value, struct op_buffer *out)
{
	const char *choice = setting->argument;
	for (uint64_t left = *(const uint64_t *)value; left; left--)
		choice += strcspn(choice, "|") + 1;
	op_buffer_append(out, choice, strcspn(choice, "|"));
}

const struct op_setting_type op_value_choice = { parse_choice, print_choice, NULL };
