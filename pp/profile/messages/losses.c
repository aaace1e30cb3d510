/* The warnings about what a session lacks: samples that were lost or misplaced while recording, and
 * the thread, inner calls, offset or image that the rarest samples lose when they are folded. */
#include <inttypes.h>

#include "pp/profile/internal.h"
#include "pp/profile/messages/warnings.h"

void op_list_label_keys(uint32_t keys, struct op_buffer *out)
{
	const size_t start = out->size;
	for (uint32_t key = 0; key < OP_LABEL_KEY_COUNT; key++)
		if ((keys & OP_LABEL_BIT(key)) && op_label_types[key].name)
			op_buffer_printf(out, "%s%s", out->size > start ? " or " : "",
					 op_label_types[key].name);
}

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
		else if (entry->item == OP_LEDGER_UNNAMED && entry->value >= whole / 100)
			OP_TRY(op_profile_warn(profile,
					       "warning: %" PRIu64 " of %" PRIu64
					       " samples may lack names because a "
					       "perf map, jitdump or deleted file was too large, "
					       "was overwritten, or "
					       "could not be held open; record with a shorter "
					       "--flush-interval and a "
					       "higher ulimit -n.",
					       entry->value, whole));
		else if (entry->remedy)
			OP_TRY(op_profile_warn(profile,
					       "WARNING: samples may be missing or misplaced (%s: "
					       "%" PRIu64 "); %s.",
					       entry->label, entry->value, remedy));
	}
	return NULL;
}

struct op_error *op_warn_of_folding(const struct op_profile *profile,
				    const struct op_profile_request *request)
{
	if (request->ledger_only || request->labels_only)
		return NULL;
	const bool lost_columns = (profile->axes & ~OP_AXIS_EVENT) &&
				  op_profile_ledger_total(profile, OP_LEDGER_FOLDED_THREADS);
	uint64_t unlabelled = 0;
	uint64_t all = 0;
	uint64_t folded = 0;
	OP_VEC_EACH(count, &profile->counts) {
		all += count->tally.samples;
		if (lost_columns && op_profile_lost_labels(profile, count->key.context))
			unlabelled += count->tally.samples;
		if (op_profile_is_other(profile, op_profile_owner(profile, count->key.context,
								  count->key.image)) ||
		    op_profile_is_other(profile, count->key.image) ||
		    (count->key.offset == OP_OFFSET_OTHER && !request->images_only))
			folded += count->tally.samples;
	}
	if (unlabelled)
		OP_TRY(op_profile_warn(
			profile,
			"warning: %" PRIu64 " samples lost their thread and CPU " OP_FOR_THE_BUDGET
			". They are in the column \"all\", and missing from their own.",
			unlabelled));
	if (!folded)
		return NULL;
	return op_profile_warn(
		profile,
		"warning: %" PRIu64 " of %" PRIu64 " samples (%.1f%%) were folded into "
		"[other] " OP_FOR_THE_BUDGET ", and are missing from the rows that they belong to.",
		folded, all, 100.0 * (double)folded / (double)all);
}
