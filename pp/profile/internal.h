/* The part of a profile that only pp/profile may see: the session behind it, and the state for
 * finding binaries. Tools include profile.h instead. */
#pragma once

#include "pp/profile/functions.h"

/* Scripts match this. */
#define OP_TOO_STRICT "error: no sample files found: profile specification too strict ?"

/* One more enum op_separate, for a context's `separate`: anonymous memory is listed under its
 * application. Only --merge=lib turns it off. */
#define OP_SEPARATE_ANON (UINT32_C(1) << 31)

enum op_verbose {
	OP_VERBOSE_SESSIONS = 1,
	OP_VERBOSE_BINARIES = 2,
};

struct op_profile_internal {
	struct op_session session; /* its counts, stacks and branches are only the chosen ones */
	uint32_t verbose;          /* enum op_verbose */
	struct op_search search;   /* borrows the options' root and image paths */
	struct op_finder *finder;
	bool is_wall_time; /* the samples of other events have been moved to WALL */

	/* For functions.c. */
	enum op_demangling demangling;
	OP_TABLE(struct op_function) functions;
	struct op_inline_chain chain;

	/* For name_warnings.c. */
	OP_TABLE(struct op_problem_image) problems; /* the images with an op_binary_warning() */
	uint64_t *image_samples;                    /* NULL until needed */
	uint64_t all_samples;
	struct op_notice notice;
};

enum op_binary_use {
	OP_USE_OPENED = 0,
	OP_USE_NAME = 1, /* the output has an address in it that turned out to have no name */
	OP_USE_FILE = 2, /* the output wants its lines or its code */
};

/* Notes what the output needs of an opened binary, and warns if it lacks that. */
OP_MUST_CHECK struct op_error *op_profile_note_use(struct op_profile *profile, uint32_t image,
						   enum op_binary_use use);

static inline struct op_session *op_profile_session(const struct op_profile *profile)
{
	return &profile->internal->session;
}

/* Points the profile's slices at the session's tables, and adds up the columns' totals. Whoever
 * changes those tables calls this afterwards. */
void op_profile_update(struct op_profile *profile);

/* Whether it is the kernel, a module, or the stand-in for a kernel whose addresses are unknown. */
bool op_profile_is_kernel(const struct op_profile *profile, uint32_t image);

/* Whether an image, which may be OP_NONE, is "[other]", where folded images' samples go. */
bool op_profile_is_other(const struct op_profile *profile, uint32_t image);

/* Whether a context lacks the labels that its recording separated, as it does after folding. */
bool op_profile_lost_labels(const struct op_profile *profile, uint32_t context);

/* Drops the rows of a table for which the condition, an expression in `row`, is false. */
#define OP_TABLE_KEEP(table, row, condition)                      \
	do {                                                      \
		size_t kept_ = 0;                                 \
		OP_VEC_EACH(row, table)                           \
			if (condition)                            \
				(table)->items[kept_++] = *(row); \
		if (kept_ < (table)->count) {                     \
			(table)->count = kept_;                   \
			op_table_reindex(table);                  \
		}                                                 \
	} while (0)
