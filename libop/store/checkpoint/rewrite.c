#include "libop/store/checkpoint/rewrite.h"

#include "libop/store/format/encode.h"
#include "libop/store/retention/fold.h"

/* A fragment ends at the most rows that memory allows, or with the span that brings it to a quarter
 * of that. A key may then be in two fragments, which costs only space. */
#define FEWEST_ROWS 2048
#define MOST_ROWS 32768
#define BYTES_A_ROW 80 /* with its index, and the pointer that is sorted for encoding */

/* How many rows take as much memory as each of these does, with what a fold needs for it. */
#define ROWS_AN_IMAGE 8
#define ROWS_A_CONTEXT 4
#define ROWS_A_TEXT 1 /* beside its bytes */

/* A fold drops contents that would take more than one such share of the room for files. */
#define CONTENTS_SHARES 16

struct rewrite {
	struct op_pass *pass;
	enum op_member_kind kind;
	struct op_listed_file file;
	int fd;
	struct op_session body;
	uint32_t span;           /* the last that was added to */
	struct op_session saved; /* the images' symbols, kept for the last fragment */
};

static void rewrite_release(struct rewrite *rewrite)
{
	op_close_scoped(&rewrite->fd);
	op_session_release(&rewrite->body);
	op_session_release(&rewrite->saved);
}

void op_pass_release(struct op_pass *pass)
{
	op_aged_release(&pass->aged);
	op_session_release(&pass->other_rows);
	op_offset_set_release(&pass->offsets);
}

static bool is_key(const struct rewrite *rewrite, struct op_digest key)
{
	return !memcmp(&rewrite->file.key, &key, sizeof key);
}

static size_t rows_of(const struct op_session *body)
{
	return body->counts.count + body->branches.count + body->stacks.count + body->frames.count;
}

static struct op_member choose_name(const struct rewrite *rewrite)
{
	const char *path = "";
	OP_VEC_EACH(image, &rewrite->body.images)
		if (!*path && is_key(rewrite, op_build_key(image)))
			path = image->paths.items[0];
	return op_member_listed(rewrite->kind, path, &rewrite->file.key,
				rewrite->pass->aged.manifest.generation);
}

static struct op_error *write_body(struct rewrite *rewrite)
{
	struct op_pass *pass = rewrite->pass;
	struct op_listed_file *file = &rewrite->file;
	struct op_session *head = &pass->aged.manifest.head;
	const struct op_session *exact = &pass->all->whole.head;
	while (head->events.count < exact->events.count)
		OP_TRY(op_vec_push(&head->events, exact->events.items[head->events.count]));

	OP_LOCAL(op_buffer) bytes = { 0 };
	OP_TRY(op_encode(&(struct op_encode_request){ .head = head, .body = &rewrite->body },
			 &bytes));
	if (!file->size) {
		file->member = choose_name(rewrite);
		if (!pass->dry)
			OP_TRY(op_directory_create(pass->dir, file->member.name, &rewrite->fd));
	}
	file->size += bytes.size;
	OP_VEC_EACH(row, &rewrite->body.counts)
		file->samples += row->tally.samples;
	OP_VEC_EACH(row, &rewrite->body.stacks)
		file->samples += rewrite->kind == OP_MEMBER_STACKS ? row->tally.samples : 0;
	return pass->dry ? NULL
			 : op_directory_write(pass->dir, file->member.name, rewrite->fd, &bytes);
}

static struct op_folding folding_of(const struct rewrite *rewrite)
{
	struct op_pass *pass = rewrite->pass;
	return (struct op_folding){
		.consumers = pass->consumers,
		.ages = pass->aged.ages.items,
		.seed = pass->aged.manifest.generation,
		.ledger = &pass->aged.manifest.head,
		.other_rows = rewrite->kind == OP_MEMBER_SHARED ? NULL : &pass->other_rows,
	};
}

static struct op_error *process_body(struct rewrite *rewrite)
{
	struct op_pass *pass = rewrite->pass;
	const struct op_folding folding = folding_of(rewrite);
	if (pass->mode == OP_PASS_COUNT)
		return op_consumers_count(pass->consumers, &pass->all->whole.head, &rewrite->body);
	if (pass->mode == OP_PASS_WEIGH)
		return op_fold_weigh(&rewrite->body, &folding);
	if (pass->mode != OP_PASS_FOLD)
		return NULL;
	OP_TRY(op_fold_rare(&rewrite->body, &folding));
	return op_offset_set_add_rows(&pass->offsets, &rewrite->body);
}

static bool wants_build(void *argument, struct op_digest build)
{
	const struct rewrite *rewrite = argument;
	const bool has_own = op_table_find(&rewrite->pass->plan->own_files, &build);
	return is_key(rewrite, has_own ? build : op_shared_file_key());
}

/* In rows. */
static uint64_t memory_of(const struct op_session *body)
{
	return rows_of(body) + ROWS_AN_IMAGE * body->images.count +
	       ROWS_A_CONTEXT * body->contexts.count + ROWS_A_TEXT * body->labels.texts.count +
	       body->labels.text_bytes / BYTES_A_ROW;
}

static struct op_error *before_chunk(void *argument, uint32_t span, bool *emptied)
{
	struct rewrite *rewrite = argument;
	const uint64_t memory = rewrite->pass->budget->memory_bytes;
	const uint64_t most =
		memory ? OP_MIN(OP_MAX(memory / BYTES_A_ROW, FEWEST_ROWS), MOST_ROWS) : MOST_ROWS;
	const bool span_goes_on = span == rewrite->span;
	*emptied = memory_of(&rewrite->body) >= (span_goes_on ? most : most / 4);
	rewrite->span = span;
	if (!*emptied)
		return NULL;
	/* If labels are what fills the body, each fragment would repeat the same few addresses. */
	if (span_goes_on && rewrite->pass->mode == OP_PASS_FOLD) {
		const struct op_folding folding = folding_of(rewrite);
		OP_TRY(op_fold_labels(&rewrite->body, &folding));
		if (memory_of(&rewrite->body) < most / 4 * 3)
			return NULL;
	}
	OP_TRY(process_body(rewrite));
	if (rows_of(&rewrite->body))
		OP_TRY(write_body(rewrite));
	op_session_release(&rewrite->body);
	return NULL;
}

static struct op_error *take_piece(struct rewrite *rewrite, const struct op_piece *piece)
{
	struct op_union *all = rewrite->pass->all;
	struct op_union_input *input = &all->inputs.items[piece->input];
	const bool stacks = rewrite->kind == OP_MEMBER_STACKS;
	const bool recent = rewrite->kind == OP_MEMBER_RECENT;
	const bool mixed = !recent && (piece->file ? piece->file->member.kind != OP_MEMBER_SAMPLES
						   : piece->image == OP_NONE);
	const struct op_decode_request request = { .body = &rewrite->body,
						   .counts = !stacks,
						   .branches = !stacks,
						   .stacks = stacks || recent,
						   .one_image = piece->image != OP_NONE,
						   .image = piece->image,
						   .wants_build = mixed ? wants_build : NULL,
						   .saved = &rewrite->saved,
						   .before_chunk = before_chunk,
						   .argument = rewrite };
	return piece->file ? op_union_take_file(all, input, piece->file, &request)
			   : op_union_take_entry(all, input, piece->entry, &request);
}

/* Sets *any if the body now has symbols or contents to be written. */
static struct op_error *add_saved(struct rewrite *rewrite, bool *any)
{
	if (rewrite->pass->mode == OP_PASS_FOLD)
		OP_TRY(op_offset_set_prune(&rewrite->pass->offsets, &rewrite->saved));
	OP_VEC_EACH(image, &rewrite->saved.images) {
		if (rewrite->pass->mode == OP_PASS_FOLD &&
		    image->contents.size >
			    op_disk_budget_for_files(rewrite->pass->budget) / CONTENTS_SHARES)
			op_buffer_release(&image->contents);
		if (!image->symbols.count && !image->contents.size)
			continue;
		uint32_t id = 0;
		OP_TRY(op_session_add_image(&rewrite->body, image, &id));
		*any = true;
	}
	return NULL;
}

struct op_error *op_rewrite(struct op_pass *pass, const struct op_digest *key,
			    const struct op_piece *pieces, size_t count)
{
	OP_LOCAL(rewrite) rewrite = {
		.pass = pass, .kind = op_file_key_kind(*key), .file.key = *key, .fd = -1
	};
	if (rewrite.kind == OP_MEMBER_SHARED) {
		rewrite.body = pass->other_rows;
		pass->other_rows = (struct op_session){ 0 };
	}
	for (size_t i = 0; i < count; i++)
		OP_TRY(take_piece(&rewrite, &pieces[i]));
	OP_TRY(process_body(&rewrite));
	bool has_saved = false;
	OP_TRY(add_saved(&rewrite, &has_saved));
	if (has_saved || rows_of(&rewrite.body))
		OP_TRY(write_body(&rewrite));
	if (!rewrite.file.size)
		return NULL;
	if (!pass->dry)
		OP_TRY(op_directory_sync_file(pass->dir, rewrite.file.member.name, rewrite.fd));
	return op_manifest_add_file(&pass->aged.manifest, &rewrite.file);
}
