#include "pp/import/trace/counts.h"

/* Room for a sampled address and one branch. */
union located {
	struct op_located sample;
	char room[sizeof(struct op_located) + (1 + OP_PLACES_A_BRANCH) * sizeof(struct op_place)];
};

void op_counts_release(struct op_counts *counts)
{
	op_table_release(&counts->runners);
	op_table_release(&counts->runs);
}

struct op_error *op_counts_context(struct op_counts *counts, struct op_traced_context_key key,
				   uint32_t *runner)
{
	if (!(counts->separate & OP_SEPARATE_THREAD))
		key.tgid = key.tid = OP_NONE;
	if (!(counts->separate & OP_SEPARATE_CPU))
		key.cpu = OP_NONE;
	const struct op_traced_context *row = op_table_put(&counts->runners, &key);
	if (!row)
		return op_error_no_memory();
	*runner = op_table_id(&counts->runners, row);
	return NULL;
}

static struct op_located *begin(const struct op_counts *counts, uint32_t runner,
				union located *room)
{
	const struct op_traced_context_key *key = &counts->runners.items[runner].key;
	room->sample = (struct op_located){
		.event = counts->event,
		.tgid = key->tgid,
		.tid = key->tid,
		.cpu = key->cpu,
		.frame_count = 1,
		.application = counts->blocks->texts.items[key->program].code,
	};
	return &room->sample;
}

static struct op_place place_in(const struct op_counts *counts, const struct op_traced_block *block,
				uint32_t bytes)
{
	return (struct op_place){ .offset = block->key.offset + bytes,
				  .code = counts->blocks->texts.items[block->key.text].code };
}

struct op_error *op_counts_add_sample(struct op_counts *counts, uint32_t runner, uint32_t block,
				      uint32_t index, uint64_t period)
{
	const struct op_traced_block *in = &counts->blocks->table.items[block];
	union located room;
	struct op_located *sample = begin(counts, runner, &room);
	sample->tally = (struct op_tally){ 1, period };
	struct op_place *place = sample->places;
	*place = place_in(counts, in, 0);
	while (index--)
		place->offset += op_blocks_instruction_size(counts->blocks, in, place->offset);
	counts->samples++;
	return op_engine_count(counts->engine, sample, 0);
}

static struct op_error *count_run(struct op_counts *counts, const struct op_traced_run *run)
{
	const struct op_traced_block *from = &counts->blocks->table.items[run->key.from];
	const struct op_traced_block *first = &counts->blocks->table.items[run->key.first];
	const struct op_traced_block *last = &counts->blocks->table.items[run->key.last];
	union located room;
	struct op_located *sample = begin(counts, run->key.runner, &room);
	struct op_place *at = sample->places;
	struct op_place *branch = at + 1;
	*at = branch[OP_BRANCH_TO] = place_in(counts, first, 0);
	branch[OP_BRANCH_FROM] = place_in(counts, from, from->shape.last);
	branch[OP_BRANCH_FROM].flags = (from->key.isa == OP_ARM_THUMB ? OP_TAKEN_FROM_THUMB : 0) |
				       (first->key.isa == OP_ARM_THUMB ? OP_TAKEN_TO_THUMB : 0);
	branch[OP_BRANCH_RUN_END] =
		run->key.last ? place_in(counts, last, last->shape.last) : (struct op_place){ 0 };
	sample->branch_count = 1;
	OP_TRY(op_engine_count(counts->engine, sample, run->count));
	if (!run->key.last || !counts->every_instruction)
		return NULL;

	sample->branch_count = 0;
	sample->tally = (struct op_tally){ run->count, run->count };
	while (at->offset <= branch[OP_BRANCH_RUN_END].offset) {
		OP_TRY(op_engine_count(counts->engine, sample, 0));
		counts->samples += run->count;
		at->offset += op_blocks_instruction_size(counts->blocks, first, at->offset);
	}
	return NULL;
}

struct op_error *op_counts_drain(struct op_counts *counts)
{
	OP_VEC_EACH(run, &counts->runs)
		OP_TRY(count_run(counts, run));
	op_table_release(&counts->runs);
	return NULL;
}
