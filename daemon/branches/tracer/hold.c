#include "daemon/branches/tracer/hold.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <sys/ptrace.h>
#include <sys/wait.h>

#include "daemon/branches/tracer/native.h"
#include "libop/base/clock.h"
#include "libop/base/file.h"
#include "libop/base/text.h"
#include "libop/perf/kernel.h"

/* Short, since a traced thread is woken by the signals that it ignores. */
#define PATIENCE_NS (20 * OP_MILLISECOND_NS)

enum {
	MOST_EXTENSIONS = 15
};

#define SIGNAL_BIT(number) (UINT64_C(1) << ((number)-1))
#define SYSTEM_CALL_STOP (SIGTRAP | 0x80)

static const int harmless_signals[] = { SIGURG, SIGWINCH, SIGCHLD };

static bool read_status(const struct op_hold *hold, struct op_buffer *status)
{
	char path[64];
	(void)snprintf(path, sizeof path, "/proc/%d/task/%d/status", hold->pid, hold->tid);
	OP_SCOPED(op_error) err = op_file_read(AT_FDCWD, path, 1 << 20, status);
	return !err;
}

static const char *field(const struct op_buffer *status, const char *name)
{
	const char *line = strstr(op_buffer_text(status), name);
	return line ? line + strlen(name) : "";
}

static bool is_real_time(pid_t tid)
{
	const int policy = sched_getscheduler(tid) & ~SCHED_RESET_ON_FORK;
	return policy != SCHED_OTHER && policy != SCHED_BATCH && policy != SCHED_IDLE;
}

static enum op_ledger_item size_up(struct op_hold *hold)
{
	OP_LOCAL(op_buffer) status = { 0 };
	if (!read_status(hold, &status))
		return OP_LEDGER_SKIPPED_IDLE;
	if (hold->pid == 1 || strtol(field(&status, "\nTracerPid:"), NULL, 10))
		return OP_LEDGER_SKIPPED_PROTECTED;
	const char state = *field(&status, "\nState:\t");
	if (state != 'R' && state != 'S' && state != 'D')
		return OP_LEDGER_SKIPPED_IDLE;
	if (is_real_time(hold->tid))
		return OP_LEDGER_SKIPPED_PROTECTED;

	const uint64_t caught = strtoull(field(&status, "\nSigCgt:"), NULL, 16);
	const uint64_t blocked = strtoull(field(&status, "\nSigBlk:"), NULL, 16);
	hold->ignored_signals = strtoull(field(&status, "\nSigIgn:"), NULL, 16);
	for (size_t i = 0; i < OP_COUNT_OF(harmless_signals); i++) {
		const uint64_t bit = SIGNAL_BIT(harmless_signals[i]);
		hold->ignored_signals |= bit & ~caught;
		if (!hold->signal && !(bit & (caught | blocked)))
			hold->signal = harmless_signals[i];
	}
	return hold->signal ? 0 : OP_LEDGER_SKIPPED_SIGNALS;
}

static int open_timer(const struct op_hold *hold, uint64_t delay_ns)
{
	const struct op_perf_attr attr = {
		.type = OP_PERF_TYPE_SOFTWARE,
		.config = OP_PERF_SW_TASK_CLOCK,
		.sample_period = delay_ns,
		.flags = OP_PERF_DISABLED | OP_PERF_EXCLUDE_KERNEL | OP_PERF_EXCLUDE_HV,
	};
	OP_AUTO_CLOSE int fd = op_perf_real_kernel.open(&attr, hold->tid, -1, -1);
	const struct f_owner_ex owner = { F_OWNER_TID, hold->tid };
	if (fd < 0 || fcntl(fd, F_SETOWN_EX, &owner) || fcntl(fd, F_SETSIG, hold->signal) ||
	    fcntl(fd, F_SETFL, O_ASYNC))
		return -1;
	return op_move_fd(&fd);
}

/* A thread that only lacks a CPU may have been woken by a signal that must be seen to. */
static bool deserves_more_time(struct op_hold *hold)
{
	OP_LOCAL(op_buffer) status = { 0 };
	if (hold->extensions++ >= MOST_EXTENSIONS || !read_status(hold, &status))
		return false;
	const char state = *field(&status, "\nState:\t");
	return state == 'R' || state == 't';
}

/* The stop's signal with its ptrace event above it; 0 if the thread ended, or did not stop. */
static int await_stop(struct op_hold *hold)
{
	uint64_t deadline_ns = op_clock_ns(CLOCK_MONOTONIC) + PATIENCE_NS;
	sigset_t child;
	sigemptyset(&child);
	sigaddset(&child, SIGCHLD);
	siginfo_t news = { 0 };
	while (!waitid(P_PID, (id_t)hold->tid, &news,
		       WEXITED | WSTOPPED | WNOHANG | WNOWAIT | __WALL) &&
	       !news.si_pid) {
		const uint64_t now_ns = op_clock_ns(CLOCK_MONOTONIC);
		if (now_ns >= deadline_ns) {
			if (!deserves_more_time(hold))
				return 0;
			deadline_ns = now_ns + PATIENCE_NS;
		}
		sigtimedwait(&child, NULL,
			     &(struct timespec){ .tv_nsec = (long)(deadline_ns - now_ns) });
	}
	if (!news.si_pid || news.si_code != CLD_TRAPPED)
		return 0;
	hold->stopped = true;
	hold->stopped_ns = op_clock_ns(CLOCK_MONOTONIC);
	hold->signal_in_hand = news.si_status < NSIG ? news.si_status : 0;
	return news.si_status;
}

static bool resume(struct op_hold *hold, int request)
{
	hold->stopped = false;
	hold->held_ns += op_clock_ns(CLOCK_MONOTONIC) - hold->stopped_ns;
	return !ptrace(request, hold->tid, NULL, (long)hold->signal_in_hand);
}

static bool is_from_timer(const struct op_hold *hold, int timer)
{
	siginfo_t info;
	return !ptrace(PTRACE_GETSIGINFO, hold->tid, NULL, &info) &&
	       (info.si_code == POLL_HUP || info.si_code == SI_SIGIO) && info.si_fd == timer;
}

enum op_ledger_item op_hold_take(struct op_hold *hold, pid_t pid, pid_t tid, uint64_t delay_ns)
{
	*hold = (struct op_hold){ .pid = pid, .tid = tid };
	const enum op_ledger_item objection = size_up(hold);
	if (objection)
		return objection;
	OP_AUTO_CLOSE int timer = open_timer(hold, delay_ns);
	if (timer < 0 || ptrace(PTRACE_SEIZE, tid, NULL, (long)PTRACE_O_TRACESYSGOOD) ||
	    ioctl(timer, OP_PERF_IOC_REFRESH, 1))
		return errno == ESRCH ? OP_LEDGER_SKIPPED_IDLE : OP_LEDGER_SKIPPED_REFUSED;
	if (await_stop(hold) != hold->signal || !is_from_timer(hold, timer))
		return OP_LEDGER_SKIPPED_IDLE;
	hold->signal_in_hand = 0;
	return 0;
}

bool op_hold_follow_system_call(struct op_hold *hold, uint64_t pc, struct op_registers *out)
{
	for (int stop = 0; stop < 2; stop++) /* on the way in, and on the way out */
		if (!resume(hold, PTRACE_SYSCALL) || await_stop(hold) != SYSTEM_CALL_STOP ||
		    !op_native_read(hold->tid, out) || out->pc != pc)
			return false;
	if (!op_native_was_interrupted(out))
		return true;
	if (resume(hold, PTRACE_CONT)) /* to the signal, where the harm can be undone */
		await_stop(hold);
	return false;
}

void op_hold_release(struct op_hold *hold)
{
	if (!hold->stopped)
		return;
	if (hold->signal_in_hand && (hold->ignored_signals & SIGNAL_BIT(hold->signal_in_hand)))
		op_native_undo_interruption(hold->tid);
	resume(hold, PTRACE_DETACH);
}
