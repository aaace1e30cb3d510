#include "libop/engine/unwind_queue.h"

/* Half a second of one CPU at the default rate, if every stack fills its copy. */
enum {
	MOST_BYTES = 4 << 20
};

static void release_sample(struct op_unwind_queued *sample)
{
	op_process_release(&sample->process);
	free(sample->record);
}

void op_unwind_queue_release(struct op_unwind_queue *queue)
{
	OP_VEC_EACH(sample, &queue->samples)
		release_sample(sample);
	op_vec_release(&queue->samples);
	queue->bytes = 0;
}

bool op_unwind_queue_add(struct op_unwind_queue *queue, const struct op_record *record,
			 const struct op_process *process, uint64_t awaited)
{
	if (queue->bytes > MOST_BYTES || op_vec_reserve(&queue->samples, 1))
		return false;
	const size_t size = op_record_size(record);
	struct op_unwind_queued sample = {
		.process = { .key = process->key,
			     .program = op_mapped_file_hold(process->program),
			     .anonymous = op_mapped_file_hold(process->anonymous),
			     .jitdump = op_mapped_file_hold(process->jitdump) },
		.record = malloc(size),
		.awaited = awaited,
		.bytes = size + process->space.mappings.count * sizeof(struct op_mapping),
	};
	if (!sample.record || op_space_copy(&sample.process.space, &process->space)) {
		release_sample(&sample);
		return false;
	}
	op_record_copy(sample.record, record);
	queue->samples.items[queue->samples.count++] = sample;
	queue->bytes += sample.bytes;
	return true;
}

struct op_error *op_unwind_queue_retry(struct op_unwind_queue *queue,
				       struct op_error *(*retry)(void *argument,
								 struct op_unwind_queued *sample,
								 bool *again),
				       void *argument)
{
	struct op_error *err = NULL;
	size_t kept = 0;
	OP_VEC_EACH(sample, &queue->samples) {
		bool again = err;
		if (!err)
			err = retry(argument, sample, &again);
		if (again) {
			queue->samples.items[kept++] = *sample;
		} else {
			queue->bytes -= sample->bytes;
			release_sample(sample);
		}
	}
	queue->samples.count = kept;
	return err;
}

bool op_unwind_queue_has_up_to(const struct op_unwind_queue *queue, uint64_t time_ns)
{
	OP_VEC_EACH(sample, &queue->samples)
		if (sample->record->time_ns <= time_ns)
			return true;
	return false;
}
