#include "pp/import/trace/counts.h"

void op_counts_release(struct op_counts *counts)
{
	op_table_release(&counts->contexts);
	op_table_release(&counts->runs);
}

struct op_error *op_counts_context(struct op_counts *counts, uint32_t program,
				   struct op_owner owner, uint32_t *context)
{
	const struct op_traced_context_key key = { program,
						   op_engine_labels(counts->engine, owner) };
	const struct op_traced_context *row = op_table_put(&counts->contexts, &key);
	if (!row)
		return op_error_no_memory();
	*context = op_table_id(&counts->contexts, row);
	return NULL;
}

static struct op_located sample_of(const struct op_counts *counts, uint32_t context)
{
	const struct op_traced_context_key *key = &counts->contexts.items[context].key;
	return (struct op_located){ .labels = key->labels,
				    .application = counts->blocks->files.items[key->program].code,
				    .event = counts->event };
}

static struct op_place place_in(const struct op_counts *counts, const struct op_traced_block *block,
				uint32_t bytes)
{
	return (struct op_place){ .offset = block->key.offset + bytes,
				  .code = counts->blocks->files.items[block->key.file].code };
}

static struct op_error *count_at(struct op_counts *counts, struct op_located *sample,
				 struct op_place *place)
{
	sample->frames = place;
	sample->frame_count = 1;
	counts->samples += sample->tally.samples;
	return op_engine_count(counts->engine, sample);
}

struct op_error *op_counts_add_sample(struct op_counts *counts, uint32_t context, uint32_t block,
				      uint32_t index, uint64_t period)
{
	const struct op_traced_block *in = &counts->blocks->table.items[block];
	struct op_place place = place_in(counts, in, 0);
	while (index--)
		place.offset += op_blocks_instruction_size(counts->blocks, in, place.offset);
	struct op_located sample = sample_of(counts, context);
	sample.tally = (struct op_tally){ 1, period };
	return count_at(counts, &sample, &place);
}

static struct op_error *count_run(struct op_counts *counts, const struct op_traced_run *run)
{
	const struct op_traced_block *from = &counts->blocks->table.items[run->key.from];
	const struct op_traced_block *first = &counts->blocks->table.items[run->key.first];
	const struct op_traced_block *last = &counts->blocks->table.items[run->key.last];
	struct op_located_branch branch = {
		.from = place_in(counts, from, from->shape.last),
		.to = place_in(counts, first, 0),
		.run_end = run->key.last ? place_in(counts, last, last->shape.last)
					 : (struct op_place){ 0 },
		.count = run->count,
		.scale = 1,
		.flags = (from->key.isa == OP_ARM_THUMB ? OP_TAKEN_FROM_THUMB : 0) |
			 (first->key.isa == OP_ARM_THUMB ? OP_TAKEN_TO_THUMB : 0),
	};
	struct op_located sample = sample_of(counts, run->key.context);
	sample.branches = &branch;
	sample.branch_count = 1;
	OP_TRY(op_engine_count(counts->engine, &sample));
	if (!run->key.last || !counts->every_instruction)
		return NULL;

	sample.branch_count = 0;
	sample.tally = (struct op_tally){ run->count, run->count };
	for (struct op_place at = branch.to; at.offset <= branch.run_end.offset;
	     at.offset += op_blocks_instruction_size(counts->blocks, first, at.offset))
		OP_TRY(count_at(counts, &sample, &at));
	return NULL;
}

struct op_error *op_counts_drain(struct op_counts *counts)
{
	OP_VEC_EACH(run, &counts->runs)
		OP_TRY(count_run(counts, run));
	op_table_release(&counts->runs);
	return NULL;
}
