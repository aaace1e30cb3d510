#include "daemon/branches/tracer/hold.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/ptrace.h>
#include <sys/wait.h>

#include "daemon/branches/tracer/status.h"
#include "libop/base/clock.h"
#include "libop/base/file.h"
#include "libop/perf/kernel.h"

/* Short, since a traced thread is woken by the signals that it ignores. */
#define PATIENCE_NS (20 * OP_MILLISECOND_NS)
#define LOOK_NS (OP_MILLISECOND_NS / 2)

enum {
	MOST_EXTENSIONS = 15
};

#define SYSTEM_CALL_STOP (SIGTRAP | 0x80)

static const int harmless_signals[] = { SIGURG, SIGWINCH, SIGCHLD };

static enum op_ledger_item size_up(struct op_hold *hold, struct op_thread_status *status)
{
	if (!op_thread_status_read(hold->pid, hold->tid, status))
		return OP_LEDGER_SKIPPED_IDLE;
	if (hold->pid == 1 || status->traced)
		return OP_LEDGER_SKIPPED_PROTECTED;
	if (status->state != 'R' && status->state != 'S' && status->state != 'D')
		return OP_LEDGER_SKIPPED_IDLE;
	if (op_thread_is_real_time(hold->tid))
		return OP_LEDGER_SKIPPED_PROTECTED;

	hold->ignored_signals = status->ignored;
	for (size_t i = 0; !hold->signal && i < OP_COUNT_OF(harmless_signals); i++)
		if (!(OP_SIGNAL_BIT(harmless_signals[i]) & (status->caught | status->blocked)))
			hold->signal = harmless_signals[i];
	hold->hides_mask =
		hold->signal && status->state != 'R' &&
		(op_thread_awaited_signals(hold->pid, hold->tid) & OP_SIGNAL_BIT(hold->signal));
	return hold->signal && !hold->hides_mask ? 0 : OP_LEDGER_SKIPPED_SIGNALS;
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
	struct op_thread_status status;
	return hold->extensions++ < MOST_EXTENSIONS &&
	       op_thread_status_read(hold->pid, hold->tid, &status) &&
	       (status.state == 'R' || status.state == 't');
}

/* Where a call must be noted to be restarted, looks now and then for one. */
static void doze(struct op_hold *hold, uint64_t ns, bool call_is_known)
{
	const bool looks = op_native_needs_notes && !call_is_known;
	const struct timespec limit = { .tv_nsec = (long)(looks ? OP_MIN(ns, LOOK_NS) : ns) };
	sigset_t child;
	sigemptyset(&child);
	sigaddset(&child, SIGCHLD);
	if (sigtimedwait(&child, NULL, &limit) < 0 && looks)
		op_native_note_call(hold->pid, hold->tid, &hold->call);
}

/* The stop's signal with its ptrace event above it; 0 if the thread has not stopped. */
static int take_stop(struct op_hold *hold)
{
	siginfo_t news = { 0 };
	if (waitid(P_PID, (id_t)hold->tid, &news, WSTOPPED | WNOHANG | WNOWAIT | __WALL) ||
	    !news.si_pid || news.si_code != CLD_TRAPPED)
		return 0;
	hold->stopped = true;
	hold->stopped_ns = op_clock_ns(CLOCK_MONOTONIC);
	hold->signal_in_hand = news.si_status < NSIG ? news.si_status : 0;
	hold->woken_by_us = op_stop_is_our_doing(news.si_status, hold->ignored_signals);
	return news.si_status;
}

/* The same after a wait. With P_ALL, news of a sibling cuts it short. */
static int await_news(struct op_hold *hold, idtype_t whose)
{
	uint64_t deadline_ns = op_clock_ns(CLOCK_MONOTONIC) + PATIENCE_NS;
	siginfo_t news = { 0 };
	while (!waitid(whose, (id_t)hold->tid, &news,
		       WEXITED | WSTOPPED | WNOHANG | WNOWAIT | __WALL | __WNOTHREAD) &&
	       !news.si_pid) {
		const uint64_t now_ns = op_clock_ns(CLOCK_MONOTONIC);
		if (now_ns >= deadline_ns) {
			if (!deserves_more_time(hold))
				return 0;
			deadline_ns = now_ns + PATIENCE_NS;
		}
		doze(hold, deadline_ns - now_ns, hold->call.known && !hold->call.sleeps);
	}
	return take_stop(hold);
}

static int await_stop(struct op_hold *hold)
{
	return await_news(hold, P_ALL);
}

static bool resume(struct op_hold *hold, int request)
{
	op_siblings_settle(&hold->siblings, hold->ignored_signals);
	hold->stopped = false;
	hold->held_ns += op_clock_ns(CLOCK_MONOTONIC) - hold->stopped_ns;
	return !ptrace(request, hold->tid, NULL, (long)hold->signal_in_hand);
}

/* At its stop: whether our signal was let in only by the mask of a call such as epoll_pwait(). */
static bool came_through_call(const struct op_hold *hold)
{
	uint64_t blocked = 0;
	return !ptrace(PTRACE_GETSIGMASK, hold->tid, sizeof blocked, &blocked) &&
	       (blocked & OP_SIGNAL_BIT(hold->signal));
}

static bool await_timer(struct op_hold *hold)
{
	siginfo_t info;
	if (await_stop(hold) != hold->signal || ptrace(PTRACE_GETSIGINFO, hold->tid, NULL, &info) ||
	    (info.si_code != POLL_HUP && info.si_code != SI_SIGIO) || info.si_fd != hold->timer)
		return false;
	hold->signal_in_hand = 0;
	hold->hides_mask = hold->woken_by_us = came_through_call(hold);
	return !hold->hides_mask;
}

/* EPERM also answers for a thread that has just ended. These ask the same rules, and do nothing. */
static bool tracing_is_allowed(pid_t tid)
{
	char byte;
	return (op_thread_memory_read(tid, 0, &byte, 1) || errno != EPERM) &&
	       ptrace(PTRACE_CONT, 0, NULL, NULL) && errno == ESRCH;
}

enum op_ledger_item op_hold_take(struct op_hold *hold, pid_t pid, pid_t tid, uint64_t delay_ns)
{
	*hold = (struct op_hold){ .pid = pid, .tid = tid, .timer = -1 };
	struct op_thread_status status;
	const enum op_ledger_item objection = size_up(hold, &status);
	if (objection)
		return objection;
	hold->timer = open_timer(hold, delay_ns);
	if (hold->timer < 0)
		return errno == ESRCH ? OP_LEDGER_SKIPPED_IDLE : OP_LEDGER_SKIPPED_REFUSED;
	if (status.threads > 1)
		op_siblings_guard(&hold->siblings, pid, tid);
	op_native_note_call(pid, tid, &hold->call);
	if (ptrace(PTRACE_SEIZE, tid, NULL, (long)(PTRACE_O_TRACESYSGOOD | PTRACE_O_TRACEEXEC)))
		return errno == ESRCH || (errno == EPERM && tracing_is_allowed(tid))
			       ? OP_LEDGER_SKIPPED_IDLE
			       : OP_LEDGER_SKIPPED_REFUSED;
	if (ioctl(hold->timer, OP_PERF_IOC_REFRESH, 1))
		return OP_LEDGER_SKIPPED_REFUSED;
	return await_timer(hold) ? 0 : OP_LEDGER_SKIPPED_IDLE;
}

bool op_hold_move_on(struct op_hold *hold)
{
	return !ioctl(hold->timer, OP_PERF_IOC_REFRESH, 1) && resume(hold, PTRACE_CONT) &&
	       await_timer(hold);
}

static bool is_at(const struct op_hold *hold, uint64_t pc, struct op_registers *out)
{
	return op_native_read(hold->tid, out) && out->pc == pc;
}

/* Letting go wakes a thread as a signal does, and a call that it was stopped before would begin
 * interrupted. So that stop is never the last, and one that may yet come is awaited; under the
 * timer, since the thread may have strayed from the call and a sibling may be waiting. */
static bool step_into_call(struct op_hold *hold, uint64_t pc, struct op_registers *out)
{
	if (!resume(hold, PTRACE_SYSCALL))
		return false;
	int stop = await_stop(hold);
	const bool foreseen = stop == SYSTEM_CALL_STOP && is_at(hold, pc, out);
	if (!stop && !ioctl(hold->timer, OP_PERF_IOC_REFRESH, 1))
		stop = await_news(hold, P_PID);
	if (stop != SYSTEM_CALL_STOP)
		return false;
	op_native_note_call(hold->pid, hold->tid, &hold->call);
	hold->call.sleeps = 0;
	return resume(hold, foreseen ? PTRACE_SYSCALL : PTRACE_CONT) && foreseen;
}

bool op_hold_follow_system_call(struct op_hold *hold, uint64_t pc, struct op_registers *out)
{
	hold->call = (struct op_system_call){ 0 };
	if (!step_into_call(hold, pc, out) || await_stop(hold) != SYSTEM_CALL_STOP ||
	    !is_at(hold, pc, out))
		return false;
	if (!op_native_was_interrupted(out))
		return true;
	if (resume(hold, PTRACE_CONT)) /* to the signal, where the harm can be undone */
		await_stop(hold);
	return false;
}

/* SIGCONT has woken the thread too; and while it is traced, so must the others be. */
static void await_notice(struct op_hold *hold)
{
	if (await_news(hold, P_PID) == SYSTEM_CALL_STOP && resume(hold, PTRACE_CONT))
		await_news(hold, P_PID);
}

void op_hold_release(struct op_hold *hold)
{
	if (!hold->stopped && op_siblings_were_continued(&hold->siblings))
		await_notice(hold);
	if (hold->stopped) {
		if (hold->woken_by_us)
			hold->disturbed =
				op_native_undo_interruption(hold->pid, hold->tid, &hold->call) ==
				OP_INTERRUPTION_STANDS;
		resume(hold, PTRACE_DETACH);
	}
	if (hold->timer >= 0) /* which is slow, so before the last look at the siblings */
		close(op_move_fd(&hold->timer));
	hold->disturbed |= op_siblings_release(&hold->siblings, hold->ignored_signals);
}
