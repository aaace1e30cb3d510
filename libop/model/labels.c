#include "libop/model/labels.h"

#define TYPE_ROW(key, ...) [key] = { __VA_ARGS__ },
const struct op_label_type op_label_types[] = { OP_LABEL_KEYS(TYPE_ROW) };
_Static_assert(OP_LABEL_KEY_COUNT <= OP_MOST_LABELS, "a mask of keys has a bit for each");

uint32_t op_label_keys_separated_by(uint32_t separate)
{
	uint32_t keys = 0;
	for (uint32_t key = 0; key < OP_LABEL_KEY_COUNT; key++)
		keys |= op_label_types[key].separate & separate ? OP_LABEL_BIT(key) : 0;
	return keys;
}

uint32_t op_label_keys_of_address(void)
{
	uint32_t keys = 0;
	for (uint32_t key = 0; key < OP_LABEL_KEY_COUNT; key++)
		keys |= op_label_types[key].of_address ? OP_LABEL_BIT(key) : 0;
	return keys;
}

void op_labels_release(struct op_labels *labels)
{
	OP_VEC_EACH(row, &labels->texts)
		free(row->text);
	op_table_release(&labels->texts);
	op_table_release(&labels->nodes);
	labels->text_bytes = 0;
}

static const struct op_label_node_key *node_of(const struct op_labels *labels, uint32_t set)
{
	return &labels->nodes.items[set - 1].key;
}

static struct op_label last_label(const struct op_labels *labels, uint32_t set)
{
	const struct op_label_node_key *node = node_of(labels, set);
	return (struct op_label){ node->type / 2, node->value,
				  node->type % 2 ? labels->texts.items[node->value].text : NULL };
}

static struct op_error *intern_text(struct op_labels *labels, const char *text, uint64_t *position)
{
	const size_t length = strlen(text);
	const struct op_digest key = op_digest_of(text, length);
	struct op_label_text *row = op_table_find(&labels->texts, &key);
	if (!row) {
		OP_AUTO_FREE char *copy = strdup(text);
		row = copy ? op_table_put(&labels->texts, &key) : NULL;
		if (!row)
			return op_error_no_memory();
		row->text = OP_MOVE(copy);
		labels->text_bytes += length + 1;
	}
	*position = op_table_id(&labels->texts, row);
	return NULL;
}

/* The label's key is higher than any in the set. */
static struct op_error *append(struct op_labels *labels, uint32_t *set, struct op_label label)
{
	struct op_label_node_key key = { label.number, *set, 2 * label.key + (label.text != NULL) };
	if (label.text)
		OP_TRY(intern_text(labels, label.text, &key.value));
	const struct op_label_node *row = op_table_put(&labels->nodes, &key);
	if (!row)
		return op_error_no_memory();
	*set = op_table_id(&labels->nodes, row) + 1;
	return NULL;
}

struct op_error *op_labels_add(struct op_labels *labels, uint32_t *set, struct op_label label)
{
	struct op_label higher[OP_MOST_LABELS];
	size_t count = 0;
	uint32_t made = *set;
	for (; made && last_label(labels, made).key >= label.key;
	     made = node_of(labels, made)->rest)
		if (last_label(labels, made).key > label.key)
			higher[count++] = last_label(labels, made);
	OP_TRY(append(labels, &made, label));
	while (count)
		OP_TRY(append(labels, &made, higher[--count]));
	*set = made;
	return NULL;
}

struct op_error *op_labels_copy(struct op_labels *into, const struct op_labels *from, uint32_t keys,
				uint32_t *set)
{
	struct op_label list[OP_MOST_LABELS];
	const size_t count = op_labels_list(from, *set, list);
	uint32_t made = OP_NO_LABELS;
	for (size_t i = 0; i < count; i++)
		if (keys & OP_LABEL_BIT(list[i].key))
			OP_TRY(append(into, &made, list[i]));
	*set = made;
	return NULL;
}

struct op_error *op_labels_intern(struct op_labels *labels, const struct op_sample_labels *own,
				  uint32_t *set)
{
	*set = OP_NO_LABELS;
	for (uint32_t key = 0; key < OP_LABEL_KEY_COUNT; key++) {
		const union op_label_value value = own->values[key];
		const struct op_label label = { key, value.number,
						op_label_types[key].is_text ? value.text : NULL };
		if (own->keys & OP_LABEL_BIT(key))
			OP_TRY(append(labels, set, label));
	}
	return NULL;
}

bool op_labels_are_idle(const struct op_labels *labels, uint32_t set)
{
	struct op_label mode;
	return op_labels_find(labels, set, OP_LABEL_MODE, &mode) && mode.text &&
	       !strcmp(mode.text, OP_MODE_NAME_IDLE);
}

uint32_t op_labels_keys(const struct op_labels *labels, uint32_t set)
{
	uint32_t keys = 0;
	for (; set; set = node_of(labels, set)->rest)
		keys |= OP_LABEL_BIT(last_label(labels, set).key);
	return keys;
}

size_t op_labels_list(const struct op_labels *labels, uint32_t set,
		      struct op_label out[OP_MOST_LABELS])
{
	const size_t count = (size_t)__builtin_popcount(op_labels_keys(labels, set));
	for (size_t at = count; at; set = node_of(labels, set)->rest)
		out[--at] = last_label(labels, set);
	return count;
}

bool op_labels_find(const struct op_labels *labels, uint32_t set, uint32_t key,
		    struct op_label *out)
{
	while (set && last_label(labels, set).key != key)
		set = node_of(labels, set)->rest;
	if (set)
		*out = last_label(labels, set);
	return set;
}

uint64_t op_labels_number(const struct op_labels *labels, uint32_t set, uint32_t key,
			  uint64_t otherwise)
{
	struct op_label label;
	return op_labels_find(labels, set, key, &label) && !label.text ? label.number : otherwise;
}
