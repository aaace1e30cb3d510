#include "libop/base/cli.h"

#include <errno.h>
#include <poll.h>

#include "libop/base/escape.h"
#include "libop/base/file.h"
#include "libop/base/terminal.h"

enum {
	ASK_HELP = 0x7f01,
	ASK_USAGE,
	ASK_VERSION
};

static const struct poptOption help_table[] = {
	{ "help", '?', POPT_ARG_NONE, NULL, ASK_HELP, "show this help", NULL },
	{ NULL, 'h', POPT_ARG_NONE | POPT_ARGFLAG_DOC_HIDDEN, NULL, ASK_HELP, NULL, NULL },
	{ "usage", '\0', POPT_ARG_NONE, NULL, ASK_USAGE, "list the options briefly", NULL },
	{ "version", 'v', POPT_ARG_NONE, NULL, ASK_VERSION, "show the version", NULL },
	POPT_TABLEEND
};

void op_cli_print_version(const char *program)
{
	printf("%s: oprofile " PACKAGE_VERSION " compiled on " __DATE__ " " __TIME__ "\n", program);
}

struct op_error *op_cli_expand_paths(const char *kind, char **value)
{
	if (!kind || !*value)
		return NULL;
	if (!strcmp(kind, "FILE") || !strcmp(kind, "DIR"))
		return op_file_expand_tilde(value);
	return !strcmp(kind, "FILES") || !strcmp(kind, "DIRS") ? op_file_expand_tildes(value)
							       : NULL;
}

static struct op_error *expand_stored_paths(const struct poptOption *row)
{
	for (; row->longName || row->shortName || row->arg; row++) {
		const unsigned type = row->arg ? row->argInfo & POPT_ARG_MASK : POPT_ARG_NONE;
		if (type == POPT_ARG_INCLUDE_TABLE)
			OP_TRY(expand_stored_paths(row->arg));
		else if (type == POPT_ARG_STRING)
			OP_TRY(op_cli_expand_paths(row->argDescrip, row->arg));
		else if (type == POPT_ARG_ARGV)
			for (char **value = *(char ***)row->arg; value && *value; value++)
				OP_TRY(op_cli_expand_paths(row->argDescrip, value));
	}
	return NULL;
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
	return *answered ? NULL : expand_stored_paths(cli->table);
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

/* Abbreviated options. */

struct search {
	const char *prefix; /* of a long name; or NULL to look for the letter */
	size_t length;
	char letter;
	const struct poptOption *found;
	const struct poptOption *second;
	bool exact;
};

static void look_in(const struct poptOption *row, struct search *search)
{
	for (; !search->exact && (row->longName || row->shortName || row->arg); row++) {
		if ((row->argInfo & POPT_ARG_MASK) == POPT_ARG_INCLUDE_TABLE) {
			look_in(row->arg, search);
		} else if (search->prefix ? row->longName && !strncmp(row->longName, search->prefix,
								      search->length)
					  : row->shortName == search->letter) {
			search->exact = !search->prefix || !row->longName[search->length];
			search->second = search->exact ? NULL : search->found;
			search->found = row;
		}
	}
}

static const struct poptOption *look_up(const struct op_cli *cli, struct search *search)
{
	look_in(cli->table, search);
	look_in(help_table, search);
	return search->found;
}

static bool takes_value(const struct poptOption *row)
{
	const unsigned type = row ? row->argInfo & POPT_ARG_MASK : POPT_ARG_NONE;
	return type != POPT_ARG_NONE && type != POPT_ARG_VAL;
}

/* popt would take the command for an optional value, so an absent one is passed as empty. */
static struct op_error *add_long(const struct op_cli *cli, const char *word, struct op_strings *out,
				 bool *value_follows)
{
	struct search search = { .prefix = word + 2, .length = strcspn(word + 2, "=") };
	const struct poptOption *row = look_up(cli, &search);
	if (!row)
		return op_strings_add(out, word);
	if (search.second)
		return op_error_suggest(op_error_new("%s: ambiguous option", word),
					"write --%s or --%s", search.second->longName,
					row->longName);
	const char *rest = search.prefix + search.length;
	if (!*rest && row->argInfo & POPT_ARGFLAG_OPTIONAL)
		rest = "=";
	*value_follows = takes_value(row) && !*rest;
	return op_strings_addf(out, "--%s%s", row->longName, rest);
}

static struct op_error *add_short(const struct op_cli *cli, const char *word,
				  struct op_strings *out, bool *value_follows)
{
	if (!strcmp(word, "-h") || !strcmp(word, "-u"))
		return op_strings_add(out, word[1] == 'h' ? "--help" : "--usage");
	for (const char *letter = word + 1; *letter; letter++) {
		if (takes_value(look_up(cli, &(struct search){ .letter = *letter }))) {
			*value_follows = !letter[1];
			break;
		}
	}
	return op_strings_add(out, word);
}

struct op_error *op_cli_parse_abbreviated(const struct op_cli *cli, int argc, const char **argv,
					  struct op_strings *command, bool *answered)
{
	OP_LOCAL(op_strings) options = { 0 };
	OP_TRY(op_strings_add(&options, cli->program));
	int at = 1;
	while (at < argc && argv[at][0] == '-' && argv[at][1]) {
		const char *word = argv[at++];
		if (!strcmp(word, "--"))
			break;
		bool value_follows = false;
		OP_TRY((word[1] == '-' ? add_long : add_short)(cli, word, &options,
							       &value_follows));
		if (value_follows && at < argc)
			OP_TRY(op_strings_add(&options, argv[at++]));
	}
	OP_TRY(op_cli_parse(cli, (int)options.count, (const char **)options.items, command,
			    answered));
	for (; at < argc; at++)
		OP_TRY(op_strings_add(command, argv[at]));
	return NULL;
}

/* Messages. */

/* Colours the label, if the line has one: "PROGRAM error:", "warning:" or "next:". */
static void add_coloured(struct op_buffer *line, const char *text)
{
	static const struct {
		const char *label;
		const char *colour;
	} labels[] = { { "error:", OP_COLOUR_BAD },
		       { "warning:", OP_COLOUR_DOUBTFUL },
		       { "WARNING:", OP_COLOUR_DOUBTFUL },
		       { "next:", OP_COLOUR_BOLD } };
	const char *word = text + strcspn(text, " :"); /* past a program's name */
	word = *word == ' ' ? word + strspn(word, " ") : text;
	for (size_t i = 0; i < OP_COUNT_OF(labels); i++) {
		if (!op_text_starts_with(word, labels[i].label))
			continue;
		const char *rest = word + strlen(labels[i].label);
		op_buffer_printf(line, "%s%.*s" OP_COLOUR_END "%s", labels[i].colour,
				 (int)(rest - text), text, rest);
		return;
	}
	op_buffer_printf(line, "%s", text);
}

void op_cli_say(const char *format, ...)
{
	OP_AUTO_FREE char *text = OP_FORMAT_ARGUMENTS(format);

	OP_LOCAL(op_buffer) plain = { 0 };
	OP_LOCAL(op_buffer) coloured = { 0 };
	if (text)
		op_escape_text(&plain, text);
	if (op_terminal_takes_colour(STDERR_FILENO))
		add_coloured(&coloured, op_buffer_text(&plain));
	(void)fflush(stdout); /* keeps the two streams in order when they share a file */
	if (!text || plain.failed || coloured.failed)
		op_terminal_put_line("out of memory");
	else
		op_terminal_put_line(op_buffer_text(coloured.size ? &coloured : &plain));
}

/* As after `| head`, where SIGPIPE is ignored. */
static bool reader_has_gone(void)
{
	struct pollfd output = { .fd = STDOUT_FILENO };
	return poll(&output, 1, 0) > 0 && output.revents & (POLLERR | POLLHUP);
}

int op_cli_finish(const char *program, struct op_error *err)
{
	OP_SCOPED(op_error) failure = err;
	op_progress_end();
	if (!failure && (fflush(stdout) || ferror(stdout)))
		failure =
			op_error_sys(reader_has_gone() ? EPIPE : errno, "cannot write the output");
	if (!failure)
		return EXIT_SUCCESS;
	if (failure->errnum == EPIPE && reader_has_gone())
		return EXIT_FAILURE;
	if (program)
		op_cli_say("%s error: %s", program, failure->cause);
	else
		op_cli_say("%s", failure->cause);
	if (failure->remedy)
		op_cli_say("  next: %s", failure->remedy);
	return EXIT_FAILURE;
}
