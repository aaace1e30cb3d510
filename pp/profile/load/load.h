/* Makes a profile from sessions on disk. This is the first call of every host tool; profile.h shows
 * it in use, and load.c lists its steps. */
#pragma once

#include "pp/profile/profile.h"

/* Asks a live daemon for a dump if that is allowed, reads the sessions, and chooses. Lines for
 * standard error (the directory in use, losses, later the binaries that cannot be found) are added
 * to `messages`, also on failure. The options and messages must outlive the profile. */
OP_MUST_CHECK struct op_error *op_profile_load(const struct op_profile_request *request,
					       struct op_strings *messages,
					       struct op_profile **out);
