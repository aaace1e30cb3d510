#include "daemon/branches/tracer/siblings.h"

#include <signal.h>
#include <stdio.h>
#include <sys/ptrace.h>
#include <sys/wait.h>

#include "daemon/branches/tracer/status.h"
#include "daemon/recorder/procfs.h"
#include "libop/base/clock.h"

#define SETTLE_WITHIN_NS (200 * OP_MILLISECOND_NS)
#define SIGCONT_NOTICE (SIGTRAP | PTRACE_EVENT_STOP << 8) /* which each traced thread gets */

enum {
	PEEK_SHARED = 1, /* C libraries name this flag and its structure differently */
	SETTLE_STEP_NS = 100000,
};

static struct op_error *guard(void *self, uint32_t id)
{
	struct op_siblings *siblings = self;
	struct op_sibling sibling = { .tid = (pid_t)id };
	OP_TRY(op_vec_reserve(&siblings->threads, 1));
	if (sibling.tid == siblings->held || op_thread_is_real_time(sibling.tid))
		return NULL;
	op_native_note_call(siblings->pid, sibling.tid, &sibling.call);
	if (!ptrace(PTRACE_SEIZE, sibling.tid, NULL, NULL))
		siblings->threads.items[siblings->threads.count++] = sibling;
	return NULL;
}

/* kill() addresses the first thread, and SIGCHLD the one that forked. */
void op_siblings_guard(struct op_siblings *siblings, pid_t pid, pid_t held)
{
	if (held != pid && !op_thread_has_children(pid, held))
		return;
	char path[64];
	(void)snprintf(path, sizeof path, "/proc/%d/task", pid);
	siblings->pid = pid;
	siblings->held = held;
	op_error_free(op_procfs_each_id(path, guard, siblings));
}

static uint64_t pending_for_process(pid_t stopped)
{
	siginfo_t queue[16];
	const struct {
		uint64_t first;
		uint32_t flags;
		int32_t count;
	} request = { 0, PEEK_SHARED, OP_COUNT_OF(queue) };
	uint64_t signals = 0;
	for (long i = ptrace(PTRACE_PEEKSIGINFO, stopped, &request, queue); i > 0; i--)
		signals |= OP_SIGNAL_BIT(queue[i - 1].si_signo);
	return signals;
}

static bool is_one_about_to_take(const struct op_siblings *siblings, uint64_t signals)
{
	struct op_thread_status status;
	OP_VEC_EACH(sibling, &siblings->threads)
		if (op_thread_status_read(siblings->pid, sibling->tid, &status) &&
		    status.state == 'R' && (signals & ~status.blocked))
			return true;
	return false;
}

void op_siblings_settle(const struct op_siblings *siblings, uint64_t ignored_signals)
{
	if (!siblings->threads.count)
		return;
	const uint64_t deadline_ns = op_clock_ns(CLOCK_MONOTONIC) + SETTLE_WITHIN_NS;
	for (uint64_t signals; (signals = pending_for_process(siblings->held) & ignored_signals) &&
			       is_one_about_to_take(siblings, signals) &&
			       op_clock_ns(CLOCK_MONOTONIC) < deadline_ns;)
		nanosleep(&(struct timespec){ .tv_nsec = SETTLE_STEP_NS }, NULL);
}

bool op_stop_is_our_doing(int status, uint64_t ignored_signals)
{
	return status == SIGCONT_NOTICE ||
	       (status > 0 && status < NSIG && (ignored_signals & OP_SIGNAL_BIT(status)));
}

/* As in waitid()'s status; 0 if it has not stopped. */
static int stop_of(const struct op_sibling *sibling)
{
	siginfo_t news = { 0 };
	return waitid(P_PID, (id_t)sibling->tid, &news, WSTOPPED | WNOHANG | WNOWAIT | __WALL)
		       ? 0
		       : news.si_status;
}

bool op_siblings_were_continued(const struct op_siblings *siblings)
{
	OP_VEC_EACH(sibling, &siblings->threads)
		if (stop_of(sibling) == SIGCONT_NOTICE)
			return true;
	return false;
}

struct findings {
	bool interrupted, continued;
};

static void send_on_those_stopped(struct op_siblings *siblings, uint64_t ignored_signals,
				  struct findings *found)
{
	size_t left = 0;
	OP_VEC_EACH(sibling, &siblings->threads) {
		const int stop = stop_of(sibling);
		if (!stop) {
			siblings->threads.items[left++] = *sibling;
			continue;
		}
		found->continued |= stop == SIGCONT_NOTICE;
		if (op_stop_is_our_doing(stop, ignored_signals) &&
		    op_native_undo_interruption(siblings->pid, sibling->tid, &sibling->call))
			found->interrupted = true;
		ptrace(PTRACE_DETACH, sibling->tid, NULL, (long)(stop < NSIG ? stop : 0));
	}
	siblings->threads.count = left;
}

static bool is_one_awake(const struct op_siblings *siblings)
{
	struct op_thread_status status;
	OP_VEC_EACH(sibling, &siblings->threads)
		if (op_thread_status_read(siblings->pid, sibling->tid, &status) &&
		    (status.state == 'R' || status.state == 't'))
			return true;
	return false;
}

bool op_siblings_release(struct op_siblings *siblings, uint64_t ignored_signals)
{
	const uint64_t deadline_ns = op_clock_ns(CLOCK_MONOTONIC) + SETTLE_WITHIN_NS;
	struct findings found = { 0 };
	send_on_those_stopped(siblings, ignored_signals, &found);
	while (found.continued && is_one_awake(siblings) &&
	       op_clock_ns(CLOCK_MONOTONIC) < deadline_ns) {
		nanosleep(&(struct timespec){ .tv_nsec = SETTLE_STEP_NS }, NULL);
		send_on_those_stopped(siblings, ignored_signals, &found);
	}
	op_vec_release(&siblings->threads);
	return found.interrupted;
}
