/* Makes untrusted names safe to print. Each output format builds its own quoting on these. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "libop/base/buffer.h"

/* The length of the well-formed UTF-8 character at text, or 0 if there is none or it is a control
 * character (C0, DEL, C1, a bidirectional override) or a non-character that XML forbids. */
size_t op_escape_printable_length(const char *text);

/* Appends text for a terminal or a line-based file: every other byte becomes \xNN. */
void op_escape_text(struct op_buffer *out, const char *text);

/* Appends a pattern for glob() or fnmatch() that matches the text alone. */
void op_escape_glob(struct op_buffer *out, const char *text);
