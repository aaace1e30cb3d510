/* stages ROUNDS: each round runs two loops, and then first(), a system call and last().
 * The loops have the same code, and the one runs four times as long as the other. */
#include <stdlib.h>
#include <unistd.h>

static volatile unsigned sink;

__attribute__((noinline)) void longer(void)
{
	for (unsigned i = 0; i < 200; i++)
		sink += i;
}

__attribute__((noinline)) void shorter(void)
{
	for (unsigned i = 0; i < 50; i++)
		sink ^= i;
}

__attribute__((noinline)) void first(void)
{
	sink = 1;
}

__attribute__((noinline)) void last(void)
{
	sink = 2;
}

int main(int argc, char **argv)
{
	for (long left = argc > 1 ? strtol(argv[1], NULL, 10) : 0; left > 0; left--) {
		longer();
		shorter();
		first();
		sink = (unsigned)getppid();
		last();
	}
	return 0;
}
