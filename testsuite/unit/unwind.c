/* The stack walk, on frames that no machine here makes. */
#include "libop/unwind/unwind.h"
#include "libop/engine/mapped_file.h"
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
	struct op_mapped_file code = { 0 };
	struct op_mapping mapping = { CODE, CODE + 0x1000, 0, &code };
	const struct op_space space = { { &mapping, 1, 1 } };
	const struct op_user_stack stack = {
		{ CODE + 0x10, STACK }, &op_arch_aarch64, count * 8, (const uint8_t *)words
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

/* From generated code at 0x2000, whose caller has no table either and was called from the start. */
static struct op_unwinding walk_generated(uint64_t link_register)
{
	static uint64_t chain[16];
	struct op_rule root = { .kind = OP_RULE_OUTERMOST };
	struct op_rule_page page = { .rules = { &root, 1, 1 } };
	struct op_mapped_file code = { 0 };
	struct op_mapping mappings[] = { { CODE, CODE + 0x1000, 0, &code },
					 { CODE + 0x2000, CODE + 0x3000 } };
	const struct op_space space = { { mappings, 2, 2 } };
	const uint64_t record[] = { 0, CODE + 0x804 };
	const struct op_user_stack stack = { { CODE + 0x2010, STACK, STACK, 0, link_register },
					     &op_arch_aarch64,
					     sizeof record,
					     (const uint8_t *)record };
	struct op_unwinding unwinding = { &space, the_page, &page, chain, OP_COUNT_OF(chain) };
	ck_ok(op_unwind(&stack, &unwinding));
	return unwinding;
}

START_TEST(caller_in_the_link_register_is_never_skipped)
{
	struct op_unwinding got = walk_generated(CODE + 0x804);
	ck_assert(got.length == 3 && got.end == OP_STACK_COMPLETE);
	got = walk_generated(CODE + 0x2104);
	ck_assert(got.length == 2 && got.end == OP_STACK_BAD_FRAME);
}
END_TEST

START_TEST(derived_rule_needs_a_return_address_that_follows_a_call)
{
	uint64_t chain[16];
	uint8_t marks[OP_RULE_MARK_BYTES] = { 0 };
	struct op_rule rules[] = { op_rule_of_leaf(8),
				   { .start = 0x800, .kind = OP_RULE_OUTERMOST } };
	rules[0].is_derived = true;
	struct op_rule_page page = { { rules, 2, 2 }, { .bytes = marks, .size = sizeof marks } };
	struct op_mapped_file code = { 0 };
	struct op_mapping mapping = { CODE, CODE + 0x1000, 0, &code };
	const struct op_space space = { { &mapping, 1, 1 } };
	const uint64_t word = CODE + 0x808;
	const struct op_user_stack stack = {
		{ CODE + 0x10, STACK }, &op_arch_x86_64, 8, (const uint8_t *)&word
	};
	struct op_unwinding got = { &space, the_page, &page, chain, OP_COUNT_OF(chain) };
	ck_ok(op_unwind(&stack, &got));
	ck_assert(got.length == 2 && got.end == OP_STACK_BAD_FRAME);
	marks[0x808 / 8] = 1;
	ck_ok(op_unwind(&stack, &got));
	ck_assert(got.length == 3 && got.end == OP_STACK_COMPLETE);
}
END_TEST

/* The frame pointer of RISC-V, for one, points past the record. Only the descriptor says so. */
START_TEST(frame_record_is_where_the_descriptor_says)
{
	const struct op_arch arch = { .word_bytes = 8, .frames.record = { true, false, -16 } };
	uint64_t chain[16];
	struct op_rule root = { .kind = OP_RULE_OUTERMOST };
	struct op_rule_page page = { .rules = { &root, 1, 1 } };
	struct op_mapped_file code = { 0 };
	struct op_mapping mappings[] = { { CODE, CODE + 0x1000, 0, &code },
					 { CODE + 0x2000, CODE + 0x3000 } };
	const struct op_space space = { { mappings, 2, 2 } };
	const uint64_t words[] = { STACK + 40, CODE + 0x2104, 7, 0, CODE + 0x804 };
	const struct op_user_stack stack = {
		{ CODE + 0x2010, STACK, STACK + 16 }, &arch, sizeof words, (const uint8_t *)words
	};
	struct op_unwinding got = { &space, the_page, &page, chain, OP_COUNT_OF(chain) };
	ck_ok(op_unwind(&stack, &got));
	const uint64_t wanted[] = { OP_CHAIN_USER, CODE + 0x2010, CODE + 0x2104, CODE + 0x804 };
	ck_assert(got.length == OP_COUNT_OF(wanted) && got.end == OP_STACK_COMPLETE);
	ck_assert_mem_eq(chain, wanted, sizeof wanted);
}
END_TEST

/* From a 32-bit Arm leaf with no table. The code from 0x400 has frames of 8 bytes. */
static struct op_unwinding walk_arm(uint32_t link_register, const uint32_t words[4])
{
	static uint64_t chain[16];
	struct op_rule rules[] = { op_rule_of_leaf(4),
				   { .start = 0x800, .kind = OP_RULE_OUTERMOST } };
	rules[0].start = 0x400;
	rules[0].cfa_offset = 8;
	struct op_rule_page page = { .rules = { rules, 2, 2 } };
	struct op_mapped_file code = { 0 };
	struct op_mapping mapping = { 0x1000, 0x2000, 0, &code };
	const struct op_space space = { { &mapping, 1, 1 } };
	const struct op_user_stack stack = {
		{ 0x1010, 0x8000, 0, 0, link_register }, &op_arch_arm, 16, (const uint8_t *)words
	};
	struct op_unwinding unwinding = { &space, the_page, &page, chain, OP_COUNT_OF(chain) };
	ck_ok(op_unwind(&stack, &unwinding));
	return unwinding;
}

START_TEST(arm_leaf_with_no_table_invents_no_call)
{
	struct op_unwinding got = walk_arm(0x1405, (uint32_t[4]){ 0, 0x1805 });
	ck_assert(got.length == 4 && got.end == OP_STACK_COMPLETE);
	/* It has pushed the link register, which would pass for its caller's return address. */
	got = walk_arm(0x1405, (uint32_t[4]){ 0, 0x1405, 0, 0x1805 });
	ck_assert(got.length == 3 && got.end == OP_STACK_BAD_FRAME);
	/* It has also made a call. */
	got = walk_arm(0x1009, (uint32_t[4]){ 0, 0x1405, 0, 0x1805 });
	ck_assert(got.length == 2 && got.end == OP_STACK_NO_TABLES);
}
END_TEST

UNIT_TESTS(derived_rule_needs_a_return_address_that_follows_a_call,
	   signed_return_addresses_lose_their_codes, walk_ends_rather_than_search_for_a_caller,
	   caller_in_the_link_register_is_never_skipped, frame_record_is_where_the_descriptor_says,
	   arm_leaf_with_no_table_invents_no_call)
