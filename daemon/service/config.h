/* Turns the settings of a daemonrc or a command line into a recorder's configuration, and checks
 * those that depend on this machine: the events and the vmlinux file. */
#pragma once

#include "daemon/recorder/recorder.h"
#include "libop/control/settings.h"

/* Spells each event with all five fields. The default event alone becomes no event. */
OP_MUST_CHECK struct op_error *op_config_check_events(struct op_settings *settings);

static inline bool op_config_has_vmlinux(const struct op_settings *settings)
{
	return settings->vmlinux && strcmp(settings->vmlinux, OP_VMLINUX_NONE) != 0;
}

/* Makes its path absolute. */
OP_MUST_CHECK struct op_error *op_config_check_vmlinux(struct op_settings *settings);

/* Sets all that the settings decide. The result borrows from them. */
OP_MUST_CHECK struct op_error *op_config_from_settings(struct op_settings *settings,
						       struct op_recorder_config *out);
