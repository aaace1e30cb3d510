/* The seconds of a profile that stand out, and what ran in them that does not run around them. Load
 * the profile with request.timeline and its commands. */
#pragma once

#include "pp/profile/timeline.h"

struct op_spike {
	struct op_unusual when;
	const char *command; /* NULL if it is not known */
	uint32_t function;   /* that command's; OP_NONE if it has no samples in the column */
};

struct op_spikes {
	OP_VEC(struct op_spike) largest; /* the largest first */
	size_t found;                    /* with those that are not listed */
};

/* Lists at most so many. The caller releases them even after an error. */
OP_MUST_CHECK struct op_error *op_spikes_find(struct op_profile *profile, uint32_t column,
					      size_t most, struct op_spikes *spikes);
void op_spikes_release(struct op_spikes *spikes);
