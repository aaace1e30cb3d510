/* Finds the intact fragments of a file one after another, and skips any damage between them. It
 * holds one fragment in memory at a time. Set the first three members, and call op_scan_next()
 * until it finds none. */
#pragma once

#include "libop/store/format/fragment.h"

struct op_scan {
	int fd; /* borrowed */
	const char *name;
	uint64_t size; /* nothing beyond this is looked at */

	struct op_buffer bytes;
	struct op_fragment fragment;
	uint64_t start, end; /* of the last fragment found; the search goes on from the end */
	bool after_damage;   /* bytes were skipped to reach it */
	uint64_t wasted;     /* bytes checked in vain */
};

/* Sets *found, and if so opens the fragment. Otherwise the bytes from `end` on are a tail. */
OP_MUST_CHECK struct op_error *op_scan_next(struct op_scan *scan, bool *found);

/* Whether the tail is no more than a write that stopped early: nothing, the start of a fragment,
 * or zeroes where the size of the file got ahead of its contents. */
OP_MUST_CHECK struct op_error *op_scan_tail_is_torn(struct op_scan *scan, bool *torn);
void op_scan_release(struct op_scan *scan);
