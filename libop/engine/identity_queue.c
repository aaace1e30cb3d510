#include "libop/engine/identity_queue.h"

/* Some 20,000 plain samples: twenty seconds of one CPU at the default rate. */
enum {
	MOST_BYTES = 2 << 20
};

static struct op_located *sample_at(const struct op_identity_queue *queue, size_t at)
{
	return (struct op_located *)(queue->samples.bytes + at);
}

static void drop_handles(const struct op_located *sample)
{
	op_mapped_file_free(sample->application);
	for (size_t i = 0; i < op_located_place_count(sample); i++)
		op_mapped_file_free(sample->places[i].code);
}

void op_identity_queue_release(struct op_identity_queue *queue)
{
	for (size_t at = 0; at < queue->samples.size; at += op_located_size(sample_at(queue, at)))
		drop_handles(sample_at(queue, at));
	op_buffer_release(&queue->samples);
}

bool op_identity_queue_add(struct op_identity_queue *queue, const struct op_located *sample)
{
	const size_t before = queue->samples.size;
	if (before >= MOST_BYTES)
		return false;
	op_buffer_append(&queue->samples, sample, op_located_size(sample));
	if (queue->samples.failed) {
		queue->samples.failed = false; /* nothing was added, so the rest is still whole */
		return false;
	}
	op_mapped_file_hold(sample->application);
	for (size_t i = 0; i < op_located_place_count(sample); i++)
		op_mapped_file_hold(sample->places[i].code);
	if (!before || sample->time_ns < queue->oldest_ns)
		queue->oldest_ns = sample->time_ns;
	return true;
}

static bool is_answered(const struct op_located *sample)
{
	for (size_t i = 0; i < op_located_place_count(sample); i++)
		if (sample->places[i].code && sample->places[i].code->state == OP_MAPPED_ASKED)
			return false;
	return sample->application->state != OP_MAPPED_ASKED;
}

struct op_error *op_identity_queue_count(struct op_identity_queue *queue, uint64_t give_up_ns,
					 struct op_tallies *tallies)
{
	struct op_error *err = NULL;
	size_t kept = 0;
	queue->oldest_ns = UINT64_MAX;
	for (size_t at = 0; at < queue->samples.size;) {
		const struct op_located *sample = sample_at(queue, at);
		const size_t size = op_located_size(sample);
		if (!err && (sample->time_ns < give_up_ns || is_answered(sample))) {
			err = op_tallies_count(tallies, sample);
			drop_handles(sample);
		} else {
			queue->oldest_ns = OP_MIN(queue->oldest_ns, sample->time_ns);
			if (kept != at)
				memmove(sample_at(queue, kept), sample, size);
			kept += size;
		}
		at += size;
	}
	op_buffer_truncate(&queue->samples, kept);
	if (!kept)
		op_buffer_release(&queue->samples);
	return err;
}
