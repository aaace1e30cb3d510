#include "libop/unwind/cfi.h"

#include <dwarf.h>

#include "libop/base/text.h"
#include "libop/unwind/debug_file.h"
#include "libop/unwind/dwarf_expression.h"

enum {
	PLT_OPERATIONS = 9
};

/* libdw misses an index that comes after the tables, as gold's does, and then reads them all for
 * any address. If they have no name it goes by the program header, which leads to the index. */
static Dwarf_CFI *open_eh_frame(Elf *elf)
{
	GElf_Shdr header;
	Elf_Scn *index = op_section_called(elf, ".eh_frame_hdr", &header);
	Elf_Scn *tables = op_section_called(elf, ".eh_frame", &header);
	if (index && tables && elf_ndxscn(index) > elf_ndxscn(tables)) {
		header.sh_name = 0;
		gelf_update_shdr(tables, &header);
	}
	return dwarf_getcfi_elf(elf);
}

struct op_cfi op_cfi_open(Elf *elf, const struct op_frame_layout *layout)
{
	return (struct op_cfi){ .elf = elf, .layout = layout, .eh_frame = open_eh_frame(elf) };
}

void op_cfi_release(struct op_cfi *cfi)
{
	dwarf_cfi_end(cfi->eh_frame);
	dwarf_end(cfi->dwarf);
	elf_end(cfi->debug_file);
	free(cfi->path);
	free(cfi->debug_path);
	op_buffer_release(&cfi->details);
}

/* libdw would inflate every section of debug information, so the others lose their names. */
static Dwarf *open_only_frames(Elf *elf)
{
	size_t names;
	GElf_Shdr header;
	for (Elf_Scn *section = NULL;
	     !elf_getshdrstrndx(elf, &names) && (section = elf_nextscn(elf, section));) {
		const char *name = gelf_getshdr(section, &header)
					   ? elf_strptr(elf, names, header.sh_name)
					   : NULL;
		if (!name || !strstr(name, "debug_") || op_text_ends_with(name, "debug_frame"))
			continue;
		header.sh_name = 0;
		gelf_update_shdr(section, &header);
	}
	return dwarf_begin_elf(elf, DWARF_C_READ, NULL);
}

/* It is looked for only once .eh_frame has failed. */
static Dwarf_CFI *debug_frame(struct op_cfi *cfi)
{
	GElf_Shdr header;
	if (!cfi->tried_debug_frame) {
		cfi->tried_debug_frame = true;
		if (op_section_called(cfi->elf, ".debug_frame", &header))
			cfi->dwarf = open_only_frames(cfi->elf);
		else if ((cfi->debug_file =
				  op_debug_frame_file_open(cfi->elf, cfi->path, cfi->debug_path)))
			cfi->dwarf = open_only_frames(cfi->debug_file);
	}
	return cfi->dwarf ? dwarf_getcfi(cfi->dwarf) : NULL;
}

/* Of an operation that gives a register plus an offset; OP_NO_REGISTER for any other. */
static int register_of(const Dwarf_Op *op, int64_t *offset)
{
	*offset = (int64_t)(op->atom == DW_OP_bregx ? op->number2 : op->number);
	if (op->atom == DW_OP_bregx)
		return (int)op->number;
	return op->atom >= DW_OP_breg0 && op->atom <= DW_OP_breg31 ? op->atom - DW_OP_breg0
								   : OP_NO_REGISTER;
}

/* Where a caller's register is. */
enum saved_at {
	KEPT,
	UNDEFINED,
	FROM_CFA,
	FROM_BASE,
	UNCLEAR
};

static enum saved_at find_saved(Dwarf_Frame *frame, int number, int base, int64_t *offset)
{
	Dwarf_Op room[3];
	Dwarf_Op *ops;
	size_t count;
	*offset = OP_RULE_KEPT;
	if (number == OP_NO_REGISTER)
		return KEPT;
	if (dwarf_frame_register(frame, number, room, &ops, &count))
		return UNCLEAR;
	if (!count)
		return ops ? UNDEFINED : KEPT;
	if (ops[0].atom != DW_OP_call_frame_cfa || count > 2)
		return UNCLEAR;
	*offset = count == 2 ? (int64_t)ops[1].number : 0;
	if (count == 1 || ops[1].atom == DW_OP_plus_uconst)
		return FROM_CFA;
	return register_of(&ops[1], offset) == base ? FROM_BASE : UNCLEAR;
}

static bool is_in_register(Dwarf_Frame *frame, int number, int holder)
{
	Dwarf_Op room[3];
	Dwarf_Op *ops;
	size_t count;
	return !dwarf_frame_register(frame, number, room, &ops, &count) && count == 1 &&
	       ops[0].atom == DW_OP_regx && ops[0].number == (Dwarf_Word)holder;
}

/* False if the register is somewhere that the rule's kind cannot say. */
static bool take_saved(enum saved_at where, int64_t offset, bool from_base, int16_t *at,
		       struct op_rule *rule)
{
	*at = OP_RULE_KEPT;
	if (where == KEPT || where == UNDEFINED)
		return true;
	if (offset <= INT16_MIN || offset > INT16_MAX)
		rule->kind = OP_RULE_TOO_LARGE;
	*at = (int16_t)offset;
	return where == (from_base ? FROM_BASE : FROM_CFA);
}

/* Gives the base's DWARF number, or OP_NO_REGISTER. */
static int take_cfa(const int8_t *numbers, Dwarf_Frame *frame, bool signal, struct op_rule *rule)
{
	Dwarf_Op *ops;
	size_t count;
	int64_t offset;
	if (dwarf_frame_cfa(frame, &ops, &count) || !count)
		return OP_NO_REGISTER;
	const int base = register_of(&ops[0], &offset);
	if (count == 1)
		rule->kind = OP_RULE_FRAME;
	else if (count == 2 && ops[1].atom == DW_OP_deref)
		rule->kind = signal ? OP_RULE_SIGNAL : OP_RULE_REALIGNED;
	else if (count == PLT_OPERATIONS && ops[4].atom == DW_OP_lit11 && ops[5].atom == DW_OP_ge)
		rule->kind = OP_RULE_X86_PLT;
	else
		return OP_NO_REGISTER;
	rule->cfa_offset = (int32_t)offset;
	rule->base = base == numbers[OP_USER_SP]   ? OP_USER_SP
		     : base == numbers[OP_USER_FP] ? OP_USER_FP
						   : OP_USER_FP2;
	const bool followed = base == numbers[OP_USER_SP] || base == numbers[OP_USER_FP] ||
			      base == numbers[OP_USER_FP2];
	return followed && offset == rule->cfa_offset ? base : OP_NO_REGISTER;
}

/* A signal frame may also be described as an ordinary one that saves the stack pointer. */
static void rebase_signal_frame(const int8_t *numbers, Dwarf_Frame *frame, int base,
				struct op_rule *rule)
{
	int64_t sp_at;
	if (rule->kind != OP_RULE_FRAME ||
	    find_saved(frame, numbers[OP_USER_SP], base, &sp_at) != FROM_CFA)
		return;
	int16_t *const slots[] = { &rule->return_at, &rule->fp_at, &rule->fp2_at };
	for (size_t i = 0; i < OP_COUNT_OF(slots); i++)
		if (*slots[i] != OP_RULE_KEPT)
			*slots[i] = (int16_t)(*slots[i] + rule->cfa_offset);
	rule->cfa_offset += (int16_t)sp_at;
	rule->kind = OP_RULE_SIGNAL;
}

static bool translate(const int8_t *numbers, Dwarf_Frame *frame, int return_column, bool signal,
		      struct op_rule *rule)
{
	int64_t offset;
	*rule = op_rule_of_leaf(0);
	const int base = take_cfa(numbers, frame, signal, rule);
	enum saved_at where = find_saved(frame, return_column, base, &offset);
	if (where == UNDEFINED) {
		*rule = (struct op_rule){ .kind = OP_RULE_OUTERMOST };
		return true;
	}
	if (where == UNCLEAR && is_in_register(frame, return_column, numbers[OP_USER_LR]))
		where = KEPT;
	const bool loaded = rule->kind == OP_RULE_SIGNAL || rule->kind == OP_RULE_REALIGNED;
	if (base == OP_NO_REGISTER ||
	    !take_saved(where, offset, rule->kind == OP_RULE_SIGNAL, &rule->return_at, rule))
		return false;
	where = find_saved(frame, numbers[OP_USER_FP], base, &offset);
	if (!take_saved(where, offset, loaded, &rule->fp_at, rule))
		return false;
	where = find_saved(frame, numbers[OP_USER_FP2], base, &offset);
	if (!take_saved(where, offset, loaded, &rule->fp2_at, rule))
		return false;
	if (signal)
		rebase_signal_frame(numbers, frame, base, rule);
	return true;
}

/* The details. */

struct row {
	struct op_cfi *cfi;
	Dwarf_Frame *frame;
	int pc_column;
	struct op_buffer expression;
};

static void row_release(struct row *row)
{
	op_buffer_release(&row->expression);
}

/* An expression that cannot be translated is left empty, so that its value is lost. */
static bool put_entry(struct row *row, uint8_t column, const Dwarf_Op *ops, size_t count)
{
	op_buffer_truncate(&row->expression, 0);
	const bool known = op_dwarf_expression_translate(ops, count, column != OP_COLUMN_CFA,
							 row->pc_column, &row->expression);
	if (!known)
		op_buffer_truncate(&row->expression, 0);
	op_details_put(&row->cfi->details, column, &row->expression);
	return known;
}

static bool put_saved(struct row *row, uint8_t column, int number)
{
	Dwarf_Op room[3];
	Dwarf_Op *ops;
	size_t count;
	if (dwarf_frame_register(row->frame, number, room, &ops, &count))
		return put_entry(row, column, NULL, 0);
	return !count || put_entry(row, column, ops, count);
}

/* Those that the fields of a rule do not cover. */
static void put_general(struct row *row, bool signal)
{
	const struct op_frame_layout *layout = row->cfi->layout;
	for (uint8_t number = 0; number < layout->general.count; number++)
		if ((signal || layout->general.kept >> number & 1) &&
		    !memchr(layout->dwarf + OP_USER_SP, number, OP_USER_FP2 - OP_USER_SP + 1))
			put_saved(row, number, number);
}

/* For OP_RULE_COMPUTED: the rest. */
static bool put_followed(struct row *row, int return_column)
{
	Dwarf_Op *ops;
	size_t count;
	if (dwarf_frame_cfa(row->frame, &ops, &count) || !put_entry(row, OP_COLUMN_CFA, ops, count))
		return false;
	for (unsigned i = OP_USER_SP; i <= OP_USER_FP2; i++) {
		const int8_t number = row->cfi->layout->dwarf[i];
		if (number != OP_NO_REGISTER && !put_saved(row, (uint8_t)number, number))
			return false;
	}
	return put_saved(row, OP_COLUMN_PC, return_column);
}

bool op_cfi_rule(struct op_cfi *cfi, uint64_t vaddr, struct op_rule *rule, uint64_t *end_vaddr)
{
	OP_AUTO_FREE Dwarf_Frame *frame = NULL;
	if (dwarf_cfi_addrframe(cfi->eh_frame, vaddr, &frame) &&
	    dwarf_cfi_addrframe(debug_frame(cfi), vaddr, &frame))
		return false;
	Dwarf_Addr end;
	bool signal;
	const int return_column = dwarf_frame_info(frame, NULL, &end, &signal);
	OP_LOCAL(row) row = { .cfi = cfi,
			      .frame = frame,
			      .pc_column =
				      cfi->layout->pushed_bytes ? return_column : OP_NO_REGISTER };
	op_buffer_truncate(&cfi->details, 0);
	if (!translate(cfi->layout->dwarf, frame, return_column, signal, rule) ||
	    rule->kind == OP_RULE_TOO_LARGE) {
		*rule = op_rule_of_leaf(0);
		rule->kind = !signal && put_followed(&row, return_column) ? OP_RULE_COMPUTED
									  : OP_RULE_UNUSABLE;
	}
	put_general(&row, signal);
	*end_vaddr = end;
	return true;
}
