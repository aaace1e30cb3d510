#include "libop/events/machine.h"

#include <errno.h>
#include <inttypes.h>
#include <strings.h>

#include "libop/events/match.h"
#include "libop/events/nearest.h"
#include "libop/events/sysfs.h"
#include "libop/events/table.h"
#include "libop/perf/abi.h"

struct pmu {
	char name[sizeof(((struct op_core *)NULL)->pmu)];
	uint32_t type;
	bool everywhere; /* it lists no CPUs */
	struct op_cpus cpus;
};

/* What tells one kind of core from another. */
struct kind {
	const struct pmu *pmu; /* NULL if there is none */
	struct op_core_id id;
};

struct hardware {
	struct op_cpuinfo info;
	struct op_cpus cpus;
	OP_VEC(struct pmu) pmus;
	OP_VEC(struct kind) kinds; /* one for each of the machine's cores */
};

static void hardware_release(struct hardware *hardware)
{
	op_cpuinfo_release(&hardware->info);
	op_cpus_release(&hardware->cpus);
	OP_VEC_EACH(pmu, &hardware->pmus)
		op_cpus_release(&pmu->cpus);
	op_vec_release(&hardware->pmus);
	op_vec_release(&hardware->kinds);
}

/* A core's PMU has the raw type or a file `cpus`; other PMUs have a file `cpumask`. In early
 * Linux 4.x, Arm's core PMUs had neither the type nor `cpus`. */
static struct op_error *add_if_core_pmu(struct hardware *hardware, const char *root,
					const char *name)
{
	struct pmu pmu = { 0 };
	if (strlen(name) >= sizeof pmu.name || !op_sysfs_type(root, name, &pmu.type))
		return NULL;
	OP_SET_TEXT(pmu.name, "%s", name);
	pmu.everywhere = !op_sysfs_cpus(root, name, "cpus", &pmu.cpus);
	const bool core = !pmu.everywhere || pmu.type == OP_PERF_TYPE_RAW ||
			  !strncasecmp(name, "armv", strlen("armv")) || !strcmp(name, "cpu");
	struct op_error *err = core ? op_vec_push(&hardware->pmus, pmu) : NULL;
	if (err || !core)
		op_cpus_release(&pmu.cpus);
	return err;
}

static struct op_error *read_hardware(struct hardware *hardware, const char *root)
{
	OP_TRY(op_cpuinfo_read(root, &hardware->info));
	OP_TRY(op_cpus_online(root, &hardware->cpus));
	OP_LOCAL(op_strings) names = { 0 };
	/* With /sys not mounted a PMU may well be there, and only opening an event will tell. */
	if (!op_sysfs_list(root, NULL, &names) && hardware->info.lines.count)
		return op_vec_push(&hardware->pmus,
				   (struct pmu){ .type = OP_PERF_TYPE_RAW, .everywhere = true });
	OP_VEC_EACH(name, &names)
		OP_TRY(add_if_core_pmu(hardware, root, *name));
	OP_VEC_EACH(pmu, &hardware->pmus)
		OP_VEC_EACH(cpu, &pmu->cpus)
			OP_TRY(op_cpus_add(&hardware->cpus, *cpu));
	return NULL;
}

/* Of several PMUs that list no CPUs, a core's own is the one whose name leads to its table. */
static const struct pmu *pmu_by_table(const struct hardware *hardware, struct op_core_id id)
{
	struct op_table_match own;
	OP_SCOPED(op_error) err = op_table_match_find(&hardware->info, id, "", &own);
	for (size_t i = 0; !err && own.strength == OP_MATCH_PART && i < hardware->pmus.count; i++) {
		const struct pmu *pmu = &hardware->pmus.items[i];
		struct op_table_match match;
		err = op_table_match_find(&hardware->info, (struct op_core_id){ 0 }, pmu->name,
					  &match);
		if (!err && pmu->everywhere && !strcmp(match.table, own.table))
			return pmu;
	}
	return NULL;
}

static const struct pmu *pmu_of(const struct hardware *hardware, uint32_t cpu, struct op_core_id id)
{
	const struct pmu *first = NULL;
	size_t unlisted = 0;
	OP_VEC_EACH(pmu, &hardware->pmus) {
		if (op_cpus_contain(&pmu->cpus, cpu))
			return pmu;
		if (pmu->everywhere && !unlisted++)
			first = pmu;
	}
	const struct pmu *own = unlisted > 1 ? pmu_by_table(hardware, id) : NULL;
	return own ? own : first;
}

/* An offline CPU shows no identity, and old kernels print one for all. */
static struct kind kind_of(const struct hardware *hardware, uint32_t cpu)
{
	struct kind kind = { .id = op_cpuinfo_id(&hardware->info, cpu) };
	kind.pmu = pmu_of(hardware, cpu, kind.id);
	if (kind.id.known || !op_cpuinfo_value(&hardware->info, "CPU part"))
		return kind;
	OP_VEC_EACH(other, &hardware->cpus) {
		const struct op_core_id id = op_cpuinfo_id(&hardware->info, *other);
		if (id.known && pmu_of(hardware, *other, id) == kind.pmu)
			return (struct kind){ kind.pmu, id };
	}
	return kind;
}

static void take_table(struct op_core *core, const char *cpu_type, struct op_event_table *table)
{
	core->table = table;
	OP_SET_TEXT(core->cpu_type, "%s", cpu_type);
	core->counters = table->counters;
	OP_VEC_EACH(event, &table->events)
		core->cycle_counter |= event->cycle_counter;
}

static struct op_error *describe_core(struct op_core *core, const struct op_machine *machine,
				      const struct op_cpuinfo *info, struct kind kind)
{
	struct op_table_match match;
	OP_TRY(op_table_match_find(info, kind.id, kind.pmu ? kind.pmu->name : "", &match));
	OP_SCOPED(op_event_table) table = NULL;
	if (kind.pmu || match.strength >= OP_MATCH_PMU)
		OP_TRY(op_event_table_load(match.table, &table));

	const char *model = op_cpuinfo_model(info);
	const char *table_name = (table ? table : machine->timer)->name;
	if (match.strength < OP_MATCH_PMU && kind.id.known)
		OP_SET_TEXT(core->name, "%s (implementer 0x%02" PRIx32 ", part 0x%03" PRIx32 ")",
			    match.strength ? table_name : "ARM", kind.id.implementer, kind.id.part);
	else
		OP_SET_TEXT(core->name, "%s",
			    match.strength < OP_MATCH_PMU && model ? model : table_name);

	OP_SET_TEXT(core->cpu_type, "timer");
	if (!kind.pmu)
		return NULL;
	OP_SET_TEXT(core->pmu, "%s", kind.pmu->name);
	core->pmu_type = kind.pmu->type;
	core->greatest_code = op_sysfs_greatest_code(machine->root, core->pmu);
	take_table(core, match.table, OP_MOVE(table));
	core->extended = core->table->extended;
	return NULL;
}

static struct op_error *add_cpu(struct op_machine *machine, struct hardware *hardware, uint32_t cpu)
{
	const struct kind kind = kind_of(hardware, cpu);
	for (size_t i = 0; i < hardware->kinds.count; i++) {
		const struct kind *seen = &hardware->kinds.items[i];
		if (seen->pmu == kind.pmu && seen->id.implementer == kind.id.implementer &&
		    seen->id.part == kind.id.part)
			return op_cpus_add(&machine->cores.items[i].cpus, cpu);
	}
	OP_TRY(op_vec_push(&machine->cores, (struct op_core){ 0 }));
	OP_TRY(op_vec_push(&hardware->kinds, kind));
	struct op_core *core = &machine->cores.items[machine->cores.count - 1];
	OP_TRY(describe_core(core, machine, &hardware->info, kind));
	return op_cpus_add(&core->cpus, cpu);
}

static struct op_error *sum_up(struct op_machine *machine)
{
	OP_LOCAL(op_strings) names = { 0 };
	OP_LOCAL(op_buffer) joined = { 0 };
	const struct op_core *first = NULL; /* that has a PMU */
	OP_VEC_EACH(core, &machine->cores) {
		first = !first && core->table ? core : first;
		machine->several_pmus |= core->table && core->pmu_type != first->pmu_type;
		OP_TRY(op_strings_add_once(&names, core->name));
	}
	OP_VEC_EACH(name, &names)
		op_buffer_printf(&joined, "%s%s", joined.size ? " + " : "", *name);
	OP_TRY(op_buffer_check(&joined));
	OP_SET_TEXT(machine->name, "%s", op_buffer_text(&joined));
	OP_SET_TEXT(machine->cpu_type, "%s", first ? first->cpu_type : "timer");
	machine->has_pmu = first;
	return machine->has_pmu ? op_event_table_load("generic", &machine->generic) : NULL;
}

static struct op_error *new_machine(const char *root, struct op_machine **out)
{
	*out = calloc(1, sizeof **out);
	if (!*out)
		return op_error_no_memory();
	OP_TRY(op_text_set(&(*out)->root, root));
	return op_event_table_load("timer", &(*out)->timer);
}

struct op_error *op_machine_detect(const char *root, struct op_machine **out)
{
	OP_SCOPED(op_machine) machine = NULL;
	OP_TRY(new_machine(root, &machine));
	OP_LOCAL(hardware) hardware = { 0 };
	OP_TRY(read_hardware(&hardware, root));
	OP_VEC_EACH(cpu, &hardware.cpus) {
		OP_TRY(add_cpu(machine, &hardware, *cpu));
		const uint32_t speed_khz = op_cpuinfo_speed_khz(&hardware.info, *cpu);
		machine->speed_khz = OP_MAX(machine->speed_khz, speed_khz);
	}
	OP_TRY(sum_up(machine));
	*out = OP_MOVE(machine);
	return NULL;
}

static struct op_error *no_such_type(const char *cpu_type)
{
	OP_LOCAL(op_strings) names = { 0 };
	OP_TRY(op_event_table_names(&names));
	struct op_error *err = op_error_new("cpu_type '%s' is not valid", cpu_type);
	const char *near = op_nearest_name(cpu_type, &names);
	if (near)
		return op_error_suggest(err, "did you mean %s? See ophelp --list-cpu-types", near);
	return op_error_suggest(err, "see ophelp --list-cpu-types");
}

struct op_error *op_machine_of_type(const char *cpu_type, struct op_machine **out)
{
	OP_SCOPED(op_machine) machine = NULL;
	OP_TRY(new_machine("", &machine));
	machine->described = true;
	OP_SCOPED(op_event_table) table = NULL;
	OP_SCOPED(op_error) err = op_event_table_load(cpu_type, &table);
	if (err)
		return err->errnum == ENOENT ? no_such_type(cpu_type) : OP_MOVE(err);

	OP_TRY(op_vec_push(&machine->cores, (struct op_core){ .cpu_type = "timer",
							      .pmu_type = OP_PERF_TYPE_RAW,
							      .greatest_code = UINT64_MAX }));
	struct op_core *core = machine->cores.items;
	OP_SET_TEXT(core->name, "%s", table->name);
	if (strcmp(cpu_type, "timer") != 0)
		take_table(core, cpu_type, OP_MOVE(table));
	OP_TRY(op_cpus_add(&core->cpus, 0));
	OP_TRY(sum_up(machine));
	*out = OP_MOVE(machine);
	return NULL;
}

void op_machine_free(struct op_machine *machine)
{
	if (!machine)
		return;
	OP_VEC_EACH(core, &machine->cores) {
		op_cpus_release(&core->cpus);
		op_event_table_free(core->table);
	}
	op_vec_release(&machine->cores);
	op_event_table_free(machine->timer);
	op_event_table_free(machine->generic);
	free(machine->root);
	free(machine);
}

const struct op_core *op_machine_core(const struct op_machine *machine, uint32_t cpu)
{
	OP_VEC_EACH(core, &machine->cores)
		if (op_cpus_contain(&core->cpus, cpu))
			return core;
	return machine->cores.items;
}
