/* Each part's series is searched alone for rises: runs of slots that are well above its median.
 * Rises that come back are dropped, and of those that overlap only the largest is kept. */
#include "libop/model/unusual.h"

#include "libop/model/work.h"

/* A rise peaks above the median by the largest of these. It lasts while it has half of that. */
#define LEAST_CPUS 0.25
#define LEAST_SHARE_OF_MEDIAN 0.25
#define LEAST_DEVIATIONS 6 /* median absolute ones: about 4 standard deviations */

#define LEAST_SIGMAS 5 /* by which its number of samples is above what chance would give */
#define LIKE_SHARE 0.6 /* of a rise's excess, that makes another one like it */

enum {
	BLOCK_SLOTS = 100, /* a block is judged by itself and the two beside it */
	LEAST_SLOTS = 5,
	RETURN_SLOTS = 300, /* a rise with so many like it within this distance is the usual load */
	LEAST_RETURNS = 3,
};

struct rise {
	uint32_t first, last; /* slots */
	double excess;        /* in seconds of CPU time, as is the next */
	double usual;
	double evidence;
	bool is_high;
};

struct level {
	bool known;
	double median;
	double margin; /* how far above that a rise must peak */
};

struct reading {
	double value, seconds;
};

typedef OP_VEC(struct rise) rises;

struct search {
	struct op_work_series series;
	OP_VEC(struct reading) readings;
	rises of_part;
	rises standing; /* of all parts, those that stand out */
};

/* The rows of one part. */
struct part {
	const struct op_work *items;
	size_t count;
};

static void search_release(struct search *search)
{
	op_work_series_release(&search->series);
	op_vec_release(&search->readings);
	op_vec_release(&search->of_part);
	op_vec_release(&search->standing);
}

void op_unusuals_release(struct op_unusuals *found)
{
	op_vec_release(found);
}

static int compare_readings(const void *a, const void *b)
{
	return OP_ORDER(((const struct reading *)a)->value, ((const struct reading *)b)->value);
}

/* Each reading counts for its length, since old slots are longer than the seconds among them. */
static double median_of(struct search *search)
{
	op_vec_sort(&search->readings, compare_readings);
	double left = 0;
	OP_VEC_EACH(reading, &search->readings)
		left += reading->seconds / 2;
	OP_VEC_EACH(reading, &search->readings) {
		left -= reading->seconds;
		if (left < 0)
			return reading->value;
	}
	return 0;
}

static struct op_error *find_level(struct search *search, struct part part, size_t block,
				   struct level *level)
{
	const size_t first = block ? (block - 1) * BLOCK_SLOTS : 0;
	const size_t end = OP_MIN((block + 2) * BLOCK_SLOTS, search->series.slots.count);
	size_t next = OP_COUNT_LEADING(at, part.count, part.items[at].slot < first);
	search->readings.count = 0;
	for (size_t id = first; id < end; id++) {
		const struct op_slot *slot = &search->series.slots.items[id];
		struct reading reading = { 0, (double)(slot->end_ns - slot->start_ns) };
		if (next < part.count && part.items[next].slot == id)
			reading.value = part.items[next++].cpus;
		if (slot->has_code || part.items->key.kind < OP_WORK_IMAGE)
			OP_TRY(op_vec_push(&search->readings, reading));
	}
	const double median = median_of(search);
	OP_VEC_EACH(reading, &search->readings)
		reading->value = OP_MAX(reading->value - median, median - reading->value);
	const double varies = LEAST_DEVIATIONS * median_of(search);
	*level = (struct level){
		.known = search->readings.count >= LEAST_SLOTS,
		.median = median,
		.margin = OP_MAX(varies, OP_MAX(LEAST_CPUS, LEAST_SHARE_OF_MEDIAN * median)),
	};
	return NULL;
}

static struct op_error *add_to_rise(struct search *search, const struct op_work *work,
				    const struct level *level)
{
	const struct op_slot *slot = &search->series.slots.items[work->slot];
	rises *list = &search->of_part;
	if (!list->count || list->items[list->count - 1].last + 1 != work->slot ||
	    slot[-1].end_ns != slot->start_ns)
		OP_TRY(op_vec_push(list, (struct rise){ .first = work->slot }));
	struct rise *rise = &list->items[list->count - 1];
	rise->last = work->slot;
	rise->excess += (work->cpus - level->median) * op_slot_seconds(slot);
	rise->usual += level->median * op_slot_seconds(slot);
	rise->evidence += work->evidence;
	rise->is_high |= work->cpus - level->median >= level->margin;
	return NULL;
}

static struct op_error *find_rises(struct search *search, struct part part)
{
	search->of_part.count = 0;
	struct level level = { 0 };
	size_t block = SIZE_MAX;
	OP_VEC_EACH(work, &part) {
		if (work->cpus < LEAST_CPUS / 2)
			continue;
		if (work->slot / BLOCK_SLOTS != block) {
			block = work->slot / BLOCK_SLOTS;
			OP_TRY(find_level(search, part, block, &level));
		}
		if (level.known && work->cpus - level.median >= level.margin / 2)
			OP_TRY(add_to_rise(search, work, &level));
	}
	return NULL;
}

/* The root of a count of samples has a standard deviation of a half, whatever its mean. This tests
 * root(seen) - root(expected) >= gap, squared twice because the recorder has no libm. A median of
 * no samples can hide a mean of some, so each slot is given half a sample more. */
static bool is_beyond_chance(const struct rise *rise)
{
	const double gap = LEAST_SIGMAS / 2.0;
	const double expected = rise->evidence * rise->usual / (rise->usual + rise->excess) +
				(rise->last - rise->first + 1) / 2.0;
	const double rest = rise->evidence - expected - gap * gap;
	return rest > 0 && rest * rest >= 4 * gap * gap * expected;
}

static bool comes_back(const rises *list, const struct rise *rise)
{
	size_t like = 0;
	const size_t first = OP_COUNT_LEADING(at, list->count,
					      list->items[at].last + RETURN_SLOTS < rise->first);
	for (const struct rise *other = list->items + first;
	     other < list->items + list->count && other->first <= rise->last + RETURN_SLOTS;
	     other++)
		like += other != rise && other->excess >= LIKE_SHARE * rise->excess;
	return like >= LEAST_RETURNS;
}

static struct op_error *search_parts(struct search *search)
{
	const struct op_work *work = search->series.work.items;
	for (size_t first = 0, end = 0; first < search->series.work.count; first = end) {
		while (end < search->series.work.count &&
		       !memcmp(&work[end].key, &work[first].key, sizeof work->key))
			end++;
		OP_TRY(find_rises(search, (struct part){ work + first, end - first }));
		OP_VEC_EACH(rise, &search->of_part)
			if (rise->is_high && is_beyond_chance(rise) &&
			    !comes_back(&search->of_part, rise))
				OP_TRY(op_vec_push(&search->standing, *rise));
	}
	return NULL;
}

static int compare_starts(const void *a, const void *b)
{
	return OP_ORDER(((const struct rise *)a)->first, ((const struct rise *)b)->first);
}

static int compare_excesses(const void *left, const void *right)
{
	const struct rise *a = left;
	const struct rise *b = right;
	return a->excess != b->excess ? OP_ORDER(b->excess, a->excess) : compare_starts(a, b);
}

static struct op_error *drop_overlaps(struct search *search)
{
	OP_AUTO_FREE bool *taken = calloc(search->series.slots.count + 1, sizeof *taken);
	if (!taken)
		return op_error_no_memory();
	op_vec_sort(&search->standing, compare_excesses);
	size_t kept = 0;
	OP_VEC_EACH(rise, &search->standing) {
		const size_t length = rise->last - rise->first + 1;
		if (memchr(taken + rise->first, true, length))
			continue;
		memset(taken + rise->first, true, length);
		search->standing.items[kept++] = *rise;
	}
	search->standing.count = kept;
	op_vec_sort(&search->standing, compare_starts);
	return NULL;
}

struct op_error *op_unusual_find_by_function(const struct op_session *session,
					     const uint32_t *functions, struct op_unusuals *found)
{
	for (uint32_t recording = 0; recording < session->recordings.count; recording++) {
		OP_LOCAL(search) search = { 0 };
		OP_TRY(op_work_series_build(session, recording, functions, &search.series));
		OP_TRY(search_parts(&search));
		OP_TRY(drop_overlaps(&search));
		const struct op_slot *slots = search.series.slots.items;
		OP_VEC_EACH(rise, &search.standing) {
			const struct op_unusual unusual = { slots[rise->first].span,
							    slots[rise->first].start_ns,
							    slots[rise->last].end_ns,
							    rise->excess };
			OP_TRY(op_vec_push(found, unusual));
		}
	}
	return NULL;
}

struct op_error *op_unusual_find(const struct op_session *session, struct op_unusuals *found)
{
	return op_unusual_find_by_function(session, NULL, found);
}
