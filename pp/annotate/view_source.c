/* opannotate --source: whole files, with each line's samples before it. */
#include <fnmatch.h>
#include <inttypes.h>

#include "pp/annotate/output_tree.h"
#include "pp/annotate/page.h"

#define FILE_TOTAL "\n * Total samples for file : \""

static bool matches_any(const struct op_strings *globs, const char *path)
{
	OP_VEC_EACH(glob, globs)
		if (!fnmatch(*glob, path, 0) || !fnmatch(*glob, op_text_base_name(path), 0))
			return true;
	return false;
}

static uint32_t file_of(const struct op_annotation *annotation, uint32_t row)
{
	return (uint32_t)annotation->lines.rows.items[row].key.subject;
}

static bool is_wanted(const struct op_page *page, uint32_t row)
{
	const struct op_annotation *annotation = page->annotation;
	const struct op_annotate_options *options = page->options;
	const char *path = annotation->sources.files.items[file_of(annotation, row)].path;
	return op_page_shows(page, (struct op_row_ref){ &annotation->lines, row }) &&
	       (!options->include_files.count || matches_any(&options->include_files, path)) &&
	       !matches_any(&options->exclude_files, path);
}

static void put_file_total(struct op_page *page, const struct op_source_file *source, uint32_t row)
{
	op_buffer_printf(&page->text, "/* " FILE_TOTAL);
	op_page_comment_text(page, source->path);
	op_buffer_printf(&page->text, "\"\n * \n * ");
	op_page_figures(page, (struct op_row_ref){ &page->annotation->lines, row });
	op_buffer_printf(&page->text, "\n */\n");
}

/* Adds the totals of the functions that begin on a line. Lines come in order, and *next, which
 * starts as 0, keeps the place. */
static void end_line(struct op_page *page, struct op_line line, size_t *next)
{
	for (; *next < page->annotation->starts.count; ++*next) {
		const struct op_function_start *start = &page->annotation->starts.items[*next];
		if (start->line.file > line.file ||
		    (start->line.file == line.file && start->line.number > line.number))
			break;
		if (start->line.file == line.file && start->line.number == line.number)
			op_page_function_total(page, start->row);
	}
	op_buffer_u8(&page->text, '\n');
}

static struct op_error *put_lines(struct op_page *page, uint32_t row)
{
	const struct op_annotation *annotation = page->annotation;
	struct op_line line = { file_of(annotation, row), 1 };
	const struct op_source_file *source = &annotation->sources.files.items[line.file];
	size_t next = 0;
	for (; line.number <= source->line_starts.count; line.number++) {
		op_page_prefix(page,
			       (struct op_row_ref){ &annotation->lines,
						    op_annotation_line_row(annotation, line) });
		op_page_source_line(page, line);
		end_line(page, line, &next);
	}

	const struct op_row_ids sampled = op_children_of(&annotation->lines_below, row);
	OP_VEC_EACH(id, &sampled) {
		line.number = (uint32_t)annotation->lines.rows.items[*id].key.subject;
		if (line.number && line.number <= source->line_starts.count)
			continue;
		op_page_prefix(page, (struct op_row_ref){ &annotation->lines, *id });
		if (line.number)
			op_buffer_printf(&page->text, "/* line %" PRIu32 ", %s */", line.number,
					 source->found ? "past the end of the file"
						       : "of a file that was not found");
		else
			op_buffer_printf(&page->text, "/* code that belongs to no one line */");
		end_line(page, line, &next);
		if (line.number && source->found)
			OP_TRY(op_sources_warn(&page->annotation->sources, annotation->profile,
					       OP_SOURCE_CHANGED,
					       "warning: %s has fewer lines than the file that was "
					       "compiled, so it is another version.",
					       source->found));
	}
	return NULL;
}

static struct op_error *put_file(struct op_page *page, uint32_t row)
{
	struct op_annotation *annotation = page->annotation;
	const uint32_t file = file_of(annotation, row);
	OP_TRY(op_sources_read(&annotation->sources, file, annotation->profile));
	const struct op_source_file *source = &annotation->sources.files.items[file];
	if (!page->options->output_dir) {
		put_file_total(page, source, row);
		OP_TRY(put_lines(page, row));
		return op_page_flush(page);
	}
	/* The comments come last, so that line numbers hold. */
	OP_TRY(put_lines(page, row));
	put_file_total(page, source, row);
	OP_TRY(op_page_heading(page));
	OP_TRY(op_output_tree_write(page->options->output_dir, source->path, &page->text,
				    FILE_TOTAL));
	op_buffer_truncate(&page->text, 0);
	return NULL;
}

/* The advice is for the binary with most samples. */
static struct op_error *refuse_for_lack_of_lines(const struct op_annotation *annotation)
{
	struct op_error *err = op_error_new("no debug information was found for any sampled code");
	const struct op_profile *profile = annotation->profile;
	const struct op_row_ids images = op_children_of(&annotation->code_below, OP_NONE);
	OP_VEC_EACH(row, &images) {
		const uint32_t image = (uint32_t)annotation->code.rows.items[*row].key.subject;
		const enum op_image_kind kind = profile->session.images.items[image].kind;
		const struct op_binary *binary = op_profile_opened_binary(profile, image);
		if (binary && kind != OP_IMAGE_UNKNOWN && kind != OP_IMAGE_ANON)
			return op_error_suggest(
				err,
				"%s; opreport --explain says where they were looked "
				"for, and --assembly needs none",
				op_binary_fix_for_lines(binary));
	}
	return op_error_suggest(err, "--assembly shows the sampled addresses");
}

struct op_error *op_view_source(struct op_page *page)
{
	OP_TRY(op_annotation_add_lines(page->annotation));
	const struct op_row_ids files = op_children_of(&page->annotation->lines_below, OP_NONE);
	if (!files.count)
		return refuse_for_lack_of_lines(page->annotation);
	OP_TRY(op_page_warn_of_shown(page));
	if (!page->options->output_dir)
		OP_TRY(op_page_heading(page));
	bool any = false;
	OP_VEC_EACH(row, &files) {
		if (!is_wanted(page, *row))
			continue;
		any = true;
		OP_TRY(put_file(page, *row));
	}
	return any ? NULL
		   : op_error_suggest(op_error_new("no source file is left to show"),
				      "loosen --threshold, --include-file or --exclude-file");
}
