/* Naming generated code and deleted files, through the real worker. */
#include <fcntl.h>

#include "daemon/names/attach.h"
#include "daemon/recorder/worker.h"
#include "libop/base/clock.h"
#include "libop/base/file.h"
#include "testsuite/unit/unit.h"

static struct op_name_source source = { .fd = -1, .map_name = "perf-7.map" };

/* The worker is this program, whose main() is the test runner's. */
static __attribute__((constructor)) void serve(int argc, const char **argv)
{
#ifdef __GLIBC__
	op_worker_serve_if_called(argc, argv);
#endif
}

static int append(const char *name, const void *bytes, size_t size)
{
#ifndef __GLIBC__
	unit_skip("needs a C library that gives constructors the arguments");
#endif
	source.tmp_fd = open(unit_scratch_dir(), O_PATH);
	source.owner = geteuid();
	OP_AUTO_CLOSE int fd = openat(source.tmp_fd, name, O_WRONLY | O_CREAT | O_APPEND, 0600);
	ck_ok(op_file_write(fd, name, bytes, size));
	return openat(source.tmp_fd, name, O_RDONLY | O_CLOEXEC);
}

static void append_to_map(const char *text)
{
	close(append(source.map_name, text, strlen(text)));
}

/* One sample at each offset, as the rows "name samples;" that they end up in. */
static const char *names(const uint64_t *offsets, size_t count)
{
	static struct op_buffer text;
	OP_LOCAL(op_session) flush = { 0 };
	OP_LOCAL(op_image) image = { .kind = OP_IMAGE_ANON };
	uint32_t id;
	ck_ok(op_strings_add(&image.paths, "anon"));
	ck_ok(op_session_add_recording(&flush, &(struct op_recording){ 0 }, &id));
	ck_ok(op_session_add_span(&flush, &(struct op_span){ 0 }, &id));
	ck_ok(op_session_add_event(&flush, &(struct op_event){ 0 }, &id));
	ck_ok(op_session_add_image(&flush, &image, &id));
	ck_ok(op_session_add_context(&flush, &(struct op_context){ 0 }, &id));
	for (size_t i = 0; i < count; i++)
		ck_ok(op_session_add_count(&flush, &(struct op_count){ { offsets[i] }, { 1, 1 } }));

	source.image_key = op_image_key(&image);
	struct op_name_source *sources[] = { &source };
	ck_ok(op_names_attach(&(struct op_name_source_list){ sources, 1, 1 }, 100 * OP_SECOND_NS,
			      &flush));
	op_buffer_truncate(&text, 0);
	OP_VEC_EACH(row, &flush.counts) {
		const struct op_saved_symbol *symbol =
			op_image_symbol_at(&flush.images.items[0], row->key.offset);
		ck_assert(symbol || !(row->key.offset >> OP_JIT_GENERATION_SHIFT));
		op_buffer_printf(&text, "%s %u;", symbol ? symbol->name : "-",
				 (unsigned)row->tally.samples);
	}
	return op_buffer_text(&text);
}

#define expect_names(expected, ...)                                     \
	do {                                                            \
		const uint64_t offsets[] = { __VA_ARGS__ };             \
		const char *got = names(offsets, OP_COUNT_OF(offsets)); \
		ck_assert_str_eq(got, (expected));                      \
	} while (0)

START_TEST(perf_map_names_code_and_admits_to_a_reused_address)
{
	append_to_map("1000 20 JS:*first a.js:1\r\nnonsense\n0x1020 0x10 second\n1010 8 "
		      "third\n2000 10 hal");
	expect_names("JS:*first a.js:1 1;third [address reused] 1;second 1;- 1;- 1;", 0x1004,
		     0x1010, 0x102f, 0x1030, 0x2000);
	append_to_map("f\n");
	expect_names("third 1;half 1;", 0x1010, 0x2000);
}
END_TEST

START_TEST(map_that_is_not_the_processs_own_is_never_read)
{
	close(append("secret", "1000 10 secret\n", 15));
	ck_assert_int_eq(symlinkat("secret", source.tmp_fd, source.map_name), 0);
	expect_names("- 1;", 0x1000);
	ck_assert_int_eq(unlinkat(source.tmp_fd, source.map_name, 0), 0);
	ck_assert_int_eq(mkfifoat(source.tmp_fd, source.map_name, 0600), 0);
	expect_names("- 1;", 0x1000);
	ck_assert_int_eq(unlinkat(source.tmp_fd, source.map_name, 0), 0);
	ck_assert_int_eq(linkat(source.tmp_fd, "secret", source.tmp_fd, source.map_name, 0), 0);
	expect_names("- 1;", 0x1000);

	ck_assert_int_eq(unlinkat(source.tmp_fd, "secret", 0), 0);
	expect_names("secret 1;", 0x1000);
	source.owner++;
	expect_names("- 1;", 0x1000);
	source.owner--;
	source.started_boot_ns = op_clock_ns(CLOCK_BOOTTIME) + 60 * OP_SECOND_NS;
	source.wall_offset_ns = op_clock_ns(CLOCK_REALTIME) - op_clock_ns(CLOCK_BOOTTIME);
	expect_names("- 1;", 0x1000);
}
END_TEST

static void date_map(uint64_t wall_ns)
{
	const struct timespec when = { .tv_sec = (time_t)(wall_ns / OP_SECOND_NS) };
	const struct timespec times[] = { when, when };
	ck_assert_int_eq(utimensat(source.tmp_fd, source.map_name, times, 0), 0);
}

START_TEST(map_outlasts_a_setting_of_the_clock)
{
	const uint64_t day_ns = 86400 * OP_SECOND_NS;
	const uint64_t now_ns = op_clock_ns(CLOCK_REALTIME);
	append_to_map("1000 10 kept\n");
	source.started_boot_ns = op_clock_ns(CLOCK_BOOTTIME);
	source.wall_offset_ns = now_ns - source.started_boot_ns + day_ns; /* set back since */
	expect_names("kept 1;", 0x1000);
	date_map(source.started_boot_ns); /* written before it was first set */
	expect_names("kept 1;", 0x1000);
	date_map(now_ns - day_ns);
	expect_names("- 1;", 0x1000);
	source.wall_offset_ns -= 2 * day_ns; /* set forward since */
	expect_names("kept 1;", 0x1000);
}
END_TEST

START_TEST(huge_map_is_read_only_so_far)
{
	append_to_map("1000 10 early\n");
	OP_AUTO_CLOSE int fd = openat(source.tmp_fd, source.map_name, O_WRONLY);
	ck_assert_int_eq(pwrite(fd, "\n2000 10 late\n", 14, (off_t)1 << 32), 14);
	expect_names("early 1;- 1;", 0x1000, 0x2000);
}
END_TEST

static void put_record(struct op_buffer *out, uint32_t type, uint64_t second, uint64_t address,
		       uint64_t index, const char *name)
{
	const uint64_t load[] = { second * OP_SECOND_NS, 0, address, address, 0x10, index };
	const uint64_t move[] = { second * OP_SECOND_NS, 0, address, 0, address, 0x10, index };
	const size_t size = type ? sizeof move : sizeof load;
	const uint32_t head[] = { type, (uint32_t)(8 + size + strlen(name) + 1) };
	op_buffer_append(out, head, sizeof head);
	op_buffer_append(out, type ? move : load, size);
	op_buffer_append(out, name, strlen(name) + 1);
}

static uint64_t at(uint64_t second, uint64_t address)
{
	return op_jit_date(second * OP_SECOND_NS) << OP_JIT_GENERATION_SHIFT | address;
}

START_TEST(jitdump_gives_each_sample_the_code_of_its_time)
{
	OP_LOCAL(op_buffer) dump = { 0 };
	const uint32_t header[10] = { 0x4a695444, 1, sizeof header };
	op_buffer_append(&dump, header, sizeof header);
	put_record(&dump, 0, 60, 0x1000, 1, "old");
	put_record(&dump, 2, 60, 0x1000, 1, "lines, not a name");
	put_record(&dump, 1, 70, 0x2000, 1, "");
	put_record(&dump, 0, 80, 0x1000, 2, "new");
	source.fd = append("jit-7.dump", dump.bytes, dump.size);
	expect_names("- 1;old 2;new 1;old 1;", at(50, 0x1000), at(61, 0x1000), at(69, 0x1000),
		     at(90, 0x1000), at(90, 0x2004));
}
END_TEST

UNIT_TESTS(perf_map_names_code_and_admits_to_a_reused_address,
	   map_that_is_not_the_processs_own_is_never_read, map_outlasts_a_setting_of_the_clock,
	   huge_map_is_read_only_so_far, jitdump_gives_each_sample_the_code_of_its_time)
