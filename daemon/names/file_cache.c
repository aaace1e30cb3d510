#include "daemon/names/file_cache.h"

#include <sys/resource.h>

enum {
	LEAST_SOURCES = 256,
	MOST_SOURCES = 16384,
	DESCRIPTORS_A_SOURCE = 4, /* up to three, and some to spare for the rest of the recorder */
	MOST_IN_SIGHT = 1024
};

static size_t most_sources(void)
{
	struct rlimit files;
	if (getrlimit(RLIMIT_NOFILE, &files))
		return LEAST_SOURCES;
	return (size_t)OP_MAX(OP_MIN(files.rlim_cur / DESCRIPTORS_A_SOURCE, MOST_SOURCES),
			      LEAST_SOURCES);
}

void op_name_file_cache_release(struct op_name_file_cache *name_files)
{
	op_map_watcher_free(OP_MOVE(name_files->watcher));
	OP_VEC_EACH(row, &name_files->sources)
		op_name_file_free(row->source);
	op_table_release(&name_files->sources);
}

static void drop(struct op_name_file_cache *name_files, struct op_name_file_row row)
{
	name_files->jitdumps -= row.source->has_dates;
	name_files->in_sight -= row.source->path != NULL;
	op_name_file_free(row.source);
	op_table_remove(&name_files->sources, &row.key);
}

/* Most processes with generated code never name it. Once they have ended, they take no place. */
static void drop_nameless(struct op_name_file_cache *name_files)
{
	for (size_t i = name_files->sources.count; i--;) {
		const struct op_name_file_row row = name_files->sources.items[i];
		if (!row.source->claim.count && row.source->map &&
		    op_live_map_never_came(row.source->map))
			drop(name_files, row);
	}
	name_files->tidy_at = name_files->sources.count + LEAST_SOURCES / 4;
}

/* Files that are still in sight may never be needed, and leave room for the rest. */
static bool has_room_for(struct op_name_file_cache *name_files, const struct op_name_file *source)
{
	const size_t most = most_sources();
	if (name_files->sources.count >= OP_MIN(name_files->tidy_at, most))
		drop_nameless(name_files);
	return name_files->sources.count < most &&
	       (!source->path || name_files->in_sight < OP_MIN(most / 2, MOST_IN_SIGHT));
}

void op_name_file_cache_add(struct op_name_file_cache *name_files, struct op_mapped_file *code,
			    struct op_name_file *source)
{
	OP_SCOPED(op_name_file) offered = source;
	if (code->claim)
		return;
	const struct op_digest key = op_image_key(&code->image);
	struct op_name_file_row *row = op_table_find(&name_files->sources, &key);
	if (!row && offered && has_room_for(name_files, offered) &&
	    (row = op_table_put(&name_files->sources, &key))) {
		offered->image_key = key;
		offered->has_dates = offered->is_jitdump;
		if (offered->map) {
			code->file.inode = op_live_map_first_inode(offered->map);
			offered->has_dates = code->file.inode;
			op_map_watcher_add(&name_files->watcher, offered->map);
		}
		name_files->jitdumps += offered->has_dates;
		name_files->in_sight += offered->path != NULL;
		row->source = OP_MOVE(offered);
	}
	if (row) {
		code->claim = &row->source->claim;
		code->claim->count++;
	}
}

struct op_error *op_name_file_cache_lend(struct op_name_file_cache *name_files,
					 const struct op_session *flush,
					 struct op_name_file_list *list)
{
	OP_VEC_EACH(row, &name_files->sources)
		if (op_table_find(&flush->image_ids, &row->key)) {
			OP_TRY(op_vec_push(list, row->source));
			row->source->claim.count++;
		}
	return NULL;
}

void op_name_file_list_release(struct op_name_file_list *list)
{
	OP_VEC_EACH(source, list)
		(*source)->claim.count--;
	op_vec_release(list);
}

void op_name_file_cache_sweep(struct op_name_file_cache *name_files,
			      const struct op_session *unwritten)
{
	for (size_t i = name_files->sources.count; i--;) {
		const struct op_name_file_row row = name_files->sources.items[i];
		if (!row.source->claim.count && !op_table_find(&unwritten->image_ids, &row.key))
			drop(name_files, row);
	}
}
