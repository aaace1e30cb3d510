/* The keys of --by, which say what makes one row of a report. pp/profile/groups.h adds them up. */
#pragma once

#include "libop/model/labels.h"

/* A key is a label's enum op_label_key, or one of these. */
enum op_group_key {
	OP_GROUP_IMAGE = OP_LABEL_KEY_COUNT,
	OP_GROUP_SYMBOL,
	OP_GROUP_KEY_COUNT
};

/* Different keys, in the order in which they are shown. All zeroes has none. */
struct op_grouping {
	size_t count;
	uint32_t keys[OP_GROUP_KEY_COUNT];
};

/* From the comma lists of --by, which may be NULL. A key that is repeated counts once. */
OP_MUST_CHECK struct op_error *op_grouping_parse(char *const *lists, bool only_labels,
						 struct op_grouping *out);

/* As --by takes it. NULL for a label that users never see. */
const char *op_group_key_name(uint32_t key);

bool op_grouping_has(const struct op_grouping *grouping, uint32_t key);

/* Appends a key, unless it is there. */
void op_grouping_add(struct op_grouping *grouping, uint32_t key);

/* The mask of the keys that are labels. */
uint32_t op_grouping_labels(const struct op_grouping *grouping);

/* The labels of the mask that are texts, such as the command and the mode. */
struct op_grouping op_grouping_of_names(uint32_t labels);
