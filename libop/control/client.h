/* The client's end of protocol.h: finds the daemon (or operf) that holds a session directory, such
 * as /var/lib/oprofile, and sends it requests. opcontrol uses it, and so does a report of a session
 * that is still being recorded. */
#pragma once

#include "libop/base/error.h"
#include "libop/control/protocol.h"

/* Returns once all that was sampled so far can be read. With no live daemon there (or only a
 * stale lock, as in a copied directory) it does nothing, at once, and succeeds. An error means that
 * a report will lack recent samples: worth a warning, and no reason to stop. */
OP_MUST_CHECK struct op_error *op_control_refresh(const char *session_dir);

/* Where opcontrol records: SESSION_DIR in this user's daemonrc, or else /var/lib/oprofile.
 * The caller frees it. */
OP_MUST_CHECK struct op_error *op_control_session_dir(char **out);

/* Sets *pid if there is a daemon; to 0 if its process cannot be seen from here. Never call it from
 * the daemon, which would lose its lock. */
bool op_control_is_live(const char *session_dir, pid_t *pid);

struct op_answer {
	bool answered; /* false without an error: there is no daemon, or it has just ended */
	pid_t pid;     /* set whenever a daemon was reached, though it may not have answered */
	bool stalled;  /* it took seconds to read the request, so its rings went unread too */
	struct op_reply reply;
};

/* Asks, and waits for the answer for as long as the daemon makes progress, and fails after that.
 * What the daemon could not do is an error too.
 * Any user may ask for OP_VERB_DUMP. `name` is for OP_VERB_SAVE and OP_VERB_MARK. */
OP_MUST_CHECK struct op_error *op_control_ask(const char *session_dir, enum op_verb verb,
					      const char *name, struct op_answer *out);

/* By a signal such as SIGSTOP. */
bool op_process_is_stopped(pid_t pid);
