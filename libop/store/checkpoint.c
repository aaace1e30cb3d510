#include "libop/store/checkpoint.h"

#include "libop/store/fold.h"
#include "libop/store/rewrite.h"

#define BLOCK_BYTES 4096

/* Of the budget, for each recording that stays itself and each that is remembered as merged. */
#define BYTES_PER_RECORDING 65536
#define BYTES_PER_PART 1024
#define FEWEST_RECORDINGS 8
#define MOST_RECORDINGS 256
#define MOST_PARTS 4096

struct checkpoint {
	struct op_union *all;
	struct op_disk_budget *budget;
	OP_VEC(struct op_piece) pieces; /* by key, so the stacks are first */
	struct op_ids imported_flushes; /* as op_age_rules.only */
	uint64_t input_bytes;
};

static void checkpoint_release(struct checkpoint *checkpoint)
{
	op_vec_release(&checkpoint->pieces);
	op_ids_release(&checkpoint->imported_flushes);
}

uint64_t op_disk_budget_for_files(const struct op_disk_budget *budget)
{
	return budget->max_bytes ? budget->max_bytes / 5 * 2 : UINT64_MAX;
}

/* Less than the fifth that is left, for the flush that passes it. */
uint64_t op_disk_budget_for_journal(const struct op_disk_budget *budget)
{
	return budget->max_bytes ? budget->max_bytes / 8 : UINT64_MAX;
}

/* Files take whole blocks; but a tiny budget would then have room for hardly any. */
static uint64_t charge(const struct op_disk_budget *budget, uint64_t size)
{
	const uint64_t block = OP_MIN(budget->max_bytes / 512 + 1, BLOCK_BYTES);
	return size + (block - size % block) % block;
}

uint64_t op_disk_budget_charge(const struct op_disk_budget *budget,
			       const struct op_manifest *manifest)
{
	uint64_t bytes = 0;
	OP_VEC_EACH(file, &manifest->files)
		bytes += charge(budget, file->size);
	return bytes;
}

static struct op_error *index_frame(struct checkpoint *checkpoint, uint32_t source, uint32_t frame)
{
	struct op_union *all = checkpoint->all;
	OP_TRY(op_union_open_frame(all, &all->sources.items[source], frame));
	struct op_fragment *fragment = &all->frame.fragment;
	const size_t images = fragment->rows[OP_CHUNK_IMAGES].count;
	OP_LOCAL(op_ids) seen = { 0 }; /* by image, and then one for the stacks */
	OP_TRY(op_ids_reset(&seen, images + 1));
	OP_VEC_EACH(chunk, &fragment->packed) {
		uint32_t *mark = &seen.items[OP_MIN(chunk->image, images)];
		if (*mark != OP_NONE)
			continue;
		*mark = 0;
		struct op_piece piece = { .source = source, .frame = frame, .image = chunk->image };
		if (chunk->image != OP_NONE) {
			OP_LOCAL(op_image) image = { 0 };
			OP_TRY(op_fragment_get_image(fragment, chunk->image, &image));
			piece.key = op_image_key(&image);
		}
		OP_TRY(op_vec_push(&checkpoint->pieces, piece));
	}
	return NULL;
}

static int compare_pieces(const void *a, const void *b)
{
	const struct op_piece *x = a;
	const struct op_piece *y = b;
	int order = memcmp(&x->key, &y->key, sizeof x->key);
	order = order ? order : OP_ORDER(x->source, y->source);
	return order ? order : OP_ORDER(x->frame + 1, y->frame + 1); /* the file comes first */
}

static struct op_error *index_source(struct checkpoint *checkpoint, uint32_t id)
{
	const struct op_union_source *source = &checkpoint->all->sources.items[id];
	const struct op_snapshot *snapshot = &source->snapshot;
	if (id && !source->taken)
		return NULL;
	checkpoint->input_bytes += snapshot->journal_end;
	checkpoint->input_bytes += op_disk_budget_charge(checkpoint->budget, &snapshot->manifest);
	OP_VEC_EACH(file, &snapshot->manifest.files)
		OP_TRY(op_vec_push(&checkpoint->pieces,
				   (struct op_piece){ file->key, id, OP_NONE, 0 }));
	for (uint32_t frame = 0; frame < snapshot->frames.count; frame++)
		OP_TRY(index_frame(checkpoint, id, frame));
	if (snapshot->spool_fd >= 0)
		OP_VEC_EACH(target, &source->targets)
			if (*target != OP_NONE)
				checkpoint->imported_flushes.items[*target] = 0;
	return NULL;
}

/* Whether a file that gets nothing new can stay as it is. */
static bool files_can_stay(const struct op_pass *pass)
{
	const struct op_union_source *own = &pass->all->sources.items[0];
	OP_VEC_EACH(filed, &own->snapshot.filed)
		if (own->targets.items[filed->id] == OP_NONE)
			return false;
	return !pass->folding && !pass->aged.renamed && !pass->all->damaged_files;
}

static struct op_error *write_files(const struct checkpoint *checkpoint, struct op_pass *pass)
{
	const struct op_manifest *old = &pass->all->sources.items[0].snapshot.manifest;
	const struct op_piece *const pieces = checkpoint->pieces.items;
	const struct op_digest other = op_fold_other_key();
	const bool can_stay = files_can_stay(pass);
	const struct op_piece *others = NULL;
	size_t other_count = 0;
	for (size_t first = 0, end = 0; first < checkpoint->pieces.count; first = end) {
		const struct op_piece *piece = &pieces[first];
		while (end < checkpoint->pieces.count &&
		       !memcmp(&pieces[end].key, &piece->key, sizeof piece->key))
			end++;
		if (can_stay && end - first == 1 && !piece->source && piece->frame == OP_NONE) {
			OP_TRY(op_manifest_add_file(&pass->aged.manifest,
						    op_table_find(&old->files, &piece->key)));
		} else if (!memcmp(&piece->key, &other, sizeof other)) {
			others = piece;
			other_count = end - first;
		} else {
			OP_TRY(op_rewrite(pass, &piece->key, piece, end - first));
		}
	}
	return op_rewrite(pass, &other, others, other_count);
}

static struct op_age_rules rules_at(const struct checkpoint *checkpoint, unsigned pressure)
{
	const uint64_t budget = checkpoint->budget->max_bytes;
	struct op_age_rules rules = { .pressure = pressure };
	if (checkpoint->all->sources.count > 1 && !pressure) {
		rules.only = &checkpoint->imported_flushes;
	} else if (budget) {
		rules.most_recordings = (size_t)OP_MIN(
			FEWEST_RECORDINGS + budget / BYTES_PER_RECORDING, MOST_RECORDINGS);
		rules.most_parts = (size_t)OP_MIN(1 + budget / BYTES_PER_PART, MOST_PARTS);
	}
	return rules;
}

/* Makes, or only measures, a whole generation. */
static struct op_error *run_pass(struct checkpoint *checkpoint, unsigned pressure, bool dry,
				 struct op_buffer *manifest, uint64_t *bytes)
{
	struct op_union *all = checkpoint->all;
	const struct op_snapshot *own = &all->sources.items[0].snapshot;
	OP_LOCAL(op_pass)
	pass = { .all = all, .dir = op_snapshot_directory(own), .dry = dry, .folding = pressure };
	const struct op_age_rules rules = rules_at(checkpoint, pressure);
	OP_TRY(op_age(&all->whole, &rules, &pass.aged, &all->buckets));
	struct op_manifest *next = &pass.aged.manifest;
	next->generation = own->manifest.generation + 1;
	next->stamp = own->manifest.stamp;

	const size_t known_damage = all->damaged_files;
	op_session_release(&all->audit);
	OP_TRY(write_files(checkpoint, &pass));
	if (all->damaged_files == known_damage)
		OP_TRY(op_union_settle(all));
	OP_TRY(op_session_add_rows(&next->head, &all->whole.head, &all->buckets));
	op_buffer_truncate(manifest, 0);
	OP_TRY(op_manifest_encode(next, manifest));
	*bytes = op_disk_budget_charge(checkpoint->budget, next) +
		 charge(checkpoint->budget, manifest->size);
	return NULL;
}

/* Measuring costs processor time, but wears no flash and needs no room. */
static struct op_error *find_pressure(struct checkpoint *checkpoint, unsigned *pressure)
{
	struct op_disk_budget *budget = checkpoint->budget;
	const uint64_t share = op_disk_budget_for_files(budget);
	OP_LOCAL(op_buffer) manifest = { 0 };
	uint64_t bytes = 0;
	*pressure = 0;
	if (!budget->max_bytes)
		return NULL;
	const size_t most_new_files = checkpoint->pieces.count + 1;
	if (checkpoint->input_bytes + most_new_files * charge(budget, 1) <= share / 2)
		return NULL;
	OP_TRY(run_pass(checkpoint, 0, true, &manifest, &bytes));
	if (bytes <= share)
		return NULL;

	/* Well below the share, so that the next few checkpoints need not rewrite everything. */
	for (*pressure = OP_MAX(budget->pressure, 3) - 2; *pressure < OP_MOST_PRESSURE;
	     ++*pressure) {
		OP_TRY(run_pass(checkpoint, *pressure, true, &manifest, &bytes));
		if (bytes <= share / 4 * 3)
			break;
	}
	budget->pressure = *pressure;
	return NULL;
}

struct op_error *op_checkpoint_write(struct op_union *all, struct op_disk_budget *budget,
				     struct op_buffer *manifest)
{
	OP_LOCAL(checkpoint) checkpoint = { .all = all, .budget = budget };
	OP_TRY(op_ids_reset(&checkpoint.imported_flushes, all->whole.head.spans.count));
	for (uint32_t source = 0; source < all->sources.count; source++)
		OP_TRY(index_source(&checkpoint, source));
	op_vec_sort(&checkpoint.pieces, compare_pieces);
	unsigned pressure = 0;
	OP_TRY(find_pressure(&checkpoint, &pressure));

	/* To account for a damaged file takes a pass that knows of it and reads all the others. */
	for (;;) {
		const size_t known_damage = all->damaged_files;
		uint64_t bytes = 0;
		OP_TRY(run_pass(&checkpoint, pressure, false, manifest, &bytes));
		if (all->damaged_files == known_damage)
			return NULL;
	}
}
