#include "libop/events/lookup.h"

#include <stdio.h>
#include <strings.h>

#include "libop/events/pfm.h"
#include "libop/events/sysfs.h"
#include "libop/events/table.h"
#include "libop/events/tracepoint.h"
#include "libop/perf/abi.h"

enum {
	ARMV7_CYCLE_COUNTER = 0xff, /* the driver's own number for it */
	OTHER_PMU_USUAL = 1000000,  /* these are mostly clocks */
};

struct query {
	const struct op_machine *machine;
	const struct op_core *core;
	const char *name;
	const char *unit_mask;
};

static struct op_found_event core_event(const struct query *query, const char *name, uint64_t code)
{
	struct op_found_event found = {
		.encoding = { .available = true,
			      .hardware = true,
			      .type = query->core->pmu_type,
			      .config = code,
			      .event.sampling = OP_SAMPLING_OVERFLOW },
		.code = code,
		.minimum = OP_HARDWARE_MINIMUM,
		.usual = OP_HARDWARE_USUAL,
	};
	OP_SET_TEXT(found.encoding.event.name, "%s", name);
	OP_SET_TEXT(found.encoding.event.pmu, "%s", query->core->pmu);
	return found;
}

/* The generic event reaches the cycle counter under every driver, but cannot name one PMU of
 * several. A 32-bit kernel may drive an Armv8 core as an Armv7 one. */
static void aim_at_cycle_counter(const struct query *query, struct op_encoding *encoding)
{
	encoding->dedicated = true;
	if (!query->machine->several_pmus) {
		encoding->type = OP_PERF_TYPE_HARDWARE;
		encoding->config = OP_PERF_HW_CPU_CYCLES;
	} else if (!strncasecmp(query->core->pmu, "armv7", strlen("armv7"))) {
		encoding->config = ARMV7_CYCLE_COUNTER;
	}
}

static void look_in_table(const struct query *query, const struct op_event_table *table,
			  struct op_found_event *out)
{
	const char *spelling;
	const struct op_table_event *event =
		table ? op_event_table_find(table, query->name, &spelling) : NULL;
	if (!event)
		return;
	/* The driver would drop the high bits of such a code, and count something else. */
	if (event->type == OP_PERF_TYPE_RAW && event->code > query->core->greatest_code)
		return;

	*out = core_event(query, "", event->code);
	out->minimum = event->minimum;
	out->usual = event->usual;
	struct op_encoding *encoding = &out->encoding;
	OP_SET_TEXT(encoding->event.name, "%.*s", (int)strlen(query->name), spelling);
	OP_SET_TEXT(encoding->event.description, "%s", event->description);
	encoding->event.unit = event->unit;
	if (event->type != OP_PERF_TYPE_RAW)
		encoding->type = event->type;
	if (event->cycle_counter)
		aim_at_cycle_counter(query, encoding);
	if (event->type != OP_PERF_TYPE_SOFTWARE)
		return;
	encoding->hardware = false;
	OP_SET_TEXT(encoding->event.pmu, "software");
	if (event->code == OP_PERF_SW_CPU_CLOCK) {
		encoding->event.sampling = OP_SAMPLING_TIMER;
		out->usual = 0;
	}
}

static void look_for_raw_code(const struct query *query, struct op_found_event *out)
{
	const char *name = query->name;
	uint64_t code;
	if (!query->core->table ||
	    !(op_event_table_code(name, &code) ||
	      ((name[0] == 'r' || name[0] == 'R') && op_text_to_u64(name + 1, 16, &code))))
		return;
	*out = core_event(query, name, code);
	OP_SET_TEXT(out->encoding.event.description, "Raw event code");
}

/* The spelling in sysfs of a PMU's event, or with no `pmu` of a PMU; or NULL. The caller frees it.
 */
static char *find_in_sysfs(const struct query *query, const char *pmu, const char *name)
{
	OP_LOCAL(op_strings) names = { 0 };
	op_sysfs_list(query->machine->root, pmu, &names);
	OP_VEC_EACH(other, &names)
		if (!strcasecmp(*other, name))
			return OP_MOVE(*other);
	return NULL;
}

static struct op_error *encode_from_sysfs(const struct query *query, const char *pmu,
					  const char *terms, struct op_found_event *out)
{
	uint64_t configs[3] = { 0 };
	OP_TRY(op_sysfs_encode(query->machine->root, pmu, terms, configs));
	*out = core_event(query, terms, configs[0]);
	out->encoding.config1 = configs[1];
	out->encoding.config2 = configs[2];
	OP_SET_TEXT(out->encoding.event.description, "An event of the kernel's %s PMU", pmu);
	return NULL;
}

/* PMU/TERMS/, of which the last slash is optional. */
static struct op_error *look_in_named_pmu(const struct query *query, struct op_found_event *out)
{
	OP_LOCAL(op_strings) parts = { 0 };
	OP_TRY(op_strings_split(&parts, query->name, '/'));
	if (parts.count != 2 || query->machine->described)
		return NULL;
	OP_AUTO_FREE char *pmu = find_in_sysfs(query, NULL, parts.items[0]);
	uint32_t type;
	if (!pmu || !op_sysfs_type(query->machine->root, pmu, &type))
		return NULL;
	const bool own = !strcmp(pmu, query->core->pmu);
	OP_VEC_EACH(core, &query->machine->cores)
		if (!own && !strcmp(pmu, core->pmu))
			return NULL;

	OP_AUTO_FREE char *listed = find_in_sysfs(query, pmu, parts.items[1]);
	const char *terms = listed ? listed : parts.items[1];
	OP_TRY(encode_from_sysfs(query, pmu, terms, out));
	struct op_event *event = &out->encoding.event;
	if ((size_t)snprintf(event->name, sizeof event->name, "%s/%s/", pmu, terms) >=
	    sizeof event->name)
		return op_error_new("the event name %s is too long", query->name);
	OP_SET_TEXT(event->pmu, "%s", pmu);
	out->encoding.type = type;
	out->encoding.hardware = own;
	if (!own) {
		out->minimum = 1;
		out->usual = OTHER_PMU_USUAL;
	}
	return NULL;
}

static struct op_error *encode_from_pfm(const struct query *query, const struct op_pfm_event *event,
					const char *mask, struct op_found_event *out)
{
	struct op_pfm_encoding encoding;
	OP_TRY(op_pfm_encode(event, mask, &encoding));
	/* The event may be another kind of core's, whose code this PMU would take for its own. */
	if (encoding.type != query->core->pmu_type &&
	    (encoding.type != OP_PERF_TYPE_RAW || query->machine->several_pmus))
		return NULL;
	*out = core_event(query, event->name, encoding.config);
	out->code = event->code;
	out->usual = OP_CYCLES_USUAL; /* it may occur as often as cycles do */
	out->encoding.config1 = encoding.config1;
	out->encoding.event.unit_mask = encoding.unit_mask;
	OP_SET_TEXT(out->encoding.event.description, "%s", event->description);
	OP_SET_TEXT(out->encoding.event.unit_mask_description, "%s", encoding.mask_description);
	return NULL;
}

static bool is_zero(const char *unit_mask)
{
	uint64_t value;
	return op_text_to_u64(unit_mask, 0, &value) && !value;
}

/* NAME.MASK, as perf writes it, is NAME with that unit mask. */
static struct op_error *look_in_pfm(const struct query *query, struct op_found_event *out)
{
	const size_t length = strcspn(query->name, ".");
	const char *dotted = query->name[length] ? query->name + length + 1 : NULL;
	if (dotted && (!*dotted || !is_zero(query->unit_mask)))
		return NULL;
	OP_AUTO_FREE op_pfm_event_list events = { 0 };
	OP_TRY(op_pfm_list(&events));
	/* A hybrid CPU has the name once for each kind of core, each with masks of its own. A mask
	 * is wrong only if no kind has it. */
	OP_SCOPED(op_error) refusal = NULL;
	bool encoded = false;
	OP_VEC_EACH(event, &events) {
		if (strlen(event->name) != length ||
		    strncasecmp(event->name, query->name, length) != 0)
			continue;
		struct op_error *err =
			encode_from_pfm(query, event, dotted ? dotted : query->unit_mask, out);
		encoded |= !err;
		if (!refusal)
			refusal = OP_MOVE(err);
		op_error_free(err);
		if (!out->encoding.available)
			continue;
		if (dotted)
			OP_SET_TEXT(out->encoding.event.name, "%s.%s", event->name, dotted);
		break;
	}
	return encoded ? NULL : OP_MOVE(refusal);
}

static struct op_error *look_for_tracepoint(const struct query *query, struct op_found_event *out)
{
	uint64_t id;
	if (query->machine->described)
		return NULL;
	OP_TRY(op_tracepoint_id(query->machine->root, query->name, &id));
	/* Some add a time in nanoseconds to the count, and not 1. tracefs does not tell which;
	 * these use __perf_count() in Linux 6.1. */
	const bool counts_time = op_text_starts_with(query->name, "sched:sched_stat_");
	*out = (struct op_found_event){
		.encoding = { .available = true,
			      .type = OP_PERF_TYPE_TRACEPOINT,
			      .config = id,
			      .event = { .pmu = "tracepoint",
					 .description = "A tracepoint of the kernel",
					 .sampling = OP_SAMPLING_OVERFLOW,
					 .weight =
						 counts_time ? OP_WEIGHT_PERIOD : OP_WEIGHT_SAMPLES,
					 .unit = counts_time ? OP_UNIT_NANOSECONDS
							     : OP_UNIT_EVENTS } },
		.code = id,
		.minimum = 1,
		.usual = 1,
	};
	OP_SET_TEXT(out->encoding.event.name, "%s", query->name);
	return NULL;
}

static struct op_error *look_without_mask(const struct query *query, struct op_found_event *out)
{
	if (strchr(query->name, '/'))
		return look_in_named_pmu(query, out);
	if (strchr(query->name, ':'))
		return look_for_tracepoint(query, out);
	const struct op_core *core = query->core;
	look_in_table(query, core->table, out);
	if (!out->encoding.available)
		look_in_table(query, query->machine->timer, out);
	if (!out->encoding.available && core->table)
		look_in_table(query, query->machine->generic, out);
	if (!out->encoding.available)
		look_for_raw_code(query, out);
	if (out->encoding.available || !core->extended)
		return NULL;
	OP_AUTO_FREE char *listed = find_in_sysfs(query, core->pmu, query->name);
	return listed ? encode_from_sysfs(query, core->pmu, listed, out) : NULL;
}

struct op_error *op_event_lookup(const struct op_machine *machine, const struct op_core *core,
				 const char *name, const char *unit_mask,
				 struct op_found_event *out)
{
	const struct query query = { machine, core, name, unit_mask };
	struct op_found_event plain = { 0 };
	OP_TRY(look_without_mask(&query, &plain));
	struct op_found_event found = is_zero(unit_mask) ? plain : (struct op_found_event){ 0 };
	if (!found.encoding.available && core->extended)
		OP_TRY(look_in_pfm(&query, &found));
	if (plain.encoding.available && !found.encoding.available)
		return op_error_suggest(op_error_new("Invalid unit mask %s for event %s", unit_mask,
						     plain.encoding.event.name),
					"it has no unit masks: write 0");

	struct op_encoding *encoding = &found.encoding;
	encoding->event.type =
		encoding->type >= OP_PERF_TYPE_FIRST_DYNAMIC ? OP_PERF_TYPE_RAW : encoding->type;
	/* A tracepoint's number varies by boot, so it goes by its name alone. */
	encoding->event.config = encoding->type == OP_PERF_TYPE_TRACEPOINT ? 0 : encoding->config;
	encoding->event.config1 = encoding->config1;
	/* Intel's hybrid PMUs are chosen by the high half of a generic event. Arm's refuse that,
	 * and are chosen by the CPU. */
	if ((encoding->type == OP_PERF_TYPE_HARDWARE || encoding->type == OP_PERF_TYPE_HW_CACHE) &&
	    encoding->available && op_text_starts_with(core->pmu, "cpu_") && machine->several_pmus)
		encoding->config |= (uint64_t)core->pmu_type << 32;
	*out = found;
	return NULL;
}

struct op_error *op_event_lookup_any(const struct op_machine *machine, const char *name,
				     const char *unit_mask, struct op_found_event *out)
{
	*out = (struct op_found_event){ 0 };
	OP_VEC_EACH(core, &machine->cores) {
		struct op_found_event found;
		OP_TRY(op_event_lookup(machine, core, name, unit_mask, &found));
		if (!out->encoding.available)
			*out = found;
		out->minimum = OP_MAX(out->minimum, found.minimum);
	}
	return NULL;
}
