/* opbranches: runs ahead of threads for oprofiled and operf. */
#include <signal.h>

#include "daemon/opbranches/runner.h"
#include "libop/base/cli.h"
#include "libop/base/file.h"

static struct op_error *serve(const char *protocol, const struct op_strings *images)
{
	if (!protocol)
		return op_error_suggest(op_error_new("this program is run by operf and oprofiled"),
					"use operf --branches COMMAND");
	if (strcmp(protocol, OP_BRANCHES_PROTOCOL) != 0)
		return op_error_suggest(op_error_new("the recorder is of another version"),
					"install both from one build");
	(void)signal(SIGPIPE, SIG_IGN);
	OP_SCOPED(op_burst_runner) runner = NULL;
	OP_TRY(op_burst_runner_new(images, &runner));
	for (struct op_burst_request request;
	     read(STDIN_FILENO, &request, sizeof request) == sizeof request;) {
		const struct op_burst *burst = NULL;
		OP_TRY(op_burst_runner_take(runner, request, &burst));
		OP_TRY(op_file_write(STDOUT_FILENO, "the recorder", burst,
				     sizeof burst->report +
					     burst->report.branch_count * sizeof *burst->branches));
	}
	return NULL;
}

int main(int argc, const char **argv)
{
	OP_AUTO_FREE char *protocol = NULL;
	const struct poptOption table[] = { { "protocol", 0, POPT_ARG_STRING, &protocol, 0,
					      "take a recorder's orders on standard input",
					      "VERSION" },
					    POPT_TABLEEND };
	const struct op_cli cli = { OP_BRANCHES_PROGRAM, "[BINARY...]", table, 0 };
	OP_LOCAL(op_strings) images = { 0 };
	bool answered = false;
	struct op_error *err = op_cli_parse(&cli, argc, argv, &images, &answered);
	return op_cli_finish(OP_BRANCHES_PROGRAM, err || answered ? err : serve(protocol, &images));
}
