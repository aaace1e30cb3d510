/* Writes the files of opannotate --output-dir. Their paths come from a binary's debug information,
 * so they are not trusted. */
#pragma once

#include "libop/base/buffer.h"

/* Writes DIR/PATH, making directories as needed. Nothing outside `dir` is touched: a ".." in the
 * path becomes "__", and no link below `dir` is followed. A file that is there already is replaced
 * only if it holds `mark`, so that a source is never lost to its annotation. */
OP_MUST_CHECK struct op_error *op_output_tree_write(const char *dir, const char *path,
						    const struct op_buffer *contents,
						    const char *mark);
