#include "libop/perf/record.h"

#include <stdlib.h>
#include <string.h>

struct tail {
	const void *bytes;
	size_t size;
};

/* The one array or string that a record other than a sample may point to. */
static struct tail tail_of(const struct op_record *record)
{
	switch (record->kind) {
	case OP_RECORD_MAPPING:
		return (struct tail){ record->mapping.path, strlen(record->mapping.path) + 1 };
	case OP_RECORD_EXEC:
	case OP_RECORD_RENAME:
		return (struct tail){ record->name, record->name ? strlen(record->name) + 1 : 0 };
	case OP_RECORD_CGROUP:
		return (struct tail){ record->cgroup.path, strlen(record->cgroup.path) + 1 };
	case OP_RECORD_BURST:
		return (struct tail){ record->burst.branches,
				      record->burst.branch_count * sizeof(struct op_taken_branch) };
	case OP_RECORD_USER_CHAIN:
		return (struct tail){ record->user_chain.frames,
				      record->user_chain.length * sizeof(uint64_t) };
	case OP_RECORD_KERNEL_SYMBOL:
		return (struct tail){ record->kernel_symbol.name,
				      strlen(record->kernel_symbol.name) + 1 };
	default:
		return (struct tail){ 0 };
	}
}

static bool has_sample(const struct op_record *record)
{
	return record->kind == OP_RECORD_SAMPLE || op_record_is_sched(record);
}

static bool lends_stack(const struct op_record *record)
{
	return op_record_is_sched(record) && (record->sched.flags & OP_SCHED_STACK_LENT);
}

/* The sample has a user stack. */
static size_t own_stack_bytes(const struct op_record *record)
{
	return lends_stack(record) ? 0 : record->sample.user->size;
}

size_t op_record_size(const struct op_record *record)
{
	const struct op_sample_record *sample = &record->sample;
	size_t size = sizeof *record;
	if (!has_sample(record))
		size += tail_of(record).size;
	else
		size += sample->chain_length * sizeof *sample->chain +
			sample->branch_count * sizeof *sample->branches +
			(sample->user ? sizeof *sample->user + own_stack_bytes(record) : 0);
	return (size + 7) & ~(size_t)7;
}

static void *put(void *at, const void *bytes, size_t size)
{
	return size ? mempcpy(at, bytes, size) : at;
}

void op_record_copy(struct op_record *copy, const struct op_record *record)
{
	*copy = *record;
	if (!has_sample(record)) {
		const struct tail tail = tail_of(record);
		put(copy + 1, tail.bytes, tail.size);
	} else {
		const struct op_sample_record *sample = &record->sample;
		void *at = put(copy + 1, sample->chain, sample->chain_length * sizeof(uint64_t));
		at = put(at, sample->branches, sample->branch_count * sizeof *sample->branches);
		if (sample->user)
			put(put(at, sample->user, sizeof *sample->user), sample->user->bytes,
			    own_stack_bytes(record));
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

static void point_into_tail(struct op_sample_record *sample, uint64_t *tail, bool lent)
{
	struct op_taken_branch *branches = (void *)(tail + sample->chain_length);
	sample->chain = tail;
	sample->branches = branches;
	if (sample->user) {
		struct op_user_stack *user = (void *)(branches + sample->branch_count);
		if (!lent)
			user->bytes = (const uint8_t *)(user + 1);
		sample->user = user;
	}
}

void op_record_moved(struct op_record *copy)
{
	void *tail = copy + 1;
	if (has_sample(copy))
		point_into_tail(&copy->sample, tail, lends_stack(copy));
	else if (copy->kind == OP_RECORD_MAPPING)
		copy->mapping.path = tail;
	else if ((copy->kind == OP_RECORD_EXEC || copy->kind == OP_RECORD_RENAME) && copy->name)
		copy->name = tail;
	else if (copy->kind == OP_RECORD_CGROUP)
		copy->cgroup.path = tail;
	else if (copy->kind == OP_RECORD_BURST)
		copy->burst.branches = tail;
	else if (copy->kind == OP_RECORD_USER_CHAIN)
		copy->user_chain.frames = tail;
	else if (copy->kind == OP_RECORD_KERNEL_SYMBOL)
		copy->kernel_symbol.name = tail;
}
