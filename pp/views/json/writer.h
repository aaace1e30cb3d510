/* Writing JSON into a buffer, a member to a line. Set `out`, and call the functions in the order of
 * the document. Their `name` is the member's, and is NULL inside an array and for the document
 * itself. */
#pragma once

#include "libop/base/buffer.h"
#include "libop/base/text.h"

struct op_json {
	struct op_buffer *out;
	bool in_script; /* for an HTML script element: on one line, and with no "<" */
	unsigned depth;
	bool has_member; /* the innermost open object or array */
};

/* A bracket is one of {, [, } and ]. */
void op_json_open(struct op_json *json, const char *name, char bracket);
void op_json_close(struct op_json *json, char bracket);

/* NULL becomes null. A byte that is not UTF-8 becomes the four characters \xNN. */
void op_json_string(struct op_json *json, const char *name, const char *text);
void op_json_strings(struct op_json *json, const char *name, const struct op_strings *strings);
void op_json_integer(struct op_json *json, const char *name, uint64_t value);

/* As a string, since many readers keep only 53 bits of a number. */
void op_json_hex(struct op_json *json, const char *name, const char *prefix, uint64_t value);
void op_json_real(struct op_json *json, const char *name, double value);
void op_json_boolean(struct op_json *json, const char *name, bool value);
