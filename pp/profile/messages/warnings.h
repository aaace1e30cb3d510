/* What the loader tells the user when a profile would mislead, or is empty. Each op_warn_of_*()
 * examines the profile and, if there is something to say, adds a line to its messages. Each
 * op_explain_*() returns an error whose remedy fits the likeliest cause. Private to pp/profile. */
#pragma once

#include "pp/profile/internal.h"

#define OP_FOR_THE_BUDGET "to keep the session inside its budget (--max-disk)"

/* Appends the names of the keys in the mask, as in "command or thread". */
void op_list_label_keys(uint32_t keys, struct op_buffer *out);

/* Every loss and gap in the ledger. */
OP_MUST_CHECK struct op_error *op_warn_of_losses(const struct op_profile *profile);

/* Chosen samples that lost, to folding, a detail that the tool would show. */
OP_MUST_CHECK struct op_error *op_warn_of_folding(const struct op_profile *profile,
						  const struct op_profile_request *request);

/* Stacks that stop before their outermost caller: how many, why, and in which image. */
OP_MUST_CHECK struct op_error *op_warn_of_short_stacks(struct op_profile *profile);

/* A timer's samples that gather where the kernel enables interrupts again. */
OP_MUST_CHECK struct op_error *op_warn_of_timer_bias(const struct op_profile *profile);

/* Samples that a window took from an entry of the timeline, or from none, and counted at `place`.
 * Once all are noted, op_judge_edges() sums the chosen ones into the profile's estimate. */
OP_MUST_CHECK struct op_error *op_note_edge_samples(struct op_profile *profile,
						    struct op_count_key place,
						    const struct op_timed *entry, uint64_t samples,
						    bool is_cut);
OP_MUST_CHECK struct op_error *op_judge_edges(struct op_profile *profile, op_row_chooser *is_chosen,
					      const void *argument);

/* There is no session at `path`; the session has no samples; the specification chose none. */
struct op_error *op_explain_no_session(const struct op_profile *profile, const char *path);
struct op_error *op_explain_empty_session(const struct op_profile *profile);
struct op_error *op_explain_empty_choice(const struct op_profile *profile,
					 const struct op_profile_spec *spec);
