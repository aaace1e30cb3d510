#include "daemon/branches/budget.h"

#include "libop/base/clock.h"

/* What was not used is saved up only so far. */
#define MOST_BALANCE_NS ((int64_t)(300 * OP_MILLISECOND_NS))

/* A process that has had less when first seen began under our eyes, near enough. */
#define YOUNG_NS (100 * OP_MILLISECOND_NS)

void op_burst_budget_release(struct op_burst_budget *budget)
{
	op_table_release(&budget->clocks);
}

static void earn(struct op_burst_budget *budget, uint64_t ns)
{
	budget->earned_ns += ns;
	budget->balance_ns =
		OP_MIN(budget->balance_ns + (int64_t)(ns * budget->percent / 100), MOST_BALANCE_NS);
}

void op_burst_budget_see(struct op_burst_budget *budget, const struct op_record *record,
			 const struct op_event *event)
{
	if (!budget->has_timer && event->unit == OP_UNIT_NANOSECONDS) {
		budget->has_timer = true;
		budget->timer_event = record->sample.event;
	}
	if (!budget->has_timer) {
		struct op_process_clock *clock = op_table_put(&budget->clocks, &record->pid);
		if (clock)
			clock->sampled = true;
	} else if (record->sample.event == budget->timer_event) {
		earn(budget, record->sample.period);
	}
}

void op_burst_budget_settle(struct op_burst_budget *budget)
{
	for (size_t i = budget->clocks.count; i--;) {
		struct op_process_clock *process = &budget->clocks.items[i];
		const uint32_t pid = process->key;
		clockid_t clock;
		if (budget->has_timer || clock_getcpuclockid((pid_t)pid, &clock)) {
			op_table_remove(&budget->clocks, &pid);
		} else if (process->sampled) {
			const uint64_t now_ns = op_clock_ns(clock);
			if ((process->cpu_ns || now_ns < YOUNG_NS) && now_ns > process->cpu_ns)
				earn(budget, now_ns - process->cpu_ns);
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

uint64_t op_burst_budget_wait_ns(struct op_burst_budget *budget, bool familiar)
{
	/* A short run must not end while it is still saving. */
	const int64_t savings_ns = OP_MIN((int64_t)budget->spent_ns / 5, MOST_BALANCE_NS * 3 / 4);
	const int64_t lack_ns =
		(familiar || budget->on_spree ? 0 : savings_ns) - budget->balance_ns;
	budget->on_spree = lack_ns <= 0 && (budget->on_spree || !familiar);
	return lack_ns <= 0 ? 0 : (uint64_t)lack_ns * 100 / budget->percent;
}
