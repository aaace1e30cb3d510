/* Writes the timeline's files at a checkpoint, as timeline_plan.h decides. Rows are thinned some
 * minutes at a time, so memory does not grow with the timeline.
 *
 * Each file has the saved symbols that its frames need, since those of the counts may be folded
 * away. Of a recording that is merged with others, only the marks are kept. */
#pragma once

#include "libop/store/checkpoint/timeline_plan.h"

/* Lists the files in the manifest of `aged`, whose buckets the union has. They take at most
 * `room_bytes`, at any moment. With `can_stay`, the first input's files are still valid. */
OP_MUST_CHECK struct op_error *op_timeline_files_write(struct op_union *all, struct op_aged *aged,
						       const struct op_disk_budget *budget,
						       uint64_t room_bytes, bool can_stay);
