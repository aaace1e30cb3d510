#include "libop/names/generations.h"

enum {
	LAST_GENERATION = (1 << (64 - OP_JIT_ADDRESS_BITS)) - 2, /* clear of OP_OFFSET_OTHER */
	MOST_PLACED = 32768
};

void op_generations_release(struct op_generations *generations)
{
	op_vec_release(&generations->placed);
}

struct op_error *op_generations_place(struct op_generations *generations, uint64_t start,
				      uint64_t size, uint64_t name_hash, uint32_t *generation)
{
	if (generations->placed.count == MOST_PLACED) {
		const uint64_t highest = generations->placed.items[MOST_PLACED - 1].offset;
		generations->forgotten = (uint32_t)(highest >> OP_JIT_ADDRESS_BITS);
		generations->placed.count = 0;
	}
	OP_TRY(op_vec_reserve(&generations->placed, 1));
	struct op_placed_code *const placed = generations->placed.items;
	const size_t count = generations->placed.count;
	for (*generation = generations->forgotten + 1; *generation <= LAST_GENERATION;
	     ++*generation) {
		const struct op_placed_code code = { op_generation_start(*generation) + start, size,
						     name_hash };
		const size_t next = OP_COUNT_LEADING(
			at, count, placed[at].offset + placed[at].size <= code.offset);
		if (next == count || placed[next].offset >= code.offset + size) {
			op_vec_splice(&generations->placed, next, 0, 1);
			placed[next] = code;
			return NULL;
		}
		if (!memcmp(&placed[next], &code, sizeof code))
			return NULL;
	}
	*generation = 0;
	return NULL;
}
