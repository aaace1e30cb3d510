/* Computes the identity of an ELF file (its build-id, and digests of its layout and code), and
 * lists its segments. The recorder stores the identity with each image, and the report tools
 * compute it again to check that a file is the build that ran. */
#pragma once

#include "libop/elf/zip.h"
#include "libop/model/image.h"

/* Fills in an image's identity, machine and segments, and leaves the rest alone. Reads with
 * pread() only, in bounded memory, so the file may be hostile or shrinking.
 *
 * The layout is a digest of the offset, address and size of each executable segment.
 * The content hash is of the code alone if there is a build-id, and of all that is read-only if
 * there is none or the file is an output of BOLT: see content.h. Go's linker puts
 * bytes that strip rewrites in read-only segments, so there Go's own build-id is hashed with the
 * code. */
OP_MUST_CHECK struct op_error *op_elf_identify(int fd, const char *name, struct op_image *image);

/* The same for what a process has mapped from that offset, which may be a member of a zip archive.
 * If it is not, *member is all zeroes. */
OP_MUST_CHECK struct op_error *op_elf_identify_mapped(int fd, const char *name, uint64_t offset,
						      struct op_image *image,
						      struct op_zip_member *member);

/* The same for a file in memory. */
OP_MUST_CHECK struct op_error *op_elf_identify_bytes(const void *bytes, size_t size,
						     const char *name, struct op_image *image);

struct op_elf_traits {
	uint16_t type;  /* ET_* */
	uint32_t flags; /* e_flags */
	uint64_t claimed_sections;
	bool bolted; /* an output of BOLT, whose build-id does not tell it from the others */
	bool has_go_build_id;
	bool debug_only; /* its sections of code have no bytes in the file */
};

/* op_elf_identify() without the content hash: a few small reads, however large the file. */
OP_MUST_CHECK struct op_error *op_elf_identify_headers(int fd, const char *name,
						       struct op_image *image,
						       struct op_elf_traits *traits);

/* The hash of all that is read-only, by which sessions of format 1 know a Go program. */
OP_MUST_CHECK struct op_error *op_elf_digest_whole(const void *bytes, size_t size,
						   struct op_digest *out);

/* Fails unless the file still has this build-id and layout. It hashes nothing. `base` is
 * where it starts in an archive, or 0. */
OP_MUST_CHECK struct op_error *op_elf_check_unchanged(int fd, uint64_t base, const char *name,
						      const struct op_identity *identity);

/* Takes the GNU build-id from bare notes in this machine's byte order, as sysfs gives those of the
 * kernel and its modules. False if there is none. */
bool op_elf_notes_build_id(const void *notes, size_t size, struct op_identity *identity);
