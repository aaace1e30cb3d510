#include "libop/store/checkpoint/checkpoint.h"

#include "libop/store/checkpoint/rewrite.h"
#include "libop/store/checkpoint/timeline_files.h"

/* Of the budget, for each recording that is not merged, and for each op_part. */
#define BYTES_PER_RECORDING 65536
#define BYTES_PER_PART 1024
#define FEWEST_RECORDINGS 8
#define MOST_RECORDINGS 256
#define MOST_PARTS 4096

/* Of the files' share, for each span. With less, the spans themselves are what fills it. */
#define BYTES_PER_SPAN 2048
#define FEWEST_SPANS 8

/* Once some folding is known to be enough, how many more tries look for less. */
#define MOST_REFINEMENTS 4

/* For the manifest's list of the timeline's files, unless the budget is small. */
#define TIMELINE_LIST_BYTES 16384

/* Checkpoints are quick if the files of builds and stacks have this size, until the recent files
 * are so many, or so many times as large. */
#define LARGE_SESSION_BYTES (UINT64_C(1) << 20)
#define MOST_RECENT_FILES 16
#define MOST_RECENT_FACTOR 2

struct checkpoint {
	struct op_union *all;
	struct op_disk_budget *budget;
	struct op_file_plan plan;
	struct op_ids imported_flushes; /* as op_age_rules.only */

	/* How the generation is to be made. */
	unsigned pressure;
	enum op_pass_mode mode;
	struct op_consumers consumers;

	struct op_buffer *manifest; /* of the last pass, */
	uint64_t bytes;             /* and the room that it takes with its files */
};

static void checkpoint_release(struct checkpoint *checkpoint)
{
	op_file_plan_release(&checkpoint->plan);
	op_ids_release(&checkpoint->imported_flushes);
	op_consumers_release(&checkpoint->consumers);
}

/* Whether every span of the directory's files is still one of the session, or a part of one. */
static bool spans_stay(const struct op_pass *pass)
{
	const struct op_union_input *own = &pass->all->inputs.items[0];
	OP_VEC_EACH(filed, &own->snapshot.filed)
		if (own->targets.items[filed->id] == OP_NONE)
			return false;
	return !pass->aged.renamed;
}

/* Whether a file that gets nothing new can stay as it is. */
static bool files_can_stay(const struct op_pass *pass)
{
	return pass->mode == OP_PASS_COPY && !pass->all->damaged_files && spans_stay(pass);
}

static bool is_own_file(const struct op_piece *piece)
{
	return !piece->input && piece->file &&
	       !memcmp(&piece->file->key, &piece->key, sizeof piece->key);
}

static struct op_error *write_files(const struct checkpoint *checkpoint, struct op_pass *pass)
{
	const struct op_piece *const pieces = checkpoint->plan.pieces.items;
	const size_t count = checkpoint->plan.pieces.count;
	const struct op_digest shared = op_shared_file_key();
	const bool can_stay = files_can_stay(pass) && !checkpoint->pressure;
	bool shared_loses = false; /* a build leaves it for a file of its own */
	for (size_t first = 0, end = 0; first < count; first = end) {
		const struct op_piece *piece = &pieces[first];
		const bool is_shared = op_file_key_kind(piece->key) == OP_MEMBER_SHARED;
		for (; end < count && !memcmp(&pieces[end].key, &piece->key, sizeof piece->key);
		     end++)
			shared_loses |= !is_shared && pieces[end].file &&
					pieces[end].file->member.kind == OP_MEMBER_SHARED;
		if (can_stay && end - first == 1 && is_own_file(piece) &&
		    !(is_shared && shared_loses))
			OP_TRY(op_manifest_add_file(&pass->aged.manifest, piece->file));
		else
			OP_TRY(op_rewrite(pass, &piece->key, piece, end - first));
	}
	return pass->other_rows.contexts.count ? op_rewrite(pass, &shared, NULL, 0) : NULL;
}

static struct op_age_rules rules_of(const struct checkpoint *checkpoint)
{
	const uint64_t budget = checkpoint->budget->max_bytes;
	struct op_age_rules rules = { .pressure = checkpoint->pressure };
	if (checkpoint->all->inputs.count > 1 && !checkpoint->pressure) {
		rules.only = &checkpoint->imported_flushes;
	} else if (budget) {
		rules.most_recordings = (size_t)OP_MIN(
			FEWEST_RECORDINGS + budget / BYTES_PER_RECORDING, MOST_RECORDINGS);
		rules.most_parts = (size_t)OP_MIN(1 + budget / BYTES_PER_PART, MOST_PARTS);
	}
	return rules;
}

static bool has_folded(const struct op_session *head)
{
	OP_VEC_EACH(row, &head->ledger)
		if (row->value && (row->key.item == OP_LEDGER_FOLDED ||
				   row->key.item == OP_LEDGER_FOLDED_STACKS ||
				   row->key.item == OP_LEDGER_FOLDED_THREADS ||
				   row->key.item == OP_LEDGER_FOLDED_NAMES))
			return true;
	return false;
}

/* The timeline gets the room that the other files and the manifest have left. Counts that have been
 * folded will soon want theirs back, and to fill it meanwhile would only wear the flash. */
static struct op_error *add_timeline(struct checkpoint *checkpoint, struct op_pass *pass)
{
	const struct op_disk_budget *budget = checkpoint->budget;
	struct op_manifest *next = &pass->aged.manifest;
	const uint64_t share = op_disk_budget_for_files(budget);
	const uint64_t taken =
		op_disk_budget_charge(budget, next) +
		op_disk_budget_round(budget, checkpoint->manifest->size +
						     OP_MIN(share / 1024, TIMELINE_LIST_BYTES));
	uint64_t room = share - OP_MIN(taken, share);
	if (budget->max_bytes && has_folded(&next->head))
		room = OP_MIN(room, op_disk_budget_for_timeline(budget));
	OP_TRY(op_timeline_files_write(pass->all, &pass->aged, budget, room, spans_stay(pass)));
	op_buffer_truncate(checkpoint->manifest, 0);
	return op_manifest_encode(next, checkpoint->manifest);
}

/* Makes a whole generation, or only measures all but its timeline. */
static struct op_error *run_pass(struct checkpoint *checkpoint, enum op_pass_mode mode, bool dry)
{
	struct op_union *all = checkpoint->all;
	const struct op_snapshot *own = &all->inputs.items[0].snapshot;
	OP_LOCAL(op_pass)
	pass = { .all = all,
		 .plan = &checkpoint->plan,
		 .dir = op_snapshot_directory(own),
		 .budget = checkpoint->budget,
		 .dry = dry,
		 .mode = mode,
		 .consumers = &checkpoint->consumers };
	const struct op_age_rules rules = rules_of(checkpoint);
	OP_TRY(op_age(&all->whole, &rules, &pass.aged, &all->buckets));
	struct op_manifest *next = &pass.aged.manifest;
	next->generation = own->manifest.generation + 1;
	next->stamp = own->manifest.stamp;

	const size_t known_damage = all->damaged_files;
	op_session_release(&all->counted);
	OP_TRY(write_files(checkpoint, &pass));
	if (all->damaged_files == known_damage)
		OP_TRY(op_union_account_for_damage(all));
	OP_TRY(op_session_add_rows(&next->head, &all->whole.head, &all->buckets));
	op_buffer_truncate(checkpoint->manifest, 0);
	OP_TRY(op_manifest_encode(next, checkpoint->manifest));
	checkpoint->bytes = op_disk_budget_charge(checkpoint->budget, next) +
			    op_disk_budget_round(checkpoint->budget, checkpoint->manifest->size);
	const bool is_last = !dry && all->damaged_files == known_damage;
	return is_last && checkpoint->budget->timeline_bytes ? add_timeline(checkpoint, &pass)
							     : NULL;
}

/* Spans are shared by all applications, so they are joined early only if there are too many of
 * them, and never because one application stores a lot. */
static struct op_error *limit_spans(struct checkpoint *checkpoint)
{
	const uint64_t most =
		OP_MAX(op_disk_budget_for_files(checkpoint->budget) / BYTES_PER_SPAN, FEWEST_SPANS);
	for (; checkpoint->pressure < OP_MOST_PRESSURE - 1; checkpoint->pressure++) {
		OP_LOCAL(op_aged) aged = { 0 };
		const struct op_age_rules rules = rules_of(checkpoint);
		OP_TRY(op_age(&checkpoint->all->whole, &rules, &aged, &checkpoint->all->buckets));
		if (aged.manifest.head.spans.count <= most)
			break;
	}
	return NULL;
}

/* Whether the session will have room for quick checkpoints once it is folded. */
static bool is_large(const struct checkpoint *checkpoint)
{
	return op_disk_budget_for_counts(checkpoint->budget) / 2 >= 2 * LARGE_SESSION_BYTES &&
	       checkpoint->all->inputs.count == 1;
}

/* Looks for the least folding after which the files take at most `goal`, and sets *fits if there is
 * one. What the consumers' rows cost is only an estimate, so each try is measured. A try takes
 * seconds in a large session, whose goal is far below its share, so there a little more will do. */
static struct op_error *find_levels(struct checkpoint *checkpoint, uint64_t goal, bool *fits)
{
	struct op_consumers *consumers = &checkpoint->consumers;
	uint64_t too_much = op_consumers_bytes(consumers);
	uint64_t enough = 0;
	uint64_t tried = too_much;
	const uint64_t most =
		is_large(checkpoint)
			? OP_MIN(goal / 8 * 9, op_disk_budget_for_counts(checkpoint->budget))
			: goal;
	/* What is folded never comes back, and a small session's tries are cheap. */
	const uint64_t least = is_large(checkpoint) ? goal / 5 * 4 : goal / 20 * 19;
	*fits = false;
	for (unsigned tries = 1, refinements = 0; refinements < MOST_REFINEMENTS; tries++) {
		refinements += *fits;
		const double ratio = 0.95 * (double)goal / (double)checkpoint->bytes;
		const uint64_t less =
			(uint64_t)((double)tried * OP_MIN(ratio, is_large(checkpoint) && tries == 2
									 ? 1.0
									 : 1.0 / tries));
		tried = *fits ? enough + (too_much - enough) / 2
			      : op_consumers_next_limit(consumers, tried, less);
		op_consumers_limit(consumers, tried);
		OP_TRY(run_pass(checkpoint, OP_PASS_FOLD, true));
		if (checkpoint->bytes <= most) {
			enough = tried;
			*fits = true;
		} else {
			too_much = tried;
		}
		const bool near = checkpoint->bytes <= most && checkpoint->bytes >= least;
		if (near || too_much <= enough + 1)
			break;
	}
	op_consumers_limit(consumers, enough);
	return NULL;
}

/* Each file takes a whole block, whatever is folded. Three files belong to no one build. */
static uint64_t least_bytes(const struct checkpoint *checkpoint)
{
	return (checkpoint->plan.own_files.count + 3) * op_disk_budget_round(checkpoint->budget, 1);
}

/* Well below the share, so that the next few checkpoints need not rewrite everything; and further
 * where they can be quick, since a full one is then most of what wears the flash. */
static uint64_t folding_goal(const struct checkpoint *checkpoint)
{
	const uint64_t share = op_disk_budget_for_counts(checkpoint->budget);
	return OP_MIN(OP_MAX(is_large(checkpoint) ? share / 2 : share / 5 * 4,
			     2 * least_bytes(checkpoint)),
		      share);
}

/* Also measures the session as it would be with nothing folded. */
static struct op_error *count_consumers(struct checkpoint *checkpoint)
{
	op_consumers_release(&checkpoint->consumers);
	return run_pass(checkpoint, OP_PASS_COUNT, true);
}

static struct op_error *plan_folding(struct checkpoint *checkpoint, bool *fits)
{
	const uint64_t share = op_disk_budget_for_counts(checkpoint->budget);
	checkpoint->mode = OP_PASS_COPY;
	if (checkpoint->pressure) /* otherwise it has just been done */
		OP_TRY(count_consumers(checkpoint));
	*fits = checkpoint->bytes <= share;
	if (*fits)
		return NULL;
	checkpoint->mode = OP_PASS_FOLD;
	OP_TRY(op_consumers_group(&checkpoint->consumers));
	OP_TRY(run_pass(checkpoint, OP_PASS_WEIGH, true));
	return find_levels(checkpoint, folding_goal(checkpoint), fits);
}

/* Decides how much to fold by dry passes, which cost CPU time but no flash wear and no room. */
static struct op_error *fit_budget(struct checkpoint *checkpoint)
{
	struct op_disk_budget *budget = checkpoint->budget;
	const uint64_t share = op_disk_budget_for_counts(budget);
	if (checkpoint->plan.input_bytes + least_bytes(checkpoint) <= share / 2)
		return NULL;
	OP_TRY(count_consumers(checkpoint));
	if (checkpoint->bytes <= share)
		return NULL;

	bool fits = false;
	OP_TRY(limit_spans(checkpoint));
	OP_TRY(plan_folding(checkpoint, &fits));
	if (!fits && checkpoint->pressure < OP_MOST_PRESSURE - 1) {
		checkpoint->pressure = OP_MOST_PRESSURE - 1;
		OP_TRY(plan_folding(checkpoint, &fits));
	}
	budget->pressure = fits ? checkpoint->pressure : OP_MOST_PRESSURE;
	return NULL;
}

static struct op_error *find_imported_flushes(struct checkpoint *checkpoint)
{
	OP_TRY(op_ids_reset(&checkpoint->imported_flushes,
			    checkpoint->all->whole.head.spans.count));
	OP_VEC_EACH(input, &checkpoint->all->inputs)
		if (input->snapshot.spool_fd >= 0)
			OP_VEC_EACH(target, &input->targets)
				if (*target != OP_NONE)
					checkpoint->imported_flushes.items[*target] = 0;
	return NULL;
}

static bool may_be_quick(const struct op_union *all)
{
	const struct op_snapshot *own = &all->inputs.items[0].snapshot;
	uint64_t sorted_bytes = 0;
	uint64_t recent_bytes = 0;
	size_t recent_files = 0;
	OP_VEC_EACH(file, &own->manifest.files) {
		const bool is_recent = file->member.kind == OP_MEMBER_RECENT;
		*(is_recent ? &recent_bytes : &sorted_bytes) += file->size;
		recent_files += is_recent;
	}
	return all->inputs.count == 1 && !own->needs_repair &&
	       sorted_bytes >= LARGE_SESSION_BYTES && recent_files < MOST_RECENT_FILES &&
	       recent_bytes / MOST_RECENT_FACTOR < sorted_bytes;
}

/* Leaves the plan empty unless a quick checkpoint will do. */
static struct op_error *plan_quick(struct checkpoint *checkpoint)
{
	struct op_union *all = checkpoint->all;
	if (!may_be_quick(all))
		return NULL;
	OP_LOCAL(op_pass) pass = { .all = all };
	const struct op_age_rules rules = rules_of(checkpoint);
	OP_TRY(op_age(&all->whole, &rules, &pass.aged, &all->buckets));
	if (!files_can_stay(&pass))
		return NULL;
	OP_TRY(op_file_plan_make_quick(&checkpoint->plan, all));
	if (checkpoint->budget->max_bytes)
		OP_TRY(run_pass(checkpoint, OP_PASS_COPY, true));
	if (checkpoint->bytes > op_disk_budget_for_counts(checkpoint->budget))
		op_file_plan_release(&checkpoint->plan);
	return NULL;
}

struct op_error *op_checkpoint_write(struct op_union *all, struct op_disk_budget *budget,
				     struct op_buffer *manifest)
{
	OP_LOCAL(checkpoint) checkpoint = { .all = all, .budget = budget, .manifest = manifest };
	op_disk_budget_measure(budget, op_snapshot_directory(&all->inputs.items[0].snapshot));
	budget->timeline_bytes = op_timeline_input_bytes(all, budget);
	OP_TRY(find_imported_flushes(&checkpoint));
	budget->pressure = 0;
	OP_TRY(plan_quick(&checkpoint));
	if (!checkpoint.plan.pieces.count) {
		OP_TRY(op_file_plan_make(&checkpoint.plan, all, budget));
		OP_TRY(fit_budget(&checkpoint));
	}

	/* To account for a damaged file takes a pass that knows of it and reads all the others. */
	for (;;) {
		const size_t known_damage = all->damaged_files;
		OP_TRY(run_pass(&checkpoint, checkpoint.mode, false));
		if (all->damaged_files == known_damage)
			return NULL;
	}
}
