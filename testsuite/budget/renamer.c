/* renamer COUNT: takes so many names in turn, and works under each for a quarter of a millisecond.
 */
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>

#include "testsuite/workloads/spin.h"

__attribute__((noinline)) static void work_until(double cpu_ms)
{
	while (thread_cpu_ms() < cpu_ms)
		for (volatile int i = 0; i < 20000; i++)
			continue;
}

int main(int argc, char **argv)
{
	const long count = argc == 2 ? strtol(argv[1], NULL, 10) : 0;
	for (long i = 0; i < count; i++) {
		char name[32];
		(void)snprintf(name, sizeof name, "job-%ld", i);
		prctl(PR_SET_NAME, name);
		work_until(thread_cpu_ms() + 0.25);
	}
	return 0;
}
