/* A hold on what can name an image's code after its process has gone: a binary that may be deleted
 * or belong to a container, or the files in which a JIT compiler lists its code. */
#pragma once

#include <sys/stat.h>

#include "daemon/names/live_map.h"
#include "libop/engine/engine.h"
#include "libop/names/generations.h"

/* Made by a scout; then the ring reader's, which lends it to the writer for a flush. */
struct op_name_file {
	struct op_mapped_file_claim claim; /* handles and flushes that need it */
	struct op_digest image_key;
	int fd; /* the binary, or the jitdump; or -1 */

	char *path;         /* a binary's, if it can be found there; else NULL */
	struct stat status; /* of the binary when it was identified */

	bool is_jitdump;
	struct op_live_map *map;           /* of a process with no jitdump; else NULL */
	struct op_generations generations; /* the writer's */
	bool has_dates;                    /* the keeper's: its samples carry dates */
};

void op_name_file_free(struct op_name_file *source);
OP_DEFINE_SCOPED(op_name_file)

/* Each gives NULL if there is nothing to hold, and can hang as mapped.h can. */

/* A file that is in sight on a file system other than the root's is not held, so that it can be
 * unmounted. */
struct op_name_file *op_name_file_of_binary(int fd, const char *path, const struct stat *status);

/* `dump_path` is NULL unless the process has announced a jitdump. */
struct op_name_file *op_name_file_of_process(struct op_mapped_at where, const char *dump_path,
					     const struct op_file_id *dump);

/* Whether the binary is no longer where a report would look for it, and still holds what ran. */
bool op_name_file_is_last_copy(const struct op_name_file *source);
