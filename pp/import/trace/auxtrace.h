/* The source that decodes the CoreSight trace in a perf.data file. Of other kinds of trace it says
 * what to do instead. doc/coresight.md has the rules. Trace goes through these steps:
 *
 *	file/aux_areas  finds the bytes of each chunk
 *	packets/        parses them into elements, and holds those back that are speculative
 *	follower        follows the elements through the code, with mapping_history and blocks
 *	path            turns the blocks that ran into runs, or into samples
 *	counts          adds those up, and gives them to the engine */
#pragma once

#include "pp/import/replay/replay.h"

extern const struct op_import_source op_trace_source;
