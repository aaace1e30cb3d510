#include "libop/events/table.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <strings.h>

#include "libop/perf/abi.h"

enum {
	MOST_FILES = 32, /* in one table; also ends a loop of includes */
	MOST_EVENTS = 4096,
	MOST_COUNTERS = 32,
	LONGEST_NAME = sizeof(((struct op_event *)NULL)->name) - 1,
};

/* The state of reading one file. */
struct reader {
	struct op_event_table *table;
	op_table_events *events; /* where they go: to the table, or to a catalogue */
	op_table_events catalogue;
	const char *name;
	bool builtin;
	unsigned file;
};

static struct op_error *read_file(struct op_event_table *table, const char *name, bool builtin_only,
				  op_table_events *events);

bool op_event_table_code(const char *text, uint64_t *out)
{
	return !strncasecmp(text, "0x", 2) && op_text_to_u64(text, 16, out);
}

static const char *find_name(const char *names, const char *name, size_t length)
{
	for (const char *at = names; *at; at += *at == ',') {
		const size_t span = strcspn(at, ",");
		if (span == length && !strncasecmp(at, name, length))
			return at;
		at += span;
	}
	return NULL;
}

const struct op_table_event *op_event_table_find(const struct op_event_table *table,
						 const char *name, const char **spelling)
{
	for (size_t i = table->events.count; i--;) {
		const char *found = find_name(table->events.items[i].names, name, strlen(name));
		if (found && spelling)
			*spelling = found;
		if (found)
			return &table->events.items[i];
	}
	return NULL;
}

/* Built-in tables never repeat a name, which a test checks, so they are spared the search. */
static struct op_error *add_event(struct reader *reader, struct op_table_event event)
{
	event.file = reader->file;
	if (reader->events->count >= MOST_EVENTS)
		return op_error_new("a table holds at most %d events", MOST_EVENTS);
	const size_t length = strcspn(event.names, ",");
	for (size_t i = 0; !reader->builtin && i < reader->events->count; i++) {
		struct op_table_event *old = &reader->events->items[i];
		const char *found = find_name(old->names, event.names, length);
		if (found && old->file == event.file)
			return op_error_new("event %.*s is defined twice", (int)length, found);
		if (found == old->names) {
			*old = event;
			return NULL;
		}
	}
	return op_vec_push(reader->events, event);
}

static bool are_names(const char *names)
{
	for (const char *at = names;; at++) {
		const char *start = at;
		while (isalnum((unsigned char)*at) || *at == '_' || *at == '-')
			at++;
		if (at == start || at - start > LONGEST_NAME || !isalpha((unsigned char)*start))
			return false;
		if (*at != ',')
			return !*at;
	}
}

/* Its position among the words, in any letter case; or -1. */
static int find_word(const char *word, const char *const *words, size_t count)
{
	for (size_t i = 0; i < count; i++)
		if (words[i] && !strcasecmp(word, words[i]))
			return (int)i;
	return -1;
}

static bool set_choice(struct op_table_event *event, const char *word)
{
	static const char *const types[] = {
		[OP_PERF_TYPE_HARDWARE] = "type=hardware",
		[OP_PERF_TYPE_SOFTWARE] = "type=software",
		[OP_PERF_TYPE_HW_CACHE] = "type=cache",
		[OP_PERF_TYPE_RAW] = "type=raw",
	};
	static const char *const units[] = {
		[OP_UNIT_EVENTS] = "unit=events",
		[OP_UNIT_NANOSECONDS] = "unit=nanoseconds",
		[OP_UNIT_CYCLES] = "unit=cycles",
		[OP_UNIT_INSTRUCTIONS] = "unit=instructions",
	};
	const int type = find_word(word, types, OP_COUNT_OF(types));
	const int unit = find_word(word, units, OP_COUNT_OF(units));
	if (type >= 0)
		event->type = (uint32_t)type;
	else if (unit >= 0)
		event->unit = (enum op_unit)unit;
	else if (!strcasecmp(word, "counter=cycle"))
		event->cycle_counter = true;
	else
		return false;
	return true;
}

static bool set_number(uint64_t *out, const char *key, const char *word)
{
	return !strncasecmp(word, key, strlen(key)) &&
	       op_text_to_u64(word + strlen(key), 10, out) && *out && *out <= INT64_MAX;
}

static struct op_error *read_event(struct reader *reader, char *rest)
{
	const char *code = op_table_text_word(&rest);
	struct op_table_event event = { .names = op_table_text_word(&rest),
					.type = OP_PERF_TYPE_RAW };
	if (!event.names)
		return op_error_new("expected: event CODE NAME DESCRIPTION");
	if (!op_event_table_code(code, &event.code))
		return op_error_new("'%s' is not a code: write it in hexadecimal, as 0x1f", code);
	if (!are_names(event.names))
		return op_error_new("'%s' is not a name, or names joined by commas alone",
				    event.names);
	while (rest[strcspn(rest, "= \t")] == '=') {
		const char *word = op_table_text_word(&rest);
		if (!word ||
		    (!set_choice(&event, word) && !set_number(&event.usual, "count=", word) &&
		     !set_number(&event.minimum, "minimum=", word)))
			return op_error_new("'%s' is not an attribute of an event",
					    word ? word : "");
	}
	event.description = rest;
	const bool software = event.type == OP_PERF_TYPE_SOFTWARE;
	if (!event.minimum)
		event.minimum = software ? 1 : OP_HARDWARE_MINIMUM;
	if (!event.usual && !software)
		event.usual = event.unit == OP_UNIT_EVENTS ? OP_HARDWARE_USUAL : OP_CYCLES_USUAL;
	event.usual = OP_MAX(event.usual, event.minimum);
	return add_event(reader, event);
}

static struct op_error *use_range(struct reader *reader, char *range)
{
	char *dash = strchr(range, '-');
	if (dash)
		*dash = '\0';
	uint64_t first;
	uint64_t last;
	if (!op_event_table_code(range, &first) ||
	    !op_event_table_code(dash ? dash + 1 : range, &last) || last < first)
		return op_error_new("expected codes and ranges, as in: use 0x00-0x05 0x08");
	uint64_t found = 0;
	OP_VEC_EACH(event, &reader->catalogue) {
		if (event->code < first || event->code > last)
			continue;
		OP_TRY(add_event(reader, *event));
		found++;
	}
	if (found <= last - first)
		return op_error_new("no catalogue above this line has %s%s%s%s",
				    dash ? "all of " : "", range, dash ? "-" : "",
				    dash ? dash + 1 : "");
	return NULL;
}

static struct op_error *read_use(struct reader *reader, char *rest)
{
	char *state = NULL;
	for (char *range = strtok_r(rest, ", \t", &state); range;
	     range = strtok_r(NULL, ", \t", &state))
		OP_TRY(use_range(reader, range));
	return NULL;
}

/* NOLINTBEGIN(misc-no-recursion): MOST_FILES limits the depth of includes */
/* A user's file that names itself means the built-in table that it overrides. */
static struct op_error *read_other(struct reader *reader, const char *name, op_table_events *events)
{
	if (name[0] == '/' || strstr(name, ".."))
		return op_error_new("name a table as a cpu type is named, such as arm/armv8-ca53");
	struct op_error *err = read_file(reader->table, name, !strcmp(name, reader->name), events);
	if (err && err->errnum == ENOENT)
		err->errnum = 0; /* the table that was asked for does exist */
	return err;
}

static struct op_error *read_catalogue(struct reader *reader, const char *name)
{
	/* Only events are taken from a catalogue, even if it is a core's own table. */
	struct op_event_table *table = reader->table;
	const struct op_event_table before = *table;
	reader->catalogue.count = 0;
	struct op_error *err = read_other(reader, name, &reader->catalogue);
	table->name = before.name;
	table->default_name = before.default_name;
	table->counters = before.counters;
	table->extended = before.extended;
	return err;
}

static bool are_parts(char *rest)
{
	unsigned count = 0;
	uint64_t code;
	const char *word;
	while ((word = op_table_text_word(&rest)) && op_event_table_code(word, &code))
		count++;
	return !word && count >= 2;
}

/* Lines with `part`, `cpuinfo` and `pmu` are for match.c, and here they are only checked. */
static struct op_error *read_line(struct reader *reader, char *rest)
{
	static const char *const keywords[] = { "event",   "use",  "include", "catalogue",
						"catalog", "name", "default", "counters",
						"extend",  "part", "cpuinfo", "pmu" };
	struct op_event_table *table = reader->table;
	const char *keyword = op_table_text_word(&rest);
	if (find_word(keyword, keywords, OP_COUNT_OF(keywords)) < 0)
		return op_error_new("'%s' is not a keyword", keyword);
	if (!*rest)
		return op_error_new("'%s' needs a value", keyword);

	if (!strcasecmp(keyword, "event"))
		return read_event(reader, rest);
	if (!strcasecmp(keyword, "use"))
		return read_use(reader, rest);
	if (!strcasecmp(keyword, "include"))
		return read_other(reader, rest, reader->events);
	if (!strcasecmp(keyword, "catalogue") || !strcasecmp(keyword, "catalog"))
		return read_catalogue(reader, rest);
	if (!strcasecmp(keyword, "name")) {
		table->name = rest;
	} else if (!strcasecmp(keyword, "default")) {
		table->default_name = rest;
	} else if (!strcasecmp(keyword, "counters")) {
		uint64_t count;
		if (!op_text_to_u64(rest, 10, &count) || count > MOST_COUNTERS)
			return op_error_new("'%s' is not a number of counters up to %d", rest,
					    MOST_COUNTERS);
		table->counters = (unsigned)count;
	} else if (!strcasecmp(keyword, "extend")) {
		table->extended = !strcasecmp(rest, "yes");
		if (!table->extended && strcasecmp(rest, "no") != 0)
			return op_error_new("expected: extend yes, or extend no");
	} else if (!strcasecmp(keyword, "part") && !are_parts(rest)) {
		return op_error_new("expected an implementer and parts, as in: part 0x41 0xd03");
	} else if (!strcasecmp(keyword, "cpuinfo") && !strchr(rest, ':')) {
		return op_error_new("expected: cpuinfo KEY: PATTERN");
	}
	return NULL;
}

static struct op_error *read_file(struct op_event_table *table, const char *name, bool builtin_only,
				  op_table_events *events)
{
	if (table->texts.count >= MOST_FILES)
		return op_error_new("tables include each other without end");
	OP_LOCAL(op_table_text) text = { 0 };
	OP_TRY(op_table_text_open(name, builtin_only, &text));
	OP_TRY(op_vec_push(&table->texts, text.text));

	struct reader reader = { .table = table,
				 .events = events,
				 .name = name,
				 .builtin = text.builtin,
				 .file = (unsigned)table->texts.count };
	struct op_error *err = NULL;
	for (char *line; !err && (line = op_table_text_line(&text));)
		err = read_line(&reader, line);
	op_vec_release(&reader.catalogue);
	text.text = (struct op_buffer){ 0 }; /* the table owns it now */
	if (!err || err->remedy)
		return err;
	return op_error_suggest(op_error_within(err, "%s, line %u", text.label, text.line),
				"see oprofile-events(5) for the format");
}
/* NOLINTEND(misc-no-recursion) */

struct op_error *op_event_table_load(const char *name, struct op_event_table **out)
{
	OP_SCOPED(op_event_table) table = calloc(1, sizeof *table);
	if (!table)
		return op_error_no_memory();
	table->default_name = "CPU_CYCLES";
	OP_TRY(read_file(table, name, false, &table->events));
	if (!table->name)
		return op_error_suggest(op_error_new("event table %s has no name line", name),
					"add one, such as: name ARM Cortex-A53");
	if (!op_event_table_find(table, table->default_name, NULL))
		return op_error_suggest(op_error_new("event table %s lacks its default event, %s",
						     name, table->default_name),
					"define it, or name another on a default line");
	*out = OP_MOVE(table);
	return NULL;
}

void op_event_table_free(struct op_event_table *table)
{
	if (!table)
		return;
	OP_VEC_EACH(text, &table->texts)
		op_buffer_release(text);
	op_vec_release(&table->texts);
	op_vec_release(&table->events);
	free(table);
}

struct op_error *op_event_table_names(struct op_strings *names)
{
	OP_LOCAL(op_strings) all = { 0 };
	OP_TRY(op_table_text_user_names(&all));
	for (const struct op_builtin_table *table = op_builtin_tables; table->name; table++)
		OP_TRY(op_strings_add(&all, table->name));
	OP_VEC_EACH(name, &all) {
		OP_SCOPED(op_event_table) table = NULL;
		OP_SCOPED(op_error) err = op_event_table_load(*name, &table);
		if (!err)
			OP_TRY(op_strings_add_once(names, *name));
	}
	return NULL;
}
