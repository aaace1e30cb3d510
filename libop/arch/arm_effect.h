/* The stack effects of Arm and Thumb instructions. */
#pragma once

#include "libop/arch/stack_effect.h"

extern const struct op_effect_decoder op_arm_effects;
