/* What operf records, and for how long.
 *
 * Processes, a cgroup or the whole system may be named. With none of them it records the command;
 * with one, a command only sets the length of the recording. */
#pragma once

#include "daemon/service/service.h"
#include "daemon/task/child.h"

/* As typed. The lists end in NULL, and are NULL if the option was not given. */
struct op_target_options {
	char **pids, **cgroups;
	char *duration;
	int system_wide;
};

/* All zeroes is an empty one. */
struct op_operf_target {
	struct op_child child; /* the command, if there is one */
	bool records_command;
	OP_VEC(pid_t) pids;
	char *cgroup;         /* its directory */
	uint64_t duration_ns; /* 0 for no limit */

	OP_VEC(pid_t) running; /* those of `pids` that have not been seen to end */
	uint64_t next_check_ns;
	bool time_is_up;
	bool ignores_interrupt; /* as everything does that a script starts with & */
};

/* Checks the options, and starts nothing. */
OP_MUST_CHECK struct op_error *op_operf_target_choose(const struct op_target_options *options,
						      const struct op_strings *command,
						      struct op_operf_target *target);

/* Does not wait for the command: see op_child_release(). */
void op_operf_target_release(struct op_operf_target *target);

/* Says in the request what to record. The command has been prepared. The request borrows. */
void op_operf_target_request(const struct op_operf_target *target, struct op_live_request *request);

/* Call it before the service starts threads. */
OP_MUST_CHECK struct op_error *op_operf_target_catch_signals(struct op_operf_target *target);

/* Runs the service until the recording should end. */
OP_MUST_CHECK struct op_error *op_operf_target_follow(struct op_operf_target *target,
						      struct op_service *service);
