/* A binary is a recorded image together with the files that were found for it. It answers what is
 * at an address: the symbol, the source line, the inlined calls and the code. Make one finder
 * (search/finder.h), call op_binary_open() for each image, and turn each sampled offset into an
 * address with op_binary_vaddr().
 *
 * Every query takes that `vaddr`, the link-time address that objdump shows. Where there is none (a
 * module, generated code, a kernel without its vmlinux) the vaddr is the offset. Pointers that are
 * returned are valid until the binary is freed, and every name is untrusted text.
 *
 * The folders below do the work: search/ finds the files, elf/ opens them, symtab/ gives names, and
 * dwarf/ gives lines. */
#pragma once

#include "pp/code/target.h"
#include "pp/symbols/dwarf/debug_info.h"
#include "pp/symbols/search/finder.h"
#include "pp/symbols/symtab/symbol.h"

struct op_binary;

/* Looks for an image's files and reads its symbols. Finding nothing is no error: the binary then
 * has no symbols, and op_binary_warning() says why. The caller frees the binary before the finder,
 * and until then neither changes nor releases the image (the struct itself may move). */
OP_MUST_CHECK struct op_error *op_binary_open(struct op_finder *finder,
					      const struct op_image *image, struct op_binary **out);
void op_binary_free(struct op_binary *binary);
OP_DEFINE_SCOPED(op_binary)

/* Addresses */

/* False for [other], [unknown], and an offset that lies in no known segment. */
bool op_binary_vaddr(const struct op_binary *binary, uint64_t offset, uint64_t *vaddr);

/* The address to print: that of generated code loses its load generation. */
uint64_t op_binary_shown_vaddr(const struct op_binary *binary, uint64_t vaddr);

struct op_target op_binary_target(const struct op_binary *binary);

/* The PT_LOADs of the file that ran; none for the kernel, modules and generated code. */
const struct op_segment *op_binary_segments(const struct op_binary *binary, size_t *count);

enum op_language {
	OP_LANGUAGE_OTHER, /* C and C++ among them, and what cannot be told */
	OP_LANGUAGE_GO,
	OP_LANGUAGE_RUST,
};

/* Which toolchain built it, so that advice can fit. This works on a stripped file too. */
enum op_language op_binary_language(const struct op_binary *binary);

/* Symbols */

/* The symbols of code, sorted by address. Of several at one address, only the best-known name is
 * kept. A symbol's position in this array serves as its id. */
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

/* The whole file that has its code; empty if none was found. */
struct op_cursor op_binary_contents(struct op_binary *binary);

/* For listings of its code. What is at an address is as the mapping symbols, or else the function's
 * symbol, say. */
struct op_code_view op_binary_code_view(struct op_binary *binary);

/* Source. The first of these calls looks for debug information, and each compilation unit is read
 * when an address first falls in it. Damaged information counts as none. */

bool op_binary_has_source(struct op_binary *binary);

/* The line table's last row for the address. False if there is none. */
bool op_binary_position(struct op_binary *binary, uint64_t vaddr, struct op_source_position *out);

/* Leaves no frames where the debug information knows no function. To walk a function's positions,
 * ask again at chain->end_vaddr. */
OP_MUST_CHECK struct op_error *op_binary_inline_chain(struct op_binary *binary, uint64_t vaddr,
						      struct op_inline_chain *chain);

/* The functions that identical code folding merged at an address, or NULL if it merged none there.
 * Free the result before the binary. */
OP_MUST_CHECK struct op_error *op_binary_icf_group(struct op_binary *binary, uint64_t vaddr,
						   struct op_icf_group **out);

/* What was found */

/* NULL if no file on disk has that role. One file may have all three. */
const char *op_binary_path(struct op_binary *binary, enum op_file_role role);

/* The zip archive in which its code was found, or NULL. */
const char *op_binary_archive(struct op_binary *binary);

OP_MUST_CHECK struct op_error *op_binary_companions(struct op_binary *binary,
						    struct op_companions *out);

/* The copy of /proc/kallsyms in perf's cache that gave its names, or NULL. */
const char *op_binary_kallsyms(const struct op_binary *binary);

/* What a tool should say after "warning: ", such as "PATH could not be found.", or NULL. */
const char *op_binary_warning(const struct op_binary *binary);

/* The kind of warning: a file is used although it could not be checked; or only another build was
 * found at the recorded path. */
bool op_binary_is_in_doubt(const struct op_binary *binary);
bool op_binary_is_replaced(const struct op_binary *binary);

/* Advice for the user on how to get source lines. */
const char *op_binary_fix_for_lines(const struct op_binary *binary);

/* Advice on how to get the symbols that it lacks, or NULL if it lacks none. */
const char *op_binary_fix_for_names(const struct op_binary *binary);

/* Appends the binary's paragraph of `opreport --explain`, escaped for a terminal: its identity,
 * each location tried with the result, and the fix. */
void op_binary_explain(struct op_binary *binary, struct op_buffer *out);
