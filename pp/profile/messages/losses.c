/* The warnings about samples that were lost or misplaced while recording. */
#include <inttypes.h>

#include "pp/profile/messages/warnings.h"

struct op_error *op_warn_of_losses(const struct op_profile *profile)
{
	const uint64_t received = op_profile_ledger_total(profile, OP_LEDGER_RECEIVED);
	OP_VEC_EACH(entry, &profile->ledger) {
		if (!entry->value)
			continue;
		const char *joint = entry->remedy ? "; " : "";
		const char *remedy = entry->remedy ? entry->remedy : "";
		const uint64_t whole = OP_MAX(received, entry->value);
		if (op_ledger_is_loss(entry->item))
			OP_TRY(op_profile_warn(profile,
					       "WARNING: %" PRIu64 " of %" PRIu64
					       " samples (%.2f%%) were lost: %s%s%s.",
					       entry->value, whole,
					       100.0 * (double)entry->value / (double)whole,
					       entry->label, joint, remedy));
		else if (entry->remedy)
			OP_TRY(op_profile_warn(profile,
					       "WARNING: samples may be missing or misplaced (%s: "
					       "%" PRIu64 "); %s.",
					       entry->label, entry->value, remedy));
	}
	return NULL;
}
