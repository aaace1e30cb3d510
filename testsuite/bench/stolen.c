/* stolen SECONDS: spins on the clock, and prints the percentage of the time that was taken from it,
 * by interrupts and by other tasks. The run time of a real program varies by more than that. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum {
	LEAST_GAP_NS = 500
};

static uint64_t now_ns(void)
{
	struct timespec time;
	clock_gettime(CLOCK_MONOTONIC, &time);
	return (uint64_t)time.tv_sec * 1000000000 + (uint64_t)time.tv_nsec;
}

int main(int argc, char **argv)
{
	if (argc != 2)
		return 2;
	const uint64_t length_ns = (uint64_t)(strtod(argv[1], NULL) * 1e9), start_ns = now_ns();
	uint64_t last_ns = start_ns, stolen_ns = 0;
	while (last_ns < start_ns + length_ns) {
		const uint64_t gap_ns = now_ns() - last_ns;
		stolen_ns += gap_ns >= LEAST_GAP_NS ? gap_ns : 0;
		last_ns += gap_ns;
	}
	printf("%f\n", 100.0 * (double)stolen_ns / (double)(last_ns - start_ns));
	return 0;
}
