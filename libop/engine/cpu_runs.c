#include "libop/engine/cpu_runs.h"

enum {
	MOST_CPUS = 4096
};

void op_cpu_runs_release(struct op_cpu_runs *runs)
{
	OP_VEC_EACH(history, &runs->cpus)
		free(*history);
	op_vec_release(&runs->cpus);
}

static struct op_cpu_history *history_of(const struct op_cpu_runs *runs, uint32_t cpu)
{
	return cpu < runs->cpus.count ? runs->cpus.items[cpu] : NULL;
}

static struct op_error *add_history(struct op_cpu_runs *runs, uint32_t cpu)
{
	while (runs->cpus.count <= cpu)
		OP_TRY(op_vec_push(&runs->cpus, NULL));
	runs->cpus.items[cpu] = calloc(1, sizeof(struct op_cpu_history));
	return runs->cpus.items[cpu] ? NULL : op_error_no_memory();
}

/* An age of 0 is the newest. */
static uint32_t slot(const struct op_cpu_history *history, uint32_t age)
{
	return (history->count - 1 - age) % OP_CPU_RUNS;
}

struct op_error *op_cpu_runs_begin(struct op_cpu_runs *runs, uint32_t cpu,
				   struct op_thread_id thread, uint64_t time_ns)
{
	if (cpu >= MOST_CPUS)
		return NULL;
	if (!history_of(runs, cpu))
		OP_TRY(add_history(runs, cpu));
	struct op_cpu_history *history = runs->cpus.items[cpu];
	if (history->is_running)
		history->runs[slot(history, 0)].end_ns = time_ns;
	history->count++;
	history->runs[slot(history, 0)] = (struct op_cpu_run){ thread, time_ns, UINT64_MAX };
	history->is_running = true;
	history->switched_ns = time_ns;
	return NULL;
}

struct op_error *op_cpu_runs_end(struct op_cpu_runs *runs, uint32_t cpu, struct op_thread_id thread,
				 uint64_t time_ns)
{
	struct op_cpu_history *history = history_of(runs, cpu);
	if (!history || !history->is_running ||
	    history->runs[slot(history, 0)].thread.tid != thread.tid) {
		/* Its switch in was not seen, so it came no sooner than the last that was. */
		OP_TRY(op_cpu_runs_begin(runs, cpu, thread, op_cpu_runs_switched_ns(runs, cpu)));
		if (!(history = history_of(runs, cpu)))
			return NULL;
	}
	struct op_cpu_run *run = &history->runs[slot(history, 0)];
	run->thread = thread;
	run->end_ns = history->switched_ns = time_ns;
	history->is_running = false;
	return NULL;
}

uint64_t op_cpu_runs_switched_ns(const struct op_cpu_runs *runs, uint32_t cpu)
{
	const struct op_cpu_history *history = history_of(runs, cpu);
	return history ? history->switched_ns : 0;
}

uint64_t op_cpu_runs_earliest_switch_ns(const struct op_cpu_runs *runs)
{
	uint64_t earliest_ns = UINT64_MAX;
	OP_VEC_EACH(history, &runs->cpus)
		if (*history)
			earliest_ns = OP_MIN(earliest_ns, (*history)->switched_ns);
	return earliest_ns;
}

bool op_cpu_runs_holder(const struct op_cpu_runs *runs, uint32_t cpu, uint64_t from_ns,
			uint64_t to_ns, struct op_thread_id *out)
{
	const struct op_cpu_history *history = history_of(runs, cpu);
	if (!history)
		return false;
	struct share {
		struct op_thread_id thread;
		uint64_t ns;
	} shares[OP_CPU_RUNS], best = { .ns = 0 };
	size_t share_count = 0;
	uint64_t seen_ns = 0;
	for (uint32_t age = 0; age < OP_CPU_RUNS; age++) {
		const struct op_cpu_run *run = &history->runs[slot(history, age)];
		if (run->end_ns <= from_ns)
			break;
		if (age == OP_CPU_RUNS - 1)
			from_ns = OP_MAX(from_ns, run->start_ns);
		const uint64_t start_ns = OP_MAX(run->start_ns, from_ns);
		const uint64_t end_ns = OP_MIN(run->end_ns, to_ns);
		if (!run->thread.tid || start_ns >= end_ns)
			continue;
		size_t at = 0;
		while (at < share_count && shares[at].thread.tid != run->thread.tid)
			at++;
		if (at == share_count)
			shares[share_count++] = (struct share){ run->thread, 0 };
		shares[at].ns += end_ns - start_ns;
		seen_ns += end_ns - start_ns;
		if (shares[at].ns > best.ns)
			best = shares[at];
	}
	if (!best.ns || best.ns + seen_ns < to_ns - from_ns)
		return false;
	*out = best.thread;
	return true;
}
