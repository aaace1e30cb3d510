/* spike BEFORE_MS SPIKE_MS AFTER_MS: a steady load of a fifth of a CPU in steady_work(), with a
 * stretch of all the CPU that it can get in spike_work(). The times are by the clock. It prints the
 * start and end of the spike, in seconds since boot. */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "testsuite/workloads/spin.h"

static double boot_ms(void)
{
	struct timespec now;
	clock_gettime(CLOCK_BOOTTIME, &now);
	return (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6;
}

static __attribute__((noipa)) void steady_work(double ms)
{
	for (const double end_ms = boot_ms() + ms; boot_ms() < end_ms; usleep(80000))
		spin_for(20);
}

static __attribute__((noipa)) void spike_work(double ms)
{
	for (const double end_ms = boot_ms() + ms; boot_ms() < end_ms;)
		spin_for(5);
}

int main(int argc, char **argv)
{
	if (argc != 4)
		return 2;
	steady_work(strtod(argv[1], NULL));
	const double start_ms = boot_ms();
	spike_work(strtod(argv[2], NULL));
	printf("%.3f %.3f\n", start_ms / 1e3, boot_ms() / 1e3);
	steady_work(strtod(argv[3], NULL));
	return 0;
}
