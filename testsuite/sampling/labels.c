/* The labels command, thread, cgroup and mode, from made-up records and a made-up host. */

#include "libop/base/clock.h"
#include "libop/engine/engine.h"
#include "libop/kernel/cgroup_list.h"
#include "libop/kernel/procfs.h"
#include "libop/names/modes.h"
#include "testsuite/unit/unit.h"

#define USER UINT64_C(0x1000)
#define KERNEL UINT64_C(0xffff000000000000)
#define SYMBOL_BYTES UINT64_C(0x10)

static struct op_engine *engine;
static uint64_t now_ns = OP_SECOND_NS;

static struct {
	bool slow; /* leaves the next file unidentified */
	struct op_mapped_file *unanswered;
	const char *cgroup; /* of any thread; NULL if they are gone */
	unsigned questions; /* about cgroups */
} host;

/* The kernel's functions, in order. */
static const char *const symbols[] = { "default_idle",     "do_idle",    "memcpy",
				       "handle_softirqs",  "tcp_v4_rcv", "handle_irq_event.isra.0",
				       "asm_sysvec_timer", "schedule",   "blk_update_request" };

static uint64_t in(const char *symbol)
{
	size_t at = 0;
	while (!op_text_starts_with(symbols[at], symbol))
		at++;
	return KERNEL + at * SYMBOL_BYTES + SYMBOL_BYTES / 2;
}

static struct op_error *identify(void *self, struct op_mapped_file *code, struct op_mapped_at where)
{
	if (!host.slow)
		return op_engine_identified(code, &(struct op_image){ 0 }, 0);
	host.slow = false;
	host.unanswered = op_mapped_file_hold(code);
	return NULL;
}

static const char *cgroup_of_id(void *self, uint64_t id, uint32_t tid)
{
	host.questions++;
	return id == 1 ? "/" : id == 2 ? "/older" : NULL;
}

static const char *cgroup_of_thread(void *self, uint32_t tid, const char *before, bool ids_work)
{
	host.questions++;
	return tid < 100 ? host.cgroup : NULL;
}

static void pass(uint64_t ns)
{
	ck_ok(op_engine_advance(engine, now_ns += ns));
}

static void begin(struct op_engine_config config)
{
	config.host.identify = identify;
	config.files_never_change = true;
	ck_ok(op_engine_new(&config, &engine));
	ck_ok(op_engine_add_event(engine, &(struct op_event){ .name = "TIMER" }, NULL));
	OP_SCOPED(op_mapped_file) kernel = op_mapped_file_new(OP_IMAGE_KERNEL, "/kernel");
	kernel->state = OP_MAPPED_IDENTIFIED;
	for (size_t i = 0; i < OP_COUNT_OF(symbols); i++)
		ck_ok(op_image_add_symbol(&kernel->image, i * SYMBOL_BYTES, SYMBOL_BYTES,
					  symbols[i]));
	ck_ok(op_engine_map_kernel(engine,
				   (struct op_mapping){ KERNEL, KERNEL + 0x1000, 0, kernel }));
	pass(0);
}

static void feed(struct op_record record)
{
	record.time_ns = ++now_ns;
	struct op_error *err = op_engine_consume(engine, &record);
	if (err) /* each check that passes is a write to a file */
		ck_ok(err);
}

static void name(enum op_record_kind kind, uint32_t pid, uint32_t tid, const char *text)
{
	feed((struct op_record){ .kind = kind, .pid = pid, .tid = tid, .name = text });
}

static void map(uint32_t pid, const char *path, uint64_t inode)
{
	feed((struct op_record){ .kind = OP_RECORD_MAPPING,
				 .pid = pid,
				 .tid = pid,
				 .mapping = { USER, 0x1000, 0, { .inode = inode }, path } });
}

static void run(uint32_t pid, const char *command)
{
	name(OP_RECORD_EXEC, pid, pid, command);
	map(pid, "/bin/dash", 1);
}

static void spawn(uint32_t parent_pid, uint32_t parent_tid, uint32_t pid, uint32_t tid)
{
	feed((struct op_record){ .kind = OP_RECORD_FORK,
				 .pid = pid,
				 .tid = tid,
				 .parent_pid = parent_pid,
				 .parent_tid = parent_tid });
}

static struct op_record sample_at(uint32_t pid, uint32_t tid, uint64_t ip, uint64_t cgroup)
{
	return (struct op_record){
		.kind = OP_RECORD_SAMPLE,
		.pid = pid,
		.tid = tid,
		.sample = { .mode = ip >= KERNEL ? OP_MODE_KERNEL : OP_MODE_USER,
			    .samples = 1,
			    .ip = ip,
			    .period = 10,
			    .cgroup = cgroup },
	};
}

static void sample(uint32_t pid, uint32_t tid, uint64_t ip, uint64_t cgroup)
{
	feed(sample_at(pid, tid, ip, cgroup));
}

static void sample_stack(uint32_t pid, const char *leaf, const char *caller, const char *outer)
{
	const uint64_t chain[] = { OP_CHAIN_KERNEL, in(leaf), in(caller), in(outer) };
	struct op_record record = sample_at(pid, pid, in(leaf), 0);
	record.sample.chain = chain;
	record.sample.chain_length = OP_COUNT_OF(chain);
	feed(record);
}

static void cut(struct op_session *out)
{
	ck_ok(op_engine_cut(engine, &(struct op_recording){ 0 }, &(struct op_span){ 0 }, out));
	ck_ok(op_modes_refine(out));
}

/* Cuts the span, and lists its samples by context. Each stack must be within its count. */
static const char *contexts(void)
{
	static struct op_buffer text;
	op_buffer_truncate(&text, 0);
	OP_LOCAL(op_session) session = { 0 };
	cut(&session);
	OP_VEC_EACH(stack, &session.stacks) {
		const struct op_frame_key *leaf = &session.frames.items[stack->key.leaf].key;
		const struct op_count_key key = { leaf->offset, leaf->image, stack->key.context };
		const struct op_count *count = op_table_find(&session.counts, &key);
		ck_assert(count && count->tally.samples >= stack->tally.samples);
	}
	for (uint32_t id = 0; id < session.contexts.count; id++) {
		struct op_tally sum = { 0 };
		OP_VEC_EACH(count, &session.counts)
			if (count->key.context == id)
				op_tally_add(&sum, count->tally);
		ck_assert_uint_eq(sum.period, 10 * sum.samples);
		if (!sum.samples)
			continue;
		for (uint32_t key = OP_LABEL_COMMAND; key <= OP_LABEL_MODE; key++) {
			struct op_label label = { .text = "-" };
			op_labels_find(&session.labels, session.contexts.items[id].key.labels, key,
				       &label);
			op_buffer_printf(&text, "%s ", label.text);
		}
		op_buffer_printf(&text, "%u;", (unsigned)sum.samples);
	}
	return op_buffer_text(&text);
}

#define expect(text)                           \
	do {                                   \
		const char *got = contexts();  \
		ck_assert_str_eq(got, (text)); \
	} while (0)

START_TEST(command_is_from_exec_and_thread_names_are_inherited_and_changed)
{
	begin((struct op_engine_config){ 0 });
	run(1, "backup.sh");
	sample(1, 1, USER, 0);
	sample(1, 1, USER, 0);
	name(OP_RECORD_RENAME, 1, 1, "main");
	sample(1, 1, USER, 0);
	expect("backup.sh backup.sh - user 2;backup.sh main - user 1;");

	spawn(1, 1, 1, 2);
	name(OP_RECORD_RENAME, 1, 2, "pool");
	spawn(1, 2, 1, 3);
	spawn(1, 3, 4, 4);
	sample(1, 3, USER, 0);
	sample(4, 4, in("memcpy"), 0);
	sample(1, 9, USER, 0);
	expect("backup.sh pool - user 1;backup.sh pool - kernel 1;backup.sh - - user 1;");

	name(OP_RECORD_EXEC, 4, 4, "ping");
	sample(4, 4, in("memcpy"), 0);
	name(OP_RECORD_EXIT, 4, 4, NULL);
	sample(4, 4, in("memcpy"), 0);
	spawn(0, 0, 4, 4); /* from a parent that is not known */
	sample(4, 4, in("memcpy"), 0);
	expect("ping ping - kernel 2;- - - kernel 1;");
}
END_TEST

START_TEST(exec_that_looks_like_a_rename_gives_the_command)
{
	begin((struct op_engine_config){ 0 });
	name(OP_RECORD_RENAME, 1, 1, "sh");
	map(1, "/bin/toybox", 0);
	spawn(1, 1, 2, 2);
	name(OP_RECORD_RENAME, 2, 2, "ping");
	map(2, "/bin/toybox", 0);
	name(OP_RECORD_RENAME, 1, 1, "renamed");
	map(1, "/lib/plugin.so", 0);
	sample(1, 1, USER, 0);
	sample(2, 2, USER, 0);
	expect("sh renamed - user 1;ping ping - user 1;");
}
END_TEST

START_TEST(applet_that_names_itself_is_the_command)
{
	begin((struct op_engine_config){ 0 });
	name(OP_RECORD_EXEC, 1, 1, "sh");
	map(1, "/bin/busybox", 2);
	spawn(1, 1, 2, 2);
	name(OP_RECORD_RENAME, 2, 2, "awk");
	run(3, "exe");
	name(OP_RECORD_RENAME, 3, 3, "ping");
	name(OP_RECORD_RENAME, 3, 3, "later");
	for (uint32_t pid = 1; pid <= 3; pid++)
		sample(pid, pid, USER, 0);
	expect("sh sh - user 1;awk awk - user 1;ping later - user 1;");
}
END_TEST

START_TEST(kernel_threads_and_the_idle_task_have_names)
{
	begin((struct op_engine_config){ 0 });
	name(OP_RECORD_RENAME, 2, 2, "kthreadd");
	spawn(2, 2, 3, 3);
	name(OP_RECORD_RENAME, 3, 3, "ksoftirqd/1");
	run(4, "ksoftirqd/2");
	sample(0, 0, in("default_idle"), 0);
	sample(3, 3, in("memcpy"), 0);
	sample(4, 4, in("memcpy"), 0);
	expect("swapper swapper - idle 1;ksoftirqd/1 ksoftirqd/1 - softirq 1;"
	       "ksoftirqd/2 ksoftirqd/2 - kernel 1;");
	ck_assert_uint_eq(op_kernel_thread_name_length("kworker/0:1H-kblockd"), 12);
	ck_assert_uint_eq(op_kernel_thread_name_length("kworker/R-netns"), 15);
}
END_TEST

START_TEST(tasks_outside_a_pid_namespace_are_not_idle)
{
	begin((struct op_engine_config){ .in_pid_namespace = true });
	sample(0, 0, in("memcpy"), 0);
	sample(0, 0, USER, 0);
	sample(0, 0, in("default_idle"), 0);
	expect("- - - kernel 1;- - - user 1;- - - idle 1;");
}
END_TEST

START_TEST(interrupts_show_in_the_function_or_its_callers)
{
	begin((struct op_engine_config){ .stack_depth = 8 });
	sample(0, 0, in("memcpy"), 0);
	sample(0, 0, in("tcp_v4_rcv"), 0);
	sample(0, 0, in("handle_softirqs"), 0);
	sample(0, 0, in("blk_update_request"), 0);
	expect("swapper swapper - idle 1;swapper swapper - softirq 2;swapper swapper - kernel 1;");

	run(1, "a");
	sample(1, 1, in("tcp_v4_rcv"), 0);
	sample(1, 1, in("memcpy"), 0);
	sample_stack(1, "memcpy", "schedule", "asm_sysvec"); /* preempted, after the interrupt */
	sample_stack(1, "memcpy", "handle_softirqs", "handle_irq_event");
	sample_stack(1, "memcpy", "handle_irq_event", "handle_softirqs");
	sample(1, 1, in("asm_sysvec"), 0);
	expect("a a - kernel 3;a a - softirq 1;a a - irq 2;");
}
END_TEST

START_TEST(cgroup_follows_the_id_in_each_sample)
{
	begin((struct op_engine_config){ .host.cgroup_of_id = cgroup_of_id });
	run(1, "a");
	feed((struct op_record){ .kind = OP_RECORD_CGROUP, .cgroup = { 3, "/new" } });
	for (uint64_t i = 0; i < 8; i++)
		sample(1, 1, USER, 1 + i % 4);
	expect("a a / user 2;a a /older user 2;a a /new user 2;a a - user 2;");
	ck_assert_uint_eq(host.questions, 3);
}
END_TEST

START_TEST(without_ids_threads_are_asked_about_again_but_not_too_often)
{
	begin((struct op_engine_config){ .host.cgroup_of_thread = cgroup_of_thread });
	host.cgroup = "/first";
	run(1, "a");
	spawn(1, 1, 100, 100); /* gone before it can be asked about */
	sample(100, 100, USER, 0);
	sample(1, 1, USER, 0);
	host.cgroup = "/second";
	pass(OP_SECOND_NS);
	sample(1, 1, USER, 0);
	sample(0, 0, in("default_idle"), 0);
	expect("a a /first user 2;a a /second user 1;swapper swapper / idle 1;");

	for (uint32_t tid = 1000; tid < 2000; tid++) {
		spawn(1, 1, 1, tid);
		sample(1, tid, USER, 0);
	}
	pass(OP_SECOND_NS);
	host.questions = 0;
	for (uint32_t tid = 1000; tid < 2000; tid++)
		sample(1, tid, USER, 0);
	ck_assert(host.questions > 0 && host.questions <= 20);
}
END_TEST

START_TEST(root_of_the_sampled_hierarchy_gives_way_to_another)
{
	begin((struct op_engine_config){
		.host = { .cgroup_of_id = cgroup_of_id, .cgroup_of_thread = cgroup_of_thread } });
	host.cgroup = "/unit";
	run(1, "a");
	sample(1, 1, USER, 1);
	sample(1, 1, USER, 2);
	expect("a a /unit user 1;a a /older user 1;");

	char text[] = "4:memory:/m\n3:cpu,cpuacct:/a:b, c\n1:name=systemd:/s\nbad\n0::/\n";
	const struct op_cgroup_list list = op_cgroup_list_parse(text);
	ck_assert_ptr_null(list.paths[OP_HIERARCHY_PERF_EVENT]);
	ck_assert_str_eq(list.paths[OP_HIERARCHY_V2], "/");
	ck_assert_str_eq(list.paths[OP_HIERARCHY_SYSTEMD], "/s");
	ck_assert_str_eq(list.paths[OP_HIERARCHY_CPUACCT], "/a:b, c");
}
END_TEST

static void check_names_and_cut(uint32_t first, uint32_t count)
{
	OP_LOCAL(op_session) session = { 0 };
	cut(&session);
	ck_assert_uint_eq(session.contexts.count, count);
	bool right = true;
	for (uint32_t id = 0; id < count; id++)
		for (uint32_t key = OP_LABEL_THREAD; key <= OP_LABEL_CGROUP; key++) {
			struct op_label label;
			right &= op_labels_find(&session.labels,
						session.contexts.items[id].key.labels, key,
						&label) &&
				 strtoul(label.text + 1, NULL, 10) == first + id;
		}
	ck_assert(right);
}

START_TEST(hundred_thousand_names_take_bounded_memory_and_stay_right)
{
	begin((struct op_engine_config){ .host.cgroup_of_id = cgroup_of_id });
	host.slow = true;
	name(OP_RECORD_EXEC, 2, 2, "patient");
	map(2, "/slow", 2);
	sample(2, 2, USER, 2); /* it waits, and nothing else has its names */
	run(2, "other");
	run(1, "a");

	const size_t before = unit_heap_bytes();
	for (uint32_t tid = 1000; tid < 101000; tid++) {
		char text[16];
		spawn(1, 1, 1, tid);
		OP_SET_TEXT(text, "t%u", (unsigned)tid);
		name(OP_RECORD_RENAME, 1, tid, text);
		text[0] = '/';
		feed((struct op_record){ .kind = OP_RECORD_CGROUP, .cgroup = { tid, text } });
		sample(1, tid, USER, tid);
		name(OP_RECORD_EXIT, 1, tid, NULL);
		if (tid % 1000 == 999) {
			check_names_and_cut(tid - 999, 1000);
			pass(90 * OP_MILLISECOND_NS);
		}
	}
	ck_assert_uint_lt(unit_heap_bytes(), before + (8 << 20)); /* all of them would take 25 MB */

	ck_ok(op_engine_identified(host.unanswered, &(struct op_image){ 0 }, 0));
	pass(1);
	expect("patient patient /older user 1;");
}
END_TEST

UNIT_TESTS(command_is_from_exec_and_thread_names_are_inherited_and_changed,
	   exec_that_looks_like_a_rename_gives_the_command, applet_that_names_itself_is_the_command,
	   kernel_threads_and_the_idle_task_have_names, tasks_outside_a_pid_namespace_are_not_idle,
	   interrupts_show_in_the_function_or_its_callers, cgroup_follows_the_id_in_each_sample,
	   without_ids_threads_are_asked_about_again_but_not_too_often,
	   root_of_the_sampled_hierarchy_gives_way_to_another,
	   hundred_thousand_names_take_bounded_memory_and_stay_right)
