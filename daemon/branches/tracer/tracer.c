#include "daemon/branches/tracer/tracer.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <sys/resource.h>

#include "daemon/branches/tracer/hold.h"
#include "daemon/branches/tracer/maps.h"
#include "daemon/branches/tracer/native.h"
#include "daemon/branches/tracer/sandbox.h"
#include "libop/base/clock.h"

#define MOST_HELD_NS (20 * OP_MILLISECOND_NS) /* in all the stops of one burst */
#define WATCHDOG_NS (500 * OP_MILLISECOND_NS)
#define LEAST_DELAY_NS 100000 /* a faster timer can swamp a slow board */

enum {
	MOST_LEGS = 16,
	URGENT_NICENESS = -15,
};

struct op_tracer {
	const struct op_strings *images;
	struct op_sandbox sandbox;
	timer_t watchdog;
	bool has_watchdog;

	struct op_burst_order order;
	struct op_hold hold;
	struct op_maps maps;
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

struct op_error *op_tracer_new(const struct op_strings *images, struct op_tracer **out)
{
	OP_SCOPED(op_tracer) tracer = calloc(1, sizeof *tracer);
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

void op_tracer_free(struct op_tracer *tracer)
{
	if (!tracer)
		return;
	op_sandbox_stop(&tracer->sandbox);
	if (tracer->has_watchdog)
		timer_delete(tracer->watchdog);
	op_maps_release(&tracer->maps);
	free(tracer);
}

/* 0 turns it off. */
static void set_watchdog(const struct op_tracer *tracer, uint64_t ns)
{
	timer_settime(tracer->watchdog, 0, &(struct itimerspec){ .it_value.tv_nsec = (long)ns },
		      NULL);
}

/* The emulator may go on with the pages that it has, which are all of one moment. */
static void let_go(void *self)
{
	struct op_tracer *tracer = self;
	op_hold_release(&tracer->hold);
	set_watchdog(tracer, 0);
}

static void fetch(void *self, uint64_t address, struct op_page *out)
{
	const struct op_tracer *tracer = self;
	if (tracer->hold.stopped)
		op_maps_fetch(&tracer->maps, address, out);
	else
		*out = (struct op_page){ .access = OP_PAGE_TOO_LATE };
}

static bool read_maps(struct op_tracer *tracer)
{
	return op_maps_read(&tracer->maps, (pid_t)tracer->order.pid, (pid_t)tracer->order.tid) &&
	       (!tracer->images->count || op_maps_runs(&tracer->maps, tracer->images));
}

static struct op_error *run_leg(struct op_tracer *tracer, struct op_leg *leg)
{
	const struct op_hold *hold = &tracer->hold;
	const struct op_sandbox_host host = {
		.source = { tracer, fetch },
		.deadline_ns =
			hold->stopped_ns + MOST_HELD_NS - OP_MIN(hold->held_ns, MOST_HELD_NS),
		.overdue = let_go,
	};
	leg->code_key = tracer->maps.code_key;
	leg->constants_key = tracer->maps.constants_key;
	const struct op_trail *trail = &tracer->trail;
	OP_TRY(op_sandbox_run(&tracer->sandbox, leg, host, &tracer->trail));

	struct op_burst_report *report = &tracer->burst.report;
	memcpy(tracer->burst.branches + report->branch_count, trail->branches,
	       (size_t)trail->branch_count * sizeof *trail->branches);
	report->branch_count += (uint32_t)trail->branch_count;
	report->outcome = trail->end;
	leg->most_blocks -= trail->blocks;
	leg->after_system_call = true;
	return NULL;
}

/* Were bursts to end at system calls, the code just after one would hardly be seen. */
static struct op_error *run_legs(struct op_tracer *tracer, struct op_leg *leg)
{
	for (int count = 1;; count++) {
		OP_TRY(run_leg(tracer, leg));
		if (count == MOST_LEGS || !leg->most_blocks || !tracer->trail.resume_pc ||
		    !tracer->hold.stopped)
			return NULL;
		set_watchdog(tracer, WATCHDOG_NS);
		if (!op_hold_follow_system_call(&tracer->hold, tracer->trail.resume_pc,
						&leg->registers) ||
		    !read_maps(tracer))
			return NULL;
	}
}

/* The two take turns for every page, and waking another CPU costs more than the page. */
static void share_cpu_with_sandbox(const struct op_tracer *tracer)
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

static struct op_error *take_burst(struct op_tracer *tracer)
{
	struct op_burst_report *report = &tracer->burst.report;
	const uint64_t delay_ns = LEAST_DELAY_NS + op_clock_ns(CLOCK_MONOTONIC) % LEAST_DELAY_NS;
	report->outcome = op_hold_take(&tracer->hold, (pid_t)tracer->order.pid,
				       (pid_t)tracer->order.tid, delay_ns);
	if (report->outcome)
		return NULL;
	struct op_leg leg = { .most_blocks =
				      OP_MIN(tracer->order.most_blocks, OP_BURST_MOST_BLOCKS) };
	if (!read_maps(tracer)) {
		report->outcome = OP_LEDGER_SKIPPED_IDLE;
		return NULL;
	}
	if (!op_native_read(tracer->hold.tid, &leg.registers)) {
		report->outcome = OP_LEDGER_SKIPPED_FOREIGN;
		return NULL;
	}
	share_cpu_with_sandbox(tracer);
	report->time_ns = tracer->hold.stopped_ns;
	report->ip = leg.registers.pc;
	return run_legs(tracer, &leg);
}

static void *visit(void *self)
{
	struct op_tracer *tracer = self;
	struct op_error *err = take_burst(tracer);
	op_hold_release(&tracer->hold);
	tracer->burst.report.stopped_ns = tracer->hold.held_ns;
	return err;
}

static struct op_error *visit_in_thread(struct op_tracer *tracer)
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

struct op_error *op_tracer_burst(struct op_tracer *tracer, struct op_burst_order order,
				 const struct op_burst **out)
{
	struct op_burst_report *report = &tracer->burst.report;
	*report = (struct op_burst_report){ .outcome = OP_LEDGER_SKIPPED_IDLE };
	tracer->order = order;
	/* The process may have become another program since it was sampled. */
	if ((pid_t)order.pid != tracer->sandbox.pid &&
	    (!tracer->images->count || read_maps(tracer)))
		OP_TRY(visit_in_thread(tracer));
	report->cpu_ns =
		op_clock_ns(CLOCK_PROCESS_CPUTIME_ID) + op_sandbox_cpu_ns(&tracer->sandbox);
	*out = &tracer->burst;
	return NULL;
}
