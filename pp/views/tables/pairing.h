/* Pairing the symbols of two profiles, for a differential report. Addresses and build-ids change
 * with every build, so symbols are matched by their names and by the paths of their images and
 * applications. Build the pairing, go over pairing->shown, and ask op_pairing_change() about each
 * row: its `self.row` is the pair's id. */
#pragma once

#include "pp/views/tables/symbol_table.h"

struct op_pairing {
	struct op_symbol_table tables[2]; /* the baseline's, then the profile's */
	struct op_rows before, after;     /* a pair has one id in both */
	op_symbol_list shown;             /* `self` is in `before` if the symbol is gone */
};

/* *pairing starts as zeroes, must not move, and is released by the caller even after an error. */
OP_MUST_CHECK struct op_error *op_pairing_build(const struct op_report *report,
						struct op_pairing *pairing);
void op_pairing_release(struct op_pairing *pairing);

struct op_change {
	double before, after; /* percentages of each profile */
	double relative;      /* 100 * (after - before) / before; 0 if before is */
};

struct op_change op_pairing_change(const struct op_pairing *pairing, uint32_t pair,
				   uint32_t column);

/* The rules of pairing, which the HTML page follows too. */

/* An error unless shares of the two may be compared. */
OP_MUST_CHECK struct op_error *op_pairing_check_events(const struct op_event *before,
						       const struct op_event *after);

/* Gives a key for each image: from its path, or from its base name if the other profile has nothing
 * at that path, as when each build has its own directory. Free them even after an error. */
OP_MUST_CHECK struct op_error *op_pairing_key_images(const struct op_profile *profile,
						     const struct op_profile *other,
						     uint64_t **out);

/* Tells a function from the others of its image. */
OP_MUST_CHECK struct op_error *op_pairing_key_function(const struct op_function *function,
						       uint64_t *key);
