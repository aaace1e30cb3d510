#include "libop/unwind/cfi.h"

#include <dwarf.h>
#include <gelf.h>

enum {
	PLT_OPERATIONS = 9
};

/* The first of that name, or NULL. */
static Elf_Scn *section_called(Elf *elf, const char *wanted, GElf_Shdr *header)
{
	size_t names;
	for (Elf_Scn *section = NULL;
	     !elf_getshdrstrndx(elf, &names) && (section = elf_nextscn(elf, section));) {
		const char *name = gelf_getshdr(section, header)
					   ? elf_strptr(elf, names, header->sh_name)
					   : NULL;
		if (name && !strcmp(name, wanted))
			return section;
	}
	return NULL;
}

/* libdw misses an index that comes after the tables, as gold's does, and then reads them all for
 * any address. If they have no name it goes by the program header, which leads to the index. */
static Dwarf_CFI *open_eh_frame(Elf *elf)
{
	GElf_Shdr header;
	Elf_Scn *index = section_called(elf, ".eh_frame_hdr", &header);
	Elf_Scn *tables = section_called(elf, ".eh_frame", &header);
	if (index && tables && elf_ndxscn(index) > elf_ndxscn(tables)) {
		header.sh_name = 0;
		gelf_update_shdr(tables, &header);
	}
	return dwarf_getcfi_elf(elf);
}

struct op_cfi op_cfi_open(Elf *elf, const struct op_frame_layout *layout)
{
	return (struct op_cfi){ elf, layout->dwarf, open_eh_frame(elf), false, NULL };
}

void op_cfi_release(struct op_cfi *cfi)
{
	dwarf_cfi_end(cfi->eh_frame);
	dwarf_end(cfi->dwarf);
}

/* Opening the debug information reads all of it, so that waits until it is known to be of use. */
static Dwarf_CFI *debug_frame(struct op_cfi *cfi)
{
	GElf_Shdr header;
	if (!cfi->tried_debug_frame && section_called(cfi->elf, ".debug_frame", &header))
		cfi->dwarf = dwarf_begin_elf(cfi->elf, DWARF_C_READ, NULL);
	cfi->tried_debug_frame = true;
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

bool op_cfi_rule(struct op_cfi *cfi, uint64_t vaddr, struct op_rule *rule, uint64_t *end_vaddr)
{
	OP_AUTO_FREE Dwarf_Frame *frame = NULL;
	if (dwarf_cfi_addrframe(cfi->eh_frame, vaddr, &frame) &&
	    dwarf_cfi_addrframe(debug_frame(cfi), vaddr, &frame))
		return false;
	Dwarf_Addr end;
	bool signal;
	const int return_column = dwarf_frame_info(frame, NULL, &end, &signal);
	if (!translate(cfi->numbers, frame, return_column, signal, rule))
		*rule = (struct op_rule){ .kind = OP_RULE_UNUSABLE };
	*end_vaddr = end;
	return true;
}
