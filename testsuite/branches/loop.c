/* loop ROUNDS: a program for BOLT, whose branches go one way seven times in eight. */
#include <stdio.h>
#include <stdlib.h>

static volatile __thread long mask; /* so the proportion depends on the thread pointer */

__attribute__((noipa)) static unsigned seldom(unsigned state)
{
	return state ^ state >> 9;
}

__attribute__((noipa)) static unsigned often(unsigned state)
{
	return state * 33 + 1;
}

int main(int argc, char **argv)
{
	unsigned state = 1;
	mask = 7;
	for (long left = argc > 1 ? strtol(argv[1], NULL, 10) : 0; left > 0; left--)
		state = left & mask ? often(state) : seldom(state);
	printf("%u\n", state);
	return 0;
}
