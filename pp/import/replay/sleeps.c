#include "pp/import/replay/sleeps.h"

void op_sleeps_release(struct op_sleeps *sleeps)
{
	OP_VEC_EACH(sleeper, &sleeps->sleepers)
		free(sleeper->sample);
	op_table_release(&sleeps->sleepers);
}

/* A time of 0 says that the thread never ran again. */
static struct op_error *wake(struct op_sleeps *sleeps, uint32_t tid, uint64_t time_ns,
			     struct op_sources *to)
{
	const struct op_sleeper *sleeper = op_table_find(&sleeps->sleepers, &tid);
	if (!sleeper)
		return NULL;
	OP_AUTO_FREE struct op_record *sample = sleeper->sample;
	op_table_remove(&sleeps->sleepers, &tid);
	sample->sample.period = time_ns - OP_MIN(sample->time_ns, time_ns);
	return op_sources_consume(to, sample);
}

static struct op_error *hold(struct op_sleeps *sleeps, const struct op_record *sample)
{
	OP_AUTO_FREE struct op_record *copy = op_record_clone(sample);
	struct op_sleeper *sleeper = copy ? op_table_put(&sleeps->sleepers, &sample->tid) : NULL;
	if (!sleeper)
		return op_error_no_memory();
	sleeper->sample = OP_MOVE(copy);
	return NULL;
}

struct op_error *op_sleeps_take(struct op_sleeps *sleeps, const struct op_record *record,
				struct op_sources *to)
{
	const bool is_sample = record->kind == OP_RECORD_SAMPLE;
	/* The idle tasks of all CPUs share one id, and so do threads that have ended. */
	const bool is_one_thread = record->tid && record->tid != UINT32_MAX;
	if (is_sample || record->kind == OP_RECORD_SWITCH_IN || record->kind == OP_RECORD_EXIT)
		OP_TRY(wake(sleeps, record->tid, is_one_thread ? record->time_ns : 0, to));
	else if (record->kind == OP_RECORD_FORK) /* a new thread has taken the id */
		OP_TRY(wake(sleeps, record->tid, 0, to));
	if (is_sample && record->sample.event == sleeps->event)
		return hold(sleeps, record);
	return record->kind == OP_RECORD_SWITCH_IN ? NULL : op_sources_consume(to, record);
}

struct op_error *op_sleeps_drain(struct op_sleeps *sleeps, struct op_sources *to)
{
	while (sleeps->sleepers.count)
		OP_TRY(wake(sleeps, sleeps->sleepers.items[sleeps->sleepers.count - 1].key, 0, to));
	return NULL;
}
