/* The actions that the daemon carries out, if there is one. */
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <signal.h>

#include "daemon/opcontrol/actions.h"
#include "libop/base/file.h"
#include "libop/base/terminal.h"
#include "libop/control/client.h"
#include "libop/control/session_dir.h"
#include "libop/kernel/procfs.h"
#include "libop/store/store.h"

#define EXIT_TIMEOUT_MS 15000
#define EXIT_POLL_MS 2

/* A daemon on slow flash may take many seconds to answer. */
static struct op_error *ask(const char *session_dir, enum op_verb verb, const char *name,
			    struct op_answer *answer)
{
	op_progress_begin();
	struct op_error *err = op_control_ask(session_dir, verb, name, answer);
	op_progress_end();
	if (err || !answer->pid || answer->answered || verb == OP_VERB_RESET)
		return err;

	/* It has ended instead of answering, which is in order if it wrote everything first. */
	OP_AUTO_FREE char *current = op_text_format("%s/" OP_CURRENT_SESSION, session_dir);
	if (!current)
		return op_error_no_memory();
	if (!op_store_is_unfinished(current))
		return NULL;
	return op_error_suggest(
		op_error_new("the daemon (pid %d) ended without writing its last samples, which "
			     "are lost",
			     answer->pid),
		"see the log in %s/samples; the earlier samples are safe", session_dir);
}

struct op_error *op_action_dump(struct op_command *command)
{
	OP_AUTO_FREE char *marker = op_text_format("%s/complete_dump", command->session_dir);
	if (!marker)
		return op_error_no_memory();
	struct op_answer answer;
	struct op_error *err = ask(command->session_dir, OP_VERB_DUMP, NULL, &answer);
	if (!err && !answer.answered)
		err = op_error_suggest(
			op_error_new("no daemon is running in %s", command->session_dir),
			"run opcontrol --start, or name its directory with --session-dir");

	/* Old scripts wait for the marker. Only the daemon's own user updates it. */
	if (answer.pid && err) {
		unlink(marker);
	} else if (answer.pid) {
		OP_AUTO_CLOSE int fd = open(
			marker, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC,
			0644);
	}
	return op_error_within(err, "Unable to complete dump of oprofile data");
}

struct op_error *op_action_stop(struct op_command *command)
{
	struct op_answer answer;
	struct op_error *err = ask(command->session_dir, OP_VERB_STOP, NULL, &answer);
	if (answer.reply.was_sampling)
		puts("Stopping profiling.");
	if (!err && !answer.answered)
		op_cli_say("Daemon not running");
	return err;
}

struct op_error *op_action_mark(struct op_command *command)
{
	const size_t length = strlen(command->value);
	if (!length || length > NAME_MAX)
		return op_error_suggest(op_error_new("the text of a mark has %zu bytes", length),
					"give it 1 to %d, as in --mark=slow", NAME_MAX);
	struct op_answer answer;
	OP_TRY(op_control_ask(command->session_dir, OP_VERB_MARK, command->value, &answer));
	if (!answer.answered)
		return op_error_suggest(
			op_error_new("no daemon is running in %s, so nothing was marked",
				     command->session_dir),
			"run opcontrol --start, or name its directory with --session-dir");
	if (!answer.reply.was_sampling)
		op_cli_say("warning: profiling is stopped, so no samples follow the mark.");
	return NULL;
}

/* oprofiled exits when its recording ends, but operf goes on to wait for its command. */
static bool wait_for_end(const char *session_dir, pid_t pid)
{
	char path[32], name[32] = "";
	(void)snprintf(path, sizeof path, "/proc/%d/comm", pid);
	const bool is_operf = op_file_first_line(path, name, sizeof name) && !strcmp(name, "operf");
	for (int waited_ms = 0; waited_ms < EXIT_TIMEOUT_MS; waited_ms += EXIT_POLL_MS) {
		pid_t holder = 0;
		if ((!op_control_is_live(session_dir, &holder) || holder != pid) &&
		    (is_operf || op_process_has_ended(pid)))
			return true;
		poll(NULL, 0, EXIT_POLL_MS);
	}
	return false;
}

/* Lost samples are only a warning, since the session counts them and a script that ends a long run
 * must be able to go on. But they are an error if the daemon had stalled until now. */
static struct op_error *report_losses(const struct op_reply *reply, bool stalled)
{
	if (!reply->lost)
		return NULL;
	OP_SCOPED(op_error) err = op_error_suggest(
		op_error_new("%" PRIu64 " of %" PRIu64 " samples were lost%s", reply->lost,
			     reply->received, stalled ? ": the daemon had stalled" : ""),
		"the rest are stored: see opreport --stats");
	if (stalled)
		return OP_MOVE(err);
	op_cli_say("warning: %s; %s.", err->cause, err->remedy);
	return NULL;
}

/* The daemon is never killed: whatever holds it up, it still has its samples. */
static struct op_error *shut_down(const char *session_dir, bool expects_daemon)
{
	pid_t pid = 0;
	const bool was_stopped =
		op_control_is_live(session_dir, &pid) && pid && op_process_is_stopped(pid);
	if (was_stopped)
		kill(pid, SIGCONT);
	struct op_answer answer;
	OP_SCOPED(op_error) err = ask(session_dir, OP_VERB_SHUTDOWN, NULL, &answer);
	if (answer.reply.was_sampling)
		puts("Stopping profiling.");
	if (!err && !answer.pid && expects_daemon)
		op_cli_say("Daemon not running");
	if (err || !answer.pid)
		return OP_MOVE(err);
	puts("Killing daemon.");
	if (!wait_for_end(session_dir, answer.pid))
		return op_error_suggest(
			op_error_new(
				"the daemon (pid %d) has written everything, but has not ended",
				answer.pid),
			"see what holds it, with ps; it is safe to kill");
	return report_losses(&answer.reply, was_stopped || answer.stalled);
}

struct op_error *op_action_shutdown(struct op_command *command)
{
	return shut_down(command->session_dir, true);
}

struct op_error *op_action_deinit(struct op_command *command)
{
	return shut_down(command->session_dir, false);
}

/* Resets, or saves under `name`: through the daemon, or else here. */
static struct op_error *change_session(const char *session_dir, const char *name,
				       const char *new_path)
{
	struct op_answer answer;
	OP_TRY(ask(session_dir, name ? OP_VERB_SAVE : OP_VERB_RESET, name, &answer));
	if (answer.answered) {
		puts("Signalling daemon... done");
		return NULL;
	}
	if (access(session_dir, F_OK) && errno == ENOENT)
		return name ? op_error_sys(ENOENT, "%s", session_dir) : NULL;
	OP_SCOPED(op_session_dir) directory = NULL;
	OP_TRY(op_session_dir_claim(session_dir, &directory));
	return name ? op_store_save_as(directory->current, new_path)
		    : op_store_discard(directory->current);
}

struct op_error *op_action_reset(struct op_command *command)
{
	return change_session(command->session_dir, NULL, NULL);
}

struct op_error *op_action_save(struct op_command *command)
{
	OP_TRY(op_session_dir_check_name(command->value));
	OP_AUTO_FREE char *path =
		op_text_format("%s/samples/%s", command->session_dir, command->value);
	if (!path)
		return op_error_no_memory();
	OP_SCOPED(op_error) err = change_session(command->session_dir, command->value, path);
	if (err && err->errnum == EEXIST)
		return op_error_suggest(op_error_new("session %s already exists", path),
					"choose another name, or delete that one");
	if (err && err->errnum == ENOENT) {
		op_cli_say("%s/samples/current holds no samples: nothing to save",
			   command->session_dir);
		return NULL;
	}
	return OP_MOVE(err);
}
