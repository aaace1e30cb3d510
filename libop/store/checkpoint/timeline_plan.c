#include "libop/store/checkpoint/timeline_plan.h"

#include "libop/base/clock.h"

/* A file is thinned as a whole, so it holds only a part of the room. Small ones are merged, or
 * frequent checkpoints would leave thousands. */
#define FILES_IN_ROOM 8
#define MOST_FILE_BYTES (UINT64_C(4) << 20)
#define SMALL_FILE_BYTES (UINT64_C(32) << 10)

/* What stage 1 leaves of fine steps and of waits, and what a file needs beside its rows. */
#define FINE_LEFT (1.0 / 8)
#define TABLES_FACTOR 1.25
#define TABLES_BYTES 512

/* No row is younger than this, so that the newest can be thinned too. */
#define LEAST_AGE_S 60

void op_timeline_plan_release(struct op_timeline_plan *plan)
{
	op_vec_release(&plan->sources);
}

uint64_t op_timeline_input_bytes(const struct op_union *all, const struct op_disk_budget *budget)
{
	uint64_t bytes = 0;
	OP_VEC_EACH(input, &all->inputs) {
		uint64_t journal = 0;
		OP_VEC_EACH(entry, &input->snapshot.entries)
			if (entry->timeline.bytes)
				journal += entry->end - entry->start;
		bytes += op_disk_budget_round(budget, journal);
		OP_VEC_EACH(file, &input->snapshot.manifest.timeline)
			bytes += op_disk_budget_round(budget, file->listed.size);
	}
	return bytes;
}

/* Listing the sources. */

/* The span of `source` is still its snapshot's. */
static struct op_error *add_source(struct op_timeline_plan *plan, const struct op_union *all,
				   const struct op_aged *aged, struct op_planned_source source)
{
	const struct op_union_input *input = source.source.input;
	source.span = input->targets.items[source.span];
	if (source.span == OP_NONE) { /* another input has it, but perhaps not the older ones */
		source.span = 0;
		OP_VEC_EACH(target, &input->targets)
			if (*target != OP_NONE)
				source.span = OP_MAX(source.span, *target);
		source.end_ns = all->whole.head.spans.items[source.span].end_boot_ns;
	}
	const uint32_t bucket = all->buckets.items[source.span];
	const uint64_t bucket_end_ns = aged->manifest.head.spans.items[bucket].end_boot_ns;
	source.age_s =
		LEAST_AGE_S + (double)aged->ages.items[bucket] +
		(double)(bucket_end_ns - OP_MIN(source.end_ns, bucket_end_ns)) / OP_SECOND_NS;
	return op_vec_push(&plan->sources, source);
}

static struct op_error *add_input(struct op_timeline_plan *plan, const struct op_union *all,
				  struct op_union_input *input, const struct op_aged *aged,
				  bool can_stay)
{
	const struct op_snapshot *snapshot = &input->snapshot;
	OP_LOCAL(op_ids) newest = { 0 }; /* by entry */
	OP_TRY(op_ids_reset(&newest, snapshot->entries.count));
	for (uint32_t span = 0; span < snapshot->origins.count; span++)
		if (snapshot->origins.items[span] != OP_NONE &&
		    input->targets.items[span] != OP_NONE)
			newest.items[snapshot->origins.items[span]] = span;

	uint64_t bytes = 0;
	uint64_t fine_bytes = 0;
	for (size_t i = 0; i < newest.count; i++) {
		const struct op_timeline_size size = snapshot->entries.items[i].timeline;
		const uint32_t span = newest.items[i];
		if (!size.bytes || span == OP_NONE)
			continue;
		bytes += size.bytes;
		fine_bytes += size.fine_bytes;
		const struct op_planned_source source = {
			.source = { input, NULL, i },
			.span = span,
			.end_ns = snapshot->manifest.head.spans.items[span].end_boot_ns,
			.bytes = (uint64_t)((double)size.bytes * TABLES_FACTOR),
			.fine_bytes = (uint64_t)((double)size.fine_bytes * TABLES_FACTOR),
		};
		OP_TRY(add_source(plan, all, aged, source));
	}
	/* A file that has not been thinned is taken to be like the journal. */
	const double fine = bytes ? (double)fine_bytes / (double)bytes : 1;
	OP_VEC_EACH(file, &snapshot->manifest.timeline) {
		const uint64_t size = OP_MIN(file->listed.size, (uint64_t)INT64_MAX / 2);
		const struct op_planned_source source = {
			.source = { input, file, 0 },
			.span = file->span,
			.end_ns = file->end_ns,
			.bytes = size,
			.fine_bytes = file->stage ? 0 : (uint64_t)((double)size * fine),
			.can_stay = can_stay,
		};
		OP_TRY(add_source(plan, all, aged, source));
	}
	return NULL;
}

struct op_error *op_timeline_plan_begin(struct op_timeline_plan *plan, struct op_union *all,
					const struct op_aged *aged, bool can_stay)
{
	plan->file_bytes = OP_MAX(OP_MIN(plan->room_bytes / FILES_IN_ROOM, MOST_FILE_BYTES),
				  op_disk_budget_round(plan->budget, 1));
	for (size_t i = 0; i < OP_COUNT_OF(plan->corrections); i++)
		plan->corrections[i] = 1;
	OP_VEC_EACH(input, &all->inputs)
		if (input->taken)
			OP_TRY(add_input(plan, all, input, aged,
					 can_stay && input == all->inputs.items));
	return NULL;
}

/* Choosing the stages. */

static unsigned stored_stage(const struct op_planned_source *source)
{
	const struct op_timeline_file *file = source->source.file;
	return file ? OP_MIN(file->stage, (unsigned)OP_STAGE_ONLY_MARKS) : OP_STAGE_RECORDED;
}

static double estimate(const struct op_planned_source *source)
{
	const unsigned stored = stored_stage(source);
	if (source->stage == stored)
		return (double)source->bytes;
	if (source->stage >= OP_STAGE_ONLY_MARKS)
		return source->stage ==
		       OP_STAGE_ONLY_MARKS; /* not 0, so that it can be corrected */
	return ((double)source->bytes - (double)source->fine_bytes * (1 - FINE_LEFT)) *
	       op_stages[source->stage].size / op_stages[stored].size;
}

static bool is_small(const struct op_timeline_plan *plan, const struct op_planned_source *source)
{
	return source->bytes < OP_MAX(OP_MIN(SMALL_FILE_BYTES, plan->file_bytes / 2),
				      op_disk_budget_round(plan->budget, 1) / 4 * 3);
}

/* Gives each source the stage that is due if it ages `haste` times as fast. Returns the room that
 * all would then take. */
static double try_haste(struct op_timeline_plan *plan, double haste)
{
	bool is_written[OP_STAGE_GONE + 1] = { false };
	OP_VEC_EACH(source, &plan->sources) {
		source->stage = stored_stage(source);
		while (source->stage < OP_STAGE_GONE &&
		       source->age_s * haste >= op_stages[source->stage + 1].due_s)
			source->stage++;
		source->stays = source->can_stay && source->stage == stored_stage(source);
		is_written[source->stage] |= !source->stays;
	}
	double bytes = 0;
	memset(plan->estimates, 0, sizeof plan->estimates);
	OP_VEC_EACH(source, &plan->sources) {
		source->stays &= !is_written[source->stage] || !is_small(plan, source);
		if (source->stays)
			bytes += (double)op_disk_budget_round(plan->budget, source->bytes);
		else
			plan->estimates[source->stage] += estimate(source);
	}
	for (unsigned stage = 0; stage < OP_STAGE_GONE; stage++) {
		const double written = plan->estimates[stage] * plan->corrections[stage];
		if (is_written[stage])
			bytes += (double)op_disk_budget_round(
				plan->budget, (uint64_t)OP_MIN(written, 1e18) + TABLES_BYTES);
	}
	return bytes;
}

static int compare_sources(const void *a, const void *b)
{
	const struct op_planned_source *x = a;
	const struct op_planned_source *y = b;
	int order = OP_ORDER(x->stage, y->stage);
	order = order ? order : OP_ORDER(x->span, y->span);
	order = order ? order : OP_ORDER(x->end_ns, y->end_ns);
	return order ? order : OP_ORDER((uintptr_t)x->source.file, (uintptr_t)y->source.file);
}

void op_timeline_plan_fit(struct op_timeline_plan *plan, uint64_t goal_bytes)
{
	/* From a haste at which nothing is due to one at which everything has gone. */
	const double most = op_stages[OP_STAGE_GONE].due_s;
	double haste = 1e-7;
	if (try_haste(plan, 0) > (double)goal_bytes) {
		while (haste < most && try_haste(plan, haste) > (double)goal_bytes)
			haste *= 2;
		double too_little = haste / 2;
		for (int i = 0; i < 6; i++) {
			const double middle = (too_little + haste) / 2;
			*(try_haste(plan, middle) > (double)goal_bytes ? &too_little : &haste) =
				middle;
		}
		try_haste(plan, haste);
	}
	op_vec_sort(&plan->sources, compare_sources);
}
