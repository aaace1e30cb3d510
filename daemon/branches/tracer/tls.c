#include "daemon/branches/tracer/tls.h"

#include <sys/syscall.h>

#include "daemon/branches/tracer/status.h"

enum {
	WORD_BYTES = sizeof(uintptr_t),
	SEARCHED_BYTES = 2048,
	SEARCHED_WORDS = SEARCHED_BYTES / WORD_BYTES,
};

/* As much as the mapping has from `address` on; the rest of `out` is left alone. */
static bool read_words(const struct op_maps *maps, uintptr_t address, uintptr_t *out, size_t count)
{
	const struct op_region *region = op_maps_region(maps, address);
	return region && (region->access & OP_PAGE_WRITE) &&
	       op_thread_memory_read(maps->tid, address, out,
				     (size_t)OP_MIN(count * WORD_BYTES, region->end - address));
}

#ifdef __x86_64__

/* The block begins the descriptor, and its first and third words hold its own address. */
static uint64_t search(const struct op_maps *maps, uintptr_t list)
{
	const struct op_region *region = op_maps_region(maps, list);
	if (!region)
		return 0;
	const size_t count = OP_MIN(list - region->start, SEARCHED_BYTES) / WORD_BYTES;
	const uintptr_t start = list - count * WORD_BYTES;
	uintptr_t words[SEARCHED_WORDS] = { 0 };
	if (!read_words(maps, start, words, count))
		return 0;
	for (size_t end = count; end >= 3; end--) {
		const uintptr_t address = start + (end - 3) * WORD_BYTES;
		if (words[end - 3] == address && words[end - 1] == address)
			return address;
	}
	return 0;
}

#else

enum {
	BLOCK_BYTES = 2 * WORD_BYTES,
	MOST_ALIGNMENT = 4096,
	MOST_MODULES = 1 << 16,
};

/* The block's first word leads to the dynamic thread vector, whose entries are of two words. Entry
 * -1 is its length, and entry 1 the first module's variables, which follow the block. */
static bool is_control_block(const struct op_maps *maps, uintptr_t address, uintptr_t vector)
{
	uintptr_t words[6] = { 0 };
	if (vector % WORD_BYTES ||
	    !read_words(maps, vector - BLOCK_BYTES, words, OP_COUNT_OF(words)))
		return false;
	const uintptr_t distance = words[4] - address;
	return words[0] && words[0] <= MOST_MODULES && distance >= BLOCK_BYTES &&
	       distance <= MOST_ALIGNMENT && !(distance & (distance - 1));
}

/* The block follows the descriptor. */
static uint64_t search(const struct op_maps *maps, uintptr_t list)
{
	uintptr_t words[SEARCHED_WORDS] = { 0 };
	if (!read_words(maps, list, words, SEARCHED_WORDS))
		return 0;
	for (size_t i = 0; i < SEARCHED_WORDS; i++) {
		const uintptr_t address = list + i * WORD_BYTES;
		if (address % BLOCK_BYTES == 0 && is_control_block(maps, address, words[i]))
			return address;
	}
	return 0;
}

#endif

uint64_t op_thread_pointer_find(const struct op_maps *maps)
{
	uintptr_t list = 0;
	size_t size = 0;
	if (syscall(SYS_get_robust_list, maps->tid, &list, &size) || !list || list % WORD_BYTES)
		return 0;
	return search(maps, list);
}
