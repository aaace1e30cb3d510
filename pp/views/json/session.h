/* The part of the JSON that describes what was recorded: machines, events and the ledger. Both
 * --json and the data inside the --html page have it, once for each profile. */
#pragma once

#include "pp/profile/profile.h"
#include "pp/views/json/writer.h"

/* Adds sessions, recordings, notes, columns and ledger to the open object. */
OP_MUST_CHECK struct op_error *op_json_session(struct op_json *json,
					       const struct op_profile *profile);
