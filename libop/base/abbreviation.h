/* Command lines as getopt_long() takes them, which operf and ocount always have: any unique prefix
 * of a long option, -h for --help and -u for --usage. popt has none of these. */
#pragma once

#include "libop/base/cli.h"

/* op_cli_parse(), for a program whose options end at the first other word. */
OP_MUST_CHECK struct op_error *op_cli_parse_abbreviated(const struct op_cli *cli, int argc,
							const char **argv,
							struct op_strings *command, bool *answered);
