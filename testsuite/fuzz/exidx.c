/* .ARM.exidx and .ARM.extab, and the walk that their rules lead over a made-up stack. */
#include "libop/unwind/exidx.h"
#include "libop/arch/arm_frame.h"
#include "libop/arch/x86_frame.h"
#include "libop/unwind/tables.h"
#include "libop/unwind/unwind.h"

static struct op_cursor bytes_at(void *argument, uint64_t vaddr)
{
	struct op_cursor rest = *(const struct op_cursor *)argument;
	op_cursor_take(&rest, vaddr);
	return rest;
}

static struct op_error *the_page(void *argument, const struct op_mapping *mapping, uint64_t offset,
				 const struct op_rule_page **page)
{
	(void)mapping, (void)offset;
	*page = argument;
	return NULL;
}

static void walk(struct op_rule_page *page, const uint8_t *bytes, size_t size)
{
	struct op_mapped_file code = { 0 };
	struct op_mapping mapping = { .end = 1 << 16, .code = &code };
	const struct op_space space = { { &mapping, 1, 1 } };
	const struct op_user_stack stack = {
		{ size, 0x100000, 0x100010, 0x100020, 64 }, size % 4, (uint32_t)size, bytes
	};
	uint64_t chain[32];
	struct op_unwinding unwinding = { &space, the_page, page, chain, OP_COUNT_OF(chain) };
	if (op_unwind(&stack, &unwinding) || unwinding.end == OP_STACK_UNCHECKED)
		abort();

	const uint64_t followed[] = { size, 64, 128, 1 << 20 };
	unwinding.followed = followed;
	unwinding.followed_length = OP_COUNT_OF(followed);
	if (op_unwind(&stack, &unwinding))
		abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
	struct op_cursor all = op_cursor_over(bytes, size, false);
	const struct op_exidx exidx = { op_cursor_over(bytes, size / 2, false), 0, bytes_at, &all };
	OP_LOCAL(op_rule_page) page = { 0 };
	for (uint64_t vaddr = 0, end; vaddr < OP_RULE_PAGE_BYTES; vaddr = end) {
		struct op_rule rule = op_exidx_rule(&exidx, vaddr, &end);
		op_arm_frame_correct(all, size / 2 % OP_ARM_PROLOGUE_BYTES, &rule);
		rule.start = (uint16_t)vaddr;
		if (end <= vaddr || op_vec_push(&page.rules, rule))
			abort();
	}
	op_x86_frame_advance(&(struct op_x86_frame){ 0 }, all);
	op_exidx_mark(
		all, 8,
		memset(op_buffer_extend(&page.marks, OP_RULE_MARK_BYTES), 0, OP_RULE_MARK_BYTES));
	walk(&page, bytes, size);

	OP_LOCAL(op_rule_page) forged = { 0 };
	struct op_cursor rest = all;
	if (op_rule_page_decode(&rest, &forged))
		walk(&forged, bytes, size);
	return 0;
}
