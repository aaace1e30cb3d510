/* Importing one perf.data recording. */
#pragma once

#include "pp/import/file/input.h"
#include "pp/import/replay/replay.h"
#include "pp/import/trace/auxtrace.h"

struct op_perf_import {
	uint32_t separate; /* enum op_separate */
	op_flush_fn *keep;
	void *argument;
	struct op_trace_options trace;
	bool may_be_empty; /* as one file of a series from perf record --switch-output can be */
};

/* Hands the recording's samples to `keep`. One with none is usually an error. */
OP_MUST_CHECK struct op_error *op_perf_data_import(struct op_input *input,
						   const struct op_perf_import *import,
						   struct op_strings *warnings);
