#include "libop/base/vec.h"

#include <stdint.h>

struct op_error *op_vec_grow(void *items_pointer, size_t *capacity, size_t count, size_t more,
			     size_t item_bytes)
{
	const size_t most = SIZE_MAX / 2 / item_bytes;
	if (count > most || more > most - count)
		return op_error_no_memory();

	size_t wanted = OP_MAX(count + more, *capacity + *capacity / 2);
	wanted = OP_MAX(wanted, 4);
	void *items;
	memcpy(&items, items_pointer, sizeof items);
	items = realloc(items, wanted * item_bytes);
	if (!items)
		return op_error_no_memory();
	memcpy(items_pointer, &items, sizeof items);
	*capacity = wanted;
	return NULL;
}

void op_vec_shift(void *items, size_t *count, size_t item_bytes, size_t at, size_t removed,
		  size_t added)
{
	const size_t tail = *count - at - removed;
	char *const bytes = items;
	if (tail && removed != added)
		memmove(bytes + (at + added) * item_bytes, bytes + (at + removed) * item_bytes,
			tail * item_bytes);
	*count = *count - removed + added;
}
