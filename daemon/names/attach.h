/* Adds to a flush the names of sampled code that would be gone by report time. It has workers read
 * the name files and waits for them, so it runs on the writer's thread. */
#pragma once

#include "daemon/names/name_file.h"

struct op_name_file_list {
	struct op_name_file **items;
	size_t count;
	size_t capacity;
};

/* Also removes the label OP_LABEL_CODE_TIME (see libop/names/save.h), so it is called for every
 * flush. cut_ns is when the flush was cut, on the records' clock. Ids in the flush may change. A
 * file that cannot be read is no error. */
OP_MUST_CHECK struct op_error *op_names_attach(const struct op_name_file_list *files,
					       uint64_t cut_ns, struct op_session *flush);
