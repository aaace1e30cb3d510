/* Makes pages of rules from an ELF file: from Go's table (go.h), its DWARF tables (cfi.h), its
 * .ARM.exidx (exidx.h), and what the architecture can tell from the code itself. It needs libdw.
 * The file is mapped, and one that shrinks meanwhile raises SIGBUS, so the recorder calls this in
 * its worker process. */
#pragma once

#include "libop/unwind/rule.h"

/* The bytes are borrowed for as long as the tables are open; the rest only to open them. */
struct op_tables_source {
	int fd;                 /* the file; or -1, */
	struct op_cursor bytes; /* for these, which libelf may write to */
	const char *path;       /* optional: its debug file is looked for there (debug_file.h) */
	const char *debug_path; /* optional: that file, if it is known */
};

struct op_tables;

/* A file that is not ELF, or has no tables, is no error: its pages have no rules. */
OP_MUST_CHECK struct op_error *op_tables_open(const struct op_tables_source *source,
					      struct op_tables **out);
void op_tables_free(struct op_tables *tables);
OP_DEFINE_SCOPED(op_tables)

/* Fills in an empty page, for the code from that file offset. */
OP_MUST_CHECK struct op_error *op_tables_make_page(struct op_tables *tables, uint64_t offset,
						   struct op_rule_page *page);

/* Encodes the page that starts at each of the file offsets. */
OP_MUST_CHECK struct op_error *op_rule_pages_make(const struct op_tables_source *source,
						  struct op_cursor offsets, struct op_buffer *out);
