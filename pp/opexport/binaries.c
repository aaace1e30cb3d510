#include "pp/opexport/binaries.h"

#include <inttypes.h>
#include <sys/stat.h>

#include "libop/base/file.h"
#include "pp/opexport/convert.h"

enum {
	MOST_LISTED = 8
};

struct sampled {
	uint32_t image;
	const struct op_image *recorded;
	uint64_t records; /* samples and branches */
	bool done;
};

struct exporter {
	const struct op_profile *profile;
	const struct op_export_settings *settings;
	struct op_finder *finder;
	OP_VEC(struct sampled) sampled; /* most records first */
	struct op_binary **binaries;    /* by image, while one binary is converted */
	bool into_directory;
	struct op_strings outputs;
	size_t written;
};

static void close_binaries(struct exporter *exporter)
{
	for (size_t i = 0; exporter->binaries && i < exporter->profile->images.count; i++)
		op_binary_free(OP_MOVE(exporter->binaries[i]));
}

static void exporter_release(struct exporter *exporter)
{
	close_binaries(exporter);
	free(exporter->binaries);
	op_finder_free(exporter->finder);
	op_vec_release(&exporter->sampled);
	op_strings_release(&exporter->outputs);
}

/* A session calls the kernel /proc/kallsyms, which is not a file that the user could name. */
static const char *name_of(const struct exporter *exporter, const struct sampled *sampled)
{
	return sampled->recorded->kind == OP_IMAGE_KERNEL
		       ? "vmlinux"
		       : op_profile_image_name(exporter->profile, sampled->image, true);
}

static int by_records(const void *left, const void *right)
{
	const struct sampled *a = left;
	const struct sampled *b = right;
	return a->records != b->records ? OP_ORDER(b->records, a->records)
					: OP_ORDER(a->image, b->image);
}

static struct op_error *list_sampled(struct exporter *exporter)
{
	const struct op_profile *profile = exporter->profile;
	OP_AUTO_FREE uint64_t *records = calloc(profile->images.count + 1, sizeof *records);
	if (!records)
		return op_error_no_memory();
	OP_VEC_EACH(count, &profile->counts)
		records[count->key.image] += count->tally.samples;
	OP_VEC_EACH(branch, &profile->branches)
		records[branch->key.to_image] += branch->taken;
	for (uint32_t image = 0; image < profile->images.count; image++) {
		const struct op_image *recorded = op_profile_image(profile, image);
		const enum op_image_kind kind = recorded->kind;
		if (records[image] &&
		    (kind == OP_IMAGE_FILE || kind == OP_IMAGE_KERNEL || kind == OP_IMAGE_MODULE))
			OP_TRY(op_vec_push(
				&exporter->sampled,
				(struct sampled){ image, recorded, records[image], false }));
	}
	op_vec_sort(&exporter->sampled, by_records);
	return NULL;
}

static struct op_error *refuse_unsampled(const struct exporter *exporter, const char *path)
{
	OP_LOCAL(op_buffer) others = { 0 };
	bool rebuilt = false;
	OP_VEC_EACH(sampled, &exporter->sampled) {
		const char *name = name_of(exporter, sampled);
		rebuilt |= !strcmp(name, op_text_base_name(path));
		OP_VEC_EACH(seen, &sampled->recorded->paths)
			rebuilt |= !strcmp(op_text_base_name(*seen), op_text_base_name(path));
		if (sampled - exporter->sampled.items < MOST_LISTED)
			op_buffer_printf(&others, "%s%s (%" PRIu64 ")", others.size ? ", " : "",
					 name, sampled->records);
	}
	struct op_error *err =
		op_error_new("it has no samples%s",
			     rebuilt ? ": those under its name are of another build" : "");
	if (!others.size)
		return op_error_suggest(err, "no binary has any: record while it runs");
	return op_error_suggest(err, "name a copy of one that has: %s%s", op_buffer_text(&others),
				exporter->sampled.count > MOST_LISTED ? ", and more" : "");
}

/* Opens every image that the file is: boards and imports may know one build in different ways. */
static struct op_error *open_images(struct exporter *exporter, const char *path)
{
	bool found = false;
	OP_VEC_EACH(sampled, &exporter->sampled) {
		const struct op_image *image = sampled->recorded;
		if (!op_finder_file_is(exporter->finder, path, image))
			continue;
		found = sampled->done = true;
		OP_TRY(op_binary_open(exporter->finder, image,
				      &exporter->binaries[sampled->image]));
		if (!op_identity_is_known(&image->identity))
			OP_TRY(op_profile_warn(exporter->profile,
					       "warning: %s is matched by its name alone, as the "
					       "session has no identity for it",
					       path));
	}
	if (found)
		return NULL;
	OP_SCOPED(op_linkage) readable = NULL;
	OP_TRY(op_linkage_open(path, &readable));
	return refuse_unsampled(exporter, path);
}

/* Binaries that share a name get NAME.SUFFIX, NAME.2.SUFFIX and so on. */
static struct op_error *name_output(struct exporter *exporter, const char *path)
{
	const struct op_export_settings *settings = exporter->settings;
	if (!exporter->into_directory)
		return op_strings_add(&exporter->outputs, settings->output);
	OP_TRY(op_file_make_dirs(settings->output, 0777));
	for (unsigned number = 1;; number++) {
		OP_LOCAL(op_buffer) name = { 0 };
		op_buffer_printf(&name, "%s%s%s", settings->output,
				 op_text_ends_with(settings->output, "/") ? "" : "/",
				 op_text_base_name(path));
		if (number > 1)
			op_buffer_printf(&name, ".%u", number);
		op_buffer_printf(&name, "%s", settings->format->suffix);
		OP_TRY(op_buffer_check(&name));
		if (!op_strings_contain(&exporter->outputs, op_buffer_text(&name)))
			return op_strings_add(&exporter->outputs, op_buffer_text(&name));
	}
}

static struct op_error *export_file(struct exporter *exporter, const char *path)
{
	close_binaries(exporter);
	OP_TRY(open_images(exporter, path));
	OP_TRY(name_output(exporter, path));
	OP_TRY(op_convert(exporter->profile, exporter->settings, exporter->binaries, path,
			  exporter->outputs.items[exporter->outputs.count - 1]));
	exporter->written++;
	return NULL;
}

/* A stripped copy may have been found first, and serves for the code alone. */
static const char *fullest_copy(struct op_binary *binary)
{
	const char *code = op_binary_path(binary, OP_FILE_CODE);
	const char *named = op_binary_path(binary, OP_FILE_SYMBOLS);
	OP_SCOPED(op_linkage) linkage = NULL;
	if (code && named && strcmp(code, named) != 0)
		op_error_free(op_linkage_open(named, &linkage));
	return linkage && op_linkage_has_section(linkage, ".text") ? named : code;
}

static struct op_error *export_found(struct exporter *exporter, const struct op_image *image)
{
	OP_SCOPED(op_binary) binary = NULL;
	OP_TRY(op_binary_open(exporter->finder, image, &binary));
	const char *path = fullest_copy(binary);
	if (!path)
		return op_error_suggest(op_error_new("no copy of it was found"),
					"say where to look with -p or --root");
	return export_file(exporter, path);
}

static struct op_error *report_failure(const struct exporter *exporter, const char *name,
				       const struct op_error *err)
{
	return op_strings_addf(exporter->profile->messages, "no profile of %s: %s%s%s", name,
			       err->cause, err->remedy ? "; " : "", err->remedy ? err->remedy : "");
}

/* A long session has thousands of binaries, so only the first failures, which have most samples,
 * are explained. */
static struct op_error *export_the_rest(struct exporter *exporter)
{
	size_t failures = 0;
	OP_VEC_EACH(sampled, &exporter->sampled) {
		OP_SCOPED(op_error) err =
			sampled->done ? NULL : export_found(exporter, sampled->recorded);
		if (err && ++failures <= MOST_LISTED)
			OP_TRY(report_failure(exporter, name_of(exporter, sampled), err));
	}
	if (failures <= MOST_LISTED)
		return NULL;
	return op_strings_addf(exporter->profile->messages,
			       "no profile of %zu more with fewer samples; name one to see why",
			       failures - MOST_LISTED);
}

static struct op_error *export_each(struct exporter *exporter, const struct op_strings *named)
{
	OP_VEC_EACH(path, named) {
		OP_SCOPED(op_error) err = export_file(exporter, *path);
		if (err)
			OP_TRY(report_failure(exporter, *path, err));
	}
	const size_t failed = named->count - exporter->written;

	if (exporter->settings->all)
		OP_TRY(export_the_rest(exporter));
	if (failed)
		return op_error_new("%zu of the %zu binaries named got no profile", failed,
				    named->count);
	return exporter->written ? NULL : op_error_new("no binary got a profile");
}

struct op_error *op_export_binaries(const struct op_profile *profile,
				    const struct op_export_settings *settings,
				    const struct op_search *search)
{
	OP_LOCAL(exporter) exporter = { .profile = profile, .settings = settings };
	exporter.binaries = calloc(profile->images.count + 1, sizeof(struct op_binary *));
	if (!exporter.binaries)
		return op_error_no_memory();
	OP_TRY(op_finder_new(search, &exporter.finder));
	OP_VEC_EACH(image, &profile->images)
		OP_TRY(op_finder_note_image(exporter.finder, image->recorded));
	OP_TRY(list_sampled(&exporter));

	struct stat status;
	const bool several = settings->all || search->named.count > 1;
	const bool exists = !stat(settings->output, &status);
	const bool is_directory = exists && S_ISDIR(status.st_mode);
	if (several && !is_directory && (exists || !strcmp(settings->output, "-")))
		return op_error_suggest(op_error_new("%s is not a directory", settings->output),
					"each binary gets a file of its own: give -o a directory");
	exporter.into_directory =
		several || is_directory || op_text_ends_with(settings->output, "/");
	if (several)
		return export_each(&exporter, &search->named);
	return op_error_within(export_file(&exporter, search->named.items[0]), "no profile of %s",
			       search->named.items[0]);
}
