unsigned other(unsigned state);

static volatile unsigned seen;

static __attribute__((noinline)) unsigned step(unsigned state)
{
	if (state & 0x10000)
		seen = state;
	return state ^ state >> 7;
}

unsigned other(unsigned state)
{
	return step(state) + 1;
}
