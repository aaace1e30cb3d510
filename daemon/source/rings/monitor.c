/* Notices what the kernel does not announce: CPUs that come and go, counters that fall silent, and
 * targets that end. A CPU that delivers samples is left alone, since reading its events from
 * another CPU would interrupt it. */
#include "daemon/source/rings/state.h"

#include "libop/base/clock.h"

/* Some clocks move only at the tick. */
#define CLOCK_MOVES_WITHIN_NS (50 * OP_MILLISECOND_NS)
#define CYCLES_COUNT_WITHIN_NS (200 * OP_MILLISECOND_NS)
/* The time suspended is the difference of two clocks, which are not read at the same moment. */
#define LEAST_SUSPEND_NS (100 * OP_MILLISECOND_NS)

enum {
	MOST_REOPENINGS = 3, /* of a counter that has stopped, with no sample between them */
	/* Whole periods counted without a sample. A lane that has worked gets more doubt. */
	OVERDUE_PERIODS = 16,
	OVERDUE_PERIODS_ONCE_HEARD = 1000,
	NOMINAL_PERIOD = 100000, /* with a frequency, the real one starts far smaller */
};

/* Every event of a ring is woken with it, so any one will do until its thread ends. */
static void pass_over_ended_threads(struct op_station *station)
{
	for (; station->polled < station->tracking.channels.count; station->polled++) {
		struct pollfd fd = { .fd = station->tracking.channels.items[station->polled].fd };
		if (poll(&fd, 1, 0) <= 0 || !(fd.revents & (POLLHUP | POLLERR)))
			return;
	}
}

/* Faults. */

static bool any_lane_works(const struct op_sampler *sampler)
{
	OP_EACH_STATION(station, sampler)
		for (size_t i = 0; i < sampler->streams.count; i++)
			if (station->lanes[i].channels.count && !station->lanes[i].pulse.given_up)
				return true;
	return false;
}

/* Stops the stream's lanes, and takes in all that they have written. */
static struct op_error *quiesce(struct op_sampler *sampler, struct op_stream *stream,
				struct op_order *order)
{
	OP_EACH_STATION(station, sampler)
		op_lane_disable(sampler, op_lane_of(sampler, station, stream));
	OP_TRY(op_unsampled_measure(sampler));
	OP_TRY(op_sampler_drain(sampler, order));
	OP_EACH_STATION(station, sampler)
		OP_TRY(op_station_settle_losses(sampler, station, order));
	return op_unsampled_settle(sampler);
}

/* Starts the stream's new lanes, unless opening them gave an error, which this takes over. */
static struct op_error *resume(struct op_sampler *sampler, struct op_stream *stream,
			       struct op_error *err)
{
	if (err && err->errnum == ESRCH) { /* the target has ended meanwhile */
		op_error_free(err);
		return NULL;
	}
	OP_TRY(err);
	if (sampler->running)
		OP_EACH_STATION(station, sampler)
			OP_TRY(op_lane_enable(sampler, op_lane_of(sampler, station, stream)));
	return NULL;
}

static struct op_error *step_down(struct op_sampler *sampler, struct op_stream *stream,
				  enum op_fault fault, uint32_t cpu, struct op_order *order)
{
	OP_TRY(quiesce(sampler, stream, order));
	OP_TRY(resume(sampler, stream, op_ladder_mend(sampler, stream, fault, cpu)));
	return op_unsampled_begin(sampler); /* it may now count in another unit */
}

static struct op_error *reopen_stream(struct op_sampler *sampler, struct op_stream *stream,
				      struct op_order *order)
{
	OP_TRY(quiesce(sampler, stream, order));
	return resume(sampler, stream, op_ladder_reopen(sampler, stream));
}

/* Older Arm kernels do not restore the PMU when a core wakes from deep idle or a suspend. Its
 * counters then stand still until they are programmed again. */
static struct op_error *reopen_counters(struct op_sampler *sampler, struct op_station *station,
					struct op_order *order)
{
	OP_VEC_EACH(stream, &sampler->streams) {
		struct op_lane *lane = op_lane_of(sampler, station, stream);
		if (!lane->hardware || lane->pulse.given_up)
			continue;
		const uint32_t reopenings = lane->pulse.reopenings;
		op_lane_disable(sampler, lane);
		OP_TRY(op_sampler_drain(sampler, order));
		op_lane_close(sampler, station, lane);
		struct op_error *err = op_lane_open(sampler, station, stream);
		if (err && err->errnum != ESRCH && err->errnum != ENODEV)
			return err;
		op_error_free(err); /* the target has ended, or the CPU has gone offline */
		lane->pulse.reopenings = reopenings + 1;
		if (sampler->running)
			OP_TRY(op_lane_enable(sampler, lane));
	}
	return NULL;
}

static struct op_error *handle_fault(struct op_sampler *sampler, struct op_station *station,
				     struct op_stream *stream, enum op_fault fault,
				     struct op_order *order)
{
	struct op_lane *lane = op_lane_of(sampler, station, stream);
	OP_TRY(op_queue_gap(order, lane->channels.count ? lane->event : OP_NONE, false));
	const bool has_worked =
		lane->pulse.ever_heard || lane->pulse.moved.value || lane->pulse.reopenings;
	if (fault == OP_FAULT_DEAD && has_worked && lane->pulse.reopenings < MOST_REOPENINGS)
		return reopen_counters(sampler, station, order);
	if (op_ladder_can_mend(sampler, stream, fault))
		return step_down(sampler, stream, fault, station->cpu, order);

	lane->pulse.given_up = true;
	OP_SCOPED(op_error) why = op_ladder_explain(stream, fault, station->cpu);
	if (!any_lane_works(sampler))
		return OP_MOVE(why);
	return op_sampler_note(sampler, "%s, so its samples from there are missing: %s.",
			       why->cause, why->remedy ? why->remedy : "see `opcontrol --doctor`");
}

/* Silence alone proves nothing, since the CPU may be idle or the event rare. Silence while the
 * counter passes its period again and again does. */
static bool sample_is_overdue(const struct op_sampler *sampler, const struct op_stream *stream,
			      const struct op_lane *lane, uint64_t total)
{
	const struct op_pulse *pulse = &lane->pulse;
	if (stream->rung != OP_RUNG_OVERFLOW || (stream->spec.frequency_hz && pulse->ever_heard))
		return false;
	const uint64_t period = stream->spec.count ? lane->layout.period : NOMINAL_PERIOD;
	/* Each of a target's threads counts towards a period of its own. */
	return total > pulse->silent_from &&
	       (total - pulse->silent_from) / period >=
		       (lane->whole_cpu ? 0 : sampler->thread_set.births) +
			       (pulse->ever_heard ? OVERDUE_PERIODS_ONCE_HEARD : OVERDUE_PERIODS);
}

/* Even an idle CPU spends cycles on our reading, and a thread cannot run without them. It can stay
 * in the kernel for long, though not for all its life. */
static bool must_have_counted(const struct op_sampler *sampler, const struct op_stream *stream,
			      const struct op_lane *lane, const struct op_perf_reading *reading)
{
	return op_stream_counts_all_cycles(stream, &sampler->events.items[lane->event]) &&
	       (stream->spec.kernel || lane->timer_led || (!lane->whole_cpu && !reading->value));
}

/* Whether the counter has run for a while with no increase. */
static bool stands_still(struct op_pulse *pulse, const struct op_perf_reading *reading)
{
	if (!pulse->moved_known || reading->value != pulse->moved.value) {
		pulse->moved_known = true;
		pulse->moved = *reading;
	}
	return reading->running_ns - pulse->moved.running_ns >= CYCLES_COUNT_WITHIN_NS;
}

/* A rare event cannot be told from a counter that has stopped. Starting it again programs the PMU
 * afresh, and keeps its count. */
static void restart_counter(struct op_sampler *sampler, struct op_lane *lane)
{
	op_lane_disable(sampler, lane);
	op_error_free(op_lane_enable(sampler, lane));
	lane->pulse.moved_known = false;
}

static bool find_fault(struct op_sampler *sampler, const struct op_stream *stream,
		       struct op_lane *lane, enum op_fault *fault)
{
	struct op_pulse *pulse = &lane->pulse;
	const bool heard =
		pulse->heard && (!lane->timer_led || lane->meter.total != pulse->metered);
	if (heard) {
		*pulse = (struct op_pulse){ .ever_heard = true, .metered = lane->meter.total };
		return false;
	}
	struct op_perf_reading reading;
	if (!op_lane_read(sampler, lane, &reading)) {
		*fault = OP_FAULT_NO_COUNTER;
		return true;
	}
	if (stands_still(pulse, &reading)) {
		*fault = OP_FAULT_DEAD;
		if (must_have_counted(sampler, stream, lane, &reading))
			return true;
		if (reading.value && !lane->timer_led)
			restart_counter(sampler, lane);
	}
	if (!pulse->total_known) {
		pulse->total_known = true;
		pulse->silent_from = reading.value;
	}
	/* The sample may have come since the ring was read, so look once more. */
	const bool suspected = pulse->suspected;
	pulse->suspected = sample_is_overdue(sampler, stream, lane, reading.value);
	*fault = OP_FAULT_SILENT;
	return suspected && pulse->suspected;
}

static struct op_error *check_counters(struct op_sampler *sampler, struct op_station *station,
				       struct op_order *order)
{
	OP_VEC_EACH(stream, &sampler->streams) {
		struct op_lane *lane = op_lane_of(sampler, station, stream);
		enum op_fault fault;
		if (lane->hardware && !lane->pulse.given_up &&
		    find_fault(sampler, stream, lane, &fault))
			OP_TRY(handle_fault(sampler, station, stream, fault, order));
	}
	return NULL;
}

/* Hotplug. A CPU that goes offline loses its own events for good; a task's survive. */

static const struct op_lane *whole_cpu_lane(const struct op_sampler *sampler,
					    const struct op_station *station)
{
	if (station->tracking.whole_cpu)
		return &station->tracking;
	for (size_t i = 0; i < sampler->streams.count; i++)
		if (station->lanes[i].whole_cpu)
			return &station->lanes[i];
	return NULL;
}

/* Whether it went offline and came back between two looks. */
static bool clock_stands_still(const struct op_sampler *sampler, struct op_station *station,
			       const struct op_lane *lane)
{
	const uint64_t now_ns = op_clock_ns(CLOCK_MONOTONIC);
	if (station->heard) {
		station->heard = false;
		station->running_read_at_ns = 0;
		return false;
	}
	const bool comparable = station->running_read_at_ns;
	if (comparable && now_ns - station->running_read_at_ns < CLOCK_MOVES_WITHIN_NS)
		return false;
	struct op_perf_reading reading;
	if (!op_lane_read(sampler, lane, &reading))
		return !lane->hardware; /* one that lacks a counter is another fault */
	const bool still = comparable && reading.running_ns == station->running_ns;
	station->running_ns = reading.running_ns;
	station->running_read_at_ns = now_ns;
	return still;
}

static bool is_lost(const struct op_sampler *sampler, struct op_station *station)
{
	const struct op_lane *lane = whole_cpu_lane(sampler, station);
	return lane && (!op_cpus_contain(&sampler->online, station->cpu) ||
			(sampler->running && clock_stands_still(sampler, station, lane)));
}

static struct op_error *close_lost_stations(struct op_sampler *sampler, struct op_order *order)
{
	for (struct op_station *next = sampler->stations; next;) {
		struct op_station *station = next;
		next = station->next;
		if (!is_lost(sampler, station))
			continue;
		OP_TRY(op_sampler_drain(sampler, order));
		OP_TRY(op_station_settle_losses(sampler, station, order));
		op_station_close(sampler, station);
	}
	return NULL;
}

static struct op_error *open_late_station(struct op_sampler *sampler, uint32_t cpu,
					  struct op_station **out)
{
	for (;;) {
		struct op_error *err = op_station_open(sampler, cpu, out);
		if (!err || err->errnum != ENOBUFS || sampler->ring_bytes <= op_ring_page_bytes())
			return err;
		op_error_free(err);
		sampler->ring_bytes /= 2;
	}
}

static struct op_error *welcome_cpu(struct op_sampler *sampler, uint32_t cpu,
				    struct op_order *order)
{
	struct op_station *station = NULL;
	OP_SCOPED(op_error) err = open_late_station(sampler, cpu, &station);
	if (err && err->errnum != ESRCH)
		return op_sampler_note(sampler, "CPU %u came online, but is not sampled: %s.", cpu,
				       err->cause);
	if (!station)
		return NULL;

	/* While offline it may have hidden its kind. */
	struct op_machine *machine;
	OP_TRY(op_machine_detect(sampler->kernel->root, &machine));
	op_machine_free(sampler->machine);
	sampler->machine = machine;

	OP_VEC_EACH(stream, &sampler->streams) {
		OP_SCOPED(op_error) refusal = op_lane_open(sampler, station, stream);
		if (refusal && refusal->errnum != ESRCH)
			OP_TRY(handle_fault(sampler, station, stream, OP_FAULT_ABSENT, order));
	}
	if (!sampler->running)
		return NULL;
	OP_TRY(op_station_enable(sampler, station));
	sampler->forks_missed = sampler->request->pid;
	return op_queue_gap(order, OP_NONE, true); /* it has been running unseen */
}

static struct op_error *follow_hotplug(struct op_sampler *sampler, struct op_order *order)
{
	OP_TRY(op_cpus_online(sampler->kernel->root, &sampler->online));
	OP_TRY(close_lost_stations(sampler, order));
	const struct op_station *before = NULL;
	OP_VEC_EACH(cpu, &sampler->online) {
		const struct op_station *station = before ? before->next : sampler->stations;
		for (; station && station->cpu < *cpu; station = station->next)
			before = station;
		if (!station || station->cpu != *cpu)
			OP_TRY(welcome_cpu(sampler, *cpu, order));
	}
	return NULL;
}

static struct op_error *follow_suspend(struct op_sampler *sampler, struct op_order *order)
{
	const uint64_t before_ns = sampler->suspended_ns;
	sampler->suspended_ns = sampler->kernel->suspended_ns();
	if (sampler->suspended_ns < before_ns + LEAST_SUSPEND_NS)
		return NULL;
	OP_EACH_STATION(station, sampler)
		OP_TRY(reopen_counters(sampler, station, order));
	return NULL;
}

static bool is_precise(const struct op_sampler *sampler, const struct op_stream *stream)
{
	OP_EACH_STATION(station, sampler)
		if (op_lane_of(sampler, station, stream)->precise)
			return true;
	return false;
}

/* Reopens a stream that is being throttled, or whose precision would hide a new guest. */
static struct op_error *adapt_stream(struct op_sampler *sampler, struct op_stream *stream,
				     struct op_order *order)
{
	bool changed;
	OP_TRY(op_rate_review(sampler, stream, &changed));
	if (is_precise(sampler, stream) && op_features_has_guests(sampler->kernel))
		changed = sampler->has_guests = true;
	return changed ? reopen_stream(sampler, stream, order) : NULL;
}

static struct op_error *look_over(struct op_sampler *sampler, struct op_order *order)
{
	/* Polling uses up a ring's wake-up, so it comes before the drain. */
	if (sampler->request->pid)
		OP_EACH_STATION(station, sampler)
			pass_over_ended_threads(station);
	sampler->may_scan = true;
	if (sampler->accounting.open) { /* which needs to know the newest processes */
		OP_TRY(op_sampler_drain(sampler, order));
		OP_TRY(op_unsampled_measure(sampler));
	}
	OP_TRY(op_sampler_drain(sampler, order));
	op_thread_set_forget_ended(&sampler->thread_set);
	op_descendants_prune(&sampler->descendants, sampler->kernel->root);

	OP_TRY(follow_hotplug(sampler, order));
	OP_TRY(follow_suspend(sampler, order));
	if (sampler->running)
		OP_VEC_EACH(stream, &sampler->streams)
			OP_TRY(adapt_stream(sampler, stream, order));
	OP_EACH_STATION(station, sampler) {
		if (sampler->running)
			OP_TRY(check_counters(sampler, station, order));
		else if (station->maybe_lost)
			OP_TRY(op_station_settle_losses(sampler, station, order));
	}
	return op_unsampled_settle(sampler);
}

struct op_error *op_sampler_monitor(struct op_sampler *sampler, struct op_order *order)
{
	OP_SCOPED(op_error) err = look_over(sampler, order);
	OP_TRY(op_sampler_list_poll_set(sampler));
	return OP_MOVE(err);
}
