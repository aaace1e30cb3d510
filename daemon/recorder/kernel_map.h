/* Tells the engine where the running kernel and its modules are, since no record does. The pipeline
 * refreshes it when a sample falls in a module or in unknown kernel code. It reads only /proc and
 * /sys, from the thread that reads the rings. */
#pragma once

#include "daemon/recorder/recorder.h"
#include "libop/engine/engine.h"
#include "libop/kernel/kallsyms.h"

struct op_kernel_map;

/* Places the kernel in the engine. */
OP_MUST_CHECK struct op_error *op_kernel_map_new(const struct op_recorder_config *config,
						 struct op_engine *engine,
						 struct op_recording *recording,
						 struct op_kernel_map **out);
void op_kernel_map_free(struct op_kernel_map *map);
OP_DEFINE_SCOPED(op_kernel_map)

/* Adds a note to the recording, once, if the kernel hides itself. For when it is to be sampled. */
OP_MUST_CHECK struct op_error *op_kernel_map_note_if_hidden(const struct op_kernel_map *map,
							    struct op_recording *recording);

/* Reads the list of modules again, since loading one sends no record. It does nothing just after
 * a reading that found no change, as samples in generated kernel code would keep asking for one. */
OP_MUST_CHECK struct op_error *op_kernel_map_refresh(struct op_kernel_map *map);

/* Appends the kernel and the modules, for op_kallsyms_attach(). */
OP_MUST_CHECK struct op_error *op_kernel_map_places(const struct op_kernel_map *map,
						    struct op_kernel_places *places);
