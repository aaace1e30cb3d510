/* locals MS: two threads in turn count in a thread-local variable, for that much CPU time in all.
 * A wrong thread pointer gives another count. With -DREPLACE, each moves to a pointer of its own.
 */
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "testsuite/workloads/spin.h"

#define APART __attribute__((noipa))

static double end_ms;
static __thread volatile unsigned own;

APART static void never(void)
{
	own = 0;
}

APART static void expect_same(unsigned a, unsigned b)
{
	if (a != b)
		never();
}

/* Apart, so that the thread pointer is read at each turn. */
APART static unsigned next_own(void)
{
	return own++;
}

#ifdef REPLACE
APART static void set_thread_pointer(void *to)
{
#ifdef __x86_64__
	syscall(SYS_arch_prctl, 0x1002 /* ARCH_SET_FS */, to);
#else
	__asm__ volatile("msr tpidr_el0, %0" : : "r"(to) : "memory");
#endif
}
#endif

static inline __attribute__((always_inline)) void count(void)
{
	for (unsigned i = 0; thread_cpu_ms() < end_ms;) {
#ifdef REPLACE
		static void *block[1024];
		void *volatile usual = __builtin_thread_pointer();
		memset(block, 0, sizeof block);
		block[512] = &block[512];
		set_thread_pointer(&block[512]);
		i = 0;
#endif
		for (unsigned turn = 0; turn < 300000; turn++)
			expect_same(next_own(), i++);
#ifdef REPLACE
		set_thread_pointer(usual);
#endif
	}
}

APART static void in_first(void)
{
	count();
}

APART static void *in_second(void *unused)
{
	count();
	return unused;
}

int main(int argc, char **argv)
{
	pthread_t thread;
	end_ms = argc == 2 ? strtod(argv[1], NULL) / 2 : 0;
	in_first();
	return pthread_create(&thread, NULL, in_second, NULL) || pthread_join(thread, NULL) ? 1 : 7;
}
