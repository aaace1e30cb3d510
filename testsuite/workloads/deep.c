/* deep MS [WAY...]: spends CPU time at the bottom of stacks that are awkward to unwind, an equal
 * part in each way. Build it with -O2 and no frame pointers. */
#include <alloca.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "testsuite/workloads/spin.h"

#define FRAME static __attribute__((noinline, noclone))
#define NO_TAIL_CALL() __asm__ volatile("" ::: "memory")

static volatile unsigned sink;

FRAME void leaf(void)
{
	for (unsigned i = 0; i < 20000; i++)
		__asm__ volatile("" : "+r"(i));
}

/* NOLINTNEXTLINE(misc-no-recursion) */
FRAME void recurse(int depth)
{
	volatile unsigned char padding[40];
	padding[0] = 0;
	if (depth)
		recurse(depth - 1);
	else
		leaf();
	sink = padding[0];
}

FRAME void by_recursion(void)
{
	recurse(12);
	NO_TAIL_CALL();
}

FRAME void by_alloca(void)
{
	__attribute__((aligned(64))) volatile char aligned[64];
	volatile char *room = alloca(100 + sink);
	room[0] = aligned[0] = 0;
	leaf();
	NO_TAIL_CALL();
}

FRAME int compare(const void *a, const void *b)
{
	return strcmp(a, b);
}

FRAME void by_library(void)
{
	static char words[64][8];
	for (unsigned i = 0; i < 64; i++)
		words[i][0] = (char)(1 + i * 37 % 64);
	qsort(words, 64, sizeof words[0], compare);
	NO_TAIL_CALL();
}

FRAME void by_clock(void)
{
	struct timespec now;
	for (int i = 0; i < 100; i++)
		clock_gettime(CLOCK_MONOTONIC, &now);
}

FRAME void handler(int number)
{
	for (int i = 0; i < number; i++)
		leaf();
	NO_TAIL_CALL();
}

FRAME void by_signal(void)
{
	(void)signal(SIGUSR1, handler);
	(void)raise(SIGUSR1);
	NO_TAIL_CALL();
}

FRAME void by_large_frame(void)
{
	volatile unsigned char room[20000];
	room[0] = 0;
	leaf();
	sink = room[0];
}

/* Generated code that keeps a frame pointer, and calls its argument. */
FRAME void by_generated_code(void)
{
#ifdef __x86_64__
	static const char code[] = "\x55\x48\x89\xe5\xff\xd7\x5d\xc3";
	static void *copy;
	if (!copy)
		copy = memcpy(mmap(NULL, sizeof code, PROT_READ | PROT_WRITE | PROT_EXEC,
				   MAP_PRIVATE | MAP_ANONYMOUS, -1, 0),
			      code, sizeof code);
	((void (*)(void (*)(void)))copy)(leaf);
	NO_TAIL_CALL();
#endif
}

static const struct {
	const char *name;
	void (*run)(void);
} ways[] = {
	{ "recursion", by_recursion },
	{ "alloca", by_alloca },
	{ "library", by_library },
	{ "clock", by_clock },
	{ "signal", by_signal },
	{ "large", by_large_frame },
	{ "generated", by_generated_code },
};

int main(int argc, char **argv)
{
	for (int i = 2; i < argc; i++) {
		const double end = thread_cpu_ms() + strtod(argv[1], NULL) / (argc - 2);
		for (size_t way = 0; way < sizeof ways / sizeof ways[0]; way++)
			while (!strcmp(argv[i], ways[way].name) && thread_cpu_ms() < end)
				for (int round = 0; round < 20; round++)
					ways[way].run();
	}
	return 0;
}
