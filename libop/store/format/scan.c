#include "libop/store/format/scan.h"

#include <errno.h>

#include "libop/base/digest.h"
#include "libop/base/file.h"

#define FRAMING_BYTES (OP_FORMAT_HEADER_BYTES + OP_FORMAT_CHECKSUM_BYTES)

/* A file full of false headers is given up after this many times its size has been checked. */
#define MOST_WASTE 8

void op_scan_release(struct op_scan *scan)
{
	op_buffer_release(&scan->bytes);
	op_fragment_release(&scan->fragment);
}

/* A file that has shrunk is no error: a writer takes back a fragment that it could not sync. */
static struct op_error *fetch(struct op_scan *scan, uint64_t offset, size_t size, bool *whole)
{
	op_buffer_truncate(&scan->bytes, 0);
	uint8_t *room = op_buffer_extend(&scan->bytes, size);
	if (!room)
		return op_error_no_memory();
	OP_SCOPED(op_error) err = op_file_pread(scan->fd, scan->name, offset, room, size);
	*whole = !err;
	return err && err->errnum ? OP_MOVE(err) : NULL;
}

static bool parse_header(const struct op_buffer *header, size_t *size)
{
	struct op_cursor in = op_cursor_over(header->bytes, header->size, false);
	op_cursor_take(&in, OP_FORMAT_HEADER_BYTES - sizeof(uint32_t));
	*size = op_cursor_u32(&in);
	return !memcmp(header->bytes, OP_FORMAT_MAGIC, OP_FORMAT_MAGIC_BYTES);
}

static struct op_error *try_at(struct op_scan *scan, uint64_t offset, bool *found)
{
	bool whole = false;
	OP_TRY(fetch(scan, offset, OP_FORMAT_HEADER_BYTES, &whole));
	size_t size = 0;
	if (!whole || !parse_header(&scan->bytes, &size) || size > OP_MOST_FRAGMENT_BYTES ||
	    size + FRAMING_BYTES > scan->size - offset)
		return NULL;

	OP_TRY(fetch(scan, offset, size + FRAMING_BYTES, &whole));
	struct op_cursor in = op_cursor_over(scan->bytes.bytes, scan->bytes.size, false);
	const uint8_t *summed = op_cursor_take(&in, OP_FORMAT_HEADER_BYTES + size);
	*found = whole &&
		 op_cursor_u64(&in) == op_checksum_of(summed, OP_FORMAT_HEADER_BYTES + size);
	if (!*found)
		scan->wasted += size;
	return NULL;
}

/* A hole holds no magic number, and may be terabytes long. Not every file system can tell. */
static uint64_t past_hole(const struct op_scan *scan, uint64_t offset)
{
	const off_t data = lseek(scan->fd, (off_t)offset, SEEK_DATA);
	if (data < 0)
		return errno == ENXIO ? scan->size : offset;
	return OP_MIN(OP_MAX((uint64_t)data, offset), scan->size);
}

/* Moves *offset on to the next magic number, or to the end. */
static struct op_error *find_magic(struct op_scan *scan, uint64_t *offset)
{
	for (size_t step = 256; scan->size - *offset >= FRAMING_BYTES;
	     step = OP_MIN(2 * step, 65536)) {
		const size_t size = (size_t)OP_MIN(scan->size - *offset, step);
		bool whole = false;
		OP_TRY(fetch(scan, *offset, size, &whole));
		if (!whole)
			break;
		const uint8_t *magic =
			memmem(scan->bytes.bytes, size, OP_FORMAT_MAGIC, OP_FORMAT_MAGIC_BYTES);
		*offset +=
			magic ? (size_t)(magic - scan->bytes.bytes) : size - OP_FORMAT_MAGIC_BYTES;
		if (magic)
			return NULL;
		*offset = past_hole(scan, *offset);
	}
	*offset = scan->size;
	return NULL;
}

struct op_error *op_scan_next(struct op_scan *scan, bool *found)
{
	*found = false;
	uint64_t offset = scan->end;
	while (offset + FRAMING_BYTES <= scan->size && scan->wasted / MOST_WASTE <= scan->size) {
		OP_TRY(try_at(scan, offset, found));
		if (*found) {
			scan->after_damage = offset != scan->end;
			scan->start = offset;
			scan->end = offset + scan->bytes.size;
			return op_fragment_open(&scan->fragment, scan->bytes.bytes,
						scan->bytes.size);
		}
		offset++;
		OP_TRY(find_magic(scan, &offset));
	}
	return NULL;
}

struct op_error *op_scan_tail_is_torn(struct op_scan *scan, bool *torn)
{
	static const uint8_t zeroes[OP_FORMAT_HEADER_BYTES];
	const uint64_t left = scan->size - scan->end;
	bool whole = false;
	if (left >= FRAMING_BYTES)
		OP_TRY(fetch(scan, scan->end, OP_FORMAT_HEADER_BYTES, &whole));
	size_t size = 0;
	*torn = !whole || !memcmp(scan->bytes.bytes, zeroes, sizeof zeroes) ||
		(parse_header(&scan->bytes, &size) && size > left - FRAMING_BYTES);
	return NULL;
}
