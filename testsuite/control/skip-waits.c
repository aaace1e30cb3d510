/* For LD_PRELOAD, to see what a program does after a long wait without waiting that long.
 *
 * The first $SKIP_SECONDS of timeouts in poll() pass at once, and the monotonic clock moves on by
 * as much. Then the file $SKIPPED is made, and time goes on as usual. For one thread. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

static long skipped_ms;

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): libc's is reserved */
int poll(struct pollfd *fds, nfds_t count, int timeout_ms)
{
	const char *seconds = getenv("SKIP_SECONDS");
	const long most_ms = seconds ? 1000 * strtol(seconds, NULL, 10) : 0;
	if (timeout_ms <= 0 || skipped_ms >= most_ms) {
		const struct timespec timeout = { timeout_ms / 1000, timeout_ms % 1000 * 1000000L };
		return ppoll(fds, count, timeout_ms < 0 ? NULL : &timeout, NULL);
	}
	const int ready = ppoll(fds, count, &(struct timespec){ 0 }, NULL);
	skipped_ms += ready ? 0 : timeout_ms;
	const char *sign = getenv("SKIPPED");
	if (sign && skipped_ms >= most_ms)
		close(creat(sign, 0600));
	return ready;
}

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): libc's is reserved */
int clock_gettime(clockid_t clock, struct timespec *now)
{
	const int failure = (int)syscall(SYS_clock_gettime, clock, now);
	if (!failure && clock == CLOCK_MONOTONIC)
		now->tv_sec += skipped_ms / 1000;
	return failure;
}
