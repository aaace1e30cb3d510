#include "pp/profile/rows.h"

void op_rows_release(struct op_rows *rows)
{
	op_table_release(&rows->rows);
	op_table_release(&rows->cells);
}

struct op_error *op_rows_add(struct op_rows *rows, struct op_row_key key, uint32_t column,
			     struct op_tally tally, uint32_t *id)
{
	struct op_row *row = op_table_put(&rows->rows, &key);
	if (!row)
		return op_error_no_memory();
	const struct op_cell_key at = { op_table_id(&rows->rows, row), column };
	struct op_tally *sum = &row->first;
	if (column) {
		struct op_cell *cell = op_table_put(&rows->cells, &at);
		if (!cell)
			return op_error_no_memory();
		sum = &cell->tally;
	}
	op_tally_add(sum, tally);
	row->samples += tally.samples;
	if (id)
		*id = at.row;
	return NULL;
}

struct op_tally op_rows_tally(const struct op_rows *rows, uint32_t row, uint32_t column)
{
	if (row != OP_NONE && !column)
		return rows->rows.items[row].first;
	const struct op_cell_key at = { row, column };
	const struct op_cell *cell = op_table_find(&rows->cells, &at);
	return cell ? cell->tally : (struct op_tally){ 0 };
}

uint32_t op_rows_find(const struct op_rows *rows, struct op_row_key key)
{
	const struct op_row *row = op_table_find(&rows->rows, &key);
	return row ? op_table_id(&rows->rows, row) : OP_NONE;
}

struct op_error *op_rows_add_row(struct op_rows *rows, struct op_row_key key,
				 struct op_row_ref from, size_t column_count, uint32_t *id)
{
	for (uint32_t column = 0; column < column_count; column++) {
		const struct op_tally tally = op_row_tally(from, column);
		if (!column || tally.samples || tally.period)
			OP_TRY(op_rows_add(rows, key, column, tally, id));
	}
	return NULL;
}

/* OP_NONE wraps round to the first group. */
static size_t group_of(uint32_t parent)
{
	return (uint32_t)(parent + 1);
}

struct op_error *op_children_build(const struct op_rows *rows, size_t parent_count,
				   struct op_children *children)
{
	uint32_t *ids = children->ids = calloc(rows->rows.count + 1, sizeof *ids);
	uint32_t *starts = children->starts = calloc(parent_count + 3, sizeof *starts);
	if (!ids || !starts)
		return op_error_no_memory();

	/* A counting sort. Filling a group moves starts[group + 1] from its start to its end. */
	OP_VEC_EACH(row, &rows->rows)
		starts[group_of(row->key.parent) + 2]++;
	for (size_t group = 2; group < parent_count + 3; group++)
		starts[group] += starts[group - 1];
	OP_VEC_EACH(row, &rows->rows)
		ids[starts[group_of(row->key.parent) + 1]++] = op_table_id(&rows->rows, row);
	return NULL;
}

void op_children_release(struct op_children *children)
{
	free(children->ids);
	free(children->starts);
	*children = (struct op_children){ 0 };
}

struct op_row_ids op_children_of(const struct op_children *children, uint32_t parent)
{
	if (!children->starts)
		return (struct op_row_ids){ 0 };
	const uint32_t *start = &children->starts[group_of(parent)];
	return (struct op_row_ids){ children->ids + start[0], start[1] - start[0] };
}

int op_rows_compare_weight(struct op_row_ref a, struct op_row_ref b, enum op_weight weight)
{
	const struct op_row *left = &a.rows->rows.items[a.row];
	const struct op_row *right = &b.rows->rows.items[b.row];
	const int order = OP_ORDER(op_tally_weight(right->first, weight),
				   op_tally_weight(left->first, weight));
	return order ? order : OP_ORDER(right->samples, left->samples);
}

struct sorting {
	const struct op_rows *rows;
	const enum op_weight *weight; /* or NULL, to go by subject alone */
};

static int compare_rows(const void *left, const void *right, void *argument)
{
	const struct sorting *by = argument;
	const struct op_row *rows = by->rows->rows.items;
	const struct op_row_ref a = { by->rows, *(const uint32_t *)left };
	const struct op_row_ref b = { by->rows, *(const uint32_t *)right };
	int order = by->weight ? op_rows_compare_weight(a, b, *by->weight) : 0;
	order = order ? order : OP_ORDER(rows[a.row].key.subject, rows[b.row].key.subject);
	return order ? order : OP_ORDER(a.row, b.row);
}

void op_rows_sort_by_weight(const struct op_rows *rows, enum op_weight weight,
			    struct op_row_ids ids)
{
	struct sorting by = { rows, &weight };
	if (ids.count > 1)
		qsort_r(ids.items, ids.count, sizeof *ids.items, compare_rows, &by);
}

void op_rows_sort_by_subject(const struct op_rows *rows, struct op_row_ids ids)
{
	struct sorting by = { rows, NULL };
	if (ids.count > 1)
		qsort_r(ids.items, ids.count, sizeof *ids.items, compare_rows, &by);
}
