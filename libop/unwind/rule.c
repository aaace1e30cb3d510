#include "libop/unwind/rule.h"

void op_rule_page_encode(const struct op_rule_page *page, struct op_buffer *out)
{
	op_buffer_varint(out, page->rules.count);
	op_buffer_append(out, page->rules.items, page->rules.count * sizeof(struct op_rule));
	op_buffer_u8(out, page->marks.size > 0);
	op_buffer_append(out, page->marks.bytes, page->marks.size);
}

bool op_rule_page_decode(struct op_cursor *in, struct op_rule_page *page)
{
	const uint64_t count = op_cursor_varint(in);
	if (count > OP_RULE_PAGE_BYTES + 1 ||
	    (count && op_vec_reserve(&page->rules, (size_t)count)))
		return false;
	while (page->rules.count < count) {
		struct op_rule rule;
		op_cursor_copy(in, &rule, sizeof rule);
		if (in->failed || rule.kind > OP_RULE_UNUSABLE || rule.base >= OP_USER_REGISTERS)
			return false;
		page->rules.items[page->rules.count++] = rule;
	}
	const struct op_cursor marks =
		op_cursor_split(in, op_cursor_u8(in) ? OP_RULE_MARK_BYTES : 0);
	if (marks.left)
		op_buffer_append(&page->marks, marks.at, marks.left);
	return !in->failed && !page->marks.failed;
}
