/* Drops the labels that a tool will not show, once they have served to choose samples. Rows that
 * differed only in those become one, so the tool does the same work, and gives the same output, as
 * for a session that never had them. */
#include "libop/model/merge.h"
#include "pp/profile/load/steps.h"

/* Sets, by context, the first that is now equal to it, and says whether any two are equal. */
static struct op_error *reduce_contexts(struct op_profile *profile, uint32_t kept,
					struct op_ids *firsts, bool *any_equal)
{
	struct distinct {
		struct op_context key;
		uint32_t first;
	};
	OP_LOCAL_TABLE(struct distinct) seen = { 0 };
	struct op_session *session = op_profile_session(profile);
	OP_TRY(op_ids_reset(firsts, profile->contexts.count));
	for (uint32_t id = 0; id < firsts->count; id++) {
		struct op_context key = session->contexts.items[id].key;
		OP_TRY(op_labels_copy(&session->labels, &session->labels, kept, &key.labels));
		profile->contexts.items[id].labels = key.labels;
		const size_t known = seen.count;
		struct distinct *row = op_table_put(&seen, &key);
		if (!row)
			return op_error_no_memory();
		if (seen.count > known)
			row->first = id;
		firsts->items[id] = row->first;
	}
	*any_equal = seen.count < firsts->count;
	return NULL;
}

struct op_error *op_load_drop_labels(struct op_profile *profile,
				     const struct op_profile_request *request)
{
	const uint32_t kept = request->labels | op_label_keys_separated_by(UINT32_MAX) |
			      op_label_keys_of_address();
	OP_LOCAL(op_ids) firsts = { 0 };
	bool any_equal = false;
	if (profile->recorded_labels & ~kept)
		OP_TRY(reduce_contexts(profile, kept, &firsts, &any_equal));
	if (!any_equal)
		return NULL;

	struct op_session *session = op_profile_session(profile);
	OP_LOCAL(op_session) joined = { 0 };
	OP_VEC_EACH(row, &session->counts) {
		row->key.context = firsts.items[row->key.context];
		OP_TRY(op_session_add_count(&joined, row));
	}
	OP_VEC_EACH(row, &session->stacks) {
		row->key.context = firsts.items[row->key.context];
		OP_TRY(op_session_add_stack(&joined, row));
	}
	OP_VEC_EACH(row, &session->branches) {
		row->key.context = firsts.items[row->key.context];
		OP_TRY(op_session_add_branch(&joined, row));
	}
	OP_SWAP(session->counts, joined.counts);
	OP_SWAP(session->stacks, joined.stacks);
	OP_SWAP(session->branches, joined.branches);
	op_profile_update(profile);
	return NULL;
}
