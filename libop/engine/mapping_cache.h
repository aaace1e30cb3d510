/* The engine's fast path. It remembers the mapping in which each thread was last sampled, with
 * the image and context that the sample was counted under. Most samples fall in the same mapping
 * as the one before, and then need no look-up of process, mapping, labels or context.
 *
 * Entries hold ids of the current session and facts about processes, so the engine clears the
 * cache whenever either may have changed. A file's identity never changes once it is known. */
#pragma once

#include "libop/engine/address_space.h"
#include "libop/engine/owner.h"
#include "libop/model/session.h"

struct op_cached_mapping {
	uint64_t start, length, offset; /* the mapping's */
	uint64_t from_ns;               /* an earlier sample may have run something else */
	uint64_t version;               /* the entry is valid while this is the cache's */
	struct op_owner owner;
	uint32_t event, image, context;
};

/* All zeroes is empty. */
struct op_mapping_cache {
	uint32_t cpu_mask; /* as for op_owner_equal(); the engine sets it */
	uint64_t version;
	struct op_cached_mapping entries[64];
};

static inline void op_mapping_cache_clear(struct op_mapping_cache *cache)
{
	cache->version++;
}

/* Whether a sample has no stack and no branches. Only such samples are cached. */
static inline bool op_sample_is_plain(const struct op_sample_record *sample)
{
	return sample->samples && !sample->chain_length && !sample->branch_count && !sample->user;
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
					const struct op_mapping *mapping, struct op_count_key key)
{
	cache->entries[op_mapping_cache_slot(cache, record)] = (struct op_cached_mapping){
		.start = mapping->start,
		.length = mapping->end - mapping->start,
		.offset = mapping->offset,
		.from_ns = record->time_ns,
		.version = cache->version,
		.owner = op_owner_of_sample(record),
		.event = record->sample.event,
		.image = key.image,
		.context = key.context,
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
	       record->time_ns >= entry->from_ns && entry->event == sample->event &&
	       op_owner_equal(entry->owner, op_owner_of_sample(record), cache->cpu_mask);
}
