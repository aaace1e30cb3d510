/* Decides whether a file is the build that was recorded, or its debug file, by build-id, digest of
 * the code and debuglink. It also gives the phrase that tells the user why not. */
#pragma once

#include "pp/symbols/elf/file.h"

/* Whether two build-ids, or their absence, agree. perf pads a short one to 20 bytes with zeroes,
 * and cuts a long one. */
bool op_match_build_id(const struct op_identity *recorded, const struct op_identity *file);

/* The lengths that the build-id may really have, longest first. Returns how many there are. */
#define OP_BUILD_ID_LENGTHS 3
size_t op_match_build_id_lengths(const struct op_identity *recorded,
				 uint8_t lengths[OP_BUILD_ID_LENGTHS]);

/* What an image's files are usually called. It borrows from the image. */
struct op_file_stem {
	const char *text;
	size_t length;
	enum op_image_kind kind;
};

struct op_file_stem op_match_stem(const struct op_image *image);

/* A hint for where to look first and what to warn about; never a reason to use a file. */
bool op_match_name(const struct op_file_stem *stem, const char *base_name);

enum op_match {
	OP_MATCH_SAME,
	OP_MATCH_DIFFERENT,
	OP_MATCH_OTHER_CODE,  /* different, though it has the build-id */
	OP_MATCH_NO_IDENTITY, /* the image has none */
	OP_MATCH_ANY_BOLT,    /* the build-id is right, but all of BOLT's outputs share it */
	OP_MATCH_NO_LINK,     /* a debug file, and there is no debuglink to check it by */
};

/* `code` is a file already known to be the image, or NULL. Unless the answer is OP_MATCH_SAME, a
 * phrase that explains it is appended to `reason`. */
enum op_match op_match_file(const struct op_image *image, const struct op_elf_file *code,
			    struct op_elf_file *file, struct op_buffer *reason);

/* The same, going only by the checksum in the debuglink of `code`. */
enum op_match op_match_debuglink(const struct op_elf_file *code, const struct op_elf_file *file,
				 struct op_buffer *reason);

/* A separate debug file holds no code to compare, and its build-id may be another build's too. True
 * if the build-id is not enough here, so that the checksum in the debuglink must decide. Both files
 * have been placed. */
bool op_debug_file_is_suspect(struct op_elf_file *code, const struct op_elf_file *debug);
