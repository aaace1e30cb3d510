#include "pp/profile/options/grouping.h"

#include "pp/profile/options/values.h"

const char *op_group_key_name(uint32_t key)
{
	if (key >= OP_LABEL_KEY_COUNT)
		return key == OP_GROUP_IMAGE ? "image" : "symbol";
	return key == OP_LABEL_TGID ? "pid" : op_label_types[key].name;
}

bool op_grouping_has(const struct op_grouping *grouping, uint32_t key)
{
	for (size_t at = 0; at < grouping->count; at++)
		if (grouping->keys[at] == key)
			return true;
	return false;
}

void op_grouping_add(struct op_grouping *grouping, uint32_t key)
{
	if (!op_grouping_has(grouping, key))
		grouping->keys[grouping->count++] = key;
}

struct op_error *op_grouping_parse(char *const *lists, bool only_labels, struct op_grouping *out)
{
	struct op_option_word choices[OP_GROUP_KEY_COUNT + 1] = { 0 };
	size_t count = 0;
	for (uint32_t key = 0; key < OP_GROUP_KEY_COUNT; key++)
		if (op_group_key_name(key) && (key < OP_LABEL_KEY_COUNT || !only_labels))
			choices[count++] = (struct op_option_word){ op_group_key_name(key), key };

	OP_LOCAL(op_strings) words = { 0 };
	OP_TRY(op_option_split(lists, &words));
	if (lists && !words.count)
		OP_TRY(op_strings_add(&words, ""));
	struct op_grouping grouping = { 0 };
	OP_VEC_EACH(word, &words) {
		uint32_t key = OP_LABEL_TGID;
		if (strcmp(*word, op_label_types[key].name) != 0) /* as specifications call a pid */
			OP_TRY(op_option_choose("--by", *word, choices, &key));
		op_grouping_add(&grouping, key);
	}
	*out = grouping;
	return NULL;
}

uint32_t op_grouping_labels(const struct op_grouping *grouping)
{
	uint32_t labels = 0;
	for (uint32_t key = 0; key < OP_LABEL_KEY_COUNT; key++)
		labels |= op_grouping_has(grouping, key) ? OP_LABEL_BIT(key) : 0;
	return labels;
}

struct op_grouping op_grouping_of_names(uint32_t labels)
{
	struct op_grouping grouping = { 0 };
	for (uint32_t key = 0; key < OP_LABEL_KEY_COUNT; key++)
		if ((labels & OP_LABEL_BIT(key)) && op_label_types[key].is_text)
			grouping.keys[grouping.count++] = key;
	return grouping;
}
