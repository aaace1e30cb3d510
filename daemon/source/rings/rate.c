/* Keeps the rate of samples within the kernel's limit. The kernel enforces that limit by pausing an
 * event until the next tick, which favours work that follows the tick. So we take fewer samples
 * instead, at a multiple of the event's count, and count each that many times: the session keeps
 * the count that was asked for, and its totals. */
#include "daemon/source/rings/state.h"

#include <inttypes.h>

enum {
	/* On one CPU between two reviews. An idle CPU has no tick, which alone can cause a few. */
	PERSISTENT_THROTTLES = 8,
	MOST_SLOWDOWN = 1 << 12,
	BRANCH_STACKS_RATE_HZ = 5000, /* some 4 MB a second on each CPU */
};

/* On a busy CPU; 0 if it cannot be foreseen. */
static uint64_t full_rate_hz(const struct op_sampler *sampler, const struct op_evsel *evsel)
{
	struct op_encoding encoding;
	OP_SCOPED(op_error) err = op_spec_encode(sampler->machine, &evsel->spec,
						 sampler->machine->cores.items, &encoding);
	if (err || !encoding.available || !evsel->spec.count ||
	    !op_evsel_counts_all_cycles(evsel, &encoding.event))
		return 0;
	return op_sampler_speed_khz(sampler) * UINT64_C(1000) / evsel->spec.count;
}

static uint32_t slowdown_for(uint64_t rate_hz, uint32_t limit_hz)
{
	return (uint32_t)OP_MIN(rate_hz / OP_MAX(limit_hz, 1) + 1, MOST_SLOWDOWN);
}

/* The limit applies to each tick, and a turbo clock is faster than the one that is listed. */
static uint32_t safe_rate_hz(const struct op_sampler *sampler)
{
	return sampler->features.max_rate_hz - sampler->features.max_rate_hz / 4;
}

static struct op_error *note_slowdown(struct op_sampler *sampler, const struct op_evsel *evsel,
				      const char *reason)
{
	return op_sampler_note(
		sampler,
		"%s was sampled less often than its rate asks, %s. Each sample counts "
		"for several, so the totals hold.",
		evsel->spec.name, reason);
}

struct op_error *op_rate_fit(struct op_sampler *sampler, struct op_evsel *evsel)
{
	if (evsel->rung != OP_RUNG_OVERFLOW)
		return NULL;
	const uint64_t rate_hz = full_rate_hz(sampler, evsel);
	const bool by_size =
		sampler->branch_stacks && BRANCH_STACKS_RATE_HZ < safe_rate_hz(sampler);
	evsel->slowdown =
		slowdown_for(rate_hz, by_size ? BRANCH_STACKS_RATE_HZ : safe_rate_hz(sampler));
	if (evsel->slowdown == 1 || evsel->spec.is_default)
		return NULL;
	return note_slowdown(sampler, evsel,
			     by_size ? "since branch records are large"
				     : "to stay under kernel.perf_event_max_sample_rate");
}

struct op_error *op_rate_review(struct op_sampler *sampler, struct op_evsel *evsel, bool *slowed)
{
	bool throttled = false;
	OP_EACH_CPU(cpu, sampler) {
		struct op_cpu_event *cpu_event = op_cpu_event_of(sampler, cpu, evsel);
		throttled |= cpu_event->throttles >= PERSISTENT_THROTTLES;
		cpu_event->throttles = 0;
	}
	*slowed = throttled && evsel->slowdown < MOST_SLOWDOWN &&
		  evsel->spec.count <= INT64_MAX / MOST_SLOWDOWN;
	if (!*slowed)
		return NULL;
	sampler->features.max_rate_hz = op_features_max_rate_hz(sampler->kernel);
	const uint32_t foreseen =
		evsel->rung == OP_RUNG_OVERFLOW
			? slowdown_for(full_rate_hz(sampler, evsel), safe_rate_hz(sampler))
			: 1;
	evsel->slowdown = OP_MIN(OP_MAX(2 * evsel->slowdown, foreseen), MOST_SLOWDOWN);
	return note_slowdown(sampler, evsel, "to stay under kernel.perf_event_max_sample_rate");
}
