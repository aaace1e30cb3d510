/* The profile that host tools read, made from sessions that are known to the last sample. */
#include <inttypes.h>

#include "libop/base/file.h"
#include "libop/store/store.h"
#include "pp/profile/calls/calls.h"
#include "pp/profile/calls/function_table.h"
#include "pp/profile/load/load.h"
#include "pp/profile/symbol_filter.h"
#include "testsuite/unit/unit.h"

/* Two images. A function is a letter, and is FUNCTION_BYTES long: a to e are the program's, and x
 * to z the library's. Their names are saved in the session, so no file is needed. */
enum {
	PROGRAM,
	LIBRARY,
	FUNCTION_BYTES = 0x100
};

static struct op_session session;
static struct op_context context; /* of the samples that are added next */
static struct op_strings messages;
static struct op_profile *profile;
static struct op_buffer text;

static struct op_frame_key place_of(char function)
{
	return (struct op_frame_key){ .offset = (uint64_t)function * FUNCTION_BYTES,
				      .image = function < 'x' ? PROGRAM : LIBRARY };
}

static void add_image(const char *path, const char *functions)
{
	OP_LOCAL(op_image) image = { .kind = OP_IMAGE_FILE };
	const struct op_segment code = { .file_size = 1 << 20, .memory_size = 1 << 20, .flags = 1 };
	op_identity_set_build_id(&image.identity, (const uint8_t *)path, strlen(path));
	ck_ok(op_strings_add(&image.paths, path));
	ck_ok(op_vec_push(&image.segments, code));
	for (; *functions; functions++)
		ck_ok(op_image_add_symbol(&image, place_of(*functions).offset, FUNCTION_BYTES,
					  (char[]){ *functions, '\0' }));
	uint32_t id;
	ck_ok(op_session_add_image(&session, &image, &id));
}

static void use_event(const char *name, const char *pmu, enum op_weight weight)
{
	struct op_event event = { .count = 1000,
				  .sampling = OP_SAMPLING_OVERFLOW,
				  .weight = weight,
				  .kernel = true,
				  .user = true };
	OP_SET_TEXT(event.name, "%s", name);
	OP_SET_TEXT(event.pmu, "%s", pmu);
	ck_ok(op_session_add_event(&session, &event, &context.event));
}

static void begin_recording(uint32_t separate)
{
	static uint8_t recordings;
	const struct op_recording recording = { .uuid.bytes = { ++recordings },
						.separate = separate };
	struct op_span span = { .end_boot_ns = 1000 };
	context = (struct op_context){ .application = PROGRAM };
	ck_ok(op_session_add_recording(&session, &recording, &span.recording));
	ck_ok(op_session_add_span(&session, &span, &context.span));
	add_image("/nowhere/program", "abcde");
	add_image("/nowhere/library", "xyz");
	use_event("CYCLES", "cpu", OP_WEIGHT_SAMPLES);
}

static void set_label(enum op_label_key key, uint64_t number)
{
	ck_ok(op_labels_add(&session.labels, &context.labels,
			    (struct op_label){ key, number, NULL }));
}

static void use_thread(uint32_t tgid, uint32_t tid)
{
	set_label(OP_LABEL_TGID, tgid);
	set_label(OP_LABEL_TID, tid);
}

static void add_to_ledger(enum op_ledger_item item, uint64_t value)
{
	const struct op_ledger_row row = { { context.span, context.event, item }, value };
	ck_ok(op_session_add_to_ledger(&session, &row));
}

static void add_count_at(struct op_frame_key place, struct op_tally tally)
{
	struct op_count count = { { place.offset, place.image, 0 }, tally };
	ck_ok(op_session_add_context(&session, &context, &count.key.context));
	ck_ok(op_session_add_count(&session, &count));
	add_to_ledger(OP_LEDGER_RECEIVED, tally.samples);
	add_to_ledger(OP_LEDGER_STORED, tally.samples);
}

static void add_count(char function, uint64_t samples)
{
	add_count_at(place_of(function), (struct op_tally){ samples, 1000 * samples });
}

/* A stack alone, outermost first. A caller's frame is its depth in bytes into its function. */
static void add_stack(const char *functions, uint64_t samples, uint32_t reach)
{
	struct op_stack stack = {
		.key = { .leaf = OP_NONE, .end = OP_STACK_COMPLETE, .reach = reach },
		.tally = { samples, 1000 * samples }
	};
	ck_ok(op_session_add_context(&session, &context, &stack.key.context));
	for (size_t depth = 0; functions[depth]; depth++) {
		struct op_frame_key frame = place_of(functions[depth]);
		frame.offset += functions[depth + 1] ? depth + 1 : 0;
		frame.parent = stack.key.leaf;
		ck_ok(op_session_add_frame(&session, &frame, &stack.key.leaf));
	}
	ck_ok(op_session_add_stack(&session, &stack));
}

static void add_samples(const char *functions, uint64_t samples)
{
	add_stack(functions, samples, 0);
	add_count(functions[strlen(functions) - 1], samples);
}

static void end_recording(void)
{
	OP_AUTO_FREE char *path = op_text_format("%s/samples/current", unit_scratch_dir());
	OP_SCOPED(op_store) store = NULL;
	ck_ok(op_file_make_dirs(path, 0700));
	ck_ok(op_store_open(path, &(struct op_store_options){ 0 }, &store));
	ck_ok(op_store_append(store, &session));
	op_session_release(&session);
	session = (struct op_session){ 0 };
}

static struct op_error *load(const char *specification, struct op_profile_request request)
{
	static struct op_profile_options options;
	OP_LOCAL(op_strings) words = { 0 };
	OP_LOCAL(op_profile_spec) spec = { 0 };
	if (session.spans.count)
		end_recording();
	op_profile_free(OP_MOVE(profile));
	op_strings_release(&messages);
	options.session_dir = (char *)unit_scratch_dir();
	request.options = &options;
	request.spec = &spec;
	OP_TRY(op_strings_split(&words, specification, ' '));
	OP_TRY(op_profile_spec_parse(&words, &spec));
	return op_profile_load(&request, &messages, &profile);
}

#define LOAD(specification, ...) load(specification, (struct op_profile_request){ __VA_ARGS__ })

static bool was_said(const char *words)
{
	OP_VEC_EACH(line, &messages)
		if (strstr(*line, words))
			return true;
	return false;
}

/* Sorts and releases the words, and puts spaces between them. Valid until the next call. */
static const char *joined(struct op_strings *words)
{
	op_strings_sort_from(words, 0);
	op_buffer_truncate(&text, 0);
	OP_VEC_EACH(word, words)
		op_buffer_printf(&text, "%s%s", text.size ? " " : "", *word);
	op_strings_release(words);
	return op_buffer_text(&text);
}

/* "TITLE=SAMPLES" for each column, in order. */
static const char *columns(void)
{
	op_buffer_truncate(&text, 0);
	OP_VEC_EACH(column, &profile->columns)
		op_buffer_printf(&text, "%s%s=%" PRIu64, text.size ? " " : "", column->title,
				 column->total.samples);
	return op_buffer_text(&text);
}

/* "FUNCTIONS=SAMPLES" for each stack, outermost first. A recursive call is marked with a "*". */
static const char *stacks(void)
{
	OP_LOCAL(op_calls) calls = { 0 };
	struct op_strings words = { 0 };
	ck_ok(op_calls_build(profile, false, &calls));
	OP_VEC_EACH(stack, &profile->stacks) {
		OP_LOCAL(op_buffer) path = { 0 };
		ck_ok(op_calls_trace(&calls, stack));
		for (size_t i = calls.path.count; i--;)
			op_buffer_printf(
				&path, "%s%s",
				op_profile_function_name(profile, calls.path.items[i].function),
				calls.path.items[i].recursive ? "*" : "");
		ck_ok(op_strings_addf(&words, "%s=%" PRIu64, op_buffer_text(&path),
				      stack->tally.samples));
	}
	return joined(&words);
}

static const char *name_of_row(const struct op_function_table *table, uint64_t row)
{
	return op_profile_function_name(profile, (uint32_t)table->self.rows.items[row].key.subject);
}

/* "FUNCTION=SAMPLES" for each row of the table's `self` or `totals`. */
static const char *sums(const struct op_function_table *table, const struct op_rows *rows)
{
	struct op_strings words = { 0 };
	for (uint32_t row = 0; row < rows->rows.count; row++)
		ck_ok(op_strings_addf(&words, "%s=%" PRIu64, name_of_row(table, row),
				      rows->rows.items[row].samples));
	return joined(&words);
}

/* "FUNCTION:OTHER=SAMPLES" for each row of its `callers` or `callees`, but for those of itself. */
static const char *arcs(const struct op_function_table *table, const struct op_rows *rows)
{
	struct op_strings words = { 0 };
	OP_VEC_EACH(arc, &rows->rows)
		if (arc->key.owner != OP_ARC_SELF)
			ck_ok(op_strings_addf(&words, "%s:%s=%" PRIu64,
					      name_of_row(table, arc->key.parent),
					      name_of_row(table, arc->key.subject), arc->samples));
	return joined(&words);
}

static const char *own_samples(void)
{
	OP_LOCAL(op_function_table) table = { 0 };
	ck_ok(op_function_table_build(profile, (struct op_function_table_options){ 0 }, &table));
	return sums(&table, &table.self);
}

static const struct op_function_table_options with_calls = { .inclusive = true, .callgraph = true };

/* Selection */

START_TEST(a_program_brings_its_libraries_only_if_they_are_separated)
{
	begin_recording(OP_SEPARATE_LIB);
	add_count('a', 1);
	add_count('x', 2);
	ck_ok(LOAD("/nowhere/program", 0));
	ck_assert_str_eq(own_samples(), "a=1 x=2");
	ck_assert_uint_eq(op_profile_owner(profile, 0, LIBRARY), PROGRAM);
	ck_ok(LOAD("/nowhere/program", .merge = OP_MERGE_LIB));
	ck_assert_str_eq(own_samples(), "a=1 x=2");
	ck_assert_uint_eq(op_profile_owner(profile, 0, LIBRARY), LIBRARY);
	ck_ok(LOAD("/nowhere/program", .regroup = true));
	ck_assert_str_eq(own_samples(), "a=1");
	ck_ok(LOAD("", .exclude_dependent = true));
	ck_assert_str_eq(own_samples(), "a=1");
	ck_ok(LOAD("lib-image:*/library", 0));
	ck_assert_str_eq(own_samples(), "x=2");
	ck_fails(LOAD("image-exclude:*/program", 0), "too strict");
}
END_TEST

/* It goes by the table, so a new key is tested as soon as it has a row. */
START_TEST(every_named_label_key_chooses_samples)
{
	begin_recording(OP_SEPARATE_THREAD | OP_SEPARATE_CPU);
	add_count('c', 4);
	for (uint32_t value = 7; value <= 8; value++) {
		for (uint32_t key = 0; key < OP_LABEL_KEY_COUNT; key++) {
			struct op_label label = { key, value, NULL };
			if (op_label_types[key].is_text)
				label = (struct op_label){ key, 0, value == 7 ? "7" : "8" };
			if (op_label_types[key].name)
				ck_ok(op_labels_add(&session.labels, &context.labels, label));
		}
		add_count(value == 7 ? 'a' : 'b', value);
	}
	static const char *const cases[][2] = {
		{ "7", "a=7" }, { "8,9", "b=8" }, { "[78]", "a=7 b=8" }, { "all", "a=7 b=8 c=4" }
	};
	for (uint32_t key = 0; key < OP_LABEL_KEY_COUNT; key++)
		for (size_t i = 0; op_label_types[key].name && i < OP_COUNT_OF(cases); i++) {
			OP_AUTO_FREE char *term = op_text_format(
				"%s:%s", op_label_types[key].name,
				i == 3 && op_label_types[key].is_text ? "*" : cases[i][0]);
			ck_ok(LOAD(term, .merge = OP_MERGE_ALL));
			ck_assert_str_eq(own_samples(), cases[i][1]);
			ck_assert_uint_eq(profile->columns.count, 1);
		}
	ck_fails(LOAD("tid:7 cpu:8", 0), "too strict");
}
END_TEST

START_TEST(choosing_by_a_label_that_was_not_recorded_says_how_to_record_it)
{
	begin_recording(0);
	add_count('a', 1);
	ck_fails(LOAD("cpu:0", 0), "--separate=cpu");
	ck_fails(LOAD("tid:1", 0), "--separate=thread");
	ck_fails(LOAD("event:MISSES", 0), "choose from event:CYCLES");
}
END_TEST

START_TEST(a_symbol_filter_drops_counts_and_stacks_and_lowers_the_total)
{
	begin_recording(0);
	add_samples("ab", 3);
	add_samples("bc", 5);
	ck_ok(LOAD("", .stacks = true));
	OP_LOCAL(op_symbol_filter) filter = { 0 };
	ck_ok(op_strings_add(&filter.exclude, "b"));
	ck_ok(op_symbol_filter_apply(&filter, profile));
	ck_assert_str_eq(own_samples(), "c=5");
	ck_assert_str_eq(stacks(), "bc=5");
	ck_assert_str_eq(columns(), "CYCLES:1000=5");
}
END_TEST

/* Columns */

START_TEST(columns_are_in_order_of_their_labels_and_a_missing_one_is_last)
{
	begin_recording(OP_SEPARATE_CPU);
	add_count('a', 1);
	set_label(OP_LABEL_CPU, 10);
	add_count('a', 2);
	set_label(OP_LABEL_CPU, 2);
	add_count('a', 4);
	ck_ok(LOAD("", 0));
	ck_assert_str_eq(columns(), "cpu:2=4 cpu:10=2 cpu:all=1");
	ck_ok(LOAD("", .merge = OP_LABEL_BIT(OP_LABEL_CPU)));
	ck_assert_str_eq(columns(), "CYCLES:1000=7");
}
END_TEST

START_TEST(processes_and_threads_are_one_axis)
{
	begin_recording(OP_SEPARATE_THREAD);
	use_thread(20, 20);
	add_count('a', 1);
	use_thread(10, 10);
	add_count('a', 2);
	use_thread(10, 31);
	add_count('a', 4);
	ck_ok(LOAD("", 0));
	ck_assert_str_eq(columns(), "tid:10=2 tid:31=4 tid:20=1");
	ck_ok(LOAD("tid:10,20", 0));
	ck_assert_str_eq(columns(), "tgid:10=2 tgid:20=1");
	ck_ok(LOAD("", .merge = OP_LABEL_BIT(OP_LABEL_TID)));
	ck_assert_str_eq(columns(), "tgid:10=6 tgid:20=1");
}
END_TEST

START_TEST(two_axes_are_refused_unless_the_tool_takes_them)
{
	begin_recording(OP_SEPARATE_CPU);
	set_label(OP_LABEL_CPU, 0);
	add_count('a', 1);
	use_event("MISSES", "cpu", OP_WEIGHT_SAMPLES);
	set_label(OP_LABEL_CPU, 1);
	add_count('a', 2);
	ck_fails(LOAD("", 0), "differ by event and by CPU");
	ck_fails(LOAD("", 0), "add --merge=cpu, or choose one event");
	ck_ok(LOAD("", .any_axes = true));
	ck_assert_str_eq(columns(), "CYCLES:1000 cpu:0=1 MISSES:1000 cpu:1=2");
}
END_TEST

START_TEST(one_event_of_big_and_little_cores_is_one_column)
{
	begin_recording(0);
	add_count('a', 1);
	use_event("CYCLES", "little", OP_WEIGHT_SAMPLES);
	add_count('a', 2);
	ck_ok(LOAD("", 0));
	ck_assert_str_eq(columns(), "CYCLES:1000=3");
}
END_TEST

static void expect_heaviest(const char *event, const char *function, double percent)
{
	OP_LOCAL(op_function_table) table = { 0 };
	OP_LOCAL(op_children) top = { 0 };
	ck_ok(LOAD(event, 0));
	ck_ok(op_function_table_build(profile, (struct op_function_table_options){ 0 }, &table));
	ck_ok(op_children_build(&table.self, 0, &top));
	const struct op_column *column = profile->columns.items;
	const struct op_row_ids rows = op_children_of(&top, OP_NONE);
	op_rows_sort_by_weight(&table.self, column->weight, rows);
	const struct op_tally first = op_rows_tally(&table.self, rows.items[0], 0);
	ck_assert_str_eq(name_of_row(&table, rows.items[0]), function);
	ck_assert_double_eq_tol(op_column_percent(column, first, column->total), percent, 1e-9);
}

START_TEST(rank_and_percentage_go_by_the_weight_that_the_event_states)
{
	begin_recording(0);
	for (int event = 0; event < 2; event++) {
		add_count_at(place_of('a'), (struct op_tally){ 9, 20 });
		add_count_at(place_of('b'), (struct op_tally){ 1, 80 });
		use_event("WAIT", "cpu", OP_WEIGHT_PERIOD);
	}
	expect_heaviest("event:CYCLES", "a", 90);
	expect_heaviest("event:WAIT", "b", 80);
}
END_TEST

/* Stacks and counts */

START_TEST(samples_in_no_stack_get_one_of_a_single_frame)
{
	begin_recording(0);
	add_samples("ab", 3);
	add_count('b', 2);
	ck_ok(LOAD("", .stacks = true));
	ck_assert(profile->has_stacks);
	ck_assert_str_eq(stacks(), "ab=3 b=2");
}
END_TEST

START_TEST(a_stack_never_has_more_samples_than_the_counts)
{
	begin_recording(0);
	add_stack("ab", 9, 0);
	add_count('b', 4);
	ck_ok(LOAD("", .stacks = true));
	ck_assert_str_eq(stacks(), "ab=4");
}
END_TEST

START_TEST(a_recording_without_stacks_is_marked_or_left_out)
{
	begin_recording(0);
	add_samples("ab", 3);
	end_recording();
	begin_recording(0);
	add_count('c', 5);
	ck_ok(LOAD("", .stacks = true));
	ck_assert_str_eq(stacks(), "[no stack]c=5 ab=3");
	ck_ok(LOAD("", .stacks = true, .only_with_stacks = true));
	ck_assert_str_eq(stacks(), "ab=3");
	ck_assert_str_eq(columns(), "CYCLES:1000=3");
	ck_assert(was_said("5 samples were recorded without call stacks"));
}
END_TEST

/* Callers and callees */

START_TEST(recursion_counts_once_in_a_total_and_each_time_in_an_arc)
{
	begin_recording(0);
	add_samples("abbbc", 1);
	add_samples("abdb", 10);
	add_samples("ac", 100);
	ck_ok(LOAD("", .stacks = true));
	ck_assert_str_eq(stacks(), "abb*b*c=1 abdb*=10 ac=100");
	OP_LOCAL(op_function_table) table = { 0 };
	ck_ok(op_function_table_build(profile, with_calls, &table));
	ck_assert_str_eq(sums(&table, &table.self), "a=0 b=10 c=101 d=0");
	ck_assert_str_eq(sums(&table, &table.totals), "a=111 b=11 c=101 d=10");
	ck_assert_str_eq(arcs(&table, &table.callees), "a:b=11 a:c=100 b:b=2 b:c=1 b:d=10 d:b=10");
	ck_assert_str_eq(arcs(&table, &table.callers), "b:a=11 b:b=2 b:d=10 c:a=100 c:b=1 d:b=10");
}
END_TEST

/* The stack is a, b, x, c: the program calls the library, which calls back. */
static void expect_calls_without_the_library(struct op_calls *calls)
{
	ck_ok(op_calls_build(profile, false, calls));
	ck_ok(op_calls_trace(calls, profile->stacks.items));
	const struct op_call *path = calls->path.items;
	ck_assert_uint_eq(calls->path.count, 3);
	ck_assert_str_eq(op_profile_function_name(profile, path[0].function), "c");
	ck_assert_uint_eq(path[0].caller, OP_NONE);
	ck_assert_uint_eq(path[1].caller, path[2].function);
	ck_assert_uint_eq(path[1].site, place_of('a').offset + 1);
	ck_assert_uint_eq(path[2].caller, OP_NONE);
}

START_TEST(no_call_is_made_up_across_a_function_that_is_left_out)
{
	begin_recording(OP_SEPARATE_LIB);
	add_samples("abxc", 1);
	ck_ok(LOAD("", .stacks = true));
	const uint32_t program = PROGRAM;
	OP_LOCAL(op_calls) of_one_image = { .only_image = &program };
	expect_calls_without_the_library(&of_one_image);
	ck_assert_ptr_null(op_profile_opened_binary(profile, LIBRARY));
	OP_LOCAL(op_calls) of_the_owner = { .exclude_dependent = true };
	expect_calls_without_the_library(&of_the_owner);

	OP_LOCAL(op_function_table) table = { 0 };
	struct op_function_table_options options = with_calls;
	options.exclude_dependent = true;
	ck_ok(op_function_table_build(profile, options, &table));
	ck_assert_str_eq(arcs(&table, &table.callees), "a:b=1");
}
END_TEST

/* Folded sessions */

START_TEST(a_folded_stack_keeps_its_function_if_its_range_is_in_one)
{
	begin_recording(0);
	add_stack("ab", 3, FUNCTION_BYTES);
	add_count('b', 3);
	ck_ok(LOAD("", .stacks = true));
	ck_assert_str_eq(stacks(), "ab=3");
	ck_assert(!was_said("folded"));
}
END_TEST

START_TEST(a_folded_stack_over_two_functions_counts_for_its_callers_and_says_so)
{
	begin_recording(0);
	add_stack("ab", 3, 2 * FUNCTION_BYTES);
	add_count('b', 1);
	add_count('c', 2);
	ck_ok(LOAD("", .stacks = true));
	ck_assert_str_eq(stacks(), "a[other]=3");
	ck_assert(was_said("the inner calls of 3 stacks (100.0%) were folded"));
	OP_LOCAL(op_function_table) table = { 0 };
	ck_ok(op_function_table_build(profile, with_calls, &table));
	ck_assert_str_eq(sums(&table, &table.totals), "[other]=3 a=3 b=1 c=2");
}
END_TEST

START_TEST(folded_offsets_are_warned_of_only_where_functions_are_shown)
{
	begin_recording(0);
	add_count('a', 3);
	add_count_at((struct op_frame_key){ .offset = OP_OFFSET_OTHER, .image = PROGRAM },
		     (struct op_tally){ 1, 1000 });
	add_to_ledger(OP_LEDGER_FOLDED, 1);
	ck_ok(LOAD("", 0));
	ck_assert_str_eq(own_samples(), "[other]=1 a=3");
	ck_assert(was_said("1 of 4 samples (25.0%) were folded"));
	ck_ok(LOAD("", .images_only = true));
	ck_assert(!was_said("folded"));
}
END_TEST

START_TEST(samples_that_lost_their_thread_are_warned_of_where_threads_matter)
{
	begin_recording(OP_SEPARATE_THREAD);
	add_count('a', 2);
	add_to_ledger(OP_LEDGER_FOLDED_THREADS, 2);
	use_thread(10, 10);
	add_count('a', 5);
	ck_ok(LOAD("", 0));
	ck_assert(was_said("2 samples lost their thread"));
	ck_ok(LOAD("tid:10", 0));
	ck_assert(was_said("up to 2 more samples may belong here"));
	ck_ok(LOAD("", .merge = OP_MERGE_LABELS));
	ck_assert_uint_eq(messages.count, 0);
}
END_TEST

UNIT_TESTS(a_program_brings_its_libraries_only_if_they_are_separated,
	   every_named_label_key_chooses_samples,
	   choosing_by_a_label_that_was_not_recorded_says_how_to_record_it,
	   a_symbol_filter_drops_counts_and_stacks_and_lowers_the_total,
	   columns_are_in_order_of_their_labels_and_a_missing_one_is_last,
	   processes_and_threads_are_one_axis, two_axes_are_refused_unless_the_tool_takes_them,
	   one_event_of_big_and_little_cores_is_one_column,
	   rank_and_percentage_go_by_the_weight_that_the_event_states,
	   samples_in_no_stack_get_one_of_a_single_frame,
	   a_stack_never_has_more_samples_than_the_counts,
	   a_recording_without_stacks_is_marked_or_left_out,
	   recursion_counts_once_in_a_total_and_each_time_in_an_arc,
	   no_call_is_made_up_across_a_function_that_is_left_out,
	   a_folded_stack_keeps_its_function_if_its_range_is_in_one,
	   a_folded_stack_over_two_functions_counts_for_its_callers_and_says_so,
	   folded_offsets_are_warned_of_only_where_functions_are_shown,
	   samples_that_lost_their_thread_are_warned_of_where_threads_matter)
