#include "libop/perf/record.h"

#include <stdlib.h>
#include <string.h>

static bool holds_sample(const struct op_record *record)
{
	return record->kind == OP_RECORD_SAMPLE || record->kind == OP_RECORD_USER_CHAIN;
}

static size_t sample_tail_size(const struct op_sample_record *sample)
{
	return sample->chain_length * sizeof(uint64_t) +
	       sample->branch_count * sizeof(struct op_taken_branch) +
	       (sample->user ? sizeof *sample->user + sample->user->size : 0);
}

size_t op_record_size(const struct op_record *record)
{
	size_t size = sizeof *record;
	if (holds_sample(record))
		size += sample_tail_size(&record->sample);
	else if (record->kind == OP_RECORD_MAPPING)
		size += strlen(record->mapping.path) + 1;
	return (size + 7) & ~(size_t)7;
}

static void *put(void *at, const void *bytes, size_t size)
{
	return size ? mempcpy(at, bytes, size) : at;
}

void op_record_copy(struct op_record *copy, const struct op_record *record)
{
	*copy = *record;
	if (record->kind == OP_RECORD_MAPPING) {
		put(copy + 1, record->mapping.path, strlen(record->mapping.path) + 1);
	} else if (holds_sample(record)) {
		const struct op_sample_record *sample = &record->sample;
		void *at = put(copy + 1, sample->chain, sample->chain_length * sizeof(uint64_t));
		at = put(at, sample->branches, sample->branch_count * sizeof *sample->branches);
		if (sample->user)
			put(put(at, sample->user, sizeof *sample->user), sample->user->bytes,
			    sample->user->size);
	}
	op_record_moved(copy);
}

struct op_record *op_record_clone(const struct op_record *record)
{
	struct op_record *copy = malloc(op_record_size(record));
	if (copy)
		op_record_copy(copy, record);
	return copy;
}

void op_record_moved(struct op_record *copy)
{
	if (copy->kind == OP_RECORD_MAPPING)
		copy->mapping.path = (const char *)(copy + 1);
	if (!holds_sample(copy))
		return;
	struct op_sample_record *sample = &copy->sample;
	uint64_t *chain = (uint64_t *)(copy + 1);
	struct op_taken_branch *branches = (void *)(chain + sample->chain_length);
	sample->chain = chain;
	sample->branches = branches;
	if (sample->user) {
		struct op_user_stack *user = (void *)(branches + sample->branch_count);
		user->bytes = (const uint8_t *)(user + 1);
		sample->user = user;
	}
}
