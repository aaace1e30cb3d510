/* Fragments whose checksum is right, and which pass a limit of the format. */
#include <fcntl.h>
#include <sys/resource.h>

#include "libop/base/file.h"
#include "libop/store/format/chunks.h"
#include "libop/store/format/fragment.h"
#include "testsuite/unit/flushes.h"

static long peak_kib(void)
{
	struct rusage usage;
	ck_assert_int_eq(getrusage(RUSAGE_SELF, &usage), 0);
	return usage.ru_maxrss;
}

/* Gives the one flush of a new session `count` rows in place of its chunk of that type. */
static void write_rows(enum op_chunk type, const char *row, size_t row_bytes, size_t count)
{
	write_session(scratch("s"), (struct flush){ .samples = 4 }, 1, false);
	OP_LOCAL(op_buffer) old = { 0 };
	OP_LOCAL(op_buffer) new = { 0 };
	ck_ok(op_file_read(AT_FDCWD, scratch("s/journal.1"), SIZE_MAX, &old));
	struct op_cursor in = op_cursor_over(old.bytes, old.size - OP_FORMAT_CHECKSUM_BYTES, false);
	op_cursor_take(&in, OP_FORMAT_HEADER_BYTES);
	const size_t fragment = op_put_fragment_begin(&new);
	while (in.left) {
		const enum op_chunk own = (enum op_chunk)(op_cursor_varint(&in) / 2);
		const struct op_cursor rows = op_cursor_split(&in, op_cursor_varint(&in));
		const size_t chunk = op_put_chunk_begin(&new, own);
		for (size_t i = 0; own == type && i < count; i++)
			op_buffer_append(&new, row, row_bytes);
		if (own != type)
			op_buffer_append(&new, rows.at, rows.left);
		op_put_end(&new, chunk);
	}
	ck_ok(op_put_fragment_end(&new, fragment));
	OP_AUTO_CLOSE int fd = open(scratch("s/journal.1"), O_WRONLY | O_TRUNC);
	ck_ok(op_file_write(fd, "the journal", new.bytes, new.size));
}

/* The file has to be read for its checksum, but indexing it would take 100 MB more. */
static void expect_cheap_refusal(void)
{
	const long before = peak_kib();
	OP_LOCAL(op_session) session = { 0 };
	ck_fails(op_session_read(&session, scratch("s"), &everything, NULL), "malformed");
	ck_assert_int_lt(peak_kib() - before, 40 << 10);
}

START_TEST(too_many_rows_are_refused_before_they_are_indexed)
{
	write_rows(OP_CHUNK_IMAGES, "\1\0", 2, OP_MOST_ROWS + 1);
	expect_cheap_refusal();
}
END_TEST

START_TEST(too_many_frames_are_refused_before_they_are_indexed)
{
	write_rows(OP_CHUNK_FRAMES, "\0\0\0", 3, OP_MOST_ROWS + 1);
	expect_cheap_refusal();
}
END_TEST

START_TEST(too_deep_a_stack_is_refused)
{
	OP_LOCAL(op_buffer) chain = { 0 };
	for (size_t depth = 0; depth <= OP_MOST_STACK_DEPTH; depth++)
		op_buffer_append(&chain, depth ? "\1\0\0" : "\0\0\0", 3);
	write_rows(OP_CHUNK_FRAMES, (const char *)chain.bytes, chain.size, 1);
	expect_cheap_refusal();
}
END_TEST

START_TEST(a_stack_as_deep_as_the_limit_is_read)
{
	OP_LOCAL(op_buffer) chain = { 0 };
	for (size_t depth = 0; depth < OP_MOST_STACK_DEPTH; depth++)
		op_buffer_append(&chain, depth ? "\1\0\0" : "\0\0\0", 3);
	write_rows(OP_CHUNK_FRAMES, (const char *)chain.bytes, chain.size, 1);
	OP_LOCAL(op_session) session = { 0 };
	read_cleanly(&session, scratch("s"));
}
END_TEST

UNIT_TESTS(too_many_rows_are_refused_before_they_are_indexed,
	   too_many_frames_are_refused_before_they_are_indexed, too_deep_a_stack_is_refused,
	   a_stack_as_deep_as_the_limit_is_read)
