#include "daemon/opcontrol/launch.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <spawn.h>
#include <sys/wait.h>

#include "libop/base/file.h"
#include "libop/control/daemonrc.h"

#define DAEMON "oprofiled"

static char *daemon_path(void)
{
	char self[PATH_MAX] = "";
	if (readlink("/proc/self/exe", self, sizeof self - 1) > 0) {
		OP_AUTO_FREE char *beside =
			op_text_format("%.*s" DAEMON, (int)(op_text_base_name(self) - self), self);
		if (beside && !access(beside, X_OK))
			return OP_MOVE(beside);
	}
	return strdup(DAEMON);
}

static struct op_error *spawn(const char **argv, int input_fd, pid_t *child)
{
	OP_AUTO_FREE char *path = daemon_path();
	posix_spawn_file_actions_t actions;
	if (!path || posix_spawn_file_actions_init(&actions))
		return op_error_no_memory();
	int failure = posix_spawn_file_actions_adddup2(&actions, input_fd, STDIN_FILENO);
	if (!failure)
		failure = posix_spawnp(child, path, &actions, NULL, (char *const *)argv, environ);
	posix_spawn_file_actions_destroy(&actions);
	return failure ? op_error_suggest(op_error_sys(failure, "cannot run %s", path),
					  "install " DAEMON " beside opcontrol, or on PATH")
		       : NULL;
}

/* The settings go through a pipe, so that they are stored only once they have worked. */
struct op_error *op_launch(struct op_command *command, const struct op_settings *settings,
			   bool paused)
{
	OP_LOCAL(op_buffer) text = { 0 };
	OP_TRY(op_daemonrc_format(settings, &text));
	int ends[2];
	if (pipe2(ends, O_CLOEXEC))
		return op_error_sys(errno, "cannot make a pipe");
	OP_AUTO_CLOSE int read_end = ends[0];
	OP_AUTO_CLOSE int write_end = ends[1];

	const char *argv[5] = { DAEMON, "--daemonrc=-" };
	size_t count = 2;
	if (paused)
		argv[count++] = "--paused";
	if (command->verbose)
		argv[count++] = "--verbose";
	(void)fflush(stdout);
	pid_t child = 0;
	OP_TRY(spawn(argv, read_end, &child));

	close(op_move_fd(&read_end));
	(void)signal(SIGPIPE, SIG_IGN);
	op_error_free(op_file_write(write_end, "the settings", text.bytes, text.size));
	close(op_move_fd(&write_end));
	int status;
	if (waitpid(child, &status, 0) != child)
		return op_error_sys(errno, "cannot wait for " DAEMON);
	if (WIFSIGNALED(status))
		return op_error_new(DAEMON " ended while starting: %s",
				    strsignal(WTERMSIG(status)));
	command->failed = WEXITSTATUS(status);
	return NULL;
}
