/* One DWARF compilation unit: its line table, and an index of its functions and inlined calls by
 * address. Each is read when first needed. Addresses here are the DWARF's own.
 *
 * libdw parses the DIEs. The index is ours because dwarf_getscopes() walks the unit again for every
 * address: for 50,000 random addresses in opreport it took 2.3 s of CPU time, and this 0.36 s. */
#pragma once

#include <elfutils/libdw.h>

#include "libop/base/table.h"
#include "pp/symbols/dwarf/debug_info.h"
#include "pp/symbols/dwarf/discarded.h"
#include "pp/symbols/dwarf/line_table.h"
#include "pp/symbols/dwarf/package.h"

/* A function, or one inlined call of one. */
struct op_scope {
	Dwarf_Die die;
	uint32_t caller; /* the position, plus one, of the scope that it is inlined in */
	bool described;
	struct op_source_frame frame; /* its position is that of the call, in the caller */
};

struct op_file_name {
	uintptr_t key; /* libdw's string */
	char *path;
};

/* What the units of one file have in common. */
struct op_dwarf_shared {
	char *directory;                /* of the debug file, where split DWARF is looked for */
	struct op_cursor line_programs; /* .debug_line */
	struct op_ranges code;          /* the sections of code */
	struct op_function_starts starts;
	struct op_package package; /* empty if there is none */
};

/* All zeroes but for `die` and `shared` is one that has not been read. */
struct op_dwarf_unit {
	Dwarf_Die die; /* with split DWARF, the skeleton */
	struct op_dwarf_shared *shared;
	struct op_packaged_unit *packaged; /* its rest, from a package; debug_info.c frees it */

	bool lines_read;
	bool lines_unreadable;
	struct op_line_table lines;
	Dwarf_Files *files;

	bool scopes_read;
	const char *producer;
	OP_VEC(struct op_scope) scopes;
	struct op_ranges extents;
	OP_TABLE(struct op_file_name) file_names;
};

void op_dwarf_unit_release(struct op_dwarf_unit *unit);

/* Both of these lower *end to where the answer changes. */
bool op_dwarf_unit_position(struct op_dwarf_unit *unit, uint64_t address,
			    struct op_source_position *out, uint64_t *end);
OP_MUST_CHECK struct op_error *op_dwarf_unit_chain(struct op_dwarf_unit *unit, uint64_t address,
						   struct op_inline_chain *chain, uint64_t *end);

/* The name of the .dwo file that holds the rest of the unit, or NULL. */
const char *op_dwarf_unit_split_name(struct op_dwarf_unit *unit);

/* Where that file is; the caller frees it. NULL unless libdw can open it safely. */
char *op_dwarf_unit_split_path(struct op_dwarf_unit *unit);

/* Adds the addresses that a DIE covers, less those of code that the linker discarded. */
OP_MUST_CHECK struct op_error *op_dwarf_unit_add_ranges(struct op_dwarf_unit *unit, Dwarf_Die *die,
							uint32_t item, struct op_ranges *ranges);

/* The rest is for icf.c. */

void op_dwarf_unit_read_lines(struct op_dwarf_unit *unit);

/* The symbol at an address that has the name of a function, or NULL. */
const char *op_dwarf_unit_symbol_of(struct op_dwarf_unit *unit, Dwarf_Die *die, uint64_t address);

struct op_die_visit {
	Dwarf_Die die;
	uint32_t scope; /* the visitor's own: what it leaves here, the DIE's children start with */
};

typedef struct op_error *op_die_visitor(void *argument, struct op_die_visit *visit, int tag);

/* Visits each DIE below `root` that is a function or may hold one, parents first, starting with
 * scope 1. A NULL root is the whole unit, which starts with scope 0 and has its `producer` set. */
OP_MUST_CHECK struct op_error *op_dwarf_walk(struct op_dwarf_unit *unit, Dwarf_Die *root,
					     op_die_visitor *visitor, void *argument);
