/* Parses and checks ocount's command line. */
#pragma once

#include "daemon/ocount/counters.h"

struct op_count_options {
	struct op_count_request request; /* but for its specs and threads */
	struct op_strings command;
	struct op_strings events;
	OP_VEC(pid_t) tasks; /* processes, or threads with `threads_only` */
	bool threads_only;
	bool whole_cpus;      /* all that runs on the request's CPUs is counted */
	char *subject;        /* what is counted, for the heading */
	char *output_file;    /* NULL for standard output */
	uint64_t interval_ns; /* 0 for one total at the end */
	uint64_t intervals;   /* 0 for no limit */
	int brief;
	int verbose;
};

OP_MUST_CHECK struct op_error *op_count_options_parse(int argc, const char **argv,
						      struct op_count_options *options,
						      bool *answered);
void op_count_options_release(struct op_count_options *options);
