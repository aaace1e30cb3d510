/* The marks of a whole session as times: "mark:TEXT", then "#N" if the text is repeated, and then
 * an offset such as "-2s". A text may itself look like that, so the longest that fits is taken. */
#pragma once

#include "pp/profile/options/boots.h"

struct op_placed_mark {
	char *text;
	int64_t elapsed_ns;
	uint32_t number; /* from 1, among those with its text */
	uint32_t of;
};

struct op_marks {
	struct op_placed_mark *items; /* in order of time */
	size_t count;
	size_t capacity;
};

OP_MUST_CHECK struct op_error *op_marks_list(struct op_marks *marks, const struct op_boots *boots,
					     const struct op_session *session);
void op_marks_release(struct op_marks *marks);

/* What follows a mark's text in `typed`, which may have it as it is or as reports show it. NULL if
 * `typed` starts otherwise. */
const char *op_marks_skip_text(const char *typed, const char *text);

/* Finds what follows "mark:". Of repeated marks with no number it takes the first from `after` on,
 * if that is given and there is one, and otherwise the last. */
OP_MUST_CHECK struct op_error *op_marks_find(const struct op_marks *marks, const char *typed,
					     const struct op_placed_mark *after,
					     const struct op_placed_mark **found,
					     int64_t *offset_ns);

/* Appends the time that is this mark plus the offset, neither quoted nor escaped. */
void op_marks_write_time(const struct op_marks *marks, const struct op_placed_mark *mark,
			 int offset_s, struct op_buffer *out);
