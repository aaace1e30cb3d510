/* sorter LINES: formats, sorts and matches text, and so runs a good deal of the C library. */
#include <regex.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static char lines[4096][48];

static int compare(const void *a, const void *b)
{
	return strcmp(a, b);
}

int main(int argc, char **argv)
{
	const size_t count = (argc > 1 ? strtoul(argv[1], NULL, 10) : 100) % 4096;
	unsigned state = 1;
	for (size_t i = 0; i < count; i++) {
		state = state * 1664525 + 1013904223;
		(void)snprintf(lines[i], sizeof lines[i], "%x %.3f item-%u", state, state / 977.0,
			       state % 1000);
	}
	qsort(lines, count, sizeof lines[0], compare);

	regex_t pattern;
	if (regcomp(&pattern, "^([0-9a-f]+) [0-9]*[05]\\.[0-9]+ item-(1|2)", REG_EXTENDED))
		return 1;
	size_t matches = 0;
	regmatch_t parts[3];
	for (size_t i = 0; i < count; i++)
		matches += !regexec(&pattern, lines[i], 3, parts, 0);
	regfree(&pattern);
	printf("%zu\n", matches);
	return 0;
}
