/* Which symbols of two profiles are taken for the same one in a differential report. */
#include "pp/views/tables/pairing.h"
#include "libop/store/store.h"
#include "pp/profile/load/load.h"
#include "testsuite/unit/unit.h"

/* A list of these ends with a NULL path. The names are saved in the session, so no file is needed.
 */
struct sampled {
	const char *path;
	const char *function;
	uint64_t samples;
};

#define SAMPLES(...) ((const struct sampled[]){ __VA_ARGS__, { NULL } })

static struct op_report_options options;
static const char *later_event = "CYCLES";

/* The two sides are different builds, with their functions at different addresses. */
static void add_samples(struct op_session *session, struct op_context context, bool later,
			const struct sampled *sampled)
{
	const uint64_t offset = 0x1000 * (1 + later) + 0x10 * session->counts.count;
	OP_LOCAL(op_image) image = { .kind = OP_IMAGE_FILE };
	const uint64_t build = op_checksum_of(sampled->path, strlen(sampled->path)) + later;
	op_identity_set_build_id(&image.identity, (const uint8_t *)&build, sizeof build);
	ck_ok(op_strings_add(&image.paths, sampled->path));
	ck_ok(op_vec_push(
		&image.segments,
		(struct op_segment){ .file_size = 1 << 20, .memory_size = 1 << 20, .flags = 1 }));
	ck_ok(op_image_add_symbol(&image, offset, 0x10, sampled->function));
	struct op_count count = { .key.offset = offset, .tally.samples = sampled->samples };
	ck_ok(op_session_add_image(session, &image, &count.key.image));
	context.application = count.key.image;
	ck_ok(op_session_add_context(session, &context, &count.key.context));
	ck_ok(op_session_add_count(session, &count));
}

static struct op_profile *load(bool later, const struct sampled *sampled,
			       struct op_strings *messages)
{
	OP_LOCAL(op_session) session = { 0 };
	struct op_span span = { .end_boot_ns = 1000 };
	struct op_event event = { .count = 1000, .sampling = OP_SAMPLING_OVERFLOW, .user = true };
	struct op_context context = { 0 };
	OP_SET_TEXT(event.name, "%s", later ? later_event : "CYCLES");
	ck_ok(op_session_add_recording(&session, &(struct op_recording){ .uuid.bytes = { 1 } },
				       &span.recording));
	ck_ok(op_session_add_span(&session, &span, &context.span));
	ck_ok(op_session_add_event(&session, &event, &context.event));
	for (; sampled->path; sampled++)
		add_samples(&session, context, later, sampled);

	OP_AUTO_FREE char *word = op_text_format("session:%s/%d", unit_scratch_dir(), later);
	struct op_store *store = NULL;
	ck_ok(op_store_open(strchr(word, ':') + 1, &(struct op_store_options){ 0 }, &store));
	ck_ok(op_store_append(store, &session));
	op_store_free(store);

	OP_LOCAL(op_profile_spec) spec = { 0 };
	ck_ok(op_profile_spec_parse(&(struct op_strings){ &word, 1, 1 }, &spec));
	const struct op_profile_request request = { .options = &options.common, .spec = &spec };
	struct op_profile *profile = NULL;
	ck_ok(op_profile_load(&request, messages, &profile));
	return profile;
}

/* A line for each pair, in the order of their names: the name, and its percentage before and after.
 * Or the cause of a refusal. */
static void expect_pairs(const struct sampled *before, const struct sampled *after,
			 const char *expected)
{
	OP_LOCAL(op_strings) messages = { 0 };
	OP_LOCAL(op_report) report = { .options = &options, .messages = &messages };
	report.baseline = load(false, before, &messages);
	report.profile = load(true, after, &messages);
	OP_LOCAL(op_pairing) pairing = { 0 };
	OP_SCOPED(op_error) err = op_pairing_build(&report, &pairing);
	OP_LOCAL(op_strings) lines = { 0 };
	OP_VEC_EACH(symbol, &pairing.shown) {
		const struct op_change change = op_pairing_change(&pairing, symbol->self.row, 0);
		ck_ok(op_strings_addf(&lines, "%s %g %g\n",
				      op_profile_function(symbol->profile, symbol->function)->name,
				      change.before, change.after));
		if (change.before > 0)
			ck_assert_double_eq_tol(change.before * (1 + change.relative / 100),
						change.after, 1e-9);
	}
	op_strings_sort_from(&lines, 0);
	OP_LOCAL(op_buffer) text = { 0 };
	OP_VEC_EACH(line, &lines)
		op_buffer_printf(&text, "%s", *line);
	ck_assert_str_eq(err ? err->cause : op_buffer_text(&text), expected);
}

START_TEST(symbols_meet_by_name_across_builds)
{
	expect_pairs(SAMPLES({ "/x/app", "kept", 30 }, { "/x/app", "gone", 10 }),
		     SAMPLES({ "/x/app", "new", 100 }, { "/x/app", "kept", 100 }),
		     "gone 25 0\nkept 75 50\nnew 0 50\n");
}
END_TEST

START_TEST(one_name_in_two_images_is_two_symbols)
{
	expect_pairs(SAMPLES({ "/x/app", "init", 1 }, { "/x/lib", "init", 3 }),
		     SAMPLES({ "/x/lib", "init", 1 }, { "/x/app", "init", 9 }),
		     "init 25 90\ninit 75 10\n");
}
END_TEST

START_TEST(builds_in_their_own_directories_meet_by_base_name)
{
	expect_pairs(SAMPLES({ "/old/app", "work", 1 }, { "/old/lib", "work", 3 }),
		     SAMPLES({ "/new/app", "work", 1 }, { "/new/lib", "work", 1 }),
		     "work 25 50\nwork 75 50\n");
}
END_TEST

START_TEST(a_path_that_both_have_is_kept_apart_from_its_namesakes)
{
	expect_pairs(SAMPLES({ "/a/app", "work", 1 }, { "/b/app", "work", 3 }),
		     SAMPLES({ "/b/app", "work", 1 }, { "/c/app", "work", 9 }),
		     "work 25 90\nwork 75 10\n");
}
END_TEST

START_TEST(suffixes_that_change_with_each_build_are_ignored)
{
	expect_pairs(SAMPLES({ "/x/app", "_ZN3app4work17h0123456789abcdefE", 2 },
			     { "/x/app", "f.llvm.111", 1 }, { "/x/app", "g.lto_priv.0", 1 }),
		     SAMPLES({ "/x/app", "_ZN3app4work17hfedcba9876543210E", 1 },
			     { "/x/app", "f.llvm.222", 3 }, { "/x/app", "g", 6 }),
		     "_ZN3app4work17hfedcba9876543210E 50 10\nf.llvm.222 25 30\ng 25 60\n");
}
END_TEST

START_TEST(overloads_stay_apart_and_equal_names_add_up)
{
	expect_pairs(
		SAMPLES({ "/x/app", "_Z1fi", 2 }, { "/x/app", "twin", 1 }, { "/x/app", "twin", 1 }),
		SAMPLES({ "/x/app", "_Z1fd", 1 }, { "/x/app", "twin", 3 }),
		"_Z1fd 0 25\n_Z1fi 50 0\ntwin 50 75\n");
}
END_TEST

START_TEST(the_threshold_is_met_on_either_side)
{
	options.threshold = 10;
	expect_pairs(SAMPLES({ "/x/app", "shrank", 98 }, { "/x/app", "grew", 1 },
			     { "/x/app", "small", 1 }),
		     SAMPLES({ "/x/app", "shrank", 1 }, { "/x/app", "grew", 90 },
			     { "/x/app", "small", 9 }),
		     "grew 1 90\nshrank 98 1\n");
}
END_TEST

START_TEST(a_filter_may_leave_nothing_of_one_side)
{
	ck_ok(op_strings_add(&options.filter.include, "new"));
	expect_pairs(SAMPLES({ "/x/app", "kept", 1 }),
		     SAMPLES({ "/x/app", "kept", 1 }, { "/x/app", "new", 1 }), "new 0 100\n");
}
END_TEST

START_TEST(different_events_are_refused)
{
	later_event = "MISSES";
	expect_pairs(SAMPLES({ "/x/app", "work", 1 }), SAMPLES({ "/x/app", "work", 1 }),
		     "the two profiles do not measure the same thing: one has CYCLES where the "
		     "other has MISSES");
}
END_TEST

UNIT_TESTS(symbols_meet_by_name_across_builds, one_name_in_two_images_is_two_symbols,
	   builds_in_their_own_directories_meet_by_base_name,
	   a_path_that_both_have_is_kept_apart_from_its_namesakes,
	   suffixes_that_change_with_each_build_are_ignored,
	   overloads_stay_apart_and_equal_names_add_up, the_threshold_is_met_on_either_side,
	   a_filter_may_leave_nothing_of_one_side, different_events_are_refused)
