/* Parses bytes of trace into elements, and passes on those that the unit has committed. OpenCSD
 * takes the frames apart and parses the packets; its types stay in packets.c, unit_decoder.c and
 * block_decoder.c. */
#pragma once

#include <stdio.h>

#include "pp/import/file/aux_areas.h"
#include "pp/import/trace/packets/element.h"
#include "pp/import/trace/packets/units.h"

struct op_packets_config {
	const struct op_trace_units *units; /* borrowed; their number stays the same */
	op_element_fn *take;
	void *arguments; /* an array with one for each unit */
	size_t argument_bytes;
	FILE *listing; /* if not NULL, gets a line for each packet */
};

struct op_packets_faults {
	uint64_t overflows; /* of a unit's own buffer */
	uint64_t damaged;   /* places that could not be parsed */
};

struct op_packets;

/* False in a build without OpenCSD, where the rest only fails. */
extern const bool op_packets_can_decode;

OP_MUST_CHECK struct op_error *op_packets_new(const struct op_packets_config *config,
					      struct op_packets **out);
void op_packets_free(struct op_packets *packets);

/* As struct op_aux_reader. Each unit that was heard from ends with OP_ELEMENT_LOST. */
OP_MUST_CHECK struct op_error *op_packets_read(struct op_packets *packets,
					       const struct op_aux_chunk *chunk,
					       const uint8_t *bytes, size_t size);
OP_MUST_CHECK struct op_error *op_packets_end(struct op_packets *packets);

struct op_packets_faults op_packets_faults(const struct op_packets *packets);
