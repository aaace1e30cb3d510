#include "libop/engine/order.h"

/* The buffer keeps this much room for good. */
#define USUAL_BYTES (256 << 10)

/* The buffer moves as it grows. */
static struct op_record *record_at(const struct op_order *order, size_t at)
{
	struct op_record *record = (struct op_record *)(order->records.bytes + at);
	op_record_moved(record);
	return record;
}

void op_order_release(struct op_order *order)
{
	op_buffer_release(&order->records);
	op_vec_release(&order->queue);
	op_vec_release(&order->spare);
	*order = (struct op_order){ 0 };
}

void op_order_expect_anything(struct op_order *order, uint64_t from_ns)
{
	order->all_pending_ns =
		order->all_pending ? OP_MIN(order->all_pending_ns, from_ns) : from_ns;
	order->all_pending = true;
}

void op_order_expect(struct op_order *order, const struct op_record *record)
{
	if (!record || record->kind == OP_RECORD_CGROUP ||
	    record->kind == OP_RECORD_KERNEL_SYMBOL ||
	    (record->kind == OP_RECORD_LEDGER && record->ledger.tracking_broken))
		op_order_expect_anything(order, record ? record->time_ns : 0);
	else if (record->kind != OP_RECORD_LEDGER && record->kind != OP_RECORD_SAMPLE &&
		 !op_record_is_sched(record))
		order->pending[record->pid / 32 % OP_COUNT_OF(order->pending)] |=
			1U << record->pid % 32;
}

/* A sample from before a record would be delivered before it in any case. */
static bool is_pending(const struct op_order *order, const struct op_record *sample)
{
	const uint32_t pid = sample->pid;
	return (order->pending[pid / 32 % OP_COUNT_OF(order->pending)] >> pid % 32 & 1) ||
	       (order->all_pending && sample->time_ns >= order->all_pending_ns);
}

static __attribute__((noinline)) struct op_error *enqueue(struct op_order *order,
							  const struct op_record *record)
{
	OP_TRY(op_vec_reserve(&order->queue, 1));
	const size_t at = order->records.size;
	void *room = op_buffer_extend(&order->records, op_record_size(record));
	if (!room) {
		order->records.failed = false; /* nothing was added, so the queue is still whole */
		return op_error_no_memory();
	}
	op_record_copy(room, record);

	order->queue.items[order->queue.count++] = (struct op_queued){ record->time_ns, at };
	order->tracking_count += record->kind != OP_RECORD_SAMPLE;
	op_order_expect(order, record);
	return NULL;
}

struct op_error *op_order_push(struct op_order *order, const struct op_record *record)
{
	order->latest_ns = OP_MAX(order->latest_ns, record->time_ns);
	if (order->shortcut.consume && record->kind == OP_RECORD_SAMPLE &&
	    !is_pending(order, record))
		return order->shortcut.consume(order->shortcut.argument, record);
	return enqueue(order, record);
}

static size_t end_of_run(const struct op_queued *items, size_t start, size_t count)
{
	size_t end = OP_MIN(start + 1, count);
	while (end < count && items[end - 1].time_ns <= items[end].time_ns)
		end++;
	return end;
}

/* Merges neighbouring ascending runs, and returns how many are left. */
static size_t merge_runs(const struct op_queued *from, struct op_queued *to, size_t count)
{
	size_t runs = 0;
	for (size_t left = 0; left < count; runs++) {
		const size_t middle = end_of_run(from, left, count);
		const size_t end = end_of_run(from, middle, count);
		size_t right = middle;
		while (left < middle || right < end) {
			const bool take_left =
				right == end ||
				(left < middle && from[left].time_ns <= from[right].time_ns);
			*to++ = from[take_left ? left++ : right++];
		}
		left = end;
	}
	return runs;
}

/* Each ring's records are one ascending run, so a natural merge sort needs few passes. */
static void sort_by_time(struct op_queued *items, struct op_queued *spare, size_t count)
{
	while (merge_runs(items, spare, count) > 1)
		if (merge_runs(spare, items, count) <= 1)
			return;
	memcpy(items, spare, count * sizeof *items);
}

static int by_position(const void *a, const void *b)
{
	return OP_ORDER(((const struct op_queued *)a)->at, ((const struct op_queued *)b)->at);
}

/* Moves the records that are still queued to the start of the buffer. */
static void compact(struct op_order *order, bool reordered)
{
	if (reordered)
		op_vec_sort(&order->queue, by_position);
	memset(order->pending, 0, sizeof order->pending);
	order->all_pending = false;
	size_t end = 0;
	OP_VEC_EACH(queued, &order->queue) {
		const struct op_record *record = record_at(order, queued->at);
		op_order_expect(order, record);
		const size_t size = op_record_size(record);
		memmove(order->records.bytes + end, record, size);
		queued->at = end;
		end += size;
	}
	op_buffer_truncate(&order->records, end);
}

/* A burst of stacks must not set the recorder's size from then on. */
static void give_back_room(struct op_buffer *records, size_t needed)
{
	const size_t half = records->capacity / 2;
	uint8_t *bytes =
		half >= USUAL_BYTES && needed < half / 2 ? realloc(records->bytes, half) : NULL;
	if (bytes) {
		records->bytes = bytes;
		records->capacity = half;
	}
}

struct op_error *op_order_deliver(struct op_order *order, uint64_t limit_ns, op_record_fn *consume,
				  void *argument)
{
	const bool reordered = order->tracking_count;
	if (reordered) {
		OP_TRY(op_vec_reserve(&order->spare, order->queue.count));
		sort_by_time(order->queue.items, order->spare.items, order->queue.count);
	}

	struct op_error *err = NULL;
	size_t kept = 0;
	OP_VEC_EACH(queued, &order->queue) {
		if (err || queued->time_ns > limit_ns) {
			order->queue.items[kept++] = *queued;
			continue;
		}
		const struct op_record *record = record_at(order, queued->at);
		order->tracking_count -= record->kind != OP_RECORD_SAMPLE;
		err = consume(argument, record);
	}
	order->queue.count = kept;
	const size_t needed = order->records.size;
	compact(order, reordered);
	give_back_room(&order->records, needed);
	return err;
}
