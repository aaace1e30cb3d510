#include "pp/import/replay/held.h"

enum {
	MOST_HELD_BYTES = 256 << 20
};

static void thread_release(struct op_held_thread *thread)
{
	OP_VEC_EACH(sample, &thread->samples)
		free(*sample);
	op_vec_release(&thread->samples);
	free(thread->last_chain);
}

void op_held_release(struct op_held *held)
{
	OP_VEC_EACH(thread, &held->threads)
		thread_release(thread);
	op_table_release(&held->threads);
	op_vec_release(&held->joined);
}

static bool belong_together(const struct op_sample_record *sample, const struct op_record *chain)
{
	return chain && chain->user_chain.cookie == sample->chain[sample->chain_length - 1];
}

/* `chain` may be NULL, or another sample's. */
static struct op_error *emit_joined(struct op_held *held, const struct op_record *sample,
				    const struct op_record *chain)
{
	struct op_record whole = *sample;
	const uint32_t kernel_length = whole.sample.chain_length -= 2;
	if (belong_together(&sample->sample, chain) && chain->user_chain.length) {
		whole.sample.chain_length += 1 + chain->user_chain.length;
		OP_TRY(op_vec_reserve(&held->joined, whole.sample.chain_length));
		uint64_t *at = mempcpy(held->joined.items, sample->sample.chain,
				       kernel_length * sizeof *at);
		*at++ = OP_CHAIN_USER;
		memcpy(at, chain->user_chain.frames, chain->user_chain.length * sizeof *at);
		whole.sample.chain = held->joined.items;
	}
	return op_sources_consume(held->to, &whole);
}

/* A sleep lasts until now_ns, which is 0 if the thread never ran again. */
static struct op_error *emit_held(struct op_held *held, struct op_held_thread *thread,
				  uint64_t now_ns)
{
	while (thread->samples.count) {
		OP_AUTO_FREE struct op_record *sample =
			thread->samples.items[--thread->samples.count];
		held->bytes -= op_record_size(sample);
		if (held->for_sleeps)
			sample->sample.period = now_ns - OP_MIN(sample->time_ns, now_ns);
		OP_TRY(held->for_sleeps ? op_sources_consume(held->to, sample)
					: emit_joined(held, sample, thread->last_chain));
	}
	return NULL;
}

struct op_error *op_held_drain(struct op_held *held)
{
	OP_VEC_EACH(thread, &held->threads)
		OP_TRY(emit_held(held, thread, 0));
	return NULL;
}

static struct op_error *hold(struct op_held *held, const struct op_record *sample)
{
	struct op_held_thread *thread = op_table_put(&held->threads, &sample->tid);
	if (!thread)
		return op_error_no_memory();
	OP_TRY(op_vec_reserve(&thread->samples, 1));
	struct op_record *copy = op_record_clone(sample);
	if (!copy)
		return op_error_no_memory();
	thread->samples.items[thread->samples.count++] = copy;
	held->bytes += op_record_size(copy);
	return NULL;
}

/* Passes on a thread's samples, and forgets it. */
static struct op_error *let_go(struct op_held *held, uint32_t tid, uint64_t now_ns)
{
	struct op_held_thread *thread = op_table_find(&held->threads, &tid);
	if (!thread)
		return NULL;
	OP_TRY(emit_held(held, thread, now_ns));
	thread_release(thread);
	op_table_remove(&held->threads, &tid);
	return NULL;
}

static struct op_error *take_for_sleeps(struct op_held *held, const struct op_record *record)
{
	const bool is_sample = record->kind == OP_RECORD_SAMPLE;
	/* The idle tasks of all CPUs share one id, and so do threads that have ended. */
	const bool is_one_thread = record->tid && record->tid != UINT32_MAX;
	if (is_sample || record->kind == OP_RECORD_SWITCH_IN || record->kind == OP_RECORD_EXIT)
		OP_TRY(let_go(held, record->tid, is_one_thread ? record->time_ns : 0));
	else if (record->kind == OP_RECORD_FORK) /* a new thread has taken the id */
		OP_TRY(let_go(held, record->tid, 0));
	if (is_sample && record->sample.event == held->sleep_event)
		return hold(held, record);
	if (is_sample) /* an older kernel tells of no switches, so this may be the first news */
		OP_TRY(op_engine_consume(held->to->engine,
					 &(struct op_record){ .kind = OP_RECORD_SWITCH_IN,
							      .pid = record->pid,
							      .tid = record->tid,
							      .time_ns = record->time_ns,
							      .sched.place.cpu = UINT32_MAX }));
	return op_sources_consume(held->to, record);
}

struct op_error *op_held_take(struct op_held *held, const struct op_record *record)
{
	if (held->for_sleeps)
		return record->kind == OP_RECORD_USER_CHAIN ? NULL : take_for_sleeps(held, record);
	/* After an exec, the stack that the kernel walks is the new program's. */
	if (record->kind == OP_RECORD_EXEC || record->kind == OP_RECORD_EXIT)
		OP_TRY(let_go(held, record->tid, 0));
	const bool waits =
		record->kind == OP_RECORD_SAMPLE && op_chain_is_deferred(&record->sample);
	if (!waits && record->kind != OP_RECORD_USER_CHAIN)
		return op_sources_consume(held->to, record);

	struct op_held_thread *thread = op_table_put(&held->threads, &record->tid);
	if (!thread)
		return op_error_no_memory();
	if (!waits) {
		free(thread->last_chain);
		thread->last_chain = op_record_clone(record);
		return thread->last_chain ? emit_held(held, thread, 0) : op_error_no_memory();
	}
	if (belong_together(&record->sample, thread->last_chain))
		return emit_joined(held, record, thread->last_chain);
	OP_TRY(hold(held, record));
	return held->bytes > MOST_HELD_BYTES ? op_held_drain(held) : NULL;
}
