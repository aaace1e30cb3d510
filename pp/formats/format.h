/* The formats that opexport writes. Each is one function, in a file of its own, and one row of the
 * table in format.c.
 *
 * A viewer's format is written from the whole profile. An optimiser's is written for one binary at
 * a time, from a struct op_conversion, which holds the counts that pp/flow worked out for its
 * instructions. */
#pragma once

#include "pp/flow/execution.h"
#include "pp/output/command.h"
#include "pp/profile/options/grouping.h"
#include "pp/symbols/elf/linkage.h"

/* The command line, checked. The strings are borrowed. */
struct op_export_settings {
	const struct op_format *format;
	const char *output;                    /* "-" is standard output */
	int all, addresses_only, entry_counts; /* ints for popt's sake */
	enum op_estimate estimate;
	unsigned gcc_version; /* these two are 0 if not given */
	unsigned bolt_version;
	struct op_grouping by; /* of labels only */
};

/* What an optimiser's format is given for one binary, and what it reports back. */
struct op_conversion {
	const struct op_export_settings *settings;
	const char *path;        /* of the binary, as the user will name it to the optimiser */
	const char *output_path; /* of the profile */
	struct op_binary *binary;
	const struct op_linkage *linkage; /* of the file at `path` */
	const struct op_execution *execution;
	bool unseen_is_cold;   /* the branch records are enough to say so */
	bool bursts_set_aside; /* the samples were used in their place */

	/* What the format tells the summary. */
	const char *kind;
	size_t functions;
	double evidence;          /* how much of it is in the profile */
	const char *lack;         /* why the rest is not: it ends "N% of what ran ..." */
	struct op_strings advice; /* sentences about what the binary lacks */
	struct op_buffer next;    /* the command to run next */
};

/* The options of opexport that only some formats take. */
enum op_format_option {
	OP_TAKES_ALL = 1 << 0,
	OP_TAKES_ADDRESSES = 1 << 1,
	OP_TAKES_ESTIMATE = 1 << 2,
	OP_TAKES_ENTRY_COUNTS = 1 << 3,
	OP_TAKES_GCC_VERSION = 1 << 4,
	OP_TAKES_BOLT_VERSION = 1 << 5,
	OP_TAKES_BY = 1 << 6,
};

/* These fail rather than write a profile with nothing in it. */
typedef struct op_error *op_binary_writer(struct op_conversion *conversion, struct op_buffer *out);
op_binary_writer op_format_bolt, op_format_bolt_preagg, op_format_llvm, op_format_gcc;

/* What BOLT's two formats call first. It refuses a binary that BOLT cannot rewrite, and fills in
 * the summary but for its kind. `flags` make BOLT read this format, and each follows a space. */
OP_MUST_CHECK struct op_error *op_bolt_prepare(struct op_conversion *conversion, const char *flags);

/* These get a profile with stacks and a column for each event, and warn with op_profile_warn(). */
typedef struct op_error *op_profile_writer(struct op_profile *profile,
					   const struct op_export_settings *settings,
					   struct op_buffer *out);
op_profile_writer op_format_folded, op_format_pprof, op_format_callgrind;

/* This gets a profile with its timeline, and writes settings->output as it goes. */
typedef struct op_error *op_timeline_writer(struct op_profile *profile,
					    const struct op_export_settings *settings);
op_timeline_writer op_format_trace;

struct op_format {
	const char *name;
	op_profile_writer *write_profile; /* it has one of these three */
	op_timeline_writer *write_timeline;
	op_binary_writer *write_binary;
	uint32_t takes;     /* enum op_format_option */
	uint32_t labels;    /* a mask of those that it writes unasked */
	const char *suffix; /* of each binary's file in an output directory */
	double scale; /* for op_execution_estimate(), if its reader needs another than the usual */
};

/* `name` may be NULL. The error lists the formats. */
OP_MUST_CHECK struct op_error *op_format_find(const char *name, const struct op_format **out);

/* Refuses an option that the format would ignore, and says which formats it is for. */
OP_MUST_CHECK struct op_error *op_format_check_option(const struct op_format *format,
						      enum op_format_option option,
						      const char *name);

/* Appends the formats' names, with "|" between them. */
void op_format_list(struct op_buffer *out);
