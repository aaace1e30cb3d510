/* A time as it is typed after --since or --until. Its forms are in oprofile-spec(7). */
#pragma once

#include "libop/base/error.h"

struct op_moment {
	enum op_moment_kind {
		OP_MOMENT_NONE,
		OP_MOMENT_AGO,     /* before the newest sample */
		OP_MOMENT_ELAPSED, /* after the start of the session */
		OP_MOMENT_BOOT,    /* after a boot */
		OP_MOMENT_CLOCK,
		OP_MOMENT_TIME_OF_DAY, /* op_window_anchor() makes it a clock time */
		OP_MOMENT_MARK,        /* and this one an elapsed time */
	} kind;
	int64_t ns;
	size_t boot_age;  /* how many boots before the newest */
	const char *mark; /* borrowed: what follows "mark:" */
};

/* The text may be NULL. `option` is for the error. */
OP_MUST_CHECK struct op_error *op_moment_parse(const char *option, const char *text,
					       struct op_moment *out);
