#include "pp/import/replay/deferred_chains.h"

enum {
	MOST_HELD_BYTES = 256 << 20
};

static void thread_release(struct op_chain_thread *thread)
{
	OP_VEC_EACH(sample, &thread->samples)
		free(*sample);
	op_vec_release(&thread->samples);
	free(thread->last_chain);
}

void op_deferred_chains_release(struct op_deferred_chains *chains)
{
	OP_VEC_EACH(thread, &chains->threads)
		thread_release(thread);
	op_table_release(&chains->threads);
	op_vec_release(&chains->joined);
}

static bool belong_together(const struct op_sample_record *sample, const struct op_record *chain)
{
	return chain && chain->user_chain.cookie == sample->chain[sample->chain_length - 1];
}

/* `chain` may be NULL, or another sample's. */
static struct op_error *emit_joined(struct op_deferred_chains *chains,
				    const struct op_record *sample, const struct op_record *chain,
				    struct op_sources *to)
{
	struct op_record whole = *sample;
	const uint32_t kernel_length = whole.sample.chain_length -= 2;
	if (belong_together(&sample->sample, chain) && chain->user_chain.length) {
		whole.sample.chain_length += 1 + chain->user_chain.length;
		OP_TRY(op_vec_reserve(&chains->joined, whole.sample.chain_length));
		uint64_t *at = mempcpy(chains->joined.items, sample->sample.chain,
				       kernel_length * sizeof *at);
		*at++ = OP_CHAIN_USER;
		memcpy(at, chain->user_chain.frames, chain->user_chain.length * sizeof *at);
		whole.sample.chain = chains->joined.items;
	}
	return op_sources_consume(to, &whole);
}

static struct op_error *emit_held(struct op_deferred_chains *chains, struct op_chain_thread *thread,
				  struct op_sources *to)
{
	while (thread->samples.count) {
		OP_AUTO_FREE struct op_record *sample =
			thread->samples.items[--thread->samples.count];
		chains->held_bytes -= op_record_size(sample);
		OP_TRY(emit_joined(chains, sample, thread->last_chain, to));
	}
	return NULL;
}

struct op_error *op_deferred_chains_drain(struct op_deferred_chains *chains, struct op_sources *to)
{
	OP_VEC_EACH(thread, &chains->threads)
		OP_TRY(emit_held(chains, thread, to));
	return NULL;
}

static struct op_error *take_sample(struct op_deferred_chains *chains,
				    struct op_chain_thread *thread, const struct op_record *sample,
				    struct op_sources *to)
{
	if (belong_together(&sample->sample, thread->last_chain))
		return emit_joined(chains, sample, thread->last_chain, to);
	OP_TRY(op_vec_reserve(&thread->samples, 1));
	struct op_record *copy = op_record_clone(sample);
	if (!copy)
		return op_error_no_memory();
	thread->samples.items[thread->samples.count++] = copy;
	chains->held_bytes += op_record_size(copy);
	return chains->held_bytes > MOST_HELD_BYTES ? op_deferred_chains_drain(chains, to) : NULL;
}

/* After an exec, the stack that the kernel walks is the new program's. */
static struct op_error *end_thread(struct op_deferred_chains *chains, uint32_t tid,
				   struct op_sources *to)
{
	struct op_chain_thread *thread = op_table_find(&chains->threads, &tid);
	if (!thread)
		return NULL;
	OP_TRY(emit_held(chains, thread, to));
	thread_release(thread);
	op_table_remove(&chains->threads, &tid);
	return NULL;
}

struct op_error *op_deferred_chains_take(struct op_deferred_chains *chains,
					 const struct op_record *record, struct op_sources *to)
{
	if (record->kind == OP_RECORD_EXEC || record->kind == OP_RECORD_EXIT)
		OP_TRY(end_thread(chains, record->tid, to));
	const bool waits =
		record->kind == OP_RECORD_SAMPLE && op_chain_is_deferred(&record->sample);
	if (!waits && record->kind != OP_RECORD_USER_CHAIN)
		return op_sources_consume(to, record);

	struct op_chain_thread *thread = op_table_put(&chains->threads, &record->tid);
	if (!thread)
		return op_error_no_memory();
	if (waits)
		return take_sample(chains, thread, record, to);
	free(thread->last_chain);
	thread->last_chain = op_record_clone(record);
	return thread->last_chain ? emit_held(chains, thread, to) : op_error_no_memory();
}
