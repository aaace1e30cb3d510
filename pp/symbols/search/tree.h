/* Searches a directory tree for the files of an image. The first search lists the names, and only a
 * search by identity reads the files' headers (see file_index.h). Unreadable files and directories
 * are left out. */
#pragma once

#include "libop/model/image.h"

struct op_tree;

OP_MUST_CHECK struct op_error *op_tree_new(const char *directory, struct op_tree **out);
void op_tree_free(struct op_tree *tree);

const char *op_tree_directory(const struct op_tree *tree);

/* Both of these add paths of files that are worth opening: the caller must still check them. Their
 * order does not depend on that in which a file system lists names. */

/* Those named like the image or its debug file. */
OP_MUST_CHECK struct op_error *op_tree_by_name(struct op_tree *tree, const struct op_image *image,
					       struct op_strings *paths);

/* Those with its build-id or, if it has none, its amount of code; debug files come last. */
OP_MUST_CHECK struct op_error *
op_tree_by_identity(struct op_tree *tree, const struct op_image *image, struct op_strings *paths);
