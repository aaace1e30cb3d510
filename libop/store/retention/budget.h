/* Shares out a session's disk budget, and says what files cost against it.
 *
 * A checkpoint writes its new files before it removes the old ones. So the budget is shared out
 * such that the old files, the journal and the new files all fit at once. Files are charged in the
 * blocks that the device gives them, which on a memory card can be 128 KiB each. */
#pragma once

#include "libop/store/directory/manifest.h"

struct op_disk_budget {
	uint64_t max_bytes;   /* 0 for no limit */
	uint64_t block_bytes; /* 0 until it is measured */
	uint64_t directory_bytes;
	uint64_t manifest_bytes;
	uint64_t memory_bytes; /* for the rows that a checkpoint holds; 0 for no limit */
	uint64_t
		timeline_bytes; /* the most that the timeline of the checkpoint at hand could use */
	unsigned pressure;      /* at the last checkpoint: see op_age_rules */
};

/* Finds the size of a block, and of the directory itself, which must hold a manifest. */
void op_disk_budget_measure(struct op_disk_budget *budget, struct op_directory dir);

uint64_t op_disk_budget_for_files(const struct op_disk_budget *budget);

/* The part of that which the timeline may keep however much the counts need, and what is left once
 * it has what it can use. */
uint64_t op_disk_budget_for_timeline(const struct op_disk_budget *budget);
uint64_t op_disk_budget_for_counts(const struct op_disk_budget *budget);

/* `files_bytes` is what the listed files take now. */
uint64_t op_disk_budget_for_journal(const struct op_disk_budget *budget, uint64_t files_bytes);

/* The room that a file of this size takes. */
uint64_t op_disk_budget_round(const struct op_disk_budget *budget, uint64_t size);

/* The room that a manifest's files take. */
uint64_t op_disk_budget_charge(const struct op_disk_budget *budget,
			       const struct op_manifest *manifest);

/* How many binaries can have a file each, before part-filled blocks waste too much. */
size_t op_disk_budget_most_files(const struct op_disk_budget *budget);
