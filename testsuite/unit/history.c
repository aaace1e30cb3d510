/* From records to a timeline: the engine's log, its way through naming, and marks. A made-up
 * machine knows every sample that it has given, and what is stored is compared with those. */
#include "daemon/recorder/history.h"

#include "daemon/recorder/record_clock.h"
#include "libop/base/random.h"
#include "libop/engine/engine.h"
#include "libop/model/intervals.h"
#include "libop/model/merge.h"
#include "libop/names/modes.h"
#include "libop/names/save.h"
#include "testsuite/unit/flushes.h"

#define MS OP_MILLISECOND_NS
#define SECOND OP_SECOND_NS
#define KERNEL UINT64_C(0xffff000000000000)
#define START_NS (1000 * SECOND + 300 * MS)

/* Processes 1 to PROCESSES map a file at FILE_AT, and the first has generated code too. */
enum {
	PROCESSES = 3,
	FILE_AT = 0x1000,
	JIT_AT = 0x8000,
	IRQ_OFFSET = 0x100, /* in the kernel; the idle loop is before it */
	CPUS = 2
};

struct sample {
	uint64_t boot_ns, address, period;
	uint32_t tid;
};

static struct {
	struct op_engine *engine;
	struct op_history history;
	struct op_session stored;
	struct op_generations generations;
	OP_VEC(struct sample) given;
	uint64_t random, now_ns, span_start_ns, sequence;
	uint64_t offset_ns;  /* boot time less the records' clock */
	size_t most_entries; /* in one flush */
	bool stacks, by_period, thins_early;
} machine;

static uint32_t below(uint32_t bound)
{
	return (uint32_t)(op_random_fraction(&machine.random) * bound);
}

static struct op_error *identify(void *self, struct op_mapped_file *code, struct op_mapped_at where)
{
	struct op_image image = { 0 };
	op_identity_set_build_id(&image.identity, (const uint8_t *)&code->file.inode, 8);
	return op_engine_identified(code, &image, 0);
}

/* It has a perf map, so its samples are labelled with their time until they are named. */
static struct op_error *find_map(void *self, struct op_mapped_file *code,
				 const struct op_mapped_file *jitdump, struct op_mapped_at where)
{
	code->file.inode = 1;
	return NULL;
}

static void name_code(void *argument, struct op_queries *queries)
{
	MUST(op_queries_offer(queries, &(struct op_named_code){ "generated", JIT_AT, 0x1000, 1 }));
}

static void begin(uint64_t budget, bool keeps_every_sample)
{
	const struct op_engine_config config = { .host = { NULL, identify, find_map },
						 .stack_depth = 8,
						 .logs_samples = true };
	const struct op_event event = { .name = "TIMER",
					.sampling = OP_SAMPLING_TIMER,
					.frequency_hz = machine.by_period ? 1000 : 0 };
	MUST(op_engine_new(&config, &machine.engine));
	MUST(op_engine_add_event(machine.engine, &event, NULL));
	OP_SCOPED(op_mapped_file) kernel = op_mapped_file_new(OP_IMAGE_KERNEL, "/kernel");
	kernel->state = OP_MAPPED_IDENTIFIED;
	MUST(op_image_add_symbol(&kernel->image, IRQ_OFFSET, 0x100, "handle_edge_irq"));
	MUST(op_engine_map_kernel(machine.engine,
				  (struct op_mapping){ KERNEL, KERNEL + 0x1000, 0, kernel }));
	for (uint32_t pid = 1; pid <= PROCESSES; pid++) {
		const char path[] = { '/', (char)('a' + pid), 0 };
		struct op_record record = { .kind = OP_RECORD_EXEC, .pid = pid, .tid = pid };
		MUST(op_engine_consume(machine.engine, &record));
		record.kind = OP_RECORD_MAPPING;
		record.mapping = (struct op_mapping_record){
			FILE_AT, 0x1000, FILE_AT, { .inode = pid }, path
		};
		MUST(op_engine_consume(machine.engine, &record));
		record.mapping = (struct op_mapping_record){ JIT_AT, 0x1000, 0, { 0 }, "//anon" };
		MUST(op_engine_consume(machine.engine, &record));
	}
	machine.history = (struct op_history){ keeps_every_sample, budget };
	machine.now_ns = machine.span_start_ns = START_NS;
}

static void give_sample(uint64_t boot_ns)
{
	const uint32_t pid = below(PROCESSES + 1);
	const uint64_t place = (uint64_t)below(1 + below(8)) * 16;
	const uint64_t address = !pid ? KERNEL + (below(10) ? 0 : IRQ_OFFSET + place)
				 : pid == 1 && below(2) ? JIT_AT + place
							: FILE_AT + place;
	const uint64_t chain[] = { pid ? OP_CHAIN_USER : OP_CHAIN_KERNEL, address,
				   pid ? FILE_AT + 0x800 : KERNEL + 0x800 };
	const struct sample sample = { boot_ns, address,
				       machine.by_period ? (place ? 1000 : 1 << 25) + below(1000)
							 : MS,
				       pid ? pid + 32 * below(3) : 0 };
	const struct op_record record = {
		.kind = OP_RECORD_SAMPLE,
		.pid = pid,
		.tid = sample.tid,
		.time_ns = boot_ns - machine.offset_ns,
		.sample = { .mode = pid ? OP_MODE_USER : OP_MODE_KERNEL,
			    .samples = 1,
			    .ip = address,
			    .period = sample.period,
			    .chain = chain,
			    .chain_length = machine.stacks ? OP_COUNT_OF(chain) : 0 },
	};
	MUST(op_engine_consume(machine.engine, &record));
	MUST(op_vec_push(&machine.given, sample));
}

/* The CPUs' rings are read in turn, ten times a second. */
static void run(uint64_t tenths)
{
	for (; tenths--; machine.now_ns += 100 * MS)
		for (unsigned cpu = 0; cpu < CPUS; cpu++)
			for (uint64_t ms = 0; ms < 100; ms++)
				give_sample(machine.now_ns + ms * MS + below(MS));
}

static void store(const struct op_session *flush)
{
	machine.most_entries = OP_MAX(machine.most_entries, flush->timeline.entries.count);
	MUST(op_session_add(&machine.stored, flush));
}

/* As the recorder and its writer do it. */
static void flush(void)
{
	OP_LOCAL(op_session) cut = { 0 };
	const struct op_span span = { 0, machine.sequence, machine.sequence, machine.span_start_ns,
				      machine.now_ns };
	machine.sequence++;
	machine.span_start_ns = machine.now_ns;
	MUST(op_engine_cut(machine.engine, &(struct op_recording){ .cpu_count = CPUS }, &span,
			   &cut));
	if (machine.thins_early)
		MUST(op_log_to_timeline(&cut, OP_THINNING_NONE, SIZE_MAX));
	MUST(op_modes_refine(&cut));
	struct op_namer namers[2 * PROCESSES + 2] = { 0 };
	for (size_t id = 0; id < cut.images.count; id++)
		if (cut.images.items[id].kind == OP_IMAGE_ANON)
			namers[id] = (struct op_namer){ name_code, NULL, &machine.generations,
							OP_JIT_MAP_STEP_NS };
	MUST(op_names_save(&cut, namers));
	MUST(op_history_add(&machine.history, &cut));
	store(&cut);
	for (;; machine.sequence++) {
		OP_LOCAL(op_session) wanted = { 0 };
		MUST(op_history_take(&machine.history, &wanted));
		if (!wanted.spans.count)
			return;
		op_session_number_span(&wanted, 0, machine.sequence, machine.sequence);
		store(&wanted);
	}
}

static void mark(void)
{
	MUST(op_engine_mark(machine.engine, machine.now_ns, "here"));
}

static const char *mode_of(uint32_t context)
{
	struct op_label label = { .text = "" };
	op_labels_find(&machine.stored.labels, machine.stored.contexts.items[context].key.labels,
		       OP_LABEL_MODE, &label);
	return label.text;
}

static const char *true_mode(const struct sample *sample)
{
	return sample->tid                 ? OP_MODE_NAME_USER
	       : sample->address == KERNEL ? OP_MODE_NAME_IDLE
					   : OP_MODE_NAME_IRQ;
}

static uint64_t address_of(const struct op_timed *entry)
{
	const struct op_frame_key *leaf = &machine.stored.frames.items[entry->leaf].key;
	const struct op_image *image = &machine.stored.images.items[leaf->image];
	if (entry->has_stack != machine.stacks || (leaf->parent != OP_NONE) != machine.stacks)
		ck_abort_msg("an entry has the wrong stack");
	if (image->kind != OP_IMAGE_ANON)
		return leaf->offset + (image->kind == OP_IMAGE_KERNEL ? KERNEL : 0);
	if (!op_image_symbol_at(image, leaf->offset))
		ck_abort_msg("generated code has no name");
	return op_image_address(image, leaf->offset);
}

static uint64_t hash(uint64_t step, const char *mode, uint64_t address, uint64_t tid)
{
	return op_random_mix(op_random_mix(step) + address + (tid << 16) +
			     ((uint64_t)mode[1] << 32));
}

/* Each second has its exact total by mode. With `whole`, each millisecond has just its samples. */
static void expect_timeline(uint64_t start_ns, uint64_t end_ns, bool whole)
{
	const uint64_t step_ns = whole ? MS : SECOND;
	uint64_t wanted = 0, found = 0;
	MUST(op_timeline_settle(&machine.stored));
	OP_VEC_EACH(sample, &machine.given)
		if (sample->boot_ns >= start_ns && sample->boot_ns < end_ns)
			wanted += (sample->period + 1) *
				  hash(sample->boot_ns / step_ns, true_mode(sample),
				       whole ? sample->address : 0, whole ? sample->tid : 0);
	OP_VEC_EACH(entry, &machine.stored.timeline.entries) {
		const struct op_interval *interval =
			&machine.stored.timeline.intervals.items[entry->interval];
		const uint64_t ns = op_step_start_ns(interval, entry->step);
		if (ns < start_ns || ns >= end_ns)
			continue;
		if (whole && (interval->thinning || entry->kept != entry->tally.samples))
			ck_abort_msg("%.3f s is thinned", (double)ns / 1e9);
		found += (entry->tally.period + entry->tally.samples) *
			 hash(ns / step_ns, mode_of(entry->context), whole ? address_of(entry) : 0,
			      whole ? entry->thread.tid : 0);
	}
	ck_assert(wanted && found == wanted);
}

static uint64_t time_with(enum op_thinning thinning, enum op_interest interest)
{
	uint64_t sum_ns = 0;
	OP_VEC_EACH(interval, &machine.stored.timeline.intervals)
		if (interval->thinning == thinning && interval->interest == interest)
			sum_ns += interval->end_ns - interval->start_ns;
	return sum_ns;
}

static void keep_every_sample(void)
{
	begin(64 << 20, true);
	run(13);
	flush();
	machine.now_ns += 500 * SECOND; /* a suspend */
	op_engine_set_boot_offset(machine.engine, machine.offset_ns = 500 * SECOND);
	run(45);
	flush();
	expect_timeline(0, UINT64_MAX, true);
}

START_TEST(every_sample_keeps_its_time_thread_mode_and_name)
{
	keep_every_sample();
}
END_TEST

START_TEST(so_does_one_with_a_stack_and_a_period_of_its_own)
{
	machine.stacks = machine.by_period = true;
	keep_every_sample();
}
END_TEST

START_TEST(so_does_one_whose_log_went_before_it_was_named)
{
	machine.stacks = machine.thins_early = true;
	keep_every_sample();
}
END_TEST

static void expect_fair_draws(void)
{
	begin(2 << 20, false);
	for (int i = 0; i < 3; i++) {
		run(205);
		flush();
	}
	expect_timeline(0, UINT64_MAX, false);
	ck_assert_uint_eq(time_with(OP_THINNING_SOME, OP_INTEREST_ORDINARY), 61500 * MS);

	/* Half of the processes' time, or nearly all by period, is at the first address. */
	double all = 0, truth = 0, estimate = 0, kept = 0;
	OP_VEC_EACH(sample, &machine.given) {
		all += sample->tid ? (double)sample->period : 0;
		truth += sample->tid && sample->address % 0x1000 == 0 ? (double)sample->period : 0;
	}
	OP_VEC_EACH(entry, &machine.stored.timeline.entries) {
		if ((entry->leaf == OP_NONE) != !strcmp(mode_of(entry->context), OP_MODE_NAME_IDLE))
			ck_abort_msg("only idle time has no samples");
		if (entry->leaf != OP_NONE && entry->thread.tid && address_of(entry) % 0x1000 == 0)
			estimate += (double)entry->tally.period;
		kept += entry->kept;
	}
	ck_assert_double_eq_tol(estimate / all, truth / all, 0.03);
	ck_assert_double_eq_tol(kept / 61.5, 20 * CPUS, 10);
}

START_TEST(the_daemon_keeps_exact_seconds_and_a_fair_few_of_their_samples)
{
	expect_fair_draws();
}
END_TEST

START_TEST(it_draws_them_by_period_where_that_is_their_weight)
{
	machine.stacks = machine.by_period = true;
	expect_fair_draws();
}
END_TEST

/* The budget is the daemon's own, and reports cause a flush every second or so. */
START_TEST(a_mark_saves_every_sample_around_it_across_flushes)
{
	machine.stacks = true;
	begin((8 << 20) / 3, false);
	run(250);
	flush();
	for (int i = 0; i < 25; i++) {
		if (i == 18)
			mark();
		run(i == 3 ? 0 : 13);
		flush();
	}
	const uint64_t mark_ns = machine.stored.timeline.marks.items->time_ns;
	ck_assert_uint_eq(time_with(OP_THINNING_NONE, OP_INTEREST_MARKED), 36 * SECOND);
	expect_timeline(mark_ns - OP_BEFORE_MARK_NS, mark_ns + OP_AFTER_MARK_NS, true);
	expect_timeline(0, UINT64_MAX, false);
	ck_assert(!machine.history.mark_is_short);
	ck_assert_uint_le(machine.most_entries, op_entries_within(machine.history.most_bytes) / 2);
}
END_TEST

START_TEST(a_storm_of_marks_saves_each_sample_once)
{
	begin(2 << 20, false);
	for (int tenth = 1; tenth <= 100; tenth++) {
		run(1);
		mark();
		if (tenth % 25 == 0)
			flush();
	}
	ck_assert_uint_eq(time_with(OP_THINNING_NONE, OP_INTEREST_MARKED), 10 * SECOND);
	ck_assert_uint_eq(machine.stored.timeline.marks.count, 100);
	expect_timeline(0, UINT64_MAX, true);
}
END_TEST

START_TEST(a_new_session_gets_what_its_own_mark_wants_and_no_more)
{
	begin(2 << 20, false);
	run(30);
	mark();
	flush();
	op_session_release(&machine.stored);
	op_history_forget_saved(&machine.history);
	run(10);
	flush();
	ck_assert_uint_eq(time_with(OP_THINNING_NONE, OP_INTEREST_MARKED), SECOND);
	mark();
	flush();
	expect_timeline(0, UINT64_MAX, true);
}
END_TEST

START_TEST(a_small_budget_keeps_the_latest_seconds_and_says_so)
{
	begin(100 << 10, false);
	for (int i = 0; i < 10; i++) {
		run(15);
		flush();
		uint64_t bytes = 0;
		OP_VEC_EACH(past, &machine.history.flushes)
			bytes += op_session_bytes(&past->flush) +
				 op_sample_log_bytes(past->flush.log);
		ck_assert_uint_le(bytes, machine.history.most_bytes);
	}
	mark();
	flush();
	ck_assert(machine.history.mark_is_short);
	expect_timeline(machine.now_ns - SECOND, machine.now_ns, true);
	expect_timeline(0, UINT64_MAX, false);
}
END_TEST

START_TEST(too_many_samples_for_the_budget_are_thinned_with_exact_totals)
{
	begin(100 << 10, true);
	run(100);
	flush();
	ck_assert_uint_le(machine.most_entries, op_entries_within(100 << 10));
	ck_assert_uint_eq(time_with(OP_THINNING_SOME, OP_INTEREST_ORDINARY), 10 * SECOND);
	expect_timeline(0, UINT64_MAX, false);
}
END_TEST

START_TEST(stalls_keep_their_own_seconds_until_they_have_had_their_share)
{
	begin(2 << 20, false);
	run(40);
	flush();
	op_engine_keep_detail(machine.engine, 1002 * SECOND + 900 * MS, 1003 * SECOND + 200 * MS);
	op_engine_keep_detail(machine.engine, 1002 * SECOND + 950 * MS, 1003 * SECOND + 200 * MS);
	run(5);
	flush();
	ck_assert_uint_eq(time_with(OP_THINNING_NONE, OP_INTEREST_UNUSUAL), 2 * SECOND);
	expect_timeline(1002 * SECOND, 1004 * SECOND, true);

	/* A stall in every second of an hour: a minute's worth at first, and then one in 200. */
	for (uint64_t second = 2000; second < 5600; second++)
		op_engine_keep_detail(machine.engine, second * SECOND, second * SECOND + MS);
	ck_assert_double_eq_tol((double)op_engine_counts(machine.engine)->log->wanted.count,
				60 + 18, 2);
}
END_TEST

START_TEST(the_log_gives_back_any_row_time_thread_and_tally)
{
	static const uint64_t steps_ns[] = {
		1, MS, 124 * MS, 125 * MS, 126 * MS, 1000000 * SECOND
	};
	OP_SCOPED(op_sample_log) log = calloc(1, sizeof *log);
	uint64_t sum = 0, ns = UINT64_C(1) << 62;
	for (uint64_t i = 1; i <= 20000; i++) {
		const uint64_t step_ns = steps_ns[below(OP_COUNT_OF(steps_ns))] + below(MS);
		ns += below(2) ? step_ns : -step_ns;
		const uint32_t row = below(UINT32_MAX) >> below(32);
		const struct op_thread_id thread = { below(3) - 1, below(70) - 1 };
		const struct op_tally tally = { below(4) ? 1 : UINT64_C(1) << below(64),
						UINT64_C(1) << below(40) };
		op_sample_log_add(log, row, ns, thread, tally);
		sum += i * (hash(ns / MS, "  ", row, thread.tid) + thread.pid + 3 * tally.samples +
			    5 * tally.period);
	}
	op_sample_log_close(log, &(struct op_session){ 0 });
	uint64_t i = 0;
	OP_VEC_EACH(block, &log->blocks) {
		struct op_thread_id threads[OP_LOG_THREADS];
		for (struct op_log_reader at = op_log_reader_of(*block, threads);
		     op_log_read(&at);) {
			const struct op_thread_id thread = op_log_thread(&at);
			if (at.tick > (*block)->last_tick)
				ck_abort_msg("a sample is later than its block");
			sum -= ++i * (hash(at.tick, "  ", op_log_row(&at), thread.tid) +
				      thread.pid + 3 * at.tally.samples + 5 * at.tally.period);
		}
	}
	ck_assert(i == 20000 && !sum);
}
END_TEST

/* Before Linux 4.1. The clock runs 100 parts in a million slow, and stops for a suspend. */
START_TEST(the_schedulers_clock_is_followed_from_records_of_any_age)
{
	struct op_record_clock clock;
	op_record_clock_init(&clock, false);
	uint64_t boot_ns = 50 * SECOND, offset_ns = 7 * SECOND;
	for (int read = 0; read < 2000; read++) {
		const uint64_t asleep_ns = read == 1000 ? 60 * SECOND : 0;
		boot_ns += 100 * MS + asleep_ns;
		offset_ns += 10000 + asleep_ns;
		const uint64_t age_ns = read % 10 == 9 ? below(MS) : below(100 * MS);
		op_record_clock_observe(&clock, boot_ns - age_ns - offset_ns, boot_ns);
		if (read % 1000 >= 10 && op_record_clock_boot_offset(&clock) - offset_ns > 2 * MS)
			ck_abort_msg("the offset is wrong at read %d", read);
	}
}
END_TEST

UNIT_TESTS(every_sample_keeps_its_time_thread_mode_and_name,
	   so_does_one_with_a_stack_and_a_period_of_its_own,
	   so_does_one_whose_log_went_before_it_was_named,
	   the_daemon_keeps_exact_seconds_and_a_fair_few_of_their_samples,
	   it_draws_them_by_period_where_that_is_their_weight,
	   a_mark_saves_every_sample_around_it_across_flushes,
	   a_storm_of_marks_saves_each_sample_once,
	   a_new_session_gets_what_its_own_mark_wants_and_no_more,
	   a_small_budget_keeps_the_latest_seconds_and_says_so,
	   too_many_samples_for_the_budget_are_thinned_with_exact_totals,
	   stalls_keep_their_own_seconds_until_they_have_had_their_share,
	   the_log_gives_back_any_row_time_thread_and_tally,
	   the_schedulers_clock_is_followed_from_records_of_any_age)
