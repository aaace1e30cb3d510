/* Which binaries get a profile, which of the session's images each one is, and where it goes. */
#pragma once

#include "pp/formats/format.h"

/* Converts each of search->named, or with settings->all each sampled binary that can be found. One
 * that fails does not stop the others. It is an error if a named one fails, or if all do. */
OP_MUST_CHECK struct op_error *op_export_binaries(const struct op_profile *profile,
						  const struct op_export_settings *settings,
						  const struct op_search *search);
