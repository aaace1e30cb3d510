/* The engine, fed made-up records, with a made-up machine as its host. */
#include "libop/base/clock.h"
#include "libop/engine/source.h"
#include "libop/names/save.h"
#include "testsuite/unit/unit.h"

/* The link wraps these, to count what the engine allocates. */
static size_t allocations;
/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
void *__real_malloc(size_t size);
void *__real_calloc(size_t count, size_t size);
void *__real_realloc(void *old, size_t size);
void *__wrap_malloc(size_t size)
{
	allocations++;
	return __real_malloc(size);
}
void *__wrap_calloc(size_t count, size_t size)
{
	allocations++;
	return __real_calloc(count, size);
}
void *__wrap_realloc(void *old, size_t size)
{
	allocations++;
	return __real_realloc(old, size);
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

#define KERNEL UINT64_C(0xffff000000000000)

static struct op_engine *engine;
static struct op_session session;
static uint64_t now_ns;

static struct {
	bool slow; /* leaves questions unanswered */
	struct op_mapped_file *unanswered;
	uint32_t unreachable_pid;
	uint64_t valid_from_ns;
	unsigned questions;
	const char *running; /* the program of any process that is read */
} host;

/* A file's build-id is its inode. */
static struct op_error *answer(struct op_mapped_file *code)
{
	struct op_image image = { 0 };
	op_identity_set_build_id(&image.identity, (const uint8_t *)&code->file.inode, 8);
	return op_engine_identified(code, &image, host.valid_from_ns);
}

static struct op_error *identify(void *self, struct op_mapped_file *code, struct op_mapped_at where)
{
	host.questions++;
	if (where.pid == host.unreachable_pid)
		return op_engine_identified(code, NULL, 0);
	if (!host.slow)
		return answer(code);
	host.unanswered = op_mapped_file_hold(code);
	return NULL;
}

static struct op_record mapping(uint32_t pid, uint64_t start, uint64_t length, const char *path)
{
	return (struct op_record){
		.kind = OP_RECORD_MAPPING,
		.pid = pid,
		.tid = pid,
		.mapping = { start, length, 0, { .inode = op_checksum_of(path, 2) }, path },
	};
}

static struct op_error *read_process(void *self, uint32_t pid, op_record_fn *emit, void *argument)
{
	if (!host.running)
		return NULL;
	const struct op_record thread = { .kind = OP_RECORD_FORK, .pid = pid, .tid = pid };
	const struct op_record program = mapping(pid, 0x1000, 0x1000, host.running);
	OP_TRY(emit(argument, &thread));
	return emit(argument, &program);
}

static void begin(struct op_engine_config config)
{
	config.host.identify = identify;
	config.host.read_process = read_process;
	ck_ok(op_engine_new(&config, &engine));
	ck_ok(op_engine_add_event(engine, &(struct op_event){ .name = "TIMER" }, NULL));
	OP_SCOPED(op_mapped_file) kernel = op_mapped_file_new(OP_IMAGE_KERNEL, "/kernel");
	kernel->state = OP_MAPPED_IDENTIFIED;
	ck_ok(op_engine_map_kernel(engine,
				   (struct op_mapping){ KERNEL, KERNEL + 0x1000, 0, kernel }));
}

static void feed(struct op_record record)
{
	record.time_ns = ++now_ns;
	ck_ok(op_engine_consume(engine, &record));
}

static void pass(uint64_t ns)
{
	ck_ok(op_engine_advance(engine, now_ns += ns));
}

static void task(enum op_record_kind kind, uint32_t pid, uint32_t tid, uint32_t parent)
{
	feed((struct op_record){ .kind = kind, .pid = pid, .tid = tid, .parent_pid = parent });
}

static void run(uint32_t pid, const char *program)
{
	task(OP_RECORD_EXEC, pid, pid, 0);
	feed(mapping(pid, 0x1000, 0x1000, program));
}

static struct op_record sample_at(uint32_t pid, uint64_t ip)
{
	return (struct op_record){
		.kind = OP_RECORD_SAMPLE,
		.pid = pid,
		.tid = pid,
		.sample = { .mode = ip >= KERNEL ? OP_MODE_KERNEL : OP_MODE_USER,
			    .samples = 1,
			    .ip = ip,
			    .period = 10 },
	};
}

static void sample(uint32_t pid, uint64_t ip)
{
	feed(sample_at(pid, ip));
}

static const char *name_of(uint32_t image)
{
	return session.images.items[image].paths.items[0];
}

/* Cuts the span, checks its ledger, and lists its counts; "?" marks an unidentified file. */
static const char *counts(void)
{
	static struct op_buffer text;
	op_buffer_truncate(&text, 0);
	op_session_release(&session);
	ck_ok(op_engine_cut(engine, &(struct op_recording){ 0 }, &(struct op_span){ 0 }, &session));
	uint64_t stored = 0;
	OP_VEC_EACH(count, &session.counts) {
		const struct op_image *image = &session.images.items[count->key.image];
		const bool unsure = image->kind == OP_IMAGE_FILE && !image->identity.build_id_size;
		op_buffer_printf(
			&text, "%s %s%s+%x %u;",
			name_of(session.contexts.items[count->key.context].key.application),
			image->paths.items[0], unsure ? "?" : "", (unsigned)count->key.offset,
			(unsigned)count->tally.samples);
		stored += count->tally.samples;
	}
	ck_assert_uint_eq(op_session_ledger_total(&session, OP_LEDGER_STORED), stored);
	for (int item = OP_LEDGER_FILTERED_IMAGE; item < OP_LEDGER_UNMAPPED; item++)
		stored += op_session_ledger_total(&session, item);
	ck_assert_uint_eq(op_session_ledger_total(&session, OP_LEDGER_RECEIVED), stored);
	return op_buffer_text(&text);
}

#define expect_counts(text)                    \
	do {                                   \
		const char *got = counts();    \
		ck_assert_str_eq(got, (text)); \
	} while (0)

START_TEST(child_keeps_its_parents_mappings_until_it_execs)
{
	begin((struct op_engine_config){ 0 });
	run(1, "/a");
	feed(mapping(1, 0x5000, 0x1000, "/l.so"));
	task(OP_RECORD_FORK, 2, 2, 1);
	sample(2, 0x5010);
	run(2, "/b");
	sample(2, 0x5010);
	sample(2, 0x1020);
	sample(1, 0x1020);
	sample(1, KERNEL + 4);
	sample(0, KERNEL + 4);
	expect_counts("/a /l.so+10 1;/b [unknown]+0 1;/b /b+20 1;/a /a+20 1;/a /kernel+4 1;"
		      "/kernel /kernel+4 1;");
	ck_assert_uint_eq(op_session_ledger_total(&session, OP_LEDGER_UNMAPPED), 1);
}
END_TEST

START_TEST(reused_pid_does_not_keep_the_old_mappings)
{
	begin((struct op_engine_config){ 0 });
	run(1, "/a");
	run(2, "/b");
	task(OP_RECORD_EXIT, 2, 2, 0);
	sample(2, 0x1000);
	task(OP_RECORD_FORK, 2, 2, 1);
	pass(5 * OP_SECOND_NS);
	sample(2, 0x1000);
	expect_counts("/b /b+0 1;/a /a+0 1;");
}
END_TEST

START_TEST(process_lasts_until_its_last_thread_has_ended)
{
	begin((struct op_engine_config){ 0 });
	run(1, "/a");
	task(OP_RECORD_FORK, 1, 7, 1);
	task(OP_RECORD_EXIT, 1, 1, 0);
	pass(5 * OP_SECOND_NS);
	sample(1, 0x1000);
	task(OP_RECORD_EXIT, 1, 7, 0);
	pass(5 * OP_SECOND_NS);
	sample(1, 0x1000);
	expect_counts("/a /a+0 1;[unknown] [unknown]+0 1;");
}
END_TEST

static void end_children_and_sample_one(uint32_t children)
{
	for (uint32_t pid = 2; pid < 2 + children; pid++) {
		task(OP_RECORD_FORK, pid, pid, 1);
		task(OP_RECORD_EXIT, pid, pid, 0);
	}
	pass(OP_SECOND_NS / 5);
	sample(2, 0x1000);
	pass(OP_SECOND_NS / 2);
	sample(2, 0x1000);
}

START_TEST(ended_processes_are_forgotten_sooner_while_a_storm_lasts)
{
	begin((struct op_engine_config){ 0 });
	run(1, "/a");
	end_children_and_sample_one(1000);
	expect_counts("/a /a+0 1;[unknown] [unknown]+0 1;");
	end_children_and_sample_one(10);
	expect_counts("/a /a+0 2;");
}
END_TEST

#define MODEL_PAGES 8

/* The model of a process: the file and offset of each page from 0x1000. No program if it is dead.
 */
struct model {
	const char *program;
	const char *files[MODEL_PAGES];
	unsigned offsets[MODEL_PAGES];
};

static void map_at_random(struct model *model, uint32_t pid, unsigned *seed)
{
	static const char *const libraries[] = { "/x.so", "/y.so", "/z.so" };
	const unsigned first = (unsigned)rand_r(seed) % MODEL_PAGES;
	const unsigned pages = 1 + (unsigned)rand_r(seed) % (MODEL_PAGES - first);
	struct op_record record = mapping(pid, UINT64_C(0x1000) * (1 + first),
					  UINT64_C(0x1000) * pages, libraries[rand_r(seed) % 3]);
	record.mapping.file_offset = UINT64_C(0x1000) * ((unsigned)rand_r(seed) % 4);
	feed(record);
	for (unsigned i = 0; i < pages; i++) {
		model->files[first + i] = record.mapping.path;
		model->offsets[first + i] = (unsigned)record.mapping.file_offset + 0x1000 * i;
	}
}

static void sample_at_random(const struct model *model, uint32_t pid, unsigned *seed)
{
	const unsigned page = (unsigned)rand_r(seed) % MODEL_PAGES;
	sample(pid, UINT64_C(0x1000) * (1 + page) + 8);
	OP_AUTO_FREE char *expected =
		model->files[page] ? op_text_format("%s %s+%x 1;", model->program,
						    model->files[page], model->offsets[page] + 8)
				   : op_text_format("%s [unknown]+0 1;", model->program);
	expect_counts(expected);
}

START_TEST(processes_agree_with_a_model_through_forks_execs_mappings_and_exits)
{
	static const char *const programs[] = { "/a", "/b", "/c" };
	struct model models[6] = { [1] = { "/a", { "/a" } } };
	begin((struct op_engine_config){ 0 });
	run(1, "/a");
	unsigned seed = 5;
	for (unsigned step = 0; step < 4000; step++) {
		const uint32_t pid = 1 + (uint32_t)rand_r(&seed) % 5;
		const uint32_t other = 1 + (uint32_t)rand_r(&seed) % 5;
		struct model *model = &models[pid];
		const int choice = rand_r(&seed) % 16;
		if (!model->program) {
			const uint32_t parent = models[other].program ? other : 1;
			task(OP_RECORD_FORK, pid, pid, parent);
			*model = models[parent];
		} else if (choice == 0 && pid != 1) {
			task(OP_RECORD_EXIT, pid, pid, 0);
			model->program = NULL;
		} else if (choice == 1) {
			const char *program = programs[rand_r(&seed) % 3];
			run(pid, program);
			*model = (struct model){ program, { program } };
		} else if (choice == 2) {
			pass(OP_SECOND_NS * other / 2);
		} else if (choice < 6) {
			map_at_random(model, pid, &seed);
		} else {
			sample_at_random(model, pid, &seed);
		}
	}
}
END_TEST

START_TEST(cached_address_counts_anew_after_whatever_changes_its_meaning)
{
	begin((struct op_engine_config){ 0 });
	run(1, "/a");
	sample(1, 0x1000);
	sample(1, 0x1fff);
	sample(1, 0x2000);
	feed(mapping(1, 0x1000, 0x1000, "/l.so"));
	sample(1, 0x1000);
	expect_counts("/a /a+0 1;/a /a+fff 1;/a [unknown]+0 1;/a /l.so+0 1;");

	sample(1, 0x1000); /* in a span whose ids differ */
	sample(1, KERNEL);
	OP_SCOPED(op_mapped_file) other = op_mapped_file_new(OP_IMAGE_KERNEL, "/other");
	other->state = OP_MAPPED_IDENTIFIED;
	ck_ok(op_engine_map_kernel(engine, (struct op_mapping){ KERNEL, KERNEL + 8, 0, other }));
	sample(1, KERNEL);
	op_engine_unmap_kernel(engine);
	sample(1, KERNEL);
	sample(1, 0x1000);
	op_engine_forget_processes(engine);
	sample(1, 0x1000);
	expect_counts("/a /l.so+0 2;/a /kernel+0 1;/a /other+0 1;/a [unknown]+0 1;"
		      "[unknown] [unknown]+0 1;");
}
END_TEST

START_TEST(cached_address_is_still_separated_and_dated)
{
	begin((struct op_engine_config){ .separate = OP_SEPARATE_THREAD | OP_SEPARATE_CPU });
	ck_ok(op_engine_add_event(engine, &(struct op_event){ .name = "OTHER" }, NULL));
	run(1, "/a");
	host.valid_from_ns = now_ns + 1;
	for (uint32_t i = 0; i < 3 * 200; i++) {
		struct op_record record = sample_at(1, 0x1000);
		feed(record);
		record.tid += i % 3 == 0 ? 1 + i : 0;
		record.sample.cpu = i % 3 == 1 ? i : 0;
		record.sample.event = i % 3 == 2;
		feed(record);
	}
	counts();
	ck_assert_uint_eq(session.contexts.count, 1 + 200 + 200 + 1);

	sample(1, 0x1000);
	struct op_record other = sample_at(1, 0x1000); /* at time 0, before the file's change */
	ck_ok(op_engine_consume(engine, &other));
	other.sample.mode = OP_MODE_KERNEL;
	feed(other);
	expect_counts("/a /a+0 1;/a /a?+0 1;/a [unknown]+0 1;");
}
END_TEST

static void act_at_random(unsigned *seed, bool forgetful)
{
	static const char *const paths[] = { "/a", "/b", "/x.so", "//anon", "[vdso]" };
	static const uint64_t addresses[] = { 0x1000, 0x1ff0, 0x2000, KERNEL, KERNEL + 0x1000 };
	const unsigned choice = (unsigned)rand_r(seed) % 200;
	const unsigned which = (unsigned)rand_r(seed) % 5;
	const uint32_t pid = 1 + (uint32_t)rand_r(seed) % 3;
	if (choice == 0) {
		feed((struct op_record){ .kind = OP_RECORD_LEDGER,
					 .ledger = { 0, OP_LEDGER_GAPS, 1, true } });
	} else if (choice == 1) {
		task(OP_RECORD_EXIT, pid, pid, 0);
	} else if (choice == 2) {
		task(OP_RECORD_FORK, pid, pid, pid % 3 + 1);
	} else if (choice == 3) {
		host.running = paths[which % 2];
		host.valid_from_ns = now_ns + 20;
		run(pid, host.running);
	} else if (choice < 7) {
		feed(mapping(pid, 0x1000 << which % 2, 0x1000, paths[which]));
	} else if (choice < 10) {
		pass(OP_SECOND_NS / 2);
	} else {
		struct op_record record = sample_at(choice % 8 ? pid : 0, addresses[which]);
		record.sample.samples = choice % 3;
		record.sample.event = choice % 5 == 0;
		if (forgetful) /* any other record empties the cache */
			ck_ok(op_engine_consume(engine,
						&(struct op_record){ .kind = OP_RECORD_LEDGER }));
		feed(record);
	}
}

static char *random_recording(bool forgetful)
{
	memset(&host, 0, sizeof host);
	host.unreachable_pid = 3;
	now_ns = 0;
	begin((struct op_engine_config){ 0 });
	ck_ok(op_engine_add_event(engine, &(struct op_event){ .name = "OTHER" }, NULL));
	OP_SCOPED(op_mapped_file) module = op_mapped_file_new(OP_IMAGE_MODULE, "/module");
	module->state = OP_MAPPED_IDENTIFIED;
	ck_ok(op_engine_map_kernel(
		engine, (struct op_mapping){ KERNEL + 0x1000, KERNEL + 0x2000, 0, module }));
	struct op_buffer all = { 0 };
	unsigned seed = 9;
	for (unsigned span = 0; span < 100; span++) {
		for (unsigned step = 0; step < 300; step++)
			act_at_random(&seed, forgetful);
		const struct op_engine_totals totals = op_engine_totals(engine);
		op_buffer_printf(&all, "%s %u %u", counts(), (unsigned)totals.in_modules,
				 (unsigned)totals.unmapped);
		op_buffer_printf(
			&all, " %u\n",
			(unsigned)op_session_ledger_total(&session, OP_LEDGER_UNIDENTIFIED));
	}
	op_engine_free(OP_MOVE(engine));
	return (char *)all.bytes;
}

START_TEST(cached_mappings_change_no_count)
{
	OP_AUTO_FREE char *with = random_recording(false);
	OP_AUTO_FREE char *without = random_recording(true);
	ck_assert(strstr(with, "/x.so+") && strstr(with, "anon+") && strstr(with, "?+"));
	ck_assert(!strcmp(with, without));
}
END_TEST

START_TEST(exec_is_noticed_on_a_kernel_that_does_not_announce_it)
{
	begin((struct op_engine_config){ 0 });
	const char *const paths[] = { "/a", "/b", "/l.so.1" };
	for (uint64_t i = 0; i < OP_COUNT_OF(paths); i++) {
		struct op_record old_style = mapping(1, 0x1000 * (i + 1), 0x1000, paths[i]);
		old_style.mapping.file.inode = 0;
		feed(old_style);
	}
	sample(1, KERNEL);
	counts();
	ck_assert_uint_eq(session.contexts.count, 1);
	ck_assert_str_eq(name_of(session.contexts.items[0].key.application), "/b");
}
END_TEST

START_TEST(program_with_dot_so_inside_its_name_is_not_a_library)
{
	begin((struct op_engine_config){ 0 });
	run(1, "/mesh.solver");
	feed(mapping(1, 0x5000, 0x1000, "/ld-2.31.so"));
	feed(mapping(1, 0x7000, 0x1000, "/libc.so.6"));
	feed(sample_at(1, 0x1010));
	expect_counts("/mesh.solver /mesh.solver+10 1;");
}
END_TEST

START_TEST(samples_wait_for_an_identity_without_holding_up_others)
{
	begin((struct op_engine_config){ 0 });
	host.slow = true;
	run(1, "/a");
	sample(1, 0x1000);
	sample(1, 0x1000);
	sample(0, KERNEL);
	pass(OP_SECOND_NS);
	ck_assert(op_engine_is_waiting(engine, now_ns));
	expect_counts("/kernel /kernel+0 1;");

	ck_ok(answer(host.unanswered));
	pass(1);
	ck_assert(!op_engine_is_waiting(engine, now_ns));
	expect_counts("/a /a+0 2;");
	ck_assert_uint_eq(host.questions, 1);
}
END_TEST

START_TEST(identity_that_never_comes_loses_no_sample)
{
	begin((struct op_engine_config){ 0 });
	host.slow = true;
	run(1, "/a");
	struct op_record record = sample_at(1, 0x1000);
	for (unsigned i = 0; i < 100000; i++)
		if (op_engine_consume(engine, &record))
			ck_abort();
	pass(60 * OP_SECOND_NS);
	expect_counts("/a /a?+0 100000;");
	ck_assert_uint_eq(op_session_ledger_total(&session, OP_LEDGER_UNIDENTIFIED), 100000);
}
END_TEST

START_TEST(twenty_five_seconds_of_samples_can_wait_for_an_identity)
{
	begin((struct op_engine_config){ 0 });
	host.slow = true;
	run(1, "/a");
	struct op_record record = sample_at(1, 0x1000);
	for (unsigned i = 0; i < 25000; i++)
		if (op_engine_consume(engine, &record))
			ck_abort();
	ck_assert_uint_eq(op_engine_totals(engine).stored, 0);
	pass(60 * OP_SECOND_NS);
	expect_counts("/a /a?+0 25000;");
}
END_TEST

START_TEST(file_is_sought_again_through_another_process)
{
	begin((struct op_engine_config){ 0 });
	host.unreachable_pid = 1;
	run(1, "/a");
	task(OP_RECORD_FORK, 2, 2, 1);
	sample(1, 0x1000);
	sample(2, 0x1000);
	expect_counts("/a /a?+0 1;/a /a+0 1;");
}
END_TEST

START_TEST(file_rewritten_in_place_never_lends_its_name_to_older_samples)
{
	begin((struct op_engine_config){ 0 });
	run(1, "/a");
	host.valid_from_ns = now_ns + 2;
	sample(1, 0x1000);
	sample(1, 0x1004);
	expect_counts("/a /a?+0 1;/a /a+4 1;");

	run(2, "/a"); /* mapped after the file was read, so it must be read again */
	sample(2, 0x1000);
	ck_assert_uint_eq(host.questions, 2);
}
END_TEST

START_TEST(after_lost_records_a_missed_exec_is_not_charged_to_either_program)
{
	begin((struct op_engine_config){ 0 });
	run(1, "/a");
	feed((struct op_record){ .kind = OP_RECORD_LEDGER,
				 .ledger = { 0, OP_LEDGER_LOST_RING, 5, true } });
	host.running = "/b";
	ck_ok(op_engine_advance(engine, now_ns + 2));
	sample(1, 0x1000);
	sample(1, 0x1000);
	expect_counts("[unknown] [unknown]+0 1;/b /b+0 1;");
	ck_assert_uint_eq(op_session_ledger_total(&session, OP_LEDGER_RECEIVED), 7);
}
END_TEST

START_TEST(filter_keeps_a_listed_image_and_all_of_a_listed_program)
{
	OP_LOCAL(op_strings) filter = { 0 };
	ck_ok(op_strings_split(&filter, "/a,/l.so", ','));
	begin((struct op_engine_config){ .image_filter = &filter });
	run(1, "/a (deleted)");
	run(2, "/b");
	feed(mapping(2, 0x5000, 0x1000, "/l.so"));
	sample(1, KERNEL);
	sample(2, KERNEL);
	sample(2, 0x1000);
	sample(2, 0x5000);
	expect_counts("/a /kernel+0 1;/b /l.so+0 1;");
	ck_assert_uint_eq(op_session_ledger_total(&session, OP_LEDGER_FILTERED_IMAGE), 2);
}
END_TEST

START_TEST(each_process_has_its_own_anonymous_image)
{
	begin((struct op_engine_config){ 0 });
	run(1, "/a");
	feed(mapping(1, 0x8000, 0x1000, "//anon"));
	task(OP_RECORD_FORK, 2, 2, 1);
	sample(1, 0x8010);
	sample(2, 0x8010);
	expect_counts("/a anon+8010 1;/a anon+8010 1;");
	ck_assert_uint_eq(session.images.items[session.counts.items[1].key.image].tgid, 2);
}
END_TEST

START_TEST(stack_holds_call_sites_and_ends_at_a_frame_that_is_no_code)
{
	begin((struct op_engine_config){ .stack_depth = 8 });
	run(1, "/a");
	const uint64_t chain[] = { OP_CHAIN_KERNEL, KERNEL + 8, KERNEL + 0x20, OP_CHAIN_USER,
				   0x1100,          0x1201,     0xdead0000,    0x1300 };
	struct op_record record = sample_at(1, KERNEL + 8);
	record.sample.chain = chain;
	record.sample.chain_length = OP_COUNT_OF(chain);
	feed(record);
	expect_counts("/a /kernel+8 1;");

	ck_assert_uint_eq(session.stacks.count, 1);
	ck_assert_uint_eq(session.stacks.items[0].key.end, OP_STACK_BAD_FRAME);
	uint32_t frame = session.stacks.items[0].key.leaf;
	const uint64_t offsets[] = { 8, 0x1f, 0x100, 0x1ff };
	for (size_t i = 0; i < OP_COUNT_OF(offsets); i++) {
		ck_assert_uint_eq(session.frames.items[frame].key.offset, offsets[i]);
		frame = session.frames.items[frame].key.parent;
	}
	ck_assert_uint_eq(frame, OP_NONE);
}
END_TEST

START_TEST(odd_return_address_is_thumb_only_on_arm)
{
	begin((struct op_engine_config){ .stack_depth = 8, .architecture = "x86_64" });
	run(1, "/a");
	const uint64_t chain[] = { OP_CHAIN_USER, 0x1100, 0x1201 };
	struct op_record record = sample_at(1, 0x1100);
	record.sample.chain = chain;
	record.sample.chain_length = OP_COUNT_OF(chain);
	feed(record);
	expect_counts("/a /a+100 1;");
	ck_assert_uint_eq(session.frames.items[0].key.offset, 0x200);
}
END_TEST

START_TEST(guests_samples_have_a_row_and_are_not_unmapped)
{
	begin((struct op_engine_config){ 0 });
	run(1, "/a");
	struct op_record record = sample_at(1, 0x1100);
	record.sample.mode = OP_MODE_OTHER;
	record.sample.in_guest = true;
	feed(record);
	expect_counts("/a [guest]+0 1;");
	ck_assert_uint_eq(op_session_ledger_total(&session, OP_LEDGER_UNMAPPED), 0);
}
END_TEST

START_TEST(branch_runs_end_at_the_next_branch_and_never_cross_a_break)
{
	begin((struct op_engine_config){ 0 });
	run(1, "/a");
	const struct op_taken_branch branches[] = {
		{ 0x1050, 0x1060, 0 },
		{ 0x1030, 0x1040, OP_TAKEN_MISPREDICTED },
		{ 0 },
		{ 0x9999, 0x1020, 0 },
	};
	feed((struct op_record){ OP_RECORD_BURST, 1, 1,
				 .burst = { .ip = 0x1060,
					    .scale = 1,
					    .branch_count = OP_COUNT_OF(branches),
					    .branches = branches } });
	expect_counts("");

	const struct op_branch *got = session.branches.items;
	ck_assert_uint_eq(session.branches.count, 3);
	ck_assert(got[0].key.flags == 0 && got[0].judged == 0);
	ck_assert(got[1].key.flags == OP_BRANCH_HAS_RUN && got[1].key.run_end == 0x50);
	ck_assert(got[1].judged == 1 && got[1].mispredicted == 1);
	ck_assert(got[2].key.flags == 0 && got[2].key.to == 0x20);
	ck_assert_str_eq(name_of(got[2].key.from_image), OP_NAME_UNKNOWN);
}
END_TEST

START_TEST(burst_adds_scaled_branches_and_no_sample_even_after_waiting)
{
	begin((struct op_engine_config){ 0 });
	host.slow = true;
	run(1, "/a");
	const struct op_taken_branch loop[] = { { 0x1050, 0x1040, 0 },
						{ 0x1050, 0x1040, 0 },
						{ 0x1050, 0x1040, 0 } };
	feed((struct op_record){
		OP_RECORD_BURST, 1, 1,
		.burst = { .ip = 0x1040, .scale = 7, .branch_count = 3, .branches = loop } });
	ck_assert(op_engine_is_waiting(engine, now_ns));
	ck_ok(answer(host.unanswered));
	pass(1);
	expect_counts("");
	const struct op_branch *got = session.branches.items;
	ck_assert_uint_eq(session.branches.count, 2);
	ck_assert(op_engine_totals(engine).has_branches);
	ck_assert(got[0].count == 1 && got[0].taken == 7);
	ck_assert(got[1].count == 2 && got[1].taken == 14 && got[1].key.run_end == 0x50);
}
END_TEST

/* A source with one event, which samples its process once in each drain. */
struct ticker {
	const char *name;
	uint32_t pid, number;
	bool registered;
	unsigned samples_seen;
};

static struct op_error *ticker_events(void *self, struct op_engine *into)
{
	struct ticker *ticker = self;
	if (!ticker->name || ticker->registered)
		return NULL;
	struct op_event event = { 0 };
	OP_SET_TEXT(event.name, "%s", ticker->name);
	ticker->registered = true;
	return op_engine_add_event(into, &event, &ticker->number);
}

static uint64_t ticker_deadline_ns(const void *self)
{
	return 100 - ((const struct ticker *)self)->pid;
}

static struct op_error *ticker_drain(void *self, struct op_order *order, enum op_drain why)
{
	const struct ticker *ticker = self;
	struct op_record record = sample_at(ticker->pid, 0x1000);
	record.sample.event = ticker->number;
	if (why == OP_DRAIN_FLUSH)
		record = (struct op_record){ OP_RECORD_UNSAMPLED,
					     .unsampled = { ticker->number, 5, 50 } };
	record.time_ns = ++now_ns;
	return ticker->registered ? op_order_push(order, &record) : NULL;
}

static struct op_error *ticker_observe(void *self, const struct op_record *record)
{
	((struct ticker *)self)->samples_seen += record->kind == OP_RECORD_SAMPLE;
	return NULL;
}

START_TEST(sources_get_their_own_event_numbers_and_observe_only_kept_samples)
{
	static const struct op_source_type type = { ticker_events, NULL, ticker_deadline_ns,
						    ticker_drain, ticker_observe };
	OP_LOCAL(op_strings) filter = { 0 };
	ck_ok(op_strings_add(&filter, "/a"));
	begin((struct op_engine_config){ .image_filter = &filter });
	run(1, "/a");
	run(2, "/b");
	struct ticker late = { .pid = 1 };
	struct ticker early = { "EARLY", .pid = 2 };
	OP_LOCAL(op_sources) sources = { .engine = engine };
	ck_ok(op_sources_add(&sources, &type, &late));
	ck_ok(op_sources_add(&sources, &type, &early));
	ck_assert_uint_eq(op_sources_deadline_ns(&sources), 98);

	ck_ok(op_sources_drain(&sources, OP_DRAIN_READY));
	late.name = "LATE";
	ck_ok(op_sources_drain(&sources, OP_DRAIN_READY));
	ck_ok(op_sources_drain(&sources, OP_DRAIN_FLUSH));
	ck_ok(op_order_deliver(&sources.order, UINT64_MAX, op_sources_consume, &sources));
	ck_assert(!op_engine_totals(engine).has_branches);
	ck_assert(early.number == 1 && late.number == 2 && early.samples_seen == 1);
	ck_assert_str_eq(op_engine_event(engine, late.number)->name, "LATE");
	expect_counts("/a /a+0 1;[not sampled] [not sampled]+0 5;[not sampled] [not sampled]+0 5;");
	ck_assert_str_eq(session.events.items[session.contexts.items[0].key.event].name, "LATE");
	ck_assert_uint_eq(op_session_ledger_total(&session, OP_LEDGER_FILTERED_IMAGE), 2);
}
END_TEST

#define REUSED_NS (1000 * OP_JIT_DUMP_STEP_NS)

static struct op_error *find_jit_files(void *self, struct op_mapped_file *code,
				       const struct op_mapped_file *jitdump,
				       struct op_mapped_at where)
{
	return NULL;
}

/* One function holds all of the anonymous memory, and at REUSED_NS another takes its place. */
static void name_jit_code(void *asked, struct op_queries *queries)
{
	++*(unsigned *)asked;
	ck_ok(op_queries_offer(queries, &(struct op_named_code){ "old", 0x8000, 0x1000, 1 }));
	ck_ok(op_queries_offer(queries, &(struct op_named_code){ "new", 0x8000, 0x1000, 2,
								 REUSED_NS, REUSED_NS }));
}

static const char *saved_name(uint32_t image, uint64_t offset)
{
	const struct op_saved_symbol *symbol =
		op_image_symbol_at(&session.images.items[image], offset);
	return symbol ? symbol->name : "";
}

/* The leaf is in a file, so only the callers and the branches depend on the time. There are more
 * addresses and times than op_names_save() takes in one batch. */
START_TEST(callers_and_branches_in_generated_code_get_the_names_of_their_time)
{
	begin((struct op_engine_config){ .host.generated_code = find_jit_files,
					 .stack_depth = 64 });
	run(1, "/a");
	feed(mapping(1, 0x8000, 0x1000, "//anon"));
	feed(mapping(1, 0xa000, 0x1000, "/jit-1.dump"));
	uint64_t chain[32] = { OP_CHAIN_USER, 0x1010 };
	for (size_t i = 2; i < OP_COUNT_OF(chain); i++)
		chain[i] = 0x8000 + 16 * i;
	const struct op_taken_branch branches[] = { { 0x8030, 0x1010, 0 }, { 0x1000, 0x8010, 0 } };
	struct op_record record = sample_at(1, 0x1010);
	record.sample.chain = chain;
	record.sample.chain_length = OP_COUNT_OF(chain);
	record.sample.branches = branches;
	record.sample.branch_count = OP_COUNT_OF(branches);
	for (; record.time_ns < 3 * REUSED_NS; record.time_ns += OP_JIT_DUMP_STEP_NS)
		if (op_engine_consume(engine, &record))
			ck_abort();
	counts();

	unsigned asked = 0;
	OP_LOCAL(op_generations) generations = { 0 };
	const struct op_namer namers[] = {
		{ 0 }, { name_jit_code, &asked, &generations, OP_JIT_DUMP_STEP_NS }
	};
	ck_assert(session.images.count == 2 && session.images.items[1].kind == OP_IMAGE_ANON);
	ck_ok(op_names_save(&session, namers));
	ck_assert_uint_eq(asked, 2);
	ck_assert(session.contexts.count == 1 &&
		  op_labels_keys(&session.labels, session.contexts.items[0].key.labels) ==
			  OP_LABEL_BIT(OP_LABEL_MODE));
	ck_assert(session.counts.count == 1 && session.counts.items[0].tally.samples == 3000);
	ck_assert(session.stacks.count == 2 && session.frames.count == 2 * 31 &&
		  session.branches.count == 4);
	for (size_t i = 0; i < 2; i++) {
		const struct op_stack *stack = &session.stacks.items[i];
		const struct op_frame *frames = session.frames.items;
		ck_assert_uint_eq(stack->tally.samples, i ? 2000 : 1000);
		for (uint32_t at = frames[stack->key.leaf].key.parent; at != OP_NONE;
		     at = frames[at].key.parent)
			ck_assert_str_eq(saved_name(1, frames[at].key.offset), i ? "new" : "old");
		const struct op_branch *call = &session.branches.items[2 * i + 1];
		ck_assert(call->taken == stack->tally.samples &&
			  call->key.run_end == call->key.to + 0x20);
		ck_assert_str_eq(saved_name(1, call->key.to), i ? "new" : "old");
	}
}
END_TEST

START_TEST(sample_at_a_known_address_allocates_nothing_and_asks_nothing)
{
	begin((struct op_engine_config){ .stack_depth = 8 });
	run(1, "/a");
	const uint64_t chain[] = { OP_CHAIN_USER, 0x1010, 0x1200 };
	struct op_record record = sample_at(1, 0x1010);
	record.sample.chain = chain;
	record.sample.chain_length = OP_COUNT_OF(chain);
	OP_LOCAL(op_order) order = { 0 };
	size_t warm = 0;
	bool failed = false;
	for (unsigned round = 0; round < 10; round++) {
		for (unsigned i = 0; i < 1000; i++)
			failed |= op_order_push(&order, &record) != NULL;
		failed |= op_order_deliver(&order, UINT64_MAX, op_engine_consume, engine) != NULL;
		if (round == 0)
			warm = allocations;
	}
	const size_t after = allocations;
	ck_assert(!failed);
	ck_assert_uint_gt(warm, 0);
	ck_assert_uint_eq(after, warm);
	ck_assert_uint_eq(host.questions, 1);
	expect_counts("/a /a+10 10000;");
}
END_TEST

UNIT_TESTS(odd_return_address_is_thumb_only_on_arm, guests_samples_have_a_row_and_are_not_unmapped,
	   burst_adds_scaled_branches_and_no_sample_even_after_waiting,
	   sources_get_their_own_event_numbers_and_observe_only_kept_samples,
	   callers_and_branches_in_generated_code_get_the_names_of_their_time,
	   child_keeps_its_parents_mappings_until_it_execs,
	   reused_pid_does_not_keep_the_old_mappings, process_lasts_until_its_last_thread_has_ended,
	   ended_processes_are_forgotten_sooner_while_a_storm_lasts,
	   processes_agree_with_a_model_through_forks_execs_mappings_and_exits,
	   cached_address_counts_anew_after_whatever_changes_its_meaning,
	   cached_address_is_still_separated_and_dated, cached_mappings_change_no_count,
	   exec_is_noticed_on_a_kernel_that_does_not_announce_it,
	   program_with_dot_so_inside_its_name_is_not_a_library,
	   samples_wait_for_an_identity_without_holding_up_others,
	   identity_that_never_comes_loses_no_sample,
	   twenty_five_seconds_of_samples_can_wait_for_an_identity,
	   file_is_sought_again_through_another_process,
	   file_rewritten_in_place_never_lends_its_name_to_older_samples,
	   after_lost_records_a_missed_exec_is_not_charged_to_either_program,
	   filter_keeps_a_listed_image_and_all_of_a_listed_program,
	   each_process_has_its_own_anonymous_image,
	   stack_holds_call_sites_and_ends_at_a_frame_that_is_no_code,
	   branch_runs_end_at_the_next_branch_and_never_cross_a_break,
	   sample_at_a_known_address_allocates_nothing_and_asks_nothing)
