/* operf: profiles a command, running processes, a cgroup or the whole system. */
#include <inttypes.h>
#include <signal.h>

#include "daemon/operf/target.h"
#include "daemon/service/options.h"
#include "daemon/service/rotation.h"
#include "daemon/worker/worker.h"
#include "libop/base/cli.h"
#include "libop/base/clock.h"

#define STACK_DEPTH 127 /* the kernel's usual limit */
#define MAX_MEMORY_BYTES (UINT64_C(256) << 20)

struct options {
	char **events;
	struct op_target_options target;
	char *session_dir, *vmlinux, *verbose;
	int callgraph, append, separate_thread, separate_cpu, lazy;
};

static const char *best_view(const struct op_recorder_config *config, bool has_branches)
{
	if (has_branches)
		return "--branches";
	if (config->request.wait_threshold_ns)
		return "--why";
	if (config->request.stack_depth)
		return "-c";
	return config->request.pid && !config->request.more_pid_count ? "-l" : "--overview";
}

static void append_shell_word(struct op_buffer *out, const char *text)
{
	static const char plain[] =
		"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+.,/:@%=";
	const char *quote = text[strspn(text, plain)] ? "'" : "";
	op_buffer_printf(out, "%s", quote);
	for (const char *at = text; *at; at++)
		op_buffer_printf(out, "%s%c", *at == '\'' ? "'\\'" : "", *at);
	op_buffer_printf(out, "%s", quote);
}

static void say_what_was_recorded(const struct op_service *service, const char *given_dir)
{
	const struct op_recorder_status status = op_recorder_status(service->recorder);
	const struct op_event *event = op_sampler_event(status.sampler, 0);
	OP_AUTO_FREE char *now =
		op_session_dir_locate(service->config.directory); /* it may have moved */
	const char *dir =
		now && strcmp(now, service->config.directory->path) != 0 ? now : given_dir;
	OP_LOCAL(op_buffer) line = { 0 };
	op_buffer_printf(&line, "operf: %" PRIu64 " samples", status.totals.stored);
	if (service->config.request.events.count <= 1)
		op_buffer_printf(&line, " of %s", event->name);
	const uint64_t unsampled = op_sampler_unsampled_total(status.sampler);
	if (unsampled)
		op_buffer_printf(&line, " (%" PRIu64 " of them " OP_NAME_NOT_SAMPLED ")",
				 unsampled);
	if (status.totals.lost)
		op_buffer_printf(&line, " (and %" PRIu64 " lost)", status.totals.lost);
	op_buffer_printf(&line, " in %s; ", dir ? dir : "oprofile_data");
	if (!status.totals.stored)
		op_buffer_printf(&line, "run for longer, or raise --frequency");
	else
		op_buffer_printf(&line, "next: opreport %s%s",
				 best_view(&service->config, status.totals.has_branches),
				 dir ? " --session-dir=" : "");
	if (status.totals.stored && dir)
		append_shell_word(&line, dir);
	op_cli_say("Profiling done.");
	op_cli_say("%s", op_buffer_text(&line));
}

static struct op_error *record(const struct options *options, struct op_settings *settings,
			       struct op_operf_target *target)
{
	OP_SCOPED(op_session_dir) directory = NULL;
	OP_LOCAL(op_rotation) rotation = { 0 }; /* is released after the service */
	OP_LOCAL(op_service) service = { .config.program = "operf",
					 .config.keeps_every_sample = true,
					 .echo = true,
					 .verbose = options->verbose };
	OP_TRY(op_config_from_settings(settings, &service.config));
	op_operf_target_request(target, &service.config.request);
	OP_TRY(op_operf_target_catch_signals(target));
	OP_TRY(op_session_dir_claim(settings->session_dir, &directory));
	service.config.directory = directory;
	if (!options->append)
		OP_TRY(op_rotation_begin(directory, &rotation));
	OP_TRY(op_service_open(&service));
	OP_TRY(op_recorder_start(service.recorder));

	if (!target->child.pid) {
		printf("operf: Press Ctl-c or 'kill -SIGINT %d' to stop profiling\n", getpid());
		(void)fflush(stdout);
	}
	op_cli_say("operf: Profiler started");
	if (target->child.pid)
		OP_TRY(op_child_run(&target->child));
	OP_TRY(op_service_finish(&service, op_operf_target_follow(target, &service)));
	rotation.recorded = true;
	say_what_was_recorded(&service, options->session_dir);
	return NULL;
}

static void free_list(char **list)
{
	for (char **item = list; item && *item; item++)
		free(*item);
	free(list);
}

static void options_release(struct options *options)
{
	free_list(options->events);
	free_list(options->target.pids);
	free_list(options->target.cgroups);
	free(options->target.duration);
	free(options->session_dir);
	free(options->vmlinux);
	free(options->verbose);
}

static struct op_error *parse(int argc, const char **argv, struct options *options,
			      struct op_changes *changes, struct op_strings *command,
			      bool *answered)
{
	const struct poptOption table[] = {
		{ "system-wide", 's', POPT_ARG_NONE, &options->target.system_wide, 0,
		  "profile everything; with a command, while that runs", NULL },
		{ "pid", 'p', POPT_ARG_ARGV, &options->target.pids, 0,
		  "profile running processes, until they or the command end", "PID[,PID]" },
		{ "cgroup", 'G', POPT_ARG_ARGV, &options->target.cgroups, 0,
		  "profile what runs in this cgroup and below it", "PATH" },
		{ "duration", '\0', POPT_ARG_STRING, &options->target.duration, 0,
		  "stop after this time, and end the command: 10, 500ms, 5m", "TIME" },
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
	const struct op_cli cli = { .program = "operf",
				    .table = table,
				    .arguments = "[OPTION...] [COMMAND [ARGUMENT...]]" };
	return op_cli_parse_abbreviated(&cli, argc, argv, command, answered);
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
	if (op_changes_find(changes, "wait-overhead") && !settings->wait_threshold_ms)
		op_cli_say("warning: --wait-overhead does nothing without --waits.");
	if (op_changes_find(changes, "unwind") && !settings->stack_depth)
		op_cli_say("warning: --unwind does nothing without --callgraph.");
	if (op_changes_find(changes, "stack-size") && !settings->stack_depth)
		op_cli_say("warning: --stack-size does nothing without --callgraph.");
}

/* "perf record -a sleep 10" records the whole system. Here it would add nothing to the session. */
static void warn_of_perf_habit(const struct options *options, const struct op_strings *command,
			       const struct op_operf_target *target)
{
	if (options->append && target->records_command &&
	    !strcmp(op_text_base_name(command->items[0]), "sleep"))
		op_cli_say("warning: -a appends, and only sleep is profiled; for the whole system, "
			   "use -s.");
}

/* It is never killed: a server may need long to save its data. */
static void end_command(struct op_child *command)
{
	const pid_t pid = command->pid;
	op_cli_say("operf: the time is up, so %s is sent SIGTERM", command->name);
	if (!op_child_terminate(command, 5 * OP_SECOND_NS))
		op_cli_say("warning: %s has not ended, and is left running as process %d.",
			   command->name, pid);
}

/* Sets *exit_status to the command's, unless --duration ended that. */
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
	OP_LOCAL(op_operf_target) target = { 0 };
	OP_TRY(op_operf_target_choose(&options.target, &command, &target));
	OP_LOCAL(op_settings) settings = { 0 };
	OP_TRY(choose_settings(&options, &changes, &settings));
	warn_of_idle_options(&changes, &settings);
	warn_of_perf_habit(&options, &command, &target);
	if (command.count)
		OP_TRY(op_child_prepare(&command, &target.child));
	struct op_error *err = record(&options, &settings, &target);

	/* The recording may have ended before the command. */
	(void)signal(SIGINT, SIG_DFL);
	(void)signal(SIGTERM, SIG_DFL);
	const bool cut_short =
		target.time_is_up && target.child.pid && !op_child_has_exited(&target.child);
	if (cut_short)
		end_command(&target.child);
	op_child_release(&target.child);
	*exit_status = cut_short ? 0 : op_child_exit_status(&target.child);
	return err;
}

int main(int argc, const char **argv)
{
	op_worker_serve_if_called(argc, argv);
	op_service_prepare_process();
	int exit_status = 0;
	const int failure = op_cli_finish("operf", run_operf(argc, argv, &exit_status));
	return failure ? failure : exit_status;
}
