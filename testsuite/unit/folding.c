/* Who gets a file, and who pays when the budget is full. */
#include <glob.h>
#include <stdio.h>
#include <sys/stat.h>

#include "libop/base/clock.h"
#include "libop/store/retention/fold.h"
#include "testsuite/unit/flushes.h"

#define KIB UINT64_C(1024)
#define PERIOD 1000
#define MAIN 0x10

static void begin_minute(struct op_session *flush, uint64_t minute)
{
	uint32_t id = 0;
	op_session_release(flush);
	MUST(op_session_add_recording(flush, &(struct op_recording){ .uuid.bytes = { 1 } }, &id));
	const struct op_span span = { .first_sequence = minute,
				      .last_sequence = minute,
				      .start_boot_ns = minute * 60 * OP_SECOND_NS,
				      .end_boot_ns = (minute + 1) * 60 * OP_SECOND_NS };
	MUST(op_session_add_span(flush, &span, &id));
	const struct op_event event = { .name = "CYCLES", .frequency_hz = 99 };
	MUST(op_session_add_event(flush, &event, &id));
}

static uint32_t add_image(struct op_session *flush, enum op_image_kind kind, const char *name,
			  unsigned number)
{
	OP_LOCAL(op_image) image = { .kind = kind };
	MUST(op_strings_addf(&image.paths, number ? "/bin/%s%u" : "/bin/%s", name, number));
	const struct op_digest id =
		op_digest_of(image.paths.items[0], strlen(image.paths.items[0]));
	op_identity_set_build_id(&image.identity, id.bytes, sizeof id);
	if (kind == OP_IMAGE_ANON)
		MUST(op_image_add_symbol(&image, 0, 64, "generated"));
	uint32_t position = 0;
	MUST(op_session_add_image(flush, &image, &position));
	return position;
}

static uint32_t add_count(struct op_session *flush, uint32_t program, uint32_t image,
			  uint64_t offset, struct op_tally tally)
{
	struct op_count count = { { offset, image, 0 }, tally };
	const struct op_context context = { 0, 0, program, OP_NO_LABELS };
	MUST(op_session_add_context(flush, &context, &count.key.context));
	MUST(op_session_add_count(flush, &count));
	for (uint32_t item = OP_LEDGER_RECEIVED; item <= OP_LEDGER_STORED; item++)
		MUST(op_session_add_to_ledger(
			flush, &(struct op_ledger_row){ { 0, 0, item }, tally.samples }));
	return count.key.context;
}

static const struct op_tally one = { 1, PERIOD };

/* Each of its addresses has one sample, as rare as a row can be. */
static void run_flat(struct op_session *flush, const char *name, unsigned addresses)
{
	const uint32_t program = add_image(flush, OP_IMAGE_FILE, name, 0);
	for (uint64_t i = 0; i < addresses; i++)
		add_count(flush, program, program, 4 * i, one);
}

static void run_tiny_programs(struct op_session *flush, unsigned first, unsigned count)
{
	const uint32_t library = add_image(flush, OP_IMAGE_FILE, "libc", 0);
	for (unsigned i = first + 1; i <= first + count; i++) {
		const uint32_t program = add_image(flush, OP_IMAGE_FILE, "tiny", i);
		add_count(flush, program, program, 0, (struct op_tally){ 3, UINT64_C(3) * PERIOD });
		add_count(flush, program, library, i % 50, one);
	}
}

static void run_generated_code(struct op_session *flush, unsigned first, unsigned count)
{
	const uint32_t program = add_image(flush, OP_IMAGE_FILE, "grep", 0);
	for (unsigned i = first + 1; i <= first + count; i++)
		add_count(flush, program, add_image(flush, OP_IMAGE_ANON, "anon", i), 8, one);
}

/* Each stack starts at MAIN, and then goes its own way. */
static void run_recursion(struct op_session *flush, unsigned first, unsigned count)
{
	const uint32_t program = add_image(flush, OP_IMAGE_FILE, "recursion", 0);
	for (unsigned seed = first; count; count--) {
		struct op_frame_key frame = { MAIN, program, OP_NONE };
		for (int depth = 0; depth < 12; depth++) {
			MUST(op_session_add_frame(flush, &frame, &frame.parent));
			frame.offset = 0x100 + (unsigned)rand_r(&seed) % 4;
		}
		struct op_stack stack = { .key.end = OP_STACK_COMPLETE, .tally = one };
		stack.key.context = add_count(flush, program, program, frame.offset, one);
		MUST(op_session_add_frame(flush, &frame, &stack.key.leaf));
		MUST(op_session_add_stack(flush, &stack));
	}
}

static struct op_store *open_store(uint64_t budget)
{
	struct op_store *store = NULL;
	ck_ok(op_store_open(scratch("s"), &(struct op_store_options){ .max_disk_bytes = budget },
			    &store));
	return store;
}

static void store_flush(struct op_store *store, const struct op_session *flush)
{
	ck_ok(op_store_append(store, flush));
	ck_ok(op_store_checkpoint(store));
}

/* Gives the number of files that match, and the blocks that they hold. */
static size_t files_like(const char *pattern, uint64_t *bytes)
{
	glob_t found;
	if (glob(scratch(pattern), 0, NULL, &found))
		return 0;
	struct stat status;
	for (size_t i = 0; bytes && i < found.gl_pathc; i++)
		*bytes += stat(found.gl_pathv[i], &status) ? 0 : (uint64_t)status.st_blocks * 512;
	const size_t count = found.gl_pathc;
	globfree(&found);
	return count;
}

static bool is_named(const struct op_session *session, uint32_t image, const char *path)
{
	return !strcmp(session->images.items[image].paths.items[0], path);
}

/* Of the rows of one program that still have an address. */
static uint64_t rows_of(const struct op_session *session, const char *path)
{
	uint64_t rows = 0;
	OP_VEC_EACH(count, &session->counts)
		rows += is_named(session, count->key.image, path) &&
			count->key.offset != OP_OFFSET_OTHER;
	return rows;
}

START_TEST(thousands_of_small_images_share_a_file_and_nothing_is_folded)
{
	OP_SCOPED(op_store) store = open_store(32 * KIB * KIB);
	OP_LOCAL(op_session) flush = { 0 };
	for (unsigned minute = 0; minute < 3; minute++) {
		begin_minute(&flush, minute);
		run_flat(&flush, "quiet", 500);
		run_tiny_programs(&flush, minute * 2000, 2000);
		run_generated_code(&flush, minute * 2000, 2000);
		store_flush(store, &flush);
	}
	OP_LOCAL(op_session) session = { 0 };
	read_cleanly(&session, scratch("s"));
	ck_assert_uint_eq(check_accounts(&session), UINT64_C(3) * (500 + 2000 * 4 + 2000));
	ck_assert_uint_eq(op_session_ledger_total(&session, OP_LEDGER_FOLDED), 0);
	ck_assert_uint_eq(session.images.count, 3 + 2 * 6000);
	ck_assert_uint_le(files_like("s/*", NULL), 260);
	ck_assert_uint_eq(files_like("s/quiet-*.ops", NULL) + files_like("s/libc-*.ops", NULL), 2);
	size_t named = 0;
	OP_VEC_EACH(image, &session.images)
		named += image->symbols.count;
	ck_assert_uint_eq(named, 6000);
}
END_TEST

START_TEST(a_binary_leaves_the_shared_file_once_it_matters)
{
	OP_SCOPED(op_store) store = open_store(0);
	OP_LOCAL(op_session) flush = { 0 };
	for (unsigned minute = 0; minute < 120; minute += 20) {
		ck_assert_uint_eq(files_like("s/late-*.ops", NULL), minute == 100);
		begin_minute(&flush, minute);
		for (unsigned i = 1; !minute && i <= 200; i++) {
			const uint32_t busy = add_image(&flush, OP_IMAGE_FILE, "busy", i);
			add_count(&flush, busy, busy, 0, (struct op_tally){ 1000, 1000 });
		}
		run_flat(&flush, "late", 20);
		store_flush(store, &flush);
	}
	ck_assert_uint_eq(files_like("s/busy*.ops", NULL), 200);
	ck_assert_uint_eq(files_like("s/shared.*", NULL), 0);
	OP_LOCAL(op_session) session = { 0 };
	read_cleanly(&session, scratch("s"));
	ck_assert_uint_eq(check_accounts(&session), 200120);
}
END_TEST

static void run_wide(struct op_session *flush, unsigned first, unsigned count)
{
	(void)first;
	run_flat(flush, "wide", 20 * count);
}

START_TEST(whoever_fills_the_budget_pays_and_others_keep_their_detail_and_minutes)
{
	void (*const noises[])(struct op_session *, unsigned,
			       unsigned) = { run_tiny_programs, run_generated_code, run_recursion,
					     run_wide };
	const uint64_t budget = 1024 * KIB;
	const unsigned minutes = 20;
	for (size_t noise = 0; noise < OP_COUNT_OF(noises); noise++) {
		ck_ok(op_store_discard(scratch("s")));
		OP_SCOPED(op_store) store = open_store(budget);
		OP_LOCAL(op_session) flush = { 0 };
		for (unsigned minute = 0; minute < minutes; minute++) {
			begin_minute(&flush, minute);
			run_flat(&flush, "quiet", 500);
			noises[noise](&flush, minute * 1000, 1000);
			store_flush(store, &flush);
		}
		OP_LOCAL(op_session) session = { 0 };
		read_cleanly(&session, scratch("s"));
		check_accounts(&session);
		ck_assert_uint_eq(session.spans.count, minutes);
		ck_assert_msg(rows_of(&session, "/bin/quiet") == UINT64_C(500) * minutes,
			      "noise %zu has cost the quiet program its detail", noise);
		bool folded = op_session_ledger_total(&session, OP_LEDGER_FOLDED);
		OP_VEC_EACH(stack, &session.stacks)
			folded |= stack->key.reach;
		ck_assert_msg(folded, "noise %zu is not enough to fill the budget", noise);

		uint64_t bytes = 0;
		files_like("s/*", &bytes);
		ck_assert_uint_le(bytes, budget / 2);
		ck_assert_msg(bytes >= budget / 5, "noise %zu was folded though there was room",
			      noise);
	}
}
END_TEST

START_TEST(stacks_are_folded_from_the_leaf_and_callers_keep_their_totals)
{
	OP_LOCAL(op_session) session = { 0 };
	begin_minute(&session, 0);
	run_recursion(&session, 1, 20000);
	uint64_t before[4] = { 0 };
	for (uint64_t limit = UINT64_MAX; limit > 20 * KIB;
	     limit = op_session_bytes(&session) / 3) {
		ck_ok(op_session_fold(&session, limit));
		ck_assert_uint_eq(check_accounts(&session), 20000);
		uint64_t calls[4] = { 0 }; /* by the call that main's callee makes */
		OP_VEC_EACH(stack, &session.stacks) {
			const struct op_frame_key *second = NULL;
			const struct op_frame_key *frame =
				&session.frames.items[stack->key.leaf].key;
			for (; frame->parent != OP_NONE;
			     frame = &session.frames.items[frame->parent].key)
				second = frame;
			if (frame->offset != MAIN || !second || second->offset - 0x100 >= 4)
				ck_abort_msg("a stack has lost its outer end");
			calls[second->offset - 0x100] += stack->tally.samples;
		}
		if (limit == UINT64_MAX)
			memcpy(before, calls, sizeof calls);
		ck_assert_mem_eq(calls, before, sizeof calls);
	}
	ck_assert_uint_lt(session.stacks.count, 1000);
	ck_assert_uint_eq(op_session_ledger_total(&session, OP_LEDGER_FOLDED), 0);
}
END_TEST

START_TEST(rows_are_rare_by_their_weight_and_not_by_their_samples)
{
	OP_LOCAL(op_session) session = { 0 };
	begin_minute(&session, 0);
	const uint32_t program = add_image(&session, OP_IMAGE_FILE, "program", 0);
	for (uint64_t offset = 0; offset < 5000; offset++)
		add_count(&session, program, program, offset,
			  offset % 100 ? (struct op_tally){ 8, 8 }
				       : (struct op_tally){ 1, 100000 });
	ck_ok(op_session_fold(&session, 20 * KIB));
	uint64_t heavy = 0;
	OP_VEC_EACH(count, &session.counts)
		heavy += count->tally.period == 100000;
	ck_assert_uint_eq(heavy, 50);
	ck_assert_uint_gt(op_session_ledger_total(&session, OP_LEDGER_FOLDED), 0);
}
END_TEST

START_TEST(busy_programs_keep_their_names_among_many_that_fill_a_small_budget)
{
	OP_SCOPED(op_store) store = open_store(128 * KIB);
	OP_LOCAL(op_session) flush = { 0 };
	begin_minute(&flush, 0);
	const uint32_t busy = add_image(&flush, OP_IMAGE_FILE, "busy", 0);
	for (unsigned i = 1; i <= 20; i++)
		add_count(&flush, busy, add_image(&flush, OP_IMAGE_FILE, "library", i), 0,
			  (struct op_tally){ 1000, UINT64_C(1000) * PERIOD });
	for (unsigned i = 1; i <= 30; i++) {
		const uint32_t flat = add_image(&flush, OP_IMAGE_FILE, "flat", i);
		for (uint64_t offset = 0; offset < 2000; offset++)
			add_count(&flush, flat, flat, offset, one);
	}
	store_flush(store, &flush);
	OP_LOCAL(op_session) session = { 0 };
	read_cleanly(&session, scratch("s"));
	ck_assert_uint_gt(op_session_ledger_total(&session, OP_LEDGER_FOLDED), 0);
	unsigned whole = 0;
	OP_VEC_EACH(count, &session.counts)
		whole += count->tally.samples == 1000 && count->key.offset == 0;
	ck_assert_uint_eq(whole, 20);
}
END_TEST

START_TEST(a_shared_file_is_recovered_without_its_manifest)
{
	OP_SCOPED(op_store) store = open_store(0);
	OP_LOCAL(op_session) session = { 0 };
	begin_minute(&session, 0);
	run_generated_code(&session, 0, 10);
	run_flat(&session, "quiet", 5);
	store_flush(store, &session);
	op_store_free(OP_MOVE(store));
	op_session_release(&session);
	ck_assert_uint_eq(files_like("s/shared.*", NULL), 1);
	ck_assert_int_eq(unlink(scratch("s/manifest")), 0);
	ck_ok(op_session_read(&session, scratch("s"), &everything, NULL));
	ck_assert_uint_eq(check_accounts(&session), 15);
}
END_TEST

UNIT_TESTS(thousands_of_small_images_share_a_file_and_nothing_is_folded,
	   a_binary_leaves_the_shared_file_once_it_matters,
	   whoever_fills_the_budget_pays_and_others_keep_their_detail_and_minutes,
	   stacks_are_folded_from_the_leaf_and_callers_keep_their_totals,
	   rows_are_rare_by_their_weight_and_not_by_their_samples,
	   busy_programs_keep_their_names_among_many_that_fill_a_small_budget,
	   a_shared_file_is_recovered_without_its_manifest)
