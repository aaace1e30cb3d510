#include "pp/export/evidence.h"

/* How much one event of one recording holds. */
struct offer {
	struct offer_key {
		uint32_t recording;
		uint32_t column;
	} key;
	uint64_t amount;
	uint64_t period; /* the sum of its samples' */
	bool chosen;
};

struct gatherer {
	const struct op_profile *profile;
	struct op_binary *const *binaries;
	struct op_evidence *evidence;
	OP_TABLE(struct offer) offers;
};

static void gatherer_release(struct gatherer *gatherer)
{
	op_table_release(&gatherer->offers);
}

struct op_error *op_traces_add(op_traces *traces, struct op_trace_key key, uint64_t count,
			       uint64_t mispredicted)
{
	if (!count)
		return NULL;
	struct op_trace *row = op_table_put(traces, &key);
	if (!row)
		return op_error_no_memory();
	row->count += count;
	row->mispredicted += mispredicted;
	return NULL;
}

void op_evidence_release(struct op_evidence *evidence)
{
	op_table_release(&evidence->traces);
	op_table_release(&evidence->hits);
	op_strings_release(&evidence->events);
}

static struct offer_key key_of(const struct op_profile *profile, uint32_t context)
{
	const uint32_t span = profile->session.contexts.items[context].key.span;
	return (struct offer_key){ .recording = profile->session.spans.items[span].recording,
				   .column = profile->context_columns[context] };
}

static struct op_error *add_offer(struct gatherer *gatherer, uint32_t context, uint64_t amount,
				  uint64_t period)
{
	const struct offer_key key = key_of(gatherer->profile, context);
	struct offer *offer = op_table_put(&gatherer->offers, &key);
	if (!offer)
		return op_error_no_memory();
	offer->amount += amount;
	offer->period += period;
	return NULL;
}

static const struct offer *offer_of(const struct gatherer *gatherer, uint32_t context)
{
	const struct offer_key key = key_of(gatherer->profile, context);
	return op_table_find(&gatherer->offers, &key);
}

static const struct op_event *event_of(const struct op_profile *profile, const struct offer *offer)
{
	return &profile->session.events.items[profile->columns.items[offer->key.column].key.event];
}

/* Instructions say best how often code ran; time comes next; cache misses and the like say least.
 */
static int merit(const struct op_event *event)
{
	if (event->unit == OP_UNIT_INSTRUCTIONS && event->sampling != OP_SAMPLING_TIMER_LED)
		return 2;
	return event->unit != OP_UNIT_EVENTS;
}

static bool is_better(const struct gatherer *gatherer, const struct offer *a, const struct offer *b)
{
	const int order =
		merit(event_of(gatherer->profile, a)) - merit(event_of(gatherer->profile, b));
	if (order)
		return order > 0;
	return a->amount != b->amount ? a->amount > b->amount : a->key.column < b->key.column;
}

/* Of samples, those that do not follow time are used only if there are no others. */
static struct op_error *choose(struct gatherer *gatherer, bool branches)
{
	struct op_evidence *evidence = gatherer->evidence;
	evidence->follows_time = branches;
	OP_VEC_EACH(offer, &gatherer->offers)
		evidence->follows_time |= merit(event_of(gatherer->profile, offer)) > 0;

	OP_VEC_EACH(offer, &gatherer->offers) {
		const struct op_event *event = event_of(gatherer->profile, offer);
		offer->chosen = branches || merit(event) || !evidence->follows_time;
		OP_VEC_EACH(rival, &gatherer->offers)
			if (rival->key.recording == offer->key.recording &&
			    is_better(gatherer, rival, offer))
				offer->chosen = false;
		if (!offer->chosen)
			continue;
		evidence->total += offer->amount;
		evidence->traced |= event->sampling == OP_SAMPLING_TRACE;
		evidence->emulated |= event->sampling == OP_SAMPLING_EMULATED;
		if (!op_strings_contain(&evidence->events, event->name))
			OP_TRY(op_strings_add(&evidence->events, event->name));
	}
	return NULL;
}

static uint64_t vaddr_of(const struct gatherer *gatherer, uint32_t image, uint64_t offset)
{
	const struct op_binary *binary = gatherer->binaries[image];
	uint64_t vaddr = 0;
	return binary && op_binary_vaddr(binary, offset, &vaddr) ? vaddr : OP_OUTSIDE;
}

static bool touches(const struct gatherer *gatherer, const struct op_branch *branch)
{
	return gatherer->binaries[branch->key.from_image] ||
	       gatherer->binaries[branch->key.to_image];
}

static struct op_error *add_trace(struct gatherer *gatherer, const struct op_branch *branch)
{
	const struct op_branch_key *stored = &branch->key;
	if (stored->from == OP_OFFSET_OTHER)
		gatherer->evidence->folded += branch->taken;
	const struct op_trace_key key = {
		.from = vaddr_of(gatherer, stored->from_image, stored->from),
		.to = vaddr_of(gatherer, stored->to_image, stored->to),
		.run_end = stored->flags & OP_BRANCH_HAS_RUN
				   ? vaddr_of(gatherer, stored->to_image, stored->run_end)
				   : OP_OUTSIDE,
	};
	return op_traces_add(&gatherer->evidence->traces, key, branch->taken, branch->mispredicted);
}

static struct op_error *gather_branches(struct gatherer *gatherer)
{
	const struct op_session *session = &gatherer->profile->session;
	OP_VEC_EACH(branch, &session->branches)
		if (touches(gatherer, branch))
			OP_TRY(add_offer(gatherer, branch->key.context, branch->taken, 0));
	OP_TRY(choose(gatherer, true));
	OP_VEC_EACH(branch, &session->branches)
		if (touches(gatherer, branch) && offer_of(gatherer, branch->key.context)->chosen)
			OP_TRY(add_trace(gatherer, branch));
	return NULL;
}

/* The weights of an offer's hits add up to its samples. */
static struct op_error *add_hit(struct gatherer *gatherer, const struct offer *offer,
				const struct op_count *count)
{
	const uint64_t vaddr = vaddr_of(gatherer, count->key.image, count->key.offset);
	struct op_hit *hit = op_table_put(&gatherer->evidence->hits, &vaddr);
	if (!hit)
		return op_error_no_memory();
	if (gatherer->profile->columns.items[offer->key.column].by_period && offer->period)
		hit->weight +=
			(double)count->tally.period * (double)offer->amount / (double)offer->period;
	else
		hit->weight += (double)count->tally.samples;
	return NULL;
}

/* Beside branch records, every event that follows time helps to fill their gaps. */
static struct op_error *gather_samples(struct gatherer *gatherer, bool spare)
{
	const struct op_session *session = &gatherer->profile->session;
	op_table_release(&gatherer->offers);
	OP_VEC_EACH(count, &session->counts)
		if (gatherer->binaries[count->key.image])
			OP_TRY(add_offer(gatherer, count->key.context, count->tally.samples,
					 count->tally.period));
	if (spare) {
		OP_VEC_EACH(offer, &gatherer->offers) {
			gatherer->evidence->spare_samples += offer->amount;
			offer->chosen = merit(event_of(gatherer->profile, offer)) > 0;
		}
	} else {
		OP_TRY(choose(gatherer, false));
	}
	OP_VEC_EACH(count, &session->counts) {
		if (!gatherer->binaries[count->key.image])
			continue;
		const struct offer *offer = offer_of(gatherer, count->key.context);
		if (!offer->chosen)
			continue;
		if (!spare && count->key.offset == OP_OFFSET_OTHER)
			gatherer->evidence->folded += count->tally.samples;
		OP_TRY(add_hit(gatherer, offer, count));
	}
	return NULL;
}

struct op_error *op_evidence_gather(const struct op_profile *profile,
				    struct op_binary *const *binaries, bool addresses_only,
				    struct op_evidence *evidence)
{
	OP_LOCAL(gatherer) gatherer = { profile, binaries, evidence, { 0 } };
	if (!addresses_only)
		OP_TRY(gather_branches(&gatherer));
	return gather_samples(&gatherer, gatherer.offers.count > 0);
}
