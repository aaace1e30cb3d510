/* Running the open counters, and reading them into rows. */
#include <errno.h>

#include "daemon/ocount/counters.h"

void op_count_request_release(struct op_count_request *request)
{
	op_vec_release(&request->specs);
	op_vec_release(&request->threads);
	op_cpus_release(&request->cpus);
}

struct op_error *op_counters_note(struct op_counters *counters, const char *format, ...)
{
	OP_AUTO_FREE char *text = OP_FORMAT_ARGUMENTS(format);
	return text ? op_strings_add_once(&counters->notes, text) : op_error_no_memory();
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

struct op_error *op_counters_read(struct op_counters *counters)
{
	OP_VEC_EACH(counter, &counters->all) {
		struct op_counter_reading now;
		const ssize_t size = counters->kernel->read(counter->fd, &now, sizeof now);
		if (size != sizeof now)
			return op_error_sys(size < 0 ? errno : EIO, "cannot read the counter of %s",
					    counters->request->specs.items[counter->event].name);
		const uint64_t step = now.value - counter->last.value;
		const bool wrapped = op_counters_on_superh(counters) && (int64_t)step < 0;
		counter->untaken.value += wrapped ? (uint32_t)step : step;
		counter->untaken.enabled_ns += now.enabled_ns - counter->last.enabled_ns;
		counter->untaken.running_ns += now.running_ns - counter->last.running_ns;
		counter->last = now;
	}
	return NULL;
}

struct op_error *op_counters_poll(struct op_counters *counters)
{
	return op_counters_on_superh(counters) ? op_counters_read(counters) : NULL;
}

/* Adds up one event's counters for a thread, which has one on each CPU where cores differ. Other
 * counters are a set of one. Returns the end of the set that starts at `first`. */
static struct op_counter *sum_set(const struct op_counters *counters, struct op_counter *first,
				  struct op_counter_reading *sum)
{
	struct op_counter *at = first;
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

static int compare_rows(const void *first, const void *second)
{
	const struct op_count_row_key *a = first;
	const struct op_count_row_key *b = second;
	if (a->thread != b->thread)
		return OP_ORDER(a->thread, b->thread);
	return a->cpu != b->cpu ? OP_ORDER(a->cpu, b->cpu) : OP_ORDER(a->event, b->event);
}

static struct op_error *note_if_dead(struct op_counters *counters, const struct op_counter *first,
				     struct op_counter_reading set)
{
	const struct op_spec *spec = &counters->request->specs.items[first->event];
	/* A thread that runs in either mode spends cycles; an idle CPU may not. */
	if (!first->cycles || first->thread == OP_COUNT_ALL || !spec->kernel || !spec->user ||
	    set.value || !set.running_ns)
		return NULL;
	return op_counters_note(
		counters, "%s never moved, so this PMU does not work: see `opcontrol --doctor`",
		spec->name);
}

struct op_error *op_counters_take(struct op_counters *counters)
{
	OP_TRY(op_counters_read(counters));
	const struct op_count_request *request = counters->request;
	op_table_release(&counters->rows);
	counters->scaled = false;
	for (struct op_counter *first = counters->all.items;
	     first < counters->all.items + counters->all.count;) {
		struct op_counter_reading set = { 0 };
		struct op_counter *end = sum_set(counters, first, &set);
		OP_TRY(note_if_dead(counters, first, set));
		const double factor = (double)set.enabled_ns / (double)OP_MAX(set.running_ns, 1);
		for (struct op_counter *counter = first; counter < end; counter++) {
			const struct op_count_row_key key = {
				request->separate_thread ? counter->thread : OP_COUNT_ALL,
				request->separate_cpu ? counter->cpu : OP_COUNT_ALL, counter->event
			};
			struct op_count_row *row = op_table_put(&counters->rows, &key);
			if (!row)
				return op_error_no_memory();
			const bool scale = set.running_ns && set.running_ns < set.enabled_ns &&
					   !counter->partial;
			const uint64_t value = counter->untaken.value;
			row->count += scale ? (uint64_t)((double)value * factor) : value;
			counters->scaled |= scale;
			if (counter == first || request->separate_cpu) {
				row->enabled_ns += set.enabled_ns;
				row->running_ns += set.running_ns;
			}
			counter->untaken = (struct op_counter_reading){ 0 };
		}
		first = end;
	}
	op_vec_sort(&counters->rows, compare_rows);
	return NULL;
}
