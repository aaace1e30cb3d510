/* split MS: spends that much CPU time, three quarters here and one in libsplit.so. */
#include <stdlib.h>

#include "testsuite/workloads/spin.h"

void in_library(double end_ms);
void in_program(double end_ms);

__attribute__((noinline)) void in_program(double end_ms)
{
	spin_until(end_ms);
}

int main(int argc, char **argv)
{
	const double total_ms = argc > 1 ? strtod(argv[1], NULL) : 1000;
	const double start_ms = thread_cpu_ms();
	in_program(start_ms + total_ms * 0.75);
	in_library(start_ms + total_ms);
	return 0;
}
