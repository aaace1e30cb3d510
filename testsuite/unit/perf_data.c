/* perf.data as machines that we do not have would write it. */
#include <fcntl.h>
#include <zstd.h>

#include "libop/base/file.h"
#include "libop/model/merge.h"
#include "pp/import/file/container.h"
#include "pp/import/perf_data.h"
#include "testsuite/unit/unit.h"

enum {
	SAMPLES = 300,
	ATTR_BYTES = 136,
	HEADER_BYTES = 104,
	PID = 42
};

static bool big_endian;

static void put(struct op_buffer *out, uint64_t value, unsigned size)
{
	for (unsigned i = 0; i < size; i++)
		op_buffer_u8(out, (uint8_t)(value >> 8 * (big_endian ? size - 1 - i : i)));
}

static void put_padded(struct op_buffer *out, const char *text, size_t size)
{
	strncpy((char *)op_buffer_extend(out, size), text, size);
}

static uint64_t bit_field(unsigned position)
{
	return UINT64_C(1) << (big_endian ? 63 - position : position);
}

static void put_header(struct op_buffer *out, uint32_t type, uint16_t misc, size_t body_size)
{
	put(out, type, 4);
	put(out, misc, 2);
	put(out, 8 + body_size, 2);
}

/* Cycles in user mode only, with branch stacks. */
static void put_attr(struct op_buffer *out)
{
	const size_t end = out->size + ATTR_BYTES;
	put(out, OP_PERF_TYPE_HARDWARE, 4);
	put(out, ATTR_BYTES, 4);
	put(out, OP_PERF_HW_CPU_CYCLES, 8);
	put(out, 1000, 8);
	put(out,
	    OP_PERF_SAMPLE_IP | OP_PERF_SAMPLE_TID | OP_PERF_SAMPLE_TIME |
		    OP_PERF_SAMPLE_BRANCH_STACK,
	    8);
	put(out, 0, 8);
	put(out, bit_field(5) | bit_field(6) | bit_field(18) | bit_field(20), 8);
	put_padded(out, "", end - out->size);
}

static void put_task_and_time(struct op_buffer *out, uint64_t time_ns)
{
	put(out, PID, 4);
	put(out, PID, 4);
	put(out, time_ns, 8);
}

/* The mapping comes a round after the first samples, as from another CPU's ring. */
static void put_records(struct op_buffer *out)
{
	for (unsigned i = 0; i < SAMPLES; i++) {
		put_header(out, OP_PERF_RECORD_SAMPLE, OP_PERF_MISC_USER, 56);
		put(out, i % 3 ? 0x400010 : 0x400020, 8);
		put_task_and_time(out, 100 + i);
		put(out, 1, 8);
		put(out, 0x400030, 8);
		put(out, 0x400040, 8);
		put(out, bit_field(0), 8);
		if (i % 10 == 9)
			put_header(out, OP_TOOL_FINISHED_ROUND, 0, 0);
		if (i != 12)
			continue;
		put_header(out, OP_PERF_RECORD_MMAP, OP_PERF_MISC_USER, 56);
		put_task_and_time(out, 0x400000);
		put(out, 0x1000, 8);
		put(out, 0x2000, 8);
		put_padded(out, "/app", 8);
		put_task_and_time(out, 50);
	}
}

static void put_build_id(struct op_buffer *out)
{
	put_header(out, OP_TOOL_BUILD_ID, OP_PERF_MISC_USER | 1 << 15, 36);
	put(out, UINT32_MAX, 4);
	put_padded(out, "12345678", 20);
	put_padded(out, "\10", 4);
	put_padded(out, "/app", 8);
}

/* As a 32-bit machine writes it, whose bitmap of features is in 32-bit words. */
static void put_file(struct op_buffer *out, const struct op_buffer *records, bool finished)
{
	const size_t data_at = HEADER_BYTES + ATTR_BYTES + 16;
	const size_t features_at = data_at + records->size + 32;
	const uint64_t header[] = { UINT64_C(0x32454c4946524550),
				    HEADER_BYTES,
				    ATTR_BYTES + 16,
				    HEADER_BYTES,
				    ATTR_BYTES + 16,
				    data_at,
				    finished ? records->size : 0,
				    0,
				    0 };
	for (size_t i = 0; i < OP_COUNT_OF(header); i++)
		put(out, header[i], 8);
	put(out, 1 << OP_FEATURE_BUILD_ID | 1 << OP_FEATURE_HOSTNAME, 4);
	put_padded(out, "", 28);
	put_attr(out);
	put_padded(out, "", 16);
	op_buffer_append(out, records->bytes, records->size);
	if (!finished)
		return;
	const uint64_t sections[] = { features_at, 44, features_at + 44, 12 };
	for (size_t i = 0; i < OP_COUNT_OF(sections); i++)
		put(out, sections[i], 8);
	put_build_id(out);
	put(out, 8, 4);
	put_padded(out, "sh4", 8);
}

static void put_pipe(struct op_buffer *out, const struct op_buffer *records)
{
	put(out, UINT64_C(0x32454c4946524550), 8);
	put(out, 16, 8);
	put_header(out, OP_TOOL_ATTR, 0, ATTR_BYTES);
	put_attr(out);
	put_build_id(out);
	op_buffer_append(out, records->bytes, records->size);
}

static struct op_session session;
static struct op_strings warnings;

static struct op_error *keep(void *argument, const struct op_session *flush)
{
	return op_session_add(argument, flush);
}

static struct op_error *import(const struct op_buffer *bytes, size_t size)
{
	op_session_release(&session);
	op_strings_release(&warnings);
	OP_AUTO_FREE char *path = op_text_format("%s/perf.data", unit_scratch_dir());
	OP_AUTO_CLOSE int fd = open(path, O_WRONLY | O_CREAT, 0600);
	OP_TRY(op_file_write(fd, path, bytes->bytes, size));
	ck_assert_int_eq(ftruncate(fd, (off_t)size), 0);
	OP_LOCAL(op_input) input = { .fd = -1 };
	OP_TRY(op_input_open(&input, path));
	return op_perf_data_import(
		&input, &(struct op_perf_import){ .keep = keep, .argument = &session }, &warnings);
}

static void expect_everything(const struct op_buffer *bytes)
{
	ck_ok(import(bytes, bytes->size));
	ck_assert_uint_eq(warnings.count, 0);
	ck_assert_str_eq(session.events.items[0].name, "cycles:uH");
	ck_assert_uint_eq(session.images.count, 1);
	ck_assert_uint_eq(session.images.items[0].identity.build_id_size, 8);
	ck_assert_uint_eq(session.counts.count, 2);
	OP_VEC_EACH(count, &session.counts) {
		ck_assert_uint_eq(count->tally.samples, count->key.offset == 0x2010 ? 200 : 100);
		ck_assert_uint_eq(count->tally.period, count->tally.samples * 1000);
	}
	ck_assert_uint_eq(session.branches.count, 1);
	ck_assert_uint_eq(session.branches.items[0].key.to, 0x2040);
	ck_assert_uint_eq(session.branches.items[0].mispredicted, SAMPLES);
}

START_TEST(files_and_pipes_are_read_in_either_byte_order)
{
	for (int order = 0; order < 2; order++) {
		big_endian = order;
		OP_LOCAL(op_buffer) records = { 0 };
		OP_LOCAL(op_buffer) file = { 0 };
		OP_LOCAL(op_buffer) pipe = { 0 };
		put_records(&records);
		put_file(&file, &records, true);
		put_pipe(&pipe, &records);
		expect_everything(&pipe);
		expect_everything(&file);
		ck_assert_str_eq(session.recordings.items[0].hostname, "sh4");
	}
}
END_TEST

START_TEST(record_may_span_compressed_payloads_of_either_kind)
{
	OP_LOCAL(op_buffer) records = { 0 };
	OP_LOCAL(op_buffer) packed = { 0 };
	OP_LOCAL(op_buffer) file = { 0 };
	put_records(&records);
	ZSTD_CStream *packer = ZSTD_createCStream();
	for (size_t at = 0, turn = 0; at < records.size; at += 1001, turn++) {
		char room[2000];
		ZSTD_inBuffer from = { records.bytes + at, OP_MIN(1001, records.size - at), 0 };
		ZSTD_outBuffer to = { room, sizeof room, 0 };
		ck_assert_uint_eq(ZSTD_compressStream2(packer, &to, &from, ZSTD_e_flush), 0);
		const size_t padding = -to.pos % 8;
		if (turn % 2) {
			put_header(&packed, OP_TOOL_COMPRESSED2, 0, 8 + to.pos + padding);
			put(&packed, to.pos, 8);
		} else {
			put_header(&packed, OP_TOOL_COMPRESSED, 0, to.pos);
		}
		op_buffer_append(&packed, room, to.pos);
		put_padded(&packed, "", turn % 2 ? padding : 0);
	}
	ZSTD_freeCStream(packer);
	put_file(&file, &packed, true);
	expect_everything(&file);
}
END_TEST

START_TEST(file_cut_anywhere_gives_a_warning_or_an_error_and_never_more_samples)
{
	OP_LOCAL(op_buffer) records = { 0 };
	OP_LOCAL(op_buffer) file = { 0 };
	put_records(&records);
	put_file(&file, &records, true);
	uint64_t samples = 0;
	for (size_t size = 0; size < file.size; size += size < 400 ? 5 : 61) {
		OP_SCOPED(op_error) err = import(&file, size);
		const uint64_t now = op_session_ledger_total(&session, OP_LEDGER_STORED);
		ck_assert_msg(err ? !samples : warnings.count && now >= samples, "at %zu bytes",
			      size);
		samples = now;
	}
	ck_assert_uint_eq(samples, SAMPLES);
}
END_TEST

START_TEST(killed_recorders_file_is_read_to_its_end)
{
	OP_LOCAL(op_buffer) records = { 0 };
	OP_LOCAL(op_buffer) file = { 0 };
	put_records(&records);
	put_file(&file, &records, false);
	ck_ok(import(&file, file.size));
	ck_assert_uint_eq(op_session_ledger_total(&session, OP_LEDGER_STORED), SAMPLES);
	ck_assert(warnings.count == 1 && strstr(warnings.items[0], "cut short"));
}
END_TEST

START_TEST(branch_stack_longer_than_its_record_is_damage)
{
	OP_LOCAL(op_buffer) records = { 0 };
	OP_LOCAL(op_buffer) file = { 0 };
	put_records(&records);
	records.bytes[64 + 32] = 200;
	put_file(&file, &records, true);
	ck_fails(import(&file, file.size), "damaged at byte 320");
}
END_TEST

UNIT_TESTS(files_and_pipes_are_read_in_either_byte_order,
	   record_may_span_compressed_payloads_of_either_kind,
	   file_cut_anywhere_gives_a_warning_or_an_error_and_never_more_samples,
	   killed_recorders_file_is_read_to_its_end, branch_stack_longer_than_its_record_is_damage)
