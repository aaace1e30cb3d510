/* Overflow sampling; then a counter read on a timer; then, for the default event alone, the plain
 * timer. A stream stands on one rung on every CPU, so that its CPUs can be added up. */
#include "daemon/source/rings/state.h"

#include <sched.h>

#include "daemon/source/rings/probe.h"

#define AMD_BRS_EVENT "cpu/branch-brs/"

enum {
	CYCLES_A_TAKEN_BRANCH = 8 /* roughly, in most code */
};

static struct op_error *no_branch_stacks(const struct op_stream *stream)
{
	struct op_error *err =
		op_error_new("this machine has no branch records for event %s", stream->spec.name);
	if (err != op_error_no_memory())
		err->errnum = OP_SAMPLER_NO_BRANCH_STACKS;
	return op_error_suggest(err, "they need a hardware event on a CPU with LBR or BRBE, or the "
				     "default event with BRS, and "
				     "virtual machines seldom pass them on");
}

struct op_error *op_ladder_explain(const struct op_stream *stream, enum op_fault fault,
				   uint32_t cpu)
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
		op_error_new("%s %s on CPU %u", stream->spec.name, faults[fault].symptom, cpu),
		"%s", faults[fault].remedy);
}

static struct op_error *stand_on(struct op_sampler *sampler, struct op_stream *stream,
				 enum op_rung rung)
{
	stream->rung = rung;
	stream->slowdown = 1;
	if (rung != OP_RUNG_TIMER)
		return NULL;
	const struct op_spec counter = stream->spec;
	OP_TRY(op_spec_parse(sampler->machine, "TIMER", &sampler->rules, &stream->spec));
	stream->spec.kernel = counter.kernel;
	stream->spec.user = counter.user;
	return op_stream_fit(sampler, stream);
}

static struct op_error *note_rung(struct op_sampler *sampler, const struct op_stream *stream,
				  const char *reason)
{
	if (stream->rung == OP_RUNG_TIMER)
		return op_sampler_note(sampler, "The timer was used in place of the PMU: %s.",
				       reason);
	/* A report adds a note of its own unless one begins "NAME is an estimate". */
	return op_sampler_note(sampler,
			       "%s is an estimate, read on a timer and charged to the code that "
			       "was running then: %s.",
			       stream->spec.name, reason);
}

static void close_lanes(struct op_sampler *sampler, const struct op_stream *stream)
{
	OP_EACH_STATION(station, sampler)
		op_lane_close(sampler, station, op_lane_of(sampler, station, stream));
}

/* A named event goes on without the CPUs that lack it. The default one must see them all. */
static struct op_error *settle_for_some_cpus(struct op_sampler *sampler,
					     const struct op_stream *stream,
					     const struct op_cpus *lacking)
{
	OP_LOCAL(op_buffer) list = { 0 };
	op_cpus_print(lacking, &list);
	if (stream->spec.is_default)
		return op_error_new("%s is not offered on CPU %s", stream->spec.name,
				    op_buffer_text(&list));
	return op_sampler_note(sampler,
			       "%s is not offered on CPU %s, so what ran there is missing. Use "
			       "--event=TIMER to see every CPU.",
			       stream->spec.name, op_buffer_text(&list));
}

static struct op_error *open_lanes(struct op_sampler *sampler, const struct op_stream *stream)
{
	OP_LOCAL(op_cpus) lacking = { 0 };
	OP_SCOPED(op_error) absence = NULL;
	bool any = false;
	OP_EACH_STATION(station, sampler) {
		struct op_error *err = op_lane_open(sampler, station, stream);
		if (!err) {
			any = true;
			continue;
		}
		if (err->errnum != ENOENT && err->errnum != ENODEV)
			return err;
		op_error_free(absence);
		absence = err;
		OP_TRY(op_cpus_add(&lacking, station->cpu));
	}
	if (!any)
		return OP_MOVE(absence);
	return absence ? settle_for_some_cpus(sampler, stream, &lacking) : NULL;
}

/* Opens all of the lanes or none. */
static struct op_error *try_rung(struct op_sampler *sampler, const struct op_stream *stream)
{
	const size_t listed = sampler->events.count;
	struct op_error *err = open_lanes(sampler, stream);
	if (err) {
		close_lanes(sampler, stream);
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
static bool opens_with_amd_brs(struct op_sampler *sampler, struct op_stream *stream)
{
	struct op_spec spec;
	OP_SCOPED(op_error) absent =
		op_spec_parse(sampler->machine, AMD_BRS_EVENT, &(struct op_spec_rules){ 0 }, &spec);
	if (absent || !stream->spec.is_default)
		return false;
	const uint32_t hz = stream->spec.frequency_hz ? stream->spec.frequency_hz : 1000;
	spec.count = op_spec_count_near(op_sampler_speed_khz(sampler) * UINT64_C(1000) / hz /
					CYCLES_A_TAKEN_BRANCH);
	spec.kernel = stream->spec.kernel;
	spec.user = stream->spec.user;
	const struct op_spec cycles = stream->spec;
	stream->spec = spec;
	OP_SCOPED(op_error) err = try_rung(sampler, stream);
	if (err)
		stream->spec = cycles;
	return !err;
}

/* `reason` is why the stream is already below the top rung, or NULL. */
static struct op_error *descend(struct op_sampler *sampler, struct op_stream *stream,
				const char *reason)
{
	OP_SCOPED(op_error) err = try_rung(sampler, stream);
	if (err && sampler->request->branch_stacks) {
		if (is_shortage(err->errnum) || is_denial(err->errnum) || err->errnum == EBUSY)
			return OP_MOVE(err);
		return opens_with_amd_brs(sampler, stream) ? NULL : no_branch_stacks(stream);
	}
	if (err && stream->rung == OP_RUNG_OVERFLOW && refuses_to_sample(err->errnum)) {
		op_error_free(OP_MOVE(err));
		OP_TRY(stand_on(sampler, stream, OP_RUNG_TIMER_LED));
		reason = "the kernel can count it, but has no interrupt to sample it with";
		err = try_rung(sampler, stream);
	}
	if (!err)
		return reason ? note_rung(sampler, stream, reason) : NULL;

	if (stream->rung == OP_RUNG_TIMER_LED && sampler->request->pid && is_denial(err->errnum))
		op_error_suggest(op_error_within(err,
						 "a counter that cannot interrupt, or cannot "
						 "leave out the kernel, is read for a whole CPU"),
				 "run as root, run `sysctl kernel.perf_event_paranoid=0`, or use "
				 "--event=TIMER");
	if (!stream->spec.is_default || stream->rung == OP_RUNG_TIMER || is_shortage(err->errnum))
		return OP_MOVE(err);
	OP_TRY(stand_on(sampler, stream, OP_RUNG_TIMER));
	OP_TRY(try_rung(sampler, stream));
	return note_rung(sampler, stream, err->cause);
}

struct op_error *op_ladder_open(struct op_sampler *sampler, struct op_stream *stream)
{
	if (stream->rung == OP_RUNG_TIMER && sampler->request->branch_stacks)
		return no_branch_stacks(stream);
	return descend(sampler, stream, NULL);
}

struct op_error *op_ladder_reopen(struct op_sampler *sampler, struct op_stream *stream)
{
	close_lanes(sampler, stream);
	return descend(sampler, stream, NULL);
}

static enum op_rung rung_that_mends(const struct op_stream *stream, enum op_fault fault)
{
	if (fault == OP_FAULT_SILENT && stream->rung == OP_RUNG_OVERFLOW)
		return OP_RUNG_TIMER_LED;
	return stream->spec.is_default ? OP_RUNG_TIMER : stream->rung;
}

bool op_ladder_can_mend(const struct op_sampler *sampler, const struct op_stream *stream,
			enum op_fault fault)
{
	return !sampler->request->branch_stacks && rung_that_mends(stream, fault) != stream->rung;
}

struct op_error *op_ladder_mend(struct op_sampler *sampler, struct op_stream *stream,
				enum op_fault fault, uint32_t cpu)
{
	OP_SCOPED(op_error) why = op_ladder_explain(stream, fault, cpu);
	close_lanes(sampler, stream);
	OP_TRY(stand_on(sampler, stream, rung_that_mends(stream, fault)));
	return descend(sampler, stream, why->cause);
}

static bool needs_counter(const struct op_sampler *sampler, const struct op_stream *stream,
			  uint32_t cpu)
{
	struct op_encoding encoding;
	OP_SCOPED(op_error) err = op_spec_resolve(sampler->machine, &stream->spec, cpu, &encoding);
	return !err && encoding.available && encoding.hardware;
}

/* Boards without cpufreq, and most Arm guests, do not tell their speed. */
static void measure_speed(struct op_sampler *sampler, uint32_t cpu)
{
	sampler->measured_khz = op_probe_speed_khz(sampler->kernel, sampler->machine, cpu);
	OP_VEC_EACH(stream, &sampler->streams)
		if (sampler->measured_khz && stream->spec.is_default && stream->spec.count)
			stream->spec.count =
				op_spec_cycles_count(sampler->measured_khz, &sampler->rules);
}

/* tend.c would notice within a second, but a short run would by then be over. */
struct op_error *op_ladder_try_hardware(struct op_sampler *sampler)
{
	const int here = sched_getcpu();
	const uint32_t cpu = here > 0 && op_cpus_contain(&sampler->online, (uint32_t)here)
				     ? (uint32_t)here
				     : sampler->online.items[0];
	bool wanted = false;
	OP_VEC_EACH(stream, &sampler->streams)
		wanted |= needs_counter(sampler, stream, cpu);
	if (!wanted)
		return NULL;
	const enum op_probe_result verdict =
		op_probe_cycles(sampler->kernel, sampler->machine, cpu);
	if (!sampler->machine->speed_khz && verdict != OP_PROBE_DEAD)
		measure_speed(sampler, cpu);
	if (verdict != OP_PROBE_SILENT && verdict != OP_PROBE_DEAD)
		return NULL;

	const enum op_fault fault = verdict == OP_PROBE_DEAD ? OP_FAULT_DEAD : OP_FAULT_SILENT;
	OP_VEC_EACH(stream, &sampler->streams) {
		if (!needs_counter(sampler, stream, cpu))
			continue;
		if (sampler->request->branch_stacks)
			return no_branch_stacks(stream);
		OP_SCOPED(op_error) why = op_ladder_explain(stream, fault, cpu);
		if (!op_ladder_can_mend(sampler, stream, fault))
			return OP_MOVE(why);
		OP_TRY(stand_on(sampler, stream, rung_that_mends(stream, fault)));
		OP_TRY(note_rung(sampler, stream, why->cause));
	}
	return NULL;
}
