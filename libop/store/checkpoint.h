/* Writing the next generation of a session: its files, and a manifest that is not yet in force. */
#pragma once

#include "libop/store/union.h"

/* A budget is shared out so that the old files, the journal and the new files fit at once. */
struct op_disk_budget {
	uint64_t max_bytes; /* 0 for no limit */
	unsigned pressure;  /* what was last needed, to start the next search from */
};

uint64_t op_disk_budget_for_files(const struct op_disk_budget *budget);
uint64_t op_disk_budget_for_journal(const struct op_disk_budget *budget);

/* The room that a manifest's files take, as the budget counts it. */
uint64_t op_disk_budget_charge(const struct op_disk_budget *budget,
			       const struct op_manifest *manifest);

/* Source 0 of the planned union is the directory itself; any others are being imported. Gives the
 * bytes of the new manifest. After a failure the new files are litter, to be swept. */
OP_MUST_CHECK struct op_error *op_checkpoint_write(struct op_union *all,
						   struct op_disk_budget *budget,
						   struct op_buffer *manifest);
