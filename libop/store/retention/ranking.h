/* Ranks the rows of one fold, to say which are rare, and moves their contexts and images to the
 * folded session. Counts and stacks are in different files and are folded separately, so both ask
 * here in order to agree. */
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
	OP_DETAIL_LABELS,
	OP_DETAIL_IMAGE,
	OP_DETAIL_APPLICATION,
};

struct op_ranking {
	const struct op_folding *folding;
	struct op_transfer transfer; /* with no `into`, the fold only weighs */

	/* By context. */
	OP_VEC(struct op_ranked_context {
		struct op_consumer *consumer;
		uint64_t labels; /* a checksum of those that are not `of_address`, or 0 */
		int age_rank;
		bool application_goes;
	}) contexts;

	/* The weight of each image in a context, and in all contexts of its application. */
	OP_TABLE(struct op_image_weight {
		struct op_image_weight_key {
			struct op_context context; /* without its labels */
			uint64_t labels;           /* as above, or 0 for all of them together */
			uint32_t image;
			uint32_t detail;
		} key;
		double weight;
		uint32_t context; /* one of those that it is for */
	}) weights;
};

/* Set `folding`, and the transfer's two sessions, first. */
OP_MUST_CHECK struct op_error *op_ranking_begin(struct op_ranking *ranking);
void op_ranking_release(struct op_ranking *ranking);

double op_ranking_weight(const struct op_ranking *ranking, uint32_t context, struct op_tally tally);

/* `salt` spreads rows of equal weight over a few ranks, so that they need not all go at once. */
int op_ranking_rank(const struct op_ranking *ranking, uint32_t context, enum op_detail detail,
		    double weight, uint64_t salt);

static inline bool op_ranking_keeps(const struct op_ranking *ranking, uint32_t context, int rank)
{
	return rank >= ranking->contexts.items[context].consumer->level;
}

/* Adds the cost of one row, in `image`, to the context's consumer. */
void op_ranking_charge(const struct op_ranking *ranking, uint32_t context, enum op_detail detail,
		       int rank, uint32_t image);

/* To be called for every row, before any is transferred. */
OP_MUST_CHECK struct op_error *op_ranking_add(struct op_ranking *ranking, uint32_t context,
					      uint32_t image, double weight);

/* Then, to charge for the labels, images and applications that the rows need. */
OP_MUST_CHECK struct op_error *op_ranking_charge_tables(const struct op_ranking *ranking);

bool op_ranking_labels_go(const struct op_ranking *ranking, uint32_t context, uint32_t image);
bool op_ranking_image_goes(const struct op_ranking *ranking, uint32_t context, uint32_t image);

/* Adds to the ledger of the transfer's `into`, under the span and event of a context of `from`. */
OP_MUST_CHECK struct op_error *op_ranking_note(const struct op_ranking *ranking, uint32_t context,
					       enum op_ledger_item item, uint64_t samples);

/* Replaces a row's context and image with what is left of them in `into`, which is the transfer's
 * unless the image goes. Labels that are `of_address` stay only if the row keeps its addresses. */
OP_MUST_CHECK struct op_error *op_ranking_transfer(struct op_ranking *ranking,
						   struct op_session *into, bool keeps_addresses,
						   uint32_t *context, uint32_t *image);

/* Folds or weighs all the stacks. */
OP_MUST_CHECK struct op_error *op_fold_stacks(struct op_ranking *ranking);
