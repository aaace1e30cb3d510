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
	bool unread;                  /* empty for want of the file, which may well have tables */
};

static inline void op_rule_page_release(struct op_rule_page *page)
{
	op_vec_release(&page->rules);
	op_buffer_release(&page->marks);
}

void op_rule_page_encode(const struct op_rule_page *page, struct op_buffer *out);

/* Takes the next page, from bytes that are not trusted. False, and perhaps a part of it, if they
 * are not one. */
bool op_rule_page_decode(struct op_cursor *in, struct op_rule_page *page);
