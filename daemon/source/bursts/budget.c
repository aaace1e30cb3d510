#include "daemon/source/bursts/budget.h"

#include "libop/base/clock.h"

/* What was not used is saved up only so far. */
#define MOST_BALANCE_NS ((int64_t)(300 * OP_MILLISECOND_NS))

/* A process with less CPU time than this at its first sample is taken to have begun during the
 * recording, so all of that time counts. */
#define YOUNG_NS (100 * OP_MILLISECOND_NS)

enum {
	RECENT_CLAIMS = 8,
	MOST_SHARERS = 4,
};

void op_burst_budget_release(struct op_burst_budget *budget)
{
	op_table_release(&budget->clocks);
}

static void earn(struct op_burst_budget *budget, uint64_t ns, double user_share)
{
	budget->unclaimed_ns += (double)ns * user_share;
	budget->earned_ns += ns;
	budget->balance_ns =
		OP_MIN(budget->balance_ns + (int64_t)(ns * budget->percent / 100), MOST_BALANCE_NS);
}

void op_burst_budget_observe(struct op_burst_budget *budget, const struct op_record *record,
			     const struct op_event *event)
{
	if (!budget->has_timer && event->unit == OP_UNIT_NANOSECONDS) {
		budget->has_timer = true;
		budget->timer_event = record->sample.event;
	}
	const bool user = record->sample.mode == OP_MODE_USER;
	if (!budget->has_timer) {
		budget->samples++;
		budget->user_samples += user;
		struct op_process_clock *clock = op_table_put(&budget->clocks, &record->pid);
		if (clock)
			clock->sampled = true;
	} else if (record->sample.event == budget->timer_event) {
		earn(budget, record->sample.period, user);
	}
}

void op_burst_budget_read_clocks(struct op_burst_budget *budget)
{
	const double user_share = (double)budget->user_samples / (double)OP_MAX(budget->samples, 1);
	budget->samples = budget->user_samples = 0;
	for (size_t i = budget->clocks.count; i--;) {
		struct op_process_clock *process = &budget->clocks.items[i];
		const uint32_t pid = process->key;
		clockid_t clock;
		if (budget->has_timer || clock_getcpuclockid((pid_t)pid, &clock)) {
			op_table_remove(&budget->clocks, &pid);
		} else if (process->sampled) {
			const uint64_t now_ns = op_clock_ns(clock);
			if ((process->cpu_ns || now_ns < YOUNG_NS) && now_ns > process->cpu_ns)
				earn(budget, now_ns - process->cpu_ns, user_share);
			process->cpu_ns = now_ns;
			process->sampled = false;
		}
	}
}

void op_burst_budget_spend(struct op_burst_budget *budget, uint64_t cost_ns)
{
	budget->spent_ns += cost_ns;
	budget->balance_ns -= (int64_t)cost_ns;
}

/* A short run must not end while it is still saving. */
static int64_t savings_wanted_ns(const struct op_burst_budget *budget)
{
	return OP_MIN((int64_t)budget->spent_ns / 5, MOST_BALANCE_NS * 3 / 4);
}

uint64_t op_burst_budget_wait_ns(struct op_burst_budget *budget, bool translated)
{
	const int64_t lack_ns =
		(translated || budget->spending_savings ? 0 : savings_wanted_ns(budget)) -
		budget->balance_ns;
	budget->spending_savings = lack_ns <= 0 && (budget->spending_savings || !translated);
	return lack_ns <= 0 ? 0 : (uint64_t)lack_ns * 100 / budget->percent;
}

/* How many bursts the unclaimed time is to last for. It is a few, so that one can take more than
 * the usual part; but not at first, since a short run must not end with most of it unclaimed. */
static double sharers(const struct op_burst_budget *budget)
{
	const double few = OP_MIN(1 + (double)budget->claims / RECENT_CLAIMS, MOST_SHARERS);
	if (!budget->spending_savings || budget->balance_ns <= 0 || !budget->spent_ns)
		return few;
	const double saved_ns = (double)OP_MIN(budget->balance_ns, savings_wanted_ns(budget));
	return OP_MAX(few, saved_ns * (double)budget->claims / (double)budget->spent_ns);
}

double op_burst_budget_claim_ns(struct op_burst_budget *budget, double claim)
{
	const double parts = sharers(budget);
	budget->claims++;
	budget->usual_claim +=
		(claim - budget->usual_claim) / (double)OP_MIN(budget->claims, RECENT_CLAIMS);
	const double ns = budget->unclaimed_ns * OP_MIN(claim / (parts * budget->usual_claim), 1);
	budget->unclaimed_ns -= ns;
	return ns;
}

void op_burst_budget_forfeit(struct op_burst_budget *budget)
{
	budget->unclaimed_ns -= budget->unclaimed_ns / sharers(budget);
}
