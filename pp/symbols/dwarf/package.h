/* A DWARF package (.dwp): the .dwo files of split DWARF, joined into one file with an index. Both
 * the GNU form for DWARF 4 and the standard one of DWARF 5 are read.
 *
 * libdw reads packages only from version 0.191. So a unit's share of each section is presented to
 * it here as a small file of its own. libdw then lacks the unit's skeleton, which it would need for
 * lists of addresses: those are read by op_packaged_unit_ranges(). */
#pragma once

#include <elfutils/libdw.h>

#include "libop/base/cursor.h"
#include "pp/symbols/elf/ranges.h"

/* The sections that a package is read with. Those from the skeleton's file are its debug_addr and
 * debug_ranges, and the rest are the package's. */
enum op_split_section {
	OP_SPLIT_INFO,
	OP_SPLIT_ABBREV,
	OP_SPLIT_STR_OFFSETS,
	OP_SPLIT_RNGLISTS,
	OP_SPLIT_STR,
	OP_SPLIT_CU_INDEX,
	OP_SPLIT_ADDR,
	OP_SPLIT_RANGES,
	OP_SPLIT_SECTION_COUNT
};

/* It borrows the bytes. A section that is absent is empty. */
struct op_package {
	struct op_cursor sections[OP_SPLIT_SECTION_COUNT];
};

/* Narrows the package's sections to those of the unit with this id. False if it has none. */
bool op_package_select(struct op_package *package, uint64_t id);

struct op_packaged_unit {
	struct op_package share; /* of each section */
	Elf *elf;
	Dwarf *dwarf;
	Dwarf_Die root;
	uint64_t base_address; /* the skeleton's */
	uint16_t version;
	uint8_t address_bytes;
};

/* Whether the package has the rest of a skeleton unit. */
bool op_package_has(const struct op_package *package, Dwarf_Die *skeleton);

/* NULL if it does not, or that is damaged. It borrows what the package does. */
struct op_packaged_unit *op_package_open_unit(const struct op_package *package,
					      Dwarf_Die *skeleton);
void op_packaged_unit_free(struct op_packaged_unit *unit);
OP_DEFINE_SCOPED(op_packaged_unit)

/* Adds the ranges of a list, up to any damage. `list` is the value of a DW_AT_ranges, which is an
 * offset, or with DW_FORM_rnglistx an index. */
OP_MUST_CHECK struct op_error *op_packaged_unit_ranges(const struct op_packaged_unit *unit,
						       uint64_t list, bool is_index,
						       struct op_ranges *out);

/* The same for a DIE of the unit that has that attribute. */
OP_MUST_CHECK struct op_error *op_packaged_die_ranges(const struct op_packaged_unit *unit,
						      Dwarf_Die *die, struct op_ranges *out);
