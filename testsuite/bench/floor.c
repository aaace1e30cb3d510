/* floor PERIOD_NS [chains|stacks]: the least that a recorder can cost. It samples every CPU on the
 * timer, and throws the rings' contents away until SIGINT. */
#include <linux/perf_event.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
	MOST_CPUS = 1024,
	RING_BYTES = 512 << 10,
	STACK_BYTES = 8192
};

static void finish(int number)
{
	(void)number;
	_exit(0);
}

int main(int argc, char **argv)
{
	if (argc < 2)
		return 2;
	struct perf_event_attr attr = {
		.type = PERF_TYPE_SOFTWARE,
		.size = sizeof attr,
		.config = PERF_COUNT_SW_CPU_CLOCK,
		.sample_period = strtoull(argv[1], NULL, 10),
		.sample_type = PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME,
	};
	if (argc > 2)
		attr.sample_type |= PERF_SAMPLE_CALLCHAIN;
	if (argc > 2 && !strcmp(argv[2], "stacks")) {
		attr.sample_type |= PERF_SAMPLE_STACK_USER;
		attr.sample_stack_user = STACK_BYTES;
		attr.exclude_callchain_user = 1;
	}

	static struct pollfd events[MOST_CPUS];
	static struct perf_event_mmap_page *rings[MOST_CPUS];
	const long cpus = sysconf(_SC_NPROCESSORS_ONLN);
	for (int cpu = 0; cpu < cpus && cpu < MOST_CPUS; cpu++) {
		events[cpu].fd = (int)syscall(SYS_perf_event_open, &attr, -1, cpu, -1, 0);
		events[cpu].events = POLLIN;
		rings[cpu] = mmap(NULL, RING_BYTES + (size_t)sysconf(_SC_PAGESIZE),
				  PROT_READ | PROT_WRITE, MAP_SHARED, events[cpu].fd, 0);
		if (rings[cpu] == MAP_FAILED) {
			perror("floor");
			return 1;
		}
	}
	(void)signal(SIGINT, finish);
	(void)fputs("Profiler started\n", stderr);
	while (poll(events, (nfds_t)cpus, -1) > 0)
		for (int cpu = 0; cpu < cpus && cpu < MOST_CPUS; cpu++)
			rings[cpu]->data_tail =
				__atomic_load_n(&rings[cpu]->data_head, __ATOMIC_ACQUIRE);
	return 1;
}
