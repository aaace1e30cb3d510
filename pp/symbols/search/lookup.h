/* The search for the files of one image, with a record of what was tried. Up to three files are
 * kept, for code, symbols and DWARF. op_lookup_search() goes through the locations in order.c,
 * which offers each path to op_lookup_try(). It stops when the caller's needs are met, and resumes
 * if more is needed later. */
#pragma once

#include "libop/base/table.h"
#include "pp/symbols/elf/file.h"
#include "pp/symbols/search/debuginfod.h"
#include "pp/symbols/search/finder.h"
#include "pp/symbols/search/tree.h"

struct op_named_file {
	char *path;
	struct op_elf_file *file; /* NULL if it is not an ELF file */
};

/* A build-id among the images of the session. */
struct op_seen_build {
	struct op_digest key; /* of the build-id */
	struct op_digest content;
	uint32_t contents; /* 2 if images with different code have it */
};

struct op_finder {
	const struct op_search *search;
	char *root; /* without a final slash, so "" for this machine */
	OP_VEC(struct op_named_file) named;
	op_trees trees;        /* each -p, then each archive */
	op_trees system_trees; /* the --root, or else this machine's modules */
	OP_TABLE(struct op_seen_build) builds;
	struct op_debuginfod debuginfod;
};

bool op_finder_build_id_is_shared(const struct op_finder *finder, const struct op_image *image);

enum op_attempt_result {
	OP_ATTEMPT_USED,
	OP_ATTEMPT_SPARE, /* it matches, but adds nothing to a file that is used */
	OP_ATTEMPT_ABSENT,
	OP_ATTEMPT_UNREADABLE, /* not a regular file, no permission, not ELF, damaged */
	OP_ATTEMPT_MISMATCH,   /* another build */
	OP_ATTEMPT_UNCHECKED,  /* there is no identity to check it against */
};

struct op_attempt {
	char *location;
	char *reason; /* a phrase, such as "another build: its build-id is 12ab" */
	enum op_attempt_result result;
};

enum op_need {
	OP_NEED_CODE = 1 << OP_FILE_CODE,
	OP_NEED_SYMBOLS = 1 << OP_FILE_SYMBOLS, /* a full table, not just the exports */
	OP_NEED_DEBUG = 1 << OP_FILE_DEBUG,
};

/* Why a path is tried, from the weakest reason to the strongest. */
enum op_path_origin {
	OP_PATH_GUESSED,  /* another build there is no surprise */
	OP_PATH_LIKELY,   /* another build there is worth a warning */
	OP_PATH_RECORDED, /* where the image was while it ran */
	OP_PATH_NAMED,    /* the user says that this is the image */
};

struct op_lookup {
	struct op_finder *finder;
	struct op_image image; /* a borrowed copy, never released */
	bool supplement;       /* for a dwz file, which has a build-id but no code */

	OP_VEC(struct op_elf_file *) files;
	struct op_elf_file *roles[3]; /* by enum op_file_role */
	struct op_image from_files;   /* segments and kernel symbols that the image came without */
	uint64_t kernel_vaddr;        /* of the kernel's offset 0 */
	bool build_id_is_shared;      /* a file or an image with other code has it too */
	bool frozen; /* callers hold addresses and symbols, so they must not change */

	OP_VEC(struct op_attempt) attempts;
	unsigned needs; /* of the search in progress */
	uint32_t locations_done;
	char *kallsyms;  /* the location that gave kernel symbols, or NULL */
	char *rejection; /* a warning about the most notable file that was another build */
	bool rejected_has_symbols;
	bool replaced; /* another build is at the path where it ran */
	char *doubt;   /* a warning about a file that is used unchecked */
};

void op_lookup_release(struct op_lookup *lookup);

/* Goes through the locations not yet tried until the needs (enum op_need) are met. Unless
 * `thorough`, it leaves out the network and large trees that the user did not point at. */
OP_MUST_CHECK struct op_error *op_lookup_search(struct op_lookup *lookup, unsigned needs,
						bool thorough);

/* Checks the debug files again, and drops those that a file found later contradicts. */
OP_MUST_CHECK struct op_error *op_lookup_recheck_debug_files(struct op_lookup *lookup);

/* Those of the needs that are not met. */
unsigned op_lookup_lacks(const struct op_lookup *lookup, unsigned needs);

/* Whichever holds the segments that ran: the recorded image, or `from_files`. */
const struct op_image *op_lookup_layout(const struct op_lookup *lookup);

/* Checks one file, uses it if it is right and adds something, and then follows its debuglink. */
OP_MUST_CHECK OP_PRINTF(3) struct op_error *op_lookup_try(struct op_lookup *lookup,
							  enum op_path_origin origin,
							  const char *path_format, ...);

/* Uses the copy that the session holds. */
OP_MUST_CHECK struct op_error *op_lookup_take_contents(struct op_lookup *lookup);

OP_MUST_CHECK struct op_error *op_lookup_note(struct op_lookup *lookup, const char *location,
					      enum op_attempt_result result, const char *reason);

/* Records a location as absent or unreadable, according to the error, and frees the error. */
OP_MUST_CHECK struct op_error *op_lookup_note_error(struct op_lookup *lookup, const char *location,
						    struct op_error *err);

/* kallsyms.c: names a kernel that has no symbols from the copy of /proc/kallsyms in a folder of
 * perf's cache. */
OP_MUST_CHECK struct op_error *op_lookup_try_kallsyms(struct op_lookup *lookup, const char *folder);

/* layout.c: whether the file could have been mapped as the image was. Any file passes once the
 * segments are known, or if it has no true offsets to give. */
bool op_lookup_fits_mapping(const struct op_lookup *lookup, const struct op_elf_file *file);

/* layout.c: takes the segments from a file that is about to be used, if they are still wanted. */
OP_MUST_CHECK struct op_error *op_lookup_learn_layout(struct op_lookup *lookup,
						      struct op_elf_file *file);
