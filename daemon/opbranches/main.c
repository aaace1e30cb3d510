/* opbranches: runs ahead of threads for oprofiled and operf, one burst at a time. For each request
 * it stops the thread until that is somewhere worth a burst (coverage.h), has the emulator run
 * ahead from there (sandbox.h), and follows the real thread through system calls. */
#include <signal.h>

#include "daemon/opbranches/coverage.h"
#include "daemon/opbranches/sandbox.h"
#include "daemon/source/bursts/isa/table.h"
#include "daemon/source/bursts/target/scan.h"
#include "daemon/source/bursts/target/target.h"
#include "libop/base/cli.h"
#include "libop/base/clock.h"
#include "libop/base/file.h"
#include "libop/kernel/procfs.h"

#define LEAST_DELAY_NS 100000 /* a faster timer can swamp a slow board */

enum {
	MOST_STOPS = 128,
	THREAD_COST_FACTOR = 2, /* times ours; doc/branches.md has the measurement */
	MOST_RUNS = 16,
};

struct runner {
	struct op_subprocess sandbox;
	uint64_t imposed_ns; /* CPU time that stops have cost the threads */

	struct op_burst_request request;
	struct op_burst_target target;
	struct op_burst_coverage coverage;
	struct op_code_scan fp_mode_changes;
	bool needs_fp_mode; /* a run of this burst had to try each */
	struct op_run_result result;
	struct { /* as it is sent */
		struct op_burst_report report;
		struct op_taken_branch branches[OP_BURST_MOST_BRANCHES];
	} burst;
};

/* The kernel patches its scheduler, and interrupts every CPU, when the first event of such a kind
 * is opened and when the last is closed. One that never counts, and stays open until we exit,
 * spares us that at each burst. */
static void open_idle_event(enum op_perf_software_config kind)
{
	const struct op_perf_attr attr = { .type = OP_PERF_TYPE_SOFTWARE,
					   .config = kind,
					   .flags = OP_PERF_DISABLED };
	op_perf_real_kernel.open(&attr, 0, -1, -1);
}

/* With any `images`, only processes that run one of them are touched. Forks, and blocks SIGIO. */
static struct op_error *start(struct runner *runner, const struct op_strings *images)
{
	op_hold_limit_real_time();
	OP_TRY(op_sandbox_start(&runner->sandbox));
	open_idle_event(OP_PERF_SW_CONTEXT_SWITCHES);
	open_idle_event(OP_PERF_SW_CPU_MIGRATIONS);
	runner->target.hold.guards = op_guards_new();
	runner->target.images = images;
	runner->target.hold.emulator = runner->sandbox.pid;
	return NULL;
}

static void runner_release(struct runner *runner)
{
	op_subprocess_stop(&runner->sandbox, false);
	op_guards_free(runner->target.hold.guards);
	op_burst_target_release(&runner->target);
	op_code_scan_release(&runner->fp_mode_changes);
}

static struct op_error *run_once(struct runner *runner, struct op_burst_run *run)
{
	run->in_default_fp_mode =
		op_fp_mode_is_default(&runner->fp_mode_changes, &runner->target.maps);
	OP_TRY(op_sandbox_run(&runner->sandbox, &runner->target, run, &runner->result));
	const struct op_run_result *result = &runner->result;
	struct op_burst_report *report = &runner->burst.report;
	memcpy(runner->burst.branches + report->branch_count, result->branches,
	       (size_t)result->branch_count * sizeof *result->branches);
	report->branch_count += (uint32_t)result->branch_count;
	report->blocks += result->blocks;
	report->outcome = result->end;
	runner->needs_fp_mode |= result->tried_fp_modes != 0;
	return NULL;
}

/* A stop also costs the thread, where no clock tells it from the thread's own work. */
static void charge_for_stop(struct runner *runner, uint64_t since_ns)
{
	runner->imposed_ns +=
		THREAD_COST_FACTOR * (op_clock_ns(CLOCK_THREAD_CPUTIME_ID) - since_ns);
}

/* Whether the code at the end of the run is Thumb. Only a branch can change that. */
static bool ends_in_thumb(const struct op_burst_run *run, const struct op_run_result *result)
{
	if (result->branch_count)
		return result->branches[result->branch_count - 1].flags & OP_TAKEN_TO_THUMB;
	return op_arch_of_elf((unsigned)run->registers.machine)->has_thumb &&
	       (run->registers.flags & OP_CPSR_THUMB);
}

static bool is_traced(const struct op_burst_target *target)
{
	struct op_thread_status status;
	return !op_thread_status_read("", (uint32_t)target->pid, (uint32_t)target->tid, &status) ||
	       status.traced;
}

/* Holds the thread where it comes back from the system call that ended the run. A debugger may
 * need every debug register, so a thread that has one is not followed. */
static bool pass_system_call(struct runner *runner, struct op_burst_run *run)
{
	struct op_burst_target *target = &runner->target;
	const struct op_run_result *result = &runner->result;
	const bool thumb = ends_in_thumb(run, result);
	if (!result->resume_pc || target->hold.held_ns >= OP_MOST_HELD_NS ||
	    (!run->after_system_call && is_traced(target)))
		return false;
	const uint64_t before_ns = op_clock_ns(CLOCK_THREAD_CPUTIME_ID);
	const bool stopped = op_hold_stop_at(&target->hold, result->resume_pc, result->resume_sp,
					     thumb, &run->registers);
	charge_for_stop(runner, before_ns);
	run->after_system_call = true;
	return stopped && op_burst_target_settle_arm_state(target, &run->registers, &thumb) &&
	       op_burst_target_prepare_run(target, run);
}

/* If bursts ended at system calls, the code just after one would hardly be seen. */
static struct op_error *run_through_calls(struct runner *runner, struct op_burst_run *run)
{
	for (struct op_burst_report *report = &runner->burst.report;; report->calls_passed++) {
		OP_TRY(run_once(runner, run));
		run->most_blocks -= runner->result.blocks;
		run->blocks -= OP_MIN(run->blocks, runner->result.blocks);
		if (report->calls_passed + 1 == MOST_RUNS || !run->blocks ||
		    !pass_system_call(runner, run))
			return NULL;
	}
}

/* Stops the thread again and again, until it is somewhere worth a burst. Returns 0, or why not. */
static enum op_ledger_item find_start(struct runner *runner, struct op_burst_run *run)
{
	struct op_burst_target *target = &runner->target;
	struct op_burst_report *report = &runner->burst.report;
	while (target->hold.stops < MOST_STOPS && target->hold.held_ns < OP_MOST_HELD_NS / 2) {
		const bool again = target->hold.stops;
		const uint64_t before_ns = op_clock_ns(CLOCK_THREAD_CPUTIME_ID);
		const enum op_ledger_item why_not = op_hold_stop(&target->hold, &run->registers);
		charge_for_stop(runner, before_ns);
		if (why_not && again)
			op_burst_coverage_shorten_odds(&runner->coverage);
		if (why_not)
			return why_not;
		report->time_ns = target->hold.since_ns;
		report->weight =
			op_burst_coverage_draw(&runner->coverage, &target->maps, run->registers.pc);
		if (report->weight &&
		    op_burst_target_settle_arm_state(target, &run->registers, NULL))
			return op_burst_target_prepare_run(target, run) ? 0
									: OP_LEDGER_SKIPPED_IDLE;
	}
	return OP_LEDGER_SKIPPED_WELL_KNOWN;
}

static struct op_error *take_burst(struct runner *runner)
{
	struct op_burst_report *report = &runner->burst.report;
	struct op_burst_run run = { .blocks = runner->request.blocks,
				    .most_blocks = OP_BURST_MOST_BLOCKS };
	report->outcome = find_start(runner, &run);
	if (report->outcome)
		return NULL;
	/* Extra blocks favour new code, so only bursts of little weight get them. */
	if (report->weight <= OP_BURST_COVERAGE_RARE)
		run.extra_blocks = runner->request.blocks;
	report->ip = run.registers.pc;
	runner->needs_fp_mode = false;
	OP_TRY(run_through_calls(runner, &run));
	op_hold_release(&runner->target.hold);
	if (runner->needs_fp_mode)
		op_fp_mode_search(&runner->fp_mode_changes, &runner->target.maps,
				  op_isa_of(run.registers.machine));
	return NULL;
}

static struct op_error *serve_request(struct runner *runner)
{
	struct op_burst_target *target = &runner->target;
	struct op_burst_report *report = &runner->burst.report;
	const uint64_t delay_ns = LEAST_DELAY_NS + op_clock_ns(CLOCK_MONOTONIC) % LEAST_DELAY_NS;
	report->outcome = op_burst_target_open(target, (pid_t)runner->request.pid,
					       (pid_t)runner->request.tid, delay_ns);
	struct op_error *err = report->outcome ? NULL : take_burst(runner);
	op_hold_close(&target->hold);
	report->holds = target->hold.count;
	report->stopped_ns = target->hold.held_ns;
	if (!err && report->ip)
		op_burst_coverage_add_burst(&runner->coverage, &target->maps, report->ip,
					    runner->burst.branches, report->branch_count);
	return err;
}

static struct op_error *answer(struct runner *runner)
{
	struct op_burst_report *report = &runner->burst.report;
	*report = (struct op_burst_report){ .outcome = OP_LEDGER_SKIPPED_IDLE };
	if ((pid_t)runner->request.pid != runner->sandbox.pid)
		OP_TRY(serve_request(runner));
	report->cpu_ns = op_clock_ns(CLOCK_PROCESS_CPUTIME_ID) +
			 op_process_cpu_ns(runner->sandbox.pid) + runner->imposed_ns;
	return op_file_write(STDOUT_FILENO, "the recorder", &runner->burst,
			     sizeof *report +
				     report->branch_count * sizeof *runner->burst.branches);
}

static struct op_error *serve(const char *protocol, const struct op_strings *images)
{
	if (!protocol)
		return op_error_suggest(op_error_new("this program is run by operf and oprofiled"),
					"use operf --branches COMMAND");
	if (strcmp(protocol, OP_BRANCHES_PROTOCOL) != 0)
		return op_error_suggest(op_error_new("the recorder is of another version"),
					"install both from one build");
	(void)signal(SIGPIPE, SIG_IGN);
	OP_AUTO_FREE struct runner *runner = calloc(1, sizeof *runner);
	if (!runner)
		return op_error_no_memory();
	struct op_error *err = start(runner, images);
	while (!err && read(STDIN_FILENO, &runner->request, sizeof runner->request) ==
			       sizeof runner->request)
		err = answer(runner);
	runner_release(runner);
	return err;
}

int main(int argc, const char **argv)
{
	OP_AUTO_FREE char *protocol = NULL;
	const struct poptOption table[] = { { "protocol", 0, POPT_ARG_STRING, &protocol, 0,
					      "take a recorder's orders on standard input",
					      "VERSION" },
					    POPT_TABLEEND };
	const struct op_cli cli = { OP_BRANCHES_PROGRAM, "[BINARY...]", table, 0 };
	OP_LOCAL(op_strings) images = { 0 };
	bool answered = false;
	struct op_error *err = op_cli_parse(&cli, argc, argv, &images, &answered);
	return op_cli_finish(OP_BRANCHES_PROGRAM, err || answered ? err : serve(protocol, &images));
}
