#include "pp/symbols/elf/unwind_bounds.h"

#include <dwarf.h>
#include <elfutils/libdw.h>

#include "libop/elf/headers.h"
#include "libop/unwind/exidx.h"

enum {
	FORM_BITS = 0x0f, /* of a pointer's encoding; the others say what it is relative to */
	EXIDX_ENTRY_BYTES = 8,
};

/* The LEB128 forms are left out, since no linker can relocate them. */
static uint64_t take_number(struct op_cursor *in, uint8_t encoding, uint8_t word_bytes)
{
	switch (encoding & FORM_BITS) {
	case DW_EH_PE_absptr:
		return op_elf_take_word(in, word_bytes);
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

/* An .eh_frame section, as dwarf_next_cfi() takes it. */
struct eh_frame {
	unsigned char ident[EI_NIDENT];
	Elf_Data data;
	const struct op_image *image;
};

/* How the FDEs of the CIE at an offset write addresses; DW_EH_PE_omit if it is damaged. */
static uint8_t address_encoding(struct eh_frame *table, Dwarf_Off offset)
{
	Dwarf_CFI_Entry entry;
	Dwarf_Off next = 0;
	if (offset >= table->data.d_size ||
	    dwarf_next_cfi(table->ident, &table->data, true, offset, &next, &entry) ||
	    !dwarf_cfi_cie_p(&entry) || (*entry.cie.augmentation && *entry.cie.augmentation != 'z'))
		return DW_EH_PE_omit;
	struct op_cursor data =
		op_cursor_over(entry.cie.augmentation_data, entry.cie.augmentation_data_size,
			       table->image->big_endian);
	uint8_t encoding = DW_EH_PE_absptr;
	for (const char *letter = entry.cie.augmentation; *letter; letter++) {
		if (*letter == 'R')
			encoding = op_cursor_u8(&data);
		else if (*letter == 'L')
			op_cursor_u8(&data);
		else if (*letter == 'P')
			take_number(&data, op_cursor_u8(&data), table->image->word_bytes);
	}
	return data.failed ? DW_EH_PE_omit : encoding;
}

struct op_error *op_eh_frame_bounds(const uint8_t *bytes, size_t size, uint64_t vaddr,
				    const struct op_image *image, struct op_ranges *out)
{
	struct eh_frame table = {
		.ident = { [EI_CLASS] = image->word_bytes == 8 ? ELFCLASS64 : ELFCLASS32,
			   [EI_DATA] = image->big_endian ? ELFDATA2MSB : ELFDATA2LSB },
		.data = { .d_buf = (void *)bytes, .d_size = size },
		.image = image,
	};
	for (Dwarf_Off at = 0, next = 0; at < size; at = next) {
		Dwarf_CFI_Entry entry;
		const int status =
			dwarf_next_cfi(table.ident, &table.data, true, at, &next, &entry);
		if (status > 0) /* a terminator, which more entries may follow */
			next = at + sizeof(uint32_t);
		if (next <= at)
			break;
		if (status || dwarf_cfi_cie_p(&entry) || entry.fde.end < entry.fde.start)
			continue;
		const uint8_t encoding = address_encoding(&table, entry.fde.CIE_pointer);
		const uint8_t base = encoding & (uint8_t)~FORM_BITS;
		struct op_cursor fde =
			op_cursor_over(entry.fde.start, (size_t)(entry.fde.end - entry.fde.start),
				       image->big_endian);
		uint64_t low = take_number(&fde, encoding, image->word_bytes);
		const uint64_t length = take_number(&fde, encoding, image->word_bytes);
		if (base == DW_EH_PE_pcrel)
			low += vaddr + (uint64_t)(entry.fde.start - bytes);
		if (image->word_bytes == 4)
			low = (uint32_t)low;
		if (!fde.failed && low + length > low && (!base || base == DW_EH_PE_pcrel))
			OP_TRY(op_vec_push(out,
					   (struct op_range){ .low = low, .end = low + length }));
	}
	return NULL;
}

static struct op_error *exidx_starts(struct op_cursor index, uint64_t vaddr, struct op_ranges *out)
{
	const struct op_exidx exidx = { .index = index, .index_vaddr = (uint32_t)vaddr };
	for (size_t i = 0; i < exidx.index.left / EXIDX_ENTRY_BYTES; i++) {
		const uint64_t low = op_exidx_function(&exidx, i) & ~UINT32_C(1);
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
		const size_t size = section->header.sh_size;
		const uint64_t vaddr = section->header.sh_addr;
		if (!strcmp(section->name, ".eh_frame"))
			OP_TRY(op_eh_frame_bounds(bytes, size, vaddr, &file->image, out));
		else if (file->arch->frames.has_exidx && section->header.sh_type == SHT_ARM_EXIDX)
			OP_TRY(exidx_starts(op_cursor_over(bytes, size, file->image.big_endian),
					    vaddr, out));
	}
	OP_VEC_EACH(function, out) {
		function->low += file->shift;
		function->end += file->shift;
	}
	return op_ranges_index(out);
}

const struct op_ranges *op_unwind_bounds(struct op_elf_file *file)
{
	static const struct op_ranges none;
	if (!file || file->traits.type == ET_REL) /* a module's tables are not relocated */
		return &none;
	if (!file->unwind_bounds_read) {
		file->unwind_bounds.count = 0;
		OP_SCOPED(op_error) err = read_tables(file, &file->unwind_bounds);
		file->unwind_bounds_read = !err;
	}
	return file->unwind_bounds_read ? &file->unwind_bounds : &none;
}
