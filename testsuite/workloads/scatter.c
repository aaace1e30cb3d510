/* scatter MS: spends that much CPU time on a million different addresses. */
#include <stdlib.h>

#include "testsuite/workloads/spin.h"

static __attribute__((noinline)) void run_through(void)
{
	__asm__ volatile(".rept 4000000\n nop\n .endr");
}

int main(int argc, char **argv)
{
	while (argc > 1 && thread_cpu_ms() < strtod(argv[1], NULL))
		run_through();
	return 0;
}
