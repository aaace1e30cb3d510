#include "libop/events/spec.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <strings.h>

#include "libop/events/list.h"
#include "libop/events/lookup.h"
#include "libop/events/nearest.h"
#include "libop/events/sysfs.h"
#include "libop/events/table.h"
#include "libop/events/tracepoint.h"

enum {
	CALLGRAPH_FACTOR = 15,
	LEAST_NEAR_COUNT = 1000,
	LEAST_CALLGRAPH_CYCLES = 1500007, /* a prime */
};

/* A spec's fields as typed. Those left out or empty are "". */
struct fields {
	char text[sizeof(struct op_spec_text)];
	const char *name, *count, *unit_mask, *kernel, *user;
};

static struct op_error *suggest_form(struct op_error *err, const struct op_spec_rules *rules)
{
	return op_error_suggest(err, "write name%s[:unitmask[:kernel[:user]]]%s",
				rules->counting ? "" : "[:count",
				rules->counting ? ", with no count" : "]");
}

/* Whether the text starts with SUBSYSTEM:EVENT, and not with an event's name and its next field. */
static bool names_tracepoint(const struct op_machine *machine, const char *text)
{
	char copy[sizeof(struct op_spec_text)];
	OP_SET_TEXT(copy, "%s", text);
	char *rest = copy;
	const char *first = strsep(&rest, ":");
	if (!rest || !op_tracepoint_is_name(first, strsep(&rest, ":")))
		return false;
	OP_VEC_EACH(core, &machine->cores) {
		struct op_found_event found;
		OP_SCOPED(op_error) needs_mask = op_event_lookup(machine, core, first, "0", &found);
		if (needs_mask ? op_text_ends_with(needs_mask->cause, "needs a unit mask")
			       : found.encoding.available)
			return false;
	}
	return true;
}

static struct op_error *cut_fields(const char *text, bool tracepoint,
				   const struct op_spec_rules *rules, struct fields *fields)
{
	const char **slots[] = { &fields->count, &fields->unit_mask, &fields->kernel,
				 &fields->user };
	const bool fits = (size_t)snprintf(fields->text, sizeof fields->text, "%s", text) <
			  sizeof fields->text;
	char *rest = fields->text + (tracepoint ? strcspn(fields->text, ":") + 1 : 0);
	strsep(&rest, ":");
	fields->name = op_text_trim(fields->text);
	for (size_t i = 0; i < OP_COUNT_OF(slots); i++) {
		const bool absent = !rest || (rules->counting && slots[i] == &fields->count);
		*slots[i] = absent ? "" : op_text_trim(strsep(&rest, ":"));
	}
	if (!fits || strlen(fields->name) >= sizeof(((struct op_spec *)NULL)->name) ||
	    strlen(fields->unit_mask) >= sizeof(((struct op_spec *)NULL)->unit_mask))
		return suggest_form(op_error_new("event '%s' is too long", text), rules);
	if (rest)
		return suggest_form(op_error_new("event '%s' has too many fields", text), rules);
	if (!*fields->name)
		return suggest_form(op_error_new("event '%s' has no name", text), rules);
	return NULL;
}

static bool read_mode(const char *field, bool *out)
{
	*out = strcmp(field, "0") != 0;
	return !*field || !*out || !strcmp(field, "1");
}

static struct op_error *unknown_event(const struct op_machine *machine, const char *name)
{
	OP_LOCAL(op_strings) names = { 0 };
	OP_TRY(op_events_names(machine, &names));
	const char *near = op_nearest_name(name, &names);
	OP_LOCAL(op_buffer) hint = { 0 };
	if (near)
		op_buffer_printf(&hint, "did you mean %s? ", near);
	if (machine->has_pmu)
		return op_error_suggest(
			op_error_new("No event named %s is available on %s", name, machine->name),
			"%sophelp lists the events", op_buffer_text(&hint));
	struct op_error *err = op_error_new(
		"No event named %s is available: the kernel offers no hardware counters here",
		name);
	if (err != op_error_no_memory())
		err->errnum = OP_SPEC_NO_COUNTERS;
	return op_error_suggest(
		err,
		"%sUse TIMER or another event that ophelp lists, since OProfile is in "
		"timer mode.",
		op_buffer_text(&hint));
}

static bool is_prime(uint64_t odd)
{
	for (uint64_t factor = 3; factor * factor <= odd; factor += 2)
		if (odd % factor == 0)
			return false;
	return true;
}

uint64_t op_spec_count_near(uint64_t wanted)
{
	uint64_t count = LEAST_NEAR_COUNT;
	while (count + count / 6 < wanted)
		count += count / 3;
	for (count |= 1; !is_prime(count);)
		count += 2;
	return count;
}

uint64_t op_spec_cycles_count(uint32_t speed_khz, const struct op_spec_rules *rules)
{
	const uint64_t count = op_spec_count_near(speed_khz ? speed_khz : OP_GUESSED_SPEED_KHZ);
	return rules->callgraph ? OP_MAX(count, LEAST_CALLGRAPH_CYCLES) : count;
}

/* An event's own minimum or usual count, raised where the rules make its samples cost more. */
static uint64_t scale_count(uint64_t count, bool hardware, const struct op_spec_rules *rules)
{
	if (!hardware || !rules->callgraph || count > INT64_MAX / CALLGRAPH_FACTOR)
		return count;
	return count * CALLGRAPH_FACTOR;
}

/* The count when none is given. Cycles and instructions come at the CPU's speed, unless a table
 * has a count of its own for them. */
static uint64_t usual_count(const struct op_machine *machine, const struct op_found_event *found,
			    const struct op_spec_rules *rules)
{
	const bool hardware = found->encoding.hardware;
	const uint64_t minimum = scale_count(found->minimum, hardware, rules);
	if (hardware && found->usual == OP_CYCLES_USUAL &&
	    found->encoding.event.unit != OP_UNIT_EVENTS)
		return OP_MAX(op_spec_cycles_count(machine->speed_khz, rules), minimum);
	return OP_MAX(scale_count(found->usual, hardware, rules), minimum);
}

static struct op_error *settle_count(const struct op_machine *machine, struct op_spec *spec,
				     const char *field, const struct op_found_event *found,
				     const struct op_spec_rules *rules)
{
	if (*field && (!op_text_to_u64(field, 0, &spec->count) || spec->count > INT64_MAX))
		return suggest_form(op_error_new("the count '%s' of event %s is not a whole number "
						 "below 2^63",
						 field, spec->name),
				    rules);
	if (rules->counting)
		return NULL;
	if (found->encoding.event.weight == OP_WEIGHT_PERIOD && spec->count > 1)
		return op_error_suggest(
			op_error_new("%s is sampled at every occurrence, and weighed by its time",
				     spec->name),
			"give it with no count");
	if (!spec->count && rules->frequency_hz) {
		spec->frequency_hz = rules->frequency_hz;
		return NULL;
	}
	if (!spec->count && found->encoding.event.sampling == OP_SAMPLING_TIMER)
		return NULL;
	const uint64_t minimum = scale_count(found->minimum, found->encoding.hardware, rules);
	const uint64_t usual = usual_count(machine, found, rules);
	if (!*field)
		spec->count = usual;
	if (spec->count >= minimum || rules->any_count)
		return NULL;
	return op_error_suggest(
		op_error_new("Count %" PRIu64 " for event %s is below the minimum %" PRIu64 "%s",
			     spec->count, spec->name, minimum,
			     minimum > found->minimum ? " with call graphs" : ""),
		"the count is %s between samples: try %s:%" PRIu64 ", or --frequency",
		found->encoding.event.unit == OP_UNIT_NANOSECONDS ? "nanoseconds" : "events",
		spec->name, found->usual ? usual : 1000000);
}

struct op_error *op_spec_parse(const struct op_machine *machine, const char *text,
			       const struct op_spec_rules *rules, struct op_spec *out)
{
	if (!strcasecmp(text, "default")) {
		*out = op_spec_default(machine, rules);
		return NULL;
	}
	struct fields fields;
	OP_TRY(cut_fields(text, names_tracepoint(machine, text), rules, &fields));
	struct op_spec spec = { 0 };
	if (!read_mode(fields.kernel, &spec.kernel) || !read_mode(fields.user, &spec.user))
		return suggest_form(op_error_new("kernel and user are 0 or 1 in event '%s'", text),
				    rules);
	if (!spec.kernel && !spec.user)
		return op_error_suggest(op_error_new("event '%s' would count nothing", text),
					"set its kernel or user field to 1");
	OP_SET_TEXT(spec.unit_mask, "%s", *fields.unit_mask ? fields.unit_mask : "0");

	struct op_found_event found;
	struct op_error *err = op_event_lookup_any(machine, fields.name, spec.unit_mask, &found);
	if (err && rules->counting && op_text_starts_with(err->cause, "Invalid unit mask") &&
	    isdigit((unsigned char)spec.unit_mask[0]))
		return suggest_form(err, rules);
	OP_TRY(err);
	if (!found.encoding.available)
		return unknown_event(machine, fields.name);
	memcpy(spec.name, found.encoding.event.name, sizeof spec.name);
	OP_TRY(settle_count(machine, &spec, fields.count, &found, rules));
	*out = spec;
	return NULL;
}

struct op_spec op_spec_default(const struct op_machine *machine, const struct op_spec_rules *rules)
{
	const struct op_event_table *table = machine->timer;
	OP_VEC_EACH(core, &machine->cores)
		if (core->table && table == machine->timer)
			table = core->table;

	struct op_spec spec = {
		.unit_mask = "0", .kernel = true, .user = true, .is_default = true
	};
	OP_SET_TEXT(spec.name, "%s", table->default_name);
	if (rules->counting)
		return spec;
	spec.frequency_hz = rules->frequency_hz;
	if (machine->has_pmu && !spec.frequency_hz) {
		/* Loading fails for a table that lacks its default event. */
		const struct op_table_event *event = op_event_table_find(table, spec.name, NULL);
		const struct op_found_event found = { .encoding = { .hardware = true,
								    .event.unit = event->unit },
						      .minimum = event->minimum,
						      .usual = event->usual };
		spec.count = usual_count(machine, &found, rules);
	}
	return spec;
}

struct op_spec_text op_spec_print(const struct op_spec *spec)
{
	struct op_spec_text out;
	OP_SET_TEXT(out.text, "%s:%" PRIu64 ":%s:%d:%d", spec->name, spec->count, spec->unit_mask,
		    spec->kernel, spec->user);
	return out;
}

/* A comma is inside PMU/TERMS/ if one slash precedes it, and the next ends a name. */
static bool is_between_terms(const char *start, const char *comma)
{
	const char *open = memchr(start, '/', (size_t)(comma - start));
	const char *close = open ? strchr(open + 1, '/') : NULL;
	return close && close > comma && strchr(":, ", close[1]);
}

struct op_error *op_spec_split(struct op_strings *list, const char *text)
{
	for (const char *start = text; *(start += strspn(start, ", \t"));) {
		const char *end = start + strcspn(start, ",");
		while (*end && is_between_terms(start, end))
			end += 1 + strcspn(end + 1, ",");
		OP_TRY(op_strings_addf(list, "%.*s", (int)(end - start), start));
		start = end;
	}
	return NULL;
}

struct op_error *op_spec_encode(const struct op_machine *machine, const struct op_spec *spec,
				const struct op_core *core, struct op_encoding *out)
{
	struct op_found_event found;
	OP_TRY(op_event_lookup(machine, core, spec->name, spec->unit_mask, &found));
	*out = found.encoding;
	if (!out->available)
		return NULL;
	memcpy(out->event.name, spec->name, sizeof out->event.name);
	out->event.count = spec->count;
	out->event.frequency_hz = spec->frequency_hz;
	out->event.kernel = spec->kernel;
	out->event.user = spec->user;
	return NULL;
}

struct op_error *op_spec_resolve(const struct op_machine *machine, const struct op_spec *spec,
				 uint32_t cpu, struct op_encoding *out)
{
	OP_TRY(op_spec_encode(machine, spec, op_machine_core(machine, cpu), out));
	/* A PMU that several CPUs share names one of them, so that nothing is counted twice. */
	OP_LOCAL(op_cpus) readers = { 0 };
	if (out->available && !out->hardware && strchr(spec->name, '/') &&
	    op_sysfs_cpus(machine->root, out->event.pmu, "cpumask", &readers) &&
	    !op_cpus_contain(&readers, cpu))
		*out = (struct op_encoding){ 0 };
	return NULL;
}

static struct op_error *check_pair(const struct op_encoding *a, const struct op_encoding *b)
{
	const bool same = a->available && b->available && a->type == b->type &&
			  a->config == b->config && a->config1 == b->config1 &&
			  a->config2 == b->config2 && a->event.count == b->event.count &&
			  a->event.kernel == b->event.kernel && a->event.user == b->event.user;
	if (same && !strcmp(a->event.name, b->event.name))
		return op_error_suggest(op_error_new("event %s is given twice", a->event.name),
					"give it once");
	if (same)
		return op_error_suggest(op_error_new("%s and %s are the same event, given twice",
						     a->event.name, b->event.name),
					"give it once");
	if (a->dedicated && b->dedicated)
		return op_error_suggest(op_error_new("%s and %s both need the one cycle counter",
						     a->event.name, b->event.name),
					"give one of them");
	return NULL;
}

static struct op_error *check_core(const struct op_machine *machine, const struct op_core *core,
				   const struct op_spec *specs, size_t count)
{
	OP_LOCAL_VEC(struct op_encoding) seen = { 0 };
	unsigned needed = 0;
	for (size_t i = 0; i < count; i++) {
		struct op_encoding encoding;
		OP_TRY(op_spec_encode(machine, &specs[i], core, &encoding));
		OP_VEC_EACH(earlier, &seen)
			OP_TRY(check_pair(earlier, &encoding));
		OP_TRY(op_vec_push(&seen, encoding));
		needed += encoding.hardware && !encoding.dedicated;
	}
	const unsigned general = core->counters - core->cycle_counter;
	if (!core->counters || needed <= general)
		return NULL;
	return op_error_suggest(
		op_error_new(
			"Not enough hardware counters: %u events need one each, and %s has %u%s",
			needed, core->name, general,
			core->cycle_counter ? " besides its cycle counter" : ""),
		"profile in several runs, with fewer events in each");
}

struct op_error *op_specs_check(const struct op_machine *machine, const struct op_spec *specs,
				size_t count)
{
	OP_VEC_EACH(core, &machine->cores)
		OP_TRY(check_core(machine, core, specs, count));
	return NULL;
}
