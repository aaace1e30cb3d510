#include "pp/import/local.h"

#include <fcntl.h>
#include <linux/fs.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <sys/utsname.h>

#include "libop/base/clock.h"
#include "libop/elf/identify.h"

/* perf's own clock starts a moment before the monotonic one, and drifts from it. */
#define CLOCK_SLACK_NS (2 * OP_SECOND_NS)

uint64_t op_local_boot_wall_ns(void)
{
	return op_clock_ns(CLOCK_REALTIME) - op_clock_ns(CLOCK_BOOTTIME);
}

bool op_local_is_this_boot(const struct op_catalogue *catalogue, uint64_t record_ns)
{
	const struct op_recording *recording = &catalogue->recording;
	struct utsname system;
	return recording->hostname && recording->kernel_release && !uname(&system) &&
	       !strcmp(recording->hostname, system.nodename) &&
	       !strcmp(recording->kernel_release, system.release) &&
	       catalogue->written_wall_ns >= op_local_boot_wall_ns() &&
	       record_ns <= op_clock_ns(CLOCK_BOOTTIME) + CLOCK_SLACK_NS;
}

/* Not every file system has generations, and perf may not have asked. */
static bool has_generation(int fd, uint64_t generation)
{
	long own = 0;
	uint32_t word;
	if (!generation || ioctl(fd, FS_IOC_GETVERSION, &own))
		return true;
	memcpy(&word, &own, sizeof word); /* the kernel writes an int, whatever the request says */
	return word == (uint32_t)generation;
}

bool op_local_identify(const struct op_catalogue *catalogue, const struct op_code *code,
		       uint64_t record_ns, struct op_image *image)
{
	const struct op_file_id *file = &code->file;
	struct stat status;
	if (!file->inode || !op_local_is_this_boot(catalogue, record_ns) ||
	    stat(op_code_path(code), &status) || !S_ISREG(status.st_mode) ||
	    status.st_ino != file->inode || major(status.st_dev) != file->device_major ||
	    minor(status.st_dev) != file->device_minor)
		return false;
	const uint64_t ran_wall_ns = op_clock_ns(CLOCK_REALTIME) - op_clock_ns(CLOCK_MONOTONIC) +
				     record_ns + CLOCK_SLACK_NS;
	if (op_timespec_ns(status.st_ctim) > OP_MIN(ran_wall_ns, catalogue->written_wall_ns))
		return false;

	OP_AUTO_CLOSE int fd = open(op_code_path(code), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	if (fd < 0 || !has_generation(fd, file->inode_generation))
		return false;
	OP_SCOPED(op_error) err = op_elf_identify(fd, op_code_path(code), image);
	return !err;
}
