/* For packets.c: turns one trace unit's packets, as OpenCSD has parsed them, into elements, and
 * keeps track of whether the stream is synchronised. Some units trace instructions before it is
 * known that they will complete, and later commit or cancel them; their elements are held back
 * until then. */
#pragma once

#include <opencsd/c_api/opencsd_c_api.h>

#include "pp/import/trace/packets/packets.h"

enum op_unit_state {
	OP_DECODER_UNSYNCED, /* until an A-sync packet shows where packets start */
	OP_DECODER_ALIGNED,  /* until a trace info packet */
	OP_DECODER_SYNCED,
	OP_DECODER_EXCEPTION,           /* the next packet is its address, */
	OP_DECODER_EXCEPTION_AT_TARGET, /* which is also where the last branch led */
};

struct op_unit_decoder {
	const struct op_trace_unit *unit;
	const struct op_packets_config *config;
	void *argument; /* of its `take` */
	enum op_unit_state state;

	OP_VEC(struct op_element) held; /* one atom each; the first is a P0 element */
	uint32_t depth; /* P0 elements among those; any beyond TRCIDR8 are committed */
};

OP_MUST_CHECK struct op_error *op_unit_decoder_take(struct op_unit_decoder *decoder,
						    const ocsd_etmv4_i_pkt *packet);

/* The bytes that come next do not follow on. */
OP_MUST_CHECK struct op_error *op_unit_decoder_cut(struct op_unit_decoder *decoder);
