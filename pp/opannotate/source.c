/* opannotate --source: whole files, with each line's samples before it. */
#include <fnmatch.h>
#include <inttypes.h>

#include "pp/opannotate/output_tree.h"
#include "pp/opannotate/printer.h"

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

static bool is_wanted(const struct op_printer *printer, uint32_t row)
{
	const struct op_annotation *annotation = printer->annotation;
	const char *path = annotation->sources.files.items[file_of(annotation, row)].path;
	return op_printer_shows(printer, (struct op_row_ref){ &annotation->lines, row }) &&
	       (!printer->include_files.count || matches_any(&printer->include_files, path)) &&
	       !matches_any(&printer->exclude_files, path);
}

static void put_file_total(struct op_printer *printer, const struct op_source_file *source,
			   uint32_t row)
{
	op_buffer_printf(&printer->text, "/* " FILE_TOTAL);
	op_print_comment_text(printer, source->path);
	op_buffer_printf(&printer->text, "\"\n * \n * ");
	op_print_figures(printer, (struct op_row_ref){ &printer->annotation->lines, row });
	op_buffer_printf(&printer->text, "\n */\n");
}

/* Adds the totals of the functions that begin on a line. Lines come in order, and *next, which
 * starts as 0, keeps the place. */
static void end_line(struct op_printer *printer, struct op_line line, size_t *next)
{
	for (; *next < printer->annotation->starts.count; ++*next) {
		const struct op_function_start *start = &printer->annotation->starts.items[*next];
		if (start->line.file > line.file ||
		    (start->line.file == line.file && start->line.number > line.number))
			break;
		if (start->line.file == line.file && start->line.number == line.number)
			op_print_function_total(printer, start->row);
	}
	op_buffer_u8(&printer->text, '\n');
}

static struct op_error *put_lines(struct op_printer *printer, uint32_t row)
{
	const struct op_annotation *annotation = printer->annotation;
	struct op_line line = { file_of(annotation, row), 1 };
	const struct op_source_file *source = &annotation->sources.files.items[line.file];
	size_t next = 0;
	for (; line.number <= source->line_starts.count; line.number++) {
		op_print_prefix(printer,
				(struct op_row_ref){ &annotation->lines,
						     op_annotation_line_row(annotation, line) });
		op_print_source_line(printer, line);
		end_line(printer, line, &next);
	}

	const struct op_row_ids sampled = op_children_of(&annotation->lines_below, row);
	OP_VEC_EACH(id, &sampled) {
		line.number = (uint32_t)annotation->lines.rows.items[*id].key.subject;
		if (line.number && line.number <= source->line_starts.count)
			continue;
		op_print_prefix(printer, (struct op_row_ref){ &annotation->lines, *id });
		if (line.number)
			op_buffer_printf(&printer->text, "/* line %" PRIu32 ", %s */", line.number,
					 source->found ? "past the end of the file"
						       : "of a file that was not found");
		else
			op_buffer_printf(&printer->text, "/* code that belongs to no one line */");
		end_line(printer, line, &next);
		if (line.number && source->found)
			OP_TRY(op_source_files_warn(
				&printer->annotation->sources, annotation->profile,
				OP_SOURCE_CHANGED,
				"warning: %s has fewer lines than the file that was "
				"compiled, so it is another version.",
				source->found));
	}
	return NULL;
}

static struct op_error *put_file(struct op_printer *printer, uint32_t row)
{
	struct op_annotation *annotation = printer->annotation;
	const uint32_t file = file_of(annotation, row);
	OP_TRY(op_source_files_read(&annotation->sources, file, annotation->profile));
	const struct op_source_file *source = &annotation->sources.files.items[file];
	if (!printer->output_dir) {
		put_file_total(printer, source, row);
		OP_TRY(put_lines(printer, row));
		return op_printer_flush(printer);
	}
	/* The comments come last, so that line numbers hold. */
	OP_TRY(put_lines(printer, row));
	put_file_total(printer, source, row);
	OP_TRY(op_print_heading(printer));
	OP_TRY(op_output_tree_write(printer->output_dir, source->path, &printer->text, FILE_TOTAL));
	op_buffer_truncate(&printer->text, 0);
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
		const enum op_image_kind kind = op_profile_image(profile, image)->kind;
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

struct op_error *op_print_source(struct op_printer *printer)
{
	OP_TRY(op_annotation_add_lines(printer->annotation));
	const struct op_row_ids files = op_children_of(&printer->annotation->lines_below, OP_NONE);
	if (!files.count)
		return refuse_for_lack_of_lines(printer->annotation);
	OP_TRY(op_printer_warn_only_of_shown(printer));
	if (!printer->output_dir)
		OP_TRY(op_print_heading(printer));
	bool any = false;
	OP_VEC_EACH(row, &files) {
		if (!is_wanted(printer, *row))
			continue;
		any = true;
		OP_TRY(put_file(printer, *row));
	}
	return any ? NULL
		   : op_error_suggest(op_error_new("no source file is left to show"),
				      "loosen --threshold, --include-file or --exclude-file");
}
