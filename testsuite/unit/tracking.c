/* Seeded properties of the address space and of ordering, each against a plain model. */
#include <stdio.h>

#include "libop/engine/address_space.h"
#include "libop/engine/order.h"
#include "testsuite/unit/unit.h"

static unsigned below(unsigned *seed, unsigned limit)
{
	return (unsigned)rand_r(seed) % limit;
}

START_TEST(space_agrees_with_an_array_of_addresses)
{
	enum {
		SIZE = 200
	};
	struct {
		const struct op_mapped_file *code;
		uint64_t offset;
	} model[SIZE] = { 0 };
	struct op_mapped_file *codes[3];
	for (size_t i = 0; i < OP_COUNT_OF(codes); i++)
		codes[i] = op_mapped_file_new(OP_IMAGE_FILE, "/a");

	struct op_space space = { 0 };
	unsigned seed = 2;
	for (unsigned step = 0; step < 2000; step++) {
		struct op_mapping mapping = { .start = below(&seed, SIZE - 40),
					      .offset = below(&seed, 1000),
					      .code = codes[below(&seed, 3)] };
		mapping.end = mapping.start + below(&seed, step % 7 ? 6 : 40);
		ck_ok(op_space_map(&space, mapping));
		for (uint64_t at = mapping.start; at < mapping.end; at++) {
			model[at].code = mapping.code;
			model[at].offset = mapping.offset + at - mapping.start;
		}
		for (uint64_t at = 0; at < SIZE; at++) {
			const struct op_mapping *found = op_space_find(&space, at);
			if (found ? found->code != model[at].code ||
					    found->offset + at - found->start != model[at].offset
				  : model[at].code != NULL)
				ck_abort_msg("address %u is wrong at step %u", (unsigned)at, step);
		}
	}
	op_space_release(&space);
	for (size_t i = 0; i < OP_COUNT_OF(codes); i++) {
		ck_assert_uint_eq(codes[i]->references, 1);
		op_mapped_file_free(codes[i]);
	}
}
END_TEST

/* Records are numbered in `tid` as they are pushed; a mapping's path and a sample's chain repeat
 * it. */
struct receiver {
	uint64_t limit_ns;
	struct op_record latest, latest_mapping;
	unsigned count;
};

static bool comes_before(const struct op_record *a, const struct op_record *b)
{
	return a->time_ns < b->time_ns || (a->time_ns == b->time_ns && a->tid < b->tid);
}

static struct op_error *receive(void *argument, const struct op_record *record)
{
	struct receiver *receiver = argument;
	const bool is_mapping = record->kind == OP_RECORD_MAPPING;
	if (record->time_ns > receiver->limit_ns)
		return op_error_new("record %u came early", record->tid);
	if (comes_before(record, is_mapping ? &receiver->latest : &receiver->latest_mapping))
		return op_error_new("record %u came late", record->tid);
	if (record->tid != (is_mapping ? strtoull(record->mapping.path, NULL, 10)
				       : record->sample.chain[record->sample.chain_length - 1]))
		return op_error_new("record %u lost what it points to", record->tid);
	if (comes_before(&receiver->latest, record))
		receiver->latest = *record;
	if (is_mapping)
		receiver->latest_mapping = *record;
	receiver->count++;
	return NULL;
}

START_TEST(no_record_passes_a_mapping_however_rings_interleave)
{
	OP_LOCAL(op_order) order = { 0 };
	struct receiver receiver = { 0 };
	unsigned seed = 3;
	uint32_t pushed = 0;
	for (unsigned round = 0; round < 300; round++) {
		for (unsigned ring = below(&seed, 9); ring--;) {
			uint64_t time_ns = receiver.limit_ns + 1;
			for (unsigned left = below(&seed, 20); left--;) {
				struct op_record record = { .tid = ++pushed,
							    .time_ns = time_ns += below(&seed, 4) };
				const uint64_t chain[] = { pushed, pushed, pushed };
				char path[16];
				(void)snprintf(path, sizeof path, "%u", pushed);
				if (round % 3 && !below(&seed, 5)) {
					record.kind = OP_RECORD_MAPPING;
					record.mapping.path = path;
				} else {
					record.sample.chain = chain;
					record.sample.chain_length = 1 + below(&seed, 3);
				}
				ck_ok(op_order_push(&order, &record));
			}
		}
		receiver.limit_ns += below(&seed, 40);
		ck_ok(op_order_deliver(&order, receiver.limit_ns, receive, &receiver));
	}
	receiver.limit_ns = UINT64_MAX;
	ck_ok(op_order_deliver(&order, UINT64_MAX, receive, &receiver));
	ck_assert_uint_eq(receiver.count, pushed);
	ck_assert_uint_eq(order.records.size, 0);
}
END_TEST

UNIT_TESTS(space_agrees_with_an_array_of_addresses,
	   no_record_passes_a_mapping_however_rings_interleave)
