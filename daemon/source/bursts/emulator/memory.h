/* The emulator's private copy of a process's memory, with the taint of each byte.
 *
 * Each page is fetched from the page reader when it is first touched in a run. Stores change only
 * the copy, and can be undone to repeat a run. Address space is reserved in large chunks, since
 * Unicorn is slow to add a mapping. */
#pragma once

#include <unicorn/unicorn.h>

#include "daemon/source/bursts/emulator/thread.h"
#include "libop/base/vec.h"

/* A page that has been stored to in this run, or is absent. No other has tainted bytes. */
struct op_dirty_page {
	struct op_page_state *state;
	uint8_t *bytes;
	uint8_t original[OP_PAGE_BYTES];
	uint8_t taint[OP_PAGE_BYTES]; /* enum op_taint_bits */
};

struct op_page_state {
	uint32_t access;     /* enum op_page_access */
	uint32_t fetched_in; /* which run */
	uint32_t dirty;      /* its place among the dirty pages, from 1; or 0 */
};

struct op_memory_chunk {
	uint64_t start;
	uint8_t *bytes;
	struct op_page_state *pages;
};

struct op_code_page {
	uint64_t address, file, base;
};

/* Set `engine` and `reader`, and leave the rest zero. */
struct op_memory {
	uc_engine *engine;
	struct op_page_reader reader;
	OP_VEC(struct op_memory_chunk) chunks;
	OP_VEC(struct op_code_page) new_code; /* fetched since the owner last emptied this */
	OP_VEC(struct op_dirty_page *) dirty; /* those past `dirty_count` are spare */
	uint32_t dirty_count;
	uint32_t run;             /* the number of the present one */
	uint32_t constants_since; /* the run since which constant pages have not changed */
	uint64_t constants_key;
	size_t resident_pages;
	bool too_late; /* a page was refused in this run because the thread had gone on */
	bool stale;    /* code has changed in place, so the owner must start afresh */
};

/* After the engine is closed. */
void op_memory_release(struct op_memory *memory);

/* Forgets whatever may have changed since the last run. */
void op_memory_begin_run(struct op_memory *memory, const struct op_burst_run *run);

/* Undoes the stores of this run. */
void op_memory_rewind(struct op_memory *memory);

/* Whether it has grown so far that the owner should start afresh. */
bool op_memory_is_full(const struct op_memory *memory);

/* The byte at `address`, good to the end of its page; NULL unless the page allows `access`. */
uint8_t *op_memory_at(struct op_memory *memory, uint64_t address, enum op_page_access access);

/* Fetches the one or two pages of a short access, and says whether they allow it. */
bool op_memory_touch(struct op_memory *memory, uint64_t address, size_t size,
		     enum op_page_access access);

/* The taint of the byte at `address`, good to the end of its page; NULL if the page has none. */
uint8_t *op_memory_taint_at(struct op_memory *memory, uint64_t address);

/* All the taint that any of these bytes has. */
unsigned op_memory_taint(struct op_memory *memory, uint64_t address, size_t size);

/* Replaces the taint of bytes that have been touched for writing. */
void op_memory_set_taint(struct op_memory *memory, uint64_t address, size_t size, unsigned bits);

/* Both may stop part-way. Neither looks at taint or changes it. */
bool op_memory_read(struct op_memory *memory, uint64_t address, void *out, size_t size);
bool op_memory_write(struct op_memory *memory, uint64_t address, const void *bytes, size_t size);
