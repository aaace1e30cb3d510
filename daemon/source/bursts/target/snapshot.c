#include "daemon/source/bursts/target/snapshot.h"

#include <sys/uio.h>
#include <unistd.h>

#include "daemon/source/bursts/isa/table.h"

enum {
	STACK_PAGES_BELOW = 1,
	STACK_PAGES_ABOVE = 2,
	RECENT_ROUNDS = 64,
	SMALL_MAPPING_PAGES = 40,
	PAGEMAP_BATCH = 64,
};

void op_page_snapshot_clear(struct op_page_snapshot *snapshot)
{
	snapshot->count = 0;
	snapshot->round++;
}

void op_page_snapshot_want(struct op_page_snapshot *snapshot, pid_t pid, uint64_t address)
{
	struct op_wanted_page *slot = snapshot->wanted;
	for (size_t i = 0; i < OP_PAGE_SNAPSHOT_REMEMBERED; i++) {
		struct op_wanted_page *page = &snapshot->wanted[i];
		if (page->address == address && page->pid == (uint32_t)pid) {
			slot = page;
			break;
		}
		if (page->round < slot->round)
			slot = page;
	}
	*slot = (struct op_wanted_page){ address, (uint32_t)pid, snapshot->round };
}

/* Where `address` is, or belongs, among the addresses. */
static size_t place_of(const struct op_page_snapshot *snapshot, uint64_t address)
{
	return OP_COUNT_LEADING(at, snapshot->count, snapshot->addresses[at] < address);
}

const uint8_t *op_page_snapshot_find(const struct op_page_snapshot *snapshot, uint64_t address)
{
	const size_t at = place_of(snapshot, address);
	return at < snapshot->count && snapshot->addresses[at] == address ? snapshot->pages[at]
									  : NULL;
}

static void choose(struct op_page_snapshot *snapshot, const struct op_maps *maps, uint64_t address)
{
	address -= address % OP_PAGE_BYTES;
	const struct op_maps_entry *mapping = op_maps_find(maps, address);
	if (snapshot->count == OP_PAGE_SNAPSHOT_MOST_PAGES || !mapping || !mapping->access ||
	    mapping->fixed || op_page_snapshot_find(snapshot, address))
		return;
	const size_t at = place_of(snapshot, address);
	uint64_t *slot = snapshot->addresses + at;
	memmove(slot + 1, slot, (snapshot->count++ - at) * sizeof *slot);
	*slot = address;
}

static void choose_by_registers(struct op_page_snapshot *snapshot, const struct op_maps *maps,
				const struct op_registers *registers)
{
	const uint64_t sp = registers->general[op_isa_of(registers->machine)->stack_pointer];
	const uint64_t lowest = sp - (uint64_t)STACK_PAGES_BELOW * OP_PAGE_BYTES;
	for (uint64_t i = 0; i <= STACK_PAGES_BELOW + STACK_PAGES_ABOVE; i++)
		choose(snapshot, maps, lowest + i * OP_PAGE_BYTES);
	for (size_t i = 0; i < OP_COUNT_OF(registers->general); i++)
		choose(snapshot, maps, registers->general[i]);
	choose(snapshot, maps, registers->thread_pointer);
}

/* The most recent first, in bands of age that double. False if the process has none. */
static bool choose_wanted(struct op_page_snapshot *snapshot, const struct op_maps *maps, pid_t pid)
{
	bool any = false;
	for (uint32_t limit = 1; limit <= RECENT_ROUNDS; limit *= 2)
		for (size_t i = 0; i < OP_PAGE_SNAPSHOT_REMEMBERED; i++) {
			const struct op_wanted_page *page = &snapshot->wanted[i];
			const uint32_t age = snapshot->round - page->round;
			if (page->pid == (uint32_t)pid && age <= limit && age > limit / 2) {
				choose(snapshot, maps, page->address);
				any = true;
			}
		}
	return any;
}

/* These hold the variables of the program and its libraries, and a young heap. */
static void choose_small_mappings(struct op_page_snapshot *snapshot, const struct op_maps *maps)
{
	OP_VEC_EACH(mapping, &maps->mappings)
		if (mapping->end - mapping->start <= (uint64_t)SMALL_MAPPING_PAGES * OP_PAGE_BYTES)
			for (uint64_t at = mapping->start; at < mapping->end; at += OP_PAGE_BYTES)
				choose(snapshot, maps, at);
}

static void drop_absent(struct op_page_snapshot *snapshot, const struct op_maps *maps)
{
	const int pagemap = maps->pagemap - 1;
	const uint64_t page_bytes = (uint64_t)sysconf(_SC_PAGESIZE);
	const uint64_t *addresses = snapshot->addresses;
	size_t kept = 0;
	for (size_t i = 0, end = 0; i < snapshot->count; i = end) {
		const uint64_t first = addresses[i] / page_bytes;
		while (end < snapshot->count && addresses[end] / page_bytes - first < PAGEMAP_BATCH)
			end++;
		uint64_t entries[PAGEMAP_BATCH];
		const size_t size =
			(size_t)(addresses[end - 1] / page_bytes - first + 1) * sizeof *entries;
		if (pread(pagemap, entries, size, (off_t)(first * sizeof *entries)) !=
		    (ssize_t)size)
			continue;
		for (; i < end; i++)
			if (entries[addresses[i] / page_bytes - first] & OP_PAGEMAP_PRESENT)
				snapshot->addresses[kept++] = addresses[i];
	}
	snapshot->count = kept;
}

static void copy(struct op_page_snapshot *snapshot, pid_t tid)
{
	struct iovec runs[OP_PAGE_SNAPSHOT_MOST_PAGES];
	size_t count = 0;
	for (size_t i = 0; i < snapshot->count; i++) {
		const uintptr_t address = (uintptr_t)snapshot->addresses[i];
		if (!i || address != snapshot->addresses[i - 1] + OP_PAGE_BYTES)
			/* NOLINTNEXTLINE(performance-no-int-to-ptr): in the other process */
			runs[count++] = (struct iovec){ (void *)address, 0 };
		runs[count - 1].iov_len += OP_PAGE_BYTES;
	}
	const struct iovec here = { snapshot->pages, snapshot->count * OP_PAGE_BYTES };
	const ssize_t got = count ? process_vm_readv(tid, &here, 1, runs, count, 0) : 0;
	snapshot->count = (size_t)OP_MAX(got, 0) / OP_PAGE_BYTES;
}

void op_page_snapshot_take(struct op_page_snapshot *snapshot, const struct op_maps *maps, pid_t pid,
			   const struct op_registers *registers)
{
	choose_by_registers(snapshot, maps, registers);
	if (!choose_wanted(snapshot, maps, pid))
		choose_small_mappings(snapshot, maps);
	drop_absent(snapshot, maps);
	copy(snapshot, maps->tid);
}
