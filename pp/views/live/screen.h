/* Drawing a full screen on a VT100 terminal, on standard input and output. The terminal may be at
 * the end of a slow serial line, so only the characters that changed are sent.
 *
 * Open it once. For each picture call op_screen_begin(), op_screen_line() for each row, and
 * op_screen_end(). Only one screen can be open at a time. */
#pragma once

#include "libop/base/buffer.h"

enum {
	OP_SCREEN_MAX_ROWS = 100,
	OP_SCREEN_MAX_COLUMNS = 250,
	OP_KEY_NONE = -1, /* the time ran out, or the window changed */
	OP_KEY_HANG_UP = -2,
};

/* All zeroes is a closed one. */
struct op_screen {
	bool open;
	unsigned rows, columns; /* that may be written; set by op_screen_begin() */
	struct op_buffer pending;
	char shown[OP_SCREEN_MAX_ROWS][OP_SCREEN_MAX_COLUMNS];
};

/* Until its release keys are not echoed. A fatal signal also puts the terminal back. */
OP_MUST_CHECK struct op_error *op_screen_open(struct op_screen *screen);
void op_screen_release(struct op_screen *screen);

/* Starts a picture: from a cleared screen if `afresh`, or if the size has changed. */
void op_screen_begin(struct op_screen *screen, bool afresh);

/* Untrusted text, cut to the width. What is not printable ASCII becomes \xNN. */
void op_screen_line(struct op_screen *screen, unsigned row, const char *text);
OP_MUST_CHECK struct op_error *op_screen_end(struct op_screen *screen);

/* A byte, or OP_KEY_*. A negative time waits without end. */
int op_screen_key(int timeout_ms);
