#include "pp/symbols/search/tree.h"

#include <dirent.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include "pp/symbols/search/match.h"

enum {
	LARGE_TREE_FILES = 2000, /* from here on it is worth threads and a cache */
	THREADS = 7, /* they mostly wait for the disk, so the number of CPUs does not matter */
	BATCH_FILES = 256,
};

struct op_tree_file {
	size_t directory; /* where its directory's path and its own name start in `text` */
	size_t name;
};

void op_tree_release(struct op_tree *tree)
{
	free(tree->directory);
	op_buffer_release(&tree->text);
	op_vec_release(&tree->files);
	free(tree->entries);
}

static const char *text_at(const struct op_tree *tree, size_t at)
{
	return (const char *)tree->text.bytes + at;
}

static size_t keep_text(struct op_tree *tree, const char *text)
{
	const size_t at = tree->text.size;
	op_buffer_append(&tree->text, text, strlen(text) + 1);
	return at;
}

/* Links to files count, and links to directories do not: a target's absolute links would lead into
 * this machine's own file system, or round in a circle. */
static unsigned char type_of(DIR *stream, const struct dirent *entry)
{
	struct stat status;
	if (entry->d_type != DT_UNKNOWN)
		return entry->d_type == DT_LNK ? DT_REG : entry->d_type;
	if (fstatat(dirfd(stream), entry->d_name, &status, AT_SYMLINK_NOFOLLOW))
		return DT_UNKNOWN;
	return S_ISDIR(status.st_mode) ? DT_DIR : DT_REG;
}

static bool is_proc_or_sysfs(DIR *stream)
{
	struct statfs system;
	return !fstatfs(dirfd(stream), &system) &&
	       (system.f_type == PROC_SUPER_MAGIC || system.f_type == SYSFS_MAGIC);
}

static struct op_error *list_directory(struct op_tree *tree, const char *path, DIR *stream,
				       struct op_strings *pending)
{
	const size_t directory = keep_text(tree, path);
	for (const struct dirent *entry; (entry = readdir(stream));) {
		const char *name = entry->d_name;
		const unsigned char type = type_of(stream, entry);
		if (type == DT_REG)
			OP_TRY(op_vec_push(
				&tree->files,
				(struct op_tree_file){ directory, keep_text(tree, name) }));
		else if (type == DT_DIR && strcmp(name, ".") != 0 && strcmp(name, "..") != 0)
			OP_TRY(op_strings_addf(pending, "%s/%s", path, name));
	}
	return op_buffer_check(&tree->text);
}

static struct op_error *list(struct op_tree *tree)
{
	if (tree->listed)
		return op_buffer_check(&tree->text);
	tree->listed = true;
	OP_LOCAL(op_strings) pending = { 0 };
	OP_TRY(op_strings_add(&pending, tree->directory));
	while (pending.count) {
		OP_AUTO_FREE char *path = pending.items[--pending.count];
		DIR *stream = opendir(path);
		if (!stream)
			continue;
		struct op_error *err = is_proc_or_sysfs(stream)
					       ? NULL
					       : list_directory(tree, path, stream, &pending);
		closedir(stream);
		OP_TRY(err);
	}
	return NULL;
}

struct indexing {
	struct op_tree *tree;
	op_file_index index;
	atomic_size_t next_file;
};

static void index_batch(const struct indexing *indexing, size_t at, size_t end)
{
	struct op_tree *tree = indexing->tree;
	while (at < end) {
		const size_t directory = tree->files.items[at].directory;
		OP_AUTO_CLOSE int dir_fd =
			open(text_at(tree, directory), O_PATH | O_DIRECTORY | O_CLOEXEC);
		for (; at < end && tree->files.items[at].directory == directory; at++)
			tree->entries[at] =
				op_file_index_read(&indexing->index, dir_fd,
						   text_at(tree, tree->files.items[at].name));
	}
}

static void *index_batches(void *argument)
{
	struct indexing *indexing = argument;
	const size_t count = indexing->tree->files.count;
	for (size_t at; (at = atomic_fetch_add(&indexing->next_file, BATCH_FILES)) < count;)
		index_batch(indexing, at, OP_MIN(at + BATCH_FILES, count));
	return NULL;
}

static struct op_error *index_files(struct op_tree *tree)
{
	OP_TRY(list(tree));
	if (tree->entries)
		return NULL;
	tree->entries = calloc(tree->files.count + 1, sizeof *tree->entries);
	if (!tree->entries)
		return op_error_no_memory();

	const bool large = tree->files.count >= LARGE_TREE_FILES;
	struct indexing indexing = { .tree = tree };
	if (large)
		op_file_index_load(&indexing.index, tree->directory);
	pthread_t threads[THREADS];
	size_t started = 0;
	while (large && started < THREADS &&
	       !pthread_create(&threads[started], NULL, index_batches, &indexing))
		started++;
	index_batches(&indexing);
	while (started)
		pthread_join(threads[--started], NULL);
	if (large)
		op_file_index_update(&indexing.index, tree->directory, tree->entries,
				     tree->files.count);
	op_table_release(&indexing.index);
	return NULL;
}

static struct op_error *add_path(const struct op_tree *tree, const struct op_tree_file *file,
				 struct op_strings *paths)
{
	return op_strings_addf(paths, "%s/%s", text_at(tree, file->directory),
			       text_at(tree, file->name));
}

struct op_error *op_tree_by_name(struct op_tree *tree, const struct op_image *image,
				 struct op_strings *paths)
{
	OP_TRY(list(tree));
	const size_t first = paths->count;
	const struct op_file_stem stem = op_match_stem(image);
	OP_VEC_EACH(file, &tree->files)
		if (op_match_name(&stem, text_at(tree, file->name)))
			OP_TRY(add_path(tree, file, paths));
	op_strings_sort_from(paths, first);
	return NULL;
}

struct op_error *op_tree_by_file_name(struct op_tree *tree, const char *name,
				      struct op_strings *paths)
{
	OP_TRY(list(tree));
	const size_t first = paths->count;
	OP_VEC_EACH(file, &tree->files)
		if (!strcmp(text_at(tree, file->name), name))
			OP_TRY(add_path(tree, file, paths));
	op_strings_sort_from(paths, first);
	return NULL;
}

struct op_error *op_tree_by_identity(struct op_tree *tree, const struct op_image *image,
				     struct op_strings *paths)
{
	OP_TRY(index_files(tree));
	const uint64_t fingerprint = op_image_fingerprint(image);
	for (enum op_indexed_kind kind = OP_INDEXED_BINARY; kind <= OP_INDEXED_DEBUG_FILE; kind++) {
		const size_t first = paths->count;
		for (size_t i = 0; i < tree->files.count; i++)
			if (tree->entries[i].kind == kind &&
			    tree->entries[i].fingerprint == fingerprint)
				OP_TRY(add_path(tree, &tree->files.items[i], paths));
		op_strings_sort_from(paths, first);
	}
	return NULL;
}
