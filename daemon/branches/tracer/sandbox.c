#include "daemon/branches/tracer/sandbox.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "daemon/recorder/privileges.h"
#include "libop/base/cli.h"
#include "libop/base/clock.h"
#include "libop/base/file.h"

#define NAME "the emulator"
#define TRAIL_FOLLOWS UINT64_MAX /* in place of a page's address */
#define TRAIL_HEAD_BYTES offsetof(struct op_trail, branches)

enum {
	HUNG_AFTER_MS = 5000
};

static bool read_all(int fd, void *out, size_t size)
{
	for (size_t done = 0; done < size;) {
		const ssize_t got = read(fd, (char *)out + done, size - done);
		if (got <= 0)
			return false;
		done += (size_t)got;
	}
	return true;
}

static void ask_for_page(void *self, uint64_t address, struct op_copied_page *out)
{
	(void)self;
	if (write(STDOUT_FILENO, &address, sizeof address) != sizeof address ||
	    !read_all(STDIN_FILENO, out, sizeof *out))
		_exit(EXIT_SUCCESS); /* the tracer has gone */
}

static struct op_error *serve(void)
{
	OP_TRY(op_privileges_drop());
	/* Unicorn asks for huge pages, and each short process would cost the clearing of one. */
	prctl(PR_SET_THP_DISABLE, 1UL, 0UL, 0UL, 0UL);
	OP_SCOPED(op_emulator) emulator = NULL;
	OP_TRY(op_emulator_new((struct op_page_source){ .fetch = ask_for_page }, &emulator));
	OP_AUTO_FREE struct {
		uint64_t marker;
		struct op_trail trail;
	} *answer = malloc(sizeof *answer);
	if (!answer)
		return op_error_no_memory();
	answer->marker = TRAIL_FOLLOWS;
	for (struct op_leg leg; read_all(STDIN_FILENO, &leg, sizeof leg);) {
		OP_TRY(op_emulator_run(emulator, &leg, &answer->trail));
		const void *end = answer->trail.branches + answer->trail.branch_count;
		OP_TRY(op_file_write(STDOUT_FILENO, "the tracer", answer,
				     (size_t)((const char *)end - (const char *)answer)));
	}
	return NULL;
}

struct op_error *op_sandbox_start(struct op_sandbox *sandbox)
{
	int down[2] = { -1, -1 };
	int up[2] = { -1, -1 };
	const bool piped = !pipe(down) && !pipe(up);
	OP_AUTO_CLOSE int child_input = down[0];
	OP_AUTO_CLOSE int to = down[1];
	OP_AUTO_CLOSE int from = up[0];
	OP_AUTO_CLOSE int child_output = up[1];
	const pid_t pid = piped ? fork() : -1;
	if (pid < 0)
		return op_error_sys(errno, "cannot start " NAME);
	if (!pid) {
		if (dup2(child_input, STDIN_FILENO) < 0 || dup2(child_output, STDOUT_FILENO) < 0)
			_exit(EXIT_FAILURE);
		close(to);
		close(from);
		_exit(op_cli_finish(OP_BRANCHES_PROGRAM, serve()));
	}
	/* It must not be able to keep us waiting while a thread is stopped. */
	fcntl(to, F_SETFL, O_NONBLOCK);
	*sandbox = (struct op_sandbox){ pid, op_move_fd(&to), op_move_fd(&from) };
	return NULL;
}

void op_sandbox_stop(struct op_sandbox *sandbox)
{
	if (!sandbox->pid)
		return;
	kill(sandbox->pid, SIGKILL);
	waitpid(sandbox->pid, NULL, 0);
	close(sandbox->to);
	close(sandbox->from);
	sandbox->pid = 0;
}

static bool await_input(const struct op_sandbox *sandbox, struct op_sandbox_host *host)
{
	struct pollfd input = { .fd = sandbox->from, .events = POLLIN };
	if (host->overdue) {
		const uint64_t now_ns = op_clock_ns(CLOCK_MONOTONIC);
		if (now_ns < host->deadline_ns &&
		    poll(&input, 1, (int)((host->deadline_ns - now_ns) / OP_MILLISECOND_NS)) > 0)
			return true;
		OP_MOVE(host->overdue)(host->source.self);
	}
	return poll(&input, 1, HUNG_AFTER_MS) > 0;
}

static struct op_error *receive(const struct op_sandbox *sandbox, struct op_sandbox_host *host,
				void *out, size_t size)
{
	for (size_t done = 0; done < size;) {
		if (!await_input(sandbox, host))
			return op_error_new(NAME " does not answer");
		const ssize_t got = read(sandbox->from, (char *)out + done, size - done);
		if (got <= 0)
			return op_error_new(NAME " has died");
		done += (size_t)got;
	}
	return NULL;
}

struct op_error *op_sandbox_run(const struct op_sandbox *sandbox, const struct op_leg *leg,
				struct op_sandbox_host host, struct op_trail *out)
{
	OP_TRY(op_file_write(sandbox->to, NAME, leg, sizeof *leg));
	for (;;) {
		uint64_t address = 0;
		OP_TRY(receive(sandbox, &host, &address, sizeof address));
		if (address == TRAIL_FOLLOWS)
			break;
		struct op_copied_page page;
		host.source.fetch(host.source.self, address, &page);
		OP_TRY(op_file_write(sandbox->to, NAME, &page, sizeof page));
	}
	OP_TRY(receive(sandbox, &host, out, TRAIL_HEAD_BYTES));
	if (out->blocks > leg->most_blocks || out->branch_count > 2 * (uint64_t)out->blocks ||
	    !op_ledger_is_burst_end(out->end))
		return op_error_new(NAME " talks nonsense");
	return receive(sandbox, &host, out->branches,
		       (size_t)out->branch_count * sizeof *out->branches);
}

uint64_t op_sandbox_cpu_ns(const struct op_sandbox *sandbox)
{
	clockid_t clock;
	return clock_getcpuclockid(sandbox->pid, &clock) ? 0 : op_clock_ns(clock);
}
