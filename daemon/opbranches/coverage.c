#include "daemon/opbranches/coverage.h"

#include <stdlib.h>

enum {
	MOST_HALVINGS = 4,
	PIECE_BYTES = 64,
	LONGEST_RUN_BYTES = 4096,
};

static const uint32_t odds_by_bursts[] = { 1, OP_FOCUS_RARE, 1 << MOST_HALVINGS };

/* By its place in its file, so that what is learnt holds in every process. */
static struct op_focus_slot *slot_of(struct op_focus *focus, const struct op_region *region,
				     uint64_t address)
{
	const uint64_t piece = (address - region->start + region->offset) / PIECE_BYTES;
	return &focus->slots[(region->file + piece) % OP_FOCUS_SLOTS];
}

uint32_t op_focus_draw(struct op_focus *focus, const struct op_maps *maps, uint64_t pc)
{
	const struct op_region *region = op_maps_region(maps, pc);
	const uint32_t bursts = region ? slot_of(focus, region, pc)->bursts : 0;
	const uint32_t odds =
		OP_MIN(odds_by_bursts[bursts], 1U << (MOST_HALVINGS - focus->halvings));
	return erand48(focus->random) * odds < 1 ? odds : 0;
}

void op_focus_relent(struct op_focus *focus)
{
	focus->halvings += focus->halvings < MOST_HALVINGS;
}

static void mark(struct op_focus *focus, const struct op_maps *maps, uint64_t first, uint64_t last)
{
	const struct op_region *region = op_maps_region(maps, first);
	if (!region)
		return;
	if (last - first > LONGEST_RUN_BYTES)
		last = first;
	for (uint64_t at = first - first % PIECE_BYTES; at <= last; at += PIECE_BYTES) {
		struct op_focus_slot *slot = slot_of(focus, region, at);
		if (slot->bursts < OP_COUNT_OF(odds_by_bursts) - 1 &&
		    (!slot->bursts || slot->latest != focus->number))
			slot->bursts++;
		slot->latest = focus->number;
	}
}

void op_focus_learn(struct op_focus *focus, const struct op_maps *maps, uint64_t pc,
		    const struct op_taken_branch *branches, size_t count)
{
	focus->number++;
	focus->halvings -= focus->halvings > 0;
	for (size_t i = 0; i < count; i++) {
		mark(focus, maps, pc, branches[i].from);
		pc = branches[i].to;
	}
	mark(focus, maps, pc, pc);
}
