#include "daemon/opbranches/runner.h"

#include "daemon/opbranches/coverage.h"
#include "daemon/opbranches/sandbox.h"
#include "daemon/source/bursts/target/fp_mode.h"
#include "daemon/source/bursts/target/status.h"
#include "daemon/source/bursts/target/target.h"
#include "daemon/source/bursts/target/thumb.h"
#include "libop/base/clock.h"

#define LEAST_DELAY_NS 100000 /* a faster timer can swamp a slow board */

enum {
	MOST_STOPS = 128,
	THREAD_COST_FACTOR = 2, /* times ours; doc/branches.md has the measurement */
	MOST_LEGS = 16,
};

struct op_burst_tracer {
	struct op_sandbox sandbox;
	int idle_events[2];
	uint64_t imposed_ns; /* CPU time that stops have cost the threads */

	struct op_burst_request order;
	struct op_burst_target target;
	struct op_focus focus;
	struct op_fp_modes fp_modes;
	bool needs_fp_mode; /* a leg of this burst had to try each */
	struct op_trail trail;
	struct op_burst burst;
};

/* The kernel patches its scheduler, and interrupts every CPU, when the first event of such a kind
 * is opened and when the last is closed. One that never counts spares us that at each burst. */
static int open_idle_event(enum op_perf_software_config kind)
{
	const struct op_perf_attr attr = { .type = OP_PERF_TYPE_SOFTWARE,
					   .config = kind,
					   .flags = OP_PERF_DISABLED };
	return op_perf_real_kernel.open(&attr, 0, -1, -1);
}

struct op_error *op_burst_tracer_new(const struct op_strings *images, struct op_burst_tracer **out)
{
	OP_SCOPED(op_burst_tracer) tracer = calloc(1, sizeof *tracer);
	if (!tracer)
		return op_error_no_memory();
	tracer->idle_events[0] = tracer->idle_events[1] = -1;
	op_hold_limit_real_time();
	OP_TRY(op_sandbox_start(&tracer->sandbox));
	tracer->idle_events[0] = open_idle_event(OP_PERF_SW_CONTEXT_SWITCHES);
	tracer->idle_events[1] = open_idle_event(OP_PERF_SW_CPU_MIGRATIONS);
	tracer->target.hold.guards = op_guards_new();
	tracer->target.images = images;
	tracer->target.hold.worker = tracer->sandbox.pid;
	*out = OP_MOVE(tracer);
	return NULL;
}

void op_burst_tracer_free(struct op_burst_tracer *tracer)
{
	if (!tracer)
		return;
	op_sandbox_stop(&tracer->sandbox);
	op_guards_free(tracer->target.hold.guards);
	for (size_t i = 0; i < OP_COUNT_OF(tracer->idle_events); i++)
		if (tracer->idle_events[i] >= 0)
			close(tracer->idle_events[i]);
	op_burst_target_release(&tracer->target);
	op_fp_modes_release(&tracer->fp_modes);
	free(tracer);
}

static void fetch(void *target, uint64_t address, struct op_copied_page *out)
{
	op_burst_target_fetch(target, address, out);
}

/* When the thread may be held no longer, the emulator goes on with ordinary priority. */
static struct op_error *run_leg(struct op_burst_tracer *tracer, struct op_leg *leg)
{
	struct op_hold *hold = &tracer->target.hold;
	const struct op_page_source source = { &tracer->target, fetch };
	leg->in_default_fp_mode = op_fp_modes_is_default(&tracer->fp_modes, &tracer->target.maps);
	OP_TRY(op_sandbox_begin(&tracer->sandbox, leg, &tracer->trail));
	OP_TRY(op_sandbox_serve(&tracer->sandbox, source, tracer->target.deadline_ns));
	if (tracer->sandbox.awaited) {
		op_hold_release(hold);
		OP_TRY(op_sandbox_serve(&tracer->sandbox, source, 0));
	}
	const struct op_trail *trail = &tracer->trail;
	struct op_burst_report *report = &tracer->burst.report;
	memcpy(tracer->burst.branches + report->branch_count, trail->branches,
	       (size_t)trail->branch_count * sizeof *trail->branches);
	report->branch_count += (uint32_t)trail->branch_count;
	report->blocks += trail->blocks;
	report->outcome = trail->end;
	tracer->needs_fp_mode |= trail->tried_fp_modes != 0;
	return NULL;
}

/* A stop also costs the thread, where no clock tells it from the thread's own work. */
static void charge_for_stop(struct op_burst_tracer *tracer, uint64_t since_ns)
{
	tracer->imposed_ns +=
		THREAD_COST_FACTOR * (op_clock_ns(CLOCK_THREAD_CPUTIME_ID) - since_ns);
}

/* Whether the code at the end of the leg is Thumb. Only a branch can change that. */
static bool ends_in_thumb(const struct op_leg *leg, const struct op_trail *trail)
{
	if (trail->branch_count)
		return trail->branches[trail->branch_count - 1].flags & OP_TAKEN_TO_THUMB;
	return leg->registers.isa == OP_SET_ARM && (leg->registers.flags & OP_CPSR_THUMB);
}

/* Holds the thread where it comes back from the system call that ended the leg. A debugger may
 * need every debug register, so a thread that has one is not followed. */
static bool pass_system_call(struct op_burst_tracer *tracer, struct op_leg *leg)
{
	struct op_burst_target *target = &tracer->target;
	const struct op_trail *trail = &tracer->trail;
	const bool thumb = ends_in_thumb(leg, trail);
	if (!trail->resume_pc || target->hold.held_ns >= OP_MOST_HELD_NS ||
	    (!leg->after_system_call && op_thread_is_traced(target->pid, target->tid)))
		return false;
	const uint64_t before_ns = op_clock_ns(CLOCK_THREAD_CPUTIME_ID);
	const bool stopped = op_hold_stop_at(&target->hold, trail->resume_pc, trail->resume_sp,
					     thumb, &leg->registers);
	charge_for_stop(tracer, before_ns);
	leg->after_system_call = true;
	return stopped && op_burst_target_settle_arm_state(target, &leg->registers, &thumb) &&
	       op_burst_target_prepare_leg(target, leg);
}

/* Were bursts to end at system calls, the code just after one would hardly be seen. */
static struct op_error *run_legs(struct op_burst_tracer *tracer, struct op_leg *leg)
{
	for (struct op_burst_report *report = &tracer->burst.report;; report->calls_passed++) {
		OP_TRY(run_leg(tracer, leg));
		leg->most_blocks -= tracer->trail.blocks;
		leg->blocks -= OP_MIN(leg->blocks, tracer->trail.blocks);
		if (report->calls_passed + 1 == MOST_LEGS || !leg->blocks ||
		    !pass_system_call(tracer, leg))
			return NULL;
	}
}

/* Stops the thread again and again, until it is somewhere worth a burst. Returns 0, or why not. */
static enum op_ledger_item find_start(struct op_burst_tracer *tracer, struct op_leg *leg)
{
	struct op_burst_target *target = &tracer->target;
	struct op_burst_report *report = &tracer->burst.report;
	while (target->hold.stops < MOST_STOPS && target->hold.held_ns < OP_MOST_HELD_NS / 2) {
		const bool again = target->hold.stops;
		const uint64_t before_ns = op_clock_ns(CLOCK_THREAD_CPUTIME_ID);
		const enum op_ledger_item objection = op_hold_stop(&target->hold, &leg->registers);
		charge_for_stop(tracer, before_ns);
		if (objection && again)
			op_focus_relent(&tracer->focus);
		if (objection)
			return objection;
		report->time_ns = target->hold.since_ns;
		report->weight = op_focus_draw(&tracer->focus, &target->maps, leg->registers.pc);
		if (report->weight &&
		    op_burst_target_settle_arm_state(target, &leg->registers, NULL))
			return op_burst_target_prepare_leg(target, leg) ? 0
									: OP_LEDGER_SKIPPED_IDLE;
	}
	return OP_LEDGER_SKIPPED_WELL_KNOWN;
}

static struct op_error *take_burst(struct op_burst_tracer *tracer)
{
	struct op_burst_report *report = &tracer->burst.report;
	struct op_leg leg = { .blocks = tracer->order.blocks, .most_blocks = OP_BURST_MOST_BLOCKS };
	report->outcome = find_start(tracer, &leg);
	if (report->outcome)
		return NULL;
	/* Going on favours new code, so it is only for bursts that count for little. */
	if (report->weight <= OP_FOCUS_RARE)
		leg.curiosity = tracer->order.blocks;
	report->ip = leg.registers.pc;
	tracer->needs_fp_mode = false;
	OP_TRY(run_legs(tracer, &leg));
	op_hold_release(&tracer->target.hold);
	if (tracer->needs_fp_mode)
		op_fp_modes_learn(&tracer->fp_modes, &tracer->target.maps,
				  (enum op_set_id)leg.registers.isa);
	return NULL;
}

static struct op_error *obey(struct op_burst_tracer *tracer)
{
	struct op_burst_target *target = &tracer->target;
	struct op_burst_report *report = &tracer->burst.report;
	const uint64_t delay_ns = LEAST_DELAY_NS + op_clock_ns(CLOCK_MONOTONIC) % LEAST_DELAY_NS;
	report->outcome = op_burst_target_open(target, (pid_t)tracer->order.pid,
					       (pid_t)tracer->order.tid, delay_ns);
	struct op_error *err = report->outcome ? NULL : take_burst(tracer);
	op_hold_close(&target->hold);
	report->holds = target->hold.count;
	report->stopped_ns = target->hold.held_ns;
	if (!err && report->ip)
		op_focus_learn(&tracer->focus, &target->maps, report->ip, tracer->burst.branches,
			       report->branch_count);
	return err;
}

struct op_error *op_burst_tracer_burst(struct op_burst_tracer *tracer,
				       struct op_burst_request order, const struct op_burst **out)
{
	struct op_burst_report *report = &tracer->burst.report;
	*report = (struct op_burst_report){ .outcome = OP_LEDGER_SKIPPED_IDLE };
	tracer->order = order;
	if ((pid_t)order.pid != tracer->sandbox.pid)
		OP_TRY(obey(tracer));
	report->cpu_ns = op_clock_ns(CLOCK_PROCESS_CPUTIME_ID) +
			 op_process_cpu_ns(tracer->sandbox.pid) + tracer->imposed_ns;
	*out = &tracer->burst;
	return NULL;
}
