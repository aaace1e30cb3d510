#include "libop/engine/address_space.h"

void op_space_release(struct op_space *space)
{
	OP_VEC_EACH(mapping, &space->mappings)
		op_mapped_file_free(mapping->code);
	op_vec_release(&space->mappings);
}

struct op_error *op_space_map(struct op_space *space, struct op_mapping mapping)
{
	if (mapping.start >= mapping.end)
		return NULL;
	OP_TRY(op_vec_reserve(&space->mappings, 2));
	struct op_mapping *const items = space->mappings.items;
	const size_t first = op_space_position(space, mapping.start);
	size_t last = first;
	while (last < space->mappings.count && items[last].start < mapping.end)
		last++;

	struct op_mapping pieces[3];
	size_t count = 0;
	if (first < last && items[first].start < mapping.start) {
		pieces[count] = items[first];
		pieces[count++].end = mapping.start;
	}
	pieces[count++] = mapping;
	if (first < last && items[last - 1].end > mapping.end) {
		struct op_mapping rest = items[last - 1];
		rest.offset += mapping.end - rest.start;
		rest.start = mapping.end;
		pieces[count++] = rest;
	}

	for (size_t i = 0; i < count; i++)
		op_mapped_file_hold(pieces[i].code);
	for (size_t i = first; i < last; i++)
		op_mapped_file_free(items[i].code);
	op_vec_splice(&space->mappings, first, last - first, count);
	memcpy(items + first, pieces, count * sizeof *pieces);
	return NULL;
}

struct op_error *op_space_copy(struct op_space *into, const struct op_space *from)
{
	if (from->mappings.count)
		OP_TRY(op_vec_reserve(&into->mappings, from->mappings.count));
	OP_VEC_EACH(mapping, &from->mappings) {
		op_mapped_file_hold(mapping->code);
		into->mappings.items[into->mappings.count++] = *mapping;
	}
	return NULL;
}
