/* Making one binary's profile for an optimiser: gathers its samples and branches, has pp/flow turn
 * them into counts, has the format write the file, and sums up what was used and what is missing.
 */
#pragma once

#include "pp/formats/format.h"

/* `binaries` is as for op_evidence_gather(), with at least one. The summary goes to the profile's
 * messages. */
OP_MUST_CHECK struct op_error *op_convert(const struct op_profile *profile,
					  const struct op_export_settings *settings,
					  struct op_binary *const *binaries, const char *path,
					  const char *output_path);
