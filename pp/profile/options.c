#include "pp/profile/options.h"

#include "pp/profile/profile.h"

struct poptOption *op_profile_options_table(struct op_profile_options *options)
{
	const struct poptOption table[] = {
		{ "session-dir", '\0', POPT_ARG_STRING, &options->session_dir, 0,
		  "the directory that holds samples/", "DIR" },
		OP_SEARCH_OPTIONS(&options->search),
		{ "since", '\0', POPT_ARG_STRING, &options->since, 0,
		  "leave out earlier samples: 10m, 03:15, 2026-01-31T03:15 or boot+90s", "TIME" },
		{ "until", '\0', POPT_ARG_STRING, &options->until, 0, "leave out later samples",
		  "TIME" },
		{ "verbose", 'V', POPT_ARG_STRING, &options->verbose, 0,
		  "say what is read: sfile, bfd or all", "LIST" },
		POPT_TABLEEND
	};
	_Static_assert(sizeof table == sizeof options->table, "a row for each option");
	return memcpy(options->table, table, sizeof table);
}

void op_profile_options_release(struct op_profile_options *options)
{
	free(options->session_dir);
	op_search_release(&options->search);
	free(options->verbose);
	free(options->since);
	free(options->until);
	*options = (struct op_profile_options){ 0 };
}

struct op_error *op_option_split(char *const *values, struct op_strings *words)
{
	for (; values && *values; values++)
		OP_TRY(op_comma_list_split(*values, words));
	return NULL;
}

void op_option_free(char **values)
{
	for (char **value = values; value && *value; value++)
		free(*value);
	free(values);
}

struct op_error *op_option_choose(const char *option, const char *word,
				  const struct op_option_word *choices, uint32_t *value)
{
	OP_LOCAL(op_buffer) names = { 0 };
	for (; choices->name; choices++) {
		if (!strcmp(word, choices->name)) {
			*value = choices->value;
			return NULL;
		}
		op_buffer_printf(&names, "%s%s", names.size ? ", " : "", choices->name);
	}
	return op_error_suggest(op_error_new("%s does not take \"%s\"", option, word),
				"choose from %s", op_buffer_text(&names));
}

struct op_error *op_option_flags(const char *option, char *const *values,
				 const struct op_option_word *choices, uint32_t *flags)
{
	OP_LOCAL(op_strings) words = { 0 };
	OP_TRY(op_option_split(values, &words));
	if (values && !words.count)
		return op_option_choose(option, "", choices, flags);
	uint32_t all = 0;
	OP_VEC_EACH(word, &words) {
		uint32_t value = 0;
		OP_TRY(op_option_choose(option, *word, choices, &value));
		all |= value;
	}
	*flags = all;
	return NULL;
}

struct op_error *op_option_merge(char *const *values, uint32_t *merge)
{
	static const struct op_option_word choices[] = {
		{ "cpu", OP_MERGE_CPU },
		{ "tid", OP_MERGE_TID },
		{ "tgid", OP_MERGE_TGID | OP_MERGE_TID },
		{ "lib", OP_MERGE_LIB },
		{ "library", OP_MERGE_LIB },
		{ "unitmask", OP_MERGE_UNIT_MASK },
		{ "all", OP_MERGE_ALL },
		{ NULL, 0 },
	};
	return op_option_flags("--merge", values, choices, merge);
}

struct op_error *op_option_threshold(const char *text, double *percent)
{
	if (!text) {
		*percent = 0;
		return NULL;
	}
	char *end;
	const double value = strtod(text, &end);
	if (end == text || (*end && strcmp(end, "%") != 0) || !(value >= 0 && value <= 100))
		return op_error_suggest(op_error_new("--threshold does not take \"%s\"", text),
					"give a percentage from 0 to 100");
	*percent = value;
	return NULL;
}
