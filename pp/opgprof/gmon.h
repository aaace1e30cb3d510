/* Writes gprof's file format, as in glibc's <sys/gmon_out.h>, for any word size and byte order. Add
 * samples and call arcs by address, and then encode them. */
#pragma once

#include "libop/base/table.h"
#include "pp/symbols/binary.h"

/* gprof cannot tell closer addresses apart. */
#define OP_GMON_BIN_BYTES 2U

struct op_gmon_count {
	struct op_gmon_key {
		uint64_t vaddr;        /* a bin's first address, or the place of a call */
		uint64_t callee_vaddr; /* 0 for a bin */
	} key;
	uint64_t samples;
};

typedef OP_TABLE(struct op_gmon_count) op_gmon_counts;

/* All zeroes is an empty one. */
struct op_gmon {
	op_gmon_counts bins, arcs;
};

void op_gmon_release(struct op_gmon *gmon);
OP_MUST_CHECK struct op_error *op_gmon_add(op_gmon_counts *counts, struct op_gmon_key key,
					   uint64_t samples);

/* Appends the file. No count is cut to fit its field. */
void op_gmon_encode(struct op_gmon *gmon, struct op_target target, struct op_buffer *out);
