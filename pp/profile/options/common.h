/* The options that every host tool has: where to find the session and the binaries, and which time
 * to report. A tool includes their table in its own, and passes the result to op_profile_load():
 *
 *	OP_LOCAL(op_profile_options) common = { 0 };
 *	const struct poptOption table[] = { ..., OP_PROFILE_OPTIONS(&common), POPT_TABLEEND };
 */
#pragma once

#include "pp/symbols/search/finder.h"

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
