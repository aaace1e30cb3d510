#include "pp/symbols/dwarf/icf.h"

#include <dwarf.h>

/* More than any two lines of one file are apart. */
#define OTHER_FILE_DISTANCE (UINT64_C(1) << 32)

void op_icf_index_release(struct op_icf_index *index)
{
	op_vec_release(&index->starts);
	OP_VEC_EACH(unit, &index->functions)
		op_vec_release(&unit->dies);
	op_table_release(&index->functions);
}

void op_icf_group_free(struct op_icf_group *group)
{
	if (!group)
		return;
	OP_VEC_EACH(function, &group->functions)
		op_dwarf_unit_release(&function->unit);
	op_vec_release(&group->functions);
	free(group);
}

/* A C++ constructor or destructor has several symbols, which differ in a digit after C or D. */
static bool are_variants(const char *a, const char *b)
{
	size_t at = 0;
	while (a[at] && a[at] == b[at])
		at++;
	return a[at] == b[at] || (at && a[at] && b[at] && op_text_starts_with(a, "_Z") &&
				  strchr("CD", a[at - 1]) && !strcmp(a + at + 1, b + at + 1));
}

/* Reading every unit's lines is slow, so first check that the address has several symbols. */
static bool may_be_icf_group(struct op_function_starts *starts, uint64_t address)
{
	const char *first = op_function_starts_name(starts, address, 0);
	const char *other = NULL;
	for (size_t i = 1; first && (other = op_function_starts_name(starts, address, i)); i++)
		if (!are_variants(first, other))
			return true;
	return false;
}

static int by_address(const void *left, const void *right)
{
	const struct op_sequence_start *a = left;
	const struct op_sequence_start *b = right;
	if (a->address != b->address)
		return OP_ORDER(a->address, b->address);
	return a->unit != b->unit ? OP_ORDER(a->unit, b->unit) : OP_ORDER(a->sequence, b->sequence);
}

static struct op_error *index_sequences(struct op_icf_index *index, struct op_dwarf_unit *units,
					size_t unit_count)
{
	index->read = true;
	for (uint32_t unit = 0; unit < unit_count; unit++) {
		op_dwarf_unit_read_lines(&units[unit]);
		if (units[unit].lines_unreadable)
			continue;
		OP_VEC_EACH(extent, &units[unit].lines.extents)
			OP_TRY(op_vec_push(
				&index->starts,
				(struct op_sequence_start){ extent->low, unit, extent->item }));
	}
	op_vec_sort(&index->starts, by_address);
	return NULL;
}

static struct op_error *list_function(void *argument, struct op_die_visit *visit, int tag)
{
	struct op_unit_functions *functions = argument;
	Dwarf_Die *die = &visit->die;
	const bool has_code = tag == DW_TAG_subprogram && (dwarf_hasattr(die, DW_AT_low_pc) ||
							   dwarf_hasattr(die, DW_AT_ranges));
	return has_code ? op_vec_push(&functions->dies, *die) : NULL;
}

/* Adds each inlined call, whether or not it has addresses, except those in nested functions. */
static struct op_error *list_inlined_call(void *argument, struct op_die_visit *visit, int tag)
{
	struct op_dwarf_unit *unit = argument;
	if (tag == DW_TAG_subprogram)
		visit->scope = 0;
	if (tag != DW_TAG_inlined_subroutine || !visit->scope)
		return NULL;
	OP_TRY(op_vec_push(&unit->scopes,
			   (struct op_scope){ .die = visit->die, .caller = visit->scope }));
	visit->scope = (uint32_t)unit->scopes.count;
	return NULL;
}

static bool find_declaration(Dwarf_Die *die, Dwarf_Word *file, int *line)
{
	Dwarf_Attribute attribute;
	return !dwarf_decl_line(die, line) &&
	       !dwarf_formudata(dwarf_attr_integrate(die, DW_AT_decl_file, &attribute), file);
}

/* How soon after a function's declaration a sequence has a line. */
static uint64_t distance_of(const struct op_line_table *lines, uint32_t sequence, Dwarf_Die *die)
{
	Dwarf_Word file = 0;
	int declared = 0;
	uint64_t least = UINT64_MAX;
	if (!find_declaration(die, &file, &declared))
		return least;
	const struct op_line_sequence *rows = &lines->sequences.items[sequence];
	for (size_t i = 0; i < rows->rows; i++) {
		const struct op_line_row *row = &lines->rows.items[rows->first_row + i];
		if (row->line >= (uint32_t)declared)
			least = OP_MIN(least,
				       row->line - (uint32_t)declared +
					       (row->file == file ? 0 : OTHER_FILE_DISTANCE));
	}
	return least;
}

static struct op_error *copy_sequence(const struct op_line_table *from, uint32_t sequence,
				      struct op_line_table *to)
{
	const struct op_line_sequence *rows = &from->sequences.items[sequence];
	for (size_t i = 0; i < rows->rows; i++)
		OP_TRY(op_vec_push(&to->rows, from->rows.items[rows->first_row + i]));
	OP_TRY(op_vec_push(&to->sequences, (struct op_line_sequence){ 0, rows->rows }));
	OP_VEC_EACH(extent, &from->extents)
		if (extent->item == sequence)
			OP_TRY(op_vec_push(&to->extents, (struct op_range){ .low = extent->low,
									    .end = extent->end }));
	return op_ranges_index(&to->extents);
}

/* `starts` are the unit's sequences at the address. */
static struct op_error *add_function(struct op_icf_group *group, struct op_dwarf_unit *whole,
				     Dwarf_Die die, const struct op_sequence_start *starts,
				     size_t count)
{
	const char *symbol = op_dwarf_unit_symbol_of(whole, &die, starts->address);
	Dwarf_Addr low = 0;
	if (!symbol || (!dwarf_lowpc(&die, &low) && low != starts->address &&
			op_address_is_code(&whole->shared->code, low)))
		return NULL;
	OP_VEC_EACH(known, &group->functions)
		if (!strcmp(known->symbol, symbol))
			return NULL;

	uint32_t sequence = starts->sequence;
	uint64_t least = UINT64_MAX;
	for (size_t i = 0; i < count; i++) {
		const uint64_t distance = distance_of(&whole->lines, starts[i].sequence, &die);
		if (distance < least)
			sequence = starts[i].sequence;
		least = OP_MIN(least, distance);
	}
	const struct op_dwarf_unit part = { .die = whole->die,
					    .shared = whole->shared,
					    .packaged = whole->packaged,
					    .lines_read = true,
					    .files = whole->files,
					    .scopes_read = true,
					    .producer = whole->producer };
	OP_TRY(op_vec_push(&group->functions, (struct op_icf_function){ symbol, part }));
	struct op_dwarf_unit *unit = &group->functions.items[group->functions.count - 1].unit;
	OP_TRY(copy_sequence(&whole->lines, sequence, &unit->lines));
	OP_TRY(op_vec_push(&unit->scopes, (struct op_scope){ .die = die }));
	OP_TRY(op_dwarf_walk(unit, &die, list_inlined_call, unit));
	for (uint32_t id = 0; id < unit->scopes.count && (!id || unit->extents.count); id++)
		OP_TRY(op_dwarf_unit_add_ranges(unit, &unit->scopes.items[id].die, id,
						&unit->extents));
	return op_ranges_index(&unit->extents);
}

static bool inlines_alike(const struct op_dwarf_unit *a, const struct op_dwarf_unit *b)
{
	bool alike = a->scopes.count == b->scopes.count;
	for (size_t i = 0; alike && i < a->scopes.count; i++)
		alike = a->scopes.items[i].caller == b->scopes.items[i].caller;
	return alike;
}

/* A function with a tombstone borrows the ranges of another that has the same inlined calls. If
 * there is none, the rows that are not its own lose their lines: those of another file, or from
 * before its declaration. */
static struct op_error *place_tombstoned(struct op_icf_group *group, struct op_dwarf_unit *unit)
{
	OP_VEC_EACH(other, &group->functions) {
		if (!other->unit.extents.count || !inlines_alike(unit, &other->unit))
			continue;
		OP_VEC_EACH(extent, &other->unit.extents)
			OP_TRY(op_vec_push(&unit->extents, *extent));
		return NULL;
	}
	Dwarf_Word file = 0;
	int declared = 0;
	if (unit->scopes.count > 1 &&
	    find_declaration(&unit->scopes.items[0].die, &file, &declared))
		OP_VEC_EACH(row, &unit->lines.rows)
			if (row->file != file || row->line < (uint32_t)declared)
				row->line = 0;
	OP_TRY(op_vec_push(&unit->extents, unit->lines.extents.items[0]));
	return op_ranges_index(&unit->extents);
}

static struct op_error *add_unit(struct op_icf_index *index, struct op_dwarf_unit *unit,
				 const struct op_sequence_start *starts, size_t count,
				 struct op_icf_group *group)
{
	const bool listed = op_table_find(&index->functions, &starts->unit);
	struct op_unit_functions *functions = op_table_put(&index->functions, &starts->unit);
	if (!functions)
		return op_error_no_memory();
	if (!listed)
		OP_TRY(op_dwarf_walk(unit, NULL, list_function, functions));
	OP_VEC_EACH(die, &functions->dies)
		OP_TRY(add_function(group, unit, *die, starts, count));
	return NULL;
}

struct op_error *op_icf_group_find(struct op_icf_index *index, struct op_dwarf_unit *units,
				   size_t unit_count, uint64_t address, struct op_icf_group *group)
{
	if (!unit_count || !may_be_icf_group(&units->shared->starts, address))
		return NULL;
	if (!index->read)
		OP_TRY(index_sequences(index, units, unit_count));
	const struct op_sequence_start *starts = index->starts.items;
	const size_t count = index->starts.count;
	size_t first = OP_COUNT_LEADING(at, count, starts[at].address < address);
	const size_t end = OP_COUNT_LEADING(at, count, starts[at].address <= address);
	if (end - first < 2)
		return NULL;
	for (size_t next = first; first < end; first = next) {
		while (next < end && starts[next].unit == starts[first].unit)
			next++;
		OP_TRY(add_unit(index, &units[starts[first].unit], &starts[first], next - first,
				group));
	}
	OP_VEC_EACH(function, &group->functions)
		if (!function->unit.extents.count)
			OP_TRY(place_tombstoned(group, &function->unit));
	return NULL;
}

const char *op_icf_group_symbol(const struct op_icf_group *group, size_t which)
{
	return which < group->functions.count ? group->functions.items[which].symbol : NULL;
}

struct op_error *op_icf_group_chain(struct op_icf_group *group, size_t which, uint64_t vaddr,
				    struct op_inline_chain *chain)
{
	uint64_t end = UINT64_MAX;
	chain->frames.count = 0;
	OP_TRY(op_dwarf_unit_chain(&group->functions.items[which].unit, vaddr + group->bias, chain,
				   &end));
	chain->end_vaddr = end == UINT64_MAX ? end : end - group->bias;
	return NULL;
}
