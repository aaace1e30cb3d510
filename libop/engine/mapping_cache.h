/* Inside the engine: the mappings in which threads were last sampled, and what those samples
 * counted under. Most samples fall in one, and need no look-up of process, mapping or context. It
 * holds ids of the session and facts about processes, so it is forgotten whenever either may have
 * changed. An identity never does, once it has come. */
#pragma once

#include "libop/engine/address_space.h"
#include "libop/model/session.h"

struct op_cached_mapping {
	uint64_t start, length, offset; /* the mapping's */
	uint64_t from_ns;               /* an earlier sample may have run something else */
	uint64_t version;
	uint32_t pid, tid, event, cpu;
	enum op_cpu_mode mode;
	uint32_t image, context;
};

/* All zeroes knows nothing. */
struct op_mapping_cache {
	uint32_t cpu_mask; /* the owner's to set: all ones if CPUs are told apart */
	uint64_t version;
	struct op_cached_mapping entries[64];
};

static inline void op_mapping_cache_clear(struct op_mapping_cache *cache)
{
	cache->version++;
}

/* Whether a sample is an address and no more. No other is for the functions below. */
static inline bool op_sample_is_plain(const struct op_sample_record *sample)
{
	return sample->weight && !sample->chain_length && !sample->branch_count && !sample->user;
}

static inline size_t op_mapping_cache_slot(const struct op_mapping_cache *cache,
					   const struct op_record *record)
{
	const uint64_t key = (record->sample.ip >> 20) + record->tid + record->sample.event +
			     ((uint64_t)(record->sample.cpu & cache->cpu_mask) << 16);
	return (size_t)(key * UINT64_C(0x9e3779b97f4a7c15) >> 40) % OP_COUNT_OF(cache->entries);
}

static inline void op_mapping_cache_add(struct op_mapping_cache *cache,
					const struct op_record *record,
					const struct op_mapping *mapping, uint32_t image,
					uint32_t context)
{
	cache->entries[op_mapping_cache_slot(cache, record)] = (struct op_cached_mapping){
		.start = mapping->start,
		.length = mapping->end - mapping->start,
		.offset = mapping->offset,
		.from_ns = record->time_ns,
		.version = cache->version,
		.pid = record->pid,
		.tid = record->tid,
		.event = record->sample.event,
		.cpu = record->sample.cpu,
		.mode = record->sample.mode,
		.image = image,
		.context = context,
	};
}

static inline bool op_mapping_cache_find(const struct op_mapping_cache *cache,
					 const struct op_record *record, struct op_count_key *out)
{
	const struct op_sample_record *sample = &record->sample;
	const struct op_cached_mapping *entry =
		&cache->entries[op_mapping_cache_slot(cache, record)];
	const uint64_t into = sample->ip - entry->start;
	*out = (struct op_count_key){ entry->offset + into, entry->image, entry->context };
	return into < entry->length && entry->version == cache->version &&
	       record->time_ns >= entry->from_ns && entry->pid == record->pid &&
	       entry->tid == record->tid && entry->event == sample->event &&
	       !((entry->cpu ^ sample->cpu) & cache->cpu_mask) && entry->mode == sample->mode;
}
