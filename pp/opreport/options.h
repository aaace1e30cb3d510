/* Reading opreport's command line into the options that views read, and the view to write. */
#pragma once

#include "pp/opreport/views.h"

/* *options starts as zeroes, must not move, and is released by the caller even after an error.
 * `answered` is as for op_cli_parse(). */
OP_MUST_CHECK struct op_error *op_report_options_parse(int argc, const char **argv,
						       struct op_report_options *options,
						       struct op_view *view, bool *answered);
void op_report_options_release(struct op_report_options *options);
