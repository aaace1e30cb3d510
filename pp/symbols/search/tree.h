/* Searches a directory tree for the files of an image. The first search lists the names, and only a
 * search by identity reads the files' headers (see file_index.h). Unreadable files and directories
 * are left out. */
#pragma once

#include "pp/symbols/search/file_index.h"

/* Set `directory`, which it owns. */
struct op_tree {
	char *directory;
	bool listed;
	struct op_buffer text;
	OP_VEC(struct op_tree_file) files;
	struct op_index_entry *entries; /* one for each file, once they are read */
};

typedef OP_VEC(struct op_tree) op_trees;

void op_tree_release(struct op_tree *tree);

/* These add paths of files that are worth opening: the caller must still check them. Their
 * order does not depend on that in which a file system lists names. */

/* Those named like the image or its debug file. */
OP_MUST_CHECK struct op_error *op_tree_by_name(struct op_tree *tree, const struct op_image *image,
					       struct op_strings *paths);

/* Those with exactly this base name. */
OP_MUST_CHECK struct op_error *op_tree_by_file_name(struct op_tree *tree, const char *name,
						    struct op_strings *paths);

/* Those with its build-id or, if it has none, its amount of code; debug files come last. */
OP_MUST_CHECK struct op_error *
op_tree_by_identity(struct op_tree *tree, const struct op_image *image, struct op_strings *paths);
