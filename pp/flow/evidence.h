/* The input of the flow estimator: the samples and branch records that a profile has for one
 * binary, at the binary's link-time addresses. Recordings may differ in their events and rates, so
 * op_evidence_gather() chooses one event from each, and scales them to be added up. */
#pragma once

#include "pp/profile/profile.h"

/* An address in another binary, or one that is not known. */
#define OP_OUTSIDE UINT64_MAX

/* A taken branch and the straight run after it, as in struct op_branch. */
struct op_branch_count {
	struct op_branch_count_key {
		uint64_t from;
		uint64_t to;
		uint64_t run_end; /* OP_OUTSIDE without a run */
	} key;
	uint64_t count;
	uint64_t mispredicted;
	double recorded; /* in evidence: how many records the count was scaled up from */
};

typedef OP_TABLE(struct op_branch_count) op_branch_counts;

/* Adds to the row with the same key. A count of 0 makes no row. */
OP_MUST_CHECK struct op_error *op_branch_counts_add(op_branch_counts *branches,
						    struct op_branch_count_key key, uint64_t count,
						    uint64_t mispredicted);

/* The samples at one address. */
struct op_hit {
	uint64_t key;
	double weight; /* samples, each counted by the time that it stands for */
	uint64_t samples;
};

/* All zeroes is an empty one. Where there are branches, the hits fill their gaps. */
struct op_evidence {
	op_branch_counts branches;
	OP_TABLE(struct op_hit) hits;
	uint64_t total;  /* branches or samples as recorded, with those that have no address */
	uint64_t folded; /* of those, the ones that a budget took the address of */
	uint64_t spare_samples;   /* the samples, when `total` is of branches */
	uint64_t spare_folded;    /* of those, as `folded` */
	struct op_strings events; /* the names of those that were used */
	bool emulated;            /* some branches were found by running ahead */
	bool traced;              /* some are from a trace unit, whose runs may end anywhere */
	bool follows_time;        /* every event counts time, cycles or instructions */
};

void op_evidence_release(struct op_evidence *evidence);

/* `binaries` is by image: the binary of each image that is the one wanted, and NULL for the others.
 * Each recording gives its one most suitable event, so no run counts twice, and weighs
 * as much as the CPU time that it has in the binary. Branch records are preferred unless
 * `addresses_only`. */
OP_MUST_CHECK struct op_error *op_evidence_gather(const struct op_profile *profile,
						  struct op_binary *const *binaries,
						  bool addresses_only,
						  struct op_evidence *evidence);
