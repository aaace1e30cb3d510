/* The symbols that simpleperf saves in a recording: for each file, those that were sampled. They
 * are in the feature "file", or in newer recordings, as protocol buffers, in "file2". */
#pragma once

#include "libop/base/cursor.h"
#include "libop/base/table.h"
#include "libop/model/image.h"
#include "libop/perf/record.h"

enum op_simpleperf_feature {
	OP_FEATURE_FILE = 128,
	OP_FEATURE_FILE_2 = 132,
};

struct op_simpleperf_file {
	struct op_digest key;    /* of its path */
	struct op_image symbols; /* by simpleperf's addresses; it has nothing else */
	uint64_t type;
	uint64_t code_vaddr;   /* of its first code, */
	uint64_t code_offset;  /* and where that is in the file; UINT64_MAX if it is not known */
	uint64_t cache_offset; /* for a method that Android compiled, its place among them all */
};

/* All zeroes is empty. */
struct op_simpleperf_symbols {
	OP_TABLE(struct op_simpleperf_file) files;
	uint64_t cache_bytes;
};

void op_simpleperf_symbols_release(struct op_simpleperf_symbols *symbols);

/* Leaves `in` failed if the feature is damaged. */
OP_MUST_CHECK struct op_error *op_simpleperf_symbols_read(struct op_simpleperf_symbols *symbols,
							  enum op_simpleperf_feature feature,
							  struct op_cursor *in);

/* Each method that Android's runtime compiled has a mapping, and a path, of its own. This makes it
 * a part of one image for its cache: a file if the method has a name, and else a pseudo-image. */
void op_simpleperf_symbols_map_method(const struct op_simpleperf_symbols *symbols,
				      struct op_mapping_record *mapping);

/* Gives an image of a file, the vDSO, the kernel or a module the symbols that were saved for its
 * path. `base` is where the kernel's offset 0 was; or, for a file, the offset of its mapping.
 *
 * Saved symbols are only for one build, so an image with no identity gets one from them. */
OP_MUST_CHECK struct op_error *
op_simpleperf_symbols_attach(const struct op_simpleperf_symbols *symbols, const char *path,
			     uint64_t base, struct op_image *image);
