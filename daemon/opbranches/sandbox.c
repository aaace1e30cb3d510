#include "daemon/opbranches/sandbox.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/uio.h>
#include <sys/wait.h>

#include "daemon/source/bursts/isa/table.h"
#include "daemon/worker/privileges.h"
#include "libop/base/cli.h"
#include "libop/base/clock.h"
#include "libop/base/file.h"

#define NAME "the emulator"
#define RESULT_FOLLOWS UINT64_MAX /* in place of a page's address */
#define RESULT_HEAD_BYTES offsetof(struct op_run_result, branches)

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
		_exit(EXIT_SUCCESS); /* the runner has gone */
}

static struct op_error *serve(void)
{
	OP_TRY(op_privileges_drop());
	/* Unicorn asks for huge pages, and each short process would cost the clearing of one. */
	prctl(PR_SET_THP_DISABLE, 1UL, 0UL, 0UL, 0UL);
	OP_SCOPED(op_emulator) emulator = NULL;
	OP_TRY(op_emulator_new((struct op_page_reader){ .fetch = ask_for_page }, &emulator));
	OP_AUTO_FREE struct {
		uint64_t marker;
		struct op_run_result result;
	} *answer = malloc(sizeof *answer);
	if (!answer)
		return op_error_no_memory();
	answer->marker = RESULT_FOLLOWS;
	for (struct op_burst_run run; read_all(STDIN_FILENO, &run, sizeof run);) {
		OP_TRY(op_emulator_run(emulator, op_isa_of(run.registers.machine), &run,
				       &answer->result));
		const void *end = answer->result.branches + answer->result.branch_count;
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
	*sandbox =
		(struct op_sandbox){ .pid = pid, .to = op_move_fd(&to), .from = op_move_fd(&from) };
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

struct op_error *op_sandbox_begin(struct op_sandbox *sandbox, const struct op_burst_run *run,
				  struct op_run_result *out)
{
	sandbox->awaited = OP_SANDBOX_PAGE_ADDRESS;
	sandbox->received = 0;
	sandbox->most_blocks = run->most_blocks;
	sandbox->result = out;
	return op_file_write(sandbox->to, NAME, run, sizeof *run);
}

static bool await_input(const struct op_sandbox *sandbox, uint64_t deadline_ns)
{
	struct pollfd input = { .fd = sandbox->from, .events = POLLIN };
	if (!deadline_ns)
		return poll(&input, 1, HUNG_AFTER_MS) > 0;
	const uint64_t now_ns = op_clock_ns(CLOCK_MONOTONIC);
	const struct timespec limit = { .tv_nsec = (long)(deadline_ns - now_ns) };
	return now_ns < deadline_ns && ppoll(&input, 1, &limit, NULL) > 0;
}

static struct iovec awaited_part(struct op_sandbox *sandbox)
{
	struct op_run_result *result = sandbox->result;
	if (sandbox->awaited == OP_SANDBOX_PAGE_ADDRESS)
		return (struct iovec){ &sandbox->page_address, sizeof sandbox->page_address };
	if (sandbox->awaited == OP_SANDBOX_RESULT_HEAD)
		return (struct iovec){ result, RESULT_HEAD_BYTES };
	return (struct iovec){ result->branches,
			       (size_t)result->branch_count * sizeof *result->branches };
}

static struct op_error *answer_request(struct op_sandbox *sandbox, struct op_page_reader reader)
{
	if (sandbox->page_address == RESULT_FOLLOWS) {
		sandbox->awaited = OP_SANDBOX_RESULT_HEAD;
		return NULL;
	}
	struct op_copied_page page;
	reader.fetch(reader.self, sandbox->page_address, &page);
	return op_file_write(sandbox->to, NAME, &page, sizeof page);
}

static struct op_error *take_part(struct op_sandbox *sandbox, struct op_page_reader reader)
{
	const struct op_run_result *result = sandbox->result;
	sandbox->received = 0;
	if (sandbox->awaited == OP_SANDBOX_PAGE_ADDRESS)
		return answer_request(sandbox, reader);
	if (result->blocks > sandbox->most_blocks ||
	    result->branch_count > 2 * (uint64_t)result->blocks ||
	    !op_ledger_is_burst_end(result->end))
		return op_error_new(NAME " talks nonsense");
	sandbox->awaited = sandbox->awaited == OP_SANDBOX_RESULT_HEAD && result->branch_count
				   ? OP_SANDBOX_BRANCHES
				   : OP_SANDBOX_IDLE;
	return NULL;
}

struct op_error *op_sandbox_serve(struct op_sandbox *sandbox, struct op_page_reader reader,
				  uint64_t deadline_ns)
{
	while (sandbox->awaited != OP_SANDBOX_IDLE) {
		if (!await_input(sandbox, deadline_ns))
			return deadline_ns ? NULL : op_error_new(NAME " does not answer");
		const struct iovec part = awaited_part(sandbox);
		const ssize_t got = read(sandbox->from, (char *)part.iov_base + sandbox->received,
					 part.iov_len - sandbox->received);
		if (got <= 0)
			return op_error_new(NAME " has died");
		sandbox->received += (size_t)got;
		if (sandbox->received == part.iov_len)
			OP_TRY(take_part(sandbox, reader));
	}
	return NULL;
}
