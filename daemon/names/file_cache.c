#include "daemon/names/file_cache.h"

#include <sys/resource.h>

enum {
	LEAST_FILES = 256,
	MOST_FILES = 16384,
	DESCRIPTORS_PER_FILE = 4, /* up to three, and some to spare for the rest of the recorder */
	MOST_AT_PATH = 1024
};

static size_t most_files(void)
{
	struct rlimit files;
	if (getrlimit(RLIMIT_NOFILE, &files))
		return LEAST_FILES;
	return (size_t)OP_MAX(OP_MIN(files.rlim_cur / DESCRIPTORS_PER_FILE, MOST_FILES),
			      LEAST_FILES);
}

void op_name_file_cache_release(struct op_name_file_cache *cache)
{
	op_map_watcher_free(OP_MOVE(cache->watcher));
	OP_VEC_EACH(row, &cache->files)
		op_name_file_free(row->file);
	op_table_release(&cache->files);
}

static void drop(struct op_name_file_cache *cache, struct op_name_file_row row)
{
	cache->with_times -= row.file->has_times;
	cache->at_path -= row.file->path != NULL;
	op_name_file_free(row.file);
	op_table_remove(&cache->files, &row.key);
}

/* Most processes with generated code never write a map. Drops those that have ended. */
static void drop_nameless(struct op_name_file_cache *cache)
{
	for (size_t i = cache->files.count; i--;) {
		const struct op_name_file_row row = cache->files.items[i];
		if (!row.file->claim.count && row.file->map && row.file->map->never_written)
			drop(cache, row);
	}
	cache->prune_at = cache->files.count + LEAST_FILES / 4;
}

/* A binary that is still at its path may never be needed, so those get only part of the room. */
static bool has_room_for(struct op_name_file_cache *cache, const struct op_name_file *file)
{
	const size_t most = most_files();
	if (cache->files.count >= OP_MIN(cache->prune_at, most))
		drop_nameless(cache);
	return cache->files.count < most &&
	       (!file->path || cache->at_path < OP_MIN(most / 2, MOST_AT_PATH));
}

void op_name_file_cache_add(struct op_name_file_cache *cache, struct op_mapped_file *mapped,
			    struct op_name_file *file)
{
	OP_SCOPED(op_name_file) offered = file;
	if (mapped->claim)
		return;
	const struct op_digest key = op_image_key(&mapped->image);
	struct op_name_file_row *row = op_table_find(&cache->files, &key);
	if (!row && offered && has_room_for(cache, offered) &&
	    (row = op_table_put(&cache->files, &key))) {
		offered->image_key = key;
		offered->has_times = offered->is_jitdump;
		if (offered->map) {
			mapped->file.inode = offered->map->first_inode;
			offered->has_times = mapped->file.inode;
			op_map_watcher_add(&cache->watcher, offered->map);
		}
		cache->with_times += offered->has_times;
		cache->at_path += offered->path != NULL;
		row->file = OP_MOVE(offered);
	}
	if (row) {
		mapped->claim = &row->file->claim;
		mapped->claim->count++;
	}
}

struct op_error *op_name_file_cache_lend(struct op_name_file_cache *cache,
					 const struct op_session *flush,
					 struct op_name_file_list *list)
{
	OP_VEC_EACH(row, &cache->files)
		if (op_table_find(&flush->image_ids, &row->key)) {
			OP_TRY(op_vec_push(list, row->file));
			row->file->claim.count++;
		}
	return NULL;
}

void op_name_file_list_release(struct op_name_file_list *list)
{
	OP_VEC_EACH(file, list)
		(*file)->claim.count--;
	op_vec_release(list);
}

void op_name_file_cache_sweep(struct op_name_file_cache *cache, const struct op_session *unwritten)
{
	for (size_t i = cache->files.count; i--;) {
		const struct op_name_file_row row = cache->files.items[i];
		if (!row.file->claim.count && !op_table_find(&unwritten->image_ids, &row.key))
			drop(cache, row);
	}
}
