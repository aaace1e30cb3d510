#include "pp/symbols/tree.h"

#include <dirent.h>
#include <elf.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include "libop/elf/identify.h"
#include "pp/symbols/match.h"

struct listed_file {
	size_t directory; /* where its directory's path and its own name start in `text` */
	size_t name;
};

struct skimmed_file {
	const struct listed_file *file;
	struct op_identity identity;
	uint64_t code_bytes;
	bool debug_only;
};

struct op_tree {
	char *directory;
	bool listed;
	bool skimmed;
	struct op_buffer text;
	OP_VEC(struct listed_file) files;
	OP_VEC(struct skimmed_file) binaries;
};

struct op_error *op_tree_new(const char *directory, struct op_tree **out)
{
	OP_AUTO_FREE struct op_tree *tree = calloc(1, sizeof *tree);
	if (!tree)
		return op_error_no_memory();
	OP_TRY(op_text_set(&tree->directory, directory));
	*out = OP_MOVE(tree);
	return NULL;
}

void op_tree_free(struct op_tree *tree)
{
	if (!tree)
		return;
	free(tree->directory);
	op_buffer_release(&tree->text);
	op_vec_release(&tree->files);
	op_vec_release(&tree->binaries);
	free(tree);
}

const char *op_tree_directory(const struct op_tree *tree)
{
	return tree->directory;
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

static bool is_made_up_by_the_kernel(DIR *stream)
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
				(struct listed_file){ directory, keep_text(tree, name) }));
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
		struct op_error *err = is_made_up_by_the_kernel(stream)
					       ? NULL
					       : list_directory(tree, path, stream, &pending);
		closedir(stream);
		OP_TRY(err);
	}
	return NULL;
}

static uint64_t code_bytes_of(const struct op_image *image)
{
	uint64_t bytes = 0;
	OP_VEC_EACH(segment, &image->segments)
		if (segment->flags & PF_X)
			bytes += segment->memory_size;
	return bytes;
}

static struct op_error *skim_file(struct op_tree *tree, int dir_fd, const struct listed_file *file)
{
	const char *name = text_at(tree, file->name);
	struct stat status;
	if (fstatat(dir_fd, name, &status, 0) || !S_ISREG(status.st_mode) ||
	    status.st_size < (off_t)sizeof(Elf32_Ehdr))
		return NULL;
	OP_AUTO_CLOSE int fd = openat(dir_fd, name, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
	if (fd < 0)
		return NULL;
	OP_LOCAL(op_image) image = { 0 };
	struct op_elf_traits traits;
	OP_SCOPED(op_error) not_elf = op_elf_skim(fd, name, &image, &traits);
	if (not_elf || (!image.identity.build_id_size && !image.identity.has_layout))
		return NULL;
	return op_vec_push(&tree->binaries,
			   (struct skimmed_file){ .file = file,
						  .identity = image.identity,
						  .code_bytes = code_bytes_of(&image),
						  .debug_only = traits.debug_only });
}

static struct op_error *skim(struct op_tree *tree)
{
	OP_TRY(list(tree));
	for (size_t i = 0; !tree->skimmed && i < tree->files.count;) {
		const size_t directory = tree->files.items[i].directory;
		OP_AUTO_CLOSE int dir_fd =
			open(text_at(tree, directory), O_PATH | O_DIRECTORY | O_CLOEXEC);
		for (; i < tree->files.count && tree->files.items[i].directory == directory; i++)
			OP_TRY(skim_file(tree, dir_fd, &tree->files.items[i]));
	}
	tree->skimmed = true;
	return NULL;
}

static struct op_error *add_path(const struct op_tree *tree, const struct listed_file *file,
				 struct op_strings *paths)
{
	return op_strings_addf(paths, "%s/%s", text_at(tree, file->directory),
			       text_at(tree, file->name));
}

static int compare_paths(const void *a, const void *b)
{
	return strcmp(*(char *const *)a, *(char *const *)b);
}

/* So that the answer does not depend on the order in which a file system lists names. */
static void sort_from(struct op_strings *paths, size_t first)
{
	if (paths->count > first)
		qsort(paths->items + first, paths->count - first, sizeof(char *), compare_paths);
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
	sort_from(paths, first);
	return NULL;
}

static struct op_error *add_likely(const struct op_tree *tree, const struct op_image *image,
				   bool debug_only, struct op_strings *paths)
{
	const size_t first = paths->count;
	const uint64_t code_bytes = code_bytes_of(image);
	OP_VEC_EACH(binary, &tree->binaries)
		if (binary->debug_only == debug_only &&
		    op_match_build_id(&image->identity, &binary->identity) &&
		    (image->identity.build_id_size || binary->code_bytes == code_bytes))
			OP_TRY(add_path(tree, binary->file, paths));
	sort_from(paths, first);
	return NULL;
}

struct op_error *op_tree_by_identity(struct op_tree *tree, const struct op_image *image,
				     struct op_strings *paths)
{
	OP_TRY(skim(tree));
	OP_TRY(add_likely(tree, image, false, paths));
	return add_likely(tree, image, true, paths);
}
