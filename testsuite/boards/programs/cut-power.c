/* cut-power PID DISK WRITES [MOUNT_POINT]
 *
 * Pauses the daemon, which makes a checkpoint, unless PID is 0. Cuts in once the disk has done that
 * many more writes, or has gone quiet. With a mount point, ext4 drops all that it has not written;
 * without one, the machine stops. */
#define _GNU_SOURCE /* NOLINT(bugprone-reserved-identifier) */
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/reboot.h>
#include <unistd.h>

/* From fs/ext4/ext4.h. */
#define EXT4_IOC_SHUTDOWN _IOR('X', 125, uint32_t)
#define EXT4_GOING_FLAGS_NOLOGFLUSH 2

enum {
	WRITES_FIELD = 5,
	QUIET_LOOKS = 1000
};

static long writes_done(int stat_fd)
{
	char text[256] = "";
	if (pread(stat_fd, text, sizeof text - 1, 0) <= 0)
		exit(EXIT_FAILURE);
	char *rest = text;
	long value = 0;
	for (int field = 0; field < WRITES_FIELD; field++)
		value = strtol(rest, &rest, 10);
	return value;
}

int main(int argc, char **argv)
{
	char path[64];
	if (argc < 4 || snprintf(path, sizeof path, "/sys/block/%s/stat", argv[2]) < 0)
		return EXIT_FAILURE;
	const int stat_fd = open(path, O_RDONLY);
	const int mount_fd = argc > 4 ? open(argv[4], O_RDONLY) : -1;
	long done = writes_done(stat_fd);
	const long last = done + strtol(argv[3], NULL, 10);
	const pid_t recorder = (pid_t)strtol(argv[1], NULL, 10);

	/* So that this runs just when the daemon waits for the disk. */
	if (sched_setscheduler(0, SCHED_IDLE, &(struct sched_param){ 0 }) ||
	    (recorder && kill(recorder, SIGUSR2)))
		return EXIT_FAILURE;
	for (int quiet = 0; done < last && quiet < QUIET_LOOKS; quiet++) {
		const long now = writes_done(stat_fd);
		quiet = now == done ? quiet : 0;
		done = now;
	}
	const uint32_t how = EXT4_GOING_FLAGS_NOLOGFLUSH;
	if (argc > 4 ? ioctl(mount_fd, EXT4_IOC_SHUTDOWN, &how) : reboot(RB_AUTOBOOT))
		return EXIT_FAILURE;
	return EXIT_SUCCESS;
}
