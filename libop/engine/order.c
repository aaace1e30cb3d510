#include "libop/engine/order.h"

/* A queued record is followed by what it points to, and padded to keep the next one aligned. */
static size_t stored_size(const struct op_record *record, const char *path)
{
	size_t size = sizeof *record;
	if (record->kind == OP_RECORD_SAMPLE)
		size += record->sample.chain_length * sizeof(uint64_t) +
			record->sample.branch_count * sizeof(struct op_taken_branch);
	else if (record->kind == OP_RECORD_MAPPING)
		size += strlen(path) + 1;
	return (size + 7) & ~(size_t)7;
}

static struct op_record *record_at(const struct op_order *order, size_t at)
{
	return (struct op_record *)(order->records.bytes + at);
}

/* The buffer moves, so the pointers are set only when a record is about to be used. */
static struct op_record *with_pointers(struct op_record *record)
{
	if (record->kind == OP_RECORD_SAMPLE) {
		record->sample.chain = (const uint64_t *)(record + 1);
		record->sample.branches =
			(const void *)(record->sample.chain + record->sample.chain_length);
	} else if (record->kind == OP_RECORD_MAPPING) {
		record->mapping.path = (const char *)(record + 1);
	}
	return record;
}

static void copy_tail(struct op_record *copy, const struct op_record *record)
{
	if (record->kind == OP_RECORD_MAPPING)
		memcpy(copy + 1, record->mapping.path, strlen(record->mapping.path) + 1);
	if (record->kind != OP_RECORD_SAMPLE)
		return;
	const struct op_sample_record *sample = &record->sample;
	uint64_t *chain = (uint64_t *)(copy + 1);
	if (sample->chain_length)
		memcpy(chain, sample->chain, sample->chain_length * sizeof *chain);
	if (sample->branch_count)
		memcpy(chain + sample->chain_length, sample->branches,
		       sample->branch_count * sizeof *sample->branches);
}

void op_order_release(struct op_order *order)
{
	op_buffer_release(&order->records);
	op_vec_release(&order->queue);
	op_vec_release(&order->spare);
	*order = (struct op_order){ 0 };
}

struct op_error *op_order_push(struct op_order *order, const struct op_record *record)
{
	OP_TRY(op_vec_reserve(&order->queue, 1));
	const size_t at = order->records.size;
	if (!op_buffer_extend(&order->records, stored_size(record, record->mapping.path))) {
		order->records.failed = false; /* nothing was added, so the queue is still whole */
		return op_error_no_memory();
	}
	*record_at(order, at) = *record;
	copy_tail(record_at(order, at), record);

	order->queue.items[order->queue.count++] = (struct op_queued){ record->time_ns, at };
	order->tracking_count += record->kind != OP_RECORD_SAMPLE;
	order->latest_ns = OP_MAX(order->latest_ns, record->time_ns);
	return NULL;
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
	size_t end = 0;
	OP_VEC_EACH(queued, &order->queue) {
		const struct op_record *record = record_at(order, queued->at);
		const size_t size = stored_size(record, (const char *)(record + 1));
		memmove(record_at(order, end), record, size);
		queued->at = end;
		end += size;
	}
	op_buffer_truncate(&order->records, end);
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
		const struct op_record *record = with_pointers(record_at(order, queued->at));
		order->tracking_count -= record->kind != OP_RECORD_SAMPLE;
		err = consume(argument, record);
	}
	order->queue.count = kept;
	compact(order, reordered);
	return err;
}
