#include "daemon/source/bursts/target/hold.h"

#include <errno.h>
#include <sched.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include "daemon/source/bursts/isa/table.h"
#include "daemon/source/bursts/protocol.h"
#include "libop/base/vec.h"

#define TIMER_TIMEOUT_NS (20 * OP_MILLISECOND_NS)
#define CALL_TIMEOUT_NS (100 * OP_MILLISECOND_NS)
#define GUARD_TIMEOUT_NS 300000
#define BETWEEN_MOVES_NS OP_MILLISECOND_NS

enum {
	MOST_EXTENSIONS = 15,
	MOST_MISSES = 8,
	EMULATOR_PRIORITY = OP_BRANCHES_PRIORITY - 1, /* so that we can preempt it */
	MOST_REAL_TIME_US = 500000,
};

void op_hold_limit_real_time(void)
{
	setrlimit(RLIMIT_RTTIME, &(struct rlimit){ MOST_REAL_TIME_US, MOST_REAL_TIME_US });
}

/* 0 is no real-time priority. musl's wrapper of this call always fails. */
static bool set_priority(pid_t pid, int priority)
{
	return !syscall(SYS_sched_setscheduler, pid, priority ? SCHED_FIFO : SCHED_OTHER,
			&(struct sched_param){ .sched_priority = priority });
}

/* Failure is not an error: without the priority, more holds are missed or lost. */
static void become_real_time(struct op_hold *hold)
{
	if (!hold->real_time)
		hold->lacks_priority = !set_priority(0, OP_BRANCHES_PRIORITY) ||
				       !set_priority(hold->emulator, EMULATOR_PRIORITY);
	hold->real_time = true;
}

static void move_to(struct op_hold *hold, uint32_t cpu)
{
	if (hold->cpu == cpu + 1)
		return;
	cpu_set_t *only = CPU_ALLOC(cpu + 1);
	if (!only)
		return;
	const size_t size = CPU_ALLOC_SIZE(cpu + 1);
	CPU_ZERO_S(size, only);
	CPU_SET_S(cpu, size, only);
	const bool moved =
		!sched_setaffinity(hold->emulator, size, only) && !sched_setaffinity(0, size, only);
	hold->cpu = moved ? cpu + 1 : 0;
	CPU_FREE(only);
}

static void end_hold(struct op_hold *hold)
{
	op_guards_set_deadline(hold->guards, 0);
	if (hold->since_ns)
		hold->held_ns += op_clock_ns(CLOCK_MONOTONIC) - hold->since_ns;
	hold->since_ns = 0;
}

void op_hold_release(struct op_hold *hold)
{
	end_hold(hold);
	if (hold->real_time) {
		set_priority(hold->emulator, 0);
		set_priority(0, 0);
	}
	hold->real_time = false;
}

/* False for a thread that has gone. */
static bool is_real_time(pid_t tid)
{
	const int answer = sched_getscheduler(tid);
	const int policy = answer & ~SCHED_RESET_ON_FORK;
	return answer >= 0 && policy != SCHED_OTHER && policy != SCHED_BATCH &&
	       policy != SCHED_IDLE;
}

enum op_ledger_item op_hold_open(struct op_hold *hold, pid_t tid, uint64_t delay_ns)
{
	hold->held_ns = 0;
	hold->count = hold->stops = 0;
	hold->cpu = 0; /* someone may have moved us since */
	const int failure = op_watch_open(&hold->watch, tid, delay_ns);
	if (failure == EACCES || failure == EPERM)
		return OP_LEDGER_SKIPPED_REFUSED;
	if (failure)
		return failure == ESRCH ? OP_LEDGER_SKIPPED_IDLE : OP_LEDGER_SKIPPED_FAILURE;
	return is_real_time(tid) ? OP_LEDGER_SKIPPED_PROTECTED : 0;
}

void op_hold_close(struct op_hold *hold)
{
	op_hold_release(hold);
	op_guards_assign(hold->guards, 0);
	op_watch_close(&hold->watch);
}

/* A thread that only lacks a CPU is worth a longer wait than one that sleeps. */
static bool await_trigger(struct op_hold *hold, uint64_t timeout_ns)
{
	struct op_watch *watch = &hold->watch;
	for (int extensions = 0; !op_watch_await(watch, op_clock_ns(CLOCK_MONOTONIC) + timeout_ns);
	     extensions++) {
		if (!watch->preempted || extensions == MOST_EXTENSIONS)
			return false;
		timeout_ns = TIMER_TIMEOUT_NS;
	}
	if (watch->state == OP_WATCH_GONE)
		return false;
	hold->stops++;
	move_to(hold, watch->cpu); /* if it was elsewhere, we have probably missed it this time */
	op_watch_update(watch);
	if (watch->state == OP_WATCH_PARKED) {
		hold->since_ns = op_clock_ns(CLOCK_MONOTONIC);
		hold->count++;
	}
	return true;
}

enum op_ledger_item op_hold_stop(struct op_hold *hold, struct op_registers *out)
{
	end_hold(hold);
	become_real_time(hold);
	for (int misses = 0; misses < MOST_MISSES; misses++) {
		if (!op_watch_arm_timer(&hold->watch) || !await_trigger(hold, TIMER_TIMEOUT_NS))
			return OP_LEDGER_SKIPPED_IDLE;
		if (!op_watch_registers(&hold->watch, out))
			return OP_LEDGER_SKIPPED_FOREIGN;
		if (hold->since_ns)
			return 0;
	}
	return hold->lacks_priority ? OP_LEDGER_SKIPPED_PRIORITY : OP_LEDGER_SKIPPED_MISSED;
}

bool op_hold_stop_at(struct op_hold *hold, uint64_t pc, uint64_t sp, bool thumb,
		     struct op_registers *out)
{
	become_real_time(hold);
	for (int misses = 0; misses < MOST_MISSES; misses++) {
		const bool armed = op_watch_arm_breakpoint(&hold->watch, pc, thumb);
		end_hold(hold);
		if (!armed || !await_trigger(hold, CALL_TIMEOUT_NS))
			return false;
		if (hold->since_ns && op_watch_registers(&hold->watch, out) && out->pc == pc &&
		    out->general[op_isa_of(out->machine)->stack_pointer] == sp)
			return true;
	}
	return false;
}

uint64_t op_hold_guard(struct op_hold *hold)
{
	const uint64_t deadline_ns =
		hold->since_ns + OP_MOST_HELD_NS - OP_MIN(hold->held_ns, OP_MOST_HELD_NS);
	op_guards_set_deadline(hold->guards, deadline_ns);
	op_guards_assign(hold->guards, hold->watch.tid);
	return deadline_ns;
}

/* The thread has entered a CPU. It has not run there if that CPU's guard preempted it, and its
 * registers are as they were. */
static bool was_caught_by_guard(struct op_hold *hold)
{
	struct op_watch *watch = &hold->watch;
	const uint64_t deadline_ns = op_clock_ns(CLOCK_MONOTONIC) + GUARD_TIMEOUT_NS;
	while (watch->state == OP_WATCH_ARRIVING || watch->state == OP_WATCH_PARKED_AGAIN) {
		if (watch->state == OP_WATCH_PARKED_AGAIN &&
		    op_guards_keep(hold->guards, watch->cpu))
			return true;
		if (!hold->since_ns || hold->lacks_priority ||
		    op_clock_ns(CLOCK_MONOTONIC) >= deadline_ns)
			return false;
		op_watch_update(watch);
	}
	return false;
}

/* A guard only spins, so we move to its CPU and do our work there instead. Not too often, since the
 * CPU that we leave may take the thread straight back. */
static void relieve_guard(struct op_hold *hold)
{
	const uint32_t cpu = hold->watch.cpu;
	const uint64_t now_ns = op_clock_ns(CLOCK_MONOTONIC);
	if (!op_guards_keep(hold->guards, cpu) || now_ns - hold->moved_ns < BETWEEN_MOVES_NS)
		return;
	hold->moved_ns = now_ns;
	move_to(hold, cpu);
	if (hold->cpu == cpu + 1)
		op_guards_relieve(hold->guards, cpu);
}

bool op_hold_is_intact(struct op_hold *hold)
{
	struct op_watch *watch = &hold->watch;
	op_watch_update(watch);
	if (watch->state == OP_WATCH_PARKED || was_caught_by_guard(hold)) {
		watch->state = OP_WATCH_PARKED;
		relieve_guard(hold);
		return true;
	}
	if (watch->state != OP_WATCH_GONE)
		watch->state = OP_WATCH_MOVED_ON;
	op_hold_release(hold);
	return false;
}
