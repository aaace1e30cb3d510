#include "daemon/source/bursts/target/tls_musl.h"

#include "daemon/source/bursts/target/status.h"

enum {
	WORD_BYTES = sizeof(uintptr_t),
	SEARCHED_BYTES = 16 << 10, /* at the end of a mapping */
	MOST_REGIONS = 64,
	MOST_THREADS = 1024,
	MOST_MODULES = 1 << 16,
	MOST_ALIGNMENT = 4096,
};

/* How a descriptor begins. */
struct descriptor {
	uintptr_t self;
#ifdef __x86_64__
	uintptr_t vector;
#endif
	uintptr_t previous, next, system_call_entry;
#ifdef __x86_64__
	uintptr_t canary;
#endif
	int32_t tid;
};

static bool read_descriptor(const struct op_maps *maps, uintptr_t address, struct descriptor *out)
{
	return op_maps_read_data(maps, address, out, sizeof *out) && out->self == address &&
	       out->tid > 0;
}

#ifdef __x86_64__

static uint64_t thread_pointer_of(const struct op_maps *maps, const struct descriptor *descriptor)
{
	uintptr_t modules = 0;
	return op_maps_read_data(maps, descriptor->vector, &modules, sizeof modules) &&
			       modules <= MOST_MODULES
		       ? descriptor->self
		       : 0;
}

#else

/* It points past the descriptor, whose last word leads to the dynamic thread vector. That holds the
 * number of modules, and then the first one's variables, which follow the descriptor. */
static uint64_t thread_pointer_of(const struct op_maps *maps, const struct descriptor *descriptor)
{
	const uintptr_t end = descriptor->self + (WORD_BYTES == 8 ? 200 : 112);
	uintptr_t vector = 0;
	uintptr_t words[2] = { 0 };
	if (!op_maps_read_data(maps, end - WORD_BYTES, &vector, sizeof vector) ||
	    !op_maps_read_data(maps, vector, words, sizeof words) || words[0] > MOST_MODULES)
		return 0;
	return (words[0] ? words[1] : vector) - end <= MOST_ALIGNMENT ? end : 0;
}

#endif

/* 0 unless `start` is on a ring that has the thread. */
static uint64_t walk_ring(const struct op_maps *maps, pid_t pid, uintptr_t start)
{
	struct descriptor at;
	struct descriptor next;
	pid_t tid = 0;
	if (!read_descriptor(maps, start, &at))
		return 0;
	for (int i = 0;
	     i < MOST_THREADS && read_descriptor(maps, at.next, &next) && next.previous == at.self;
	     i++, at = next) {
		if (!tid)
			tid = op_thread_own_id(pid, maps->tid);
		if (at.tid == tid)
			return thread_pointer_of(maps, &at);
		if (next.self == start)
			break;
	}
	return 0;
}

static uint64_t search_region(const struct op_maps *maps, pid_t pid, const struct op_region *region)
{
	uintptr_t words[SEARCHED_BYTES / WORD_BYTES];
	const size_t size = (size_t)OP_MIN(region->end - region->start, sizeof words);
	const uintptr_t start = (uintptr_t)region->end - size;
	uint64_t found = 0;
	if (!op_maps_read_data(maps, start, words, size))
		return 0;
	for (size_t i = 0; !found && i + 1 < size / WORD_BYTES; i++)
		if (words[i] == start + i * WORD_BYTES && words[i + 1])
			found = walk_ring(maps, pid, words[i]);
	return found;
}

uint64_t op_musl_thread_pointer_find(const struct op_maps *maps, pid_t pid)
{
	uint64_t found = 0;
	unsigned searched = 0;
	OP_VEC_EACH(region, &maps->regions)
		if (!found && (region->access & OP_PAGE_WRITE) && !region->shared &&
		    searched++ < MOST_REGIONS)
			found = search_region(maps, pid, region);
	return found;
}
