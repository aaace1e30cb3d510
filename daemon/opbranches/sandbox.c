#include "daemon/opbranches/sandbox.h"

#include <sys/prctl.h>

#include "daemon/source/bursts/isa/table.h"
#include "libop/base/cli.h"
#include "libop/base/clock.h"
#include "libop/base/file.h"

#define NAME "the emulator"
#define RESULT_FOLLOWS UINT64_MAX /* in place of a page's address */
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
		_exit(EXIT_SUCCESS); /* the parent has gone */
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

struct op_error *op_sandbox_start(struct op_subprocess *sandbox)
{
	const int failure = op_subprocess_start(sandbox, fork_emulator, NULL);
	return failure ? op_error_sys(failure, "cannot start " NAME) : NULL;
}

static struct op_error *receive(const struct op_subprocess *sandbox, struct op_burst_target *target,
				void *out, size_t size)
{
	for (size_t done = 0; done < size;) {
		const uint64_t deadline_ns = target->deadline_ns
						     ? target->deadline_ns
						     : op_clock_ns(CLOCK_MONOTONIC) + HUNG_AFTER_NS;
		const ssize_t got =
			op_subprocess_read(sandbox, (char *)out + done, size - done, deadline_ns);
		if (got > 0) {
			done += (size_t)got;
		} else if (!got) {
			return op_error_new(NAME " has died");
		} else if (target->deadline_ns) {
			op_hold_release(&target->hold);
			target->deadline_ns = 0;
		} else {
			return op_error_new(NAME " does not answer");
		}
	}
	return NULL;
}

/* A write fails if the pipe is full: the emulator must not keep us waiting while a thread is held.
 */
struct op_error *op_sandbox_run(const struct op_subprocess *sandbox, struct op_burst_target *target,
				const struct op_burst_run *run, struct op_run_result *out)
{
	OP_TRY(op_file_write(sandbox->input, NAME, run, sizeof *run));
	for (;;) {
		uint64_t address = 0;
		OP_TRY(receive(sandbox, target, &address, sizeof address));
		if (address == RESULT_FOLLOWS)
			break;
		struct op_copied_page page;
		op_burst_target_fetch(target, address, &page);
		OP_TRY(op_file_write(sandbox->input, NAME, &page, sizeof page));
	}
	OP_TRY(receive(sandbox, target, out, offsetof(struct op_run_result, branches)));
	if (out->blocks > run->most_blocks || out->branch_count > 2 * (uint64_t)out->blocks ||
	    !op_ledger_is_burst_end(out->end))
		return op_error_new(NAME " talks nonsense");
	return receive(sandbox, target, out->branches,
		       (size_t)out->branch_count * sizeof *out->branches);
}
