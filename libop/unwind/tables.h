/* Makes pages of rules from an ELF file: from its DWARF tables (cfi.h), its .ARM.exidx (exidx.h),
 * and what the architecture can tell from the code itself. It needs libdw. The file is mapped, and
 * one that shrinks meanwhile raises SIGBUS, so the recorder calls this in its worker process. */
#pragma once

#include "libop/unwind/rule.h"

/* Encodes the page that starts at each file offset, of the file at `fd`, or if that is -1 of these
 * bytes. Where there are no tables the page has no rules, which is no error. */
OP_MUST_CHECK struct op_error *op_rule_pages_make(int fd, struct op_cursor bytes,
						  struct op_cursor offsets, struct op_buffer *out);
