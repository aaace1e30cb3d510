#include "daemon/branches/tracer/tracer.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <sys/resource.h>

#include "daemon/branches/tracer/focus.h"
#include "daemon/branches/tracer/hold.h"
#include "daemon/branches/tracer/maps.h"
#include "daemon/branches/tracer/native.h"
#include "daemon/branches/tracer/sandbox.h"
#include "libop/base/clock.h"
#include "libop/base/table.h"

#define MOST_HELD_NS (20 * OP_MILLISECOND_NS) /* in all the stops of one burst */
#define WATCHDOG_NS (500 * OP_MILLISECOND_NS)
#define LEAST_DELAY_NS 100000 /* a faster timer can swamp a slow board */

enum {
	MOST_STOPS = 128,
	THREAD_COST_FACTOR = 2, /* times ours; doc/branches.md has the measurement */
	MOST_LEGS = 16,
	MOST_RESPITES = 1024,
	MOST_DOUBLINGS = 16,
	URGENT_NICENESS = -15,
};

/* A thread that is left alone for a while, because signals came that its process ignores; or for
 * good. */
struct respite {
	uint32_t key; /* the tid */
	uint32_t count;
	uint64_t until_ns;
	bool hides_mask; /* as in struct op_hold */
};

struct op_burst_tracer {
	const struct op_strings *images;
	struct op_sandbox sandbox;
	timer_t watchdog;
	bool has_watchdog;
	uint64_t imposed_ns; /* CPU time that stops have cost the threads */
	OP_TABLE(struct respite) respites;

	struct op_burst_order order;
	struct op_hold hold;
	struct op_maps maps;
	struct op_focus focus;
	struct op_trail trail;
	struct op_burst burst;
};

/* A thread waits for all that we do. Only root may; the budget holds either way. Where the kernel
 * shares CPUs out by session, it is the session's niceness that counts, and ours is our own. */
static void raise_priority(void)
{
	setpriority(PRIO_PROCESS, 0, URGENT_NICENESS);
	OP_AUTO_CLOSE int session =
		getsid(0) == getpid() ? open("/proc/self/autogroup", O_WRONLY | O_CLOEXEC) : -1;
	if (session >= 0)
		dprintf(session, "%d", URGENT_NICENESS);
}

struct op_error *op_burst_tracer_new(const struct op_strings *images, struct op_burst_tracer **out)
{
	OP_SCOPED(op_burst_tracer) tracer = calloc(1, sizeof *tracer);
	if (!tracer)
		return op_error_no_memory();
	tracer->images = images;
	raise_priority();
	OP_TRY(op_sandbox_start(&tracer->sandbox));

	sigset_t child;
	sigemptyset(&child);
	sigaddset(&child, SIGCHLD);
	pthread_sigmask(SIG_BLOCK, &child, NULL);
	struct sigevent death = { .sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGKILL };
	if (timer_create(CLOCK_MONOTONIC, &death, &tracer->watchdog))
		return op_error_sys(errno, "cannot make a timer");
	tracer->has_watchdog = true;
	*out = OP_MOVE(tracer);
	return NULL;
}

void op_burst_tracer_free(struct op_burst_tracer *tracer)
{
	if (!tracer)
		return;
	op_sandbox_stop(&tracer->sandbox);
	if (tracer->has_watchdog)
		timer_delete(tracer->watchdog);
	op_maps_release(&tracer->maps);
	op_table_release(&tracer->respites);
	free(tracer);
}

/* 0 turns it off. */
static void set_watchdog(const struct op_burst_tracer *tracer, uint64_t ns)
{
	timer_settime(tracer->watchdog, 0, &(struct itimerspec){ .it_value.tv_nsec = (long)ns },
		      NULL);
}

static void fetch(void *self, uint64_t address, struct op_copied_page *out)
{
	const struct op_burst_tracer *tracer = self;
	if (tracer->hold.stopped)
		op_maps_fetch(&tracer->maps, address, out);
	else
		*out = (struct op_copied_page){ .access = OP_PAGE_TOO_LATE };
}

static bool read_maps(struct op_burst_tracer *tracer)
{
	return op_maps_read(&tracer->maps, (pid_t)tracer->order.pid, (pid_t)tracer->order.tid) &&
	       (!tracer->images->count || op_maps_runs(&tracer->maps, tracer->images));
}

static struct op_error *await_trail(struct op_burst_tracer *tracer, uint64_t deadline_ns)
{
	const struct op_page_source source = { tracer, fetch };
	OP_TRY(op_sandbox_serve(&tracer->sandbox, source, deadline_ns));
	if (tracer->sandbox.awaited)
		return NULL;
	const struct op_trail *trail = &tracer->trail;
	struct op_burst_report *report = &tracer->burst.report;
	memcpy(tracer->burst.branches + report->branch_count, trail->branches,
	       (size_t)trail->branch_count * sizeof *trail->branches);
	report->branch_count += (uint32_t)trail->branch_count;
	report->outcome = trail->end;
	return NULL;
}

/* The emulator is still at work afterwards if the thread may be held no longer. */
static struct op_error *run_leg(struct op_burst_tracer *tracer, struct op_leg *leg)
{
	const struct op_hold *hold = &tracer->hold;
	leg->code_key = tracer->maps.code_key;
	leg->constants_key = tracer->maps.constants_key;
	OP_TRY(op_sandbox_begin(&tracer->sandbox, leg, &tracer->trail));
	return await_trail(tracer,
			   hold->stopped_ns + MOST_HELD_NS - OP_MIN(hold->held_ns, MOST_HELD_NS));
}

/* A stop also costs the thread, where no clock tells it from the thread's own work. */
static void charge_for_stop(struct op_burst_tracer *tracer, uint64_t since_ns)
{
	tracer->imposed_ns +=
		THREAD_COST_FACTOR * (op_clock_ns(CLOCK_THREAD_CPUTIME_ID) - since_ns);
}

/* Were bursts to end at system calls, the code just after one would hardly be seen. */
static struct op_error *run_legs(struct op_burst_tracer *tracer, struct op_leg *leg)
{
	for (int count = 1;; count++) {
		OP_TRY(run_leg(tracer, leg));
		if (tracer->sandbox.awaited)
			return NULL;
		leg->most_blocks -= tracer->trail.blocks;
		leg->blocks -= OP_MIN(leg->blocks, tracer->trail.blocks);
		leg->after_system_call = true;
		if (count == MOST_LEGS || !leg->blocks || !tracer->trail.resume_pc)
			return NULL;
		set_watchdog(tracer, WATCHDOG_NS);
		const uint64_t before_ns = op_clock_ns(CLOCK_THREAD_CPUTIME_ID);
		const bool followed = op_hold_follow_system_call(
			&tracer->hold, tracer->trail.resume_pc, &leg->registers);
		charge_for_stop(tracer, before_ns);
		if (!followed || !read_maps(tracer))
			return NULL;
	}
}

/* The two take turns for every page, and waking another CPU costs more than the page. */
static void share_cpu_with_sandbox(const struct op_burst_tracer *tracer)
{
	const int cpu = sched_getcpu();
	cpu_set_t only;
	CPU_ZERO(&only);
	if (cpu < 0 || cpu >= CPU_SETSIZE)
		return;
	CPU_SET((size_t)cpu, &only);
	sched_setaffinity(0, sizeof only, &only);
	sched_setaffinity(tracer->sandbox.pid, sizeof only, &only);
}

/* Stops the thread again and again, until it is somewhere worth a burst. Returns 0, or why not. */
static enum op_ledger_item find_start(struct op_burst_tracer *tracer, struct op_registers *out)
{
	struct op_hold *hold = &tracer->hold;
	const uint64_t delay_ns = LEAST_DELAY_NS + op_clock_ns(CLOCK_MONOTONIC) % LEAST_DELAY_NS;
	const enum op_ledger_item objection =
		op_hold_take(hold, (pid_t)tracer->order.pid, (pid_t)tracer->order.tid, delay_ns);
	if (objection)
		return objection;
	if (!read_maps(tracer))
		return OP_LEDGER_SKIPPED_IDLE;
	for (int stops = 1;; stops++) {
		errno = 0;
		if (!op_native_read(hold->tid, out))
			return errno == ESRCH ? OP_LEDGER_SKIPPED_IDLE : OP_LEDGER_SKIPPED_FOREIGN;
		tracer->burst.report.weight = op_focus_draw(&tracer->focus, &tracer->maps, out->pc);
		if (tracer->burst.report.weight)
			return stops == 1 || read_maps(tracer) ? 0 : OP_LEDGER_SKIPPED_IDLE;
		if (stops == MOST_STOPS || hold->held_ns > MOST_HELD_NS / 2)
			return OP_LEDGER_SKIPPED_FAMILIAR;
		set_watchdog(tracer, WATCHDOG_NS);
		const uint64_t before_ns = op_clock_ns(CLOCK_THREAD_CPUTIME_ID);
		const bool stopped = op_hold_move_on(hold);
		charge_for_stop(tracer, before_ns);
		if (!stopped) {
			op_focus_relent(&tracer->focus);
			return OP_LEDGER_SKIPPED_IDLE;
		}
	}
}

static struct op_error *take_burst(struct op_burst_tracer *tracer)
{
	struct op_burst_report *report = &tracer->burst.report;
	struct op_leg leg = { .blocks = tracer->order.blocks, .most_blocks = OP_BURST_MOST_BLOCKS };
	report->outcome = find_start(tracer, &leg.registers);
	if (report->outcome)
		return NULL;
	/* Going on favours new code, so it is only for bursts that count for little. */
	if (report->weight <= OP_FOCUS_RARE)
		leg.curiosity = tracer->order.blocks;
	share_cpu_with_sandbox(tracer);
	report->time_ns = tracer->hold.stopped_ns;
	report->ip = leg.registers.pc;
	return run_legs(tracer, &leg);
}

/* Siblings stay traced, with nobody to watch them, until this returns: so it does no more. */
static void *visit(void *self)
{
	struct op_burst_tracer *tracer = self;
	struct op_error *err = take_burst(tracer);
	set_watchdog(tracer, WATCHDOG_NS);
	op_hold_release(&tracer->hold);
	return err;
}

static struct op_error *visit_in_thread(struct op_burst_tracer *tracer)
{
	pthread_t thread;
	void *err = NULL;
	set_watchdog(tracer, WATCHDOG_NS);
	const int failure = pthread_create(&thread, NULL, visit, tracer);
	if (!failure)
		pthread_join(thread, &err);
	set_watchdog(tracer, 0);
	return failure ? op_error_sys(failure, "cannot start a thread") : err;
}

/* The emulator may go on with the pages that it has, which are all of one moment. */
static struct op_error *finish_burst(struct op_burst_tracer *tracer)
{
	if (tracer->sandbox.awaited)
		OP_TRY(await_trail(tracer, 0));
	struct op_burst_report *report = &tracer->burst.report;
	report->stopped_ns = tracer->hold.held_ns;
	if (report->ip)
		op_focus_learn(&tracer->focus, &tracer->maps, report->ip, tracer->burst.branches,
			       report->branch_count);
	return NULL;
}

/* A restarted call waits its whole time again, and not every call can be restarted. Each respite is
 * twice the last, so that any wait runs out in the end. */
static void give_respite(struct op_burst_tracer *tracer)
{
	if (tracer->respites.count >= MOST_RESPITES)
		op_table_release(&tracer->respites);
	struct respite *respite = op_table_put(&tracer->respites, &tracer->order.tid);
	if (!respite)
		return;
	respite->hides_mask = tracer->hold.hides_mask;
	respite->until_ns = op_clock_ns(CLOCK_MONOTONIC) + (OP_SECOND_NS << respite->count);
	respite->count += respite->count < MOST_DOUBLINGS;
}

static struct op_error *obey(struct op_burst_tracer *tracer)
{
	const struct respite *respite = op_table_find(&tracer->respites, &tracer->order.tid);
	if (respite && respite->hides_mask) {
		tracer->burst.report.outcome = OP_LEDGER_SKIPPED_SIGNALS;
		return NULL;
	}
	if (respite && op_clock_ns(CLOCK_MONOTONIC) < respite->until_ns) {
		tracer->burst.report.outcome = OP_LEDGER_SKIPPED_PESTERED;
		return NULL;
	}
	/* The process may have become another program since it was sampled. */
	if ((pid_t)tracer->order.pid == tracer->sandbox.pid ||
	    (tracer->images->count && !read_maps(tracer)))
		return NULL;
	OP_TRY(visit_in_thread(tracer));
	if (tracer->hold.disturbed || tracer->hold.hides_mask)
		give_respite(tracer);
	return finish_burst(tracer);
}

struct op_error *op_burst_tracer_burst(struct op_burst_tracer *tracer, struct op_burst_order order,
				       const struct op_burst **out)
{
	struct op_burst_report *report = &tracer->burst.report;
	*report = (struct op_burst_report){ .outcome = OP_LEDGER_SKIPPED_IDLE };
	tracer->order = order;
	OP_TRY(obey(tracer));
	report->cpu_ns = op_clock_ns(CLOCK_PROCESS_CPUTIME_ID) +
			 op_sandbox_cpu_ns(&tracer->sandbox) + tracer->imposed_ns;
	*out = &tracer->burst;
	return NULL;
}
