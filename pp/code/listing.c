#include "pp/code/listing.h"

void op_listing_release(struct op_listing *listing)
{
	op_vec_release(&listing->instructions);
}

/* SH has no mapping symbols, but its loads reach only forwards, so a literal is known for one
 * before the listing gets there. `marks` has an entry for each byte. */
static void mark_literal(const struct op_code_bytes *code, const struct op_instruction *load,
			 bool *marks)
{
	for (uint64_t at = load->target - code->vaddr, i = 0; i < load->literal_bytes; i++)
		if (at + i < code->size)
			marks[at + i] = true;
}

struct op_error *op_listing_decode(struct op_decoder *decoder, struct op_code_view view,
				   uint64_t vaddr, uint64_t size, struct op_listing *listing)
{
	struct op_code_bytes *code = &listing->code;
	size_t available = 0;
	listing->arch = op_decoder_arch(decoder);
	listing->view = view;
	listing->instructions.count = 0;
	code->vaddr = vaddr;
	code->bytes = view.bytes(view.binary, vaddr, &available);
	code->size = code->bytes ? (size_t)OP_MIN(size, available) : 0;
	OP_AUTO_FREE bool *literal = calloc(code->size + 1, sizeof *literal);
	if (!literal)
		return op_error_no_memory();

	enum op_code_kind kind = OP_CODE_NATIVE;
	struct op_code_bytes of_kind = { .bytes = code->bytes, .vaddr = code->vaddr };
	for (size_t at = 0; at < code->size;) {
		if (at >= of_kind.size) {
			uint64_t end = 0;
			if (view.kind)
				kind = view.kind(view.binary, vaddr + at, &end);
			end -= vaddr;
			of_kind.size = end > at && end < code->size ? (size_t)end : code->size;
		}
		struct op_code_bytes within = of_kind;
		if (literal[at] && at + 2 < within.size && !literal[at + 2])
			within.size = at + 2;
		const struct op_instruction instruction = op_decoder_decode(
			decoder, &within, code->vaddr + at, literal[at] ? OP_CODE_DATA : kind);
		mark_literal(code, &instruction, literal);
		OP_TRY(op_vec_push(&listing->instructions, instruction));
		at += instruction.size;
	}
	return NULL;
}

const struct op_instruction *op_listing_holding(const struct op_listing *listing, uint64_t vaddr)
{
	const struct op_instruction *const items = listing->instructions.items;
	const size_t before =
		OP_COUNT_LEADING(at, listing->instructions.count, items[at].vaddr <= vaddr);
	return before && vaddr - items[before - 1].vaddr < items[before - 1].size
		       ? &items[before - 1]
		       : NULL;
}

const struct op_instruction *op_listing_at(const struct op_listing *listing, uint64_t vaddr)
{
	const struct op_instruction *instruction = op_listing_holding(listing, vaddr);
	return instruction && instruction->vaddr == vaddr && instruction->flow != OP_FLOW_DATA
		       ? instruction
		       : NULL;
}
