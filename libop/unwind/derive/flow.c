#include "libop/unwind/derive/flow.h"

enum {
	MOST_STEPS = 200000,
	MOST_CASES = 1024,
	MOST_NOPS = 16,
	MOST_FUNCTION_BYTES = 1 << 16 /* what lies further off is a separate, cold part */
};

enum verdict {
	GOES_ON,
	ENDS, /* with nothing against it */
	MISPLACED,
	UNBALANCED,
};

/* All that is reached from one instruction without passing a call. */
struct trial {
	struct op_flow_map *map;
	const struct op_frame_layout *layout;
	struct op_flow_findings found;
	uint32_t start;
	bool follows_aligned_call;
};

/* Instructions that follow each other. */
struct run {
	struct op_effect_reader reader;
	struct op_cursor rest;
	struct op_flow_edge here;
	uint32_t claimed_end;

	/* Conditional instructions have changed the frame, as before a conditional return. This is
	 * their condition, or 0; the state if it holds; and a state to give instructions meanwhile.
	 */
	uint8_t condition;
	uint16_t if_true, unsure;
};

void op_flow_map_release(struct op_flow_map *map)
{
	while (map->chunk_count)
		free(map->chunks[--map->chunk_count].slots);
	op_vec_release(&map->states);
	op_vec_release(&map->claimed);
	op_vec_release(&map->branches);
	op_vec_release(&map->after_calls);
	map->current_bytes = map->steps = 0;
	map->is_exhausted = false;
}

/* Running out of memory only leaves code without rules. */
static bool succeeded(struct op_flow_map *map, struct op_error *error)
{
	if (!error)
		return true;
	op_error_free(error);
	map->is_exhausted = true;
	return false;
}

static uint16_t *chunk_numbered(struct op_flow_map *map, uint32_t number)
{
	for (unsigned i = 0; i < map->chunk_count; i++)
		if (map->chunks[i].number == number)
			return map->chunks[i].slots;
	uint16_t *slots = map->chunk_count < OP_FLOW_MOST_CHUNKS
				  ? calloc(OP_FLOW_CHUNK_BYTES >> map->slot_shift, sizeof *slots)
				  : NULL;
	map->is_exhausted |= !slots;
	if (slots) {
		map->chunks[map->chunk_count].number = number;
		map->chunks[map->chunk_count++].slots = slots;
	}
	return slots;
}

bool op_flow_turn_to(struct op_flow_map *map, uint32_t at)
{
	map->slot_shift = (unsigned)__builtin_ctz(map->arch->instruction_alignment);
	uint16_t *slots =
		at < map->code.left ? chunk_numbered(map, at / OP_FLOW_CHUNK_BYTES) : NULL;
	if (!slots)
		return false;
	map->current = slots;
	map->current_start = at - at % OP_FLOW_CHUNK_BYTES;
	map->current_bytes =
		(uint32_t)OP_MIN(OP_FLOW_CHUNK_BYTES, map->code.left - map->current_start);
	return true;
}

static void free_slots(struct op_flow_map *map, struct op_flow_span span)
{
	for (uint32_t at = span.start; at < span.end; at += map->arch->instruction_alignment)
		*op_flow_slot(map, at) = OP_SLOT_FREE;
}

/* Slots are noted as they are claimed, so that they can be freed again. Without memory for that
 * they are freed now. */
static void note_claimed(struct op_flow_map *map, uint32_t start, uint32_t end)
{
	if (start < end &&
	    !succeeded(map, op_vec_push(&map->claimed, (struct op_flow_span){ start, end })))
		free_slots(map, (struct op_flow_span){ start, end });
}

static void unclaim(struct op_flow_map *map, size_t claimed_count, size_t state_count)
{
	while (map->claimed.count > claimed_count)
		free_slots(map, map->claimed.items[--map->claimed.count]);
	map->states.count = state_count;
}

void op_flow_undo(struct op_flow_map *map)
{
	unclaim(map, 0, map->first_new_state);
}

/* Gives its index; 0 if the map is exhausted. */
static uint16_t add_state(struct op_flow_map *map, const struct op_frame_state *state)
{
	map->is_exhausted |= map->states.count == OP_FLOW_MOST_STATES;
	return !map->is_exhausted && succeeded(map, op_vec_push(&map->states, *state))
		       ? (uint16_t)(map->states.count - 1)
		       : 0;
}

/* UINT32_MAX, which has no slot, if it is outside the code. */
static uint32_t place_of(const struct op_flow_map *map, uint64_t vaddr)
{
	return vaddr - map->vaddr < map->code.left ? (uint32_t)(vaddr - map->vaddr) : UINT32_MAX;
}

/* As far as it is free. */
static void claim_data(struct op_flow_map *map, uint32_t start, unsigned bytes)
{
	uint32_t at = start;
	for (uint16_t *slot; at - start < bytes && (slot = op_flow_slot(map, at)) && !*slot;
	     at += map->arch->instruction_alignment)
		*slot = OP_SLOT_DATA;
	note_claimed(map, start, at);
}

static enum verdict meet(struct trial *trial, uint16_t state, uint16_t slot)
{
	const struct op_flow_map *map = trial->map;
	if (slot % 2)
		return MISPLACED;
	const struct op_frame_state *mine = &map->states.items[state];
	const struct op_frame_state *known = &map->states.items[slot / 2];
	if (!op_states_agree(mine, known, trial->layout))
		return MISPLACED;
	trial->found.confirmed |=
		slot / 2 < map->first_new_state &&
		(mine->function == known->function || op_state_is_empty(mine, trial->layout));
	return ENDS;
}

/* An empty frame may also be one that was wrongly assumed, after the arguments of a call have been
 * popped. */
static bool has_left_frame(const struct trial *trial, const struct op_frame_state *state)
{
	return state->was_popped && !trial->found.first_call_is_unaligned;
}

static void leave(struct trial *trial, const struct op_frame_state *state)
{
	trial->found.confirmed = true;
	trial->found.balanced |= state->was_popped;
}

/* A tail call is not followed: the function that it leads to gets its own turn. */
static enum verdict jump(struct trial *trial, struct op_flow_edge from, uint64_t target)
{
	struct op_flow_map *map = trial->map;
	const struct op_frame_state *state = &map->states.items[from.state];
	const struct op_flow_edge edge = { place_of(map, target), from.state, from.thumb };
	const bool empty = op_state_is_empty(state, trial->layout);
	if (edge.at == UINT32_MAX)
		return MISPLACED;
	const bool far = edge.at - from.at + 256 > 512;
	const bool to_stub = (empty || far) && map->is_stub(map->argument, target);
	if (empty &&
	    (to_stub || (far && has_left_frame(trial, state)) ||
	     trial->layout->effects->starts_function(&map->code, edge.at) == OP_START_PROLOGUE)) {
		leave(trial, state);
		return GOES_ON;
	}
	if (to_stub)
		return MISPLACED;
	succeeded(map, op_vec_push(&map->branches, edge));
	return GOES_ON;
}

/* A table among the code ends where its first case begins, if not before. */
static enum verdict jump_by_table(struct trial *trial, struct op_flow_edge from,
				  const struct op_effect_reader *reader)
{
	struct op_flow_map *map = trial->map;
	const struct op_stack_effect *effect = &reader->effect;
	const uint32_t start = place_of(map, effect->data_vaddr);
	const uint32_t cases = reader->cases ? OP_MIN(reader->cases, MOST_CASES) : MOST_CASES;
	struct op_cursor table = map->code;
	op_cursor_take(&table, start);
	uint32_t at = start;
	for (uint32_t end = start + cases * effect->entry_bytes; at < end;
	     at += effect->entry_bytes) {
		const int64_t entry = effect->entry_bytes == 1   ? op_cursor_u8(&table)
				      : effect->entry_bytes == 2 ? op_cursor_u16(&table)
								 : (int32_t)op_cursor_u32(&table);
		const uint64_t target = op_arch_code_address(
			map->arch, effect->origin_vaddr + (uint64_t)(entry * effect->entry_scale));
		const uint32_t place = place_of(map, target);
		const uint16_t *slot = op_flow_slot(map, at);
		if (!slot || *slot || place == UINT32_MAX || (place >= start && place <= at))
			break;
		if (place > at)
			end = OP_MIN(end, place);
		if (jump(trial, from, target) != GOES_ON)
			return MISPLACED;
	}
	claim_data(map, start, at - start);
	return GOES_ON;
}

static bool is_aligned_for_call(const struct op_frame_layout *layout,
				const struct op_frame_state *state)
{
	const int32_t alignment = layout->effects->call_alignment;
	return alignment && !(state->sp & (alignment - 1));
}

static enum verdict jump_by_pointer(struct trial *trial, struct op_flow_edge from,
				    const struct op_effect_reader *reader)
{
	const struct op_frame_state *state = &trial->map->states.items[from.state];
	if (op_state_is_empty(state, trial->layout)) {
		if (has_left_frame(trial, state))
			leave(trial, state);
	} else {
		trial->found.has_prologue |= is_aligned_for_call(trial->layout, state);
		trial->found.function.jumps = true;
		trial->found.function.body = from.state;
	}
	return reader->effect.entry_bytes ? jump_by_table(trial, from, reader) : GOES_ON;
}

/* The call gets the state that holds when it comes back, since its rule is used then. */
static enum verdict call(struct trial *trial, struct run *run)
{
	struct op_flow_map *map = trial->map;
	struct op_frame_state state = map->states.items[run->here.state];
	const bool aligned = is_aligned_for_call(trial->layout, &state);
	if (!state.saved_at[OP_SAVED_RETURN] || (trial->follows_aligned_call && !aligned))
		return MISPLACED;
	const bool pop_is_due = state.phase == OP_PHASE_TO_POP;
	op_state_pass_call(&state, trial->layout);
	run->here.state = add_state(map, &state);
	if (!trial->found.calls)
		trial->found.first_call_is_unaligned =
			trial->layout->effects->call_alignment && !aligned;
	trial->found.calls = true;
	trial->found.has_prologue |= aligned && state.sp != OP_STATE_UNKNOWN;
	if (!trial->found.function.body)
		trial->found.function.body = run->here.state;

	struct op_flow_edge next = run->here;
	next.at += run->reader.instruction.size;
	/* Until the arguments of an earlier call are popped, it stays on trial. */
	succeeded(map, pop_is_due ? op_vec_push(&map->branches, next)
				  : op_vec_push(&map->after_calls, next));
	return GOES_ON;
}

/* Replaces *state with the index of the one after the instruction. */
static enum verdict apply(struct trial *trial, const struct op_effect_reader *reader,
			  uint16_t *state)
{
	struct op_frame_state next = trial->map->states.items[*state];
	switch (op_state_apply(&next, trial->layout, reader)) {
	case OP_CHANGE_MISPLACED:
		return MISPLACED;
	case OP_CHANGE_UNBALANCED:
		return UNBALANCED;
	case OP_CHANGE_RETURNS:
		leave(trial, &next);
		return GOES_ON;
	case OP_CHANGE_SAVES_RETURN:
		trial->found.has_prologue = true;
		break;
	case OP_CHANGE_MOVES_SP:
		trial->found.function.sp_varies = true;
		break;
	case OP_CHANGE_PLAIN:
		break;
	}
	if (memcmp(&next, &trial->map->states.items[*state], sizeof next) != 0)
		*state = add_state(trial->map, &next);
	return GOES_ON;
}

static enum verdict compute(struct trial *trial, struct run *run)
{
	const struct op_stack_effect *effect = &run->reader.effect;
	uint16_t next = run->condition ? run->if_true : run->here.state;
	if (!op_state_is_touched(&trial->map->states.items[next], trial->layout, effect))
		return GOES_ON;
	if (run->condition && effect->condition != run->condition)
		return ENDS;
	const enum verdict verdict = apply(trial, &run->reader, &next);
	struct op_frame_state before = trial->map->states.items[run->here.state];
	if (!run->condition &&
	    (!effect->condition || before.sp == trial->map->states.items[next].sp)) {
		run->here.state = next;
		return verdict;
	}
	before.is_unsure = true;
	run->condition = effect->condition;
	run->if_true = next;
	run->unsure = add_state(trial->map, &before);
	return verdict;
}

static enum verdict branch(struct trial *trial, struct run *run)
{
	const struct op_instruction *instruction = &run->reader.instruction;
	struct op_flow_edge from = run->here;
	if (run->condition && run->reader.effect.condition != run->condition)
		return ENDS;
	if (run->condition)
		from.state = run->if_true;
	run->condition = 0;
	const enum verdict verdict =
		instruction->flow == OP_FLOW_RETURN ? apply(trial, &run->reader, &from.state)
		: instruction->direct               ? jump(trial, from, instruction->target)
						    : jump_by_pointer(trial, from, &run->reader);
	return verdict == GOES_ON && !instruction->conditional ? ENDS : verdict;
}

static bool read_instruction(struct trial *trial, struct run *run)
{
	struct op_instruction *instruction = &run->reader.instruction;
	*instruction = (struct op_instruction){ .vaddr = trial->map->vaddr + run->here.at,
						.thumb = run->here.thumb,
						.guarded = instruction->guarded };
	op_effect_clear(&run->reader.effect);
	trial->layout->effects->read(&run->rest, &run->reader);
	trial->map->is_exhausted |= ++trial->map->steps > MOST_STEPS;
	return !run->rest.failed && instruction->flow != OP_FLOW_DATA;
}

static bool claim_instruction(struct op_flow_map *map, struct run *run, uint16_t *slot)
{
	const unsigned value = 2U * (run->condition ? run->unsure : run->here.state);
	const unsigned alignment = 1U << map->slot_shift;
	const uint32_t end = run->here.at + run->reader.instruction.size;
	*slot = (uint16_t)value;
	for (run->claimed_end += alignment; run->claimed_end < end; run->claimed_end += alignment) {
		slot = op_flow_slot(map, run->claimed_end);
		if (!slot || *slot)
			return false;
		*slot = (uint16_t)(value + 1);
	}
	return true;
}

static enum verdict step(struct trial *trial, struct run *run)
{
	struct op_flow_map *map = trial->map;
	const struct op_effect_reader *reader = &run->reader;
	uint16_t *slot = op_flow_slot(map, run->here.at);
	if (slot && *slot)
		return run->condition ? ENDS : meet(trial, run->here.state, *slot);
	if (!slot || !read_instruction(trial, run))
		return MISPLACED;
	const uint8_t flow = reader->instruction.flow;
	if (flow == OP_FLOW_JUMP && map->states.items[run->here.state].phase == OP_PHASE_TO_POP)
		return MISPLACED;
	if ((flow == OP_FLOW_CALL && call(trial, run) != GOES_ON) || map->is_exhausted ||
	    !claim_instruction(map, run, slot))
		return MISPLACED;
	if (reader->effect.literal_bytes)
		claim_data(map, place_of(map, reader->effect.data_vaddr),
			   reader->effect.literal_bytes);

	const enum verdict verdict = flow == OP_FLOW_CALL || flow == OP_FLOW_TRAP ? ENDS
				     : op_instruction_branches(&reader->instruction)
					     ? branch(trial, run)
					     : compute(trial, run);
	if (verdict != MISPLACED)
		run->here.at += reader->instruction.size;
	return verdict;
}

/* Nothing is followed past the first contradiction. */
static enum verdict follow_branches(struct trial *trial, struct op_flow_edge edge)
{
	struct op_flow_map *map = trial->map;
	struct op_flow_findings *found = &trial->found;
	map->branches.count = 0;
	for (;; edge = map->branches.items[--map->branches.count]) {
		struct run run = { .rest = map->code, .here = edge, .claimed_end = edge.at };
		op_cursor_take(&run.rest, edge.at);
		enum verdict verdict = GOES_ON;
		while (verdict == GOES_ON)
			verdict = step(trial, &run);
		note_claimed(map, edge.at, run.claimed_end);
		if (!found->first_run_end)
			found->first_run_end = run.here.at;
		if (run.here.at > edge.at && run.here.at - trial->start < MOST_FUNCTION_BYTES)
			found->function.end = OP_MAX(found->function.end, run.here.at);
		if (verdict != ENDS || !map->branches.count)
			return verdict;
	}
}

/* `after_calls` is kept in falling order. By taking the lowest, the loads of a literal pool are
 * seen before a call that never returns can seem to run into it. */
static void sort_after_calls(struct op_flow_map *map, size_t sorted)
{
	struct op_flow_edge *edges = map->after_calls.items;
	for (size_t i = sorted; i < map->after_calls.count; i++)
		for (size_t at = i; at && edges[at - 1].at < edges[at].at; at--)
			OP_SWAP(edges[at - 1], edges[at]);
}

/* Whether another function seems to start there, after any padding. In 32-bit Arm code a second
 * prologue shows that soon enough. After an aligned call, a call that is not aligned mostly does,
 * so it takes more to go by looks alone. */
static bool leads_to_function(const struct trial *trial, struct op_flow_edge edge)
{
	const struct op_flow_map *map = trial->map;
	const struct op_effect_decoder *decoder = trial->layout->effects;
	struct op_cursor rest = map->code;
	op_cursor_take(&rest, edge.at);
	for (unsigned nops = 0; !map->arch->has_thumb && nops < MOST_NOPS && !rest.failed; nops++) {
		const bool likely =
			decoder->starts_function(&map->code, map->code.left - rest.left);
		struct op_effect_reader reader = { 0 };
		decoder->read(&rest, &reader);
		if (reader.instruction.flow == OP_FLOW_NOP)
			continue;
		const struct op_stack_effect *effect = &reader.effect;
		const bool pushes = effect->has_sum && effect->addend < 0 &&
				    effect->to == op_number_of(trial->layout, OP_USER_SP);
		return likely && (!trial->follows_aligned_call || (nops && pushes));
	}
	return false;
}

static void follow_after_call(struct trial *trial)
{
	struct op_flow_map *map = trial->map;
	const struct op_flow_edge edge = map->after_calls.items[--map->after_calls.count];
	const size_t waiting = map->after_calls.count;
	const size_t claimed = map->claimed.count;
	const size_t states = map->states.count;
	const struct op_flow_findings before = trial->found;
	const struct op_frame_state *state = &map->states.items[edge.state];
	trial->follows_aligned_call = is_aligned_for_call(trial->layout, state);

	const enum verdict verdict =
		leads_to_function(trial, edge) ? MISPLACED : follow_branches(trial, edge);
	if (verdict == ENDS) {
		sort_after_calls(map, waiting);
		return;
	}
	unclaim(map, claimed, states);
	map->after_calls.count = waiting;
	trial->found = before;
	trial->found.unbalanced |= verdict == UNBALANCED;

	/* Where calls push there are no literal pools, which alone could excuse popping too much.
	 */
	trial->found.contradicted = trial->found.first_call_is_unaligned ||
				    (trial->found.unbalanced && trial->layout->pushed_bytes);
}

struct op_flow_findings op_flow_follow(struct op_flow_map *map, uint32_t at, bool thumb,
				       struct op_frame_state state)
{
	struct trial trial = { map, &map->arch->frames, .start = at };
	if (!map->states.count)
		add_state(map, &state);
	map->first_new_state = map->states.count;
	map->claimed.count = map->after_calls.count = 0;
	const struct op_flow_edge edge = { at, add_state(map, &state), thumb };
	trial.found.contradicted = !edge.state || follow_branches(&trial, edge) != ENDS;
	if (!trial.found.contradicted)
		sort_after_calls(map, 0);
	while (!trial.found.contradicted && map->after_calls.count && !map->is_exhausted)
		follow_after_call(&trial);
	trial.found.contradicted |= map->is_exhausted;
	return trial.found;
}
