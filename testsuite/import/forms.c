/* Forms of perf.data that no recorder on a test machine writes: those of newer and older perf, of
 * simpleperf, and of hardware with branch records. They follow those programs' sources. */
#include <fcntl.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/utsname.h>

#include "libop/base/clock.h"
#include "libop/base/file.h"
#include "libop/model/merge.h"
#include "pp/import/file/container.h"
#include "pp/import/perf_data.h"
#include "pp/import/replay/replay.h"
#include "testsuite/unit/unit.h"

enum {
	PID = 42,
	TEXT = 0x400000, /* where /app is mapped, from its first byte */
	ATTR_BYTES = 136,
	FIELDS = OP_PERF_SAMPLE_IDENTIFIER | OP_PERF_SAMPLE_IP | OP_PERF_SAMPLE_TID |
		 OP_PERF_SAMPLE_TIME | OP_PERF_SAMPLE_PERIOD | OP_PERF_SAMPLE_CALLCHAIN,
	USER = OP_PERF_MISC_USER,
	KERNEL = OP_PERF_MISC_KERNEL,
	R_X = 5,
};
#define TASK(pid, tid) ((uint64_t)(tid) << 32 | (pid))
#define KERNEL_TEXT UINT64_C(0xffffffff81000000)

/* The recording being made, little-endian. An event's id is its position plus one. */
static struct op_perf_attr attrs[3];
static size_t event_count;
static struct op_buffer data;
static struct op_buffer features[256];
static size_t record_start;

static struct op_session session;
static struct op_strings warnings;

static void put_words(struct op_buffer *out, const uint64_t *words, size_t count)
{
	for (size_t i = 0; i < count; i++)
		op_buffer_le64(out, words[i]);
}
#define WORDS_TO(out, ...) \
	put_words(out, (const uint64_t[]){ __VA_ARGS__ }, sizeof((uint64_t[]){ __VA_ARGS__ }) / 8)
#define WORDS(...) WORDS_TO(&data, __VA_ARGS__)

static void put_text(struct op_buffer *out, const char *text)
{
	const size_t size = (strlen(text) + 8) & ~(size_t)7;
	strncpy((char *)op_buffer_extend(out, size), text, size);
}

static void begin(uint32_t type, uint16_t misc)
{
	record_start = data.size;
	WORDS((uint64_t)misc << 32 | type);
}

static void end(void)
{
	data.bytes[record_start + 6] = (uint8_t)(data.size - record_start);
	data.bytes[record_start + 7] = (uint8_t)((data.size - record_start) >> 8);
}

/* A time of 0 makes the blank trailer of a synthesized record. */
static void end_with_trailer(uint32_t tid, uint64_t time_ns, uint64_t id)
{
	WORDS(time_ns ? TASK(PID, tid) : 0, time_ns, id);
	end();
}

static struct op_perf_attr *add_event(uint32_t type, uint64_t config, uint64_t period)
{
	attrs[event_count] = (struct op_perf_attr){
		.type = type, .config = config, .sample_period = period, .sample_type = FIELDS
	};
	return &attrs[event_count++];
}

static void map(uint64_t time_ns, uint64_t start, uint64_t protection, const char *path)
{
	begin(OP_PERF_RECORD_MMAP2, USER);
	WORDS(TASK(PID, PID), start, 0x1000, 0, 0, 0, 0, protection);
	put_text(&data, path);
	end_with_trailer(PID, time_ns, 1);
}

static void begin_sample(uint16_t misc, uint64_t id, uint64_t ip, uint32_t tid, uint64_t time_ns,
			 uint64_t period)
{
	begin(OP_PERF_RECORD_SAMPLE, misc);
	WORDS(id, ip, TASK(PID, tid), time_ns, period);
}

static void sample(uint64_t id, uint64_t ip, uint64_t time_ns, uint64_t period)
{
	begin_sample(USER, id, ip, PID, time_ns, period);
	WORDS(0);
	end();
}

static void end_round(void)
{
	begin(OP_TOOL_FINISHED_ROUND, 0);
	end();
}

/* /app is mapped, and the first event is a timer. */
static void start_usual(void)
{
	add_event(OP_PERF_TYPE_SOFTWARE, OP_PERF_SW_CPU_CLOCK, 1000);
	map(0, TEXT, R_X, "/app");
}

static void set_text(enum op_perf_feature feature, const char *text)
{
	op_buffer_le32(&features[feature], (uint32_t)(strlen(text) + 8) & ~7U);
	put_text(&features[feature], text);
}

static void set_simpleperf(const char *architecture, const char *key, const char *value)
{
	set_text(OP_FEATURE_ARCH, architecture);
	const char *const texts[] = { "simpleperf_version", "1.0", key, value };
	for (size_t i = 0; i < OP_COUNT_OF(texts); i++)
		op_buffer_append(&features[OP_FEATURE_META_INFO], texts[i], strlen(texts[i]) + 1);
}

static void put_file(struct op_buffer *out)
{
	const uint64_t attrs_at = 104 + 8 * event_count;
	const uint64_t data_at = attrs_at + event_count * (ATTR_BYTES + 16);
	uint64_t bits[4] = { 0 };
	uint64_t at = data_at + data.size;
	for (size_t i = 0; i < OP_COUNT_OF(features); i++) {
		bits[i / 64] |= (uint64_t)(features[i].size > 0) << i % 64;
		at += features[i].size ? 16 : 0;
	}
	WORDS_TO(out, UINT64_C(0x32454c4946524550), 104, ATTR_BYTES + 16, attrs_at,
		 data_at - attrs_at, data_at, data.size, 0, 0, bits[0], bits[1], bits[2], bits[3]);
	for (size_t i = 0; i < event_count; i++)
		WORDS_TO(out, i + 1);
	for (size_t i = 0; i < event_count; i++) {
		const struct op_perf_attr *attr = &attrs[i];
		WORDS_TO(out, TASK(attr->type, ATTR_BYTES), attr->config, attr->sample_period,
			 attr->sample_type, 0, attr->flags | 1 << 18, 0, 0, 0,
			 attr->branch_sample_type, 0, 0, 0, 0, 0, 0, 0, 104 + 8 * i, 8);
	}
	op_buffer_append(out, data.bytes, data.size);
	for (size_t i = 0; i < OP_COUNT_OF(features); i++)
		if (features[i].size) {
			WORDS_TO(out, at, features[i].size);
			at += features[i].size;
		}
	for (size_t i = 0; i < OP_COUNT_OF(features); i++)
		op_buffer_append(out, features[i].bytes, features[i].size);
}

static struct op_error *keep(void *argument, const struct op_session *flush)
{
	return op_session_add(argument, flush);
}

static void import(void)
{
	op_session_release(&session);
	OP_LOCAL(op_buffer) file = { 0 };
	put_file(&file);
	OP_AUTO_FREE char *path = op_text_format("%s/perf.data", unit_scratch_dir());
	ck_ok(op_file_replace(path, path, 0600, &file));
	OP_LOCAL(op_input) input = { .fd = -1 };
	ck_ok(op_input_open(&input, path));
	ck_ok(op_perf_data_import(
		&input, &(struct op_perf_import){ .keep = keep, .argument = &session }, &warnings));
	ck_assert_msg(!warnings.count, "%s", warnings.count ? warnings.items[0] : "");
}

static const char *name_of(uint32_t image)
{
	return session.images.items[image].paths.items[0];
}

static bool is_wait(uint32_t context)
{
	return op_event_is_wait(&session.events.items[session.contexts.items[context].key.event]);
}

/* The time of the waits of that kind that were at an offset of /app. */
static uint64_t waited_at(uint64_t offset, enum op_wait_kind kind)
{
	uint64_t sum = 0;
	OP_VEC_EACH(count, &session.counts)
		if (is_wait(count->key.context) && count->key.offset == offset &&
		    !strcmp(name_of(count->key.image), "/app") &&
		    op_wait_kind_of_labels(&session.labels,
					   session.contexts.items[count->key.context].key.labels) ==
			    kind)
			sum += count->tally.period;
	return sum;
}

/* This and the next leave out the event WAIT. */
static struct op_tally tally_at(const char *path, uint64_t offset)
{
	struct op_tally sum = { 0 };
	OP_VEC_EACH(count, &session.counts)
		if (count->key.offset == offset && !strcmp(name_of(count->key.image), path) &&
		    !is_wait(count->key.context)) {
			sum.samples += count->tally.samples;
			sum.period += count->tally.period;
		}
	return sum;
}

/* The samples with this stack: offsets in hex, innermost first, and K for the kernel. */
static uint64_t samples_with_stack(const char *wanted)
{
	uint64_t samples = 0;
	OP_VEC_EACH(stack, &session.stacks) {
		OP_LOCAL(op_buffer) text = { 0 };
		for (uint32_t at = stack->key.leaf; at != OP_NONE;) {
			const struct op_frame_key *frame = &session.frames.items[at].key;
			if (strstr(name_of(frame->image), "kernel"))
				op_buffer_printf(&text, " K");
			else
				op_buffer_printf(&text, " %x", (unsigned)frame->offset);
			at = frame->parent;
		}
		if (!strcmp(op_buffer_text(&text) + 1, wanted) && !is_wait(stack->key.context))
			samples += stack->tally.samples;
	}
	return samples;
}

START_TEST(first_form_of_mmap2_has_no_protection)
{
	add_event(OP_PERF_TYPE_SOFTWARE, OP_PERF_SW_CPU_CLOCK, 1000);
	begin(OP_PERF_RECORD_MMAP2, USER);
	WORDS(TASK(PID, PID), TEXT, 0x1000, 0, TASK(8, 1), 99, 0);
	put_text(&data, "/usr/bin/app");
	end_with_trailer(PID, 5, 1);
	map(6, 0x500000, 0100644, "/jitted-42-1.so"); /* perf inject --jit writes the file's mode */
	sample(1, TEXT + 0x10, 10, 1000);
	sample(1, 0x500010, 11, 1000);
	import();
	ck_assert_uint_eq(tally_at("/usr/bin/app", 0x10).samples, 1);
	ck_assert_uint_eq(tally_at("/jitted-42-1.so", 0x10).samples, 1);
}
END_TEST

START_TEST(off_cpu_samples_have_their_own_mappings_and_no_time)
{
	start_usual();
	add_event(OP_PERF_TYPE_SOFTWARE, OP_PERF_SW_BPF_OUTPUT, 1)->flags = 1 << 10;
	sample(1, TEXT + 0x10, OP_SECOND_NS, 1000);
	/* So many threads end that the process would otherwise be forgotten. */
	for (uint32_t i = 0; i < 10000; i++) {
		const uint64_t time_ns = OP_SECOND_NS + i * UINT64_C(1000000);
		begin(OP_PERF_RECORD_EXIT, 0);
		WORDS(TASK(PID + i, 1), TASK(PID + i, 1), time_ns);
		end_with_trailer(PID + i, time_ns, 1);
		end_round();
	}
	sample(2, TEXT + 0x20, OP_AFTERWARDS_NS, 700);
	sample(2, TEXT + 0x20, OP_AFTERWARDS_NS + 1, 50);
	import();
	ck_assert_uint_eq(tally_at("/app", 0x20).period, 750);
	ck_assert_uint_eq(waited_at(0x20, OP_WAIT_KIND_UNKNOWN), 750);
	ck_assert_uint_eq(session.timeline.waits.count, 0);
	const struct op_event *event = &session.events.items[1];
	ck_assert(event->weight && event->unit == OP_UNIT_NANOSECONDS);
	OP_VEC_EACH(span, &session.spans)
		ck_assert_uint_le(span->end_boot_ns, 11 * OP_SECOND_NS);
}
END_TEST

START_TEST(newer_off_cpu_sample_is_inside_its_raw_data)
{
	start_usual();
	add_event(OP_PERF_TYPE_SOFTWARE, OP_PERF_SW_BPF_OUTPUT, 1)->sample_type |=
		OP_PERF_SAMPLE_RAW;
	begin(OP_PERF_RECORD_SAMPLE, KERNEL);
	WORDS(2, KERNEL_TEXT, TASK(7, 7), 3 * OP_SECOND_NS, 1, 0);
	op_buffer_le32(&data, 60);
	WORDS(TASK(PID, PID), OP_SECOND_NS, 3, OP_CHAIN_USER, TEXT + 0x20, TEXT + 0x42, 0);
	op_buffer_le32(&data, 0);
	end();
	import();
	ck_assert_uint_eq(tally_at("/app", 0x20).period, OP_SECOND_NS);
	ck_assert_uint_eq(samples_with_stack("20 41"), 1);
	ck_assert_uint_eq(waited_at(0x20, OP_WAIT_KIND_UNKNOWN), OP_SECOND_NS);
	ck_assert_uint_eq(session.timeline.waits.count, 1);
	const struct op_wait *wait = session.timeline.waits.items;
	ck_assert(wait->start_ns == 2 * OP_SECOND_NS && wait->end_ns == 3 * OP_SECOND_NS);
	ck_assert(wait->waiter.thread.tid == PID && !wait->flags);
}
END_TEST

static void deferring_sample(uint32_t tid, uint64_t time_ns, uint64_t cookie)
{
	begin_sample(KERNEL, 1, KERNEL_TEXT, tid, time_ns, 1000);
	WORDS(4, OP_CHAIN_KERNEL, KERNEL_TEXT, OP_CHAIN_USER_DEFERRED, cookie);
	end();
}

static void user_chain(uint32_t tid, uint64_t time_ns, uint64_t cookie, uint64_t caller)
{
	begin(22, USER);
	WORDS(cookie, 2, TEXT + 0x10, caller);
	end_with_trailer(tid, time_ns, 1);
}

START_TEST(deferred_chains_are_joined_by_thread_and_cookie)
{
	start_usual();
	user_chain(PID + 1, 31, 7, TEXT + 0x62); /* from the ring of another CPU */
	deferring_sample(PID, 10, TEXT + 0x500); /* whose chain was lost */
	deferring_sample(PID, 20, 7);
	deferring_sample(PID + 1, 21, 7);
	end_round();
	end_round();
	deferring_sample(PID, 40, 7);
	user_chain(PID, 50, 7, TEXT + 0x42);
	deferring_sample(PID, 51, 7);
	deferring_sample(PID, 60, 8); /* whose chain never comes */
	import();
	ck_assert_uint_eq(samples_with_stack("K 10 41"), 3);
	ck_assert_uint_eq(samples_with_stack("K 10 61"), 1);
	ck_assert_uint_eq(samples_with_stack("K"), 2);
}
END_TEST

static void lose(uint64_t time_ns, uint64_t id, uint64_t count)
{
	begin(OP_PERF_RECORD_LOST, 0);
	WORDS(id, count);
	end_with_trailer(PID, time_ns, id);
}

static void lose_samples(uint64_t time_ns, uint16_t misc, uint64_t id, uint64_t count)
{
	begin(OP_PERF_RECORD_LOST_SAMPLES, misc);
	WORDS(count);
	end_with_trailer(PID, time_ns, id);
}

static uint64_t lost_by(uint32_t event)
{
	uint64_t sum = 0;
	OP_VEC_EACH(row, &session.ledger)
		if (row->key.event == event && row->key.item == OP_LEDGER_LOST_RING)
			sum += row->value;
	return sum;
}

START_TEST(closing_totals_replace_lost_records)
{
	start_usual();
	add_event(OP_PERF_TYPE_HARDWARE, OP_PERF_HW_CPU_CYCLES, 1000);
	sample(1, TEXT, 10, 1000);
	sample(2, TEXT, 11, 1000);
	lose(12, 1, 100);
	lose_samples(13, 0, 2, 3);
	import();
	ck_assert(lost_by(0) == 100 && lost_by(1) == 0);

	lose_samples(0, 0, 1, 30);
	lose_samples(0, 0, 2, 90);
	lose_samples(0, 1 << 15, 2, 5000); /* left out by a filter */
	import();
	ck_assert(lost_by(0) == 30 && lost_by(1) == 90);
	ck_assert_uint_eq(op_session_ledger_total(&session, OP_LEDGER_LOST_HARDWARE), 3);
	ck_assert_uint_eq(op_session_ledger_total(&session, OP_LEDGER_RECEIVED), 125);
}
END_TEST

START_TEST(losses_of_a_long_recording_stay_in_their_spans)
{
	start_usual();
	for (uint64_t minute = 0; minute < 6; minute++) {
		sample(1, TEXT, 1 + minute * 61 * OP_SECOND_NS, 1000);
		if (!minute)
			lose(2, 1, 100);
		end_round();
	}
	lose_samples(0, 0, 1, 130);
	import();
	ck_assert_uint_eq(lost_by(0), 130);
	OP_VEC_EACH(row, &session.ledger)
		if (row->key.item == OP_LEDGER_LOST_RING)
			ck_assert_uint_eq(row->value, row->key.span ? 30 : 100);
}
END_TEST

START_TEST(events_say_whether_periods_vary_and_addresses_skid)
{
	add_event(OP_PERF_TYPE_HARDWARE, OP_PERF_HW_CPU_CYCLES, 1000);
	add_event(OP_PERF_TYPE_HARDWARE, OP_PERF_HW_INSTRUCTIONS, 1000)->flags = 1 << 16;
	add_event(OP_PERF_TYPE_TRACEPOINT, 300, 1);
	for (uint64_t id = 1; id <= 3; id++)
		sample(id, TEXT, id, attrs[id - 1].sample_period);
	import();
	const struct op_event *events = session.events.items;
	ck_assert(events[0].skid == OP_SKID_POSSIBLE && !events[0].weight);
	ck_assert(events[1].skid == OP_SKID_NONE && !events[1].weight);
	ck_assert(events[2].skid == OP_SKID_UNKNOWN && events[2].weight);
}
END_TEST

START_TEST(lbr_call_stack_gives_the_callers)
{
	start_usual();
	attrs[0].sample_type |= OP_PERF_SAMPLE_BRANCH_STACK;
	attrs[0].branch_sample_type = OP_PERF_BRANCH_USER | OP_PERF_BRANCH_CALL_STACK;
	begin_sample(KERNEL, 1, KERNEL_TEXT, PID, 10, 1000);
	WORDS(5, OP_CHAIN_KERNEL, KERNEL_TEXT, OP_CHAIN_USER, TEXT + 0x10, TEXT + 0x999);
	WORDS(2, TEXT + 0x40, TEXT + 0x8, 0, TEXT + 0x80, TEXT + 0x30, 0);
	end();
	import();
	ck_assert_uint_eq(samples_with_stack("K 10 41 81"), 1);
	ck_assert_uint_eq(session.branches.count, 0);
}
END_TEST

START_TEST(mapping_may_come_after_megabytes_of_another_rings_samples)
{
	start_usual();
	for (uint64_t i = 0; i < 120000; i++)
		sample(1, 0x500010, 100 + i, 1000);
	map(50, 0x500000, R_X, "/lib.so");
	end_round();
	import();
	ck_assert_uint_eq(tally_at("/lib.so", 0x10).samples, 120000);
}
END_TEST

START_TEST(description_at_the_end_holds_only_from_the_last_exec)
{
	add_event(OP_PERF_TYPE_SOFTWARE, OP_PERF_SW_CPU_CLOCK, 1000);
	sample(1, TEXT + 0x10, 10, 1000);
	begin(OP_PERF_RECORD_COMM, OP_PERF_MISC_COMM_EXEC);
	WORDS(TASK(PID, PID), 'a');
	end_with_trailer(PID, 20, 1);
	sample(1, TEXT + 0x10, 30, 1000);
	sample(1, 0x500010, 31, 1000); /* in a library that is unloaded again */
	map(40, 0x500000, R_X, "/lib.so");
	sample(1, 0x500010, 50, 1000);
	end_round();
	end_round();
	map(0, TEXT, R_X, "/app");
	map(0, 0x500000, R_X, "/lib.so");
	import();
	ck_assert_uint_eq(tally_at("/app", 0x10).samples, 1);
	ck_assert_uint_eq(tally_at("/lib.so", 0x10).samples, 1);
	ck_assert_uint_eq(tally_at(OP_NAME_UNKNOWN, 0).samples, 2);
}
END_TEST

static void list_build_id(uint64_t id)
{
	struct op_buffer *out = &features[OP_FEATURE_BUILD_ID];
	WORDS_TO(out, UINT64_C(44) << 48 | (uint64_t)USER << 32);
	op_buffer_le32(out, UINT32_MAX);
	WORDS_TO(out, id, id, 0);
	put_text(out, "/app");
}

START_TEST(path_with_two_build_ids_has_neither)
{
	start_usual();
	sample(1, TEXT, 10, 1000);
	list_build_id(1);
	list_build_id(1);
	import();
	ck_assert(op_identity_is_known(&session.images.items[0].identity));
	list_build_id(2);
	import();
	ck_assert(!op_identity_is_known(&session.images.items[0].identity));
}
END_TEST

static void map_kernel(uint16_t misc, uint64_t start, const char *path)
{
	begin(OP_PERF_RECORD_MMAP, misc);
	WORDS(TASK(UINT32_MAX, 0), start, 0x1000, 0);
	put_text(&data, path);
	end_with_trailer(0, 0, 1);
}

static void kernel_sample(uint16_t misc, uint64_t ip)
{
	begin_sample(misc, 1, ip, PID, 10, 1000);
	WORDS(0);
	end();
}

static void write_file(const char *path, const void *bytes, size_t size)
{
	OP_AUTO_CLOSE int fd = creat(path, 0600);
	ck_ok(op_file_write(fd, path, bytes, size));
}

static const char *saved_name_at(const char *path, uint64_t offset)
{
	OP_VEC_EACH(image, &session.images)
		if (!strcmp(image->paths.items[0], path) && op_image_symbol_at(image, offset))
			return op_image_symbol_at(image, offset)->name;
	return "";
}

/* A test machine may have no modules, so one is made up in a mount namespace. */
START_TEST(module_that_is_still_loaded_is_named_without_a_build_id)
{
	if (unshare(CLONE_NEWNS) || mount("none", "/", NULL, MS_REC | MS_PRIVATE, NULL) ||
	    mount("none", "/sys/module", "tmpfs", 0, NULL))
		unit_skip("needs root");
	static const char kallsyms[] = "ffffffff81000000 T _text\n"
				       "ffffffffa0000000 t play\t[snd_pcm]\n"
				       "ffffffffa0001000 t other\t[moved]\n";
	const uint32_t note[] = { 4, 8, 3, OP_HOST_BIG_ENDIAN ? 0x474e5500 : 0x554e47, 1, 2 };
	ck_ok(op_file_make_dirs("/sys/module/snd_pcm/sections", 0700));
	ck_ok(op_file_make_dirs("/sys/module/snd_pcm/notes", 0700));
	write_file("/sys/module/snd_pcm/sections/.text", "0xffffffffa0000000\n", 19);
	write_file("/sys/module/snd_pcm/notes/.note.gnu.build-id", note, sizeof note);
	ck_assert_int_eq(symlink("snd_pcm", "/sys/module/moved"), 0);
	write_file("/sys/module/kallsyms", kallsyms, strlen(kallsyms));
	ck_assert_int_eq(mount("/sys/module/kallsyms", "/proc/kallsyms", NULL, MS_BIND, NULL), 0);

	struct utsname system;
	ck_assert_int_eq(uname(&system), 0);
	set_text(OP_FEATURE_HOSTNAME, system.nodename);
	set_text(OP_FEATURE_OS_RELEASE, system.release);
	add_event(OP_PERF_TYPE_SOFTWARE, OP_PERF_SW_CPU_CLOCK, 1000);
	map_kernel(KERNEL, KERNEL_TEXT, "[kernel.kallsyms]_text");
	map_kernel(KERNEL, 0xffffffffa0000000, "/lib/modules/snd-pcm.ko.xz");
	map_kernel(KERNEL, 0xffffffffa0001000, "[moved]");
	kernel_sample(KERNEL, 0xffffffffa0000010);
	kernel_sample(KERNEL, 0xffffffffa0001010);
	import();
	ck_assert_str_eq(saved_name_at("/lib/modules/snd-pcm.ko.xz", 0x10), "play");
	ck_assert_uint_eq(tally_at("[moved]", 0x10).samples, 1);
	ck_assert_str_eq(saved_name_at("[moved]", 0x10), "");
}
END_TEST

START_TEST(guests_records_leave_the_hosts_processes_alone)
{
	enum {
		GUEST_KERNEL = 4,
		GUEST_USER = 5
	};
	start_usual();
	map_kernel(GUEST_KERNEL, KERNEL_TEXT, "[guest.kernel.kallsyms]_text");
	begin(OP_PERF_RECORD_COMM, OP_PERF_MISC_COMM_EXEC | GUEST_USER);
	WORDS(TASK(PID, PID), 'a');
	end_with_trailer(PID, 5, 1);
	kernel_sample(GUEST_KERNEL, KERNEL_TEXT);
	kernel_sample(GUEST_USER, TEXT + 0x10);
	sample(1, TEXT + 0x10, 20, 1000);
	import();
	ck_assert_uint_eq(tally_at("/app", 0x10).samples, 1);
	ck_assert_uint_eq(tally_at("[guest]", 0).samples, 2);
}
END_TEST

START_TEST(android_process_keeps_its_program_and_its_java_frames)
{
	add_event(OP_PERF_TYPE_HARDWARE, OP_PERF_HW_CPU_CYCLES, 1000)->flags = 1 << 5;
	set_simpleperf("aarch64", "event_type_info", "cpu-cycles,0,0\ninstructions,0,1");
	map(0, 0x100000, R_X, "/system/framework/arm64/boot.oat");
	map(0, TEXT, R_X, "/system/bin/app_process64");
	map(0, 0x500000, R_X, "/data/app/base.apk!/lib/arm64-v8a/libgame.so");
	map(0, 0x600000, 1, "/data/app/base.vdex");
	map(0, 0x700000, R_X, "/system/bin/linker64");
	map(5, 0x800000, 0x4000, "/data/local/tmp/perf.data_jit_app_cache:0-900");
	begin_sample(USER, 1, 0x500010, PID, 10, 1000);
	WORDS(5, OP_CHAIN_USER, 0x500010, 0x600020, 0x800030, TEXT + 0x40);
	end();
	sample(1, 0x800010, 11, 1000);
	import();
	ck_assert_str_eq(session.events.items[0].name, "cpu-cycles:u");
	ck_assert_str_eq(session.recordings.items[0].recorder, "simpleperf 1.0");
	ck_assert_uint_eq(samples_with_stack("10 21 0 41"), 1);
	ck_assert_uint_eq(tally_at("[JIT app cache]", 0).samples, 1);
	ck_assert_str_eq(name_of(session.contexts.items[0].key.application),
			 "/system/bin/app_process64");
}
END_TEST

static void put_field(struct op_buffer *out, uint64_t number, uint64_t value)
{
	op_buffer_varint(out, number << 3);
	op_buffer_varint(out, value);
}

static void put_bytes_field(struct op_buffer *out, uint64_t number, const void *bytes, size_t size)
{
	op_buffer_varint(out, number << 3 | 2);
	op_buffer_varint(out, size);
	op_buffer_append(out, bytes, size);
}

/* A file with one symbol of 0x1000 bytes or less, in either form. Its code is 0x5000 further on in
 * memory than in the file. */
static void embed_symbol(bool newer, const char *path, uint32_t type, uint64_t vaddr, uint32_t size,
			 const char *name)
{
	const uint32_t elf = 2;
	OP_LOCAL(op_buffer) entry = { 0 };
	if (newer) {
		OP_LOCAL(op_buffer) symbol = { 0 };
		put_field(&symbol, 1, vaddr);
		put_field(&symbol, 2, size);
		put_bytes_field(&symbol, 3, name, strlen(name));
		put_bytes_field(&entry, 1, path, strlen(path));
		put_field(&entry, 2, type);
		put_field(&entry, 3, type == elf ? 0x5008 : 0);
		put_bytes_field(&entry, 4, symbol.bytes, symbol.size);
		if (type == elf)
			put_bytes_field(&entry, 6, "\x08\x08", 2);
	} else {
		op_buffer_append(&entry, path, strlen(path) + 1);
		op_buffer_le32(&entry, type);
		op_buffer_le64(&entry, type == elf ? 0x5008 : 0);
		op_buffer_le32(&entry, 1);
		op_buffer_le64(&entry, vaddr);
		op_buffer_le32(&entry, size);
		op_buffer_append(&entry, name, strlen(name) + 1);
		if (type == elf)
			op_buffer_le64(&entry, 8);
	}
	struct op_buffer *feature = &features[newer ? OP_FEATURE_FILE_2 : OP_FEATURE_FILE];
	op_buffer_le32(feature, (uint32_t)entry.size);
	op_buffer_append(feature, entry.bytes, entry.size);
}

static uint64_t samples_named(const char *name)
{
	uint64_t samples = 0;
	OP_VEC_EACH(count, &session.counts) {
		const struct op_saved_symbol *symbol = op_image_symbol_at(
			&session.images.items[count->key.image], count->key.offset);
		samples += symbol && !strcmp(symbol->name, name) ? count->tally.samples : 0;
	}
	return samples;
}

static void expect_embedded_symbols(bool newer)
{
	add_event(OP_PERF_TYPE_HARDWARE, OP_PERF_HW_CPU_CYCLES, 1000);
	set_simpleperf("aarch64", "event_type_info", "cpu-cycles,0,0");
	const char *const methods[] = { "/data/perf.data_jit_app_cache:0-900",
					"/data/perf.data_jit_app_cache:900-1800" };
	embed_symbol(newer, "/data/base.apk!/lib/libgame.so", 2, 0x5010, 0x10, "_Z4drawv");
	embed_symbol(newer, "/data/base.vdex", 3, 0x20, 0x10, "Game.interpreted");
	embed_symbol(newer, methods[0], 2, 0x800000, 0x1000, "Game.first");
	embed_symbol(newer, methods[1], 2, 0x800000, 0x1000, "Game.second");
	embed_symbol(newer, "[kernel.kallsyms]", 0, KERNEL_TEXT + 0x100, 0x10, "schedule");
	begin(OP_PERF_RECORD_MMAP, KERNEL);
	WORDS(TASK(UINT32_MAX, 0), KERNEL_TEXT, 0x1000, 0);
	put_text(&data, "[kernel.kallsyms]");
	end_with_trailer(0, 0, 1);
	map(0, 0x500000, R_X, "/data/base.apk!/lib/libgame.so");
	map(0, 0x600000, 1, "/data/base.vdex");
	map(5, 0x800000, 0x4000, methods[0]);
	const uint64_t addresses[] = { 0x50000f, 0x500010, 0x50001f, 0x500020, 0x600024, 0x800030 };
	for (size_t i = 0; i < OP_COUNT_OF(addresses); i++)
		sample(1, addresses[i], 10 + i, 1000);
	map(20, 0x800000, 0x4000, methods[1]);
	sample(1, 0x800030, 21, 1000);
	kernel_sample(KERNEL, KERNEL_TEXT + 0x104);
	import();
	ck_assert_uint_eq(samples_named("_Z4drawv"), 2);
	const char *const others[] = { "Game.interpreted", "Game.first", "Game.second",
				       "schedule" };
	for (size_t i = 0; i < OP_COUNT_OF(others); i++)
		ck_assert_msg(samples_named(others[i]) == 1, "%s", others[i]);
}

START_TEST(simpleperfs_symbols_name_the_samples)
{
	expect_embedded_symbols(false);
}
END_TEST

START_TEST(simpleperfs_newer_symbols_name_the_samples)
{
	expect_embedded_symbols(true);
}
END_TEST

START_TEST(simpleperfs_own_records_and_losses)
{
	start_usual();
	add_event(OP_PERF_TYPE_HARDWARE, OP_PERF_HW_CPU_CYCLES, 1000);
	set_simpleperf("x86_64", "record_stat",
		       "kernelspace_lost_records=4,userspace_lost_samples=9,"
		       "userspace_lost_non_samples=1");
	/* The kernel's symbols, split to the largest size that a record can have. */
	begin(32772, 0);
	memset(op_buffer_extend(&data, UINT16_MAX - 8), 'x', UINT16_MAX - 8);
	end();
	begin(32773, 0);
	end();
	begin(OP_SIMPLEPERF_RECORD_EVENT_ID, 0);
	WORDS(1, 1, 77);
	end();
	begin_sample(USER, 77, TEXT + 0x10, PID, 10, 1000);
	WORDS(3, OP_CHAIN_USER, TEXT + 0x10, TEXT + 0x41);
	end();
	lose(11, 1, 4);
	import();
	ck_assert_uint_eq(session.events.items[0].unit, OP_UNIT_CYCLES);
	ck_assert_uint_eq(samples_with_stack("10 41"), 1);
	ck_assert_uint_eq(op_session_ledger_total(&session, OP_LEDGER_LOST_RING), 13);
}
END_TEST

START_TEST(simpleperfs_off_cpu_sample_lasts_until_the_thread_runs)
{
	start_usual();
	add_event(OP_PERF_TYPE_TRACEPOINT, 300, 1);
	set_simpleperf("aarch64", "trace_offcpu", "true");
	sample(2, TEXT + 0x10, 1000, 1);
	begin(14, 1 << 13); /* switched out */
	end_with_trailer(PID, 1001, 1);
	begin(14, 0);
	end_with_trailer(PID + 1, 1200, 1);
	begin(14, 0);
	end_with_trailer(PID, 6000, 1);
	sample(1, TEXT + 0x40, 6500, 1000);
	sample(2, TEXT + 0x20, 7000, 1); /* an older kernel tells of no switches */
	sample(1, TEXT + 0x40, 7300, 1000);
	sample(2, TEXT + 0x30, 8000, 1);
	import();
	ck_assert_uint_eq(tally_at("/app", 0x10).period, 5000);
	ck_assert_uint_eq(tally_at("/app", 0x20).period, 300);
	ck_assert(tally_at("/app", 0x30).samples == 1 && !tally_at("/app", 0x30).period);
	ck_assert_uint_eq(tally_at("/app", 0x40).period, 2000);
	ck_assert_uint_eq(waited_at(0x10, OP_WAIT_KIND_UNKNOWN) +
				  waited_at(0x20, OP_WAIT_KIND_UNKNOWN),
			  5300);
}
END_TEST

/* The formats of a 32-bit Linux 4.9, whose states and offsets are not those of today. */
static void put_tracing_data(struct op_buffer *out)
{
#define FIELD(name, offset, size) \
	"\tfield:" name ";\toffset:" #offset ";\tsize:" #size ";\tsigned:0;\n"
#define COMMON FIELD("unsigned char common_flags", 2, 1) FIELD("int common_pid", 4, 4)
	static const char *const formats[] = {
		"name: sched_switch\nID: 300\nformat:\n" COMMON FIELD("long prev_state", 8, 4)
			FIELD("pid_t next_pid", 12,
			      4) "\nprint fmt: \"%s\", __print_flags(REC->prev_state & (2048-1), "
				 "\"|\", { 1, \"S\"} , "
				 "{ 2, \"D\" }, { 16, \"Z\" }, { 64, \"x\" }, { 128, \"K\" }, { "
				 "1024, \"N\" })\n",
		"name: sched_wakeup\nID: 301\nformat:\n" COMMON FIELD("pid_t pid", 12, 4),
	};
	static const char start[] =
		"\027\010\104tracing0.5\0\0\4\0\20\0\0header_page\0\0\0\0\0\0\0\0\0"
		"header_event\0\0\0\0\0\0\0\0\0\0\0\0\0\1\0\0\0sched";
	op_buffer_append(out, start, sizeof start);
	op_buffer_le32(out, OP_COUNT_OF(formats));
	for (size_t i = 0; i < OP_COUNT_OF(formats); i++) {
		op_buffer_le64(out, strlen(formats[i]));
		op_buffer_printf(out, "%s", formats[i]);
	}
}

static void traced(uint64_t id, uint32_t tid, uint64_t time_ms, uint64_t offset, uint32_t state,
		   uint32_t other_tid)
{
	begin_sample(USER, id, TEXT + offset, tid, time_ms * OP_MILLISECOND_NS, 1);
	WORDS(0, 20, TASK(tid, state), other_tid);
	end();
}

START_TEST(tracepoints_fields_and_states_are_read_by_their_formats)
{
	add_event(OP_PERF_TYPE_TRACEPOINT, 300, 1)->sample_type |= OP_PERF_SAMPLE_RAW;
	add_event(OP_PERF_TYPE_TRACEPOINT, 301, 1)->sample_type |= OP_PERF_SAMPLE_RAW;
	put_tracing_data(&features[OP_FEATURE_TRACING_DATA]);
	map(0, TEXT, R_X, "/app");
	traced(1, 0, 100, 0, 0, PID);
	traced(1, PID, 110, 0x10, 2 | 128, 0);
	traced(2, 7, 130, 0x70, 0, PID);
	traced(1, 0, 135, 0, 0, PID);
	traced(1, PID, 140, 0x20, 2048, 0);
	traced(1, 0, 170, 0, 0, PID);
	traced(1, PID, 180, 0x30, 2 | 1024, 0);
	traced(1, 0, 220, 0, 0, PID);
	traced(1, PID, 230, 0x40, 64, 0);
	traced(1, 0, 500, 0, 0, 7);
	import();
	ck_assert_uint_eq(waited_at(0x10, OP_WAIT_KIND_DISK), 20 * OP_MILLISECOND_NS);
	ck_assert_uint_eq(waited_at(0x10, OP_WAIT_KIND_CPU), 5 * OP_MILLISECOND_NS);
	ck_assert_uint_eq(waited_at(0x20, OP_WAIT_KIND_CPU), 30 * OP_MILLISECOND_NS);
	ck_assert_uint_eq(waited_at(0x30, OP_WAIT_KIND_UNKNOWN), 40 * OP_MILLISECOND_NS);
	ck_assert_uint_eq(session.timeline.waits.count, 3);
	ck_assert_uint_eq(session.timeline.waits.items[0].waker.thread.tid, 7);
}
END_TEST

static void switched(uint16_t misc, uint64_t time_ms)
{
	begin(OP_PERF_RECORD_SWITCH, misc);
	end_with_trailer(PID, time_ms * OP_MILLISECOND_NS, 1);
}

START_TEST(simpleperfs_switch_records_take_their_state_from_its_samples)
{
	start_usual();
	struct op_perf_attr *attr = add_event(OP_PERF_TYPE_TRACEPOINT, 300, 1);
	attr->sample_type |= OP_PERF_SAMPLE_RAW;
	attr->flags = 1 << 26;
	set_simpleperf("aarch64", "trace_offcpu", "true");
	begin(OP_SIMPLEPERF_RECORD_TRACING_DATA, 0);
	op_buffer_le32(&data, 0);
	put_tracing_data(&data);
	op_buffer_append(&data, "\0\0\0\0\0\0\0", -data.size % 8);
	end();
	traced(2, PID, 100, 0x10, 2, 9);
	switched(OP_PERF_MISC_SWITCH_OUT, 100);
	switched(0, 150);
	import();
	ck_assert_uint_eq(waited_at(0x10, OP_WAIT_KIND_DISK), 50 * OP_MILLISECOND_NS);
}
END_TEST

START_TEST(wait_does_not_go_on_through_lost_records)
{
	add_event(OP_PERF_TYPE_SOFTWARE, OP_PERF_SW_DUMMY, 1)->flags = 1 << 26;
	switched(OP_PERF_MISC_SWITCH_OUT, 100);
	switched(0, 120);
	switched(OP_PERF_MISC_SWITCH_OUT, 130);
	end_round();
	lose(900 * OP_MILLISECOND_NS, 1, 4);
	switched(0, 910);
	import();
	ck_assert_uint_eq(session.counts.items[0].tally.period, 20 * OP_MILLISECOND_NS);
	ck_assert_uint_eq(op_session_ledger_total(&session, OP_LEDGER_WAIT_GAPS), 1);
}
END_TEST

UNIT_TESTS(first_form_of_mmap2_has_no_protection,
	   off_cpu_samples_have_their_own_mappings_and_no_time,
	   newer_off_cpu_sample_is_inside_its_raw_data,
	   deferred_chains_are_joined_by_thread_and_cookie, closing_totals_replace_lost_records,
	   losses_of_a_long_recording_stay_in_their_spans,
	   events_say_whether_periods_vary_and_addresses_skid, lbr_call_stack_gives_the_callers,
	   mapping_may_come_after_megabytes_of_another_rings_samples,
	   description_at_the_end_holds_only_from_the_last_exec,
	   path_with_two_build_ids_has_neither,
	   module_that_is_still_loaded_is_named_without_a_build_id,
	   guests_records_leave_the_hosts_processes_alone,
	   android_process_keeps_its_program_and_its_java_frames,
	   simpleperfs_symbols_name_the_samples, simpleperfs_newer_symbols_name_the_samples,
	   simpleperfs_own_records_and_losses,
	   simpleperfs_off_cpu_sample_lasts_until_the_thread_runs,
	   tracepoints_fields_and_states_are_read_by_their_formats,
	   simpleperfs_switch_records_take_their_state_from_its_samples,
	   wait_does_not_go_on_through_lost_records)
