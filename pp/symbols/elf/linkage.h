/* Reads the sections, symbols and relocations of one particular file, as BOLT or a compiler will
 * see them. Exporters use it to spell names as that file does. binary.h will not do for that, since
 * it mixes what it learns from all of an image's files. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "libop/base/vec.h"

struct op_linkage;

OP_MUST_CHECK struct op_error *op_linkage_open(const char *path, struct op_linkage **out);
void op_linkage_free(struct op_linkage *linkage);
OP_DEFINE_SCOPED(op_linkage)

/* Whether there is a section of this name whose bytes are in the file. */
bool op_linkage_has_section(const struct op_linkage *linkage, const char *name);
bool op_linkage_has_symbol(const struct op_linkage *linkage, const char *name);

struct op_linked_name {
	const char *text; /* borrowed, with its symbol version; NULL if there is no such symbol */

	/* Which of the local symbols of this name it is, of any type: from 1, in the order of
	 * addresses. 0 if it is not local. */
	uint32_t local_number;
};

/* What this file's symbol table calls the symbol that binary.h has at an address. */
struct op_linked_name op_linkage_name(const struct op_linkage *linkage, const char *name,
				      uint64_t vaddr);

struct op_vaddrs {
	uint64_t *items;
	size_t count;
	size_t capacity;
};

static inline void op_vaddrs_release(struct op_vaddrs *vaddrs)
{
	op_vec_release(vaddrs);
}

/* Adds the addends of the dynamic relocations that name no symbol: in a position-independent file,
 * the addresses of its own to which its data points. Packed relocations (RELR) are not read. */
OP_MUST_CHECK struct op_error *op_linkage_pointer_targets(const struct op_linkage *linkage,
							  struct op_vaddrs *targets);
