/* The recorder's readers of /proc, its way to other processes' files, and its child processes. */
#include <fcntl.h>
#include <poll.h>
#include <sys/sysmacros.h>
#include <sys/wait.h>

#include "daemon/files/packed_page.h"
#include "daemon/files/rule_cache.h"
#include "daemon/task/mapped_open.h"
#include "daemon/worker/jobs.h"
#include "daemon/worker/subprocess.h"
#include "libop/base/clock.h"
#include "libop/base/file.h"
#include "libop/base/program.h"
#include "libop/base/random.h"
#include "libop/engine/order.h"
#include "libop/kernel/kallsyms.h"
#include "libop/kernel/procfs.h"
#include "testsuite/unit/unit.h"

static char *file_holding(const char *name, const char *text)
{
	char *path = op_text_format("%s/%s", unit_scratch_dir(), name);
	OP_AUTO_CLOSE int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC, 0600);
	ck_ok(op_file_write(fd, path, text, strlen(text)));
	return path;
}

START_TEST(maps_line_keeps_spaces_and_newlines_in_a_path)
{
	char line[] = "7f00-8f00 r-xp 00002000 fe:01 42      /my dir/a\\012b (deleted)\n";
	struct op_maps_line mapping;
	ck_assert(op_maps_line_parse(line, &mapping));
	ck_assert(mapping.start == 0x7f00 && mapping.end == 0x8f00 && mapping.executable);
	ck_assert(mapping.file_offset == 0x2000 && mapping.inode == 42);
	ck_assert(mapping.device_major == 0xfe && mapping.device_minor == 1);
	ck_assert_str_eq(mapping.path, "/my dir/a\nb (deleted)");

	char data[] = "7f00-8f00 rw-p 00000000 00:00 0\n";
	char cut[] = "7f00-8f00 r-x";
	ck_assert(op_maps_line_parse(data, &mapping) && !mapping.executable);
	ck_assert(!op_maps_line_parse(cut, &mapping));
}
END_TEST

START_TEST(status_gives_the_innermost_ids_and_a_name_cannot_pass_for_a_line)
{
	struct op_thread_status status;
	ck_assert(op_thread_status_parse("Name:\ta\\nTgid:\t1\nState:\tZ (zombie)\nTgid:\t70\n"
					 "Pid:\t71\nPPid:\t5\nTracerPid:\t9\nUid:\t1\t2\t3\t4\n"
					 "NStgid:\t70\t7\nNSpid:\t71\t8\nThreads:\t12\n"
					 "voluntary_ctxt_switches:\t100\n"
					 "nonvoluntary_ctxt_switches:\t20\n",
					 &status));
	ck_assert(status.state == 'Z' && status.traced && status.file_uid == 4);
	ck_assert(status.pid == 70 && status.inner_pid == 7 && status.inner_tid == 8);
	ck_assert(status.thread_count == 12 && status.context_switches == 120);

	/* Before Linux 4.1 there are no lines for namespaces. */
	ck_assert(op_thread_status_parse("Name:\ta b\nState:\tR\nTgid:\t70\nPid:\t71\n", &status));
	ck_assert(status.inner_pid == 70 && status.inner_tid == 71);
	ck_assert_str_eq(status.name, "a b");
	ck_assert(!op_thread_status_parse("", &status));

	const uint32_t self = (uint32_t)getpid();
	ck_assert(op_thread_status_read("", self, self, &status));
	ck_assert(status.pid == self && status.state == 'R' && status.file_uid == geteuid());
}
END_TEST

static uint32_t add_place(struct op_session *flush, struct op_kernel_places *places,
			  enum op_image_kind kind, const char *name, uint64_t base)
{
	OP_LOCAL(op_image) image = { .kind = kind };
	uint32_t id;
	ck_ok(op_strings_add(&image.paths, name));
	ck_ok(op_session_add_image(flush, &image, &id));
	ck_ok(op_vec_push(places, (struct op_kernel_place){ op_image_key(&image), base, 0x1000 }));
	return id;
}

static const char *saved_symbols(const char *kallsyms, struct op_session *cache)
{
	static struct op_buffer text;
	OP_LOCAL(op_session) flush = { 0 };
	struct op_kernel_places places = { 0 };
	const uint32_t kernel = add_place(&flush, &places, OP_IMAGE_KERNEL, "/kernel", 0x10000);
	const uint32_t module = add_place(&flush, &places, OP_IMAGE_MODULE, "/mod", 0x20000);
	const struct op_count_key keys[] = {
		{ 0x4, kernel },   { 0x8, kernel }, { 0x8, kernel, 1 }, { 0x200, kernel },
		{ 0x310, kernel }, { 0x4, module }, { 0x50, module },   { 0x810, module },
	};
	for (size_t i = 0; i < OP_COUNT_OF(keys); i++)
		ck_ok(op_session_add_count(&flush, &(struct op_count){ keys[i], { 1, 1 } }));
	ck_ok(op_kallsyms_attach(kallsyms, &places, cache, &flush));
	op_vec_release(&places);

	op_buffer_truncate(&text, 0);
	OP_VEC_EACH(image, &flush.images)
		OP_VEC_EACH(symbol, &image->symbols)
			op_buffer_printf(&text, "%s %x+%x;", symbol->name, (unsigned)symbol->offset,
					 (unsigned)symbol->size);
	return op_buffer_text(&text);
}

START_TEST(only_sampled_kernel_functions_are_saved_and_as_offsets)
{
	OP_AUTO_FREE char *path = file_holding("kallsyms", "10000 T _stext\n"
							   "10000 t first\n"
							   "10100 T unsampled\n"
							   "10200 t alias\n"
							   "10200 T second\n"
							   "10300 D data\n"
							   "20080 t late\t[mod]\n"
							   "20040 t early\t[mod]\n"
							   "20048 t $d\t[mod]\n"
							   "20800 t bpf_prog\t[bpf]\n");
	OP_LOCAL(op_session) cache = { 0 };
	const char *const expected = "first 0+100;second 200+100;early 40+40;";
	const char *got = saved_symbols(path, &cache);
	ck_assert_str_eq(got, expected);
	got = saved_symbols("/nowhere", &cache);
	ck_assert_str_eq(got, expected);
}
END_TEST

START_TEST(nothing_is_named_past_the_known_end_of_kernel_code)
{
	OP_AUTO_FREE char *path = file_holding("kallsyms", "100000 T first\n"
							   "100100 T _etext\n"
							   "200000 t early\t[mod]\n"
							   "220000 t last\t[mod]\n"
							   "260000 d table\t[mod]\n");
	OP_LOCAL(op_session) flush = { 0 };
	OP_LOCAL(op_session) cache = { 0 };
	struct op_kernel_places places = { 0 };
	const uint32_t kernel = add_place(&flush, &places, OP_IMAGE_KERNEL, "/kernel", 0x100000);
	const uint32_t module = add_place(&flush, &places, OP_IMAGE_MODULE, "/mod", 0x200000);
	places.items[1].size = 0x80000;
	const struct {
		struct op_count_key key;
		const char *name;
	} samples[] = {
		{ { 0xff, kernel }, "first" },    { { 0x104, kernel }, "none" },
		{ { 0x1ffff, module }, "early" }, { { 0x20010, module }, "last" },
		{ { 0x40000, module }, "none" },
	};
	for (size_t i = 0; i < OP_COUNT_OF(samples); i++)
		ck_ok(op_session_add_count(&flush, &(struct op_count){ samples[i].key, { 1, 1 } }));
	ck_ok(op_kallsyms_attach(path, &places, &cache, &flush));
	op_vec_release(&places);
	for (size_t i = 0; i < OP_COUNT_OF(samples); i++) {
		const struct op_saved_symbol *symbol = op_image_symbol_at(
			&flush.images.items[samples[i].key.image], samples[i].key.offset);
		ck_assert_str_eq(symbol ? symbol->name : "none", samples[i].name);
	}
}
END_TEST

START_TEST(only_the_very_file_that_was_mapped_is_opened)
{
	OP_AUTO_FREE char *path = file_holding("program", "ours");
	struct stat status;
	ck_assert_int_eq(stat(path, &status), 0);
	const struct op_file_id id = { .inode = status.st_ino,
				       .device_major = major(status.st_dev),
				       .device_minor = minor(status.st_dev) };
	const struct op_mapped_at where = { .pid = (uint32_t)getpid(), .tid = (uint32_t)getpid() };
	OP_AUTO_CLOSE int kept = op_mapped_open(path, &id, where, &status);
	ck_assert_int_ge(kept, 0);

	OP_AUTO_FREE char *other = file_holding("other", "theirs");
	ck_assert_int_eq(unlink(path), 0);
	ck_assert_int_eq(symlink(other, path), 0);
	ck_assert_int_eq(op_mapped_open(path, &id, where, &status), -1);

	/* With no inode to go by, a FIFO or a device is still never opened. */
	const struct op_file_id no_id = { 0 };
	ck_assert_int_eq(unlink(path), 0);
	ck_assert_int_eq(mkfifo(path, 0600), 0);
	ck_assert_int_eq(op_mapped_open(path, &no_id, where, &status), -1);
	ck_assert_int_eq(op_mapped_open("/dev/null", &no_id, where, &status), -1);
}
END_TEST

START_TEST(worker_is_not_root_and_can_write_no_file)
{
	OP_AUTO_FREE char *path = file_holding("secret", "");
	const pid_t child = fork();
	if (!child) {
		const int fd = open(path, O_WRONLY);
		(void)signal(SIGXFSZ, SIG_IGN);
		_exit(fd < 0 || op_privileges_drop() || !geteuid() || !setuid(0) ||
		      write(fd, "x", 1) >= 0);
	}
	int status;
	ck_assert_int_eq(waitpid(child, &status, 0), child);
	ck_assert_int_eq(status, 0);
}
END_TEST

static pid_t spawn_cat(void *unused, int input, int output)
{
	return op_program_spawn("cat", (const char *[]){ "cat", NULL }, (int[]){ input, output }, 2,
				0);
}

START_TEST(subprocess_is_waited_for_only_until_the_deadline)
{
	static char bytes[4 << 20]; /* more than its pipes hold */
	const uint64_t late_ns = op_clock_ns(CLOCK_MONOTONIC) + 600 * OP_SECOND_NS;
	struct op_subprocess cat;
	ck_assert_int_eq(op_subprocess_start(&cat, spawn_cat, NULL), 0);
	const uint64_t soon_ns = op_clock_ns(CLOCK_MONOTONIC) + 5 * OP_MILLISECOND_NS;
	ck_assert_int_eq(op_subprocess_read(&cat, bytes, 1, soon_ns), -1);
	ck_assert(op_subprocess_write(&cat, "x", 1, late_ns));
	ck_assert(op_subprocess_read(&cat, bytes, 9, late_ns) == 1 && bytes[0] == 'x');
	ck_assert(!op_subprocess_write(&cat, bytes, sizeof bytes, soon_ns));
	const int status = op_subprocess_stop(&cat, false);
	ck_assert(WIFSIGNALED(status) && !cat.pid);

	ck_assert_int_eq(op_subprocess_start(&cat, spawn_cat, NULL), 0);
	close(op_move_fd(&cat.input));
	ck_assert_int_eq(op_subprocess_read(&cat, bytes, 1, late_ns), 0);
	op_subprocess_stop(&cat, false);
}
END_TEST

START_TEST(workers_answer_that_is_cut_short_is_refused)
{
	const struct op_worker_job_type *type = &op_worker_jobs[OP_WORKER_IDENTIFY];
	OP_AUTO_CLOSE int fd = open("/proc/self/exe", O_RDONLY);
	OP_LOCAL(op_buffer) answer = { 0 };
	ck_ok(type->work(fd, &(struct op_cursor){ 0 }, &answer));
	const size_t sizes[] = { answer.size, answer.size - 1, 1, 0 };
	for (size_t i = 0; i < OP_COUNT_OF(sizes); i++) {
		OP_LOCAL(op_image) image = { 0 };
		struct op_cursor in = op_cursor_over(answer.bytes, sizes[i], OP_HOST_BIG_ENDIAN);
		ck_assert_int_eq(
			type->take_answer(&(struct op_worker_call){ .image = &image }, &in), !i);
		ck_assert(i || image.word_bytes == sizeof(void *));
	}
}
END_TEST

START_TEST(rules_of_a_file_that_has_gone_are_marked_unread)
{
	OP_SCOPED(op_mapped_file) code = op_mapped_file_new(OP_IMAGE_FILE, "/gone/program");
	const struct op_mapped_at where = { .pid = (uint32_t)getpid(), .tid = (uint32_t)getpid() };
	struct op_rule_cache *cache;
	const struct op_rule_page *page;
	ck_ok(op_rule_cache_new(&cache));
	ck_ok(op_rule_cache_look_up(cache, code, 0x1234, where, &page));
	ck_assert_ptr_null(page);

	op_rule_cache_send(cache);
	ck_assert_int_eq(poll(&(struct pollfd){ op_rule_cache_fd(cache), POLLIN }, 1, -1), 1);
	op_rule_cache_collect(cache);
	ck_ok(op_rule_cache_look_up(cache, code, 0x1234, where, &page));
	ck_assert(page && page->unread);
	op_rule_cache_free(cache);
}
END_TEST

static void make_up_page(uint64_t *seed, unsigned kinds, struct op_rule_page *page)
{
	for (uint64_t start = 0; kinds && start < OP_RULE_PAGE_BYTES;
	     start += op_random_mix(++*seed) % 16) {
		struct op_rule rule;
		const uint64_t kind = op_random_mix(++*seed) % kinds;
		for (size_t at = 0; at < sizeof rule; at++)
			((uint8_t *)&rule)[at] = (uint8_t)op_random_mix(kind * sizeof rule + at);
		rule.start = (uint16_t)start;
		ck_ok(op_vec_push(&page->rules, rule));
	}
	for (size_t at = 0; kinds % 2 && at < OP_RULE_MARK_BYTES; at++)
		op_buffer_u8(&page->marks, (uint8_t)(at % 8 ? 0 : op_random_mix(++*seed)));
	for (unsigned left = kinds % 300; left--;)
		op_buffer_u8(&page->details, (uint8_t)op_random_mix(++*seed));
	page->unread = !kinds;
}

START_TEST(a_packed_page_comes_back_the_same)
{
	uint64_t seed = 1;
	const unsigned kinds[] = { 0, 1, 2, 9, 254, 255, 256, 100001 };
	for (size_t i = 0; i < OP_COUNT_OF(kinds); i++) {
		OP_LOCAL(op_rule_page) page = { 0 };
		OP_LOCAL(op_rule_page) back = { 0 };
		OP_LOCAL(op_buffer) packed = { 0 };
		OP_LOCAL(op_buffer) before = { 0 };
		OP_LOCAL(op_buffer) after = { 0 };
		make_up_page(&seed, kinds[i], &page);
		ck_ok(op_rule_page_pack(&page, &packed));
		ck_ok(op_rule_page_unpack(&packed, &back));
		op_rule_page_encode(&page, &before);
		op_rule_page_encode(&back, &after);
		ck_assert_uint_eq(after.size, before.size);
		ck_assert_mem_eq(after.bytes, before.bytes, before.size);
		ck_assert(back.unread == page.unread);
		ck_assert(kinds[i] != 9 || packed.size < before.size / 4);
	}
}
END_TEST

static struct op_error *count_record(void *count, const struct op_record *record)
{
	ck_assert_uint_eq(record->time_ns, ++*(uint64_t *)count);
	return NULL;
}

START_TEST(the_queue_gives_back_the_room_of_a_burst_and_keeps_its_records)
{
	OP_LOCAL(op_order) order = { 0 };
	uint64_t pushed = 0, delivered = 0;
	while (order.records.size < 4 << 20)
		ck_ok(op_order_push(&order, &(struct op_record){ .kind = OP_RECORD_EXIT,
								 .time_ns = ++pushed }));
	for (uint64_t left = 20; left--;)
		ck_ok(op_order_deliver(&order, pushed - left, count_record, &delivered));
	ck_assert_uint_eq(delivered, pushed);
	ck_assert_uint_le(order.records.capacity, 512 << 10);
}
END_TEST

START_TEST(only_samples_from_before_a_loss_skip_the_queue)
{
	uint64_t delivered = 0;
	OP_LOCAL(op_order) order = { .shortcut = { count_record, &delivered } };
	op_order_expect_anything(&order, 9);
	op_order_expect_anything(&order, 6);
	op_order_expect_anything(&order, 8);
	struct op_record sample = { .kind = OP_RECORD_SAMPLE, .pid = 1 };
	while (++sample.time_ns <= 10)
		ck_ok(op_order_push(&order, &sample));
	ck_assert_uint_eq(delivered, 5);
	ck_ok(op_order_deliver(&order, 10, count_record, &delivered));
	ck_ok(op_order_push(&order, &sample));
	ck_assert_uint_eq(delivered, 11);
}
END_TEST

UNIT_TESTS(maps_line_keeps_spaces_and_newlines_in_a_path,
	   status_gives_the_innermost_ids_and_a_name_cannot_pass_for_a_line,
	   only_sampled_kernel_functions_are_saved_and_as_offsets,
	   nothing_is_named_past_the_known_end_of_kernel_code,
	   only_the_very_file_that_was_mapped_is_opened, worker_is_not_root_and_can_write_no_file,
	   subprocess_is_waited_for_only_until_the_deadline,
	   workers_answer_that_is_cut_short_is_refused,
	   rules_of_a_file_that_has_gone_are_marked_unread, a_packed_page_comes_back_the_same,
	   only_samples_from_before_a_loss_skip_the_queue,
	   the_queue_gives_back_the_room_of_a_burst_and_keeps_its_records)
