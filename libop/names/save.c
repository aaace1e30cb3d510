#include "libop/names/save.h"

#include "libop/engine/engine.h"
#include "libop/model/merge.h"

#define ADDRESS_MASK ((UINT64_C(1) << OP_JIT_ADDRESS_BITS) - 1)

/* The work on one image. */
struct naming {
	const struct op_name_saver *saver;
	struct op_image *image;
	struct op_queries queries;
	struct op_generations own_generations;
	OP_VEC(uint64_t) offsets; /* by query: what is stored for it */
};

static void naming_release(struct naming *naming)
{
	op_queries_release(&naming->queries);
	op_generations_release(&naming->own_generations);
	op_vec_release(&naming->offsets);
}

static struct op_error *add_slot(struct op_name_saver *saver, struct op_offset_slot slot)
{
	return *slot.offset == OP_OFFSET_OTHER ? NULL : op_vec_push(&saver->slots, slot);
}

static int by_image(const void *a, const void *b)
{
	return OP_ORDER(((const struct op_offset_slot *)a)->image,
			((const struct op_offset_slot *)b)->image);
}

/* Once for the flush, which may have thousands of processes with generated code. */
static struct op_error *find_slots(struct op_name_saver *saver)
{
	struct op_session *flush = saver->flush;
	OP_VEC_EACH(count, &flush->counts)
		OP_TRY(add_slot(saver, (struct op_offset_slot){ .image = count->key.image,
								.offset = &count->key.offset }));
	OP_VEC_EACH(frame, &flush->frames)
		OP_TRY(add_slot(saver, (struct op_offset_slot){ .image = frame->key.image,
								.offset = &frame->key.offset }));
	OP_VEC_EACH(branch, &flush->branches) {
		struct op_branch_key *key = &branch->key;
		uint64_t *run_end = key->flags & OP_BRANCH_HAS_RUN ? &key->run_end : NULL;
		OP_TRY(add_slot(saver,
				(struct op_offset_slot){ key->from_image, &key->from, NULL }));
		OP_TRY(add_slot(saver,
				(struct op_offset_slot){ key->to_image, &key->to, run_end }));
	}
	op_vec_sort(&saver->slots, by_image);
	return NULL;
}

static struct op_query query_for(const struct naming *naming, uint64_t offset)
{
	struct op_query query = { .address = offset, .to_ns = UINT64_MAX };
	if (naming->image->kind != OP_IMAGE_ANON)
		return query;
	query.address &= ADDRESS_MASK;
	const uint64_t date = offset >> OP_JIT_ADDRESS_BITS;
	if (!date) {
		query.from_ns = naming->saver->earliest_ns;
	} else if (date != OP_JIT_DATE_LATE && naming->saver->cut_ns) {
		query.from_ns = op_jit_date_start_ns(date, naming->saver->cut_ns);
		query.to_ns = query.from_ns + naming->saver->date_step_ns - 1;
	}
	return query;
}

/* Gives the bits that join the query's address in a stored offset. */
static struct op_error *save_answer(struct naming *naming, const struct op_query *query,
				    uint64_t *high_bits)
{
	const struct op_name_answer *answer = query->answer;
	*high_bits = 0;
	if (naming->image->kind != OP_IMAGE_ANON)
		return op_image_add_symbol(naming->image, answer->start, answer->size,
					   answer->name);

	struct op_generations *generations = naming->saver->generations;
	const uint64_t size = OP_MIN(answer->size, ADDRESS_MASK + 1 - answer->start);
	uint32_t generation;
	OP_TRY(op_generations_place(generations ? generations : &naming->own_generations,
				    answer->start, size, query->in_doubt ? 0 : answer->name_hash,
				    &generation));
	*high_bits = (uint64_t)generation << OP_JIT_GENERATION_SHIFT;
	return generation ? op_image_add_symbol(naming->image, *high_bits | answer->start, size,
						query->in_doubt ? OP_NAME_REUSED : answer->name)
			  : NULL;
}

static struct op_error *save_answers(struct naming *naming)
{
	const struct op_query *saved = NULL;
	uint64_t high_bits = 0;
	OP_VEC_EACH(query, &naming->queries) {
		const bool named = query->answer && *query->answer->name;
		if (named && (!saved || saved->answer != query->answer ||
			      saved->in_doubt != query->in_doubt)) {
			OP_TRY(save_answer(naming, query, &high_bits));
			saved = query;
		}
		OP_TRY(op_vec_push(&naming->offsets, query->address | (named ? high_bits : 0)));
	}
	return NULL;
}

static struct op_error *save_image(struct op_name_saver *saver, uint32_t image,
				   op_names_ask_fn *ask, void *argument)
{
	OP_LOCAL(naming) naming = { .saver = saver, .image = &saver->flush->images.items[image] };
	if (!saver->slots.count)
		OP_TRY(find_slots(saver));
	const struct op_offset_slot *slots = saver->slots.items;
	const size_t first = OP_COUNT_LEADING(at, saver->slots.count, slots[at].image < image);
	const size_t end = OP_COUNT_LEADING(at, saver->slots.count, slots[at].image <= image);
	for (size_t i = first; i < end; i++)
		OP_TRY(op_vec_push(&naming.queries, query_for(&naming, *slots[i].offset)));
	op_queries_sort(&naming.queries);
	if (ask && naming.queries.count)
		ask(argument, &naming.queries);
	OP_TRY(save_answers(&naming));

	for (size_t i = first; i < end; i++) {
		const struct op_query wanted = query_for(&naming, *slots[i].offset);
		const struct op_query *query =
			op_queries_from(&naming.queries, wanted.address, wanted.from_ns);
		const uint64_t offset = naming.offsets.items[query - naming.queries.items];
		saver->rekeyed |= offset != *slots[i].offset;
		if (slots[i].run_end)
			*slots[i].run_end += offset - *slots[i].offset;
		*slots[i].offset = offset;
	}
	return NULL;
}

struct op_error *op_names_save(struct op_name_saver *saver, uint32_t image, op_names_ask_fn *ask,
			       void *argument)
{
	struct op_error *err = save_image(saver, image, ask, argument);
	if (err)
		op_vec_release(&saver->slots);
	return err;
}

/* Rows that differed only in their dates now have equal keys. */
static struct op_error *join_equal_rows(struct op_session *flush)
{
	OP_LOCAL(op_session) joined = { 0 };
	OP_TRY(op_session_add(&joined, flush));
	const struct op_session old = *flush;
	*flush = joined;
	joined = old;
	return NULL;
}

struct op_error *op_names_finish(struct op_name_saver *saver)
{
	op_vec_release(&saver->slots);
	return saver->rekeyed ? join_equal_rows(saver->flush) : NULL;
}
