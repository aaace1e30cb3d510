/* What --live knows of a session at one moment, and what was added since the moment before.
 * It keeps no profile: a row is known by its names. All zeroes is an empty one. */
#pragma once

#include "pp/report/report.h"

struct op_reading_row {
	struct op_reading_key {
		struct op_digest image;
		uint64_t title, symbol; /* checksums of the column's title and the name */
	} key;
	uint32_t column;
	char *image;
	char *symbol;
	struct op_tally total;
	struct op_tally recent;
};

struct op_reading {
	OP_TABLE(struct op_reading_row) rows;
	OP_VEC(struct op_column) columns;
	char *session_dir;
	uint64_t start_boot_ns; /* of the first span; a reset changes it */
	double seconds, recent_seconds;
	uint64_t lost;
};

void op_reading_release(struct op_reading *reading);

/* Has the daemon dump, and replaces the reading, unless that fails. */
OP_MUST_CHECK struct op_error *op_reading_update(struct op_reading *reading,
						 const struct op_report_options *options,
						 struct op_strings *messages);
