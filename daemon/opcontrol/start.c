/* The actions that take settings. */
#include <errno.h>
#include <signal.h>
#include <sys/wait.h>

#include "daemon/opcontrol/actions.h"
#include "daemon/opcontrol/moved_session.h"
#include "libop/base/file.h"
#include "libop/base/program.h"
#include "libop/control/client.h"
#include "libop/control/daemonrc.h"
#include "libop/control/session_dir.h"
#include "libop/control/setup.h"

#define DAEMON "oprofiled"

/* What was stored last, with this command's changes. */
static struct op_error *wanted_settings(const struct op_command *command, struct op_settings *out)
{
	OP_LOCAL(op_strings) warnings = { 0 };
	OP_TRY(op_setup_load(OP_SETUP_NEXT, out, &warnings));
	return op_changes_apply(&command->changes, out);
}

static bool are_same_settings(const struct op_settings *a, const struct op_settings *b)
{
	OP_LOCAL(op_buffer) a_text = { 0 };
	OP_LOCAL(op_buffer) b_text = { 0 };
	OP_SCOPED(op_error) a_error = op_daemonrc_format(a, &a_text);
	OP_SCOPED(op_error) b_error = op_daemonrc_format(b, &b_text);
	return !a_error && !b_error && !strcmp(op_buffer_text(&a_text), op_buffer_text(&b_text));
}

static struct op_error *store_for_next_daemon(const struct op_command *command,
					      const struct op_settings *wanted)
{
	OP_TRY(op_setup_store(OP_SETUP_NEXT, wanted));
	if (!are_same_settings(&command->stored, wanted))
		puts("The profiling daemon is currently active, and keeps the settings that it "
		     "has.\n"
		     "The new ones apply after \"opcontrol --shutdown\" and the next start.");
	return NULL;
}

struct op_error *op_action_setup(struct op_command *command)
{
	if (!command->changes.count)
		return op_error_suggest(op_error_new("No options specified for --setup."),
					"see opcontrol --help");
	OP_LOCAL(op_settings) wanted = { 0 };
	OP_TRY(wanted_settings(command, &wanted));
	if (op_changes_find(&command->changes, "session-dir"))
		OP_TRY(op_session_dir_prepare(wanted.session_dir));
	if (op_changes_find(&command->changes, "image"))
		op_options_check_images(&wanted);
	pid_t pid;
	return op_control_is_live(command->stored.session_dir, &pid)
		       ? store_for_next_daemon(command, &wanted)
		       : op_setup_store(OP_SETUP_LIVE, &wanted);
}

/* Returns when the daemon is ready, or has said why it is not, which sets command->failed. The
 * settings go through a pipe, so that they need be stored only once they have worked. */
static struct op_error *run_daemon(struct op_command *command, const struct op_settings *settings,
				   bool paused)
{
	OP_LOCAL(op_buffer) text = { 0 };
	OP_TRY(op_daemonrc_format(settings, &text));
	OP_LOCAL(op_pipe) input = OP_NO_PIPE;
	OP_TRY(op_pipe_make(&input, 0));

	const char *argv[5] = { DAEMON, "--daemonrc=-" };
	size_t count = 2;
	if (paused)
		argv[count++] = "--paused";
	if (command->verbose)
		argv[count++] = "--verbose";
	(void)fflush(stdout);
	OP_AUTO_FREE char *beside = op_program_beside_ours(DAEMON);
	const char *path = beside ? beside : DAEMON;
	const pid_t child = op_program_spawn(path, argv, &input.read_end, 1, 0);
	if (child < 0)
		return op_error_suggest(op_error_sys(errno, "cannot run %s", path),
					"install " DAEMON " beside opcontrol, or on PATH");

	close(op_move_fd(&input.read_end));
	(void)signal(SIGPIPE, SIG_IGN);
	op_error_free(op_file_write(input.write_end, "the settings", text.bytes, text.size));
	close(op_move_fd(&input.write_end));
	int status;
	if (waitpid(child, &status, 0) != child)
		return op_error_sys(errno, "cannot wait for " DAEMON);
	if (WIFSIGNALED(status))
		return op_error_new(DAEMON " ended while starting: %s",
				    strsignal(WTERMSIG(status)));
	command->failed = WEXITSTATUS(status);
	return NULL;
}

static struct op_error *launch(struct op_command *command, const struct op_settings *wanted,
			       bool paused)
{
	OP_TRY(run_daemon(command, wanted, paused));
	if (command->failed)
		return NULL;
	/* The daemon is up, and a board's root file system may well be read-only. */
	OP_SCOPED(op_error) err = op_setup_promote();
	if (!err && command->changes.count)
		err = op_setup_store(OP_SETUP_LIVE, wanted);
	if (err)
		op_cli_say("warning: the settings are not stored, so give later commands "
			   "--session-dir=%s: %s",
			   wanted->session_dir, err->cause);
	op_moved_session_note_daemon(wanted->session_dir);
	return NULL;
}

static struct op_error *start(struct op_command *command, bool paused)
{
	OP_LOCAL(op_settings) wanted = { 0 };
	OP_TRY(wanted_settings(command, &wanted));

	/* The settings have room for one directory, so a second daemon would hide the first. */
	const char *stored_dir = command->stored.session_dir;
	pid_t pid;
	struct stat stored;
	if (op_control_is_live(stored_dir, &pid) &&
	    (stat(stored_dir, &stored) || !op_file_is_at(command->session_dir, &stored)))
		return op_error_suggest(
			op_error_new("The daemon (pid %d) is already recording in %s.", pid,
				     stored_dir),
			"run opcontrol --shutdown first");

	struct op_answer answer;
	OP_SCOPED(op_error) err = op_control_ask(
		command->session_dir, paused ? OP_VERB_STATUS : OP_VERB_START, NULL, &answer);
	if (err && !(paused && answer.answered))
		return OP_MOVE(err);
	if (!answer.answered)
		return launch(command, &wanted, paused);
	if (op_changes_find(&command->changes, "image"))
		op_options_check_images(&wanted);
	return command->changes.count ? store_for_next_daemon(command, &wanted) : NULL;
}

struct op_error *op_action_start_daemon(struct op_command *command)
{
	return start(command, true);
}

struct op_error *op_action_start(struct op_command *command)
{
	OP_TRY(start(command, false));
	if (!command->failed)
		puts("Profiler running.");
	return NULL;
}
