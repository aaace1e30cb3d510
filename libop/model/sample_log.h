/* When each sample of one flush was taken, and in which thread, in about four bytes a sample.
 *
 * The engine adds to a log as it counts, and the flush carries it while its addresses get their
 * names and its interrupts their mode. Only then does log_timeline.h turn it into a timeline, in
 * whatever detail is wanted. A log is never stored, packed or merged.
 *
 * It is a list of blocks of 32-bit words, each of which can be read without those before it. From
 * its low end, a sample's word has the milliseconds since the last sample, a slot in a small table
 * of threads, and its row. The highest values of the first byte instead make the word a change to
 * that table, or to what the following samples have in common. */
#pragma once

#include "libop/base/clock.h"
#include "libop/model/session.h"

#define OP_LOG_TICK_NS OP_MILLISECOND_NS

/* A row is twice the position of a count or a stack, plus one for a stack. */
#define OP_LOG_ROW(position, is_stack) ((uint32_t)(position) << 1 | (is_stack))

enum {
	OP_LOG_NO_TICKS = 125, /* less is a step back in time, as from one CPU's ring to the next */
	OP_LOG_PERIOD = 251,   /* one sample, with the period in the rest of the word */
	OP_LOG_TALLY,          /* samples and period follow, in two words each */
	OP_LOG_THREAD,         /* a pid and a tid follow */
	OP_LOG_TIME,           /* the tick follows, in two words */
	OP_LOG_HIGH_ROW,       /* the rest of the word has the bits of rows above OP_LOG_ROW_BITS */

	OP_LOG_THREADS = 32,
	OP_LOG_ROW_BITS = 19,
	OP_LOG_MOST_SAMPLE_WORDS = 13,
};

struct op_log_block {
	uint64_t last_tick; /* no sample in it is later */
	uint32_t samples;
	uint32_t count; /* of words */
	uint32_t words[];
};

/* A time of which every sample is wanted. */
struct op_wanted_time {
	uint64_t start_ns, end_ns;
	enum op_interest interest;
};

struct op_sample_log {
	OP_VEC(struct op_log_block *) blocks;
	uint64_t samples;
	uint64_t block_bytes;
	bool incomplete; /* it lacks samples, so it can give no timeline */
	OP_VEC(struct op_wanted_time) wanted;

	/* From op_sample_log_close() on: the key of each row, at the position that the row then
	 * had. Whoever changes the flush's contexts, frames or offsets changes these too. */
	OP_VEC(struct op_count_key) counts;
	OP_VEC(struct op_stack_key) stacks;

	/* Until then: the last block, and what its next sample is compared with. */
	uint32_t *next, *full;
	uint64_t tick_ns, last_tick_ns;
	struct op_tally tally;
	uint32_t high_row;
	struct op_thread_id threads[OP_LOG_THREADS]; /* by tid, modulo their number */
};

/* All zeroes, from calloc(), is an empty log. */
void op_sample_log_free(struct op_sample_log *log);
OP_DEFINE_SCOPED(op_sample_log)

uint64_t op_sample_log_bytes(const struct op_sample_log *log);

/* The rare half of op_sample_log_add(). False if the sample cannot be logged. */
bool op_sample_log_prepare(struct op_sample_log *log, uint32_t row, uint64_t boot_ns,
			   struct op_thread_id thread, struct op_tally tally);

/* Allocates a block now and then. Without memory the log becomes incomplete. */
static inline void op_sample_log_add(struct op_sample_log *log, uint32_t row, uint64_t boot_ns,
				     struct op_thread_id thread, struct op_tally tally)
{
	const uint64_t bias_ns = OP_LOG_NO_TICKS * OP_LOG_TICK_NS;
	const uint32_t slot = thread.tid % OP_LOG_THREADS;
	if ((log->next >= log->full || row >> OP_LOG_ROW_BITS != log->high_row ||
	     boot_ns + bias_ns - log->tick_ns >= OP_LOG_PERIOD * OP_LOG_TICK_NS ||
	     memcmp(&thread, &log->threads[slot], sizeof thread) != 0 ||
	     tally.samples != log->tally.samples || tally.period != log->tally.period) &&
	    !op_sample_log_prepare(log, row, boot_ns, thread, tally))
		return;
	const uint32_t ticks =
		(uint32_t)(boot_ns + bias_ns - log->tick_ns) / (uint32_t)OP_LOG_TICK_NS;
	log->tick_ns += ticks * OP_LOG_TICK_NS - bias_ns;
	log->last_tick_ns = OP_MAX(log->last_tick_ns, log->tick_ns);
	log->samples++;
	*log->next++ = row << (32 - OP_LOG_ROW_BITS) | slot << 8 | ticks;
}

/* Ends the log, whose rows are those of this flush. */
void op_sample_log_close(struct op_sample_log *log, const struct op_session *flush);

/* Frees the oldest block of a closed log. Returns the time from which it still has every sample. */
uint64_t op_sample_log_drop_block(struct op_sample_log *log);

struct op_log_reader {
	const uint32_t *next, *end;
	uint64_t tick; /* boot time over OP_LOG_TICK_NS */
	struct op_tally tally;
	uint32_t word, high_row;
	struct op_thread_id *threads;
};

/* `threads` is room to work in. */
static inline struct op_log_reader op_log_reader_of(const struct op_log_block *block,
						    struct op_thread_id threads[OP_LOG_THREADS])
{
	memset(threads, 0, OP_LOG_THREADS * sizeof *threads);
	return (struct op_log_reader){ block->words, block->words + block->count,
				       .threads = threads };
}

/* Moves to the next sample. False at the end. */
static inline bool op_log_read(struct op_log_reader *reader)
{
	while (reader->next < reader->end) {
		reader->word = *reader->next++;
		const uint32_t *const more = reader->next;
		const uint32_t code = reader->word & 0xff;
		if (__builtin_expect(code < OP_LOG_PERIOD, true)) {
			reader->tick += (uint64_t)code - OP_LOG_NO_TICKS;
			return true;
		}
		if (code == OP_LOG_THREAD) {
			reader->threads[more[1] % OP_LOG_THREADS] =
				(struct op_thread_id){ more[0], more[1] };
			reader->next += 2;
		} else if (code == OP_LOG_PERIOD) {
			reader->tally = (struct op_tally){ 1, reader->word >> 8 };
		} else if (code == OP_LOG_TALLY) {
			reader->tally = (struct op_tally){ more[0] | (uint64_t)more[1] << 32,
							   more[2] | (uint64_t)more[3] << 32 };
			reader->next += 4;
		} else if (code == OP_LOG_TIME) {
			reader->tick = more[0] | (uint64_t)more[1] << 32;
			reader->next += 2;
		} else {
			reader->high_row = reader->word >> 8 << OP_LOG_ROW_BITS;
		}
	}
	return false;
}

static inline uint32_t op_log_row(const struct op_log_reader *reader)
{
	return reader->high_row | reader->word >> (32 - OP_LOG_ROW_BITS);
}

static inline struct op_thread_id op_log_thread(const struct op_log_reader *reader)
{
	return reader->threads[(reader->word >> 8) % OP_LOG_THREADS];
}
