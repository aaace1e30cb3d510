#include "libop/store/retention/budget.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

#define USUAL_BLOCK_BYTES 4096
#define STAT_BLOCK_BYTES 512
#define LARGE_FLUSH_BYTES (UINT64_C(1) << 20)

/* The timeline is thinned down to one such share of the files before any count is folded. Where
 * the files have little room, the counts need nearly all of it. */
#define TIMELINE_SHARES 4
#define LITTLE_ROOM_BYTES (UINT64_C(512) << 10)
#define TIMELINE_SHARES_OF_LITTLE 32

/* A session has a handful of files however much is folded, so a budget of fewer blocks than this
 * cannot be kept, and folding for it would gain nothing. */
#define FEWEST_BLOCKS 16

void op_disk_budget_measure(struct op_disk_budget *budget, struct op_directory dir)
{
	struct statvfs device;
	struct stat manifest;
	struct stat directory;
	if (fstatvfs(dir.fd, &device) || !device.f_frsize || fstat(dir.fd, &directory) ||
	    fstatat(dir.fd, OP_MANIFEST_NAME, &manifest, AT_SYMLINK_NOFOLLOW))
		return;
	budget->directory_bytes = (uint64_t)directory.st_blocks * STAT_BLOCK_BYTES;

	/* A real file shows what the file system does not say. NFS and ZFS give their largest
	 * transfer as the block, and ext4 gives its block where it allocates clusters of them. */
	const uint64_t held = (uint64_t)manifest.st_blocks * STAT_BLOCK_BYTES;
	budget->manifest_bytes = OP_MAX(held, (uint64_t)manifest.st_size);
	const uint64_t both = held | budget->directory_bytes;
	if (!held || held % device.f_frsize)
		budget->block_bytes = OP_MIN(device.f_frsize, USUAL_BLOCK_BYTES);
	else if (held >= (uint64_t)manifest.st_size + device.f_frsize)
		budget->block_bytes = OP_MAX(both & -both, device.f_frsize);
	else
		budget->block_bytes = device.f_frsize;
}

static uint64_t block_of(const struct op_disk_budget *budget)
{
	const uint64_t block = budget->block_bytes ? budget->block_bytes : USUAL_BLOCK_BYTES;
	return budget->max_bytes ? OP_MIN(block, OP_MAX(budget->max_bytes / FEWEST_BLOCKS, 1))
				 : block;
}

uint64_t op_disk_budget_for_files(const struct op_disk_budget *budget)
{
	/* A directory that once held many files stays large, which folding cannot mend. */
	const uint64_t directory = OP_MIN(budget->directory_bytes, budget->max_bytes / 8);
	return budget->max_bytes ? (budget->max_bytes - directory) / 5 * 2 : UINT64_MAX;
}

uint64_t op_disk_budget_for_timeline(const struct op_disk_budget *budget)
{
	const uint64_t share = op_disk_budget_for_files(budget);
	const unsigned shares =
		share < LITTLE_ROOM_BYTES ? TIMELINE_SHARES_OF_LITTLE : TIMELINE_SHARES;
	return OP_MIN(op_disk_budget_round(budget, share / shares), share);
}

uint64_t op_disk_budget_for_counts(const struct op_disk_budget *budget)
{
	const uint64_t share = op_disk_budget_for_files(budget);
	return budget->max_bytes
		       ? share - OP_MIN(budget->timeline_bytes, op_disk_budget_for_timeline(budget))
		       : share;
}

/* A fifth is left after the old and the new files. The flush that passes the limit needs room too,
 * unless the old files leave that. The journal gets all the rest, since fewer checkpoints spare the
 * flash. */
uint64_t op_disk_budget_for_journal(const struct op_disk_budget *budget, uint64_t files_bytes)
{
	if (!budget->max_bytes)
		return UINT64_MAX;
	const uint64_t share = op_disk_budget_for_files(budget);
	const uint64_t unused = share - OP_MIN(files_bytes + budget->manifest_bytes, share);
	const uint64_t for_a_flush = OP_MIN(budget->max_bytes / 40 * 3, LARGE_FLUSH_BYTES);
	return budget->max_bytes / 5 - (for_a_flush - OP_MIN(unused, for_a_flush));
}

uint64_t op_disk_budget_round(const struct op_disk_budget *budget, uint64_t size)
{
	const uint64_t block = block_of(budget);
	return size + (block - size % block) % block;
}

uint64_t op_disk_budget_charge(const struct op_disk_budget *budget,
			       const struct op_manifest *manifest)
{
	uint64_t bytes = 0;
	OP_VEC_EACH(file, &manifest->files)
		bytes += op_disk_budget_round(budget, file->size);
	OP_VEC_EACH(file, &manifest->timeline)
		bytes += op_disk_budget_round(budget, file->listed.size);
	return bytes;
}

size_t op_disk_budget_most_files(const struct op_disk_budget *budget)
{
	const uint64_t files = op_disk_budget_for_files(budget) / 8 / block_of(budget);
	return (size_t)OP_MIN(OP_MAX(files, 1), OP_MOST_ROWS / 2);
}
