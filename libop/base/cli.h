/* What every program's main() shares: op_cli_parse() reads options by a popt table, and
 * op_cli_finish() prints the error and gives the exit status. This and terminal.h are the only
 * parts of libop that print. */
#pragma once

#include <popt.h>

#include "libop/base/text.h"

struct op_cli {
	const char *program;
	const char *arguments;          /* for --help: what may follow the options */
	const struct poptOption *table; /* --help, --usage and --version are added to it */
	unsigned flags;                 /* for poptGetContext() */
};

/* Stores each option where the table says, and adds the other words to `arguments`. Answers
 * --help, --usage and --version itself and sets *answered, after which main() has nothing to do.
 * popt allocates the values of string options; the caller frees them. See op_cli_expand_paths(). */
OP_MUST_CHECK struct op_error *op_cli_parse(const struct op_cli *cli, int argc, const char **argv,
					    struct op_strings *arguments, bool *answered);

/* The same with what users of operf and ocount expect from getopt_long(), and popt lacks: any
 * unique prefix of a long option, -h for --help and -u for --usage. Options end at the first other
 * word. */
OP_MUST_CHECK struct op_error *op_cli_parse_abbreviated(const struct op_cli *cli, int argc,
							const char **argv,
							struct op_strings *command, bool *answered);

/* Expands ~ in an option's value if `kind`, its name in --help, says that it is a path: FILE or
 * DIR, or for a list with commas FILES or DIRS. op_cli_parse() does this to what it stores. */
OP_MUST_CHECK struct op_error *op_cli_expand_paths(const char *kind, char **value);

/* "PROGRAM: oprofile VERSION compiled on DATE", on standard output. */
void op_cli_print_version(const char *program);

/* One line on standard error, with control characters escaped. On a terminal, a leading
 * "PROGRAM error:", "warning:" or "next:" is coloured. */
OP_PRINTF(1) void op_cli_say(const char *format, ...);

/* Prints and frees err, if any, checks that standard output was written, and returns the exit
 * status. The cause follows "PROGRAM error: ", or stands alone if program is NULL. That the
 * reader of standard output has gone is a failure, but a silent one. */
int op_cli_finish(const char *program, struct op_error *err);
