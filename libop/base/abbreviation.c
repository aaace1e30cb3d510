#include "libop/base/abbreviation.h"

static const struct poptOption help_options[] = { { .longName = "help", .shortName = 'h' },
						  { .longName = "usage", .shortName = 'u' },
						  { .longName = "version", .shortName = 'v' },
						  POPT_TABLEEND };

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
	look_in(help_options, search);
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
