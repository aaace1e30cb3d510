/* Reads the file, program and section headers of an ELF file of any class and byte order, from a
 * descriptor or from memory. It serves identify.h.
 *
 * libelf is not used here, because the daemon identifies any user's files, and libelf allocates for
 * as many sections as a file claims. Given a sparse file of 4 KiB that claims 4 million sections,
 * elf_begin() of elfutils 0.188 took 795 MiB; identifying it with this takes under 2 MiB. */
#pragma once

#include "libop/base/cursor.h"
#include "libop/model/image.h"

struct op_elf_input {
	const char *name;
	int fd;               /* or -1, and then: */
	const uint8_t *bytes; /* the whole file */
	size_t size;
};

OP_MUST_CHECK struct op_error *op_elf_read(const struct op_elf_input *input, uint64_t offset,
					   void *out, size_t size);

static inline uint64_t op_elf_take_word(struct op_cursor *cursor, uint8_t word_bytes)
{
	return word_bytes == 8 ? op_cursor_u64(cursor) : op_cursor_u32(cursor);
}

/* Where the program or section headers are. */
struct op_elf_table {
	uint64_t offset;
	uint16_t entry_bytes;
	uint16_t count;
};

struct op_elf_header {
	uint8_t word_bytes;
	bool big_endian;
	uint16_t type;
	uint16_t machine;
	uint32_t flags;
	uint16_t own_bytes;
	struct op_elf_table segments;
	struct op_elf_table sections;
	uint16_t names_section;
};

/* A segment or a section. */
struct op_elf_part {
	uint32_t type;
	uint64_t alignment;
	struct op_segment extent; /* a section's flags are SHF_*, and its two sizes are equal */
};

struct op_elf_parts {
	struct op_elf_part *items;
	size_t count;
	size_t capacity;
};

void op_elf_parts_release(struct op_elf_parts *parts);

OP_MUST_CHECK struct op_error *op_elf_read_header(const struct op_elf_input *input,
						  struct op_elf_header *out);
OP_MUST_CHECK struct op_error *op_elf_read_segments(const struct op_elf_input *input,
						    const struct op_elf_header *header,
						    struct op_elf_parts *out);

/* None of a file with more sections than e_shnum can count. */
OP_MUST_CHECK struct op_error *op_elf_read_sections(const struct op_elf_input *input,
						    const struct op_elf_header *header,
						    struct op_elf_parts *out);
