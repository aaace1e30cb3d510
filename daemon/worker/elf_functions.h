/* Reads function names from a binary that will be gone by report time. The file may be hostile, so
 * this runs only in a worker. */
#pragma once

#include "libop/names/queries.h"

/* Answers queries with the functions of an ELF file, at their file offsets: those of its symbol
 * tables, and else of a Go program's own table. The file is `contents`, unless that is empty. */
OP_MUST_CHECK struct op_error *op_read_elf_functions(int fd, struct op_cursor contents,
						     struct op_queries *queries);
