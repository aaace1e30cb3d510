/* The finder holds what all searches for binaries share: the places that the user named, and
 * listings of the directories searched so far. A program makes one from its options and passes it
 * to op_binary_open(). Files are chosen by identity, never by name alone, in the order that
 * doc/symbols.md gives. A finder and its binaries are for one thread. */
#pragma once

#include <popt.h>

#include "libop/model/image.h"

/* Where to look besides the usual places. It owns its members; all zeroes is the default. */
struct op_search {
	char *root;               /* --root: the target's file system; NULL for this machine's */
	const char **image_paths; /* each -p, a comma list of directories or files; NULL ends it */
	struct op_strings named;  /* words of the command line that may name a binary */
	struct op_strings archives; /* each archive:DIR */
};

void op_search_release(struct op_search *search);

/* The rows for -p and -R in a program's popt table. */
/* clang-format off */
#define OP_SEARCH_OPTIONS(search)                                                              \
	{ "image-path", 'p', POPT_ARG_ARGV, (void *)&(search)->image_paths, 0,                 \
	  "comma-separated directories to search for binaries and debug files", "DIRS" },      \
	{ "root", 'R', POPT_ARG_STRING, &(search)->root, 0,                                    \
	  "the root file system of the machine that was profiled", "DIR" }
/* clang-format on */

struct op_finder;

/* Borrows the search, which must outlive it. Fails if a root, an archive or a -p is not there.
 * Nothing is searched until an image needs it. */
OP_MUST_CHECK struct op_error *op_finder_new(const struct op_search *search,
					     struct op_finder **out);
void op_finder_free(struct op_finder *finder);
OP_DEFINE_SCOPED(op_finder)

/* Tells the finder of an image that was recorded. If two with different code share a build-id, it
 * takes no debug file for either on that alone. */
OP_MUST_CHECK struct op_error *op_finder_note_image(struct op_finder *finder,
						    const struct op_image *image);

/* Whether the file at `path` is this image or its debug file, so that a binary named on the command
 * line can select samples that were taken under another path. Quick when repeated. An image with
 * no identity is taken to be a named file with the same base name. */
bool op_finder_file_is(struct op_finder *finder, const char *path, const struct op_image *image);

enum op_file_role {
	OP_FILE_CODE,    /* the binary itself, perhaps stripped */
	OP_FILE_SYMBOLS, /* where the names came from */
	OP_FILE_DEBUG,   /* where the DWARF is; asking looks for it */
};
