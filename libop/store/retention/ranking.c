#include "libop/store/retention/ranking.h"

#define HOUR_SECONDS 3600

/* A row's part of the names that are saved. */
#define GENERATED_NAME_BYTES 40
#define KERNEL_NAME_BYTES 3

/* Stacks cost the most and go first: a count must be 32 times as rare to be folded too. That also
 * leaves a count for every stack that stays whole. A callee outlasts each of its frames.
 * Rare labels go no later than their frames would. */
static const struct {
	int doublings; /* of weight that it needs, to last as long as a count */
	uint64_t bytes;
} details[] = {
	[OP_DETAIL_COUNT] = { 0, 3 },   [OP_DETAIL_BRANCH] = { 0, 9 },
	[OP_DETAIL_STACK] = { 5, 3 },   [OP_DETAIL_FRAME] = { 5, 7 },
	[OP_DETAIL_CALLEE] = { 4, 0 },  [OP_DETAIL_LABELS] = { 5, 22 },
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
	op_table_release(&ranking->weights);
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
	return OP_MIN(OP_MAX(rank, 0), OP_RANKS - 1);
}

static int application_rank(const struct op_ranking *ranking, uint32_t context)
{
	const struct op_application_weight app =
		op_consumers_application(ranking->folding->consumers, ranking->transfer.from,
					 context_of(ranking, context).application);
	return op_ranking_rank(ranking, context, OP_DETAIL_APPLICATION, app.weight, app.key);
}

/* By value, since counts and stacks are folded in sessions that number their sets differently. */
static uint64_t labels_checksum(const struct op_labels *labels, uint32_t set)
{
	struct op_label list[OP_MOST_LABELS];
	uint64_t checksum = 0;
	for (size_t i = op_labels_list(labels, set, list); i--;) {
		const char *text = list[i].text;
		const uint64_t mixed[] = { checksum, list[i].key,
					   text ? op_checksum_of(text, strlen(text))
						: list[i].number };
		if (!(op_label_keys_of_address() & OP_LABEL_BIT(list[i].key)))
			checksum = op_checksum_of(mixed, sizeof mixed) | 1;
	}
	return checksum;
}

struct op_error *op_ranking_begin(struct op_ranking *ranking)
{
	const struct op_session *from = ranking->transfer.from;
	const struct op_folding *folding = ranking->folding;
	OP_TRY(op_transfer_begin(&ranking->transfer));
	for (uint32_t id = 0; id < from->contexts.count; id++) {
		const struct op_context context = context_of(ranking, id);
		const struct op_application_weight app =
			op_consumers_application(folding->consumers, from, context.application);
		const uint64_t hours =
			folding->ages ? folding->ages[context.span] / HOUR_SECONDS : 0;
		const struct op_ranked_context ranked = {
			.consumer = &folding->consumers->consumers.items[app.consumer],
			.labels = labels_checksum(&from->labels, context.labels),
			.age_rank = op_rank_of((double)OP_MIN(hours + 1, INT16_MAX)),
		};
		OP_TRY(op_vec_push(&ranking->contexts, ranked));
		ranking->contexts.items[id].application_goes =
			!op_ranking_keeps(ranking, id, application_rank(ranking, id));
	}
	return NULL;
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

/* Applications that go are weighed together, so that they keep the libraries that they share. */
static struct op_image_weight_key key_of(const struct op_ranking *ranking, uint32_t context,
					 uint32_t image, enum op_detail detail)
{
	struct op_image_weight_key key = { context_of(ranking, context), 0, image, detail };
	key.context.labels = OP_NO_LABELS;
	if (ranking->contexts.items[context].application_goes)
		key.context.application = OP_NONE;
	if (detail == OP_DETAIL_LABELS)
		key.labels = ranking->contexts.items[context].labels;
	return key;
}

struct op_error *op_ranking_add(struct op_ranking *ranking, uint32_t context, uint32_t image,
				double weight)
{
	for (enum op_detail detail = OP_DETAIL_LABELS; detail <= OP_DETAIL_IMAGE; detail++) {
		const struct op_image_weight_key key = key_of(ranking, context, image, detail);
		struct op_image_weight *sum = op_table_put(&ranking->weights, &key);
		if (!sum)
			return op_error_no_memory();
		sum->weight += weight;
		sum->context = context;
	}
	return NULL;
}

static int rank_of_sum(const struct op_ranking *ranking, uint32_t context,
		       const struct op_image_weight *sum)
{
	const uint64_t salt = op_checksum_of(
		&ranking->transfer.from->image_ids.items[sum->key.image], sizeof(struct op_digest));
	return op_ranking_rank(ranking, context, (enum op_detail)sum->key.detail, sum->weight,
			       salt + sum->key.labels);
}

/* An image is described once, however many rows name it, and lasts as long as the best of them. */
struct op_error *op_ranking_charge_tables(const struct op_ranking *ranking)
{
	struct best {
		uint32_t key; /* an image */
		uint32_t context;
		int rank;
	};
	OP_LOCAL_TABLE(struct best) images = { 0 };
	OP_VEC_EACH(sum, &ranking->weights) {
		const bool of_labels = sum->key.detail == OP_DETAIL_LABELS;
		int rank = rank_of_sum(ranking, sum->context, sum);
		uint32_t image = sum->key.image;
		if (of_labels) {
			op_ranking_charge(ranking, sum->context, OP_DETAIL_LABELS, rank, OP_NONE);
			rank = application_rank(ranking, sum->context);
			image = sum->key.context.application;
		}
		struct best *best = op_table_put(&images, &image);
		if (!best)
			return op_error_no_memory();
		if (rank >= best->rank)
			*best = (struct best){ image, sum->context, rank };
	}
	OP_VEC_EACH(best, &images)
		op_ranking_charge(ranking, best->context, OP_DETAIL_IMAGE, best->rank, OP_NONE);
	return NULL;
}

static bool goes(const struct op_ranking *ranking, uint32_t context, uint32_t image,
		 enum op_detail detail)
{
	if (!ranking->contexts.items[context].consumer->level)
		return false;
	const struct op_image_weight_key key = key_of(ranking, context, image, detail);
	const struct op_image_weight *sum = op_table_find(&ranking->weights, &key);
	return !sum || !op_ranking_keeps(ranking, context, rank_of_sum(ranking, context, sum));
}

bool op_ranking_labels_go(const struct op_ranking *ranking, uint32_t context, uint32_t image)
{
	return goes(ranking, context, image, OP_DETAIL_LABELS);
}

/* "[unknown]" and its like have no addresses to lose, and keep their names. An application keeps
 * its own image for as long as it keeps its name. */
bool op_ranking_image_goes(const struct op_ranking *ranking, uint32_t context, uint32_t image)
{
	if (ranking->transfer.from->images.items[image].kind == OP_IMAGE_UNKNOWN)
		return false;
	if (image == context_of(ranking, context).application)
		return ranking->contexts.items[context].application_goes;
	return goes(ranking, context, image, OP_DETAIL_IMAGE);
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

struct op_error *op_ranking_transfer(struct op_ranking *ranking, struct op_session *into,
				     bool keeps_addresses, uint32_t *context, uint32_t *image)
{
	struct op_context left = context_of(ranking, *context);
	uint32_t keys = keeps_addresses ? op_label_keys_of_address() : 0;
	if (!op_ranking_labels_go(ranking, *context, *image))
		keys |= ~op_label_keys_of_address();
	OP_TRY(op_labels_copy(&into->labels, &ranking->transfer.from->labels, keys, &left.labels));
	OP_TRY(transfer_image(ranking, into, ranking->contexts.items[*context].application_goes,
			      &left.application));
	OP_TRY(transfer_image(ranking, into, op_ranking_image_goes(ranking, *context, *image),
			      image));
	return op_session_add_context(into, &left, context);
}
