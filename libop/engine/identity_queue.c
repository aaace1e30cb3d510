#include "libop/engine/identity_queue.h"

/* Some 15,000 plain samples: fifteen seconds of one CPU at the default rate. */
enum {
	MOST_BYTES = 2 << 20
};

static size_t size_of(const struct op_located *sample)
{
	return sizeof *sample + sample->frame_count * sizeof *sample->frames +
	       sample->branch_count * sizeof *sample->branches;
}

/* The buffer moves as it grows, so the pointers are set at each use. */
static struct op_located *sample_at(const struct op_identity_queue *queue, size_t at)
{
	struct op_located *sample = (struct op_located *)(queue->samples.bytes + at);
	sample->frames = (struct op_place *)(sample + 1);
	sample->branches = (struct op_located_branch *)(sample->frames + sample->frame_count);
	return sample;
}

/* Whether `visit` is true of every file. The end of a run is in the file of its start. */
static bool each_file(const struct op_located *sample, bool (*visit)(struct op_mapped_file *code))
{
	bool all = visit(sample->application);
	for (uint32_t i = 0; all && i < sample->frame_count; i++)
		all = visit(sample->frames[i].code);
	for (uint32_t i = 0; all && i < sample->branch_count; i++)
		all = visit(sample->branches[i].from.code) && visit(sample->branches[i].to.code);
	return all;
}

static bool hold(struct op_mapped_file *code)
{
	return op_mapped_file_hold(code);
}

static bool drop(struct op_mapped_file *code)
{
	op_mapped_file_free(code);
	return true;
}

static bool is_answered(struct op_mapped_file *code)
{
	return code->state != OP_MAPPED_ASKED;
}

void op_identity_queue_release(struct op_identity_queue *queue)
{
	for (size_t at = 0; at < queue->samples.size; at += size_of(sample_at(queue, at)))
		each_file(sample_at(queue, at), drop);
	op_buffer_release(&queue->samples);
}

bool op_identity_queue_add(struct op_identity_queue *queue, const struct op_located *sample)
{
	const size_t before = queue->samples.size;
	void *room =
		before < MOST_BYTES ? op_buffer_extend(&queue->samples, size_of(sample)) : NULL;
	if (!room) {
		queue->samples.failed = false; /* nothing was added, so the rest is still whole */
		return false;
	}
	memcpy(room, sample, sizeof *sample);
	const struct op_located *copy = sample_at(queue, before);
	for (uint32_t i = 0; i < sample->frame_count; i++)
		copy->frames[i] = sample->frames[i];
	for (uint32_t i = 0; i < sample->branch_count; i++)
		copy->branches[i] = sample->branches[i];
	each_file(sample, hold);
	if (!before || sample->time_ns < queue->oldest_ns)
		queue->oldest_ns = sample->time_ns;
	return true;
}

struct op_error *op_identity_queue_count(struct op_identity_queue *queue, uint64_t give_up_ns,
					 struct op_tallies *tallies)
{
	struct op_error *err = NULL;
	size_t kept = 0;
	queue->oldest_ns = UINT64_MAX;
	for (size_t at = 0; at < queue->samples.size;) {
		const struct op_located *sample = sample_at(queue, at);
		const size_t size = size_of(sample);
		if (!err && (sample->time_ns < give_up_ns || each_file(sample, is_answered))) {
			err = op_tallies_count(tallies, sample);
			each_file(sample, drop);
		} else {
			queue->oldest_ns = OP_MIN(queue->oldest_ns, sample->time_ns);
			if (kept != at)
				memmove(queue->samples.bytes + kept, sample, size);
			kept += size;
		}
		at += size;
	}
	op_buffer_truncate(&queue->samples, kept);
	if (!kept)
		op_buffer_release(&queue->samples);
	return err;
}
