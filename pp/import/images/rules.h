/* The unwind rules for a recording that holds copies of stacks, as from perf record --call-graph
 * dwarf. They are made as the recorder makes them, but at once, from the files that a report would
 * find, which may be of any architecture. */
#pragma once

#include "libop/engine/engine.h"
#include "libop/unwind/tables.h"
#include "pp/symbols/search/finder.h"

/* All zeroes is empty. */
struct op_imported_rules {
	struct op_finder *finder;
	OP_TABLE(struct op_imported_tables {
		struct op_digest key;     /* of the image */
		struct op_tables *tables; /* NULL if its file was not found */
		uint8_t *bytes;           /* that they are read from, if not from a file */
	}) files;
	OP_TABLE(struct op_imported_page {
		struct op_imported_page_key {
			struct op_digest image;
			uint64_t offset;
		} key;
		struct op_rule_page *page;
	}) pages;
	struct op_strings missing; /* the paths of the files that were not found */
};

void op_imported_rules_release(struct op_imported_rules *rules);

/* The page around an offset of an identified file, which lasts as long as `rules`. `search` may be
 * NULL. */
OP_MUST_CHECK struct op_error *op_imported_rules_look_up(struct op_imported_rules *rules,
							 const struct op_search *search,
							 struct op_mapped_file *code,
							 uint64_t offset,
							 const struct op_rule_page **page);

/* Says which files were missing, since a session keeps no stack to unwind later. */
OP_MUST_CHECK struct op_error *op_imported_rules_warn(const struct op_imported_rules *rules,
						      struct op_strings *warnings);
