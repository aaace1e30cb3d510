#include "daemon/source/bursts/emulator/memory.h"

#include <sys/mman.h>

#include "daemon/source/bursts/emulator/taint.h"

#define CHUNK_BYTES (sizeof(void *) == 8 ? 16U << 20 : 2U << 20)

enum {
	MOST_CHUNKS = 128,
	MOST_RESIDENT_PAGES = 4096,
};

static void release_chunk(const struct op_memory_chunk *chunk)
{
	if (chunk->bytes != MAP_FAILED)
		munmap(chunk->bytes, CHUNK_BYTES);
	free(chunk->pages);
}

void op_memory_release(struct op_memory *memory)
{
	OP_VEC_EACH(chunk, &memory->chunks)
		release_chunk(chunk);
	op_vec_release(&memory->chunks);
	op_vec_release(&memory->new_code);
	OP_VEC_EACH(page, &memory->dirty)
		free(*page);
	op_vec_release(&memory->dirty);
}

/* On Arm hosts, Unicorn calls no hook for a page that is in its TLB, so a stale page would be read.
 * Version 2.0 empties the TLB only when the memory map changes. */
static void empty_tlb(const struct op_memory *memory)
{
	if (!memory->chunks.count)
		return;
	const uint64_t start = memory->chunks.items[0].start;
	uc_mem_protect(memory->engine, start, CHUNK_BYTES, UC_PROT_READ);
	uc_mem_protect(memory->engine, start, CHUNK_BYTES, UC_PROT_READ | UC_PROT_WRITE);
}

static void forget_stores(struct op_memory *memory)
{
	while (memory->dirty_count)
		memory->dirty.items[--memory->dirty_count]->state->dirty = 0;
	empty_tlb(memory);
}

void op_memory_rewind(struct op_memory *memory)
{
	for (size_t i = 0; i < memory->dirty_count; i++) {
		const struct op_dirty_page *page = memory->dirty.items[i];
		memcpy(page->bytes, page->original, OP_PAGE_BYTES);
	}
	forget_stores(memory);
}

void op_memory_begin_run(struct op_memory *memory, const struct op_burst_run *run)
{
	forget_stores(memory);
	memory->run++;
	memory->too_late = false;
	if (!run->after_system_call || run->constants_key != memory->constants_key)
		memory->constants_since = memory->run;
	memory->constants_key = run->constants_key;
}

bool op_memory_is_full(const struct op_memory *memory)
{
	return memory->chunks.count >= MOST_CHUNKS ||
	       memory->resident_pages >= MOST_RESIDENT_PAGES || memory->run == UINT32_MAX;
}

/* No chunk is executable, so that Unicorn asks before it translates from one. */
static const struct op_memory_chunk *add_chunk(struct op_memory *memory, uint64_t start)
{
	OP_SCOPED(op_error) err = op_vec_reserve(&memory->chunks, 1);
	if (err || memory->chunks.count >= MOST_CHUNKS)
		return NULL;
	const struct op_memory_chunk chunk = {
		.start = start,
		.bytes = mmap(NULL, CHUNK_BYTES, PROT_READ | PROT_WRITE,
			      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0),
		.pages = calloc(CHUNK_BYTES / OP_PAGE_BYTES, sizeof *chunk.pages),
	};
	if (chunk.bytes == MAP_FAILED || !chunk.pages ||
	    uc_mem_map_ptr(memory->engine, start, CHUNK_BYTES, UC_PROT_READ | UC_PROT_WRITE,
			   chunk.bytes)) {
		release_chunk(&chunk);
		return NULL;
	}
	madvise(chunk.bytes, CHUNK_BYTES, MADV_NOHUGEPAGE);
	memory->chunks.items[memory->chunks.count] = chunk;
	return &memory->chunks.items[memory->chunks.count++];
}

static const struct op_memory_chunk *chunk_at(struct op_memory *memory, uint64_t start)
{
	OP_VEC_EACH(chunk, &memory->chunks)
		if (chunk->start == start)
			return chunk;
	return add_chunk(memory, start);
}

static bool is_current(const struct op_memory *memory, struct op_page_state state)
{
	return state.fetched_in == memory->run ||
	       ((state.access & (OP_PAGE_CODE | OP_PAGE_CONSTANT)) &&
		state.fetched_in >= memory->constants_since);
}

/* A page of code is kept between runs, so that Unicorn need not translate it again. Its bytes are
 * compared, since the same mapping may have other code: it may have been patched, or be from a new
 * file that has the old one's inode. */
static bool confirm_code(struct op_memory *memory, const struct op_copied_page *page,
			 struct op_page_state *state, const uint8_t *bytes)
{
	if (!(page->access & OP_PAGE_CODE))
		return false;
	memory->stale |= memcmp(bytes, page->bytes, OP_PAGE_BYTES) != 0;
	if (!memory->stale)
		state->fetched_in = memory->run;
	return !memory->stale;
}

static bool fetch(struct op_memory *memory, uint64_t address, struct op_page_state *state,
		  uint8_t *bytes)
{
	struct op_copied_page page;
	memory->reader.fetch(memory->reader.self, address, &page);
	memory->resident_pages += !state->fetched_in;
	memory->too_late |= page.access & OP_PAGE_TOO_LATE;
	if (state->access & OP_PAGE_CODE)
		return confirm_code(memory, &page, state, bytes);
	*state = (struct op_page_state){ .access = (uint32_t)page.access,
					 .fetched_in = memory->run };
	if (page.access & OP_PAGE_READ)
		memcpy(bytes, page.bytes, OP_PAGE_BYTES);
	if (page.access & OP_PAGE_CODE)
		op_error_free(op_vec_push(&memory->new_code,
					  (struct op_code_page){ address, page.file, page.base }));
	return true;
}

static bool make_dirty(struct op_memory *memory, struct op_page_state *state, uint8_t *bytes)
{
	if (memory->dirty_count == memory->dirty.count) {
		OP_SCOPED(op_error) err = op_vec_reserve(&memory->dirty, 1);
		struct op_dirty_page *spare = err ? NULL : malloc(sizeof *spare);
		if (!spare)
			return false;
		memory->dirty.items[memory->dirty.count++] = spare;
	}
	struct op_dirty_page *page = memory->dirty.items[memory->dirty_count++];
	page->state = state;
	page->bytes = bytes;
	memcpy(page->original, bytes, OP_PAGE_BYTES);
	memset(page->taint, state->access & OP_PAGE_ABSENT ? OP_TAINT_UNKNOWN : 0, OP_PAGE_BYTES);
	state->dirty = memory->dirty_count;
	return true;
}

uint8_t *op_memory_at(struct op_memory *memory, uint64_t address, enum op_page_access access)
{
	const size_t offset = (size_t)(address % CHUNK_BYTES);
	const struct op_memory_chunk *chunk = chunk_at(memory, address - offset);
	if (!chunk)
		return NULL;
	struct op_page_state *state = &chunk->pages[offset / OP_PAGE_BYTES];
	const size_t in_page = offset % OP_PAGE_BYTES;
	if (!is_current(memory, *state) &&
	    !fetch(memory, address - in_page, state, chunk->bytes + offset - in_page))
		return NULL;
	if (!(state->access & access) ||
	    ((access == OP_PAGE_WRITE || (state->access & OP_PAGE_ABSENT)) && !state->dirty &&
	     !make_dirty(memory, state, chunk->bytes + offset - in_page)))
		return NULL;
	return chunk->bytes + offset;
}

uint8_t *op_memory_taint_at(struct op_memory *memory, uint64_t address)
{
	const size_t offset = (size_t)(address % CHUNK_BYTES);
	const struct op_memory_chunk *chunk = chunk_at(memory, address - offset);
	const uint32_t dirty = chunk ? chunk->pages[offset / OP_PAGE_BYTES].dirty : 0;
	return dirty ? memory->dirty.items[dirty - 1]->taint + offset % OP_PAGE_BYTES : NULL;
}

static size_t part_in_page(uint64_t address, size_t size)
{
	return OP_MIN(size, OP_PAGE_BYTES - (size_t)(address % OP_PAGE_BYTES));
}

unsigned op_memory_taint(struct op_memory *memory, uint64_t address, size_t size)
{
	unsigned bits = 0;
	for (size_t done = 0, part; done < size; done += part) {
		const uint8_t *taint = op_memory_taint_at(memory, address + done);
		part = part_in_page(address + done, size - done);
		for (size_t i = 0; taint && i < part; i++)
			bits |= taint[i];
	}
	return bits;
}

void op_memory_set_taint(struct op_memory *memory, uint64_t address, size_t size, unsigned bits)
{
	for (size_t done = 0, part; done < size; done += part) {
		uint8_t *taint = op_memory_taint_at(memory, address + done);
		part = part_in_page(address + done, size - done);
		if (taint)
			memset(taint, (int)bits, part);
	}
}

bool op_memory_touch(struct op_memory *memory, uint64_t address, size_t size,
		     enum op_page_access access)
{
	return op_memory_at(memory, address, access) &&
	       (address % OP_PAGE_BYTES + size <= OP_PAGE_BYTES ||
		op_memory_at(memory, address + size - 1, access));
}

bool op_memory_read(struct op_memory *memory, uint64_t address, void *out, size_t size)
{
	for (size_t done = 0, part; done < size; done += part) {
		const uint8_t *from = op_memory_at(memory, address + done, OP_PAGE_READ);
		if (!from)
			return false;
		part = part_in_page(address + done, size - done);
		memcpy((uint8_t *)out + done, from, part);
	}
	return true;
}

bool op_memory_write(struct op_memory *memory, uint64_t address, const void *bytes, size_t size)
{
	for (size_t done = 0, part; done < size; done += part) {
		uint8_t *to = op_memory_at(memory, address + done, OP_PAGE_WRITE);
		if (!to)
			return false;
		part = part_in_page(address + done, size - done);
		memcpy(to, (const uint8_t *)bytes + done, part);
	}
	return true;
}
