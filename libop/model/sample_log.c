#include "libop/model/sample_log.h"

#define BLOCK_WORDS 4088
#define BLOCK_BYTES(words) (sizeof(struct op_log_block) + (words) * sizeof(uint32_t))

void op_sample_log_free(struct op_sample_log *log)
{
	if (!log)
		return;
	OP_VEC_EACH(block, &log->blocks)
		free(*block);
	op_vec_release(&log->blocks);
	op_vec_release(&log->wanted);
	op_vec_release(&log->counts);
	op_vec_release(&log->stacks);
	free(log);
}

uint64_t op_sample_log_bytes(const struct op_sample_log *log)
{
	return log ? log->block_bytes + log->counts.capacity * sizeof *log->counts.items +
			       log->stacks.capacity * sizeof *log->stacks.items
		   : 0;
}

static void end_block(struct op_sample_log *log)
{
	if (!log->next)
		return;
	struct op_log_block *block = log->blocks.items[log->blocks.count - 1];
	block->count = (uint32_t)(log->next - block->words);
	block->samples = (uint32_t)log->samples - block->samples;
	block->last_tick = log->last_tick_ns / OP_LOG_TICK_NS;
	log->next = log->full = NULL;
	log->block_bytes -= BLOCK_BYTES(BLOCK_WORDS) - BLOCK_BYTES(block->count);
	struct op_log_block *smaller = realloc(block, BLOCK_BYTES(block->count));
	if (smaller)
		log->blocks.items[log->blocks.count - 1] = smaller;
}

static bool begin_block(struct op_sample_log *log)
{
	end_block(log);
	struct op_log_block *block = log->incomplete ? NULL : malloc(BLOCK_BYTES(BLOCK_WORDS));
	OP_SCOPED(op_error) err = block ? op_vec_push(&log->blocks, block) : NULL;
	if (!block || err) {
		free(block);
		return false;
	}
	block->samples = (uint32_t)log->samples; /* until it ends */
	log->next = block->words;
	log->full = block->words + BLOCK_WORDS - OP_LOG_MOST_SAMPLE_WORDS;
	log->block_bytes += BLOCK_BYTES(BLOCK_WORDS);
	log->last_tick_ns = 0;
	log->high_row = 0;
	memset(log->threads, 0, sizeof log->threads);
	return true;
}

static void put_wide(struct op_sample_log *log, uint64_t value)
{
	*log->next++ = (uint32_t)value;
	*log->next++ = (uint32_t)(value >> 32);
}

bool op_sample_log_prepare(struct op_sample_log *log, uint32_t row, uint64_t boot_ns,
			   struct op_thread_id thread, struct op_tally tally)
{
	const bool is_first = log->next >= log->full;
	if (is_first && !begin_block(log)) {
		log->incomplete = true;
		return false;
	}
	const uint64_t reach_ns = OP_LOG_NO_TICKS * OP_LOG_TICK_NS;
	if (is_first || (boot_ns < log->tick_ns ? log->tick_ns - boot_ns
						: boot_ns - log->tick_ns) >= reach_ns) {
		*log->next++ = OP_LOG_TIME;
		put_wide(log, boot_ns / OP_LOG_TICK_NS);
		log->tick_ns = boot_ns - boot_ns % OP_LOG_TICK_NS;
	}
	struct op_thread_id *slot = &log->threads[thread.tid % OP_LOG_THREADS];
	if (thread.tid != slot->tid || thread.pid != slot->pid) {
		*log->next++ = OP_LOG_THREAD;
		*log->next++ = thread.pid;
		*log->next++ = thread.tid;
		*slot = thread;
	}
	if (row >> OP_LOG_ROW_BITS != log->high_row) {
		log->high_row = row >> OP_LOG_ROW_BITS;
		*log->next++ = log->high_row << 8 | OP_LOG_HIGH_ROW;
	}
	if (!is_first && tally.samples == log->tally.samples && tally.period == log->tally.period)
		return true;
	if (tally.samples == 1 && tally.period <= UINT32_MAX >> 8) {
		*log->next++ = (uint32_t)tally.period << 8 | OP_LOG_PERIOD;
	} else {
		*log->next++ = OP_LOG_TALLY;
		put_wide(log, tally.samples);
		put_wide(log, tally.period);
	}
	log->tally = tally;
	return true;
}

void op_sample_log_close(struct op_sample_log *log, const struct op_session *flush)
{
	end_block(log);
	OP_SCOPED(op_error) err = op_vec_reserve(&log->counts, flush->counts.count);
	if (!err)
		err = op_vec_reserve(&log->stacks, flush->stacks.count);
	if (err) {
		log->incomplete = true;
		return;
	}
	log->counts.count = flush->counts.count;
	log->stacks.count = flush->stacks.count;
	for (size_t i = 0; i < flush->counts.count; i++)
		log->counts.items[i] = flush->counts.items[i].key;
	for (size_t i = 0; i < flush->stacks.count; i++)
		log->stacks.items[i] = flush->stacks.items[i].key;
}

uint64_t op_sample_log_drop_block(struct op_sample_log *log)
{
	const uint64_t after_ns = (log->blocks.items[0]->last_tick + 1) * OP_LOG_TICK_NS;
	log->block_bytes -= BLOCK_BYTES(log->blocks.items[0]->count);
	log->samples -= log->blocks.items[0]->samples;
	free(log->blocks.items[0]);
	op_vec_splice(&log->blocks, 0, 1, 0);
	return after_ns;
}
