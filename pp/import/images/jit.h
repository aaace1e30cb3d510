/* Names the generated code in a recording that was made on this machine, in this boot, from the
 * perf maps that its processes left in /tmp. */
#pragma once

#include "libop/names/generations.h"
#include "pp/import/file/metadata.h"

/* Saves the names in the flush. A map that cannot be read is no error. record_ns is any
 * record's time, and `generations` lasts for the whole import. Ids in the flush may change. */
OP_MUST_CHECK struct op_error *op_imported_jit_name(const struct op_metadata *metadata,
						    uint64_t record_ns,
						    struct op_generations *generations,
						    struct op_session *flush);
