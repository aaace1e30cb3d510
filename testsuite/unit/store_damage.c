/* Sessions that are damaged, foreign, newer, or made to mislead. */
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>

#include "libop/base/file.h"
#include "libop/store/directory/directory.h"
#include "libop/store/format/chunks.h"
#include "libop/store/format/encode.h"
#include "testsuite/unit/flushes.h"

#define SAMPLES UINT64_C(40)

static const struct op_store_options no_limit = { 0 };

static struct flush small(uint64_t sequence)
{
	return (struct flush){ .sequence = sequence, .samples = SAMPLES };
}

/* Three flushes in the sample files, and three in the journal. */
static void write_usual(void)
{
	write_session(scratch("s"), small(0), 3, true);
	write_session(scratch("s"), small(3), 6, false);
}

static void load(const char *path, struct op_buffer *bytes)
{
	ck_ok(op_file_read(AT_FDCWD, path, SIZE_MAX, bytes));
}

static void save(const char *path, const struct op_buffer *bytes, size_t size)
{
	OP_AUTO_CLOSE int fd = open(path, O_WRONLY | O_CREAT, 0600);
	ck_ok(op_file_write(fd, path, bytes->bytes, size));
	ck_assert_int_eq(ftruncate(fd, (off_t)size), 0);
}

/* Cuts the file at a place, or turns a bit there. */
static void spoil(const char *path, struct op_buffer *bytes, size_t at, bool cut)
{
	bytes->bytes[at] ^= 1 << at % 8;
	save(path, bytes, cut ? at : bytes->size);
	bytes->bytes[at] ^= 1 << at % 8;
}

/* Expects one warning that names the file, or none if it is NULL. Returns the samples stored. */
static uint64_t read_damaged(const char *path, enum op_ledger_item item, uint64_t value)
{
	OP_LOCAL(op_session) session = { 0 };
	OP_LOCAL(op_strings) warnings = { 0 };
	ck_ok(op_session_read(&session, scratch("s"), &everything, &warnings));
	ck_assert_uint_eq(warnings.count, path != NULL);
	if (path)
		ck_assert_ptr_nonnull(strstr(warnings.items[0], op_text_base_name(path)));
	ck_assert_uint_eq(op_session_ledger_total(&session, item), value);
	return check_accounts(&session);
}

static void spoil_everywhere(const char *pattern, enum op_ledger_item item, uint64_t value,
			     uint64_t stored)
{
	write_usual();
	OP_AUTO_FREE char *path = strdup(file_like(scratch("s"), pattern));
	OP_LOCAL(op_buffer) bytes = { 0 };
	load(path, &bytes);
	for (size_t at = 0; at < bytes.size; at += at < 20 ? 1 : 17)
		for (int cut = 0; cut < 2; cut++) {
			spoil(path, &bytes, at, cut);
			ck_assert_uint_eq(read_damaged(path, item, value), stored);
		}
	ck_assert_int_eq(unlink(path), 0);
	ck_assert_uint_eq(read_damaged(path, item, value), stored);

	/* A writer carries on, and the loss stays on record. */
	write_session(scratch("s"), small(6), 7, true);
	ck_assert_uint_eq(read_damaged(NULL, item, value), stored + SAMPLES);
}

START_TEST(a_damaged_sample_file_costs_only_its_own_samples)
{
	spoil_everywhere("libc.so.6-*", OP_LEDGER_LOST_DAMAGE, 3 * SAMPLES / 4,
			 6 * SAMPLES - 3 * SAMPLES / 4);
}
END_TEST

START_TEST(damaged_stacks_cost_no_samples)
{
	spoil_everywhere("stacks.*", OP_LEDGER_LOST_DAMAGE, 0, 6 * SAMPLES);
}
END_TEST

START_TEST(a_damaged_manifest_is_recovered_from_the_other_files)
{
	spoil_everywhere("manifest", OP_LEDGER_GAPS, 1, 6 * SAMPLES);
}
END_TEST

START_TEST(a_cut_or_damaged_journal_is_named)
{
	size_t ends[3];
	OP_AUTO_FREE char *path = strdup(scratch("s/journal.1"));
	OP_LOCAL(op_buffer) bytes = { 0 };
	for (size_t i = 0; i < 3; i++) {
		write_session(scratch("s"), small(i), i + 1, false);
		op_buffer_truncate(&bytes, 0);
		load(path, &bytes);
		ends[i] = bytes.size;
	}
	for (size_t at = 0; at < bytes.size; at += 23) {
		const size_t frame = (size_t)(at >= ends[0]) + (at >= ends[1]);
		spoil(path, &bytes, at, true);
		/* A gap belongs to a span, and a cut between two frames leaves no trace. */
		const bool inside = at && at != ends[0] && at != ends[1];
		ck_assert_uint_eq(
			read_damaged(inside ? path : NULL, OP_LEDGER_GAPS, inside && frame),
			frame * SAMPLES);
		spoil(path, &bytes, at, false);
		ck_assert_uint_eq(read_damaged(path, OP_LEDGER_GAPS, 1), 2 * SAMPLES);
	}
	save(path, &bytes, bytes.size);
	ck_assert_int_eq(truncate(path, (off_t)bytes.size + 500), 0);
	ck_assert_uint_eq(read_damaged(path, OP_LEDGER_GAPS, 1), 3 * SAMPLES);

	spoil(path, &bytes, ends[0] + 30, false);
	write_session(scratch("s"), small(3), 4, false);
	ck_assert_uint_eq(read_damaged(NULL, OP_LEDGER_GAPS, 1), 3 * SAMPLES);
}
END_TEST

static struct op_store *start_recording(const char *name)
{
	struct op_store *store = NULL;
	ck_ok(op_store_open(scratch(name), &no_limit, &store));
	op_store_expect_more(store, true);
	return store;
}

START_TEST(a_torn_frame_is_no_gap_while_it_is_being_written)
{
	struct op_store *store = start_recording("s");
	append_flushes(store, small(0), 2);
	op_store_expect_more(store, false);
	ck_assert_int_eq(
		truncate(scratch("s/journal.1"), (off_t)op_store_disk_bytes(scratch("s")) - 200),
		0);
	ck_assert_uint_eq(read_damaged(NULL, OP_LEDGER_GAPS, 0), SAMPLES);
	op_store_free(store);
	ck_assert_uint_eq(read_damaged("journal.1", OP_LEDGER_GAPS, 1), SAMPLES);
	write_session(scratch("s"), small(2), 3, false);
	ck_assert_uint_eq(read_damaged(NULL, OP_LEDGER_GAPS, 1), 2 * SAMPLES);
}
END_TEST

START_TEST(a_writer_that_is_cut_off_leaves_one_gap)
{
	op_store_free(start_recording("s"));
	read_damaged("was killed", OP_LEDGER_RECEIVED, 0);
	write_session(scratch("s"), small(0), 0, true); /* it has no span to put the gap in */
	write_session(scratch("s"), small(0), 2, false);
	read_damaged(NULL, OP_LEDGER_GAPS, 1);

	struct op_store *store = start_recording("s");
	append_flushes(store, small(2), 3);
	ck_ok(op_store_checkpoint(store));
	read_damaged(NULL, OP_LEDGER_GAPS, 1);
	op_store_free(store);
	read_damaged("was killed", OP_LEDGER_GAPS, 2);

	/* Copying, importing and saving all keep it. */
	ck_assert_int_eq(rename(scratch("s"), scratch("killed")), 0);
	ck_ok(op_store_copy(scratch("killed"), scratch("s")));
	read_damaged("was killed", OP_LEDGER_GAPS, 2);
	ck_ok(op_store_discard(scratch("s")));
	ck_assert_int_ne(access(scratch("s"), F_OK), 0);

	OP_SCOPED(op_import) import = NULL;
	OP_LOCAL(op_strings) warnings = { 0 };
	ck_ok(op_import_begin(scratch("s"), &no_limit, &import));
	ck_ok(op_import_add_session(import, scratch("killed")));
	ck_ok(op_import_commit(import, &(struct op_import_result){ 0 }, &warnings));
	op_import_free(OP_MOVE(import));
	read_damaged(NULL, OP_LEDGER_GAPS, 2);
	ck_ok(op_store_discard(scratch("s")));

	ck_ok(op_store_save_as(scratch("killed"), scratch("s")));
	ck_assert_uint_eq(read_damaged(NULL, OP_LEDGER_GAPS, 2), 3 * SAMPLES);
}
END_TEST

START_TEST(a_copy_of_a_live_session_has_no_gap)
{
	OP_SCOPED(op_store) store = start_recording("live");
	append_flushes(store, small(0), 2);
	ck_ok(op_store_copy(scratch("live"), scratch("s")));
	OP_LOCAL(op_buffer) mark = { 0 };
	load(scratch("live/" OP_UNFINISHED_NAME), &mark);
	save(scratch("s/" OP_UNFINISHED_NAME), &mark, mark.size); /* as cp or tar would */
	read_damaged("had not ended", OP_LEDGER_GAPS, 0);
	read_damaged("had not ended", OP_LEDGER_UNFINISHED, 1);

	/* Until another recorder goes on with it, as after a boot that renumbers the disks. */
	write_session(scratch("s"), small(2), 3, false);
	read_damaged(NULL, OP_LEDGER_GAPS, 1);
	read_damaged(NULL, OP_LEDGER_UNFINISHED, 0);
}
END_TEST

/* Adds bytes to the chunks of a file of one fragment, sets its version, and mends its checksum. */
static void extend(const char *path, uint8_t version, const char *more, size_t size)
{
	OP_LOCAL(op_buffer) bytes = { 0 };
	load(path, &bytes);
	op_buffer_truncate(&bytes, bytes.size - OP_FORMAT_CHECKSUM_BYTES);
	op_buffer_append(&bytes, more, size);
	bytes.bytes[OP_FORMAT_MAGIC_BYTES] = version;
	ck_ok(op_put_fragment_end(&bytes, 0));
	save(path, &bytes, bytes.size);
}

static void check_left_alone(const char *path, const char *words)
{
	const uint64_t bytes = op_store_disk_bytes(path);
	struct op_store *store = NULL;
	struct op_import *import = NULL;
	ck_fails(op_store_open(path, &no_limit, &store), words);
	ck_fails(op_import_begin(path, &no_limit, &import), words);
	ck_fails(op_store_save_as(path, scratch("saved")), words);
	ck_fails(op_store_discard(path), words);
	ck_assert_uint_eq(op_store_disk_bytes(path), bytes);
}

static void check_refused(const char *path, const char *words)
{
	OP_LOCAL(op_session) session = { 0 };
	ck_fails(op_session_read(&session, path, &everything, NULL), words);
	check_left_alone(path, words);
}

START_TEST(a_newer_version_or_a_chunk_that_must_be_understood_is_refused)
{
	write_session(scratch("version"), small(0), 1, true);
	extend(scratch("version/manifest"), OP_FORMAT_VERSION + 1, "", 0);
	check_refused(scratch("version"), "newer version");
	write_session(scratch("chunk"), small(0), 1, false);
	extend(scratch("chunk/journal.1"), OP_FORMAT_VERSION, "\x65\x01x", 3);
	check_refused(scratch("chunk"), "newer version");
}
END_TEST

START_TEST(an_unknown_kind_of_image_unit_or_sampling_is_of_a_newer_version)
{
	for (int field = 0; field < 4; field++) {
		OP_LOCAL(op_session) flush = { 0 };
		make_flush(&flush, small(0));
		flush.images.items[0].kind += field == 0 ? 20 : 0;
		flush.events.items[0].unit += field == 1 ? 20 : 0;
		flush.events.items[0].weight += field == 3 ? 20 : 0;
		flush.events.items[0].sampling += field == 2 ? 20 : 0;
		OP_LOCAL(op_buffer) bytes = { 0 };
		ck_ok(op_encode(&(struct op_encode_request){ &flush, &flush, true, NULL }, &bytes));
		const char *path = scratch((const char[]){ (char)('a' + field), 0 });
		write_session(path, small(0), 0, false);
		save(file_like(path, "journal.*"), &bytes, bytes.size);
		OP_LOCAL(op_session) session = { 0 };
		ck_fails(op_session_read(&session, path, &everything, NULL), "newer version");
	}
}
END_TEST

START_TEST(optional_chunks_and_fields_are_read_past_and_never_rewritten)
{
	static const char chunk[] = "\x64\x01x";
	static const char longer_ledger_row[] = "\x0b\x06\x05\x00\x00\x50\x00\x07";
	write_session(scratch("chunk"), small(0), 1, true);
	write_session(scratch("field"), small(0), 1, true);
	extend(scratch("chunk/manifest"), OP_FORMAT_VERSION, chunk, sizeof chunk - 1);
	extend(scratch("field/manifest"), OP_FORMAT_VERSION, longer_ledger_row,
	       sizeof longer_ledger_row - 1);
	for (int i = 0; i < 2; i++) {
		OP_AUTO_FREE char *path = strdup(scratch(i ? "chunk" : "field"));
		ck_assert_uint_eq(fingerprint_on_disk(path), fingerprint_of_flushes(small(0), 1));
		check_left_alone(path, "newer version");
	}
}
END_TEST

START_TEST(the_trees_of_old_oprofile_are_refused_by_name)
{
	ck_ok(op_file_make_dirs(scratch("old/{root}/bin"), 0700));
	check_refused(scratch("old"), "OProfile 1.x");
	ck_assert_int_eq(access(scratch("old/{root}/bin"), F_OK), 0);
}
END_TEST

START_TEST(stored_names_never_lead_out_of_the_directory)
{
	const char *const bad[] = { "../x-0123456789ab.1.ops",
				    "a/b-0123456789ab.1.ops",
				    ".x-0123456789ab.1.ops",
				    "journal.1/..",
				    "stacks.01",
				    "x.1.ops" };
	for (size_t i = 0; i < OP_COUNT_OF(bad); i++)
		ck_assert_int_eq(op_member_parse(bad[i]).kind, OP_MEMBER_FOREIGN);
	const char *const paths[] = { "../..", "/a/", "/-rf", "/c:\\*?\"<>|\n", "[vdso]", "[.]" };
	for (size_t i = 0; i < OP_COUNT_OF(paths); i++) {
		const struct op_member made =
			op_member_listed(OP_MEMBER_SAMPLES, paths[i], &(struct op_digest){ 0 }, 1);
		ck_assert_int_eq(op_member_parse(made.name).kind, OP_MEMBER_SAMPLES);
	}

	write_usual();
	OP_LOCAL(op_buffer) bytes = { 0 };
	load(scratch("s/manifest"), &bytes);
	uint8_t *name = memmem(bytes.bytes, bytes.size, "libc.so.6-", 10);
	ck_assert_ptr_nonnull(name);
	name[0] = name[1] = '.';
	name[2] = '/';
	save(scratch("s/manifest"), &bytes, bytes.size);
	extend(scratch("s/manifest"), OP_FORMAT_VERSION, "", 0);
	OP_LOCAL(op_session) session = { 0 };
	ck_fails(op_session_read(&session, scratch("s"), &everything, NULL), "malformed");
}
END_TEST

START_TEST(links_and_fifos_in_a_session_are_not_followed)
{
	write_usual();
	OP_AUTO_FREE char *libc = strdup(file_like(scratch("s"), "libc.so.6-*"));
	ck_assert_int_eq(rename(libc, scratch("outside")) | symlink(scratch("outside"), libc), 0);
	read_damaged(libc, OP_LEDGER_LOST_DAMAGE, 3 * SAMPLES / 4);
	ck_assert_int_eq(unlink(libc) | mkfifo(libc, 0600), 0);
	read_damaged(libc, OP_LEDGER_LOST_DAMAGE, 3 * SAMPLES / 4);

	OP_LOCAL(op_buffer) before = { 0 };
	load(scratch("outside"), &before);
	for (uint64_t hard = 0; hard < 2; hard++) {
		OP_AUTO_FREE char *journal = strdup(file_like(scratch("s"), "journal.*"));
		ck_assert_int_eq(
			unlink(journal) | (hard ? link : symlink)(scratch("outside"), journal), 0);
		ck_assert_int_eq(symlink(scratch("outside"), scratch("s/manifest.new")), 0);
		write_session(scratch("s"), small(6 + hard), 7 + hard, true);
	}
	OP_LOCAL(op_buffer) after = { 0 };
	load(scratch("outside"), &after);
	ck_assert_uint_eq(after.size, before.size);
	ck_assert_mem_eq(after.bytes, before.bytes, before.size);
}
END_TEST

START_TEST(a_flush_that_could_not_be_read_back_is_not_written)
{
	OP_SCOPED(op_store) store = NULL;
	OP_LOCAL(op_session) flush = { 0 };
	ck_ok(op_store_open(scratch("s"), &no_limit, &store));
	make_flush(&flush, small(UINT64_MAX - 1));
	ck_fails(op_store_append(store, &flush), "limits");
	ck_assert_uint_eq(read_damaged(NULL, OP_LEDGER_RECEIVED, 0), 0);
}
END_TEST

/* The session in testsuite/fuzz/seeds/session was written in format 1. */
START_TEST(the_first_version_of_the_format_still_reads)
{
	const char *source = getenv("OP_SOURCE");
	OP_AUTO_FREE char *path =
		op_text_format("%s/testsuite/fuzz/seeds/session", source ? source : ".");
	if (access(path, F_OK))
		unit_skip("the source tree is not here");
	OP_LOCAL(op_session) session = { 0 };
	read_cleanly(&session, path);
	ck_assert_uint_eq(check_accounts(&session), 6 * SAMPLES);
	ck_assert_uint_eq(session.spans.count, 6);
	ck_assert_str_eq(session.recordings.items[0].hostname, "board");
	ck_assert_uint_eq(session.images.count, 4);
	OP_VEC_EACH(image, &session.images) {
		const struct op_digest key = op_build_key(image);
		file_like(path,
			  op_member_listed(OP_MEMBER_SAMPLES, image->paths.items[0], &key, 2).name);
	}
	ck_assert(session.stacks.count && session.branches.count);
}
END_TEST

UNIT_TESTS(a_damaged_sample_file_costs_only_its_own_samples, damaged_stacks_cost_no_samples,
	   a_damaged_manifest_is_recovered_from_the_other_files, a_cut_or_damaged_journal_is_named,
	   a_torn_frame_is_no_gap_while_it_is_being_written,
	   a_writer_that_is_cut_off_leaves_one_gap, a_copy_of_a_live_session_has_no_gap,
	   a_newer_version_or_a_chunk_that_must_be_understood_is_refused,
	   an_unknown_kind_of_image_unit_or_sampling_is_of_a_newer_version,
	   optional_chunks_and_fields_are_read_past_and_never_rewritten,
	   the_trees_of_old_oprofile_are_refused_by_name,
	   stored_names_never_lead_out_of_the_directory,
	   links_and_fifos_in_a_session_are_not_followed,
	   a_flush_that_could_not_be_read_back_is_not_written,
	   the_first_version_of_the_format_still_reads)
