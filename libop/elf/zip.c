/* An archive ends with a record that locates its directory. That has an entry for each member,
 * which locates the member's own header; the bytes follow that. Numbers that do not fit in 32 bits
 * are all ones, and are given again in the records of Zip64. */
#include "libop/elf/zip.h"

#include <sys/stat.h>

#include "libop/base/vec.h"

enum {
	END_MAGIC = 0x06054b50,
	END_BYTES = 22,
	LOCATOR_MAGIC = 0x07064b50,
	LOCATOR_BYTES = 20,
	END64_MAGIC = 0x06064b50,
	END64_BYTES = 56,
	ENTRY_MAGIC = 0x02014b50,
	ENTRY_BYTES = 46,
	HEADER_MAGIC = 0x04034b50,
	HEADER_BYTES = 30,
	EXTRA_ZIP64 = 1,
	ENCRYPTED = 1,

	MOST_ENTRIES = 1 << 20,
	WINDOW_BYTES = 3 << 16, /* an entry with the longest name and extra fields fits */
};

struct archive {
	int fd;
	uint64_t size;
	uint64_t prefix; /* bytes put before it afterwards, such as a program that unpacks it */
	uint64_t window_offset;
	size_t window_size;
	uint8_t window[WINDOW_BYTES];
};

/* Valid until the next call; failed if the file ends sooner. It reads `ahead` bytes at once. */
static struct op_cursor read_at(struct archive *archive, uint64_t offset, size_t size, size_t ahead)
{
	if (offset < archive->window_offset || offset - archive->window_offset > WINDOW_BYTES ||
	    offset - archive->window_offset + size > archive->window_size) {
		const ssize_t got = offset < archive->size
					    ? pread(archive->fd, archive->window,
						    OP_MAX(size, ahead), (off_t)offset)
					    : 0;
		archive->window_offset = offset;
		archive->window_size = got > 0 ? (size_t)got : 0;
	}
	struct op_cursor window = op_cursor_over(archive->window, archive->window_size, false);
	op_cursor_take(&window, offset - archive->window_offset);
	return op_cursor_split(&window, size);
}

/* The last record is followed only by a comment, of the length that it gives. */
static bool find_end(struct archive *archive, uint64_t *offset)
{
	const size_t size = (size_t)OP_MIN(archive->size, END_BYTES + UINT16_MAX);
	const struct op_cursor tail = read_at(archive, archive->size - size, size, 0);
	for (size_t left = END_BYTES; left <= tail.left; left++) {
		struct op_cursor end = op_cursor_over(tail.at + tail.left - left, left, false);
		if (op_cursor_u32(&end) == END_MAGIC && op_cursor_take(&end, 16) &&
		    op_cursor_u16(&end) == left - END_BYTES) {
			*offset = archive->size - left;
			return true;
		}
	}
	return false;
}

static bool find_directory(struct archive *archive, uint64_t *start, uint64_t *end)
{
	if (!find_end(archive, end))
		return false;
	struct op_cursor record = read_at(archive, *end + 12, 8, 0);
	uint64_t size = op_cursor_u32(&record);
	uint64_t stated = op_cursor_u32(&record);
	record = read_at(archive, *end - LOCATOR_BYTES - END64_BYTES, END64_BYTES + 4, 0);
	if (op_cursor_u32(&record) == END64_MAGIC && op_cursor_take(&record, 36)) {
		const uint64_t size64 = op_cursor_u64(&record);
		const uint64_t stated64 = op_cursor_u64(&record);
		if (op_cursor_u32(&record) == LOCATOR_MAGIC) {
			size = size64;
			stated = stated64;
			*end -= LOCATOR_BYTES + END64_BYTES;
		}
	}
	*start = *end - size;
	archive->prefix = *start - stated;
	return size <= *end && stated <= *start;
}

struct entry {
	bool stored;
	uint64_t size, header_offset;
	struct op_cursor name;
};

static void widen(struct op_cursor extra, uint64_t *const numbers[3])
{
	while (extra.left) {
		const uint16_t kind = op_cursor_u16(&extra);
		struct op_cursor field = op_cursor_split(&extra, op_cursor_u16(&extra));
		for (size_t i = 0; kind == EXTRA_ZIP64 && i < 3; i++)
			if (*numbers[i] == UINT32_MAX)
				*numbers[i] = op_cursor_u64(&field);
	}
}

/* Moves *offset to the next one. */
static bool read_entry(struct archive *archive, uint64_t *offset, struct entry *entry)
{
	struct op_cursor in = read_at(archive, *offset, ENTRY_BYTES, WINDOW_BYTES);
	if (op_cursor_u32(&in) != ENTRY_MAGIC)
		return false;
	op_cursor_u32(&in); /* versions */
	const uint16_t flags = op_cursor_u16(&in);
	const uint16_t method = op_cursor_u16(&in);
	op_cursor_u64(&in); /* time and checksum */
	uint64_t packed_size = op_cursor_u32(&in);
	entry->size = op_cursor_u32(&in);
	const size_t name_bytes = op_cursor_u16(&in);
	const size_t extra_bytes = op_cursor_u16(&in);
	const size_t comment_bytes = op_cursor_u16(&in);
	op_cursor_u64(&in); /* disk and attributes */
	entry->header_offset = op_cursor_u32(&in);

	in = read_at(archive, *offset + ENTRY_BYTES, name_bytes + extra_bytes, WINDOW_BYTES);
	entry->name = op_cursor_split(&in, name_bytes);
	widen(in, (uint64_t *const[]){ &entry->size, &packed_size, &entry->header_offset });
	entry->header_offset += archive->prefix;
	entry->stored = !method && !(flags & ENCRYPTED) && packed_size == entry->size;
	*offset += ENTRY_BYTES + name_bytes + extra_bytes + comment_bytes;
	return !in.failed;
}

/* The header's extra fields differ from the entry's: they are the padding that aligns the bytes. */
static bool locate_bytes(struct archive *archive, uint64_t header_offset,
			 struct op_zip_extent *extent)
{
	struct op_cursor header = read_at(archive, header_offset, HEADER_BYTES, 0);
	if (op_cursor_u32(&header) != HEADER_MAGIC || !op_cursor_take(&header, 22))
		return false;
	extent->offset = header_offset + HEADER_BYTES + op_cursor_u16(&header);
	extent->offset += op_cursor_u16(&header);
	return extent->offset <= archive->size && extent->size <= archive->size - extent->offset;
}

/* The member with that name, or with a NULL name the last one that starts before the offset. */
static bool find(int fd, const char *name, uint64_t offset, struct op_zip_member *out)
{
	struct stat status;
	OP_AUTO_FREE struct archive *archive = malloc(sizeof *archive);
	if (!archive || fstat(fd, &status))
		return false;
	archive->fd = fd;
	archive->size = (uint64_t)status.st_size;
	archive->window_offset = archive->window_size = 0;
	uint64_t at, end;
	if (!find_directory(archive, &at, &end))
		return false;

	struct entry entry;
	uint64_t best_offset = 0;
	*out = (struct op_zip_member){ .name = "" };
	for (unsigned n = 0; n < MOST_ENTRIES && at < end && read_entry(archive, &at, &entry);
	     n++) {
		const struct op_cursor own = entry.name;
		if (!entry.stored || !own.left || own.left >= sizeof out->name ||
		    (name ? own.left != strlen(name) || memcmp(own.at, name, own.left) != 0
			  : entry.header_offset < best_offset || entry.header_offset > offset))
			continue;
		best_offset = entry.header_offset;
		*out = (struct op_zip_member){ .extent.size = entry.size };
		memcpy(out->name, own.at, own.left);
	}
	return *out->name && out->extent.size && locate_bytes(archive, best_offset, &out->extent);
}

bool op_zip_member_at(int fd, uint64_t offset, struct op_zip_member *out)
{
	return find(fd, NULL, offset, out) && offset - out->extent.offset < out->extent.size;
}

bool op_zip_member_named(int fd, const char *name, struct op_zip_member *out)
{
	return find(fd, name, 0, out);
}
