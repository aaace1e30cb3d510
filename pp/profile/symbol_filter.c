#include "pp/profile/symbol_filter.h"

#include "pp/profile/internal.h"

static bool is_listed(struct op_profile *profile, const struct op_strings *names, uint32_t function)
{
	return names->count &&
	       (op_strings_contain(names, op_profile_function(profile, function)->name) ||
		op_strings_contain(names, op_profile_function_name(profile, function)));
}

bool op_symbol_filter_passes(const struct op_symbol_filter *filter, struct op_profile *profile,
			     uint32_t function)
{
	return (!filter->include.count || is_listed(profile, &filter->include, function)) &&
	       !is_listed(profile, &filter->exclude, function);
}

struct op_error *op_symbol_filter_too_strict(void)
{
	return op_error_suggest(op_error_new(OP_TOO_STRICT),
				"no sampled symbol passes --include-symbols and --exclude-symbols, "
				"which take whole names");
}

/* Everything is kept once there is an error. */
static bool keeps(const struct op_symbol_filter *filter, struct op_profile *profile, uint32_t image,
		  uint64_t offset, struct op_error **err)
{
	uint32_t function = 0;
	if (!*err)
		*err = op_profile_function_at(profile, image, offset, &function);
	return *err || op_symbol_filter_passes(filter, profile, function);
}

struct op_error *op_symbol_filter_apply(const struct op_symbol_filter *filter,
					struct op_profile *profile)
{
	if (!op_symbol_filter_is_set(filter))
		return NULL;
	struct op_session *session = op_profile_session(profile);
	const struct op_frame *frames = session->frames.items;
	struct op_error *err = NULL;
	OP_TABLE_KEEP(&session->counts, count,
		      keeps(filter, profile, count->key.image, count->key.offset, &err));
	OP_TABLE_KEEP(&session->stacks, stack,
		      keeps(filter, profile, frames[stack->key.leaf].key.image,
			    frames[stack->key.leaf].key.offset, &err));
	OP_VEC_KEEP(&session->timeline.entries, entry,
		    keeps(filter, profile, frames[op_profile_entry_leaf(profile, entry)].key.image,
			  frames[op_profile_entry_leaf(profile, entry)].key.offset, &err));
	op_profile_update(profile);
	return err || session->counts.count ? err : op_symbol_filter_too_strict();
}
