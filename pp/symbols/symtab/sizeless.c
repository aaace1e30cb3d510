#include "pp/symbols/symtab/sizeless.h"

enum {
	MOST_LOOKAHEAD = 256 /* instructions */
};

void op_sizeless_release(struct op_sizeless *sizeless)
{
	op_decoder_free(sizeless->decoder);
}

/* A walk through the bytes from a symbol up to the most that could be its own. */
struct walk {
	struct op_decoder *decoder;
	struct op_code_bytes code;
	const struct op_ranges *kinds;
	enum op_code_kind usual_kind;
	uint64_t end_vaddr;
};

static struct op_instruction decode(const struct walk *walk, uint64_t vaddr)
{
	const struct op_range *mapped = op_ranges_find(walk->kinds, vaddr, NULL);
	return op_decoder_decode(walk->decoder, &walk->code, vaddr,
				 mapped ? (enum op_code_kind)mapped->item : walk->usual_kind);
}

/* A jump forwards is a tail call, unless the code there branches back to what was jumped over, as
 * a loop with its test at the bottom does. */
static bool comes_back(const struct walk *walk, const struct op_instruction *jump)
{
	uint64_t vaddr = jump->target;
	for (unsigned i = 0; i < MOST_LOOKAHEAD && vaddr < walk->end_vaddr; i++) {
		const struct op_instruction at = decode(walk, vaddr);
		if (at.flow == OP_FLOW_JUMP && at.direct && at.conditional &&
		    at.target > jump->vaddr && at.target < jump->target)
			return true;
		if (!op_instruction_goes_on(&at))
			break;
		vaddr = op_instruction_end(&at);
	}
	return false;
}

/* Goes on until control cannot, and no branch so far leads further. Returns where that is.
 * *beyond_vaddr is the furthest conditional branch that leads past the end of the walk. */
static uint64_t follow(struct walk *walk, uint64_t *beyond_vaddr)
{
	uint64_t vaddr = walk->code.vaddr;
	uint64_t reach_vaddr = *beyond_vaddr < walk->end_vaddr ? *beyond_vaddr : 0;
	bool after_call = false;
	while (vaddr < walk->end_vaddr) {
		const struct op_instruction at = decode(walk, vaddr);
		/* Padding after a call means that it does not return. */
		if (reach_vaddr < vaddr &&
		    (at.flow == OP_FLOW_DATA || (after_call && at.flow == OP_FLOW_NOP)))
			break;
		vaddr = op_instruction_end(&at);
		after_call = at.flow == OP_FLOW_CALL;

		/* A call of the next instruction only reads its address, or awaits relocation. */
		const bool forwards = at.direct && at.target > vaddr;
		if (forwards && at.flow == OP_FLOW_CALL)
			walk->end_vaddr = OP_MIN(walk->end_vaddr, at.target);
		else if (forwards && at.target >= walk->end_vaddr)
			*beyond_vaddr = OP_MAX(*beyond_vaddr, at.conditional ? at.target : 0);
		else if (forwards && (at.conditional || comes_back(walk, &at)))
			reach_vaddr = OP_MAX(reach_vaddr, at.target);

		if (!op_instruction_goes_on(&at) && reach_vaddr < vaddr) {
			if (at.delayed && vaddr < walk->end_vaddr)
				vaddr += decode(walk, vaddr).size;
			break;
		}
	}
	return OP_MIN(vaddr, walk->end_vaddr);
}

uint64_t op_sizeless_measure(struct op_sizeless *sizeless, const struct op_symbol *symbol,
			     const struct op_ranges *kinds)
{
	struct op_elf_file *file = sizeless->code;
	const struct op_section *section = file ? op_elf_file_code_at(file, symbol->vaddr) : NULL;
	const uint8_t *bytes = section ? op_elf_file_bytes(file, section) : NULL;
	if (!bytes)
		return 0;
	uint64_t end =
		OP_MIN(symbol->vaddr + symbol->size, section->vaddr + section->header.sh_size);
	if (op_ranges_find(op_unwind_bounds(file), symbol->vaddr, &end))
		return end - symbol->vaddr;

	if (!sizeless->decoder_sought)
		op_error_free(op_decoder_new(sizeless->target, &sizeless->decoder));
	sizeless->decoder_sought = true;
	if (!sizeless->decoder)
		return 0;
	struct walk walk = { .decoder = sizeless->decoder,
			     .code = { .bytes = bytes + (symbol->vaddr - section->vaddr),
				       .size = (size_t)(end - symbol->vaddr),
				       .vaddr = symbol->vaddr },
			     .kinds = kinds,
			     .usual_kind = symbol->thumb ? OP_CODE_THUMB : OP_CODE_NATIVE,
			     .end_vaddr = end };
	/* A label in the middle of a function inherits the branches of what runs into it. */
	if (sizeless->end_vaddr != symbol->vaddr)
		sizeless->reach_vaddr = 0;
	sizeless->end_vaddr = follow(&walk, &sizeless->reach_vaddr);
	return sizeless->end_vaddr - symbol->vaddr;
}
