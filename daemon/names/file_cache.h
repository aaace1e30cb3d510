/* The sources that the recorder holds, one for each image, for as long as a process maps the image
 * or samples in it are unwritten. For the ring reader's thread. All zeroes is empty. */
#pragma once

#include "daemon/names/attach.h"
#include "daemon/names/map_watcher.h"

struct op_name_file_row {
	struct op_digest key;
	struct op_name_file *source;
};

struct op_name_file_cache {
	OP_TABLE(struct op_name_file_row) sources;
	struct op_map_watcher *watcher; /* NULL until it is needed */
	size_t jitdumps;                /* and perf maps: the sources whose samples carry dates */
	size_t in_sight;                /* binaries that could be found at their paths */
	size_t tidy_at;                 /* the count at which useless sources are next let go */
};

/* The handles and flushes that claim its sources are gone by now. */
void op_name_file_cache_release(struct op_name_file_cache *name_files);

/* Takes a source, which may be NULL, for an identified handle. Past a limit it is let go. */
void op_name_file_cache_add(struct op_name_file_cache *name_files, struct op_mapped_file *code,
			    struct op_name_file *source);

/* Appends and claims the sources of a flush's images. op_name_file_list_release() empties the list.
 */
OP_MUST_CHECK struct op_error *op_name_file_cache_lend(struct op_name_file_cache *name_files,
						       const struct op_session *flush,
						       struct op_name_file_list *list);
void op_name_file_list_release(struct op_name_file_list *list);

/* Lets go of the sources that nothing claims and that have no image in `unwritten`. */
void op_name_file_cache_sweep(struct op_name_file_cache *name_files,
			      const struct op_session *unwritten);
