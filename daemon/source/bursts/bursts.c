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
	TRANSLATED_PROCESSES = 4, /* as many as the emulator keeps translations of */

	/* For telling how long a burst's code would have run. */
	INSTRUCTION_BYTES = 4,
	BRANCH_INSTRUCTIONS = 3,
	LONGEST_RUN_BYTES = 4096,
	WHOLE_BURST_INSTRUCTIONS = 5 * BLOCKS_A_BURST,

	/* Far slower than any CPU: a full store drops the rows with the least counts first, and
	 * true counts would put every branch before the samples. */
	INSTRUCTION_NS = 16,
};

static const struct op_event burst_event = {
	.name = "RUN_AHEAD",
	.count = 1,
	.user = true,
	.sampling = OP_SAMPLING_EMULATED,
	.description = "Branches found by running ahead of a thread in an emulator",
};

struct op_bursts {
	struct op_live *live;
	const struct op_engine *engine; /* NULL until it has given `event` */
	uint32_t event;
	char *program;
	bool refused; /* the kernel allows no hold, so no burst is asked for */
	struct op_helper helper;
	struct pollfd polled;
	bool has_read; /* from the helper, since the last wake-up */
	uint64_t helper_cpu_ns;
	uint64_t retry_ns; /* how long to do without a helper that has failed */

	struct op_burst_budget budget;
	uint64_t queued_earned_ns, queued_spent_ns; /* already in the ledger */

	struct op_burst_request candidate, requested; /* a tid of 0 is none */
	uint64_t candidate_ns; /* when it was sampled, on the records' clock */
	uint64_t pause_ns;     /* between searches for one */
	uint64_t due_ns;
	uint32_t translated[TRANSLATED_PROCESSES]; /* pids, the latest first */
};

static struct op_error *note(const struct op_bursts *bursts, const char *line)
{
	return line ? op_strings_add_once(&bursts->live->recording.notes, line) : NULL;
}

static struct op_error *bursts_open(struct op_live *live, void **self)
{
	const struct op_live_request *request = live->request;
	if (request->branches == OP_BRANCHES_NONE || live->has_branch_stacks)
		return NULL;
	OP_AUTO_FREE char *program = NULL;
	OP_TRY(op_helper_find(&program));
	if (!request->pid && !request->image_filter.count)
		return op_error_suggest(
			op_error_new("finding branches by emulation stops threads for a moment, so "
				     "it is never done to %s",
				     request->cgroup ? "a whole cgroup" : "the whole system"),
			"name the programs with opcontrol --image=BINARY[,BINARY], or run "
			"operf --branches COMMAND");
	OP_SCOPED(op_error) refusal = op_helper_check_access();
	if (refusal)
		OP_TRY(op_strings_addf(&live->recording.notes,
				       "Only addresses are recorded, since %s: %s.", refusal->cause,
				       refusal->remedy));
	struct op_bursts *bursts = malloc(sizeof *bursts);
	if (!bursts)
		return op_error_no_memory();
	*bursts = (struct op_bursts){ .live = live,
				      .program = OP_MOVE(program),
				      .refused = refusal,
				      .budget.percent = request->branch_overhead_percent };
	*self = bursts;
	return NULL;
}

static void bursts_free(void *self)
{
	struct op_bursts *bursts = self;
	op_helper_stop(&bursts->helper);
	op_burst_budget_release(&bursts->budget);
	free(bursts->program);
	free(bursts);
}

static struct op_error *bursts_events(void *self, struct op_engine *engine)
{
	struct op_bursts *bursts = self;
	if (bursts->engine)
		return NULL;
	bursts->engine = engine;
	return op_engine_add_event(engine, &burst_event, &bursts->event);
}

/* Each sample adds to the budget, and the latest in user code names the thread to run ahead of. */
static struct op_error *bursts_observe(void *self, const struct op_record *record)
{
	struct op_bursts *bursts = self;
	if (record->kind != OP_RECORD_SAMPLE || bursts->refused || (int32_t)record->pid <= 0 ||
	    record->pid == (uint32_t)bursts->helper.process.pid)
		return NULL;
	op_burst_budget_observe(&bursts->budget, record,
				op_engine_event(bursts->engine, record->sample.event));
	if (record->sample.mode == OP_MODE_USER && record->time_ns >= bursts->candidate_ns) {
		bursts->candidate =
			(struct op_burst_request){ record->pid, record->tid, BLOCKS_A_BURST };
		bursts->candidate_ns = record->time_ns;
	}
	return NULL;
}

static size_t bursts_descriptors(const void *self, const struct pollfd **out)
{
	const struct op_bursts *bursts = self;
	*out = &bursts->polled;
	return bursts->requested.tid ? 1 : 0;
}

static uint64_t bursts_deadline_ns(const void *self)
{
	return ((const struct op_bursts *)self)->due_ns;
}

static struct op_error *queue_item(const struct op_bursts *bursts, struct op_order *order,
				   enum op_ledger_item item, uint64_t value)
{
	const struct op_record record = { .kind = OP_RECORD_LEDGER,
					  .time_ns = order->latest_ns,
					  .ledger = { bursts->event, item, value, false } };
	return value ? op_order_push(order, &record) : NULL;
}

static struct op_error *queue_costs(struct op_bursts *bursts, struct op_order *order)
{
	const struct op_burst_budget *budget = &bursts->budget;
	OP_TRY(queue_item(bursts, order, OP_LEDGER_BURST_TARGET_NS,
			  budget->earned_ns - bursts->queued_earned_ns));
	OP_TRY(queue_item(bursts, order, OP_LEDGER_BURST_COST_NS,
			  budget->spent_ns - bursts->queued_spent_ns));
	bursts->queued_earned_ns = budget->earned_ns;
	bursts->queued_spent_ns = budget->spent_ns;
	return NULL;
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
				    struct op_order *order)
{
	if (!report->branch_count)
		return NULL;
	const uint64_t repeats = repeats_of(bursts, report);
	struct op_taken_branch *branches = (struct op_taken_branch *)(report + 1);
	for (uint32_t i = 0; i < report->branch_count / 2; i++)
		OP_SWAP(branches[i], branches[report->branch_count - 1 - i]);
	const struct op_record record = {
		.kind = OP_RECORD_BURST,
		.pid = bursts->requested.pid,
		.tid = bursts->requested.tid,
		.time_ns = report->time_ns + bursts->live->clock_skew_ns,
		.burst = { .event = bursts->event,
			   .ip = report->ip,
			   .scale = repeats,
			   .branch_count = report->branch_count,
			   .branches = branches },
	};
	OP_TRY(queue_item(bursts, order, OP_LEDGER_BURST_BRANCHES, report->branch_count));
	return op_order_push(order, &record);
}

static struct op_error *take_report(struct op_bursts *bursts, struct op_burst_report *report,
				    struct op_order *order)
{
	op_burst_budget_spend(&bursts->budget,
			      report->cpu_ns - OP_MIN(bursts->helper_cpu_ns, report->cpu_ns));
	bursts->helper_cpu_ns = report->cpu_ns;
	OP_TRY(queue_item(bursts, order, report->outcome, 1));
	OP_TRY(queue_item(bursts, order, OP_LEDGER_BURST_HOLDS, report->holds));
	OP_TRY(queue_item(bursts, order, OP_LEDGER_BURST_CALLS_PASSED, report->calls_passed));
	OP_TRY(queue_item(bursts, order, OP_LEDGER_BURST_STOPPED_NS, report->stopped_ns));
	OP_TRY(queue_costs(bursts, order));
	OP_TRY(queue_burst(bursts, report, order));
	/* The thread's time goes to no burst, unless the next try may well succeed in it. */
	if (op_ledger_is_burst_skip(report->outcome) && report->outcome != OP_LEDGER_SKIPPED_IDLE &&
	    report->outcome != OP_LEDGER_SKIPPED_WELL_KNOWN &&
	    report->outcome != OP_LEDGER_SKIPPED_MISSED &&
	    report->outcome != OP_LEDGER_SKIPPED_PRIORITY)
		op_burst_budget_forfeit(&bursts->budget);
	bursts->requested.tid = 0;
	bursts->retry_ns = 0;
	return note(bursts, op_helper_explain(report->outcome));
}

static void stop_helper(struct op_bursts *bursts)
{
	op_helper_stop(&bursts->helper);
	bursts->helper_cpu_ns = 0;
	bursts->requested.tid = 0;
}

static struct op_error *give_up_helper(struct op_bursts *bursts, struct op_error *why,
				       struct op_order *order, uint64_t now_ns)
{
	OP_SCOPED(op_error) err = why;
	stop_helper(bursts);
	bursts->retry_ns = OP_MIN(OP_MAX(2 * bursts->retry_ns, FIRST_RETRY_NS), LAST_RETRY_NS);
	bursts->due_ns = now_ns + bursts->retry_ns;
	op_burst_budget_forfeit(&bursts->budget);
	OP_TRY(queue_item(bursts, order, OP_LEDGER_SKIPPED_FAILURE, 1));
	OP_AUTO_FREE char *line = op_text_format("Some bursts were lost: %s.", err->cause);
	return note(bursts, line);
}

/* Pauses are uneven, so that bursts do not fall in step with the program. */
static void pause_for(struct op_bursts *bursts, uint64_t now_ns, uint64_t pause_ns)
{
	pause_ns = OP_MIN(OP_MAX(pause_ns, LEAST_PAUSE_NS), MOST_PAUSE_NS);
	bursts->due_ns = now_ns + pause_ns + now_ns * 2654435761U % (pause_ns / 2);
}

static bool is_translated(const struct op_bursts *bursts, uint32_t pid)
{
	for (size_t i = 0; i < TRANSLATED_PROCESSES; i++)
		if (bursts->translated[i] == pid)
			return true;
	return false;
}

static struct op_error *request_burst(struct op_bursts *bursts, uint64_t now_ns)
{
	const struct op_burst_request candidate = bursts->candidate;
	bursts->candidate.tid = 0;
	bursts->pause_ns =
		candidate.tid ? 0 : OP_MIN(2 * bursts->pause_ns + LEAST_PAUSE_NS, MOST_PAUSE_NS);
	const bool translated = is_translated(bursts, candidate.pid);
	const uint64_t wait_ns = op_burst_budget_wait_ns(&bursts->budget, translated);
	if (wait_ns || !candidate.tid ||
	    bursts->candidate_ns + FRESH_NS < now_ns + bursts->live->clock_skew_ns) {
		pause_for(bursts, now_ns, OP_MAX(wait_ns, bursts->pause_ns));
		return NULL;
	}
	if (!bursts->helper.process.pid)
		OP_TRY(op_helper_start(&bursts->helper, bursts->program,
				       &bursts->live->request->image_filter));
	if (!translated) {
		memmove(bursts->translated + 1, bursts->translated,
			sizeof bursts->translated - sizeof(uint32_t));
		bursts->translated[0] = candidate.pid;
	}
	bursts->requested = candidate;
	bursts->polled = (struct pollfd){ .fd = bursts->helper.process.output, .events = POLLIN };
	bursts->due_ns = now_ns + ANSWER_WITHIN_NS;
	op_helper_request(&bursts->helper, candidate);
	return NULL;
}

static struct op_error *receive_report(struct op_bursts *bursts, struct op_order *order)
{
	const uint64_t now_ns = op_clock_ns(CLOCK_MONOTONIC);
	struct op_burst_report *report = NULL;
	struct op_error *failure = op_helper_receive(&bursts->helper, &report);
	if (!failure && !report && now_ns >= bursts->due_ns)
		failure = op_error_new(OP_BRANCHES_PROGRAM " did not answer");
	if (failure)
		return give_up_helper(bursts, failure, order, now_ns);
	if (!report)
		return NULL;
	OP_TRY(take_report(bursts, report, order));
	pause_for(bursts, now_ns, op_burst_budget_wait_ns(&bursts->budget, true));
	return NULL;
}

static struct op_error *bursts_drain(void *self, struct op_order *order, enum op_drain why)
{
	struct op_bursts *bursts = self;
	if (why == OP_DRAIN_LAST) {
		stop_helper(bursts);
		bursts->due_ns = 0;
		op_burst_budget_read_clocks(&bursts->budget);
		return queue_costs(bursts, order);
	}
	if (!bursts->requested.tid || bursts->has_read)
		return NULL;
	bursts->has_read = true; /* a second drain in one wake-up would find nothing */
	return receive_report(bursts, order);
}

/* Asks for the next burst if it is time, and charges the recorder's own work to the budget. */
static struct op_error *bursts_act(void *self, struct op_order *order, uint64_t since_cpu_ns)
{
	struct op_bursts *bursts = self;
	if (!bursts->requested.tid && !bursts->has_read) {
		const uint64_t now_ns = op_clock_ns(CLOCK_MONOTONIC);
		const bool due =
			now_ns >= bursts->due_ns || (bursts->pause_ns && bursts->candidate.tid);
		op_burst_budget_read_clocks(&bursts->budget);
		struct op_error *failure = due ? request_burst(bursts, now_ns) : NULL;
		if (failure)
			OP_TRY(give_up_helper(bursts, failure, order, now_ns));
	}
	bursts->has_read = false;
	op_burst_budget_spend(&bursts->budget, op_clock_ns(CLOCK_THREAD_CPUTIME_ID) - since_cpu_ns);
	return NULL;
}

const struct op_live_type op_bursts_source = {
	.source.events = bursts_events,
	.source.descriptors = bursts_descriptors,
	.source.deadline_ns = bursts_deadline_ns,
	.source.drain = bursts_drain,
	.source.observe = bursts_observe,
	.source.free = bursts_free,
	.open = bursts_open,
	.act = bursts_act,
};
