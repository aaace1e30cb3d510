/* Where files are looked for, in order. doc/symbols.md has the same list. */
#include <glob.h>

#include "libop/base/escape.h"
#include "pp/symbols/hunt.h"
#include "pp/symbols/kallsyms.h"
#include "pp/symbols/match.h"
#include "pp/symbols/placement.h"

enum {
	NEED_ANY = OP_NEED_CODE | OP_NEED_SYMBOLS | OP_NEED_DEBUG,
	MOST_NAMESAKES = 16, /* past these, files are picked by their headers */
};

static struct op_error *in_the_session(struct op_hunt *hunt, unsigned needs)
{
	(void)needs;
	return op_hunt_take_contents(hunt);
}

static struct op_error *on_the_command_line(struct op_hunt *hunt, unsigned needs)
{
	(void)needs;
	const struct op_file_stem stem = op_match_stem(&hunt->image);
	OP_VEC_EACH(named, &hunt->finder->named) {
		if (!named->file)
			continue;
		if (op_match_name(&stem, op_text_base_name(named->path)))
			OP_TRY(op_hunt_try(hunt, OP_LEAD_NAMED, "%s", named->path));
		else if (op_identity_is_known(&hunt->image.identity) &&
			 op_match_build_id(&hunt->image.identity, &named->file->image.identity))
			OP_TRY(op_hunt_try(hunt,
					   hunt->image.identity.build_id_size ? OP_LEAD_NAMED
									      : OP_LEAD_GUESS,
					   "%s", named->path));
	}
	return NULL;
}

/* The others are labels, such as "[vdso]" and "/proc/kallsyms". */
static bool names_a_file(const struct op_image *image, const char *path)
{
	if (image->kind == OP_IMAGE_MODULE)
		return *path == '/' && strstr(path, ".ko");
	return *path == '/' && strcmp(path, OP_NAME_KALLSYMS) != 0 &&
	       strcmp(path, OP_NAME_NO_VMLINUX) != 0;
}

static struct op_error *at_recorded_paths_under(struct op_hunt *hunt, unsigned needs,
						const char *root)
{
	OP_VEC_EACH(path, &hunt->image.paths)
		if (op_hunt_lacks(hunt, needs) && names_a_file(&hunt->image, *path))
			OP_TRY(op_hunt_try(hunt, OP_LEAD_RECORDED, "%s%s", root, *path));
	return NULL;
}

static struct op_error *where_it_ran(struct op_hunt *hunt, unsigned needs)
{
	OP_VEC_EACH(archive, &hunt->finder->search->archives)
		OP_TRY(at_recorded_paths_under(hunt, needs, *archive));
	return at_recorded_paths_under(hunt, needs, hunt->finder->root);
}

/* Adds ".build-id/xx/rest" for each length that the build-id may have. */
static struct op_error *build_id_names(const struct op_hunt *hunt, struct op_strings *out)
{
	uint8_t lengths[OP_BUILD_ID_LENGTHS];
	const size_t count = op_match_build_id_lengths(&hunt->image.identity, lengths);
	for (size_t i = 0; i < count; i++) {
		char hex[2 * OP_BUILD_ID_MAX + 1];
		op_text_hex(hunt->image.identity.build_id, lengths[i], hex);
		OP_TRY(op_strings_addf(out, ".build-id/%.2s/%s", hex, hex + 2));
	}
	return NULL;
}

static struct op_error *in_the_debug_directory(struct op_hunt *hunt, unsigned needs)
{
	const char *root = hunt->finder->root;
	OP_LOCAL(op_strings) names = { 0 };
	OP_TRY(build_id_names(hunt, &names));
	OP_VEC_EACH(name, &names) {
		if (op_hunt_lacks(hunt, needs & ~(unsigned)OP_NEED_CODE))
			OP_TRY(op_hunt_try(hunt, OP_LEAD_LIKELY, "%s/usr/lib/debug/%s.debug", root,
					   *name));
		if (op_hunt_lacks(hunt, needs & OP_NEED_CODE))
			OP_TRY(op_hunt_try(hunt, OP_LEAD_LIKELY, "%s/usr/lib/debug/%s", root,
					   *name));
	}
	OP_VEC_EACH(path, &hunt->image.paths)
		if (op_hunt_lacks(hunt, needs) && names_a_file(&hunt->image, *path))
			OP_TRY(op_hunt_try(hunt, OP_LEAD_LIKELY, "%s/usr/lib/debug%s.debug", root,
					   *path));
	return NULL;
}

static struct op_error *try_pattern(struct op_hunt *hunt, unsigned needs, const char *pattern)
{
	OP_LOCAL(op_buffer) rooted = { 0 };
	op_escape_glob(&rooted, hunt->finder->root);
	op_buffer_printf(&rooted, "%s", pattern);
	OP_TRY(op_buffer_check(&rooted));

	glob_t found = { 0 };
	struct op_error *err = NULL;
	if (!glob(op_buffer_text(&rooted), 0, NULL, &found))
		for (size_t i = 0; !err && i < found.gl_pathc && op_hunt_lacks(hunt, needs); i++)
			err = op_hunt_try(hunt, OP_LEAD_GUESS, "%s", found.gl_pathv[i]);
	globfree(&found);
	return err;
}

static struct op_error *among_installed_kernels(struct op_hunt *hunt, unsigned needs)
{
	static const char *const patterns[] = {
		"/usr/lib/debug/boot/vmlinux-*",
		"/usr/lib/debug/lib/modules/*/vmlinux",
		"/boot/vmlinux*",
		"/lib/modules/*/build/vmlinux",
	};
	for (size_t i = 0; hunt->image.kind == OP_IMAGE_KERNEL && i < OP_COUNT_OF(patterns); i++)
		OP_TRY(try_pattern(hunt, needs, patterns[i]));
	return NULL;
}

static struct op_error *try_kallsyms(struct op_hunt *hunt, const char *folder)
{
	if (hunt->image.kind != OP_IMAGE_KERNEL || hunt->settled || hunt->image.symbols.count ||
	    hunt->learnt.symbols.count)
		return NULL;
	OP_AUTO_FREE char *path = op_text_format("%s/kallsyms", folder);
	if (!path)
		return op_error_no_memory();
	const struct op_anchor anchor = op_kernel_anchor(&hunt->image);
	struct op_error *err = op_kallsyms_load(path, &anchor, &hunt->learnt);
	return err ? op_hunt_note_error(hunt, path, err)
		   : op_hunt_note(hunt, path, OP_VERDICT_USED, "symbols");
}

/* Each link leads to a folder, or with an old perf to the file itself. */
static struct op_error *in_perf_cache_at(struct op_hunt *hunt, const char *cache)
{
	static const char *const members[] = { "elf", "vdso", "debug" };
	OP_LOCAL(op_strings) names = { 0 };
	OP_TRY(build_id_names(hunt, &names));
	OP_VEC_EACH(name, &names) {
		OP_AUTO_FREE char *link = op_text_format("%s/%s", cache, *name);
		struct stat status;
		if (!link)
			return op_error_no_memory();
		if (stat(link, &status) || !S_ISDIR(status.st_mode)) {
			OP_TRY(op_hunt_try(hunt, OP_LEAD_LIKELY, "%s", link));
			continue;
		}
		for (size_t i = 0; i < OP_COUNT_OF(members); i++)
			OP_TRY(op_hunt_try(hunt, OP_LEAD_LIKELY, "%s/%s", link, members[i]));
		OP_TRY(try_kallsyms(hunt, link));
	}
	return NULL;
}

static struct op_error *in_perf_cache(struct op_hunt *hunt, unsigned needs)
{
	(void)needs;
	const char *chosen = getenv("PERF_BUILDID_DIR");
	const char *home = getenv("HOME");
	if (chosen || !home)
		return chosen ? in_perf_cache_at(hunt, chosen) : NULL;
	OP_AUTO_FREE char *cache = op_text_format("%s/.debug", home);
	return cache ? in_perf_cache_at(hunt, cache) : op_error_no_memory();
}

static struct op_error *try_namesakes(struct op_hunt *hunt, unsigned needs, struct op_tree *tree,
				      enum op_lead lead)
{
	OP_LOCAL(op_strings) paths = { 0 };
	OP_TRY(op_tree_by_name(tree, &hunt->image, &paths));
	/* Only its name leads to a compressed module. */
	const size_t most = hunt->image.kind == OP_IMAGE_MODULE ? paths.count : MOST_NAMESAKES;
	for (size_t i = 0; i < OP_MIN(paths.count, most) && op_hunt_lacks(hunt, needs); i++)
		OP_TRY(op_hunt_try(hunt, lead, "%s", paths.items[i]));
	return NULL;
}

static struct op_error *try_by_identity(struct op_hunt *hunt, unsigned needs, struct op_tree *tree)
{
	OP_LOCAL(op_strings) paths = { 0 };
	OP_TRY(op_tree_by_identity(tree, &hunt->image, &paths));
	OP_VEC_EACH(path, &paths)
		if (op_hunt_lacks(hunt, needs))
			OP_TRY(op_hunt_try(hunt, OP_LEAD_GUESS, "%s", *path));
	if (!op_hunt_lacks(hunt, needs))
		return NULL;
	OP_AUTO_FREE char *place = op_text_format("all of %s", op_tree_directory(tree));
	return place ? op_hunt_note(hunt, place, OP_VERDICT_ABSENT, "no other file matches")
		     : op_error_no_memory();
}

static struct op_error *in_trees(struct op_hunt *hunt, unsigned needs, struct op_tree **trees,
				 size_t count)
{
	for (size_t i = 0; i < count && op_hunt_lacks(hunt, needs); i++)
		OP_TRY(try_namesakes(hunt, needs, trees[i], OP_LEAD_LIKELY));
	for (size_t i = 0; i < count && op_hunt_lacks(hunt, needs); i++)
		OP_TRY(try_by_identity(hunt, needs, trees[i]));
	/* Without a build-id, a debug file may have come up before the binary that vouches for it.
	 */
	for (size_t i = 0; i + 1 < count && hunt->image.identity.has_content; i++)
		if (op_hunt_lacks(hunt, needs))
			OP_TRY(try_by_identity(hunt, needs, trees[i]));
	return NULL;
}

static struct op_error *in_the_image_path(struct op_hunt *hunt, unsigned needs)
{
	OP_VEC_EACH(tree, &hunt->finder->trees) {
		OP_AUTO_FREE char *links = op_text_format("%s/.build-id", op_tree_directory(*tree));
		if (links && !access(links, X_OK) && op_hunt_lacks(hunt, needs))
			OP_TRY(in_perf_cache_at(hunt, op_tree_directory(*tree)));
	}
	return in_trees(hunt, needs, hunt->finder->trees.items, hunt->finder->trees.count);
}

static struct op_error *anywhere_in_the_root(struct op_hunt *hunt, unsigned needs)
{
	struct op_finder *finder = hunt->finder;
	if (finder->root_tree)
		return in_trees(hunt, needs, &finder->root_tree, 1);
	for (size_t i = 0; i < OP_COUNT_OF(finder->module_trees); i++)
		if (hunt->image.kind == OP_IMAGE_MODULE && op_hunt_lacks(hunt, needs))
			OP_TRY(try_namesakes(hunt, needs, finder->module_trees[i], OP_LEAD_GUESS));
	return NULL;
}

static struct op_error *download(struct op_hunt *hunt, enum op_download what, const char *place)
{
	uint8_t lengths[OP_BUILD_ID_LENGTHS];
	const size_t count = op_match_build_id_lengths(&hunt->image.identity, lengths);
	if (!count || !op_debuginfod_is_wanted())
		return NULL;
	struct op_finder *finder = hunt->finder;
	struct op_error *err = finder->debuginfod ? NULL : op_debuginfod_new(&finder->debuginfod);
	OP_AUTO_FREE char *path = NULL;
	if (!err)
		err = op_debuginfod_fetch(finder->debuginfod, what, hunt->image.identity.build_id,
					  lengths[count - 1], &path);
	return err ? op_hunt_note_error(hunt, place, err)
		   : op_hunt_try(hunt, OP_LEAD_LIKELY, "%s", path);
}

static struct op_error *debug_file_from_a_server(struct op_hunt *hunt, unsigned needs)
{
	(void)needs;
	return download(hunt, OP_DOWNLOAD_DEBUG_FILE, "debuginfod, for the debug file");
}

static struct op_error *binary_from_a_server(struct op_hunt *hunt, unsigned needs)
{
	(void)needs;
	return download(hunt, OP_DOWNLOAD_BINARY, "debuginfod, for the binary");
}

static const struct place {
	struct op_error *(*look)(struct op_hunt *hunt, unsigned needs);
	unsigned offers;
	bool needs_identity;
	bool slow;
} places[] = {
	{ in_the_session, NEED_ANY, false, false },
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

struct op_error *op_hunt_for(struct op_hunt *hunt, unsigned needs, bool thorough)
{
	if (hunt->image.kind == OP_IMAGE_UNKNOWN || hunt->image.kind == OP_IMAGE_ANON)
		return NULL;
	for (unsigned i = 0; i < OP_COUNT_OF(places); i++) {
		const struct place *place = &places[i];
		if ((hunt->places_done & 1U << i) || !op_hunt_lacks(hunt, needs & place->offers) ||
		    (place->slow && !thorough) ||
		    (place->needs_identity && !op_identity_is_known(&hunt->image.identity)))
			continue;
		OP_TRY(place->look(hunt, needs));
		/* One that met the needs was left early, and may hold more. */
		if (op_hunt_lacks(hunt, needs & place->offers) || place->look == in_the_session)
			hunt->places_done |= 1U << i;
	}
	return NULL;
}
