/* A jitdump is a header and then records, each with a type, a size and a time. */
#include "libop/base/table.h"
#include "libop/names/jit.h"

enum {
	MOST_RECORDS = 4 << 20,
	USUAL_NAME_BYTES = 512,

	DUMP_MAGIC = 0x4a695444,
	DUMP_HEADER_BYTES = 40,
	DUMP_OWN_CLOCK = 1,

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
	uint64_t ordinal;
	OP_TABLE(struct load) loads;
	uint8_t bytes[RECORD_HEADER_BYTES + LOAD_FIELD_BYTES + OP_MOST_NAME_BYTES + 1];
};

static void dump_release(struct dump *dump)
{
	op_table_release(&dump->loads);
}

/* Up to `size` bytes of what starts there. A NUL always follows them. */
static struct op_cursor read_at(struct dump *dump, uint64_t position, size_t size)
{
	const size_t got = fseeko(dump->file, (off_t)position, SEEK_SET)
				   ? 0
				   : fread(dump->bytes, 1, size, dump->file);
	dump->bytes[got] = '\0';
	return op_cursor_over(dump->bytes, got, OP_HOST_BIG_ENDIAN);
}

/* Empty if the name is still being written. */
static const char *name_of_load(struct dump *dump, uint64_t position)
{
	const char *text = (const char *)dump->bytes;
	position += RECORD_HEADER_BYTES + LOAD_FIELD_BYTES;
	struct op_cursor name = read_at(dump, position, USUAL_NAME_BYTES);
	if (strlen(text) == USUAL_NAME_BYTES)
		name = read_at(dump, position, OP_MOST_NAME_BYTES);
	return name.left == OP_MOST_NAME_BYTES || strlen(text) < name.left ? text : "";
}

/* `in` holds the fields of a load or a move. */
static struct op_error *offer_record(struct dump *dump, uint64_t position, bool is_move,
				     uint64_t time_ns, struct op_cursor in,
				     struct op_queries *queries)
{
	struct op_named_code code = { .name = "",
				      .earliest_ns = dump->own_clock ? 0 : time_ns,
				      .latest_ns = dump->own_clock ? UINT64_MAX : time_ns };
	op_cursor_take(&in, 16); /* the process, the thread and the mapping */
	const uint64_t old_start = is_move ? op_cursor_u64(&in) : 0;
	const uint64_t start = op_cursor_u64(&in);
	code.size = op_cursor_u64(&in);
	const uint64_t index = op_cursor_u64(&in);
	if (in.failed)
		return NULL;
	struct load *load = op_table_put(&dump->loads, &index);
	if (!load) {
		op_queries_forget(queries);
		return op_error_no_memory();
	}
	if (!is_move)
		load->position = position;
	if (is_move && !dump->own_clock) {
		code.start = old_start;
		code.ordinal = dump->ordinal++;
		OP_TRY(op_queries_offer(queries, &code));
	}
	code.start = start;
	code.ordinal = dump->ordinal++;
	const struct op_query *query = op_queries_from(queries, start);
	if (!queries->count || query == queries->items + queries->count ||
	    query->address - start >= code.size)
		return NULL; /* it was not sampled, so its name need not be read */
	if (load->position)
		code.name = name_of_load(dump, load->position);
	return op_queries_offer(queries, &code);
}

struct op_error *op_read_jitdump(FILE *file, struct op_queries *queries)
{
	OP_LOCAL(dump) dump = { .file = file };
	struct op_cursor header = read_at(&dump, 0, DUMP_HEADER_BYTES);
	const uint32_t magic = op_cursor_u32(&header);
	op_cursor_u32(&header);
	uint64_t position = op_cursor_u32(&header);
	op_cursor_take(&header, 3 * sizeof(uint32_t) + sizeof(uint64_t));
	dump.own_clock = op_cursor_u64(&header) & DUMP_OWN_CLOCK;
	if (header.failed || magic != DUMP_MAGIC || position < DUMP_HEADER_BYTES)
		return NULL;

	uint64_t read_to_ns = 0;
	for (uint32_t count = 0; count < MOST_RECORDS; count++) {
		struct op_cursor in =
			read_at(&dump, position, RECORD_HEADER_BYTES + LOAD_FIELD_BYTES + 8);
		const uint32_t type = op_cursor_u32(&in);
		const uint32_t size = op_cursor_u32(&in);
		const uint64_t time_ns = op_cursor_u64(&in);
		/* Some writers make room ahead, which reads as zeroes. */
		if (in.failed || (!type && !size && !time_ns))
			return NULL;
		if (size < RECORD_HEADER_BYTES)
			break;
		if (type <= RECORD_MOVE)
			OP_TRY(offer_record(&dump, position, type == RECORD_MOVE, time_ns, in,
					    queries));
		if (type <= RECORD_MOVE && !dump.own_clock)
			read_to_ns = time_ns;
		position += size;
	}
	/* What was not read may have replaced any code. */
	OP_VEC_EACH(query, queries)
		if (query->to_ns >= read_to_ns)
			op_query_give_up(query);
	return NULL;
}
