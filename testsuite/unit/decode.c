/* The record decoder, on records built here from perf_event_open(2)'s description. */
#include <linux/perf_event.h>

#include "libop/base/buffer.h"
#include "libop/perf/decode.h"
#include "testsuite/unit/unit.h"

static struct op_perf_scratch scratch;

struct writer {
	uint8_t bytes[512];
	size_t size;
	bool big_endian;
};

static void put(struct writer *out, size_t size, uint64_t value)
{
	for (size_t i = 0; i < size; i++)
		out->bytes[out->size++] =
			(uint8_t)(value >> 8 * (out->big_endian ? size - 1 - i : i));
}

#define WORDS(out, ...) put_all((out), 8, (const uint64_t[]){ __VA_ARGS__, UINT64_MAX })
#define HALVES(out, ...) put_all((out), 4, (const uint64_t[]){ __VA_ARGS__, UINT64_MAX })

static void put_all(struct writer *out, size_t size, const uint64_t *values)
{
	while (*values != UINT64_MAX)
		put(out, size, *values++);
}

static void put_text(struct writer *out, const char *text)
{
	memcpy(out->bytes + out->size, text, strlen(text) + 1);
	out->size += (strlen(text) / 8 + 1) * 8;
}

static struct op_cursor body_of(const struct writer *writer)
{
	return op_cursor_over(writer->bytes, writer->size, writer->big_endian);
}

static enum op_perf_outcome decode(const struct op_perf_layout *layout, uint32_t type,
				   uint16_t misc, const struct writer *writer,
				   struct op_perf_decoded *out)
{
	const struct op_cursor body = body_of(writer);
	return op_perf_decode(layout, &(struct op_perf_header){ type, misc, 0 }, &body, &scratch,
			      out);
}

START_TEST(our_abi_agrees_with_the_toolchains)
{
#define SAME_FLAG(field, ours)                                        \
	do {                                                          \
		const struct perf_event_attr theirs = { .field = 1 }; \
		struct op_perf_attr attr;                             \
		memcpy(&attr, &theirs, sizeof attr);                  \
		ck_assert_uint_eq(attr.flags, ours);                  \
	} while (0)
#define SAME_PLACE(field)                                       \
	ck_assert_uint_eq(offsetof(struct op_perf_attr, field), \
			  offsetof(struct perf_event_attr, field))
	SAME_FLAG(pinned, OP_PERF_PINNED);
	SAME_FLAG(exclude_kernel, OP_PERF_EXCLUDE_KERNEL);
	SAME_FLAG(freq, OP_PERF_FREQ);
	SAME_FLAG(enable_on_exec, OP_PERF_ENABLE_ON_EXEC);
	SAME_FLAG(sample_id_all, OP_PERF_SAMPLE_ID_ALL);
	SAME_FLAG(exclude_guest, OP_PERF_EXCLUDE_GUEST);
	SAME_FLAG(comm_exec, OP_PERF_COMM_EXEC);
	SAME_FLAG(use_clockid, OP_PERF_USE_CLOCKID);
	SAME_PLACE(config1);
	SAME_PLACE(branch_sample_type);
	SAME_PLACE(clockid);
	SAME_PLACE(sample_max_stack);
	ck_assert_uint_eq(offsetof(struct op_perf_control_page, data_tail),
			  offsetof(struct perf_event_mmap_page, data_tail));
	ck_assert_uint_eq(OP_PERF_IOC_SET_OUTPUT, PERF_EVENT_IOC_SET_OUTPUT);
}
END_TEST

static const struct op_perf_layout everything = {
	.sample_type = 0x3fff | PERF_SAMPLE_WEIGHT | PERF_SAMPLE_IDENTIFIER,
	.read_format = 0x1f,
	.branch_sample_type = OP_PERF_BRANCH_HW_INDEX | OP_PERF_BRANCH_COUNTERS,
	.sample_regs_user = 0x101,
	.sample_id_all = true,
};

static struct writer sample_with_everything(bool big_endian)
{
	struct writer out = { .big_endian = big_endian };
	WORDS(&out, 42, 0x401000);
	HALVES(&out, 10, 11);
	WORDS(&out, 5000, 0xadd, 42, 43);
	HALVES(&out, 3, 0);
	WORDS(&out, 777);
	WORDS(&out, 2, 90, 80, /* members */ 1000, 42, 6, 2000, 44, 0);
	WORDS(&out, 3, OP_CHAIN_USER, 0x401000, 0x402000);
	HALVES(&out, 12, 1, 2, 3); /* raw */
	const uint64_t mispredicted = big_endian ? UINT64_C(1) << 63 : 1;
	const uint64_t predicted = big_endian ? UINT64_C(1) << 62 : 2;
	WORDS(&out, 3, 9, 0x10, 0x20, mispredicted, 0x30, 0x40, predicted, 0, 0, predicted, 1, 1,
	      1);
	WORDS(&out, 2, 0xaa, 0xbb);
	WORDS(&out, 16, 0xcc, 0xdd, 8);
	return out;
}

START_TEST(sample_with_every_field_in_either_byte_order)
{
	for (int big_endian = 0; big_endian < 2; big_endian++) {
		struct writer bytes = sample_with_everything(big_endian);
		WORDS(&bytes, 99); /* the weight, which we skip */
		struct op_perf_decoded got;
		ck_assert_int_eq(decode(&everything, PERF_RECORD_SAMPLE, PERF_RECORD_MISC_USER,
					&bytes, &got),
				 OP_PERF_DECODED);
		const struct op_sample_record *sample = &got.record.sample;
		ck_assert(got.id == 42 && got.record.pid == 10 && got.record.tid == 11);
		ck_assert(got.record.time_ns == 5000 && sample->ip == 0x401000);
		ck_assert(sample->cpu == 3 && sample->period == 777 &&
			  sample->mode == OP_MODE_USER);
		ck_assert(sample->chain_length == 3 && sample->chain[2] == 0x402000);
		ck_assert(sample->branch_count == 3 && sample->branches[1].to == 0x40);
		ck_assert_uint_eq(sample->branches[0].flags, OP_TAKEN_MISPREDICTED);
		ck_assert_uint_eq(sample->branches[1].flags, OP_TAKEN_PREDICTED);
		ck_assert_uint_eq(sample->branches[2].flags, 0);
		ck_assert(got.user_regs.left == 16 && op_cursor_u64(&got.user_regs) == 0xaa);
		ck_assert(got.user_stack.left == 8 && op_cursor_u64(&got.user_stack) == 0xcc);

		struct op_perf_reading reading;
		ck_assert(op_perf_decode_reading(0x1f, got.counters, 0, &reading));
		ck_assert(reading.lost == 6 && reading.enabled_ns == 90 &&
			  reading.running_ns == 80);
		ck_assert(op_perf_decode_reading(0x1f, got.counters, 1, &reading));
		ck_assert(reading.value == 2000 && reading.id == 44);
		ck_assert(!op_perf_decode_reading(0x1f, got.counters, 2, &reading));
	}
}
END_TEST

START_TEST(sample_cut_anywhere_is_malformed)
{
	struct writer bytes = sample_with_everything(false);
	struct op_perf_decoded got;
	while (bytes.size-- > 0)
		if (decode(&everything, PERF_RECORD_SAMPLE, 0, &bytes, &got) != OP_PERF_MALFORMED)
			ck_abort_msg("accepted at %zu bytes", bytes.size);
}
END_TEST

START_TEST(counts_that_overflow_are_malformed)
{
	const uint64_t types[] = { PERF_SAMPLE_READ, PERF_SAMPLE_CALLCHAIN,
				   PERF_SAMPLE_BRANCH_STACK, PERF_SAMPLE_STACK_USER };
	for (size_t i = 0; i < OP_COUNT_OF(types); i++) {
		struct writer bytes = { .size = 0 };
		WORDS(&bytes, (UINT64_C(1) << 61) + 1, 1, 2, 3);
		const struct op_perf_layout layout = { types[i], PERF_FORMAT_GROUP };
		struct op_perf_decoded got;
		ck_assert_int_eq(decode(&layout, PERF_RECORD_SAMPLE, 0, &bytes, &got),
				 OP_PERF_MALFORMED);
	}
}
END_TEST

START_TEST(usual_sample_decodes_the_same_by_the_short_way)
{
	const struct op_perf_layout layout = {
		.sample_type = PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME |
			       PERF_SAMPLE_ID | PERF_SAMPLE_CALLCHAIN,
		.period = 4000,
	};
	_Alignas(uint64_t) struct writer bytes = { .big_endian = OP_HOST_BIG_ENDIAN };
	WORDS(&bytes, 0x10);
	HALVES(&bytes, 5, 6);
	WORDS(&bytes, 99, 7, 2, 0x20, 0x30);
	struct op_record got;
	ck_assert(op_perf_decode_usual(&layout, PERF_RECORD_MISC_USER, bytes.bytes, bytes.size,
				       &got));
	ck_assert(got.pid == 5 && got.tid == 6 && got.time_ns == 99 && got.sample.ip == 0x10);
	ck_assert(got.sample.mode == OP_MODE_USER && got.sample.period == 4000);
	ck_assert(got.sample.chain_length == 2 && got.sample.chain[1] == 0x30);
	ck_assert(!op_perf_decode_usual(&everything, 0, bytes.bytes, bytes.size, &got));
	while (bytes.size-- > 0)
		ck_assert(!op_perf_decode_usual(&layout, 0, bytes.bytes, bytes.size, &got));
}
END_TEST

START_TEST(sample_without_a_period_takes_the_events)
{
	const struct op_perf_layout layout = op_perf_layout_of(&(struct op_perf_attr){
		.sample_period = 4000, .sample_type = PERF_SAMPLE_IP | PERF_SAMPLE_ID });
	struct writer bytes = { .size = 0 };
	WORDS(&bytes, 0x10, 7);
	struct op_perf_decoded got;
	decode(&layout, PERF_RECORD_SAMPLE, PERF_RECORD_MISC_GUEST_KERNEL, &bytes, &got);
	ck_assert(got.record.sample.period == 4000 && got.record.sample.mode == OP_MODE_OTHER);
	ck_assert_uint_eq(got.record.pid, UINT32_MAX);
	ck_assert_uint_eq(op_perf_record_id(&layout,
					    &(struct op_perf_header){ .type = PERF_RECORD_SAMPLE },
					    body_of(&bytes)),
			  7);
}
END_TEST

static void put_trailer(struct writer *out)
{
	HALVES(out, 1, 2);
	WORDS(out, 6000, 42, 43);
	HALVES(out, 3, 0);
	WORDS(out, 42);
}

static struct writer mmap2_record(bool big_endian, uint64_t first_id_byte, const char *path)
{
	struct writer out = { .big_endian = big_endian };
	HALVES(&out, 10, 11);
	WORDS(&out, 0x1000, 0x2000, 0x3000);
	put(&out, 1, first_id_byte);
	put(&out, 3, 0);
	HALVES(&out, 0x01010101);
	WORDS(&out, 1234, 5);
	HALVES(&out, 5, 2);
	put_text(&out, path);
	put_trailer(&out);
	return out;
}

START_TEST(mapping_holds_a_build_id_only_where_one_was_asked_for)
{
	struct writer bytes = mmap2_record(true, 4, "/lib/a b");
	struct op_perf_decoded got;
	const struct op_mapping_record *mapping = &got.record.mapping;
	struct op_perf_layout layout = everything;
	decode(&layout, PERF_RECORD_MMAP2, OP_PERF_MISC_MMAP_BUILD_ID, &bytes, &got);
	ck_assert(got.record.kind == OP_RECORD_MAPPING && got.record.pid == 10);
	ck_assert(got.record.time_ns == 6000 && got.id == 42);
	ck_assert(mapping->start == 0x1000 && mapping->file_offset == 0x3000);
	ck_assert(mapping->file.inode == 1234 && !mapping->file.build_id_size);
	ck_assert_str_eq(mapping->path, "/lib/a b");

	layout.build_ids = true;
	decode(&layout, PERF_RECORD_MMAP2, OP_PERF_MISC_MMAP_BUILD_ID, &bytes, &got);
	ck_assert_msg(mapping->file.inode == 1234 && !mapping->file.build_id_size,
		      "a short build-id is padded with zeroes, so this is a device and an inode");
	bytes = mmap2_record(true, 20, "/lib/a b");
	decode(&layout, PERF_RECORD_MMAP2, OP_PERF_MISC_MMAP_BUILD_ID, &bytes, &got);
	ck_assert(!mapping->file.inode && mapping->file.build_id_size == 20);
	ck_assert_mem_eq(mapping->file.build_id, "\1\1\1\1\0\0\0\0\0\0\4\322", 12);

	ck_assert_int_eq(
		decode(&layout, PERF_RECORD_MMAP2, PERF_RECORD_MISC_MMAP_DATA, &bytes, &got),
		OP_PERF_IGNORED);
	bytes = mmap2_record(false, 21, "/x");
	decode(&layout, PERF_RECORD_MMAP2, OP_PERF_MISC_MMAP_BUILD_ID, &bytes, &got);
	ck_assert(mapping->file.device_major == 21 && !mapping->file.build_id_size);
}
END_TEST

START_TEST(path_may_not_run_into_the_trailer)
{
	struct writer bytes = mmap2_record(false, 0, "/1234");
	memset(bytes.bytes + 64, 'x', 8);
	struct op_perf_decoded got;
	ck_assert_int_eq(decode(&everything, PERF_RECORD_MMAP2, 0, &bytes, &got),
			 OP_PERF_MALFORMED);
}
END_TEST

START_TEST(rename_is_not_an_exec)
{
	struct writer bytes = { .size = 0 };
	HALVES(&bytes, 10, 11);
	put_text(&bytes, "worker");
	put_trailer(&bytes);
	struct op_perf_decoded got;
	ck_assert_int_eq(decode(&everything, PERF_RECORD_COMM, 0, &bytes, &got), OP_PERF_DECODED);
	ck_assert(got.record.kind == OP_RECORD_RENAME && got.record.tid == 11);
	ck_assert_str_eq(got.record.name, "worker");
	ck_assert_int_eq(
		decode(&everything, PERF_RECORD_COMM, PERF_RECORD_MISC_COMM_EXEC, &bytes, &got),
		OP_PERF_DECODED);
	ck_assert(got.record.kind == OP_RECORD_EXEC && got.record.pid == 10);
}
END_TEST

START_TEST(fork_names_the_child_and_keeps_its_own_time_without_a_trailer)
{
	struct writer bytes = { .big_endian = true };
	HALVES(&bytes, 20, 10, 21, 11);
	WORDS(&bytes, 123);
	struct op_perf_decoded got;
	decode(&(struct op_perf_layout){ .sample_type = PERF_SAMPLE_TIME }, PERF_RECORD_FORK, 0,
	       &bytes, &got);
	ck_assert(got.record.kind == OP_RECORD_FORK && got.record.time_ns == 123);
	ck_assert(got.record.pid == 20 && got.record.tid == 21 && got.record.parent_pid == 10);
}
END_TEST

START_TEST(losses_become_ledger_records)
{
	struct writer bytes = { .size = 0 };
	WORDS(&bytes, 17);
	put_trailer(&bytes);
	struct op_perf_decoded got;
	const struct op_ledger_record *ledger = &got.record.ledger;
	decode(&everything, PERF_RECORD_LOST_SAMPLES, 0, &bytes, &got);
	ck_assert(ledger->item == OP_LEDGER_LOST_HARDWARE && ledger->value == 17);
	ck_assert(!ledger->tracking_broken && got.id == 42 && got.record.time_ns == 6000);
	ck_assert_int_eq(decode(&everything, PERF_RECORD_LOST, 0, &bytes, &got), OP_PERF_MALFORMED);
	ck_assert_int_eq(decode(&everything, 4242, 0, &bytes, &got), OP_PERF_IGNORED);
}
END_TEST

START_TEST(stream_stops_at_an_impossible_size)
{
	const uint16_t sizes[] = { 0, 7, 24 };
	for (size_t i = 0; i < OP_COUNT_OF(sizes); i++) {
		struct writer bytes = { .big_endian = true };
		WORDS(&bytes, UINT64_C(9) << 32 | 16, 0x10, UINT64_C(9) << 32 | sizes[i], 0x20);
		struct op_cursor stream = body_of(&bytes), body;
		struct op_perf_header header;
		ck_assert(op_perf_next_record(&stream, &header, &body));
		ck_assert(header.type == 9 && body.left == 8 && op_cursor_u64(&body) == 0x10);
		ck_assert(!op_perf_next_record(&stream, &header, &body) && stream.failed);
	}
}
END_TEST

UNIT_TESTS(our_abi_agrees_with_the_toolchains, sample_with_every_field_in_either_byte_order,
	   sample_cut_anywhere_is_malformed, counts_that_overflow_are_malformed,
	   usual_sample_decodes_the_same_by_the_short_way, sample_without_a_period_takes_the_events,
	   mapping_holds_a_build_id_only_where_one_was_asked_for, path_may_not_run_into_the_trailer,
	   rename_is_not_an_exec, fork_names_the_child_and_keeps_its_own_time_without_a_trailer,
	   losses_become_ledger_records, stream_stops_at_an_impossible_size)
