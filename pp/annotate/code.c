#include "pp/annotate/code.h"

#include <elf.h>

#include "pp/code/listing.h"

/* In code with no known bounds, samples this close are listed as one stretch. */
enum {
	NEARBY_BYTES = 256
};

/* The state of op_annotate_function(). `listing` is the stretch of code that was decoded last, and
 * the entries from `first_entry` on are its instructions, one for one. */
struct lister {
	struct op_annotation *annotation;
	struct op_annotated_code *code;
	uint32_t row;
	bool lines;
	struct op_binary *binary;
	struct op_code_view view;
	struct op_decoder *decoder; /* NULL if there is nothing to decode, or no way to */
	struct op_listing listing;
	size_t first_entry;
	uint64_t listed_vaddr; /* the end of the last instruction so far, or 0 */
};

static void lister_release(struct lister *lister)
{
	op_decoder_free(lister->decoder);
	op_listing_release(&lister->listing);
}

void op_annotated_code_release(struct op_annotated_code *code)
{
	OP_VEC_EACH(entry, &code->entries)
		free(entry->text);
	op_vec_release(&code->entries);
	op_rows_release(&code->tallies);
}

static struct op_error *add_entry(struct lister *lister, uint64_t vaddr,
				  const struct op_instruction *instruction)
{
	struct op_code_entry entry = { .vaddr = vaddr, .row = OP_NONE, .line.file = OP_NONE };
	if (vaddr != OP_OFFSET_OTHER) {
		entry.vaddr = op_binary_shown_vaddr(lister->binary, vaddr);
		if (lister->lines)
			OP_TRY(op_source_files_line_at(&lister->annotation->sources, lister->binary,
						       vaddr, &entry.line));
	}
	OP_TRY(op_vec_reserve(&lister->code->entries, 1));
	if (instruction) {
		entry.after_gap = lister->listed_vaddr && lister->listed_vaddr != vaddr;
		lister->listed_vaddr = op_instruction_end(instruction);
		OP_LOCAL(op_buffer) text = { 0 };
		op_decoder_print(lister->decoder, &lister->listing.code, instruction, &lister->view,
				 &text);
		OP_TRY(op_buffer_check(&text));
		OP_TRY(op_text_set(&entry.text, op_buffer_text(&text)));
	}
	return op_vec_push(&lister->code->entries, entry);
}

static bool vaddr_of_row(const struct lister *lister, uint32_t offset_row, uint64_t *vaddr)
{
	return op_binary_vaddr(lister->binary,
			       lister->annotation->code.rows.items[offset_row].key.subject, vaddr);
}

static struct op_error *add_samples(struct lister *lister, uint32_t offset_row)
{
	const struct op_annotation *annotation = lister->annotation;
	struct op_annotated_code *code = lister->code;
	uint64_t vaddr;
	if (!vaddr_of_row(lister, offset_row, &vaddr))
		vaddr = OP_OFFSET_OTHER;
	const struct op_instruction *holder = op_listing_holding(&lister->listing, vaddr);
	const bool as_before = vaddr == OP_OFFSET_OTHER && code->entries.count &&
			       code->entries.items[code->entries.count - 1].vaddr == vaddr;
	if (!holder && !as_before)
		OP_TRY(add_entry(lister, vaddr, NULL));
	const size_t at =
		holder ? lister->first_entry + op_listing_position(&lister->listing, holder)
		       : code->entries.count - 1;
	return op_rows_add_row(&code->tallies, (struct op_row_key){ at, OP_NONE, OP_NONE },
			       (struct op_row_ref){ &annotation->code, offset_row },
			       annotation->profile->columns.count, &code->entries.items[at].row);
}

static const struct op_instruction *instruction_at(const struct lister *lister, uint64_t offset)
{
	uint64_t vaddr;
	return op_binary_vaddr(lister->binary, offset, &vaddr)
		       ? op_listing_at(&lister->listing, vaddr)
		       : NULL;
}

static struct op_code_entry *entry_of(const struct lister *lister,
				      const struct op_instruction *instruction)
{
	return &lister->code->entries.items[lister->first_entry +
					    op_listing_position(&lister->listing, instruction)];
}

static void count_taken(const struct lister *lister, const struct op_branch *branch)
{
	const struct op_instruction *from = instruction_at(lister, branch->key.from);
	if (!from || !op_instruction_branches(from))
		return; /* an interrupt */
	struct op_code_entry *entry = entry_of(lister, from);
	entry->taken += branch->taken;
	entry->judged += branch->judged;
	entry->mispredicted += branch->mispredicted;
}

/* A run that seems to pass an unconditional branch has lost a record, and is ignored. */
static void count_run(const struct lister *lister, const struct op_branch *branch)
{
	const struct op_instruction *first = instruction_at(lister, branch->key.to);
	const struct op_instruction *last = instruction_at(lister, branch->key.run_end);
	if (!first || !last || last < first)
		return;
	for (const struct op_instruction *at = first; at < last; at++)
		if (!op_instruction_goes_on(at))
			return;
	for (const struct op_instruction *at = first; at < last; at++)
		if (at->conditional && op_instruction_branches(at))
			entry_of(lister, at)->runs_passed += branch->taken;
	if (last->conditional && op_instruction_branches(last))
		entry_of(lister, last)->runs_ended += branch->taken;
}

static void count_branches(const struct lister *lister)
{
	const struct op_annotation *annotation = lister->annotation;
	const struct op_row_ids ids = op_children_of(&annotation->branches_below, lister->row);
	OP_VEC_EACH(id, &ids) {
		const struct op_row_key key = annotation->branches.rows.items[*id].key;
		const struct op_branch *branch = &annotation->profile->branches.items[key.subject];
		if (key.owner == OP_BRANCH_PART_RUN)
			count_run(lister, branch);
		else
			count_taken(lister, branch);
	}
}

static struct op_error *add_listing(struct lister *lister)
{
	lister->first_entry = lister->code->entries.count;
	OP_VEC_EACH(instruction, &lister->listing.instructions)
		OP_TRY(add_entry(lister, instruction->vaddr, instruction));
	count_branches(lister);
	return NULL;
}

/* Decodes from the first of the samples, for as long as the next is nearby and is the start of an
 * instruction. If it is not, data lies between the two. */
static struct op_error *list_between_samples(struct lister *lister, const uint32_t *rows,
					     size_t count, uint64_t low)
{
	uint64_t last = low;
	size_t nearby = 1;
	for (uint64_t next, unused;
	     nearby < count && vaddr_of_row(lister, rows[nearby], &next) &&
	     next - last <= NEARBY_BYTES && !op_binary_names_any(lister->binary, last, next) &&
	     !op_binary_unnamed_function(lister->binary, next, &unused, &unused);
	     nearby++)
		last = next;
	OP_TRY(op_listing_decode(lister->decoder, lister->view, low,
				 last - low + OP_MOST_INSTRUCTION_BYTES, &lister->listing));

	const struct op_instruction *end = op_listing_holding(&lister->listing, low);
	for (size_t i = 1; i < nearby && vaddr_of_row(lister, rows[i], &last) &&
			   op_listing_at(&lister->listing, last);
	     i++)
		end = op_listing_at(&lister->listing, last);
	lister->listing.instructions.count =
		end ? op_listing_position(&lister->listing, end) + 1 : 0;
	return NULL;
}

/* Lists the unnamed code around the first of the remaining samples, unless that has been done. */
static struct op_error *list_stretch(struct lister *lister, const uint32_t *rows, size_t count)
{
	/* Only symbols tell Arm from Thumb. */
	uint64_t vaddr;
	if (!vaddr_of_row(lister, rows[0], &vaddr) || op_listing_holding(&lister->listing, vaddr) ||
	    op_decoder_arch(lister->decoder)->has_thumb)
		return NULL;
	uint64_t low;
	uint64_t end;
	if (op_binary_unnamed_function(lister->binary, vaddr, &low, &end))
		OP_TRY(op_listing_decode(lister->decoder, lister->view, low, end - low,
					 &lister->listing));
	else
		OP_TRY(list_between_samples(lister, rows, count, vaddr));
	return add_listing(lister);
}

static struct op_error *open_decoder(struct lister *lister)
{
	const struct op_profile *profile = lister->annotation->profile;
	const struct op_target target = op_binary_target(lister->binary);
	if (!target.elf_type)
		return NULL;
	OP_SCOPED(op_error) err = op_decoder_new(target, &lister->decoder);
	if (!err)
		return NULL;
	/* The same for every binary of the machine, so it is said once. */
	return op_profile_warn(profile, "warning: %s%s%s.", err->cause, err->remedy ? "; " : "",
			       err->remedy ? err->remedy : "");
}

struct op_error *op_annotate_function(struct op_annotation *annotation, uint32_t row, bool lines,
				      struct op_annotated_code *code)
{
	const struct op_function *function =
		op_profile_function(annotation->profile, op_annotation_function(annotation, row));
	OP_LOCAL(lister) lister = { annotation, code, row, .lines = lines };
	OP_TRY(op_profile_binary(annotation->profile, function->key.image, &lister.binary));
	lister.view = op_binary_code_view(lister.binary);
	OP_TRY(open_decoder(&lister));
	if (lister.decoder && function->symbol) {
		OP_TRY(op_listing_decode(lister.decoder, lister.view, function->symbol->vaddr,
					 function->symbol->size, &lister.listing));
		OP_TRY(add_listing(&lister));
	}
	const bool in_stretches = lister.decoder && !function->symbol;
	const struct op_row_ids offsets = op_children_of(&annotation->code_below, row);
	for (size_t i = 0; i < offsets.count; i++) {
		if (in_stretches)
			OP_TRY(list_stretch(&lister, offsets.items + i, offsets.count - i));
		OP_TRY(add_samples(&lister, offsets.items[i]));
	}
	return NULL;
}
