#include "daemon/source/bursts/isa/aarch64_flow.h"

#include "libop/arch/encoding.h"

/* Fields of the instruction in `word`, and the usual places of its registers. */
#define BITS(high, low) op_bits(word, low, (high) - (low) + 1)
#define BIT(at) BITS(at, at)
#define RD BITS(4, 0)
#define RN BITS(9, 5)
#define RA BITS(14, 10)
#define RM BITS(20, 16)

enum {
	LINK = 30
};

static uint64_t x_or_sp(unsigned number)
{
	return UINT64_C(1) << number;
}

/* Here 31 is the zero register. */
static uint64_t x(unsigned number)
{
	return number >= 31 ? 0 : x_or_sp(number);
}

static uint64_t v(unsigned number)
{
	return UINT64_C(1) << number % 32;
}

static uint64_t v_list(unsigned first, unsigned count)
{
	uint64_t places = 0;
	for (unsigned i = 0; i < count; i++)
		places |= v(first + i);
	return places;
}

static bool is_among(unsigned value, uint32_t set)
{
	return set >> value & 1;
}

static void describe_immediate(uint32_t word, struct op_data_flow *flow)
{
	const unsigned opc = BITS(30, 29);
	flow->writes.general = x(RD);
	switch (BITS(25, 23)) {
	case 2: /* add, subtract */
	case 3:
		flow->reads.general = x_or_sp(RN);
		flow->writes.general = BIT(29) ? x(RD) | OP_PLACE_FLAGS : x_or_sp(RD);
		break;
	case 4: /* logical */
		flow->reads.general = x(RN);
		flow->writes.general = opc == 3 ? x(RD) | OP_PLACE_FLAGS : x_or_sp(RD);
		break;
	case 5: /* move wide */
		flow->reads.general = opc == 3 ? x(RD) : 0;
		break;
	case 6: /* bit field */
		flow->reads.general = x(RN) | (opc == 1 ? x(RD) : 0);
		break;
	case 7: /* extract */
		flow->reads.general = x(RN) | x(RM);
		break;
	default: /* from the program counter */
		break;
	}
}

static void describe_register(uint32_t word, struct op_data_flow *flow)
{
	const uint64_t sets_flags = BIT(29) ? OP_PLACE_FLAGS : 0;
	flow->reads.general = x(RN) | x(RM);
	flow->writes.general = x(RD);
	if (!BIT(28) && !BIT(24)) { /* logical */
		flow->writes.general |= BIT(30) ? sets_flags : 0;
	} else if (!BIT(28)) { /* add, subtract; with an extended register, 31 is SP */
		flow->reads.general |= BIT(21) ? x_or_sp(RN) : 0;
		flow->writes.general |= sets_flags ? sets_flags : BIT(21) ? x_or_sp(RD) : 0;
	} else if (BIT(24)) { /* three sources */
		flow->reads.general |= x(RA);
	} else if (BITS(23, 21) == 6) { /* one or two sources */
		flow->reads.general = x(RN) | (BIT(30) ? 0 : x(RM));
		flow->writes.general |= sets_flags;
	} else if (BITS(23, 21) == 2 || (!BITS(23, 21) && BITS(15, 10))) { /* CCMP, RMIF, SETF */
		flow->reads.general = OP_PLACE_FLAGS | x(RN) | (BIT(11) ? 0 : x(RM));
		flow->writes.general = OP_PLACE_FLAGS;
	} else { /* with carry, conditional select */
		flow->reads.general |= OP_PLACE_FLAGS;
		flow->writes.general |= sets_flags;
	}
}

static void describe_control(uint32_t word, struct op_data_flow *flow)
{
	if (BITS(30, 26) == 0x05) { /* B, BL */
		flow->writes.general = BIT(31) ? x(LINK) : 0;
	} else if (BITS(30, 26) == 0x0d) { /* CBZ, TBZ */
		flow->needs = x(RD);
	} else if (BITS(31, 24) == 0x54) { /* B.cond */
		flow->needs = OP_PLACE_FLAGS;
	} else if (BITS(31, 25) == 0x6b) { /* BR, BLR, RET, RETAA */
		flow->needs = x(BIT(11) ? LINK : RN);
		flow->writes.general = BIT(21) ? x(LINK) : 0;
	} else if (BITS(31, 22) == 0x354 && BIT(20)) { /* MRS, MSR */
		const uint64_t place = BITS(15, 12) == 0xd ? OP_PLACE_THREAD_POINTER
				       : BITS(11, 8) == 2  ? OP_PLACE_FLAGS
				       : BIT(5)            ? OP_PLACE_FP_STATUS
							   : OP_PLACE_FP_MODE;
		flow->reads.general = BIT(21) ? place : x(RD);
		flow->writes.general = BIT(21) ? x(RD) : place;
	}
}

/* Loads and stores. Writing back an address leaves its register known. */

static void transfer(struct op_emulated_step *step, bool loads, struct op_place_set data)
{
	op_place_set_add(loads ? &step->flow.writes : &step->flow.reads, data);
	step->access.loads |= loads;
	step->access.stores |= !loads;
}

static struct op_place_set data_register(uint32_t word, unsigned number)
{
	return BIT(26) ? (struct op_place_set){ 0, v(number) }
		       : (struct op_place_set){ x(number), 0 };
}

static void describe_exclusive(uint32_t word, struct op_emulated_step *step)
{
	const bool ordered = BIT(23);
	const bool pair = BIT(21) && !ordered;
	step->access.size = (uint8_t)(pair ? 8U << BIT(30) : 1U << BITS(31, 30));
	if (BIT(21) && (ordered || !BIT(31))) { /* CAS, CASP */
		const uint64_t compared = x(RM) | (pair ? x(RM + 1) : 0);
		transfer(step, true, (struct op_place_set){ compared, 0 });
		transfer(step, false,
			 (struct op_place_set){ compared | x(RD) | (pair ? x(RD + 1) : 0), 0 });
		return;
	}
	transfer(step, BIT(22), (struct op_place_set){ x(RD) | (pair ? x(RA) : 0), 0 });
	if (!BIT(22) && !ordered) {
		step->flow.writes.general = x(RM);
		step->flow.keeps = OP_PLACE_MEMORY;
	}
}

static void describe_structures(uint32_t word, struct op_emulated_step *step)
{
	static const uint8_t counts[16] = {
		[0] = 4, [2] = 4, [4] = 3, [6] = 3, [7] = 1, [8] = 2, [10] = 2
	};
	unsigned count = counts[BITS(15, 12)];
	unsigned scale = 3 + BIT(30);
	if (BIT(24)) { /* of one element in each register */
		count = (BIT(13) << 1 | BIT(21)) + 1;
		scale = BITS(15, 14);
		if (scale != 3)
			step->flow.reads.vectors = v_list(RD, count);
		scale = scale == 3 ? BITS(11, 10) : scale == 2 ? 2 + BIT(10) : scale;
	}
	step->access.size = (uint8_t)(count << scale);
	step->flow.needs |= BIT(23) ? x(RM) : 0;
	transfer(step, BIT(22), (struct op_place_set){ 0, v_list(RD, count) });
}

static void describe_pair(uint32_t word, struct op_emulated_step *step)
{
	const unsigned size = 4U << (BIT(26) ? BITS(31, 30) : BIT(31));
	step->access.size = (uint8_t)(2 * size);
	if (BITS(24, 23) != 1)
		step->access.offset = (int32_t)op_signed(BITS(21, 15), 7) * (int32_t)size;
	transfer(step, BIT(22), data_register(word, RD));
	transfer(step, BIT(22), data_register(word, RA));
}

static void describe_single(uint32_t word, struct op_emulated_step *step)
{
	struct op_access *access = &step->access;
	const unsigned opc = BITS(23, 22);
	const unsigned scale = BIT(26) && opc >= 2 ? 4 : BITS(31, 30);
	access->size = (uint8_t)(1U << scale);
	if (BIT(24) && BIT(29)) {
		access->offset = (int32_t)(BITS(21, 10) << scale);
	} else if (!BIT(21)) {
		access->offset = BITS(11, 10) == 1 ? 0 : (int32_t)op_signed(BITS(20, 12), 9);
	} else if (!BITS(11, 10)) { /* atomic; LDAPR only loads */
		transfer(step, true, data_register(word, RD));
		if (BITS(15, 12) != 0xc)
			transfer(step, false, data_register(word, RM));
		return;
	} else if (RM != 31) {
		access->index = (uint8_t)RM;
		access->shift = (uint8_t)(BIT(12) ? scale : 0);
		access->index_form = BIT(13)   ? OP_INDEX_ADDED
				     : BIT(15) ? OP_INDEX_SIGNED_32
					       : OP_INDEX_UNSIGNED_32;
		step->flow.needs |= x(RM);
	}
	if (!BIT(26) && scale == 3 && opc == 2) /* prefetch */
		step->flow.needs = access->size = 0;
	else
		transfer(step, BIT(26) ? opc & 1 : opc, data_register(word, RD));
}

static bool describe_memory(uint32_t word, struct op_emulated_step *step)
{
	if (BITS(29, 28) == 1 && !BIT(24)) { /* a literal, which is never tainted */
		if (BITS(31, 30) != 3)
			step->flow.writes = data_register(word, RD);
		return true;
	}
	step->access.base = (uint8_t)RN;
	step->flow.needs = x_or_sp(RN);
	if (!BITS(29, 28) && BIT(26))
		describe_structures(word, step);
	else if (!BITS(29, 28) && !BIT(24))
		describe_exclusive(word, step);
	else if (BITS(29, 28) == 2)
		describe_pair(word, step);
	else if (BITS(29, 28) == 3 || (BIT(28) && !BIT(26) && !BIT(21) && !BITS(11, 10)))
		describe_single(word, step);
	else
		return false;
	return true;
}

/* Floating point and Advanced SIMD */

static void rounds(struct op_data_flow *flow)
{
	flow->reads.general |= OP_PLACE_FP_MODE;
	flow->writes.general |= OP_PLACE_FP_STATUS;
	flow->keeps |= OP_PLACE_FP_STATUS;
}

static void describe_conversion(uint32_t word, struct op_data_flow *flow)
{
	const unsigned opcode = BITS(18, 16);
	const bool javascript = opcode == 6 && BITS(20, 19) == 3 && BITS(23, 22) == 1;
	if (opcode == 2 || opcode == 3 || opcode == 7)
		flow->reads = (struct op_place_set){ x(RN), opcode == 7 && BIT(19) ? v(RD) : 0 };
	else
		flow->writes =
			(struct op_place_set){ x(RD) | (javascript ? OP_PLACE_FLAGS : 0), 0 };
	if (opcode < 6 || javascript)
		rounds(flow);
}

static void describe_float(uint32_t word, struct op_data_flow *flow)
{
	if (BIT(24)) { /* three sources */
		flow->reads.vectors |= v(RM) | v(RA);
		rounds(flow);
	} else if (!BIT(21) || !BITS(15, 10)) {
		describe_conversion(word, flow);
	} else if (BITS(14, 10) == 0x10) { /* one source */
		if (BITS(20, 15) > 2)      /* not FMOV, FABS or FNEG */
			rounds(flow);
	} else if (BITS(12, 10) == 4) { /* an immediate */
		flow->reads.vectors = 0;
	} else if (BITS(11, 10) == 3) { /* FCSEL */
		op_place_set_add(&flow->reads, (struct op_place_set){ OP_PLACE_FLAGS, v(RM) });
	} else { /* two sources, FCMP, FCCMP */
		flow->reads.vectors |= !BITS(11, 10) && BIT(3) ? 0 : v(RM);
		flow->reads.general = BIT(10) ? OP_PLACE_FLAGS : 0;
		if (!BIT(11))
			flow->writes = (struct op_place_set){ OP_PLACE_FLAGS, 0 };
		rounds(flow);
	}
}

/* Each of these returns whether the instruction also reads its destination. */

static bool describe_shift_or_element(uint32_t word, struct op_data_flow *flow)
{
	const unsigned opcode = BITS(15, 11);
	if (!BIT(10)) { /* by an element; the number of a halfword's register has four bits */
		const bool halfword = !BIT(23) || (!BIT(22) && !BITS(13, 12));
		flow->reads.vectors |=
			(halfword ? v(RM & 15) : 0) | (BITS(23, 22) == 1 && !BIT(12) ? 0 : v(RM));
		rounds(flow);
		return true;
	}
	if (!BITS(22, 19)) { /* an immediate: ORR and BIC */
		flow->reads.vectors = 0;
		return BIT(12) && BITS(15, 12) < 12;
	}
	if (opcode >= 0x1c)
		rounds(flow);
	/* Accumulating, inserting, and narrowing into the upper half. */
	return opcode == 2 || opcode == 6 || (BIT(29) && (opcode == 8 || opcode == 10)) ||
	       (BIT(30) && opcode >> 2 == 4);
}

static bool describe_arithmetic(uint32_t word, struct op_data_flow *flow)
{
	if (BIT(10)) { /* three of the same size: BSL, BIT, BIF, ABA, MLA, FMLA, FMLAL */
		const unsigned opcode = BITS(15, 11);
		flow->reads.vectors |= v(RM);
		if (opcode >= 0x18)
			rounds(flow);
		if (opcode == 3 && BIT(29) && !BITS(23, 22) && RN == RM) /* EOR with itself */
			flow->reads.vectors = 0;
		return (opcode == 3 && BIT(29) && BITS(23, 22)) ||
		       is_among(opcode, 1U << 0x0f | 1U << 0x12 | 1U << 0x19 | 1U << 0x1d);
	}
	if (!BIT(11)) { /* three of different sizes: ABAL, MLAL, MLSL, ADDHN2, SUBHN2 */
		flow->reads.vectors |= v(RM);
		return is_among(BITS(15, 12), 0xf20U | (BIT(30) ? 0x50U : 0U));
	}
	const unsigned opcode = BITS(16, 12);
	const bool across = BITS(20, 17) == 8;
	if (is_among(opcode, across ? 0xf000U : 0xffc0f000U))
		rounds(flow);
	/* Two registers: SUQADD, ADALP, narrowing into the upper half; then AES and SHA. */
	return !across && (BITS(20, 17) || is_among(opcode, 0x48U | (BIT(30) ? 0x540000U : 0U)));
}

static bool describe_move(uint32_t word, struct op_data_flow *flow)
{
	if (BIT(10) && !BIT(15) && !BITS(23, 22)) { /* DUP, INS, SMOV, UMOV */
		const unsigned form = BIT(29) ? 0 : BITS(14, 11);
		if (form == 1 || form == 3)
			flow->reads = (struct op_place_set){ x(RN), 0 };
		else if (form)
			flow->writes = (struct op_place_set){ x(RD), 0 };
		return BIT(29) || form == 3;
	}
	flow->reads.vectors |= v(RM);
	if (BIT(10) || BIT(15) || BIT(28)) { /* half floats, dot products, SHA and the like */
		rounds(flow);
		return true;
	}
	if (BIT(29) || BIT(11)) /* EXT, permutations */
		return false;
	flow->reads.vectors |= v_list(RN, BITS(14, 13) + 1); /* TBL, TBX */
	return BIT(12);
}

static void describe_vector(uint32_t word, struct op_data_flow *flow)
{
	flow->reads.vectors = v(RN);
	flow->writes.vectors = v(RD);
	if (BIT(28) && !BIT(30))
		describe_float(word, flow);
	else if (BIT(31)) /* SHA-3, SHA-512, SM3, SM4 */
		flow->reads.vectors |= v(RD) | v(RM) | v(RA);
	else if (BIT(24)   ? describe_shift_or_element(word, flow)
		 : BIT(21) ? describe_arithmetic(word, flow)
			   : describe_move(word, flow))
		flow->reads.vectors |= v(RD);
}

bool op_aarch64_describe(uint32_t word, struct op_emulated_step *step)
{
	if (BITS(28, 26) == 4)
		describe_immediate(word, &step->flow);
	else if (BITS(28, 26) == 5)
		describe_control(word, &step->flow);
	else if (BITS(27, 25) == 5)
		describe_register(word, &step->flow);
	else if (BITS(27, 25) == 7)
		describe_vector(word, &step->flow);
	else
		return BIT(27) && describe_memory(word, step);
	return true;
}

bool op_aarch64_sve_writes(uint32_t word, struct op_place_set *out)
{
	const unsigned group = BITS(31, 24);
	if (BITS(28, 25) != 2 || BITS(31, 29) == 7 || (BITS(31, 29) == 5 && BITS(15, 13) == 4))
		return false; /* the last has loads to several registers that are not in a row */
	*out = (struct op_place_set){ .vectors = v_list(RD, BIT(31) ? 4 : 1) };
	if (BITS(31, 29) == 1) /* comparisons and predicates */
		out->general = OP_PLACE_FLAGS;
	if (group == 0x04 && BIT(21) && BITS(15, 12) == 5) /* ADDVL, RDVL */
		out->general |= x_or_sp(RD);
	if (BIT(21) && ((group == 0x04 && BITS(15, 13) == 7) || /* CNTB, INCB */
			(group == 0x05 && BITS(15, 13) == 5) || /* LASTB, CLASTB */
			(group == 0x25 && BITS(15, 14) == 2)))  /* CNTP, INCP */
		out->general |= x(RD);
	return true;
}
