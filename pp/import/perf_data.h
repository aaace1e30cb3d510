/* Imports one perf.data recording, from a file, a pipe or a directory. Below this folder, each
 * folder uses only those before it:
 *
 *	file     reads the container, its metadata and its raw records
 *	images   identifies and names the binaries, the kernel and generated code
 *	replay   puts records in order, plays them through the engine, and makes flushes
 *	samples  is the source of samples, mappings and losses
 *	trace    is the source that decodes CoreSight trace */
#pragma once

#include "pp/import/file/input.h"
#include "pp/import/replay/options.h"

/* Hands the recording's samples to import->keep. One with none is usually an error. */
OP_MUST_CHECK struct op_error *op_perf_data_import(struct op_input *input,
						   const struct op_perf_import *import,
						   struct op_strings *warnings);
