/* An ELF file on the host, opened with libelf: its identity, its sections and its symbol tables. It
 * may be a binary, a separate debug file, a compressed module or a member of a zip archive. After
 * opening one, use placement.h to give its code the addresses of the image.
 *
 * The file is mapped and its descriptor closed, unless it had to be decompressed, so a report can
 * have thousands open. */
#pragma once

#include <gelf.h>
#include <sys/stat.h>

#include "libop/arch/arch.h"
#include "libop/elf/identify.h"
#include "pp/symbols/elf/ranges.h"

struct op_section {
	const char *name;
	Elf_Scn *handle; /* NULL for a segment that stands in for missing section headers */
	GElf_Shdr header;
	bool placed;    /* it is code, and we know where in the image: */
	uint64_t vaddr; /* in the binary's addresses, which need not be this file's */
};

struct op_elf_file {
	char *path;
	char *archive_path; /* if it is "ARCHIVE!/MEMBER", which `status` then describes; else NULL
			     */
	struct stat status;
	int memory_fd; /* the decompressed bytes, or -1 */
	Elf *elf;
	const uint8_t *bytes; /* the whole file */
	size_t size;

	struct op_image image; /* identity (at first without the content hash), machine, segments */
	struct op_elf_traits traits;
	const struct op_arch *arch;
	OP_VEC(struct op_section) sections; /* by section number */
	const struct op_section *symtab;    /* each NULL if absent or empty */
	const struct op_section *dynsym;
	bool has_dwarf;
	const char *debuglink; /* or NULL */
	uint32_t debuglink_crc;

	uint64_t shift;                 /* added to this file's addresses, it gives the binary's */
	struct op_ranges unwind_bounds; /* private: see op_unwind_bounds() */
	bool unwind_bounds_read;
};

/* Opens only a regular file, so it neither waits on a FIFO nor wakes a device. Given `bytes`, it
 * copies those instead, and the path is just a name. An error's cause does not repeat the path. */
OP_MUST_CHECK struct op_error *op_elf_file_open(const char *path, const uint8_t *bytes, size_t size,
						struct op_elf_file **out);
void op_elf_file_free(struct op_elf_file *file);
OP_DEFINE_SCOPED(op_elf_file)

static inline bool op_elf_file_is(const struct op_elf_file *file, const struct stat *status)
{
	return file->status.st_dev == status->st_dev && file->status.st_ino == status->st_ino;
}

/* For a file that libdw opens by itself: whether op_elf_file_open() would refuse it for that. */
bool op_elf_file_has_too_many_sections(const char *path);

/* A new descriptor for the same bytes, or -1 if the path now leads elsewhere. */
int op_elf_file_reopen(const struct op_elf_file *file);

/* Adds the content hash to the identity, if this is a file that has one. */
void op_elf_file_hash(struct op_elf_file *file);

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

/* Adds the extent of each function in .symtab that has a size, by the file's own addresses. The
 * item is the symbol's position in the table. */
OP_MUST_CHECK struct op_error *op_elf_file_functions(const struct op_elf_file *file,
						     struct op_ranges *out);
