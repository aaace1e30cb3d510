#include "libop/store/retention/ranking.h"

#define HOUR_SECONDS 3600

/* A row's part of the names that are saved. */
#define GENERATED_NAME_BYTES 40
#define KERNEL_NAME_BYTES 3

/* Stacks cost the most and go first: a count must be 32 times as rare to be folded too. That also
 * leaves a count for every stack that stays whole. A callee outlasts each of its frames.
 * Rare ids go no later than their frames would, and names outlast any stack that has them. */
static const struct {
	int doublings; /* of weight that it needs, to last as long as a count */
	uint64_t bytes;
} details[] = {
	[OP_DETAIL_COUNT] = { 0, 3 },   [OP_DETAIL_BRANCH] = { 0, 9 },
	[OP_DETAIL_STACK] = { 5, 3 },   [OP_DETAIL_FRAME] = { 5, 7 },
	[OP_DETAIL_CALLEE] = { 4, 0 },  [OP_DETAIL_IDS] = { 5, 0 },
	[OP_DETAIL_NAME] = { 4, 0 },    [OP_DETAIL_COMMAND] = { 3, 0 },
	[OP_DETAIL_IMAGE] = { 0, 150 }, [OP_DETAIL_APPLICATION] = { 1, 150 },
};

static char other_name[] = OP_NAME_OTHER;
static char *other_paths[] = { other_name };
static const struct op_image other_image = { .paths = { other_paths, 1, 1 } };

struct op_digest op_fold_other_key(void)
{
	return op_image_key(&other_image);
}

void op_ranking_release(struct op_ranking *ranking)
{
	op_transfer_release(&ranking->transfer);
	op_vec_release(&ranking->contexts);
	op_table_release(&ranking->images);
	op_table_release(&ranking->places);
}

static struct op_context context_of(const struct op_ranking *ranking, uint32_t id)
{
	return ranking->transfer.from->contexts.items[id].key;
}

double op_ranking_weight(const struct op_ranking *ranking, uint32_t context, struct op_tally tally)
{
	return op_consumers_weight(ranking->folding->consumers, context_of(ranking, context).event,
				   tally);
}

int op_ranking_rank(const struct op_ranking *ranking, uint32_t context, enum op_detail detail,
		    double weight, uint64_t salt)
{
	const uint64_t mixed[] = { salt, context_of(ranking, context).span,
				   ranking->folding->seed };
	const int rank = OP_RANK_OF_ONE_SAMPLE + op_rank_of(weight) -
			 details[detail].doublings * OP_RANKS_A_DOUBLING -
			 ranking->contexts.items[context].age_rank +
			 (int)(op_checksum_of(mixed, sizeof mixed) % OP_RANKS_A_DOUBLING);
	return OP_MIN(OP_MAX(rank, OP_MINOR_RANKS), OP_RANKS - 1);
}

static struct op_error *rank_contexts(struct op_ranking *ranking)
{
	const struct op_session *from = ranking->transfer.from;
	const struct op_folding *folding = ranking->folding;
	for (uint32_t id = 0; id < from->contexts.count; id++) {
		const struct op_context context = context_of(ranking, id);
		const struct op_application_weight app =
			op_consumers_application(folding->consumers, from, context.application);
		const uint64_t hours =
			folding->ages ? folding->ages[context.span] / HOUR_SECONDS : 0;
		const struct op_ranked_context ranked = {
			.consumer = &folding->consumers->consumers.items[app.consumer],
			.age_rank = op_rank_of((double)OP_MIN(hours + 1, INT16_MAX)),
		};
		OP_TRY(op_vec_push(&ranking->contexts, ranked));
		ranking->contexts.items[id].application_rank =
			op_ranking_rank(ranking, id, OP_DETAIL_APPLICATION, app.weight, app.key);
	}
	return NULL;
}

static bool application_goes(const struct op_ranking *ranking, uint32_t context)
{
	return !op_ranking_keeps(ranking, context,
				 ranking->contexts.items[context].application_rank);
}

static struct op_error *add_row(struct op_ranking *ranking, struct op_ranked_place_key key,
				enum op_detail detail, double weight)
{
	struct op_ranked_place *place = op_table_put(&ranking->places, &key);
	if (!place)
		return op_error_no_memory();
	place->weight += weight;
	place->bytes += (uint32_t)details[detail].bytes;
	return NULL;
}

static struct op_error *weigh_places(struct op_ranking *ranking)
{
	const struct op_session *from = ranking->transfer.from;
	OP_VEC_EACH(row, &from->counts)
		OP_TRY(add_row(
			ranking, (struct op_ranked_place_key){ row->key.context, row->key.image },
			OP_DETAIL_COUNT, op_ranking_weight(ranking, row->key.context, row->tally)));
	OP_VEC_EACH(row, &from->branches)
		OP_TRY(add_row(
			ranking,
			(struct op_ranked_place_key){ row->key.context, row->key.from_image },
			OP_DETAIL_BRANCH, (double)row->taken));
	OP_VEC_EACH(row, &from->stacks) {
		const struct op_ranked_place_key key = {
			row->key.context, from->frames.items[row->key.leaf].key.image
		};
		/* Counts hold the samples of the stacks too. */
		const double weight = from->counts.count
					      ? 0
					      : op_ranking_weight(ranking, key.context, row->tally);
		OP_TRY(add_row(ranking, key, OP_DETAIL_STACK, weight));
	}
	return NULL;
}

/* Applications that go are weighed together, so that they keep the libraries that they share. */
static struct op_error *weigh_images(struct op_ranking *ranking)
{
	OP_VEC_EACH(place, &ranking->places) {
		const struct op_context context = context_of(ranking, place->key.context);
		const struct op_image_weight_key key = {
			context.span, context.event,
			application_goes(ranking, place->key.context) ? OP_NONE
								      : context.application,
			place->key.image
		};
		struct op_image_weight *sum = op_table_put(&ranking->images, &key);
		if (!sum)
			return op_error_no_memory();
		sum->weight += place->weight;
		sum->bytes += place->bytes;
		sum->context = place->key.context;
		place->image_row = op_table_id(&ranking->images, sum);
	}
	return NULL;
}

struct op_error *op_ranking_begin(struct op_ranking *ranking)
{
	OP_TRY(op_transfer_begin(&ranking->transfer));
	OP_TRY(rank_contexts(ranking));
	OP_TRY(weigh_places(ranking));
	OP_TRY(weigh_images(ranking));
	return op_ranking_judge_labels(ranking);
}

void op_ranking_charge(const struct op_ranking *ranking, uint32_t context, enum op_detail detail,
		       int rank, uint32_t image)
{
	uint64_t bytes = details[detail].bytes;
	if (image != OP_NONE) {
		const enum op_image_kind kind = ranking->transfer.from->images.items[image].kind;
		bytes += kind == OP_IMAGE_ANON ? GENERATED_NAME_BYTES : 0;
		bytes += kind == OP_IMAGE_KERNEL || kind == OP_IMAGE_MODULE ? KERNEL_NAME_BYTES : 0;
	}
	ranking->contexts.items[context].consumer->bytes[rank] += bytes;
}

static int image_rank(const struct op_ranking *ranking, uint32_t context,
		      const struct op_image_weight *sum)
{
	const uint64_t salt = op_checksum_of(
		&ranking->transfer.from->image_ids.items[sum->key.image], sizeof(struct op_digest));
	return op_ranking_rank(ranking, context, OP_DETAIL_IMAGE, sum->weight, salt);
}

/* An image is described once, however many rows name it, and lasts as long as the best of them. */
struct op_error *op_ranking_charge_images(const struct op_ranking *ranking)
{
	struct best {
		uint32_t key; /* an image */
		uint32_t context;
		int rank;
	};
	OP_LOCAL_TABLE(struct best) images = { 0 };
	OP_VEC_EACH(sum, &ranking->images) {
		const struct best uses[] = {
			{ sum->key.application, sum->context,
			  ranking->contexts.items[sum->context].application_rank },
			{ sum->key.image, sum->context, image_rank(ranking, sum->context, sum) },
		};
		for (size_t i = 0; i < OP_COUNT_OF(uses); i++) {
			struct best *best = op_table_put(&images, &uses[i].key);
			if (!best)
				return op_error_no_memory();
			if (uses[i].rank >= best->rank)
				*best = uses[i];
		}
	}
	OP_VEC_EACH(best, &images)
		op_ranking_charge(ranking, best->context, OP_DETAIL_IMAGE, best->rank, OP_NONE);
	return NULL;
}

/* "[unknown]" and its like have no addresses to lose, and keep their names. An application keeps
 * its own image for as long as it keeps its name. */
bool op_ranking_image_goes(const struct op_ranking *ranking, uint32_t context, uint32_t image)
{
	if (ranking->step != OP_STEP_FOLD ||
	    ranking->contexts.items[context].consumer->level <= OP_MINOR_RANKS ||
	    ranking->transfer.from->images.items[image].kind == OP_IMAGE_UNKNOWN)
		return false;
	if (image == context_of(ranking, context).application)
		return application_goes(ranking, context);
	const struct op_image_weight *sum =
		&ranking->images.items[op_ranking_place(ranking, context, image)->image_row];
	return !op_ranking_keeps(ranking, context, image_rank(ranking, context, sum));
}

struct op_error *op_ranking_note(const struct op_ranking *ranking, uint32_t context,
				 enum op_ledger_item item, uint64_t samples)
{
	const struct op_context of = context_of(ranking, context);
	return op_session_add_to_ledger(
		ranking->transfer.into,
		&(struct op_ledger_row){ { of.span, of.event, item }, samples });
}

static struct op_error *transfer_image(struct op_ranking *ranking, struct op_session *into,
				       bool other, uint32_t *image)
{
	if (other)
		return op_session_add_image(into, &other_image, image);
	if (into == ranking->transfer.into || *image == OP_NONE)
		return op_transfer_image(&ranking->transfer, image);
	return op_session_add_image(into, &ranking->transfer.from->images.items[*image], image);
}

static struct op_error *transfer_context(struct op_ranking *ranking, struct op_session *into,
					 const struct op_ranked_place *place, bool keeps_addresses,
					 uint32_t *id)
{
	struct op_context left = context_of(ranking, place->key.context);
	OP_TRY(op_ranking_transfer_labels(ranking, place, keeps_addresses, &into->labels,
					  &left.labels));
	OP_TRY(transfer_image(ranking, into,
			      ranking->step == OP_STEP_FOLD &&
				      application_goes(ranking, place->key.context),
			      &left.application));
	return op_session_add_context(into, &left, id);
}

struct op_error *op_ranking_transfer(struct op_ranking *ranking, struct op_session *into,
				     bool keeps_addresses, uint32_t *context, uint32_t *image)
{
	struct op_ranked_place *place = op_ranking_place(ranking, *context, *image);
	const bool image_goes = op_ranking_image_goes(ranking, *context, *image);
	uint32_t *target = into == ranking->transfer.into ? &place->targets[keeps_addresses]
							  : &(uint32_t){ 0 };
	if (!*target) {
		OP_TRY(transfer_context(ranking, into, place, keeps_addresses, context));
		*target = *context + 1;
	}
	*context = *target - 1;
	return transfer_image(ranking, into, image_goes, image);
}
