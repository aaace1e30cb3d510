/* Spending CPU time, rather than wall-clock time, so that a busy machine changes no profile. */
#pragma once

#include <time.h>

static inline double thread_cpu_ms(void)
{
	struct timespec now;
	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
	return (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6;
}

/* Spins in the calling function until the thread has had `end_ms` of CPU time. */
static inline __attribute__((always_inline)) void spin_until(double end_ms)
{
	while (thread_cpu_ms() < end_ms)
		for (unsigned i = 0; i < 200000; i++)
			__asm__ volatile("" : "+r"(i));
}

static inline __attribute__((always_inline)) void spin_for(double ms)
{
	spin_until(thread_cpu_ms() + ms);
}
