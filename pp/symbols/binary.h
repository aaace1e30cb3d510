/* An image with its symbols, source lines and code, from whichever files the finder found.
 *
 * A session holds offsets; everything here takes a `vaddr`, the link-time address that objdump
 * shows. Where there is no such address (a module, generated code, a kernel without its vmlinux)
 * the vaddr is the offset. All that is returned by pointer is on loan until the binary is freed,
 * and every name in it is untrusted text. */
#pragma once

#include "libop/model/image.h"

struct op_binary;

void op_binary_free(struct op_binary *binary);
OP_DEFINE_SCOPED(op_binary)

/* Addresses */

/* False for [other], [unknown], and an offset that lies in no known segment. */
bool op_binary_vaddr(const struct op_binary *binary, uint64_t offset, uint64_t *vaddr);

/* The address to print: that of generated code loses its load generation. */
uint64_t op_binary_shown_vaddr(const struct op_binary *binary, uint64_t vaddr);

struct op_target {
	uint16_t elf_machine; /* EM_*, or 0 when not known */
	uint8_t word_bytes;   /* 4, 8, or 0 when not known */
	bool big_endian;
	uint16_t elf_type;  /* ET_*, or 0 without a file */
	uint32_t elf_flags; /* e_flags, or 0 without a file */
	bool bolted;        /* the file is an output of BOLT */
};

struct op_target op_binary_target(const struct op_binary *binary);

/* The PT_LOADs of the file that ran; none for the kernel, modules and generated code. */
const struct op_segment *op_binary_segments(const struct op_binary *binary, size_t *count);

enum op_language {
	OP_LANGUAGE_OTHER, /* C and C++ among them, and what cannot be told */
	OP_LANGUAGE_GO,
	OP_LANGUAGE_RUST,
};

/* Whose toolchain built it, so that advice fits. It can be told of a stripped file too. */
enum op_language op_binary_language(const struct op_binary *binary);

/* Symbols */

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

/* The symbols of code, by address: one for each address, the best known of its aliases. A symbol's
 * position in this array serves as its id. */
const struct op_symbol *op_binary_symbols(const struct op_binary *binary, size_t *count);

/* The innermost symbol that holds the address, or NULL. */
const struct op_symbol *op_binary_symbol_at(const struct op_binary *binary, uint64_t vaddr);

/* Whether a symbol holds any address from low_vaddr up to end_vaddr. */
bool op_binary_names_any(const struct op_binary *binary, uint64_t low_vaddr, uint64_t end_vaddr);

/* The function that the unwind tables have at an address that no symbol holds, less any part of it
 * that a symbol does hold. False if they have none. */
bool op_binary_unnamed_function(struct op_binary *binary, uint64_t vaddr, uint64_t *low_vaddr,
				uint64_t *end_vaddr);

/* Code */

/* The bytes from vaddr to the end of its section, of code or of data, or NULL if no file that was
 * found has them. Of a module there is only the code, which is not relocated. */
const uint8_t *op_binary_code(struct op_binary *binary, uint64_t vaddr, size_t *size);

enum op_code_kind {
	OP_CODE_NATIVE, /* on 32-bit Arm, the Arm instruction set */
	OP_CODE_THUMB,
	OP_CODE_DATA, /* a literal pool or a table */
};

/* What the mapping symbols, or else the function's symbol, say is at the address. *end_vaddr is
 * where that may next change. */
enum op_code_kind op_binary_code_kind(const struct op_binary *binary, uint64_t vaddr,
				      uint64_t *end_vaddr);

/* Source. The first of these calls looks for debug information, and each compilation unit is read
 * when an address first falls in it. Damaged information counts as none. */

bool op_binary_has_source(struct op_binary *binary);

struct op_source_position {
	const char *file; /* with the compilation directory; NULL when not known */
	uint32_t line;    /* 0 when not known */
	uint32_t column;
	uint32_t discriminator; /* as stored, not decoded */
};

/* The line table's last row for the address. False if there is none. */
bool op_binary_position(struct op_binary *binary, uint64_t vaddr, struct op_source_position *out);

struct op_source_frame {
	const char *name;       /* the linkage name, else the plain one; NULL when not known */
	const char *plain_name; /* DW_AT_name, or NULL */
	uint32_t declaration_line;
	struct op_source_position
		position; /* in this function: the address, or the next frame's call */
};

/* All zeroes is an empty one. Pass the same one again to save allocations. */
struct op_inline_chain {
	OP_VEC(struct op_source_frame) frames; /* the real function first, the innermost last */
	const char *producer;                  /* of the compilation unit, or NULL */
	bool lines_unreadable;                 /* the unit's: the innermost frame has no position */
	uint64_t end_vaddr; /* the answer, even an empty one, holds from vaddr up to here */
};

void op_inline_chain_release(struct op_inline_chain *chain);

/* Leaves no frames where the debug information knows no function. To walk a function's positions,
 * ask again at chain->end_vaddr. */
OP_MUST_CHECK struct op_error *op_binary_inline_chain(struct op_binary *binary, uint64_t vaddr,
						      struct op_inline_chain *chain);

/* The functions that the linker folded into the one at an address; NULL if it folded none there.
 * The result borrows from the binary. */
struct op_icf_group;
OP_MUST_CHECK struct op_error *op_binary_icf_group(struct op_binary *binary, uint64_t vaddr,
						   struct op_icf_group **out);
void op_icf_group_free(struct op_icf_group *group);
OP_DEFINE_SCOPED(op_icf_group)

/* The symbol of one of them, counting from 0; NULL after the last. */
const char *op_icf_group_symbol(const struct op_icf_group *group, size_t which);

/* As op_binary_inline_chain(), in that function's own lines. */
OP_MUST_CHECK struct op_error *op_icf_group_chain(struct op_icf_group *group, size_t which,
						  uint64_t vaddr, struct op_inline_chain *chain);

/* What was found */

enum op_file_role {
	OP_FILE_CODE,    /* the binary itself, perhaps stripped */
	OP_FILE_SYMBOLS, /* where the names came from */
	OP_FILE_DEBUG,   /* where the DWARF is; asking looks for it */
};

/* NULL if no file on disk plays that part. One file may play all three. */
const char *op_binary_path(struct op_binary *binary, enum op_file_role role);

/* Files that the debug file cannot do without: a dwz supplement, and split DWARF. */
struct op_companions {
	struct op_strings names; /* under which each is found from the debug file's directory */
	struct op_strings paths; /* where each is now; "" if it is missing */
};

void op_companions_release(struct op_companions *companions);
OP_MUST_CHECK struct op_error *op_companions_add(struct op_companions *companions, const char *name,
						 const char *path);
OP_MUST_CHECK struct op_error *op_binary_companions(struct op_binary *binary,
						    struct op_companions *out);

enum op_attempt_result {
	OP_ATTEMPT_USED,
	OP_ATTEMPT_SPARE, /* it matches, but adds nothing to a file that is used */
	OP_ATTEMPT_ABSENT,
	OP_ATTEMPT_UNREADABLE, /* not a regular file, no permission, not ELF, damaged */
	OP_ATTEMPT_MISMATCH,   /* another build */
	OP_ATTEMPT_UNCHECKED,  /* there is no identity to check it against */
};

struct op_attempt {
	char *location;
	char *reason; /* a phrase, such as "another build: its build-id is 12ab" */
	enum op_attempt_result result;
};

/* The places tried so far, in order. On loan until the next call that looks for a file. */
const struct op_attempt *op_binary_attempts(const struct op_binary *binary, size_t *count);

/* What a tool should say after "warning: ", such as "PATH could not be found.", or NULL. */
const char *op_binary_warning(const struct op_binary *binary);

/* Which warning that is: a file is used unchecked; or only another build was found. */
bool op_binary_is_in_doubt(const struct op_binary *binary);
bool op_binary_is_replaced(const struct op_binary *binary);

/* What would give the binary the source lines that it lacks. */
const char *op_binary_fix_for_lines(const struct op_binary *binary);

/* What would give the binary the symbols that it lacks, or NULL. */
const char *op_binary_fix_for_names(const struct op_binary *binary);

/* Appends the binary's paragraph of `opreport --explain`, escaped for a terminal: its identity,
 * each place tried with the verdict, and the fix. */
void op_binary_explain(struct op_binary *binary, struct op_buffer *out);
