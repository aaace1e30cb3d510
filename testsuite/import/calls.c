/* calls: spends CPU time in the kernel and in user mode, under known callers. */
#include <fcntl.h>
#include <unistd.h>

#include "testsuite/workloads/spin.h"

static char bytes[1 << 20];

static __attribute__((noinline)) void leaf(void)
{
	spin_for(20);
}

static __attribute__((noinline)) void work(int fd)
{
	for (const double end_ms = thread_cpu_ms() + 30; thread_cpu_ms() < end_ms;)
		if (read(fd, bytes, sizeof bytes) < 0)
			_exit(1);
	leaf();
	close(fd);
}

static __attribute__((noinline)) int outer(void)
{
	work(open("/dev/zero", O_RDONLY));
	return bytes[0];
}

int main(void)
{
	return outer() != 0;
}
