#include "testsuite/unit/flushes.h"

#include <glob.h>
#include <limits.h>
#include <stdio.h>

#include "libop/base/clock.h"

#define IMAGES 4
#define PERIOD 1000
#define MIDNIGHT_NS (INT64_C(20000) * 86400 * 1000000000)

const struct op_read_options everything = { .stacks = true,
					    .branches = true,
					    .by_span = true,
					    .timeline = OP_TIMELINE_SAMPLES,
					    .waits = true };

static void add_images(struct op_session *session, uint32_t *ids)
{
	static const char *const paths[IMAGES] = { "/usr/bin/app", "/lib/libc.so.6",
						   OP_NAME_KALLSYMS, "[vdso]" };
	static const enum op_image_kind kinds[IMAGES] = { OP_IMAGE_FILE, OP_IMAGE_FILE,
							  OP_IMAGE_KERNEL, OP_IMAGE_VDSO };
	for (uint8_t i = 0; i < IMAGES; i++) {
		OP_LOCAL(op_image) image = { .kind = kinds[i], .elf_machine = 40, .word_bytes = 4 };
		const uint8_t build_id[20] = { 0xab, i };
		op_identity_set_build_id(&image.identity, build_id, sizeof build_id);
		MUST(op_strings_add(&image.paths, paths[i]));
		MUST(op_vec_push(&image.segments,
				 (struct op_segment){ 0, 1 << 20, 0x8000, 1 << 20, 5 }));
		if (image.kind == OP_IMAGE_KERNEL) {
			MUST(op_image_add_anchor(&image, "_text", 0));
			MUST(op_image_add_symbol(&image, 0, 64, "first_function"));
			MUST(op_image_add_symbol(&image, 64, 1 << 20, "second_function"));
		}
		if (image.kind == OP_IMAGE_VDSO)
			op_buffer_append(&image.contents, "\177ELF\0vdso", 9);
		MUST(op_session_add_image(session, &image, &ids[i]));
	}
}

static uint32_t add_span(struct op_session *session, struct flush flush)
{
	char hostname[] = "board";
	struct op_recording recording = { .hostname = hostname, .cpu_count = 2 };
	recording.uuid.bytes[0] = (uint8_t)(flush.recording * 37);
	recording.uuid.bytes[1] = (uint8_t)(flush.recording >> 8);
	const uint64_t length_ns = (flush.seconds ? flush.seconds : 60) * OP_SECOND_NS;
	struct op_span span = { .first_sequence = flush.sequence,
				.last_sequence = flush.sequence,
				.start_boot_ns = flush.sequence * length_ns,
				.end_boot_ns = (flush.sequence + 1) * length_ns,
				.wall_offset_ns =
					MIDNIGHT_NS + flush.recording * INT64_C(3600000000000),
				.wall_clock_set = true };
	uint32_t id = 0;
	MUST(op_session_add_recording(session, &recording, &span.recording));
	MUST(op_session_add_span(session, &span, &id));
	return id;
}

static unsigned below(unsigned *seed, unsigned limit)
{
	return (unsigned)rand_r(seed) % limit;
}

static void add_stack(struct op_session *session, const struct op_count *count,
		      const uint32_t *images, unsigned *seed)
{
	struct op_stack stack = { { OP_NONE, count->key.context, below(seed, OP_STACK_UNREAD + 1) },
				  count->tally };
	for (unsigned depth = below(seed, 3); depth; depth--) {
		const struct op_frame_key caller = { below(seed, 3), images[depth],
						     stack.key.leaf };
		MUST(op_session_add_frame(session, &caller, &stack.key.leaf));
	}
	const struct op_frame_key leaf = { count->key.offset, count->key.image, stack.key.leaf };
	MUST(op_session_add_frame(session, &leaf, &stack.key.leaf));
	MUST(op_session_add_stack(session, &stack));
}

static void add_branch(struct op_session *session, const struct op_count *count,
		       const uint32_t *images, unsigned *seed)
{
	struct op_branch branch = {
		.key = { .from = count->key.offset,
			 .from_image = count->key.image,
			 .context = count->key.context },
	};
	op_branch_set_count(&branch, 1, count->key.offset % 8 ? 5 : 1);
	branch.key.to = below(seed, 50);
	branch.key.to_image = images[below(seed, 2)];
	branch.key.flags = below(seed, 8);
	branch.key.run_end = branch.key.flags & OP_BRANCH_HAS_RUN ? branch.key.to + 12 : 0;
	branch.judged = below(seed, 2);
	branch.mispredicted = branch.judged & below(seed, 2);
	if (!(branch.key.to % 5)) {
		const struct op_frame_key caller = { branch.key.to % 3, images[1], OP_NONE };
		branch.key.flags |= OP_BRANCH_HAS_CALLER;
		MUST(op_session_add_frame(session, &caller, &branch.key.caller));
	}
	MUST(op_session_add_branch(session, &branch));
}

static void add_timed(struct op_session *session, const struct op_count *count, unsigned *seed)
{
	const struct op_timeline *timeline = &session->timeline;
	const struct op_interval *interval =
		&timeline->intervals.items[timeline->intervals.count - 1];
	struct op_timed entry = {
		.interval = (uint32_t)timeline->intervals.count - 1,
		.step = below(seed, op_step_at(interval, interval->end_ns)),
		.context = count->key.context,
		.leaf = OP_NONE,
		.thread = { below(seed, 3) - 1, below(seed, 3) - 1 },
		.has_stack = (uint16_t)below(seed, 2),
		.kept = below(seed, 3),
		.tally = count->tally,
	};
	entry.stack_end = entry.has_stack ? OP_STACK_COMPLETE : OP_STACK_UNCHECKED;
	if (entry.kept)
		MUST(op_session_add_frame(
			session,
			&(struct op_frame_key){ count->key.offset, count->key.image, OP_NONE },
			&entry.leaf));
	MUST(op_vec_push(&session->timeline.entries, entry));
	if (below(seed, 8))
		return;

	const struct op_party nobody = { { OP_NONE, OP_NONE }, OP_NONE, OP_NONE };
	const struct op_party party = { { 7, 8 + below(seed, 2) }, entry.context, entry.leaf };
	struct op_wait wait = { .waiter = party, .stack_end = entry.stack_end };
	wait.waker = below(seed, 2) ? party : nobody;
	wait.cpu_holder = below(seed, 2) ? party : nobody;
	wait.flags = (uint16_t)below(seed, 2 * OP_WAIT_JOINED);
	wait.start_ns = op_step_start_ns(interval, entry.step) + below(seed, 1 << 20);
	wait.end_ns = wait.start_ns + below(seed, 1 << 30);
	wait.woken_ns = below(seed, 2) ? wait.end_ns - 5 : 0;
	if (wait.flags & OP_WAIT_JOINED) {
		wait.count = 3;
		wait.joined_ns = (wait.end_ns - wait.start_ns) / 2;
		wait.joined_cpu_ns = wait.joined_ns / 2;
	}
	MUST(op_vec_push(&session->timeline.waits, wait));
}

static void begin_timeline(struct op_session *session, uint32_t id)
{
	const struct op_span *span = &session->spans.items[id];
	char text[] = "a\nmark";
	MUST(op_vec_push(&session->timeline.intervals,
			 (struct op_interval){ .span = id,
					       .start_ns = span->start_boot_ns,
					       .end_ns = span->end_boot_ns,
					       .step_ns = 10 * OP_MILLISECOND_NS }));
	MUST(op_timeline_add_mark(&session->timeline,
				  (struct op_mark){ id, span->start_boot_ns + 9, text }));
}

static void note(struct op_session *session, const struct op_context *context, uint32_t item)
{
	MUST(op_session_add_to_ledger(
		session, &(struct op_ledger_row){ { context->span, context->event, item }, 1 }));
}

void make_flush(struct op_session *session, struct flush flush)
{
	const struct op_event events[] = {
		{ .name = "TIMER", .count = PERIOD, .user = true, .sampling = OP_SAMPLING_TIMER },
		{ .name = "CYCLES", .frequency_hz = 99, .sampling = OP_SAMPLING_OVERFLOW },
	};
	uint32_t event_ids[2];
	uint32_t images[IMAGES];
	for (size_t i = 0; i < 2; i++)
		MUST(op_session_add_event(session, &events[i], &event_ids[i]));
	add_images(session, images);
	struct op_context context = { .span = add_span(session, flush) };
	unsigned seed = flush.recording * 100003 + (unsigned)flush.sequence;
	unsigned timeline_seed = ~seed;
	if (flush.timeline)
		begin_timeline(session, context.span);
	for (unsigned i = 0; i < (flush.samples ? flush.samples : FLUSH_SAMPLES); i++) {
		const unsigned event = below(&seed, 4) == 0;
		context.event = event_ids[event];
		context.application = below(&seed, 9) ? images[0] : OP_NONE;
		const uint32_t pid = 100 + below(&seed, 2);
		for (uint32_t key = OP_LABEL_TGID; key <= OP_LABEL_TID; key++)
			MUST(op_labels_add(&session->labels, &context.labels,
					   (struct op_label){ key, pid, NULL }));
		struct op_count count = { .tally = { 1, event ? below(&seed, 5000) : PERIOD } };
		count.key.image = images[i % IMAGES];
		count.key.offset =
			i % 3 ? UINT64_C(4) * below(&seed, flush.spread ? flush.spread : 30) : 0;
		MUST(op_session_add_context(session, &context, &count.key.context));
		MUST(op_session_add_count(session, &count));
		if (flush.timeline)
			add_timed(session, &count, &timeline_seed);
		if (below(&seed, 2))
			add_stack(session, &count, images, &seed);
		if (!below(&seed, 4))
			add_branch(session, &count, images, &seed);
		note(session, &context, OP_LEDGER_RECEIVED);
		note(session, &context, OP_LEDGER_STORED);
	}
	note(session, &context, OP_LEDGER_RECEIVED);
	note(session, &context, OP_LEDGER_LOST_RING);
}

void make_flushes(struct op_session *session, struct flush flush, uint64_t end)
{
	for (; flush.sequence < end; flush.sequence++)
		make_flush(session, flush);
}

void append_flushes(struct op_store *store, struct flush flush, uint64_t end)
{
	for (; flush.sequence < end; flush.sequence++) {
		OP_LOCAL(op_session) session = { 0 };
		make_flush(&session, flush);
		MUST(op_store_append(store, &session));
	}
}

void write_session(const char *path, struct flush flush, uint64_t end, bool checkpoint)
{
	OP_SCOPED(op_store) store = NULL;
	MUST(op_store_open(path, &(struct op_store_options){ 0 }, &store));
	append_flushes(store, flush, end);
	if (checkpoint)
		MUST(op_store_checkpoint(store));
}

static char *next_path(void)
{
	static char paths[16][PATH_MAX];
	static size_t next;
	return paths[next++ % OP_COUNT_OF(paths)];
}

const char *scratch(const char *name)
{
	char *path = next_path();
	(void)snprintf(path, PATH_MAX, "%s/%s", unit_scratch_dir(), name);
	return path;
}

const char *file_like(const char *directory, const char *pattern)
{
	char *path = next_path();
	(void)snprintf(path, PATH_MAX, "%s/%s", directory, pattern);
	glob_t found;
	if (glob(path, 0, NULL, &found))
		ck_abort_msg("nothing matches %s", path);
	(void)snprintf(path, PATH_MAX, "%s", found.gl_pathv[0]);
	globfree(&found);
	return path;
}

void read_cleanly(struct op_session *session, const char *path)
{
	OP_LOCAL(op_strings) warnings = { 0 };
	MUST(op_session_read(session, path, &everything, &warnings));
	if (warnings.count)
		ck_abort_msg("warning: %s", warnings.items[0]);
}

#define MIX(...) \
	op_checksum_of((const uint64_t[]){ __VA_ARGS__ }, sizeof(uint64_t[]){ __VA_ARGS__ })

static uint64_t of_image(const struct op_session *session, uint32_t id)
{
	return id == OP_NONE
		       ? 0
		       : op_checksum_of(&session->image_ids.items[id], sizeof(struct op_digest));
}

static uint64_t of_source(const struct op_session *session, uint32_t span, uint32_t event)
{
	const struct op_uuid *uuid =
		&session->recordings.items[session->spans.items[span].recording].uuid;
	return MIX(op_checksum_of(uuid, sizeof *uuid),
		   event == OP_NONE ? 0 : session->events.items[event].sampling);
}

static uint64_t of_context(const struct op_session *session, uint32_t id)
{
	const struct op_context *context = &session->contexts.items[id].key;
	uint64_t hash = MIX(of_source(session, context->span, context->event),
			    of_image(session, context->application));
	struct op_label labels[OP_MOST_LABELS];
	for (size_t i = op_labels_list(&session->labels, context->labels, labels); i--;) {
		const char *text = labels[i].text;
		hash = MIX(hash, labels[i].key,
			   text ? op_checksum_of(text, strlen(text)) : labels[i].number);
	}
	return hash;
}

static uint64_t of_frames(const struct op_session *session, uint32_t id)
{
	uint64_t hash = 0;
	for (; id != OP_NONE; id = session->frames.items[id].key.parent)
		hash = MIX(hash, of_image(session, session->frames.items[id].key.image),
			   session->frames.items[id].key.offset);
	return hash;
}

static uint64_t of_party(const struct op_session *session, const struct op_party *party)
{
	return party->context == OP_NONE
		       ? 0
		       : MIX(of_context(session, party->context), of_frames(session, party->leaf),
			     party->thread.pid, party->thread.tid);
}

static uint64_t of_timeline(const struct op_session *session)
{
	const struct op_timeline *timeline = &session->timeline;
	uint64_t sum = 0;
	OP_VEC_EACH(row, &timeline->intervals) {
		const uint64_t kind = MIX(of_source(session, row->span, OP_NONE), row->step_ns,
					  row->thinning, row->interest);
		sum += MIX(kind, row->end_ns) - MIX(kind, row->start_ns);
	}
	OP_VEC_EACH(row, &timeline->entries) {
		const uint64_t key =
			MIX(of_party(session,
				     &(struct op_party){ row->thread, row->context, row->leaf }),
			    op_step_start_ns(&timeline->intervals.items[row->interval], row->step),
			    row->has_stack, row->stack_end);
		sum += row->tally.samples * MIX(key, 9) + row->tally.period * MIX(key, 10) +
		       row->kept * MIX(key, 11);
	}
	OP_VEC_EACH(row, &timeline->marks)
		sum += MIX(of_source(session, row->span, OP_NONE), row->time_ns,
			   op_checksum_of(row->text, strlen(row->text)));
	OP_VEC_EACH(row, &timeline->waits)
		sum += MIX(of_party(session, &row->waiter), of_party(session, &row->waker),
			   of_party(session, &row->cpu_holder), row->stack_end, row->flags,
			   row->start_ns, row->woken_ns, row->end_ns, row->count, row->joined_ns,
			   row->joined_cpu_ns);
	return sum;
}

/* Each value times a hash of its key, so that it is the same however rows are split or joined. */
uint64_t fingerprint(const struct op_session *session)
{
	uint64_t sum = of_timeline(session);
	OP_VEC_EACH(row, &session->counts) {
		const uint64_t key = MIX(of_context(session, row->key.context),
					 of_image(session, row->key.image), row->key.offset);
		sum += row->tally.samples * MIX(key, 1) + row->tally.period * MIX(key, 2);
	}
	OP_VEC_EACH(row, &session->stacks) {
		const uint64_t key = MIX(of_context(session, row->key.context),
					 of_frames(session, row->key.leaf), row->key.end);
		sum += row->tally.samples * MIX(key, 3) + row->tally.period * MIX(key, 4);
	}
	OP_VEC_EACH(row, &session->branches) {
		const uint64_t key = MIX(
			of_context(session, row->key.context), row->key.from, row->key.to,
			row->key.run_end, of_image(session, row->key.from_image),
			of_image(session, row->key.to_image), row->key.flags,
			row->key.flags & OP_BRANCH_HAS_CALLER ? of_frames(session, row->key.caller)
							      : 0);
		sum += row->taken * MIX(key, 5) + row->judged * MIX(key, 6) +
		       row->mispredicted * MIX(key, 7) + row->count * MIX(key, 8);
	}
	OP_VEC_EACH(row, &session->ledger)
		sum += row->value *
		       MIX(of_source(session, row->key.span, row->key.event), row->key.item);
	OP_VEC_EACH(image, &session->images) {
		sum += MIX(op_checksum_of(image->paths.items[0], strlen(image->paths.items[0])),
			   op_checksum_of(op_buffer_text(&image->contents), image->contents.size),
			   image->elf_machine, image->anchors.count, image->mapping.file_offset,
			   image->mapping.start, image->mapping.length);
		OP_VEC_EACH(segment, &image->segments)
			sum += MIX(segment->vaddr, segment->file_size, segment->flags);
		OP_VEC_EACH(symbol, &image->symbols)
			sum += MIX(symbol->offset, symbol->size, symbol->displacement,
				   op_checksum_of(symbol->name, strlen(symbol->name)));
	}
	return sum;
}

uint64_t fingerprint_on_disk(const char *path)
{
	OP_LOCAL(op_session) session = { 0 };
	read_cleanly(&session, path);
	return fingerprint(&session);
}

uint64_t fingerprint_of_flushes(struct flush flush, uint64_t end)
{
	OP_LOCAL(op_session) session = { 0 };
	make_flushes(&session, flush, end);
	return fingerprint(&session);
}

static void add_to_program(struct op_session *programs, const struct op_session *session,
			   uint32_t context_id, struct op_tally tally)
{
	const struct op_context *context = &session->contexts.items[context_id].key;
	const struct op_count row = { { context->span, context->application, context->event },
				      tally };
	MUST(op_session_add_count(programs, &row));
}

/* A whole stack has its count. A folded one has the samples of its program's counts. */
static void check_stacks(const struct op_session *session)
{
	OP_LOCAL(op_session) leaves = { 0 };
	OP_LOCAL(op_session) programs = { 0 }; /* in a count's tally: counted, and in stacks */
	OP_VEC_EACH(row, &session->counts)
		add_to_program(&programs, session, row->key.context,
			       (struct op_tally){ row->tally.samples, 0 });
	OP_VEC_EACH(row, &session->stacks) {
		const struct op_frame_key *leaf = &session->frames.items[row->key.leaf].key;
		add_to_program(&programs, session, row->key.context,
			       (struct op_tally){ 0, row->tally.samples });
		if (!row->key.reach)
			MUST(op_session_add_count(
				&leaves,
				&(struct op_count){ { leaf->offset, leaf->image, row->key.context },
						    row->tally }));
	}
	OP_VEC_EACH(leaf, &leaves.counts) {
		const struct op_count *count = op_table_find(&session->counts, &leaf->key);
		if (!count || count->tally.samples < leaf->tally.samples)
			ck_abort_msg("a stack has samples that no count has");
	}
	OP_VEC_EACH(program, &programs.counts)
		if (program->tally.samples < program->tally.period)
			ck_abort_msg("a program's stacks have samples that its counts do not");
}

uint64_t check_accounts(const struct op_session *session)
{
	uint64_t counted = 0;
	uint64_t folded = 0;
	uint64_t lost = 0;
	OP_VEC_EACH(row, &session->counts) {
		counted += row->tally.samples;
		folded += row->key.offset == OP_OFFSET_OTHER ? row->tally.samples : 0;
	}
	OP_VEC_EACH(row, &session->ledger)
		lost += op_ledger_is_loss(row->key.item) ? row->value : 0;
	ck_assert_uint_eq(op_session_ledger_total(session, OP_LEDGER_STORED), counted);
	ck_assert_uint_eq(op_session_ledger_total(session, OP_LEDGER_RECEIVED), counted + lost);
	ck_assert_uint_eq(op_session_ledger_total(session, OP_LEDGER_FOLDED), folded);
	check_stacks(session);
	return counted;
}
