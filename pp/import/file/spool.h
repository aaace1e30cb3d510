/* A file in $TMPDIR for trace that cannot be read again where it lies: a pipe's, and what
 * simpleperf has compressed. All zeroes is empty, and has no file. */
#pragma once

#include <stdio.h>

#include "pp/import/file/input.h"

struct op_spool {
	FILE *file; /* which the owner closes */
	uint64_t size;
};

/* Whether the next `size` bytes of the input are compressed. */
OP_MUST_CHECK struct op_error *op_spool_is_compressed(struct op_input *input, uint64_t size,
						      bool *out);

/* Consumes those bytes, or as many as there are, and appends the trace that they hold. */
OP_MUST_CHECK struct op_error *op_spool_add(struct op_spool *spool, struct op_input *input,
					    uint64_t size, bool compressed);

/* Gives the space back, if the file system can. */
void op_spool_forget(const struct op_spool *spool, uint64_t position, uint64_t size);
