/* The lines that open a report: the CPU, the events, the columns, the time window, and notes on how
 * to read the figures. Each function adds to a list of lines, which the tool escapes and prints.
 *
 * Programs that parse reports know the lines that start "CPU:", "Counted" and "Profiling through".
 * They skip any other, unless it starts with a hex digit, so no line may. */
#pragma once

#include "pp/profile/profile.h"

OP_MUST_CHECK struct op_error *op_profile_preamble(const struct op_profile *profile,
						   struct op_strings *lines);

/* Only the window and the notes, for output that has no preamble. */
OP_MUST_CHECK struct op_error *op_profile_notes(const struct op_profile *profile,
						struct op_strings *lines);

/* Those of the notes that say which figures of a window are estimates. */
OP_MUST_CHECK struct op_error *op_profile_note_estimate(const struct op_profile *profile,
							struct op_strings *lines);

/* For output that shows instructions: a note for each event whose samples may skid. */
OP_MUST_CHECK struct op_error *op_profile_note_skid(const struct op_profile *profile,
						    struct op_strings *lines);

/* As on the "CPU:" line. */
const char *op_profile_cpu_name(const struct op_profile *profile);
