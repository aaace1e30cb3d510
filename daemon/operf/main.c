/* operf: profiles a command, a process or the whole system, for as long as it runs. */
#include "daemon/operf/record.h"
#include "daemon/service/options.h"
#include "daemon/service/service.h"
#include "daemon/worker/worker.h"
#include "libop/base/cli.h"

#define STACK_DEPTH 127 /* the kernel's usual limit */
#define MAX_MEMORY_BYTES (UINT64_C(256) << 20)

struct options {
	char **events;
	char *pid, *session_dir, *vmlinux, *verbose;
	int system_wide, callgraph, append, separate_thread, separate_cpu, lazy;
};

static void options_release(struct options *options)
{
	for (char **event = options->events; event && *event; event++)
		free(*event);
	free(options->events);
	free(options->pid);
	free(options->session_dir);
	free(options->vmlinux);
	free(options->verbose);
}

static struct op_error *parse(int argc, const char **argv, struct options *options,
			      struct op_changes *changes, struct op_strings *command,
			      bool *answered)
{
	const struct poptOption table[] = {
		{ "system-wide", 's', POPT_ARG_NONE, &options->system_wide, 0,
		  "profile everything, until interrupted", NULL },
		{ "pid", 'p', POPT_ARG_STRING, &options->pid, 0,
		  "profile a running process, until it ends", "PID" },
		{ "events", 'e', POPT_ARG_ARGV, &options->events, 0,
		  "sample on these: name:count:unitmask:kernel:user", "SPEC[,SPEC]" },
		{ "callgraph", 'g', POPT_ARG_NONE, &options->callgraph, 0, "record call stacks",
		  NULL },
		{ "session-dir", 'd', POPT_ARG_STRING, &options->session_dir, 0,
		  "where samples go, instead of ./oprofile_data", "DIR" },
		{ "append", 'a', POPT_ARG_NONE, &options->append, 0, "add to the current session",
		  NULL },
		{ "vmlinux", 'k', POPT_ARG_STRING, &options->vmlinux, 0,
		  "take kernel symbols from this image", "FILE" },
		{ "separate-thread", 't', POPT_ARG_NONE, &options->separate_thread, 0,
		  "keep threads apart", NULL },
		{ "separate-cpu", 'c', POPT_ARG_NONE, &options->separate_cpu, 0, "keep CPUs apart",
		  NULL },
		{ "lazy-conversion", 'l', POPT_ARG_NONE, &options->lazy, 0,
		  "ignored: there is no conversion", NULL },
		{ "verbose", 'V', POPT_ARG_STRING, &options->verbose, 0,
		  "with \"all\": log every request", "LIST" },
		{ NULL, '\0', POPT_ARG_INCLUDE_TABLE, changes->table, 0, NULL, NULL },
		POPT_TABLEEND
	};
	const struct op_cli cli = {
		.program = "operf",
		.table = table,
		.arguments = "[OPTION...] { COMMAND [ARGUMENT...] | --pid PID | --system-wide }"
	};
	return op_cli_parse_abbreviated(&cli, argc, argv, command, answered);
}

static struct op_error *choose_target(const struct options *options, struct op_run *run)
{
	const int targets =
		(run->command.count > 0) + (options->pid != NULL) + options->system_wide;
	if (targets != 1)
		return op_error_suggest(op_error_new(targets ? "more than one thing to profile"
							     : "nothing to profile"),
					"give one of a command, --pid and --system-wide");
	uint64_t pid = 0;
	if (options->pid && (!op_text_to_u64(options->pid, 10, &pid) || !pid || pid > INT32_MAX))
		return op_error_suggest(
			op_error_new("--pid: \"%s\" is not a process id", options->pid),
			"give its number, as pidof or ps shows it");
	run->pid = (pid_t)pid;
	return NULL;
}

/* daemonrc is not read, and a run that someone is waiting for has no need of a board's budgets. */
static struct op_error *choose_settings(const struct options *options,
					const struct op_changes *changes,
					struct op_settings *settings)
{
	OP_TRY(op_settings_init(settings));
	settings->max_disk_bytes = 0;
	settings->max_memory_bytes = MAX_MEMORY_BYTES;
	settings->stack_depth = options->callgraph ? STACK_DEPTH : 0;
	settings->separate = OP_SEPARATE_LIB | OP_SEPARATE_KERNEL;
	if (options->separate_thread)
		settings->separate |= OP_SEPARATE_THREAD;
	if (options->separate_cpu)
		settings->separate |= OP_SEPARATE_CPU;
	for (char **event = options->events; event && *event; event++)
		OP_TRY(op_spec_split(&settings->events, *event));
	if (options->session_dir && !*options->session_dir)
		return op_options_lacks_value("session-dir");
	OP_TRY(op_text_set(&settings->session_dir,
			   options->session_dir ? options->session_dir : "oprofile_data"));
	OP_TRY(op_text_set(&settings->vmlinux, options->vmlinux));
	return op_changes_apply(changes, settings);
}

/* Unlike opcontrol, operf keeps no setting for a later run. */
static void warn_of_idle_options(const struct op_changes *changes,
				 const struct op_settings *settings)
{
	if (op_changes_find(changes, "branch-overhead") && settings->branches == OP_BRANCHES_NONE)
		op_cli_say("warning: --branch-overhead does nothing without --branches.");
	if (op_changes_find(changes, "unwind") && !settings->stack_depth)
		op_cli_say("warning: --unwind does nothing without --callgraph.");
}

static struct op_error *run_operf(int argc, const char **argv, int *exit_status)
{
	OP_LOCAL(options) options = { 0 };
	OP_LOCAL(op_changes) changes = { 0 };
	OP_LOCAL(op_strings) command = { 0 };
	OP_TRY(op_changes_init(&changes, true));
	bool answered = false;
	OP_TRY(parse(argc, argv, &options, &changes, &command, &answered));
	if (answered)
		return NULL;

	OP_TRY(op_options_check_verbose(options.verbose));
	struct op_run run = { .command = command,
			      .append = options.append,
			      .verbose = options.verbose,
			      .given_dir = options.session_dir };
	OP_TRY(choose_target(&options, &run));
	OP_LOCAL(op_settings) settings = { 0 };
	OP_TRY(choose_settings(&options, &changes, &settings));
	warn_of_idle_options(&changes, &settings);
	return op_operf_record(&run, &settings, exit_status);
}

int main(int argc, const char **argv)
{
	op_worker_serve_if_called(argc, argv);
	op_service_prepare_process();
	int exit_status = 0;
	const int failure = op_cli_finish("operf", run_operf(argc, argv, &exit_status));
	return failure ? failure : exit_status;
}
