/* Searches the files of a process for code that changes state which no perf sample shows. The C and
 * C++ runtimes are left out: they change it only at the start, or when asked. */
#pragma once

#include "daemon/source/bursts/target/maps.h"
#include "libop/base/table.h"

enum {
	OP_CODE_SCAN_MARGIN = 64,    /* bytes on each side of a piece that may be read too */
	OP_CODE_SCAN_DOUBT = 1 << 16 /* what a file counts for if it cannot be read */
};

struct op_code_scan_pattern {
	/* The matches that begin in a piece of a file. */
	unsigned (*count)(const uint8_t *piece, size_t size, const struct op_region *region,
			  enum op_set_id isa);
	bool in_all_constants; /* otherwise only in code, and where a file names its imports */
};

/* What one pattern has found. All zeroes knows nothing yet. */
struct op_code_scan {
	OP_TABLE(struct op_code_scan_result {
		uint64_t key; /* of a process's mappings, or of a part of one version of a file */
		uint64_t matches;
	}) results;
};

void op_code_scan_release(struct op_code_scan *scan);

/* Counts until there are more than `allowed`. A file that is new takes a while, so hold no thread.
 */
uint64_t op_code_scan_process(struct op_code_scan *scan, const struct op_code_scan_pattern *pattern,
			      const struct op_maps *maps, enum op_set_id isa, uint64_t allowed);

/* The last such count for these mappings, or OP_CODE_SCAN_DOUBT if there is none. */
uint64_t op_code_scan_recall(const struct op_code_scan *scan, const struct op_maps *maps);

/* For a pattern: whether this text begins in the piece. */
bool op_code_scan_has_name(const uint8_t *piece, size_t size, const char *name);

/* Whether the process has no shared runtime, so that its C library is searched too. */
bool op_code_scan_is_static(const struct op_maps *maps);
