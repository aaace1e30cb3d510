#include "pp/code/graph.h"

/* What is known of each instruction. */
struct note {
	bool reached;  /* something is known to come here, other than by running on */
	bool resolved; /* an indirect jump whose table was read */
	uint32_t block;
};

struct builder {
	const struct op_listing *listing;
	struct op_graph *graph;
	struct note *notes;
	OP_VEC(struct op_edge) jumps; /* between instructions */
	bool has_unknown_jump;
};

static void builder_release(struct builder *builder)
{
	free(builder->notes);
	op_vec_release(&builder->jumps);
}

void op_graph_release(struct op_graph *graph)
{
	op_vec_release(&graph->blocks);
	op_vec_release(&graph->edges);
}

static struct op_error *add_jump(struct builder *builder, uint32_t from, uint32_t to)
{
	builder->notes[from].resolved = true;
	builder->notes[to].reached = true;
	return op_vec_push(&builder->jumps, (struct op_edge){ from, to, true });
}

static struct op_error *find_jumps(struct builder *builder)
{
	const struct op_listing *listing = builder->listing;
	OP_LOCAL(op_cases) cases = { 0 };
	OP_VEC_EACH(jump, &listing->instructions) {
		if (jump->flow != OP_FLOW_JUMP)
			continue;
		const uint32_t from = op_listing_position(listing, jump);
		if (jump->direct) {
			const struct op_instruction *target = op_listing_at(listing, jump->target);
			if (target)
				OP_TRY(add_jump(builder, from,
						op_listing_position(listing, target)));
			continue;
		}
		OP_TRY(op_switch_cases(listing, from, &cases));
		OP_VEC_EACH(to, &cases)
			OP_TRY(add_jump(builder, from, *to));
		builder->has_unknown_jump |= !cases.count;
	}
	return NULL;
}

static bool ends_block(const struct op_instruction *instruction)
{
	return instruction->flow == OP_FLOW_JUMP || instruction->flow == OP_FLOW_RETURN ||
	       instruction->flow == OP_FLOW_TRAP;
}

static struct op_block block_from(const struct builder *builder, uint32_t first)
{
	const struct op_instruction *code = builder->listing->instructions.items;
	const size_t count = builder->listing->instructions.count;
	uint32_t last = first;
	while (!ends_block(&code[last]) && last + 1 < count && !builder->notes[last + 1].reached &&
	       code[last + 1].flow != OP_FLOW_DATA)
		last++;
	const bool slot = code[last].delayed && ends_block(&code[last]) && last + 1 < count &&
			  !builder->notes[last + 1].reached;
	return (struct op_block){ .first = first, .end = last + 1 + slot, .exit = last };
}

static struct op_error *add_edge(struct builder *builder, uint32_t from, uint32_t to, bool taken)
{
	return op_vec_push(&builder->graph->edges, (struct op_edge){ from, to, taken });
}

/* The ways out of a block, but for jumps inside the function and running on. */
static struct op_error *add_exits(struct builder *builder, uint32_t id)
{
	const uint32_t position = builder->graph->blocks.items[id].exit;
	const struct op_instruction *last = &builder->listing->instructions.items[position];
	if (!ends_block(last) || builder->notes[position].resolved)
		return NULL;
	const bool unknown = last->flow == OP_FLOW_JUMP && !last->direct;
	return add_edge(builder, id, unknown ? OP_GRAPH_UNKNOWN : OP_GRAPH_OUTSIDE, true);
}

/* Adds the block at *at, with `running` the block that runs on into it, if any. */
static struct op_error *add_block(struct builder *builder, uint32_t *at, uint32_t *running)
{
	struct op_graph *graph = builder->graph;
	const struct op_block block = block_from(builder, *at);
	const uint32_t id = (uint32_t)graph->blocks.count;
	OP_TRY(op_vec_push(&graph->blocks, block));
	for (; *at < block.end; ++*at)
		builder->notes[*at].block = id;

	if (*running)
		OP_TRY(add_edge(builder, *running, id, false));
	else if (!block.first)
		OP_TRY(add_edge(builder, OP_GRAPH_OUTSIDE, id, true));
	else if (!builder->notes[block.first].reached)
		OP_TRY(add_edge(builder,
				builder->has_unknown_jump ? OP_GRAPH_UNKNOWN : OP_GRAPH_OUTSIDE, id,
				true));
	*running =
		op_instruction_goes_on(&builder->listing->instructions.items[block.exit]) ? id : 0;
	return add_exits(builder, id);
}

static struct op_error *find_blocks(struct builder *builder)
{
	const struct op_listing *listing = builder->listing;
	uint32_t running = 0;
	for (uint32_t at = 0; at < listing->instructions.count;) {
		const uint8_t flow = listing->instructions.items[at].flow;
		const bool padding = at && !running && !builder->notes[at].reached &&
				     (flow == OP_FLOW_NOP || flow == OP_FLOW_TRAP);
		if (flow != OP_FLOW_DATA && !padding) {
			OP_TRY(add_block(builder, &at, &running));
			continue;
		}
		/* What runs on into data, or off the end, made a call that does not come back. */
		if (running)
			OP_TRY(add_edge(builder, running, OP_GRAPH_OUTSIDE, false));
		running = 0;
		at++;
	}
	return running ? add_edge(builder, running, OP_GRAPH_OUTSIDE, false) : NULL;
}

struct op_error *op_graph_build(const struct op_listing *listing, struct op_graph *graph)
{
	OP_LOCAL(builder) builder = { .listing = listing, .graph = graph };
	builder.notes = calloc(listing->instructions.count + 1, sizeof *builder.notes);
	if (!builder.notes)
		return op_error_no_memory();
	while (graph->blocks.count < OP_GRAPH_FIRST_BLOCK)
		OP_TRY(op_vec_push(&graph->blocks, (struct op_block){ 0 }));

	OP_TRY(find_jumps(&builder));
	OP_TRY(find_blocks(&builder));
	OP_VEC_EACH(jump, &builder.jumps)
		OP_TRY(add_edge(&builder, builder.notes[jump->from].block,
				builder.notes[jump->to].block, true));
	/* An indirect jump may be a tail call. */
	return builder.has_unknown_jump
		       ? add_edge(&builder, OP_GRAPH_UNKNOWN, OP_GRAPH_OUTSIDE, true)
		       : NULL;
}
