/* One named piece of code in a binary. symtab.h makes these, and op_binary_symbols() hands them
 * out. It is apart from symtab.h so that its users need none of libelf's types. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum op_binding {
	OP_BINDING_LOCAL,
	OP_BINDING_WEAK,
	OP_BINDING_GLOBAL,
};

struct op_symbol {
	const char *name;        /* mangled, without a symbol version; "NAME@plt" in a PLT */
	const char *source_file; /* of a local symbol, from the STT_FILE before it; or NULL */
	uint64_t vaddr;          /* without the Thumb bit */
	uint64_t size;           /* measured, if the symbol table gives none */
	enum op_binding binding;
	bool thumb;
	bool plt;
};
