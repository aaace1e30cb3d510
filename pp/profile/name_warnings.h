/* The warnings about binaries that could not be found or used. A long session can have thousands
 * of them, so a binary is warned of only if the output lacks something because of it. The few with
 * the most samples are named, and the rest are counted in one line.
 *
 * This is private to functions.c, which notes in `images` what the output needed. */
#pragma once

#include "pp/profile/profile.h"

struct op_problem_image {
	uint32_t key; /* the image */
	const struct op_binary *binary;
	bool lacks_names; /* an address in the output has none */
	bool needs_file;  /* the output wants its lines or its code */
	bool hidden;      /* the output has no row of it */

	bool counted; /* nameless_samples has been worked out */
	uint64_t nameless_samples;
};

/* All zeroes is an empty one. */
struct op_name_warnings {
	OP_TABLE(struct op_problem_image) images; /* those with an op_binary_warning() */
	uint64_t *samples;                        /* by image; NULL until needed */
	uint64_t all_samples;
	struct op_notice notice;
};

void op_name_warnings_release(struct op_name_warnings *warnings);

/* Brings the profile's messages up to date with `images`. */
OP_MUST_CHECK struct op_error *op_name_warnings_update(struct op_name_warnings *warnings,
						       const struct op_profile *profile);
