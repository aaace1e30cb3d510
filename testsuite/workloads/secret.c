/* secret TEXT MS: spends CPU time in itself and in the kernel, with the text near the top of its
 * stack. */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "testsuite/workloads/spin.h"

int main(int argc, char **argv)
{
	static char zeroes[1 << 20];
	char copy[64];
	if (argc != 3 || snprintf(copy, sizeof copy, "%s", argv[1]) < 1)
		return 1;
	const double ms = strtod(argv[2], NULL) / 2;
	spin_for(ms);
	const int fd = open("/dev/zero", O_RDONLY);
	for (const double end = thread_cpu_ms() + ms; thread_cpu_ms() < end;)
		if (read(fd, zeroes, sizeof zeroes) < 0)
			return 1;
	return puts(copy) < 0;
}
