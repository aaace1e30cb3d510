#include "libop/events/list.h"

#include <inttypes.h>

#include "libop/base/escape.h"
#include "libop/events/sysfs.h"
#include "libop/events/table.h"
#include "libop/perf/abi.h"

struct walk {
	const struct op_machine *machine;
	const struct op_core *core;
	op_event_visitor *visit;
	void *context;
};

/* A cycle counter is number 0. */
static uint32_t counter_mask(const struct op_core *core, bool dedicated)
{
	if (!core || !core->counters || !core->cycle_counter)
		return 0;
	return dedicated ? 1 : (UINT32_MAX >> (32 - core->counters)) & ~1U;
}

static struct op_error *visit_table(const struct walk *walk, const struct op_event_table *table)
{
	OP_VEC_EACH(event, &table->events) {
		const size_t length = strcspn(event->names, ",");
		OP_AUTO_FREE char *name = strndup(event->names, length);
		if (!name)
			return op_error_no_memory();
		const bool hardware = event->type != OP_PERF_TYPE_SOFTWARE;
		if (walk->core && event->type == OP_PERF_TYPE_RAW &&
		    event->code > walk->core->greatest_code)
			continue;
		const struct op_listed_event listed = {
			.name = name,
			.aliases = event->names + length + (event->names[length] == ','),
			.description = event->description,
			.minimum = event->minimum,
			.counter_mask =
				hardware ? counter_mask(walk->core, event->cycle_counter) : 0,
		};
		OP_TRY(walk->visit(walk->context, &listed));
	}
	return NULL;
}

/* What sysfs and libpfm4 add to the core's table. */
static struct op_error *visit_extensions(const struct walk *walk)
{
	struct op_listed_event listed = { .aliases = "",
					  .description = "Listed by the kernel for this core",
					  .minimum = OP_HARDWARE_MINIMUM,
					  .counter_mask = counter_mask(walk->core, false) };
	OP_LOCAL(op_strings) names = { 0 };
	const bool readable = op_sysfs_list(walk->machine->root, walk->core->pmu, &names);
	for (size_t i = 0; readable && i < names.count; i++) {
		listed.name = names.items[i];
		if (!op_event_table_find(walk->core->table, listed.name, NULL))
			OP_TRY(walk->visit(walk->context, &listed));
	}
	OP_AUTO_FREE op_pfm_event_list events = { 0 };
	OP_TRY(op_pfm_list(&events));
	OP_VEC_EACH(event, &events) {
		OP_AUTO_FREE op_pfm_mask_list masks = { 0 };
		OP_TRY(op_pfm_masks(event, &masks));
		listed.name = event->name;
		listed.description = event->description;
		listed.masks = masks;
		if (masks.count || !op_event_table_find(walk->core->table, event->name, NULL))
			OP_TRY(walk->visit(walk->context, &listed));
	}
	return NULL;
}

static struct op_error *visit_other_pmu(const struct walk *walk, const char *pmu)
{
	OP_VEC_EACH(core, &walk->machine->cores)
		if (!strcmp(core->pmu, pmu))
			return NULL;
	OP_LOCAL(op_strings) events = { 0 };
	if (!op_sysfs_list(walk->machine->root, pmu, &events))
		return NULL;
	OP_VEC_EACH(event, &events) {
		OP_AUTO_FREE char *name = op_text_format("%s/%s/", pmu, *event);
		if (!name)
			return op_error_no_memory();
		const struct op_listed_event listed = { name, "", "Listed by the kernel",
							.minimum = 1 };
		OP_TRY(walk->visit(walk->context, &listed));
	}
	return NULL;
}

struct op_error *op_events_visit(const struct op_machine *machine, const struct op_core *core,
				 op_event_visitor *visit, void *context)
{
	const struct walk walk = { machine, core, visit, context };
	if (core && !core->table)
		return NULL;
	OP_TRY(visit_table(&walk, core ? core->table : machine->timer));
	if (core && core->extended)
		return visit_extensions(&walk);
	OP_LOCAL(op_strings) pmus = { 0 };
	if (core || machine->described || !op_sysfs_list(machine->root, NULL, &pmus))
		return NULL;
	OP_VEC_EACH(pmu, &pmus)
		OP_TRY(visit_other_pmu(&walk, *pmu));
	return NULL;
}

static struct op_error *add_names(void *names, const struct op_listed_event *event)
{
	OP_TRY(op_strings_add(names, event->name));
	return op_strings_split(names, event->aliases, ',');
}

struct op_error *op_events_names(const struct op_machine *machine, struct op_strings *names)
{
	OP_VEC_EACH(core, &machine->cores)
		OP_TRY(op_events_visit(machine, core, add_names, names));
	if (machine->generic)
		OP_VEC_EACH(event, &machine->generic->events)
			OP_TRY(op_strings_split(names, event->names, ','));
	return op_events_visit(machine, NULL, add_names, names);
}

static void print_masks(const op_pfm_mask_list *masks, struct op_buffer *out)
{
	if (!masks->count)
		return;
	op_buffer_printf(out, "\tUnit masks");
	const char *before = " (default ";
	OP_VEC_EACH(mask, masks) {
		if (mask->is_default) {
			op_buffer_printf(out, "%s%s", before, mask->name);
			before = "+";
		}
	}
	op_buffer_printf(out, "%s\n\t----------\n", *before == '+' ? ")" : "");
	OP_VEC_EACH(mask, masks) {
		op_buffer_printf(out, "\t0x%02" PRIx64 ": (name=%s) ", mask->value, mask->name);
		op_escape_text(out, mask->description);
		op_buffer_u8(out, '\n');
	}
}

static struct op_error *print_event(void *out, const struct op_listed_event *event)
{
	op_escape_text(out, event->name);
	op_buffer_printf(out, ": (counter:%s", event->counter_mask ? "" : " all");
	for (uint32_t left = event->counter_mask; left; left &= left - 1)
		op_buffer_printf(out, " %d%s", __builtin_ctz(left), left & (left - 1) ? "," : "");
	op_buffer_printf(out, ")\n\t");
	op_escape_text(out, event->description);
	op_buffer_printf(out, " (min count: %" PRIu64 ")\n", event->minimum);
	if (*event->aliases)
		op_buffer_printf(out, "\tAlso called %s\n", event->aliases);
	print_masks(&event->masks, out);
	return NULL;
}

struct op_error *op_events_list(const struct op_machine *machine, struct op_buffer *out)
{
	OP_VEC_EACH(core, &machine->cores) {
		if (!core->table)
			continue;
		op_buffer_printf(out, "oprofile: available events for CPU type \"");
		op_escape_text(out, core->name);
		op_buffer_printf(out, "\"%s", machine->cores.count > 1 ? " on CPUs " : "");
		if (machine->cores.count > 1)
			op_cpus_print(&core->cpus, out);
		op_buffer_printf(out, "\n\n");
		OP_TRY(op_events_visit(machine, core, print_event, out));
		op_buffer_u8(out, '\n');
	}
	op_buffer_printf(out, "%soprofile: events that need no hardware counter\n\n",
			 machine->has_pmu ? "" : "Using timer interrupt.\n\n");
	OP_TRY(op_events_visit(machine, NULL, print_event, out));
	return op_buffer_check(out);
}
