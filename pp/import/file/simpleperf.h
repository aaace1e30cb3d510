/* Handles the ways in which Android's simpleperf writes perf.data differently from perf: its
 * meta info, its event names, its mappings and its call chains. simpleperf_symbols.h reads its
 * symbols. */
#pragma once

#include "libop/base/buffer.h"
#include "libop/model/session.h"
#include "libop/perf/decode.h"
#include "pp/import/file/simpleperf_symbols.h"

/* Names more events' ids: a count, then pairs of an event's position and an id. */
#define OP_SIMPLEPERF_RECORD_EVENT_ID 32774
#define OP_SIMPLEPERF_RECORD_TRACING_DATA 32777

/* All zeroes is a recording by perf. */
struct op_simpleperf {
	bool is_recorder;
	bool traces_off_cpu;
	uint8_t return_shift;          /* bytes that it takes off each return address */
	uint64_t dropped_samples;      /* by simpleperf itself, of which no record tells */
	struct op_strings event_types; /* each is "NAME,TYPE,CONFIG" */
	struct op_simpleperf_symbols symbols;
	uint32_t described_pid; /* the last whose program was found in its list of mappings */
};

/* Reads the feature of keys and values, and sets the recording's `recorder`. */
OP_MUST_CHECK struct op_error *op_simpleperf_read_meta_info(struct op_simpleperf *simpleperf,
							    struct op_cursor *in,
							    struct op_recording *recording);

/* Appends simpleperf's name for the event. False if it gives none. */
bool op_simpleperf_event_name(const struct op_simpleperf *simpleperf,
			      const struct op_perf_attr *attr, struct op_buffer *name);

/* Makes a mapping, of code or of data, fit for the engine. */
void op_simpleperf_adapt_mapping(struct op_simpleperf *simpleperf, struct op_perf_decoded *decoded);

/* simpleperf has moved each return address back into its call, which the engine would do again. */
void op_simpleperf_restore_chain(const struct op_simpleperf *simpleperf, uint64_t *chain,
				 uint32_t length);
