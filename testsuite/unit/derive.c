/* Rules derived from small pieces of code, each with one of the traps that real code has.
 * testsuite/stacks/derived.test checks whole libraries. */
#include "libop/unwind/derive/derive.h"
#include "testsuite/unit/unit.h"

#define NO_RULE (-1)

static bool no_stubs(const void *argument, uint64_t vaddr)
{
	return false;
}

/* Each halfword of Thumb code comes with the size of the frame before it, or NO_RULE. */
struct halfword {
	uint16_t bits;
	int32_t frame_bytes;
};

static void expect_frames(const struct halfword *code, size_t count)
{
	uint8_t bytes[128];
	for (size_t i = 0; i < count; i++) {
		bytes[2 * i] = (uint8_t)code[i].bits;
		bytes[2 * i + 1] = (uint8_t)(code[i].bits >> 8);
	}
	OP_LOCAL(op_deriver) deriver = {
		.map = { &op_arch_arm, op_cursor_over(bytes, 2 * count, false), 0x1000, no_stubs }
	};
	for (size_t i = 0; i < count; i++) {
		uint64_t end;
		const struct op_rule rule = op_derive_rule(&deriver, 0x1000 + 2 * i, false, &end);
		const int32_t got = rule.kind == OP_RULE_FRAME ? rule.cfa_offset : NO_RULE;
		ck_assert_msg(got == code[i].frame_bytes, "halfword %zu has a frame of %d", i, got);
	}
}

#define EXPECT_FRAMES(...)                                            \
	do {                                                          \
		static const struct halfword all[] = { __VA_ARGS__ }; \
		expect_frames(all, OP_COUNT_OF(all));                 \
	} while (0)

START_TEST(frame_grows_in_a_prologue_and_shrinks_in_an_epilogue)
{
	EXPECT_FRAMES({ 0xb510, 0 },  /* push {r4, lr} */
		      { 0x4604, 8 },  /* mov r4, r0 */
		      { 0xb084, 8 },  /* sub sp, #16 */
		      { 0x4788, 24 }, /* blx r1 */
		      { 0xb004, 24 }, /* add sp, #16 */
		      { 0xbd10, 8 }); /* pop {r4, pc} */
}
END_TEST

START_TEST(call_that_never_returns_leads_into_neither_data_nor_the_next_function)
{
	EXPECT_FRAMES({ 0xb508, 0 }, /* push {r3, lr} */
		      { 0x4901, 8 }, /* ldr r1, the word below */
		      { 0x2000, 8 }, /* movs r0, #0 */
		      { 0x4788, 8 }, /* blx r1 */
		      { 0xb084, NO_RULE }, { 0xb084, NO_RULE });
	EXPECT_FRAMES({ 0xb508, 0 },  /* push {r3, lr} */
		      { 0x4788, 8 },  /* blx r1 */
		      { 0x2001, 0 },  /* movs r0, #1 */
		      { 0x4770, 0 }); /* bx lr */
}
END_TEST

START_TEST(conditional_epilogue_leaves_the_frame_to_the_code_after_it)
{
	EXPECT_FRAMES({ 0xb510, 0 },       /* push {r4, lr} */
		      { 0xb082, 8 },       /* sub sp, #8 */
		      { 0xbf04, 16 },      /* itt eq */
		      { 0xb002, 16 },      /* addeq sp, #8 */
		      { 0xbd10, NO_RULE }, /* popeq {r4, pc} */
		      { 0xb002, 16 },      /* add sp, #8 */
		      { 0xbd10, 8 });      /* pop {r4, pc} */
}
END_TEST

START_TEST(return_that_contradicts_the_prologue_leaves_no_rules)
{
	EXPECT_FRAMES({ 0xb510, NO_RULE },  /* push {r4, lr} */
		      { 0x4788, NO_RULE },  /* blx r1 */
		      { 0xbd30, NO_RULE }); /* pop {r4, r5, pc} */
}
END_TEST

START_TEST(case_of_a_computed_jump_has_the_frame_of_its_function)
{
	EXPECT_FRAMES({ 0xb510, 0 },  /* push {r4, lr} */
		      { 0xb108, 8 },  /* cbz r0, the pop */
		      { 0x4708, 8 },  /* bx r1 */
		      { 0x2001, 8 },  /* movs r0, #1 */
		      { 0xbd10, 8 }); /* pop {r4, pc} */
}
END_TEST

UNIT_TESTS(frame_grows_in_a_prologue_and_shrinks_in_an_epilogue,
	   call_that_never_returns_leads_into_neither_data_nor_the_next_function,
	   conditional_epilogue_leaves_the_frame_to_the_code_after_it,
	   return_that_contradicts_the_prologue_leaves_no_rules,
	   case_of_a_computed_jump_has_the_frame_of_its_function)
