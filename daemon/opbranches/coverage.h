/* Spends bursts on code that few have been through.
 *
 * A stop is cheap and a burst is dear. So a stop in well-known code leads to a burst only once in
 * N times, by chance, and that burst claims N times as much of the program's time. Counts stay in
 * proportion, and rare code is seen up to N times as often. */
#pragma once

#include "daemon/source/bursts/target/maps.h"
#include "libop/perf/record.h"

enum {
	OP_FOCUS_SLOTS = 1 << 17,
	OP_FOCUS_RARE = 4, /* the most that a burst from rare code counts */
};

/* All zeroes is a start. Pieces of code that share a slot cost efficiency, and never truth. */
struct op_focus {
	struct op_focus_slot {
		uint8_t bursts; /* that went through it */
		uint8_t latest; /* the number of the last of those */
	} slots[OP_FOCUS_SLOTS];
	uint8_t number;
	unsigned halvings; /* of the longest odds */
	unsigned short random[3];
};

/* How many times a burst from `pc` is to count; 0 if there is to be none. */
uint32_t op_focus_draw(struct op_focus *focus, const struct op_maps *maps, uint64_t pc);

/* The thread was lost between two stops. One that often sleeps or gets signals cannot be held for
 * many, so the odds are shortened until bursts come again. */
void op_focus_relent(struct op_focus *focus);

/* A burst that began at `pc`; its branches are oldest first. */
void op_focus_learn(struct op_focus *focus, const struct op_maps *maps, uint64_t pc,
		    const struct op_taken_branch *branches, size_t count);
