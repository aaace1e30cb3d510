/* Inside packets.c: the meaning of one unit's packets. */
#pragma once

#include <opencsd/c_api/opencsd_c_api.h>

#include "pp/import/trace/packets.h"
#include "pp/import/trace/speculation.h"

enum op_unit_channel_state {
	OP_CHANNEL_ADRIFT,  /* until an A-sync packet shows where packets start */
	OP_CHANNEL_ALIGNED, /* until a trace info packet */
	OP_CHANNEL_SYNCED,
	OP_CHANNEL_EXCEPTION,           /* the next packet is its address, */
	OP_CHANNEL_EXCEPTION_AT_TARGET, /* which is also where the last branch led */
};

struct op_unit_channel {
	const struct op_trace_unit *unit;
	struct op_packets_faults *faults;
	struct op_speculation speculation;
	enum op_unit_channel_state state;
};

OP_MUST_CHECK struct op_error *op_unit_channel_take(struct op_unit_channel *channel,
						    const ocsd_etmv4_i_pkt *packet);

/* The bytes that come next do not follow on. */
OP_MUST_CHECK struct op_error *op_unit_channel_cut(struct op_unit_channel *channel);
