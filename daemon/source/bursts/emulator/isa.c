#include "daemon/source/bursts/emulator/isa.h"

const cs_insn *op_disassemble(struct op_disassembler *disassembler, cs_arch arch, cs_mode mode,
			      const uint8_t *bytes, size_t size, uint64_t address)
{
	if (!disassembler->handle) {
		if (cs_open(arch, mode, &disassembler->handle))
			return NULL;
		cs_option(disassembler->handle, CS_OPT_DETAIL, CS_OPT_ON);
		disassembler->instruction = cs_malloc(disassembler->handle);
	}
	cs_insn *out = disassembler->instruction;
	return out && cs_disasm_iter(disassembler->handle, &bytes, &size, &address, out) ? out
											 : NULL;
}

void op_disassembler_release(struct op_disassembler *disassembler)
{
	if (disassembler->instruction)
		cs_free(disassembler->instruction, 1);
	if (disassembler->handle)
		cs_close(&disassembler->handle);
	*disassembler = (struct op_disassembler){ 0 };
}

static uint64_t scaled_index(const struct op_access *access, uint64_t index)
{
	switch (access->index_form) {
	case OP_INDEX_ADDED:
		return index << access->shift;
	case OP_INDEX_SUBTRACTED:
		return -index << access->shift;
	case OP_INDEX_UNSIGNED_32:
		return (uint64_t)(uint32_t)index << access->shift;
	case OP_INDEX_SIGNED_32:
		return (uint64_t)(int32_t)index << access->shift;
	case OP_INDEX_LSR_32:
		return (uint32_t)index >> access->shift;
	case OP_INDEX_ASR_32:
		return (uint64_t)((int32_t)index >> access->shift);
	default:
		return 0;
	}
}

uint64_t op_access_address(const struct op_access *access, uint64_t base, uint64_t index,
			   size_t word_bytes)
{
	const uint64_t address = base + scaled_index(access, index) + (uint64_t)access->offset;
	return word_bytes == 4 ? (uint32_t)address : address;
}
