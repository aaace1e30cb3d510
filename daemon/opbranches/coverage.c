#include "daemon/opbranches/coverage.h"

#include <stdlib.h>

enum {
	MOST_HALVINGS = 4,
	PIECE_BYTES = 64,
	LONGEST_RUN_BYTES = 4096,
};

static const uint32_t odds_by_bursts[] = { 1, OP_BURST_COVERAGE_RARE, 1 << MOST_HALVINGS };

/* By its place in its file, so that what is learnt holds in every process. */
static struct op_burst_coverage_slot *slot_of(struct op_burst_coverage *coverage,
					      const struct op_maps_entry *mapping, uint64_t address)
{
	const uint64_t piece = (address - mapping->start + mapping->offset) / PIECE_BYTES;
	return &coverage->slots[(mapping->file + piece) % OP_BURST_COVERAGE_SLOTS];
}

uint32_t op_burst_coverage_draw(struct op_burst_coverage *coverage, const struct op_maps *maps,
				uint64_t pc)
{
	const struct op_maps_entry *mapping = op_maps_find(maps, pc);
	const uint32_t bursts = mapping ? slot_of(coverage, mapping, pc)->bursts : 0;
	const uint32_t odds =
		OP_MIN(odds_by_bursts[bursts], 1U << (MOST_HALVINGS - coverage->halvings));
	return erand48(coverage->random) * odds < 1 ? odds : 0;
}

void op_burst_coverage_shorten_odds(struct op_burst_coverage *coverage)
{
	coverage->halvings += coverage->halvings < MOST_HALVINGS;
}

static void mark(struct op_burst_coverage *coverage, const struct op_maps *maps, uint64_t first,
		 uint64_t last)
{
	const struct op_maps_entry *mapping = op_maps_find(maps, first);
	if (!mapping)
		return;
	if (last - first > LONGEST_RUN_BYTES)
		last = first;
	for (uint64_t at = first - first % PIECE_BYTES; at <= last; at += PIECE_BYTES) {
		struct op_burst_coverage_slot *slot = slot_of(coverage, mapping, at);
		if (slot->bursts < OP_COUNT_OF(odds_by_bursts) - 1 &&
		    (!slot->bursts || slot->latest != coverage->number))
			slot->bursts++;
		slot->latest = coverage->number;
	}
}

void op_burst_coverage_add_burst(struct op_burst_coverage *coverage, const struct op_maps *maps,
				 uint64_t pc, const struct op_taken_branch *branches, size_t count)
{
	coverage->number++;
	coverage->halvings -= coverage->halvings > 0;
	for (size_t i = 0; i < count; i++) {
		mark(coverage, maps, pc, branches[i].from);
		pc = branches[i].to;
	}
	mark(coverage, maps, pc, pc);
}
