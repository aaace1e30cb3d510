/* Choosing where each event is counted, and opening its counters. */
#include <errno.h>

#include "daemon/ocount/counters.h"

/* An event, and how to open it at each place that has it. */
struct plan {
	uint32_t event;
	bool partial;
	bool clock;
	OP_VEC(struct place {
		int cpu;
		struct op_encoding encoding;
	}) places;
};

static void plan_release(struct plan *plan)
{
	op_vec_release(&plan->places);
}

/* Refuses two requests that the kernel would accept, and then count wrongly. */
static struct op_error *check_superh(const struct op_counters *counters, const struct op_spec *spec)
{
	if (counters->request->threads.count)
		return op_error_suggest(
			op_error_new(
				"cannot count %s for one program: on SuperH the kernel restarts "
				"the counter at each context switch",
				spec->name),
			"count the whole machine while it runs: ocount --system-wide COMMAND");
	if (!spec->kernel || !spec->user)
		return op_error_suggest(
			op_error_new("SuperH's counters cannot tell kernel from user"),
			"give %s without those fields", spec->name);
	return NULL;
}

static struct op_error *plan_each_cpu(struct op_counters *counters, const struct op_spec *spec,
				      struct plan *plan)
{
	OP_LOCAL(op_cpus) lacking = { 0 };
	OP_VEC_EACH(cpu, &counters->request->cpus) {
		struct place place = { .cpu = (int)*cpu };
		OP_TRY(op_spec_resolve(counters->machine, spec, *cpu, &place.encoding));
		OP_TRY(place.encoding.available ? op_vec_push(&plan->places, place)
						: op_cpus_add(&lacking, *cpu));
	}
	if (!lacking.count)
		return NULL;
	plan->partial = true;
	OP_LOCAL(op_buffer) list = { 0 };
	op_cpus_print(&lacking, &list);
	if (!plan->places.count)
		return op_error_suggest(op_error_new("CPUs %s have no counter for %s",
						     op_buffer_text(&list), spec->name),
					"ophelp lists the events of each CPU");
	return op_counters_note(counters,
				"%s is not counted on CPUs %s, which have no counter for it",
				spec->name, op_buffer_text(&list));
}

/* A thread's counter binds to one PMU, so with several kinds of core it needs one on each CPU. */
static struct op_error *make_plan(struct op_counters *counters, const struct op_spec *spec,
				  struct plan *plan)
{
	const struct op_count_request *request = counters->request;
	const struct op_machine *machine = counters->machine;
	struct place anywhere = { .cpu = OP_COUNT_ALL };
	OP_TRY(op_spec_encode(machine, spec, machine->cores.items, &anywhere.encoding));
	const struct op_encoding *first = &anywhere.encoding;
	if (first->hardware && op_counters_on_superh(counters))
		OP_TRY(check_superh(counters, spec));
	plan->clock = op_event_is_clock(&first->event);
	const bool same_everywhere =
		machine->cores.count == 1 || (first->available && !first->hardware);
	if (request->threads.count && !request->separate_cpu && same_everywhere)
		return op_vec_push(&plan->places, anywhere);
	return plan_each_cpu(counters, spec, plan);
}

static int open_counter(const struct op_counters *counters, const struct place *place, pid_t thread)
{
	const struct op_encoding *encoding = &place->encoding;
	struct op_perf_attr attr = {
		.type = encoding->type,
		.config = encoding->config,
		.config1 = encoding->config1,
		.config2 = encoding->config2,
		.read_format = OP_PERF_FORMAT_TIME_ENABLED | OP_PERF_FORMAT_TIME_RUNNING,
		.flags = OP_PERF_DISABLED | (counters->request->inherit ? OP_PERF_INHERIT : 0) |
			 (counters->request->start_on_exec ? OP_PERF_ENABLE_ON_EXEC : 0) |
			 (encoding->event.kernel ? 0 : OP_PERF_EXCLUDE_KERNEL) |
			 (encoding->event.user ? 0 : OP_PERF_EXCLUDE_USER),
	};
	const int fd = counters->kernel->open(&attr, thread, place->cpu, -1);
	if (fd >= 0 || !encoding->hardware || (errno != EINVAL && errno != EOPNOTSUPP))
		return fd;

	/* Apple's PMUs cannot count guests, and refuse an event that does not leave them out. */
	const int errnum = errno;
	attr.flags |= OP_PERF_EXCLUDE_GUEST;
	const int without_guests = counters->kernel->open(&attr, thread, place->cpu, -1);
	errno = errnum;
	return without_guests;
}

static struct op_error *open_thread(struct op_counters *counters, const struct plan *plan,
				    pid_t thread)
{
	OP_VEC_EACH(place, &plan->places) {
		OP_TRY(op_vec_reserve(&counters->all, 1));
		const struct op_encoding *encoding = &place->encoding;
		const int fd = open_counter(counters, place, thread);
		if (fd < 0) {
			const int errnum = errno;
			struct op_error *err = op_perf_refusal(counters->kernel, errnum,
							       encoding->event.name, thread);
			if (errnum == EINVAL && !(encoding->event.kernel && encoding->event.user))
				return op_error_suggest(
					err, "this PMU may be unable to tell kernel from "
					     "user: count both, as root");
			return err;
		}
		counters->all.items[counters->all.count++] = (struct op_counter){
			.fd = fd,
			.event = plan->event,
			.thread = thread,
			.cpu = place->cpu,
			.hardware = encoding->type != OP_PERF_TYPE_SOFTWARE &&
				    encoding->type != OP_PERF_TYPE_TRACEPOINT,
			.cycles = encoding->dedicated || (encoding->type == OP_PERF_TYPE_HARDWARE &&
							  !(uint32_t)encoding->config),
			.partial = plan->partial,
		};
	}
	return NULL;
}

static void close_from(struct op_counters *counters, size_t first)
{
	while (counters->all.count > first)
		counters->kernel->close(counters->all.items[--counters->all.count].fd);
}

/* A thread may have ended since it was listed. After an error, none of the plan's counters is open.
 */
static struct op_error *open_plan(struct op_counters *counters, const struct plan *plan)
{
	const struct op_count_request *request = counters->request;
	const size_t before = counters->all.count;
	OP_SCOPED(op_error) err =
		request->threads.count ? NULL : open_thread(counters, plan, OP_COUNT_ALL);
	OP_VEC_EACH(thread, &request->threads) {
		op_error_free(err);
		err = open_thread(counters, plan, *thread);
		if (err && err->errnum != ESRCH)
			break;
	}
	if (err && (err->errnum != ESRCH || !request->threads.count))
		close_from(counters, before);
	return counters->all.count > before ? NULL : OP_MOVE(err);
}

/* Without privilege, a program's own work can still be counted. */
static struct op_error *open_event(struct op_counters *counters, uint32_t event)
{
	struct op_spec *spec = &counters->request->specs.items[event];
	OP_LOCAL(plan) plan = { .event = event };
	OP_TRY(make_plan(counters, spec, &plan));
	if (plan.clock && !(spec->kernel && spec->user)) {
		spec->kernel = spec->user = true;
		OP_TRY(op_counters_note(counters,
					"%s is a clock, which runs in kernel and user mode alike",
					spec->name));
	}
	OP_SCOPED(op_error) err = open_plan(counters, &plan);
	if (!err || err->errnum != EACCES || !spec->kernel || !spec->user)
		return OP_MOVE(err);

	OP_VEC_EACH(place, &plan.places)
		place->encoding.event.kernel = false;
	OP_SCOPED(op_error) again = open_plan(counters, &plan);
	if (again)
		return OP_MOVE(err);
	if (plan.clock)
		return NULL;
	spec->kernel = false;
	return op_counters_note(
		counters,
		"%s is counted in user mode only: for kernel mode too, run as root or run "
		"`sysctl kernel.perf_event_paranoid=1`",
		spec->name);
}

static struct op_error *open_or_use_timer(struct op_counters *counters, uint32_t event)
{
	struct op_spec *spec = &counters->request->specs.items[event];
	OP_SCOPED(op_error) err = open_event(counters, event);
	if (!err || !spec->is_default || !counters->machine->has_pmu)
		return OP_MOVE(err);
	const struct op_spec_rules rules = { .counting = true };
	OP_TRY(op_spec_parse(counters->machine, "TIMER", &rules, spec));
	OP_TRY(open_event(counters, event));
	return op_counters_note(counters, "counting TIMER, in nanoseconds, as the default: %s",
				err->cause);
}

struct op_error *op_counters_open(struct op_counters *counters)
{
	for (uint32_t event = 0; event < counters->request->specs.count; event++)
		OP_TRY(open_or_use_timer(counters, event));
	return NULL;
}

/* Hotplug. */

/* Adds a running counter, if the CPU has the event. */
static struct op_error *open_on_late_cpu(struct op_counters *counters, uint32_t event, uint32_t cpu)
{
	OP_SCOPED(op_machine) machine = NULL; /* an offline CPU may have hidden its kind */
	OP_TRY(op_machine_detect(counters->kernel->root, &machine));
	struct place place = { .cpu = (int)cpu };
	OP_TRY(op_spec_resolve(machine, &counters->request->specs.items[event], cpu,
			       &place.encoding));
	if (!place.encoding.available)
		return NULL;
	const struct plan plan = { .event = event, .places = { &place, 1, 1 } };
	OP_TRY(open_thread(counters, &plan, OP_COUNT_ALL));
	counters->kernel->ioctl(counters->all.items[counters->all.count - 1].fd, OP_PERF_IOC_ENABLE,
				0);
	return NULL;
}

/* Takes over `err`, which is from opening a counter on that CPU. */
static struct op_error *note_late_cpu(struct op_counters *counters, uint32_t cpu,
				      struct op_error *err)
{
	OP_SCOPED(op_error) refusal = err;
	if (refusal)
		return op_counters_note(counters, "CPU %u came online, but is not counted: %s", cpu,
					refusal->cause);
	return op_counters_note(
		counters, "CPU %u came online, and up to half a second on it was not counted", cpu);
}

/* Gives the counter at `index` a new descriptor, and keeps what it has counted. */
static struct op_error *reopen_counter(struct op_counters *counters, size_t index)
{
	const struct op_counter old = counters->all.items[index];
	const size_t before = counters->all.count;
	OP_TRY(open_on_late_cpu(counters, old.event, (uint32_t)old.cpu));
	if (counters->all.count == before)
		return NULL;
	counters->kernel->close(old.fd);
	counters->all.items[index] = counters->all.items[--counters->all.count];
	counters->all.items[index].untaken = old.untaken;
	return NULL;
}

struct op_error *op_counters_follow_hotplug(struct op_counters *counters)
{
	struct op_count_request *request = counters->request;
	if (request->threads.count)
		return NULL;
	OP_LOCAL(op_cpus) online = { 0 };
	OP_TRY(op_cpus_online(counters->kernel->root, &online));

	/* A CPU that goes offline, however briefly, stops its counters and their clocks for good.
	 */
	OP_TRY(op_counters_read(counters));
	for (size_t i = 0; i < counters->all.count; i++) {
		struct op_counter *counter = &counters->all.items[i];
		const uint32_t cpu = (uint32_t)counter->cpu;
		const bool stopped = counter->last.enabled_ns == counter->enabled_at_look_ns;
		counter->enabled_at_look_ns = counter->last.enabled_ns;
		if (stopped && op_cpus_contain(&online, cpu))
			OP_TRY(note_late_cpu(counters, cpu, reopen_counter(counters, i)));
	}

	OP_VEC_EACH(cpu, &online) {
		if (!request->any_cpu || op_cpus_contain(&request->cpus, *cpu))
			continue;
		OP_TRY(op_cpus_add(&request->cpus, *cpu));
		for (uint32_t event = 0; event < request->specs.count; event++)
			OP_TRY(note_late_cpu(counters, *cpu,
					     open_on_late_cpu(counters, event, *cpu)));
	}
	return NULL;
}

void op_counters_release(struct op_counters *counters)
{
	close_from(counters, 0);
	op_vec_release(&counters->all);
	op_table_release(&counters->rows);
	op_strings_release(&counters->notes);
}
