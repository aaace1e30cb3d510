/* A profile's samples added up by any of their labels, image and symbol. A group is the samples
 * that agree in each key of a grouping.
 *
 *	OP_LOCAL(op_groups) groups = { .by = grouping };
 *	OP_TRY(op_groups_build(profile, &groups));
 *	OP_VEC_EACH(group, &groups.order) ... op_rows_tally(&groups.rows, *group, column) ...
 *
 * The profile must have been loaded with the grouping's labels in request.labels. */
#pragma once

#include "pp/profile/functions.h"
#include "pp/profile/options/grouping.h"
#include "pp/profile/rows.h"

struct op_groups {
	/* Set by the caller. */
	struct op_grouping by;
	bool without_idle;
	bool long_filenames;
	uint32_t sort_column;

	struct op_profile *profile; /* borrowed */
	struct op_rows rows;        /* a group's id is that of its row */
	struct op_ids order;        /* the heaviest first, and equal ones by their values */

	/* Private. By id: a label's number, an image or a function, for each key. */
	OP_TABLE(struct op_group {
		struct op_group_values {
			uint64_t values[OP_GROUP_KEY_COUNT];
		} key;
		uint32_t labels; /* of its first samples */
	}) groups;
};

/* The caller releases the groups even after an error. Functions of one name are one symbol. */
OP_MUST_CHECK struct op_error *op_groups_build(struct op_profile *profile,
					       struct op_groups *groups);
void op_groups_release(struct op_groups *groups);

/* Refuses a grouping with a key that no recording of the profile has. */
OP_MUST_CHECK struct op_error *op_grouping_check(const struct op_profile *profile,
						 const struct op_grouping *grouping);

/* What a group has for the key at this position of its grouping. False if it lacks that label.
 * An image or a symbol is both a text and, as the number, its id. */
bool op_group_value(const struct op_groups *groups, uint32_t group, size_t at,
		    struct op_label *out);

/* Append a value as reports show it, not yet escaped. A missing label is "[unknown]". */
void op_group_print(const struct op_groups *groups, uint32_t group, size_t at,
		    struct op_buffer *out);
void op_profile_print_label(const struct op_profile *profile, uint32_t labels, uint32_t key,
			    struct op_buffer *out);

/* Withdraws the warnings about binaries whose symbols are in none of these groups. */
OP_MUST_CHECK struct op_error *op_groups_warn_only_of(const struct op_groups *groups,
						      struct op_row_ids shown);

bool op_profile_is_idle(const struct op_profile *profile, uint32_t context);
