/* Labels, weights and branches in the model, and their way through the store.
 *
 * The keys used here are in no table and in no code. So these tests show both that a new key needs
 * no change to the store, and that the keys of a later release are kept. */
#include <stdio.h>

#include "libop/model/merge.h"
#include "libop/store/format/chunks.h"
#include "libop/store/format/rows.h"
#include "libop/store/retention/fold.h"
#include "testsuite/unit/flushes.h"

enum {
	NAME = OP_MOST_LABELS - 3,
	ALIAS,
	LEVEL
};

#define ODD_NAME "a \"name\"\n\xff%s"

static struct op_label text(uint32_t key, const char *value)
{
	return (struct op_label){ key, 0, value };
}

static struct op_label number(uint32_t key, uint64_t value)
{
	return (struct op_label){ key, value, NULL };
}

static uint32_t intern(struct op_labels *labels, const struct op_label *list, size_t count)
{
	uint32_t set = OP_NO_LABELS;
	for (size_t i = 0; i < count; i++)
		MUST(op_labels_add(labels, &set, list[i]));
	return set;
}

#define SET(labels, ...)                                   \
	intern(labels, (struct op_label[]){ __VA_ARGS__ }, \
	       OP_COUNT_OF(((struct op_label[]){ __VA_ARGS__ })))

/* One span, one event and one image. */
static void begin(struct op_session *flush, uint8_t recording, enum op_weight weight)
{
	uint32_t id = 0;
	OP_LOCAL(op_image) image = { .kind = OP_IMAGE_FILE };
	const struct op_event event = { .name = "E",
					.sampling = OP_SAMPLING_OVERFLOW,
					.weight = weight };
	MUST(op_strings_add(&image.paths, "/bin/app"));
	MUST(op_session_add_image(flush, &image, &id));
	MUST(op_session_add_recording(flush, &(struct op_recording){ .uuid = { { recording } } },
				      &id));
	MUST(op_session_add_span(flush, &(struct op_span){ 0 }, &id));
	MUST(op_session_add_event(flush, &event, &id));
}

/* Adds a count and its stack. */
static void hit(struct op_session *flush, uint32_t set, uint64_t offset, struct op_tally tally)
{
	struct op_stack stack = { .tally = tally };
	MUST(op_session_add_context(flush, &(struct op_context){ .labels = set },
				    &stack.key.context));
	MUST(op_session_add_frame(flush, &(struct op_frame_key){ offset, 0, OP_NONE },
				  &stack.key.leaf));
	MUST(op_session_add_stack(flush, &stack));
	MUST(op_session_add_count(flush,
				  &(struct op_count){ { offset, 0, stack.key.context }, tally }));
	for (uint32_t item = OP_LEDGER_RECEIVED; item <= OP_LEDGER_STORED; item++)
		MUST(op_session_add_to_ledger(
			flush, &(struct op_ledger_row){ { 0, 0, item }, tally.samples }));
}

static void hit_named(struct op_session *flush, const char *name, uint64_t level, uint64_t samples)
{
	hit(flush, SET(&flush->labels, text(NAME, name), text(ALIAS, name), number(LEVEL, level)),
	    4, (struct op_tally){ samples, samples });
}

/* Groups the counts by one key, and gives the samples of the group with this label. */
static uint64_t samples_with(const struct op_session *session, struct op_label label)
{
	OP_LOCAL(op_labels) groups = { 0 };
	const uint32_t wanted = SET(&groups, label);
	uint64_t samples = 0;
	OP_VEC_EACH(count, &session->counts) {
		uint32_t set = session->contexts.items[count->key.context].key.labels;
		MUST(op_labels_copy(&groups, &session->labels, OP_LABEL_BIT(label.key), &set));
		samples += set == wanted ? count->tally.samples : 0;
	}
	return samples;
}

static void store(const char *name, const struct op_session *flush, uint64_t budget,
		  bool checkpoint)
{
	OP_SCOPED(op_store) writer = NULL;
	ck_ok(op_store_open(scratch(name), &(struct op_store_options){ budget }, &writer));
	ck_ok(op_store_append(writer, flush));
	if (checkpoint)
		ck_ok(op_store_checkpoint(writer));
}

START_TEST(equal_sets_have_one_id_however_they_were_made)
{
	OP_LOCAL(op_labels) labels = { 0 };
	const uint32_t set =
		SET(&labels, number(OP_LABEL_CPU, 0), text(NAME, "x"), number(LEVEL, 7));
	ck_assert_uint_eq(SET(&labels, number(LEVEL, 1), text(NAME, "x"), number(OP_LABEL_CPU, 0),
			      number(LEVEL, 7)),
			  set);
	ck_assert_uint_ne(SET(&labels, text(NAME, "x")), SET(&labels, number(NAME, 0)));
	ck_assert_uint_eq(op_labels_number(&labels, set, OP_LABEL_CPU, OP_NONE), 0);
	ck_assert_uint_eq(op_labels_number(&labels, set, OP_LABEL_TID, OP_NONE), OP_NONE);
	struct op_label found;
	ck_assert(op_labels_find(&labels, set, NAME, &found));
	ck_assert_str_eq(found.text, "x");

	struct op_sample_labels own = { 0 };
	uint32_t interned = OP_NONE;
	uint32_t kept = set;
	op_sample_labels_set(&own, OP_LABEL_CPU, 0);
	ck_assert(!op_sample_labels_equal(&own, &(struct op_sample_labels){ 0 }));
	ck_ok(op_labels_intern(&labels, &own, &interned));
	ck_ok(op_labels_copy(&labels, &labels, op_label_keys_separated_by(OP_SEPARATE_CPU), &kept));
	ck_assert_uint_eq(interned, kept);
}
END_TEST

START_TEST(new_keys_are_stored_merged_and_grouped)
{
	/* The two sessions number their texts and sets differently. */
	OP_LOCAL(op_session) first = { 0 };
	OP_LOCAL(op_session) second = { 0 };
	begin(&first, 1, OP_WEIGHT_SAMPLES);
	begin(&second, 2, OP_WEIGHT_SAMPLES);
	SET(&first.labels, text(NAME, "unused"));
	hit_named(&first, ODD_NAME, 0, 1);
	hit_named(&first, "", UINT64_MAX, 2);
	hit_named(&second, "", 0, 4);
	hit_named(&second, ODD_NAME, 0, 8);
	store("journal", &first, 0, false);
	store("files", &second, 0, true);
	ck_assert_uint_eq(fingerprint_on_disk(scratch("journal")), fingerprint(&first));
	ck_assert_uint_eq(fingerprint_on_disk(scratch("files")), fingerprint(&second));

	OP_SCOPED(op_import) import = NULL;
	OP_LOCAL(op_strings) warnings = { 0 };
	ck_ok(op_import_begin(scratch("files"), NULL, &import));
	ck_ok(op_import_add_session(import, scratch("journal")));
	ck_ok(op_import_commit(import, &(struct op_import_result){ 0 }, &warnings));
	op_import_free(OP_MOVE(import));
	OP_LOCAL(op_session) merged = { 0 };
	read_cleanly(&merged, scratch("files"));
	ck_ok(op_session_add(&first, &second));
	ck_assert_uint_eq(fingerprint(&merged), fingerprint(&first));
	ck_assert_uint_eq(merged.labels.texts.count, 2);
	ck_assert_uint_eq(samples_with(&merged, text(NAME, ODD_NAME)), 1 + 8);
	ck_assert_uint_eq(samples_with(&merged, text(ALIAS, "")), 2 + 4);
	ck_assert_uint_eq(samples_with(&merged, number(LEVEL, UINT64_MAX)), 2);
}
END_TEST

static void check_folded(const struct op_session *session, uint64_t rare)
{
	uint64_t unlabelled = 0;
	OP_VEC_EACH(count, &session->counts)
		if (session->contexts.items[count->key.context].key.labels == OP_NO_LABELS)
			unlabelled += count->tally.samples;
	ck_assert_uint_eq(check_accounts(session), 2 * rare);
	ck_assert_uint_eq(samples_with(session, text(NAME, "busy")), rare);
	ck_assert_uint_gt(unlabelled, rare / 2);
	ck_assert_uint_eq(op_session_ledger_total(session, OP_LEDGER_FOLDED_THREADS), unlabelled);
	ck_assert_uint_eq(op_session_ledger_total(session, OP_LEDGER_FOLDED), 0);
}

START_TEST(rare_values_of_new_keys_are_folded_to_fit_a_budget)
{
	const uint64_t rare = 10000;
	const uint64_t budget = 200000;
	OP_LOCAL(op_session) flush = { 0 };
	begin(&flush, 1, OP_WEIGHT_SAMPLES);
	hit_named(&flush, "busy", 0, rare);
	for (unsigned i = 0; i < rare; i++) {
		char name[32];
		(void)snprintf(name, sizeof name, "pool-7-thread-%u", i);
		hit_named(&flush, name, 0, 1);
	}
	store("s", &flush, budget, true);
	ck_assert_uint_le(op_store_disk_bytes(scratch("s")), budget * 2 / 5);
	OP_LOCAL(op_session) stored = { 0 };
	read_cleanly(&stored, scratch("s"));
	check_folded(&stored, rare);

	ck_ok(op_session_fold(&flush, budget));
	ck_assert_uint_le(op_session_bytes(&flush), budget);
	check_folded(&flush, rare);
}
END_TEST

START_TEST(the_time_of_generated_code_goes_with_its_address_and_spares_the_thread)
{
	const uint64_t rare = 5000;
	OP_LOCAL(op_session) flush = { 0 };
	begin(&flush, 1, OP_WEIGHT_SAMPLES);
	for (uint64_t time = 0; time <= rare; time++)
		hit(&flush,
		    SET(&flush.labels, number(OP_LABEL_TID, 7), number(OP_LABEL_CODE_TIME, time)),
		    4, (struct op_tally){ time ? 1 : rare, 0 });
	ck_ok(op_session_fold(&flush, 50000));
	ck_assert_uint_le(op_session_bytes(&flush), 50000);
	ck_assert_uint_eq(check_accounts(&flush), 2 * rare);
	ck_assert_uint_eq(samples_with(&flush, number(OP_LABEL_TID, 7)), 2 * rare);
	ck_assert_uint_eq(samples_with(&flush, number(OP_LABEL_CODE_TIME, 0)), rare);
	OP_VEC_EACH(count, &flush.counts) {
		const uint32_t set = flush.contexts.items[count->key.context].key.labels;
		ck_assert_int_eq(
			count->key.offset == OP_OFFSET_OTHER,
			!(op_labels_keys(&flush.labels, set) & op_label_keys_of_address()));
	}
}
END_TEST

START_TEST(folding_goes_by_the_weight_that_the_event_states)
{
	for (enum op_weight weight = OP_WEIGHT_SAMPLES; weight <= OP_WEIGHT_PERIOD; weight++) {
		OP_LOCAL(op_session) flush = { 0 };
		begin(&flush, 1, weight);
		hit(&flush, OP_NO_LABELS, 0, (struct op_tally){ 1, 400000000 });
		hit(&flush, OP_NO_LABELS, 1, (struct op_tally){ 1000, 1000 });
		for (uint64_t offset = 2; offset < 5000; offset++)
			hit(&flush, OP_NO_LABELS, offset, (struct op_tally){ 10, 50000 });
		ck_ok(op_session_fold(&flush, 50000));
		ck_assert_int_eq(!!op_table_find(&flush.counts, &(struct op_count_key){ 0 }),
				 weight == OP_WEIGHT_PERIOD);
		ck_assert_int_eq(!!op_table_find(&flush.counts, &(struct op_count_key){ 1 }),
				 weight == OP_WEIGHT_SAMPLES);
	}
}
END_TEST

START_TEST(labels_that_refer_to_nothing_are_malformed)
{
	static const uint8_t bad[][2] = { { OP_LABEL_TEXT, 0 },
					  { OP_LABEL_REPEATED << 2, 0 },
					  { OP_LABEL_NUMBER, 0x80 } };
	for (size_t i = 0; i < OP_COUNT_OF(bad); i++) {
		struct op_cursor in = op_cursor_over(bad[i], sizeof bad[i], false);
		struct op_label labels[OP_MOST_LABELS];
		op_get_labels(&in, OP_FORMAT_VERSION, NULL, 0, labels);
		ck_assert(in.failed);
	}
}
END_TEST

START_TEST(texts_are_stored_without_what_they_share)
{
	OP_LOCAL(op_session) flush = { 0 };
	begin(&flush, 1, OP_WEIGHT_SAMPLES);
	static const char *const overlapping[] = { "", "a", "aa", "aaa", "aba", "abab", "b" };
	for (size_t i = 0; i < OP_COUNT_OF(overlapping); i++)
		hit_named(&flush, overlapping[i], 0, 1 + i);
	for (unsigned i = 0; i < 200; i++) {
		char name[256];
		OP_SET_TEXT(name, "/%0*u.scope", i < 100 ? 60 : (int)i, i);
		hit_named(&flush, name, 0, 1 + i);
		if (i == 99) {
			OP_LOCAL(op_buffer) packed = { 0 };
			ck_ok(op_flush_pack(&flush, &packed));
			ck_assert_uint_lt(packed.size, flush.labels.text_bytes * 2 / 3);
		}
	}
	store("s", &flush, 0, true);
	ck_assert_uint_eq(fingerprint_on_disk(scratch("s")), fingerprint(&flush));

	OP_LOCAL(op_buffer) texts = { 0 };
	op_buffer_append(&texts, "ab", sizeof "ab");
	struct op_cursor too_much = op_cursor_over("\3", 2, false);
	op_get_label_text(&too_much, 2, &texts);
	ck_assert(too_much.failed);
}
END_TEST

START_TEST(generated_code_keeps_its_addresses_and_a_file_its_mapping)
{
	static const uint64_t offsets[] = { 0x100, 0x9000, UINT64_C(1) << 52,
					    (UINT64_C(1) << 52) + 0x40, UINT64_MAX - 0x20 };
	static const uint64_t addresses[] = { 0x7000, 0x9000, 0x7000, 0x7040, 0x7001 };
	OP_LOCAL(op_session) flush = { 0 };
	begin(&flush, 1, OP_WEIGHT_SAMPLES);
	hit(&flush, OP_NO_LABELS, 0, (struct op_tally){ 1, 1 });
	flush.images.items[0].mapping = (struct op_image_mapping){ 0x1000, 0x401000, 0x2000 };
	OP_LOCAL(op_image) generated = { .kind = OP_IMAGE_ANON };
	ck_ok(op_strings_add(&generated.paths, "anon"));
	for (size_t i = 0; i < OP_COUNT_OF(offsets); i++)
		ck_ok(op_image_add_moved_symbol(&generated, offsets[i], addresses[i], 16, "f"));
	ck_ok(op_session_add_image(&flush, &generated, &(uint32_t){ 0 }));
	store("s", &flush, 0, true);

	OP_LOCAL(op_session) stored = { 0 };
	read_cleanly(&stored, scratch("s"));
	ck_assert_uint_eq(fingerprint(&stored), fingerprint(&flush));
	const struct op_image *image =
		&stored.images.items[stored.images.items[1].kind == OP_IMAGE_ANON];
	for (size_t i = 0; i < OP_COUNT_OF(offsets); i++)
		ck_assert_uint_eq(op_image_address(image, offsets[i] + 15), addresses[i] + 15);
	ck_assert_uint_eq(op_image_address(image, 0x7008), 0x7008);
}
END_TEST

#define PUT_CHUNK(out, type, text) put_chunk(out, type, text, sizeof(text) - 1)

static void put_chunk(struct op_buffer *out, enum op_chunk type, const char *bytes, size_t size)
{
	const size_t chunk = op_put_chunk_begin(out, type);
	op_buffer_append(out, bytes, size);
	if (type <= OP_CHUNK_PARTS)
		op_put_end(out, chunk); /* they are one row */
	op_put_end(out, chunk);
}

/* What the golden sessions of format 1 do not hold, as the bytes that its writer gave. */
START_TEST(format_1_reads_as_the_model_of_today)
{
	OP_LOCAL(op_buffer) bytes = { 0 };
	op_put_fragment_begin(&bytes);
	bytes.bytes[OP_FORMAT_MAGIC_BYTES] = 1;
	PUT_CHUNK(&bytes, OP_CHUNK_RECORDINGS,
		  "recording's UUIDthat of the boot\0\0\0\0\0\0\0\0\4\0\0");
	PUT_CHUNK(&bytes, OP_CHUNK_SPANS, "\0\0\0\0\0\0\0");
	PUT_CHUNK(&bytes, OP_CHUNK_EVENTS, "trace\0\0\0\0\0\0\144\0\0\1\5\3\0\0");
	PUT_CHUNK(&bytes, OP_CHUNK_IMAGES, "\1\0\0\0\1/a\0\0\0\0\0\0\0\0\0");
	PUT_CHUNK(&bytes, OP_CHUNK_IMAGES, "\5\0\0\0\1anon\0\0\0\0\0\0\0\0\0");
	PUT_CHUNK(&bytes, OP_CHUNK_CONTEXTS, "\0\0\1\1\11\0");
	PUT_CHUNK(&bytes, OP_CHUNK_BRANCHES, "\0\0\20\0\4\7");
	PUT_CHUNK(&bytes, OP_CHUNK_SYMBOLS, "\1\220\200\200\200\200\200\200\10\4f\0");
	ck_ok(op_put_fragment_end(&bytes, 0));

	OP_LOCAL(op_session) old = { 0 };
	ck_ok(op_flush_unpack(&bytes, &old));
	ck_assert_int_eq(old.events.items[0].weight, OP_WEIGHT_PERIOD);
	ck_assert_uint_eq(old.contexts.items[0].key.labels,
			  SET(&old.labels, number(OP_LABEL_TGID, 0), number(OP_LABEL_TID, 8)));
	const struct op_branch *branch = &old.branches.items[0];
	ck_assert(branch->key.to == 18 && branch->taken == 7 && branch->count == 7);
	ck_assert_uint_eq(op_image_address(&old.images.items[1], (UINT64_C(1) << 52) + 17), 17);

	store("s", &old, 0, true);
	ck_assert_uint_eq(fingerprint_on_disk(scratch("s")), fingerprint(&old));
}
END_TEST

UNIT_TESTS(format_1_reads_as_the_model_of_today, equal_sets_have_one_id_however_they_were_made,
	   new_keys_are_stored_merged_and_grouped,
	   rare_values_of_new_keys_are_folded_to_fit_a_budget,
	   the_time_of_generated_code_goes_with_its_address_and_spares_the_thread,
	   folding_goes_by_the_weight_that_the_event_states,
	   labels_that_refer_to_nothing_are_malformed, texts_are_stored_without_what_they_share,
	   generated_code_keeps_its_addresses_and_a_file_its_mapping)
