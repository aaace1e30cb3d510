/* sines MS: one thread spins in its own code, and then another in the C library's sin(). */
#include <math.h>
#include <pthread.h>
#include <stdlib.h>

#include "testsuite/workloads/spin.h"

static double duration_ms;
static volatile double sink;

static void *spin_in_thread(void *unused)
{
	spin_for(duration_ms);
	return unused;
}

static void *take_sines(void *unused)
{
	while (thread_cpu_ms() < duration_ms)
		for (int i = 0; i < 1000; i++)
			sink = sin(sink + i);
	return unused;
}

int main(int argc, char **argv)
{
	void *(*const work[])(void *) = { spin_in_thread, take_sines };
	duration_ms = argc > 1 ? strtod(argv[1], NULL) : 0;
	for (size_t i = 0; i < 2; i++) {
		pthread_t thread;
		if (pthread_create(&thread, NULL, work[i], NULL) || pthread_join(thread, NULL))
			return 1;
	}
	return 0;
}
