#include "pp/symbols/search/file_index.h"

#include <elf.h>
#include <fcntl.h>
#include <inttypes.h>
#include <libgen.h>
#include <limits.h>
#include <sys/stat.h>

#include "libop/base/clock.h"
#include "libop/base/cursor.h"
#include "libop/base/file.h"
#include "libop/elf/identify.h"

uint64_t op_image_fingerprint(const struct op_image *image)
{
	struct op_cursor build_id = op_cursor_over(image->identity.build_id, OP_BUILD_ID_MAX, true);
	if (image->identity.build_id_size)
		return op_cursor_u64(&build_id);
	uint64_t code_bytes = 0;
	OP_VEC_EACH(segment, &image->segments)
		if (segment->flags & PF_X)
			code_bytes += segment->memory_size;
	return code_bytes;
}

struct op_index_entry op_file_index_read(const op_file_index *index, int dir_fd, const char *name)
{
	struct op_index_entry entry = { .kind = OP_INDEXED_UNREAD };
	struct stat status;
	if (fstatat(dir_fd, name, &status, 0) || !S_ISREG(status.st_mode) ||
	    status.st_size < (off_t)sizeof(Elf32_Ehdr))
		return entry;
	const uint64_t version[] = { status.st_ino, (uint64_t)status.st_size,
				     op_timespec_ns(status.st_ctim) };
	entry.key = op_checksum_of(version, sizeof version);
	const struct op_index_entry *known = op_table_find(index, &entry.key);
	if (known)
		return *known;

	OP_AUTO_CLOSE int fd = openat(dir_fd, name, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
	if (fd < 0)
		return entry;
	posix_fadvise(fd, 0, 0, POSIX_FADV_RANDOM); /* or the kernel reads ahead in every file */
	OP_LOCAL(op_image) image = { 0 };
	struct op_elf_traits traits;
	OP_SCOPED(op_error) err = op_elf_identify_headers(fd, name, &image, &traits);
	if (err)
		entry.kind = err->errnum ? OP_INDEXED_UNREAD : OP_INDEXED_NO_BINARY;
	else
		entry.kind = traits.debug_only ? OP_INDEXED_DEBUG_FILE : OP_INDEXED_BINARY;
	entry.fingerprint = op_image_fingerprint(&image);
	return entry;
}

/* NULL if there is no place for a cache. The format's version is in the name. */
static char *cache_path(const char *directory)
{
	OP_AUTO_FREE char *real = realpath(directory, NULL);
	const char *chosen = getenv("XDG_CACHE_HOME");
	const bool is_chosen = chosen && *chosen == '/';
	const char *base = is_chosen ? chosen : getenv("HOME");
	if (!real || !base || *base != '/')
		return NULL;
	return op_text_format("%s%s/oprofile/index1-%016" PRIx64, base, is_chosen ? "" : "/.cache",
			      op_checksum_of(real, strlen(real)));
}

/* The file holds the entries, little-endian, and then their checksum. */
void op_file_index_load(op_file_index *index, const char *directory)
{
	OP_AUTO_FREE char *path = cache_path(directory);
	OP_LOCAL(op_buffer) bytes = { 0 };
	OP_SCOPED(op_error) err = path ? op_file_read(AT_FDCWD, path, INT_MAX, &bytes) : NULL;
	if (err || bytes.size < sizeof(uint64_t))
		return;
	struct op_cursor file = op_cursor_over(bytes.bytes, bytes.size, false);
	struct op_cursor body = op_cursor_split(&file, bytes.size - sizeof(uint64_t));
	if (op_cursor_u64(&file) != op_checksum_of(body.at, body.left))
		return;
	while (body.left) {
		const uint64_t key = op_cursor_u64(&body);
		struct op_index_entry *entry = op_table_put(index, &key);
		if (!entry)
			return;
		entry->kind = (enum op_indexed_kind)op_cursor_u8(&body);
		entry->fingerprint = entry->kind == OP_INDEXED_NO_BINARY ? 0 : op_cursor_u64(&body);
	}
}

void op_file_index_update(const op_file_index *index, const char *directory,
			  const struct op_index_entry *entries, size_t count)
{
	OP_LOCAL(op_buffer) bytes = { 0 };
	bool changed = false;
	for (const struct op_index_entry *entry = entries; entry < entries + count; entry++) {
		if (entry->kind == OP_INDEXED_UNREAD)
			continue;
		changed |= !op_table_find(index, &entry->key);
		op_buffer_le64(&bytes, entry->key);
		op_buffer_u8(&bytes, (uint8_t)entry->kind);
		if (entry->kind != OP_INDEXED_NO_BINARY)
			op_buffer_le64(&bytes, entry->fingerprint);
	}
	OP_AUTO_FREE char *path = changed ? cache_path(directory) : NULL;
	OP_AUTO_FREE char *folder = path ? strdup(path) : NULL;
	if (!folder)
		return;
	op_buffer_le64(&bytes, op_checksum_of(bytes.bytes, bytes.size));
	op_error_free(op_file_make_dirs(dirname(folder), 0700));
	op_error_free(op_file_replace(path, path, 0600, &bytes));
}
