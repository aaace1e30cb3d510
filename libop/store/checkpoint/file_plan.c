#include "libop/store/checkpoint/file_plan.h"

#include "libop/store/retention/fold.h"

enum {
	ENOUGH_SAMPLES = 100,
	BUSIEST_BINARIES = 128,
};

struct planner {
	struct op_file_plan *plan;
	struct op_union *all;
	struct op_piece at; /* what is being looked through */
};

void op_file_plan_release(struct op_file_plan *plan)
{
	op_table_release(&plan->own_files);
	op_vec_release(&plan->pieces);
}

/* Until the files are chosen, a piece has its build's key, and every build is in own_files. */
static struct op_error *add_piece(struct op_file_plan *plan, struct op_piece piece,
				  uint64_t samples, struct op_planned_build **build)
{
	*build = op_table_put(&plan->own_files, &piece.key);
	if (!*build)
		return op_error_no_memory();
	(*build)->samples += samples;
	return op_vec_push(&plan->pieces, piece);
}

static struct op_error *index_fragment(void *argument, struct op_fragment *fragment)
{
	const struct planner *planner = argument;
	const size_t images = fragment->rows[OP_CHUNK_IMAGES].count;
	/* By image: its samples plus one, or 0 if it has no chunk. */
	OP_AUTO_FREE uint64_t *samples = calloc(images + 1, sizeof *samples);
	if (!samples)
		return op_error_no_memory();
	bool has_stacks = false;
	OP_VEC_EACH(chunk, &fragment->packed)
		if (chunk->image == OP_NONE)
			has_stacks = true;
		else
			samples[chunk->image] =
				OP_MAX(samples[chunk->image], 1) + op_decode_size(chunk);

	struct op_piece piece = planner->at;
	piece.key = op_stacks_file_key();
	if (has_stacks && (!piece.file || piece.file->member.kind == OP_MEMBER_RECENT))
		OP_TRY(op_vec_push(&planner->plan->pieces, piece));
	for (uint32_t position = 0; position < images; position++) {
		if (!samples[position])
			continue;
		OP_LOCAL(op_image) image = { 0 };
		OP_TRY(op_fragment_get_image(fragment, position, &image));
		piece.key = op_build_key(&image);
		piece.image = piece.file ? OP_NONE : position;
		struct op_planned_build *build = NULL;
		OP_TRY(add_piece(planner->plan, piece, samples[position] - 1, &build));
		build->is_generated = image.kind == OP_IMAGE_ANON;
	}
	return NULL;
}

static struct op_error *index_file(struct planner *planner, const struct op_listed_file *file)
{
	const struct op_snapshot *snapshot =
		&planner->all->inputs.items[planner->at.input].snapshot;
	planner->at.file = file;
	struct op_piece piece = planner->at;
	piece.key = file->key;
	if (file->member.kind == OP_MEMBER_SAMPLES) {
		struct op_planned_build *build = NULL;
		OP_TRY(add_piece(planner->plan, piece, file->samples, &build));
		build->has_file = true;
		return NULL;
	}
	/* A recent file may hold builds of any kind, or be too damaged to say. */
	if (file->member.kind == OP_MEMBER_RECENT)
		piece.key = op_shared_file_key();
	OP_TRY(op_vec_push(&planner->plan->pieces, piece));
	if (file->member.kind == OP_MEMBER_STACKS)
		return NULL;
	bool whole = true; /* damage is reported when the file is taken */
	return op_snapshot_visit_file(snapshot, file, index_fragment, planner, &whole);
}

static struct op_error *index_input(struct planner *planner, uint32_t id,
				    const struct op_disk_budget *budget)
{
	struct op_union *all = planner->all;
	const struct op_union_input *input = &all->inputs.items[id];
	const struct op_snapshot *snapshot = &input->snapshot;
	if (id && !input->taken)
		return NULL;
	planner->plan->input_bytes +=
		snapshot->journal_end + op_disk_budget_charge(budget, &snapshot->manifest);
	planner->at = (struct op_piece){ .input = id, .entry = OP_NONE, .image = OP_NONE };
	OP_VEC_EACH(file, &snapshot->manifest.files)
		OP_TRY(index_file(planner, file));
	planner->at.file = NULL;
	for (planner->at.entry = 0; planner->at.entry < snapshot->entries.count;
	     planner->at.entry++) {
		OP_TRY(op_union_open_entry(all, input, planner->at.entry));
		OP_TRY(index_fragment(planner, &all->entry.fragment));
	}
	return NULL;
}

/* A file that exists is favoured, so that builds of about the same size do not keep changing
 * places. */
static int compare_busiest_first(const void *a, const void *b)
{
	const struct op_planned_build *x = a;
	const struct op_planned_build *y = b;
	const int order = OP_ORDER(y->samples >> !y->has_file, x->samples >> !x->has_file);
	return order ? order : memcmp(&x->key, &y->key, sizeof x->key);
}

static void choose_files(struct op_file_plan *plan, size_t most_files)
{
	const struct op_digest other = op_fold_other_key();
	op_vec_sort(&plan->own_files, compare_busiest_first);
	size_t kept = 0;
	OP_VEC_EACH(build, &plan->own_files) {
		const bool matters = build->samples >= ENOUGH_SAMPLES ||
				     (!build->is_generated && kept < BUSIEST_BINARIES) ||
				     (build->has_file && kept < (size_t)2 * BUSIEST_BINARIES);
		if (matters && kept < most_files && memcmp(&build->key, &other, sizeof other) != 0)
			plan->own_files.items[kept++] = *build;
	}
	plan->own_files.count = kept;
	op_table_reindex(&plan->own_files);
}

static int compare_pieces(const void *a, const void *b)
{
	const struct op_piece *x = a;
	const struct op_piece *y = b;
	int order = memcmp(&x->key, &y->key, sizeof x->key);
	order = order ? order : OP_ORDER(x->input, y->input);
	order = order ? order : OP_ORDER(x->entry + 1, y->entry + 1); /* files come first */
	order = order ? order : OP_ORDER((uintptr_t)x->file, (uintptr_t)y->file);
	return order ? order : OP_ORDER(x->image, y->image);
}

/* The shared file takes all its images from a journal entry at once. */
static void assign_pieces(struct op_file_plan *plan)
{
	OP_VEC_EACH(piece, &plan->pieces)
		if (op_file_key_kind(piece->key) != OP_MEMBER_STACKS &&
		    !op_table_find(&plan->own_files, &piece->key)) {
			piece->key = op_shared_file_key();
			piece->image = OP_NONE;
		}
	op_vec_sort(&plan->pieces, compare_pieces);
	size_t kept = 0;
	OP_VEC_EACH(piece, &plan->pieces)
		if (!kept || compare_pieces(piece, &plan->pieces.items[kept - 1]))
			plan->pieces.items[kept++] = *piece;
	plan->pieces.count = kept;
}

struct op_error *op_file_plan_make(struct op_file_plan *plan, struct op_union *all,
				   const struct op_disk_budget *budget)
{
	struct planner planner = { .plan = plan, .all = all };
	for (uint32_t input = 0; input < all->inputs.count; input++)
		OP_TRY(index_input(&planner, input, budget));
	choose_files(plan, op_disk_budget_most_files(budget));
	assign_pieces(plan);
	return NULL;
}

struct op_error *op_file_plan_make_quick(struct op_file_plan *plan, const struct op_union *all)
{
	const struct op_snapshot *snapshot = &all->inputs.items[0].snapshot;
	OP_VEC_EACH(file, &snapshot->manifest.files)
		OP_TRY(op_vec_push(&plan->pieces,
				   (struct op_piece){ file->key, 0, OP_NONE, file, OP_NONE }));
	const struct op_digest key = op_recent_file_key(snapshot->manifest.generation + 1);
	for (uint32_t entry = 0; entry < snapshot->entries.count; entry++)
		OP_TRY(op_vec_push(&plan->pieces,
				   (struct op_piece){ key, 0, entry, NULL, OP_NONE }));
	return NULL;
}
