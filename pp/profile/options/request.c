#include "pp/profile/options/request.h"

struct poptOption *op_profile_options_table(struct op_profile_options *options)
{
	const struct poptOption table[] = {
		{ "session-dir", '\0', POPT_ARG_STRING, &options->session_dir, 0,
		  "the directory that holds samples/", "DIR" },
		OP_SEARCH_OPTIONS(&options->search),
		{ "since", '\0', POPT_ARG_STRING, &options->since, 0,
		  "leave out earlier samples: 10m, 03:15:07.5, +1.5s, boot+90s or mark:TEXT-2s",
		  "TIME" },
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
