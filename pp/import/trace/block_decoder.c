#include "pp/import/trace/block_decoder.h"

#include <opencsd/c_api/opencsd_c_api.h>

enum {
	HEADER_ADDRESS_AND_CONTEXT = 0x85, /* plus 1 for Thumb */
	HEADER_TWO_TAKEN = 0xdb,
	CONTEXT_AARCH64 = 0x10,
	CONTEXT_NOT_SECURE = 0x20,
};

struct op_block_decoder {
	struct op_binary *binary;
	dcd_tree_handle_t tree;
	uint64_t start;
	unsigned answers;
	struct op_block_shape shape;
};

/* The library reads four bytes even for a Thumb instruction of two, which may be the last. */
static uint32_t read_code(const void *context, const ocsd_vaddr_t vaddr,
			  const ocsd_mem_space_acc_t space, const uint32_t wanted, uint8_t *out)
{
	(void)space;
	const struct op_block_decoder *block_decoder = context;
	size_t size = 0;
	const uint8_t *code = op_binary_code(block_decoder->binary, vaddr, &size);
	if (!code || size < 2)
		return 0;
	const uint32_t given = (uint32_t)OP_MIN(wanted, size + 2);
	memset(out, 0, given);
	memcpy(out, code, OP_MIN(given, size));
	return given;
}

static enum op_block_end end_of(const ocsd_generic_trace_elem *range)
{
	switch (range->last_i_type) {
	case OCSD_INSTR_OTHER:
		return OP_END_NO_CODE;
	case OCSD_INSTR_BR:
		return OP_END_DIRECT;
	case OCSD_INSTR_BR_INDIRECT:
		return range->last_i_subtype == OCSD_S_INSTR_V8_ERET ? OP_END_EXCEPTION_RETURN
								     : OP_END_INDIRECT;
	case OCSD_INSTR_WFI_WFE:
		return OP_END_WAIT;
	default:
		return OP_END_BARRIER;
	}
}

/* The first answer is the block, and the second starts at its target. */
static ocsd_datapath_resp_t take_answer(const void *context, const ocsd_trc_index_t index,
					const uint8_t trace_id,
					const ocsd_generic_trace_elem *element)
{
	(void)index;
	(void)trace_id;
	struct op_block_decoder *block_decoder = (struct op_block_decoder *)context;
	const bool is_range = element->elem_type == OCSD_GEN_TRC_ELEM_INSTR_RANGE;
	if (!is_range && element->elem_type != OCSD_GEN_TRC_ELEM_ADDR_NACC)
		return OCSD_RESP_CONT;
	if (!block_decoder->answers && is_range) {
		const uint32_t size = (uint32_t)(element->en_addr - element->st_addr);
		block_decoder->shape = (struct op_block_shape){
			.size = size,
			.last = size - element->last_instr_sz,
			.instructions = element->num_instr_range,
			.end = (uint8_t)end_of(element),
			.links = element->last_i_subtype == OCSD_S_INSTR_BR_LINK,
			/* A Thumb branch may owe its condition to an earlier instruction. */
			.always = !element->last_instr_cond && element->isa != ocsd_isa_thumb2,
			.to_thumb = element->isa == ocsd_isa_thumb2,
		};
	} else if (block_decoder->answers == 1 && block_decoder->shape.end == OP_END_DIRECT) {
		block_decoder->shape.jump =
			(int32_t)(uint32_t)(element->st_addr - block_decoder->start);
		if (is_range)
			block_decoder->shape.to_thumb = element->isa == ocsd_isa_thumb2;
	}
	block_decoder->answers++;
	return OCSD_RESP_CONT;
}

/* OpenCSD 1.3 never frees the 32 bytes in which it keeps this callback. These two exist only under
 * LeakSanitizer, which would otherwise fail every run. */
__attribute__((weak)) void op_leaks_allow(void) __asm__("__lsan_disable");
__attribute__((weak)) void op_leaks_forbid(void) __asm__("__lsan_enable");

static ocsd_err_t ask_for_answers(struct op_block_decoder *block_decoder)
{
	if (op_leaks_allow)
		op_leaks_allow();
	const ocsd_err_t status =
		ocsd_dt_set_gen_elem_outfn(block_decoder->tree, take_answer, block_decoder);
	if (op_leaks_forbid)
		op_leaks_forbid();
	return status;
}

struct op_error *op_block_decoder_new(struct op_binary *binary, struct op_block_decoder **out)
{
	/* An ETMv4.4 that does not speculate, and gives WFI and WFE an atom. */
	static const ocsd_etmv4_cfg unit = { .reg_idr0 = 0x28000ea1,
					     .reg_idr1 = 0x4100f440,
					     .reg_idr2 = 0x80001088,
					     .reg_traceidr = 1,
					     .arch_ver = ARCH_AA64,
					     .core_prof = profile_CortexA };
	OP_SCOPED(op_block_decoder) block_decoder = calloc(1, sizeof *block_decoder);
	if (!block_decoder || !(block_decoder->tree = ocsd_create_dcd_tree(OCSD_TRC_SRC_SINGLE, 0)))
		return op_error_no_memory();
	block_decoder->binary = binary;
	unsigned char trace_id = 0;
	if (ocsd_dt_create_decoder(block_decoder->tree, OCSD_BUILTIN_DCD_ETMV4I,
				   OCSD_CREATE_FLG_FULL_DECODER, &unit, &trace_id) ||
	    ask_for_answers(block_decoder) ||
	    ocsd_dt_add_callback_mem_acc(block_decoder->tree, 0, UINT64_MAX, OCSD_MEM_SPACE_ANY,
					 read_code, block_decoder))
		return op_error_new("OpenCSD %s cannot make a decoder", ocsd_get_version_str());
	*out = OP_MOVE(block_decoder);
	return NULL;
}

void op_block_decoder_free(struct op_block_decoder *block_decoder)
{
	if (block_decoder && block_decoder->tree)
		ocsd_destroy_dcd_tree(block_decoder->tree);
	free(block_decoder);
}

struct op_block_shape op_block_decode(struct op_block_decoder *block_decoder, uint64_t vaddr,
				      enum op_arm_isa isa)
{
	const bool thumb = isa == OP_ARM_THUMB;
	if (vaddr % (thumb ? 2 : 4))
		return (struct op_block_shape){ 0 };

	/* A-sync and trace info, and then the question. */
	uint8_t trace[32] = { [11] = 0x80, 0x01, 0x01, 0x00 };
	uint32_t size = 15;
	trace[size++] = (uint8_t)(HEADER_ADDRESS_AND_CONTEXT + thumb);
	trace[size++] = vaddr >> (thumb ? 1 : 2) & 0x7f;
	trace[size++] = (uint8_t)(thumb ? vaddr >> 8 : vaddr >> 9 & 0x7f);
	for (unsigned shift = 16; shift < 64; shift += 8)
		trace[size++] = (uint8_t)(vaddr >> shift);
	trace[size++] = CONTEXT_NOT_SECURE | (isa == OP_ARM_A64 ? CONTEXT_AARCH64 : 0);
	trace[size++] = HEADER_TWO_TAKEN;

	block_decoder->start = vaddr;
	block_decoder->answers = 0;
	block_decoder->shape = (struct op_block_shape){ 0 };
	uint32_t used = 0;
	ocsd_dt_process_data(block_decoder->tree, OCSD_OP_RESET, 0, 0, NULL, NULL);
	ocsd_dt_process_data(block_decoder->tree, OCSD_OP_DATA, 0, size, trace, &used);
	return block_decoder->answers > 1 || block_decoder->shape.end != OP_END_DIRECT
		       ? block_decoder->shape
		       : (struct op_block_shape){ 0 };
}
