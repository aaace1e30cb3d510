#include "testsuite/unit/disk_faults.h"

#include <errno.h>
#include <fcntl.h>
#include <stdint.h>
#include <sys/stat.h>
#include <unistd.h>

struct disk_account disk;

static struct {
	unsigned countdown;
	enum disk_fault fault;
	int errnum;
	bool came;
} plan;

static bool rename_is_unsynced;
static ino_t last_written;
static unsigned writes_to_last;

void disk_fault_at(unsigned call, enum disk_fault fault, int errnum)
{
	plan = (__typeof__(plan)){ call, fault, errnum, false };
}

bool disk_mend(void)
{
	const bool came = plan.came;
	disk_fault_at(0, DISK_FAILS_ONCE, 0);
	return came;
}

static bool fails(void)
{
	if (!(plan.came && plan.fault == DISK_FAILS_FOR_GOOD) &&
	    (!plan.countdown || --plan.countdown))
		return false;
	if (plan.fault == DISK_CRASHES)
		_exit(DISK_CRASH_STATUS);
	plan.came = true;
	errno = plan.errnum;
	return true;
}

/* A full disk can still let go of things. */
static bool fails_to_free(void)
{
	return plan.errnum != ENOSPC && fails();
}

static ino_t inode_of(int fd)
{
	struct stat status;
	return fstat(fd, &status) ? 0 : status.st_ino;
}

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker's names */
ssize_t __real_write(int fd, const void *bytes, size_t size);
int __real_renameat(int from_fd, const char *from, int to_fd, const char *to);
int __real_unlinkat(int fd, const char *name, int flags);

ssize_t __wrap_write(int fd, const void *bytes, size_t size)
{
	if (plan.countdown == 1 && __real_write(fd, bytes, size / 2) < 0)
		return -1;
	if (fails())
		return -1;
	writes_to_last = last_written == inode_of(fd) ? writes_to_last + 1 : 1;
	last_written = inode_of(fd);
	disk.unsynced_writes++;
	return __real_write(fd, bytes, size);
}

int __wrap_fdatasync(int fd)
{
	if (fails())
		return -1;
	disk.syncs++;
	if (inode_of(fd) == last_written) {
		disk.unsynced_writes -= writes_to_last;
		writes_to_last = 0;
	}
	return 0;
}

int __wrap_fsync(int fd)
{
	(void)fd;
	if (fails())
		return -1;
	disk.syncs++;
	rename_is_unsynced = false;
	return 0;
}

int __wrap_renameat(int from_fd, const char *from, int to_fd, const char *to)
{
	if (fails_to_free())
		return -1;
	disk.hasty_steps += disk.unsynced_writes != 0;
	rename_is_unsynced = true;
	return __real_renameat(from_fd, from, to_fd, to);
}

int __wrap_unlinkat(int fd, const char *name, int flags)
{
	if (fails_to_free())
		return -1;
	disk.hasty_steps += rename_is_unsynced;
	return __real_unlinkat(fd, name, flags);
}

/* With large files on a 32-bit machine, or when configured so, the call has the longer name. */
#define WRAP_TRUNCATE(name)                                            \
	int __real_##name(int fd, off_t size) __attribute__((weak));   \
	int __wrap_##name(int fd, off_t size)                          \
	{                                                              \
		return fails_to_free() ? -1 : __real_##name(fd, size); \
	}
WRAP_TRUNCATE(ftruncate)
WRAP_TRUNCATE(ftruncate64)
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
