/* For taking instructions apart: fields of bits, fixed sequences of bytes, and the few encodings
 * that more than one file reads. */
#pragma once

#include <elf.h>

#include "libop/arch/arch.h"
#include "libop/base/scope.h"

/* Whether a value is any of the constants that follow it. */
#define OP_IS_ANY(value, ...)                                   \
	__extension__({                                         \
		static const unsigned set_[] = { __VA_ARGS__ }; \
		op_is_in_set((value), set_, OP_COUNT_OF(set_)); \
	})

static inline bool op_is_in_set(unsigned value, const unsigned *set, size_t count)
{
	for (size_t i = 0; i < count; i++)
		if (set[i] == value)
			return true;
	return false;
}

/* `count` bits of a word, from bit `low` up. */
static inline uint32_t op_bits(uint32_t word, unsigned low, unsigned count)
{
	return word >> low & ((UINT32_C(1) << count) - 1);
}

/* A two's complement number of `bits` bits, widened for adding to an address. */
static inline uint64_t op_signed(uint32_t value, unsigned bits)
{
	const uint64_t sign = UINT64_C(1) << (bits - 1);
	return (value ^ sign) - sign;
}

static inline void op_set_direct(struct op_instruction *out, enum op_flow flow, uint64_t target)
{
	out->flow = (uint8_t)flow;
	out->direct = true;
	out->target = target;
}

/* Steps over the bytes if they come next. None of them is zero. */
static inline bool op_skip_bytes(struct op_cursor *code, const char *bytes)
{
	const size_t size = strlen(bytes);
	return code->left >= size && !memcmp(code->at, bytes, size) && op_cursor_take(code, size);
}

/* Little-endian values anywhere in some code; 0 outside it. */
static inline uint32_t op_code_half(const struct op_cursor *code, size_t at)
{
	return at < code->left && code->left - at >= 2
		       ? (uint32_t)(code->at[at] | code->at[at + 1] << 8)
		       : 0;
}

static inline uint32_t op_code_word(const struct op_cursor *code, size_t at)
{
	if (at >= code->left || code->left - at < 4)
		return op_code_half(code, at);
	uint32_t word;
	memcpy(&word, code->at + at, sizeof word);
	return OP_HOST_BIG_ENDIAN ? __builtin_bswap32(word) : word;
}

/* The page that an ADRP at `vaddr` gives. */
static inline uint64_t op_aarch64_adrp_page(uint32_t word, uint64_t vaddr)
{
	const uint64_t pages = op_signed(op_bits(word, 5, 19) << 2 | op_bits(word, 29, 2), 21);
	return (vaddr & ~UINT64_C(0xfff)) + (pages << 12);
}

static inline uint32_t op_rotated_right(uint32_t value, unsigned by)
{
	return value >> by | value << (32 - by) % 32;
}

/* The constant of an Arm instruction that computes: 8 bits, rotated. */
static inline uint32_t op_arm_immediate(uint32_t word)
{
	return op_rotated_right(op_bits(word, 0, 8), 2 * op_bits(word, 8, 4));
}

/* The size of the Thumb instruction that starts with this halfword. */
static inline unsigned op_thumb_bytes(uint32_t first)
{
	return first >= 0xe800 ? 4 : 2;
}
