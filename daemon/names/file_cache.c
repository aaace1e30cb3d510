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
		if (!row->file->owns_parent) /* which may be freed first */
			row->file->parent = NULL;
	OP_VEC_EACH(row, &cache->files)
		op_name_file_free(row->file);
	op_table_release(&cache->files);
}

static size_t open_files_of(const struct op_name_file *file)
{
	size_t count = !file->is_refused;
	for (; file->owns_parent && file->parent; file = file->parent)
		count++;
	return count;
}

static void drop(struct op_name_file_cache *cache, struct op_name_file_row row)
{
	cache->with_times -= row.file->has_times;
	cache->at_path -= row.file->path && !row.file->is_refused;
	cache->open_files -= open_files_of(row.file);
	op_name_file_free(row.file);
	op_table_remove(&cache->files, &row.key);
}

static bool is_nameless(const struct op_name_file *file)
{
	for (; file; file = file->parent)
		if (!file->map || !file->map->never_written)
			return false;
	return true;
}

/* Most processes with generated code never write a map. Drops those that have ended. */
static void drop_nameless(struct op_name_file_cache *cache)
{
	for (size_t i = cache->files.count; i--;) {
		const struct op_name_file_row row = cache->files.items[i];
		if (!row.file->claim.count && is_nameless(row.file))
			drop(cache, row);
	}
	cache->prune_at = cache->open_files + LEAST_FILES / 4;
}

/* A binary that is still at its path may never be needed, so those get only part of the room. */
static bool has_room_for(struct op_name_file_cache *cache, const struct op_name_file *file)
{
	const size_t most = most_files();
	if (cache->open_files >= OP_MIN(cache->prune_at, most))
		drop_nameless(cache);
	return cache->open_files < most &&
	       (!file->path || cache->at_path < OP_MIN(most / 2, MOST_AT_PATH));
}

static void link_to_parent(struct op_name_file *file, const struct op_inheritance *inherited)
{
	if (!inherited->parent || !inherited->parent->claim)
		return;
	file->parent = (struct op_name_file *)inherited->parent->claim; /* its first member */
	file->parent->claim.count++;
	file->forked_ns = inherited->forked_ns;
}

bool op_name_file_cache_is_crowded(const struct op_name_file_cache *cache)
{
	return cache->open_files >= LEAST_FILES / 2 &&
	       cache->open_files >= (cache->crowded_at ? cache->crowded_at : most_files() / 2);
}

void op_name_file_cache_add(struct op_name_file_cache *cache, struct op_mapped_file *mapped,
			    struct op_name_file *file)
{
	OP_SCOPED(op_name_file) offered = file;
	if (mapped->claim)
		return;
	const struct op_digest key = op_image_key(&mapped->image);
	struct op_name_file_row *row = op_table_find(&cache->files, &key);
	if (!row && offered && !has_room_for(cache, offered))
		op_name_file_refuse(offered);
	if (!row && offered && (row = op_table_put(&cache->files, &key))) {
		offered->image_key = key;
		offered->member = mapped->member;
		link_to_parent(offered, &mapped->inherited);
		offered->has_times = offered->is_jitdump;
		if (offered->map) {
			mapped->file.inode = offered->map->first_inode;
			offered->has_times = mapped->file.inode;
			op_map_watcher_add(&cache->watcher, offered->map);
		}
		cache->with_times += offered->has_times;
		cache->at_path += offered->path && !offered->is_refused;
		cache->open_files += open_files_of(offered);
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
		if (op_table_find(&flush->image_ids, &row->key) || row->file->has_unnamed) {
			OP_TRY(op_vec_push(list, row->file));
			row->file->is_last_flush = !row->file->claim.count;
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
		if (!row.file->claim.count && !op_table_find(&unwritten->image_ids, &row.key) &&
		    (!row.file->has_unnamed || row.file->is_last_flush))
			drop(cache, row);
	}
	const size_t room = most_files() - OP_MIN(cache->open_files, most_files());
	cache->crowded_at = cache->open_files + OP_MAX(room / 2, LEAST_FILES / 4);
}
