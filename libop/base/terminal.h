/* Colour and a line of progress. Both appear only on a terminal, so a script never sees them. */
#pragma once

#include <stdbool.h>

#include "libop/base/scope.h"

#define OP_COLOUR_BAD "\033[1;31m"
#define OP_COLOUR_DOUBTFUL "\033[1;33m"
#define OP_COLOUR_GOOD "\033[32m"
#define OP_COLOUR_BOLD "\033[1m"
#define OP_COLOUR_END "\033[m"

/* True for a terminal that TERM does not call dumb, unless NO_COLOR has a value. */
bool op_terminal_takes_colour(int fd);

/* Progress is one line on standard error, with the present step and the time so far. It appears
 * only on a terminal, for a job in the foreground, and once half a second has passed.
 *
 * A program asks for it with op_progress_begin(), and calls op_progress_end() before it writes to
 * standard output; both may be repeated. op_cli_say() and op_cli_finish() erase the line
 * themselves. */
void op_progress_begin(void);
void op_progress_end(void);

/* Names the work that follows. Any module may: it does nothing unless progress is on. */
OP_PRINTF(1) void op_progress_step(const char *format, ...);

/* Writes the text and a newline to standard error, out of the way of the progress line. */
void op_terminal_put_line(const char *text);
