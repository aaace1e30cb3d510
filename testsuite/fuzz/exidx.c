/* .ARM.exidx and .ARM.extab, what each architecture reads from code, and the walk that their rules
 * lead over a made-up stack. */
#include "libop/unwind/exidx.h"
#include "libop/engine/mapped_file.h"
#include "libop/unwind/unwind.h"

static struct op_cursor bytes_at(void *argument, uint64_t vaddr)
{
	struct op_cursor rest = *(const struct op_cursor *)argument;
	op_cursor_take(&rest, vaddr);
	return rest;
}

static const struct op_arch *const arches[] = { &op_arch_x86_64, &op_arch_i386, &op_arch_aarch64,
						&op_arch_arm };
static struct op_cursor all;

static struct op_cursor code_at(const struct op_frame_code *code, uint64_t vaddr)
{
	(void)code;
	return bytes_at(&all, vaddr);
}

static void read_code(const struct op_arch *arch, uint64_t vaddr)
{
	struct op_frame_code code = { .bytes_at = code_at, .is_vdso = true };
	struct op_rule rule = { .kind = OP_RULE_NONE };
	uint64_t found;
	if (arch->frames.amend_rule)
		arch->frames.amend_rule(&code, vaddr, &rule, &found);
	if (arch->frames.preempt_tables)
		arch->frames.preempt_tables(&code, vaddr, &rule);
	arch->plt.read_entry(&(struct op_cursor){ all.at, all.left, all.swap, false }, vaddr, 0,
			     &found);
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
		{ size, 0x100000, 0x100010, 0x100020, 64 }, arches[size % 4], (uint32_t)size, bytes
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
	all = op_cursor_over(bytes, size, false);
	const struct op_exidx exidx = { op_cursor_over(bytes, size / 2, false), 0, bytes_at, &all };
	OP_LOCAL(op_rule_page) page = { 0 };
	for (uint64_t vaddr = 0, end; vaddr < OP_RULE_PAGE_BYTES; vaddr = end) {
		struct op_rule rule = op_exidx_rule(&exidx, vaddr, &end);
		uint64_t unused;
		op_arch_arm.frames.amend_rule(&(struct op_frame_code){ .bytes_at = code_at },
					      size / 2 % 48, &rule, &unused);
		rule.start = vaddr % OP_RULE_PAGE_BYTES;
		if (end <= vaddr || op_vec_push(&page.rules, rule))
			abort();
	}
	for (size_t i = 0; i < OP_COUNT_OF(arches); i++)
		read_code(arches[i], size / 2);
	uint8_t *marks = op_buffer_extend(&page.marks, OP_RULE_MARK_BYTES);
	op_cursor_copy(&(struct op_cursor){ bytes, size }, marks, OP_RULE_MARK_BYTES);
	walk(&page, bytes, size);

	OP_LOCAL(op_rule_page) forged = { 0 };
	struct op_cursor rest = all;
	if (op_rule_page_decode(&rest, &forged))
		walk(&forged, bytes, size);
	return 0;
}
