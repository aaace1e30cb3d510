#include "daemon/service/options.h"

#include <errno.h>
#include <strings.h>

#include "libop/base/clock.h"
#include "libop/base/file.h"
#include "libop/events/spec.h"

static void take_option(poptContext context, enum poptCallbackReason reason,
			const struct poptOption *option, const char *text, const void *argument)
{
	(void)context;
	(void)reason;
	struct op_changes *changes = (struct op_changes *)argument;
	const struct op_setting *setting = op_setting_table;
	while (setting->option != option->longName)
		setting++;
	if (!setting->argument || !text || !*text)
		text = setting->implied ? setting->implied : "";
	struct op_setting_change change = { .setting = setting, .text = strdup(text) };
	struct op_error *err = change.text ? op_cli_expand_paths(setting->argument, &change.text)
					   : op_error_no_memory();
	if (!err)
		err = op_vec_push(changes, change);
	if (err) {
		free(change.text);
		op_error_free(changes->refusal);
		changes->refusal = err;
	}
}

struct op_error *op_changes_init(struct op_changes *changes, bool for_operf)
{
	struct poptOption *row = calloc(op_setting_count + 2, sizeof *row);
	*changes = (struct op_changes){ .table = row };
	if (!row)
		return op_error_no_memory();
	*row++ = (struct poptOption){ .argInfo = POPT_ARG_CALLBACK,
				      .arg = (void *)take_option,
				      .descrip = (const char *)changes };
	for (size_t i = 0; i < op_setting_count; i++) {
		const struct op_setting *setting = &op_setting_table[i];
		if (!setting->option || (for_operf && !setting->in_operf))
			continue;
		*row = (struct poptOption){ .longName = setting->option,
					    .shortName = (char)(for_operf ? 0 : setting->letter),
					    .argInfo = setting->argument ? POPT_ARG_STRING
									 : POPT_ARG_NONE,
					    .descrip = setting->help,
					    .argDescrip = setting->argument };
		if (setting->argument && setting->implied)
			row->argInfo |= POPT_ARGFLAG_OPTIONAL;
		if (!setting->help)
			row->argInfo |= POPT_ARGFLAG_DOC_HIDDEN;
		row++;
	}
	return NULL;
}

void op_changes_release(struct op_changes *changes)
{
	OP_VEC_EACH(change, changes)
		free(change->text);
	free(changes->items);
	free(changes->table);
	op_error_free(changes->refusal);
}

const char *op_changes_find(const struct op_changes *changes, const char *option)
{
	const char *text = NULL;
	OP_VEC_EACH(change, changes)
		if (!strcmp(change->setting->option, option))
			text = change->text;
	return text;
}

/* Also spells each event with all five fields. The default event alone becomes no event. */
static struct op_error *check_events(struct op_settings *settings)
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

/* Also makes its path absolute. */
static struct op_error *check_vmlinux(struct op_settings *settings)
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
	OP_TRY(check_events(settings));
	OP_TRY(check_vmlinux(settings));
	OP_TRY(follow_links(&settings->images));
	out->settings = *settings;
	out->request = (struct op_live_request){
		.events = settings->events,
		.frequency_hz = (uint32_t)settings->frequency_hz,
		.stack_depth = (uint32_t)settings->stack_depth,
		.unwind = (enum op_setting_unwind)settings->unwind,
		.stack_bytes = (uint32_t)settings->stack_bytes,
		.image_filter = settings->images,
		.branches = (enum op_branch_source)settings->branches,
		.branch_overhead_percent = (uint32_t)settings->branch_overhead_percent,
		.wait_threshold_ns = settings->wait_threshold_ms * OP_MILLISECOND_NS,
		.wait_overhead_percent = (uint32_t)settings->wait_overhead_percent,
	};
	return NULL;
}

struct op_error *op_changes_apply(const struct op_changes *changes, struct op_settings *settings)
{
	OP_TRY(op_error_copy(changes->refusal));
	const bool new_events = op_changes_find(changes, "event");
	if (new_events)
		op_strings_release(&settings->events);
	OP_VEC_EACH(change, changes) {
		const struct op_setting *setting = change->setting;
		/* Most likely a script's variable that was never set. */
		if (!*change->text && !setting->implied)
			return op_options_lacks_value(setting->option);
		OP_TRY(op_error_within(op_settings_set(settings, setting, change->text), "--%s",
				       setting->option));
	}

	OP_TRY(op_path_make_absolute(&settings->session_dir));
	OP_VEC_EACH(image, &settings->images)
		if (**image != '[')
			OP_TRY(op_path_make_absolute(image));
	if (op_changes_find(changes, "vmlinux"))
		OP_TRY(check_vmlinux(settings));
	return new_events ? check_events(settings) : NULL;
}

struct op_error *op_options_lacks_value(const char *option)
{
	return op_error_suggest(op_error_new("--%s needs a value", option),
				"if a variable gives it, check that the variable is set");
}

struct op_error *op_options_check_verbose(const char *list)
{
	/* Those of OProfile's opcontrol and operf. */
	static const char *const known[] = { "all",  "sfile", "arcs",  "samples", "module",
					     "misc", "ext",   "debug", "record",  "convert" };
	OP_LOCAL(op_strings) words = { 0 };
	OP_TRY(op_strings_split(&words, list ? list : "", ','));
	OP_VEC_EACH(word, &words) {
		size_t i = 0;
		while (i < OP_COUNT_OF(known) && strcmp(*word, known[i]) != 0)
			i++;
		if (i == OP_COUNT_OF(known))
			op_cli_say("warning: --verbose does not know \"%s\", and takes it for "
				   "--verbose=all.",
				   *word);
	}
	return NULL;
}

/* Why a path of --image can choose no sample, or NULL. */
static const char *fault_of_image(const char *path)
{
	struct stat status;
	if (stat(path, &status))
		return errno != ENOENT && errno != ENOTDIR ? NULL
		       : strpbrk(path, "*?") ? "does not exist, and globs are not expanded"
					     : "does not exist, and PATH is not searched";
	if (S_ISDIR(status.st_mode))
		return "is a directory, and its files are not included";
	char start[sizeof "#!"];
	if (S_ISREG(status.st_mode) && op_file_first_line(path, start, sizeof start) &&
	    !strcmp(start, "#!"))
		return "is a script, whose samples fall in its interpreter";
	return NULL;
}

void op_options_check_images(const struct op_settings *settings)
{
	OP_VEC_EACH(image, &settings->images) {
		const char *fault = **image == '/' && strcmp(*image, OP_NAME_NO_VMLINUX)
					    ? fault_of_image(*image)
					    : NULL;
		if (fault)
			op_cli_say("warning: --image: %s %s; only a binary that runs at that very "
				   "path is kept.",
				   *image, fault);
	}
}
