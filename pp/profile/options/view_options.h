/* The options that opreport and opannotate share. Each tool puts these rows in its popt table, in
 * the order that its --help wants, and then calls op_view_options_read() to check the values. */
#pragma once

#include "pp/profile/options/request.h"
#include "pp/profile/options/values.h"

/* As typed. All zeroes is the default. */
struct op_view_options {
	int exclude_dependent;
	char *threshold, *demangle;
	char **merge, **include, **exclude;
};

void op_view_options_release(struct op_view_options *typed);

/* clang-format off */
#define OP_THRESHOLD_OPTION(typed, help) \
	{ "threshold", 't', POPT_ARG_STRING, &(typed)->threshold, 0, help, "PERCENT" }
#define OP_MERGE_OPTION(typed)                             \
	{ "merge", 'm', POPT_ARG_ARGV, &(typed)->merge, 0, \
	  "add together: cpu, tid, tgid, lib, unitmask or all", "LIST" }
#define OP_DEPENDENT_OPTION(typed)                                                 \
	{ "exclude-dependent", 'x', POPT_ARG_NONE, &(typed)->exclude_dependent, 0, \
	  "only samples in the application itself", NULL }
#define OP_SYMBOL_OPTIONS(typed)                                       \
	{ "include-symbols", 'i', POPT_ARG_ARGV, &(typed)->include, 0, \
	  "only these symbols", "LIST" },                              \
	{ "exclude-symbols", 'e', POPT_ARG_ARGV, &(typed)->exclude, 0, \
	  "not these symbols", "LIST" }
#define OP_DEMANGLE_OPTION(typed) \
	{ "demangle", 'D', POPT_ARG_STRING, &(typed)->demangle, 0, "none, normal or smart", "MODE" }
/* clang-format on */

/* Sets the request's merge, demangling and exclude_dependent, and adds to the filter, which the
 * caller releases even after an error. */
OP_MUST_CHECK struct op_error *op_view_options_read(const struct op_view_options *typed,
						    struct op_profile_request *request,
						    struct op_symbol_filter *filter,
						    double *threshold);
