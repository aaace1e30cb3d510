#include "libop/engine/deferred.h"

/* Half a second of one CPU at the default rate, if every stack fills its copy. */
enum {
	MOST_BYTES = 4 << 20
};

static void release_sample(struct op_deferred_sample *sample)
{
	op_process_release(&sample->process);
	free(sample->record);
}

void op_deferred_release(struct op_deferred *deferred)
{
	OP_VEC_EACH(sample, &deferred->samples)
		release_sample(sample);
	op_vec_release(&deferred->samples);
	deferred->bytes = 0;
}

bool op_deferred_add(struct op_deferred *deferred, const struct op_record *record,
		     const struct op_process *process, uint64_t awaited)
{
	if (deferred->bytes > MOST_BYTES || op_vec_reserve(&deferred->samples, 1))
		return false;
	const size_t size = op_record_size(record);
	struct op_deferred_sample sample = {
		.process = { .key = process->key,
			     .program = op_code_hold(process->program),
			     .anonymous = op_code_hold(process->anonymous),
			     .jitdump = op_code_hold(process->jitdump) },
		.record = malloc(size),
		.awaited = awaited,
		.bytes = size + process->space.mappings.count * sizeof(struct op_mapping),
	};
	if (!sample.record || op_space_copy(&sample.process.space, &process->space)) {
		release_sample(&sample);
		return false;
	}
	op_record_copy(sample.record, record);
	deferred->samples.items[deferred->samples.count++] = sample;
	deferred->bytes += sample.bytes;
	return true;
}

struct op_error *op_deferred_retry(struct op_deferred *deferred,
				   struct op_error *(*retry)(void *argument,
							     struct op_deferred_sample *sample,
							     bool *again),
				   void *argument)
{
	struct op_error *err = NULL;
	size_t kept = 0;
	OP_VEC_EACH(sample, &deferred->samples) {
		bool again = err;
		if (!err)
			err = retry(argument, sample, &again);
		if (again) {
			deferred->samples.items[kept++] = *sample;
		} else {
			deferred->bytes -= sample->bytes;
			release_sample(sample);
		}
	}
	deferred->samples.count = kept;
	return err;
}

bool op_deferred_has_up_to(const struct op_deferred *deferred, uint64_t time_ns)
{
	OP_VEC_EACH(sample, &deferred->samples)
		if (sample->record->time_ns <= time_ns)
			return true;
	return false;
}
