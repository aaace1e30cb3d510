/* Deriving rules from code, as each instruction set, in order and then from a later page. */
#include "libop/unwind/derive/derive.h"

static bool is_stub(const void *argument, uint64_t vaddr)
{
	(void)argument;
	return vaddr % 4096 < 16;
}

static void derive_from(struct op_deriver *deriver, size_t start)
{
	const struct op_flow_map *map = &deriver->map;
	for (uint64_t vaddr = map->vaddr + start, end; vaddr <= map->vaddr + map->code.left;
	     vaddr = end) {
		const struct op_rule rule = op_derive_rule(deriver, vaddr, vaddr % 97 == 0, &end);
		if (end <= vaddr || rule.base >= OP_USER_REGISTERS + OP_GENERAL_REGISTERS)
			abort();
	}
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
	static const struct op_arch *const arches[] = { &op_arch_arm, &op_arch_aarch64,
							&op_arch_x86_64 };
	OP_LOCAL(op_deriver) deriver = { .map = { arches[size % OP_COUNT_OF(arches)],
						  op_cursor_over(bytes, size, false), 0x10000,
						  is_stub } };
	derive_from(&deriver, size / 8 * 4);
	derive_from(&deriver, 0);
	uint8_t bits[8] = { 0 };
	deriver.map.arch->frames.mark_returns(deriver.map.code,
					      (struct op_return_marks){ bits, size / 2, 64 });
	return 0;
}
