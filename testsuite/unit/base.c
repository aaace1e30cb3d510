#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>

#include "libop/base/cursor.h"
#include "libop/base/digest.h"
#include "libop/base/escape.h"
#include "libop/base/file.h"
#include "libop/base/program.h"
#include "libop/base/table.h"
#include "libop/base/text.h"
#include "testsuite/unit/unit.h"

START_TEST(table_agrees_with_an_array_through_adds_and_removals)
{
	struct row {
		uint64_t key;
		unsigned value;
	};
	OP_LOCAL_TABLE(struct row) table = { 0 };
	unsigned expected[500] = { 0 };
	unsigned seed = 1;
	for (unsigned step = 1; step < 20000; step++) {
		const uint64_t key = (uint64_t)rand_r(&seed) % OP_COUNT_OF(expected);
		const struct row *found = op_table_find(&table, &key);
		if ((found ? found->value : 0) != expected[key])
			ck_abort_msg("wrong row at step %u", step);
		expected[key] = rand_r(&seed) % 3 ? step : 0;
		if (expected[key])
			op_table_put(&table, &key)->value = step;
		else
			op_table_remove(&table, &key);
	}
}
END_TEST

START_TEST(varints_come_back_and_a_cut_one_fails)
{
	const int64_t values[] = { 0, 1, -1, 127, 128, INT64_MAX, INT64_MIN };
	OP_LOCAL(op_buffer) buffer = { 0 };
	for (size_t i = 0; i < OP_COUNT_OF(values); i++)
		op_buffer_signed_varint(&buffer, values[i]);
	op_buffer_varint(&buffer, UINT64_MAX);

	struct op_cursor cursor = op_cursor_over(buffer.bytes, buffer.size - 1, false);
	for (size_t i = 0; i < OP_COUNT_OF(values); i++)
		ck_assert_int_eq(op_cursor_signed_varint(&cursor), values[i]);
	ck_assert(!cursor.failed);
	ck_assert_uint_eq(op_cursor_varint(&cursor), 0);
	ck_assert(cursor.failed);
}
END_TEST

START_TEST(cursor_reads_either_byte_order)
{
	const uint8_t bytes[] = { 1, 2, 3, 4 };
	struct op_cursor little = op_cursor_over(bytes, sizeof bytes, false);
	struct op_cursor big = op_cursor_over(bytes, sizeof bytes, true);
	ck_assert_uint_eq(op_cursor_u32(&little), 0x04030201);
	ck_assert_uint_eq(op_cursor_u32(&big), 0x01020304);
}
END_TEST

START_TEST(control_characters_and_broken_utf8_are_escaped)
{
	OP_LOCAL(op_buffer) text = { 0 };
	op_escape_text(&text, "caf\xc3\xa9\n\x1b[0m\xff\xc2\x9b\xc0\xaf\xe2\x82");
	ck_assert_str_eq(op_buffer_text(&text),
			 "caf\xc3\xa9\\x0a\\x1b[0m\\xff\\xc2\\x9b\\xc0\\xaf\\xe2\\x82");
}
END_TEST

START_TEST(numbers_with_signs_spaces_or_tails_are_refused)
{
	uint64_t value = 0;
	ck_assert(op_text_to_u64("0x10", 0, &value));
	ck_assert_uint_eq(value, 16);
	const char *const wrong[] = { "", "-1", " 1", "1x", "f", "99999999999999999999" };
	for (size_t i = 0; i < OP_COUNT_OF(wrong); i++)
		ck_assert_msg(!op_text_to_u64(wrong[i], 0, &value), "took '%s'", wrong[i]);
}
END_TEST

START_TEST(digest_is_xxh3_in_canonical_order)
{
	char hex[33];
	op_text_hex(op_digest_of("", 0).bytes, sizeof(struct op_digest), hex);
	ck_assert_str_eq(hex, "99aa06d3014798d86001c324468d497f");
}
END_TEST

START_TEST(error_gathers_context_reason_and_remedy)
{
	OP_SCOPED(op_error) err = op_error_within(
		op_error_suggest(op_error_sys(ENOENT, "cannot open %s", "x"), "make it"), "saving");
	ck_assert_str_eq(err->cause, "saving: cannot open x: No such file or directory");
	ck_assert_str_eq(err->remedy, "make it");
	ck_assert_int_eq(err->errnum, ENOENT);
}
END_TEST

START_TEST(reading_refuses_a_fifo_and_a_file_past_the_limit)
{
	OP_AUTO_FREE char *path = op_text_format("%s/fifo", unit_scratch_dir());
	ck_assert_int_eq(mkfifo(path, 0600), 0);
	OP_LOCAL(op_buffer) text = { 0 };
	ck_fails(op_file_read(AT_FDCWD, path, 100, &text), "not a regular file");
	ck_fails(op_file_read(AT_FDCWD, "/proc/self/maps", 10, &text), "more than 10 bytes");
}
END_TEST

START_TEST(path_search_passes_over_what_cannot_be_run)
{
	const char *here = unit_scratch_dir();
	ck_assert_int_eq(chdir(here), 0);
	ck_ok(op_file_make_dirs("directory/tool", 0700));
	ck_ok(op_file_make_dirs("text", 0700));
	ck_ok(op_file_make_dirs("bin", 0700));
	ck_assert_int_eq(close(creat("text/tool", 0600)), 0);
	ck_assert_int_eq(close(creat("bin/tool", 0700)), 0);
	ck_assert_int_eq(close(creat("tool", 0700)), 0);
	OP_AUTO_FREE char *list = op_text_format("%s/directory:%s/text::%s/bin", here, here, here);
	ck_assert_int_eq(setenv("PATH", list, 1), 0);

	OP_AUTO_FREE char *any = op_program_find("tool", OP_PATH_ALL);
	ck_assert_pstr_eq(any, "tool");
	OP_AUTO_FREE char *absolute = op_program_find("tool", OP_PATH_ABSOLUTE);
	OP_AUTO_FREE char *expected = op_text_format("%s/bin/tool", here);
	ck_assert_pstr_eq(absolute, expected);
	OP_AUTO_FREE char *absent = op_program_find("other", OP_PATH_ALL);
	ck_assert_ptr_null(absent);
}
END_TEST

UNIT_TESTS(table_agrees_with_an_array_through_adds_and_removals,
	   varints_come_back_and_a_cut_one_fails, cursor_reads_either_byte_order,
	   control_characters_and_broken_utf8_are_escaped,
	   numbers_with_signs_spaces_or_tails_are_refused, digest_is_xxh3_in_canonical_order,
	   error_gathers_context_reason_and_remedy,
	   reading_refuses_a_fifo_and_a_file_past_the_limit,
	   path_search_passes_over_what_cannot_be_run)
