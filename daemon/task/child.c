#include "daemon/task/child.h"

#include <errno.h>
#include <signal.h>
#include <sys/wait.h>

#include "libop/base/clock.h"
#include "libop/base/file.h"
#include "libop/base/program.h"
#include "libop/kernel/procfs.h"

static struct op_error *cannot_run(int errnum, const char *name)
{
	return op_error_suggest(op_error_sys(errnum, "cannot run %s", name),
				"name an executable file, by its path or on PATH");
}

/* Checked early, so that a mistyped command does not replace the last session. */
static struct op_error *check_program(const char *name)
{
	if (strchr(name, '/')) {
		const int failure = op_program_fault(name);
		return failure ? cannot_run(failure, name) : NULL;
	}
	OP_AUTO_FREE char *path = op_program_find(name, OP_PATH_ALL);
	return path ? NULL : cannot_run(ENOENT, name);
}

static _Noreturn void become_command(char **argv, int go_fd, int failure_fd)
{
	char go;
	if (read(go_fd, &go, 1) != 1)
		_exit(EXIT_FAILURE);
	execvp(argv[0], argv);
	const int failure = errno;
	(void)!write(failure_fd, &failure, sizeof failure);
	_exit(EXIT_FAILURE);
}

struct op_error *op_child_prepare(const struct op_strings *words, struct op_child *child)
{
	OP_TRY(check_program(words->items[0]));
	OP_AUTO_FREE char **argv = calloc(words->count + 1, sizeof *argv);
	if (!argv)
		return op_error_no_memory();
	memcpy(argv, words->items, words->count * sizeof *argv);

	OP_LOCAL(op_pipe) go = OP_NO_PIPE;
	OP_LOCAL(op_pipe) failure = OP_NO_PIPE;
	OP_TRY(op_pipe_make(&go, 0));
	OP_TRY(op_pipe_make(&failure, 0));
	const pid_t pid = fork();
	if (pid < 0)
		return op_error_sys(errno, "cannot start a process");
	if (!pid) {
		close(go.write_end);
		become_command(argv, go.read_end, failure.write_end);
	}
	*child = (struct op_child){ .pid = pid,
				    .go_fd = op_move_fd(&go.write_end),
				    .failure_fd = op_move_fd(&failure.read_end),
				    .name = words->items[0],
				    .held = true };
	return NULL;
}

static void close_pipes(struct op_child *child)
{
	if (!child->held)
		return;
	close(child->go_fd);
	close(child->failure_fd);
	child->held = false;
}

struct op_error *op_child_run(struct op_child *child)
{
	int failure = 0;
	if (write(child->go_fd, "", 1) != 1 ||
	    read(child->failure_fd, &failure, sizeof failure) < 0)
		failure = errno;
	close_pipes(child);
	if (failure == ENOENT) /* the file itself was found by op_child_prepare() */
		return op_error_suggest(
			op_error_new("cannot run %s: its interpreter is missing", child->name),
			"install the program that its #! line names, or for a binary, the loader "
			"that `readelf -l` names");
	return failure ? cannot_run(failure, child->name) : NULL;
}

bool op_child_has_ended(struct op_child *child)
{
	child->ended = child->ended || waitpid(child->pid, &child->wait_status, WNOHANG);
	return child->ended;
}

bool op_child_has_exited(const struct op_child *child)
{
	siginfo_t info = { 0 };
	return child->ended ||
	       waitid(P_PID, (id_t)child->pid, &info, WEXITED | WNOHANG | WNOWAIT) || info.si_pid;
}

struct process_list {
	struct listed_process {
		uint32_t pid, parent_pid;
	} * items;
	size_t count;
	size_t capacity;
};

static struct op_error *list_process(void *argument, uint32_t pid)
{
	struct process_list *list = argument;
	struct op_process_stat stat;
	return op_process_stat_read("", pid, &stat)
		       ? op_vec_push(list, (struct listed_process){ pid, stat.parent_pid })
		       : NULL;
}

/* Parents go first, so that they start no more. */
static void terminate_tree(struct process_list *list, uint32_t pid)
{
	kill((pid_t)pid, SIGTERM);
	kill((pid_t)pid, SIGCONT);
	OP_VEC_EACH(process, list) {
		if (process->parent_pid == pid) {
			process->parent_pid = 0; /* a reused pid could make a circle */
			terminate_tree(list, process->pid);
		}
	}
}

bool op_child_terminate(struct op_child *child, uint64_t patience_ns)
{
	/* Listed beforehand, since an orphan gets another parent. */
	__attribute__((cleanup(op_free_scoped))) struct process_list list = { 0 };
	op_error_free(op_procfs_each_id("/proc", list_process, &list));
	terminate_tree(&list, (uint32_t)child->pid);

	const uint64_t deadline_ns = op_clock_ns(CLOCK_MONOTONIC) + patience_ns;
	const struct timespec pause = op_timespec_of(10 * OP_MILLISECOND_NS);
	while (!op_child_has_ended(child) && op_clock_ns(CLOCK_MONOTONIC) < deadline_ns)
		nanosleep(&pause, NULL);
	if (!child->ended)
		child->pid = 0;
	return child->ended;
}

void op_child_release(struct op_child *child)
{
	close_pipes(child);
	if (child->pid && !child->ended)
		child->ended = waitpid(child->pid, &child->wait_status, 0);
}

int op_child_exit_status(const struct op_child *child)
{
	return WIFSIGNALED(child->wait_status) ? 128 + WTERMSIG(child->wait_status)
					       : WEXITSTATUS(child->wait_status);
}
