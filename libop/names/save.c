/* The rows of the flush are visited twice: to collect the addresses that need a name, and then, if
 * there is generated code, to find each row's final offsets. The flush changes only at the end, so
 * that an error leaves it whole. */
#include "libop/names/save.h"

#include "libop/model/sample_log.h"

/* Rows are taken in batches with about this many addresses and times, to bound the memory. */
enum {
	MOST_PLACES = 1 << 16
};

/* The time of a sample that has no OP_LABEL_CODE_TIME. */
#define UNTIMED UINT64_MAX

struct place {
	struct place_key {
		uint64_t image, address, from_ns;
	} key;
	uint64_t to_ns;
	uint64_t samples;
	uint64_t offset; /* where they are stored */
};

/* A frame or a context of the flush. A frame's is valid for one time and one pass. */
struct copy {
	uint64_t time_ns;
	uint32_t pass;
	uint32_t id; /* in `named` */
};

struct saver {
	struct op_session *flush;
	const struct op_namer *namers;
	OP_TABLE(struct place) places;
	uint64_t samples; /* of the count that is being visited; else 0 */
	uint64_t unnamed; /* samples that a limit left without names */

	uint32_t pass;
	bool copies; /* there is a second pass over each batch */
	bool copying;
	struct op_session named; /* has only the tables that are replaced */
	struct copy *contexts, *frames;

	/* Counts and stacks are most of a flush, so they are changed in place. These have what is
	 * new of each, and then of each of the log's; but only offsets that may have moved. */
	OP_VEC(uint64_t) offsets;
	OP_VEC(uint32_t) leaves;

	OP_VEC(uint32_t) chain;
};

static void saver_release(struct saver *saver)
{
	op_table_release(&saver->places);
	op_session_release(&saver->named);
	free(saver->contexts);
	free(saver->frames);
	op_vec_release(&saver->offsets);
	op_vec_release(&saver->leaves);
	op_vec_release(&saver->chain);
}

static struct op_error *visit_offset(struct saver *saver, uint32_t image, uint64_t time_ns,
				     uint64_t *offset)
{
	const struct op_namer *namer = &saver->namers[image];
	if (!namer->ask || *offset == OP_OFFSET_OTHER)
		return NULL;
	const bool timed = time_ns != UNTIMED && namer->step_ns;
	const struct place_key key = { image, *offset, timed ? time_ns : namer->earliest_ns };
	struct place *place = op_table_put(&saver->places, &key);
	if (!place)
		return op_error_no_memory();
	if (saver->copying)
		*offset = place->offset;
	else
		place->to_ns =
			OP_MAX(place->to_ns, timed ? time_ns + namer->step_ns - 1 : UINT64_MAX);
	place->samples += saver->samples;
	return NULL;
}

/* Visits a frame and its callers, as far as this pass has not seen them with this time. */
static struct op_error *visit_frames(struct saver *saver, uint64_t time_ns, uint32_t *id)
{
	const struct op_frame *const frames = saver->flush->frames.items;
	struct copy *const copies = saver->frames;
	for (uint32_t at = *id;
	     at != OP_NONE && (copies[at].pass != saver->pass || copies[at].time_ns != time_ns);
	     at = frames[at].key.parent)
		OP_TRY(op_vec_push(&saver->chain, at));
	while (saver->chain.count) {
		const uint32_t at = saver->chain.items[--saver->chain.count];
		struct op_frame_key frame = frames[at].key;
		copies[at] = (struct copy){ .time_ns = time_ns, .pass = saver->pass };
		OP_TRY(visit_offset(saver, frame.image, time_ns, &frame.offset));
		if (frame.parent != OP_NONE)
			frame.parent = copies[frame.parent].id;
		if (saver->copying)
			OP_TRY(op_session_add_frame(&saver->named, &frame, &copies[at].id));
	}
	*id = copies[*id].id;
	return NULL;
}

/* Returns the time of the context's samples. */
static uint64_t visit_context(const struct saver *saver, uint32_t *id)
{
	const struct copy *copy = &saver->contexts[*id];
	*id = copy->id;
	return copy->time_ns;
}

static struct op_error *visit_branch(struct saver *saver, struct op_branch row)
{
	const uint64_t time_ns = visit_context(saver, &row.key.context);
	const uint64_t run_bytes = row.key.run_end - row.key.to;
	OP_TRY(visit_offset(saver, row.key.from_image, time_ns, &row.key.from));
	OP_TRY(visit_offset(saver, row.key.to_image, time_ns, &row.key.to));
	if (row.key.flags & OP_BRANCH_HAS_RUN)
		row.key.run_end = row.key.to + run_bytes;
	if (row.key.flags & OP_BRANCH_HAS_CALLER)
		OP_TRY(visit_frames(saver, time_ns, &row.key.caller));
	return saver->copying ? op_session_add_branch(&saver->named, &row) : NULL;
}

static struct op_error *visit_party(struct saver *saver, uint32_t *context, uint32_t *leaf)
{
	if (*context == OP_NONE) {
		*leaf = OP_NONE;
		return NULL;
	}
	const uint64_t time_ns = visit_context(saver, context);
	return *leaf == OP_NONE ? NULL : visit_frames(saver, time_ns, leaf);
}

static bool may_move(const struct saver *saver, const struct op_count_key *key)
{
	return saver->namers[key->image].ask;
}

static struct op_error *visit_count_key(struct saver *saver, struct op_count_key key)
{
	OP_TRY(visit_offset(saver, key.image, visit_context(saver, &key.context), &key.offset));
	return saver->copying && may_move(saver, &key) ? op_vec_push(&saver->offsets, key.offset)
						       : NULL;
}

/* The log's keys name nothing that the counts and stacks do not, so they need only be copied. */
static size_t log_rows(const struct saver *saver)
{
	const struct op_sample_log *log = saver->flush->log;
	return log && saver->copies ? log->counts.count + log->stacks.count : 0;
}

static struct op_error *visit_log_row(struct saver *saver, size_t number)
{
	const struct op_sample_log *log = saver->flush->log;
	if (number < log->counts.count)
		return visit_count_key(saver, log->counts.items[number]);
	struct op_stack_key key = log->stacks.items[number - log->counts.count];
	OP_TRY(visit_party(saver, &key.context, &key.leaf));
	return saver->copying ? op_vec_push(&saver->leaves, key.leaf) : NULL;
}

/* The entries are numbered first, then the waits, then the rows of the log. */
static struct op_error *visit_timed_row(struct saver *saver, size_t number)
{
	const struct op_timeline *timeline = &saver->flush->timeline;
	if (number < timeline->entries.count) {
		struct op_timed row = timeline->entries.items[number];
		OP_TRY(visit_party(saver, &row.context, &row.leaf));
		return saver->copying ? op_vec_push(&saver->named.timeline.entries, row) : NULL;
	}
	number -= timeline->entries.count;
	if (number >= timeline->waits.count)
		return visit_log_row(saver, number - timeline->waits.count);
	struct op_wait row = timeline->waits.items[number];
	struct op_party *const parties[] = OP_WAIT_PARTIES(&row);
	for (size_t i = 0; i < OP_COUNT_OF(parties); i++)
		OP_TRY(visit_party(saver, &parties[i]->context, &parties[i]->leaf));
	return saver->copying ? op_vec_push(&saver->named.timeline.waits, row) : NULL;
}

/* The counts are numbered first, then the stacks, the branches, and the rows that have times. */
static struct op_error *visit_row(struct saver *saver, size_t number)
{
	const struct op_session *flush = saver->flush;
	saver->samples = 0;
	if (number < flush->counts.count) {
		saver->samples = flush->counts.items[number].tally.samples;
		return visit_count_key(saver, flush->counts.items[number].key);
	}
	number -= flush->counts.count;
	if (number < flush->stacks.count) {
		struct op_stack row = flush->stacks.items[number];
		OP_TRY(visit_frames(saver, visit_context(saver, &row.key.context), &row.key.leaf));
		return saver->copying ? op_vec_push(&saver->leaves, row.key.leaf) : NULL;
	}
	number -= flush->stacks.count;
	return number < flush->branches.count
		       ? visit_branch(saver, flush->branches.items[number])
		       : visit_timed_row(saver, number - flush->branches.count);
}

/* Saves the answer as a symbol. Gives how far generated code lies in the image from its address. */
static struct op_error *save_answer(struct op_image *image, struct op_generations *generations,
				    const struct op_query *query, uint64_t *shift)
{
	const struct op_name_answer *answer = query->answer;
	if (image->kind != OP_IMAGE_ANON)
		return op_image_add_symbol(image, answer->start, answer->size, answer->name);

	const uint64_t size = OP_MIN(answer->size, op_generation_start(1) - answer->start);
	uint32_t generation;
	OP_TRY(op_generations_place(generations, answer->start, size,
				    query->in_doubt ? 0 : answer->name_hash, &generation));
	*shift = op_generation_start(generation);
	return generation
		       ? op_image_add_moved_symbol(image, *shift + answer->start, answer->start,
						   size,
						   query->in_doubt ? OP_NAME_REUSED : answer->name)
		       : NULL;
}

/* The places are sorted, and all in one image. */
static struct op_error *name_image(struct saver *saver, struct place *places, size_t count)
{
	const struct op_namer *namer = &saver->namers[places->key.image];
	struct op_image *image = &saver->flush->images.items[places->key.image];
	OP_LOCAL(op_queries) queries = { 0 };
	for (size_t i = 0; i < count; i++)
		OP_TRY(op_vec_push(&queries, (struct op_query){ .address = places[i].key.address,
								.from_ns = places[i].key.from_ns,
								.to_ns = places[i].to_ns,
								.samples = places[i].samples }));
	namer->ask(namer->argument, &queries);

	const struct op_query *saved = NULL;
	uint64_t shift = 0;
	for (size_t i = 0; i < count; i++) {
		const struct op_query *query = &queries.items[i];
		const bool named = query->answer && *query->answer->name;
		if (named && (!saved || saved->answer != query->answer ||
			      saved->in_doubt != query->in_doubt)) {
			OP_TRY(save_answer(image, namer->generations, query, &shift));
			saved = query;
		}
		places[i].offset = query->address + (named ? shift : 0);
		if (named ? image->kind == OP_IMAGE_ANON && !shift : query->past_limit)
			saver->unnamed += query->samples;
	}
	return NULL;
}

static int by_key(const void *a, const void *b)
{
	const struct place_key *left = a;
	const struct place_key *right = b;
	if (left->image != right->image)
		return OP_ORDER(left->image, right->image);
	return left->address != right->address ? OP_ORDER(left->address, right->address)
					       : OP_ORDER(left->from_ns, right->from_ns);
}

static struct op_error *name_places(struct saver *saver)
{
	op_vec_sort(&saver->places, by_key);
	op_table_reindex(&saver->places);
	struct place *const places = saver->places.items;
	for (size_t first = 0, end; first < saver->places.count; first = end) {
		end = OP_COUNT_LEADING(at, saver->places.count,
				       places[at].key.image <= places[first].key.image);
		OP_TRY(name_image(saver, places + first, end - first));
	}
	return NULL;
}

static struct op_error *copy_contexts(struct saver *saver)
{
	const struct op_session *flush = saver->flush;
	for (size_t id = 0; id < flush->contexts.count; id++) {
		struct op_context context = flush->contexts.items[id].key;
		saver->contexts[id].time_ns = op_labels_number(&flush->labels, context.labels,
							       OP_LABEL_CODE_TIME, UNTIMED);
		OP_TRY(op_labels_copy(&saver->named.labels, &flush->labels,
				      ~OP_LABEL_BIT(OP_LABEL_CODE_TIME), &context.labels));
		OP_TRY(op_session_add_context(&saver->named, &context, &saver->contexts[id].id));
	}
	return NULL;
}

static struct op_error *visit_rows(struct saver *saver)
{
	const struct op_session *flush = saver->flush;
	const size_t count = flush->counts.count + flush->stacks.count + flush->branches.count +
			     flush->timeline.entries.count + flush->timeline.waits.count +
			     log_rows(saver);
	for (size_t first = 0, end = 0; first < count; first = end) {
		op_table_release(&saver->places);
		saver->pass++;
		saver->copying = false;
		while (end < count && saver->places.count < MOST_PLACES)
			OP_TRY(visit_row(saver, end++));
		OP_TRY(name_places(saver));

		saver->pass++;
		saver->copying = true;
		for (size_t number = first; saver->copies && number < end; number++)
			OP_TRY(visit_row(saver, number));
	}
	return NULL;
}

static void rewrite_count_key(const struct saver *saver, size_t *moved, struct op_count_key *key)
{
	if (may_move(saver, key))
		key->offset = saver->offsets.items[(*moved)++];
	visit_context(saver, &key->context);
}

/* Rows that now have one key are added together. A row is put back no later in the table than it
 * was, so that needs no memory. */
static void rewrite_counts(const struct saver *saver)
{
	struct op_session *flush = saver->flush;
	const size_t count = flush->counts.count;
	size_t moved = 0;
	flush->counts.count = 0;
	op_table_reindex(&flush->counts);
	for (size_t i = 0; i < count; i++) {
		struct op_count row = flush->counts.items[i];
		rewrite_count_key(saver, &moved, &row.key);
		op_error_free(op_session_add_count(flush, &row));
	}
	for (size_t i = 0; flush->log && i < flush->log->counts.count; i++)
		rewrite_count_key(saver, &moved, &flush->log->counts.items[i]);
}

/* Likewise. */
static void rewrite_stacks(const struct saver *saver)
{
	struct op_session *flush = saver->flush;
	const size_t count = flush->stacks.count;
	flush->stacks.count = 0;
	op_table_reindex(&flush->stacks);
	for (size_t i = 0; i < count; i++) {
		struct op_stack row = flush->stacks.items[i];
		row.key.leaf = saver->leaves.items[i];
		visit_context(saver, &row.key.context);
		op_error_free(op_session_add_stack(flush, &row));
	}
	for (size_t i = 0; flush->log && i < flush->log->stacks.count; i++) {
		flush->log->stacks.items[i].leaf = saver->leaves.items[count + i];
		visit_context(saver, &flush->log->stacks.items[i].context);
	}
}

struct op_error *op_names_count_unnamed(struct op_session *flush, uint64_t samples)
{
	if (!samples || !flush->spans.count)
		return NULL;
	const struct op_ledger_row row = {
		{ (uint32_t)flush->spans.count - 1, OP_NONE, OP_LEDGER_UNNAMED }, samples
	};
	return op_session_add_to_ledger(flush, &row);
}

struct op_error *op_names_save(struct op_session *flush, const struct op_namer *namers)
{
	bool asks = false;
	bool copies = false;
	for (size_t id = 0; id < flush->images.count; id++) {
		asks |= namers[id].ask != NULL;
		copies |= namers[id].generations != NULL;
	}
	OP_VEC_EACH(context, &flush->contexts)
		copies |= op_labels_keys(&flush->labels, context->key.labels) &
			  OP_LABEL_BIT(OP_LABEL_CODE_TIME);
	if (!asks && !copies)
		return NULL;

	OP_LOCAL(saver) saver = { .flush = flush,
				  .namers = namers,
				  .copies = copies,
				  .contexts =
					  calloc(flush->contexts.count + 1, sizeof(struct copy)),
				  .frames = calloc(flush->frames.count + 1, sizeof(struct copy)) };
	if (!saver.contexts || !saver.frames)
		return op_error_no_memory();
	OP_TRY(copy_contexts(&saver));
	OP_TRY(visit_rows(&saver));
	OP_TRY(op_names_count_unnamed(flush, saver.unnamed));
	if (!copies)
		return NULL;
	if (!op_table_reserve(&flush->counts, 0) || !op_table_reserve(&flush->stacks, 0))
		return op_error_no_memory(); /* for an index that a table lacked */
	rewrite_counts(&saver);
	rewrite_stacks(&saver);
	OP_SWAP(flush->labels, saver.named.labels);
	OP_SWAP(flush->contexts, saver.named.contexts);
	OP_SWAP(flush->frames, saver.named.frames);
	OP_SWAP(flush->branches, saver.named.branches);
	OP_SWAP(flush->timeline.entries, saver.named.timeline.entries);
	OP_SWAP(flush->timeline.waits, saver.named.timeline.waits);
	return NULL;
}
