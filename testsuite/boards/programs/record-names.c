/* record-names FILE COMMAND...: stands in for `perf record`, which the guests lack. It samples the
 * command on the timer, and writes the kernel's records to FILE untouched, in perf's pipe format.
 * It shares no code with the profiler. The command must stay on this CPU, and fit the ring. */
#define _GNU_SOURCE
#include <err.h>
#include <linux/perf_event.h>
#include <sched.h>
#include <stdint.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
	RING_BYTES = 512 << 10,
	RECORD_HEADER_ATTR = 64,
};

int main(int argc, char **argv)
{
	if (argc < 3)
		errx(2, "usage: record-names FILE COMMAND...");
	struct perf_event_attr attr = {
		.type = PERF_TYPE_SOFTWARE,
		.size = PERF_ATTR_SIZE_VER0,
		.config = PERF_COUNT_SW_CPU_CLOCK,
		.sample_period = 1013000,
		.sample_type = PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME,
		.inherit = 1,
		.comm = 1,
		.task = 1,
		.sample_id_all = 1,
	};
	const int fd = (int)syscall(SYS_perf_event_open, &attr, 0, sched_getcpu(), -1, 0);
	if (fd < 0)
		err(1, "perf_event_open");
	const size_t page = (size_t)getpagesize();
	const struct perf_event_mmap_page *ring =
		mmap(NULL, page + RING_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	if (ring == MAP_FAILED)
		err(1, "mmap");

	const pid_t child = fork();
	if (!child) {
		execvp(argv[2], argv + 2);
		err(127, "%s", argv[2]);
	}
	int status = 0;
	if (child < 0 || waitpid(child, &status, 0) < 0 || status)
		errx(1, "%s failed", argv[2]);

	const size_t used = (size_t)ring->data_head;
	if (used > RING_BYTES - page)
		errx(1, "the ring is full");
	const uint64_t head[] = { 0x32454c4946524550, 16 }; /* "PERFILE2", and the size of this */
	const struct perf_event_header described = { RECORD_HEADER_ATTR, 0,
						     sizeof described + PERF_ATTR_SIZE_VER0 };
	FILE *out = fopen(argv[1], "w");
	if (!out || !fwrite(head, sizeof head, 1, out) ||
	    !fwrite(&described, sizeof described, 1, out) ||
	    !fwrite(&attr, PERF_ATTR_SIZE_VER0, 1, out) ||
	    !fwrite((const char *)ring + page, used, 1, out) || fclose(out))
		err(1, "%s", argv[1]);
	return 0;
}
