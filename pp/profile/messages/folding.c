/* The warnings that folding changed an answer. A session that reaches its disk budget gives up the
 * detail of its rarest samples: their thread, their inner calls, their offset or their image. */
#include <inttypes.h>

#include "pp/profile/internal.h"
#include "pp/profile/messages/warnings.h"

#define BUDGET "to keep the session inside its budget (--max-disk)"

static double percent_of(uint64_t part, uint64_t whole)
{
	return 100.0 * (double)part / (double)OP_MAX(whole, 1);
}

static struct op_error *warn_of_folded_threads(const struct op_profile *profile)
{
	if (!(profile->axes & ~OP_AXIS_EVENT) ||
	    !op_profile_ledger_total(profile, OP_LEDGER_FOLDED_THREADS))
		return NULL;
	uint64_t samples = 0;
	OP_VEC_EACH(count, &profile->counts)
		if (op_profile_lost_labels(profile, count->key.context))
			samples += count->tally.samples;
	if (!samples)
		return NULL;
	return op_profile_warn(profile,
			       "warning: %" PRIu64 " samples lost their thread and CPU " BUDGET
			       ". They are in the column \"all\", and missing from their own.",
			       samples);
}

struct op_error *op_warn_of_folding(const struct op_profile *profile,
				    const struct op_profile_request *request)
{
	if (request->ledger_only)
		return NULL;
	OP_TRY(warn_of_folded_threads(profile));
	uint64_t all = 0;
	uint64_t folded = 0;
	OP_VEC_EACH(count, &profile->counts) {
		all += count->tally.samples;
		if (op_profile_is_other(profile, op_profile_owner(profile, count->key.context,
								  count->key.image)) ||
		    op_profile_is_other(profile, count->key.image) ||
		    (count->key.offset == OP_OFFSET_OTHER && !request->images_only))
			folded += count->tally.samples;
	}
	if (!folded)
		return NULL;
	return op_profile_warn(
		profile,
		"warning: %" PRIu64 " of %" PRIu64 " samples (%.1f%%) were folded into "
		"[other] " BUDGET ", and are missing from the rows that they belong to.",
		folded, all, percent_of(folded, all));
}

struct op_error *op_warn_of_folded_choices(const struct op_profile *profile, uint64_t chosen,
					   uint64_t in_doubt)
{
	if (!in_doubt || in_doubt < chosen / 100)
		return NULL;
	return op_profile_warn(profile,
			       "warning: up to %" PRIu64 " more samples may belong here: they lost "
			       "their binary, thread or CPU " BUDGET ".",
			       in_doubt);
}

struct op_error *op_warn_of_folded_stacks(const struct op_profile *profile, uint64_t all,
					  uint64_t unnamed)
{
	if (!unnamed)
		return NULL;
	return op_profile_warn(profile,
			       "warning: the inner calls of %" PRIu64
			       " stacks (%.1f%%) were folded "
			       "into [other] " BUDGET ". They count for their outer callers, and "
			       "not for the functions inside [other].",
			       unnamed, percent_of(unnamed, all));
}
