#include "libop/engine/waiting.h"

/* At the default rate, one CPU fills the first in 27 seconds with plain samples, and the second in
 * half a second if every stack fills its copy. */
#define MOST_IDENTITY_BYTES (27000 * (sizeof(struct op_located) + sizeof(struct op_place)))
#define MOST_RULES_BYTES (4 << 20)

static size_t size_of(const struct op_located *sample)
{
	return sizeof *sample + sample->frame_count * sizeof *sample->frames +
	       sample->branch_count * sizeof *sample->branches;
}

/* The buffer moves as it grows, so the pointers are set at each use. */
static struct op_located *sample_at(const struct op_waiting *waiting, size_t at)
{
	struct op_located *sample = (struct op_located *)(waiting->for_identity.bytes + at);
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

bool op_located_is_answered(const struct op_located *sample)
{
	return each_file(sample, is_answered);
}

static bool add_located(struct op_waiting *waiting, const struct op_located *sample)
{
	const size_t before = waiting->for_identity.size;
	void *room = before < MOST_IDENTITY_BYTES
			     ? op_buffer_extend(&waiting->for_identity, size_of(sample))
			     : NULL;
	if (!room) {
		/* Nothing was added, so the rest is still whole. */
		waiting->for_identity.failed = false;
		return false;
	}
	memcpy(room, sample, sizeof *sample);
	const struct op_located *copy = sample_at(waiting, before);
	for (uint32_t i = 0; i < sample->frame_count; i++)
		copy->frames[i] = sample->frames[i];
	for (uint32_t i = 0; i < sample->branch_count; i++)
		copy->branches[i] = sample->branches[i];
	each_file(sample, hold);
	return true;
}

struct op_error *op_waiting_add_or_count(struct op_waiting *waiting,
					 const struct op_location *location,
					 struct op_tallies *tallies)
{
	if (location->needs_identity && add_located(waiting, &location->located))
		return NULL;
	return op_tallies_count(tallies, &location->located);
}

static struct op_error *count_identified(struct op_waiting *waiting, uint64_t give_up_ns,
					 struct op_tallies *tallies)
{
	struct op_error *err = NULL;
	size_t kept = 0;
	for (size_t at = 0; at < waiting->for_identity.size;) {
		const struct op_located *sample = sample_at(waiting, at);
		const size_t size = size_of(sample);
		if (!err && (sample->time_ns < give_up_ns || op_located_is_answered(sample))) {
			err = op_tallies_count(tallies, sample);
			each_file(sample, drop);
		} else {
			if (kept != at)
				memmove(waiting->for_identity.bytes + kept, sample, size);
			kept += size;
		}
		at += size;
	}
	op_buffer_truncate(&waiting->for_identity, kept);
	if (!kept)
		op_buffer_release(&waiting->for_identity);
	return err;
}

void op_unwind_queued_release(struct op_unwind_queued *sample)
{
	op_process_release(&sample->process);
	free(sample->record);
}

void op_waiting_release(struct op_waiting *waiting)
{
	OP_VEC_EACH(sample, &waiting->for_rules)
		op_unwind_queued_release(sample);
	op_vec_release(&waiting->for_rules);
	for (size_t at = 0; at < waiting->for_identity.size; at += size_of(sample_at(waiting, at)))
		each_file(sample_at(waiting, at), drop);
	op_buffer_release(&waiting->for_identity);
}

bool op_unwind_queued_init(struct op_unwind_queued *sample, const struct op_record *record,
			   const struct op_process *process, const struct op_sample_labels *labels,
			   uint64_t awaited)
{
	*sample = (struct op_unwind_queued){
		.process = { .key = process->key,
			     .program = op_mapped_file_hold(process->program),
			     .anonymous = op_mapped_file_hold(process->anonymous),
			     .jitdump = op_mapped_file_hold(process->jitdump) },
		.labels = *labels,
		.record = op_record_clone(record),
		.awaited = awaited,
		.bytes = op_record_size(record) +
			 process->space.mappings.count * sizeof(struct op_mapping),
	};
	OP_SCOPED(op_error) err = op_space_copy(&sample->process.space, &process->space);
	if (sample->record && !err)
		return true;
	op_unwind_queued_release(sample);
	return false;
}

bool op_waiting_add_for_rules(struct op_waiting *waiting, const struct op_record *record,
			      const struct op_process *process,
			      const struct op_sample_labels *labels, uint64_t awaited)
{
	struct op_unwind_queued sample;
	if (waiting->rules_bytes > MOST_RULES_BYTES || op_vec_reserve(&waiting->for_rules, 1) ||
	    !op_unwind_queued_init(&sample, record, process, labels, awaited))
		return false;
	waiting->for_rules.items[waiting->for_rules.count++] = sample;
	waiting->rules_bytes += sample.bytes;
	return true;
}

struct op_error *op_unwind_queued_locate(struct op_locator *locator,
					 struct op_unwind_queued *sample, bool may_wait,
					 struct op_location *location, bool *again)
{
	bool has_rules = false;
	OP_TRY(op_locator_has_rules(locator, sample->record, &sample->process, sample->awaited,
				    &has_rules));
	*again = !has_rules && may_wait;
	if (*again)
		return NULL;
	OP_TRY(op_locate(locator, sample->record, &sample->process, &sample->labels, location));
	sample->awaited = location->awaited;
	*again = location->needs_rules && may_wait;
	return NULL;
}

struct op_error *op_waiting_retry(struct op_waiting *waiting, uint64_t give_up_ns,
				  struct op_locator *locator, struct op_tallies *tallies)
{
	struct op_error *err = NULL;
	size_t kept = 0;
	OP_VEC_EACH(sample, &waiting->for_rules) {
		struct op_location location;
		bool again = err;
		if (!err)
			err = op_unwind_queued_locate(locator, sample,
						      sample->record->time_ns >= give_up_ns,
						      &location, &again);
		if (again) {
			waiting->for_rules.items[kept++] = *sample;
			continue;
		}
		if (err || location.filtered)
			err = op_tallies_leave_out(tallies, sample->record, err);
		else
			err = op_waiting_add_or_count(waiting, &location, tallies);
		waiting->rules_bytes -= sample->bytes;
		op_unwind_queued_release(sample);
	}
	waiting->for_rules.count = kept;
	return err ? err : count_identified(waiting, give_up_ns, tallies);
}

void op_waiting_keep_texts(const struct op_waiting *waiting, struct op_text_pool *pool)
{
	OP_VEC_EACH(sample, &waiting->for_rules)
		op_text_pool_keep_labels(pool, &sample->labels);
	for (size_t at = 0; at < waiting->for_identity.size; at += size_of(sample_at(waiting, at)))
		op_text_pool_keep_labels(pool, &sample_at(waiting, at)->labels);
}

bool op_waiting_has_up_to(const struct op_waiting *waiting, uint64_t time_ns)
{
	OP_VEC_EACH(sample, &waiting->for_rules)
		if (sample->record->time_ns <= time_ns)
			return true;
	for (size_t at = 0; at < waiting->for_identity.size; at += size_of(sample_at(waiting, at)))
		if (sample_at(waiting, at)->time_ns <= time_ns)
			return true;
	return false;
}
