/* Stands between a test program and the calls that change a disk, through the linker's --wrap.
 * Syncs are noted but not made, which keeps the tests quick. */
#pragma once

#include <stdbool.h>

enum disk_fault {
	DISK_FAILS_ONCE,
	DISK_FAILS_FOR_GOOD,
	DISK_CRASHES, /* the process ends with DISK_CRASH_STATUS */
};

#define DISK_CRASH_STATUS 42

/* The fault comes at the nth call from now, counting from 1. A write gets half way first. */
void disk_fault_at(unsigned call, enum disk_fault fault, int errnum);

/* Ends the fault, and says whether it came. */
bool disk_mend(void);

struct disk_account {
	unsigned syncs;
	unsigned unsynced_writes; /* since their file's last sync */

	/* What a power cut would punish: a rename before the data is synced, or an unlink before
	 * the rename is. */
	unsigned hasty_steps;
};

extern struct disk_account disk;
