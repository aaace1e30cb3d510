/* Judging how far a binary's counts can be trusted: by how many samples or branch records there
 * are, how much of its running time they reach, and how well the two agree. The answers choose
 * between bursts and samples, choose the flags of the suggested command, and go into the summary.
 */
#pragma once

#include "pp/formats/format.h"

/* Whether the bursts miss so much that the samples alone are better. Ask after filling gaps. */
bool op_quality_prefers_addresses(const struct op_execution *execution);

/* Whether an optimiser may take code that was never seen for cold. */
bool op_quality_unseen_is_cold(const struct op_execution *execution,
			       const struct op_evidence *evidence);

/* Adds the summary's lines: what was used, how far to trust it, and what to run next. */
OP_MUST_CHECK struct op_error *op_quality_summarise(const struct op_conversion *conversion,
						    const struct op_evidence *evidence,
						    struct op_strings *lines);
