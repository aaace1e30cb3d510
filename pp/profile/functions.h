/* The symbolizer: it turns an image and an offset of a profile into a function, which has an id, a
 * name and a source position.
 *
 *	OP_TRY(op_profile_function_at(profile, count->key.image, count->key.offset, &id));
 *	puts(op_profile_function_name(profile, id));
 *
 * A binary is looked for when it is first needed. One that cannot be found is no error: it adds a
 * warning to the profile's messages. All that is returned belongs to the profile. */
#pragma once

#include "libop/model/merge.h"
#include "pp/profile/profile.h"

enum op_function_kind {
	OP_FUNCTION_SYMBOL,
	OP_FUNCTION_INLINED, /* every inlined copy of one function in an image */
	OP_FUNCTION_UNNAMED, /* all of an image that no symbol holds; it has the image's name */
	OP_FUNCTION_OTHER,   /* an image's "[other]" */
};

struct op_function {
	struct op_function_key {
		uint64_t which; /* a symbol's position in op_binary_symbols() */
		uint32_t image;
		uint32_t kind; /* enum op_function_kind */
	} key;
	const char *name;               /* mangled */
	const struct op_symbol *symbol; /* NULL for the other kinds */
	uint64_t vaddr; /* the symbol's, or the first seen in an inlined one, or 0 */
	struct op_source_position declared; /* private: see op_profile_function_position() */
	char *demangled;                    /* private: see op_profile_function_name() */
};

/* An image's binary, for a caller that needs its lines or its code. Warns if they are missing. */
OP_MUST_CHECK struct op_error *op_profile_binary(struct op_profile *profile, uint32_t image,
						 struct op_binary **out);

/* The same, for a caller that only converts addresses, so with no warning. NULL until an offset
 * in the image, other than [other], has been looked up. */
struct op_binary *op_profile_opened_binary(const struct op_profile *profile, uint32_t image);

/* Every offset has a function. Ids count up from 0 as functions are first met. */
OP_MUST_CHECK struct op_error *op_profile_function_at(struct op_profile *profile, uint32_t image,
						      uint64_t offset, uint32_t *function);

/* Replaces the chain with the offset's function and then, if `inlined`, the functions inlined
 * there, innermost last. */
OP_MUST_CHECK struct op_error *op_profile_functions_at(struct op_profile *profile, uint32_t image,
						       uint64_t offset, bool inlined,
						       struct op_ids *chain);

/* Withdraws the warnings about binaries that hold none of these functions. A tool that hides
 * some rows calls this before it prints the rest. */
OP_MUST_CHECK struct op_error *op_profile_warn_only_of(struct op_profile *profile,
						       const struct op_ids *shown);

size_t op_profile_function_count(const struct op_profile *profile);

/* On loan until another function is met; its strings last as long as the profile. */
const struct op_function *op_profile_function(const struct op_profile *profile, uint32_t function);

/* Demangled as the request asked. An inlined function's ends in " (inlined)". */
const char *op_profile_function_name(struct op_profile *profile, uint32_t function);

/* Of a symbol's first instruction, or an inlined function's declaration. No file if unknown. */
struct op_source_position op_profile_function_position(struct op_profile *profile,
						       uint32_t function);
