/* How much of the CPUs' time a profile's samples stand for.
 *
 * It is worked out from the samples that are not idle and the time that was recorded. The share of
 * idle samples would not do: a counter stops on an idle CPU, the kernel throttles a timer there,
 * and a recording of one command has none. */
#pragma once

#include "pp/profile/profile.h"

struct op_utilisation {
	uint32_t column;         /* the one that stands for most CPU time, or else the first */
	struct op_tally busy;    /* its samples that are not idle */
	uint64_t without_mode;   /* how many of those may be idle after all */
	double seconds;          /* for which its event was recorded */
	double capacity_seconds; /* those times the number of CPUs; 0 if that is not known */
	double busy_seconds;     /* of CPU time; 0 if the event does not tell */
	uint32_t cpu_khz;        /* the speed at which cycles were turned into time, or 0 */
	bool lost_many;          /* so many samples were lost that busy_seconds is too low */
	bool whole_machine;      /* no task was left out, so the rest of the time was idle */
};

/* The profile has a column for each event, and at least one. */
OP_MUST_CHECK struct op_error *op_utilisation_find(const struct op_profile *profile,
						   struct op_utilisation *out);
