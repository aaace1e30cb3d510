/* Two loops that turn equally often: one computes, and the other follows pointers. */
static volatile unsigned sink;
static void *volatile ring = (void *)&ring;

__attribute__((noinline)) void compute(void)
{
	for (unsigned i = 0; i < 20000; i++)
		sink += i;
}

__attribute__((noinline)) void chase(void *volatile *link)
{
	for (unsigned i = 0; i < 20000; i++) {
		link = *link;
		sink = (sink ^ i) + (sink >> 3);
	}
}

int main(void)
{
	compute();
	chase(&ring);
	return 0;
}
