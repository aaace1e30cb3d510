#include "pp/symbols/dwarf/unit.h"

#include <dwarf.h>
#include <sys/stat.h>

/* Older headers lack it. */
enum {
	AT_GNU_DISCRIMINATOR = 0x2136
};

void op_dwarf_unit_release(struct op_dwarf_unit *unit)
{
	op_line_table_release(&unit->lines);
	op_vec_release(&unit->scopes);
	op_ranges_release(&unit->extents);
	OP_VEC_EACH(name, &unit->file_names)
		free(name->path);
	op_table_release(&unit->file_names);
}

/* Both follow DW_AT_abstract_origin and DW_AT_specification. */
static const char *text_of(Dwarf_Die *die, unsigned name)
{
	Dwarf_Attribute attribute;
	return dwarf_formstring(dwarf_attr_integrate(die, name, &attribute));
}

static uint32_t number_of(Dwarf_Die *die, unsigned name)
{
	Dwarf_Attribute attribute;
	Dwarf_Word value = 0;
	const bool failed = dwarf_formudata(dwarf_attr_integrate(die, name, &attribute), &value);
	return failed ? 0 : (uint32_t)value;
}

/* libdw adds the compilation directory only to files that are directly in it. */
static const char *full_path(struct op_dwarf_unit *unit, const char *file)
{
	if (!file || *file == '/')
		return file;
	const uintptr_t key = (uintptr_t)file;
	struct op_file_name *name = op_table_put(&unit->file_names, &key);
	if (name && !name->path) {
		const char *directory = text_of(&unit->die, DW_AT_comp_dir);
		const bool whole =
			!directory || !*directory ||
			(op_text_starts_with(file, directory) && file[strlen(directory)] == '/');
		name->path = whole ? strdup(file) : op_text_format("%s/%s", directory, file);
	}
	return name && name->path ? name->path : file;
}

/* libdw reads the names of the files, and line_table.c the rows. */
void op_dwarf_unit_read_lines(struct op_dwarf_unit *unit)
{
	if (unit->lines_read)
		return;
	unit->lines_read = true;
	Dwarf_Attribute attribute;
	Dwarf_Word offset = 0;
	struct op_cursor program = unit->shared->line_programs;
	if (dwarf_formudata(dwarf_attr(&unit->die, DW_AT_stmt_list, &attribute), &offset) ||
	    dwarf_getsrcfiles(&unit->die, &unit->files, NULL))
		op_cursor_fail(&program);
	op_cursor_take(&program, offset);
	OP_SCOPED(op_error) err = op_line_table_read(program, &unit->shared->code, &unit->lines);
	unit->lines_unreadable = err;
}

static const char *file_called(struct op_dwarf_unit *unit, uint32_t number)
{
	return full_path(unit, dwarf_filesrc(unit->files, number, NULL, NULL));
}

bool op_dwarf_unit_position(struct op_dwarf_unit *unit, uint64_t address,
			    struct op_source_position *out, uint64_t *end)
{
	op_dwarf_unit_read_lines(unit);
	const struct op_line_row *row =
		unit->lines_unreadable ? NULL : op_line_table_find(&unit->lines, address, end);
	if (!row)
		return false;
	*out = (struct op_source_position){ .file = file_called(unit, row->file),
					    .line = row->line,
					    .column = row->column,
					    .discriminator = row->discriminator };
	return true;
}

const char *op_dwarf_unit_split_name(struct op_dwarf_unit *unit)
{
	const char *name = text_of(&unit->die, DW_AT_dwo_name);
	return name ? name : text_of(&unit->die, DW_AT_GNU_dwo_name);
}

/* libdw would wait on a FIFO, and allocate for as many sections as a file claims. */
static bool is_safe(const char *path)
{
	struct stat status;
	return !stat(path, &status) && S_ISREG(status.st_mode) &&
	       !op_elf_file_has_too_many_sections(path);
}

/* These are the two places that libdw opens, in its order. */
char *op_dwarf_unit_split_path(struct op_dwarf_unit *unit)
{
	const char *name = op_dwarf_unit_split_name(unit);
	const char *directory = unit->shared->directory;
	const char *built_in = text_of(&unit->die, DW_AT_comp_dir);
	if (!name)
		return NULL;
	OP_AUTO_FREE char *beside =
		*name == '/' ? strdup(name) : op_text_format("%s/%s", directory, name);
	OP_AUTO_FREE char *as_built = NULL;
	if (built_in && *name != '/')
		as_built = *built_in == '/' ? op_text_format("%s/%s", built_in, name)
					    : op_text_format("%s/%s/%s", directory, built_in, name);
	const bool is_beside = beside && !access(beside, F_OK);
	const bool is_as_built = as_built && !access(as_built, F_OK);
	if ((is_beside && !is_safe(beside)) || (is_as_built && !is_safe(as_built)))
		return NULL;
	if (is_beside)
		return OP_MOVE(beside);
	return is_as_built ? OP_MOVE(as_built) : NULL;
}

static const char *linkage_name_of(Dwarf_Die *die)
{
	const char *name = text_of(die, DW_AT_linkage_name);
	return name ? name : text_of(die, DW_AT_MIPS_linkage_name);
}

const char *op_dwarf_unit_symbol_of(struct op_dwarf_unit *unit, Dwarf_Die *die, uint64_t address)
{
	const char *linkage_name = linkage_name_of(die);
	const char *plain_name = linkage_name ? NULL : text_of(die, DW_AT_name);
	if (!linkage_name && !plain_name)
		return NULL;
	return op_function_starts_find(&unit->shared->starts, address, linkage_name, plain_name);
}

/* gold leaves a discarded function at its offset in its section, where real code may lie too. */
static bool is_discarded(struct op_dwarf_unit *unit, Dwarf_Die *die, uint64_t low)
{
	if (!op_address_is_code(&unit->shared->code, low))
		return true;
	if (low >= unit->lines.discarded_bytes || dwarf_tag(die) != DW_TAG_subprogram)
		return false;
	/* It needs its own symbol: if it starts in padding, it still covers the next function. */
	struct op_function_starts *starts = &unit->shared->starts;
	return !op_function_starts_find(starts, low, linkage_name_of(die),
					text_of(die, DW_AT_name)) &&
	       starts->extents.count;
}

struct op_error *op_dwarf_unit_add_ranges(struct op_dwarf_unit *unit, Dwarf_Die *die, uint32_t item,
					  struct op_ranges *ranges)
{
	if (unit->packaged && die->cu == unit->packaged->root.cu &&
	    dwarf_hasattr(die, DW_AT_ranges)) {
		OP_LOCAL(op_ranges) listed = { 0 };
		OP_TRY(op_packaged_die_ranges(unit->packaged, die, &listed));
		OP_VEC_EACH(range, &listed) {
			range->item = item;
			if (range->low < range->end && !is_discarded(unit, die, range->low))
				OP_TRY(op_vec_push(ranges, *range));
		}
		return NULL;
	}
	Dwarf_Addr base = 0;
	Dwarf_Addr low = 0;
	Dwarf_Addr end = 0;
	for (ptrdiff_t at = 0; (at = dwarf_ranges(die, at, &base, &low, &end)) > 0;)
		if (low < end && !is_discarded(unit, die, low))
			OP_TRY(op_vec_push(
				ranges, (struct op_range){ .low = low, .end = end, .item = item }));
	return NULL;
}

/* Whether a DIE with this tag can be a function, or have one below it. */
static bool may_hold_code(int tag)
{
	switch (tag) {
	case DW_TAG_subprogram:
	case DW_TAG_inlined_subroutine:
	case DW_TAG_lexical_block:
	case DW_TAG_try_block:
	case DW_TAG_catch_block:
	case DW_TAG_namespace:
	case DW_TAG_module:
	case DW_TAG_class_type:
	case DW_TAG_structure_type:
	case DW_TAG_union_type:
		return true;
	default:
		return false;
	}
}

/* The DIE whose children are the unit's functions. */
static Dwarf_Die root_of(struct op_dwarf_unit *unit)
{
	if (!unit->packaged && op_dwarf_unit_split_name(unit))
		unit->packaged = op_package_open_unit(&unit->shared->package, &unit->die);
	OP_AUTO_FREE char *split_path = op_dwarf_unit_split_path(unit);
	Dwarf_Die root = { 0 };
	if (unit->packaged)
		root = unit->packaged->root;
	else if (!split_path ||
		 dwarf_cu_info(unit->die.cu, NULL, NULL, NULL, &root, NULL, NULL, NULL) ||
		 !root.addr)
		root = unit->die;
	unit->producer = text_of(&root, DW_AT_producer);
	return root;
}

struct op_error *op_dwarf_walk(struct op_dwarf_unit *unit, Dwarf_Die *root, op_die_visitor *visitor,
			       void *argument)
{
	OP_LOCAL_VEC(struct op_die_visit) pending = { 0 };
	Dwarf_Die top = root ? *root : root_of(unit);
	struct op_die_visit next = { .scope = root != NULL };
	if (!dwarf_child(&top, &next.die))
		OP_TRY(op_vec_push(&pending, next));
	while (pending.count) {
		struct op_die_visit visit = pending.items[--pending.count];
		next.scope = visit.scope;
		if (!dwarf_siblingof(&visit.die, &next.die))
			OP_TRY(op_vec_push(&pending, next));
		const int tag = dwarf_tag(&visit.die);
		if (!may_hold_code(tag))
			continue;
		OP_TRY(visitor(argument, &visit, tag));
		next.scope = visit.scope;
		if (!dwarf_child(&visit.die, &next.die))
			OP_TRY(op_vec_push(&pending, next));
	}
	return NULL;
}

static struct op_error *add_scope(void *argument, struct op_die_visit *visit, int tag)
{
	struct op_dwarf_unit *unit = argument;
	if (tag != DW_TAG_subprogram && tag != DW_TAG_inlined_subroutine)
		return NULL;
	const struct op_scope scope = { .die = visit->die,
					.caller = tag == DW_TAG_subprogram ? 0 : visit->scope };
	const size_t before = unit->extents.count;
	if (tag == DW_TAG_subprogram)
		visit->scope = 0;
	else if (!visit->scope)
		return NULL; /* in a function that is abstract or was discarded */
	OP_TRY(op_vec_reserve(&unit->scopes, 1));
	OP_TRY(op_dwarf_unit_add_ranges(unit, &visit->die, (uint32_t)unit->scopes.count,
					&unit->extents));
	if (unit->extents.count == before && tag == DW_TAG_subprogram)
		return NULL;
	unit->scopes.items[unit->scopes.count++] = scope;
	visit->scope = (uint32_t)unit->scopes.count;
	return NULL;
}

static bool follow(Dwarf_Die *die, unsigned name)
{
	Dwarf_Attribute attribute;
	return dwarf_formref_die(dwarf_attr_integrate(die, name, &attribute), die);
}

/* g++ gives the line of a lambda only to its type, to which `this` points. */
static uint32_t line_of_lambda(Dwarf_Die die)
{
	if (!follow(&die, DW_AT_object_pointer) || !follow(&die, DW_AT_type) ||
	    dwarf_peel_type(&die, &die) || !follow(&die, DW_AT_type) || dwarf_peel_type(&die, &die))
		return 0;
	return number_of(&die, DW_AT_decl_line);
}

static void describe(struct op_dwarf_unit *unit, struct op_scope *scope)
{
	Dwarf_Die *die = &scope->die;
	struct op_source_frame *frame = &scope->frame;
	scope->described = true;
	frame->plain_name = text_of(die, DW_AT_name);
	frame->name = linkage_name_of(die);
	if (!frame->name)
		frame->name = frame->plain_name;
	frame->declaration_line = number_of(die, DW_AT_decl_line);
	if (!frame->declaration_line && frame->plain_name &&
	    op_text_starts_with(frame->plain_name, "operator()"))
		frame->declaration_line = line_of_lambda(*die);
	if (!scope->caller)
		return;

	if (dwarf_hasattr(die, DW_AT_call_file))
		frame->position.file = file_called(unit, number_of(die, DW_AT_call_file));
	frame->position.line = number_of(die, DW_AT_call_line);
	frame->position.column = number_of(die, DW_AT_call_column);
	frame->position.discriminator = number_of(die, AT_GNU_DISCRIMINATOR);
}

struct op_error *op_dwarf_unit_chain(struct op_dwarf_unit *unit, uint64_t address,
				     struct op_inline_chain *chain, uint64_t *end)
{
	op_dwarf_unit_read_lines(unit);
	if (!unit->scopes_read) {
		unit->scopes_read = true;
		OP_TRY(op_dwarf_walk(unit, NULL, add_scope, unit));
		OP_TRY(op_ranges_index(&unit->extents));
	}
	chain->producer = unit->producer;
	const struct op_range *extent = op_ranges_find(&unit->extents, address, end);
	if (!extent)
		return NULL;

	size_t depth = 0;
	for (uint32_t at = extent->item + 1; at; at = unit->scopes.items[at - 1].caller)
		depth++;
	OP_TRY(op_vec_reserve(&chain->frames, depth));
	chain->frames.count = depth;

	chain->lines_unreadable = unit->lines_unreadable;
	struct op_source_position position = { 0 };
	op_dwarf_unit_position(unit, address, &position, end);
	for (uint32_t at = extent->item + 1; at; at = unit->scopes.items[at - 1].caller) {
		struct op_scope *scope = &unit->scopes.items[at - 1];
		if (!scope->described)
			describe(unit, scope);
		struct op_source_frame *frame = &chain->frames.items[--depth];
		*frame = scope->frame;
		frame->position = position;
		position = scope->frame.position;
	}
	return NULL;
}
