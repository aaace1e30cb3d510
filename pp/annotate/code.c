#include "pp/annotate/code.h"

#include <elf.h>

#include "pp/code/listing.h"

enum {
	NEARBY_BYTES =
		256, /* samples this close, in code with no known bounds, are listed as one */
};

/* While a stretch is worked on, the steps from `first_step` are its instructions, one for one. */
struct work {
	struct op_annotation *annotation;
	struct op_annotated_code *code;
	uint32_t row;
	bool lines;
	struct op_binary *binary;
	struct op_decoder *decoder; /* NULL if there is nothing to decode, or no way to */
	struct op_listing listing;
	size_t first_entry;
	uint64_t listed_vaddr; /* the end of the last instruction so far, or 0 */
};

static void work_release(struct work *work)
{
	op_decoder_free(work->decoder);
	op_listing_release(&work->listing);
}

void op_annotated_code_release(struct op_annotated_code *code)
{
	OP_VEC_EACH(entry, &code->entries)
		free(entry->text);
	op_vec_release(&code->entries);
	op_rows_release(&code->tallies);
}

static struct op_error *add_entry(struct work *work, uint64_t vaddr,
				  const struct op_code_bytes *bytes,
				  const struct op_instruction *instruction)
{
	struct op_code_entry entry = { .vaddr = vaddr, .row = OP_NONE, .line.file = OP_NONE };
	if (vaddr != OP_OFFSET_OTHER) {
		entry.vaddr = op_binary_shown_vaddr(work->binary, vaddr);
		if (work->lines)
			OP_TRY(op_source_files_line_at(&work->annotation->sources, work->binary,
						       vaddr, &entry.line));
	}
	if (instruction) {
		entry.after_gap = work->listed_vaddr && work->listed_vaddr != vaddr;
		work->listed_vaddr = op_instruction_end(instruction);
	}
	OP_TRY(op_vec_push(&work->code->entries, entry));
	if (!instruction)
		return NULL;
	OP_LOCAL(op_buffer) text = { 0 };
	op_decoder_print(work->decoder, bytes, instruction, work->binary, &text);
	OP_TRY(op_buffer_check(&text));
	return op_text_set(&work->code->entries.items[work->code->entries.count - 1].text,
			   op_buffer_text(&text));
}

static struct op_error *add_samples(struct work *work, uint32_t offset_row)
{
	const struct op_annotation *annotation = work->annotation;
	struct op_annotated_code *code = work->code;
	uint64_t vaddr;
	if (!op_binary_vaddr(work->binary, annotation->code.rows.items[offset_row].key.subject,
			     &vaddr))
		vaddr = OP_OFFSET_OTHER;
	const struct op_instruction *holder = op_listing_holding(&work->listing, vaddr);
	const bool as_before = vaddr == OP_OFFSET_OTHER && code->entries.count &&
			       code->entries.items[code->entries.count - 1].vaddr == vaddr;
	if (!holder && !as_before)
		OP_TRY(add_entry(work, vaddr, NULL, NULL));
	const size_t at = holder ? work->first_entry + op_listing_position(&work->listing, holder)
				 : code->entries.count - 1;
	return op_rows_add_row(&code->tallies, (struct op_row_key){ at, OP_NONE, OP_NONE },
			       (struct op_row_ref){ &annotation->code, offset_row },
			       annotation->profile->columns.count, &code->entries.items[at].row);
}

static const struct op_instruction *instruction_at(const struct work *work, uint64_t offset)
{
	uint64_t vaddr;
	return op_binary_vaddr(work->binary, offset, &vaddr) ? op_listing_at(&work->listing, vaddr)
							     : NULL;
}

static struct op_code_entry *entry_of(const struct work *work,
				      const struct op_instruction *instruction)
{
	return &work->code->entries.items[work->first_entry +
					  op_listing_position(&work->listing, instruction)];
}

static void count_taken(const struct work *work, const struct op_branch *branch)
{
	const struct op_instruction *from = instruction_at(work, branch->key.from);
	if (!from || !op_instruction_branches(from))
		return; /* an interrupt */
	struct op_code_entry *entry = entry_of(work, from);
	entry->taken += branch->taken;
	entry->judged += branch->judged;
	entry->mispredicted += branch->mispredicted;
}

/* A run that the code rules out has lost a record in between, and says nothing. */
static void count_run(const struct work *work, const struct op_branch *branch)
{
	const struct op_instruction *first = instruction_at(work, branch->key.to);
	const struct op_instruction *last = instruction_at(work, branch->key.run_end);
	if (!first || !last || last < first)
		return;
	for (const struct op_instruction *at = first; at < last; at++)
		if (!op_instruction_goes_on(at))
			return;
	for (const struct op_instruction *at = first; at < last; at++)
		if (at->conditional && op_instruction_branches(at))
			entry_of(work, at)->runs_passed += branch->taken;
	if (last->conditional && op_instruction_branches(last))
		entry_of(work, last)->runs_ended += branch->taken;
}

static void count_branches(const struct work *work)
{
	const struct op_annotation *annotation = work->annotation;
	const struct op_row_ids ids = op_children_of(&annotation->branches_below, work->row);
	OP_VEC_EACH(id, &ids) {
		const struct op_row_key key = annotation->branches.rows.items[*id].key;
		const struct op_branch *branch =
			&annotation->profile->session.branches.items[key.subject];
		if (key.owner == OP_BRANCH_PART_RUN)
			count_run(work, branch);
		else
			count_taken(work, branch);
	}
}

static struct op_error *add_listing(struct work *work)
{
	work->first_entry = work->code->entries.count;
	OP_VEC_EACH(instruction, &work->listing.instructions)
		OP_TRY(add_entry(work, instruction->vaddr, &work->listing.code, instruction));
	count_branches(work);
	return NULL;
}

static bool vaddr_of_row(const struct work *work, uint32_t offset_row, uint64_t *vaddr)
{
	return op_binary_vaddr(work->binary,
			       work->annotation->code.rows.items[offset_row].key.subject, vaddr);
}

/* Decodes from the first of the samples, for as long as the next is nearby and is the start of an
 * instruction. If it is not, data lies between the two. */
static struct op_error *list_between_samples(struct work *work, const uint32_t *rows, size_t count,
					     uint64_t low)
{
	uint64_t last = low;
	size_t nearby = 1;
	for (uint64_t next, unused;
	     nearby < count && vaddr_of_row(work, rows[nearby], &next) &&
	     next - last <= NEARBY_BYTES && !op_binary_names_any(work->binary, last, next) &&
	     !op_binary_unnamed_function(work->binary, next, &unused, &unused);
	     nearby++)
		last = next;
	const struct op_symbol stretch = { .vaddr = low,
					   .size = last - low + OP_MOST_INSTRUCTION_BYTES };
	OP_TRY(op_listing_of_symbol(work->decoder, work->binary, &stretch, &work->listing));

	const struct op_instruction *end = op_listing_holding(&work->listing, low);
	for (size_t i = 1; i < nearby && vaddr_of_row(work, rows[i], &last) &&
			   op_listing_at(&work->listing, last);
	     i++)
		end = op_listing_at(&work->listing, last);
	work->listing.instructions.count = end ? op_listing_position(&work->listing, end) + 1 : 0;
	return NULL;
}

/* Lists the unnamed code around the first of the remaining samples, unless that has been done. */
static struct op_error *list_stretch(struct work *work, const uint32_t *rows, size_t count)
{
	/* Only symbols tell Arm from Thumb. */
	uint64_t vaddr;
	if (!vaddr_of_row(work, rows[0], &vaddr) || op_listing_holding(&work->listing, vaddr) ||
	    op_binary_target(work->binary).elf_machine == EM_ARM)
		return NULL;
	uint64_t low;
	uint64_t end;
	if (op_binary_unnamed_function(work->binary, vaddr, &low, &end)) {
		const struct op_symbol function = { .vaddr = low, .size = end - low };
		OP_TRY(op_listing_of_symbol(work->decoder, work->binary, &function,
					    &work->listing));
	} else {
		OP_TRY(list_between_samples(work, rows, count, vaddr));
	}
	return add_listing(work);
}

static struct op_error *open_decoder(struct work *work)
{
	const struct op_profile *profile = work->annotation->profile;
	const struct op_target target = op_binary_target(work->binary);
	if (!target.elf_type)
		return NULL;
	OP_SCOPED(op_error) err = op_decoder_new(target, &work->decoder);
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
	OP_LOCAL(work) work = { annotation, code, row, .lines = lines };
	OP_TRY(op_profile_binary(annotation->profile, function->key.image, &work.binary));
	OP_TRY(open_decoder(&work));
	if (work.decoder && function->symbol) {
		OP_TRY(op_listing_of_symbol(work.decoder, work.binary, function->symbol,
					    &work.listing));
		OP_TRY(add_listing(&work));
	}
	const bool in_stretches = work.decoder && !function->symbol;
	const struct op_row_ids offsets = op_children_of(&annotation->code_below, row);
	for (size_t i = 0; i < offsets.count; i++) {
		if (in_stretches)
			OP_TRY(list_stretch(&work, offsets.items + i, offsets.count - i));
		OP_TRY(add_samples(&work, offsets.items[i]));
	}
	return NULL;
}
