/* Turns the kernel and its modules, which a perf.data file lists as mappings of no process, into
 * images in the engine. It also saves their sampled symbols, if a copy of kallsyms came with the
 * recording or this machine runs the same kernel. */
#pragma once

#include "libop/engine/engine.h"
#include "libop/kernel/kallsyms.h"
#include "pp/import/file/metadata.h"

/* All zeroes is empty. */
struct op_imported_kernel {
	OP_VEC(struct op_record *) parts; /* copies of the mappings of the kernel and modules */
	size_t parts_placed, build_ids_placed;

	char *saved_kallsyms; /* the path of a copy that came with the recording, or NULL */
	const char *kallsyms; /* that, or this machine's if it runs the same build */
	struct op_kernel_places listed; /* the kernel and modules, where that file has them */
	struct op_session symbols;
};

void op_imported_kernel_release(struct op_imported_kernel *kernel);

/* Looks for the symbols that perf record --kcore saves beside the recording at that path. */
void op_imported_kernel_look_beside(struct op_imported_kernel *kernel, const char *recording);

OP_MUST_CHECK struct op_error *op_imported_kernel_add(struct op_imported_kernel *kernel,
						      const struct op_record *mapping);

/* Brings the engine up to date. In a pipe a build-id may come after its mapping. */
OP_MUST_CHECK struct op_error *op_imported_kernel_place(struct op_imported_kernel *kernel,
							struct op_metadata *metadata,
							uint64_t now_ns, struct op_engine *engine);

/* Saves the sampled symbols, if a list of that very kernel's is at hand. */
OP_MUST_CHECK struct op_error *op_imported_kernel_name(struct op_imported_kernel *kernel,
						       struct op_session *flush);
