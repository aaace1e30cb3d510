/* Fits the copy of the user stack to the programs that are sampled. The kernel spends time on every
 * byte of it, and the ring room, so it starts small. It grows as soon as stacks run out of it, and
 * shrinks when they have long needed far less. An event's size is fixed, so each change reopens the
 * events. */
#include "daemon/source/rings/state.h"

#include "libop/base/clock.h"
#include "libop/engine/stack_demand.h"

/* At first the rings are read often, so that a short program is not over before the copy fits. */
#define EARLY_NS (300 * OP_MILLISECOND_NS)
#define EARLY_READ_NS (10 * OP_MILLISECOND_NS)

/* Stacks are judged over a window. It doubles whenever shrinking has proved a mistake. */
#define SHORTEST_WINDOW_NS (2 * OP_SECOND_NS)
#define LONGEST_WINDOW_NS (64 * OP_SECOND_NS)

/* After an overflow, the copy does not change again for this long. */
#define HOLD_NS (500 * OP_MILLISECOND_NS)

enum {
	GROWTH = 4, /* a stack that ran out does not tell how much more it has */
	LEAST_STACKS_TO_GROW = 3,
	ONE_IN_TO_GROW = 50,
	ONE_IN_TO_KEEP = 200,
	RING_FILLS_A_SECOND = 32, /* at most, or the reader would often come too late */
	SPARE_RECORD_BYTES = 64,
};

/* The kernel cuts the copy to fit a record, but forgets the fields that come after it. */
static uint32_t most_in_a_record(const struct op_sampler *sampler)
{
	const uint32_t rest =
		op_sample_bytes(sampler) - sampler->stack_size.bytes + SPARE_RECORD_BYTES;
	return OP_MOST_USER_STACK_BYTES -
	       OP_MIN(rest, OP_MOST_USER_STACK_BYTES - OP_USER_STACK_BYTES);
}

void op_stack_size_fit(struct op_sampler *sampler)
{
	struct op_stack_size *size = &sampler->stack_size;
	const uint32_t fixed = sampler->request.stack_bytes;
	*size = (struct op_stack_size){ .adapts = sampler->by_tables && !fixed,
					.window_ns = SHORTEST_WINDOW_NS };
	if (!sampler->registers)
		return;
	if (fixed)
		size->bytes = OP_MIN(fixed, most_in_a_record(sampler)) & ~UINT32_C(7);
	else
		size->bytes = sampler->by_tables ? OP_USER_STACK_BYTES : OP_TOP_OF_STACK_BYTES;
}

void op_stack_size_start(struct op_sampler *sampler)
{
	struct op_stack_size *size = &sampler->stack_size;
	size->reviewed_ns = size->window_start_ns = op_clock_ns(CLOCK_MONOTONIC);
	size->early_until_ns = size->reviewed_ns + EARLY_NS;
}

uint64_t op_stack_size_deadline_ns(const struct op_sampler *sampler)
{
	const struct op_stack_size *size = &sampler->stack_size;
	return size->adapts && sampler->request.pid && size->reviewed_ns < size->early_until_ns
		       ? size->reviewed_ns + EARLY_READ_NS
		       : UINT64_MAX;
}

/* The least size at which no more than one stack in so many runs out. */
static uint32_t size_for(const struct op_stack_demand *demand, uint32_t one_in, uint32_t ignored)
{
	uint64_t all = 0;
	for (unsigned step = 0; step < OP_DEMAND_STEPS; step++)
		all += demand->stacks[step];
	uint64_t deeper = 0;
	unsigned step = OP_DEMAND_STEPS - 1;
	for (; step; step--) {
		deeper += demand->stacks[step];
		if (deeper > ignored && deeper * one_in > all)
			break;
	}
	return (step + 1) * OP_DEMAND_STEP_BYTES;
}

static uint32_t most_affordable(const struct op_sampler *sampler)
{
	const uint64_t by_ring = (uint64_t)sampler->ring_bytes * RING_FILLS_A_SECOND /
				 OP_MAX(op_highest_rate_hz(sampler), 1000);
	const uint32_t most = (uint32_t)OP_MIN(by_ring, most_in_a_record(sampler)) & ~UINT32_C(7);
	return OP_MAX(most, OP_USER_STACK_BYTES);
}

/* With a large copy the reader is woken when a quarter of a ring is used. */
static bool reader_is_late(const struct op_sampler *sampler, uint32_t eighths)
{
	OP_EACH_CPU(cpu, sampler)
		if (op_ring_head(&cpu->ring) - cpu->ring.tail >= cpu->ring.size / 8 * eighths)
			return true;
	return false;
}

uint32_t op_stack_size_ring_bytes(struct op_sampler *sampler)
{
	struct op_stack_size *size = &sampler->stack_size;
	if (size->bytes <= OP_USER_STACK_BYTES) {
		const uint32_t usual = size->usual_ring_bytes;
		size->usual_ring_bytes = 0;
		return usual ? usual : sampler->ring_bytes;
	}
	if (!size->adapts || size->usual_ring_bytes || !sampler->running ||
	    !reader_is_late(sampler, 4))
		return sampler->ring_bytes;
	size->usual_ring_bytes = sampler->ring_bytes;
	return op_ring_bytes_wanted(sampler);
}

static uint32_t next_size(struct op_sampler *sampler, const struct op_stack_demand *demand,
			  bool window_is_over)
{
	struct op_stack_size *size = &sampler->stack_size;
	if (size->reviewed_ns < size->held_until_ns)
		return size->bytes;
	/* A stack that ends early is a smaller harm than a lost sample. */
	if (size->bytes > OP_USER_STACK_BYTES && size->usual_ring_bytes &&
	    reader_is_late(sampler, 7)) {
		size->held_until_ns = size->reviewed_ns + HOLD_NS;
		return OP_MAX(size->bytes / 2 & ~UINT32_C(7), OP_USER_STACK_BYTES);
	}
	const uint32_t wanted = size_for(demand, ONE_IN_TO_GROW, LEAST_STACKS_TO_GROW - 1);
	if (wanted > size->bytes)
		return OP_MIN(OP_MAX(wanted, GROWTH * size->bytes), most_affordable(sampler));
	const uint32_t enough = size_for(demand, ONE_IN_TO_KEEP, 0);
	return window_is_over && enough <= size->bytes - size->bytes / 3 ? enough : size->bytes;
}

bool op_stack_size_review(struct op_sampler *sampler)
{
	struct op_stack_size *size = &sampler->stack_size;
	if (!sampler->by_tables)
		return false;
	size->reviewed_ns = op_clock_ns(CLOCK_MONOTONIC);
	if (!sampler->engine || !sampler->running)
		return false;
	struct op_stack_demand *demand = op_engine_stack_demand(sampler->engine);
	if (demand->uncopied.size)
		op_stack_pages_map(&sampler->stack_pages, demand->uncopied);
	demand->uncopied.size = 0;
	if (!size->adapts)
		return false;
	const bool window_is_over = size->reviewed_ns - size->window_start_ns >= size->window_ns;
	const uint32_t before = size->bytes;
	size->bytes = next_size(sampler, demand, window_is_over);
	if (size->bytes > before && size->has_shrunk)
		size->window_ns = OP_MIN(2 * size->window_ns, LONGEST_WINDOW_NS);
	if (size->bytes != before)
		size->has_shrunk = size->bytes < before && size->reviewed_ns >= size->held_until_ns;
	if (size->bytes != before || window_is_over) {
		*demand = (struct op_stack_demand){ .stacks = { 0 } };
		size->window_start_ns = size->reviewed_ns;
	}
	return size->bytes != before;
}
