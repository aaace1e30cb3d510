/* Where files are looked for, in order. doc/symbols.md has the same list. */
#include <glob.h>

#include "libop/base/escape.h"
#include "pp/symbols/search/lookup.h"
#include "pp/symbols/search/match.h"

enum {
	NEED_ANY = OP_NEED_CODE | OP_NEED_SYMBOLS | OP_NEED_DEBUG,
	MOST_BY_NAME = 16, /* past these, files are picked by their headers */
};

static bool unmet(const struct op_lookup *lookup)
{
	return op_lookup_lacks(lookup, lookup->needs);
}

static struct op_error *on_the_command_line(struct op_lookup *lookup)
{
	const struct op_file_stem stem = op_match_stem(&lookup->image);
	OP_VEC_EACH(named, &lookup->finder->named) {
		if (!named->file)
			continue;
		const struct op_identity *identity = &lookup->image.identity;
		const bool by_name = op_match_name(&stem, op_text_base_name(named->path));
		const enum op_path_origin origin =
			by_name || identity->build_id_size ? OP_PATH_NAMED : OP_PATH_GUESSED;
		if (by_name || (op_identity_is_known(identity) &&
				op_match_build_id(identity, &named->file->image.identity)))
			OP_TRY(op_lookup_try(lookup, origin, "%s", named->path));
	}
	return NULL;
}

/* Some recorded paths are only names, such as "[vdso]" and "/proc/kallsyms". */
static bool names_a_file(const struct op_image *image, const char *path)
{
	if (image->kind == OP_IMAGE_MODULE)
		return *path == '/' && strstr(path, ".ko");
	return *path == '/' && strcmp(path, OP_NAME_KALLSYMS) != 0 &&
	       strcmp(path, OP_NAME_NO_VMLINUX) != 0;
}

static struct op_error *where_it_ran(struct op_lookup *lookup)
{
	const struct op_strings *archives = &lookup->finder->search->archives;
	for (size_t i = 0; i <= archives->count; i++) {
		const char *root = i < archives->count ? archives->items[i] : lookup->finder->root;
		OP_VEC_EACH(path, &lookup->image.paths)
			if (unmet(lookup) && names_a_file(&lookup->image, *path))
				OP_TRY(op_lookup_try(lookup, OP_PATH_RECORDED, "%s%s", root,
						     *path));
	}
	return NULL;
}

/* Adds ".build-id/xx/rest" for each length that the build-id may have. */
static struct op_error *build_id_names(const struct op_lookup *lookup, struct op_strings *out)
{
	uint8_t lengths[OP_BUILD_ID_LENGTHS];
	const size_t count = op_match_build_id_lengths(&lookup->image.identity, lengths);
	for (size_t i = 0; i < count; i++) {
		char hex[2 * OP_BUILD_ID_MAX + 1];
		op_text_hex(lookup->image.identity.build_id, lengths[i], hex);
		OP_TRY(op_strings_addf(out, ".build-id/%.2s/%s", hex, hex + 2));
	}
	return NULL;
}

static struct op_error *in_the_debug_directory(struct op_lookup *lookup)
{
	const char *root = lookup->finder->root;
	OP_LOCAL(op_strings) names = { 0 };
	OP_TRY(build_id_names(lookup, &names));
	OP_VEC_EACH(name, &names) {
		if (op_lookup_lacks(lookup, lookup->needs & ~(unsigned)OP_NEED_CODE))
			OP_TRY(op_lookup_try(lookup, OP_PATH_LIKELY, "%s/usr/lib/debug/%s.debug",
					     root, *name));
		if (op_lookup_lacks(lookup, lookup->needs & OP_NEED_CODE))
			OP_TRY(op_lookup_try(lookup, OP_PATH_LIKELY, "%s/usr/lib/debug/%s", root,
					     *name));
	}
	OP_VEC_EACH(path, &lookup->image.paths)
		if (unmet(lookup) && names_a_file(&lookup->image, *path))
			OP_TRY(op_lookup_try(lookup, OP_PATH_LIKELY, "%s/usr/lib/debug%s.debug",
					     root, *path));
	return NULL;
}

static struct op_error *among_installed_kernels(struct op_lookup *lookup)
{
	static const char *const patterns[] = {
		"/usr/lib/debug/boot/vmlinux-*",
		"/usr/lib/debug/lib/modules/*/vmlinux",
		"/boot/vmlinux*",
		"/lib/modules/*/build/vmlinux",
	};
	for (size_t i = 0; lookup->image.kind == OP_IMAGE_KERNEL && i < OP_COUNT_OF(patterns);
	     i++) {
		OP_LOCAL(op_buffer) rooted = { 0 };
		op_escape_glob(&rooted, lookup->finder->root);
		op_buffer_printf(&rooted, "%s", patterns[i]);
		OP_TRY(op_buffer_check(&rooted));
		__attribute__((cleanup(globfree))) glob_t found = { 0 };
		if (!glob(op_buffer_text(&rooted), 0, NULL, &found))
			for (char **path = found.gl_pathv; *path && unmet(lookup); path++)
				OP_TRY(op_lookup_try(lookup, OP_PATH_GUESSED, "%s", *path));
	}
	return NULL;
}

/* In perf's cache a build-id's link leads to a folder or, with an old perf, to the file itself. */
static struct op_error *in_perf_cache_at(struct op_lookup *lookup, const char *cache)
{
	static const char *const members[] = { "elf", "vdso", "debug" };
	OP_LOCAL(op_strings) names = { 0 };
	OP_TRY(build_id_names(lookup, &names));
	OP_VEC_EACH(name, &names) {
		OP_AUTO_FREE char *link = op_text_format("%s/%s", cache, *name);
		struct stat status;
		if (!link)
			return op_error_no_memory();
		if (stat(link, &status) || !S_ISDIR(status.st_mode)) {
			OP_TRY(op_lookup_try(lookup, OP_PATH_LIKELY, "%s", link));
			continue;
		}
		for (size_t i = 0; i < OP_COUNT_OF(members); i++)
			OP_TRY(op_lookup_try(lookup, OP_PATH_LIKELY, "%s/%s", link, members[i]));
		OP_TRY(op_lookup_try_kallsyms(lookup, link));
	}
	return NULL;
}

static struct op_error *in_perf_cache(struct op_lookup *lookup)
{
	const char *chosen = getenv("PERF_BUILDID_DIR");
	const char *home = getenv("HOME");
	if (chosen || !home)
		return chosen ? in_perf_cache_at(lookup, chosen) : NULL;
	OP_AUTO_FREE char *cache = op_text_format("%s/.debug", home);
	return cache ? in_perf_cache_at(lookup, cache) : op_error_no_memory();
}

static struct op_error *try_by_name(struct op_lookup *lookup, struct op_tree *tree,
				    enum op_path_origin origin)
{
	OP_LOCAL(op_strings) paths = { 0 };
	OP_TRY(op_tree_by_name(tree, &lookup->image, &paths));
	/* A compressed module can be found only by its name, so try them all. */
	const size_t most = lookup->image.kind == OP_IMAGE_MODULE ? paths.count : MOST_BY_NAME;
	for (size_t i = 0; i < OP_MIN(paths.count, most) && unmet(lookup); i++)
		OP_TRY(op_lookup_try(lookup, origin, "%s", paths.items[i]));
	return NULL;
}

static struct op_error *try_by_identity(struct op_lookup *lookup, struct op_tree *tree)
{
	OP_LOCAL(op_strings) paths = { 0 };
	OP_TRY(op_tree_by_identity(tree, &lookup->image, &paths));
	OP_VEC_EACH(path, &paths)
		if (unmet(lookup))
			OP_TRY(op_lookup_try(lookup, OP_PATH_GUESSED, "%s", *path));
	if (!unmet(lookup))
		return NULL;
	OP_AUTO_FREE char *location = op_text_format("all of %s", tree->directory);
	return location ? op_lookup_note(lookup, location, OP_ATTEMPT_ABSENT,
					 "no other file matches")
			: op_error_no_memory();
}

static struct op_error *in_trees(struct op_lookup *lookup, const op_trees *trees)
{
	const size_t count = trees->count;
	for (size_t i = 0; i < count && unmet(lookup); i++)
		OP_TRY(try_by_name(lookup, &trees->items[i], OP_PATH_LIKELY));
	for (size_t i = 0; i < count && unmet(lookup); i++)
		OP_TRY(try_by_identity(lookup, &trees->items[i]));
	/* Without a build-id only the binary's debuglink confirms a debug file, so retry earlier
	 * trees. */
	for (size_t i = 0; i + 1 < count && lookup->image.identity.has_content && unmet(lookup);
	     i++)
		OP_TRY(try_by_identity(lookup, &trees->items[i]));
	return NULL;
}

static struct op_error *in_the_image_path(struct op_lookup *lookup)
{
	OP_VEC_EACH(tree, &lookup->finder->trees) {
		OP_AUTO_FREE char *links = op_text_format("%s/.build-id", tree->directory);
		if (links && !access(links, X_OK) && unmet(lookup))
			OP_TRY(in_perf_cache_at(lookup, tree->directory));
	}
	return in_trees(lookup, &lookup->finder->trees);
}

static struct op_error *anywhere_in_the_root(struct op_lookup *lookup)
{
	struct op_finder *finder = lookup->finder;
	if (*finder->root)
		return in_trees(lookup, &finder->system_trees);
	OP_VEC_EACH(tree, &finder->system_trees)
		if (lookup->image.kind == OP_IMAGE_MODULE && unmet(lookup))
			OP_TRY(try_by_name(lookup, tree, OP_PATH_GUESSED));
	return NULL;
}

static struct op_error *download(struct op_lookup *lookup, bool binary, const char *location)
{
	uint8_t lengths[OP_BUILD_ID_LENGTHS];
	const size_t count = op_match_build_id_lengths(&lookup->image.identity, lengths);
	const char *servers = getenv("DEBUGINFOD_URLS");
	if (!count || !servers || !*servers)
		return NULL;
	OP_AUTO_FREE char *path = NULL;
	struct op_error *err =
		op_debuginfod_fetch(&lookup->finder->debuginfod, binary,
				    lookup->image.identity.build_id, lengths[count - 1], &path);
	return err ? op_lookup_note_error(lookup, location, err)
		   : op_lookup_try(lookup, OP_PATH_LIKELY, "%s", path);
}

static struct op_error *debug_file_from_a_server(struct op_lookup *lookup)
{
	return download(lookup, false, "debuginfod, for the debug file");
}

static struct op_error *binary_from_a_server(struct op_lookup *lookup)
{
	return download(lookup, true, "debuginfod, for the binary");
}

static const struct location {
	struct op_error *(*look)(struct op_lookup *lookup);
	unsigned offers;
	bool needs_identity;
	bool slow;
} locations[] = {
	{ op_lookup_take_contents, NEED_ANY, false, false },
	{ on_the_command_line, NEED_ANY, false, false },
	{ where_it_ran, NEED_ANY, false, false },
	{ in_the_debug_directory, NEED_ANY, true, false },
	{ among_installed_kernels, NEED_ANY, true, false },
	{ in_perf_cache, NEED_ANY, true, false },
	{ in_the_image_path, NEED_ANY, true, false },
	{ anywhere_in_the_root, NEED_ANY, true, true },
	{ debug_file_from_a_server, OP_NEED_SYMBOLS | OP_NEED_DEBUG, true, true },
	{ binary_from_a_server, OP_NEED_CODE, true, true },
};

struct op_error *op_lookup_search(struct op_lookup *lookup, unsigned needs, bool thorough)
{
	if (lookup->image.kind == OP_IMAGE_UNKNOWN || lookup->image.kind == OP_IMAGE_ANON)
		return NULL;
	for (unsigned i = 0; i < OP_COUNT_OF(locations); i++) {
		const struct location *location = &locations[i];
		if ((lookup->locations_done & 1U << i) ||
		    !op_lookup_lacks(lookup, needs & location->offers) ||
		    (location->slow && !thorough) ||
		    (location->needs_identity && !op_identity_is_known(&lookup->image.identity)))
			continue;
		lookup->needs = needs;
		OP_TRY(location->look(lookup));
		/* A location that met the needs was left early, and may hold more. */
		if (op_lookup_lacks(lookup, needs & location->offers) ||
		    location->look == op_lookup_take_contents)
			lookup->locations_done |= 1U << i;
	}
	return NULL;
}
