/* A checkpoint moves a session's journal into its sample files, ages its spans, and folds it to fit
 * its budget. This writes the result as the next generation of files. The writer then puts that in
 * force by installing the manifest.
 *
 * That is a full checkpoint. Once a session is large, most are quick ones, which leave its sample
 * files alone and write only what the journal held, as one recent file. */
#pragma once

#include "libop/store/directory/union.h"
#include "libop/store/retention/budget.h"

/* Input 0 of the planned union is the directory itself; any others are being imported. Gives the
 * bytes of the new manifest. After a failure the caller removes the new files. */
OP_MUST_CHECK struct op_error *op_checkpoint_write(struct op_union *all,
						   struct op_disk_budget *budget,
						   struct op_buffer *manifest);
