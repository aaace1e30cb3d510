/* Which labels are given up when there are too many, and what they spare. */
#include <stdio.h>

#include "libop/store/retention/fold.h"
#include "testsuite/unit/flushes.h"

#define KIB UINT64_C(1024)
#define ADDRESSES 500
#define MAIN 0x100000

enum {
	SERVER,
	OTHER_PROGRAM,
	LIBRARY,
	IMAGES
};

struct who {
	uint32_t application;
	uint32_t tid; /* 0 for none */
	const char *command, *thread, *cgroup, *mode;
};

static const struct who server = { SERVER, 0, "server", "main", "/server", OP_MODE_NAME_USER };

static void begin(struct op_session *flush)
{
	uint32_t id = 0;
	for (int i = 0; i < IMAGES; i++) {
		OP_LOCAL(op_image) image = { .kind = OP_IMAGE_FILE };
		MUST(op_strings_addf(&image.paths, "/bin/%d", i));
		MUST(op_session_add_image(flush, &image, &id));
	}
	MUST(op_session_add_recording(flush, &(struct op_recording){ .uuid = { { 1 } } }, &id));
	MUST(op_session_add_span(flush, &(struct op_span){ 0 }, &id));
	MUST(op_session_add_event(flush, &(struct op_event){ .name = "E" }, &id));
}

/* Adds a count, and its stack of two frames. */
static void hit(struct op_session *flush, struct who who, uint32_t image, uint64_t offset,
		uint64_t samples)
{
	const struct op_label labels[] = { { OP_LABEL_TID, who.tid, NULL },
					   { OP_LABEL_COMMAND, 0, who.command },
					   { OP_LABEL_THREAD, 0, who.thread },
					   { OP_LABEL_CGROUP, 0, who.cgroup },
					   { OP_LABEL_MODE, 0, who.mode } };
	struct op_context context = { .application = who.application };
	for (size_t i = !who.tid; i < OP_COUNT_OF(labels); i++)
		MUST(op_labels_add(&flush->labels, &context.labels, labels[i]));
	struct op_stack stack = { .key.end = OP_STACK_COMPLETE, .tally = { samples, samples } };
	MUST(op_session_add_context(flush, &context, &stack.key.context));
	MUST(op_session_add_frame(flush, &(struct op_frame_key){ MAIN, who.application, OP_NONE },
				  &stack.key.leaf));
	MUST(op_session_add_frame(flush, &(struct op_frame_key){ offset, image, stack.key.leaf },
				  &stack.key.leaf));
	MUST(op_session_add_stack(flush, &stack));
	MUST(op_session_add_count(
		flush, &(struct op_count){ { offset, image, stack.key.context }, stack.tally }));
	for (uint32_t item = OP_LEDGER_RECEIVED; item <= OP_LEDGER_STORED; item++)
		MUST(op_session_add_to_ledger(flush,
					      &(struct op_ledger_row){ { 0, 0, item }, samples }));
}

/* With no text, any value of the key will do. */
static uint64_t samples_with(const struct op_session *session, uint32_t key, const char *text)
{
	uint64_t samples = 0;
	OP_VEC_EACH(count, &session->counts) {
		struct op_label label;
		if (op_labels_find(&session->labels,
				   session->contexts.items[count->key.context].key.labels, key,
				   &label) &&
		    (!text || !strcmp(label.text, text)))
			samples += count->tally.samples;
	}
	return samples;
}

static void check_only_labels_went(const struct op_session *session, uint64_t samples)
{
	uint64_t counted = 0;
	uint64_t in_whole_stacks = 0;
	OP_VEC_EACH(count, &session->counts)
		counted += count->key.offset != OP_OFFSET_OTHER ? count->tally.samples : 0;
	OP_VEC_EACH(stack, &session->stacks)
		in_whole_stacks += op_stack_is_folded(stack) ? 0 : stack->tally.samples;
	ck_assert_uint_eq(counted, samples);
	ck_assert_uint_eq(in_whole_stacks, samples);
	ck_assert_uint_eq(op_session_ledger_total(session, OP_LEDGER_STORED), samples);
}

/* Replaces the session with what a checkpoint leaves of it. */
static void pass_through_disk(struct op_session *session, uint64_t budget)
{
	OP_SCOPED(op_store) store = NULL;
	ck_ok(op_store_discard(scratch("s")));
	ck_ok(op_store_open(scratch("s"), &(struct op_store_options){ budget, 256 * KIB }, &store));
	ck_ok(op_store_append(store, session));
	ck_ok(op_store_checkpoint(store));
	ck_assert_uint_le(op_store_disk_bytes(scratch("s")), budget * 2 / 5);
	op_session_release(session);
	read_cleanly(session, scratch("s"));
}

static void fold(struct op_session *session, bool on_disk, uint64_t budget)
{
	if (on_disk) {
		pass_through_disk(session, budget);
		return;
	}
	ck_ok(op_session_fold(session, budget));
	ck_assert_uint_le(op_session_bytes(session), budget);
}

/* Each name has far more samples than any of its addresses, or those of the other program. */
START_TEST(many_names_cost_no_program_its_addresses_or_stacks)
{
	for (int on_disk = 0; on_disk < 2; on_disk++) {
		OP_LOCAL(op_session) session = { 0 };
		begin(&session);
		for (unsigned i = 0; i < 100; i++) {
			char name[32];
			OP_SET_TEXT(name, "pool-7-thread-%u", i);
			struct who who = server;
			who.thread = name;
			for (uint64_t offset = 0; offset < ADDRESSES; offset++)
				hit(&session, who, LIBRARY, offset, 1);
		}
		struct who other = server;
		other.application = OTHER_PROGRAM;
		for (uint64_t offset = 0; offset < ADDRESSES; offset++) {
			hit(&session, server, LIBRARY, offset, 20);
			hit(&session, other, OTHER_PROGRAM, offset, 1);
		}
		fold(&session, on_disk, 256 * KIB);

		const uint64_t all = UINT64_C(121) * ADDRESSES;
		check_only_labels_went(&session, all);
		ck_assert_uint_eq(samples_with(&session, OP_LABEL_THREAD, "main"),
				  UINT64_C(21) * ADDRESSES);
		ck_assert_uint_eq(samples_with(&session, OP_LABEL_COMMAND, "server"), all);
		ck_assert_uint_eq(samples_with(&session, OP_LABEL_CGROUP, "/server"), all);
		const uint64_t lost = samples_with(&session, OP_LABEL_THREAD, OP_NAME_OTHER);
		ck_assert_uint_gt(lost, 0);
		ck_assert_uint_eq(op_session_ledger_total(&session, OP_LEDGER_FOLDED_NAMES), lost);
		ck_assert_uint_eq(op_session_ledger_total(&session, OP_LEDGER_FOLDED_THREADS), 0);
	}
}
END_TEST

START_TEST(ids_go_first_and_then_thread_names_and_commands_while_the_mode_stays)
{
	enum {
		TIDS = 8000,
		THREADS = 1000,
		COMMANDS = 100
	};
	OP_LOCAL(op_session) session = { 0 };
	begin(&session);
	for (uint32_t i = 0; i < TIDS; i++) {
		char command[32], thread[32];
		OP_SET_TEXT(command, "script-%u", i % COMMANDS);
		OP_SET_TEXT(thread, "thread-%u", i % THREADS);
		hit(&session,
		    (struct who){ SERVER, 1 + i, command, thread, "/", OP_MODE_NAME_USER }, SERVER,
		    4, 1);
	}
	unsigned stages = 0; /* bit n: there was a time when just n of the three had gone */
	while (stages < 8) {
		fold(&session, false, op_session_bytes(&session) - 1);
		const uint64_t tids = samples_with(&session, OP_LABEL_TID, NULL);
		const uint64_t threads =
			TIDS - samples_with(&session, OP_LABEL_THREAD, OP_NAME_OTHER);
		const uint64_t commands =
			TIDS - samples_with(&session, OP_LABEL_COMMAND, OP_NAME_OTHER);
		ck_assert(!tids || threads == TIDS);
		ck_assert(!threads || commands == TIDS);
		stages |= 1U << (!tids + !threads + !commands);
		ck_assert_uint_eq(op_session_ledger_total(&session, OP_LEDGER_FOLDED_THREADS),
				  TIDS - tids);
		ck_assert_uint_eq(op_session_ledger_total(&session, OP_LEDGER_FOLDED_NAMES),
				  TIDS - threads);
		ck_assert_uint_eq(samples_with(&session, OP_LABEL_MODE, OP_MODE_NAME_USER), TIDS);
		ck_assert_uint_eq(samples_with(&session, OP_LABEL_CGROUP, "/"), TIDS);
		check_only_labels_went(&session, TIDS);
	}
	ck_assert_uint_eq(stages & 14, 14);
}
END_TEST

/* The idle task has nearly all the samples, which must not make a kernel thread's name minor. */
START_TEST(a_few_names_outlast_the_addresses_of_a_program_that_fills_the_budget)
{
	const struct who idle = { SERVER, 0, "swapper", "swapper", "/", OP_MODE_NAME_IDLE };
	const struct who workers[] = { { SERVER, 0, "a", "a", "/", OP_MODE_NAME_KERNEL },
				       { SERVER, 0, "b", "b", "/", OP_MODE_NAME_SOFTIRQ } };
	for (int on_disk = 0; on_disk < 2; on_disk++) {
		OP_LOCAL(op_session) session = { 0 };
		begin(&session);
		hit(&session, idle, SERVER, 0, 10000000);
		for (uint64_t offset = 0; offset < 30000; offset++)
			hit(&session, workers[offset % 3 == 0], SERVER, offset, 1);
		hit(&session, workers[0], LIBRARY, 0, 1);
		fold(&session, on_disk, 128 * KIB);
		check_accounts(&session);
		ck_assert_uint_gt(op_session_ledger_total(&session, OP_LEDGER_FOLDED), 0);
		ck_assert_uint_eq(op_session_ledger_total(&session, OP_LEDGER_FOLDED_NAMES), 0);
		ck_assert_uint_eq(samples_with(&session, OP_LABEL_THREAD, "a"), 20001);
		ck_assert_uint_eq(samples_with(&session, OP_LABEL_COMMAND, "b"), 10000);
	}
}
END_TEST

START_TEST(no_name_goes_while_there_is_room)
{
	OP_LOCAL(op_session) session = { 0 };
	begin(&session);
	for (uint32_t i = 0; i < 5000; i++) {
		char name[32];
		OP_SET_TEXT(name, "name-%u", i);
		hit(&session, (struct who){ SERVER, 1 + i, name, name, name, OP_MODE_NAME_USER },
		    SERVER, 4, 1);
	}
	pass_through_disk(&session, 1024 * KIB);
	check_only_labels_went(&session, 5000);
	ck_assert_uint_eq(session.contexts.count, 5000);
	ck_assert_uint_eq(samples_with(&session, OP_LABEL_THREAD, OP_NAME_OTHER), 0);
	ck_assert_uint_eq(samples_with(&session, OP_LABEL_TID, NULL), 5000);
	ck_assert_uint_gt(op_store_disk_bytes(scratch("s")), 1024 * KIB / 5);
}
END_TEST

UNIT_TESTS(many_names_cost_no_program_its_addresses_or_stacks,
	   ids_go_first_and_then_thread_names_and_commands_while_the_mode_stays,
	   a_few_names_outlast_the_addresses_of_a_program_that_fills_the_budget,
	   no_name_goes_while_there_is_room)
