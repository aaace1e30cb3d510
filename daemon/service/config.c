#include "daemon/service/config.h"

#include <errno.h>
#include <strings.h>
#include <sys/stat.h>

#include "libop/events/spec.h"

struct op_error *op_config_check_events(struct op_settings *settings)
{
	struct op_strings *events = &settings->events;
	if (events->count == 1 && !strcasecmp(events->items[0], "default"))
		op_strings_release(events);
	if (!events->count)
		return NULL;
	if (events->count > OP_MAX_EVENTS)
		return op_error_new("more than %d events", OP_MAX_EVENTS);

	OP_SCOPED(op_machine) machine = NULL;
	OP_TRY(op_machine_detect("", &machine));
	const struct op_spec_rules rules = { .frequency_hz = (uint32_t)settings->frequency_hz,
					     .callgraph = settings->stack_depth };
	OP_AUTO_FREE struct op_spec *specs = calloc(events->count, sizeof *specs);
	if (!specs)
		return op_error_no_memory();
	for (size_t i = 0; i < events->count; i++) {
		struct op_error *err = op_spec_parse(machine, events->items[i], &rules, &specs[i]);
		if (err && err->errnum == OP_SPEC_NO_COUNTERS)
			op_error_suggest(err, "use --event=default, or see ophelp; with no "
					      "counters, OProfile is in timer mode.");
		OP_TRY(err);
		OP_TRY(op_text_set(&events->items[i], op_spec_print(&specs[i]).text));
	}
	return op_specs_check(machine, specs, events->count);
}

struct op_error *op_config_check_vmlinux(struct op_settings *settings)
{
	if (!op_config_has_vmlinux(settings))
		return NULL;
	struct stat status;
	const int failure = stat(settings->vmlinux, &status) ? errno
			    : S_ISDIR(status.st_mode)        ? EISDIR
							     : 0;
	if (failure)
		return op_error_suggest(
			op_error_sys(failure, "cannot use the vmlinux file %s", settings->vmlinux),
			"name the uncompressed kernel image, or use --kallsyms, which needs none");
	return op_path_make_absolute(&settings->vmlinux);
}

/* The kernel names a binary by the path that its links lead to. */
static struct op_error *follow_links(struct op_strings *paths)
{
	for (size_t i = paths->count; i--;) {
		OP_AUTO_FREE char *real = realpath(paths->items[i], NULL);
		if (real && !op_strings_contain(paths, real))
			OP_TRY(op_strings_add(paths, real));
	}
	return NULL;
}

struct op_error *op_config_from_settings(struct op_settings *settings,
					 struct op_recorder_config *out)
{
	OP_TRY(op_config_check_events(settings));
	OP_TRY(op_config_check_vmlinux(settings));
	OP_TRY(follow_links(&settings->images));
	out->settings = *settings;
	out->request = (struct op_live_request){
		.events = settings->events,
		.frequency_hz = (uint32_t)settings->frequency_hz,
		.stack_depth = (uint32_t)settings->stack_depth,
		.unwind = (enum op_setting_unwind)settings->unwind,
		.image_filter = settings->images,
		.branches = (enum op_branch_source)settings->branches,
		.branch_overhead_percent = (uint32_t)settings->branch_overhead_percent,
	};
	return NULL;
}
