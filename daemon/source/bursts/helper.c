#include "daemon/source/bursts/helper.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <spawn.h>
#include <sys/syscall.h>

#include "daemon/source/bursts/switches.h"
#include "libop/base/file.h"
#include "libop/base/program.h"
#include "libop/control/protocol.h"
#include "libop/perf/kernel.h"

#define ADDRESSES_ONLY "record without --branches: opexport then works from addresses alone"
#define GET_ACCESS "record as root, or run sysctl kernel.perf_event_paranoid=1"
#define GET_PRIORITY \
	"record as root or with ulimit -r 2, in a control group that allows real-time tasks"

#define READ_BYTES (1 << 16)

struct op_error *op_helper_find(char **path)
{
	if (!OP_CAN_RUN_AHEAD)
		return op_error_suggest(
			op_error_new("branches cannot be found by emulation on this kind of CPU"),
			ADDRESSES_ONLY);
	*path = op_program_beside_ours(OP_BRANCHES_PROGRAM);
	if (!*path)
		*path = op_program_find(OP_BRANCHES_PROGRAM, OP_PATH_ABSOLUTE);
	if (*path)
		return NULL;
	return op_error_suggest(
		op_error_new("finding branches by emulation needs " OP_BRANCHES_PROGRAM
			     ", which is not installed or was not built"),
		"build with Unicorn and Capstone, or " ADDRESSES_ONLY);
}

/* A 32-bit Arm kernel that runs without SMP cannot interrupt itself. A sample then wakes its reader
 * only at the next tick, when the thread has long gone on. */
static bool wakes_late(void)
{
	if (!op_arch_of_this_program()->needs_smp_to_wake)
		return false;
	OP_LOCAL(op_buffer) text = { 0 };
	OP_SCOPED(op_error) err = op_file_read(AT_FDCWD, "/proc/interrupts", 1 << 20, &text);
	return !err && text.size && !strstr(op_buffer_text(&text), "IRQ work interrupts");
}

struct op_error *op_helper_check_access(void)
{
	if (wakes_late())
		return op_error_suggest(
			op_error_new("finding branches by emulation on %s needs a kernel "
				     "that runs with SMP",
				     op_arch_of_this_program()->name),
			"use a CPU and a kernel that have it, or " ADDRESSES_ONLY);
	struct op_perf_attr attr = op_switch_event();
	attr.flags |= OP_PERF_DISABLED;
	OP_AUTO_CLOSE int fd = op_perf_real_kernel.open(&attr, 0, -1, -1);
	if (fd >= 0)
		return NULL;
	if (errno == EACCES || errno == EPERM)
		return op_error_suggest(op_error_new("finding branches by emulation needs the "
						     "right to profile the kernel"),
					GET_ACCESS);
	return op_error_suggest(
		op_error_sys(errno,
			     "finding branches by emulation needs records of context switches"),
		"use Linux 4.3 or later");
}

static void *try_priority(void *granted)
{
	const struct sched_param urgent = { .sched_priority = OP_BRANCHES_PRIORITY };
	*(bool *)granted = !syscall(SYS_sched_setscheduler, 0, SCHED_FIFO, &urgent);
	return NULL;
}

struct op_error *op_helper_check_priority(void)
{
	bool granted = true;
	pthread_t thread;
	if (!pthread_create(&thread, NULL, try_priority, &granted))
		pthread_join(thread, NULL);
	return granted ? NULL
		       : op_error_suggest(op_error_new("emulation finds fewer branches without "
						       "real-time priority"),
					  GET_PRIORITY);
}

const char *op_helper_explain(uint32_t outcome)
{
	switch (outcome) {
	case OP_LEDGER_SKIPPED_PROTECTED:
		return "Some threads gave no branches: real-time threads are left alone.";
	case OP_LEDGER_SKIPPED_REFUSED:
		return "Some threads gave no branches: the kernel refused to let their memory be "
		       "read. Record as root, or see kernel.yama.ptrace_scope.";
	case OP_LEDGER_SKIPPED_PRIORITY:
		return "Some bursts were missed for want of real-time priority: " GET_PRIORITY ".";
	case OP_LEDGER_SKIPPED_FOREIGN:
		return "Some threads gave no branches: their instruction set cannot be emulated.";
	default:
		return NULL;
	}
}

/* In a session of its own, so that the terminal neither stops nor ends it in mid-burst. */
static pid_t spawn(void *argument, int input, int output)
{
	const char *const *argv = argument;
	return op_program_spawn(argv[0], argv, (const int[]){ input, output }, 2,
				POSIX_SPAWN_SETSID);
}

struct op_error *op_helper_start(struct op_helper *helper, const char *path,
				 const struct op_strings *images)
{
	OP_LOCAL(op_strings) words = { 0 };
	OP_TRY(op_strings_add(&words, path));
	OP_TRY(op_strings_add(&words, "--protocol=" OP_BRANCHES_PROTOCOL));
	OP_VEC_EACH(image, images)
		OP_TRY(op_strings_add(&words, *image));
	OP_TRY(op_vec_reserve(&words, 1));
	words.items[words.count] = NULL;

	const int failure = op_subprocess_start(&helper->process, spawn, words.items);
	return failure ? op_error_sys(failure, "cannot run %s", path) : NULL;
}

void op_helper_stop(struct op_helper *helper)
{
	if (!helper->process.pid)
		return;
	kill(-helper->process.pid, SIGKILL); /* its emulator too */
	op_subprocess_stop(&helper->process, false);
	op_buffer_release(&helper->input);
}

void op_helper_request(struct op_helper *helper, struct op_burst_request request)
{
	op_buffer_truncate(&helper->input, 0);
	op_pipe_send(helper->process.input, &request, sizeof request);
}

struct op_error *op_helper_receive(struct op_helper *helper, struct op_burst_report **out)
{
	struct op_buffer *input = &helper->input;
	const size_t before = input->size;
	uint8_t *space = op_buffer_extend(input, READ_BYTES);
	if (!space)
		return op_error_no_memory();
	const ssize_t got = read(helper->process.output, space, READ_BYTES);
	op_buffer_truncate(input, before + (size_t)OP_MAX(got, 0));
	if (!got)
		return op_error_new(OP_BRANCHES_PROGRAM " has ended");

	struct op_burst_report *report = (struct op_burst_report *)input->bytes;
	if (input->size < sizeof *report)
		return NULL;
	if (report->branch_count > OP_BURST_MOST_BRANCHES ||
	    !(op_ledger_is_burst_end(report->outcome) || op_ledger_is_burst_skip(report->outcome)))
		return op_error_new(OP_BRANCHES_PROGRAM " sent a damaged report");
	if (input->size >= sizeof *report + report->branch_count * sizeof(struct op_taken_branch))
		*out = report;
	return NULL;
}
