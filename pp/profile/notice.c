#include "pp/profile/notice.h"

struct op_error *op_add_line_once(struct op_strings *lines, const char *format, ...)
{
	OP_AUTO_FREE char *line = OP_FORMAT_ARGUMENTS(format);
	if (!line)
		return op_error_no_memory();
	return op_strings_add_once(lines, line);
}

void op_notice_release(struct op_notice *notice)
{
	op_strings_release(&notice->waiting);
	op_strings_release(&notice->printed);
}

static bool withdraw(struct op_strings *messages, const char *line)
{
	for (size_t i = messages->count; i--;) {
		if (strcmp(messages->items[i], line) != 0)
			continue;
		free(messages->items[i]);
		op_vec_splice(messages, i, 1, 0);
		return true;
	}
	return false;
}

struct op_error *op_notice_set(struct op_notice *notice, char *const *lines, size_t count,
			       const char *summary, struct op_strings *messages)
{
	OP_VEC_EACH(line, &notice->waiting)
		if (!withdraw(messages, *line))
			OP_TRY(op_strings_add(&notice->printed, *line));
	op_strings_release(&notice->waiting);
	const size_t named = op_notice_named(count);
	for (size_t i = 0; i < named + (count > named); i++) {
		const char *line = i < named ? lines[i] : summary;
		if (op_strings_contain(&notice->printed, line) ||
		    op_strings_contain(messages, line))
			continue;
		OP_TRY(op_strings_add(&notice->waiting, line));
		OP_TRY(op_strings_add(messages, line));
	}
	return NULL;
}
