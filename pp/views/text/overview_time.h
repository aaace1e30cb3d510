/* The part of --overview that is about time: the seconds that stand out, and the marks. */
#pragma once

#include "pp/profile/profile.h"

enum {
	OP_OVERVIEW_LINE_BYTES = 79
};

/* As --since and --until take them, not quoted. Empty if there is no such time. */
struct op_overview_window {
	struct op_buffer since, until;
};

struct op_overview_time {
	struct op_buffer text; /* whole lines, of which the first is blank; or nothing */

	/* Where to look next. */
	struct op_overview_window spike; /* the largest */
	const char *spike_command;       /* NULL if it is not known */
	struct op_overview_window mark;  /* the seconds before the last */
};

/* The caller releases it even after an error. */
OP_MUST_CHECK struct op_error *op_overview_time_find(struct op_profile *profile, uint32_t column,
						     struct op_overview_time *time);
void op_overview_time_release(struct op_overview_time *time);

/* Shortens what follows `start` to so many bytes, between characters; or to a line, and ends it. */
void op_overview_cut(struct op_buffer *text, size_t start, size_t most);
void op_overview_end_line(struct op_buffer *text, size_t start);
