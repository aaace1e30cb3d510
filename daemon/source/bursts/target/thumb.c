#include "daemon/source/bursts/target/thumb.h"

#include <stdbool.h>

#define ARM_RETURN 0xe12fff1eU

enum {
	MIDDLE = OP_THUMB_WINDOW_WORDS / 2,
	IT_REACH_HALFWORDS = 7, /* the IT itself, and three instructions of two halfwords */
};

static bool may_follow_it(const uint32_t *window, uint64_t pc)
{
	const unsigned at = 2 * MIDDLE + (pc % 4 != 0);
	for (unsigned i = at - IT_REACH_HALFWORDS; i < at; i++) {
		const uint32_t halfword = window[i / 2] >> (16 * (i % 2));
		if ((halfword & 0xff00) == 0xbf00 && (halfword & 0xf))
			return true;
	}
	return false;
}

/* Most Arm instructions have the condition "always", 0xe, or are NEON's, 0xf2 to 0xf4. */
static bool is_usual_in_arm(uint32_t word)
{
	return word >> 28 == 0xe || (word >> 24 >= 0xf2 && word >> 24 <= 0xf4);
}

/* Unconditional arithmetic, loads and stores. In Thumb code these would all be short jumps. */
static bool is_only_usual_in_arm(uint32_t word)
{
	return word >> 24 >= 0xe1 && word >> 24 <= 0xe5;
}

/* Code of both kinds may be in the window, so each side of the pc must agree. A switch in Thumb
 * code is a row of short jumps, but forwards, while an Arm load or store would be one far
 * backwards. */
enum op_arm_state op_arm_state_at(const uint32_t window[OP_THUMB_WINDOW_WORDS], uint64_t pc)
{
	unsigned usual[2] = { 0 };
	unsigned only_arm[2] = { 0 };
	unsigned near = 0;
	bool arm_return = false;
	bool arm_access = false;
	for (unsigned i = 0; i < OP_THUMB_WINDOW_WORDS; i++) {
		usual[i >= MIDDLE] += is_usual_in_arm(window[i]);
		only_arm[i >= MIDDLE] += is_only_usual_in_arm(window[i]);
		arm_return |= window[i] == ARM_RETURN;
		arm_access |= window[i] >> 24 == 0xe5;
		near += i + 2 >= MIDDLE && i <= MIDDLE + 2 && is_usual_in_arm(window[i]);
	}
	const bool thumb = pc % 4 || (only_arm[0] <= 2 && only_arm[1] <= 2 && near <= 2 &&
				      usual[0] <= MIDDLE / 2 && usual[1] <= MIDDLE / 2 &&
				      !arm_return && window[MIDDLE] >> 28 != 0xe);
	if (thumb)
		return may_follow_it(window, pc) ? OP_ARM_STATE_UNCLEAR : OP_ARM_STATE_THUMB;
	const bool arm = arm_access && only_arm[0] >= MIDDLE / 2 && only_arm[1] >= MIDDLE / 2 &&
			 near >= 4 && usual[0] + usual[1] >= OP_THUMB_WINDOW_WORDS * 3 / 4;
	return arm ? OP_ARM_STATE_ARM : OP_ARM_STATE_UNCLEAR;
}
