/* The stack effects of AArch64 instructions. */
#pragma once

#include "libop/arch/stack_effect.h"

extern const struct op_effect_decoder op_aarch64_effects;
