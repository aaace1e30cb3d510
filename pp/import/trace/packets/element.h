/* What a packet of trace says, whichever of its many encodings was used. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "libop/base/error.h"

enum op_element_kind {
	OP_ELEMENT_LOST,     /* an overflow, damage, or the end of a chunk: nothing is known */
	OP_ELEMENT_SYNC,     /* the unit has emptied its return stack */
	OP_ELEMENT_TRACE_ON, /* after instructions that were not traced */
	OP_ELEMENT_CONTEXT,
	OP_ELEMENT_ADDRESS, /* of the next instruction */

	/* From here on they stand for execution (Arm's P0 elements), and may be speculative. */
	OP_ELEMENT_ATOMS,     /* the outcomes of the next branches */
	OP_ELEMENT_SOURCE,    /* the branch at `address` was taken, and none before it */
	OP_ELEMENT_EXCEPTION, /* came before the instruction at `address` */
	OP_ELEMENT_NO_PATH,   /* something ran, but it does not say what */
	OP_ELEMENT_FILLER,    /* only takes up a place among the speculative ones */
};

struct op_element {
	enum op_element_kind kind;
	bool thumb;
	uint64_t address;
	uint32_t atoms; /* set for taken; bit 0 is the oldest */
	uint32_t count; /* of atoms; 1 for the other P0 elements, and 0 for the rest */

	/* Of a context. */
	uint8_t level; /* of exception: 0 is user code */
	bool aarch64;
	bool has_thread;
	uint32_t thread;
};

typedef struct op_error *op_element_fn(void *argument, const struct op_element *element);
