#include "libop/engine/wait_batches.h"

#include "libop/base/clock.h"

/* Whatever the threshold, a batch is full at either of these. */
#define MOST_DRAWN_NS (100 * OP_MILLISECOND_NS)
#define MOST_BATCH_NS OP_SECOND_NS

/* SplitMix64. */
static uint64_t next_random(struct op_wait_batcher *batcher)
{
	uint64_t bits = batcher->random += UINT64_C(0x9e3779b97f4a7c15);
	bits = (bits ^ bits >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
	bits = (bits ^ bits >> 27) * UINT64_C(0x94d049bb133111eb);
	return bits ^ bits >> 31;
}

struct op_error *op_wait_batch_count(const struct op_wait_batcher *batcher,
				     struct op_wait_batch *batch, uint64_t now_ns)
{
	if (!batch->place)
		return NULL;
	const struct op_wait_part part = { .place = batch->place,
					   .kind = batch->kind,
					   .time_ns = now_ns,
					   .blocked_ns = batch->total_ns,
					   .samples = 1 };
	struct op_error *err = op_wait_counts_add(batcher->counts, &part);
	op_held_place_assign(batcher->counts->places, &batch->place, NULL);
	batch->total_ns = batch->drawn_ns = 0;
	return err;
}

/* Taking each newcomer with the chance of its share so far leaves every wait of the batch with the
 * chance of its share of the whole. Waits that were passed over do not fill a batch, or it would
 * have too few others to choose among by length. */
struct op_error *op_wait_batch_add(struct op_wait_batcher *batcher, struct op_wait_batch *batch,
				   const struct op_short_wait *wait, uint64_t now_ns)
{
	if (!wait->length_ns)
		return NULL;
	batch->total_ns += wait->length_ns;
	const bool is_drawn = !wait->passed_over || wait->place->has_address;
	batch->drawn_ns += is_drawn ? wait->length_ns : 0;
	if (is_drawn ? next_random(batcher) % batch->drawn_ns < wait->length_ns : !batch->place) {
		op_held_place_assign(batcher->counts->places, &batch->place, wait->place);
		batch->kind = wait->kind;
	}
	return batch->drawn_ns < OP_MIN(batcher->threshold_ns, MOST_DRAWN_NS) &&
			       batch->total_ns < MOST_BATCH_NS
		       ? NULL
		       : op_wait_batch_count(batcher, batch, now_ns);
}
