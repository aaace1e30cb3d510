#include "libop/unwind/derive/derive.h"

#include "libop/arch/encoding.h"

enum {
	MOST_LOOK_BACK_BYTES = 1 << 16,
	MOST_FALSE_STARTS = 64,
	LEAD_BYTES = 512, /* to fall into step, where no start is found */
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

/* How much must speak for a function's start. */
enum proof {
	ANY_WITNESS,
	ONLY_CONFIRMED
};

static bool try_entry_as(struct op_deriver *deriver, uint32_t at, bool thumb, enum proof proof,
			 uint32_t *run_end)
{
	struct op_flow_map *map = &deriver->map;
	const struct op_flow_function *before = latest_function(deriver);
	struct op_frame_state state = op_state_at_entry(&map->arch->frames);
	state.function = (uint16_t)deriver->functions.count;
	struct op_flow_findings found = op_flow_follow(map, at, thumb, state);
	found.function.thumb = thumb;
	*run_end = found.first_run_end;

	/* With no witness it may only jump on through a pointer, as a case of a switch would too.
	 */
	const bool never_returns =
		found.has_prologue && (!found.unbalanced || map->arch->frames.pushed_bytes);
	const bool only_jumps = !found.calls && !found.function.jumps && deriver->is_contiguous &&
				before && !before->jumps;
	if (!found.contradicted &&
	    (found.confirmed || (proof == ANY_WITNESS && (never_returns || only_jumps)))) {
		struct op_error *error = op_vec_push(&deriver->functions, found.function);
		if (!error)
			return true;
		op_error_free(error);
	}
	op_flow_undo(map);
	return false;
}

/* Tries the code as the start of a function. Thumb can look like Arm, but hardly the reverse. */
static bool try_entry(struct op_deriver *deriver, uint32_t at, bool thumb, enum proof proof,
		      uint32_t *run_end)
{
	uint32_t unused;
	return try_entry_as(deriver, at, thumb, proof, run_end) ||
	       (!thumb && deriver->map.arch->has_thumb &&
		try_entry_as(deriver, at, true, ONLY_CONFIRMED, &unused));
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
	const struct op_flow_findings found = op_flow_follow(map, at, function->thumb, state);

	const bool fits = at < function->end && function->jumps;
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

/* Gives where the sweep goes on. */
static uint32_t explain(struct op_deriver *deriver, uint32_t at)
{
	const bool thumb = seems_thumb(deriver, at);
	const unsigned padding = padding_at(deriver, at, thumb);
	if (padding)
		return at + padding;
	uint32_t run_end;
	if ((start_at(deriver, at) != OP_START_PROLOGUE && try_body(deriver, at, thumb)) ||
	    try_entry(deriver, at, thumb, ANY_WITNESS, &run_end))
		return at;

	deriver->is_contiguous = false;
	do
		at += deriver->map.arch->instruction_alignment;
	while (at < run_end && !start_at(deriver, at));
	return at;
}

static void sweep_past(struct op_deriver *deriver, uint32_t wanted)
{
	struct op_flow_map *map = &deriver->map;
	uint32_t at = deriver->swept_end;
	for (const uint16_t *slot; at <= wanted && (slot = op_flow_slot(map, at));) {
		if (*slot == OP_SLOT_FREE && !map->is_exhausted) {
			const uint32_t next = explain(deriver, at);
			if (next > at) {
				at = next;
				continue;
			}
		}
		if (*slot > OP_SLOT_DATA) {
			deriver->latest = map->states.items[*slot / 2].function + 1;
			deriver->is_contiguous = true;
		}
		at += map->arch->instruction_alignment;
	}
	deriver->swept_end = at;
}

/* The nearest sure function start at or before a place. What looks like one may be part of another
 * instruction. */
static uint32_t find_start(struct op_deriver *deriver, uint32_t wanted)
{
	const unsigned alignment = deriver->map.arch->instruction_alignment;
	const uint32_t lowest = wanted - OP_MIN(wanted, MOST_LOOK_BACK_BYTES);
	unsigned tries = 0;
	for (uint32_t at = wanted, run_end; at > lowest && tries < MOST_FALSE_STARTS;
	     at -= alignment)
		if (start_at(deriver, at) &&
		    (tries++,
		     try_entry(deriver, at, seems_thumb(deriver, at), ONLY_CONFIRMED, &run_end)))
			return at;
	return lowest ? wanted - LEAD_BYTES : 0;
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
		deriver->swept_start = at;
		deriver->swept_end = starts_gap ? at : find_start(deriver, at);
	} else if (starts_gap) {
		deriver->latest = 0;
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
