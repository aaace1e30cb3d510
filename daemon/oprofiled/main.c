/* oprofiled: samples the whole system until it is told to end. */
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "daemon/service/options.h"
#include "daemon/service/service.h"
#include "daemon/service/signals.h"
#include "daemon/worker/worker.h"
#include "libop/base/file.h"
#include "libop/control/daemonrc.h"
#include "libop/control/setup.h"

struct options {
	int foreground;
	int paused;
	int verbose;
	char *daemonrc;
};

static int wait_for_child(pid_t child, int ready_fd)
{
	char byte;
	if (read(ready_fd, &byte, 1) == 1)
		return EXIT_SUCCESS;
	int status = 0;
	if (waitpid(child, &status, 0) == child && WIFSIGNALED(status))
		op_cli_say("oprofiled error: ended while starting: %s",
			   strsignal(WTERMSIG(status)));
	return EXIT_FAILURE;
}

/* Where the scheduler makes a group of each session, a thread's niceness counts only within its
 * group, and the reader would get no more of a busy machine than any terminal does. */
static void raise_session_priority(void)
{
	static const char niceness[] = "-10"; /* as the reader's */
	if (getpriority(PRIO_PROCESS, 0) != 0)
		return;
	OP_AUTO_CLOSE const int fd = open("/proc/self/autogroup", O_WRONLY | O_CLOEXEC);
	if (fd >= 0)
		op_error_free(op_file_write(fd, "autogroup", niceness, strlen(niceness)));
}

/* Becoming a daemon takes two steps, so that whoever started it learns whether it worked. The first
 * forks. The parent never returns: it exits with 0 after finish_detaching(), or with 1 if the child
 * ends first. Until then the child keeps standard output and error, and no other file. */
static struct op_error *begin_detaching(int *parent_fd)
{
	/* A script's pipes and locks would otherwise stay open for as long as the daemon lives. */
	op_file_close_above(STDERR_FILENO);
	OP_LOCAL(op_pipe) ready = OP_NO_PIPE;
	OP_TRY(op_pipe_make(&ready, 0));
	const pid_t child = fork();
	if (child < 0)
		return op_error_sys(errno, "cannot start a process");
	if (child) {
		close(ready.write_end);
		_exit(wait_for_child(child, ready.read_end));
	}
	if (setsid() > 0) /* or the group is still that of the user's shell */
		raise_session_priority();
	*parent_fd = op_move_fd(&ready.write_end);
	return NULL;
}

/* Lets go of the standard streams and of the parent. */
static void finish_detaching(int parent_fd)
{
	(void)fflush(stdout);
	clearerr(stdout);
	OP_AUTO_CLOSE int null_fd = open("/dev/null", O_RDWR | O_CLOEXEC);
	if (null_fd < 0) /* a bare root file system; any file that takes no writes will do */
		null_fd = open("/", O_RDONLY | O_CLOEXEC);
	for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
		dup2(null_fd, fd);
	(void)!write(parent_fd, "", 1); /* the parent may have been interrupted */
	close(parent_fd);
}

static struct op_error *read_daemonrc(const char *path, struct op_settings *settings,
				      struct op_strings *warnings)
{
	if (!path)
		return op_setup_load(OP_SETUP_NEXT, settings, warnings);
	OP_TRY(op_settings_init(settings));
	OP_LOCAL(op_buffer) text = { 0 };
	OP_TRY(strcmp(path, "-") ? op_file_read(AT_FDCWD, path, OP_DAEMONRC_MAX_BYTES, &text)
				 : op_file_read_fd(STDIN_FILENO, "standard input",
						   OP_DAEMONRC_MAX_BYTES, &text));
	return op_daemonrc_parse(&text, path, settings, warnings);
}

static void announce(const struct op_service *service)
{
	if (!service->config.request.events.count)
		printf("Using default event: %s\n", op_service_event(service, 0).text);
	puts("Using 2.6+ OProfile kernel interface.");
	if (op_config_has_vmlinux(&service->config.settings))
		puts("Reading module info.");
	printf("Using log file %s/samples/oprofiled.log\n", service->config.directory->path);
	puts("Daemon started.");
	(void)fflush(stdout);
}

static struct op_error *serve(struct op_service *service)
{
	while (!service->ending) {
		OP_TRY(op_service_turn(service));
		for (struct op_signal caught; op_signals_next(&caught);) {
			if (caught.number == SIGUSR1)
				op_service_do(service, OP_VERB_START);
			else if (caught.number == SIGUSR2)
				op_service_do(service, OP_VERB_STOP);
			else if (caught.number == SIGHUP)
				op_service_do(service, OP_VERB_DUMP);
			else
				service->ending = true;
		}
	}
	return NULL;
}

static struct op_error *record(const struct options *options, struct op_settings *settings)
{
	OP_SCOPED(op_session_dir) directory = NULL;
	OP_LOCAL(op_service) service = { .config.program = "oprofiled",
					 .echo = true,
					 .verbose = options->verbose,
					 .ends_if_deleted = true };
	OP_TRY(op_config_from_settings(settings, &service.config));

	int parent_fd = -1;
	if (!options->foreground)
		OP_TRY(begin_detaching(&parent_fd));
	OP_TRY(op_signals_catch((const int[]){ SIGTERM, SIGINT, SIGHUP, SIGUSR1, SIGUSR2, 0 }));
	if (chdir("/"))
		return op_error_sys(errno, "cannot change to the root directory");
	OP_TRY(op_session_dir_claim(settings->session_dir, &directory));
	service.config.directory = directory;
	OP_TRY(op_service_open(&service));
	if (!options->paused)
		OP_TRY(op_recorder_start(service.recorder));
	if (!options->daemonrc)
		op_error_free(op_setup_promote());
	announce(&service);
	if (!options->foreground) {
		service.echo = false;
		finish_detaching(parent_fd);
	}
	return op_service_finish(&service, serve(&service));
}

static struct op_error *run(int argc, const char **argv, struct options *options)
{
	OP_LOCAL(op_changes) changes = { 0 };
	OP_TRY(op_changes_init(&changes, false));
	const struct poptOption table[] = {
		{ "foreground", 'f', POPT_ARG_NONE, &options->foreground, 0,
		  "do not detach; also log to standard error", NULL },
		{ "paused", '\0', POPT_ARG_NONE, &options->paused, 0, "wait for opcontrol --start",
		  NULL },
		{ "daemonrc", '\0', POPT_ARG_STRING, &options->daemonrc, 0,
		  "read the settings from this file; - is standard input", "FILE" },
		{ "verbose", 'V', POPT_ARG_NONE, &options->verbose, 0, "log every request", NULL },
		{ NULL, '\0', POPT_ARG_INCLUDE_TABLE, changes.table, 0,
		  "Settings, for this run only:", NULL },
		POPT_TABLEEND
	};
	OP_LOCAL(op_strings) arguments = { 0 };
	bool answered = false;
	OP_TRY(op_cli_parse(&(struct op_cli){ .program = "oprofiled", .table = table }, argc, argv,
			    &arguments, &answered));
	if (answered)
		return NULL;
	if (arguments.count)
		return op_error_suggest(
			op_error_new("unexpected argument \"%s\"", arguments.items[0]),
			"see oprofiled --help");

	OP_LOCAL(op_settings) settings = { 0 };
	OP_LOCAL(op_strings) warnings = { 0 };
	OP_TRY(read_daemonrc(options->daemonrc, &settings, &warnings));
	OP_VEC_EACH(warning, &warnings)
		op_cli_say("warning: %s", *warning);
	OP_TRY(op_changes_apply(&changes, &settings));
	op_options_check_images(&settings);
	return record(options, &settings);
}

int main(int argc, const char **argv)
{
	op_worker_serve_if_called(argc, argv);
	op_service_prepare_process();
	umask(022);
	struct options options = { 0 };
	struct op_error *err = run(argc, argv, &options);
	free(options.daemonrc);
	return op_cli_finish("oprofiled", err);
}
