/* Inside a fold: which rows are rare, and where those go. Counts and stacks are folded apart, since
 * they are in different files, and both decide here so that they agree. */
#pragma once

#include "libop/model/merge.h"
#include "libop/store/retention/fold.h"

/* What is ranked. */
enum op_detail {
	OP_DETAIL_COUNT,
	OP_DETAIL_BRANCH,
	OP_DETAIL_STACK,
	OP_DETAIL_FRAME,
	OP_DETAIL_CALLEE, /* all that one call leads to in one image */
	OP_DETAIL_THREAD,
	OP_DETAIL_IMAGE,
	OP_DETAIL_PROGRAM,
};

struct op_rarity {
	const struct op_folding *folding;
	struct op_transfer transfer; /* with no `into`, the fold only weighs */

	/* By context. */
	OP_VEC(struct op_payer {
		struct op_consumer *consumer;
		int age_rank;
		bool program_goes;
	}) payers;

	/* The weight of each image in a context, and in all threads of its program. */
	OP_TABLE(struct op_image_weight {
		struct op_image_weight_key {
			struct op_context context;
			uint32_t image;
			uint32_t detail;
		} key;
		double weight;
		uint32_t context; /* one of those that it is for */
	}) weights;
};

/* Set `folding`, and the transfer's two sessions, first. */
OP_MUST_CHECK struct op_error *op_rarity_begin(struct op_rarity *rarity);
void op_rarity_release(struct op_rarity *rarity);

double op_rarity_weight(const struct op_rarity *rarity, uint32_t context, struct op_tally tally);

/* `salt` spreads rows of equal weight over a few ranks, so that they need not all go at once. */
int op_rarity_rank(const struct op_rarity *rarity, uint32_t context, enum op_detail detail,
		   double weight, uint64_t salt);

static inline bool op_rarity_keeps(const struct op_rarity *rarity, uint32_t context, int rank)
{
	return rank >= rarity->payers.items[context].consumer->level;
}

/* Adds the cost of one row, in `image`, to the context's consumer. */
void op_rarity_charge(const struct op_rarity *rarity, uint32_t context, enum op_detail detail,
		      int rank, uint32_t image);

/* To be called for every row, before any is placed. */
OP_MUST_CHECK struct op_error *op_rarity_add(struct op_rarity *rarity, uint32_t context,
					     uint32_t image, double weight);

/* Then, to charge for the threads, images and programs that the rows need. */
OP_MUST_CHECK struct op_error *op_rarity_charge_places(const struct op_rarity *rarity);

bool op_rarity_thread_goes(const struct op_rarity *rarity, uint32_t context, uint32_t image);
bool op_rarity_image_goes(const struct op_rarity *rarity, uint32_t context, uint32_t image);

/* Adds to the ledger of the transfer's `into`, under the span and event of one of `from`'s
 * contexts.
 */
OP_MUST_CHECK struct op_error *op_rarity_note(const struct op_rarity *rarity, uint32_t context,
					      enum op_ledger_item item, uint64_t samples);

/* Replaces a row's context and image with what is left of them in `into`, which is the transfer's
 * unless the image goes. */
OP_MUST_CHECK struct op_error *op_rarity_place(struct op_rarity *rarity, struct op_session *into,
					       uint32_t *context, uint32_t *image);

/* Folds or weighs all the stacks. */
OP_MUST_CHECK struct op_error *op_fold_stacks(struct op_rarity *rarity);
