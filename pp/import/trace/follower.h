/* Follows one unit's elements through the code, and tells a path which blocks ran.
 *
 * OpenCSD can do this too, but it decodes every instruction each time that it runs, which is three
 * quarters of the time of perf inject. Here a branch that has been seen before costs one step. */
#pragma once

#include "pp/import/trace/areas.h"
#include "pp/import/trace/element.h"
#include "pp/import/trace/path.h"
#include "pp/import/trace/sites.h"
#include "pp/import/trace/units.h"

/* What the followers of a recording share. */
struct op_terrain {
	struct op_blocks blocks;
	struct op_sites sites;
	struct op_counts counts;
	const struct op_stretch *stretch; /* being decoded */
	uint64_t skipped_in_doubt;        /* branches; see sites.h */
};

enum op_bearing {
	OP_BEARING_LOST,
	OP_BEARING_KNOWN,    /* `address` is of the next instruction */
	OP_BEARING_INDIRECT, /* a branch's target is yet to be said, or is on the return stack */
};

struct op_return {
	uint64_t address;
	bool thumb;
};

struct op_follower {
	/* Set these, and the path's; the rest starts as zeroes. */
	struct op_terrain *terrain;
	const struct op_trace_unit *unit;
	struct op_path path;

	struct op_element context; /* of another kind until there is one */
	enum op_bearing bearing;
	uint64_t address;
	bool thumb;
	uint32_t block; /* at `address`; 0 until it has been looked up */

	struct op_site site; /* of the last look-up */
	uint32_t text;

	struct op_return returns[16]; /* a ring, deeper than any unit's */
	uint32_t return_top, return_count;
};

/* An op_element_fn. */
OP_MUST_CHECK struct op_error *op_follower_take(void *argument, const struct op_element *element);
