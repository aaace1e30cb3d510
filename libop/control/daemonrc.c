#include "libop/control/daemonrc.h"

#include <ctype.h>
#include <inttypes.h>
#include <strings.h>

#define BLANKS " \t"
#define BYTE_ORDER_MARK "\xef\xbb\xbf"
#define EVENT_KEY "CHOSEN_EVENTS"
#define EVENT_COUNT_KEY "NR_CHOSEN"
#define MAX_WARNINGS 10

struct parser {
	const char *name;
	unsigned line;
	struct op_settings *settings;
	struct op_strings *warnings;
	const char *events[OP_MAX_EVENTS]; /* within the text */
	uint64_t event_count;              /* UINT64_MAX if the file does not say */
};

static struct op_error *refuse_expansion(char sign)
{
	return op_error_suggest(
		op_error_new("'%c' is not expanded, since this file is never run", sign),
		"write the value out in full, or put it in single quotes");
}

/* Strips quotes, a comment and trailing blanks in place, as a shell would. */
static struct op_error *unquote(char *value)
{
	if (*value == '~')
		return refuse_expansion('~');
	char *out = value, *end = value;
	char quote = 0;
	bool after_blank = true;
	for (const char *in = value; *in; in++) {
		char c = *in;
		if (!quote && c == '#' && after_blank)
			break;
		if (quote != '\'' && (c == '$' || c == '`'))
			return refuse_expansion(c);
		after_blank = !quote && strchr(BLANKS, c);
		if (c == quote || (!quote && (c == '"' || c == '\''))) {
			quote = (char)(quote ? 0 : c);
		} else {
			if (c == '\\' && in[1] &&
			    (!quote || (quote == '"' && strchr("\"\\$`", in[1]))))
				c = *++in;
			*out++ = c;
		}
		if (!after_blank)
			end = out;
	}
	*end = '\0';
	return quote ? op_error_new("the closing %c is missing", quote) : NULL;
}

/* `index` is "_N", or "[N]" as releases before 0.9 wrote it. */
static struct op_error *take_event(struct parser *parser, char *index, const char *value)
{
	if (*index == '[')
		*strchrnul(index, ']') = '\0';
	uint64_t position;
	if (!*index || !strchr("_[", *index) || !op_text_to_u64(index + 1, 10, &position) ||
	    position >= OP_MAX_EVENTS)
		return op_error_new("events are numbered from " EVENT_KEY "_0 to " EVENT_KEY "_%d",
				    OP_MAX_EVENTS - 1);
	parser->events[position] = *value ? value : NULL;
	return NULL;
}

static struct op_error *take_value(struct parser *parser, char *key, char *value)
{
	OP_TRY(unquote(value));
	if (!strncasecmp(key, EVENT_KEY, strlen(EVENT_KEY)))
		return take_event(parser, key + strlen(EVENT_KEY), value);
	if (!strcasecmp(key, EVENT_COUNT_KEY))
		return !*value || op_text_to_u64(value, 10, &parser->event_count)
			       ? NULL
			       : op_error_new("\"%s\" is not a number", value);
	for (size_t i = 0; i < op_setting_count; i++)
		if (op_setting_table[i].key && !strcasecmp(key, op_setting_table[i].key))
			return op_settings_set(parser->settings, &op_setting_table[i], value);
	if (parser->warnings->count >= MAX_WARNINGS)
		return NULL;
	return op_strings_addf(parser->warnings, "%s:%u: ignoring the unknown key %s", parser->name,
			       parser->line, key);
}

static struct op_error *take_line(struct parser *parser, char *line)
{
	if (op_text_starts_with(line, BYTE_ORDER_MARK))
		line += strlen(BYTE_ORDER_MARK);
	line += strspn(line, BLANKS);
	if (!*line || *line == '#')
		return NULL;
	if (op_text_starts_with(line, "export "))
		line += strlen("export") + strspn(line + strlen("export"), BLANKS);

	char *key_end = line + strcspn(line, BLANKS "=");
	char *value = key_end + strspn(key_end, BLANKS);
	if (key_end == line || *value++ != '=')
		return op_error_new("expected KEY=value");
	*key_end = '\0';
	return op_error_within(take_value(parser, line, value + strspn(value, BLANKS)), "%s", line);
}

static struct op_error *finish_events(const struct parser *parser)
{
	for (size_t i = 0; i < OP_MAX_EVENTS; i++) {
		if (!parser->events[i])
			continue;
		if (i < parser->event_count)
			OP_TRY(op_strings_add(&parser->settings->events, parser->events[i]));
		else
			OP_TRY(op_strings_addf(parser->warnings,
					       "%s: ignoring " EVENT_KEY
					       "_%zu, since " EVENT_COUNT_KEY " is %" PRIu64,
					       parser->name, i, parser->event_count));
	}
	return NULL;
}

struct op_error *op_daemonrc_parse(const struct op_buffer *text, const char *name,
				   struct op_settings *settings, struct op_strings *warnings)
{
	if (strlen(op_buffer_text(text)) != text->size)
		return op_error_suggest(op_error_new("%s is not plain text", name),
					"save it as UTF-8, or delete it to get the defaults");
	OP_AUTO_FREE char *copy = strdup(op_buffer_text(text));
	if (!copy)
		return op_error_no_memory();

	struct parser parser = {
		.name = name, .settings = settings, .warnings = warnings, .event_count = UINT64_MAX
	};
	for (char *line = copy, *next; *line; line = next) {
		char *end = line + strcspn(line, "\r\n");
		next = end + (*end != '\0') + op_text_starts_with(end, "\r\n");
		*end = '\0';
		parser.line++;
		struct op_error *err =
			op_error_within(take_line(&parser, line), "%s:%u", name, parser.line);
		if (err)
			return err->remedy ? err
					   : op_error_suggest(err, "mend that line, or delete the "
								   "file to get the defaults");
	}
	return finish_events(&parser);
}

/* Writes a value and ends the line. Only values that OProfile would have refused get quotes. */
static void put_value(const char *value, struct op_buffer *out)
{
	const char *plain = value;
	while (*plain && (isalnum((unsigned char)*plain) || strchr("-_:,./+=", *plain)))
		plain++;
	if (!*plain) {
		op_buffer_printf(out, "%s\n", value);
		return;
	}
	op_buffer_u8(out, '\'');
	for (; *value; value++)
		if (*value == '\'')
			op_buffer_printf(out, "'\\''");
		else
			op_buffer_u8(out, (uint8_t)*value);
	op_buffer_printf(out, "'\n");
}

struct op_error *op_daemonrc_format(const struct op_settings *settings, struct op_buffer *out)
{
	for (size_t i = 0; i < op_setting_count; i++) {
		const struct op_setting *setting = &op_setting_table[i];
		if (!setting->key || !setting->type)
			continue;
		OP_LOCAL(op_buffer) value = { 0 };
		op_settings_print(settings, setting, &value);
		OP_TRY(op_buffer_check(&value));
		if (!setting->classic &&
		    !strcmp(op_buffer_text(&value), setting->initial ? setting->initial : ""))
			continue;
		op_buffer_printf(out, "%s=", setting->key);
		put_value(op_buffer_text(&value), out);
	}
	for (size_t i = 0; i < settings->events.count; i++) {
		op_buffer_printf(out, EVENT_KEY "_%zu=", i);
		put_value(settings->events.items[i], out);
	}
	op_buffer_printf(out, EVENT_COUNT_KEY "=%zu\n", settings->events.count);
	if (out->size > OP_DAEMONRC_MAX_BYTES)
		return op_error_new("the settings take more than %d bytes", OP_DAEMONRC_MAX_BYTES);
	return op_buffer_check(out);
}
