/* The name files that the recorder holds open, one for each image.
 *
 * A file is kept while a process maps its image or samples in it are unwritten, up to a share of
 * the limit on descriptors. Only the thread that reads the rings uses this. All zeroes is an empty
 * cache. */
#pragma once

#include "daemon/names/map_watcher.h"
#include "daemon/names/name_file.h"

struct op_name_file_row {
	struct op_digest key;
	struct op_name_file *file;
};

struct op_name_file_cache {
	OP_TABLE(struct op_name_file_row) files;
	struct op_map_watcher *watcher; /* NULL until it is needed */
	size_t with_times;              /* files whose samples are labelled with their times */
	size_t at_path;                 /* binaries that could be found at their paths */
	size_t open_files;              /* those not refused, and the parents that they own */
	size_t crowded_at;              /* the number of those that calls for a flush; 0 at first */
	size_t prune_at;                /* the count at which empty maps are next dropped */
};

/* The mapped files and flushes that claim its files must be gone by now. */
void op_name_file_cache_release(struct op_name_file_cache *cache);

/* Takes over a name file, which may be NULL, for an identified mapped file. If the cache is full,
 * the name file is kept only to count the samples that lose their names. */
void op_name_file_cache_add(struct op_name_file_cache *cache, struct op_mapped_file *mapped,
			    struct op_name_file *file);

/* Whether it has used up half of the room that the last flush left, so that another is due. */
bool op_name_file_cache_is_crowded(const struct op_name_file_cache *cache);

/* Appends and claims the files of a flush's images, and those that may yet name the samples of
 * earlier flushes, until op_name_file_list_release(). */
OP_MUST_CHECK struct op_error *op_name_file_cache_lend(struct op_name_file_cache *cache,
						       const struct op_session *flush,
						       struct op_name_file_list *list);
void op_name_file_list_release(struct op_name_file_list *list);

/* Frees the files that nothing claims and that have no image in `unwritten`. */
void op_name_file_cache_sweep(struct op_name_file_cache *cache, const struct op_session *unwritten);
