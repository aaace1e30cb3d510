/* ophelp: lists and checks events. */
#include <inttypes.h>
#include <stdio.h>

#include "daemon/ophelp/xml.h"
#include "libop/base/cli.h"
#include "libop/base/escape.h"
#include "libop/events/list.h"
#include "libop/events/lookup.h"
#include "libop/events/table.h"

enum action {
	LIST,
	LIST_TYPES,
	XML,
	CPU_NAME,
	DEFAULT_EVENT,
	CHECK_EVENTS,
	UNIT_MASK,
	EXTRA_MASK,
};

struct options {
	int action;
	char *cpu_type;
	char *root;
	int ignore_count;
	char *callgraph;
	struct op_spec_rules rules;
	struct op_strings events;
};

static void options_release(struct options *options)
{
	free(options->cpu_type);
	free(options->root);
	free(options->callgraph);
	op_strings_release(&options->events);
}

static struct op_error *list_types(struct op_buffer *out)
{
	OP_LOCAL(op_strings) types = { 0 };
	OP_TRY(op_event_table_names(&types));
	OP_VEC_EACH(type, &types) {
		OP_SCOPED(op_machine) machine = NULL;
		OP_TRY(op_machine_of_type(*type, &machine));
		op_escape_text(out, *type);
		op_buffer_printf(out, "%*s ", 24 - (int)OP_MIN(strlen(*type), 24), "");
		op_escape_text(out, machine->name);
		op_buffer_u8(out, '\n');
	}
	return NULL;
}

/* The cycle counter is 0. Events that need no counter are numbered after those that do. */
static struct op_error *print_counters(const struct op_machine *machine,
				       const struct op_spec *specs, size_t count,
				       struct op_buffer *out)
{
	OP_TRY(op_specs_check(machine, specs, count));
	unsigned next = 0;
	unsigned next_software = 0;
	OP_VEC_EACH(core, &machine->cores) {
		next |= core->cycle_counter;
		if (core->table)
			next_software = OP_MAX(next_software,
					       core->counters ? core->counters : (unsigned)count);
	}
	for (size_t i = 0; i < count; i++) {
		struct op_found_event found;
		OP_TRY(op_event_lookup_any(machine, specs[i].name, specs[i].unit_mask, &found));
		unsigned counter = 0;
		if (!found.encoding.dedicated)
			counter = found.encoding.hardware ? next++ : next_software++;
		op_buffer_printf(out, "%s%u", i ? " " : "", counter);
	}
	op_buffer_u8(out, '\n');
	return NULL;
}

static struct op_error *answer_for_events(const struct op_machine *machine,
					  const struct options *options, struct op_buffer *out)
{
	OP_LOCAL(op_strings) texts = { 0 };
	OP_VEC_EACH(argument, &options->events)
		OP_TRY(op_spec_split(&texts, *argument));
	if (!texts.count)
		return op_error_suggest(op_error_new("no event was given"),
					"name one, as in: ophelp --check-events CPU_CYCLES:100000");
	OP_LOCAL_VEC(struct op_spec) specs = { 0 };
	OP_VEC_EACH(text, &texts) {
		struct op_spec spec;
		OP_TRY(op_spec_parse(machine, *text, &options->rules, &spec));
		OP_TRY(op_vec_push(&specs, spec));
	}
	if (options->action == CHECK_EVENTS)
		return print_counters(machine, specs.items, specs.count, out);

	OP_VEC_EACH(spec, &specs) {
		struct op_found_event found;
		OP_TRY(op_event_lookup_any(machine, spec->name, spec->unit_mask, &found));
		uint64_t answer = found.code;
		if (options->action == UNIT_MASK)
			answer = found.encoding.event.unit_mask;
		else if (options->action == EXTRA_MASK)
			answer = found.encoding.config1;
		op_buffer_printf(out, "%" PRIu64 "\n", answer);
	}
	return NULL;
}

static struct op_error *answer(const struct options *options, struct op_buffer *out)
{
	if (options->action == LIST_TYPES)
		return list_types(out);
	OP_SCOPED(op_machine) machine = NULL;
	OP_TRY(options->cpu_type ? op_machine_of_type(options->cpu_type, &machine)
				 : op_machine_detect(options->root ? options->root : "", &machine));
	const struct op_spec usual = op_spec_default(machine, &options->rules);
	switch (options->action) {
	case XML:
		return op_help_xml(machine, out);
	case CPU_NAME:
		op_escape_text(out, machine->name);
		op_buffer_u8(out, '\n');
		return NULL;
	case DEFAULT_EVENT:
		op_buffer_printf(out, "%s\n", op_spec_print(&usual).text);
		return NULL;
	default:
		if (options->action == LIST && !options->events.count)
			return op_events_list(machine, out);
		return answer_for_events(machine, options, out);
	}
}

static struct op_error *check_options(const struct options *options)
{
	if (options->cpu_type && options->root)
		return op_error_suggest(op_error_new("--cpu-type and --root each name a machine"),
					"give one of them");
	if (options->action > LIST && options->action < CHECK_EVENTS && options->events.count)
		return op_error_suggest(
			op_error_new("unexpected argument '%s'", options->events.items[0]),
			"see ophelp --help");
	OP_AUTO_FREE char *proc = op_text_format("%s/proc", options->root ? options->root : "");
	if (options->root && proc && access(proc, F_OK))
		return op_error_suggest(op_error_new("there is no directory %s", proc),
					"--root takes a copy of a machine's /proc and /sys");
	return NULL;
}

static struct op_error *run(int argc, const char **argv)
{
	OP_LOCAL(options) options = { 0 };
	int *action = &options.action;
	const struct poptOption table[] = {
		{ "cpu-type", 'c', POPT_ARG_STRING, (void *)&options.cpu_type, 0,
		  "answer for that cpu type, not this machine", "TYPE" },
		{ "root", '\0', POPT_ARG_STRING, (void *)&options.root, 0,
		  "answer for the machine whose /proc and /sys are under DIR", "DIR" },
		{ "list-cpu-types", '\0', POPT_ARG_VAL, action, LIST_TYPES, "list the cpu types",
		  NULL },
		{ "xml", 'X', POPT_ARG_VAL, action, XML, "list the events as XML", NULL },
		{ "get-cpu-type", 'r', POPT_ARG_VAL, action, CPU_NAME,
		  "show the CPU's name as reports do", NULL },
		{ "get-default-event", 'd', POPT_ARG_VAL, action, DEFAULT_EVENT,
		  "show the default event", NULL },
		{ "check-events", 'e', POPT_ARG_VAL, action, CHECK_EVENTS,
		  "check the events, and show a counter for each", NULL },
		{ "unit-mask", 'u', POPT_ARG_VAL, action, UNIT_MASK, "show an event's unit mask",
		  NULL },
		{ "extra-mask", 'E', POPT_ARG_VAL, action, EXTRA_MASK,
		  "show an event's second configuration word", NULL },
		{ "ignore-count", 'i', POPT_ARG_NONE, &options.ignore_count, 0,
		  "accept a count below the minimum", NULL },
		{ "callgraph", '\0', POPT_ARG_STRING, (void *)&options.callgraph, 0,
		  "check counts as for call graphs", "DEPTH" },
		POPT_TABLEEND
	};
	const struct op_cli cli = { "ophelp", "[OPTION...] [EVENT...]", table, 0 };
	bool answered = false;
	OP_TRY(op_cli_parse(&cli, argc, argv, &options.events, &answered));
	if (answered)
		return NULL;
	uint64_t depth = 0;
	if (options.callgraph && !op_text_to_u64(options.callgraph, 0, &depth))
		return op_error_suggest(
			op_error_new("--callgraph: \"%s\" is not a depth", options.callgraph),
			"give a whole number of frames");
	options.rules.callgraph = depth > 0;
	options.rules.any_count = options.ignore_count;
	OP_TRY(check_options(&options));
	OP_LOCAL(op_buffer) out = { 0 };
	OP_TRY(answer(&options, &out));
	OP_TRY(op_buffer_check(&out));
	(void)fputs(op_buffer_text(&out), stdout);
	return NULL;
}

int main(int argc, const char **argv)
{
	return op_cli_finish("ophelp", run(argc, argv));
}
