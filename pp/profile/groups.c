#include "pp/profile/groups.h"

#include <inttypes.h>

#define NO_VALUE UINT64_MAX

/* Gives all the functions of one name the id of the first that was met. */
struct namesakes {
	struct op_ids firsts; /* by function; OP_NONE until it is met */
	OP_TABLE(struct namesake {
		struct op_digest key;
		uint32_t function;
	}) names;
};

static void namesakes_release(struct namesakes *namesakes)
{
	op_ids_release(&namesakes->firsts);
	op_table_release(&namesakes->names);
}

static struct op_error *find_symbol(struct op_profile *profile, struct namesakes *namesakes,
				    const struct op_count_key *place, uint64_t *out)
{
	uint32_t function = 0;
	OP_TRY(op_profile_function_at(profile, place->image, place->offset, &function));
	while (namesakes->firsts.count <= function)
		OP_TRY(op_vec_push(&namesakes->firsts, OP_NONE));
	uint32_t *first = &namesakes->firsts.items[function];
	if (*first == OP_NONE) {
		const char *name = op_profile_function_name(profile, function);
		const struct op_digest key = op_digest_of(name, strlen(name));
		const size_t known = namesakes->names.count;
		struct namesake *row = op_table_put(&namesakes->names, &key);
		if (!row)
			return op_error_no_memory();
		if (namesakes->names.count > known)
			row->function = function;
		*first = row->function;
	}
	*out = *first;
	return NULL;
}

static struct op_error *add_count(struct op_groups *groups, struct namesakes *namesakes,
				  const struct op_count *count)
{
	struct op_profile *profile = groups->profile;
	const struct op_profile_context *context = &profile->contexts.items[count->key.context];
	struct op_group_values key = { 0 };
	for (size_t at = 0; at < groups->by.count; at++) {
		struct op_label label;
		if (groups->by.keys[at] == OP_GROUP_IMAGE)
			key.values[at] = count->key.image;
		else if (groups->by.keys[at] == OP_GROUP_SYMBOL)
			OP_TRY(find_symbol(profile, namesakes, &count->key, &key.values[at]));
		else if (op_labels_find(profile->labels, context->labels, groups->by.keys[at],
					&label))
			key.values[at] = label.number;
		else
			key.values[at] = NO_VALUE;
	}
	const size_t known = groups->groups.count;
	struct op_group *group = op_table_put(&groups->groups, &key);
	if (!group)
		return op_error_no_memory();
	const uint32_t id = op_table_id(&groups->groups, group);
	if (groups->groups.count > known) {
		group->labels = context->labels;
		OP_TRY(op_vec_push(&groups->order, id));
	}
	return op_rows_add(&groups->rows, (struct op_row_key){ id, OP_NONE, OP_NONE },
			   context->column, count->tally, NULL);
}

bool op_group_value(const struct op_groups *groups, uint32_t group, size_t at, struct op_label *out)
{
	const struct op_group *row = &groups->groups.items[group];
	const uint32_t key = groups->by.keys[at];
	const uint32_t id = (uint32_t)row->key.values[at];
	if (key < OP_LABEL_KEY_COUNT)
		return op_labels_find(groups->profile->labels, row->labels, key, out);
	const char *name = key == OP_GROUP_IMAGE ? op_profile_image_name(groups->profile, id,
									 groups->long_filenames)
						 : op_profile_function_name(groups->profile, id);
	*out = (struct op_label){ key, id, name };
	return true;
}

static int compare_values(const struct op_groups *groups, uint32_t a, uint32_t b, size_t at)
{
	struct op_label left, right;
	const bool has_left = op_group_value(groups, a, at, &left);
	const bool has_right = op_group_value(groups, b, at, &right);
	if (!has_left || !has_right)
		return OP_ORDER(has_right, has_left);
	return left.text && right.text ? strcmp(left.text, right.text)
				       : OP_ORDER(left.number, right.number);
}

static uint64_t sort_weight(const struct op_groups *groups, uint32_t group)
{
	return op_column_weight(&groups->profile->columns.items[groups->sort_column],
				op_rows_tally(&groups->rows, group, groups->sort_column));
}

static int compare_groups(const void *left, const void *right, void *argument)
{
	const struct op_groups *groups = argument;
	const struct op_row *rows = groups->rows.rows.items;
	const uint32_t a = *(const uint32_t *)left;
	const uint32_t b = *(const uint32_t *)right;
	int order = OP_ORDER(sort_weight(groups, b), sort_weight(groups, a));
	order = order ? order : OP_ORDER(rows[b].samples, rows[a].samples);
	for (size_t at = 0; !order && at < groups->by.count; at++)
		order = compare_values(groups, a, b, at);
	return order ? order : OP_ORDER(a, b);
}

bool op_profile_is_idle(const struct op_profile *profile, uint32_t context)
{
	return op_labels_are_idle(profile->labels, profile->contexts.items[context].labels);
}

struct op_error *op_groups_build(struct op_profile *profile, struct op_groups *groups)
{
	OP_LOCAL(namesakes) namesakes = { 0 };
	groups->profile = profile;
	OP_VEC_EACH(count, &profile->counts)
		if (!groups->without_idle || !op_profile_is_idle(profile, count->key.context))
			OP_TRY(add_count(groups, &namesakes, count));
	if (groups->order.count > 1)
		qsort_r(groups->order.items, groups->order.count, sizeof *groups->order.items,
			compare_groups, groups);
	return NULL;
}

void op_groups_release(struct op_groups *groups)
{
	op_rows_release(&groups->rows);
	op_ids_release(&groups->order);
	op_table_release(&groups->groups);
}

struct op_error *op_grouping_check(const struct op_profile *profile,
				   const struct op_grouping *grouping)
{
	const uint32_t lacking = op_grouping_labels(grouping) & ~profile->recorded_labels;
	if (!lacking)
		return NULL;
	const uint32_t key = (uint32_t)__builtin_ctz(lacking);
	return op_error_suggest(
		op_error_new("the session does not say which %s a sample belongs to",
			     op_group_key_name(key)),
		"%s", op_label_recording_advice(key));
}

static void print_value(const struct op_label *value, struct op_buffer *out)
{
	if (!value)
		op_buffer_printf(out, OP_NAME_UNKNOWN);
	else if (value->text)
		op_buffer_printf(out, "%s", *value->text ? value->text : OP_NAME_EMPTY);
	else
		op_buffer_printf(out, "%" PRIu64, value->number);
}

void op_group_print(const struct op_groups *groups, uint32_t group, size_t at,
		    struct op_buffer *out)
{
	struct op_label value;
	print_value(op_group_value(groups, group, at, &value) ? &value : NULL, out);
}

void op_profile_print_label(const struct op_profile *profile, uint32_t labels, uint32_t key,
			    struct op_buffer *out)
{
	struct op_label value;
	print_value(op_labels_find(profile->labels, labels, key, &value) ? &value : NULL, out);
}

struct op_error *op_groups_warn_only_of(const struct op_groups *groups, struct op_row_ids shown)
{
	OP_LOCAL(op_ids) functions = { 0 };
	for (size_t at = 0; at < groups->by.count; at++)
		if (groups->by.keys[at] == OP_GROUP_SYMBOL)
			OP_VEC_EACH(id, &shown)
				OP_TRY(op_vec_push(
					&functions,
					(uint32_t)groups->groups.items[*id].key.values[at]));
	return functions.count ? op_profile_warn_only_of(groups->profile, &functions) : NULL;
}
