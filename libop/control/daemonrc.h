/* Converts between settings and the text of a daemonrc file: see daemonrc(5). The file looks like a
 * shell script, but is only parsed, and never run. */
#pragma once

#include "libop/control/settings.h"

#define OP_DAEMONRC_MAX_BYTES 65536

/* Changes the settings that the text names. Lines that are ignored are added to `warnings`.
 * `name` is for messages. */
OP_MUST_CHECK struct op_error *op_daemonrc_parse(const struct op_buffer *text, const char *name,
						 struct op_settings *settings,
						 struct op_strings *warnings);

/* Appends text that parses to the same settings. */
OP_MUST_CHECK struct op_error *op_daemonrc_format(const struct op_settings *settings,
						  struct op_buffer *out);
