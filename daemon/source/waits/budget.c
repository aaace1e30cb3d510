/* Counts what waits cost, and changes the plan to keep within the budget.
 *
 * The budget is a token bucket: credit accrues at the user's share of one CPU, up to ten seconds'
 * worth, so that a short burst changes nothing. Detail is given up once half of the credit is gone,
 * and taken back when most of it has returned. The other half is spent only to put off polling. The
 * kernel's part of the cost is the number of records times what meter.h measures; ours is this
 * thread's CPU time. */
#include "daemon/source/waits/state.h"

#define BUCKET_NS (10 * OP_SECOND_NS)
#define REVIEW_INTERVAL_NS OP_SECOND_NS
#define SHORTEST_WINDOW_NS (100 * OP_MILLISECOND_NS) /* over which a burst's rate is taken */
#define POLLING_BUCKET_NS OP_SECOND_NS
#define LONGEST_POLLING_DEBT_NS (200 * OP_MILLISECOND_NS)
#define RESERVE_SECONDS 4 /* that the credit must last, if it is spent to put off polling */

#define LEAST_SHARE 0.01 /* of a CPU */

/* Shares of the budget. The gap between the first two keeps the plan from changing to and fro. */
#define SHARE_STEPPING_DOWN 0.9
#define SHARE_STEPPING_UP 0.8
#define SHARE_POLLING 0.3
#define SHARE_ONLY_POLLING 0.5
#define SHARE_YOUNG_THREADS 0.3 /* on top of that */

/* Costs that are not measured, as multiples of those that are. They are from a pipe ping-pong. */
#define FILTER_PER_PLAIN 0.3
#define LISTED_PER_PLAIN 0.02
#define CHAIN_PER_STACK 0.5
#define READING_PER_STACK 3.0 /* our cost for a stack, in plain records */

static double bucket_ns(const struct op_wait_budget *budget)
{
	return budget->share * (double)BUCKET_NS;
}

bool op_switches_have_credit(const struct op_switches *waits)
{
	return waits->budget.credit_ns >= 0.6 * bucket_ns(&waits->budget);
}

static uint64_t machine_switches(const struct op_switches *waits)
{
	return waits->can.whole_cpus ? op_machine_switches() : 0;
}

void op_switches_start_budget(struct op_switches *waits)
{
	struct op_wait_budget *budget = &waits->budget;
	*budget = (struct op_wait_budget){
		.share = waits->live->request->wait_overhead_percent / 100.0,
		.switches_at_review = machine_switches(waits),
	};
	budget->credit_ns = budget->credit_at_review_ns = bucket_ns(budget);
	budget->charged_ns = budget->reviewed_ns = op_clock_ns(CLOCK_MONOTONIC);
}

static void add_usage(struct op_wait_usage *sum, double kept, const struct op_wait_usage *more)
{
	sum->waits = sum->waits * kept + more->waits;
	sum->plain_records = sum->plain_records * kept + more->plain_records;
	sum->chain_records = sum->chain_records * kept + more->chain_records;
	sum->stack_records = sum->stack_records * kept + more->stack_records;
	sum->reading_ns = sum->reading_ns * kept + more->reading_ns;
	sum->planning_ns = sum->planning_ns * kept + more->planning_ns;
	sum->polling_ns = sum->polling_ns * kept + more->polling_ns;
}

static double kernel_cost_ns(const struct op_switches *waits, const struct op_wait_usage *usage,
			     double elapsed_ns)
{
	const double plain_ns = op_meter_plain_ns(&waits->meter);
	const double listed = LISTED_PER_PLAIN * (double)waits->listed_count;
	const double hidden = waits->budget.hidden_rate * elapsed_ns / OP_SECOND_NS;
	return plain_ns * (usage->plain_records * (1 + listed) +
			   hidden * (FILTER_PER_PLAIN + listed)) +
	       op_meter_stack_ns(&waits->meter) *
		       (usage->stack_records + CHAIN_PER_STACK * usage->chain_records);
}

void op_switches_charge(struct op_switches *waits, uint64_t cpu_ns)
{
	struct op_wait_budget *budget = &waits->budget;
	struct op_wait_usage *usage = &budget->uncharged;
	const uint64_t now_ns = op_clock_ns(CLOCK_MONOTONIC);
	const uint64_t elapsed_ns = now_ns - budget->charged_ns;
	budget->charged_ns = now_ns;
	op_meter_read(&waits->meter, &waits->sampler->spill);

	usage->reading_ns = OP_MAX((double)cpu_ns - usage->polling_ns - usage->planning_ns, 0);
	double cost_ns = kernel_cost_ns(waits, usage, (double)elapsed_ns) + (double)cpu_ns;
	budget->cost_ns += (uint64_t)cost_ns;
	if (waits->is_first_lap) { /* like the reading of every process's mappings, it is done once
				    */
		cost_ns -= (double)cpu_ns;
		usage->reading_ns = usage->polling_ns = usage->planning_ns = 0;
	}
	if (budget->helper_records)
		cost_ns -= (cost_ns - usage->polling_ns) * (double)budget->helper_records /
			   (double)budget->all_records;
	const double earned_ns = budget->share * (double)elapsed_ns;
	budget->credit_ns = OP_MIN(budget->credit_ns + earned_ns - cost_ns, bucket_ns(budget));

	const double polling =
		waits->others == OP_DETAIL_POLLED ? SHARE_ONLY_POLLING : SHARE_POLLING;
	budget->polling_credit_ns =
		OP_MIN(budget->polling_credit_ns + polling * earned_ns - usage->polling_ns,
		       polling * budget->share * (double)POLLING_BUCKET_NS);
	/* Urgent visits are paid for from the credit above. A debt for them here would stop all
	 * polling for seconds, just when it is all that there is. */
	budget->polling_credit_ns =
		OP_MAX(budget->polling_credit_ns,
		       -polling * budget->share * (double)LONGEST_POLLING_DEBT_NS);

	const double young = waits->others == OP_DETAIL_POLLED ? SHARE_YOUNG_THREADS : 0;
	budget->young_credit_ns = OP_MIN(budget->young_credit_ns + young * earned_ns,
					 young * budget->share * (double)POLLING_BUCKET_NS);

	if (budget->least > waits->best)
		budget->no_stacks_ns += elapsed_ns;
	if (budget->least == OP_DETAIL_POLLED || waits->others == OP_DETAIL_POLLED)
		budget->polled_ns += elapsed_ns;
	add_usage(&budget->since_review, 1, usage);
	*usage = (struct op_wait_usage){ 0 };
}

struct op_error *op_switches_report_budget(struct op_switches *waits)
{
	struct op_wait_budget *budget = &waits->budget;
	OP_TRY(op_switches_add_to_ledger(waits, OP_LEDGER_WAIT_COST_NS, budget->cost_ns));
	OP_TRY(op_switches_add_to_ledger(waits, OP_LEDGER_WAIT_NO_STACKS_NS, budget->no_stacks_ns));
	OP_TRY(op_switches_add_to_ledger(waits, OP_LEDGER_WAIT_POLLED_NS, budget->polled_ns));
	budget->cost_ns = budget->no_stacks_ns = budget->polled_ns = 0;
	return NULL;
}

/* Reviews. */

static struct op_wait_costs present_costs(const struct op_switches *waits)
{
	const struct op_wait_usage *past = &waits->budget.history;
	const double plain_ns = op_meter_plain_ns(&waits->meter);
	const double reading_ns = waits->budget.reading_ns;
	const double records = past->waits ? past->plain_records / past->waits : 3;
	const double kernel_ns = op_meter_stack_ns(&waits->meter);
	const double stack_ns =
		waits->best == OP_DETAIL_STACKS ? kernel_ns + READING_PER_STACK * reading_ns : 0;
	return (struct op_wait_costs){
		.times_ns = OP_MIN(OP_MAX(records, 1), 4) * (plain_ns + reading_ns),
		.stack_ns = stack_ns,
		.thinned_ns = stack_ns / OP_THINNED_STACK_PERIOD,
		.chain_ns = CHAIN_PER_STACK * kernel_ns * waits->budget.chains_per_wait,
		.filter_ns = FILTER_PER_PLAIN * plain_ns,
		.listed_ns = LISTED_PER_PLAIN * plain_ns,
	};
}

/* Nothing is measured while all are polled, so then a high cost is slowly forgotten. Otherwise one
 * bad moment would keep them polled for ever. */
static void learn_costs(struct op_switches *waits)
{
	struct op_wait_budget *budget = &waits->budget;
	const struct op_wait_usage *usage = &budget->since_review;
	if (waits->others == OP_DETAIL_POLLED) {
		if (budget->reading_ns > op_meter_plain_ns(&waits->meter))
			budget->reading_ns *= 0.9;
		return;
	}
	add_usage(&budget->history, 0.75, usage);
	budget->reading_ns = op_wait_reading_cost_ns(
		budget->reading_ns, usage->reading_ns,
		usage->plain_records + READING_PER_STACK * usage->stack_records);
	if (waits->others == OP_DETAIL_STACKS && !waits->without_chains && usage->waits)
		budget->chains_per_wait = OP_MIN(usage->chain_records / usage->waits, 1);
}

struct busy_thread {
	struct op_waiter *thread;
	bool wanted;
};

static int by_rate(const void *a, const void *b)
{
	return OP_ORDER(((const struct busy_thread *)b)->thread->rate,
			((const struct busy_thread *)a)->thread->rate);
}

static int outsiders_first(const void *a, const void *b)
{
	const int order = OP_ORDER(((const struct busy_thread *)a)->wanted,
				   ((const struct busy_thread *)b)->wanted);
	return order ? order : by_rate(a, b);
}

struct review {
	bool is_early;
	bool may_step_up;
	double window_s;
	struct op_wait_load load;
	OP_VEC(struct busy_thread) busy;
};

/* A review that comes early has seen too little to lower a rate, except of a thread that sleeps.
 * Nor has polling, while the credit is short. */
static struct op_error *measure_threads(struct op_switches *waits, struct review *review)
{
	const uint64_t now_ns = op_switches_now_ns(waits);
	OP_VEC_EACH(thread, &waits->threads) {
		const float rate = (float)(thread->waits / review->window_s);
		const bool is_known =
			review->may_step_up || (!review->is_early && !thread->is_polled);
		thread->rate = is_known ? rate : OP_MAX(rate, thread->rate);
		if (thread->has_exited || (thread->is_polled && thread->is_off))
			thread->rate = 0;
		thread->waits = 0;
		const bool wanted = op_switches_wants(waits, thread->pid, now_ns);
		*(wanted ? &review->load.other_waits : &review->load.outside_waits) +=
			thread->has_exited ? rate : thread->rate;
		if (thread->rate >= OP_LEAST_BUSY_RATE && waits->can.filters)
			OP_TRY(op_vec_push(&review->busy, (struct busy_thread){ thread, wanted }));
	}
	op_vec_sort(&review->busy, by_rate);
	review->busy.count = OP_MIN(review->busy.count, OP_MOST_LISTED_THREADS);
	op_vec_sort(&review->busy, outsiders_first);
	return NULL;
}

static struct op_error *measure_load(struct op_switches *waits, struct review *review)
{
	struct op_wait_load *load = &review->load;
	const uint64_t switches = machine_switches(waits);
	load->switches = (double)(switches - waits->budget.switches_at_review) / review->window_s;
	waits->budget.switches_at_review = switches;
	OP_TRY(measure_threads(waits, review));
	load->stacks_of_target = waits->stacks_of_target;

	/* Polling misses other programs and short-lived threads. A wait is one switch, or two if
	 * the CPU goes idle. */
	if (waits->others == OP_DETAIL_POLLED)
		load->outside_waits =
			OP_MAX(load->outside_waits, load->switches / 2 - load->other_waits);

	OP_VEC_EACH(busy, &review->busy) {
		double *rest = busy->wanted ? &load->other_waits : &load->outside_waits;
		*rest = OP_MAX(*rest - busy->thread->rate, 0);
		load->busy_waits[load->busy_count++] = busy->thread->rate;
		load->busy_outsiders += !busy->wanted;
	}
	return NULL;
}

/* Whether the plan gives any thread of the profile other detail than it has. */
static bool changes_target(const struct op_switches *waits, const struct review *review,
			   struct op_wait_plan plan)
{
	const uint64_t now_ns = op_switches_now_ns(waits);
	size_t were_listed = 0, are_listed = 0;
	OP_VEC_EACH(thread, &waits->threads)
		were_listed += thread->listed && op_switches_wants(waits, thread->pid, now_ns);
	for (size_t i = review->load.busy_outsiders; i < plan.listed; i++, are_listed++)
		if (review->busy.items[i].thread->listed !=
		    (i < plan.polled ? OP_DETAIL_POLLED : OP_DETAIL_TIMES))
			return true;
	return plan.others != waits->others || are_listed != were_listed;
}

/* Whether anything has changed. While all are polled, the list says which outsiders to poll too. */
static bool adopt(struct op_switches *waits, const struct review *review, struct op_wait_plan plan)
{
	if (plan.others == OP_DETAIL_POLLED)
		plan.polled = plan.listed = review->busy.count;
	waits->stacks_are_stale |= changes_target(waits, review, plan);
	bool changed = plan.others != waits->others || plan.listed != waits->listed_count ||
		       plan.without_chains != waits->without_chains;
	for (size_t i = 0; i < plan.listed; i++)
		changed |= review->busy.items[i].thread->listed !=
			   (i < plan.polled ? OP_DETAIL_POLLED : OP_DETAIL_TIMES);
	OP_VEC_EACH(thread, &waits->threads)
		thread->listed = OP_DETAIL_STACKS;
	double polled_waits = 0;
	for (size_t i = 0; i < plan.listed; i++) {
		struct op_waiter *thread = review->busy.items[i].thread;
		thread->listed = i < plan.polled ? OP_DETAIL_POLLED : OP_DETAIL_TIMES;
		polled_waits += i < plan.polled ? thread->rate : 0;
	}
	waits->others = plan.others;
	waits->without_chains = plan.without_chains;
	waits->listed_count = plan.listed;
	waits->polled_count = plan.polled;
	waits->budget.hidden_rate = plan.others == OP_DETAIL_POLLED
					    ? 0
					    : OP_MIN(review->load.switches, 2 * polled_waits);
	return changed;
}

/* What was given up of other programs' threads is no loss to the profile. */
static struct op_error *explain(struct op_switches *waits, const struct review *review)
{
	enum op_wait_detail least = waits->others;
	OP_VEC_EACH(busy, &review->busy)
		if (busy->wanted)
			least = OP_MAX(least, busy->thread->listed);
	waits->budget.least = least;
	if (least == waits->best && !waits->without_chains)
		return NULL;
	if (least == waits->best)
		return op_switches_note(
			waits, "Waits do not always say which interrupt ended them, since the "
			       "machine switched too often. For that, raise --wait-overhead.");
	const uint32_t percent = waits->live->request->wait_overhead_percent;
	const bool is_cut = waits->budget.share < percent / 100.0;
	char limit[48] = "for the recorder to keep up";
	if (!is_cut)
		OP_SET_TEXT(limit, "to record within %u%% of a CPU", percent);
	OP_AUTO_FREE char *note = op_text_format(
		"Waits lost detail when threads switched too often %s: %s.%s", limit,
		least == OP_DETAIL_TIMES
			? "some threads had stacks for only a sample of their waits under 0.1 s"
			: "some were polled in /proc, which gives short waits as totals, long ones "
			  "cut short, and no wakers",
		is_cut ? "" : " For more, raise --wait-overhead.");
	return note ? op_switches_note(waits, note) : op_error_no_memory();
}

static struct op_error *change_plan(struct op_switches *waits, struct review *review, bool replan)
{
	struct op_wait_budget *budget = &waits->budget;
	OP_TRY(measure_load(waits, review));
	const double polling_ns = budget->since_review.polling_ns / review->window_s;
	learn_costs(waits);
	budget->since_review = (struct op_wait_usage){ 0 };
	if (!replan)
		return NULL;

	const double budget_ns = budget->share * OP_SECOND_NS;
	const double allowed_ns =
		budget_ns * (review->may_step_up ? SHARE_STEPPING_UP : SHARE_STEPPING_DOWN) -
		OP_MIN(polling_ns, budget_ns * SHARE_POLLING / 2);
	const struct op_wait_costs costs = present_costs(waits);
	const struct op_wait_allowance allowed = {
		allowed_ns, allowed_ns + OP_MAX(budget->credit_ns, 0) / RESERVE_SECONDS
	};
	const struct op_wait_plan plan = op_wait_plan_choose(
		review->may_step_up ? waits->best : waits->others, &review->load, &costs, allowed);
	if (!adopt(waits, review, plan))
		return NULL;
	OP_TRY(explain(waits, review));
	const uint64_t began_cpu_ns = op_clock_ns(CLOCK_THREAD_CPUTIME_ID);
	struct op_error *err = op_switches_apply_plan(waits, false);
	budget->uncharged.planning_ns +=
		(double)(op_clock_ns(CLOCK_THREAD_CPUTIME_ID) - began_cpu_ns);
	return err;
}

/* A large budget is of no use if this thread cannot get that much of a CPU: the rings overflow, and
 * those of samples with them. So a loss cuts the share, and each second without one doubles it. */
static void adapt_share(struct op_switches *waits, bool is_due)
{
	struct op_wait_budget *budget = &waits->budget;
	const double before = budget->share;
	if (budget->fell_behind)
		budget->share = OP_MAX(before / 4, LEAST_SHARE);
	else if (is_due)
		budget->share =
			OP_MIN(before * 2, waits->live->request->wait_overhead_percent / 100.0);
	if (budget->share > before) {
		budget->credit_ns *= budget->share / before;
		budget->credit_at_review_ns *= budget->share / before;
	} else if (budget->share < before) {
		budget->credit_ns = OP_MIN(budget->credit_ns, 0.4 * bucket_ns(budget));
		budget->credit_at_review_ns = bucket_ns(budget);
	}
	budget->fell_behind = false;
}

struct op_error *op_switches_review(struct op_switches *waits)
{
	struct op_wait_budget *budget = &waits->budget;
	const uint64_t window_ns = budget->charged_ns - budget->reviewed_ns;
	const bool is_due = window_ns >= REVIEW_INTERVAL_NS;
	adapt_share(waits, is_due);
	const double full_ns = bucket_ns(budget);
	const bool is_low = budget->credit_ns < full_ns / 2;
	const double spent_ns = budget->credit_at_review_ns - budget->credit_ns;
	/* What the last change itself cost must not bring on the next. */
	const double sudden_ns =
		full_ns / 32 + budget->since_review.planning_ns + budget->since_review.polling_ns;
	const bool overspends = is_low && spent_ns > (is_due ? 0 : sudden_ns);
	const bool can_trace_sleeper =
		budget->has_sleeper && !is_low && waits->others != OP_DETAIL_POLLED;
	if (!is_due && !overspends && !can_trace_sleeper)
		return NULL;

	const bool is_reduced =
		waits->others != waits->best || waits->listed_count || waits->without_chains;
	const uint64_t least_window_ns = budget->credit_ns > 0 ? SHORTEST_WINDOW_NS : 1;
	struct review review = {
		.is_early = !is_due,
		.may_step_up = is_due && op_switches_have_credit(waits),
		.window_s = (double)OP_MAX(window_ns, least_window_ns) / OP_SECOND_NS,
	};
	budget->reviewed_ns = budget->charged_ns;
	budget->credit_at_review_ns = budget->credit_ns;
	budget->has_sleeper = false;
	struct op_error *err =
		change_plan(waits, &review,
			    overspends || can_trace_sleeper || (review.may_step_up && is_reduced));
	op_vec_release(&review.busy);
	op_switches_forget_threads(waits);
	return err;
}
