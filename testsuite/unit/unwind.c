/* The stack walk, on frames that no machine here makes. */
#include "libop/engine/unwind.h"
#include "testsuite/unit/unit.h"

#define CODE UINT64_C(0x5500000000)
#define STACK UINT64_C(0x7fffff0000)

static struct op_error *the_page(void *argument, const struct op_mapping *mapping, uint64_t offset,
				 const struct op_rule_page **page)
{
	*page = argument;
	return NULL;
}

/* arm64 code whose functions each push a frame record, and whose start is at 0x800. */
static struct op_unwinding walk(const uint64_t *words, uint32_t count, int32_t frame_bytes)
{
	static uint64_t chain[16];
	struct op_rule rules[] = { op_rule_of_leaf(8),
				   { .start = 0x800, .kind = OP_RULE_OUTERMOST } };
	rules[0].cfa_offset = frame_bytes;
	struct op_rule_page page = { .rules = { rules, 2, 2 } };
	struct op_code code = { 0 };
	struct op_mapping mapping = { CODE, CODE + 0x1000, 0, &code };
	const struct op_space space = { { &mapping, 1, 1 } };
	const struct op_user_stack stack = {
		{ CODE + 0x10, STACK }, OP_ISA_ARM64, count * 8, (const uint8_t *)words
	};
	struct op_unwinding unwinding = { &space, the_page, &page, chain, OP_COUNT_OF(chain) };
	ck_ok(op_unwind(&stack, &unwinding));
	return unwinding;
}

START_TEST(signed_return_addresses_lose_their_codes)
{
	const uint64_t words[] = { 0, UINT64_C(0x003a7e8000000000) | (CODE + 0x104), 0,
				   UINT64_C(0x0051000000000000) | (CODE + 0x804) };
	const struct op_unwinding got = walk(words, 4, 16);
	const uint64_t chain[] = { OP_CHAIN_USER, CODE + 0x10, CODE + 0x104, CODE + 0x804 };
	ck_assert_uint_eq(got.length, OP_COUNT_OF(chain));
	ck_assert_mem_eq(got.chain, chain, sizeof chain);
	ck_assert_int_eq(got.end, OP_STACK_COMPLETE);
}
END_TEST

START_TEST(walk_ends_rather_than_search_for_a_caller)
{
	const uint64_t words[] = { CODE + 0x104, 0x1234, CODE + 0x104, CODE + 0x804 };
	struct op_unwinding got = walk(words, 4, 16);
	ck_assert(got.length == 2 && got.end == OP_STACK_BAD_FRAME);
	got = walk(words, 4, 64);
	ck_assert(got.length == 2 && got.end == OP_STACK_COPY_EXHAUSTED);
}
END_TEST

UNIT_TESTS(signed_return_addresses_lose_their_codes, walk_ends_rather_than_search_for_a_caller)
