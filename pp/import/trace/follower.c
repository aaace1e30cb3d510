#include "pp/import/trace/follower.h"

static struct op_traced_block *block_of(const struct op_follower *follower)
{
	return &follower->shared->blocks.table.items[follower->block];
}

static bool is_in_mapping(const struct op_follower *follower)
{
	const struct op_mapping *mapping = &follower->mapped.mapping;
	return follower->address - mapping->start < mapping->end - mapping->start;
}

static void go_to(struct op_follower *follower, uint64_t address, bool thumb)
{
	follower->position = OP_POSITION_KNOWN;
	follower->address = address;
	follower->thumb = thumb;
	follower->block = 0;
}

static struct op_error *find_mapping(struct op_follower *follower)
{
	struct op_trace_state *shared = follower->shared;
	const struct op_aux_chunk *chunk = shared->chunk;
	const struct op_element *context = &follower->context;
	struct op_owner owner = { .tid = chunk->tid,
				  .cpu = follower->unit->cpu,
				  .mode = context->level ? OP_MODE_KERNEL : OP_MODE_USER };
	if (!chunk->of_one_thread && follower->unit->tells_threads)
		owner.tid = context->has_thread ? context->thread : OP_NONE;
	if (!chunk->framed)
		owner.cpu = chunk->cpu;
	owner.pid = op_mapping_history_pid_of(&shared->history, owner.tid);

	follower->mapped =
		op_mapping_history_find(&shared->history, shared->counts.engine, owner.pid,
					context->level, follower->address, chunk->began);
	/* Under a kernel at EL2, what runs at EL1 is a guest. */
	if (context->level == 1 && follower->unit->has_thread_in_vmid)
		follower->mapped.mapping = (struct op_mapping){ 0 };
	const struct op_mapping *mapping = &follower->mapped.mapping;
	OP_TRY(op_blocks_file(&shared->blocks, mapping->code, mapping->start, &follower->file));
	uint32_t program;
	OP_TRY(op_blocks_file(&shared->blocks, follower->mapped.program, 0, &program));
	return op_counts_context(&shared->counts, program, owner, &follower->path.context);
}

/* Sets `block` for a known address. */
static struct op_error *look_up(struct op_follower *follower)
{
	if (follower->block || follower->context.kind != OP_ELEMENT_CONTEXT)
		return NULL;
	if (!follower->context.aarch64)
		follower->address &= UINT32_MAX;
	if (!is_in_mapping(follower))
		OP_TRY(find_mapping(follower));
	const struct op_mapping *mapping = &follower->mapped.mapping;
	if (!mapping->code)
		return NULL;
	const enum op_arm_isa narrow = follower->thumb ? OP_ARM_THUMB : OP_ARM_A32;
	struct op_traced_block_key key = {
		.file = follower->file, .isa = (follower->context.aarch64 ? OP_ARM_A64 : narrow) & 3
	};
	if (mapping->code->image.kind != OP_IMAGE_UNKNOWN)
		key.offset = follower->address - mapping->start + mapping->offset;
	return op_blocks_at(&follower->shared->blocks, key, &follower->block);
}

/* Nothing is known until the next address. */
static struct op_error *lose_position(struct op_follower *follower)
{
	if (follower->position == OP_POSITION_KNOWN && follower->path.jumped)
		OP_TRY(look_up(follower));
	const uint32_t target = follower->block;
	follower->position = OP_POSITION_LOST;
	follower->block = 0;
	return op_path_break(&follower->path, target);
}

/* The same where the thread or its mappings may change. */
static struct op_error *leave(struct op_follower *follower)
{
	OP_TRY(lose_position(follower));
	follower->mapped = (struct op_traced_mapping){ 0 };
	follower->file = 0;
	return NULL;
}

/* The code is not what ran, so the branch that led here is not to be trusted either. */
static struct op_error *contradict(struct op_follower *follower)
{
	follower->shared->blocks.files.items[follower->file].contradicted++;
	follower->position = OP_POSITION_LOST;
	follower->block = follower->return_count = 0;
	return lose_position(follower);
}

/* Leaves `block` with instructions, or 0. A unit with a return stack leaves out an address that is
 * on top of it. */
static struct op_error *find_position(struct op_follower *follower)
{
	if (follower->position == OP_POSITION_INDIRECT) {
		if (!follower->unit->has_return_stack)
			return contradict(follower);
		if (!follower->return_count)
			return lose_position(follower);
		follower->return_count--;
		const struct op_return *top =
			&follower->returns[--follower->return_top % OP_COUNT_OF(follower->returns)];
		go_to(follower, top->address, top->thumb);
	}
	if (follower->position == OP_POSITION_LOST)
		return NULL;
	OP_TRY(look_up(follower));
	return block_of(follower)->shape.instructions ? NULL : lose_position(follower);
}

/* Goes on to a place that the code itself names. */
static struct op_error *advance(struct op_follower *follower, bool jumps)
{
	const uint32_t from = follower->block;
	const struct op_traced_block *block = block_of(follower);
	follower->address += jumps ? (uint64_t)(int64_t)block->shape.jump : block->shape.size;
	follower->thumb = jumps ? block->shape.to_thumb : follower->thumb;
	if (!is_in_mapping(follower)) {
		follower->block = 0;
		return jumps ? NULL : op_path_break(&follower->path, 0); /* a run has one image */
	}
	follower->block = block->next[jumps];
	if (follower->block)
		return NULL;
	OP_TRY(look_up(follower));
	follower->shared->blocks.table.items[from].next[jumps] = follower->block;
	return NULL;
}

static bool has_no_atom(const struct op_follower *follower, const struct op_traced_block *block)
{
	return block->shape.end == OP_END_WAIT && !follower->unit->traces_waits;
}

static struct op_error *fall_through(struct op_follower *follower)
{
	OP_TRY(op_path_run(&follower->path, follower->block, false));
	OP_TRY(advance(follower, false));
	return find_position(follower);
}

static void skip_branch(struct op_follower *follower)
{
	if (follower->mapped.in_doubt)
		follower->shared->skipped_in_doubt++;
	else
		follower->shared->blocks.files.items[follower->file].skipped++;
	follower->return_count = 0; /* it may have been a call or a return */
}

static struct op_error *take_branch(struct op_follower *follower,
				    const struct op_traced_block *block, bool taken)
{
	if (!taken && block->shape.always)
		return contradict(follower);
	OP_TRY(op_path_run(&follower->path, follower->block, taken));
	if (taken && block->shape.links) {
		follower->returns[follower->return_top++ % OP_COUNT_OF(follower->returns)] =
			(struct op_return){ follower->address + block->shape.size,
					    follower->thumb };
		follower->return_count += follower->return_count < OP_COUNT_OF(follower->returns);
	}
	if (!taken || block->shape.end == OP_END_DIRECT)
		return advance(follower, taken);
	follower->position = OP_POSITION_INDIRECT;
	follower->block = 0;
	return NULL;
}

static struct op_error *take_atom(struct op_follower *follower, bool taken)
{
	if (!block_of(follower)->shape.instructions)
		OP_TRY(find_position(follower));
	while (has_no_atom(follower, block_of(follower)))
		OP_TRY(fall_through(follower));
	const struct op_traced_block *block = block_of(follower);
	if (block->shape.end == OP_END_DIRECT || block->shape.end == OP_END_INDIRECT)
		return take_branch(follower, block, taken);
	if (!follower->block) {
		skip_branch(follower);
		return NULL;
	}
	if (block->shape.end == OP_END_NO_CODE)
		return contradict(follower);
	OP_TRY(op_path_run(&follower->path, follower->block, false));
	return block->shape.end == OP_END_EXCEPTION_RETURN ? leave(follower)
							   : advance(follower, false);
}

static uint64_t bytes_until(const struct op_follower *follower, uint64_t address)
{
	return (follower->context.aarch64 ? address : address & UINT32_MAX) - follower->address;
}

/* Further than this, a source address is taken for damage. */
#define MOST_UNTRACED_BYTES (UINT64_C(1) << 20)

static struct op_error *take_source(struct op_follower *follower, uint64_t address)
{
	OP_TRY(find_position(follower));
	while (follower->block &&
	       bytes_until(follower, address) != block_of(follower)->shape.last) {
		const struct op_block_shape *shape = &block_of(follower)->shape;
		const bool must_branch =
			shape->always && shape->end != OP_END_BARRIER && shape->end != OP_END_WAIT;
		if (must_branch ||
		    bytes_until(follower, address) - shape->size > MOST_UNTRACED_BYTES)
			OP_TRY(contradict(follower));
		else
			OP_TRY(fall_through(follower));
	}
	return take_atom(follower, true);
}

/* The instructions before an exception have no atom, so they stop short of the next branch. */
static struct op_error *take_exception(struct op_follower *follower, uint64_t address)
{
	OP_TRY(find_position(follower));
	while (has_no_atom(follower, block_of(follower)) &&
	       bytes_until(follower, address) > block_of(follower)->shape.last)
		OP_TRY(fall_through(follower));
	const struct op_traced_block *block = block_of(follower);
	const uint64_t bytes = bytes_until(follower, address);
	if (!follower->block || !bytes)
		return leave(follower);
	if (bytes > (block->shape.end == OP_END_NO_CODE ? block->shape.size : block->shape.last)) {
		OP_TRY(contradict(follower));
		return leave(follower);
	}
	struct op_traced_block_key key = block->key;
	key.limit = bytes & 0x3fffffff;
	OP_TRY(op_blocks_at(&follower->shared->blocks, key, &follower->block));
	OP_TRY(op_path_run(&follower->path, follower->block, false));
	return leave(follower);
}

/* An address that is not a branch's target confirms the position, or else corrects it. */
static struct op_error *take_address(struct op_follower *follower, const struct op_element *element)
{
	if (follower->position == OP_POSITION_KNOWN && follower->path.run.last) {
		if (!bytes_until(follower, element->address) && element->thumb == follower->thumb)
			return NULL;
		OP_TRY(look_up(follower));
		const struct op_block_shape *shape = &block_of(follower)->shape;
		const bool possible =
			!shape->size || bytes_until(follower, element->address) < shape->size;
		OP_TRY(possible ? lose_position(follower) : contradict(follower));
	}
	go_to(follower, element->address, element->thumb);
	return NULL;
}

/* With --per-thread, the count toward the next sample follows its thread from CPU to CPU. */
static void swap_period(struct op_follower *follower)
{
	const struct op_aux_chunk *chunk = follower->shared->chunk;
	if (!chunk->of_one_thread)
		return;
	const uint64_t carried = *chunk->carried;
	*chunk->carried = follower->path.unsampled;
	follower->path.unsampled = carried;
}

static struct op_error *take_context(struct op_follower *follower, struct op_element context)
{
	const struct op_element *old = &follower->context;
	if (!context.has_thread) {
		context.has_thread = old->has_thread;
		context.thread = old->thread;
	}
	if (old->kind == context.kind && old->level == context.level &&
	    old->aarch64 == context.aarch64 && old->has_thread == context.has_thread &&
	    old->thread == context.thread)
		return NULL;

	/* The address may have come first, or stay the same, as when the kernel switches threads.
	 */
	const enum op_trace_position position = follower->position;
	OP_TRY(leave(follower));
	if (position == OP_POSITION_KNOWN)
		follower->position = position;
	if (old->kind != OP_ELEMENT_CONTEXT)
		swap_period(follower);
	if (old->thread != context.thread)
		follower->path.pushed = 0;
	follower->context = context;
	return NULL;
}

static struct op_error *take_gap(struct op_follower *follower, bool loses_context)
{
	follower->return_count = 0;
	OP_TRY(leave(follower));
	OP_TRY(op_path_stop(&follower->path));
	if (loses_context && follower->context.kind == OP_ELEMENT_CONTEXT) {
		swap_period(follower);
		follower->context = (struct op_element){ 0 };
	}
	return NULL;
}

struct op_error *op_follower_take(void *argument, const struct op_element *element)
{
	struct op_follower *follower = argument;
	switch (element->kind) {
	case OP_ELEMENT_ATOMS:
		for (uint32_t i = 0; i < element->count; i++)
			OP_TRY(take_atom(follower, element->atoms >> i & 1));
		return NULL;
	case OP_ELEMENT_ADDRESS:
		return take_address(follower, element);
	case OP_ELEMENT_SOURCE:
		return take_source(follower, element->address);
	case OP_ELEMENT_EXCEPTION:
		return take_exception(follower, element->address);
	case OP_ELEMENT_CONTEXT:
		return take_context(follower, *element);
	case OP_ELEMENT_SYNC:
		follower->return_count = 0;
		return NULL;
	case OP_ELEMENT_FILLER:
		return NULL;
	default:
		return take_gap(follower, element->kind == OP_ELEMENT_LOST);
	}
}
