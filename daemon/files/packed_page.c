#include "daemon/files/packed_page.h"

/* A rule names its kind by a byte, which is this for one that follows in full. */
#define NEW_KIND UINT8_MAX

/* The kinds of rule that a page has had so far. Each has the start 0. */
struct kinds {
	struct op_rule items[NEW_KIND];
	uint8_t count;
};

static void add_kind(struct kinds *kinds, const struct op_rule *rule)
{
	if (kinds->count < NEW_KIND)
		kinds->items[kinds->count++] = *rule;
}

static void pack_rules(const struct op_rule_page *page, struct op_buffer *out)
{
	struct kinds kinds;
	kinds.count = 0;
	int64_t start = 0;
	op_buffer_varint(out, page->rules.count);
	OP_VEC_EACH(each, &page->rules) {
		op_buffer_signed_varint(out, each->start - start);
		start = each->start;
		struct op_rule rule = *each;
		rule.start = 0;
		uint8_t kind = 0;
		while (kind < kinds.count && memcmp(&kinds.items[kind], &rule, sizeof rule) != 0)
			kind++;
		op_buffer_u8(out, kind < kinds.count ? kind : NEW_KIND);
		if (kind == kinds.count) {
			op_buffer_append(out, &rule, sizeof rule);
			add_kind(&kinds, &rule);
		}
	}
}

static void pack_marks(const struct op_buffer *marks, struct op_buffer *out)
{
	op_buffer_varint(out, marks->size);
	size_t last = 0;
	for (size_t at = 0; at < marks->size; at++)
		for (unsigned bits = marks->bytes[at]; bits; bits &= bits - 1) {
			const size_t bit = 8 * at + (size_t)__builtin_ctz(bits);
			op_buffer_varint(out, bit - last);
			last = bit;
		}
}

struct op_error *op_rule_page_pack(const struct op_rule_page *page, struct op_buffer *out)
{
	OP_LOCAL(op_buffer) roomy = { 0 };
	op_buffer_u8(&roomy, page->unread);
	pack_rules(page, &roomy);
	op_buffer_varint(&roomy, page->details.size);
	op_buffer_append(&roomy, page->details.bytes, page->details.size);
	pack_marks(&page->marks, &roomy);
	OP_TRY(op_buffer_check(&roomy));
	uint8_t *bytes = malloc(roomy.size + 1);
	if (!bytes)
		return op_error_no_memory();
	*out = (struct op_buffer){ .bytes = memcpy(bytes, roomy.bytes, roomy.size + 1),
				   .size = roomy.size,
				   .capacity = roomy.size + 1 };
	return NULL;
}

static struct op_error *unpack_rules(struct op_cursor *in, struct op_rule_page *page)
{
	const size_t count = (size_t)op_cursor_varint(in);
	if (count)
		OP_TRY(op_vec_reserve(&page->rules, count));
	struct kinds kinds;
	kinds.count = 0;
	for (int64_t start = 0; page->rules.count < count;) {
		struct op_rule *rule = &page->rules.items[page->rules.count++];
		start += op_cursor_signed_varint(in);
		const uint8_t kind = op_cursor_u8(in);
		if (kind < kinds.count) {
			*rule = kinds.items[kind];
		} else {
			op_cursor_copy(in, rule, sizeof *rule);
			add_kind(&kinds, rule);
		}
		rule->start = (uint16_t)((uint64_t)start % OP_RULE_PAGE_BYTES);
	}
	return NULL;
}

static struct op_error *unpack_marks(struct op_cursor *in, struct op_buffer *marks)
{
	const size_t size = (size_t)op_cursor_varint(in);
	if (!size)
		return NULL;
	if (!op_buffer_extend(marks, size))
		return op_error_no_memory();
	memset(marks->bytes, 0, size);
	for (size_t bit = 0; in->left;) {
		bit += (size_t)op_cursor_varint(in);
		marks->bytes[bit / 8] |= (uint8_t)(1U << bit % 8);
	}
	return NULL;
}

struct op_error *op_rule_page_unpack(const struct op_buffer *packed, struct op_rule_page *page)
{
	struct op_cursor in = op_cursor_over(packed->bytes, packed->size, OP_HOST_BIG_ENDIAN);
	page->unread = op_cursor_u8(&in);
	OP_TRY(unpack_rules(&in, page));
	const struct op_cursor details = op_cursor_split(&in, op_cursor_varint(&in));
	if (details.left)
		op_buffer_append(&page->details, details.at, details.left);
	OP_TRY(op_buffer_check(&page->details));
	return unpack_marks(&in, &page->marks);
}
