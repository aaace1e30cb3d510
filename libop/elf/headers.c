#include "libop/elf/headers.h"

#include <elf.h>

#include "libop/base/file.h"

struct op_error *op_elf_read(const struct op_elf_input *input, uint64_t offset, void *out,
			     size_t size)
{
	if (input->fd >= 0 && offset <= (uint64_t)INT64_MAX - size - input->base)
		return op_file_pread(input->fd, input->name, input->base + offset, out, size);
	if (!input->bytes || offset > input->size || size > input->size - offset)
		return op_error_new("%s is cut short", input->name);
	memcpy(out, input->bytes + offset, size);
	return NULL;
}

struct op_error *op_elf_ignore_damage(struct op_error *err)
{
	if (err && err->errnum)
		return err;
	op_error_free(err);
	return NULL;
}

void op_elf_headers_release(struct op_elf_headers *elf)
{
	op_vec_release(&elf->segments);
	op_vec_release(&elf->sections);
}

struct op_error *op_elf_read_header(const struct op_elf_input *input, struct op_elf_header *out)
{
	uint8_t bytes[sizeof(Elf64_Ehdr)] = { 0 };
	OP_SCOPED(op_error) err = op_elf_read(input, 0, bytes, sizeof bytes);
	if (err && err->errnum)
		return OP_MOVE(err);
	if (err || memcmp(bytes, ELFMAG, SELFMAG) != 0 ||
	    (bytes[EI_CLASS] != ELFCLASS32 && bytes[EI_CLASS] != ELFCLASS64) ||
	    (bytes[EI_DATA] != ELFDATA2LSB && bytes[EI_DATA] != ELFDATA2MSB))
		return op_error_new("%s is not an ELF file", input->name);

	struct op_elf_header header = { .word_bytes = bytes[EI_CLASS] == ELFCLASS64 ? 8 : 4,
					.big_endian = bytes[EI_DATA] == ELFDATA2MSB };
	struct op_cursor cursor =
		op_cursor_over(bytes + EI_NIDENT, sizeof bytes - EI_NIDENT, header.big_endian);
	header.type = op_cursor_u16(&cursor);
	header.machine = op_cursor_u16(&cursor);
	op_cursor_take(&cursor, sizeof(Elf32_Word) + header.word_bytes); /* version, entry */
	header.segments.offset = op_elf_take_word(&cursor, header.word_bytes);
	header.sections.offset = op_elf_take_word(&cursor, header.word_bytes);
	header.flags = op_cursor_u32(&cursor);
	header.own_bytes = op_cursor_u16(&cursor);
	header.segments.entry_bytes = op_cursor_u16(&cursor);
	header.segments.count = op_cursor_u16(&cursor);
	header.sections.entry_bytes = op_cursor_u16(&cursor);
	header.sections.count = op_cursor_u16(&cursor);
	header.names_section = op_cursor_u16(&cursor);
	*out = header;
	return NULL;
}

static struct op_elf_part take_segment(struct op_cursor *cursor, uint8_t word_bytes)
{
	struct op_elf_part part = { .type = op_cursor_u32(cursor) };
	if (word_bytes == 8)
		part.extent.flags = op_cursor_u32(cursor);
	part.extent.file_offset = op_elf_take_word(cursor, word_bytes);
	part.extent.vaddr = op_elf_take_word(cursor, word_bytes);
	op_cursor_take(cursor, word_bytes); /* physical address */
	part.extent.file_size = op_elf_take_word(cursor, word_bytes);
	part.extent.memory_size = op_elf_take_word(cursor, word_bytes);
	if (word_bytes == 4)
		part.extent.flags = op_cursor_u32(cursor);
	part.alignment = op_elf_take_word(cursor, word_bytes);
	return part;
}

static struct op_elf_part take_section(struct op_cursor *cursor, uint8_t word_bytes)
{
	op_cursor_take(cursor, sizeof(Elf32_Word)); /* name */
	struct op_elf_part part = { .type = op_cursor_u32(cursor) };
	part.extent.flags = (uint32_t)op_elf_take_word(cursor, word_bytes);
	part.extent.vaddr = op_elf_take_word(cursor, word_bytes);
	part.extent.file_offset = op_elf_take_word(cursor, word_bytes);
	part.extent.file_size = part.extent.memory_size = op_elf_take_word(cursor, word_bytes);
	op_cursor_take(cursor, 2 * sizeof(Elf32_Word)); /* link, info */
	part.alignment = op_elf_take_word(cursor, word_bytes);
	return part;
}

static struct op_error *read_table(const struct op_elf_headers *elf, struct op_elf_table table,
				   size_t entry_bytes,
				   struct op_elf_part (*take)(struct op_cursor *, uint8_t),
				   op_elf_parts *out)
{
	if (table.count && table.entry_bytes != entry_bytes)
		return op_error_new("%s has a damaged ELF header", elf->input.name);

	uint8_t bytes[4096];
	for (size_t done = 0; done < table.count;) {
		const size_t batch = OP_MIN(table.count - done, sizeof bytes / entry_bytes);
		OP_TRY(op_elf_read(&elf->input, table.offset + done * entry_bytes, bytes,
				   batch * entry_bytes));
		for (size_t i = 0; i < batch; i++, done++) {
			struct op_cursor entry = op_cursor_over(bytes + i * entry_bytes,
								entry_bytes, elf->file.big_endian);
			OP_TRY(op_vec_push(out, take(&entry, elf->file.word_bytes)));
		}
	}
	return NULL;
}

struct op_error *op_elf_read_headers(struct op_elf_headers *elf)
{
	OP_TRY(op_elf_read_header(&elf->input, &elf->file));
	const bool wide = elf->file.word_bytes == 8;

	const uint16_t bytes = wide ? sizeof(Elf64_Shdr) : sizeof(Elf32_Shdr);
	const struct op_elf_table table = elf->file.sections;
	elf->claimed_sections = table.count;
	if (table.count) {
		OP_TRY(op_elf_ignore_damage(
			read_table(elf, table, bytes, take_section, &elf->sections)));
	} else if (table.offset) {
		/* A count that is too large for e_shnum is stored as the size of section 0. */
		const struct op_elf_table first = { table.offset, bytes, 1 };
		OP_TRY(op_elf_ignore_damage(
			read_table(elf, first, bytes, take_section, &elf->sections)));
		if (elf->sections.count)
			elf->claimed_sections =
				elf->sections.items[--elf->sections.count].extent.file_size;
	}
	return read_table(elf, elf->file.segments, wide ? sizeof(Elf64_Phdr) : sizeof(Elf32_Phdr),
			  take_segment, &elf->segments);
}
