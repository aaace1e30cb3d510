#include "daemon/source/bursts/target/tls.h"

#include <sys/syscall.h>

#include "daemon/source/bursts/isa/table.h"
#include "libop/kernel/procfs.h"

enum {
	WORD_BYTES = sizeof(uintptr_t),
	BLOCK_BYTES = 2 * WORD_BYTES, /* of a thread control block that follows its descriptor */
	SEARCHED_BYTES = 2048,        /* beside glibc's list */
	SEARCHED_WORDS = SEARCHED_BYTES / WORD_BYTES,
	MUSL_SEARCHED_BYTES = 16 << 10, /* at the end of a mapping */
	MOST_MAPPINGS = 64,
	MOST_THREADS = 1024,
	MOST_MODULES = 1 << 16,
	MOST_ALIGNMENT = 4096,
};

/* As much as the mapping has from `address` on; the rest of `out` is left alone. */
static bool read_words(const struct op_maps *maps, uintptr_t address, uintptr_t *out, size_t count)
{
	const struct op_maps_entry *mapping = op_maps_find(maps, address);
	return mapping &&
	       op_maps_read_data(maps, address, out,
				 (size_t)OP_MIN(count * WORD_BYTES, mapping->end - address));
}

/* The block begins the descriptor, and its first and third words hold its own address. */
static uint64_t search_below(const struct op_maps *maps, uintptr_t list)
{
	const struct op_maps_entry *mapping = op_maps_find(maps, list);
	if (!mapping)
		return 0;
	const size_t count = OP_MIN(list - mapping->start, SEARCHED_BYTES) / WORD_BYTES;
	const uintptr_t start = list - count * WORD_BYTES;
	uintptr_t words[SEARCHED_WORDS] = { 0 };
	if (!read_words(maps, start, words, count))
		return 0;
	for (size_t end = count; end >= 3; end--) {
		const uintptr_t address = start + (end - 3) * WORD_BYTES;
		if (words[end - 3] == address && words[end - 1] == address)
			return address;
	}
	return 0;
}

/* The block's first word leads to the dynamic thread vector, whose entries are of two words. Entry
 * -1 is its length, and entry 1 the first module's variables, which follow the block. */
static bool is_control_block(const struct op_maps *maps, uintptr_t address, uintptr_t vector)
{
	uintptr_t words[6] = { 0 };
	if (vector % WORD_BYTES ||
	    !read_words(maps, vector - BLOCK_BYTES, words, OP_COUNT_OF(words)))
		return false;
	const uintptr_t distance = words[4] - address;
	return words[0] && words[0] <= MOST_MODULES && distance >= BLOCK_BYTES &&
	       distance <= MOST_ALIGNMENT && !(distance & (distance - 1));
}

/* The block follows the descriptor. */
static uint64_t search_above(const struct op_maps *maps, uintptr_t list)
{
	uintptr_t words[SEARCHED_WORDS] = { 0 };
	if (!read_words(maps, list, words, SEARCHED_WORDS))
		return 0;
	for (size_t i = 0; i < SEARCHED_WORDS; i++) {
		const uintptr_t address = list + i * WORD_BYTES;
		if (address % BLOCK_BYTES == 0 && is_control_block(maps, address, words[i]))
			return address;
	}
	return 0;
}

/* What we use of musl's descriptor. */
struct descriptor {
	uintptr_t self, vector, previous, next;
	int32_t tid;
};

/* It begins with its own address, the links of the ring, the entry for system calls, and the id. If
 * the thread pointer points at it, the dynamic thread vector is second and a canary precedes the
 * id. */
static bool read_descriptor(const struct op_maps *maps, uintptr_t address, struct descriptor *out)
{
	const size_t more = op_isa_of_this_program()->tls == OP_TLS_DESCRIPTOR_AT;
	uintptr_t words[7];
	if (!op_maps_read_data(maps, address, words, (5 + 2 * more) * WORD_BYTES))
		return false;
	*out = (struct descriptor){ words[0], more ? words[1] : 0, words[1 + more], words[2 + more],
				    0 };
	memcpy(&out->tid, &words[4 + 2 * more], sizeof out->tid);
	return out->self == address && out->tid > 0;
}

/* The dynamic thread vector holds the number of modules, and then the first one's variables. If the
 * thread pointer points past the descriptor, its last word leads to the vector, and those variables
 * follow it. */
static uint64_t thread_pointer_of(const struct op_maps *maps, const struct descriptor *descriptor)
{
	const struct op_isa *isa = op_isa_of_this_program();
	uintptr_t vector = descriptor->vector;
	uintptr_t words[2] = { 0 };
	if (isa->tls == OP_TLS_DESCRIPTOR_AT)
		return op_maps_read_data(maps, vector, words, WORD_BYTES) &&
				       words[0] <= MOST_MODULES
			       ? descriptor->self
			       : 0;
	const uintptr_t end = descriptor->self + isa->musl_descriptor_bytes;
	if (!op_maps_read_data(maps, end - WORD_BYTES, &vector, sizeof vector) ||
	    !op_maps_read_data(maps, vector, words, sizeof words) || words[0] > MOST_MODULES)
		return 0;
	return (words[0] ? words[1] : vector) - end <= MOST_ALIGNMENT ? end : 0;
}

/* 0 unless `start` is on a ring that has the thread. */
static uint64_t walk_ring(const struct op_maps *maps, pid_t pid, uintptr_t start)
{
	struct descriptor at;
	struct descriptor next;
	struct op_thread_status status = { 0 }; /* its id is that of its own PID namespace */
	if (!read_descriptor(maps, start, &at))
		return 0;
	for (int i = 0;
	     i < MOST_THREADS && read_descriptor(maps, at.next, &next) && next.previous == at.self;
	     i++, at = next) {
		if (!status.inner_tid &&
		    !op_thread_status_read("", (uint32_t)pid, (uint32_t)maps->tid, &status))
			break;
		if ((uint32_t)at.tid == status.inner_tid)
			return thread_pointer_of(maps, &at);
		if (next.self == start)
			break;
	}
	return 0;
}

static uint64_t search_mapping(const struct op_maps *maps, pid_t pid,
			       const struct op_maps_entry *mapping)
{
	uintptr_t words[MUSL_SEARCHED_BYTES / WORD_BYTES];
	const size_t size = (size_t)OP_MIN(mapping->end - mapping->start, sizeof words);
	const uintptr_t start = (uintptr_t)mapping->end - size;
	uint64_t found = 0;
	if (!op_maps_read_data(maps, start, words, size))
		return 0;
	for (size_t i = 0; !found && i + 1 < size / WORD_BYTES; i++)
		if (words[i] == start + i * WORD_BYTES && words[i + 1])
			found = walk_ring(maps, pid, words[i]);
	return found;
}

static uint64_t search_for_musl(const struct op_maps *maps, pid_t pid)
{
	uint64_t found = 0;
	unsigned searched = 0;
	OP_VEC_EACH(mapping, &maps->mappings)
		if (!found && (mapping->access & OP_PAGE_WRITE) && !mapping->shared &&
		    searched++ < MOST_MAPPINGS)
			found = search_mapping(maps, pid, mapping);
	return found;
}

/* A static program has the one write that is its C library's. */
static bool may_be_replaced(struct op_code_scan *scan, const struct op_maps *maps)
{
	const struct op_isa *isa = op_isa_of_this_program();
	const char *const names[] = { isa->thread_pointer_setter, NULL };
	const struct op_code_search writes = { isa->sets_thread_pointer, names, false };
	const uint64_t allowed = op_code_scan_is_static(maps);
	return writes.patterns && op_code_scan_process(scan, &writes, maps, allowed) > allowed;
}

uint64_t op_thread_pointer_find(struct op_code_scan *scan, const struct op_maps *maps, pid_t pid)
{
	const struct op_isa *isa = op_isa_of_this_program();
	if (isa->tls == OP_TLS_UNKNOWN)
		return 0;
	uintptr_t list = 0;
	size_t size = 0;
	const bool has_list = !syscall(SYS_get_robust_list, maps->tid, &list, &size) && list &&
			      !(list % WORD_BYTES);
	uint64_t found = 0;
	if (has_list)
		found = (isa->tls == OP_TLS_DESCRIPTOR_AT ? search_below : search_above)(maps,
											 list);
	if (!found)
		found = search_for_musl(maps, pid);
	return found && !may_be_replaced(scan, maps) ? found : 0;
}
