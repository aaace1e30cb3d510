/* The unwind rules for one 4 KiB page of a file's code. tables.h makes a page when a stack first
 * passes through it, and unwind.h walks stacks by them. A page can be encoded, since the recorder
 * has it made in another process. */
#pragma once

#include "libop/arch/frame.h"
#include "libop/base/buffer.h"
#include "libop/base/vec.h"

#define OP_RULE_PAGE_BYTES 4096

/* Where rules can be derived from code, a page has a bit for each byte, which is set if that is a
 * place that a call returns to. */
#define OP_RULE_MARK_BYTES (OP_RULE_PAGE_BYTES / 8)

struct op_rule_page {
	OP_VEC(struct op_rule) rules; /* by start */
	struct op_buffer marks;       /* empty, or OP_RULE_MARK_BYTES */
	struct op_buffer details;     /* of the rules that have them: see expression.h */
	bool unread;                  /* empty for want of the file, which may well have tables */
};

static inline void op_rule_page_release(struct op_rule_page *page)
{
	op_vec_release(&page->rules);
	op_buffer_release(&page->marks);
	op_buffer_release(&page->details);
}

/* Gives a rule these entries as its details. Past 64 KiB a page has no room, and it gets none. */
void op_rule_page_add_details(struct op_rule_page *page, const struct op_buffer *entries,
			      struct op_rule *rule);

/* The entries of a rule's details; a failed cursor if it has none. */
struct op_cursor op_rule_page_details(const struct op_rule_page *page, const struct op_rule *rule);

void op_rule_page_encode(const struct op_rule_page *page, struct op_buffer *out);

/* Takes the next page, from bytes that are not trusted. False, and perhaps a part of it, if they
 * are not one. */
bool op_rule_page_decode(struct op_cursor *in, struct op_rule_page *page);
