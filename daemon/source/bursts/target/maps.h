/* A process's mappings, from /proc, and reading its pages for the emulator. This decides which
 * pages may be read at all, which are code or constants, and which the copy may write to. Call
 * op_maps_read() first, and again whenever the mappings may have changed. */
#pragma once

#include <sys/types.h>

#include "daemon/source/bursts/emulator/thread.h"
#include "libop/base/buffer.h"
#include "libop/base/text.h"

struct op_maps_entry {
	uint64_t start, end, offset;
	uint64_t file, base; /* as in struct op_copied_page */
	uint32_t access;     /* enum op_page_access */
	bool shared;
	bool fixed; /* a program's code or constants, which change only by mmap() or mprotect() */
	const char *path;
};

#define OP_PAGEMAP_PRESENT (UINT64_C(1) << 63) /* in an entry of /proc/PID/pagemap */

/* All zeroes is an empty one. */
struct op_maps {
	pid_t tid;
	int pagemap; /* a descriptor plus one */
	struct op_buffer text;
	OP_VEC(struct op_maps_entry) mappings;
	uint64_t code_key, constants_key; /* as in struct op_burst_run */
	bool has_generated_code;
};

void op_maps_release(struct op_maps *maps);

/* False if the thread has gone, or is not ours to look at. */
bool op_maps_read(struct op_maps *maps, pid_t pid, pid_t tid);

/* Whether it has code from any of these files. */
bool op_maps_runs(const struct op_maps *maps, const struct op_strings *paths);

/* NULL if nothing is mapped there. */
const struct op_maps_entry *op_maps_find(const struct op_maps *maps, uint64_t address);

/* Fills in all but the bytes of the page that starts at `address`. */
void op_maps_describe(const struct op_maps *maps, uint64_t address, struct op_copied_page *out);

/* Reads a thread's memory, unless it is an I/O mapping. Sets errno if nothing could be read. */
bool op_thread_memory_read(pid_t tid, uint64_t address, void *out, size_t size);

/* These two never read a device, nor data that is not resident. The fault would allocate memory in
 * the process, and one that uses userfaultfd would be asked for the page. */

/* False unless it is all in one writable mapping. What is not resident is given as zeroes. */
bool op_maps_read_data(const struct op_maps *maps, uint64_t address, void *out, size_t size);

void op_maps_fetch(const struct op_maps *maps, uint64_t address, struct op_copied_page *out);
