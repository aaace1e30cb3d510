/* Failures, crashes and races while a session is written. */
#include <errno.h>
#include <sys/wait.h>

#include "testsuite/unit/disk_faults.h"
#include "testsuite/unit/flushes.h"

static const struct op_store_options no_limit = { 0 };

static struct flush small(uint64_t sequence)
{
	return (struct flush){
		.sequence = sequence, .seconds = 20, .samples = 20, .timeline = true
	};
}

/* Set where a crash may have torn the last frame; then also whether it has. */
static bool may_be_torn, was_torn;

/* A torn frame is named until a writer has been there, and is one gap for good. */
static size_t take_out_gap(struct op_session *session, const struct op_strings *warnings)
{
	const bool named = warnings->count && strstr(warnings->items[0], "ends inside a flush");
	was_torn |= named;
	ck_assert_uint_eq(op_session_ledger_total(session, OP_LEDGER_GAPS),
			  was_torn && session->spans.count);
	OP_VEC_EACH(row, &session->ledger)
		if (row->key.item == OP_LEDGER_GAPS)
			row->value = 0;
	return named;
}

/* How many flushes the session holds, which must be the first so many, each once. */
static uint64_t flushes_in(const char *path)
{
	OP_LOCAL(op_session) session = { 0 };
	OP_LOCAL(op_strings) warnings = { 0 };
	struct op_error *err = op_session_read(&session, path, &everything, &warnings);
	if (err && err->errnum == ENOENT)
		op_error_free(OP_MOVE(err));
	ck_ok(err);
	const size_t expected = may_be_torn ? take_out_gap(&session, &warnings) : 0;
	ck_assert_msg(warnings.count == expected, "warning: %s",
		      warnings.count ? warnings.items[0] : "");
	const uint64_t count = check_accounts(&session) / small(0).samples;
	ck_assert_uint_eq(fingerprint(&session), fingerprint_of_flushes(small(0), count));
	return count;
}

static struct op_error *append(struct op_store *store, uint64_t first, uint64_t end)
{
	OP_LOCAL(op_session) flush = { 0 };
	make_flushes(&flush, small(first), end);
	return op_store_append(store, &flush);
}

/* The whole life of a session. Whatever fails is left, as a recorder would leave it, for later. */
static void live(const char *path, struct op_store **store, uint64_t *acknowledged, int report_fd)
{
	for (uint64_t end = 1; end <= 4; end++) {
		if (!*store)
			op_error_free(op_store_open(path, &no_limit, store));
		if (!*store)
			continue;
		OP_SCOPED(op_error) err = append(*store, *acknowledged, end);
		*acknowledged = err ? *acknowledged : end;
		if (report_fd >= 0 && pwrite(report_fd, acknowledged, sizeof *acknowledged, 0) < 0)
			abort();
		if (end % 2 == 0)
			op_error_free(op_store_checkpoint(*store));
	}
}

static void fail_everywhere(enum disk_fault fault, int errnum)
{
	OP_AUTO_FREE char *path = strdup(scratch("s"));
	unsigned call = 1;
	for (bool came = true; came; call++) {
		OP_SCOPED(op_store) store = NULL;
		uint64_t acknowledged = 0;
		disk_fault_at(call, fault, errnum);
		live(path, &store, &acknowledged, -1);
		came = disk_mend();
		ck_assert_uint_ge(flushes_in(path), acknowledged);

		if (!store)
			ck_ok(op_store_open(path, &no_limit, &store));
		ck_ok(append(store, acknowledged, 5));
		ck_assert_uint_eq(flushes_in(path), 5);
		ck_ok(op_store_checkpoint(store));
		ck_assert_uint_eq(flushes_in(path), 5);
		op_store_free(OP_MOVE(store));
		ck_ok(op_store_discard(path));
		ck_assert_int_ne(access(path, F_OK), 0);
	}
	ck_assert_uint_gt(call, 40);
}

START_TEST(one_failure_at_any_call_loses_nothing_and_counts_nothing_twice)
{
	fail_everywhere(DISK_FAILS_ONCE, EIO);
}
END_TEST

START_TEST(a_disk_that_fills_at_any_call_is_caught_up_with)
{
	fail_everywhere(DISK_FAILS_FOR_GOOD, ENOSPC);
}
END_TEST

START_TEST(a_disk_that_turns_read_only_at_any_call_is_caught_up_with)
{
	fail_everywhere(DISK_FAILS_FOR_GOOD, EROFS);
}
END_TEST

START_TEST(a_frame_that_could_not_be_taken_back_counts_once_beside_its_retry)
{
	OP_SCOPED(op_store) store = NULL;
	ck_ok(op_store_open(scratch("s"), &no_limit, &store));
	disk_fault_at(2, DISK_FAILS_FOR_GOOD, EIO);
	ck_fails(append(store, 0, 1), "journal.1");
	disk_mend();
	op_store_free(OP_MOVE(store));
	ck_assert_uint_eq(flushes_in(scratch("s")), 1);

	OP_LOCAL(op_session) backlog = { 0 };
	make_flushes(&backlog, small(0), 2);
	ck_ok(op_store_open(scratch("s"), &no_limit, &store));
	ck_ok(op_store_append(store, &backlog));
	ck_assert_uint_eq(flushes_in(scratch("s")), 2);
	ck_ok(op_store_checkpoint(store));
	ck_assert_uint_eq(flushes_in(scratch("s")), 2);
}
END_TEST

/* True in a child that will crash at that call. The parent waits, and learns whether it did. */
static bool in_doomed_child(unsigned call, bool *crashed)
{
	const pid_t child = fork();
	if (!child) {
		disk_fault_at(call, DISK_CRASHES, 0);
		return true;
	}
	int status = 0;
	ck_assert_int_eq(waitpid(child, &status, 0), child);
	ck_assert(WIFEXITED(status));
	*crashed = WEXITSTATUS(status) == DISK_CRASH_STATUS;
	ck_assert(*crashed || !WEXITSTATUS(status));
	return false;
}

START_TEST(a_crash_at_any_call_leaves_all_that_was_acknowledged)
{
	OP_AUTO_FREE char *path = strdup(scratch("s"));
	OP_AUTO_FREE char *name = strdup(scratch("XXXXXX"));
	OP_AUTO_CLOSE int report_fd = mkstemp(name);
	unsigned call = 1;
	for (bool crashed = true; crashed; call++) {
		uint64_t acknowledged = 0;
		ck_assert_int_gt(pwrite(report_fd, &acknowledged, sizeof acknowledged, 0), 0);
		if (in_doomed_child(call, &crashed)) {
			live(path, &(struct op_store *){ NULL }, &acknowledged, report_fd);
			_exit(0);
		}
		ck_assert_int_gt(pread(report_fd, &acknowledged, sizeof acknowledged, 0), 0);
		may_be_torn = true;
		was_torn = false;
		const uint64_t held = flushes_in(path);
		ck_assert_uint_ge(held, acknowledged);

		/* Even without its manifest, a half-made checkpoint counts nothing twice. */
		if (held && call % 2) {
			OP_LOCAL(op_session) session = { 0 };
			ck_assert_int_eq(truncate(scratch("s/manifest"), 9), 0);
			ck_ok(op_session_read(&session, path, &everything, NULL));
			ck_assert_uint_eq(check_accounts(&session), held * small(0).samples);
			ck_assert_uint_eq(session.timeline.entries.count, held * small(0).samples);
		} else {
			write_session(path, small(held), 5, false);
			ck_assert_uint_eq(flushes_in(path), 5);
		}
		ck_ok(op_store_discard(path));
	}
	ck_assert_uint_gt(call, 40);
}
END_TEST

/* A session so large that its checkpoints are quick ones. */
static void write_large(const char *path, uint64_t end)
{
	OP_LOCAL(op_session) flush = { 0 };
	OP_LOCAL(op_image) image = { .kind = OP_IMAGE_VDSO };
	OP_SCOPED(op_store) store = NULL;
	ck_ok(op_strings_add(&image.paths, "[large]"));
	memset(op_buffer_extend(&image.contents, 1 << 20), 1, 1 << 20);
	make_flush(&flush, small(0));
	ck_ok(op_session_add_image(&flush, &image, &(uint32_t){ 0 }));
	ck_ok(op_store_open(path, &no_limit, &store));
	ck_ok(op_store_append(store, &flush));
	for (uint64_t sequence = 1; sequence < end; sequence++) {
		ck_ok(op_store_checkpoint(store));
		append_flushes(store, small(sequence), sequence + 1);
	}
}

/* The second checkpoint is a quick one, and the eighteenth a full one that takes in those before.
 */
START_TEST(a_crash_in_a_large_sessions_checkpoint_counts_nothing_twice_even_with_no_manifest)
{
	OP_AUTO_FREE char *original = strdup(scratch("original"));
	OP_AUTO_FREE char *path = strdup(scratch("s"));
	for (uint64_t end = 2; end <= 18; end += 16) {
		write_large(original, end);
		const uint64_t expected = fingerprint_on_disk(original);
		bool crashed = true;
		for (unsigned call = 1; crashed; call++) {
			ck_ok(op_store_discard(path));
			ck_ok(op_store_copy(original, path));
			if (in_doomed_child(call, &crashed)) {
				write_session(path, small(0), 0, true);
				_exit(0);
			}
			ck_assert_uint_eq(fingerprint_on_disk(path), expected);
			OP_LOCAL(op_session) session = { 0 };
			ck_assert_int_eq(truncate(scratch("s/manifest"), 9), 0);
			ck_ok(op_session_read(&session, path, &everything, NULL));
			ck_assert_uint_eq(check_accounts(&session), end * small(0).samples);
			ck_assert_uint_eq(session.timeline.entries.count, end * small(0).samples);
		}
		ck_assert_int_eq(!access(scratch("s/recent.3"), F_OK), end == 2);
		ck_ok(op_store_discard(original));
	}
}
END_TEST

START_TEST(a_missing_recent_file_costs_just_its_own_samples_for_good)
{
	OP_AUTO_FREE char *path = strdup(scratch("s"));
	write_large(path, 18);
	ck_assert_int_eq(unlink(scratch("s/recent.5")), 0);
	for (size_t repaired = 0; repaired < 2; repaired++) {
		OP_LOCAL(op_session) session = { 0 };
		OP_LOCAL(op_strings) warnings = { 0 };
		ck_ok(op_session_read(&session, path, &everything, &warnings));
		ck_assert_uint_eq(warnings.count, !repaired);
		ck_assert_uint_eq(check_accounts(&session), 17 * small(0).samples);
		ck_assert_uint_eq(op_session_ledger_total(&session, OP_LEDGER_LOST_DAMAGE),
				  small(0).samples);
		write_session(path, small(0), 0, true);
	}
}
END_TEST

static struct op_error *import_and_discard(const char *path, const char *from)
{
	OP_SCOPED(op_import) import = NULL;
	OP_LOCAL(op_session) flush = { 0 };
	OP_LOCAL(op_strings) warnings = { 0 };
	make_flush(&flush, small(3));
	OP_TRY(op_import_begin(path, &no_limit, &import));
	OP_TRY(op_import_add_session(import, from));
	OP_TRY(op_import_add_flush(import, &flush));
	OP_TRY(op_import_commit(import, &(struct op_import_result){ 0 }, &warnings));
	op_import_free(OP_MOVE(import));
	return op_store_discard(path);
}

START_TEST(imports_and_discards_happen_whole_or_not_at_all)
{
	OP_AUTO_FREE char *path = strdup(scratch("s"));
	OP_AUTO_FREE char *from = strdup(scratch("from"));
	write_session(from, small(0), 3, true);
	unsigned seen[5] = { 0 };
	bool crashed = true;
	for (unsigned call = 1; crashed; call++) {
		write_session(path, small(0), 1, true);
		if (in_doomed_child(call, &crashed))
			_exit(import_and_discard(path, from) != NULL);
		seen[flushes_in(path)]++;
		ck_ok(op_store_discard(path));
	}
	ck_assert(seen[0] && seen[1] && !seen[2] && !seen[3] && seen[4]);
}
END_TEST

static void keep_changing(const char *path, const char *saved)
{
	for (int round = 0; round < 12; round++) {
		for (uint64_t sequence = 0; sequence < 8; sequence++) {
			write_session(path, small(sequence), sequence + 1, sequence % 2);
			usleep(1000);
		}
		ck_ok(round % 2 ? op_store_save_as(path, saved) : op_store_discard(path));
		ck_ok(op_store_discard(saved));
	}
}

START_TEST(readers_and_copiers_beside_a_writer_see_whole_sessions)
{
	OP_AUTO_FREE char *path = strdup(scratch("s"));
	OP_AUTO_FREE char *copy = strdup(scratch("copy"));
	const pid_t writer = fork();
	if (!writer) {
		keep_changing(path, scratch("saved"));
		_exit(0);
	}
	int status = 0;
	while (!waitpid(writer, &status, WNOHANG)) {
		flushes_in(path);
		struct op_error *err = op_store_copy(path, copy);
		if (err && err->errnum == ENOENT)
			op_error_free(OP_MOVE(err));
		ck_ok(err);
		flushes_in(copy);
		ck_ok(op_store_discard(copy));
	}
	ck_assert_int_eq(status, 0);
}
END_TEST

/* Runs between a reader's look at the manifest and its opening of the files. */
static bool checkpoint_meanwhile(const struct op_span *span, const struct op_recording *recording,
				 void *done)
{
	(void)span, (void)recording;
	if (!*(bool *)done)
		write_session(scratch("s"), small(2), 3, true);
	*(bool *)done = true;
	return true;
}

START_TEST(a_reader_overtaken_by_a_checkpoint_starts_again)
{
	write_session(scratch("s"), small(0), 2, true);
	struct op_read_options options = everything;
	options.take_span = checkpoint_meanwhile;
	options.argument = &(bool){ false };
	OP_LOCAL(op_session) session = { 0 };
	OP_LOCAL(op_strings) warnings = { 0 };
	ck_ok(op_session_read(&session, scratch("s"), &options, &warnings));
	ck_assert_uint_eq(warnings.count, 0);
	ck_assert_uint_eq(fingerprint(&session), fingerprint_of_flushes(small(0), 3));
}
END_TEST

UNIT_TESTS(one_failure_at_any_call_loses_nothing_and_counts_nothing_twice,
	   a_disk_that_fills_at_any_call_is_caught_up_with,
	   a_disk_that_turns_read_only_at_any_call_is_caught_up_with,
	   a_frame_that_could_not_be_taken_back_counts_once_beside_its_retry,
	   a_crash_at_any_call_leaves_all_that_was_acknowledged,
	   a_crash_in_a_large_sessions_checkpoint_counts_nothing_twice_even_with_no_manifest,
	   a_missing_recent_file_costs_just_its_own_samples_for_good,
	   imports_and_discards_happen_whole_or_not_at_all,
	   readers_and_copiers_beside_a_writer_see_whole_sessions,
	   a_reader_overtaken_by_a_checkpoint_starts_again)
