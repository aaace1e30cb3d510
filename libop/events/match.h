/* Chooses the event table for a core. Each table's `part`, `pmu` and `cpuinfo` lines say which
 * cores it is for, and the most specific match wins. */
#pragma once

#include "libop/events/cpuinfo.h"

/* Weakest first. */
enum op_table_match_strength {
	OP_MATCH_NONE,
	OP_MATCH_CPUINFO,
	OP_MATCH_PMU_PATTERN,
	OP_MATCH_PMU,
	OP_MATCH_PART,
};

struct op_table_match {
	enum op_table_match_strength strength;
	char table[64]; /* "generic" with OP_MATCH_NONE */
};

/* `pmu` is the name in sysfs, or "". Among equals the user's table wins. */
OP_MUST_CHECK struct op_error *op_table_match_find(const struct op_cpuinfo *info,
						   struct op_core_id id, const char *pmu,
						   struct op_table_match *out);
