/* Writes gprof's file format, as in glibc's <sys/gmon_out.h>, for any word size and byte order. Add
 * samples and call arcs by address, and then encode them. */
#pragma once

#include "libop/base/table.h"
#include "pp/symbols/binary.h"

/* gprof cannot tell closer addresses apart. */
#define OP_GMON_BIN_BYTES 2U

/* All zeroes is an empty one. */
struct op_gmon {
	OP_TABLE(struct op_gmon_bin {
		uint64_t key; /* its first address */
		uint64_t samples;
	}) bins;
	OP_TABLE(struct op_gmon_arc {
		struct op_gmon_arc_key {
			uint64_t from_vaddr;
			uint64_t to_vaddr;
		} key;
		uint64_t samples;
	}) arcs;
};

void op_gmon_release(struct op_gmon *gmon);

OP_MUST_CHECK struct op_error *op_gmon_add_samples(struct op_gmon *gmon, uint64_t vaddr,
						   uint64_t samples);
OP_MUST_CHECK struct op_error *op_gmon_add_arc(struct op_gmon *gmon, struct op_gmon_arc_key key,
					       uint64_t samples);

/* Appends the file. No count is cut to fit its field. */
void op_gmon_encode(struct op_gmon *gmon, struct op_target target, struct op_buffer *out);
