/* Stack frames: a rule that leads from one frame to its caller's, and how each architecture lays
 * its frames out. libop/unwind makes rules from a file's unwind tables and walks stacks by them. It
 * knows an architecture only through struct op_frame_layout, which is part of the descriptor.
 *
 * As in DWARF, the CFA (canonical frame address) is the caller's stack pointer. */
#pragma once

#include "libop/base/cursor.h"

/* The registers that every walk follows. */
enum op_user_register {
	OP_USER_PC,
	OP_USER_SP,
	OP_USER_FP,
	OP_USER_FP2, /* a second register that frames hang on, such as Thumb's r7 */
	OP_USER_LR,  /* the link register */
	OP_USER_REGISTERS,
};

#define OP_NO_REGISTER (-1)

/* A walk follows the rest only if some rule needs one. They go by DWARF's numbers. */
#define OP_GENERAL_REGISTERS 32

struct op_general_registers {
	uint64_t values[OP_GENERAL_REGISTERS];
	uint32_t known; /* a bit for each */
};

enum op_rule_kind {
	OP_RULE_NONE,      /* no table covers this code; cfa_offset is FP - SP in its body, or 0 */
	OP_RULE_OUTERMOST, /* there is no caller */
	OP_RULE_FRAME,     /* CFA = base + cfa_offset; the rest is saved at offsets from the CFA */
	OP_RULE_X86_PLT,   /* the same, and a word more from the 11th byte of each 16 */
	OP_RULE_REALIGNED, /* the CFA is loaded from there; frame pointers lie by the base */
	OP_RULE_SPILLED, /* the CFA is loaded from there, plus `addend`; the rest lies by the CFA */
	OP_RULE_SIGNAL,  /* the CFA is loaded from there; all is saved at offsets from the base */
	OP_RULE_COMPUTED,  /* the CFA and all that is saved come from expressions, in its details */
	OP_RULE_SWITCHED,  /* as OP_RULE_FRAME, but the function may have moved to another stack */
	OP_RULE_TOO_LARGE, /* the frame is larger than any stack that is sampled */
	OP_RULE_UNUSABLE,  /* the tables say more than a rule can, or are known to be wrong */
};

/* In place of an offset: the register still holds its value. For the return address, that is the
 * link register. */
#define OP_RULE_KEPT INT16_MIN

/* One row of an unwind table, reduced to a few loads. It has no padding. */
struct op_rule {
	uint16_t start : 15;     /* in its page of code; it holds until the next rule's */
	uint16_t is_derived : 1; /* from the code, so the return address must follow a call */
	uint8_t kind : 6;        /* enum op_rule_kind */
	uint8_t has_details : 1; /* without them, the caller's general registers are lost */
	uint8_t is_go_frame : 1; /* Go made it, with a frame record if the machine has 64 bits */
	uint8_t base; /* enum op_user_register, or OP_USER_REGISTERS plus DWARF's number */
	int32_t cfa_offset;
	int16_t return_at;
	int16_t fp_at, fp2_at;
	union {
		int16_t lr_at;       /* for OP_RULE_SIGNAL */
		int16_t addend;      /* for OP_RULE_SPILLED */
		uint16_t details_at; /* in its page's details, if it has any */
	};
};

/* A function that has not touched the stack since a call pushed so many bytes of return address. */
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

/* An ELF file's code, for an architecture to read where the tables do not serve. */
struct op_frame_code {
	/* The bytes from an address to the end of its segment, or a failed cursor. They are read as
	 * little-endian, as the code is of every architecture that we unwind. */
	struct op_cursor (*bytes_at)(const struct op_frame_code *code, uint64_t vaddr);
	uint64_t start_vaddr; /* of the first executable section, or 0 */
	bool is_vdso;

	/* For `amend_rule` to go on from where it last was. They start as 0. */
	uint64_t scanned_vaddr;
	int32_t scanned_frame_bytes;
};

/* A bit for each of `count` places in some code, from `first` on. */
struct op_return_marks {
	uint8_t *bits;
	size_t first, count;
};

static inline void op_mark_return(struct op_return_marks marks, size_t at)
{
	const size_t bit = at - marks.first;
	if (bit < marks.count)
		marks.bits[bit / 8] |= (uint8_t)(1U << bit % 8);
}

struct op_effect_decoder;

struct op_frame_layout {
	int8_t dwarf[OP_USER_REGISTERS]; /* DWARF's numbers, or OP_NO_REGISTER; the pc needs none */
	uint8_t pushed_bytes;            /* by a call; 0 if it sets a link register */
	uint8_t call_alignment; /* of the stack pointer at calls, if that can be relied on */
	uint8_t entry_bytes;    /* of the code at a program's entry, if it has no table */

	struct {
		uint8_t count;
		uint32_t kept;               /* by calls: a bit for each */
		const uint8_t *perf_numbers; /* NULL if they are DWARF's */
	} general;

	/* Return addresses may be signed in the bits above the address space. This is the size of
	 * the smallest one that a kernel is built with; 0 if they never are. */
	uint8_t least_address_bits;

	/* The frame record, which is the caller's frame pointer and then the return address. */
	struct {
		bool exists;      /* compilers agree on its layout */
		bool floats;      /* it may lie anywhere in the frame, and not only at the top */
		int8_t fp_offset; /* where it starts, from the frame pointer */
	} record;

	/* The tables are .ARM.exidx. Those are often absent, and hold only between a function's
	 * prologue and its epilogue, so a rule from the code is preferred. */
	bool has_exidx;

	/* Optional: for deriving rules from code with no tables (stack_effect.h). */
	const struct op_effect_decoder *effects;

	/* The hooks below are optional, and any bytes are safe to pass to them. */

	/* True, with a rule, for code whose tables are absent or not to be believed. It is asked
	 * before them, about one instruction. */
	bool (*preempt_tables)(struct op_frame_code *code, uint64_t vaddr, struct op_rule *rule);

	/* For code with no DWARF table: improves on a rule, which is derived, or from .ARM.exidx,
	 * or OP_RULE_NONE. It holds until *end_vaddr, which may be changed. It is asked at every
	 * call, and wherever there is no rule. */
	void (*amend_rule)(struct op_frame_code *code, uint64_t vaddr, struct op_rule *rule,
			   uint64_t *end_vaddr);

	/* Calls op_mark_return() for each place that a call in the code could leave as its return
	 * address. The code starts on a word. With `effects` this is not optional. */
	void (*mark_returns)(struct op_cursor code, struct op_return_marks marks);
};
