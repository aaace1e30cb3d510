/* Parsers for the values of the host tools' options: comma lists, words from a fixed choice, and
 * percentages. popt stores the text as typed; a tool then calls these, and shows their errors. */
#pragma once

#include "libop/base/text.h"

/* Adds the parts of a comma list that are not empty. "\," is a comma inside a part. */
OP_MUST_CHECK struct op_error *op_comma_list_split(const char *text, struct op_strings *parts);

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

/* --threshold: 0 to 100, with an optional "%". NULL is 0. */
OP_MUST_CHECK struct op_error *op_option_threshold(const char *text, double *percent);
