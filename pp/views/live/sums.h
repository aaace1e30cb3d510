/* The figures of --live: the samples of each row so far, and those added since the update before.
 * Every update loads a new profile, whose ids differ, so rows are known by their names and no
 * profile is kept. */
#pragma once

#include "pp/views/view.h"

/* The ways of grouping that the user can step through. */
enum op_live_table {
	OP_LIVE_CHOSEN, /* by --by, or else by image and symbol */
	OP_LIVE_COMMANDS,
	OP_LIVE_THREADS,
	OP_LIVE_CGROUPS,
	OP_LIVE_MODES,
	OP_LIVE_TABLES
};

struct op_live_row {
	struct op_digest key; /* of its table, its column's title and its values */
	uint32_t table;
	uint32_t column;
	char *fields; /* its values, padded and not escaped */
	struct op_tally total;
	struct op_tally recent;
};

/* All zeroes is the state before the first update. */
struct op_live_sums {
	OP_TABLE(struct op_live_row) rows;
	struct op_buffer titles[OP_LIVE_TABLES]; /* padded as the fields are */
	OP_VEC(struct op_column) columns;
	char *session_dir;
	uint64_t start_boot_ns; /* of the first span; a reset changes it */
	double seconds, recent_seconds;
	uint64_t lost;
};

void op_live_sums_release(struct op_live_sums *sums);

/* Asks the daemon to flush, and reads the session again. A failure leaves the old figures. */
OP_MUST_CHECK struct op_error *op_live_sums_update(struct op_live_sums *sums,
						   const struct op_report_options *options,
						   struct op_strings *messages);
