/* Copies, at the start of a hold, the pages that the emulator is likely to ask for. If the hold is
 * then lost, the burst can go on for as long as it needs no other page. The pages are chosen by the
 * registers, and by which ones recent bursts asked for. */
#pragma once

#include "daemon/source/bursts/target/maps.h"

enum {
	OP_PAGE_SNAPSHOT_MOST_PAGES = 256,
	OP_PAGE_SNAPSHOT_REMEMBERED = 1024,
};

/* All zeroes is an empty one. */
struct op_page_snapshot {
	/* Pages that bursts have asked for, in any process. */
	struct op_wanted_page {
		uint64_t address;
		uint32_t pid;
		uint32_t round; /* the latest in which it was wanted */
	} wanted[OP_PAGE_SNAPSHOT_REMEMBERED];
	uint32_t round;

	size_t count;
	uint64_t addresses[OP_PAGE_SNAPSHOT_MOST_PAGES]; /* ascending */
	uint8_t pages[OP_PAGE_SNAPSHOT_MOST_PAGES][OP_PAGE_BYTES];
};

/* Forgets the copies, for a new hold. */
void op_page_snapshot_clear(struct op_page_snapshot *snapshot);

/* Copies only pages that are in memory, so that a wrong guess causes no page fault. */
void op_page_snapshot_take(struct op_page_snapshot *snapshot, const struct op_maps *maps, pid_t pid,
			   const struct op_registers *registers);

/* The copy of the page that starts at `address`, or NULL. */
const uint8_t *op_page_snapshot_find(const struct op_page_snapshot *snapshot, uint64_t address);

/* Later snapshots of the process will try to have this page. */
void op_page_snapshot_want(struct op_page_snapshot *snapshot, pid_t pid, uint64_t address);
