/* A name file is an open file that can still name an image's code after its process has gone: a
 * binary that may be deleted or belong to a container, a jitdump, or a perf map.
 *
 * The file opener makes it at the image's first sample. The thread that reads the rings then owns
 * it (see file_cache.h), and lends it to the writer for each flush. */
#pragma once

#include <sys/stat.h>

#include "daemon/names/live_map.h"
#include "libop/engine/engine.h"
#include "libop/names/generations.h"
#include "libop/names/unnamed.h"

struct op_name_file {
	struct op_mapped_file_claim claim; /* mapped files and flushes that need it */
	struct op_digest image_key;
	int fd; /* the binary, or the jitdump; or -1 */

	char *path;         /* a binary's, if it can be found there; else NULL */
	struct stat status; /* of the binary when it was identified */
	struct op_zip_extent member;

	bool is_refused; /* there was no room to hold it open, so its samples are only counted */

	bool is_jitdump;
	struct op_live_map *map;           /* of a process with no jitdump; else NULL */
	struct op_generations generations; /* used by the writer alone */
	bool has_times;                    /* its samples are labelled with their times */

	/* What names the code that the process was forked with, or NULL. It claims the parent's
	 * file, or if the fork was before the recording owns one. */
	struct op_name_file *parent;
	bool owns_parent;
	uint64_t forked_ns; /* on the monotonic clock */

	struct op_unnamed unnamed; /* used by the writer alone, as is: */
	bool was_asked_again;
	atomic_bool has_unnamed; /* so it is kept for one flush after its process has ended: */
	atomic_bool is_last_flush;
};

void op_name_file_free(struct op_name_file *name_file);
OP_DEFINE_SCOPED(op_name_file)

/* These two give NULL if there is nothing to hold. They can hang on a network file system. */

/* A file that is still at its path, on a file system other than the root's, is not held, so that it
 * can be unmounted. */
struct op_name_file *op_name_file_of_binary(int fd, const char *path, const struct stat *status);

struct op_code_writer {
	struct op_mapped_at where; /* its `tid` may be a child's */
	const char *dump_path;     /* NULL unless the process has announced a jitdump */
	const struct op_file_id *dump;
	uint64_t started_boot_ns; /* by the records; 0 if they do not say */
	bool has_parent;          /* they showed it to be forked with generated code */
};

struct op_name_file *op_name_file_of_process(const struct op_code_writer *process);

/* Closes all that it holds, and marks it `is_refused`. */
void op_name_file_refuse(struct op_name_file *name_file);

struct op_name_file_list {
	struct op_name_file **items;
	size_t count;
	size_t capacity;
};

/* Adds to a flush the names of its sampled code, and those that have come for the code of earlier
 * flushes. It has workers read the files and waits for them, so it runs on the writer's thread. A
 * file that cannot be read is no error.
 *
 * It also removes the label OP_LABEL_CODE_TIME (see libop/names/save.h), so it is called for every
 * flush. cut_ns is when that was cut, on the records' clock. Ids in the flush may change. */
OP_MUST_CHECK struct op_error *op_names_attach(const struct op_name_file_list *files,
					       uint64_t cut_ns, struct op_session *flush);
