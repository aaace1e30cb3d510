/* The options that every host tool shares. Include their table in the tool's own:
 *
 *	OP_LOCAL(op_profile_options) common = { 0 };
 *	const struct poptOption table[] = { ..., OP_PROFILE_OPTIONS(&common), POPT_TABLEEND };
 */
#pragma once

#include "pp/symbols/finder.h"

/* As typed, or NULL. They are checked by op_profile_load(). `table` is private. */
struct op_profile_options {
	char *session_dir;
	struct op_search search; /* -p and -R */
	char *verbose;
	char *since;
	char *until;
	struct poptOption table[7];
};

/* Fills and returns options->table, which points into *options. */
struct poptOption *op_profile_options_table(struct op_profile_options *options);
void op_profile_options_release(struct op_profile_options *options);

#define OP_PROFILE_OPTIONS(options)                                                       \
	{                                                                                 \
		NULL, '\0', POPT_ARG_INCLUDE_TABLE, op_profile_options_table(options), 0, \
			"Finding samples and binaries:", NULL                             \
	}

/* For POPT_ARG_ARGV options whose values are comma lists. `values` may be NULL. */
OP_MUST_CHECK struct op_error *op_option_split(char *const *values, struct op_strings *words);
void op_option_free(char **values);

/* One word that an option takes. A list of them ends with a NULL name. */
struct op_option_word {
	const char *name;
	uint32_t value;
};

/* The value of a word. The error names the option and the words that it takes. */
OP_MUST_CHECK struct op_error *op_option_choose(const char *option, const char *word,
						const struct op_option_word *choices,
						uint32_t *value);

/* The union of the values of every word in the comma lists. */
OP_MUST_CHECK struct op_error *op_option_flags(const char *option, char *const *values,
					       const struct op_option_word *choices,
					       uint32_t *flags);

/* --merge, as enum op_merge; and --threshold, 0 to 100 with an optional "%". Both take NULL. */
OP_MUST_CHECK struct op_error *op_option_merge(char *const *values, uint32_t *merge);
OP_MUST_CHECK struct op_error *op_option_threshold(const char *text, double *percent);
