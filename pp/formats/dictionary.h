/* Numbering names, for the formats that write each name once and then refer to it by number. Start
 * with all zeroes, and check `failed` at the end. */
#pragma once

#include "libop/base/buffer.h"
#include "libop/base/digest.h"
#include "libop/base/table.h"

/* A name's position is its number. */
struct op_dictionary {
	OP_TABLE(struct op_dictionary_entry {
		struct op_digest key;
		struct op_buffer text; /* escaped: printable UTF-8, on one line */
	}) entries;
	bool failed; /* as in a buffer */
};

void op_dictionary_release(struct op_dictionary *dictionary);

/* Adds the name if it is new. NULL is "". */
uint32_t op_dictionary_number(struct op_dictionary *dictionary, const char *name);
