/* operf: profiles a command, a process or the whole system, for as long as it runs. */
#include <inttypes.h>
#include <signal.h>

#include "daemon/service/options.h"
#include "daemon/service/rotation.h"
#include "daemon/service/service.h"
#include "daemon/service/signals.h"
#include "daemon/task/child.h"
#include "daemon/worker/worker.h"
#include "libop/base/cli.h"
#include "libop/base/clock.h"
#include "libop/kernel/procfs.h"

#define PID_CHECK_INTERVAL_NS (100 * OP_MILLISECOND_NS)
#define STACK_DEPTH 127 /* the kernel's usual limit */
#define MAX_MEMORY_BYTES (UINT64_C(256) << 20)

struct options {
	char **events;
	char *pid, *session_dir, *vmlinux, *verbose;
	int system_wide, callgraph, append, separate_thread, separate_cpu, lazy;
};

struct target {
	struct op_child child; /* the command, or `pid`, or else the whole system */
	pid_t pid;
	uint64_t next_check_ns;
	bool ignores_interrupt; /* as everything does that a script starts with & */
};

static bool target_has_ended(struct target *target)
{
	if (target->child.pid)
		return op_child_has_exited(&target->child);
	const uint64_t now_ns = op_clock_ns(CLOCK_MONOTONIC);
	if (!target->pid || now_ns < target->next_check_ns)
		return false;
	target->next_check_ns = now_ns + PID_CHECK_INTERVAL_NS;
	return op_process_has_ended(target->pid);
}

/* A command gets the signals meant for operf, and is recorded until it has dealt with them. */
static void take_signals(struct op_service *service, const struct target *target)
{
	for (struct op_signal caught; op_signals_next(&caught);) {
		if (caught.number == SIGCHLD)
			continue;
		if (!target->child.pid)
			service->ending = true;
		else if (caught.number == SIGINT && target->ignores_interrupt &&
			 !caught.from_terminal)
			kill(target->child.pid, SIGTERM);
		else if (!caught.from_terminal || caught.number == SIGHUP)
			kill(target->child.pid, caught.number);
	}
}

static struct op_error *follow(struct op_service *service, struct target *target)
{
	while (!service->ending && !target_has_ended(target)) {
		OP_TRY(op_service_turn(service));
		take_signals(service, target);
	}
	return NULL;
}

static const char *best_view(const struct op_recorder_config *config, bool has_branches)
{
	if (has_branches)
		return "--branches";
	return config->request.stack_depth ? "-c" : "-l";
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

static bool is_ignored(int number)
{
	struct sigaction action;
	return !sigaction(number, NULL, &action) && action.sa_handler == SIG_IGN;
}

static struct op_error *record(const struct options *options, struct op_settings *settings,
			       struct target *target)
{
	OP_SCOPED(op_session_dir) directory = NULL;
	OP_LOCAL(op_rotation) rotation = { 0 }; /* is released after the service */
	OP_LOCAL(op_service) service = { .config.program = "operf",
					 .echo = true,
					 .verbose = options->verbose };
	OP_TRY(op_config_from_settings(settings, &service.config));
	service.config.request.pid = target->child.pid ? target->child.pid : target->pid;
	service.config.request.start_on_exec = target->child.pid;

	target->ignores_interrupt = is_ignored(SIGINT);
	const int hang_up = is_ignored(SIGHUP) ? 0 : SIGHUP; /* nohup */
	OP_TRY(op_signals_catch((const int[]){ SIGINT, SIGTERM, SIGCHLD, hang_up, 0 }));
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
	OP_TRY(op_service_finish(&service, follow(&service, target)));
	rotation.recorded = true;
	say_what_was_recorded(&service, options->session_dir);
	return NULL;
}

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

static struct op_error *choose_target(const struct options *options, bool has_command,
				      struct target *target)
{
	const int targets = has_command + (options->pid != NULL) + options->system_wide;
	if (targets != 1)
		return op_error_suggest(op_error_new(targets ? "more than one thing to profile"
							     : "nothing to profile"),
					"give one of a command, --pid and --system-wide");
	uint64_t pid = 0;
	if (options->pid && (!op_text_to_u64(options->pid, 10, &pid) || !pid || pid > INT32_MAX))
		return op_error_suggest(
			op_error_new("--pid: \"%s\" is not a process id", options->pid),
			"give its number, as pidof or ps shows it");
	target->pid = (pid_t)pid;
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

/* Sets *exit_status to the command's. */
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
	struct target target = { 0 };
	OP_TRY(choose_target(&options, command.count, &target));
	OP_LOCAL(op_settings) settings = { 0 };
	OP_TRY(choose_settings(&options, &changes, &settings));
	warn_of_idle_options(&changes, &settings);
	if (command.count)
		OP_TRY(op_child_prepare(&command, &target.child));
	struct op_error *err = record(&options, &settings, &target);

	/* The recording may have ended before the command. */
	(void)signal(SIGINT, SIG_DFL);
	(void)signal(SIGTERM, SIG_DFL);
	op_child_release(&target.child);
	*exit_status = op_child_exit_status(&target.child);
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
