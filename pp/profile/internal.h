/* The part of a profile that only pp/profile may see: the session behind it, and the state for
 * finding binaries. Tools include profile.h instead. */
#pragma once

#include "pp/profile/functions.h"
#include "pp/profile/timeline.h"

/* Scripts match this. */
#define OP_TOO_STRICT "error: no sample files found: profile specification too strict ?"

/* One more enum op_separate, for a context's `separate`: anonymous memory is listed under its
 * application. Only --merge=lib turns it off. */
#define OP_SEPARATE_ANON (UINT32_C(1) << 31)

enum op_verbose {
	OP_VERBOSE_SESSIONS = 1,
	OP_VERBOSE_BINARIES = 2,
};

enum op_placeholder {
	OP_PLACEHOLDER_IDLE,
	OP_PLACEHOLDER_THINNED,
	OP_PLACEHOLDERS
};

/* The samples that a window took from the timeline, for a context and image. */
struct op_edge_row {
	struct op_edge_key {
		uint32_t context, image;
	} key;
	struct op_accuracy sums;
	double variance;
};

struct op_profile_internal {
	struct op_session session; /* its counts, stacks and branches are only the chosen ones */
	uint32_t verbose;          /* enum op_verbose */
	struct op_search search;   /* borrows the options' root and image paths */
	struct op_finder *finder;
	bool is_wall_time; /* the samples of other events have been moved to WALL */

	/* For the timeline. */
	struct op_window window;                /* anchored, also if it takes everything */
	struct op_timeline unchosen;            /* only entries and waits */
	uint32_t placeholders[OP_PLACEHOLDERS]; /* frames; OP_NONE if no entry needs one */
	struct op_ids cut_spans;                /* those whose counts are from the timeline */
	bool cut_spans_lost_samples;
	bool wants_thread_ids; /* the request has them, and the counts do not */
	OP_TABLE(struct op_edge_row) edges;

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

enum op_placeholder op_profile_placeholder_of(const struct op_profile *profile,
					      const struct op_timed *entry);

/* What so many of an entry's samples add to the variance of a figure, because they were thinned;
 * and the margin of struct op_accuracy, given the sum of those. */
double op_entry_variance(const struct op_timed *entry, uint64_t samples);
double op_margin_percent(double variance, double samples);

/* The interval of a recording that holds a time, or NULL. */
const struct op_interval *op_interval_at(const struct op_session *session, uint32_t recording,
					 uint64_t time_ns);

/* Whether a recording's intervals, which are in order of time, leave no gap in a stretch. */
bool op_timeline_covers(const struct op_session *session, uint32_t recording, uint64_t start_ns,
			uint64_t end_ns);

/* Whether the specification chooses a row. With OP_NONE for the image, only the context counts. */
typedef bool op_row_chooser(const void *argument, uint32_t context, uint32_t image);

/* Drops the rows of a vector for which the condition, an expression in `row`, is false. */
#define OP_VEC_KEEP(vec, row, condition)                        \
	do {                                                    \
		size_t kept_ = 0;                               \
		OP_VEC_EACH(row, vec)                           \
			if (condition)                          \
				(vec)->items[kept_++] = *(row); \
		(vec)->count = kept_;                           \
	} while (0)

#define OP_TABLE_KEEP(table, row, condition)           \
	do {                                           \
		const size_t before_ = (table)->count; \
		OP_VEC_KEEP(table, row, condition);    \
		if ((table)->count < before_)          \
			op_table_reindex(table);       \
	} while (0)
