#include "libop/kernel/trace_format.h"

#include <stdlib.h>

#include "libop/base/text.h"

/* Steps over white space, the label and the number after it. */
static bool take_number(const char **text, const char *label, uint64_t *out)
{
	const char *at = *text + strspn(*text, " \t;");
	if (!op_text_starts_with(at, label))
		return false;
	at += strlen(label);
	char *end;
	*out = strtoull(at, &end, 10);
	*text = end;
	return end != at;
}

bool op_trace_format_id(const char *format, uint64_t *out)
{
	const char *line = strstr(format, "\nID:");
	return line && take_number(&line, "\nID:", out);
}

/* A line is like "	field:pid_t pid;	offset:24;	size:4;	signed:1;". */
bool op_trace_format_field(const char *format, const char *name, struct op_trace_field *out)
{
	char ending[64];
	OP_SET_TEXT(ending, " %s;", name);
	const char *at = strstr(format, ending);
	if (!at)
		return false;
	at += strlen(ending);
	uint64_t offset, size;
	if (!take_number(&at, "offset:", &offset) || !take_number(&at, "size:", &size) ||
	    offset > UINT16_MAX || (size != 1 && size != 2 && size != 4 && size != 8))
		return false;
	*out = (struct op_trace_field){ (uint16_t)offset, (uint16_t)size };
	return true;
}
