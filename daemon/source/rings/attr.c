/* What to ask the kernel for. Nothing here opens anything. */
#include "daemon/source/rings/state.h"

#include <inttypes.h>

#include "libop/base/clock.h"
#include "libop/events/sysfs.h"

/* 997 Hz. A prime rate drifts against the tick and against programs that work by the clock. */
#define DEFAULT_TIMER_NS UINT64_C(1003009)
#define SHORTEST_TIMER_NS UINT64_C(10000) /* the kernel rounds up to this without a word */

enum {
	PLAIN_SAMPLE_BYTES = 48,
	GROUP_READING_BYTES = 72,
	REGISTER_BYTES = 8 * (OP_GENERAL_REGISTERS + 4),
	BRANCH_STACK_BYTES = 8 + 64 * 24,
	SMALLEST_RING_BYTES = 64 << 10, /* for bursts of forks and mappings */
	ROOMY_RING_BYTES = 256 << 10,
	LARGEST_RING_BYTES = 4 << 20,
	SHARE_OF_MEMORY = 128,       /* all the rings together take at most one part in this many */
	LEAST_WHOLE_CPU_COUNT = 100, /* see watches_whole_cpu() */
};

static struct op_error *fit_modes(struct op_sampler *sampler, struct op_spec *spec)
{
	if (!spec->kernel || sampler->features.kernel_mode)
		return NULL;
	const char *remedy = "run as root, or run `sysctl kernel.perf_event_paranoid=1`";
	if (!spec->user)
		return op_error_suggest(
			op_error_sys(EACCES, "cannot sample %s in the kernel", spec->name), "%s",
			remedy);
	spec->kernel = false;
	return op_sampler_note(sampler, "Only user code was sampled. For the kernel too, %s.",
			       remedy);
}

static struct op_error *note_rate_limit(struct op_sampler *sampler, const struct op_spec *spec,
					uint64_t wanted_hz, const char *outcome)
{
	return op_sampler_note(sampler,
			       "%s asks for up to %" PRIu64 " samples a second, and the kernel "
			       "allows %" PRIu32 ", so %s. To lift the limit, run `sysctl "
			       "kernel.perf_event_max_sample_rate=%" PRIu64 "`.",
			       spec->name, wanted_hz, sampler->features.max_rate_hz, outcome,
			       wanted_hz);
}

/* A timer's period never varies, so its frequency becomes a count. */
static struct op_error *fit_timer(struct op_sampler *sampler, struct op_spec *spec)
{
	if (spec->frequency_hz)
		spec->count = OP_MAX(OP_SECOND_NS / spec->frequency_hz, 1);
	spec->frequency_hz = 0;

	const uint64_t wanted_ns = spec->count ? spec->count : DEFAULT_TIMER_NS;
	const uint64_t rate_limit_ns = OP_SECOND_NS / sampler->features.max_rate_hz;
	const uint64_t finest_ns = OP_MAX(sampler->features.timer_resolution_ns, SHORTEST_TIMER_NS);
	if (wanted_ns >= OP_MAX(rate_limit_ns, finest_ns))
		return NULL;
	spec->count = OP_MAX(rate_limit_ns, finest_ns);
	if (rate_limit_ns > finest_ns)
		return note_rate_limit(sampler, spec, OP_SECOND_NS / wanted_ns,
				       "the timer was slowed to that");
	return op_sampler_note(sampler,
			       "This kernel's timer is no finer than %" PRIu64
			       " ns, so that is the "
			       "time between samples.%s",
			       finest_ns,
			       finest_ns > SHORTEST_TIMER_NS
				       ? " For a finer one, build it with CONFIG_HIGH_RES_TIMERS=y."
				       : "");
}

bool op_evsel_counts_all_cycles(const struct op_evsel *evsel, const struct op_event *event)
{
	if (event->unit != OP_UNIT_CYCLES)
		return false;
	return evsel->spec.is_default || !strcmp(event->name, "CPU_CYCLES") ||
	       (event->type == OP_PERF_TYPE_HARDWARE &&
		(uint32_t)event->config == OP_PERF_HW_CPU_CYCLES);
}

struct op_error *op_evsel_fit(struct op_sampler *sampler, struct op_evsel *evsel)
{
	struct op_spec *spec = &evsel->spec;
	OP_TRY(fit_modes(sampler, spec));
	if (evsel->rung == OP_RUNG_TIMER)
		return fit_timer(sampler, spec);

	const uint32_t max_rate_hz = sampler->features.max_rate_hz;
	if (spec->frequency_hz > max_rate_hz) {
		OP_TRY(note_rate_limit(sampler, spec, spec->frequency_hz, "it was slowed to that"));
		spec->frequency_hz = max_rate_hz;
	}
	return NULL;
}

/* Events that share a ring must agree on their clock, and on where a record's id is. */
static struct op_perf_attr shared_attr(const struct op_sampler *sampler, bool whole_cpu)
{
	struct op_perf_attr attr = {
		.type = OP_PERF_TYPE_SOFTWARE,
		.config = OP_PERF_SW_CPU_CLOCK,
		.sample_type = OP_PERF_SAMPLE_IP | OP_PERF_SAMPLE_TID | OP_PERF_SAMPLE_TIME |
			       OP_PERF_SAMPLE_ID,
		.read_format = OP_PERF_FORMAT_TIME_RUNNING | OP_PERF_FORMAT_ID,
		.flags = OP_PERF_DISABLED | OP_PERF_SAMPLE_ID_ALL,
	};
	if (sampler->features.lost_counts)
		attr.read_format |= OP_PERF_FORMAT_LOST;
	if (sampler->features.monotonic_clock) {
		attr.flags |= OP_PERF_USE_CLOCKID;
		attr.clockid = CLOCK_MONOTONIC;
	}
	if (!whole_cpu)
		attr.flags |=
			OP_PERF_INHERIT | (sampler->awaiting_exec ? OP_PERF_ENABLE_ON_EXEC : 0);
	return attr;
}

/* It owns the ring, and keeps the kernel's own watermark: a wake-up when the ring is half full. */
struct op_perf_attr op_tracking_attr(const struct op_sampler *sampler)
{
	struct op_perf_attr attr =
		shared_attr(sampler, !sampler->request.pid || sampler->features.whole_cpus);
	attr.flags |= OP_PERF_MMAP | OP_PERF_COMM | OP_PERF_TASK | OP_PERF_EXCLUDE_KERNEL;
	if (sampler->features.dummy_event)
		attr.config = OP_PERF_SW_DUMMY;
	if (sampler->features.mmap2)
		attr.flags |= OP_PERF_MMAP2;
	if (sampler->features.comm_exec)
		attr.flags |= OP_PERF_COMM_EXEC;
	if (sampler->features.kernel_symbols)
		attr.flags |= OP_PERF_KSYMBOL;
	if (sampler->features.cgroup_records)
		attr.flags |= OP_PERF_CGROUP;
	return attr;
}

static void encode(struct op_perf_attr *attr, const struct op_encoding *encoding)
{
	attr->type = encoding->type;
	attr->config = encoding->config;
	attr->config1 = encoding->config1;
	attr->config2 = encoding->config2;
}

void op_sampler_ask_for_user_stack(const struct op_sampler *sampler, struct op_perf_attr *attr)
{
	if (!sampler->registers)
		return;
	attr->sample_type |= OP_PERF_SAMPLE_REGS_USER | OP_PERF_SAMPLE_STACK_USER;
	if (sampler->by_tables)
		attr->flags |= OP_PERF_EXCLUDE_CHAIN_USER;
	attr->sample_regs_user = op_user_registers_mask(sampler->registers);
	attr->sample_stack_user = OP_MIN(sampler->stack_size.bytes, OP_USER_STACK_BYTES);
}

static void ask_for_stacks(const struct op_sampler *sampler, const struct op_spec *spec,
			   struct op_perf_attr *attr)
{
	if (sampler->stack_depth) {
		attr->sample_type |= OP_PERF_SAMPLE_CALLCHAIN;
		if (!spec->kernel) /* without root, recent kernels insist */
			attr->flags |= OP_PERF_EXCLUDE_CHAIN_KERNEL;
		if (sampler->features.stack_limit)
			attr->sample_max_stack = (uint16_t)sampler->stack_depth;
	}
	op_sampler_ask_for_user_stack(sampler, attr);
	attr->sample_stack_user = sampler->stack_size.bytes;
	/* Few such samples fit a ring, so the reader is woken well before it is half full. */
	if (attr->sample_stack_user > OP_USER_STACK_BYTES)
		attr->wakeup_watermark =
			OP_MAX(sampler->ring_bytes / 4 / op_sample_bytes(sampler), 1);
	/* The kernel's chain reaches what the copy does not, such as a goroutine's stack. */
	if (sampler->registers && sampler->registers->frames.record.exists)
		attr->flags &= ~OP_PERF_EXCLUDE_CHAIN_USER;
	if (sampler->branch_stacks) {
		attr->sample_type |= OP_PERF_SAMPLE_BRANCH_STACK;
		attr->branch_sample_type = OP_PERF_BRANCH_ANY;
		if (spec->user)
			attr->branch_sample_type |= OP_PERF_BRANCH_USER;
		if (spec->kernel)
			attr->branch_sample_type |= OP_PERF_BRANCH_KERNEL;
	}
}

/* A timer-led group watches the whole CPU in every mode, and unwanted samples are dropped later:
 * inherited events cannot be read in a sample, SuperH restarts a task's counters at each switch,
 * and an increase must be charged to the mode that the timer found. */
static void lead_with_timer(const struct op_sampler *sampler, const struct op_evsel *evsel,
			    const struct op_encoding *encoding, struct op_event_plan *plan)
{
	const struct op_spec *spec = &evsel->spec;
	plan->counter = shared_attr(sampler, true);
	plan->counter.flags &= ~OP_PERF_DISABLED; /* it follows its leader */
	encode(&plan->counter, encoding);

	const uint64_t period_ns =
		spec->frequency_hz ? OP_SECOND_NS / spec->frequency_hz : DEFAULT_TIMER_NS;
	plan->sampling.sample_period =
		OP_MAX(period_ns, OP_SECOND_NS / sampler->features.max_rate_hz) * evsel->slowdown;
	plan->sampling.sample_type |= OP_PERF_SAMPLE_READ;
	plan->sampling.read_format |= OP_PERF_FORMAT_GROUP;
	plan->event.sampling = OP_SAMPLING_TIMER_LED;
}

/* A per-task event starts a new period in each new thread, and ends at a set-uid exec, so one
 * process too is best sampled on whole CPUs. The exception is an event that samples nearly every
 * occurrence: it leaves little over, and other processes could fill the ring with it. */
static bool watches_whole_cpu(const struct op_sampler *sampler, const struct op_evsel *evsel,
			      const struct op_encoding *encoding)
{
	if (!sampler->request.pid || evsel->rung == OP_RUNG_TIMER_LED)
		return true;
	return sampler->features.whole_cpus &&
	       (encoding->hardware || op_event_is_clock(&encoding->event) ||
		evsel->spec.frequency_hz || evsel->spec.count >= LEAST_WHOLE_CPU_COUNT);
}

/* The scheduler switches tasks at its tick. A CPU's timer with a round period stays in step with
 * that, and would give one process on a busy machine as much as a fifth too few samples. */
static uint64_t out_of_step_ns(uint64_t period_ns)
{
	if (period_ns % SHORTEST_TIMER_NS || period_ns > OP_SECOND_NS)
		return period_ns;
	return period_ns * DEFAULT_TIMER_NS / OP_MILLISECOND_NS;
}

/* An exact address is older than the registers and stack that the interrupt finds, so it could be
 * given another function's callers. It also takes over the branch records, and is never recorded
 * in a guest. */
static unsigned most_precise(const struct op_sampler *sampler, const struct op_encoding *encoding)
{
	if (!encoding->hardware || sampler->stack_depth || sampler->branch_stacks ||
	    sampler->has_guests)
		return 0;
	return op_sysfs_most_precise(sampler->kernel->root, encoding->event.pmu);
}

struct op_event_plan op_evsel_plan(const struct op_sampler *sampler, const struct op_evsel *evsel,
				   const struct op_encoding *encoding)
{
	const struct op_spec *spec = &evsel->spec;
	const bool timer_led = evsel->rung == OP_RUNG_TIMER_LED;
	struct op_event_plan plan = {
		.sampling = shared_attr(sampler, watches_whole_cpu(sampler, evsel, encoding)),
		.event = encoding->event,
		.multiple = 1,
	};
	struct op_perf_attr *attr = &plan.sampling;
	ask_for_stacks(sampler, spec, attr);
	if (sampler->features.cgroup_ids)
		attr->sample_type |= OP_PERF_SAMPLE_CGROUP;

	/* Taking turns at a counter would lose samples unseen. A pinned event fails instead. */
	if (encoding->hardware)
		attr->flags |= OP_PERF_PINNED;
	if (timer_led) {
		lead_with_timer(sampler, evsel, encoding, &plan);
		return plan;
	}

	encode(attr, encoding);
	plan.most_precise = most_precise(sampler, encoding);
	const bool times_a_target = !op_request_is_system_wide(&sampler->request) &&
				    op_event_is_clock(&encoding->event);
	if (times_a_target)
		attr->flags |= OP_PERF_EXCLUDE_IDLE;
	if (!spec->user)
		attr->flags |= OP_PERF_EXCLUDE_USER;
	if (!spec->kernel)
		attr->flags |= OP_PERF_EXCLUDE_KERNEL | OP_PERF_EXCLUDE_HV;
	if (spec->frequency_hz) {
		attr->flags |= OP_PERF_FREQ;
		attr->sample_period = OP_MAX(spec->frequency_hz / evsel->slowdown, 1);
	} else {
		plan.multiple = evsel->slowdown;
		attr->sample_period =
			(spec->count ? spec->count : DEFAULT_TIMER_NS) * plan.multiple;
	}
	if (times_a_target && !(attr->flags & (OP_PERF_INHERIT | OP_PERF_FREQ)))
		attr->sample_period = out_of_step_ns(attr->sample_period);
	/* Not otherwise: asked for its period, a software event samples every occurrence. */
	if (op_event_weight(&plan.event) == OP_WEIGHT_PERIOD)
		attr->sample_type |= OP_PERF_SAMPLE_PERIOD;
	return plan;
}

uint32_t op_sample_bytes(const struct op_sampler *sampler)
{
	uint32_t bytes = PLAIN_SAMPLE_BYTES + (sampler->features.cgroup_ids ? 8 : 0);
	if (sampler->stack_depth) /* with its length and two markers */
		bytes += 8 *
			 (3 + (sampler->features.stack_limit ? sampler->stack_depth
							     : sampler->features.max_stack_depth));
	if (sampler->registers)
		bytes += sampler->stack_size.bytes + REGISTER_BYTES;
	if (sampler->branch_stacks)
		bytes += BRANCH_STACK_BYTES;
	OP_VEC_EACH(evsel, &sampler->evsels)
		if (evsel->rung == OP_RUNG_TIMER_LED)
			return bytes + GROUP_READING_BYTES;
	return bytes;
}

/* Few events come more often than once a cycle. */
static uint64_t highest_rate_hz(const struct op_sampler *sampler, const struct op_evsel *evsel)
{
	const struct op_spec *spec = &evsel->spec;
	if (spec->frequency_hz)
		return spec->frequency_hz;
	if (evsel->rung == OP_RUNG_TIMER || !spec->count)
		return OP_SECOND_NS / (spec->count ? spec->count : DEFAULT_TIMER_NS);
	return OP_MIN(op_sampler_speed_khz(sampler) * UINT64_C(1000) / spec->count /
			      evsel->slowdown,
		      sampler->features.max_rate_hz);
}

uint64_t op_highest_rate_hz(const struct op_sampler *sampler)
{
	uint64_t rate_hz = 0;
	OP_VEC_EACH(evsel, &sampler->evsels)
		rate_hz += highest_rate_hz(sampler, evsel);
	return rate_hz;
}

uint32_t op_ring_bytes_wanted(const struct op_sampler *sampler)
{
	uint64_t wanted = op_highest_rate_hz(sampler) * op_sample_bytes(sampler);
	if (sampler->by_tables) /* a second of stacks would be most of the recorder's memory */
		wanted = OP_MAX(wanted / 8, OP_MIN(wanted, LARGEST_RING_BYTES / 2));
	wanted = OP_MIN(OP_MAX(wanted, ROOMY_RING_BYTES), LARGEST_RING_BYTES);

	const long pages = sysconf(_SC_PHYS_PAGES);
	const uint64_t memory = pages > 0 ? (uint64_t)pages * op_ring_page_bytes() : 0;
	const uint64_t affordable = memory / SHARE_OF_MEMORY / OP_MAX(sampler->online.count, 2);

	uint32_t bytes = OP_MAX(op_ring_page_bytes(), SMALLEST_RING_BYTES);
	while (bytes < wanted && 2 * (uint64_t)bytes <= affordable)
		bytes *= 2;
	return bytes;
}
