/* op-check-perfevents: tells a script, by its exit status, whether operf can work here. */
#include <sched.h>

#include "daemon/source/rings/features.h"
#include "libop/base/cli.h"

#define PROGRAM "op-check-perfevents"

static struct op_error *run(int argc, const char **argv, int *exit_status)
{
	int verbose = 0;
	const struct poptOption table[] = { { "verbose", 'v', POPT_ARG_NONE, &verbose, 0,
					      "also say the answer, and why", NULL },
					    POPT_TABLEEND };
	const struct op_cli cli = { PROGRAM, "[OPTION...]", table, 0 };
	OP_LOCAL(op_strings) arguments = { 0 };
	bool answered = false;
	OP_TRY(op_cli_parse(&cli, argc, argv, &arguments, &answered));
	if (answered)
		return NULL;
	if (arguments.count)
		return op_error_suggest(op_error_new("unexpected argument %s", arguments.items[0]),
					"run " PROGRAM " with none");

	struct op_features features;
	OP_SCOPED(op_error) refusal = op_features_probe(
		&op_perf_real_kernel, getpid(), (uint32_t)OP_MAX(sched_getcpu(), 0), &features);
	if (refusal)
		*exit_status = refusal->errnum ? refusal->errnum : EXIT_FAILURE;
	else if (verbose)
		printf("perf events work\n");
	return verbose ? OP_MOVE(refusal) : NULL;
}

int main(int argc, const char **argv)
{
	int exit_status = 0;
	const int failure = op_cli_finish(PROGRAM, run(argc, argv, &exit_status));
	return exit_status ? exit_status : failure;
}
