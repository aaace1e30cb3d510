#include "pp/import/replay/options.h"

#include <ctype.h>
#include <errno.h>
#include <stdbool.h>

enum {
	USUAL_DEPTH = 64,
	MOST_DEPTH = 1024
};

/* Gives `absent` if there are no digits, and 0 if there are too many. */
static uint64_t take_number(const char **text, uint64_t absent)
{
	if (!isdigit((unsigned char)**text))
		return absent;
	char *end;
	errno = 0;
	const uint64_t number = strtoull(*text, &end, 10);
	*text = end;
	return errno ? 0 : number;
}

static bool take_letter(const char **text, char letter)
{
	const bool there = **text == letter;
	*text += there;
	return there;
}

struct op_error *op_itrace_parse(const char *text, struct op_itrace *out)
{
	struct op_itrace itrace = { 0 };
	bool good = true;
	for (const char *at = text; good && *at;) {
		if (take_letter(&at, 'i')) {
			itrace.period = take_number(&at, 0);
			good = take_letter(&at, 'i');
		} else if (take_letter(&at, 'l')) {
			const uint64_t depth = take_number(&at, USUAL_DEPTH);
			good = depth && depth <= MOST_DEPTH;
			itrace.depth = (uint32_t)depth;
		} else {
			/* perf needs Z to ignore timestamps, which are never used here. */
			good = take_letter(&at, 'Z');
		}
	}
	if (!good || !itrace.period)
		return op_error_suggest(
			op_error_new("cannot decode trace as \"%s\"", text),
			"give iNil for a sample every N instructions with its last %d branches, "
			"iNilM for M up to %d, iNi for none; or leave it out to count everything",
			USUAL_DEPTH, MOST_DEPTH);
	*out = itrace;
	return NULL;
}
