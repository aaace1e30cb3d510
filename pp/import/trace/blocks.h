/* The code that trace has run through, split into blocks that each end at a branch, and are each
 * decoded once. It finds and opens each binary when its code is first needed. Blocks and files
 * are referred to by their positions in the tables, and 0 is the unknown one of either kind. */
#pragma once

#include "pp/import/replay/replay.h"
#include "pp/import/trace/block_decoder.h"

struct op_traced_file {
	uint64_t key;                           /* the address of `code` */
	struct op_mapped_file *code;            /* a reference */
	struct op_binary *binary;               /* NULL until its code is needed */
	struct op_block_decoder *block_decoder; /* NULL too if there is no code to trust */
	uint64_t skipped;                       /* branches that could not be followed from here */
	uint64_t contradicted;                  /* times that the trace did what this code cannot */
};

struct op_traced_block {
	struct op_traced_block_key {
		uint64_t offset;
		uint32_t file;
		uint32_t isa : 2;    /* enum op_arm_isa */
		uint32_t limit : 30; /* if not 0, an exception came after this many bytes */
	} key;
	struct op_block_shape shape;
	uint32_t next[2]; /* after an atom, not taken and taken; 0 until it has happened */
};

struct op_blocks {
	struct op_replay *replay; /* identifies binaries */
	struct op_finder *finder;
	OP_TABLE(struct op_traced_file) files;
	OP_TABLE(struct op_traced_block) table;
};

/* `blocks` is all zeroes. */
OP_MUST_CHECK struct op_error *op_blocks_begin(struct op_blocks *blocks, struct op_replay *replay);
void op_blocks_release(struct op_blocks *blocks);

/* `code` may be NULL. `start` is where it is mapped. */
OP_MUST_CHECK struct op_error *op_blocks_file(struct op_blocks *blocks, struct op_mapped_file *code,
					      uint64_t start, uint32_t *file);

/* The slow half of op_blocks_at(). */
OP_MUST_CHECK struct op_error *op_blocks_add(struct op_blocks *blocks,
					     struct op_traced_block_key key, uint32_t *block);

/* Where the code cannot be had, the block has no instructions. */
static inline OP_MUST_CHECK struct op_error *
op_blocks_at(struct op_blocks *blocks, struct op_traced_block_key key, uint32_t *block)
{
	const struct op_traced_block *row = op_table_find(&blocks->table, &key);
	if (!row)
		return op_blocks_add(blocks, key, block);
	*block = op_table_id(&blocks->table, row);
	return NULL;
}

/* The size of the instruction at an offset in, or in the straight code after, a block. */
uint32_t op_blocks_instruction_size(const struct op_blocks *blocks,
				    const struct op_traced_block *block, uint64_t offset);
