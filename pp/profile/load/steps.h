/* The steps of op_profile_load(), in order. Private to this folder. */
#pragma once

#include "pp/profile/profile.h"

/* Joins enum op_separate in context_separations: anonymous memory goes under its application. */
#define OP_SEPARATE_ANON (UINT32_C(1) << 31)

/* Scripts match this. */
#define OP_TOO_STRICT "error: no sample files found: profile specification too strict ?"

enum op_verbose {
	OP_VERBOSE_SESSIONS = 1,
	OP_VERBOSE_BINARIES = 2,
};

/* If a daemon is writing to the session, has it dump, or warns that it cannot. */
OP_MUST_CHECK struct op_error *op_load_refresh(const struct op_profile *profile,
					       const char *session_path);

/* Finds the directories, has a live daemon dump, and reads them. */
OP_MUST_CHECK struct op_error *op_load_sessions(struct op_profile *profile,
						const struct op_profile_request *request);

/* The errors for a session that is not at `path`, and for a specification that chose nothing. */
struct op_error *op_load_no_session(const struct op_profile *profile, const char *path);
struct op_error *op_load_too_strict(const struct op_session *session,
				    const struct op_profile_spec *spec);

/* Warns of every loss and gap in the ledger. */
OP_MUST_CHECK struct op_error *op_load_warn_of_losses(const struct op_profile *profile);

/* Says why what was read holds no samples. */
struct op_error *op_load_explain_emptiness(const struct op_profile *profile);

/* Drops what the specification does not choose. */
OP_MUST_CHECK struct op_error *op_load_select(struct op_profile *profile,
					      const struct op_profile_request *request);

/* Makes one image of the copies of a build that are shown as one. */
OP_MUST_CHECK struct op_error *op_load_join_copies(struct op_profile *profile,
						   const struct op_profile_request *request);

OP_MUST_CHECK struct op_error *op_load_columns(struct op_profile *profile,
					       const struct op_profile_request *request);

/* Works out the columns' totals again, from the counts. */
void op_columns_add_up(struct op_profile *profile);

OP_MUST_CHECK struct op_error *op_load_image_names(struct op_profile *profile);

/* Drops the user callers of samples that were taken late in an exec, which cannot be trusted. */
OP_MUST_CHECK struct op_error *op_load_cut_exec_stacks(struct op_profile *profile);

/* Gives the samples that are in no stack one of a single frame. */
OP_MUST_CHECK struct op_error *op_load_complete_stacks(struct op_profile *profile,
						       const struct op_profile_request *request);

/* Replaces the range of each folded stack with a frame of its function, and warns of the rest. */
OP_MUST_CHECK struct op_error *op_load_name_folded_stacks(struct op_profile *profile);

/* Whether an image, which may be OP_NONE, is the one that folded images go into. */
bool op_load_is_other(const struct op_session *session, uint32_t image);

/* Whether a budget may have taken a context's process, thread and CPU. */
bool op_load_lost_thread(const struct op_session *session, uint32_t context);

/* Each of these warns if folding changes the answer: by the chosen samples that have lost what the
 * view shows, or by those that were not chosen and have lost what they are chosen by. */
OP_MUST_CHECK struct op_error *op_load_warn_of_folding(const struct op_profile *profile,
						       const struct op_profile_request *request);
OP_MUST_CHECK struct op_error *op_load_warn_of_folded_choices(const struct op_profile *profile,
							      uint64_t chosen, uint64_t in_doubt);

OP_MUST_CHECK struct op_error *op_load_warn_of_short_stacks(struct op_profile *profile);

/* Says so if much of a timer's samples fell where interrupts are enabled again. */
OP_MUST_CHECK struct op_error *op_load_warn_of_pile_up(const struct op_profile *profile);

OP_MUST_CHECK struct op_error *op_symbolizer_new(const struct op_profile *profile,
						 enum op_demangling demangling,
						 struct op_symbolizer **out);
void op_symbolizer_free(struct op_symbolizer *symbolizer);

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
