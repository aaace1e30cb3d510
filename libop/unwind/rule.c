#include "libop/unwind/rule.h"

void op_rule_page_add_details(struct op_rule_page *page, const struct op_buffer *entries,
			      struct op_rule *rule)
{
	struct op_cursor all = op_cursor_over(page->details.bytes, page->details.size, false);
	size_t at = 0;
	for (; all.left && !all.failed; at = page->details.size - all.left) {
		const struct op_cursor known = op_cursor_split(&all, op_cursor_varint(&all));
		if (known.left == entries->size &&
		    (!known.left || !memcmp(known.at, entries->bytes, known.left)))
			break;
	}
	if (at == page->details.size) {
		if (at + entries->size + sizeof(uint32_t) > UINT16_MAX)
			return;
		op_buffer_varint(&page->details, entries->size);
		op_buffer_append(&page->details, entries->bytes, entries->size);
	}
	rule->has_details = !entries->failed && !page->details.failed;
	rule->details_at = (uint16_t)at;
}

struct op_cursor op_rule_page_details(const struct op_rule_page *page, const struct op_rule *rule)
{
	if (!rule->has_details)
		return (struct op_cursor){ .failed = true };
	struct op_cursor all = op_cursor_over(page->details.bytes, page->details.size, false);
	op_cursor_take(&all, rule->details_at);
	return op_cursor_split(&all, op_cursor_varint(&all));
}

void op_rule_page_encode(const struct op_rule_page *page, struct op_buffer *out)
{
	op_buffer_varint(out, page->rules.count);
	op_buffer_append(out, page->rules.items, page->rules.count * sizeof(struct op_rule));
	op_buffer_u8(out, page->marks.size > 0);
	op_buffer_append(out, page->marks.bytes, page->marks.size);
	op_buffer_varint(out, page->details.size);
	op_buffer_append(out, page->details.bytes, page->details.size);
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
		if (in->failed || rule.kind > OP_RULE_UNUSABLE ||
		    rule.base >= OP_USER_REGISTERS + OP_GENERAL_REGISTERS)
			return false;
		page->rules.items[page->rules.count++] = rule;
	}
	const struct op_cursor marks =
		op_cursor_split(in, op_cursor_u8(in) ? OP_RULE_MARK_BYTES : 0);
	if (marks.left)
		op_buffer_append(&page->marks, marks.at, marks.left);
	const struct op_cursor details = op_cursor_split(in, op_cursor_varint(in));
	if (details.left > UINT16_MAX)
		return false;
	if (details.left)
		op_buffer_append(&page->details, details.at, details.left);
	return !in->failed && !page->marks.failed && !page->details.failed;
}
