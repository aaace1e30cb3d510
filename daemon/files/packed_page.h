/* A page of rules in about a third of its memory, for while no stack passes through it.
 *
 * A page has many rules but few kinds of them, and few places that a call returns to. So the kinds
 * are listed once, and the rest is distances. The bytes never leave the process. */
#pragma once

#include "libop/unwind/rule.h"

/* Fills an empty buffer, with no room to spare. */
OP_MUST_CHECK struct op_error *op_rule_page_pack(const struct op_rule_page *page,
						 struct op_buffer *out);

/* Fills an empty page. After an error the caller still releases it. */
OP_MUST_CHECK struct op_error *op_rule_page_unpack(const struct op_buffer *packed,
						   struct op_rule_page *page);
