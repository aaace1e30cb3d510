/* Saves, with a flush, the names that would be gone by report time: only those that were sampled.
 * It waits for workers, so it is the writer's job. */
#pragma once

#include "daemon/names/name_file.h"

struct op_name_file_list {
	struct op_name_file **items;
	size_t count;
	size_t capacity;
};

/* Also replaces the dates in the offsets of generated code with load generations, so it is called
 * for every flush, which was cut at cut_ns on the records' clock. Ids in the flush may change. A
 * source that cannot be read is no error. */
OP_MUST_CHECK struct op_error *op_names_attach(const struct op_name_file_list *sources,
					       uint64_t cut_ns, struct op_session *flush);
