/* An image is one build of some code that samples can land in, with all that was known about it
 * while recording. A sample's address is stored as an image and an offset in it.
 *
 * An image owns its members, and all zeroes is an empty one. The numbers of the enumerators are
 * stored on disk. */
#pragma once

#include "libop/base/buffer.h"
#include "libop/base/text.h"
#include "libop/model/identity.h"

/* The kind says what an offset in the image means. */
enum op_image_kind {
	OP_IMAGE_UNKNOWN = 0, /* "[unknown]", "/no-vmlinux": no addresses, the offset is 0 */
	OP_IMAGE_FILE = 1,    /* from the start of the file */
	OP_IMAGE_KERNEL = 2,  /* from the anchor symbol, _text or _stext */
	OP_IMAGE_MODULE = 3,  /* from the module's base; anchors place its sections */
	OP_IMAGE_VDSO = 4,    /* from the start of `contents` */
	OP_IMAGE_ANON = 5,    /* one process's generated code: see op_image_address() */
};

/* No real offset. An image's rare offsets are folded into it when a budget is reached, and reports
 * show it as "[other]". */
#define OP_OFFSET_OTHER UINT64_MAX

#define OP_NAME_UNKNOWN "[unknown]"
#define OP_NAME_OTHER "[other]" /* of kind UNKNOWN: rare images and applications, folded */
#define OP_NAME_KALLSYMS "/proc/kallsyms"
#define OP_NAME_NO_VMLINUX "/no-vmlinux"

/* A PT_LOAD of the file that ran. A split debug file has other offsets. */
struct op_segment {
	uint64_t file_offset;
	uint64_t file_size;
	uint64_t vaddr;
	uint64_t memory_size;
	uint32_t flags; /* PF_X and the like */
};

/* A named place: the kernel's anchor symbol (offset 0), or a section of a module. */
struct op_anchor {
	char *name;
	uint64_t offset;
};

/* A symbol that is saved in the session because it would be gone by report time: one of the kernel,
 * of generated code, or of a deleted file. */
struct op_saved_symbol {
	uint64_t offset;
	uint64_t size;
	char *name;
	uint64_t displacement; /* in generated code, the offset less the address that it ran at */
};

/* One executable mapping of a file, as a perf.data file recorded it. */
struct op_image_mapping {
	uint64_t file_offset;
	uint64_t start;  /* the run-time address */
	uint64_t length; /* 0 if there is no mapping */
};

struct op_image {
	enum op_image_kind kind;
	struct op_identity identity;
	struct op_strings paths; /* where it was seen, at least one; the first is its name */

	uint16_t elf_machine; /* EM_*, or 0 when not known */
	uint8_t word_bytes;   /* 4, 8, or 0 when not known */
	bool big_endian;
	OP_VEC(struct op_segment) segments;
	OP_VEC(struct op_anchor) anchors;
	struct op_image_mapping mapping; /* evidence of the layout, where there are no segments */

	OP_VEC(struct op_saved_symbol) symbols; /* by offset; no two share one */
	struct op_buffer contents;              /* the ELF file itself, for the vDSO */

	uint32_t tgid;                 /* anonymous images: the process, */
	uint64_t low_vaddr, end_vaddr; /* and the bounds of its sampled mappings */
};

void op_image_release(struct op_image *image);

/* Equal for copies of one build, which share a sample file. An image whose identity is not known
 * goes by its first path. */
struct op_digest op_build_key(const struct op_image *image);

/* Equal for the same image of a session. A file that ran from two paths is two images. */
struct op_digest op_image_key(const struct op_image *image);

/* Adds what `from` knows and `into` does not: paths (up to a few), symbols, contents, bounds.
 * They have one key, or `into` is empty, which makes this a copy. */
OP_MUST_CHECK struct op_error *op_image_absorb(struct op_image *into, const struct op_image *from);

/* Copies the name. A symbol already at that offset stays. Quickest in ascending order. */
OP_MUST_CHECK struct op_error *op_image_add_symbol(struct op_image *image, uint64_t offset,
						   uint64_t size, const char *name);

/* The same for generated code that ran at `address`. One address may hold several functions in
 * turn, so whoever names them gives each a range of offsets that no other has. */
OP_MUST_CHECK struct op_error *op_image_add_moved_symbol(struct op_image *image, uint64_t offset,
							 uint64_t address, uint64_t size,
							 const char *name);

OP_MUST_CHECK struct op_error *op_image_add_anchor(struct op_image *image, const char *name,
						   uint64_t offset);

/* The saved symbol that holds the offset, or NULL. */
const struct op_saved_symbol *op_image_symbol_at(const struct op_image *image, uint64_t offset);

/* The run-time address of an offset in generated code. Outside any saved symbol, and in any other
 * kind of image, that is the offset itself. */
uint64_t op_image_address(const struct op_image *image, uint64_t offset);

/* The link-time address of a file offset. False if no segment holds it. */
bool op_image_vaddr(const struct op_image *image, uint64_t file_offset, uint64_t *vaddr);
