/* opcontrol's actions. Their messages are matched by scripts: see opcontrol(1). */
#pragma once

#include "daemon/service/options.h"

struct op_command {
	struct op_changes changes;
	char *value; /* the action's own */
	bool verbose;

	struct op_settings stored; /* daemonrc */
	const char *session_dir;   /* that of --session-dir, or else the stored one */

	bool failed; /* and has said why */
};

typedef struct op_error *op_action_fn(struct op_command *command);

/* start.c */
op_action_fn op_action_setup, op_action_start_daemon, op_action_start;

/* requests.c */
op_action_fn op_action_dump, op_action_stop, op_action_shutdown, op_action_deinit;
op_action_fn op_action_reset, op_action_save;

/* inspect.c */
op_action_fn op_action_init, op_action_status, op_action_list_events, op_action_doctor;
