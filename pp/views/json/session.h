/* The members of --json that describe the recording, whatever the view. */
#pragma once

#include "pp/profile/profile.h"
#include "pp/views/json/writer.h"

/* Adds sessions, recordings, notes, columns and ledger to the open object. */
OP_MUST_CHECK struct op_error *op_json_session(struct op_json *json,
					       const struct op_profile *profile);
