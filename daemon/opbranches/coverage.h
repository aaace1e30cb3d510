/* Remembers which code bursts have covered, so that they are spent on code that few have.
 *
 * Stopping a thread costs little, and emulating it a lot. So a stop in well-known code leads to a
 * burst only once in N times, by chance, and that burst claims N times as much of the program's
 * time. Counts stay in proportion, and rare code is seen up to N times as often. */
#pragma once

#include "daemon/source/bursts/target/maps.h"
#include "libop/perf/record.h"

enum {
	OP_BURST_COVERAGE_SLOTS = 1 << 17,
	OP_BURST_COVERAGE_RARE = 4, /* the most that a burst from rare code counts */
};

/* All zeroes is an empty one. Pieces of code that share a slot make it less efficient, but bias no
 * count. */
struct op_burst_coverage {
	struct op_burst_coverage_slot {
		uint8_t bursts; /* that went through it */
		uint8_t latest; /* the number of the last of those */
	} slots[OP_BURST_COVERAGE_SLOTS];
	uint8_t number;
	unsigned halvings; /* of the largest N, while threads are being lost */
	unsigned short random[3];
};

/* How many times a burst from `pc` is to count; 0 if there is to be none. */
uint32_t op_burst_coverage_draw(struct op_burst_coverage *coverage, const struct op_maps *maps,
				uint64_t pc);

/* The thread was lost between two stops. One that often sleeps or gets signals cannot be held for
 * many, so the odds are shortened until bursts come again. */
void op_burst_coverage_shorten_odds(struct op_burst_coverage *coverage);

/* A burst that began at `pc`; its branches are oldest first. */
void op_burst_coverage_add_burst(struct op_burst_coverage *coverage, const struct op_maps *maps,
				 uint64_t pc, const struct op_taken_branch *branches, size_t count);
