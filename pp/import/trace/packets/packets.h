/* Parses bytes of trace into elements, and passes on those that the unit has committed. OpenCSD
 * takes the frames apart and parses the packets; its types stay in packets.c, unit_decoder.c and
 * block_decoder.c. */
#pragma once

#include <stdio.h>

#include "pp/import/file/aux_areas.h"
#include "pp/import/trace/packets/units.h"

/* What a packet of trace says, whichever of its many encodings was used. */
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

struct op_packets_faults {
	uint64_t overflows; /* of a unit's own buffer */
	uint64_t damaged;   /* places that could not be parsed */
};

struct op_packets_config {
	const struct op_trace_units *units; /* borrowed; their number stays the same */
	op_element_fn *take;
	void *arguments; /* an array with one for each unit */
	size_t argument_bytes;
	FILE *listing;                    /* if not NULL, gets a line for each packet */
	struct op_packets_faults *faults; /* which are counted there */
};

struct op_packets;

/* False in a build without OpenCSD, where the rest only fails. */
extern const bool op_packets_can_decode;

OP_MUST_CHECK struct op_error *op_packets_new(const struct op_packets_config *config,
					      struct op_packets **out);
void op_packets_free(struct op_packets *packets);

/* As the reader of struct op_areas. At a gap, each unit that has written gets OP_ELEMENT_LOST. */
OP_MUST_CHECK struct op_error *op_packets_read(struct op_packets *packets,
					       const struct op_aux_chunk *chunk,
					       const uint8_t *bytes, size_t size);
