#include "pp/annotate/annotation.h"

void op_annotation_release(struct op_annotation *annotation)
{
	op_source_files_release(&annotation->sources);
	op_rows_release(&annotation->code);
	op_children_release(&annotation->code_below);
	op_rows_release(&annotation->lines);
	op_children_release(&annotation->lines_below);
	op_vec_release(&annotation->starts);
	op_rows_release(&annotation->branches);
	op_children_release(&annotation->branches_below);
}

static struct op_row_key key_of(uint64_t subject, uint32_t parent)
{
	return (struct op_row_key){ subject, OP_NONE, parent };
}

static struct op_error *add_count(struct op_annotation *annotation, const struct op_count *count)
{
	struct op_profile *profile = annotation->profile;
	uint32_t function = 0;
	OP_TRY(op_profile_function_at(profile, count->key.image, count->key.offset, &function));
	const uint64_t subjects[] = { count->key.image, function, count->key.offset };
	uint32_t row = OP_NONE;
	for (size_t i = 0; i < OP_COUNT_OF(subjects); i++)
		OP_TRY(op_rows_add(&annotation->code, key_of(subjects[i], row),
				   op_profile_column_of(profile, count->key.context), count->tally,
				   &row));
	return NULL;
}

static struct op_error *add_branch(struct op_annotation *annotation, uint32_t id,
				   enum op_branch_part part)
{
	const struct op_branch_key *branch = &annotation->profile->branches.items[id].key;
	const bool run = part == OP_BRANCH_PART_RUN;
	const uint32_t image = run ? branch->to_image : branch->from_image;
	const uint32_t image_row = op_rows_find(&annotation->code, key_of(image, OP_NONE));
	if (image_row == OP_NONE || (run && !(branch->flags & OP_BRANCH_HAS_RUN)))
		return NULL;
	uint32_t function = 0;
	OP_TRY(op_profile_function_at(annotation->profile, image, run ? branch->to : branch->from,
				      &function));
	const uint32_t row = op_rows_find(&annotation->code, key_of(function, image_row));
	if (row == OP_NONE)
		return NULL;
	return op_rows_add(&annotation->branches, (struct op_row_key){ id, part, row }, 0,
			   (struct op_tally){ 0 }, NULL);
}

static void sort_hottest_first(const struct op_profile *profile, const struct op_rows *rows,
			       struct op_row_ids ids)
{
	if (profile->columns.count) /* otherwise there are no rows */
		op_rows_sort_by_weight(rows, profile->columns.items[0].weight, ids);
}

struct op_error *op_annotation_build(struct op_annotation *annotation)
{
	const struct op_profile *profile = annotation->profile;
	const struct op_rows *code = &annotation->code;
	const struct op_children *below = &annotation->code_below;
	OP_VEC_EACH(count, &profile->counts)
		OP_TRY(add_count(annotation, count));
	OP_TRY(op_children_build(code, code->rows.count, &annotation->code_below));
	sort_hottest_first(profile, code, op_children_of(below, OP_NONE));
	OP_VEC_EACH(row, &code->rows) {
		const struct op_row_ids children =
			op_children_of(below, op_table_id(&code->rows, row));
		if (row->key.parent == OP_NONE)
			sort_hottest_first(profile, code, children);
		else
			op_rows_sort_by_subject(code, children);
	}

	for (uint32_t id = 0; id < profile->branches.count; id++) {
		OP_TRY(add_branch(annotation, id, OP_BRANCH_PART_FROM));
		OP_TRY(add_branch(annotation, id, OP_BRANCH_PART_RUN));
	}
	return op_children_build(&annotation->branches, code->rows.count,
				 &annotation->branches_below);
}

static struct op_error *add_offset_to_line(struct op_annotation *annotation,
					   struct op_binary *binary, uint32_t row)
{
	const struct op_row *place = &annotation->code.rows.items[row];
	struct op_line line = { OP_NONE, 0 };
	uint64_t vaddr;
	if (op_binary_vaddr(binary, place->key.subject, &vaddr))
		OP_TRY(op_source_files_line_at(&annotation->sources, binary, vaddr, &line));
	if (line.file == OP_NONE) {
		annotation->samples_without_file += place->samples;
		return NULL;
	}
	const struct op_row_ref from = { &annotation->code, row };
	const size_t columns = annotation->profile->columns.count;
	uint32_t id = OP_NONE;
	OP_TRY(op_rows_add_row(&annotation->lines, key_of(line.file, OP_NONE), from, columns, &id));
	return op_rows_add_row(&annotation->lines, key_of(line.number, id), from, columns, &id);
}

static struct op_error *add_function_to_lines(struct op_annotation *annotation, uint32_t row)
{
	const struct op_function *function =
		op_profile_function(annotation->profile, op_annotation_function(annotation, row));
	struct op_binary *binary = NULL;
	OP_TRY(op_profile_binary(annotation->profile, function->key.image, &binary));
	const struct op_row_ids offsets = op_children_of(&annotation->code_below, row);
	OP_VEC_EACH(offset, &offsets)
		OP_TRY(add_offset_to_line(annotation, binary, *offset));

	struct op_function_start start = { .line.file = OP_NONE, .row = row };
	if (function->symbol)
		OP_TRY(op_source_files_line_at(&annotation->sources, binary, function->vaddr,
					       &start.line));
	if (start.line.file == OP_NONE)
		return NULL;
	OP_TRY(op_vec_push(&annotation->starts, start));
	return op_rows_add(&annotation->lines, key_of(start.line.file, OP_NONE), 0,
			   (struct op_tally){ 0 }, NULL);
}

static int compare_starts(const void *left, const void *right)
{
	const struct op_function_start *a = left;
	const struct op_function_start *b = right;
	if (a->line.file != b->line.file)
		return OP_ORDER(a->line.file, b->line.file);
	return a->line.number != b->line.number ? OP_ORDER(a->line.number, b->line.number)
						: OP_ORDER(a->row, b->row);
}

struct op_error *op_annotation_add_lines(struct op_annotation *annotation)
{
	const struct op_row_ids images = op_children_of(&annotation->code_below, OP_NONE);
	OP_VEC_EACH(image, &images) {
		const struct op_row_ids functions = op_children_of(&annotation->code_below, *image);
		OP_VEC_EACH(function, &functions)
			OP_TRY(add_function_to_lines(annotation, *function));
	}
	op_vec_sort(&annotation->starts, compare_starts);

	const struct op_rows *lines = &annotation->lines;
	OP_TRY(op_children_build(lines, lines->rows.count, &annotation->lines_below));
	const struct op_row_ids files = op_children_of(&annotation->lines_below, OP_NONE);
	sort_hottest_first(annotation->profile, lines, files);
	OP_VEC_EACH(file, &files)
		op_rows_sort_by_subject(lines, op_children_of(&annotation->lines_below, *file));
	return NULL;
}

uint32_t op_annotation_line_row(const struct op_annotation *annotation, struct op_line line)
{
	const uint32_t file = op_rows_find(&annotation->lines, key_of(line.file, OP_NONE));
	return file == OP_NONE ? OP_NONE
			       : op_rows_find(&annotation->lines, key_of(line.number, file));
}
