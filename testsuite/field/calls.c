/* Reaches its work by each kind of call that truth/callers.py must accept. With -DLIBRARY it is the
 * library. It must be built with -O2, for the tail calls. */
#include <signal.h>

#define SEPARATE __attribute__((noipa))

void library_entry(void);

static volatile unsigned sink;

static inline __attribute__((always_inline)) void spin(void)
{
	for (unsigned i = 0; i < 30000000; i++)
		sink = sink * 3 + i;
}

#ifdef LIBRARY
SEPARATE static void library_work(void)
{
	spin();
}

void library_entry(void)
{
	library_work();
}
#else
SEPARATE static void work(void)
{
	spin();
}

SEPARATE static void by_call(void)
{
	work();
	sink++;
}

SEPARATE static void by_tail_call(void)
{
	sink++;
	work();
}

SEPARATE static void by_tail_call_to_the_library(void)
{
	library_entry();
}

SEPARATE static void handler(int number)
{
	by_call();
	sink += (unsigned)number;
}

static void (*volatile pointer)(void) = work;

int main(void)
{
	by_call();
	by_tail_call();
	by_tail_call_to_the_library();
	library_entry();
	pointer();
	return signal(SIGUSR1, handler) == SIG_ERR || raise(SIGUSR1);
}
#endif
