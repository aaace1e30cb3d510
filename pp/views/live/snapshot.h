/* What --live knows of a session at one moment, and what was added since the moment before.
 * It keeps no profile: a row is known by its names. All zeroes is an empty one. */
#pragma once

#include "pp/views/view.h"

struct op_live_snapshot_row {
	struct op_live_snapshot_key {
		struct op_digest image;
		uint64_t title, symbol; /* checksums of the column's title and the name */
	} key;
	uint32_t column;
	char *image;
	char *symbol;
	struct op_tally total;
	struct op_tally recent;
};

struct op_live_snapshot {
	OP_TABLE(struct op_live_snapshot_row) rows;
	OP_VEC(struct op_column) columns;
	char *session_dir;
	uint64_t start_boot_ns; /* of the first span; a reset changes it */
	double seconds, recent_seconds;
	uint64_t lost;
};

void op_live_snapshot_release(struct op_live_snapshot *snapshot);

/* Has the daemon dump, and replaces the reading, unless that fails. */
OP_MUST_CHECK struct op_error *op_live_snapshot_update(struct op_live_snapshot *snapshot,
						       const struct op_report_options *options,
						       struct op_strings *messages);
