/* Reads the table of functions that Go's runtime needs for its own tracebacks, and that therefore
 * survives stripping: the "pclntab". It gives each function's name and extent, and the source line
 * and inlined calls at each address.
 *
 * Programs of Go 1.5 and later are read, for any word size and byte order; inlined calls from 1.16.
 * Addresses are the file's own. The file may be hostile, and names and paths point into it. */
#pragma once

#include "libop/model/image.h"

struct op_go_table;

/* Borrows a whole ELF file. Leaves *out NULL if that has no table, which is no error. */
OP_MUST_CHECK struct op_error *op_go_table_open(const uint8_t *bytes, size_t size,
						struct op_go_table **out);
void op_go_table_free(struct op_go_table *table);
OP_DEFINE_SCOPED(op_go_table)

struct op_go_function {
	const char *name;
	uint64_t vaddr;
	uint64_t size; /* without the padding after it */
};

/* Functions are numbered in order of address. False if that one is damaged. */
size_t op_go_table_count(const struct op_go_table *table);
bool op_go_table_function(const struct op_go_table *table, size_t number,
			  struct op_go_function *out);

/* False if no function holds the address. */
bool op_go_table_function_at(const struct op_go_table *table, uint64_t vaddr,
			     struct op_go_function *out);

/* How far the function at an address has lowered the stack pointer there, which holds until
 * *end_vaddr. -1 if Go does not know. */
int32_t op_go_table_frame_bytes(const struct op_go_table *table, uint64_t vaddr,
				struct op_go_function *function, uint64_t *end_vaddr);

struct op_go_frame {
	const char *name;
	const char *file; /* NULL if it is not known */
	uint32_t line;
	uint32_t declaration_line; /* 0 before Go 1.20 */
};

/* Fills in at most `most` frames, the innermost inlined call first, and gives their number. Lowers
 * *end_vaddr to where the answer changes. */
size_t op_go_table_frames(const struct op_go_table *table, uint64_t vaddr,
			  struct op_go_frame *frames, size_t most, uint64_t *end_vaddr);
