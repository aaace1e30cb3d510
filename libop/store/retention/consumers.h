/* Finds who fills a session's budget, and decides how much of each one's detail is folded.
 *
 * A consumer is one of the busiest applications, or a group of the others that have about the same
 * weight, so that thousands of tiny programs pay for the room that they take together. Each row has
 * a rank, which rises with its weight and falls with its age. Each consumer has a level, and its
 * rows of a lower rank are folded.
 *
 * Pass all the counts to op_consumers_count(), and call op_consumers_group(). Then op_fold_weigh()
 * adds up what each consumer's rows cost, and op_consumers_limit() sets the levels. All zeroes is
 * an empty set. */
#pragma once

#include "libop/model/session.h"

/* Four ranks to a doubling of weight. No row has the last, so at that level all is folded.
 * The lowest ranks are only for minor labels: see fold_labels.c. */
#define OP_RANKS_A_DOUBLING 4
#define OP_MINOR_RANKS 160
#define OP_RANKS (OP_MINOR_RANKS + 256)
#define OP_RANK_OF_ONE_SAMPLE (OP_MINOR_RANKS + 112)

struct op_consumer {
	uint64_t bytes[OP_RANKS]; /* roughly, for the rows of each rank */
	int level;                /* 0 keeps everything */
};

/* All builds that were run from one path. */
struct op_application_weight {
	uint64_t key; /* a checksum of the path */
	double weight;
	uint32_t consumer;
};

struct op_consumers {
	OP_TABLE(struct op_application_tally {
		struct op_application_tally_key {
			uint64_t app;
			uint64_t event;
		} key;
		struct op_tally tally;
	}) counted;
	OP_VEC(struct op_event_total {
		enum op_weight weight;
		struct op_tally tally;
	}) event_totals;
	OP_TABLE(struct op_application_weight) applications;
	OP_VEC(struct op_consumer) consumers;

	/* For fold_labels.c: weights that are summed over all the parts of a session. */
	OP_TABLE(struct op_label_total {
		uint64_t key; /* a checksum */
		double weight;
	}) label_totals;
	int heavy_rank; /* of a row with a thousandth of all the weight */
};

void op_consumers_release(struct op_consumers *all);

/* The body's contexts refer to the events of `head`, which is the same for every body. */
OP_MUST_CHECK struct op_error *op_consumers_count(struct op_consumers *all,
						  const struct op_session *head,
						  const struct op_session *body);
OP_MUST_CHECK struct op_error *op_consumers_group(struct op_consumers *all);

/* `application` is an image of the body, or OP_NONE. */
struct op_application_weight op_consumers_application(const struct op_consumers *all,
						      const struct op_session *body,
						      uint32_t application);

/* A tally's op_tally_weight(), divided by that of its event's mean sample, so that the rows of
 * different events can be compared. */
double op_consumers_weight(const struct op_consumers *all, uint32_t event, struct op_tally tally);

/* What all the rows that were weighed cost. */
uint64_t op_consumers_bytes(const struct op_consumers *all);

/* Cuts the largest consumers down to one size, such that together all cost at most `bytes`. The
 * others keep everything. Rows from `heavy_rank` up are folded only after all others, whoever owns
 * them, and the lightest first. If to give up minor labels is enough, nothing else is folded. With
 * 0, all is folded. */
void op_consumers_limit(struct op_consumers *all, uint64_t bytes);

/* The limit to try once `too_much` has failed: `wanted`, unless that would skip the one at which
 * just the minor labels go. Costs are only estimates, so that one may be enough. */
uint64_t op_consumers_next_limit(const struct op_consumers *all, uint64_t too_much,
				 uint64_t wanted);

/* About OP_RANKS_A_DOUBLING times the binary logarithm, and 0 for a weight of 1. */
int op_rank_of(double weight);
