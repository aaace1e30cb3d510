#include "pp/profile/options/view_options.h"

void op_view_options_release(struct op_view_options *typed)
{
	free(typed->threshold);
	free(typed->demangle);
	op_option_free(typed->merge);
	op_option_free(typed->include);
	op_option_free(typed->exclude);
}

static struct op_error *read_merge(char *const *values, uint32_t *merge)
{
	static const struct op_option_word others[] = {
		{ "lib", OP_MERGE_LIB },
		{ "library", OP_MERGE_LIB },
		{ "unitmask", OP_MERGE_UNIT_MASK },
		{ "all", OP_MERGE_ALL },
		{ NULL, 0 },
	};
	struct op_option_word choices[OP_LABEL_KEY_COUNT + OP_COUNT_OF(others)];
	size_t count = 0;
	for (uint32_t key = OP_LABEL_KEY_COUNT; key--;) {
		/* To merge processes is to merge their threads too. */
		const uint32_t implied = key == OP_LABEL_TGID ? OP_LABEL_BIT(OP_LABEL_TID) : 0;
		if (op_label_types[key].separate)
			choices[count++] = (struct op_option_word){ op_label_types[key].name,
								    OP_LABEL_BIT(key) | implied };
	}
	memcpy(choices + count, others, sizeof others);
	return op_option_flags("--merge", values, choices, merge);
}

struct op_error *op_view_options_read(const struct op_view_options *typed,
				      struct op_profile_request *request,
				      struct op_symbol_filter *filter, double *threshold)
{
	request->exclude_dependent = typed->exclude_dependent;
	OP_TRY(op_option_threshold(typed->threshold, threshold));
	OP_TRY(read_merge(typed->merge, &request->merge));
	if (typed->demangle)
		OP_TRY(op_demangling_parse(typed->demangle, &request->demangling));
	OP_TRY(op_option_split(typed->include, &filter->include));
	return op_option_split(typed->exclude, &filter->exclude);
}
