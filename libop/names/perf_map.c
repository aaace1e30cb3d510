/* Each line of a perf map is "START SIZE NAME", with the numbers in hexadecimal. */
#include <errno.h>
#include <sys/stat.h>
#include <unistd.h>

#include "libop/names/jit.h"

/* Later lines replace earlier ones, so of a larger map the end is read. */
enum {
	MOST_BYTES = 512 << 20,
	BLOCK_BYTES = 64 << 10,
	LINE_BYTES = OP_MOST_NAME_BYTES + 64
};

struct reader {
	FILE *file;
	uint64_t position; /* in the file, of what is left of the block */
	uint64_t end;
	uint64_t bytes_read;
	const char *next;
	size_t left;
	char block[BLOCK_BYTES];
	char line[LINE_BYTES + 1];
};

/* A hole in the file has no lines, however large it is. */
static bool skip_hole(struct reader *reader)
{
	const off_t data = lseek(fileno(reader->file), (off_t)reader->position, SEEK_DATA);
	if (data >= 0 || errno == ENXIO)
		reader->position = data < 0 ? reader->end : OP_MIN((uint64_t)data, reader->end);
	return !fseeko(reader->file, (off_t)reader->position, SEEK_SET);
}

static bool read_block(struct reader *reader)
{
	const bool after_zeroes = reader->bytes_read && !reader->next[-1];
	if (reader->bytes_read > MOST_BYTES || (after_zeroes && !skip_hole(reader)))
		return false;
	const size_t wanted = (size_t)OP_MIN(reader->end - reader->position, BLOCK_BYTES);
	reader->next = reader->block;
	reader->left = fread(reader->block, 1, wanted, reader->file);
	reader->bytes_read += reader->left;
	return reader->left;
}

/* Keeps the start of the next whole line. A last line with no newline is still being written. */
static bool next_line(struct reader *reader)
{
	for (size_t length = 0;;) {
		if (!reader->left && !read_block(reader))
			return false;
		const char *newline = memchr(reader->next, '\n', reader->left);
		const size_t part = newline ? (size_t)(newline - reader->next) : reader->left;
		const size_t kept = OP_MIN(part, LINE_BYTES - length);
		memcpy(reader->line + length, reader->next, kept);
		length += kept;
		const size_t taken = part + (newline != NULL);
		reader->next += taken;
		reader->left -= taken;
		reader->position += taken;
		if (newline) {
			reader->line[length - (length && reader->line[length - 1] == '\r')] = '\0';
			return true;
		}
	}
}

static const char *skip_blanks(const char *text)
{
	while (*text == ' ' || *text == '\t')
		text++;
	return text;
}

/* Gives what follows the number and its blanks, or NULL. strtoull() would be most of the work. */
static const char *take_number(const char *text, uint64_t *number)
{
	if (text[0] == '0' && (text[1] | 0x20) == 'x')
		text += 2;
	const char *digits = text;
	for (*number = 0; !(*number >> 60); text++) {
		const unsigned decimal = (unsigned)*text - '0';
		const unsigned letter = ((unsigned)*text | 0x20) - 'a';
		if (decimal > 9 && letter > 5)
			break;
		*number = *number << 4 | (decimal > 9 ? letter + 10 : decimal);
	}
	const char *rest = skip_blanks(text);
	return text > digits && rest > text ? rest : NULL;
}

static struct op_error *offer_lines(struct reader *reader, const struct op_map_history *history,
				    bool from_the_start, struct op_queries *queries)
{
	const struct op_map_growth *growth = history->growths.items;
	struct op_named_code code = { .may_have_run_before = from_the_start };
	bool buffered = false;
	for (uint64_t start = reader->position; next_line(reader); start = reader->position) {
		/* A map that was once seen to end in the middle of a line is written through a
		 * buffer, in which a line may have lain for any time. */
		for (; growth->size < reader->position; growth++)
			buffered |= growth->size > start;
		code.earliest_ns = buffered ? 0 : growth->earliest_ns;
		code.latest_ns = growth->latest_ns;
		code.ordinal++;
		const char *rest = take_number(skip_blanks(reader->line), &code.start);
		code.name = rest ? take_number(rest, &code.size) : NULL;
		if (!code.name) /* a line that is not understood describes no code */
			code.size = 0;
		OP_TRY(op_queries_offer(queries, &code));
	}
	return NULL;
}

struct op_error *op_read_perf_map(FILE *file, const struct op_map_history *history,
				  struct op_queries *queries)
{
	struct op_map_growth whole = { .latest_ns = UINT64_MAX };
	const struct op_map_history undated = { .to_ns = UINT64_MAX, .growths = { &whole, 1, 1 } };
	if (!history) {
		history = &undated;
		whole.size = fseeko(file, 0, SEEK_END) ? 0 : (uint64_t)ftello(file);
	}
	const size_t count = history->growths.count;
	const uint64_t end = count ? history->growths.items[count - 1].size : 0;
	if (end <= history->first_byte)
		return NULL;
	struct stat status;
	const bool all = end - history->first_byte <= MOST_BYTES ||
			 (!fstat(fileno(file), &status) && status.st_blocks < MOST_BYTES / 512);
	OP_AUTO_FREE struct reader *reader = calloc(1, sizeof *reader);
	if (!reader)
		return op_error_no_memory();
	reader->file = file;
	reader->position = all ? history->first_byte : end - MOST_BYTES;
	reader->end = end;
	if (fseeko(file, (off_t)reader->position, SEEK_SET) || (!all && !next_line(reader)))
		return NULL;
	OP_TRY(offer_lines(reader, history, all, queries));

	/* Unless a line surely came before a sample, one that was not read may be the answer. */
	uint64_t from_ns = history->from_ns;
	OP_VEC_EACH(growth, &history->growths)
		if (!all && growth->size >= end - MOST_BYTES) {
			from_ns = OP_MAX(from_ns, growth->latest_ns);
			break;
		}
	OP_VEC_EACH(query, queries)
		if (reader->position < end || query->from_ns < from_ns ||
		    query->from_ns > history->to_ns)
			op_query_give_up(query);
	return NULL;
}

void op_map_history_encode(const struct op_map_history *history, struct op_buffer *out)
{
	op_buffer_varint(out, history->first_byte);
	op_buffer_varint(out, history->from_ns);
	op_buffer_varint(out, history->to_ns);
	op_buffer_varint(out, history->growths.count);
	OP_VEC_EACH(growth, &history->growths) {
		op_buffer_varint(out, growth->size);
		op_buffer_varint(out, growth->earliest_ns);
		op_buffer_varint(out, growth->latest_ns);
	}
}

struct op_error *op_map_history_decode(struct op_cursor *in, struct op_map_history *history)
{
	history->first_byte = op_cursor_varint(in);
	history->from_ns = op_cursor_varint(in);
	history->to_ns = op_cursor_varint(in);
	for (uint64_t left = op_cursor_varint(in); left && !in->failed; left--) {
		struct op_map_growth growth = { .size = op_cursor_varint(in) };
		growth.earliest_ns = op_cursor_varint(in);
		growth.latest_ns = op_cursor_varint(in);
		OP_TRY(op_vec_push(&history->growths, growth));
	}
	return NULL;
}
