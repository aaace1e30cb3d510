#include "daemon/opbranches/sandbox.h"

#include <sys/prctl.h>
#include <sys/uio.h>

#include "daemon/source/bursts/isa/table.h"
#include "libop/base/cli.h"
#include "libop/base/clock.h"
#include "libop/base/file.h"

#define NAME "the emulator"
#define RESULT_FOLLOWS UINT64_MAX /* in place of a page's address */
#define RESULT_HEAD_BYTES offsetof(struct op_run_result, branches)
#define HUNG_AFTER_NS (5 * OP_SECOND_NS)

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

static pid_t fork_emulator(void *unused, int input, int output)
{
	(void)unused;
	const pid_t pid = fork();
	if (pid)
		return pid;
	if (dup2(input, STDIN_FILENO) < 0 || dup2(output, STDOUT_FILENO) < 0)
		_exit(EXIT_FAILURE);
	op_file_close_above(STDERR_FILENO);
	_exit(op_cli_finish(OP_BRANCHES_PROGRAM, serve()));
}

struct op_error *op_sandbox_start(struct op_sandbox *sandbox)
{
	*sandbox = (struct op_sandbox){ 0 };
	const int failure = op_subprocess_start(&sandbox->process, fork_emulator, NULL);
	return failure ? op_error_sys(failure, "cannot start " NAME) : NULL;
}

void op_sandbox_stop(struct op_sandbox *sandbox)
{
	op_subprocess_stop(&sandbox->process, false);
}

/* Fails if the pipe is full: the emulator must not keep us waiting while a thread is stopped. */
static struct op_error *send_now(const struct op_sandbox *sandbox, const void *bytes, size_t size)
{
	return op_file_write(sandbox->process.input, NAME, bytes, size);
}

struct op_error *op_sandbox_begin(struct op_sandbox *sandbox, const struct op_burst_run *run,
				  struct op_run_result *out)
{
	sandbox->awaited = OP_SANDBOX_PAGE_ADDRESS;
	sandbox->received = 0;
	sandbox->most_blocks = run->most_blocks;
	sandbox->result = out;
	return send_now(sandbox, run, sizeof *run);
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
	return send_now(sandbox, &page, sizeof page);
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
		const struct iovec part = awaited_part(sandbox);
		const ssize_t got = op_subprocess_read(
			&sandbox->process, (char *)part.iov_base + sandbox->received,
			part.iov_len - sandbox->received,
			deadline_ns ? deadline_ns : op_clock_ns(CLOCK_MONOTONIC) + HUNG_AFTER_NS);
		if (got < 0)
			return deadline_ns ? NULL : op_error_new(NAME " does not answer");
		if (!got)
			return op_error_new(NAME " has died");
		sandbox->received += (size_t)got;
		if (sandbox->received == part.iov_len)
			OP_TRY(take_part(sandbox, reader));
	}
	return NULL;
}
