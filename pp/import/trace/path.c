#include "pp/import/trace/path.h"

void op_path_release(struct op_path *path)
{
	free(path->stack);
}

static struct op_error *take_sample(struct op_path *path, uint32_t index, uint64_t period)
{
	const uint64_t depth = OP_MIN(path->pushed, path->itrace.depth);
	for (uint64_t i = 0; i < depth; i++)
		OP_TRY(op_counts_add_run(path->counts, path->stack[i]));
	return op_counts_add_sample(path->counts, path->run.context, path->latest, index, period);
}

/* A branch goes on the stack once its target has run, and gets its run from the next branch. */
static struct op_error *push_branch(struct op_path *path, uint32_t target)
{
	const uint32_t depth = path->itrace.depth;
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
	if (path->jumped && path->itrace.depth)
		OP_TRY(push_branch(path, block));
	path->run.context = path->context;
	path->run.last = path->latest = block;
	path->jumped = jumps;

	const uint64_t period = path->itrace.period;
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
	if (path->itrace.period || !run.last)
		return NULL;
	if (jumped)
		OP_TRY(op_counts_add_run(path->counts, (struct op_traced_run_key){
							       run.last, target, 0, run.context }));
	return op_counts_add_run(path->counts, run);
}

struct op_error *op_path_stop(struct op_path *path)
{
	if (!path->itrace.depth)
		return NULL;
	const struct op_traced_block *latest = &path->counts->blocks->table.items[path->latest];
	if (path->unsampled)
		OP_TRY(take_sample(path, latest->shape.instructions - 1, path->unsampled));
	path->unsampled = path->pushed = 0;
	return NULL;
}
