/* Exporting for an optimiser: matches the files on the command line, or with --all every binary
 * that can be found, to the profile's images, names an output for each, and calls op_convert(). */
#pragma once

#include "pp/formats/format.h"

/* Converts each of search->named, or with settings->all each sampled binary that can be found. One
 * that fails does not stop the others. It is an error if a named one fails, or if all do. */
OP_MUST_CHECK struct op_error *op_export_binaries(const struct op_profile *profile,
						  const struct op_export_settings *settings,
						  const struct op_search *search);
