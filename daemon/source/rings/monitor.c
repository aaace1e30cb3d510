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
	/* Whole periods counted without a sample. A counter that has worked is given longer. */
	OVERDUE_PERIODS = 16,
	OVERDUE_PERIODS_ONCE_ACTIVE = 1000,
	NOMINAL_PERIOD = 100000, /* with a frequency, the real one starts far smaller */
};

/* A ring wakes every descriptor that writes to it, so one is polled until its thread ends. */
static void skip_ended_threads(struct op_cpu *cpu)
{
	for (; cpu->polled < cpu->tracking.fds.count; cpu->polled++) {
		struct pollfd fd = { .fd = cpu->tracking.fds.items[cpu->polled].fd };
		if (poll(&fd, 1, 0) <= 0 || !(fd.revents & (POLLHUP | POLLERR)))
			return;
	}
}

/* Faults. */

static bool any_event_works(const struct op_sampler *sampler)
{
	OP_EACH_CPU(cpu, sampler)
		for (size_t i = 0; i < sampler->evsels.count; i++)
			if (cpu->events[i].fds.count && !cpu->events[i].liveness.given_up)
				return true;
	return false;
}

/* Stops the evsel on every CPU, and queues all that it has written. */
static struct op_error *quiesce(struct op_sampler *sampler, struct op_evsel *evsel)
{
	OP_EACH_CPU(cpu, sampler)
		op_cpu_event_disable(sampler, op_cpu_event_of(sampler, cpu, evsel));
	OP_TRY(op_unsampled_measure(sampler));
	OP_TRY(op_sampler_drain(sampler, sampler->order));
	OP_EACH_CPU(cpu, sampler)
		OP_TRY(op_cpu_queue_losses(sampler, cpu));
	return op_unsampled_report(sampler);
}

/* Starts an evsel that was opened again, unless that gave an error, which this takes over. */
static struct op_error *resume(struct op_sampler *sampler, struct op_evsel *evsel,
			       struct op_error *err)
{
	if (err && err->errnum == ESRCH) { /* the target has ended meanwhile */
		op_error_free(err);
		return NULL;
	}
	OP_TRY(err);
	if (sampler->running)
		OP_EACH_CPU(cpu, sampler)
			OP_TRY(op_cpu_event_enable(sampler, op_cpu_event_of(sampler, cpu, evsel)));
	return NULL;
}

/* Older Arm kernels do not restore the PMU when a core wakes from deep idle or a suspend. Its
 * counters then stand still until they are programmed again. */
static struct op_error *reopen_counters(struct op_sampler *sampler, struct op_cpu *cpu)
{
	OP_VEC_EACH(evsel, &sampler->evsels) {
		struct op_cpu_event *cpu_event = op_cpu_event_of(sampler, cpu, evsel);
		if (!cpu_event->hardware || cpu_event->liveness.given_up)
			continue;
		const uint32_t reopenings = cpu_event->liveness.reopenings;
		op_cpu_event_disable(sampler, cpu_event);
		OP_TRY(op_sampler_drain(sampler, sampler->order));
		op_cpu_event_close(sampler, cpu, cpu_event);
		struct op_error *err = op_cpu_event_open(sampler, cpu, evsel);
		if (err && err->errnum != ESRCH && err->errnum != ENODEV)
			return err;
		op_error_free(err); /* the target has ended, or the CPU has gone offline */
		cpu_event->liveness.reopenings = reopenings + 1;
		if (sampler->running)
			OP_TRY(op_cpu_event_enable(sampler, cpu_event));
	}
	return NULL;
}

static struct op_error *handle_fault(struct op_sampler *sampler, struct op_cpu *cpu,
				     struct op_evsel *evsel, enum op_fault fault)
{
	struct op_cpu_event *cpu_event = op_cpu_event_of(sampler, cpu, evsel);
	OP_TRY(op_queue_gap(sampler, cpu_event->fds.count ? cpu_event->event : OP_NONE, false));
	const bool has_worked = cpu_event->liveness.ever_active ||
				cpu_event->liveness.moved.value || cpu_event->liveness.reopenings;
	if (fault == OP_FAULT_DEAD && has_worked &&
	    cpu_event->liveness.reopenings < MOST_REOPENINGS)
		return reopen_counters(sampler, cpu);
	if (op_ladder_can_mend(sampler, evsel, fault)) {
		OP_TRY(quiesce(sampler, evsel));
		OP_TRY(resume(sampler, evsel, op_ladder_mend(sampler, evsel, fault, cpu->number)));
		return op_unsampled_begin(sampler); /* it may now count in another unit */
	}

	cpu_event->liveness.given_up = true;
	OP_SCOPED(op_error) why = op_ladder_explain(evsel, fault, cpu->number);
	if (!any_event_works(sampler))
		return OP_MOVE(why);
	return op_sampler_note(sampler, "%s, so its samples from there are missing: %s.",
			       why->cause, why->remedy ? why->remedy : "see `opcontrol --doctor`");
}

/* Silence alone proves nothing, since the CPU may be idle or the event rare. Silence while the
 * counter passes its period again and again does. */
static bool sample_is_overdue(const struct op_sampler *sampler, const struct op_evsel *evsel,
			      const struct op_cpu_event *cpu_event, uint64_t total)
{
	const struct op_liveness *liveness = &cpu_event->liveness;
	if (evsel->rung != OP_RUNG_OVERFLOW || (evsel->spec.frequency_hz && liveness->ever_active))
		return false;
	const uint64_t period = evsel->spec.count ? cpu_event->layout.period : NOMINAL_PERIOD;
	/* Each of a target's threads counts towards a period of its own. */
	return total > liveness->silent_from &&
	       (total - liveness->silent_from) / period >=
		       (cpu_event->whole_cpu ? 0 : sampler->thread_set.total_added) +
			       (liveness->ever_active ? OVERDUE_PERIODS_ONCE_ACTIVE
						      : OVERDUE_PERIODS);
}

/* Whether a counter that has not moved must be broken. That is known only of cycles: even an idle
 * CPU spends some on our reading. A count of user cycles alone may stand still while a thread is in
 * the kernel, but cannot be 0 for all of its life. */
static bool must_have_counted(const struct op_sampler *sampler, const struct op_evsel *evsel,
			      const struct op_cpu_event *cpu_event,
			      const struct op_perf_reading *reading)
{
	return op_evsel_counts_all_cycles(evsel, &sampler->events.items[cpu_event->listed]) &&
	       (evsel->spec.kernel || cpu_event->timer_led ||
		(!cpu_event->whole_cpu && !reading->value));
}

/* Whether the counter has run for a while with no increase. */
static bool stands_still(struct op_liveness *liveness, const struct op_perf_reading *reading)
{
	if (!liveness->moved_known || reading->value != liveness->moved.value) {
		liveness->moved_known = true;
		liveness->moved = *reading;
	}
	return reading->running_ns - liveness->moved.running_ns >= CYCLES_COUNT_WITHIN_NS;
}

/* A rare event cannot be told from a counter that has stopped. Starting it again programs the PMU
 * afresh, and keeps its count. */
static void restart_counter(struct op_sampler *sampler, struct op_cpu_event *cpu_event)
{
	op_cpu_event_disable(sampler, cpu_event);
	op_error_free(op_cpu_event_enable(sampler, cpu_event));
	cpu_event->liveness.moved_known = false;
}

static bool find_fault(struct op_sampler *sampler, const struct op_evsel *evsel,
		       struct op_cpu_event *cpu_event, enum op_fault *fault)
{
	struct op_liveness *liveness = &cpu_event->liveness;
	const bool active = liveness->active &&
			    (!cpu_event->timer_led || cpu_event->led.total != liveness->led_total);
	if (active) {
		*liveness = (struct op_liveness){ .ever_active = true,
						  .led_total = cpu_event->led.total };
		return false;
	}
	struct op_perf_reading reading;
	if (!op_cpu_event_read(sampler, cpu_event, &reading)) {
		*fault = OP_FAULT_NO_COUNTER;
		return true;
	}
	if (stands_still(liveness, &reading)) {
		*fault = OP_FAULT_DEAD;
		if (must_have_counted(sampler, evsel, cpu_event, &reading))
			return true;
		if (reading.value && !cpu_event->timer_led)
			restart_counter(sampler, cpu_event);
	}
	if (!liveness->total_known) {
		liveness->total_known = true;
		liveness->silent_from = reading.value;
	}
	/* The sample may have come since the ring was read, so wait for one more check. */
	const bool suspected = liveness->suspected;
	liveness->suspected = sample_is_overdue(sampler, evsel, cpu_event, reading.value);
	*fault = OP_FAULT_SILENT;
	return suspected && liveness->suspected;
}

static struct op_error *check_counters(struct op_sampler *sampler, struct op_cpu *cpu)
{
	OP_VEC_EACH(evsel, &sampler->evsels) {
		struct op_cpu_event *cpu_event = op_cpu_event_of(sampler, cpu, evsel);
		enum op_fault fault;
		if (cpu_event->hardware && !cpu_event->liveness.given_up &&
		    find_fault(sampler, evsel, cpu_event, &fault))
			OP_TRY(handle_fault(sampler, cpu, evsel, fault));
	}
	return NULL;
}

/* Hotplug. A CPU that goes offline loses its own events for good; a task's survive. */

static const struct op_cpu_event *whole_cpu_event(const struct op_sampler *sampler,
						  const struct op_cpu *cpu)
{
	if (cpu->tracking.whole_cpu)
		return &cpu->tracking;
	for (size_t i = 0; i < sampler->evsels.count; i++)
		if (cpu->events[i].whole_cpu)
			return &cpu->events[i];
	return NULL;
}

/* Whether it went offline and came back between two checks. */
static bool clock_stands_still(const struct op_sampler *sampler, struct op_cpu *cpu,
			       const struct op_cpu_event *cpu_event)
{
	const uint64_t now_ns = op_clock_ns(CLOCK_MONOTONIC);
	if (cpu->active) {
		cpu->active = false;
		cpu->running_read_at_ns = 0;
		return false;
	}
	const bool comparable = cpu->running_read_at_ns;
	if (comparable && now_ns - cpu->running_read_at_ns < CLOCK_MOVES_WITHIN_NS)
		return false;
	struct op_perf_reading reading;
	if (!op_cpu_event_read(sampler, cpu_event, &reading))
		return !cpu_event->hardware; /* one that lacks a counter is another fault */
	const bool still = comparable && reading.running_ns == cpu->running_ns;
	cpu->running_ns = reading.running_ns;
	cpu->running_read_at_ns = now_ns;
	return still;
}

static bool went_offline(const struct op_sampler *sampler, struct op_cpu *cpu)
{
	const struct op_cpu_event *cpu_event = whole_cpu_event(sampler, cpu);
	return cpu_event && (!op_cpus_contain(&sampler->online, cpu->number) ||
			     (sampler->running && clock_stands_still(sampler, cpu, cpu_event)));
}

static struct op_error *close_offline_cpus(struct op_sampler *sampler)
{
	for (struct op_cpu *next = sampler->cpus; next;) {
		struct op_cpu *cpu = next;
		next = cpu->next;
		if (!went_offline(sampler, cpu))
			continue;
		OP_TRY(op_sampler_drain(sampler, sampler->order));
		OP_TRY(op_cpu_queue_losses(sampler, cpu));
		op_cpu_close(sampler, cpu);
	}
	return NULL;
}

static struct op_error *open_late_cpu(struct op_sampler *sampler, uint32_t number,
				      struct op_cpu **out)
{
	for (;;) {
		struct op_error *err = op_cpu_open(sampler, number, out);
		if (!err || err->errnum != ENOBUFS || sampler->ring_bytes <= op_ring_page_bytes())
			return err;
		op_error_free(err);
		sampler->ring_bytes /= 2;
	}
}

static struct op_error *add_cpu(struct op_sampler *sampler, uint32_t number)
{
	struct op_cpu *cpu = NULL;
	OP_SCOPED(op_error) err = open_late_cpu(sampler, number, &cpu);
	if (err && err->errnum != ESRCH)
		return op_sampler_note(sampler, "CPU %u came online, but is not sampled: %s.",
				       number, err->cause);
	if (!cpu)
		return NULL;

	/* The kind of a core cannot always be read while it is offline. */
	struct op_machine *machine;
	OP_TRY(op_machine_detect(sampler->kernel->root, &machine));
	op_machine_free(sampler->machine);
	sampler->machine = machine;

	OP_VEC_EACH(evsel, &sampler->evsels) {
		OP_SCOPED(op_error) refusal = op_cpu_event_open(sampler, cpu, evsel);
		if (refusal && refusal->errnum != ESRCH)
			OP_TRY(handle_fault(sampler, cpu, evsel, OP_FAULT_ABSENT));
	}
	if (!sampler->running)
		return NULL;
	OP_TRY(op_cpu_enable(sampler, cpu));
	sampler->forks_missed = sampler->request.pid;
	return op_queue_gap(sampler, OP_NONE, true); /* it has been running unseen */
}

static struct op_error *follow_hotplug(struct op_sampler *sampler)
{
	OP_TRY(op_cpus_online(sampler->kernel->root, &sampler->online));
	OP_TRY(close_offline_cpus(sampler));
	const struct op_cpu *before = NULL;
	OP_VEC_EACH(number, &sampler->online) {
		const struct op_cpu *cpu = before ? before->next : sampler->cpus;
		for (; cpu && cpu->number < *number; cpu = cpu->next)
			before = cpu;
		if (!cpu || cpu->number != *number)
			OP_TRY(add_cpu(sampler, *number));
	}
	return NULL;
}

static struct op_error *follow_suspend(struct op_sampler *sampler)
{
	const uint64_t before_ns = sampler->suspended_ns;
	sampler->suspended_ns = sampler->kernel->suspended_ns();
	if (sampler->suspended_ns < before_ns + LEAST_SUSPEND_NS)
		return NULL;
	OP_EACH_CPU(cpu, sampler)
		OP_TRY(reopen_counters(sampler, cpu));
	return NULL;
}

static bool is_precise(const struct op_sampler *sampler, const struct op_evsel *evsel)
{
	OP_EACH_CPU(cpu, sampler)
		if (op_cpu_event_of(sampler, cpu, evsel)->precise)
			return true;
	return false;
}

/* Reopens an evsel that is being throttled, or whose precision would hide a new guest. */
static struct op_error *adapt_evsel(struct op_sampler *sampler, struct op_evsel *evsel)
{
	bool changed;
	OP_TRY(op_rate_review(sampler, evsel, &changed));
	if (is_precise(sampler, evsel) && op_features_has_guests(sampler->kernel))
		changed = sampler->has_guests = true;
	if (!changed)
		return NULL;
	OP_TRY(quiesce(sampler, evsel));
	return resume(sampler, evsel, op_ladder_open(sampler, evsel));
}

static struct op_error *reopen_evsels(struct op_sampler *sampler)
{
	OP_VEC_EACH(evsel, &sampler->evsels) {
		OP_TRY(quiesce(sampler, evsel));
		OP_TRY(resume(sampler, evsel, op_ladder_open(sampler, evsel)));
	}
	return NULL;
}

/* Gives a CPU a successor with a new ring, which takes over its tracking with no gap. */
static struct op_error *open_successor(struct op_sampler *sampler, struct op_cpu *cpu)
{
	struct op_cpu *successor = NULL;
	OP_SCOPED(op_error) refusal = op_cpu_open(sampler, cpu->number, &successor);
	if (!successor) /* as for want of locked memory; the old ring still serves */
		return NULL;
	OP_TRY(op_cpu_event_enable(sampler, &successor->tracking));
	op_cpu_event_disable(sampler, &cpu->tracking);
	return NULL;
}

/* A successor comes just before its CPU in the list. */
static struct op_error *replace_rings(struct op_sampler *sampler, uint32_t ring_bytes)
{
	sampler->ring_bytes = ring_bytes;
	OP_EACH_CPU(cpu, sampler)
		OP_TRY(open_successor(sampler, cpu));
	OP_TRY(op_sampler_drain(sampler, sampler->order));
	OP_VEC_EACH(evsel, &sampler->evsels)
		OP_TRY(quiesce(sampler, evsel));
	OP_EACH_CPU(cpu, sampler)
		if (cpu->next && cpu->next->number == cpu->number)
			op_cpu_close(sampler, cpu->next);
	OP_VEC_EACH(evsel, &sampler->evsels)
		OP_TRY(resume(sampler, evsel, op_ladder_open(sampler, evsel)));
	return op_sampler_list_poll_set(sampler);
}

struct op_error *op_sampler_adapt_stack_size(struct op_sampler *sampler, struct op_order *order)
{
	const bool changed = op_stack_size_review(sampler);
	const uint32_t ring_bytes = op_stack_size_ring_bytes(sampler);
	/* Tracking that tasks have inherited cannot be handed over. */
	const bool replaces = ring_bytes != sampler->ring_bytes && sampler->running &&
			      sampler->cpus && sampler->cpus->tracking.whole_cpu;
	if (!changed && !replaces)
		return NULL;
	/* Nothing is sampled while the events are reopened, so the rings are emptied first. */
	OP_TRY(op_sampler_drain(sampler, order));
	return replaces ? replace_rings(sampler, ring_bytes) : reopen_evsels(sampler);
}

static struct op_error *follow_cgroup(struct op_sampler *sampler)
{
	if (!op_cgroup_target_find_successor(sampler))
		return NULL;
	OP_TRY(reopen_evsels(sampler));
	OP_TRY(op_queue_gap(sampler, OP_NONE, false));
	return op_sampler_note(sampler,
			       "%s was removed and made again, and up to half a second of what ran "
			       "in the new cgroup is missing.",
			       sampler->request.cgroup);
}

static struct op_error *check_all(struct op_sampler *sampler)
{
	/* Polling uses up a ring's wake-up, so it comes before the drain. */
	if (sampler->request.pid)
		OP_EACH_CPU(cpu, sampler)
			skip_ended_threads(cpu);
	sampler->may_scan = true;
	if (sampler->accounting.open) { /* which needs to know the newest processes */
		OP_TRY(op_sampler_drain(sampler, sampler->order));
		OP_TRY(op_unsampled_measure(sampler));
	}
	OP_TRY(op_sampler_drain(sampler, sampler->order));
	op_thread_set_forget_ended(&sampler->thread_set);
	op_descendants_prune(&sampler->descendants, sampler->kernel->root);

	OP_TRY(follow_cgroup(sampler));
	OP_TRY(follow_hotplug(sampler));
	OP_TRY(follow_suspend(sampler));
	if (sampler->running)
		OP_VEC_EACH(evsel, &sampler->evsels)
			OP_TRY(adapt_evsel(sampler, evsel));
	OP_EACH_CPU(cpu, sampler) {
		if (sampler->running)
			OP_TRY(check_counters(sampler, cpu));
		else if (cpu->maybe_lost)
			OP_TRY(op_cpu_queue_losses(sampler, cpu));
	}
	return op_unsampled_report(sampler);
}

struct op_error *op_sampler_monitor(struct op_sampler *sampler, struct op_order *order)
{
	sampler->order = order;
	OP_SCOPED(op_error) err = check_all(sampler);
	OP_TRY(op_sampler_list_poll_set(sampler));
	return OP_MOVE(err);
}
