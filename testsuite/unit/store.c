/* Writing, reading, ageing, folding and merging sessions. */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>

#include "libop/base/clock.h"
#include "libop/model/merge.h"
#include "libop/store/retention/fold.h"
#include "testsuite/unit/disk_faults.h"
#include "testsuite/unit/flushes.h"

static const struct flush first = { 0 };

static struct op_store *open_store(const char *name, uint64_t budget)
{
	struct op_store *store = NULL;
	ck_ok(op_store_open(scratch(name), &(struct op_store_options){ .max_disk_bytes = budget },
			    &store));
	return store;
}

static struct op_import_result import_sessions(const char *into, const struct op_strings *paths,
					       size_t warning_count)
{
	OP_SCOPED(op_import) import = NULL;
	OP_LOCAL(op_strings) warnings = { 0 };
	struct op_import_result result;
	ck_ok(op_import_begin(scratch(into), &(struct op_store_options){ 0 }, &import));
	OP_VEC_EACH(path, paths)
		ck_ok(op_import_add_session(import, *path));
	ck_ok(op_import_commit(import, &result, &warnings));
	ck_assert_uint_eq(warnings.count, warning_count);
	return result;
}

static struct op_import_result import_one(const char *into, const char *from)
{
	OP_LOCAL(op_strings) paths = { 0 };
	ck_ok(op_strings_add(&paths, scratch(from)));
	return import_sessions(into, &paths, 0);
}

START_TEST(what_is_written_is_read_through_any_checkpoints_and_reopenings)
{
	OP_LOCAL(op_session) expected = { 0 };
	OP_SCOPED(op_store) store = open_store("s", 0);
	struct flush flush = { .seconds = 1700, .samples = 60 };
	unsigned seed = 7;
	for (int step = 0; step < 60; step++, flush.sequence++) {
		append_flushes(store, flush, flush.sequence + 1);
		make_flush(&expected, flush);
		if (rand_r(&seed) % 4 == 0)
			ck_ok(op_store_checkpoint(store));
		if (rand_r(&seed) % 8 == 0) {
			op_store_free(store);
			store = open_store("s", 0);
			flush.recording++;
		}
		ck_assert_uint_eq(fingerprint_on_disk(scratch("s")), fingerprint(&expected));
	}
}
END_TEST

START_TEST(a_file_too_large_for_one_fragment_loses_nothing)
{
	const struct flush wide = { .samples = 30000, .spread = 200000, .seconds = 25 };
	write_session(scratch("s"), wide, 5, true);
	ck_assert_uint_eq(fingerprint_on_disk(scratch("s")), fingerprint_of_flushes(wide, 5));
}
END_TEST

START_TEST(a_flush_syncs_once_and_a_checkpoint_rewrites_only_what_it_touched)
{
	write_session(scratch("s"), first, 2, true);
	OP_SCOPED(op_store) store = open_store("s", 0);
	const unsigned syncs = disk.syncs;
	OP_LOCAL(op_session) flush = { 0 };
	make_flush(&flush, (struct flush){ .sequence = 2, .samples = 1 });
	ck_ok(op_store_append(store, &flush));
	ck_assert_uint_eq(disk.syncs, syncs + 1);
	ck_assert_uint_eq(disk.unsynced_writes, 0);
	ck_ok(op_store_checkpoint(store));
	file_like(scratch("s"), "app-*.3.ops");
	file_like(scratch("s"), "vdso-*.ops");
	ck_assert_uint_eq(disk.hasty_steps, 0);

	struct stat status;
	ck_assert_int_eq(stat(file_like(scratch("s"), "libc.so.6-*.2.ops"), &status), 0);
	ck_assert_uint_eq(status.st_mode & 0137, 0);
	ck_assert_int_eq(stat(scratch("s"), &status), 0);
	ck_assert_uint_eq(status.st_mode & 0027, 0);
}
END_TEST

static bool is_late(const struct op_span *span, const struct op_recording *recording,
		    void *argument)
{
	(void)recording, (void)argument;
	return span->first_sequence >= 2;
}

START_TEST(a_reader_takes_only_the_spans_and_files_that_it_asks_for)
{
	write_session(scratch("s"), first, 4, true);
	write_session(scratch("s"), (struct flush){ .sequence = 4 }, 5, false);
	OP_LOCAL(op_session) late = { 0 };
	OP_LOCAL(op_strings) warnings = { 0 };
	struct op_read_options options = { .stacks = true, .branches = true, .take_span = is_late };
	ck_ok(op_session_read(&late, scratch("s"), &options, &warnings));
	ck_assert_uint_eq(fingerprint(&late),
			  fingerprint_of_flushes((struct flush){ .sequence = 2 }, 5));
	ck_assert_uint_eq(late.spans.count, 3);
	OP_VEC_EACH(context, &late.contexts)
		ck_assert_uint_eq(context->key.span, 0);

	OP_LOCAL(op_session) flat = { 0 };
	ck_assert_int_eq(unlink(file_like(scratch("s"), "stacks.*")), 0);
	ck_ok(op_session_read(&flat, scratch("s"), &(struct op_read_options){ 0 }, &warnings));
	ck_assert_uint_eq(check_accounts(&flat), UINT64_C(5) * FLUSH_SAMPLES);
	ck_assert_uint_eq(warnings.count + flat.stacks.count + flat.branches.count, 0);
}
END_TEST

START_TEST(spans_age_into_minutes_hours_and_days)
{
	const struct flush flush = { .seconds = 30, .samples = 1 };
	const uint64_t end = UINT64_C(4) * 24 * 120;
	OP_SCOPED(op_store) store = open_store("s", 0);
	for (uint64_t at = 0; at < end; at += end / 8) {
		OP_LOCAL(op_session) backlog = { 0 };
		make_flushes(&backlog, (struct flush){ 0, at, flush.seconds, 1, 0 }, at + end / 8);
		ck_ok(op_store_append(store, &backlog));
		ck_ok(op_store_checkpoint(store));
	}
	OP_LOCAL(op_session) session = { 0 };
	read_cleanly(&session, scratch("s"));
	ck_assert_uint_eq(check_accounts(&session), end);
	uint64_t next_ns = 0;
	OP_VEC_EACH(span, &session.spans) {
		const uint64_t age = end * flush.seconds - span->end_boot_ns / OP_SECOND_NS;
		const uint64_t width = (span->end_boot_ns - span->start_boot_ns) / OP_SECOND_NS;
		ck_assert_uint_eq(span->start_boot_ns, next_ns);
		ck_assert_uint_ge(width, 60);
		ck_assert_uint_le(width, age < 7200 ? 60 : age < 172800 ? 3600 : 86400);
		next_ns = span->end_boot_ns;
	}
	ck_assert_uint_le(session.spans.count, 121 + 48 + 2);
}
END_TEST

/* Three hours by boot time, in which the clock is set, set back a year, and set far ahead. */
START_TEST(jumps_of_the_clock_age_nothing_and_misdate_nothing)
{
	const int64_t year_ns = INT64_C(365) * 86400 * (int64_t)OP_SECOND_NS;
	const int64_t offsets_ns[] = { 0, 56 * year_ns, 55 * year_ns, 130 * year_ns };
	const uint64_t each = 45;
	const uint64_t end = each * OP_COUNT_OF(offsets_ns);
	OP_SCOPED(op_store) store = open_store("s", 0);
	for (uint64_t at = 0; at < end; at++) {
		OP_LOCAL(op_session) flush = { 0 };
		make_flush(&flush, (struct flush){ .sequence = at, .samples = 1 });
		flush.spans.items[0].wall_offset_ns = offsets_ns[at / each];
		flush.spans.items[0].wall_clock_set = at >= each;
		ck_ok(op_store_append(store, &flush));
		if (at % 20 == 19)
			ck_ok(op_store_checkpoint(store));
	}
	OP_LOCAL(op_session) session = { 0 };
	read_cleanly(&session, scratch("s"));
	ck_assert_uint_eq(check_accounts(&session), end);
	OP_VEC_EACH(span, &session.spans) {
		ck_assert_int_eq(span->wall_offset_ns, offsets_ns[span->first_sequence / each]);
		ck_assert_int_eq(span->wall_clock_set, span->first_sequence >= each);
		if (span->last_sequence >= end - 120)
			ck_assert_uint_eq(span->first_sequence, span->last_sequence);
	}
	ck_assert_uint_le(session.spans.count, 120 + 2);
}
END_TEST

static uint64_t total_taken(const struct op_session *session)
{
	uint64_t total = 0;
	OP_VEC_EACH(row, &session->branches)
		total += row->taken;
	return total;
}

static uint64_t total_period(const struct op_session *session)
{
	uint64_t total = 0;
	OP_VEC_EACH(row, &session->counts)
		total += row->tally.period;
	return total;
}

START_TEST(folding_in_memory_keeps_totals_and_the_hottest_addresses)
{
	OP_LOCAL(op_session) session = { 0 };
	make_flushes(&session, (struct flush){ .samples = 2000, .spread = 5000 }, 5);
	const uint64_t taken = total_taken(&session);
	const uint64_t period = total_period(&session);
	ck_ok(op_session_fold(&session, 100000));
	ck_assert_uint_le(op_session_bytes(&session), 100000);
	ck_assert_uint_eq(session.spans.count, 1);
	ck_assert_uint_eq(check_accounts(&session), 10000);
	ck_assert_uint_le(op_session_ledger_total(&session, OP_LEDGER_FOLDED), 6700);
	ck_assert_uint_gt(session.stacks.count, 0);

	ck_ok(op_session_fold(&session, 1));
	ck_assert_uint_eq(check_accounts(&session), 10000);
	ck_assert_uint_eq(session.images.count, 1);
	ck_assert_str_eq(session.images.items[0].paths.items[0], OP_NAME_OTHER);
	ck_assert_uint_eq(total_taken(&session), taken);
	ck_assert_uint_eq(total_period(&session), period);
}
END_TEST

START_TEST(a_budget_folds_the_old_and_keeps_totals_and_needed_symbols)
{
	const uint64_t budget = 200000;
	OP_SCOPED(op_store) store = open_store("s", budget);
	OP_LOCAL(op_session) expected = { 0 };
	for (struct flush flush = { .seconds = 7200, .spread = 3000 }; flush.sequence < 100;
	     flush.sequence++) {
		append_flushes(store, flush, flush.sequence + 1);
		make_flush(&expected, flush);
		if (op_store_wants_checkpoint(store))
			ck_ok(op_store_checkpoint(store));
		ck_assert_uint_le(op_store_disk_bytes(scratch("s")), budget * 6 / 10);
	}
	OP_LOCAL(op_session) session = { 0 };
	read_cleanly(&session, scratch("s"));
	ck_assert_uint_eq(check_accounts(&session), UINT64_C(100) * FLUSH_SAMPLES);
	ck_assert_uint_gt(op_session_ledger_total(&session, OP_LEDGER_FOLDED), 0);
	ck_assert_uint_eq(total_taken(&session), total_taken(&expected));
	ck_assert_uint_eq(total_period(&session), total_period(&expected));
	OP_VEC_EACH(frame, &session.frames) {
		const struct op_image *image = &session.images.items[frame->key.image];
		if (image->kind == OP_IMAGE_KERNEL && frame->key.offset != OP_OFFSET_OTHER &&
		    !op_image_symbol_at(image, frame->key.offset))
			ck_abort_msg("a frame has lost its symbol");
	}
}
END_TEST

START_TEST(many_recordings_merge_and_still_count_once_beside_an_older_copy)
{
	for (unsigned recording = 0; recording < 60; recording++) {
		OP_SCOPED(op_store) store = open_store("s", 200000);
		append_flushes(store, (struct flush){ .recording = recording, .samples = 5 }, 2);
		ck_ok(op_store_checkpoint(store));
		if (recording == 4 || recording == 30)
			ck_ok(op_store_copy(scratch("s"),
					    scratch(recording == 4 ? "early" : "later")));
	}
	OP_LOCAL(op_session) session = { 0 };
	read_cleanly(&session, scratch("s"));
	ck_assert_uint_le(session.recordings.count, 11);
	ck_assert_uint_eq(check_accounts(&session), 600);

	ck_assert_uint_eq(import_one("host", "early").samples_after, 50);
	ck_assert_uint_eq(import_one("host", "later").samples_after, 310);
	ck_assert_uint_eq(import_one("host", "s").samples_after, 600);
	ck_assert_uint_eq(import_one("host", "later").spans_added, 0);
	ck_assert_uint_eq(fingerprint_on_disk(scratch("host")), fingerprint(&session));
}
END_TEST

START_TEST(copies_that_aged_differently_count_once_in_any_order)
{
	const struct flush flush = { .seconds = 1000, .samples = 10 };
	const char *const names[] = { "a", "b", "c" };
	const uint64_t ends[] = { 14, 150, 300 };
	for (size_t i = 0; i < 3; i++)
		write_session(scratch(names[i]), flush, ends[i], i != 1);
	const uint64_t expected = fingerprint_of_flushes(flush, 300);

	const char *const orders[] = { "abc", "acb", "bac", "bca", "cab", "cba" };
	for (size_t i = 0; i < OP_COUNT_OF(orders); i++) {
		OP_LOCAL(op_strings) paths = { 0 };
		OP_LOCAL(op_strings) warnings = { 0 };
		OP_LOCAL(op_session) session = { 0 };
		for (const char *name = orders[i]; *name; name++) {
			import_one(orders[i], names[*name - 'a']);
			ck_ok(op_strings_add(&paths, scratch(names[*name - 'a'])));
		}
		ck_assert_uint_eq(fingerprint_on_disk(scratch(orders[i])), expected);
		ck_ok(op_session_read_all(&session, &paths, &everything, &warnings));
		ck_assert_uint_eq(fingerprint(&session), expected);
		read_cleanly(&session, scratch("a"));
		ck_assert_uint_eq(fingerprint(&session), expected);
		ck_assert_uint_eq(warnings.count, 0);
	}
}
END_TEST

/* Three boards flush, checkpoint and reboot at random, and are imported at random moments into two
 * hosts, which import each other. Each host then holds just the flushes that could have reached it.
 */
START_TEST(any_history_of_flushes_and_imports_counts_each_flush_once)
{
	static const char *const names[] = { "board0", "board1", "board2", "host0", "host1" };
	enum {
		BOARDS = 3,
		BOOTS = 4
	};
	uint64_t ends[OP_COUNT_OF(names)][BOARDS * BOOTS] = { 0 }; /* by session and recording */
	unsigned boots[BOARDS] = { 0 };
	struct flush flush = { .seconds = 5000, .samples = 12 };
	unsigned seed = 11;
	for (unsigned step = 0; step < 60; step++) {
		const unsigned board = step < BOARDS ? step : (unsigned)rand_r(&seed) % BOARDS;
		boots[board] += boots[board] + 1 < BOOTS && rand_r(&seed) % 6 == 0;
		flush.recording = board * BOOTS + boots[board];
		flush.sequence = ends[board][flush.recording];
		ends[board][flush.recording] += 1 + (unsigned)rand_r(&seed) % 5;
		write_session(scratch(names[board]), flush, ends[board][flush.recording], false);

		const unsigned host = BOARDS + (unsigned)rand_r(&seed) % 2;
		const unsigned other_host = host == BOARDS ? BOARDS + 1 : BOARDS;
		const bool other_exists = !access(scratch(names[other_host]), F_OK);
		const unsigned from = other_exists && rand_r(&seed) % 3 == 0 ? other_host : board;
		import_one(names[host], names[from]);
		if (rand_r(&seed) % 3 == 0)
			write_session(scratch(names[board]), flush, flush.sequence, true);

		OP_LOCAL(op_session) expected = { 0 };
		for (flush.recording = 0; flush.recording < BOARDS * BOOTS; flush.recording++) {
			uint64_t *end = &ends[host][flush.recording];
			*end = OP_MAX(*end, ends[from][flush.recording]);
			flush.sequence = 0;
			make_flushes(&expected, flush, *end);
		}
		ck_assert_msg(fingerprint_on_disk(scratch(names[host])) == fingerprint(&expected),
			      "wrong at step %u", step);
	}
}
END_TEST

START_TEST(spans_that_overlap_in_part_are_not_added_and_the_loss_is_told)
{
	write_session(scratch("a"), (struct flush){ .seconds = 1 }, 3, true);
	write_session(scratch("b"), (struct flush){ .seconds = 1, .sequence = 2 }, 4, true);
	OP_LOCAL(op_strings) paths = { 0 };
	ck_ok(op_strings_add(&paths, scratch("b")));
	ck_assert_uint_eq(import_sessions("a", &paths, 1).samples_after,
			  UINT64_C(3) * FLUSH_SAMPLES);
}
END_TEST

START_TEST(hundreds_of_boards_merge_in_one_import)
{
	OP_LOCAL(op_strings) paths = { 0 };
	OP_LOCAL(op_session) expected = { 0 };
	for (unsigned board = 0; board < 200; board++) {
		const struct flush flush = { .recording = board, .samples = 8 };
		ck_ok(op_strings_addf(&paths, "%s%u", scratch("board"), board));
		write_session(paths.items[board], flush, 2, board % 8 == 0);
		make_flushes(&expected, flush, 2);
	}
	ck_assert_uint_eq(import_sessions("host", &paths, 0).spans_added, 400);
	ck_assert_uint_eq(import_sessions("host", &paths, 0).spans_added, 0);
	ck_assert_uint_eq(fingerprint_on_disk(scratch("host")), fingerprint(&expected));
}
END_TEST

START_TEST(an_import_that_is_not_committed_leaves_no_trace)
{
	write_session(scratch("old"), first, 1, false);
	OP_LOCAL(op_session) flush = { 0 };
	make_flush(&flush, (struct flush){ .recording = 1 });
	const uint64_t bytes = op_store_disk_bytes(scratch("old"));
	for (int i = 0; i < 2; i++) {
		OP_SCOPED(op_import) import = NULL;
		ck_ok(op_import_begin(scratch(i ? "old" : "new"), &(struct op_store_options){ 0 },
				      &import));
		ck_ok(op_import_add_flush(import, &flush));
		ck_fails(op_import_add_session(import, scratch("absent")), "absent");
	}
	ck_assert_int_ne(access(scratch("new"), F_OK), 0);
	ck_assert_uint_eq(op_store_disk_bytes(scratch("old")), bytes);
	ck_assert_uint_eq(fingerprint_on_disk(scratch("old")), fingerprint_of_flushes(first, 1));
}
END_TEST

START_TEST(a_session_moved_or_emptied_under_its_writer_starts_afresh)
{
	OP_SCOPED(op_store) store = open_store("s", 0);
	append_flushes(store, first, 1);
	ck_assert_int_eq(rename(scratch("s"), scratch("moved")), 0);
	append_flushes(store, (struct flush){ .sequence = 1 }, 2);
	ck_assert_uint_eq(fingerprint_on_disk(scratch("moved")), fingerprint_of_flushes(first, 1));
	ck_assert_uint_eq(fingerprint_on_disk(scratch("s")),
			  fingerprint_of_flushes((struct flush){ .sequence = 1 }, 2));

	ck_assert_int_eq(unlink(scratch("s/manifest")) | unlink(scratch("s/journal.1")), 0);
	append_flushes(store, (struct flush){ .sequence = 2 }, 3);
	ck_assert_uint_eq(fingerprint_on_disk(scratch("s")),
			  fingerprint_of_flushes((struct flush){ .sequence = 2 }, 3));
}
END_TEST

START_TEST(saving_and_discarding_respect_writers_names_and_other_files)
{
	OP_SCOPED(op_store) store = open_store("s", 0);
	struct op_store *second = NULL;
	ck_fails(op_store_open(scratch("s"), &(struct op_store_options){ 0 }, &second),
		 "another program");
	ck_fails(op_store_discard(scratch("s")), "another program");
	op_store_free(OP_MOVE(store));
	ck_fails(op_store_save_as(scratch("s"), scratch("saved")), "no samples");

	write_session(scratch("s"), first, 2, false);
	ck_ok(op_store_save_as(scratch("s"), scratch("saved")));
	file_like(scratch("saved"), "libc.so.6-*.ops");
	write_session(scratch("s"), first, 1, true);
	ck_fails(op_store_save_as(scratch("s"), scratch("saved")), "already exists");
	ck_fails(op_store_copy(scratch("s"), scratch("saved")), "already exists");
	ck_assert_uint_eq(fingerprint_on_disk(scratch("saved")), fingerprint_of_flushes(first, 2));

	close(creat(scratch("s/notes.txt"), 0600));
	ck_ok(op_store_discard(scratch("s")));
	ck_ok(op_store_discard(scratch("never")));
	ck_assert_int_eq(access(scratch("s/notes.txt"), F_OK), 0);
	ck_assert_uint_eq(op_store_disk_bytes(scratch("s")), 0);
}
END_TEST

UNIT_TESTS(what_is_written_is_read_through_any_checkpoints_and_reopenings,
	   a_file_too_large_for_one_fragment_loses_nothing,
	   a_flush_syncs_once_and_a_checkpoint_rewrites_only_what_it_touched,
	   a_reader_takes_only_the_spans_and_files_that_it_asks_for,
	   spans_age_into_minutes_hours_and_days,
	   jumps_of_the_clock_age_nothing_and_misdate_nothing,
	   folding_in_memory_keeps_totals_and_the_hottest_addresses,
	   a_budget_folds_the_old_and_keeps_totals_and_needed_symbols,
	   many_recordings_merge_and_still_count_once_beside_an_older_copy,
	   copies_that_aged_differently_count_once_in_any_order,
	   any_history_of_flushes_and_imports_counts_each_flush_once,
	   spans_that_overlap_in_part_are_not_added_and_the_loss_is_told,
	   hundreds_of_boards_merge_in_one_import, an_import_that_is_not_committed_leaves_no_trace,
	   a_session_moved_or_emptied_under_its_writer_starts_afresh,
	   saving_and_discarding_respect_writers_names_and_other_files)
