#include "pp/import/trace/counts.h"

void op_counts_release(struct op_counts *counts)
{
	op_table_release(&counts->contexts);
	op_table_release(&counts->runs);
}

struct op_error *op_counts_context(struct op_counts *counts, uint32_t program,
				   struct op_owner owner, uint32_t *context)
{
	struct op_traced_context_key key = { .program = program };
	OP_TRY(op_engine_labels(counts->engine, owner, &key.labels));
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
	if (!run->key.last || counts->itrace.period)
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

/* At the instruction with that index in the latest block. */
static struct op_error *take_sample(struct op_path *path, uint32_t index, uint64_t period)
{
	struct op_counts *counts = path->counts;
	const uint64_t depth = OP_MIN(path->pushed, counts->itrace.depth);
	for (uint64_t i = 0; i < depth; i++)
		OP_TRY(op_counts_add_run(counts, path->stack[i]));
	const struct op_traced_block *block = &counts->blocks->table.items[path->latest];
	struct op_place place = place_in(counts, block, 0);
	while (index--)
		place.offset += op_blocks_instruction_size(counts->blocks, block, place.offset);
	struct op_located sample = sample_of(counts, path->run.context);
	sample.tally = (struct op_tally){ 1, period };
	return count_at(counts, &sample, &place);
}

/* A branch goes on the stack once its target has run, and gets its run from the next branch. */
static struct op_error *push_branch(struct op_path *path, uint32_t target)
{
	const uint32_t depth = path->counts->itrace.depth;
	if (!path->stack && !(path->stack = calloc(depth, sizeof *path->stack)))
		return op_error_no_memory();
	if (path->run.from)
		path->stack[(path->pushed - 1) % depth].last = path->run.last;
	path->run.from = path->run.last;
	path->stack[path->pushed++ % depth] =
		(struct op_traced_run_key){ path->run.from, target, 0, path->context };
	return NULL;
}

struct op_error *op_path_sample(struct op_path *path, uint32_t block, bool jumps)
{
	if (path->jumped && path->counts->itrace.depth)
		OP_TRY(push_branch(path, block));
	path->run.context = path->context;
	path->run.last = path->latest = block;
	path->jumped = jumps;

	const uint64_t period = path->counts->itrace.period;
	const uint32_t instructions = path->counts->blocks->table.items[block].shape.instructions;
	for (path->unsampled += instructions; path->unsampled >= period;) {
		path->unsampled -= period;
		OP_TRY(take_sample(path, instructions - 1 - (uint32_t)path->unsampled, period));
	}
	return NULL;
}

struct op_error *op_path_break(struct op_path *path, uint32_t target)
{
	const struct op_traced_run_key run = path->run;
	const bool jumped = path->jumped;
	path->run = (struct op_traced_run_key){ .context = run.context };
	path->jumped = false;
	if (path->counts->itrace.period || !run.last)
		return NULL;
	if (jumped)
		OP_TRY(op_counts_add_run(path->counts, (struct op_traced_run_key){
							       run.last, target, 0, run.context }));
	return op_counts_add_run(path->counts, run);
}

struct op_error *op_path_stop(struct op_path *path)
{
	if (!path->counts->itrace.depth)
		return NULL;
	const struct op_traced_block *latest = &path->counts->blocks->table.items[path->latest];
	if (path->unsampled)
		OP_TRY(take_sample(path, latest->shape.instructions - 1, path->unsampled));
	path->unsampled = path->pushed = 0;
	return NULL;
}
