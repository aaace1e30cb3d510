/* The settings as command-line options, for opcontrol, oprofiled and operf. A program includes
 * `table` in its own popt table, parses, and then applies the changes to the settings it loaded.
 * One that records then makes its configuration from those. */
#pragma once

#include "daemon/recorder/recorder.h"
#include "libop/base/cli.h"

/* The settings on one command line, in order. All zeroes is none. */
struct op_changes {
	struct op_setting_change {
		const struct op_setting *setting;
		char *text;
	} * items;
	size_t count;
	size_t capacity;
	struct poptOption *table;
	struct op_error *refusal; /* of a value; popt gives its callback no way to fail */
};

/* Makes changes->table, for POPT_ARG_INCLUDE_TABLE. Parsing with it fills `changes`. */
OP_MUST_CHECK struct op_error *op_changes_init(struct op_changes *changes, bool for_operf);
void op_changes_release(struct op_changes *changes);

/* The last value given for an option, or NULL. */
const char *op_changes_find(const struct op_changes *changes, const char *option);

/* Also makes paths absolute, and checks what was changed against this machine. */
OP_MUST_CHECK struct op_error *op_changes_apply(const struct op_changes *changes,
						struct op_settings *settings);

/* Checks the events and the vmlinux file, and sets what the settings decide, borrowing from them.
 */
OP_MUST_CHECK struct op_error *op_config_from_settings(struct op_settings *settings,
						       struct op_recorder_config *out);

static inline bool op_config_has_vmlinux(const struct op_settings *settings)
{
	return settings->vmlinux && strcmp(settings->vmlinux, OP_VMLINUX_NONE) != 0;
}

/* The error for an option, named without its dashes, whose value is empty. */
struct op_error *op_options_lacks_value(const char *option);

/* These two warn on standard error, and refuse nothing: scripts may pass any list to --verbose
 * (which may be NULL), and a binary of --image may be installed later, or be in a container. */
OP_MUST_CHECK struct op_error *op_options_check_verbose(const char *list);
void op_options_check_images(const struct op_settings *settings);
