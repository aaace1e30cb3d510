#include "pp/annotate/source_files.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>

#include "libop/base/file.h"

enum {
	SOURCE_LIMIT_BYTES = 256 << 20
};

void op_source_files_release(struct op_source_files *sources)
{
	OP_VEC_EACH(source, &sources->files) {
		free(source->path);
		free(source->found);
		op_buffer_release(&source->text);
		op_vec_release(&source->line_starts);
	}
	op_table_release(&sources->files);
	op_table_release(&sources->spellings);
	op_strings_release(&sources->search_dirs);
	op_strings_release(&sources->base_dirs);
	for (size_t i = 0; i < OP_COUNT_OF(sources->warnings); i++) {
		op_strings_release(&sources->warnings[i].lines);
		op_notice_release(&sources->warnings[i].notice);
	}
}

struct op_error *op_source_files_warn(struct op_source_files *sources,
				      const struct op_profile *profile,
				      enum op_source_problem problem, const char *format, ...)
{
	OP_AUTO_FREE char *line = OP_FORMAT_ARGUMENTS(format);
	if (!line)
		return op_error_no_memory();
	struct op_source_warnings *warnings = &sources->warnings[problem];
	if (op_strings_contain(&warnings->lines, line))
		return NULL;
	OP_TRY(op_strings_add(&warnings->lines, line));

	const size_t count = warnings->lines.count;
	char summary[96];
	OP_SET_TEXT(summary, "warning: %zu more %s.", count - op_notice_named(count),
		    problem == OP_SOURCE_MISSING ? "source files could not be read"
						 : "warnings of edited source files are left out");
	return op_notice_set(&warnings->notice, warnings->lines.items, count, summary,
			     profile->messages);
}

/* Removes ".", ".." and doubled slashes. A relative path keeps any ".." at its start. */
static struct op_error *normalise(const char *path, struct op_buffer *out)
{
	OP_LOCAL(op_strings) parts = { 0 };
	OP_LOCAL_VEC(const char *) kept = { 0 };
	OP_TRY(op_strings_split(&parts, path, '/'));
	const bool absolute = *path == '/';
	OP_VEC_EACH(part, &parts) {
		const bool up = !strcmp(*part, "..");
		if (up && kept.count && strcmp(kept.items[kept.count - 1], "..") != 0)
			kept.count--;
		else if (up ? !absolute : strcmp(*part, ".") != 0)
			OP_TRY(op_vec_push(&kept, *part));
	}
	OP_VEC_EACH(part, &kept)
		op_buffer_printf(out, "%s%s", absolute || out->size ? "/" : "", *part);
	return op_buffer_check(out);
}

static struct op_error *add_file(struct op_source_files *sources, struct op_binary *binary,
				 const char *spelling, uint32_t *file)
{
	OP_LOCAL(op_buffer) path = { 0 };
	OP_TRY(normalise(spelling, &path));
	const uint64_t key = op_checksum_of(op_buffer_text(&path), path.size);
	struct op_source_file *source = op_table_put(&sources->files, &key);
	if (!source)
		return op_error_no_memory();
	if (!source->path) {
		source->spelling = spelling;
		OP_TRY(op_text_set(&source->path, op_buffer_text(&path)));
	}
	const char *built = op_binary_path(binary, OP_FILE_DEBUG);
	struct stat status;
	if (built && !stat(built, &status) &&
	    (!source->binary || status.st_mtime < source->binary_time)) {
		source->binary = built;
		source->binary_time = status.st_mtime;
	}
	*file = op_table_id(&sources->files, source);
	return NULL;
}

struct op_error *op_source_files_line_at(struct op_source_files *sources, struct op_binary *binary,
					 uint64_t vaddr, struct op_line *out)
{
	struct op_source_position position;
	if (!op_binary_position(binary, vaddr, &position) || !position.file) {
		*out = (struct op_line){ OP_NONE, 0 };
		return NULL;
	}
	const uint64_t key = (uintptr_t)position.file;
	struct op_source_spelling *known = op_table_find(&sources->spellings, &key);
	if (!known) {
		uint32_t file = 0;
		OP_TRY(add_file(sources, binary, position.file, &file));
		known = op_table_put(&sources->spellings, &key);
		if (!known)
			return op_error_no_memory();
		known->file = file;
	}
	*out = (struct op_line){ known->file, position.line };
	return NULL;
}

static struct op_error *add_under(const struct op_strings *dirs, const char *path,
				  struct op_strings *places)
{
	OP_VEC_EACH(dir, dirs)
		OP_TRY(op_strings_addf(places, "%s/%s", *dir, path + (*path == '/')));
	return NULL;
}

/* The file's name alone is never tried: another directory's util.c would look just as right. */
static struct op_error *list_places(const struct op_source_files *sources,
				    const struct op_source_file *source, struct op_strings *places)
{
	OP_VEC_EACH(dir, &sources->base_dirs) {
		OP_LOCAL(op_buffer) base = { 0 };
		OP_TRY(normalise(*dir, &base));
		if (op_text_starts_with(source->path, op_buffer_text(&base)) &&
		    source->path[base.size] == '/')
			OP_TRY(add_under(&sources->search_dirs, source->path + base.size, places));
	}
	OP_TRY(add_under(&sources->search_dirs, source->path, places));
	OP_TRY(op_strings_add(places, source->spelling)); /* its ".." may follow a link */
	return op_strings_add(places, source->path);
}

static struct op_error *index_lines(struct op_source_files *sources, struct op_source_file *source,
				    const char *place, const struct op_profile *profile)
{
	OP_TRY(op_text_set(&source->found, place));
	for (size_t at = 0; at < source->text.size; at++)
		if (!at || source->text.bytes[at - 1] == '\n')
			OP_TRY(op_vec_push(&source->line_starts, at));
	struct stat status;
	if (!source->binary || stat(place, &status) || status.st_mtime <= source->binary_time)
		return NULL;
	return op_source_files_warn(
		sources, profile, OP_SOURCE_CHANGED,
		"warning: %s is newer than %s; if it was edited, samples are beside "
		"the wrong lines.",
		place, source->binary);
}

struct op_error *op_source_files_read(struct op_source_files *sources, uint32_t file,
				      const struct op_profile *profile)
{
	struct op_source_file *source = &sources->files.items[file];
	if (source->looked_for)
		return NULL;
	source->looked_for = true;
	OP_LOCAL(op_strings) places = { 0 };
	OP_TRY(list_places(sources, source, &places));
	OP_VEC_EACH(place, &places) {
		OP_SCOPED(op_error) err =
			op_file_read(AT_FDCWD, *place, SOURCE_LIMIT_BYTES, &source->text);
		if (!err)
			return index_lines(sources, source, *place, profile);
		op_buffer_release(&source->text);
		if (err->errnum != ENOENT && err->errnum != ENOTDIR)
			OP_TRY(op_source_files_warn(sources, profile, OP_SOURCE_MISSING,
						    "warning: %s", err->cause));
	}
	if (sources->may_be_missing)
		return NULL;
	return op_source_files_warn(
		sources, profile, OP_SOURCE_MISSING,
		"warning: the source %s could not be found; say where it is with "
		"--search-dirs and --base-dirs.",
		source->path);
}

const char *op_source_file_line(const struct op_source_file *source, uint64_t number, size_t *size)
{
	if (!number || number > source->line_starts.count)
		return NULL;
	const char *text = op_buffer_text(&source->text);
	const size_t start = source->line_starts.items[number - 1];
	size_t end = number < source->line_starts.count ? source->line_starts.items[number]
							: source->text.size;
	end -= end > start && text[end - 1] == '\n';
	end -= end > start && text[end - 1] == '\r';
	*size = end - start;
	return text + start;
}
