#include "daemon/ocount/counters.h"

#include <errno.h>

#include "libop/base/table.h"

/* As read(2) gives it. */
struct reading {
	uint64_t value;
	uint64_t enabled_ns;
	uint64_t running_ns;
};

struct counter {
	int fd;
	uint32_t event;
	pid_t thread;
	int cpu;
	bool hardware; /* only these wait for a turn on the PMU */
	bool cycles;
	bool partial; /* some CPUs lack the event, so time uncounted is not to be made up for */
	struct reading last;
	struct reading untaken;
};

/* The counters of one event and thread are neighbours. */
struct op_counters {
	const struct op_perf_kernel *kernel;
	const struct op_machine *machine;
	struct op_count_request *request;
	struct op_strings *notes;
	OP_VEC(struct counter) all;
};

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

void op_count_request_release(struct op_count_request *request)
{
	op_vec_release(&request->specs);
	op_vec_release(&request->threads);
	op_cpus_release(&request->cpus);
}

static bool is_superh(const struct op_machine *machine)
{
	return op_text_starts_with(machine->cpu_type, "sh/");
}

OP_PRINTF(2) static struct op_error *note(struct op_counters *counters, const char *format, ...)
{
	va_list args;
	va_start(args, format);
	OP_AUTO_FREE char *text = op_text_vformat(format, args);
	va_end(args);
	if (!text)
		return op_error_no_memory();
	return op_strings_contain(counters->notes, text) ? NULL
							 : op_strings_add(counters->notes, text);
}

/* The kernel would accept both of these, and count wrongly. */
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
	return note(counters, "%s is not counted on CPUs %s, which have no counter for it",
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
	if (first->hardware && is_superh(machine))
		OP_TRY(check_superh(counters, spec));
	plan->clock =
		first->type == OP_PERF_TYPE_SOFTWARE && first->event.unit == OP_UNIT_NANOSECONDS;
	const bool same_everywhere =
		machine->cores.count == 1 || (first->available && !first->hardware);
	if (request->threads.count && !request->separate_cpu && same_everywhere)
		return op_vec_push(&plan->places, anywhere);
	return plan_each_cpu(counters, spec, plan);
}

static int open_counter(const struct op_counters *counters, const struct place *place, pid_t thread)
{
	const struct op_encoding *encoding = &place->encoding;
	const struct op_perf_attr attr = {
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
	return counters->kernel->open(&attr, thread, place->cpu, -1);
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
		counters->all.items[counters->all.count++] = (struct counter){
			.fd = fd,
			.event = plan->event,
			.thread = thread,
			.cpu = place->cpu,
			.hardware = encoding->type != OP_PERF_TYPE_SOFTWARE,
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

/* A thread may have ended since it was listed. */
static struct op_error *open_plan(struct op_counters *counters, const struct plan *plan)
{
	const struct op_count_request *request = counters->request;
	if (!request->threads.count)
		return open_thread(counters, plan, OP_COUNT_ALL);
	const size_t before = counters->all.count;
	OP_SCOPED(op_error) err = NULL;
	OP_VEC_EACH(thread, &request->threads) {
		op_error_free(err);
		err = open_thread(counters, plan, *thread);
		if (err && err->errnum != ESRCH) {
			close_from(counters, before);
			break;
		}
	}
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
		OP_TRY(note(counters, "%s is a clock, which runs in kernel and user mode alike",
			    spec->name));
	}
	const size_t before = counters->all.count;
	OP_SCOPED(op_error) err = open_plan(counters, &plan);
	if (!err || err->errnum != EACCES || !spec->kernel || !spec->user) {
		if (err)
			close_from(counters, before);
		return OP_MOVE(err);
	}

	close_from(counters, before);
	OP_VEC_EACH(place, &plan.places)
		place->encoding.event.kernel = false;
	OP_SCOPED(op_error) again = open_plan(counters, &plan);
	if (again) {
		close_from(counters, before);
		return OP_MOVE(err);
	}
	if (plan.clock)
		return NULL;
	spec->kernel = false;
	return note(counters,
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
	return note(counters, "counting TIMER, in nanoseconds, as the default: %s", err->cause);
}

struct op_error *op_counters_open(const struct op_perf_kernel *kernel,
				  const struct op_machine *machine,
				  struct op_count_request *request, struct op_strings *notes,
				  struct op_counters **out)
{
	OP_SCOPED(op_counters) counters = calloc(1, sizeof *counters);
	if (!counters)
		return op_error_no_memory();
	*counters = (struct op_counters){
		.kernel = kernel, .machine = machine, .request = request, .notes = notes
	};
	for (uint32_t event = 0; event < request->specs.count; event++)
		OP_TRY(open_or_use_timer(counters, event));
	*out = OP_MOVE(counters);
	return NULL;
}

void op_counters_free(struct op_counters *counters)
{
	if (!counters)
		return;
	close_from(counters, 0);
	op_vec_release(&counters->all);
	free(counters);
}

void op_counters_start(struct op_counters *counters)
{
	if (counters->request->start_on_exec)
		return;
	OP_VEC_EACH(counter, &counters->all)
		counters->kernel->ioctl(counter->fd, OP_PERF_IOC_ENABLE, 0);
}

void op_counters_stop(struct op_counters *counters)
{
	OP_VEC_EACH(counter, &counters->all)
		counters->kernel->ioctl(counter->fd, OP_PERF_IOC_DISABLE, 0);
}

static struct op_error *read_all(struct op_counters *counters)
{
	OP_VEC_EACH(counter, &counters->all) {
		struct reading now;
		const ssize_t size = counters->kernel->read(counter->fd, &now, sizeof now);
		if (size != sizeof now)
			return op_error_sys(size < 0 ? errno : EIO, "cannot read the counter of %s",
					    counters->request->specs.items[counter->event].name);
		const uint64_t step = now.value - counter->last.value;
		const bool wrapped = is_superh(counters->machine) && (int64_t)step < 0;
		counter->untaken.value += wrapped ? (uint32_t)step : step;
		counter->untaken.enabled_ns += now.enabled_ns - counter->last.enabled_ns;
		counter->untaken.running_ns += now.running_ns - counter->last.running_ns;
		counter->last = now;
	}
	return NULL;
}

struct op_error *op_counters_tend(struct op_counters *counters)
{
	return is_superh(counters->machine) ? read_all(counters) : NULL;
}

/* Counters that share a clock: a thread's on each CPU, each running while it is there; or a lone
 * one. Returns the end of the set that starts at `first`. */
static struct counter *sum_set(const struct op_counters *counters, struct counter *first,
			       struct reading *sum)
{
	struct counter *at = first;
	do {
		sum->value += at->untaken.value;
		sum->enabled_ns = OP_MAX(sum->enabled_ns, at->untaken.enabled_ns);
		sum->running_ns += at->untaken.running_ns;
		at++;
	} while (at < counters->all.items + counters->all.count && at->thread != OP_COUNT_ALL &&
		 at->thread == first->thread && at->event == first->event);

	/* They are started and read one after another, which leaves a little time unaccounted. */
	const uint64_t slack_ns = at - first > 1 ? sum->enabled_ns / 1000 : 0;
	if (!first->hardware || sum->running_ns + slack_ns >= sum->enabled_ns)
		sum->running_ns = sum->enabled_ns;
	return at;
}

struct keyed_row {
	struct row_key {
		int32_t thread;
		int32_t cpu;
		uint32_t event;
	} key;
	struct op_count_row row;
};

static void add_to_row(struct op_count_row *row, const struct counter *counter, struct reading set)
{
	const bool scale = set.running_ns && set.running_ns < set.enabled_ns && !counter->partial;
	const double factor = scale ? (double)set.enabled_ns / (double)set.running_ns : 1;
	row->count += scale ? (uint64_t)((double)counter->untaken.value * factor)
			    : counter->untaken.value;
	row->scaled |= scale;
}

static int compare_rows(const void *first, const void *second)
{
	const struct op_count_row *a = first;
	const struct op_count_row *b = second;
	if (a->thread != b->thread)
		return OP_ORDER(a->thread, b->thread);
	return a->cpu != b->cpu ? OP_ORDER(a->cpu, b->cpu) : OP_ORDER(a->event, b->event);
}

static struct op_error *note_if_dead(struct op_counters *counters, const struct counter *first,
				     struct reading set)
{
	const struct op_spec *spec = &counters->request->specs.items[first->event];
	/* A thread that runs in either mode spends cycles; an idle CPU may not. */
	if (!first->cycles || first->thread == OP_COUNT_ALL || !spec->kernel || !spec->user ||
	    set.value || !set.running_ns)
		return NULL;
	return note(counters, "%s never moved, so this PMU does not work: see `opcontrol --doctor`",
		    spec->name);
}

struct op_error *op_counters_take(struct op_counters *counters, struct op_count_rows *rows)
{
	OP_TRY(read_all(counters));
	const struct op_count_request *request = counters->request;
	OP_LOCAL_TABLE(struct keyed_row) table = { 0 };
	for (struct counter *first = counters->all.items;
	     first < counters->all.items + counters->all.count;) {
		struct reading set = { 0 };
		struct counter *end = sum_set(counters, first, &set);
		OP_TRY(note_if_dead(counters, first, set));
		for (struct counter *counter = first; counter < end; counter++) {
			const struct row_key key = {
				request->separate_thread ? counter->thread : OP_COUNT_ALL,
				request->separate_cpu ? counter->cpu : OP_COUNT_ALL, counter->event
			};
			struct keyed_row *keyed = op_table_put(&table, &key);
			if (!keyed)
				return op_error_no_memory();
			add_to_row(&keyed->row, counter, set);
			if (counter == first || request->separate_cpu) {
				keyed->row.enabled_ns += set.enabled_ns;
				keyed->row.running_ns += set.running_ns;
			}
			counter->untaken = (struct reading){ 0 };
		}
		first = end;
	}
	rows->count = 0;
	OP_VEC_EACH(keyed, &table) {
		keyed->row.thread = keyed->key.thread;
		keyed->row.cpu = keyed->key.cpu;
		keyed->row.event = keyed->key.event;
		OP_TRY(op_vec_push(rows, keyed->row));
	}
	op_vec_sort(rows, compare_rows);
	return NULL;
}
