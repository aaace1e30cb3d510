/* The figures that --live shows: each symbol's samples so far, and those added since the update
 * before. Every update loads a new profile, whose ids differ, so rows are known by their names and
 * no profile is kept. Start with all zeroes, and call op_live_snapshot_update() for each update. */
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

/* Asks the daemon to flush, and reads the session again. A failure leaves the old figures. */
OP_MUST_CHECK struct op_error *op_live_snapshot_update(struct op_live_snapshot *snapshot,
						       const struct op_report_options *options,
						       struct op_strings *messages);
