#include "daemon/operf/record.h"

#include <errno.h>
#include <inttypes.h>
#include <signal.h>

#include "daemon/service/config.h"
#include "daemon/service/rotation.h"
#include "daemon/service/service.h"
#include "daemon/service/signals.h"
#include "daemon/task/child.h"
#include "libop/base/cli.h"
#include "libop/base/clock.h"
#include "libop/kernel/procfs.h"

#define PID_CHECK_INTERVAL_NS (100 * OP_MILLISECOND_NS)

struct target {
	struct op_child child;
	pid_t pid; /* with --pid */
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

static void say_what_was_recorded(const struct op_service *service, const struct op_run *run)
{
	const struct op_recorder_status status = op_recorder_status(service->recorder);
	const struct op_event *event = op_sampler_event(op_recorder_sampler(service->recorder), 0);
	OP_AUTO_FREE char *now = op_session_dir_locate(service->directory); /* it may have moved */
	const char *dir = now && strcmp(now, service->directory->path) != 0 ? now : run->given_dir;
	OP_LOCAL(op_buffer) line = { 0 };
	op_buffer_printf(&line, "operf: %" PRIu64 " samples", status.stored);
	if (service->config.request.events.count <= 1)
		op_buffer_printf(&line, " of %s", event->name);
	const uint64_t unsampled =
		op_sampler_unsampled_total(op_recorder_sampler(service->recorder));
	if (unsampled)
		op_buffer_printf(&line, " (%" PRIu64 " of them " OP_NAME_NOT_SAMPLED ")",
				 unsampled);
	if (status.lost)
		op_buffer_printf(&line, " (and %" PRIu64 " lost)", status.lost);
	op_buffer_printf(&line, " in %s; ", dir ? dir : "oprofile_data");
	if (!status.stored)
		op_buffer_printf(&line, "run for longer, or raise --frequency");
	else
		op_buffer_printf(&line, "next: opreport %s%s",
				 best_view(&service->config, status.has_branches),
				 dir ? " --session-dir=" : "");
	if (status.stored && dir)
		append_shell_word(&line, dir);
	op_cli_say("Profiling done.");
	op_cli_say("%s", op_buffer_text(&line));
}

static bool is_ignored(int number)
{
	struct sigaction action;
	return !sigaction(number, NULL, &action) && action.sa_handler == SIG_IGN;
}

static struct op_error *record(const struct op_run *run, struct op_settings *settings,
			       struct target *target)
{
	OP_SCOPED(op_session_dir) directory = NULL;
	OP_LOCAL(op_rotation) rotation = { 0 }; /* is released after the service */
	OP_LOCAL(op_service) service = { .echo = true, .verbose = run->verbose };
	OP_TRY(op_config_from_settings(settings, &service.config));
	service.config.program = "operf";
	service.config.request.pid = target->child.pid ? target->child.pid : target->pid;
	service.config.request.start_on_exec = target->child.pid;

	target->ignores_interrupt = is_ignored(SIGINT);
	const int hang_up = is_ignored(SIGHUP) ? 0 : SIGHUP; /* nohup */
	OP_TRY(op_signals_catch((const int[]){ SIGINT, SIGTERM, SIGCHLD, hang_up, 0 }));
	OP_TRY(op_session_dir_claim(settings->session_dir, &directory));
	service.directory = directory;
	if (!run->append)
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
	say_what_was_recorded(&service, run);
	return NULL;
}

struct op_error *op_operf_record(const struct op_run *run, struct op_settings *settings,
				 int *exit_status)
{
	struct target target = { .pid = run->pid };
	if (run->command.count)
		OP_TRY(op_child_prepare(&run->command, &target.child));
	struct op_error *err = record(run, settings, &target);

	/* The recording may have ended before the command. */
	(void)signal(SIGINT, SIG_DFL);
	(void)signal(SIGTERM, SIG_DFL);
	op_child_release(&target.child);
	*exit_status = op_child_exit_status(&target.child);
	return err;
}
