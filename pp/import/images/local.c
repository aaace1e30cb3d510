#include "pp/import/images/local.h"

#include <fcntl.h>
#include <inttypes.h>
#include <linux/fs.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <sys/utsname.h>

#include "libop/base/clock.h"
#include "libop/base/file.h"
#include "libop/elf/identify.h"
#include "libop/names/jit.h"
#include "libop/names/save.h"

/* File times are as coarse as the kernel's tick. */
#define TICK_SLACK_NS (OP_SECOND_NS / 50)

/* perf's own clock starts a moment before the monotonic one, and no time server corrects it. A
 * crystal is good to about 100 parts in a million. */
static uint64_t clock_slack_ns(uint64_t record_ns)
{
	return 2 * OP_SECOND_NS + record_ns / 10000;
}

static uint64_t boot_wall_ns(void)
{
	return op_clock_ns(CLOCK_REALTIME) - op_clock_ns(CLOCK_BOOTTIME);
}

/* When a record was made, if that was in this boot. One with no time may be the last. */
static uint64_t wall_ns_of(const struct op_metadata *metadata, uint64_t record_ns)
{
	if (!record_ns)
		return metadata->written_wall_ns;
	if (metadata->has_wall_clock) /* perf record -k, with any clock */
		return record_ns + (uint64_t)metadata->wall_offset_ns;
	return op_clock_ns(CLOCK_REALTIME) - op_clock_ns(CLOCK_MONOTONIC) + record_ns;
}

static bool times_fit(const struct op_metadata *metadata, uint64_t record_ns)
{
	const uint64_t boot_ns = boot_wall_ns();
	if (metadata->written_wall_ns < boot_ns)
		return false;
	if (!metadata->has_wall_clock || !record_ns)
		return record_ns <= op_clock_ns(CLOCK_BOOTTIME) + clock_slack_ns(record_ns);
	const uint64_t wall_ns = wall_ns_of(metadata, record_ns);
	return wall_ns >= boot_ns && wall_ns <= op_clock_ns(CLOCK_REALTIME) + clock_slack_ns(0);
}

bool op_local_may_be_this_boot(const struct op_metadata *metadata, uint64_t record_ns)
{
	const struct op_recording *recording = &metadata->recording;
	struct utsname system;
	return !uname(&system) &&
	       (!recording->hostname || !strcmp(recording->hostname, system.nodename)) &&
	       (!recording->kernel_release || !strcmp(recording->kernel_release, system.release)) &&
	       times_fit(metadata, record_ns);
}

bool op_local_is_this_boot(const struct op_metadata *metadata, uint64_t record_ns)
{
	const struct op_recording *recording = &metadata->recording;
	return ((recording->hostname && recording->kernel_release) ||
		metadata->has_running_kernel) &&
	       op_local_may_be_this_boot(metadata, record_ns);
}

/* Not every file system has generations, and perf writes 0 or 1 where it has not asked. */
static bool has_generation(int fd, uint64_t generation)
{
	long own = 0;
	uint32_t word;
	if (generation <= 1 || ioctl(fd, FS_IOC_GETVERSION, &own))
		return true;
	memcpy(&word, &own, sizeof word); /* the kernel writes an int, whatever the request says */
	return word == (uint32_t)generation;
}

/* A time by which a record had certainly been made, however perf's clock has drifted: the file was
 * written after the last sample. */
static uint64_t latest_wall_ns_of(const struct op_metadata *metadata, uint64_t record_ns)
{
	if (record_ns && metadata->has_wall_clock)
		return wall_ns_of(metadata, record_ns) + TICK_SLACK_NS;
	if (!record_ns || record_ns + TICK_SLACK_NS > metadata->last_sample_ns)
		return metadata->written_wall_ns;
	const uint64_t before_ns = metadata->last_sample_ns - record_ns - TICK_SLACK_NS;
	uint64_t written_ns = metadata->written_wall_ns;
	/* An archive or a FAT file system has rounded it down. */
	if (written_ns % OP_SECOND_NS == 0)
		written_ns += 2 * OP_SECOND_NS;
	return written_ns - OP_MIN(before_ns, written_ns);
}

static enum op_local_file match_by_times(const struct op_metadata *metadata,
					 const struct stat *status, bool same_inode,
					 uint64_t record_ns)
{
	const uint64_t changed_ns = op_timespec_ns(status->st_ctim);
	const uint64_t ran_ns = wall_ns_of(metadata, record_ns);
	const uint64_t slack_ns = clock_slack_ns(metadata->has_wall_clock ? 0 : record_ns);
	if (changed_ns > metadata->written_wall_ns || ran_ns == UINT64_MAX)
		return OP_LOCAL_UNKNOWN;
	/* An older file with another inode is one that the process could not see, from a chroot. */
	if (!same_inode)
		return !record_ns || changed_ns + slack_ns >= ran_ns ? OP_LOCAL_REPLACED
								     : OP_LOCAL_UNKNOWN;
	const uint64_t latest_ns = latest_wall_ns_of(metadata, record_ns);
	if (changed_ns <= OP_MIN(ran_ns + slack_ns, latest_ns))
		return OP_LOCAL_RAN;
	/* A new link or mode changes the inode too. */
	return changed_ns > latest_ns && op_timespec_ns(status->st_mtim) > latest_ns
		       ? OP_LOCAL_REPLACED
		       : OP_LOCAL_UNKNOWN;
}

enum op_local_file op_local_identify(const struct op_metadata *metadata,
				     const struct op_mapped_file *code, uint64_t record_ns,
				     struct op_image *image, struct op_zip_member *member)
{
	const struct op_file_id *file = &code->file;
	struct stat status;
	if (!file->inode || !op_local_may_be_this_boot(metadata, record_ns) ||
	    stat(op_mapped_file_path(code), &status) || !S_ISREG(status.st_mode) ||
	    major(status.st_dev) != file->device_major ||
	    minor(status.st_dev) != file->device_minor)
		return OP_LOCAL_UNKNOWN;
	OP_AUTO_CLOSE int fd = open(op_mapped_file_path(code), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	if (fd < 0)
		return OP_LOCAL_UNKNOWN;
	const bool same_inode =
		status.st_ino == file->inode && has_generation(fd, file->inode_generation);
	const enum op_local_file match = match_by_times(metadata, &status, same_inode, record_ns);
	if (match == OP_LOCAL_UNKNOWN ||
	    (match == OP_LOCAL_REPLACED && !op_local_is_this_boot(metadata, record_ns)))
		return OP_LOCAL_UNKNOWN;
	OP_SCOPED(op_error) err = op_elf_identify_mapped(fd, op_mapped_file_path(code),
							 code->mapped_offset, image, member);
	return err ? OP_LOCAL_UNKNOWN : match;
}

/* Anyone can leave a file in /tmp, and one from an earlier boot is another process's. */
static bool is_credible(int fd)
{
	struct stat status;
	return !fstat(fd, &status) && S_ISREG(status.st_mode) &&
	       (!status.st_uid || status.st_uid == geteuid()) &&
	       op_timespec_ns(status.st_mtim) >= boot_wall_ns();
}

static void ask_map(void *argument, struct op_queries *queries)
{
	const struct op_image *image = argument;
	char path[32];
	OP_SET_TEXT(path, "/tmp/perf-%" PRIu32 ".map", image->tgid);
	OP_AUTO_CLOSE int fd = open(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
	OP_AUTO_FCLOSE FILE *map = fd >= 0 && is_credible(fd) ? fdopen(fd, "r") : NULL;
	if (!map)
		return;
	op_move_fd(&fd);
	op_error_free(op_read_perf_map(map, NULL, queries));
}

struct op_error *op_local_name_jit(const struct op_metadata *metadata, uint64_t record_ns,
				   struct op_generations *generations, struct op_session *flush)
{
	if (!op_local_is_this_boot(metadata, record_ns))
		return NULL;
	OP_AUTO_FREE struct op_namer *namers = calloc(flush->images.count + 1, sizeof *namers);
	if (!namers)
		return op_error_no_memory();
	for (uint32_t id = 0; id < flush->images.count; id++)
		if (flush->images.items[id].kind == OP_IMAGE_ANON)
			namers[id] = (struct op_namer){ ask_map, &flush->images.items[id],
							generations, 0, 0 };
	return op_names_save(flush, namers);
}
