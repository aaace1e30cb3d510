#include "pp/annotate/code.h"

#include <elf.h>

#include "pp/code/listing.h"

/* While a function is worked on, its first steps are the listing's instructions, one for one. */
struct work {
	struct op_annotation *annotation;
	struct op_annotated_code *code;
	uint32_t row;
	bool lines;
	struct op_binary *binary;
	struct op_decoder *decoder; /* NULL if there is nothing to decode, or no way to */
	struct op_listing listing;
};

static void work_release(struct work *work)
{
	op_decoder_free(work->decoder);
	op_listing_release(&work->listing);
}

void op_annotated_code_release(struct op_annotated_code *code)
{
	OP_VEC_EACH(step, &code->steps)
		free(step->text);
	op_vec_release(&code->steps);
	op_rows_release(&code->tallies);
}

static struct op_error *add_step(struct work *work, uint64_t vaddr,
				 const struct op_code_bytes *bytes,
				 const struct op_instruction *instruction)
{
	struct op_step step = { .vaddr = vaddr, .row = OP_NONE, .line.file = OP_NONE };
	if (vaddr != OP_OFFSET_OTHER) {
		step.vaddr = op_binary_shown_vaddr(work->binary, vaddr);
		if (work->lines)
			OP_TRY(op_sources_line_at(&work->annotation->sources, work->binary, vaddr,
						  &step.line));
	}
	OP_TRY(op_vec_push(&work->code->steps, step));
	if (!instruction)
		return NULL;
	OP_LOCAL(op_buffer) text = { 0 };
	op_decoder_print(work->decoder, bytes, instruction, work->binary, &text);
	OP_TRY(op_buffer_check(&text));
	return op_text_set(&work->code->steps.items[work->code->steps.count - 1].text,
			   op_buffer_text(&text));
}

/* A sample is at the start of an instruction, but only symbols tell Arm from Thumb. */
static struct op_error *add_lone_step(struct work *work, uint64_t vaddr)
{
	struct op_code_bytes bytes = { .vaddr = vaddr };
	if (work->decoder && vaddr != OP_OFFSET_OTHER &&
	    op_binary_target(work->binary).elf_machine != EM_ARM)
		bytes.bytes = op_binary_code(work->binary, vaddr, &bytes.size);
	if (!bytes.bytes || !bytes.size)
		return add_step(work, vaddr, NULL, NULL);
	const struct op_instruction instruction =
		op_decoder_decode(work->decoder, &bytes, vaddr, OP_CODE_NATIVE);
	return add_step(work, vaddr, &bytes, &instruction);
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
	const bool as_before = vaddr == OP_OFFSET_OTHER && code->steps.count &&
			       code->steps.items[code->steps.count - 1].vaddr == vaddr;
	if (!holder && !as_before)
		OP_TRY(add_lone_step(work, vaddr));
	const size_t at =
		holder ? op_listing_position(&work->listing, holder) : code->steps.count - 1;
	return op_rows_add_row(&code->tallies, (struct op_row_key){ at, OP_NONE, OP_NONE },
			       (struct op_row_ref){ &annotation->code, offset_row },
			       annotation->profile->columns.count, &code->steps.items[at].row);
}

static const struct op_instruction *instruction_at(const struct work *work, uint64_t offset)
{
	uint64_t vaddr;
	return op_binary_vaddr(work->binary, offset, &vaddr) ? op_listing_at(&work->listing, vaddr)
							     : NULL;
}

static struct op_step *step_of(const struct work *work, const struct op_instruction *instruction)
{
	return &work->code->steps.items[op_listing_position(&work->listing, instruction)];
}

static void count_taken(const struct work *work, const struct op_branch *branch)
{
	const struct op_instruction *from = instruction_at(work, branch->key.from);
	if (!from || !op_instruction_branches(from))
		return; /* an interrupt */
	struct op_step *step = step_of(work, from);
	step->taken += branch->taken;
	step->judged += branch->judged;
	step->mispredicted += branch->mispredicted;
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
			step_of(work, at)->runs_passed += branch->taken;
	if (last->conditional && op_instruction_branches(last))
		step_of(work, last)->runs_ended += branch->taken;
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

static struct op_error *open_decoder(struct work *work, uint32_t image)
{
	const struct op_profile *profile = work->annotation->profile;
	const struct op_target target = op_binary_target(work->binary);
	if (!target.elf_type)
		return NULL;
	OP_SCOPED(op_error) err = op_decoder_new(target, &work->decoder);
	if (!err)
		return NULL;
	return op_profile_warn(profile, "warning: %s: %s%s%s.",
			       op_profile_image_name(profile, image, true), err->cause,
			       err->remedy ? "; " : "", err->remedy ? err->remedy : "");
}

struct op_error *op_annotate_function(struct op_annotation *annotation, uint32_t row, bool lines,
				      struct op_annotated_code *code)
{
	const struct op_function *function =
		op_profile_function(annotation->profile, op_annotation_function(annotation, row));
	OP_LOCAL(work) work = { annotation, code, row, .lines = lines };
	OP_TRY(op_profile_binary(annotation->profile, function->key.image, &work.binary));
	OP_TRY(open_decoder(&work, function->key.image));
	if (work.decoder && function->symbol)
		OP_TRY(op_listing_of_symbol(work.decoder, work.binary, function->symbol,
					    &work.listing));
	OP_VEC_EACH(instruction, &work.listing.instructions)
		OP_TRY(add_step(&work, instruction->vaddr, &work.listing.code, instruction));
	count_branches(&work);
	const struct op_row_ids offsets = op_children_of(&annotation->code_below, row);
	OP_VEC_EACH(offset, &offsets)
		OP_TRY(add_samples(&work, *offset));
	return NULL;
}
