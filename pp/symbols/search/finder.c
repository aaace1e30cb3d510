#include "pp/symbols/search/finder.h"

#include <errno.h>

#include "pp/symbols/search/lookup.h"
#include "pp/symbols/search/match.h"

void op_search_release(struct op_search *search)
{
	free(search->root);
	for (const char **list = search->image_paths; list && *list; list++)
		free((void *)*list);
	free((void *)search->image_paths);
	op_strings_release(&search->named);
	op_strings_release(&search->archives);
	*search = (struct op_search){ 0 };
}

void op_finder_free(struct op_finder *finder)
{
	if (!finder)
		return;
	OP_VEC_EACH(named, &finder->named) {
		free(named->path);
		op_elf_file_free(named->file);
	}
	op_vec_release(&finder->named);
	OP_VEC_EACH(tree, &finder->trees)
		op_tree_release(tree);
	op_vec_release(&finder->trees);
	OP_VEC_EACH(tree, &finder->system_trees)
		op_tree_release(tree);
	op_vec_release(&finder->system_trees);
	op_table_release(&finder->builds);
	op_debuginfod_release(&finder->debuginfod);
	free(finder->root);
	free(finder);
}

static struct op_error *add_named(struct op_finder *finder, const char *path)
{
	OP_TRY(op_vec_reserve(&finder->named, 1));
	struct op_named_file named = { 0 };
	OP_TRY(op_text_set(&named.path, path));
	op_error_free(op_elf_file_open(path, NULL, 0, &named.file));
	finder->named.items[finder->named.count++] = named;
	return NULL;
}

static struct op_error *add_tree(op_trees *trees, const char *directory)
{
	OP_TRY(op_vec_push(trees, (struct op_tree){ 0 }));
	return op_text_set(&trees->items[trees->count - 1].directory, directory);
}

static void drop_final_slashes(char *path, size_t shortest)
{
	for (size_t length = strlen(path); length > shortest && path[length - 1] == '/';)
		path[--length] = '\0';
}

static struct op_error *add_image_path(struct op_finder *finder, const char *list)
{
	OP_LOCAL(op_strings) paths = { 0 };
	OP_TRY(op_strings_split(&paths, list, ','));
	OP_VEC_EACH(path, &paths) {
		struct stat status;
		if (stat(*path, &status))
			return op_error_suggest(
				op_error_sys(errno, "cannot search %s", *path),
				"give --image-path directories or files, with commas between them");
		drop_final_slashes(*path, 1);
		OP_TRY(S_ISDIR(status.st_mode) ? add_tree(&finder->trees, *path)
					       : add_named(finder, *path));
	}
	return NULL;
}

static struct op_error *add_directory(op_trees *trees, const char *path, const char *what,
				      const char *remedy)
{
	struct stat status;
	const bool there = !stat(path, &status);
	if (there && S_ISDIR(status.st_mode))
		return add_tree(trees, path);
	return op_error_suggest(
		op_error_sys(there ? ENOTDIR : errno, "cannot use %s as %s", path, what), "%s",
		remedy);
}

static struct op_error *set_root(struct op_finder *finder, const char *root)
{
	OP_TRY(op_text_set(&finder->root, root ? root : ""));
	drop_final_slashes(finder->root, 0);
	if (!*finder->root) {
		OP_TRY(add_tree(&finder->system_trees, "/usr/lib/debug/lib/modules"));
		return add_tree(&finder->system_trees, "/lib/modules");
	}
	return add_directory(&finder->system_trees, finder->root, "the root",
			     "give --root the directory that holds the target's /usr and /lib");
}

struct op_error *op_finder_new(const struct op_search *search, struct op_finder **out)
{
	OP_SCOPED(op_finder) finder = calloc(1, sizeof *finder);
	if (!finder)
		return op_error_no_memory();
	finder->search = search;
	OP_TRY(set_root(finder, search->root));
	OP_VEC_EACH(path, &search->named)
		OP_TRY(add_named(finder, *path));
	for (const char **list = search->image_paths; list && *list; list++)
		OP_TRY(add_image_path(finder, *list));
	OP_VEC_EACH(archive, &search->archives)
		OP_TRY(add_directory(&finder->trees, *archive, "an archive",
				     "give archive: a directory that oparchive has written"));
	*out = OP_MOVE(finder);
	return NULL;
}

static struct op_digest build_key(const struct op_image *image)
{
	return op_digest_of(image->identity.build_id, image->identity.build_id_size);
}

struct op_error *op_finder_note_image(struct op_finder *finder, const struct op_image *image)
{
	const struct op_identity *identity = &image->identity;
	if (image->kind != OP_IMAGE_FILE || !identity->build_id_size || !identity->has_content)
		return NULL;
	const struct op_digest key = build_key(image);
	struct op_seen_build *build = op_table_put(&finder->builds, &key);
	if (!build)
		return op_error_no_memory();
	if (!build->contents || memcmp(&build->content, &identity->content, sizeof key) != 0)
		build->contents = OP_MIN(build->contents + 1, 2);
	build->content = identity->content;
	return NULL;
}

bool op_finder_build_id_is_shared(const struct op_finder *finder, const struct op_image *image)
{
	const struct op_digest key = build_key(image);
	const struct op_seen_build *build = op_table_find(&finder->builds, &key);
	return build && build->contents > 1;
}

bool op_finder_file_is(struct op_finder *finder, const char *path, const struct op_image *image)
{
	size_t at = 0;
	while (at < finder->named.count && strcmp(finder->named.items[at].path, path) != 0)
		at++;
	OP_SCOPED(op_error) err = at < finder->named.count ? NULL : add_named(finder, path);
	struct op_elf_file *file = err ? NULL : finder->named.items[at].file;
	if (!file || image->kind == OP_IMAGE_UNKNOWN || image->kind == OP_IMAGE_ANON)
		return false;
	OP_LOCAL(op_buffer) reason = { 0 };
	const enum op_match match = op_match_file(image, NULL, file, &reason);
	const struct op_file_stem stem = op_match_stem(image);
	return match == OP_MATCH_SAME || match == OP_MATCH_ANY_BOLT ||
	       (match == OP_MATCH_NO_IDENTITY && op_match_name(&stem, op_text_base_name(path)));
}
