#include "libop/unwind/python.h"

enum {
	ARENA_BYTES = 64 << 10,
	WORD_BYTES = 8,
};

/* sub $8, %rsp; call *%rcx; add $8, %rsp; ret */
static const uint8_t stub[] = { 0x48, 0x83, 0xec, 0x08, 0xff, 0xd1, 0x48, 0x83, 0xc4, 0x08, 0xc3 };

/* Some builds put this before it. */
static const uint8_t endbr64[] = { 0xf3, 0x0f, 0x1e, 0xfa };

bool op_python_may_hold_stubs(const struct op_mapping *mapping)
{
	return !mapping->code && (mapping->end - mapping->start) % ARENA_BYTES == 0;
}

struct op_python_stubs op_python_stubs_in(const uint8_t code[OP_PYTHON_HEAD_BYTES])
{
	const uint8_t start = memcmp(code, endbr64, sizeof endbr64) ? 0 : sizeof endbr64;
	const uint8_t *second =
		memmem(code + start + 1, OP_PYTHON_HEAD_BYTES - start - 1U, stub, sizeof stub);
	if (!second || memcmp(code + start, stub, sizeof stub) != 0)
		return (struct op_python_stubs){ 0 };
	return (struct op_python_stubs){ (uint8_t)(second - code - start), start };
}

struct op_rule op_python_stub_rule(struct op_python_stubs stubs, uint64_t offset, bool interrupted)
{
	const uint64_t within = offset % stubs.stride;
	const bool at_an_end =
		interrupted && (within <= stubs.start || within == stubs.start + sizeof stub - 1);
	struct op_rule rule = op_rule_of_leaf(WORD_BYTES);
	rule.cfa_offset += at_an_end ? 0 : WORD_BYTES;
	rule.is_derived = true;
	return rule;
}
