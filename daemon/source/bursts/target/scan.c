#include "daemon/source/bursts/target/scan.h"

#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>

#include "libop/base/digest.h"
#include "libop/base/file.h"

enum {
	UNREAD = 1 << 16, /* the matches that a file counts for if it cannot be read */
	MOST_RESULTS = 8192,
	MOST_MAPPING_BYTES = 256 << 20,
	PIECE_BYTES = 64 << 10,
	BUFFER_BYTES = PIECE_BYTES + 2 * OP_PATTERN_MARGIN,
};

void op_code_scan_release(struct op_code_scan *scan)
{
	op_table_release(&scan->results);
}

/* The matches that begin in a piece of a file, which has a margin on each side. */
static unsigned count_in_piece(const struct op_code_search *search,
			       const struct op_maps_entry *mapping, const uint8_t *piece,
			       size_t size)
{
	unsigned count = 0;
	if (search->names_in_all_constants || !mapping->offset)
		for (const char *const *name = search->names; *name; name++)
			count += memmem(piece, size + strlen(*name) - 1, *name, strlen(*name)) !=
				 NULL;
	if (!(mapping->access & OP_PAGE_CODE))
		return count;
	const uint8_t *end = piece + size;
	for (const struct op_code_pattern *pattern = search->patterns; pattern->matches; pattern++)
		for (const uint8_t *at = piece;
		     (at = memchr(at, pattern->anchor, (size_t)(end - at))); at++)
			count += pattern->matches(at);
	return count;
}

static uint64_t count_in_file(const struct op_code_search *search, int fd,
			      const struct op_maps_entry *mapping)
{
	OP_AUTO_FREE uint8_t *buffer = calloc(1, BUFFER_BYTES);
	const uint64_t size = mapping->end - mapping->start;
	if (!buffer || size > MOST_MAPPING_BYTES)
		return UNREAD;
	uint8_t *piece = buffer + OP_PATTERN_MARGIN;
	uint64_t matches = 0;
	for (uint64_t at = 0; at < size; at += PIECE_BYTES) {
		const size_t wanted = (size_t)OP_MIN(size - at, PIECE_BYTES);
		const ssize_t got =
			pread(fd, piece, wanted + OP_PATTERN_MARGIN, (off_t)(mapping->offset + at));
		if (got < 0)
			return UNREAD;
		memset(piece + got, 0, wanted + OP_PATTERN_MARGIN - (size_t)got);
		matches += count_in_piece(search, mapping, piece, wanted);
		memcpy(buffer, buffer + PIECE_BYTES, OP_PATTERN_MARGIN);
	}
	return matches;
}

/* The file is read, not the process's memory, which would make all its pages resident. Only root
 * may use map_files. A file that has been replaced has "(deleted)" in its path, and is not found.
 */
static int open_file(const struct op_maps *maps, const struct op_maps_entry *mapping,
		     struct stat *status)
{
	char path[PATH_MAX + 64];
	OP_SET_TEXT(path, "/proc/%d/map_files/%" PRIx64 "-%" PRIx64, maps->tid, mapping->start,
		    mapping->end);
	OP_AUTO_CLOSE int found = open(path, O_PATH | O_CLOEXEC);
	if (found < 0) {
		OP_SET_TEXT(path, "/proc/%d/root%s", maps->tid, mapping->path);
		found = open(path, O_PATH | O_CLOEXEC | O_NOFOLLOW);
	}
	if (found < 0 || fstat(found, status) || !S_ISREG(status->st_mode))
		return -1;
	return op_file_reopen(found, O_RDONLY);
}

static uint64_t remember(struct op_code_scan *scan, uint64_t key, uint64_t matches)
{
	if (scan->results.count >= MOST_RESULTS)
		op_table_release(&scan->results);
	struct op_code_scan_result *result = op_table_put(&scan->results, &key);
	if (result)
		result->matches = matches;
	return matches;
}

static uint64_t count_in_mapping(struct op_code_scan *scan, const struct op_code_search *search,
				 const struct op_maps *maps, const struct op_maps_entry *mapping)
{
	struct stat status;
	OP_AUTO_CLOSE int fd = open_file(maps, mapping, &status);
	if (fd < 0)
		return UNREAD;
	const uint64_t version[] = {
		mapping->file,   (uint64_t)status.st_ctim.tv_sec, (uint64_t)status.st_ctim.tv_nsec,
		mapping->offset, mapping->end - mapping->start,   mapping->access
	};
	const uint64_t key = op_checksum_of(version, sizeof version);
	const struct op_code_scan_result *known = op_table_find(&scan->results, &key);
	return known ? known->matches : remember(scan, key, count_in_file(search, fd, mapping));
}

static bool is_runtime(const char *path)
{
	static const char *const prefixes[] = { "libc.so.",     "libc-2.",     "libm.so.",
						"libm-2.",      "libmvec.so.", "libstdc++.so.",
						"libgcc_s.so.", "ld-linux",    "ld-2.",
						"ld-musl-" };
	for (size_t i = 0; i < OP_COUNT_OF(prefixes); i++)
		if (op_text_starts_with(op_text_base_name(path), prefixes[i]))
			return true;
	return !strcmp(op_text_base_name(path), "libc.so"); /* musl's */
}

static bool is_program_file(const struct op_maps *maps, uint64_t file)
{
	OP_VEC_EACH(mapping, &maps->mappings)
		if (mapping->file == file && (mapping->access & OP_PAGE_CODE))
			return true;
	return false;
}

static uint64_t process_key(const struct op_maps *maps)
{
	const uint64_t keys[] = { maps->code_key, maps->constants_key };
	return op_checksum_of(keys, sizeof keys);
}

static bool is_searched(const struct op_code_search *search, const struct op_maps *maps,
			const struct op_maps_entry *mapping)
{
	const bool constants = search->names_in_all_constants || !mapping->offset;
	return mapping->file &&
	       (mapping->access & (OP_PAGE_CODE | (constants ? OP_PAGE_CONSTANT : 0))) &&
	       !is_runtime(mapping->path) && is_program_file(maps, mapping->file);
}

uint64_t op_code_scan_process(struct op_code_scan *scan, const struct op_code_search *search,
			      const struct op_maps *maps, uint64_t allowed)
{
	const uint64_t key = process_key(maps);
	const struct op_code_scan_result *known = op_table_find(&scan->results, &key);
	if (known)
		return known->matches;
	uint64_t matches = 0;
	OP_VEC_EACH(mapping, &maps->mappings)
		if (matches <= allowed && is_searched(search, maps, mapping))
			matches += count_in_mapping(scan, search, maps, mapping);
	return remember(scan, key, matches);
}

bool op_code_scan_is_static(const struct op_maps *maps)
{
	OP_VEC_EACH(mapping, &maps->mappings)
		if (is_runtime(mapping->path))
			return false;
	return true;
}

void op_fp_mode_search(struct op_code_scan *scan, const struct op_maps *maps,
		       const struct op_isa *isa)
{
	/* With libffi, a script can call any function. A library that has been closed cannot be
	 * searched. */
	static const char *const names[] = { "fesetround", "fesetenv", "fesetmode", "feupdateenv",
					     "ffi_call",   "dlclose",  NULL };
	const struct op_code_search changes = { isa->sets_fp_mode, names,
						.names_in_all_constants = true };
	if (!maps->has_generated_code)
		op_code_scan_process(scan, &changes, maps, 0);
}

bool op_fp_mode_is_default(const struct op_code_scan *scan, const struct op_maps *maps)
{
	const uint64_t key = process_key(maps);
	const struct op_code_scan_result *known = op_table_find(&scan->results, &key);
	return !maps->has_generated_code && known && !known->matches;
}
