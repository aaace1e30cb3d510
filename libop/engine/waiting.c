#include "libop/engine/waiting.h"

/* Some 20,000 plain samples: twenty seconds of one CPU at the default rate. */
enum {
	MOST_BYTES = 2 << 20
};

static struct op_located *sample_at(const struct op_waiting *waiting, size_t at)
{
	return (struct op_located *)(waiting->samples.bytes + at);
}

static void drop_handles(const struct op_located *sample)
{
	op_code_free(sample->application);
	for (size_t i = 0; i < op_located_place_count(sample); i++)
		op_code_free(sample->places[i].code);
}

void op_waiting_release(struct op_waiting *waiting)
{
	for (size_t at = 0; at < waiting->samples.size;
	     at += op_located_size(sample_at(waiting, at)))
		drop_handles(sample_at(waiting, at));
	op_buffer_release(&waiting->samples);
}

bool op_waiting_add(struct op_waiting *waiting, const struct op_located *sample)
{
	const size_t before = waiting->samples.size;
	if (before >= MOST_BYTES)
		return false;
	op_buffer_append(&waiting->samples, sample, op_located_size(sample));
	if (waiting->samples.failed) {
		waiting->samples.failed = false; /* nothing was added, so the rest is still whole */
		return false;
	}
	op_code_hold(sample->application);
	for (size_t i = 0; i < op_located_place_count(sample); i++)
		op_code_hold(sample->places[i].code);
	if (!before || sample->time_ns < waiting->oldest_ns)
		waiting->oldest_ns = sample->time_ns;
	return true;
}

static bool is_answered(const struct op_located *sample)
{
	for (size_t i = 0; i < op_located_place_count(sample); i++)
		if (sample->places[i].code && sample->places[i].code->state == OP_CODE_ASKED)
			return false;
	return sample->application->state != OP_CODE_ASKED;
}

struct op_error *op_waiting_settle(struct op_waiting *waiting, uint64_t give_up_ns,
				   struct op_tallies *tallies)
{
	struct op_error *err = NULL;
	size_t kept = 0;
	waiting->oldest_ns = UINT64_MAX;
	for (size_t at = 0; at < waiting->samples.size;) {
		const struct op_located *sample = sample_at(waiting, at);
		const size_t size = op_located_size(sample);
		if (!err && (sample->time_ns < give_up_ns || is_answered(sample))) {
			err = op_tallies_count(tallies, sample);
			drop_handles(sample);
		} else {
			waiting->oldest_ns = OP_MIN(waiting->oldest_ns, sample->time_ns);
			if (kept != at)
				memmove(sample_at(waiting, kept), sample, size);
			kept += size;
		}
		at += size;
	}
	op_buffer_truncate(&waiting->samples, kept);
	if (!kept)
		op_buffer_release(&waiting->samples);
	return err;
}
