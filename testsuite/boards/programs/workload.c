/* workload MODE MILLISECONDS
 *
 *   split   three parts of the time in heavy(), and one in light(), which may be in a library
 *   heavy   all of it in heavy()
 *   light   all of it in light()
 *   clock   all of it reading the clock, in the vDSO where there is one */
#include "testsuite/boards/programs/workload.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

__attribute__((noinline)) void heavy(unsigned rounds)
{
	spin(rounds);
}

/* Milliseconds would cost a division, which 32-bit Arm does in a library. */
static long long now_ns(void)
{
	struct timespec now;
	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000000000LL + now.tv_nsec;
}

int main(int argc, char **argv)
{
	const char *mode = argc == 3 ? argv[1] : "";
	const int split = !strcmp(mode, "split");
	const unsigned heavy_parts = split ? 3 : !strcmp(mode, "heavy");
	const unsigned light_parts = split || !strcmp(mode, "light");
	if (!heavy_parts && !light_parts && strcmp(mode, "clock") != 0) {
		(void)fputs("usage: workload split|heavy|light|clock MILLISECONDS\n", stderr);
		return EXIT_FAILURE;
	}

	/* A turn spans many samples, so that few fall to chance at its edges, and its length
	 * varies, so that no sampling period keeps step with it. */
	const unsigned shortest = split ? 40000 : 4000;
	const long long end_ns = now_ns() + strtol(argv[2], NULL, 10) * 1000000LL;
	for (unsigned turn = 0; now_ns() < end_ns; turn++) {
		const unsigned rounds = shortest + (turn * 2654435761U >> 20);
		if (heavy_parts)
			heavy(heavy_parts * rounds);
		if (light_parts)
			light(rounds);
	}
	return EXIT_SUCCESS;
}
