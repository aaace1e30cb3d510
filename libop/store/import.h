/* Adds many flushes, or other sessions, to a session directory: all of them or none. Begin, add,
 * and then commit.
 *
 * An import is the directory's writer while it lives. Readers see nothing until the commit. Memory
 * does not grow with the samples imported. A flush that the directory already holds, by UUID and
 * sequence, counts once: give a file's recording a UUID made from its contents, and importing it
 * twice is harmless. */
#pragma once

#include "libop/store/store.h"

struct op_import;

/* Refuses what op_store_open() refuses. */
OP_MUST_CHECK struct op_error *
op_import_begin(const char *path, const struct op_store_options *options, struct op_import **out);

/* Without a commit, leaves the directory as it was, or absent if it was. */
void op_import_free(struct op_import *import);
OP_DEFINE_SCOPED(op_import)

/* Each flush has sequence numbers of its own. Those that start in one minute are merged. */
OP_MUST_CHECK struct op_error *op_import_add_flush(struct op_import *import,
						   const struct op_session *flush);

/* Another session directory, which may be in use. Errors as op_session_read(). */
OP_MUST_CHECK struct op_error *op_import_add_session(struct op_import *import, const char *path);

struct op_import_result {
	uint64_t spans_added; /* of those offered; the others were there already */
	uint64_t spans_offered;
	uint64_t samples_before; /* stored in the directory, by its ledger */
	uint64_t samples_after;
};

/* Call it once. Damaged files are named in `warnings`. */
OP_MUST_CHECK struct op_error *op_import_commit(struct op_import *import,
						struct op_import_result *result,
						struct op_strings *warnings);
