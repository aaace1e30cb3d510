#include "libop/names/save.h"

#include "libop/engine/engine.h"
#include "libop/store/merge.h"

#define ADDRESS_MASK ((UINT64_C(1) << OP_JIT_GENERATION_SHIFT) - 1)

/* Generation 0 is for code with no name. The others go round by the ordinal of the record that gave
 * the name, which is the same at every flush; odd and even tell a sure name from one in doubt. */
enum {
	GENERATION_PAIRS = ((1 << (64 - OP_JIT_GENERATION_SHIFT)) - 1) / 2
};
enum {
	MOST_SAVED_BYTES = 1 << 20
};

/* The work on one image. */
struct naming {
	struct op_image *image;
	uint32_t id;
	uint64_t cut_ns; /* 0 if the flush is too long for its dates to be told apart */
	struct op_queries queries;
	size_t *saved_bytes;
};

static void naming_release(struct naming *naming)
{
	op_queries_release(&naming->queries);
}

typedef struct op_error *offset_fn(struct naming *naming, uint64_t *offset);

static struct op_error *each_offset(struct op_session *flush, struct naming *naming,
				    offset_fn *visit)
{
	OP_VEC_EACH(count, &flush->counts)
		if (count->key.image == naming->id && count->key.offset != OP_OFFSET_OTHER)
			OP_TRY(visit(naming, &count->key.offset));
	OP_VEC_EACH(frame, &flush->frames)
		if (frame->key.image == naming->id && frame->key.offset != OP_OFFSET_OTHER)
			OP_TRY(visit(naming, &frame->key.offset));
	OP_VEC_EACH(branch, &flush->branches) {
		struct op_branch_key *key = &branch->key;
		if (key->from_image == naming->id && key->from != OP_OFFSET_OTHER)
			OP_TRY(visit(naming, &key->from));
		if (key->to_image != naming->id || key->to == OP_OFFSET_OTHER)
			continue;
		const uint64_t run_length = key->run_end - key->to;
		OP_TRY(visit(naming, &key->to));
		if (key->flags & OP_BRANCH_HAS_RUN)
			key->run_end = key->to + run_length;
	}
	return NULL;
}

static struct op_query query_for(const struct naming *naming, uint64_t offset)
{
	if (naming->image->kind != OP_IMAGE_ANON)
		return (struct op_query){ .address = offset, .time_ns = UINT64_MAX };
	const uint64_t date = offset >> OP_JIT_GENERATION_SHIFT;
	return (struct op_query){ .address = offset & ADDRESS_MASK,
				  .time_ns = date && naming->cut_ns
						     ? op_jit_date_end_ns(date, naming->cut_ns)
						     : UINT64_MAX };
}

/* NOLINTNEXTLINE(readability-non-const-parameter): an offset_fn */
static struct op_error *add_query(struct naming *naming, uint64_t *offset)
{
	return op_vec_push(&naming->queries, query_for(naming, *offset));
}

static struct op_error *apply_answer(struct naming *naming, uint64_t *offset)
{
	const struct op_query wanted = query_for(naming, *offset);
	const struct op_query *query =
		op_queries_from(&naming->queries, wanted.address, wanted.time_ns);
	*offset = query->address;
	if (!query->name)
		return NULL;

	uint64_t generation = 0;
	if (naming->image->kind == OP_IMAGE_ANON)
		generation = (1 + query->ordinal % GENERATION_PAIRS * 2 + query->in_doubt)
			     << OP_JIT_GENERATION_SHIFT;
	const struct op_saved_symbol *saved =
		op_image_symbol_at(naming->image, generation | *offset);
	if (!saved || saved->offset != (generation | query->start)) {
		if (*naming->saved_bytes > MOST_SAVED_BYTES)
			return NULL;
		OP_AUTO_FREE char *name = op_text_format(
			"%s%s", query->name, query->in_doubt ? " [address reused]" : "");
		if (!name)
			return op_error_no_memory();
		*naming->saved_bytes += strlen(name) + sizeof *saved;
		OP_TRY(op_image_add_symbol(naming->image, generation | query->start,
					   OP_MIN(query->size, ADDRESS_MASK - query->start), name));
	}
	*offset |= generation;
	return NULL;
}

struct op_error *op_names_save(struct op_name_saver *saver, uint32_t image, op_names_ask_fn *ask,
			       void *argument)
{
	struct op_session *flush = saver->flush;
	OP_LOCAL(naming) naming = {
		&flush->images.items[image], image, saver->cut_ns, { 0 }, &saver->saved_bytes
	};
	saver->rekeyed |= naming.image->kind == OP_IMAGE_ANON;
	OP_TRY(each_offset(flush, &naming, add_query));
	op_queries_sort(&naming.queries);
	if (ask && naming.queries.count)
		ask(argument, &naming.queries);
	return each_offset(flush, &naming, apply_answer);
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
	return saver->rekeyed ? join_equal_rows(saver->flush) : NULL;
}
