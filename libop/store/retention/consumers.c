#include "libop/store/retention/consumers.h"

enum {
	BUSIEST_APPLICATIONS = 32, /* are a consumer each */
	CLASSES = 16,              /* of the others, each four times as heavy as the last */
	FRACTION_BITS = 8,
	MOST_HEAVY_ROWS = 1000,
	LEAST_HEAVY_SAMPLES = 32, /* in a row of heavy_rank */
};

void op_consumers_release(struct op_consumers *all)
{
	op_table_release(&all->counted);
	op_vec_release(&all->event_totals);
	op_table_release(&all->applications);
	op_vec_release(&all->consumers);
	op_table_release(&all->label_totals);
}

int op_rank_of(double weight)
{
	const double scaled = weight * (1 << FRACTION_BITS);
	const uint64_t bits = scaled < 4 ? 4 : (uint64_t)OP_MIN(scaled, 0x1p62);
	const int top = 63 - __builtin_clzll(bits);
	return (top - FRACTION_BITS) * OP_RANKS_A_DOUBLING + (int)(bits >> (top - 2) & 3);
}

static uint64_t application_key(const struct op_session *body, uint32_t application)
{
	if (application == OP_NONE)
		return 0;
	const char *path = body->images.items[application].paths.items[0];
	return op_checksum_of(path, strlen(path));
}

struct op_error *op_consumers_count(struct op_consumers *all, const struct op_session *head,
				    const struct op_session *body)
{
	for (size_t i = all->event_totals.count; i < head->events.count; i++)
		OP_TRY(op_vec_push(&all->event_totals,
				   (struct op_event_total){
					   .weight = op_event_weight(&head->events.items[i]) }));
	OP_AUTO_FREE struct op_tally *sums = calloc(body->contexts.count + 1, sizeof *sums);
	if (!sums)
		return op_error_no_memory();
	OP_VEC_EACH(row, &body->counts)
		op_tally_add(&sums[row->key.context], row->tally);

	for (size_t i = 0; i < body->contexts.count; i++) {
		const struct op_context *context = &body->contexts.items[i].key;
		const struct op_application_tally_key key = {
			application_key(body, context->application), context->event
		};
		struct op_application_tally *row = op_table_put(&all->counted, &key);
		if (!row)
			return op_error_no_memory();
		op_tally_add(&row->tally, sums[i]);
		op_tally_add(&all->event_totals.items[context->event].tally, sums[i]);
	}
	return NULL;
}

double op_consumers_weight(const struct op_consumers *all, uint32_t event, struct op_tally tally)
{
	const struct op_event_total *total =
		event < all->event_totals.count ? &all->event_totals.items[event] : NULL;
	const uint64_t whole = total ? op_tally_weight(total->tally, total->weight) : 0;
	if (!whole)
		return (double)tally.samples;
	return (double)op_tally_weight(tally, total->weight) /
	       ((double)whole / (double)OP_MAX(total->tally.samples, 1));
}

static int compare_heaviest_first(const void *a, const void *b)
{
	const struct op_application_weight *x = a;
	const struct op_application_weight *y = b;
	return x->weight != y->weight ? OP_ORDER(y->weight, x->weight) : OP_ORDER(x->key, y->key);
}

struct op_error *op_consumers_group(struct op_consumers *all)
{
	OP_VEC_EACH(row, &all->counted) {
		struct op_application_weight *app = op_table_put(&all->applications, &row->key.app);
		if (!app)
			return op_error_no_memory();
		app->weight += op_consumers_weight(all, (uint32_t)row->key.event, row->tally);
	}
	op_table_release(&all->counted);
	op_vec_sort(&all->applications, compare_heaviest_first);
	op_table_reindex(&all->applications);

	const size_t busiest = OP_MIN(all->applications.count, BUSIEST_APPLICATIONS);
	double weight = 0;
	for (uint32_t i = 0; i < all->applications.count; i++) {
		struct op_application_weight *app = &all->applications.items[i];
		weight += app->weight;
		const int class = op_rank_of(OP_MAX(app->weight, 1)) / (2 * OP_RANKS_A_DOUBLING);
		app->consumer = i < busiest ? CLASSES + i : (uint32_t)OP_MIN(class, CLASSES - 1);
	}
	const int heavy = OP_RANK_OF_ONE_SAMPLE +
			  op_rank_of(OP_MAX(weight / MOST_HEAVY_ROWS, LEAST_HEAVY_SAMPLES));
	all->heavy_rank = OP_MIN(heavy, OP_RANKS);
	OP_TRY(op_vec_reserve(&all->consumers, CLASSES + busiest));
	all->consumers.count = CLASSES + busiest;
	memset(all->consumers.items, 0, all->consumers.count * sizeof *all->consumers.items);
	return NULL;
}

struct op_application_weight op_consumers_application(const struct op_consumers *all,
						      const struct op_session *body,
						      uint32_t application)
{
	const uint64_t key = application_key(body, application);
	const struct op_application_weight *app = op_table_find(&all->applications, &key);
	return app ? *app : (struct op_application_weight){ .key = key };
}

/* The level that folds a consumer until it costs at most `most`, or `highest` if that is lower.
 * Adds what it then costs to *sum. */
static int level_for(const struct op_consumer *consumer, uint64_t most, int highest, uint64_t *sum)
{
	int level = OP_RANKS;
	uint64_t bytes = 0;
	while (level && (level > highest || bytes + consumer->bytes[level - 1] <= most))
		bytes += consumer->bytes[--level];
	*sum += bytes;
	return level;
}

static uint64_t bytes_within(const struct op_consumers *all, uint64_t most, int highest)
{
	uint64_t sum = 0;
	OP_VEC_EACH(consumer, &all->consumers)
		level_for(consumer, most, highest, &sum);
	return sum;
}

uint64_t op_consumers_bytes(const struct op_consumers *all)
{
	return bytes_within(all, 0, 0);
}

uint64_t op_consumers_next_limit(const struct op_consumers *all, uint64_t too_much, uint64_t wanted)
{
	const uint64_t without_minor = bytes_within(all, 0, OP_MINOR_RANKS);
	return too_much > without_minor ? OP_MAX(wanted, without_minor) : wanted;
}

void op_consumers_limit(struct op_consumers *all, uint64_t bytes)
{
	int highest =
		bytes_within(all, 0, OP_MINOR_RANKS) <= bytes ? OP_MINOR_RANKS : all->heavy_rank;
	while (bytes_within(all, 0, highest) > bytes)
		highest++;
	uint64_t most = 0;
	if (highest <= all->heavy_rank)
		most = OP_COUNT_LEADING(at, (size_t)OP_MIN(bytes, SIZE_MAX),
					bytes_within(all, at + 1, highest) <= bytes);
	OP_VEC_EACH(consumer, &all->consumers)
		consumer->level =
			bytes ? level_for(consumer, most, highest, &(uint64_t){ 0 }) : OP_RANKS;
}
