#include "libop/events/nearest.h"

#include <ctype.h>

enum {
	LONGEST = 96,
	SHORTEST_PART = 3, /* a shorter one is in nearly every name */
};

static int fold(char letter)
{
	return letter == '-' ? '_' : toupper((unsigned char)letter);
}

/* Levenshtein's distance; b is shorter than LONGEST. */
static size_t distance(const char *a, const char *b)
{
	const size_t length = strlen(b);
	size_t row[LONGEST];
	for (size_t j = 0; j <= length; j++)
		row[j] = j;
	for (; *a; a++) {
		size_t diagonal = row[0]++;
		for (size_t j = 1; j <= length; j++) {
			const size_t changed = diagonal + (fold(*a) != fold(b[j - 1]));
			const size_t shifted = OP_MIN(row[j], row[j - 1]) + 1;
			diagonal = row[j];
			row[j] = OP_MIN(changed, shifted);
		}
	}
	return row[length];
}

const char *op_nearest_name(const char *typed, const struct op_strings *candidates)
{
	const size_t length = strlen(typed);
	if (length >= LONGEST)
		return NULL;
	const char *nearest = NULL;
	const char *containing = NULL;
	size_t least = 2 + length / 5;
	OP_VEC_EACH(candidate, candidates) {
		const size_t slips = distance(*candidate, typed);
		if (slips < least) {
			least = slips;
			nearest = *candidate;
		}
		if (length >= SHORTEST_PART && strcasestr(*candidate, typed) &&
		    (!containing || strlen(*candidate) < strlen(containing)))
			containing = *candidate;
	}
	return nearest ? nearest : containing;
}
