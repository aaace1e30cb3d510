/* One ELF file that may describe an image, mapped into memory. It holds no descriptor unless it had
 * to be unpacked, so a report may have thousands open. */
#pragma once

#include <gelf.h>
#include <sys/stat.h>

#include "libop/elf/identify.h"

struct op_section {
	const char *name;
	Elf_Scn *handle; /* NULL for a segment that stands in for missing section headers */
	GElf_Shdr header;
	bool placed;    /* it is code, and we know where in the image: */
	uint64_t vaddr; /* in the binary's addresses, which need not be this file's */
};

struct op_elf_file {
	char *path;
	struct stat status;
	int memory_fd; /* the unpacked bytes, or -1 */
	Elf *elf;

	struct op_image image; /* identity (at first without the content hash), machine, segments */
	struct op_elf_traits traits;
	OP_VEC(struct op_section) sections; /* by section number */
	const struct op_section *symtab;    /* each NULL if absent or empty */
	const struct op_section *dynsym;
	bool has_dwarf;
	const char *debuglink; /* or NULL */
	uint32_t debuglink_crc;

	uint64_t shift; /* added to this file's addresses, it gives the binary's */
};

/* Opens only a regular file, so it neither waits on a FIFO nor wakes a device. An error's cause is
 * a phrase that does not repeat the path. */
OP_MUST_CHECK struct op_error *op_elf_file_open(const char *path, struct op_elf_file **out);

/* The same for a copy of bytes in memory. */
OP_MUST_CHECK struct op_error *op_elf_file_from_bytes(const char *name, const uint8_t *bytes,
						      size_t size, struct op_elf_file **out);
void op_elf_file_free(struct op_elf_file *file);
OP_DEFINE_SCOPED(op_elf_file)

/* A new descriptor for the same bytes, or -1 if the path now leads elsewhere. */
int op_elf_file_reopen(const struct op_elf_file *file);

/* Adds the content hash to the identity, if this is a file that has one. */
void op_elf_file_hash(struct op_elf_file *file);

/* The checksum by which a debuglink knows its file. */
uint32_t op_elf_file_crc(const struct op_elf_file *file);

const struct op_section *op_elf_file_section(const struct op_elf_file *file, const char *name);

/* NULL if the file does not hold them. */
const uint8_t *op_elf_file_bytes(const struct op_elf_file *file, const struct op_section *section);

/* The placed section that holds one of the binary's addresses, or NULL. */
const struct op_section *op_elf_file_code_at(const struct op_elf_file *file, uint64_t vaddr);

/* A symbol table, read by position. */
struct op_elf_symbols {
	Elf_Data *entries;
	Elf_Data *big_indices;
	const char *names;
	size_t name_bytes;
	size_t count; /* 0 if the table is absent or damaged */
};

struct op_elf_symbol {
	const char *name;
	GElf_Sym entry;
	uint32_t section;
};

struct op_elf_symbols op_elf_file_symbols(const struct op_elf_file *file,
					  const struct op_section *table);
bool op_elf_symbols_get(const struct op_elf_symbols *symbols, size_t position,
			struct op_elf_symbol *out);

/* Where a function's symbol points in this file's own addresses, without the bit for Thumb. */
static inline uint64_t op_elf_function_vaddr(const struct op_elf_file *file,
					     const struct op_elf_symbol *symbol)
{
	const uint16_t machine = file->image.elf_machine;
	return symbol->entry.st_value & ~(uint64_t)(machine == EM_ARM || machine == EM_MIPS);
}
