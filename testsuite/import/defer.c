/* defer COMMAND...: records the command as `perf record -o - --call-graph fp,defer` does, which
 * Debian's perf is too old for. Exits with 77 if the kernel cannot defer call chains. */
#include <stdio.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "libop/perf/abi.h"

enum {
	RING_BYTES = 4 << 20, /* which the command must not fill */
	RECORD_ATTR = 64,
	DEFER_CALLCHAIN = 38,
	DEFER_OUTPUT = 39,
};

static void put(const void *bytes, size_t size)
{
	if (fwrite(bytes, 1, size, stdout) != size)
		_exit(1);
}

int main(int argc, char **argv)
{
	int gate[2];
	char byte;
	if (argc < 2 || pipe(gate))
		return 1;
	const pid_t child = fork();
	if (!child) {
		if (!close(gate[1]) && read(gate[0], &byte, 1) == 1)
			execvp(argv[1], argv + 1);
		_exit(1);
	}
	const struct op_perf_attr attr = {
		.type = OP_PERF_TYPE_SOFTWARE,
		.size = sizeof attr,
		.sample_period = 250007,
		.sample_type = OP_PERF_SAMPLE_IP | OP_PERF_SAMPLE_TID | OP_PERF_SAMPLE_TIME |
			       OP_PERF_SAMPLE_CALLCHAIN,
		.flags = OP_PERF_DISABLED | OP_PERF_ENABLE_ON_EXEC | OP_PERF_MMAP | OP_PERF_MMAP2 |
			 OP_PERF_COMM | OP_PERF_COMM_EXEC | OP_PERF_TASK | OP_PERF_SAMPLE_ID_ALL |
			 OP_PERF_FLAG(DEFER_CALLCHAIN) | OP_PERF_FLAG(DEFER_OUTPUT),
	};
	const int fd = (int)syscall(SYS_perf_event_open, &attr, child, -1, -1, 0);
	if (fd < 0)
		return 77;
	const size_t page = (size_t)getpagesize();
	const struct op_perf_control_page *ring =
		mmap(NULL, page + RING_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	int status;
	if (ring == MAP_FAILED || write(gate[1], "", 1) != 1 || wait(&status) < 0 || status)
		return 1;

	put((const uint64_t[]){ UINT64_C(0x32454c4946524550), 16 }, 16);
	put(&(struct op_perf_header){ RECORD_ATTR, 0, 8 + sizeof attr }, 8);
	put(&attr, sizeof attr);
	put((const char *)ring + page, ring->data_head[OP_PERF_LOW_WORD]);
	return fflush(stdout) != 0;
}
