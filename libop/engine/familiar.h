/* Inside the engine: the mappings in which threads were last sampled, and what those samples
 * counted under. Most samples fall in one, and need no look-up of process, mapping or context. It
 * holds ids of the session and facts about processes, so it is forgotten whenever either may have
 * changed. An identity never does, once it has come. */
#pragma once

#include "libop/engine/space.h"
#include "libop/store/session.h"

struct op_haunt {
	uint64_t start, length, offset; /* the mapping's */
	uint64_t from_ns;               /* an earlier sample may have run something else */
	uint64_t era;
	uint32_t pid, tid, event, cpu;
	enum op_cpu_mode mode;
	uint32_t image, context;
};

/* All zeroes knows nothing. */
struct op_familiar {
	uint32_t cpu_mask; /* the owner's to set: all ones if CPUs are told apart */
	uint64_t era;
	struct op_haunt haunts[64];
};

static inline void op_familiar_forget(struct op_familiar *familiar)
{
	familiar->era++;
}

/* Whether a sample is an address and no more. No other is for the functions below. */
static inline bool op_sample_is_plain(const struct op_sample_record *sample)
{
	return sample->weight && !sample->chain_length && !sample->branch_count && !sample->user;
}

static inline size_t op_familiar_slot(const struct op_familiar *familiar,
				      const struct op_record *record)
{
	const uint64_t key = (record->sample.ip >> 20) + record->tid + record->sample.event +
			     ((uint64_t)(record->sample.cpu & familiar->cpu_mask) << 16);
	return (size_t)(key * UINT64_C(0x9e3779b97f4a7c15) >> 40) % OP_COUNT_OF(familiar->haunts);
}

static inline void op_familiar_learn(struct op_familiar *familiar, const struct op_record *record,
				     const struct op_mapping *mapping, uint32_t image,
				     uint32_t context)
{
	familiar->haunts[op_familiar_slot(familiar, record)] = (struct op_haunt){
		.start = mapping->start,
		.length = mapping->end - mapping->start,
		.offset = mapping->offset,
		.from_ns = record->time_ns,
		.era = familiar->era,
		.pid = record->pid,
		.tid = record->tid,
		.event = record->sample.event,
		.cpu = record->sample.cpu,
		.mode = record->sample.mode,
		.image = image,
		.context = context,
	};
}

static inline bool op_familiar_recall(const struct op_familiar *familiar,
				      const struct op_record *record, struct op_count_key *out)
{
	const struct op_sample_record *sample = &record->sample;
	const struct op_haunt *haunt = &familiar->haunts[op_familiar_slot(familiar, record)];
	const uint64_t into = sample->ip - haunt->start;
	*out = (struct op_count_key){ haunt->offset + into, haunt->image, haunt->context };
	return into < haunt->length && haunt->era == familiar->era &&
	       record->time_ns >= haunt->from_ns && haunt->pid == record->pid &&
	       haunt->tid == record->tid && haunt->event == sample->event &&
	       !((haunt->cpu ^ sample->cpu) & familiar->cpu_mask) && haunt->mode == sample->mode;
}
