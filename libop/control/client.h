/* Talking to the daemon that holds a session directory, such as /var/lib/oprofile. */
#pragma once

#include "libop/base/error.h"

/* Returns once all that was sampled so far can be read. With no live daemon there (or only a
 * stale lock, as in a copied directory) it does nothing, at once, and succeeds. An error means that
 * a report will lack recent samples: worth a warning, and no reason to stop. */
OP_MUST_CHECK struct op_error *op_control_refresh(const char *session_dir);

/* Where opcontrol records: SESSION_DIR in this user's daemonrc, or else /var/lib/oprofile.
 * The caller frees it. */
OP_MUST_CHECK struct op_error *op_control_session_dir(char **out);
