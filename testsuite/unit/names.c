/* Naming generated code and deleted files, through the real worker. */
#include <fcntl.h>
#include <linux/magic.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/vfs.h>
#include <sys/wait.h>

#include "daemon/names/name_file.h"
#include "daemon/worker/worker.h"
#include "libop/base/clock.h"
#include "libop/base/file.h"
#include "libop/names/save.h"
#include "testsuite/unit/unit.h"

#define MAP_NAME "perf-7.map"

static struct op_name_file name_file = { .fd = -1 };
static struct op_map_writer writer = { .inner_pid = 7 };
static int tmp_fd = -1;
static uint64_t cut_ns = 100 * OP_SECOND_NS;
static struct op_session all_flushes;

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
	if (tmp_fd < 0)
		tmp_fd = open(unit_scratch_dir(), O_PATH);
	writer.owner = geteuid();
	writer.pid = writer.tid = (uint32_t)getpid();
	OP_AUTO_CLOSE int fd = openat(tmp_fd, name, O_WRONLY | O_CREAT | O_APPEND, 0600);
	ck_ok(op_file_write(fd, name, bytes, size));
	return openat(tmp_fd, name, O_RDONLY | O_CLOEXEC);
}

static void append_to_map(const char *text)
{
	close(append(MAP_NAME, text, strlen(text)));
}

struct sample {
	uint64_t address;
	uint64_t time_ns; /* 0 for no label */
};

/* The rows "name samples;" that the samples end up in. */
static const char *names(const struct sample *samples, size_t count)
{
	static struct op_buffer text;
	OP_LOCAL(op_session) flush = { 0 };
	OP_LOCAL(op_image) image = { .kind = OP_IMAGE_ANON };
	const struct op_span span = { .start_boot_ns = op_clock_ns(CLOCK_BOOTTIME) };
	uint32_t id;
	ck_ok(op_strings_add(&image.paths, "anon"));
	ck_ok(op_session_add_recording(&flush, &(struct op_recording){ 0 }, &id));
	ck_ok(op_session_add_span(&flush, &span, &id));
	ck_ok(op_session_add_event(&flush, &(struct op_event){ 0 }, &id));
	ck_ok(op_session_add_image(&flush, &image, &id));
	for (size_t i = 0; i < count; i++) {
		struct op_context context = { 0 };
		const struct op_label time = { OP_LABEL_CODE_TIME,
					       samples[i].time_ns & ~(OP_JIT_DUMP_STEP_NS - 1),
					       NULL };
		if (samples[i].time_ns)
			ck_ok(op_labels_add(&flush.labels, &context.labels, time));
		ck_ok(op_session_add_context(&flush, &context, &id));
		ck_ok(op_session_add_count(
			&flush, &(struct op_count){ { samples[i].address, 0, id }, { 1, 1 } }));
	}

	const bool first_look = !name_file.map && !name_file.is_jitdump;
	if (first_look)
		name_file.map = op_live_map_new(&writer, dup(tmp_fd));
	name_file.image_key = op_image_key(&image);
	struct op_name_file *files[] = { &name_file };
	ck_ok(op_names_attach(&(struct op_name_file_list){ files, 1, 1 }, cut_ns, &flush));
	if (first_look)
		op_live_map_free(OP_MOVE(name_file.map));

	ck_assert(flush.contexts.count == 1 && flush.contexts.items[0].key.labels == OP_NO_LABELS);

	/* As a report would see it, after every earlier flush. */
	ck_ok(op_session_add_image(&all_flushes, &flush.images.items[0], &id));
	op_buffer_truncate(&text, 0);
	OP_VEC_EACH(row, &flush.counts) {
		const struct op_saved_symbol *symbol =
			op_image_symbol_at(&all_flushes.images.items[0], row->key.offset);
		ck_assert(symbol || !(row->key.offset >> OP_JIT_ADDRESS_BITS));
		op_buffer_printf(&text, "%s %u;", symbol ? symbol->name : "-",
				 (unsigned)row->tally.samples);
	}
	return op_buffer_text(&text);
}

#define expect_names(expected, ...)                                     \
	do {                                                            \
		const struct sample samples[] = { __VA_ARGS__ };        \
		const char *got = names(samples, OP_COUNT_OF(samples)); \
		ck_assert_str_eq(got, (expected));                      \
	} while (0)

START_TEST(perf_map_names_code_and_admits_to_a_reused_address)
{
	append_to_map("1000 20 JS:*first a.js:1\r\nnonsense\n0x1020 0x10 second\n1010 8 "
		      "third\n2000 10 hal");
	expect_names("JS:*first a.js:1 1;[address reused] 1;second 1;- 1;- 1;", { 0x1004 },
		     { 0x1010 }, { 0x102f }, { 0x1030 }, { 0x2000 });
	append_to_map("f\n");
	expect_names("half 1;", { 0x2000 });
}
END_TEST

START_TEST(map_that_is_not_the_processs_own_is_never_read)
{
	close(append("secret", "1000 10 secret\n", 15));
	ck_assert_int_eq(symlinkat("secret", tmp_fd, MAP_NAME), 0);
	expect_names("- 1;", { 0x1000 });
	ck_assert_int_eq(unlinkat(tmp_fd, MAP_NAME, 0), 0);
	ck_assert_int_eq(mkfifoat(tmp_fd, MAP_NAME, 0600), 0);
	expect_names("- 1;", { 0x1000 });
	ck_assert_int_eq(unlinkat(tmp_fd, MAP_NAME, 0), 0);
	ck_assert_int_eq(linkat(tmp_fd, "secret", tmp_fd, MAP_NAME, 0), 0);
	expect_names("- 1;", { 0x1000 });

	ck_assert_int_eq(unlinkat(tmp_fd, "secret", 0), 0);
	expect_names("secret 1;", { 0x1000 });
	writer.owner++;
	expect_names("- 1;", { 0x1000 });
	writer.owner--;
	writer.started_boot_ns = op_clock_ns(CLOCK_BOOTTIME) + 60 * OP_SECOND_NS;
	writer.wall_offset_ns = op_clock_ns(CLOCK_REALTIME) - op_clock_ns(CLOCK_BOOTTIME);
	expect_names("- 1;", { 0x1000 });
}
END_TEST

static void date_map(uint64_t wall_ns)
{
	const struct timespec when = { .tv_sec = (time_t)(wall_ns / OP_SECOND_NS) };
	const struct timespec times[] = { when, when };
	ck_assert_int_eq(utimensat(tmp_fd, MAP_NAME, times, 0), 0);
}

START_TEST(private_map_of_roots_is_read_only_for_a_process_that_writes_it)
{
	append_to_map("1000 10 secret\n");
	OP_AUTO_CLOSE const int writable = openat(tmp_fd, MAP_NAME, O_WRONLY);
	OP_AUTO_CLOSE const int pinned = openat(tmp_fd, MAP_NAME, O_PATH);
	struct stat status;
	ck_assert_int_eq(fstat(pinned, &status), 0);
	status.st_uid = 0;
	status.st_mode = S_IFREG | 0600;
	writer.owner = 1234;
	ck_assert(op_is_trusted_jit_file(pinned, &status, &writer));

	/* Each of these descriptors is by turns the map, and writable, but never both. */
	ck_assert_int_eq(dup2(pinned, writable), writable);
	OP_AUTO_CLOSE const int other = open("/dev/null", O_WRONLY);
	const pid_t parent = getpid();
	const pid_t child = fork();
	ck_assert_int_ge(child, 0);
	if (!child) {
		for (unsigned turn = 0; getppid() == parent; turn++)
			for (int fd = 100; fd < 108; fd++)
				dup2(turn % 2 ? pinned : other, fd);
		_exit(0);
	}
	writer.pid = (uint32_t)child;
	bool trusted = false;
	for (int i = 0; i < 1000 && !trusted; i++)
		trusted = op_is_trusted_jit_file(pinned, &status, &writer);
	kill(child, SIGKILL);
	waitpid(child, NULL, 0);
	ck_assert(!trusted);
}
END_TEST

START_TEST(map_outlasts_a_setting_of_the_clock)
{
	const uint64_t day_ns = 86400 * OP_SECOND_NS;
	const uint64_t now_ns = op_clock_ns(CLOCK_REALTIME);
	append_to_map("1000 10 kept\n");
	writer.started_boot_ns = op_clock_ns(CLOCK_BOOTTIME);
	writer.wall_offset_ns = now_ns - writer.started_boot_ns + day_ns; /* set back since */
	expect_names("kept 1;", { 0x1000 });
	date_map(writer.started_boot_ns); /* written before it was first set */
	expect_names("kept 1;", { 0x1000 });
	date_map(now_ns - day_ns);
	expect_names("- 1;", { 0x1000 });
	writer.wall_offset_ns -= 2 * day_ns; /* set forward since */
	expect_names("kept 1;", { 0x1000 });
}
END_TEST

START_TEST(map_may_be_laid_out_with_any_blanks)
{
	append_to_map("1000\t10\ttabs\n  0X2000   0x10 \t two words\r\n3000 10\n-4000 10 no\n"
		      "10000000000005000 10 overflow\nFFFF0 A CAPITALS\n");
	expect_names("tabs 1;two words 1;- 1;- 1;- 1;CAPITALS 1;", { 0x1000 }, { 0x2000 },
		     { 0x3000 }, { 0x4000 }, { 0x5000 }, { 0xffff9 });
}
END_TEST

/* A sample that is well clear of what is written to the map before and after this call. */
static struct sample sample_now(uint64_t address)
{
	const useconds_t clear_us = 2 * OP_JIT_MAP_STEP_NS / 1000;
	if (!name_file.map)
		name_file.map = op_live_map_new(&writer, dup(tmp_fd));
	op_live_map_poll(name_file.map);
	const uint64_t time_ns = op_clock_ns(CLOCK_MONOTONIC);
	usleep(clear_us);
	op_live_map_poll(name_file.map);
	cut_ns = op_clock_ns(CLOCK_MONOTONIC);
	return (struct sample){ address, time_ns + OP_JIT_DUMP_STEP_NS };
}

START_TEST(growing_map_gives_each_sample_the_code_of_its_time)
{
	append_to_map("1000 10 old\n");
	const struct sample early = sample_now(0x1000);
	append_to_map("1000 10 new\n2000 10 late\n");
	const struct sample later = sample_now(0x1000);
	expect_names("old 1;late 1;new 1;", early, { 0x2000, early.time_ns }, later);
}
END_TEST

START_TEST(lines_that_lay_in_a_buffer_have_no_time)
{
	append_to_map("1000 10 old\n3000 10 oth");
	const struct sample early = sample_now(0x1000);
	append_to_map("er\n1000 10 new\n");
	expect_names("[address reused] 1;new 1;", early, sample_now(0x1000));
}
END_TEST

/* The kernel shows a file's new size page by page, while the write is still under way. */
START_TEST(write_that_is_under_way_is_not_taken_for_a_buffer)
{
	static char lines[300001];
	memset(lines, '\n', sizeof lines);
	append_to_map("");
	struct statfs disk;
	ck_assert_int_eq(fstatfs(tmp_fd, &disk), 0);
	if (disk.f_type != EXT4_SUPER_MAGIC && disk.f_type != TMPFS_MAGIC &&
	    disk.f_type != OVERLAYFS_SUPER_MAGIC)
		unit_skip("needs a file system on which a seek waits for a write");
	name_file.map = op_live_map_new(&writer, dup(tmp_fd));
	const pid_t child = fork();
	if (!child) {
		const int fd = openat(tmp_fd, MAP_NAME, O_WRONLY | O_APPEND);
		for (int i = 0; i < 150; i++)
			if (write(fd, lines, sizeof lines) != sizeof lines)
				_exit(1);
		_exit(0);
	}
	int status = 0;
	while (!waitpid(child, &status, WNOHANG))
		op_live_map_poll(name_file.map);
	ck_assert_int_eq(status, 0);

	OP_LOCAL(op_map_history) history = { 0 };
	uint64_t version;
	OP_AUTO_CLOSE int fd = op_live_map_open(name_file.map, &history, &version);
	ck_assert_int_ge(fd, 0);
	OP_VEC_EACH(growth, &history.growths)
		ck_assert_uint_eq(growth->size % sizeof lines, 0);
}
END_TEST

START_TEST(huge_map_never_gives_an_old_name)
{
	append_to_map("1000 10 old\n2000 10 old\n");
	OP_AUTO_CLOSE int fd = openat(tmp_fd, MAP_NAME, O_WRONLY);
	ck_assert_int_eq(pwrite(fd, "\n2000 10 new\n", 13, (off_t)1 << 32), 13);
	const struct sample sample = sample_now(0x1000);
	expect_names("old 1;new 1;", sample, { 0x2000, sample.time_ns });

	/* This one has no holes to skip, so its start is not read. */
	const size_t size = 513 << 20;
	char *bytes = mmap(NULL, size, PROT_READ | PROT_WRITE,
			   MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
	ck_assert(bytes != MAP_FAILED);
	strcpy(bytes, "1000 10 old\n2000 10 old\n");
	strcpy(bytes + size - 14, "\n2000 10 new\n");
	struct op_map_growth growth = { size, 0, 5 };
	const struct op_map_history history = { .to_ns = 20, .growths = { &growth, 1, 1 } };
	OP_LOCAL(op_queries) queries = { 0 };
	ck_ok(op_vec_push(&queries, (struct op_query){ 0x1000, 10, 11 }));
	ck_ok(op_vec_push(&queries, (struct op_query){ 0x2000, 10, 11 }));
	OP_AUTO_FCLOSE FILE *file = fmemopen(bytes, size, "r");
	ck_ok(op_read_perf_map(file, &history, &queries));
	ck_assert(!queries.items[0].answer && queries.items[1].answer);
	ck_assert_str_eq(queries.items[1].answer->name, "new");
}
END_TEST

START_TEST(next_holder_of_the_pid_names_nothing_of_the_last)
{
	append_to_map("1000 10 mine\n");
	const pid_t child = fork();
	if (!child)
		_exit(pause());
	writer.pid = writer.tid = (uint32_t)child;
	const struct sample sample = sample_now(0x1000);
	kill(child, SIGKILL);
	waitpid(child, NULL, 0);
	ck_assert(!op_live_map_poll(name_file.map));
	append_to_map("1000 10 next\n2000 10 next\n");
	expect_names("mine 1;- 1;", sample, { 0x2000, sample.time_ns });
	close(openat(tmp_fd, MAP_NAME, O_WRONLY | O_TRUNC));
	append_to_map("1000 10 next\n2000 10 next\n");
	expect_names("- 1;", sample);
}
END_TEST

/* Unbounded, this is a hundred thousand lines times twenty thousand queries. */
START_TEST(map_that_is_too_much_work_gives_no_name)
{
	OP_LOCAL(op_buffer) text = { 0 };
	OP_LOCAL(op_queries) queries = { 0 };
	for (unsigned i = 0; i < 100000; i++)
		op_buffer_printf(&text, "0 ffffffff all\n");
	for (uint64_t i = 0; i < 20000; i++)
		ck_ok(op_vec_push(&queries,
				  (struct op_query){ .address = i, .to_ns = UINT64_MAX }));
	OP_AUTO_FCLOSE FILE *file = fmemopen(text.bytes, text.size, "r");
	OP_SCOPED(op_error) err = op_read_perf_map(file, NULL, &queries);
	ck_assert(err && !queries.items[0].answer && !queries.items[19999].answer);
}
END_TEST

static void put_record(struct op_buffer *out, uint32_t type, uint64_t second, uint64_t address,
		       uint64_t index, const char *name)
{
	const uint64_t load[] = { second * OP_SECOND_NS, 0, address, address, 0x10, index };
	const uint64_t move[] = { second * OP_SECOND_NS, 0, address, 0x1000, address, 0x10, index };
	const size_t size = type ? sizeof move : sizeof load;
	const uint32_t head[] = { type, (uint32_t)(8 + size + strlen(name) + 1) };
	op_buffer_append(out, head, sizeof head);
	op_buffer_append(out, type ? move : load, size);
	op_buffer_append(out, name, strlen(name) + 1);
}

static struct sample at(uint64_t second, uint64_t address)
{
	return (struct sample){ address, second * OP_SECOND_NS };
}

static void append_to_dump(struct op_buffer *records)
{
	const uint32_t header[10] = { 0x4a695444, 1, sizeof header };
	if (!name_file.is_jitdump)
		name_file.fd = append("jit-7.dump", header, sizeof header);
	name_file.is_jitdump = true;
	close(append("jit-7.dump", records->bytes, records->size));
	op_buffer_truncate(records, 0);
}

START_TEST(jitdump_gives_each_sample_the_code_of_its_time)
{
	OP_LOCAL(op_buffer) dump = { 0 };
	put_record(&dump, 0, 60, 0x1000, 1, "old");
	put_record(&dump, 2, 60, 0x1000, 1, "lines, not a name");
	put_record(&dump, 1, 70, 0x2000, 1, "");
	put_record(&dump, 0, 80, 0x1000, 2, "new");
	put_record(&dump, 0, 95, 0x1000, 3, "newest");
	append_to_dump(&dump);
	expect_names("- 2;old 2;new 1;old 1;[address reused] 1;", at(50, 0x1000), at(61, 0x1000),
		     at(69, 0x1000), at(75, 0x1000), at(90, 0x1000), at(90, 0x2004),
		     at(95, 0x1000));
}
END_TEST

START_TEST(code_past_a_damaged_record_is_unknown)
{
	OP_LOCAL(op_buffer) dump = { 0 };
	const uint32_t damaged[4] = { 0, 3, 1, 1 };
	put_record(&dump, 0, 60, 0x1000, 1, "old");
	put_record(&dump, 0, 70, 0x2000, 2, "other");
	op_buffer_append(&dump, damaged, sizeof damaged);
	put_record(&dump, 0, 80, 0x1000, 3, "new");
	append_to_dump(&dump);
	expect_names("old 1;- 1;", at(65, 0x1000), at(90, 0x1000));
}
END_TEST

START_TEST(names_of_two_flushes_never_collide)
{
	static const unsigned distances[] = { 1, 2047, 2048, 4094, 4095, 4096 };
	OP_LOCAL(op_buffer) dump = { 0 };
	uint64_t index = 0;
	for (unsigned i = 0; i < OP_COUNT_OF(distances); i++) {
		char name[16];
		for (unsigned other = 1; other < distances[i]; other++)
			put_record(&dump, 0, 10 + 2 * i, 0x9000, index++, "other");
		(void)snprintf(name, sizeof name, "f%u", i);
		put_record(&dump, 0, 10 + 2 * i, 0x1000 + i % 2 * 4, index++, name);
		append_to_dump(&dump);
		(void)snprintf(name, sizeof name, "f%u 1;", i);
		expect_names(name, at(11 + 2 * i, 0x1008));
	}
	expect_names("f0 1;f1 1;", at(11, 0x1008), at(13, 0x1008));
}
END_TEST

static uint32_t place(struct op_generations *generations, uint64_t start, uint64_t name_hash)
{
	uint32_t generation;
	ck_ok(op_generations_place(generations, start, 0x10, name_hash, &generation));
	return generation;
}

START_TEST(generations_run_out_rather_than_go_round)
{
	OP_LOCAL(op_generations) generations = { 0 };
	for (uint32_t i = 1; i <= 4094; i++)
		ck_assert_uint_eq(place(&generations, 0x1000, i), i);
	ck_assert_uint_eq(place(&generations, 0x100f, 5000), 0);
	ck_assert_uint_eq(place(&generations, 0x1000, 7), 7);
	ck_assert_uint_eq(place(&generations, 0x1010, 5000), 1);

	OP_LOCAL(op_generations) forgetful = { 0 };
	for (uint64_t i = 0; i < 40000; i++)
		place(&forgetful, 0x1000 + 0x10 * i, i);
	ck_assert_uint_eq(place(&forgetful, 0x1000, 50000), 2);
}
END_TEST

START_TEST(megabytes_of_names_are_all_saved)
{
	enum {
		COUNT = 12000
	};
	static struct sample samples[COUNT];
	OP_LOCAL(op_buffer) text = { 0 };
	for (unsigned i = 0; i < COUNT; i++)
		op_buffer_printf(&text, "%x 10 f%0500u\n",
				 (unsigned)(samples[i].address = 0x10ULL * i), i);
	append_to_map(op_buffer_text(&text));
	ck_assert(!strchr(names(samples, COUNT), '-'));
	ck_assert_uint_eq(all_flushes.images.items[0].symbols.count, COUNT);
}
END_TEST

UNIT_TESTS(perf_map_names_code_and_admits_to_a_reused_address,
	   map_that_is_not_the_processs_own_is_never_read,
	   private_map_of_roots_is_read_only_for_a_process_that_writes_it,
	   map_outlasts_a_setting_of_the_clock, map_may_be_laid_out_with_any_blanks,
	   growing_map_gives_each_sample_the_code_of_its_time,
	   lines_that_lay_in_a_buffer_have_no_time,
	   write_that_is_under_way_is_not_taken_for_a_buffer, huge_map_never_gives_an_old_name,
	   next_holder_of_the_pid_names_nothing_of_the_last,
	   map_that_is_too_much_work_gives_no_name, jitdump_gives_each_sample_the_code_of_its_time,
	   code_past_a_damaged_record_is_unknown, names_of_two_flushes_never_collide,
	   generations_run_out_rather_than_go_round, megabytes_of_names_are_all_saved)
