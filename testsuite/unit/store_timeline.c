/* The timeline on disk: how it is stored, read, merged and thinned. */
#include <glob.h>

#include "libop/base/clock.h"
#include "libop/model/wait_kind.h"
#include "libop/store/retention/fold.h"
#include "testsuite/unit/flushes.h"

#define SECOND OP_SECOND_NS
#define MS OP_MILLISECOND_NS

static const struct flush timed = { .timeline = true };

static size_t files_like(const char *pattern)
{
	glob_t found = { 0 };
	const size_t count = glob(scratch(pattern), 0, NULL, &found) ? 0 : found.gl_pathc;
	globfree(&found);
	return count;
}

static uint64_t timed_samples(const struct op_session *session)
{
	uint64_t samples = 0;
	OP_VEC_EACH(entry, &session->timeline.entries)
		samples += entry->tally.samples;
	return samples;
}

/* Three minutes in a file, and three in the journal. */
static void write_usual(const char *path)
{
	write_session(path, timed, 3, true);
	write_session(path, (struct flush){ .sequence = 3, .timeline = true }, 6, false);
}

START_TEST(every_row_survives_packing_the_journal_and_a_checkpoint)
{
	OP_LOCAL(op_session) flush = { 0 };
	OP_LOCAL(op_session) unpacked = { 0 };
	OP_LOCAL(op_buffer) packed = { 0 };
	make_flushes(&flush, timed, 6);
	ck_ok(op_flush_pack(&flush, &packed));
	ck_ok(op_flush_unpack(&packed, &unpacked));
	ck_assert_uint_eq(fingerprint(&unpacked), fingerprint(&flush));
	write_usual(scratch("s"));
	ck_assert_uint_eq(fingerprint_on_disk(scratch("s")), fingerprint(&flush));

	flush.timeline.entries.items->step = 1 << 20;
	ck_fails(op_flush_pack(&flush, &packed), "a step of the timeline");
}
END_TEST

/* It has every form of row, as write_session() stored them when the timeline was new. */
START_TEST(the_golden_rows_read_as_they_were_written)
{
	const char *source = getenv("OP_SOURCE");
	OP_AUTO_FREE char *path =
		op_text_format("%s/testsuite/golden/2.0.0-timeline/rows", source ? source : ".");
	if (access(path, F_OK))
		unit_skip("the source tree is not here");
	ck_assert_uint_eq(
		fingerprint_on_disk(path),
		fingerprint_of_flushes((struct flush){ .samples = 40, .timeline = true }, 3));
}
END_TEST

static bool is_second_minute(const struct op_span *span, const struct op_recording *recording,
			     uint64_t start_ns, uint64_t end_ns, void *argument)
{
	(void)span, (void)recording, (void)argument;
	return start_ns < 100 * SECOND && end_ns > 80 * SECOND;
}

static bool refuse(const struct op_span *span, const struct op_recording *recording, void *argument)
{
	(void)span, (void)recording, (void)argument;
	return false;
}

START_TEST(a_reader_takes_the_outline_the_totals_or_a_range_whatever_spans_it_takes)
{
	write_usual(scratch("s"));
	OP_LOCAL(op_session) outline = { 0 };
	struct op_read_options options = { .ledger_only = true, .timeline = OP_TIMELINE_OUTLINE };
	ck_ok(op_session_read(&outline, scratch("s"), &options, NULL));
	ck_assert(outline.timeline.marks.count == 6 && outline.timeline.intervals.count == 6);
	ck_assert(!outline.contexts.count && !outline.timeline.waits.count);

	OP_LOCAL(op_session) totals = { 0 };
	options.timeline = OP_TIMELINE_TOTALS;
	ck_ok(op_session_read(&totals, scratch("s"), &options, NULL));
	ck_assert_uint_eq(timed_samples(&totals), UINT64_C(6) * FLUSH_SAMPLES);
	ck_assert_uint_eq(totals.frames.count, 0);

	OP_LOCAL(op_session) range = { 0 };
	options = everything;
	options.take_span = refuse;
	options.take_time = is_second_minute;
	ck_ok(op_session_read(&range, scratch("s"), &options, NULL));
	ck_assert(!range.counts.count && !range.ledger.count && range.timeline.waits.count);
	ck_assert_uint_eq(timed_samples(&range), FLUSH_SAMPLES);
	ck_assert_uint_eq(range.spans.items[range.timeline.intervals.items->span].first_sequence,
			  1);
	OP_VEC_EACH(wait, &range.timeline.waits)
		ck_assert(is_second_minute(NULL, NULL, wait->start_ns, wait->end_ns, NULL));
}
END_TEST

START_TEST(a_large_file_is_written_once_and_small_ones_do_not_pile_up)
{
	write_session(scratch("s"), (struct flush){ .samples = 12000, .timeline = true }, 1, true);
	for (uint64_t sequence = 1; sequence < 8; sequence++)
		write_session(scratch("s"),
			      (struct flush){ .sequence = sequence, .timeline = true },
			      sequence + 1, true);
	ck_assert_uint_eq(files_like("s/timeline-*.2"), 1);
	ck_assert_uint_eq(files_like("s/timeline-*"), 2);
}
END_TEST

START_TEST(copies_count_once_when_read_together_and_when_imported)
{
	write_session(scratch("old"), timed, 4, true);
	write_usual(scratch("new"));
	OP_LOCAL(op_strings) paths = { 0 };
	OP_LOCAL(op_strings) warnings = { 0 };
	OP_LOCAL(op_session) both = { 0 };
	ck_ok(op_strings_add(&paths, scratch("old")));
	ck_ok(op_strings_add(&paths, scratch("new")));
	ck_ok(op_session_read_all(&both, &paths, &everything, NULL));
	ck_assert_uint_eq(fingerprint(&both), fingerprint_of_flushes(timed, 6));

	OP_SCOPED(op_import) import = NULL;
	ck_ok(op_import_begin(scratch("old"), NULL, &import));
	ck_ok(op_import_add_session(import, scratch("new")));
	ck_ok(op_import_commit(import, &(struct op_import_result){ 0 }, &warnings));
	ck_assert_uint_eq(fingerprint_on_disk(scratch("old")), fingerprint(&both));
}
END_TEST

START_TEST(a_damaged_file_of_the_timeline_costs_no_counts)
{
	write_usual(scratch("s"));
	ck_assert_int_eq(truncate(file_like(scratch("s"), "timeline-*"), 100), 0);
	for (size_t repaired = 0; repaired < 2; repaired++) {
		OP_LOCAL(op_session) session = { 0 };
		OP_LOCAL(op_strings) warnings = { 0 };
		ck_ok(op_session_read(&session, scratch("s"), &everything, &warnings));
		ck_assert_uint_eq(warnings.count, !repaired);
		ck_assert_uint_eq(check_accounts(&session), UINT64_C(6) * FLUSH_SAMPLES);
		ck_assert_uint_eq(timed_samples(&session), UINT64_C(3) * FLUSH_SAMPLES);
		write_session(scratch("s"), timed, 0, true);
	}
}
END_TEST

START_TEST(merged_recordings_keep_their_marks_by_the_wall_clock)
{
	OP_SCOPED(op_store) store = NULL;
	ck_ok(op_store_open(scratch("s"), &(struct op_store_options){ 1 << 20, 0 }, &store));
	for (unsigned recording = 0; recording < 30; recording++)
		append_flushes(store, (struct flush){ recording, .samples = 20, .timeline = true },
			       1);
	ck_ok(op_store_checkpoint(store));
	OP_LOCAL(op_session) session = { 0 };
	read_cleanly(&session, scratch("s"));
	ck_assert_uint_lt(session.recordings.count, 30);
	ck_assert_uint_eq(session.timeline.intervals.count, session.recordings.count - 1);
	uint64_t hours = 0;
	OP_VEC_EACH(mark, &session.timeline.marks) {
		const uint64_t wall_ns =
			mark->time_ns + (uint64_t)session.spans.items[mark->span].wall_offset_ns;
		ck_assert_uint_eq(wall_ns % (3600 * SECOND), 9);
		hours |= UINT64_C(1) << (wall_ns / (3600 * SECOND) - UINT64_C(20000) * 24);
	}
	ck_assert_uint_eq(hours, (UINT64_C(1) << 30) - 1);
}
END_TEST

START_TEST(a_fold_in_memory_thins_the_timeline_and_keeps_its_totals)
{
	OP_LOCAL(op_session) session = { 0 };
	make_flushes(&session, (struct flush){ .samples = 2000, .spread = 3000, .timeline = true },
		     4);
	op_vec_release(&session.timeline.waits);
	ck_ok(op_session_fold(&session, 200000));
	ck_assert_uint_le(op_session_bytes(&session), 200000);
	OP_LOCAL(op_buffer) packed = { 0 };
	OP_LOCAL(op_session) unpacked = { 0 };
	ck_ok(op_flush_pack(&session, &packed));
	ck_ok(op_flush_unpack(&packed, &unpacked));
	ck_assert_uint_eq(timed_samples(&unpacked), check_accounts(&unpacked));
	ck_assert_uint_eq(unpacked.timeline.marks.count, 4);
}
END_TEST

/* A board as a daemon sees it, ten minutes to a flush. Each second has a steady load and two sleeps
 * of an event loop. Its first hour also has a spike, a stall with its cause, and a mark. */

#define FLUSH_SECONDS UINT64_C(600)
#define STEADY_SAMPLES 100
#define SPIKE_SECOND 1000
#define STALL_SECOND 2000
#define MARK_SECOND 3005 /* it saves some of the flush before */
#define SLEEP_NS (400 * MS)
#define STALL_NS (300 * MS)

enum place {
	STEADY = 0x1000,
	SPIKE = 0x2000,
	MARKED = 0x3000,
	POLL,
	LOCK,
	DISK
};

struct board {
	struct op_session flush;
	uint32_t running, waiting; /* contexts */
	uint32_t kernel;
};

static struct op_party party_at(struct board *board, uint32_t thread, uint32_t context,
				uint64_t offset)
{
	struct op_party party = { { 1, thread }, context, 0 };
	MUST(op_session_add_frame(&board->flush,
				  &(struct op_frame_key){ offset, board->kernel, OP_NONE },
				  &party.leaf));
	return party;
}

static void add_entry(struct board *board, uint64_t second, uint64_t offset, uint64_t samples)
{
	struct op_timeline *timeline = &board->flush.timeline;
	const struct op_party party = party_at(board, 1, board->running, offset);
	const uint32_t interval = (uint32_t)timeline->intervals.count - 1;
	MUST(op_vec_push(
		&timeline->entries,
		(struct op_timed){
			interval, op_step_at(&timeline->intervals.items[interval], second * SECOND),
			party.context, party.leaf, party.thread, .kept = (uint32_t)samples / 50,
			.tally = { samples, samples * MS } }));
}

static void run(struct board *board, uint64_t second, uint64_t offset, uint64_t samples)
{
	add_entry(board, second, offset, samples);
	const struct op_count count = { { offset, board->kernel, board->running },
					{ samples, samples * MS } };
	MUST(op_session_add_count(&board->flush, &count));
	for (uint32_t item = OP_LEDGER_RECEIVED; item <= OP_LEDGER_STORED; item++)
		MUST(op_session_add_to_ledger(&board->flush,
					      &(struct op_ledger_row){ { 0, 0, item }, samples }));
}

static void wait_at(struct board *board, uint32_t thread, enum place place, uint64_t start_ns,
		    uint64_t ns)
{
	const struct op_party waiter = party_at(board, thread, board->waiting, place);
	const struct op_wait wait = { waiter,
				      party_at(board, thread + 1, board->waiting, STEADY),
				      { { OP_NONE, OP_NONE }, OP_NONE, OP_NONE },
				      .start_ns = start_ns,
				      .end_ns = start_ns + ns };
	MUST(op_vec_push(&board->flush.timeline.waits, wait));
}

static void begin_flush(struct board *board, uint64_t sequence)
{
	struct op_session *flush = &board->flush;
	struct op_span span = { 0, sequence, sequence, sequence * FLUSH_SECONDS * SECOND,
				(sequence + 1) * FLUSH_SECONDS * SECOND };
	uint32_t id = 0;
	MUST(op_session_add_recording(flush, &(struct op_recording){ .cpu_count = 2 }, &id));
	MUST(op_session_add_span(flush, &span, &id));
	OP_LOCAL(op_image) kernel = { .kind = OP_IMAGE_KERNEL };
	MUST(op_strings_add(&kernel.paths, OP_NAME_KALLSYMS));
	MUST(op_image_add_symbol(&kernel, MARKED, 1, "only_on_the_timeline"));
	MUST(op_session_add_image(flush, &kernel, &board->kernel));
	const struct op_event events[] = {
		{ "TIMER", .count = MS, .sampling = OP_SAMPLING_TIMER,
		  .unit = OP_UNIT_NANOSECONDS },
		op_wait_event(10 * MS),
	};
	for (size_t i = 0; i < OP_COUNT_OF(events); i++) {
		struct op_context context = { .application = OP_NONE };
		MUST(op_session_add_event(flush, &events[i], &context.event));
		MUST(op_session_add_context(flush, &context,
					    i ? &board->waiting : &board->running));
	}
	MUST(op_vec_push(&flush->timeline.intervals,
			 (struct op_interval){ 0, OP_THINNING_SOME, OP_INTEREST_ORDINARY,
					       span.start_boot_ns, span.end_boot_ns, SECOND }));
}

static void add_mark(struct board *board)
{
	struct op_timeline *timeline = &board->flush.timeline;
	char text[] = "slow";
	MUST(op_timeline_add_mark(timeline, (struct op_mark){ 0, MARK_SECOND * SECOND, text }));
	MUST(op_vec_push(&timeline->intervals,
			 (struct op_interval){ 0, OP_THINNING_NONE, OP_INTEREST_MARKED,
					       (MARK_SECOND - 30) * SECOND, MARK_SECOND * SECOND,
					       MS }));
	for (uint64_t second = MARK_SECOND - 30; second < MARK_SECOND; second++)
		add_entry(board, second, MARKED, STEADY_SAMPLES);
}

static void append_board(struct op_store *store, uint64_t sequence)
{
	struct board board = { 0 };
	begin_flush(&board, sequence);
	for (uint64_t second = sequence * FLUSH_SECONDS; second < (sequence + 1) * FLUSH_SECONDS;
	     second++) {
		run(&board, second, STEADY + second % 7, STEADY_SAMPLES);
		if (second == SPIKE_SECOND || second == SPIKE_SECOND + 1)
			run(&board, second, SPIKE, 900);
		wait_at(&board, 10, POLL, second * SECOND, SLEEP_NS);
		wait_at(&board, 10, POLL, second * SECOND + 500 * MS, SLEEP_NS);
		wait_at(&board, 21, DISK, second * SECOND,
			STALL_NS); /* routine, but once a cause */
		if (second == STALL_SECOND)
			wait_at(&board, 20, LOCK, second * SECOND, STALL_NS);
	}
	if (sequence == MARK_SECOND / FLUSH_SECONDS)
		add_mark(&board);
	MUST(op_store_append(store, &board.flush));
	op_session_release(&board.flush);
}

START_TEST(the_stacks_of_sleeping_threads_do_not_push_a_stall_out_of_memory)
{
	struct board board = { 0 };
	begin_flush(&board, 0);
	run(&board, 0, STEADY, STEADY_SAMPLES);
	wait_at(&board, 20, LOCK, SECOND, STALL_NS);
	for (uint32_t thread = 100; thread < 600; thread++) {
		wait_at(&board, thread, POLL, 0, FLUSH_SECONDS * SECOND);
		struct op_wait *wait =
			&board.flush.timeline.waits.items[board.flush.timeline.waits.count - 1];
		wait->flags = OP_WAIT_UNENDED;
		for (int depth = 0; depth < 30; depth++)
			MUST(op_session_add_frame(
				&board.flush,
				&(struct op_frame_key){ thread, board.kernel, wait->waiter.leaf },
				&wait->waiter.leaf));
	}
	OP_LOCAL(op_session) session = board.flush;
	ck_ok(op_session_fold(&session, 200000));
	ck_assert_uint_le(op_session_bytes(&session), 200000);
	ck_assert_uint_eq(timed_samples(&session), STEADY_SAMPLES);
	ck_assert_uint_eq(session.timeline.waits.count, 501);
	ck_assert_uint_ne(session.timeline.waits.items->waiter.leaf, OP_NONE);
}
END_TEST

static void live(uint64_t budget, uint64_t flushes, struct op_session *out)
{
	OP_SCOPED(op_store) store = NULL;
	ck_ok(op_store_open(scratch("s"), &(struct op_store_options){ budget, 1 << 19 }, &store));
	for (uint64_t sequence = 0; sequence < flushes; sequence++) {
		append_board(store, sequence);
		if (op_store_wants_checkpoint(store) ||
		    sequence == MARK_SECOND / FLUSH_SECONDS - 1 || sequence == flushes - 1) {
			const uint64_t before = op_store_disk_bytes(scratch("s"));
			ck_ok(op_store_checkpoint(store));
			ck_assert_uint_le(before + op_store_disk_bytes(scratch("s")), budget);
		}
	}
	read_cleanly(out, scratch("s"));
	ck_assert_uint_eq(op_session_ledger_total(out, OP_LEDGER_FOLDED), 0);
	ck_assert_uint_eq(out->timeline.marks.count, 1);
}

static bool is_at(const struct op_session *session, uint32_t leaf, enum place place)
{
	return leaf != OP_NONE && session->frames.items[leaf].key.offset == place;
}

static uint64_t samples_at(const struct op_session *session, enum place place)
{
	uint64_t samples = 0;
	OP_VEC_EACH(entry, &session->timeline.entries)
		samples += is_at(session, entry->leaf, place) ? entry->tally.samples : 0;
	return samples;
}

static uint64_t step_at(const struct op_session *session, uint64_t second)
{
	OP_VEC_EACH(interval, &session->timeline.intervals)
		if (interval->start_ns <= second * SECOND && second * SECOND < interval->end_ns)
			return interval->step_ns;
	return 0;
}

START_TEST(ordinary_seconds_and_routine_waits_go_first_and_totals_stay_exact)
{
	const uint64_t flushes = 60;
	const uint64_t seconds = flushes * FLUSH_SECONDS;
	OP_LOCAL(op_session) session = { 0 };
	live(256 << 10, flushes, &session);
	ck_assert_uint_eq(timed_samples(&session), check_accounts(&session));
	ck_assert_uint_ge(step_at(&session, 100), 60 * SECOND);
	ck_assert_uint_eq(step_at(&session, seconds - 1), SECOND);
	ck_assert_uint_eq(step_at(&session, SPIKE_SECOND), SECOND);
	ck_assert_uint_eq(step_at(&session, STALL_SECOND), SECOND);
	ck_assert_uint_eq(samples_at(&session, SPIKE), 1800);
	ck_assert_uint_eq(samples_at(&session, MARKED), UINT64_C(30) * STEADY_SAMPLES);

	uint64_t waits = 0;
	uint64_t waited_ns = 0;
	unsigned story = 0;
	OP_VEC_EACH(wait, &session.timeline.waits) {
		waits += op_wait_count(wait);
		waited_ns += op_wait_ns(wait);
		story += wait->start_ns == STALL_SECOND * SECOND &&
			 wait->waker.context != OP_NONE &&
			 (is_at(&session, wait->waiter.leaf, LOCK) ||
			  is_at(&session, wait->waiter.leaf, DISK));
	}
	ck_assert_uint_eq(story, 2);
	ck_assert_uint_eq(waits, 3 * seconds + 1);
	ck_assert_uint_eq(waited_ns, seconds * (2 * SLEEP_NS + STALL_NS) + STALL_NS);
	ck_assert_uint_lt(session.timeline.waits.count, waits / 10);
}
END_TEST

START_TEST(nothing_is_thinned_while_there_is_room)
{
	OP_LOCAL(op_session) session = { 0 };
	live(32 << 20, 6, &session);
	ck_assert_uint_eq(session.timeline.waits.count, 6 * FLUSH_SECONDS * 3 + 1);
	ck_assert_uint_eq(step_at(&session, 100), SECOND);
	ck_assert_uint_eq(step_at(&session, MARK_SECOND - 10), MS);
}
END_TEST

START_TEST(the_timeline_has_its_own_symbols)
{
	OP_LOCAL(op_session) session = { 0 };
	live(160 << 10, 8, &session);
	ck_assert_int_eq(unlink(file_like(scratch("s"), "kallsyms-*")), 0);
	op_session_release(&session);
	ck_ok(op_session_read(&session, scratch("s"), &everything, NULL));
	ck_assert_str_eq(op_image_symbol_at(session.images.items, MARKED)->name,
			 "only_on_the_timeline");
}
END_TEST

UNIT_TESTS(every_row_survives_packing_the_journal_and_a_checkpoint,
	   the_golden_rows_read_as_they_were_written,
	   a_reader_takes_the_outline_the_totals_or_a_range_whatever_spans_it_takes,
	   a_large_file_is_written_once_and_small_ones_do_not_pile_up,
	   copies_count_once_when_read_together_and_when_imported,
	   a_damaged_file_of_the_timeline_costs_no_counts,
	   merged_recordings_keep_their_marks_by_the_wall_clock,
	   a_fold_in_memory_thins_the_timeline_and_keeps_its_totals,
	   the_stacks_of_sleeping_threads_do_not_push_a_stall_out_of_memory,
	   ordinary_seconds_and_routine_waits_go_first_and_totals_stay_exact,
	   nothing_is_thinned_while_there_is_room, the_timeline_has_its_own_symbols)
