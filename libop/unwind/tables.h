/* Making pages of rules from an ELF file's tables. It runs in the worker. */
#pragma once

#include "libop/base/cursor.h"
#include "libop/unwind/rule.h"

/* Encodes the page that starts at each file offset, of the file at `fd`, or if that is -1 of these
 * bytes. Where there are no tables the page has no rules, which is no error. */
OP_MUST_CHECK struct op_error *op_rule_pages_make(int fd, struct op_cursor bytes,
						  struct op_cursor offsets, struct op_buffer *out);

void op_rule_page_encode(const struct op_rule_page *page, struct op_buffer *out);

/* Takes the next page. False, and perhaps a part of it, if the bytes are not one. */
bool op_rule_page_decode(struct op_cursor *in, struct op_rule_page *page);
