/* opcontrol's actions, such as --start and --dump. main.c has the table of them, parses the command
 * line into a struct op_command, and calls one. Scripts match their messages: see opcontrol(1). */
#pragma once

#include "daemon/service/options.h"

struct op_command {
	struct op_changes changes;
	char *value; /* the action's argument, as in --save=NAME */
	bool verbose;

	struct op_settings stored; /* daemonrc */
	const char *session_dir;   /* that of --session-dir, or else the stored one */

	bool failed; /* the daemon did not start, and has printed why */
};

typedef struct op_error *op_action_fn(struct op_command *command);

/* start.c */
op_action_fn op_action_setup, op_action_start_daemon, op_action_start;

/* requests.c */
op_action_fn op_action_dump, op_action_stop, op_action_shutdown, op_action_deinit;
op_action_fn op_action_reset, op_action_save, op_action_mark;

/* inspect.c */
op_action_fn op_action_init, op_action_status, op_action_list_events, op_action_doctor;
