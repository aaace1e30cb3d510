#include "daemon/source/bursts/bursts.h"

#include "daemon/source/bursts/budget.h"
#include "daemon/source/bursts/helper.h"
#include "libop/base/clock.h"

#define FRESH_NS (12 * OP_MILLISECOND_NS) /* a thread sampled so lately is likely still at work */
#define LEAST_PAUSE_NS OP_MILLISECOND_NS
#define MOST_PAUSE_NS (1000 * OP_MILLISECOND_NS)
#define ANSWER_WITHIN_NS (10 * OP_SECOND_NS)
#define FIRST_RETRY_NS (50 * OP_MILLISECOND_NS)
#define LAST_RETRY_NS (60 * OP_SECOND_NS)

enum {
	BLOCKS_A_BURST = 3000,
	FAMILIAR_PROCESSES = 4, /* as many as the emulator keeps translations of */

	/* For telling how long a burst's code would have run. */
	INSTRUCTION_BYTES = 4,
	BRANCH_INSTRUCTIONS = 3,
	LONGEST_RUN_BYTES = 4096,
	WHOLE_BURST_INSTRUCTIONS = 5 * BLOCKS_A_BURST,

	/* Far slower than any CPU: a full store drops the rows with the least counts first, and
	 * true counts would put every branch before the samples. */
	INSTRUCTION_NS = 16,
};

const struct op_event op_burst_event = {
	.name = "RUN_AHEAD",
	.count = 1,
	.user = true,
	.sampling = OP_SAMPLING_EMULATED,
	.description = "Branches found by running ahead of a thread in an emulator",
};

struct op_bursts {
	struct op_bursts_config config;
	char *program;
	bool refused; /* the kernel allows no hold, so no burst is ordered */
	struct op_helper helper;
	uint64_t helper_cpu_ns;
	uint64_t retry_ns; /* how long to do without a helper that has failed */

	struct op_burst_budget budget;
	uint64_t told_earned_ns, told_spent_ns; /* already in the ledger */

	struct op_burst_request candidate, ordered; /* a tid of 0 is none */
	uint64_t candidate_ns;                      /* when it was sampled, on the records' clock */
	uint64_t pause_ns;                          /* between looks for one */
	uint64_t due_ns;
	uint32_t familiar[FAMILIAR_PROCESSES]; /* pids, the latest first */
};

struct op_error *op_bursts_new(struct op_bursts_config config, struct op_bursts **out)
{
	OP_SCOPED(op_bursts) bursts = calloc(1, sizeof *bursts);
	if (!bursts)
		return op_error_no_memory();
	bursts->config = config;
	bursts->budget.percent = config.percent;
	OP_TRY(op_helper_find(&bursts->program));
	OP_SCOPED(op_error) refusal = op_helper_check_access();
	bursts->refused = refusal;
	if (refusal) {
		OP_AUTO_FREE char *line =
			op_text_format("Only addresses are recorded, since %s: %s.", refusal->cause,
				       refusal->remedy);
		OP_TRY(line ? op_strings_add(config.notes, line) : op_error_no_memory());
	}
	*out = OP_MOVE(bursts);
	return NULL;
}

void op_bursts_free(struct op_bursts *bursts)
{
	if (!bursts)
		return;
	op_helper_stop(&bursts->helper);
	op_burst_budget_release(&bursts->budget);
	free(bursts->program);
	free(bursts);
}

void op_bursts_see(struct op_bursts *bursts, const struct op_record *record,
		   const struct op_event *event)
{
	if (bursts->refused || (int32_t)record->pid <= 0 ||
	    record->pid == (uint32_t)bursts->helper.pid)
		return;
	op_burst_budget_see(&bursts->budget, record, event);
	if (record->sample.mode != OP_MODE_USER || record->time_ns < bursts->candidate_ns)
		return;
	bursts->candidate = (struct op_burst_request){ record->pid, record->tid, BLOCKS_A_BURST };
	bursts->candidate_ns = record->time_ns;
}

int op_bursts_fd(const struct op_bursts *bursts)
{
	return bursts->ordered.tid ? bursts->helper.reports : -1;
}

uint64_t op_bursts_due_ns(const struct op_bursts *bursts)
{
	return bursts->due_ns;
}

void op_bursts_charge(struct op_bursts *bursts, uint64_t cost_ns)
{
	op_burst_budget_spend(&bursts->budget, cost_ns);
}

static struct op_error *enter(struct op_order *order, enum op_ledger_item item, uint64_t value)
{
	const struct op_record record = { .kind = OP_RECORD_LEDGER,
					  .time_ns = order->latest_ns,
					  .ledger = { OP_BURST_EVENT, item, value, false } };
	return value ? op_order_push(order, &record) : NULL;
}

static struct op_error *enter_costs(struct op_bursts *bursts, struct op_order *order)
{
	const struct op_burst_budget *budget = &bursts->budget;
	OP_TRY(enter(order, OP_LEDGER_BURST_TARGET_NS, budget->earned_ns - bursts->told_earned_ns));
	OP_TRY(enter(order, OP_LEDGER_BURST_COST_NS, budget->spent_ns - bursts->told_spent_ns));
	bursts->told_earned_ns = budget->earned_ns;
	bursts->told_spent_ns = budget->spent_ns;
	return NULL;
}

static struct op_error *note(const struct op_bursts *bursts, const char *line)
{
	struct op_strings *notes = bursts->config.notes;
	return !line || op_strings_contain(notes, line) ? NULL : op_strings_add(notes, line);
}

/* Roughly. The branches are oldest first. */
static double instructions_in(const struct op_taken_branch *branches, uint32_t count)
{
	uint64_t bytes = 0;
	for (uint32_t i = 1; i < count; i++) {
		const uint64_t run = branches[i].from - branches[i - 1].to;
		bytes += run <= LONGEST_RUN_BYTES ? run : 0;
	}
	return (double)bytes / INSTRUCTION_BYTES + (double)count * BRANCH_INSTRUCTIONS;
}

/* How often the burst would have to be repeated to fill the time that it stands for. One that was
 * cut short claims less time, so that its few branches count no more than those of the bursts
 * around it. */
static uint64_t repeats_of(struct op_bursts *bursts, const struct op_burst_report *report)
{
	const double length =
		instructions_in((const struct op_taken_branch *)(report + 1), report->branch_count);
	const double claim =
		(double)OP_MAX(report->weight, 1) * OP_MIN(length / WHOLE_BURST_INSTRUCTIONS, 1);
	const double ns = op_burst_budget_claim_ns(&bursts->budget, claim);
	return OP_MAX((uint64_t)(ns / (length * INSTRUCTION_NS) + 0.5), 1);
}

static struct op_error *queue_burst(struct op_bursts *bursts, struct op_burst_report *report,
				    struct op_order *order, uint64_t skew_ns)
{
	if (!report->branch_count)
		return NULL;
	const uint64_t repeats = repeats_of(bursts, report);
	struct op_taken_branch *branches = (struct op_taken_branch *)(report + 1);
	for (uint32_t i = 0; i < report->branch_count / 2; i++) {
		const struct op_taken_branch older = branches[i];
		branches[i] = branches[report->branch_count - 1 - i];
		branches[report->branch_count - 1 - i] = older;
	}
	const struct op_record record = {
		.kind = OP_RECORD_BURST,
		.pid = bursts->ordered.pid,
		.tid = bursts->ordered.tid,
		.time_ns = report->time_ns + skew_ns,
		.burst = { .event = OP_BURST_EVENT,
			   .ip = report->ip,
			   .scale = repeats,
			   .branch_count = report->branch_count,
			   .branches = branches },
	};
	OP_TRY(enter(order, OP_LEDGER_BURST_BRANCHES, report->branch_count));
	return op_order_push(order, &record);
}

static struct op_error *take_report(struct op_bursts *bursts, struct op_burst_report *report,
				    struct op_order *order, uint64_t skew_ns)
{
	op_burst_budget_spend(&bursts->budget,
			      report->cpu_ns - OP_MIN(bursts->helper_cpu_ns, report->cpu_ns));
	bursts->helper_cpu_ns = report->cpu_ns;
	OP_TRY(enter(order, report->outcome, 1));
	OP_TRY(enter(order, OP_LEDGER_BURST_HOLDS, report->holds));
	OP_TRY(enter(order, OP_LEDGER_BURST_CALLS_PASSED, report->calls_passed));
	OP_TRY(enter(order, OP_LEDGER_BURST_STOPPED_NS, report->stopped_ns));
	OP_TRY(enter_costs(bursts, order));
	OP_TRY(queue_burst(bursts, report, order, skew_ns));
	/* After these, the next try may well find the same thread. */
	if (op_ledger_is_burst_skip(report->outcome) && report->outcome != OP_LEDGER_SKIPPED_IDLE &&
	    report->outcome != OP_LEDGER_SKIPPED_WELL_KNOWN &&
	    report->outcome != OP_LEDGER_SKIPPED_MISSED &&
	    report->outcome != OP_LEDGER_SKIPPED_PRIORITY)
		op_burst_budget_forfeit(&bursts->budget);
	bursts->ordered.tid = 0;
	bursts->retry_ns = 0;
	return note(bursts, op_helper_explain(report->outcome));
}

static void stop_helper(struct op_bursts *bursts)
{
	op_helper_stop(&bursts->helper);
	bursts->helper_cpu_ns = 0;
	bursts->ordered.tid = 0;
}

static struct op_error *give_up_helper(struct op_bursts *bursts, struct op_error *why,
				       struct op_order *order, uint64_t now_ns)
{
	OP_SCOPED(op_error) err = why;
	stop_helper(bursts);
	bursts->retry_ns = OP_MIN(OP_MAX(2 * bursts->retry_ns, FIRST_RETRY_NS), LAST_RETRY_NS);
	bursts->due_ns = now_ns + bursts->retry_ns;
	op_burst_budget_forfeit(&bursts->budget);
	OP_TRY(enter(order, OP_LEDGER_SKIPPED_FAILURE, 1));
	OP_AUTO_FREE char *line = op_text_format("Some bursts were lost: %s.", err->cause);
	return note(bursts, line);
}

/* Pauses are uneven, so that bursts do not fall in step with the program. */
static void pause_for(struct op_bursts *bursts, uint64_t now_ns, uint64_t pause_ns)
{
	pause_ns = OP_MIN(OP_MAX(pause_ns, LEAST_PAUSE_NS), MOST_PAUSE_NS);
	bursts->due_ns = now_ns + pause_ns + now_ns * 2654435761U % (pause_ns / 2);
}

static bool is_familiar(const struct op_bursts *bursts, uint32_t pid)
{
	for (size_t i = 0; i < FAMILIAR_PROCESSES; i++)
		if (bursts->familiar[i] == pid)
			return true;
	return false;
}

static struct op_error *order_burst(struct op_bursts *bursts, uint64_t now_ns, uint64_t skew_ns)
{
	const struct op_burst_request candidate = bursts->candidate;
	bursts->candidate.tid = 0;
	bursts->pause_ns =
		candidate.tid ? 0 : OP_MIN(2 * bursts->pause_ns + LEAST_PAUSE_NS, MOST_PAUSE_NS);
	const bool familiar = is_familiar(bursts, candidate.pid);
	const uint64_t wait_ns = op_burst_budget_wait_ns(&bursts->budget, familiar);
	if (wait_ns || !candidate.tid || bursts->candidate_ns + FRESH_NS < now_ns + skew_ns) {
		pause_for(bursts, now_ns, OP_MAX(wait_ns, bursts->pause_ns));
		return NULL;
	}
	if (!bursts->helper.pid)
		OP_TRY(op_helper_start(&bursts->helper, bursts->program, bursts->config.images));
	if (!familiar) {
		memmove(bursts->familiar + 1, bursts->familiar,
			sizeof bursts->familiar - sizeof(uint32_t));
		bursts->familiar[0] = candidate.pid;
	}
	bursts->ordered = candidate;
	bursts->due_ns = now_ns + ANSWER_WITHIN_NS;
	return op_helper_request(&bursts->helper, candidate);
}

struct op_error *op_bursts_tend(struct op_bursts *bursts, struct op_order *order, uint64_t skew_ns)
{
	const uint64_t now_ns = op_clock_ns(CLOCK_MONOTONIC);
	struct op_burst_report *report = NULL;
	struct op_error *failure = NULL;
	op_burst_budget_settle(&bursts->budget);
	if (bursts->ordered.tid) {
		failure = op_helper_receive(&bursts->helper, &report);
		if (!failure && !report && now_ns >= bursts->due_ns)
			failure = op_error_new(OP_BRANCHES_PROGRAM " did not answer");
	} else if (now_ns >= bursts->due_ns || (bursts->pause_ns && bursts->candidate.tid)) {
		failure = order_burst(bursts, now_ns, skew_ns);
	}
	if (failure)
		return give_up_helper(bursts, failure, order, now_ns);
	if (!report)
		return NULL;
	OP_TRY(take_report(bursts, report, order, skew_ns));
	pause_for(bursts, now_ns, op_burst_budget_wait_ns(&bursts->budget, true));
	return NULL;
}

struct op_error *op_bursts_pause(struct op_bursts *bursts, struct op_order *order)
{
	stop_helper(bursts);
	bursts->due_ns = 0;
	op_burst_budget_settle(&bursts->budget);
	return enter_costs(bursts, order);
}
