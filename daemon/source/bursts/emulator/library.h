/* Finds the versions of string routines that Unicorn cannot run, in a loaded 64-bit library.
 *
 * The emulator intercepts those, and does their work in C (routines.c). They have no symbols. But
 * each routine is exported as an IFUNC, whose resolver takes the address of every version that it
 * may choose. What is learnt of a file holds in any process.
 *
 * libelf cannot help: it needs the file, and the emulator has only the process's memory, where
 * there are no section headers and the loader has relocated the dynamic section. */
#pragma once

#include "daemon/source/bursts/emulator/isa.h"
#include "libop/base/table.h"

struct op_entry_point {
	struct op_entry_key {
		uint64_t file;
		uint64_t offset; /* from its base; 0 marks a file that has been searched */
	} key;
	const struct op_emulated_routine *routine;
};

/* All zeroes is an empty one. */
struct op_libraries {
	OP_TABLE(struct op_entry_point) entries;
};

/* Code that is not emulated: when it is entered, the routine does its work instead. */
struct op_intercept {
	uint64_t key; /* an address */
	const struct op_emulated_routine *routine;
};

struct op_intercepts {
	OP_TABLE(struct op_intercept) table;
	OP_VEC(uint64_t) bases; /* of the files that the table covers */
};

/* Adds the routines of the file that a page is from. */
OP_MUST_CHECK struct op_error *op_libraries_find(struct op_libraries *libraries,
						 const struct op_isa *isa, struct op_memory *memory,
						 struct op_disassembler *disassembler,
						 struct op_code_page page,
						 struct op_intercepts *out);

/* Adds the clock functions of the vDSO, whose code reads pages that the kernel lets nobody copy.
 * `page` is the address of code that is in no file. Adds nothing unless that is the vDSO. */
OP_MUST_CHECK struct op_error *op_vdso_find(struct op_memory *memory, uint64_t page,
					    struct op_intercepts *out);
