/* How to get from a frame to its caller's: an unwind table, boiled down to a few loads. Rules are
 * made a page of code at a time, when a stack first passes through that page. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "libop/base/buffer.h"
#include "libop/base/vec.h"
#include "libop/perf/record.h"

#define OP_RULE_PAGE_BYTES 4096

/* In place of an offset: the register still holds its value. For the return address, that is the
 * link register. */
#define OP_RULE_KEPT INT16_MIN

/* The CFA is the caller's stack pointer. */
enum op_rule_kind {
	OP_RULE_NONE,      /* no table covers this code; cfa_offset is FP - SP in its body, or 0 */
	OP_RULE_OUTERMOST, /* there is no caller */
	OP_RULE_FRAME,     /* CFA = base + cfa_offset; the rest is saved at offsets from the CFA */
	OP_RULE_X86_PLT,   /* the same, and a word more from the 11th byte of each 16 */
	OP_RULE_REALIGNED, /* the CFA is loaded from there; frame pointers lie by the base */
	OP_RULE_SIGNAL,    /* the CFA is loaded from there; all is saved at offsets from the base */
	OP_RULE_TOO_LARGE, /* the frame is larger than any stack that is sampled */
	OP_RULE_UNUSABLE,  /* the tables say more than a rule can, or are known to be wrong */
};

struct op_rule {
	uint16_t start; /* in the page; it holds until the next rule's */
	uint8_t kind;   /* enum op_rule_kind */
	uint8_t base;   /* enum op_user_register */
	int32_t cfa_offset;
	int16_t return_at;
	int16_t fp_at, fp2_at;
	int16_t lr_at; /* for a signal frame */
};

/* 32-bit Arm's tables are right only between a function's prologue and its epilogue. So its pages
 * have a bit for each byte, to check a return address against and to spot a prologue by. */
enum op_rule_marks {
	OP_MARKS_RETURN,   /* follows a call; odd in Thumb code */
	OP_MARKS_PROLOGUE, /* about to push the link register */
	OP_MARKS_COUNT,
};
#define OP_RULE_MARK_BYTES (OP_MARKS_COUNT * OP_RULE_PAGE_BYTES / 8)

struct op_rule_page {
	OP_VEC(struct op_rule) rules; /* by start */
	struct op_buffer marks;       /* empty, or OP_RULE_MARK_BYTES */
	bool unread;                  /* empty for want of the file, which may well have tables */
};

static inline void op_rule_page_release(struct op_rule_page *page)
{
	op_vec_release(&page->rules);
	op_buffer_release(&page->marks);
}

static inline size_t op_rule_mark_bit(enum op_rule_marks which, uint64_t offset)
{
	return (size_t)which * OP_RULE_PAGE_BYTES + (size_t)(offset % OP_RULE_PAGE_BYTES);
}

/* A function that has not touched the stack. On x86 its return address is on top. */
static inline struct op_rule op_rule_of_leaf(uint8_t pushed_bytes)
{
	return (struct op_rule){ .kind = OP_RULE_FRAME,
				 .base = OP_USER_SP,
				 .cfa_offset = pushed_bytes,
				 .return_at =
					 (int16_t)(pushed_bytes ? -pushed_bytes : OP_RULE_KEPT),
				 .fp_at = OP_RULE_KEPT,
				 .fp2_at = OP_RULE_KEPT,
				 .lr_at = OP_RULE_KEPT };
}
