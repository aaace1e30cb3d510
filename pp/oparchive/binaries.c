#include <limits.h>

#include "libop/elf/zip.h"
#include "pp/oparchive/pack.h"
#include "pp/profile/functions.h"

struct packer {
	struct op_profile *profile;
	const struct op_archive *output; /* or NULL */
	struct op_strings listed;
	char *last_name; /* where the file before went */
};

static void packer_release(struct packer *packer)
{
	op_strings_release(&packer->listed);
	free(packer->last_name);
}

OP_PRINTF(3)
static struct op_error *pack(struct packer *packer, const char *input, const char *name_format, ...)
{
	OP_AUTO_FREE char *name = OP_FORMAT_ARGUMENTS(name_format);
	if (!name)
		return op_error_no_memory();
	free(OP_MOVE(packer->last_name));
	if (packer->output)
		return op_archive_add(packer->output, input, name, &packer->last_name);

	packer->last_name = OP_MOVE(name);
	if (op_strings_contain(&packer->listed, input))
		return NULL;
	OP_TRY(op_strings_add(&packer->listed, input));
	return op_pack_list(input);
}

/* The directory part of a name, with its slash. */
static char *directory_of(const char *name)
{
	return strndup(name, (size_t)(op_text_base_name(name) - name));
}

/* The image's path in the archive: where it ran from. A kernel or module may have a name but no
 * path, and then goes where such files are usually kept. */
static char *archive_path_of(const struct op_image *image, const char *input)
{
	const char *path = image->paths.items[0];
	if (image->kind == OP_IMAGE_FILE)
		return strdup(path);
	const char *directory = image->kind == OP_IMAGE_KERNEL ? "boot" : "lib/modules";
	const bool lacks_path = *path != '/' || op_text_base_name(path) == path + 1 ||
				!strcmp(path, OP_NAME_KALLSYMS);
	return lacks_path ? op_text_format("%s/%s", directory, op_text_base_name(input))
			  : strdup(path);
}

/* Called just after the debug file has been packed. */
static struct op_error *pack_companions(struct packer *packer, struct op_binary *binary)
{
	OP_LOCAL(op_companions) companions = { 0 };
	OP_AUTO_FREE char *directory = directory_of(packer->last_name);
	OP_TRY(directory ? op_binary_companions(binary, &companions) : op_error_no_memory());
	for (size_t i = 0; i < companions.names.count; i++) {
		const char *name = companions.names.items[i];
		const char *path = companions.paths.items[i];
		if (*path)
			OP_TRY(pack(packer, path, "%s%s", directory, name));
		if (!*path || *name == '/' || strstr(name, "../"))
			OP_TRY(op_profile_warn(packer->profile,
					       "warning: %s %s, so the archive will not show its "
					       "inlined functions.",
					       name,
					       *path ? "is only looked for at that path"
						     : "could not be found"));
	}
	return NULL;
}

static struct op_error *pack_image(struct packer *packer, uint32_t id)
{
	struct op_binary *binary = NULL;
	OP_TRY(op_profile_binary(packer->profile, id, &binary));
	const char *kallsyms = op_binary_kallsyms(binary);
	const char *in_cache = kallsyms ? strstr(kallsyms, "/.build-id/") : NULL;
	if (in_cache) /* it keeps the place that it has in perf's cache */
		OP_TRY(pack(packer, kallsyms, "%s", in_cache));

	const char *code = op_binary_path(binary, OP_FILE_CODE);
	const char *symbols = op_binary_path(binary, OP_FILE_SYMBOLS);
	const char *debug = op_binary_path(binary, OP_FILE_DEBUG);
	const char *any = code ? code : symbols;
	if (!any && !debug)
		return NULL;

	OP_AUTO_FREE char *path =
		archive_path_of(op_profile_image(packer->profile, id), any ? any : debug);
	if (!path)
		return op_error_no_memory();
	const char *zip = op_binary_archive(binary);
	const char *member = strstr(path, OP_ZIP_SEPARATOR);
	if (zip)
		OP_TRY(pack(packer, zip, "%.*s", member ? (int)(member - path) : INT_MAX, path));
	else if (code)
		OP_TRY(pack(packer, code, "%s", path));
	OP_AUTO_FREE char *directory = directory_of(code ? packer->last_name : path);
	if (!directory)
		return op_error_no_memory();
	if (debug && debug != code)
		OP_TRY(pack(packer, debug, "%s.debug/%s", directory, op_text_base_name(debug)));
	if (debug)
		OP_TRY(pack_companions(packer, binary));
	if (symbols && symbols != code && symbols != debug)
		OP_TRY(pack(packer, symbols, "%s.debug/%s", directory, op_text_base_name(symbols)));
	return NULL;
}

struct op_error *op_pack_binaries(struct op_profile *profile, const struct op_archive *output)
{
	OP_LOCAL(packer) packer = { .profile = profile, .output = output };
	for (uint32_t id = 0; id < profile->images.count; id++)
		if (profile->images.items[id].reached)
			OP_TRY(pack_image(&packer, id));
	return NULL;
}
