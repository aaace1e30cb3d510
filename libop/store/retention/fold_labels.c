/* Decides which labels a fold gives up.
 *
 * A label is weighed among the samples that its application has in one image, in one span and
 * event. It is minor if it has a small share of them. There can be any number of minor labels, and
 * each repeats the addresses and stacks of the others, so they rank below all other detail. The
 * rest are few, and rank by their weight as any row does.
 *
 * A checkpoint folds a large image in parts, and one part may hold just a few of many labels. So
 * while the parts are weighed, such an image's weights are also summed over all of them. */
#include "libop/store/retention/ranking.h"

/* Labels are given up in these groups, each on its own. */
enum group {
	IDS, /* the process, thread and CPU, with any key that is not known */
	THREAD,
	CGROUP,
	COMMAND,
	MODE, /* or the kind of a wait, which has no mode */
	GROUPS
};

static const struct {
	enum op_label_key key;
	enum op_detail detail;
	double minor_share;
	int minor_rank; /* of a minor label with one new sample, before its detail's handicap */
} groups[] = {
	[IDS] = { .detail = OP_DETAIL_IDS, .minor_share = 1.0 / 16, .minor_rank = 68 },
	[THREAD] = { OP_LABEL_THREAD, OP_DETAIL_NAME, 1.0 / 16, 88 },
	[CGROUP] = { OP_LABEL_CGROUP, OP_DETAIL_NAME, 1.0 / 16, 88 },
	[COMMAND] = { OP_LABEL_COMMAND, OP_DETAIL_COMMAND, 1.0 / 64, 108 },
	[MODE] = { .key = OP_LABEL_MODE },
};

/* Of a context's row and the start of its chunk. */
#define CONTEXT_BYTES 22

/* An image with fewer bytes of rows than this in a part is not summed over the parts. */
#define LARGE_IMAGE_BYTES 1536

/* A share of an image's weight. */
#define NEARLY_ALL 0.95

/* The value of a group that has nothing to lose. */
#define NO_VALUE 0

struct label_weights {
	OP_TABLE(struct label_weight {
		struct label_weight_key {
			uint64_t value;
			uint32_t image; /* a row of the ranking's `images` */
			uint32_t group;
		} key;
		double weight;
	}) sums;
	struct image_total {
		double busy;  /* the weight that is not idle */
		uint64_t key; /* in label_totals */
	} * images;           /* by row of the ranking's `images` */
};

static void label_weights_release(struct label_weights *weights)
{
	op_table_release(&weights->sums);
	free(weights->images);
}

/* What a context's labels are, by group. */
struct values {
	/* Checksums, since counts and stacks are folded in sessions that number labels differently.
	 */
	uint64_t of[GROUPS];
	size_t text_bytes[GROUPS];
	bool idle;
};

static enum group group_of(const struct op_label *label)
{
	if (label->text && label->key == OP_LABEL_WAIT)
		return MODE;
	for (enum group group = IDS + 1; label->text && group < GROUPS; group++)
		if (groups[group].key == label->key)
			return group;
	return IDS;
}

static bool is_of_address(const struct op_label *label)
{
	return op_label_keys_of_address() & OP_LABEL_BIT(label->key);
}

static struct values values_of(const struct op_ranking *ranking, uint32_t context)
{
	const struct op_session *from = ranking->transfer.from;
	struct op_label list[OP_MOST_LABELS];
	struct values values = { 0 };
	for (size_t i =
		     op_labels_list(&from->labels, from->contexts.items[context].key.labels, list);
	     i--;) {
		const char *text = list[i].text;
		const enum group group = group_of(&list[i]);
		if (is_of_address(&list[i]) || (group != IDS && !strcmp(text, OP_NAME_OTHER)))
			continue;
		const size_t length = text ? strlen(text) : 0;
		const uint64_t mixed[] = { values.of[group], list[i].key,
					   text ? op_checksum_of(text, length) : list[i].number };
		values.of[group] = op_checksum_of(mixed, sizeof mixed) | 1;
		values.text_bytes[group] += length;
		values.idle |= group == MODE && !strcmp(text, OP_MODE_NAME_IDLE);
	}
	return values;
}

static struct op_error *add_place(struct label_weights *weights, const struct op_ranking *ranking,
				  const struct op_ranked_place *place)
{
	const struct values values = values_of(ranking, place->key.context);
	if (!values.idle) /* which would make every kernel thread minor */
		weights->images[place->image_row].busy += place->weight;
	for (enum group group = 0; group < MODE; group++) {
		if (values.of[group] == NO_VALUE)
			continue;
		const struct label_weight_key key = { values.of[group], place->image_row, group };
		struct label_weight *sum = op_table_put(&weights->sums, &key);
		if (!sum)
			return op_error_no_memory();
		sum->weight += place->weight;
	}
	return NULL;
}

static uint64_t total_key(const struct op_ranking *ranking, const struct op_image_weight_key *key)
{
	const struct op_session *from = ranking->transfer.from;
	const uint64_t mixed[] = {
		key->span, key->event, !from->counts.count, /* stacks repeat the counts' samples */
		op_consumers_application(ranking->folding->consumers, from, key->application).key,
		op_checksum_of(&from->image_ids.items[key->image], sizeof(struct op_digest))
	};
	return op_checksum_of(mixed, sizeof mixed);
}

/* Raises a weight to its total so far, to which it is first added if `adds`. */
static struct op_error *widen(struct op_consumers *all, uint64_t key, bool adds, double *weight)
{
	struct op_label_total *total = adds ? op_table_put(&all->label_totals, &key)
					    : op_table_find(&all->label_totals, &key);
	if (!total)
		return adds ? op_error_no_memory() : NULL;
	total->weight += adds ? *weight : 0;
	*weight = OP_MAX(*weight, total->weight);
	return NULL;
}

static bool is_minor(enum group group, double weight, double busy)
{
	return weight < busy * groups[group].minor_share;
}

static bool adds_to_totals(const struct op_ranking *ranking, size_t image_row)
{
	return ranking->step == OP_STEP_WEIGH_MINOR &&
	       ranking->images.items[image_row].bytes >= LARGE_IMAGE_BYTES;
}

/* Only labels that are not minor in a part are summed, which keeps their number small. */
static struct op_error *widen_to_all_parts(struct label_weights *weights,
					   const struct op_ranking *ranking)
{
	struct op_consumers *all = ranking->folding->consumers;
	for (size_t i = 0; i < ranking->images.count; i++)
		weights->images[i].key = total_key(ranking, &ranking->images.items[i].key);
	OP_VEC_EACH(sum, &weights->sums) {
		const struct image_total *image = &weights->images[sum->key.image];
		const bool adds = adds_to_totals(ranking, sum->key.image) && image->busy > 0 &&
				  !is_minor((enum group)sum->key.group, sum->weight, image->busy);
		OP_TRY(widen(all, image->key + sum->key.value, adds, &sum->weight));
	}
	for (size_t i = 0; i < ranking->images.count; i++)
		OP_TRY(widen(all, weights->images[i].key, adds_to_totals(ranking, i),
			     &weights->images[i].busy));
	return NULL;
}

static int label_rank(const struct label_weights *weights, const struct op_ranking *ranking,
		      const struct op_ranked_place *place, enum group group, uint64_t value)
{
	if (group == MODE) /* there are five, and they tell a busy machine from an idle one */
		return OP_RANKS - 1;
	const struct label_weight_key key = { value, place->image_row, group };
	const struct label_weight *sum = op_table_find(&weights->sums, &key);
	const double weight = sum ? sum->weight : 0;
	const double busy = weights->images[place->image_row].busy;
	const uint32_t context = place->key.context;
	const int rank = op_ranking_rank(ranking, context, groups[group].detail, weight, value);
	if (is_minor(group, weight, busy)) {
		const int minor = rank - OP_RANK_OF_ONE_SAMPLE + groups[group].minor_rank;
		return OP_MIN(OP_MAX(minor, 0), OP_MINOR_RANKS - 1);
	}
	/* To give up the name that nearly all the samples have would save little. */
	if (group != IDS && weight > busy * NEARLY_ALL)
		return OP_MAX(rank, ranking->contexts.items[context].application_rank);
	return rank;
}

/* A place's minor labels share its whole cost, since without them its rows join those of others. */
static void charge_minor(const struct op_ranking *ranking, const struct op_ranked_place *place,
			 const struct values *values, const int ranks[GROUPS], unsigned minor)
{
	struct op_consumer *consumer = ranking->contexts.items[place->key.context].consumer;
	for (enum group group = 0; group < GROUPS; group++)
		if (minor & 1U << group)
			consumer->bytes[ranks[group]] +=
				values->text_bytes[group] +
				(CONTEXT_BYTES + place->bytes) /
					(unsigned)__builtin_popcount(minor);
}

static void judge_place(const struct label_weights *weights, struct op_ranking *ranking,
			struct op_ranked_place *place)
{
	const uint32_t context = place->key.context;
	const struct values values = values_of(ranking, context);
	int ranks[GROUPS] = { 0 };
	int lowest = op_ranking_rank(ranking, context, OP_DETAIL_IMAGE, place->weight, 0);
	unsigned minor = 0;
	unsigned rare = 0;
	uint64_t kept[GROUPS] = { NO_VALUE };
	for (enum group group = 0; group < GROUPS; group++) {
		if (values.of[group] == NO_VALUE)
			continue;
		ranks[group] = label_rank(weights, ranking, place, group, values.of[group]);
		lowest = OP_MIN(lowest, ranks[group]);
		minor |= ranks[group] < OP_MINOR_RANKS ? 1U << group : 0;
		if (op_ranking_keeps(ranking, context, ranks[group]))
			kept[group] = values.of[group];
		else
			rare |= 1U << group;
	}
	place->kept_labels = (uint32_t)op_checksum_of(kept, sizeof kept);
	if (ranking->step == OP_STEP_WEIGH_MINOR) {
		charge_minor(ranking, place, &values, ranks, minor);
		place->lost_labels = minor;
	} else if (ranking->step == OP_STEP_WEIGH) {
		ranking->contexts.items[context].consumer->bytes[lowest] += CONTEXT_BYTES;
	} else {
		/* Stacks that are apart from their counts may well judge a label differently. So
		 * unless it is minor, it goes in the later step, which marks them as folded. */
		const bool waits = ranking->step == OP_STEP_FOLD_LABELS &&
				   ranking->transfer.from->stacks.count &&
				   !ranking->transfer.from->counts.count;
		place->lost_labels = waits ? rare & minor : rare;
	}
	ranking->loses_labels |= place->lost_labels != 0;
}

struct op_error *op_ranking_judge_labels(struct op_ranking *ranking)
{
	OP_LOCAL(label_weights) weights = { 0 };
	weights.images = calloc(ranking->images.count + 1, sizeof *weights.images);
	if (!weights.images)
		return op_error_no_memory();
	OP_VEC_EACH(place, &ranking->places)
		OP_TRY(add_place(&weights, ranking, place));
	OP_TRY(widen_to_all_parts(&weights, ranking));
	OP_VEC_EACH(place, &ranking->places)
		judge_place(&weights, ranking, place);
	return NULL;
}

struct op_error *op_ranking_transfer_labels(const struct op_ranking *ranking,
					    const struct op_ranked_place *place,
					    bool keeps_addresses, struct op_labels *into,
					    uint32_t *set)
{
	struct op_label list[OP_MOST_LABELS];
	const size_t count = op_labels_list(&ranking->transfer.from->labels, *set, list);
	*set = OP_NO_LABELS;
	for (struct op_label *label = list; label < list + count; label++) {
		const enum group group = group_of(label);
		const bool lost =
			is_of_address(label) ? !keeps_addresses : place->lost_labels & 1U << group;
		if (lost && group == IDS)
			continue;
		if (lost)
			label->text = OP_NAME_OTHER;
		OP_TRY(op_labels_add(into, set, *label));
	}
	return NULL;
}

static bool has_lost_a_name(const struct op_session *session, uint32_t context)
{
	struct op_label list[OP_MOST_LABELS];
	for (size_t i = op_labels_list(&session->labels,
				       session->contexts.items[context].key.labels, list);
	     i--;)
		if (group_of(&list[i]) != IDS && !strcmp(list[i].text, OP_NAME_OTHER))
			return true;
	return false;
}

struct op_error *op_ranking_note_labels(const struct op_ranking *ranking,
					const struct op_count *count)
{
	const uint32_t context = count->key.context;
	const uint32_t lost = op_ranking_place(ranking, context, count->key.image)->lost_labels;
	if (lost & 1U << IDS)
		OP_TRY(op_ranking_note(ranking, context, OP_LEDGER_FOLDED_THREADS,
				       count->tally.samples));
	if (!(lost & ~(1U << IDS)) || has_lost_a_name(ranking->transfer.from, context))
		return NULL;
	return op_ranking_note(ranking, context, OP_LEDGER_FOLDED_NAMES, count->tally.samples);
}
