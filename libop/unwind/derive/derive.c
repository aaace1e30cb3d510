#include "libop/unwind/derive/derive.h"

#include "libop/arch/encoding.h"

enum {
	MOST_LOOK_BACK_BYTES = 1 << 16,
	MOST_LOOK_BACK_STEPS = 60000,
	ENOUGH_LEAVES = 8,
	MOST_SKIPPED_BYTES = 2048,
};

void op_deriver_release(struct op_deriver *deriver)
{
	op_flow_map_release(&deriver->map);
	op_vec_release(&deriver->functions);
	deriver->swept_start = deriver->swept_end = 0;
}

static const struct op_effect_decoder *decoder_of(const struct op_deriver *deriver)
{
	return deriver->map.arch->frames.effects;
}

static enum op_start_likelihood start_at(const struct op_deriver *deriver, uint32_t at)
{
	return decoder_of(deriver)->starts_function(&deriver->map.code, at);
}

static bool seems_thumb(const struct op_deriver *deriver, uint32_t at)
{
	return decoder_of(deriver)->seems_thumb &&
	       decoder_of(deriver)->seems_thumb(&deriver->map.code, at);
}

static struct op_flow_function *latest_function(const struct op_deriver *deriver)
{
	return deriver->latest ? &deriver->functions.items[deriver->latest - 1] : NULL;
}

/* How much speaks for a function's start. */
enum proof {
	NONE,
	PLAUSIBLE, /* it never returns, or only jumps on, and nothing is against it */
	CONFIRMED,
	BALANCED, /* it makes a frame, and takes just that frame down */
};

static enum proof judge_entry(const struct op_deriver *deriver,
			      const struct op_flow_findings *found)
{
	const struct op_flow_function *before = latest_function(deriver);
	if (found->contradicted || (found->unbalanced && !found->balanced))
		return NONE;
	if (found->confirmed)
		return found->balanced ? BALANCED : CONFIRMED;
	if (found->has_prologue)
		return PLAUSIBLE;

	/* A case of a switch may do no more than jump through a pointer either. */
	return !found->calls && !found->function.jumps && deriver->is_contiguous && before &&
			       !before->jumps
		       ? PLAUSIBLE
		       : NONE;
}

/* What is found is kept if the result is at least `needed`. */
static enum proof try_entry_as(struct op_deriver *deriver, uint32_t at, bool thumb,
			       enum proof needed, uint32_t *run_end)
{
	struct op_flow_map *map = &deriver->map;
	struct op_frame_state state = op_state_at_entry(&map->arch->frames);
	state.function = (uint16_t)deriver->functions.count;
	struct op_flow_findings found = op_flow_follow(map, at, thumb, state);
	found.function.thumb = thumb;
	*run_end = found.first_run_end;

	enum proof proof = judge_entry(deriver, &found);
	struct op_error *error =
		proof >= needed ? op_vec_push(&deriver->functions, found.function) : NULL;
	if (error)
		proof = NONE;
	op_error_free(error);
	if (proof < needed)
		op_flow_undo(map);
	return proof;
}

/* Tries the code as the start of a function. Thumb can look like Arm, but hardly the reverse. */
static enum proof try_entry(struct op_deriver *deriver, uint32_t at, bool thumb, enum proof needed,
			    uint32_t *run_end)
{
	const enum proof proof = try_entry_as(deriver, at, thumb, needed, run_end);
	if (proof || thumb || !deriver->map.arch->has_thumb)
		return proof;
	uint32_t unused;
	const enum proof second =
		try_entry_as(deriver, at, true, OP_MAX(needed, CONFIRMED), &unused);
	return second >= CONFIRMED ? second : NONE;
}

/* Tries the code as more of the function before it: a case of a switch, or an exception's landing
 * pad. */
static bool try_body(struct op_deriver *deriver, uint32_t at, bool thumb)
{
	struct op_flow_map *map = &deriver->map;
	struct op_flow_function *function = latest_function(deriver);
	if (!function || !function->body || (thumb != function->thumb && at >= function->end))
		return false;
	struct op_frame_state state = map->states.items[function->body];
	state.was_popped = false;
	state.phase = OP_PHASE_BODY;
	const struct op_flow_findings found = op_flow_follow(map, at, function->thumb, state);

	/* Where calls push, code after one may also have arguments still to pop. */
	const bool fits = at < function->end && function->jumps &&
			  !(found.calls && map->arch->frames.pushed_bytes);
	if (found.contradicted || !(found.confirmed || (fits && !found.unbalanced))) {
		op_flow_undo(map);
		return false;
	}
	function->end = OP_MAX(function->end, found.function.end);
	function->sp_varies |= found.function.sp_varies;
	return true;
}

/* Its size, or 0 if it is something else. */
static unsigned padding_at(const struct op_deriver *deriver, uint32_t at, bool thumb)
{
	struct op_cursor code = deriver->map.code;
	op_cursor_take(&code, at);
	const unsigned alignment = deriver->map.arch->instruction_alignment;
	if (deriver->map.arch->has_thumb && (thumb ? !op_code_half(&code, 0) : at % 4))
		return alignment;
	struct op_effect_reader reader = { .instruction.thumb = thumb };
	decoder_of(deriver)->read(&code, &reader);
	const uint8_t flow = reader.instruction.flow;
	return !code.failed && (flow == OP_FLOW_NOP || flow == OP_FLOW_TRAP)
		       ? reader.instruction.size
		       : 0;
}

static bool is_free(struct op_deriver *deriver, uint32_t at)
{
	const uint16_t *slot = op_flow_slot(&deriver->map, at);
	return slot && *slot == OP_SLOT_FREE;
}

/* Gives where the sweep goes on. */
static uint32_t explain(struct op_deriver *deriver, uint32_t at)
{
	/* Where an instruction can start at any byte, nonsense passes for code too easily. */
	const unsigned alignment = deriver->map.arch->instruction_alignment;
	if (alignment == 1 && !deriver->is_in_step && !start_at(deriver, at))
		return at + 1;
	const bool thumb = seems_thumb(deriver, at);
	const unsigned padding = padding_at(deriver, at, thumb);
	if (padding)
		return at + padding;
	uint32_t run_end;
	const enum op_start_likelihood start = start_at(deriver, at);
	if ((start == OP_START_LIKELY &&
	     try_entry(deriver, at, thumb, BALANCED, &run_end) == BALANCED) ||
	    (start != OP_START_PROLOGUE && try_body(deriver, at, thumb)) ||
	    try_entry(deriver, at, thumb, PLAUSIBLE, &run_end))
		return at;

	deriver->is_contiguous = deriver->is_in_step = false;
	do
		at += alignment;
	while (at < run_end && !start_at(deriver, at) && is_free(deriver, at));
	return at;
}

/* Steps over what is known in the rest of a chunk, which does not start with a free slot. */
static uint32_t pass_known(struct op_deriver *deriver, uint32_t at, const uint16_t *slot)
{
	const struct op_flow_map *map = &deriver->map;
	const unsigned alignment = map->arch->instruction_alignment;
	const uint32_t end = map->current_start + map->current_bytes;
	unsigned last = OP_SLOT_FREE;
	for (; at < end && *slot; at += alignment, slot++)
		last = *slot == OP_SLOT_DATA ? last : *slot;
	if (last) {
		deriver->latest = map->states.items[last / 2].function + 1;
		deriver->is_contiguous = deriver->is_in_step = true;
	}
	return at;
}

static void sweep_past(struct op_deriver *deriver, uint32_t wanted)
{
	struct op_flow_map *map = &deriver->map;
	uint32_t at = deriver->swept_end;
	for (const uint16_t *slot;
	     at <= wanted && !map->is_exhausted && (slot = op_flow_slot(map, at));)
		at = *slot ? pass_known(deriver, at, slot) : explain(deriver, at);
	deriver->swept_end = at;
}

/* The nearest sure function start at or before a place; what looks like one may be part of another
 * instruction. Among functions that make no frame, it is the first of several. */
static uint32_t find_start(struct op_deriver *deriver, uint32_t wanted)
{
	const struct op_flow_map *map = &deriver->map;
	const uint32_t lowest = wanted - OP_MIN(wanted, MOST_LOOK_BACK_BYTES);
	uint32_t found = lowest ? wanted : 0;
	unsigned leaves = 0;
	for (uint32_t at = wanted, run_end;
	     at > lowest && leaves < ENOUGH_LEAVES && map->steps < MOST_LOOK_BACK_STEPS;
	     at -= map->arch->instruction_alignment) {
		const enum proof proof = start_at(deriver, at)
						 ? try_entry(deriver, at, seems_thumb(deriver, at),
							     BALANCED, &run_end)
						 : NONE;
		if (proof == BALANCED)
			return at;
		if (proof == CONFIRMED) {
			found = at;
			leaves++;
		}
	}
	deriver->is_in_step = found != wanted;
	return found;
}

static void sweep_to(struct op_deriver *deriver, uint32_t at, bool starts_gap)
{
	const struct op_flow_map *map = &deriver->map;
	if (at >= deriver->swept_start && at < deriver->swept_end)
		return;
	const bool is_near = deriver->swept_end && at >= deriver->swept_end &&
			     at - deriver->swept_end < MOST_SKIPPED_BYTES;
	const bool is_worn = map->is_exhausted || map->chunk_count > OP_FLOW_MOST_CHUNKS / 2 ||
			     map->states.count > OP_FLOW_MOST_STATES / 2;

	/* Starting afresh reads a function again, which is done at most once for a page. */
	if (!is_near ||
	    (is_worn && at / OP_FLOW_CHUNK_BYTES != deriver->swept_start / OP_FLOW_CHUNK_BYTES)) {
		op_deriver_release(deriver);
		deriver->latest = 0;
		deriver->is_in_step = true;
		deriver->swept_start = at;
		deriver->swept_end = starts_gap ? at : find_start(deriver, at);
	} else if (starts_gap) {
		deriver->latest = 0;
		deriver->is_in_step = true;
		deriver->swept_end = at;
	}
	sweep_past(deriver, at);
	deriver->swept_end = OP_MAX(deriver->swept_end, at + map->arch->instruction_alignment);
}

struct op_rule op_derive_rule(struct op_deriver *deriver, uint64_t vaddr, bool starts_gap,
			      uint64_t *end_vaddr)
{
	struct op_flow_map *map = &deriver->map;
	const unsigned alignment = map->arch->instruction_alignment;
	*end_vaddr = vaddr + alignment;
	if (vaddr - map->vaddr >= map->code.left)
		return (struct op_rule){ .kind = OP_RULE_NONE };
	const uint32_t at = (uint32_t)(vaddr - map->vaddr) & ~(alignment - 1);
	sweep_to(deriver, at, starts_gap);
	const uint16_t *slot = op_flow_slot(map, at);
	if (!slot || *slot <= OP_SLOT_DATA)
		return (struct op_rule){ .kind = OP_RULE_NONE };

	const unsigned index = *slot / 2;
	uint32_t end = at + alignment;
	for (slot++; end % OP_FLOW_CHUNK_BYTES && *slot / 2 == index; slot++)
		end += alignment;
	*end_vaddr = map->vaddr + end;
	const struct op_frame_state *state = &map->states.items[index];
	return op_state_rule(state, &map->arch->frames,
			     deriver->functions.items[state->function].sp_varies);
}

uint64_t op_derive_skip_padding(struct op_deriver *deriver, uint64_t vaddr, uint64_t limit_vaddr)
{
	const struct op_flow_map *map = &deriver->map;
	if (map->arch->has_thumb || vaddr - map->vaddr >= map->code.left)
		return vaddr;
	const uint64_t limit = OP_MIN(limit_vaddr - map->vaddr, map->code.left);
	uint32_t last = (uint32_t)(vaddr - map->vaddr);
	for (uint32_t at = last, size;
	     at < limit && is_free(deriver, at) && (size = padding_at(deriver, at, false));
	     at += size)
		last = at;
	deriver->swept_end = OP_MAX(deriver->swept_end, last);
	return map->vaddr + last;
}
