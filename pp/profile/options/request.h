/* What a tool asks of op_profile_load(): which samples it wants, which of them may be added
 * together, and which parts of a session it needs. A tool fills this in from its command line. */
#pragma once

#include "libop/model/labels.h"
#include "pp/profile/options/spec.h"
#include "pp/symbols/demangle.h"
#include "pp/symbols/search/finder.h"

/* The options that every host tool has, as typed, or NULL. A tool puts OP_PROFILE_OPTIONS() in its
 * popt table, and op_profile_load() checks the values. `table` is private. */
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

/* What --merge adds together. Besides these, OP_LABEL_BIT(key) merges the values of one label. */
enum op_merge {
	OP_MERGE_LABELS = OP_LABEL_BIT(OP_LABEL_KEY_COUNT) - 1,
	OP_MERGE_LIB = OP_LABEL_BIT(OP_LABEL_KEY_COUNT),
	OP_MERGE_UNIT_MASK = OP_MERGE_LIB << 1,
	OP_MERGE_ALL = OP_MERGE_LABELS | OP_MERGE_LIB | OP_MERGE_UNIT_MASK,
};

struct op_profile_request {
	const struct op_profile_options *options;
	const struct op_profile_spec *spec;
	enum op_demangling demangling;

	/* How samples are grouped. */
	uint32_t merge;         /* enum op_merge; with OP_MERGE_ALL a column is an event */
	bool regroup;           /* group by `separate`, whatever the recordings say */
	uint32_t separate;      /* enum op_separate */
	bool exclude_dependent; /* keep only samples whose image is its own owner */
	bool by_build;          /* copies of a build are one image, whatever their paths */
	bool any_axes;          /* columns may differ in more than one way */

	/* Unless the specification names events, or a kind of wait. Otherwise waits are left out.
	 */
	bool waits;      /* they are chosen beside the other events */
	bool only_waits; /* they alone are */

	/* What is read. */
	bool stacks;
	bool only_with_stacks; /* if some recordings have stacks, leave out the others */
	bool branches;
	bool timeline;
	bool unchosen;    /* also the timeline's rows that the specification does not choose */
	uint32_t labels;  /* a mask of those wanted besides the separated ones, which always stay */
	bool by_span;     /* as in op_read_options */
	bool allow_empty; /* a session with no samples is no error, and has no columns */

	bool by_thread_id; /* rows are grouped by pid or tid */

	/* How much is shown, so that no warning is given of detail that nobody would miss. */
	bool images_only; /* nothing finer than an image */
	bool labels_only; /* not even images */
	bool ledger_only; /* no samples at all */

	bool whole_ledger; /* with the account of waits, though they were not chosen */
};

/* --include-symbols and --exclude-symbols, which pp/profile/symbol_filter.h applies. A name matches
 * as mangled or as shown. All zeroes passes everything. */
struct op_symbol_filter {
	struct op_strings include;
	struct op_strings exclude;
};

static inline void op_symbol_filter_release(struct op_symbol_filter *filter)
{
	op_strings_release(&filter->include);
	op_strings_release(&filter->exclude);
}
