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
	uint64_t base; /* where the file starts in `fd`, which is then an archive */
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

typedef OP_VEC(struct op_elf_part) op_elf_parts;

/* All the headers of one file. Set `input`, and call op_elf_read_headers(). */
struct op_elf_headers {
	struct op_elf_input input;
	struct op_elf_header file;
	op_elf_parts segments;
	op_elf_parts sections; /* as far as they are undamaged; none if e_shnum cannot count them */
	uint64_t claimed_sections; /* how many the file says that it has */
};

void op_elf_headers_release(struct op_elf_headers *elf);
OP_MUST_CHECK struct op_error *op_elf_read_headers(struct op_elf_headers *elf);

/* The file header alone. */
OP_MUST_CHECK struct op_error *op_elf_read_header(const struct op_elf_input *input,
						  struct op_elf_header *out);

/* A program runs whatever its notes and sections say, so damage to them is not a failure. A system
 * call's failure is: carrying on would give the same file a second identity. */
OP_MUST_CHECK struct op_error *op_elf_ignore_damage(struct op_error *err);
