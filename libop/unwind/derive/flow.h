/* Follows code along its branches from one instruction with an assumed state, gives each
 * instruction that it reaches a state, and reports what speaks for and against the assumption.
 *
 * Nothing says whether a call comes back. So the code after a call is followed last, and on trial:
 * if it leads to a contradiction, the call is taken never to return, and that part is undone.
 * Places are offsets in the code. */
#pragma once

#include "libop/arch/arch.h"
#include "libop/base/vec.h"
#include "libop/unwind/derive/state.h"

#define OP_FLOW_CHUNK_BYTES 4096
#define OP_FLOW_MOST_CHUNKS 48
#define OP_FLOW_MOST_STATES 16384

/* A slot describes the code at one multiple of the instruction alignment. Other values are twice
 * the index of a state, plus one after an instruction's first slot. */
enum {
	OP_SLOT_FREE,
	OP_SLOT_DATA
};

struct op_flow_edge {
	uint32_t at;
	uint16_t state;
	bool thumb;
};

struct op_flow_span {
	uint32_t start, end;
};

struct op_flow_function {
	uint32_t end;  /* of the furthest instruction that is known to be its own */
	uint16_t body; /* the state at a jump through a pointer, or else at a call; or 0 */
	bool jumps;    /* through a pointer, and not as a tail call */
	bool thumb;
	bool sp_varies;
};

struct op_flow_findings {
	bool contradicted; /* the assumption is wrong */
	bool confirmed;    /* by a return, a tail call, or meeting known code in its state */
	bool balanced;     /* and one of those came after the frame was taken down */
	bool unbalanced;   /* somewhere after a call */
	bool has_prologue; /* it saves the link register, or aligns the stack for a call */
	bool calls;
	bool first_call_is_unaligned;     /* then any contradiction counts against the assumption */
	uint32_t first_run_end;           /* where the instructions from the first one on stopped */
	struct op_flow_function function; /* what this code adds to the knowledge of it */
};

/* Fill in the first group; the rest starts as zeroes. */
struct op_flow_map {
	const struct op_arch *arch;
	struct op_cursor code; /* less than 4 GiB, from an aligned address */
	uint64_t vaddr;
	bool (*is_stub)(const void *argument, uint64_t vaddr); /* in a PLT */
	const void *argument;

	struct {
		uint32_t number;
		uint16_t *slots;
	} chunks[OP_FLOW_MOST_CHUNKS];
	unsigned chunk_count, slot_shift;
	uint16_t *current; /* the slots of the chunk that was used last */
	uint32_t current_start, current_bytes;
	OP_VEC(struct op_frame_state) states;              /* the first is not used */
	OP_VEC(struct op_flow_span) claimed;               /* by the latest op_flow_follow() */
	OP_VEC(struct op_flow_edge) branches, after_calls; /* still to follow */
	size_t first_new_state;
	uint32_t steps;    /* instructions read so far */
	bool is_exhausted; /* of memory or of steps, so that nothing more is followed */
};

/* Forgets all that was found. The map can be used again. */
void op_flow_map_release(struct op_flow_map *map);

/* Makes the chunk that holds a place the current one. False if the map is exhausted. */
bool op_flow_turn_to(struct op_flow_map *map, uint32_t at);

/* NULL outside the code, or if the map is exhausted. The slots of one chunk are an array. */
static inline uint16_t *op_flow_slot(struct op_flow_map *map, uint32_t at)
{
	if (at - map->current_start >= map->current_bytes && !op_flow_turn_to(map, at))
		return NULL;
	return &map->current[(at - map->current_start) >> map->slot_shift];
}

/* The caller judges the findings, and undoes what it does not believe before following more. */
struct op_flow_findings op_flow_follow(struct op_flow_map *map, uint32_t at, bool thumb,
				       struct op_frame_state state);
void op_flow_undo(struct op_flow_map *map);
