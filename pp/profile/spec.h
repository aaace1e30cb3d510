/* Profile specifications: the words of a command line that choose samples. See
 * oprofile-spec(7). Parsing and matching make no system calls. */
#pragma once

#include "libop/base/text.h"

enum op_spec_tag {
	OP_SPEC_BINARY, /* a bare word */
	OP_SPEC_IMAGE,
	OP_SPEC_LIB_IMAGE,
	OP_SPEC_IMAGE_EXCLUDE,
	OP_SPEC_SESSION,
	OP_SPEC_SESSION_EXCLUDE,
	OP_SPEC_ARCHIVE,
	OP_SPEC_EVENT,
	OP_SPEC_COUNT,
	OP_SPEC_UNIT_MASK,
	OP_SPEC_TGID,
	OP_SPEC_TID,
	OP_SPEC_CPU,
	OP_SPEC_TAGS
};

/* Any value of a tag may match, and every tag that has values must. All zeroes chooses all of the
 * session "current". */
struct op_spec {
	struct op_strings values[OP_SPEC_TAGS];
};

/* What a command line asks for: `spec`, or with "{ A } { B }" `spec` (B) against `baseline` (A). */
struct op_specs {
	struct op_spec spec;
	struct op_spec baseline;
	bool differential;
};

void op_spec_release(struct op_spec *spec);
void op_specs_release(struct op_specs *specs);

/* Both add to *out, which starts as zeroes and is released by the caller even after an error.
 * The first refuses braces. */
OP_MUST_CHECK struct op_error *op_spec_parse(const struct op_strings *words, struct op_spec *out);
OP_MUST_CHECK struct op_error *op_specs_parse(const struct op_strings *words, struct op_specs *out);

/* Whether a value of the tag equals the text or, as a glob whose "*" crosses "/", matches it.
 * Event names match in any letter case. False for a tag without values. */
bool op_spec_matches(const struct op_spec *spec, enum op_spec_tag tag, const char *text);

/* Whether a numeric tag lets a number through; one without values does. `known` is false for
 * data recorded without that separation, which only "all" and "*" match. */
bool op_spec_allows_number(const struct op_spec *spec, enum op_spec_tag tag, bool known,
			   uint64_t number);

bool op_spec_is_glob(const char *value);
