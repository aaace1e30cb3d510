#include "pp/symbols/elf/unwind_bounds.h"

#include <dwarf.h>

#include "libop/elf/headers.h"
#include "pp/symbols/elf/leb128.h"

enum {
	FORM_BITS = 0x0f, /* of a pointer's encoding; the others say what it is relative to */
	MOST_AUGMENTATION_BYTES = 16,
};

void op_unwind_bounds_release(struct op_unwind_bounds *bounds)
{
	op_ranges_release(&bounds->functions);
}

static uint64_t take_number(struct op_cursor *in, uint8_t encoding, uint8_t word_bytes)
{
	switch (encoding & FORM_BITS) {
	case DW_EH_PE_absptr:
		return op_elf_take_word(in, word_bytes);
	case DW_EH_PE_uleb128:
		return op_cursor_varint(in);
	case DW_EH_PE_sleb128:
		return op_cursor_sleb128(in);
	case DW_EH_PE_udata2:
		return op_cursor_u16(in);
	case DW_EH_PE_sdata2:
		return (uint64_t)(int16_t)op_cursor_u16(in);
	case DW_EH_PE_udata4:
		return op_cursor_u32(in);
	case DW_EH_PE_sdata4:
		return (uint64_t)(int32_t)op_cursor_u32(in);
	case DW_EH_PE_udata8:
	case DW_EH_PE_sdata8:
		return op_cursor_u64(in);
	default:
		op_cursor_fail(in);
		return 0;
	}
}

static struct op_cursor take_entry(struct op_cursor *section)
{
	const uint32_t length = op_cursor_u32(section);
	return op_cursor_split(section, length == UINT32_MAX ? op_cursor_u64(section) : length);
}

/* How the entries under the CIE at an offset write addresses; DW_EH_PE_omit if it is damaged. */
static uint8_t address_encoding(struct op_cursor section, uint64_t offset, uint8_t word_bytes)
{
	op_cursor_take(&section, offset);
	struct op_cursor cie = take_entry(&section);
	const uint32_t id = op_cursor_u32(&cie);
	const uint8_t version = op_cursor_u8(&cie);
	struct op_cursor text = cie;
	text.left = OP_MIN(text.left, MOST_AUGMENTATION_BYTES);
	const char *augmentation = op_cursor_string(&text);
	op_cursor_take(&cie, strlen(augmentation) + 1);
	if (id || text.failed || (*augmentation && *augmentation != 'z'))
		return DW_EH_PE_omit;

	op_cursor_varint(&cie);  /* the alignment of code */
	op_cursor_sleb128(&cie); /* and of data */
	if (version == 1)        /* the register of the return address */
		op_cursor_u8(&cie);
	else
		op_cursor_varint(&cie);
	uint8_t encoding = DW_EH_PE_absptr;
	for (const char *letter = augmentation; *letter; letter++) {
		if (*letter == 'z')
			op_cursor_varint(&cie);
		else if (*letter == 'R')
			encoding = op_cursor_u8(&cie);
		else if (*letter == 'L')
			op_cursor_u8(&cie);
		else if (*letter == 'P')
			take_number(&cie, op_cursor_u8(&cie), word_bytes);
	}
	return cie.failed ? DW_EH_PE_omit : encoding;
}

struct op_error *op_eh_frame_bounds(struct op_cursor section, uint64_t vaddr, uint8_t word_bytes,
				    struct op_ranges *out)
{
	for (struct op_cursor rest = section; rest.left;) {
		struct op_cursor entry = take_entry(&rest);
		if (!entry.left)
			continue;
		const uint64_t offset = (uint64_t)(entry.at - section.at);
		const uint32_t cie_distance = op_cursor_u32(&entry);
		if (!cie_distance)
			continue; /* it is a CIE */
		const uint8_t encoding =
			address_encoding(section, offset - cie_distance, word_bytes);
		const uint8_t base = encoding & (uint8_t)~FORM_BITS;
		uint64_t low = take_number(&entry, encoding, word_bytes);
		const uint64_t size = take_number(&entry, encoding, word_bytes);
		if (base == DW_EH_PE_pcrel)
			low += vaddr + offset + sizeof cie_distance;
		if (word_bytes == 4)
			low = (uint32_t)low;
		if (!entry.failed && low + size > low && (!base || base == DW_EH_PE_pcrel))
			OP_TRY(op_vec_push(out,
					   (struct op_range){ .low = low, .end = low + size }));
	}
	return NULL;
}

/* An entry is two words, and the first is the 31-bit distance from itself to its function. */
static struct op_error *exidx_starts(struct op_cursor section, uint64_t vaddr,
				     struct op_ranges *out)
{
	for (; section.left >= 8; vaddr += 8) {
		const uint32_t word = op_cursor_u32(&section);
		const uint32_t distance = word & 0x40000000 ? word | 0x80000000 : word & 0x7fffffff;
		const uint64_t low = (uint32_t)(vaddr + distance) & ~UINT32_C(1);
		op_cursor_u32(&section);
		OP_TRY(op_vec_push(out, (struct op_range){ .low = low, .end = low }));
	}
	return NULL;
}

static struct op_error *read_tables(const struct op_elf_file *file, struct op_ranges *out)
{
	OP_VEC_EACH(section, &file->sections) {
		const uint8_t *bytes = op_elf_file_bytes(file, section);
		if (!bytes)
			continue;
		const struct op_cursor table =
			op_cursor_over(bytes, section->header.sh_size, file->image.big_endian);
		if (!strcmp(section->name, ".eh_frame"))
			OP_TRY(op_eh_frame_bounds(table, section->header.sh_addr,
						  file->image.word_bytes, out));
		else if (file->image.elf_machine == EM_ARM &&
			 section->header.sh_type == SHT_ARM_EXIDX)
			OP_TRY(exidx_starts(table, section->header.sh_addr, out));
	}
	OP_VEC_EACH(function, out) {
		function->low += file->shift;
		function->end += file->shift;
	}
	return op_ranges_index(out);
}

void op_unwind_bounds_load(struct op_unwind_bounds *bounds, const struct op_elf_file *file)
{
	/* A module's tables are not relocated. */
	if (bounds->loaded || !file || file->traits.type == ET_REL)
		return;
	bounds->loaded = true;
	OP_SCOPED(op_error) err = read_tables(file, &bounds->functions);
	if (err)
		op_ranges_release(&bounds->functions);
}
