/* What oprofiled and operf have in common: a recorder that holds a session directory, keeps a log
 * there, and answers opcontrol and the reports. A program opens it, calls op_service_turn() until
 * it is `ending`, and then finishes it. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "daemon/recorder/recorder.h"
#include "libop/control/server.h"
#include "libop/events/spec.h"

/* The owner sets the first four, and zeroes the rest. It stays in one place while open. */
struct op_service {
	struct op_recorder_config config; /* op_service_open() sets its log */
	atomic_int echo;                  /* what the recorder logs also goes to standard error */
	bool verbose;                     /* every request is logged */
	bool ends_if_deleted; /* with its directory, by which alone a daemon can be found */

	struct op_recorder *recorder;
	struct op_server *server;
	pthread_mutex_t log_lock;
	uint64_t start_ns;
	bool ending;                  /* it has been asked to shut down */
	struct op_pending *shutdowns; /* by these requests, which op_service_finish() answers */
};

/* Leaves it paused. Starts threads. */
OP_MUST_CHECK struct op_error *op_service_open(struct op_service *service);
void op_service_release(struct op_service *service);

/* One turn of the recorder, which also returns when a signal is caught: see signals.h. */
OP_MUST_CHECK struct op_error *op_service_turn(struct op_service *service);

/* Does what a client could have asked for. A failure is only logged. */
void op_service_do(struct op_service *service, enum op_verb verb);

/* Writes all that is left, and logs the totals. Takes the error that ended the recording, if any,
 * and returns that or its own. */
OP_MUST_CHECK struct op_error *op_service_finish(struct op_service *service, struct op_error *err);

/* An event that is really in use, in the form of a specification. */
struct op_spec_text op_service_event(const struct op_service *service, size_t position);

/* Undoes what a careless parent may pass on: a closed standard stream, whose number a session's
 * file would take, and an ignored SIGCHLD. */
void op_service_prepare_process(void);
