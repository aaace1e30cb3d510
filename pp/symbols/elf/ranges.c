#include "pp/symbols/elf/ranges.h"

#include <stdbool.h>

enum {
	DIGIT_BITS = 8,
	DIGITS = 1 << DIGIT_BITS,
};

void op_ranges_release(struct op_ranges *ranges)
{
	op_vec_release(ranges);
}

static void sort_by_digit(const struct op_range *from, struct op_range *to, size_t count,
			  unsigned shift)
{
	size_t next[DIGITS + 1] = { 0 };
	for (size_t i = 0; i < count; i++)
		next[(from[i].low >> shift) % DIGITS + 1]++;
	for (size_t digit = 1; digit < DIGITS; digit++)
		next[digit] += next[digit - 1];
	for (size_t i = 0; i < count; i++)
		to[next[(from[i].low >> shift) % DIGITS]++] = from[i];
}

/* A radix sort, because it is stable, and addresses in one binary differ in only a few digits. */
static struct op_error *sort(struct op_ranges *ranges)
{
	bool sorted = true;
	uint64_t varying = 0;
	for (size_t i = 1; i < ranges->count; i++) {
		sorted &= ranges->items[i - 1].low <= ranges->items[i].low;
		varying |= ranges->items[i - 1].low ^ ranges->items[i].low;
	}
	if (sorted)
		return NULL;

	OP_AUTO_FREE struct op_range *spare = calloc(ranges->count, sizeof *spare);
	if (!spare)
		return op_error_no_memory();
	ranges->capacity = ranges->count;
	for (unsigned shift = 0; shift < 64; shift += DIGIT_BITS) {
		if (!((varying >> shift) % DIGITS))
			continue;
		sort_by_digit(ranges->items, spare, ranges->count, shift);
		OP_SWAP(ranges->items, spare);
	}
	return NULL;
}

/* Of the first `count` ranges, the position plus one of the last that ends after the address. */
static uint32_t last_open_at(const struct op_ranges *ranges, size_t count, uint64_t address)
{
	uint32_t at = (uint32_t)count;
	while (at && ranges->items[at - 1].end <= address)
		at = ranges->items[at - 1].enclosing;
	return at;
}

struct op_error *op_ranges_index(struct op_ranges *ranges)
{
	OP_TRY(sort(ranges));
	for (size_t i = 0; i < ranges->count; i++)
		ranges->items[i].enclosing = last_open_at(ranges, i, ranges->items[i].low);
	return NULL;
}

const struct op_range *op_ranges_find(const struct op_ranges *ranges, uint64_t address,
				      uint64_t *end)
{
	const size_t begun = OP_COUNT_LEADING(at, ranges->count, ranges->items[at].low <= address);
	if (end && begun < ranges->count)
		*end = OP_MIN(*end, ranges->items[begun].low);
	const uint32_t at = last_open_at(ranges, begun, address);
	if (end && at)
		*end = OP_MIN(*end, ranges->items[at - 1].end);
	return at ? &ranges->items[at - 1] : NULL;
}
