/* Taint tracking: which registers of the copy may differ from the real thread's.
 *
 * A value is unknown if it comes from state that could not be read, or from an instruction that was
 * skipped. It is guessed if it is right provided that the floating-point mode was guessed right.
 * Both pass to whatever is computed from them. memory.h keeps the same for stored bytes. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum op_taint_bits {
	OP_TAINT_UNKNOWN = 1,
	OP_TAINT_GUESSED = 2,
};

/* A set of places. A place is what has a taint of its own: a register, or a part of one. Each
 * instruction set gives its own meaning to `vectors` and to the low 32 bits of `general`. */
struct op_place_set {
	uint64_t general, vectors;
};

#define OP_PLACE_CARRY (UINT64_C(1) << 32) /* with V on 32-bit Arm; not used on AArch64 */
#define OP_PLACE_FLAGS (UINT64_C(1) << 33)
#define OP_PLACE_THREAD_POINTER (UINT64_C(1) << 34)
#define OP_PLACE_GS_BASE (UINT64_C(1) << 35)
#define OP_PLACE_FP_MODE (UINT64_C(1) << 36)    /* rounding, and the treatment of denormals */
#define OP_PLACE_FP_STATUS (UINT64_C(1) << 37)  /* Arm's exception flags; the whole x87 stack */
#define OP_PLACE_FP_FLAGS (UINT64_C(1) << 38)   /* the result of a comparison on 32-bit Arm */
#define OP_PLACE_MACHINE (UINT64_C(1) << 39)    /* whatever the copy lacks; always unknown */
#define OP_PLACE_LANE_FLAGS (UINT64_C(1) << 40) /* 32-bit Arm's GE */
#define OP_PLACE_MEMORY (UINT64_C(1) << 41)     /* in `needs`, what is loaded; in `keeps`, stored */

/* How data moves in one instruction. All that it writes or stores depends on all that it reads or
 * loads. */
struct op_data_flow {
	struct op_place_set reads, writes;
	uint64_t needs; /* general places that decide an address or a branch */
	uint64_t keeps; /* general places that it may write only in part, or not at all */
};

struct op_taint {
	struct op_place_set unknown, guessed;
	const struct op_data_flow *flow; /* of the instruction that is running; on loan */
	unsigned result;                 /* enum op_taint_bits, of what that one has read so far */
	bool guess_mattered;             /* to an address or a branch */
};

static inline bool op_place_set_meet(struct op_place_set a, struct op_place_set b)
{
	return (a.general & b.general) | (a.vectors & b.vectors);
}

static inline void op_place_set_add(struct op_place_set *places, struct op_place_set more)
{
	places->general |= more.general;
	places->vectors |= more.vectors;
}

/* Whether the burst can go on, given that its course depends on a value with this taint. */
static inline bool op_taint_allows(struct op_taint *taint, unsigned bits)
{
	taint->guess_mattered |= bits & OP_TAINT_GUESSED;
	return !(bits & OP_TAINT_UNKNOWN);
}

static inline unsigned op_taint_of(const struct op_taint *taint, struct op_place_set places)
{
	return (op_place_set_meet(taint->unknown, places) ? OP_TAINT_UNKNOWN : 0U) |
	       (op_place_set_meet(taint->guessed, places) ? OP_TAINT_GUESSED : 0U);
}

static inline void op_taint_spread(struct op_taint *taint, unsigned bits)
{
	taint->result |= bits;
	if (bits & OP_TAINT_UNKNOWN)
		op_place_set_add(&taint->unknown, taint->flow->writes);
	if (bits & OP_TAINT_GUESSED)
		op_place_set_add(&taint->guessed, taint->flow->writes);
}

/* Begins an instruction. False if it needs something unknown. */
static inline bool op_taint_step(struct op_taint *taint, const struct op_data_flow *flow)
{
	if (!op_taint_allows(taint, op_taint_of(taint, (struct op_place_set){ flow->needs, 0 })))
		return false;
	const unsigned bits = op_taint_of(taint, flow->reads);
	const uint64_t replaced = flow->writes.general & ~flow->keeps;
	taint->unknown.general &= ~replaced;
	taint->guessed.general &= ~replaced;
	taint->unknown.vectors &= ~flow->writes.vectors;
	taint->guessed.vectors &= ~flow->writes.vectors;
	taint->flow = flow;
	taint->result = 0;
	op_taint_spread(taint, bits);
	return true;
}

/* A whole instruction that needs nothing and touches no memory. */
static inline void op_taint_apply(struct op_taint *taint, struct op_data_flow flow)
{
	const struct op_data_flow *running = taint->flow;
	op_taint_step(taint, &flow);
	taint->flow = running;
}

/* The running instruction loads bytes with this taint. False if it needs them and they are unknown.
 */
static inline bool op_taint_load(struct op_taint *taint, unsigned bits)
{
	op_taint_spread(taint, bits);
	return !(taint->flow->needs & OP_PLACE_MEMORY) || op_taint_allows(taint, bits);
}
