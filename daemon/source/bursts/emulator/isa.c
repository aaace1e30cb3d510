#include "daemon/source/bursts/emulator/isa.h"

const cs_insn *op_reader_decode(struct op_reader *reader, cs_arch arch, cs_mode mode,
				const uint8_t *bytes, size_t size, uint64_t address)
{
	if (!reader->handle) {
		if (cs_open(arch, mode, &reader->handle))
			return NULL;
		cs_option(reader->handle, CS_OPT_DETAIL, CS_OPT_ON);
		reader->instruction = cs_malloc(reader->handle);
	}
	return reader->instruction && cs_disasm_iter(reader->handle, &bytes, &size, &address,
						     reader->instruction)
		       ? reader->instruction
		       : NULL;
}

void op_reader_release(struct op_reader *reader)
{
	if (reader->instruction)
		cs_free(reader->instruction, 1);
	if (reader->handle)
		cs_close(&reader->handle);
	*reader = (struct op_reader){ 0 };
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
