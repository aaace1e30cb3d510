#include "libop/names/jit.h"

#include "libop/base/table.h"

enum {
	MOST_MAP_BYTES = 64 << 20,
	MOST_DUMP_RECORDS = 4 << 20
};

/* Keeps the start of the next whole line, and gives the line's length; 0 at the end. A last line
 * with no newline is still being written. */
static size_t next_line(FILE *file, char *line, size_t capacity)
{
	size_t length = 0;
	for (int c; length < MOST_MAP_BYTES && (c = getc_unlocked(file)) != EOF; length++) {
		if (c == '\n') {
			line[OP_MIN(length, capacity - 1)] = '\0';
			return length + 1;
		}
		if (length < capacity - 1)
			line[length] = (char)c;
	}
	return 0;
}

struct op_error *op_read_perf_map(FILE *file, uint64_t settled_bytes, struct op_queries *queries)
{
	char line[OP_MOST_NAME_BYTES + 64];
	struct op_named_code code = { 0 };
	for (size_t at = 0, length;
	     at < MOST_MAP_BYTES && (length = next_line(file, line, sizeof line));
	     at += length, code.ordinal++) {
		char *rest;
		line[strcspn(line, "\r")] = '\0';
		code.start = strtoull(line, &rest, 16);
		if (*rest != ' ')
			continue;
		code.size = strtoull(rest, &rest, 16);
		if (*rest != ' ')
			continue;
		code.name = rest + 1;
		code.may_be_too_late = at >= settled_bytes;
		OP_TRY(op_queries_offer(queries, &code));
	}
	return NULL;
}

enum {
	DUMP_MAGIC = 0x4a695444,
	DUMP_HEADER_BYTES = 40,
	DUMP_OWN_CLOCK = 1
};
enum {
	RECORD_LOAD = 0,
	RECORD_MOVE = 1,
	RECORD_HEADER_BYTES = 16,
	LOAD_FIELD_BYTES = 40
};

/* Where a load record is in the file, so that a move can take its name. */
struct load {
	uint64_t key; /* its index */
	uint64_t position;
};

struct dump {
	FILE *file;
	bool own_clock;
	uint8_t bytes[RECORD_HEADER_BYTES + LOAD_FIELD_BYTES + OP_MOST_NAME_BYTES + 1];
};

/* As much of what starts there as is of use. A NUL always follows it. */
static struct op_cursor read_at(struct dump *dump, uint64_t position)
{
	const size_t got = fseeko(dump->file, (off_t)position, SEEK_SET)
				   ? 0
				   : fread(dump->bytes, 1, sizeof dump->bytes - 1, dump->file);
	dump->bytes[got] = '\0';
	return op_cursor_over(dump->bytes, got, OP_HOST_BIG_ENDIAN);
}

static const char *name_of_load(struct op_cursor record)
{
	const size_t before = RECORD_HEADER_BYTES + LOAD_FIELD_BYTES;
	return record.left > before ? (const char *)record.at + before : "";
}

struct op_error *op_read_jitdump(FILE *file, struct op_queries *queries)
{
	struct dump dump = { .file = file };
	struct op_cursor header = read_at(&dump, 0);
	const uint32_t magic = op_cursor_u32(&header);
	op_cursor_u32(&header);
	uint64_t position = op_cursor_u32(&header);
	op_cursor_take(&header, 3 * sizeof(uint32_t) + sizeof(uint64_t));
	dump.own_clock = op_cursor_u64(&header) & DUMP_OWN_CLOCK;
	if (header.failed || magic != DUMP_MAGIC || position < DUMP_HEADER_BYTES)
		return NULL;

	OP_LOCAL_TABLE(struct load) loads = { 0 };
	for (uint64_t ordinal = 0; ordinal < MOST_DUMP_RECORDS; ordinal++) {
		const struct op_cursor record = read_at(&dump, position);
		struct op_cursor in = record;
		const uint32_t type = op_cursor_u32(&in);
		const uint32_t size = op_cursor_u32(&in);
		struct op_named_code code = { .ordinal = ordinal, .loaded_ns = op_cursor_u64(&in) };
		if (in.failed || size < RECORD_HEADER_BYTES)
			break;
		const uint64_t here = position;
		position += size;

		/* The process, the thread, the mapping; and for a move, the old address. */
		op_cursor_take(&in, type == RECORD_MOVE ? 24 : 16);
		code.start = op_cursor_u64(&in);
		code.size = op_cursor_u64(&in);
		const uint64_t index = op_cursor_u64(&in);
		if (in.failed || type > RECORD_MOVE)
			continue;
		struct load *load = op_table_put(&loads, &index);
		if (!load)
			return op_error_no_memory();
		if (type == RECORD_LOAD)
			load->position = here;
		if (!load->position)
			continue;
		code.name =
			name_of_load(type == RECORD_LOAD ? record : read_at(&dump, load->position));
		if (dump.own_clock)
			code.loaded_ns = 0;
		code.may_be_too_late = dump.own_clock ||
				       (queries->count && queries->items[0].time_ns == UINT64_MAX);
		OP_TRY(op_queries_offer(queries, &code));
	}
	return NULL;
}
