/* Telling Thumb code from Arm code by looking at it. */
#include "daemon/source/bursts/target/thumb.h"
#include "testsuite/unit/unit.h"

#define ARM_ADD 0xe0811002U
#define ARM_LOAD 0xe5931000U
#define ARM_CONDITIONAL_STORE 0x24c31001U
#define ARM_RETURN 0xe12fff1eU
#define THUMB_LOAD_AND_ADD 0x441a6822U
#define THUMB_MOVE_AND_JUMP 0xe1202001U
#define THUMB_IT_AND_MOVE 0x2001bf08U

enum {
	PC = 0x10040,
	MIDDLE = OP_THUMB_WINDOW_WORDS / 2,
};

static uint32_t window[OP_THUMB_WINDOW_WORDS];

static void fill(uint32_t before, uint32_t after)
{
	for (int i = 0; i < OP_THUMB_WINDOW_WORDS; i++)
		window[i] = i < MIDDLE ? before : after;
}

START_TEST(plain_code_of_either_kind_is_recognised)
{
	fill(ARM_LOAD, ARM_LOAD);
	window[3] = window[20] = ARM_ADD;
	ck_assert_int_eq(op_arm_state_at(window, PC), OP_ARM_STATE_ARM);
	fill(THUMB_LOAD_AND_ADD, THUMB_LOAD_AND_ADD);
	ck_assert_int_eq(op_arm_state_at(window, PC), OP_ARM_STATE_THUMB);
}
END_TEST

START_TEST(only_thumb_code_is_between_words)
{
	fill(THUMB_MOVE_AND_JUMP, THUMB_MOVE_AND_JUMP);
	ck_assert_int_eq(op_arm_state_at(window, PC + 2), OP_ARM_STATE_THUMB);
}
END_TEST

START_TEST(doubtful_code_starts_no_burst)
{
	fill(ARM_LOAD, THUMB_LOAD_AND_ADD);
	ck_assert_int_eq(op_arm_state_at(window, PC), OP_ARM_STATE_UNCLEAR);
	fill(THUMB_MOVE_AND_JUMP, THUMB_MOVE_AND_JUMP);
	ck_assert_int_eq(op_arm_state_at(window, PC), OP_ARM_STATE_UNCLEAR);
	fill(ARM_CONDITIONAL_STORE, ARM_CONDITIONAL_STORE);
	window[MIDDLE + 4] = ARM_RETURN;
	ck_assert_int_eq(op_arm_state_at(window, PC), OP_ARM_STATE_UNCLEAR);
}
END_TEST

START_TEST(no_burst_starts_within_reach_of_an_it)
{
	fill(THUMB_LOAD_AND_ADD, THUMB_LOAD_AND_ADD);
	window[MIDDLE - 3] = THUMB_IT_AND_MOVE;
	ck_assert_int_eq(op_arm_state_at(window, PC + 2), OP_ARM_STATE_UNCLEAR);
	fill(THUMB_LOAD_AND_ADD, THUMB_LOAD_AND_ADD);
	window[MIDDLE - 4] = THUMB_IT_AND_MOVE;
	ck_assert_int_eq(op_arm_state_at(window, PC), OP_ARM_STATE_THUMB);
}
END_TEST

UNIT_TESTS(plain_code_of_either_kind_is_recognised, only_thumb_code_is_between_words,
	   doubtful_code_starts_no_burst, no_burst_starts_within_reach_of_an_it)
