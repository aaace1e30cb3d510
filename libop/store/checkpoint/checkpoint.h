/* Writing the next generation of a session: its files, and a manifest that is not yet in force. */
#pragma once

#include "libop/store/directory/union.h"
#include "libop/store/retention/budget.h"

/* Source 0 of the planned union is the directory itself; any others are being imported. Gives the
 * bytes of the new manifest. After a failure the new files are litter, to be swept. */
OP_MUST_CHECK struct op_error *op_checkpoint_write(struct op_union *all,
						   struct op_disk_budget *budget,
						   struct op_buffer *manifest);
