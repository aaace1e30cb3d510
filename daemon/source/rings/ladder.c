/* The ladder of ways to sample an event: by counter overflow; else by a counter that is read on a
 * timer; else, for the default event alone, by the plain timer. An evsel uses the same rung on
 * every CPU, so that their samples can be added up. */
#include "daemon/source/rings/state.h"

#include <sched.h>

#include "daemon/source/rings/probe.h"

#define AMD_BRS_EVENT "cpu/branch-brs/"

enum {
	CYCLES_A_TAKEN_BRANCH = 8 /* roughly, in most code */
};

static struct op_error *no_branch_stacks(const struct op_evsel *evsel)
{
	struct op_error *err =
		op_error_new("this machine has no branch records for event %s", evsel->spec.name);
	if (err != op_error_no_memory())
		err->errnum = OP_SAMPLER_NO_BRANCH_STACKS;
	return op_error_suggest(err, "they need a hardware event on a CPU with LBR or BRBE, or the "
				     "default event with BRS, and "
				     "virtual machines seldom pass them on");
}

struct op_error *op_ladder_explain(const struct op_evsel *evsel, enum op_fault fault, uint32_t cpu)
{
	static const struct {
		const char *symptom;
		const char *remedy;
	} faults[] = {
		[OP_FAULT_SILENT] = { "counts but never interrupts",
				      "check the PMU's interrupts in the device tree" },
		[OP_FAULT_DEAD] = { "opens but does not count", "the firmware may have locked the "
								"counters; use --event=TIMER" },
		[OP_FAULT_NO_COUNTER] = { "finds no free counter",
					  "ask for fewer events, stop other profilers, or free the "
					  "watchdog's counter with `sysctl "
					  "kernel.nmi_watchdog=0`" },
		[OP_FAULT_ABSENT] = { "cannot be sampled", "use --event=TIMER to see every CPU" },
	};
	return op_error_suggest(
		op_error_new("%s %s on CPU %u", evsel->spec.name, faults[fault].symptom, cpu), "%s",
		faults[fault].remedy);
}

static struct op_error *set_rung(struct op_sampler *sampler, struct op_evsel *evsel,
				 enum op_rung rung)
{
	evsel->rung = rung;
	evsel->slowdown = 1;
	if (rung != OP_RUNG_TIMER)
		return NULL;
	const struct op_spec counter = evsel->spec;
	OP_TRY(op_spec_parse(sampler->machine, "TIMER", &sampler->rules, &evsel->spec));
	evsel->spec.kernel = counter.kernel;
	evsel->spec.user = counter.user;
	return op_evsel_fit(sampler, evsel);
}

static struct op_error *note_rung(struct op_sampler *sampler, const struct op_evsel *evsel,
				  const char *reason)
{
	if (evsel->rung == OP_RUNG_TIMER)
		return op_sampler_note(sampler, "The timer was used in place of the PMU: %s.",
				       reason);
	/* A report adds a note of its own unless one begins "NAME is an estimate". */
	return op_sampler_note(sampler,
			       "%s is an estimate, read on a timer and charged to the code that "
			       "was running then: %s.",
			       evsel->spec.name, reason);
}

static void close_everywhere(struct op_sampler *sampler, const struct op_evsel *evsel)
{
	OP_EACH_CPU(cpu, sampler)
		op_cpu_event_close(sampler, cpu, op_cpu_event_of(sampler, cpu, evsel));
}

/* A named event goes on without the CPUs that lack it. The default one must see them all. */
static struct op_error *settle_for_some_cpus(struct op_sampler *sampler,
					     const struct op_evsel *evsel,
					     const struct op_cpus *lacking)
{
	OP_LOCAL(op_buffer) list = { 0 };
	op_cpus_print(lacking, &list);
	if (evsel->spec.is_default)
		return op_error_new("%s is not offered on CPU %s", evsel->spec.name,
				    op_buffer_text(&list));
	return op_sampler_note(sampler,
			       "%s is not offered on CPU %s, so what ran there is missing. Use "
			       "--event=TIMER to see every CPU.",
			       evsel->spec.name, op_buffer_text(&list));
}

static struct op_error *open_everywhere(struct op_sampler *sampler, const struct op_evsel *evsel)
{
	OP_LOCAL(op_cpus) lacking = { 0 };
	OP_SCOPED(op_error) absence = NULL;
	bool any = false;
	OP_EACH_CPU(cpu, sampler) {
		struct op_error *err = op_cpu_event_open(sampler, cpu, evsel);
		if (!err) {
			any = true;
			continue;
		}
		if (err->errnum != ENOENT && err->errnum != ENODEV)
			return err;
		op_error_free(absence);
		absence = err;
		OP_TRY(op_cpus_add(&lacking, cpu->number));
	}
	if (!any)
		return OP_MOVE(absence);
	return absence ? settle_for_some_cpus(sampler, evsel, &lacking) : NULL;
}

/* Opens the evsel on its present rung. After an error it is open on no CPU. */
static struct op_error *try_rung(struct op_sampler *sampler, const struct op_evsel *evsel)
{
	const size_t listed = sampler->events.count;
	struct op_error *err = open_everywhere(sampler, evsel);
	if (err) {
		close_everywhere(sampler, evsel);
		sampler->events.count = listed;
	}
	return err;
}

static bool is_shortage(int errnum)
{
	return errnum == EMFILE || errnum == ENFILE || errnum == ENOMEM || errnum == ESRCH;
}

static bool is_denial(int errnum)
{
	return errnum == EACCES || errnum == EPERM;
}

/* Old SuperH kernels say EINVAL. */
static bool refuses_to_sample(int errnum)
{
	return errnum == EOPNOTSUPP || errnum == EINVAL;
}

/* AMD's Zen 3 records branches only for its count of taken branches, and only at a fixed period. */
static bool opens_with_amd_brs(struct op_sampler *sampler, struct op_evsel *evsel)
{
	struct op_spec spec;
	OP_SCOPED(op_error) absent =
		op_spec_parse(sampler->machine, AMD_BRS_EVENT, &(struct op_spec_rules){ 0 }, &spec);
	if (absent || !evsel->spec.is_default)
		return false;
	const uint32_t hz = evsel->spec.frequency_hz ? evsel->spec.frequency_hz : 1000;
	spec.count = op_spec_count_near(op_sampler_speed_khz(sampler) * UINT64_C(1000) / hz /
					CYCLES_A_TAKEN_BRANCH);
	spec.kernel = evsel->spec.kernel;
	spec.user = evsel->spec.user;
	const struct op_spec cycles = evsel->spec;
	evsel->spec = spec;
	OP_SCOPED(op_error) err = try_rung(sampler, evsel);
	if (err)
		evsel->spec = cycles;
	return !err;
}

/* `reason` is why the evsel is already below the top rung, or NULL. */
static struct op_error *descend(struct op_sampler *sampler, struct op_evsel *evsel,
				const char *reason)
{
	OP_SCOPED(op_error) err = try_rung(sampler, evsel);
	if (err && sampler->branch_stacks) {
		if (is_shortage(err->errnum) || is_denial(err->errnum) || err->errnum == EBUSY)
			return OP_MOVE(err);
		return opens_with_amd_brs(sampler, evsel) ? NULL : no_branch_stacks(evsel);
	}
	if (err && evsel->rung == OP_RUNG_OVERFLOW && refuses_to_sample(err->errnum)) {
		op_error_free(OP_MOVE(err));
		OP_TRY(set_rung(sampler, evsel, OP_RUNG_TIMER_LED));
		reason = "the kernel can count it, but has no interrupt to sample it with";
		err = try_rung(sampler, evsel);
	}
	if (!err)
		return reason ? note_rung(sampler, evsel, reason) : NULL;

	if (evsel->rung == OP_RUNG_TIMER_LED && sampler->request.pid && is_denial(err->errnum))
		op_error_suggest(op_error_within(err,
						 "a counter that cannot interrupt, or cannot "
						 "leave out the kernel, is read for a whole CPU"),
				 "run as root, run `sysctl kernel.perf_event_paranoid=0`, or use "
				 "--event=TIMER");
	if (!evsel->spec.is_default || evsel->rung == OP_RUNG_TIMER || is_shortage(err->errnum))
		return OP_MOVE(err);
	OP_TRY(set_rung(sampler, evsel, OP_RUNG_TIMER));
	OP_TRY(try_rung(sampler, evsel));
	return note_rung(sampler, evsel, err->cause);
}

struct op_error *op_ladder_open(struct op_sampler *sampler, struct op_evsel *evsel)
{
	if (evsel->rung == OP_RUNG_TIMER && sampler->branch_stacks)
		return no_branch_stacks(evsel);
	close_everywhere(sampler, evsel);
	return descend(sampler, evsel, NULL);
}

static enum op_rung rung_that_mends(const struct op_evsel *evsel, enum op_fault fault)
{
	if (fault == OP_FAULT_SILENT && evsel->rung == OP_RUNG_OVERFLOW)
		return OP_RUNG_TIMER_LED;
	return evsel->spec.is_default ? OP_RUNG_TIMER : evsel->rung;
}

bool op_ladder_can_mend(const struct op_sampler *sampler, const struct op_evsel *evsel,
			enum op_fault fault)
{
	return !sampler->branch_stacks && rung_that_mends(evsel, fault) != evsel->rung;
}

struct op_error *op_ladder_mend(struct op_sampler *sampler, struct op_evsel *evsel,
				enum op_fault fault, uint32_t cpu)
{
	OP_SCOPED(op_error) why = op_ladder_explain(evsel, fault, cpu);
	close_everywhere(sampler, evsel);
	OP_TRY(set_rung(sampler, evsel, rung_that_mends(evsel, fault)));
	return descend(sampler, evsel, why->cause);
}

static bool needs_counter(const struct op_sampler *sampler, const struct op_evsel *evsel,
			  uint32_t cpu)
{
	struct op_encoding encoding;
	OP_SCOPED(op_error) err = op_spec_resolve(sampler->machine, &evsel->spec, cpu, &encoding);
	return !err && encoding.available && encoding.hardware;
}

/* Boards without cpufreq, and most Arm guests, do not tell their speed. */
static void measure_speed(struct op_sampler *sampler, uint32_t cpu)
{
	sampler->measured_khz = op_probe_speed_khz(sampler->kernel, sampler->machine, cpu);
	OP_VEC_EACH(evsel, &sampler->evsels)
		if (sampler->measured_khz && evsel->spec.is_default && evsel->spec.count)
			evsel->spec.count =
				op_spec_cycles_count(sampler->measured_khz, &sampler->rules);
}

/* monitor.c would notice within a second, but a short run would by then be over. */
struct op_error *op_ladder_try_hardware(struct op_sampler *sampler)
{
	const int here = sched_getcpu();
	const uint32_t cpu = here > 0 && op_cpus_contain(&sampler->online, (uint32_t)here)
				     ? (uint32_t)here
				     : sampler->online.items[0];
	bool wanted = false;
	OP_VEC_EACH(evsel, &sampler->evsels)
		wanted |= needs_counter(sampler, evsel, cpu);
	if (!wanted)
		return NULL;
	const enum op_probe_result result = op_probe_cycles(sampler->kernel, sampler->machine, cpu);
	if (!sampler->machine->speed_khz && result != OP_PROBE_DEAD)
		measure_speed(sampler, cpu);
	if (result != OP_PROBE_SILENT && result != OP_PROBE_DEAD)
		return NULL;

	const enum op_fault fault = result == OP_PROBE_DEAD ? OP_FAULT_DEAD : OP_FAULT_SILENT;
	OP_VEC_EACH(evsel, &sampler->evsels) {
		if (!needs_counter(sampler, evsel, cpu))
			continue;
		if (sampler->branch_stacks)
			return no_branch_stacks(evsel);
		OP_SCOPED(op_error) why = op_ladder_explain(evsel, fault, cpu);
		if (!op_ladder_can_mend(sampler, evsel, fault))
			return OP_MOVE(why);
		OP_TRY(set_rung(sampler, evsel, rung_that_mends(evsel, fault)));
		OP_TRY(note_rung(sampler, evsel, why->cause));
	}
	return NULL;
}
