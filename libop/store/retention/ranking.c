#include "libop/store/retention/ranking.h"

#define HOUR_SECONDS 3600

/* A row's part of the names that are saved. */
#define GENERATED_NAME_BYTES 40
#define KERNEL_NAME_BYTES 3

/* Stacks cost the most and go first: a count is 32 times as rare before it follows. That also
 * leaves a count for every stack that stays whole. A callee outlasts each of its frames.
 * Rare threads are pooled no later than their frames would go. */
static const struct {
	int doublings; /* of weight that it needs, to last as long as a count */
	uint64_t bytes;
} details[] = {
	[OP_DETAIL_COUNT] = { 0, 3 },   [OP_DETAIL_BRANCH] = { 0, 9 },
	[OP_DETAIL_STACK] = { 5, 3 },   [OP_DETAIL_FRAME] = { 5, 7 },
	[OP_DETAIL_CALLEE] = { 4, 0 },  [OP_DETAIL_THREAD] = { 5, 22 },
	[OP_DETAIL_IMAGE] = { 0, 150 }, [OP_DETAIL_PROGRAM] = { 1, 150 },
};

static char other_name[] = OP_NAME_OTHER;
static char *other_paths[] = { other_name };
static const struct op_image other_image = { .paths = { other_paths, 1, 1 } };

struct op_digest op_fold_other_key(void)
{
	return op_image_key(&other_image);
}

void op_rarity_release(struct op_rarity *rarity)
{
	op_transfer_release(&rarity->transfer);
	op_vec_release(&rarity->payers);
	op_table_release(&rarity->weights);
}

static struct op_context context_of(const struct op_rarity *rarity, uint32_t id)
{
	return rarity->transfer.from->contexts.items[id].key;
}

double op_rarity_weight(const struct op_rarity *rarity, uint32_t context, struct op_tally tally)
{
	return op_consumers_weight(rarity->folding->consumers, context_of(rarity, context).event,
				   tally);
}

int op_rarity_rank(const struct op_rarity *rarity, uint32_t context, enum op_detail detail,
		   double weight, uint64_t salt)
{
	const uint64_t mixed[] = { salt, context_of(rarity, context).span, rarity->folding->seed };
	const int rank = OP_RANK_OF_ONE_SAMPLE + op_rank_of(weight) -
			 details[detail].doublings * OP_RANKS_A_DOUBLING -
			 rarity->payers.items[context].age_rank +
			 (int)(op_checksum_of(mixed, sizeof mixed) % OP_RANKS_A_DOUBLING);
	return OP_MIN(OP_MAX(rank, 0), OP_RANKS - 1);
}

static int program_rank(const struct op_rarity *rarity, uint32_t context)
{
	const struct op_program program =
		op_consumers_program(rarity->folding->consumers, rarity->transfer.from,
				     context_of(rarity, context).application);
	return op_rarity_rank(rarity, context, OP_DETAIL_PROGRAM, program.weight, program.key);
}

struct op_error *op_rarity_begin(struct op_rarity *rarity)
{
	const struct op_session *from = rarity->transfer.from;
	const struct op_folding *folding = rarity->folding;
	OP_TRY(op_transfer_begin(&rarity->transfer));
	for (uint32_t id = 0; id < from->contexts.count; id++) {
		const struct op_context context = context_of(rarity, id);
		const struct op_program program =
			op_consumers_program(folding->consumers, from, context.application);
		const uint64_t hours =
			folding->ages ? folding->ages[context.span] / HOUR_SECONDS : 0;
		const struct op_payer payer = {
			.consumer = &folding->consumers->consumers.items[program.consumer],
			.age_rank = op_rank_of((double)OP_MIN(hours + 1, INT16_MAX)),
		};
		OP_TRY(op_vec_push(&rarity->payers, payer));
		rarity->payers.items[id].program_goes =
			!op_rarity_keeps(rarity, id, program_rank(rarity, id));
	}
	return NULL;
}

void op_rarity_charge(const struct op_rarity *rarity, uint32_t context, enum op_detail detail,
		      int rank, uint32_t image)
{
	uint64_t bytes = details[detail].bytes;
	if (image != OP_NONE) {
		const enum op_image_kind kind = rarity->transfer.from->images.items[image].kind;
		bytes += kind == OP_IMAGE_ANON ? GENERATED_NAME_BYTES : 0;
		bytes += kind == OP_IMAGE_KERNEL || kind == OP_IMAGE_MODULE ? KERNEL_NAME_BYTES : 0;
	}
	rarity->payers.items[context].consumer->bytes[rank] += bytes;
}

/* Programs that go are weighed together, so that they keep the libraries that they share. */
static struct op_image_weight_key key_of(const struct op_rarity *rarity, uint32_t context,
					 uint32_t image, enum op_detail detail)
{
	struct op_image_weight_key key = { context_of(rarity, context), image, detail };
	if (rarity->payers.items[context].program_goes)
		key.context.application = OP_NONE;
	if (detail == OP_DETAIL_IMAGE)
		key.context.tgid = key.context.tid = key.context.cpu = OP_NONE;
	return key;
}

struct op_error *op_rarity_add(struct op_rarity *rarity, uint32_t context, uint32_t image,
			       double weight)
{
	for (enum op_detail detail = OP_DETAIL_THREAD; detail <= OP_DETAIL_IMAGE; detail++) {
		const struct op_image_weight_key key = key_of(rarity, context, image, detail);
		struct op_image_weight *sum = op_table_put(&rarity->weights, &key);
		if (!sum)
			return op_error_no_memory();
		sum->weight += weight;
		sum->context = context;
	}
	return NULL;
}

static int rank_of_sum(const struct op_rarity *rarity, uint32_t context,
		       const struct op_image_weight *sum)
{
	const uint64_t salt = op_checksum_of(
		&rarity->transfer.from->image_ids.items[sum->key.image], sizeof(struct op_digest));
	return op_rarity_rank(rarity, context, (enum op_detail)sum->key.detail, sum->weight,
			      salt + sum->key.context.tid);
}

/* An image is described once, however many rows name it, and lasts as long as the best of them. */
struct op_error *op_rarity_charge_places(const struct op_rarity *rarity)
{
	struct best {
		uint32_t key; /* an image */
		uint32_t context;
		int rank;
	};
	OP_LOCAL_TABLE(struct best) images = { 0 };
	OP_VEC_EACH(sum, &rarity->weights) {
		const bool of_thread = sum->key.detail == OP_DETAIL_THREAD;
		int rank = rank_of_sum(rarity, sum->context, sum);
		uint32_t image = sum->key.image;
		if (of_thread) {
			op_rarity_charge(rarity, sum->context, OP_DETAIL_THREAD, rank, OP_NONE);
			rank = program_rank(rarity, sum->context);
			image = sum->key.context.application;
		}
		struct best *best = op_table_put(&images, &image);
		if (!best)
			return op_error_no_memory();
		if (rank >= best->rank)
			*best = (struct best){ image, sum->context, rank };
	}
	OP_VEC_EACH(best, &images)
		op_rarity_charge(rarity, best->context, OP_DETAIL_IMAGE, best->rank, OP_NONE);
	return NULL;
}

static bool goes(const struct op_rarity *rarity, uint32_t context, uint32_t image,
		 enum op_detail detail)
{
	if (!rarity->payers.items[context].consumer->level)
		return false;
	const struct op_image_weight_key key = key_of(rarity, context, image, detail);
	const struct op_image_weight *sum = op_table_find(&rarity->weights, &key);
	return !sum || !op_rarity_keeps(rarity, context, rank_of_sum(rarity, context, sum));
}

bool op_rarity_thread_goes(const struct op_rarity *rarity, uint32_t context, uint32_t image)
{
	return goes(rarity, context, image, OP_DETAIL_THREAD);
}

/* "[unknown]" and its like have no addresses to lose, and keep their names. A program keeps its own
 * image for as long as it keeps its name. */
bool op_rarity_image_goes(const struct op_rarity *rarity, uint32_t context, uint32_t image)
{
	if (rarity->transfer.from->images.items[image].kind == OP_IMAGE_UNKNOWN)
		return false;
	if (image == context_of(rarity, context).application)
		return rarity->payers.items[context].program_goes;
	return goes(rarity, context, image, OP_DETAIL_IMAGE);
}

struct op_error *op_rarity_note(const struct op_rarity *rarity, uint32_t context,
				enum op_ledger_item item, uint64_t samples)
{
	const struct op_context of = context_of(rarity, context);
	return op_session_add_to_ledger(
		rarity->transfer.into,
		&(struct op_ledger_row){ { of.span, of.event, item }, samples });
}

static struct op_error *place_image(struct op_rarity *rarity, struct op_session *into, bool other,
				    uint32_t *image)
{
	if (other)
		return op_session_add_image(into, &other_image, image);
	if (into == rarity->transfer.into || *image == OP_NONE)
		return op_transfer_image(&rarity->transfer, image);
	return op_session_add_image(into, &rarity->transfer.from->images.items[*image], image);
}

struct op_error *op_rarity_place(struct op_rarity *rarity, struct op_session *into,
				 uint32_t *context, uint32_t *image)
{
	struct op_context left = context_of(rarity, *context);
	if (op_rarity_thread_goes(rarity, *context, *image))
		left.tgid = left.tid = left.cpu = OP_NONE;
	OP_TRY(place_image(rarity, into, rarity->payers.items[*context].program_goes,
			   &left.application));
	OP_TRY(place_image(rarity, into, op_rarity_image_goes(rarity, *context, *image), image));
	return op_session_add_context(into, &left, context);
}
