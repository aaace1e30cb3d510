/* Tells the engine where the running kernel and its modules are, since no record does. The pipeline
 * refreshes it when a sample falls in a module or in unknown kernel code. It reads only /proc and
 * /sys, from the thread that reads the rings. */
#pragma once

#include "libop/control/settings.h"
#include "libop/engine/engine.h"
#include "libop/kernel/kallsyms.h"
#include "libop/kernel/modules.h"

struct op_loaded_module {
	struct op_module module;
	struct op_mapped_file *code;
	bool unloaded; /* kept for one more refresh, for the samples that are still queued */
};

struct op_kernel_map {
	struct op_engine *engine;
	struct op_uuid recording;
	struct op_mapping kernel;
	bool hidden; /* its place was wanted, and could not be had */
	OP_VEC(struct op_loaded_module) modules;
	uint64_t loads;
	uint32_t last_bpf_id; /* of the programs that the engine has been told of */
	uint64_t quiet_until_ns;
};

/* Places the kernel in the engine. Release the map even after an error. */
OP_MUST_CHECK struct op_error *op_kernel_map_init(struct op_kernel_map *map,
						  const struct op_settings *settings,
						  struct op_engine *engine,
						  struct op_uuid recording);
void op_kernel_map_release(struct op_kernel_map *map);

/* Adds a note to the recording, once, if the kernel hides itself. For when it is to be sampled. */
OP_MUST_CHECK struct op_error *op_kernel_map_note_if_hidden(const struct op_kernel_map *map,
							    struct op_recording *recording);

/* Reads the list of modules again, since loading one sends no record, and lists any new BPF
 * programs. It does nothing just after a reading that found no change, as samples in generated
 * kernel code would keep asking for one. */
OP_MUST_CHECK struct op_error *op_kernel_map_refresh(struct op_kernel_map *map);

/* Appends the kernel and the modules, for op_kallsyms_attach(). */
OP_MUST_CHECK struct op_error *op_kernel_map_places(const struct op_kernel_map *map,
						    struct op_kernel_places *places);
