#include "libop/base/cli.h"

#include <errno.h>
#include <stdio.h>

#include "libop/base/escape.h"

enum {
	ASK_HELP = 0x7f01,
	ASK_USAGE,
	ASK_VERSION
};

static const struct poptOption help_table[] = {
	{ "help", '?', POPT_ARG_NONE, NULL, ASK_HELP, "show this help", NULL },
	{ "usage", '\0', POPT_ARG_NONE, NULL, ASK_USAGE, "list the options briefly", NULL },
	{ "version", 'v', POPT_ARG_NONE, NULL, ASK_VERSION, "show the version", NULL },
	POPT_TABLEEND
};

void op_cli_print_version(const char *program)
{
	printf("%s: oprofile " PACKAGE_VERSION " compiled on " __DATE__ " " __TIME__ "\n", program);
}

static struct op_error *read_options(const struct op_cli *cli, poptContext context,
				     struct op_strings *arguments, bool *answered)
{
	const int code = poptGetNextOpt(context);
	if (code < -1)
		return op_error_suggest(op_error_new("%s: %s",
						     poptBadOption(context, POPT_BADOPTION_NOALIAS),
						     poptStrerror(code)),
					"see %s --help", cli->program);
	*answered = code != -1;
	if (code == ASK_HELP)
		poptPrintHelp(context, stdout, 0);
	else if (code == ASK_USAGE)
		poptPrintUsage(context, stdout, 0);
	else if (code == ASK_VERSION)
		op_cli_print_version(cli->program);

	for (const char *word; (word = poptGetArg(context));)
		OP_TRY(op_strings_add(arguments, word));
	return NULL;
}

struct op_error *op_cli_parse(const struct op_cli *cli, int argc, const char **argv,
			      struct op_strings *arguments, bool *answered)
{
	const struct poptOption table[] = { { NULL, '\0', POPT_ARG_INCLUDE_TABLE,
					      (void *)cli->table, 0, NULL, NULL },
					    { NULL, '\0', POPT_ARG_INCLUDE_TABLE,
					      (void *)help_table, 0, "Help options:", NULL },
					    POPT_TABLEEND };
	poptContext context = poptGetContext(cli->program, argc, argv, table, cli->flags);
	if (!context)
		return op_error_no_memory();
	if (cli->arguments)
		poptSetOtherOptionHelp(context, cli->arguments);
	struct op_error *err = read_options(cli, context, arguments, answered);
	poptFreeContext(context);
	return err;
}

void op_cli_say(const char *format, ...)
{
	va_list args;
	va_start(args, format);
	OP_AUTO_FREE char *text = op_text_vformat(format, args);
	va_end(args);

	OP_LOCAL(op_buffer) line = { 0 };
	if (text)
		op_escape_text(&line, text);
	(void)fflush(stdout); /* keeps the two streams in order when they share a file */
	(void)fprintf(stderr, "%s\n",
		      text && !line.failed ? op_buffer_text(&line) : "out of memory");
}

int op_cli_finish(const char *program, struct op_error *err)
{
	if (!err && (fflush(stdout) || ferror(stdout))) {
		if (errno == EPIPE)
			return EXIT_FAILURE;
		err = op_error_sys(errno, "cannot write the output");
	}
	if (!err)
		return EXIT_SUCCESS;
	if (program)
		op_cli_say("%s error: %s", program, err->cause);
	else
		op_cli_say("%s", err->cause);
	if (err->remedy)
		op_cli_say("  next: %s", err->remedy);
	op_error_free(err);
	return EXIT_FAILURE;
}
