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
	OP_DETAIL_IDS,    /* of a process, thread and CPU */
	OP_DETAIL_NAME,   /* of a thread or cgroup */
	OP_DETAIL_COMMAND,
	OP_DETAIL_IMAGE,
	OP_DETAIL_APPLICATION,
};

/* Labels go in a step of their own, so that the rest is ranked with its rows joined. */
enum op_fold_step {
	OP_STEP_WEIGH_MINOR, /* charges for the minor labels, and gives up all of them */
	OP_STEP_WEIGH,       /* charges for the rest */
	OP_STEP_FOLD_LABELS,
	OP_STEP_FOLD,
};

struct op_ranking {
	const struct op_folding *folding;
	enum op_fold_step step;
	struct op_transfer transfer; /* with no `into` in OP_STEP_WEIGH */

	/* By context. */
	OP_VEC(struct op_ranked_context {
		struct op_consumer *consumer;
		int age_rank;
		int application_rank;
	}) contexts;

	/* The weight of each image in all contexts of one span, event and application. */
	OP_TABLE(struct op_image_weight {
		struct op_image_weight_key {
			uint32_t span;
			uint32_t event;
			uint32_t application;
			uint32_t image;
		} key;
		double weight;
		uint64_t bytes;   /* of its rows */
		uint32_t context; /* one of those that it is for */
	}) images;

	/* A place is one image in one context. All its rows keep the same labels. */
	OP_TABLE(struct op_ranked_place {
		struct op_ranked_place_key {
			uint32_t context;
			uint32_t image;
		} key;
		double weight;
		uint32_t bytes;       /* of its rows */
		uint32_t image_row;   /* in `images` */
		uint32_t lost_labels; /* 0 if it keeps them all; otherwise for fold_labels.c */
		uint32_t kept_labels; /* a checksum */
		uint32_t targets[2]; /* its context in `into` plus one, by whether addresses stay */
	}) places;
	bool loses_labels; /* in any place */
};

/* Set `folding`, `step` and the transfer's two sessions first. Weighs every place. */
OP_MUST_CHECK struct op_error *op_ranking_begin(struct op_ranking *ranking);
void op_ranking_release(struct op_ranking *ranking);

/* The image is that of a count, of a branch's source or of a stack's leaf in this context. */
static inline struct op_ranked_place *op_ranking_place(const struct op_ranking *ranking,
						       uint32_t context, uint32_t image)
{
	return op_table_find(&ranking->places, (&(struct op_ranked_place_key){ context, image }));
}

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

/* Charges for the images and applications that the rows need. */
OP_MUST_CHECK struct op_error *op_ranking_charge_images(const struct op_ranking *ranking);

bool op_ranking_image_goes(const struct op_ranking *ranking, uint32_t context, uint32_t image);

/* Adds to the ledger of the transfer's `into`, under the span and event of a context of `from`. */
OP_MUST_CHECK struct op_error *op_ranking_note(const struct op_ranking *ranking, uint32_t context,
					       enum op_ledger_item item, uint64_t samples);

/* Replaces a row's context and image with what is left of them in `into`, which is the transfer's
 * unless the image goes. Labels that are `of_address` stay only if the row keeps its addresses. */
OP_MUST_CHECK struct op_error *op_ranking_transfer(struct op_ranking *ranking,
						   struct op_session *into, bool keeps_addresses,
						   uint32_t *context, uint32_t *image);

/* In fold_labels.c. */

/* Sets the labels that each place loses. In a step that weighs, also charges for them. */
OP_MUST_CHECK struct op_error *op_ranking_judge_labels(struct op_ranking *ranking);

/* Replaces the set of the place's context with what is left of it in `into`. */
OP_MUST_CHECK struct op_error *op_ranking_transfer_labels(const struct op_ranking *ranking,
							  const struct op_ranked_place *place,
							  bool keeps_addresses,
							  struct op_labels *into, uint32_t *set);

/* Enters in the ledger what a count loses. */
OP_MUST_CHECK struct op_error *op_ranking_note_labels(const struct op_ranking *ranking,
						      const struct op_count *count);

/* In fold_stacks.c: folds or weighs all the stacks. */
OP_MUST_CHECK struct op_error *op_fold_stacks(struct op_ranking *ranking);
