/* A profile specification is the words of a command line that choose samples, such as
 * "image:/bin/ls cpu:0,1"; see oprofile-spec(7). This module parses them into a list of values for
 * each tag, and tests a name or number against a list. load/select.c applies them to a session. */
#pragma once

#include "libop/base/buffer.h"
#include "libop/base/text.h"
#include "libop/model/labels.h"

/* How reports show a name that is empty, and so how to choose it. */
#define OP_NAME_EMPTY "\"\""

enum op_tag {
	OP_TAG_BINARY, /* a bare word */
	OP_TAG_IMAGE,
	OP_TAG_LIB_IMAGE,
	OP_TAG_IMAGE_EXCLUDE, /* the last of those that name images */
	OP_TAG_SESSION,
	OP_TAG_SESSION_EXCLUDE,
	OP_TAG_ARCHIVE,
	OP_TAG_EVENT, /* the tags before this one take paths */
	OP_TAG_COUNT,
	OP_TAG_UNIT_MASK,
	OP_TAG_FIRST_LABEL, /* every label key that has a name is a tag */
	OP_TAG_TOTAL = OP_TAG_FIRST_LABEL + OP_LABEL_KEY_COUNT
};

#define OP_TAG_OF_LABEL(key) ((enum op_tag)(OP_TAG_FIRST_LABEL + (key)))

/* Any value of a tag may match, and every tag that has values must. All zeroes chooses all of the
 * session "current". */
struct op_profile_spec {
	struct op_strings values[OP_TAG_TOTAL];
};

/* What a command line asks for: `spec`, or with "{ A } { B }" `spec` (B) against `baseline` (A). */
struct op_profile_specs {
	struct op_profile_spec spec;
	struct op_profile_spec baseline;
	bool differential;
};

void op_profile_spec_release(struct op_profile_spec *spec);
void op_profile_specs_release(struct op_profile_specs *specs);

/* Both add to *out, which starts as zeroes and is released by the caller even after an error.
 * The first refuses braces. */
OP_MUST_CHECK struct op_error *op_profile_spec_parse(const struct op_strings *words,
						     struct op_profile_spec *out);
OP_MUST_CHECK struct op_error *op_profile_specs_parse(const struct op_strings *words,
						      struct op_profile_specs *out);

/* Whether a value of the tag equals the text or, as a glob whose "*" crosses "/", matches it.
 * Event names match in any letter case. False for a tag without values. */
bool op_profile_spec_matches(const struct op_profile_spec *spec, enum op_tag tag, const char *text);

/* Whether a numeric tag lets a number through; one without values does. `known` is false for
 * data recorded without that separation, which only "all" and "*" match. */
bool op_profile_spec_allows_number(const struct op_profile_spec *spec, enum op_tag tag, bool known,
				   uint64_t number);

/* The mask of the keys whose tags do not let a set of labels through; 0 if the set is chosen.
 * A name matches as it was recorded, or as reports show it. */
uint32_t op_profile_spec_refused_labels(const struct op_profile_spec *spec,
					const struct op_labels *labels, uint32_t set);

/* Appends a term of printable characters that chooses this name, whatever it holds. */
void op_profile_spec_write_term(const struct op_label *name, struct op_buffer *out);

bool op_profile_spec_is_glob(const char *value);
