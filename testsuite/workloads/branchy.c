/* branchy TURNS: the same branches on every run, of each kind that an optimiser's profile must
 * describe. Link it with branchy_other.c, which has another static step(). */
#include <stdio.h>
#include <stdlib.h>

#define APART __attribute__((noinline))

unsigned other(unsigned state);
unsigned work(unsigned turns, unsigned state);

static volatile unsigned sink;
static unsigned (*volatile pointer)(unsigned) = other;

static APART unsigned step(unsigned state)
{
	return state * 1664525 + 1013904223;
}

static APART unsigned rare(unsigned state)
{
	sink = state;
	return state + 7;
}

static inline unsigned mix(unsigned state)
{
	if (state & 0x300)
		sink = state >> 3;
	return state >> 11;
}

/* Case 7 is only ever run into, and case 6 never happens. */
static APART void choose(unsigned which)
{
	switch (which) {
	case 0:
		sink += 3;
		break;
	case 1:
		sink ^= 5;
		break;
	case 2:
		sink *= 7;
		/* fall through */
	case 7:
		sink -= 11;
		break;
	case 3:
		sink <<= 1;
		break;
	case 6:
		sink = rare(sink);
		break;
	default:
		sink = which;
	}
}

static APART unsigned descend(unsigned depth) /* NOLINT(misc-no-recursion) */
{
	if (depth)
		sink = descend(depth - 1);
	return sink + depth;
}

APART unsigned work(unsigned turns, unsigned state)
{
	for (unsigned i = 0; i < turns; i++) {
		if ((i & 15) == 0)
			state = rare(state);
		else
			state = step(state) ^ i;
		state = pointer(state);
		state += mix(state);
		choose(state >> 30);
	}
	return state;
}

int main(int argc, char **argv)
{
	const unsigned turns = argc > 1 ? (unsigned)strtoul(argv[1], NULL, 10) : 64;
	unsigned state = 1;
	for (int i = 0; i < argc + 2; i++)
		state = work(turns, state) + descend(3);
	printf("%u\n", state);
	return 0;
}
