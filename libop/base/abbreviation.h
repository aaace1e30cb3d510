/* Parses a command line as getopt_long() would, which is what users of operf and ocount expect: any
 * unique prefix of a long option, -h for --help and -u for --usage. popt has none of these, so the
 * words are spelled out before it sees them. */
#pragma once

#include "libop/base/cli.h"

/* op_cli_parse(), for a program whose options end at the first other word. */
OP_MUST_CHECK struct op_error *op_cli_parse_abbreviated(const struct op_cli *cli, int argc,
							const char **argv,
							struct op_strings *command, bool *answered);
