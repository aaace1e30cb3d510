/* Works out what per-task events fail to sample. Each new thread starts a whole period away from
 * its first sample, so one that ends sooner is never seen, and the kernel drops the events of a
 * task that runs a set-uid program. The first shows as the event's own count running ahead of its
 * samples, and the second as the kernel's CPU accounting running ahead of the event. */
#include "daemon/source/rings/state.h"

#include "libop/base/clock.h"

#define SPEED_KNOWN_AFTER_NS (100 * OP_MILLISECOND_NS)

enum {
	/* A shortfall below the sum of these is not reported: every thread ends part of the way
	 * through a period, and the event's clock and the accounting never quite agree. */
	LEAST_PERIODS = 10,
	LEAST_PERCENT = 3,
	LEAST_PERCENT_OF_ONE_MODE = 15, /* the kernel tells the modes apart only at its tick */

	JUDGED_PERIODS = 2000,     /* enough to decide that a small shortfall is only that */
	MOST_CREDIT_PERIODS = 100, /* of samples beyond what was expected */
};

static bool follows_tasks(const struct op_cpu_event *cpu_event)
{
	return cpu_event->fds.count && !cpu_event->whole_cpu;
}

bool op_sampler_has_task_events(const struct op_sampler *sampler)
{
	OP_EACH_CPU(cpu, sampler)
		for (size_t i = 0; i < sampler->evsels.count; i++)
			if (follows_tasks(&cpu->events[i]))
				return true;
	return false;
}

/* Adds what the evsel's CPU events have counted since they were last read. */
static void read_counts(struct op_sampler *sampler, struct op_evsel *evsel)
{
	OP_EACH_CPU(cpu, sampler) {
		struct op_cpu_event *cpu_event = op_cpu_event_of(sampler, cpu, evsel);
		struct op_perf_reading reading;
		if (!follows_tasks(cpu_event) || !op_cpu_event_read(sampler, cpu_event, &reading))
			continue;
		evsel->coverage.counted += reading.value - cpu_event->covered.value;
		evsel->coverage.running_ns += reading.running_ns - cpu_event->covered.running_ns;
		cpu_event->covered = reading;
	}
}

struct op_error *op_unsampled_begin(struct op_sampler *sampler)
{
	if (!op_sampler_has_task_events(sampler))
		return NULL;
	const char *root = sampler->kernel->root;
	OP_VEC_EACH(evsel, &sampler->evsels) {
		read_counts(sampler, evsel);
		evsel->coverage = (struct op_coverage){ 0 };
	}
	sampler->accounting =
		(struct op_accounting){ .open = true, .stolen_at_start_ns = op_stolen_ns(root) };
	return op_descendants_cpu_time(&sampler->descendants, root, &sampler->accounting.at_start);
}

static uint64_t excess(uint64_t value, uint64_t base)
{
	return value > base ? value - base : 0;
}

struct op_error *op_unsampled_measure(struct op_sampler *sampler)
{
	struct op_accounting *accounting = &sampler->accounting;
	if (!accounting->open)
		return NULL;
	const char *root = sampler->kernel->root;
	if (op_descendants_have_detached(&sampler->descendants))
		OP_TRY(op_descendants_scan(&sampler->descendants, root));

	/* In this order, so that time passing between the readings can only hide a shortfall. */
	struct op_cpu_time now;
	OP_TRY(op_descendants_cpu_time(&sampler->descendants, root, &now));
	OP_VEC_EACH(evsel, &sampler->evsels)
		read_counts(sampler, evsel);
	accounting->stolen_ns = excess(op_stolen_ns(root), accounting->stolen_at_start_ns);
	accounting->used.user_ns =
		OP_MAX(accounting->used.user_ns, excess(now.user_ns, accounting->at_start.user_ns));
	accounting->used.kernel_ns = OP_MAX(accounting->used.kernel_ns,
					    excess(now.kernel_ns, accounting->at_start.kernel_ns));
	return NULL;
}

/* How much of the event the processes have caused since the start, as far as can be known. */
static double expected_total(const struct op_sampler *sampler, struct op_evsel *evsel,
			     const struct op_event *event)
{
	const struct op_accounting *accounting = &sampler->accounting;
	struct op_coverage *coverage = &evsel->coverage;
	const uint64_t used_ns = accounting->used.user_ns + accounting->used.kernel_ns;

	/* An event's clock runs on while a hypervisor has the CPU, and the accounting does not. */
	const uint64_t seen_ns = excess(coverage->running_ns, accounting->stolen_ns);
	coverage->unseen_ns = OP_MAX(coverage->unseen_ns, excess(used_ns, seen_ns));
	if (op_event_is_clock(event)) {
		const double total_ns = (double)(seen_ns + coverage->unseen_ns);
		if (!evsel->one_mode)
			return total_ns;
		const uint64_t in_mode_ns =
			event->user ? accounting->used.user_ns : accounting->used.kernel_ns;
		return used_ns ? total_ns * (double)in_mode_ns / (double)used_ns : 0;
	}
	const double counted = (double)coverage->counted;
	if (!op_evsel_counts_all_cycles(evsel, event))
		return counted;

	/* Cycles alone can be told from time: at the speed that was seen, once enough has been. */
	const double in_kernel_ns =
		event->kernel || !used_ns
			? 0
			: (double)seen_ns * (double)accounting->used.kernel_ns / (double)used_ns;
	const double counting_ns = (double)seen_ns - in_kernel_ns;
	const double cycles_a_ns = event->user && counting_ns >= (double)SPEED_KNOWN_AFTER_NS
					   ? counted / counting_ns
					   : op_sampler_speed_khz(sampler) / 1e6;
	const double unseen_ns = (double)excess(coverage->unseen_ns, accounting->stolen_ns);
	if (!evsel->one_mode)
		return counted + (in_kernel_ns + unseen_ns) * cycles_a_ns;
	return sampler->descendants.any_detached ? counted + unseen_ns * cycles_a_ns : counted;
}

/* What one sample stands for. */
static uint64_t usual_period(const struct op_sampler *sampler, const struct op_evsel *evsel,
			     const struct op_cpu_event *cpu_event)
{
	const struct op_tally sampled = evsel->coverage.sampled;
	const struct op_event *event = &sampler->events.items[cpu_event->listed];
	if (op_event_weight(event) == OP_WEIGHT_SAMPLES)
		return cpu_event->layout.period / cpu_event->multiple;
	if (sampled.samples)
		return OP_MAX(sampled.period / sampled.samples, 1);
	if (event->frequency_hz && event->unit == OP_UNIT_CYCLES)
		return OP_MAX(op_sampler_speed_khz(sampler) * UINT64_C(1000) / event->frequency_hz,
			      1);
	return event->frequency_hz && op_event_is_clock(event) ? OP_SECOND_NS / event->frequency_hz
							       : 1;
}

/* Takes what the evsel's CPU events have sampled or lost. Gives one of them, or NULL. */
static const struct op_cpu_event *collect_samples(struct op_sampler *sampler,
						  struct op_evsel *evsel)
{
	const struct op_cpu_event *first = NULL;
	OP_EACH_CPU(cpu, sampler) {
		struct op_cpu_event *cpu_event = op_cpu_event_of(sampler, cpu, evsel);
		if (!follows_tasks(cpu_event))
			continue;
		first = first ? first : cpu_event;
		evsel->coverage.sampled.samples += cpu_event->taken.samples;
		evsel->coverage.sampled.period += cpu_event->taken.period;
		evsel->coverage.settled +=
			(double)(cpu_event->taken.period +
				 cpu_event->lost * usual_period(sampler, evsel, cpu_event));
		cpu_event->taken = (struct op_tally){ 0 };
		cpu_event->lost = 0;
	}
	return first;
}

static struct op_error *queue_shortfall(struct op_sampler *sampler, struct op_evsel *evsel,
					const struct op_cpu_event *cpu_event)
{
	const struct op_event *event = &sampler->events.items[cpu_event->listed];
	struct op_coverage *coverage = &evsel->coverage;
	const uint64_t period = usual_period(sampler, evsel, cpu_event);
	const double expected = expected_total(sampler, evsel, event);
	const double missing = (expected - coverage->settled) / (double)period;
	const double recent = (expected - coverage->judged) / (double)period;
	const int least_percent = evsel->one_mode && op_event_is_clock(event)
					  ? LEAST_PERCENT_OF_ONE_MODE
					  : LEAST_PERCENT;

	if (missing <
	    LEAST_PERIODS * cpu_event->multiple + OP_MAX(recent, 0.0) * least_percent / 100) {
		if (recent >= JUDGED_PERIODS) {
			coverage->judged = expected;
			coverage->settled =
				OP_MIN(OP_MAX(coverage->settled, expected),
				       expected + (double)(MOST_CREDIT_PERIODS * period));
		}
		return NULL;
	}
	const uint64_t samples = (uint64_t)missing;
	coverage->judged = expected;
	coverage->settled += (double)(samples * period);
	sampler->unsampled_total += samples;
	const struct op_record record = { .kind = OP_RECORD_UNSAMPLED,
					  .time_ns = sampler->order->latest_ns,
					  .unsampled = { .event = cpu_event->event,
							 .samples = samples,
							 .period = samples * period } };
	OP_TRY(op_order_push(sampler->order, &record));
	if (sampler->features.whole_cpus)
		return op_sampler_note(sampler,
				       OP_NAME_NOT_SAMPLED " is what threads counted of %s after "
							   "their last sample. With a count of 1, "
							   "nothing is left over.",
				       event->name);
	const bool with_kernel =
		!evsel->one_mode && !event->kernel &&
		(op_event_is_clock(event) || op_evsel_counts_all_cycles(evsel, event));
	return op_sampler_note(sampler,
			       OP_NAME_NOT_SAMPLED
			       " is what ran %sin threads too short for a sample, or in programs "
			       "that are set-uid, have capabilities or cannot be read. To sample "
			       "it, run as root, or run `sysctl "
			       "kernel.perf_event_paranoid=0`.",
			       with_kernel ? "in the kernel, " : "");
}

struct op_error *op_unsampled_report(struct op_sampler *sampler)
{
	if (!sampler->accounting.open)
		return NULL;
	sampler->accounting.open = sampler->running;
	OP_VEC_EACH(evsel, &sampler->evsels) {
		const struct op_cpu_event *cpu_event = collect_samples(sampler, evsel);
		if (!cpu_event)
			continue;
		OP_TRY(queue_shortfall(sampler, evsel, cpu_event));
		const struct op_event *event = &sampler->events.items[cpu_event->listed];
		if (sampler->descendants.any_detached && !op_event_is_clock(event) &&
		    !op_evsel_counts_all_cycles(evsel, event))
			OP_TRY(op_sampler_note(sampler,
					       "The kernel stopped counting %s in a set-uid "
					       "program. To see it, use --system-wide as root.",
					       event->name));
	}
	return NULL;
}

uint64_t op_sampler_unsampled_total(const struct op_sampler *sampler)
{
	return sampler->unsampled_total;
}
