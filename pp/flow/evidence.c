#include "pp/flow/evidence.h"

#include <math.h>

/* One event of one recording, with how much it has for the binary. One of each recording is chosen.
 */
struct candidate {
	struct candidate_key {
		uint32_t recording;
		uint32_t column;
	} key;
	uint64_t amount;
	uint64_t period;     /* the sum of its samples' */
	double instructions; /* roughly, in its branches' runs */
	bool chosen;
};

/* What makes one recording's counts comparable with another's. */
struct recording {
	double ns; /* of CPU time in the binary, by its samples; 0 if they do not tell */

	/* In all binaries. */
	uint64_t stored_samples, chosen_samples;
	uint64_t burst_branches, weighted_branches;
};

enum {
	INSTRUCTION_BYTES = 4,
	BRANCH_INSTRUCTIONS = 3,
	MOST_SCALE = 1 << 16, /* keeps sums of counts far inside 64 bits */
};

typedef OP_TABLE(struct candidate) candidates;

struct gatherer {
	const struct op_profile *profile;
	struct op_binary *const *binaries;
	struct op_evidence *evidence;
	candidates samples, branches;
	struct recording *recordings;
};

static void gatherer_release(struct gatherer *gatherer)
{
	op_table_release(&gatherer->samples);
	op_table_release(&gatherer->branches);
	free(gatherer->recordings);
}

struct op_error *op_branch_counts_add(op_branch_counts *branches, struct op_branch_count_key key,
				      uint64_t count, uint64_t mispredicted)
{
	if (!count)
		return NULL;
	struct op_branch_count *row = op_table_put(branches, &key);
	if (!row)
		return op_error_no_memory();
	row->count += count;
	row->mispredicted += mispredicted;
	return NULL;
}

void op_evidence_release(struct op_evidence *evidence)
{
	op_table_release(&evidence->branches);
	op_table_release(&evidence->hits);
	op_strings_release(&evidence->events);
}

static struct candidate_key key_of(const struct op_profile *profile, uint32_t context)
{
	const struct op_profile_context *of = &profile->contexts.items[context];
	return (struct candidate_key){ .recording = of->recording, .column = of->column };
}

static struct op_error *add_candidate(candidates *all, struct candidate more)
{
	struct candidate *candidate = op_table_put(all, &more.key);
	if (!candidate)
		return op_error_no_memory();
	candidate->amount += more.amount;
	candidate->period += more.period;
	candidate->instructions += more.instructions;
	return NULL;
}

/* NULL unless the context's is chosen. */
static const struct candidate *chosen_candidate(const struct gatherer *gatherer,
						const candidates *all, uint32_t context)
{
	const struct candidate_key key = key_of(gatherer->profile, context);
	const struct candidate *candidate = op_table_find(all, &key);
	return candidate && candidate->chosen ? candidate : NULL;
}

static const struct op_event *event_of(const struct op_profile *profile,
				       const struct candidate *candidate)
{
	return op_column_event(profile, &profile->columns.items[candidate->key.column]);
}

/* Instructions say best how often code ran; time comes next; cache misses and the like say least.
 */
static int suitability(const struct op_event *event)
{
	if (event->unit == OP_UNIT_INSTRUCTIONS && event->sampling != OP_SAMPLING_TIMER_LED)
		return 2;
	return event->unit != OP_UNIT_EVENTS;
}

static bool is_better(const struct gatherer *gatherer, const struct candidate *a,
		      const struct candidate *b)
{
	const int order = suitability(event_of(gatherer->profile, a)) -
			  suitability(event_of(gatherer->profile, b));
	if (order)
		return order > 0;
	return a->amount != b->amount ? a->amount > b->amount : a->key.column < b->key.column;
}

static void choose(const struct gatherer *gatherer, candidates *all, bool must_follow_time)
{
	OP_VEC_EACH(candidate, all) {
		candidate->chosen =
			!must_follow_time || suitability(event_of(gatherer->profile, candidate));
		OP_VEC_EACH(other, all)
			if (other->key.recording == candidate->key.recording &&
			    is_better(gatherer, other, candidate))
				candidate->chosen = false;
	}
}

static struct op_error *name_events(struct gatherer *gatherer, const candidates *all)
{
	struct op_evidence *evidence = gatherer->evidence;
	OP_VEC_EACH(candidate, all) {
		const struct op_event *event = event_of(gatherer->profile, candidate);
		if (!candidate->chosen)
			continue;
		evidence->traced |= event->sampling == OP_SAMPLING_TRACE;
		evidence->emulated |= event->sampling == OP_SAMPLING_EMULATED;
		OP_TRY(op_strings_add_once(&evidence->events, event->name));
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

static struct op_error *choose_branch_events(struct gatherer *gatherer)
{
	OP_VEC_EACH(branch, &gatherer->profile->branches) {
		const struct op_branch_key *key = &branch->key;
		struct candidate candidate = { .key = key_of(gatherer->profile, key->context),
					       .amount = branch->taken };
		gatherer->recordings[candidate.key.recording].weighted_branches += branch->taken;
		if (key->flags & OP_BRANCH_HAS_RUN && gatherer->binaries[key->to_image])
			candidate.instructions =
				(double)branch->taken *
				((double)(key->run_end - key->to) / INSTRUCTION_BYTES +
				 BRANCH_INSTRUCTIONS);
		if (touches(gatherer, branch))
			OP_TRY(add_candidate(&gatherer->branches, candidate));
	}
	choose(gatherer, &gatherer->branches, false);
	return NULL;
}

/* Where the clock rate is not known, a cycle counts as a nanosecond. So does an instruction. */
static double time_ns_of(const struct op_profile *profile, const struct candidate *candidate)
{
	const enum op_unit unit = event_of(profile, candidate)->unit;
	const uint32_t khz = profile->recordings.items[candidate->key.recording].cpu_khz;
	if (unit == OP_UNIT_EVENTS)
		return 0;
	return (double)candidate->period * (unit == OP_UNIT_CYCLES && khz ? 1e6 / khz : 1);
}

/* Those that do not follow time are used only if there is nothing else. */
static struct op_error *choose_sample_events(struct gatherer *gatherer)
{
	const struct op_profile *profile = gatherer->profile;
	OP_VEC_EACH(count, &profile->counts) {
		const struct candidate candidate = { .key = key_of(profile, count->key.context),
						     .amount = count->tally.samples,
						     .period = count->tally.period };
		gatherer->recordings[candidate.key.recording].chosen_samples += candidate.amount;
		if (gatherer->binaries[count->key.image])
			OP_TRY(add_candidate(&gatherer->samples, candidate));
	}
	bool follows_time = gatherer->branches.count > 0;
	OP_VEC_EACH(candidate, &gatherer->samples)
		follows_time |= suitability(event_of(profile, candidate)) > 0;
	gatherer->evidence->follows_time = follows_time;
	choose(gatherer, &gatherer->samples, follows_time);
	OP_VEC_EACH(candidate, &gatherer->samples)
		if (candidate->chosen)
			gatherer->recordings[candidate->key.recording].ns =
				time_ns_of(profile, candidate);
	return NULL;
}

static struct op_error *read_ledger(struct gatherer *gatherer)
{
	const size_t count = gatherer->profile->recordings.count;
	OP_AUTO_FREE uint64_t *totals = calloc(2 * count + 1, sizeof *totals);
	if (!totals)
		return op_error_no_memory();
	op_profile_ledger_by_recording(gatherer->profile, OP_LEDGER_STORED, totals);
	op_profile_ledger_by_recording(gatherer->profile, OP_LEDGER_BURST_BRANCHES, totals + count);
	for (size_t id = 0; id < count; id++) {
		gatherer->recordings[id].stored_samples = totals[id];
		gatherer->recordings[id].burst_branches = totals[count + id];
	}
	return NULL;
}

/* How many branches were really seen for each one that is counted. Bursts are stored with their
 * weights, and the ledger knows how many branches they had, but not which of those were chosen. */
static double share_recorded(const struct recording *recording)
{
	if (!recording->burst_branches || !recording->weighted_branches)
		return 1;
	const double chosen =
		recording->chosen_samples && recording->chosen_samples < recording->stored_samples
			? (double)recording->chosen_samples / (double)recording->stored_samples
			: 1;
	return OP_MIN(chosen * (double)recording->burst_branches /
			      (double)recording->weighted_branches,
		      1);
}

/* The time that a candidate's records stand for, over their length; 0 if it is not known. */
static double sparseness_of(const struct gatherer *gatherer, const struct candidate *candidate)
{
	return candidate->chosen && candidate->instructions > 0
		       ? gatherer->recordings[candidate->key.recording].ns / candidate->instructions
		       : 0;
}

static uint64_t scaled(uint64_t count, double scale)
{
	return scale > 1 ? (uint64_t)OP_MIN((double)count * scale + 0.5, 0x1p52) : count;
}

static struct op_error *add_branch_count(struct gatherer *gatherer, const struct op_branch *branch,
					 double scale, double recorded)
{
	const struct op_branch_key *stored = &branch->key;
	const struct op_branch_count_key key = {
		.from = vaddr_of(gatherer, stored->from_image, stored->from),
		.to = vaddr_of(gatherer, stored->to_image, stored->to),
		.run_end = stored->flags & OP_BRANCH_HAS_RUN
				   ? vaddr_of(gatherer, stored->to_image, stored->run_end)
				   : OP_OUTSIDE,
	};
	struct op_branch_count *row = op_table_put(&gatherer->evidence->branches, &key);
	if (!row)
		return op_error_no_memory();
	row->count += scaled(branch->taken, scale);
	row->mispredicted += scaled(branch->mispredicted, scale);
	row->recorded += recorded;
	return NULL;
}

/* The recording with most records for its time keeps its counts, and the others' are scaled up. */
static struct op_error *gather_branches(struct gatherer *gatherer)
{
	double least = HUGE_VAL;
	OP_VEC_EACH(candidate, &gatherer->branches)
		if (sparseness_of(gatherer, candidate) > 0)
			least = OP_MIN(least, sparseness_of(gatherer, candidate));
	double total = 0;
	double folded = 0;
	OP_VEC_EACH(branch, &gatherer->profile->branches) {
		const struct candidate *candidate =
			chosen_candidate(gatherer, &gatherer->branches, branch->key.context);
		if (!candidate || !branch->taken || !touches(gatherer, branch))
			continue;
		const double recorded =
			(double)branch->taken *
			share_recorded(&gatherer->recordings[candidate->key.recording]);
		total += recorded;
		folded += branch->key.from == OP_OFFSET_OTHER ? recorded : 0;
		OP_TRY(add_branch_count(
			gatherer, branch,
			OP_MIN(sparseness_of(gatherer, candidate) / least, MOST_SCALE), recorded));
	}
	gatherer->evidence->total = (uint64_t)OP_MIN(ceil(total), 0x1p63);
	gatherer->evidence->folded = (uint64_t)OP_MIN(ceil(folded), 0x1p63);
	return NULL;
}

/* The time of the usual sample; 0 unless every recording tells its time. */
static double usual_sample_ns(const struct gatherer *gatherer)
{
	double ns = 0;
	double samples = 0;
	OP_VEC_EACH(candidate, &gatherer->samples) {
		if (!candidate->chosen)
			continue;
		if (gatherer->recordings[candidate->key.recording].ns <= 0)
			return 0;
		ns += gatherer->recordings[candidate->key.recording].ns;
		samples += (double)candidate->amount;
	}
	return samples > 0 ? ns / samples : 0;
}

/* The weights of all hits add up to their samples. */
static struct op_error *add_hit(struct gatherer *gatherer, const struct candidate *candidate,
				const struct op_count *count, double usual_ns)
{
	const uint64_t vaddr = vaddr_of(gatherer, count->key.image, count->key.offset);
	struct op_hit *hit = op_table_put(&gatherer->evidence->hits, &vaddr);
	if (!hit)
		return op_error_no_memory();
	const double amount = (double)candidate->amount;
	const double samples =
		gatherer->profile->columns.items[candidate->key.column].weight && candidate->period
			? (double)count->tally.period * amount / (double)candidate->period
			: (double)count->tally.samples;
	const double ns = gatherer->recordings[candidate->key.recording].ns;
	const double weight = usual_ns > 0 && amount > 0 ? ns / amount / usual_ns : 1;
	hit->weight += samples * weight;
	hit->samples += count->tally.samples;
	return NULL;
}

static struct op_error *gather_samples(struct gatherer *gatherer, uint64_t *total, uint64_t *folded)
{
	const double usual_ns = usual_sample_ns(gatherer);
	OP_VEC_EACH(count, &gatherer->profile->counts) {
		const struct candidate *candidate =
			chosen_candidate(gatherer, &gatherer->samples, count->key.context);
		if (!candidate || !gatherer->binaries[count->key.image])
			continue;
		*total += count->tally.samples;
		*folded += count->key.offset == OP_OFFSET_OTHER ? count->tally.samples : 0;
		OP_TRY(add_hit(gatherer, candidate, count, usual_ns));
	}
	return NULL;
}

struct op_error *op_evidence_gather(const struct op_profile *profile,
				    struct op_binary *const *binaries, bool addresses_only,
				    struct op_evidence *evidence)
{
	OP_LOCAL(gatherer) gatherer = { .profile = profile,
					.binaries = binaries,
					.evidence = evidence };
	gatherer.recordings = calloc(profile->recordings.count + 1, sizeof *gatherer.recordings);
	if (!gatherer.recordings)
		return op_error_no_memory();
	if (!addresses_only)
		OP_TRY(choose_branch_events(&gatherer));
	OP_TRY(choose_sample_events(&gatherer));
	if (!gatherer.branches.count) {
		OP_TRY(name_events(&gatherer, &gatherer.samples));
		return gather_samples(&gatherer, &evidence->total, &evidence->folded);
	}
	OP_TRY(read_ledger(&gatherer));
	OP_TRY(name_events(&gatherer, &gatherer.branches));
	OP_TRY(gather_branches(&gatherer));
	return gather_samples(&gatherer, &evidence->spare_samples, &evidence->spare_folded);
}
