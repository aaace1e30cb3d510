/* Delivers signals as bytes on a pipe, so that a poll loop cannot miss one. It does the work of
 * signalfd, which small kernels lack. */
#pragma once

#include <stdbool.h>

#include "libop/base/error.h"

struct op_signal {
	int number;
	bool from_terminal; /* so the rest of the process group has had it too */
};

/* Catches the signals in a list that ends in 0, even those that were ignored or blocked, and
 * ignores SIGPIPE and SIGXFSZ. Call it once. */
OP_MUST_CHECK struct op_error *op_signals_catch(const int *numbers);

/* Readable when op_signals_next() has something. */
int op_signals_fd(void);
bool op_signals_next(struct op_signal *out);
