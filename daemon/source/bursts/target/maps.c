#include "daemon/source/bursts/target/maps.h"

#include <fcntl.h>
#include <sys/uio.h>

#include "libop/base/digest.h"
#include "libop/base/file.h"
#include "libop/kernel/procfs.h"

enum {
	MOST_MAPS_BYTES = 16 << 20
};

static void close_pagemap(struct op_maps *maps)
{
	if (maps->pagemap)
		close(maps->pagemap - 1);
	maps->pagemap = 0;
}

void op_maps_release(struct op_maps *maps)
{
	close_pagemap(maps);
	op_buffer_release(&maps->text);
	op_vec_release(&maps->mappings);
}

static uint64_t mix(uint64_t key, uint64_t a, uint64_t b, uint64_t c)
{
	const uint64_t words[] = { key, a, b, c };
	return op_checksum_of(words, sizeof words);
}

/* process_vm_readv() refuses I/O mappings. Drivers also map buffers that it would read. */
static bool is_device(const char *path)
{
	return (op_text_starts_with(path, "/dev/") && !op_text_starts_with(path, "/dev/shm/") &&
		!op_text_starts_with(path, "/dev/hugepages/") &&
		!op_text_starts_with(path, "/dev/zero")) ||
	       op_text_starts_with(path, "/sys/") || op_text_starts_with(path, "/dmabuf") ||
	       op_text_starts_with(path, "anon_inode:") || op_text_starts_with(path, "[vvar");
}

static uint32_t access_of(const struct op_maps_line *line)
{
	if (!line->readable || is_device(line->path))
		return 0;
	if (line->writable)
		return OP_PAGE_READ | OP_PAGE_WRITE;
	if (line->shared || op_text_starts_with(line->path, "/memfd:"))
		return OP_PAGE_READ;
	if (line->executable && (line->inode || !strcmp(line->path, "[vdso]")))
		return OP_PAGE_READ | OP_PAGE_CODE;
	return OP_PAGE_READ | (line->inode ? OP_PAGE_CONSTANT : 0U);
}

static struct op_maps_entry entry_of(const struct op_maps_line *line)
{
	return (struct op_maps_entry){
		.start = line->start,
		.end = line->end,
		.offset = line->file_offset,
		.file = line->inode ? mix(0, line->device_major, line->device_minor, line->inode)
				    : 0,
		.access = access_of(line),
		.shared = line->shared,
		.path = line->path,
	};
}

static bool may_be_generated_code(const struct op_maps_entry *mapping)
{
	static const char *const kernels[] = { "[vsyscall]", "[vectors]", "[sigpage]",
					       "[uprobes]" };
	if (mapping->access & OP_PAGE_CODE)
		return false;
	for (size_t i = 0; i < OP_COUNT_OF(kernels); i++)
		if (!strcmp(mapping->path, kernels[i]))
			return false;
	return true;
}

/* A file that is not a program may be written while it is mapped. */
static void mark_fixed(struct op_maps *maps)
{
	struct op_maps_entry *mappings = maps->mappings.items;
	for (size_t i = 0, end = 0; i < maps->mappings.count; i = end) {
		uint32_t access = 0;
		while (end < maps->mappings.count && mappings[end].file == mappings[i].file)
			access |= mappings[end++].access;
		for (; i < end; i++)
			mappings[i].fixed =
				(access & OP_PAGE_CODE) &&
				(mappings[i].access & (OP_PAGE_CODE | OP_PAGE_CONSTANT));
	}
}

bool op_maps_read(struct op_maps *maps, pid_t pid, pid_t tid)
{
	char path[64];
	OP_SET_TEXT(path, "/proc/%d/task/%d/maps", pid, tid);
	op_buffer_truncate(&maps->text, 0);
	maps->mappings.count = 0;
	OP_SCOPED(op_error) err = op_file_read(AT_FDCWD, path, MOST_MAPS_BYTES, &maps->text);
	if (err || !maps->text.size)
		return false;
	maps->tid = tid;
	close_pagemap(maps);
	OP_SET_TEXT(path, "/proc/%d/task/%d/pagemap", pid, tid);
	maps->pagemap = open(path, O_RDONLY | O_CLOEXEC) + 1;
	maps->has_generated_code = false;
	maps->code_key = 0;
	maps->constants_key = (uint64_t)pid;

	struct op_maps_entry first = { 0 }; /* the latest that begins a file */
	char *rest = (char *)maps->text.bytes;
	for (char *line; (line = strsep(&rest, "\n")) && *line;) {
		struct op_maps_line parsed;
		if (!op_maps_line_parse(line, &parsed))
			return false;
		struct op_maps_entry mapping = entry_of(&parsed);
		if (mapping.file && !mapping.offset)
			first = mapping;
		mapping.base = mapping.file && mapping.file == first.file ? first.start : 0;
		if (mapping.access & (OP_PAGE_CODE | OP_PAGE_CONSTANT)) {
			uint64_t *key = mapping.access & OP_PAGE_CODE ? &maps->code_key
								      : &maps->constants_key;
			*key = mix(*key ^ mapping.file, mapping.start, mapping.end, mapping.offset);
		}
		maps->has_generated_code |= parsed.executable && may_be_generated_code(&mapping);
		if ((err = op_vec_push(&maps->mappings, mapping)))
			return false;
	}
	mark_fixed(maps);
	return true;
}

bool op_maps_runs(const struct op_maps *maps, const struct op_strings *paths)
{
	OP_VEC_EACH(mapping, &maps->mappings)
		OP_VEC_EACH(path, paths)
			if ((mapping->access & OP_PAGE_CODE) &&
			    op_text_starts_with(mapping->path, *path)) {
				const char *rest = mapping->path + strlen(*path);
				if (!*rest || !strcmp(rest, " (deleted)"))
					return true;
			}
	return false;
}

const struct op_maps_entry *op_maps_find(const struct op_maps *maps, uint64_t address)
{
	const struct op_maps_entry *items = maps->mappings.items;
	const size_t before =
		OP_COUNT_LEADING(at, maps->mappings.count, items[at].start <= address);
	return before && address < items[before - 1].end ? &items[before - 1] : NULL;
}

/* Whether a store there would also show at another address, as it would not in the copy. */
static bool is_mirrored(const struct op_maps *maps, const struct op_maps_entry *mapping,
			uint64_t address)
{
	if (!mapping->shared || !(mapping->access & OP_PAGE_WRITE))
		return false;
	const uint64_t offset = mapping->offset + address - mapping->start;
	OP_VEC_EACH(other, &maps->mappings)
		if (other != mapping && other->file == mapping->file &&
		    (other->file || other->shared) &&
		    offset - other->offset < other->end - other->start)
			return true;
	return false;
}

void op_maps_describe(const struct op_maps *maps, uint64_t address, struct op_copied_page *out)
{
	const struct op_maps_entry *mapping = op_maps_find(maps, address);
	memset(out, 0, offsetof(struct op_copied_page, bytes));
	if (!mapping)
		return;
	out->access = is_mirrored(maps, mapping, address) ? OP_PAGE_READ : mapping->access;
	out->file = mapping->file;
	out->base = mapping->base;
}

bool op_thread_memory_read(pid_t tid, uint64_t address, void *out, size_t size)
{
	const struct iovec here = { out, size };
	/* NOLINTNEXTLINE(performance-no-int-to-ptr): an address in the other process */
	const struct iovec there = { (void *)(uintptr_t)address, size };
	return process_vm_readv(tid, &here, 1, &there, 1, 0) == (ssize_t)size;
}

/* True if the kernel does not say. */
static bool is_resident(const struct op_maps *maps, uint64_t address)
{
	uint64_t entry = 0;
	const uint64_t page = address / (uint64_t)sysconf(_SC_PAGESIZE);
	return !maps->pagemap ||
	       pread(maps->pagemap - 1, &entry, sizeof entry, (off_t)(page * sizeof entry)) !=
		       sizeof entry ||
	       (entry & OP_PAGEMAP_PRESENT);
}

bool op_maps_read_data(const struct op_maps *maps, uint64_t address, void *out, size_t size)
{
	const struct op_maps_entry *mapping = op_maps_find(maps, address);
	if (!mapping || !(mapping->access & OP_PAGE_WRITE) || size > mapping->end - address)
		return false;
	memset(out, 0, size);
	for (size_t done = 0, part; done < size; done += part) {
		part = OP_MIN(size - done,
			      OP_PAGE_BYTES - (size_t)((address + done) % OP_PAGE_BYTES));
		if (is_resident(maps, address + done) &&
		    !op_thread_memory_read(maps->tid, address + done, (char *)out + done, part))
			return false;
	}
	return true;
}

void op_maps_fetch(const struct op_maps *maps, uint64_t address, struct op_copied_page *out)
{
	address -= address % OP_PAGE_BYTES;
	op_maps_describe(maps, address, out);
	if (out->access && !(out->access & (OP_PAGE_CODE | OP_PAGE_CONSTANT)) &&
	    !is_resident(maps, address)) {
		out->access |= OP_PAGE_ABSENT;
		memset(out->bytes, 0, OP_PAGE_BYTES);
	} else if (!out->access ||
		   !op_thread_memory_read(maps->tid, address, out->bytes, OP_PAGE_BYTES)) {
		memset(out, 0, sizeof *out);
	}
}
