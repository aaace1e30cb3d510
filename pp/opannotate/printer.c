#include "pp/opannotate/printer.h"

#include <inttypes.h>

#include "libop/base/escape.h"
#include "libop/base/file.h"
#include "libop/base/terminal.h"
#include "pp/profile/messages/preamble.h"
#include "pp/profile/percent.h"

enum {
	FIGURES_WIDTH = 14
};

struct op_error *op_printer_flush(struct op_printer *printer)
{
	OP_TRY(op_buffer_check(&printer->text));
	op_progress_end();
	OP_TRY(op_file_write(STDOUT_FILENO, "the output", printer->text.bytes, printer->text.size));
	op_buffer_truncate(&printer->text, 0);
	return NULL;
}

bool op_printer_shows(const struct op_printer *printer, struct op_row_ref row)
{
	const struct op_profile *profile = printer->annotation->profile;
	OP_VEC_EACH(column, &profile->columns) {
		const struct op_tally tally =
			op_row_tally(row, op_table_id(&profile->columns, column));
		if (op_column_percent(column, tally, column->total) >= printer->threshold)
			return true;
	}
	return false;
}

struct op_error *op_printer_warn_only_of_shown(const struct op_printer *printer)
{
	const struct op_annotation *annotation = printer->annotation;
	OP_LOCAL(op_ids) shown = { 0 };
	const struct op_row_ids images = op_children_of(&annotation->code_below, OP_NONE);
	OP_VEC_EACH(image, &images) {
		/* A source file's samples can be spread over any of its binary's functions. */
		const struct op_row_ids rows = op_children_of(&annotation->code_below, *image);
		OP_VEC_EACH(row, &rows)
			if (op_printer_shows(printer, (struct op_row_ref){
							      &annotation->code,
							      printer->assembly ? *row : *image }))
				OP_TRY(op_vec_push(&shown,
						   op_annotation_function(annotation, *row)));
	}
	return op_profile_warn_only_of(annotation->profile, &shown);
}

void op_print_figures(struct op_printer *printer, struct op_row_ref row)
{
	const struct op_profile *profile = printer->annotation->profile;
	const char *gap = "";
	OP_VEC_EACH(column, &profile->columns) {
		if (!column->total.samples)
			continue; /* it has only branches */
		if (row.row == OP_NONE) {
			op_buffer_printf(&printer->text, "%s%*s", gap, FIGURES_WIDTH, "");
		} else {
			const struct op_tally tally =
				op_row_tally(row, op_table_id(&profile->columns, column));
			const double percent = op_column_percent(column, tally, column->total);
			op_buffer_printf(&printer->text, "%s%6" PRIu64 " %s", gap,
					 op_column_amount(column, tally),
					 op_format_percent(percent, false).text);
		}
		gap = "  ";
	}
}

void op_print_prefix(struct op_printer *printer, struct op_row_ref row)
{
	op_print_figures(printer, row);
	op_buffer_printf(&printer->text, " :");
}

void op_print_comment_text(struct op_printer *printer, const char *text)
{
	OP_LOCAL(op_buffer) escaped = { 0 };
	op_escape_text(&escaped, text);
	printer->text.failed |= escaped.failed;
	const char *rest = op_buffer_text(&escaped);
	for (const char *end; (end = strstr(rest, "*/")); rest = end + 2)
		op_buffer_printf(&printer->text, "%.*s*\\x2f", (int)(end - rest), rest);
	op_buffer_printf(&printer->text, "%s", rest);
}

bool op_print_source_line(struct op_printer *printer, struct op_line line)
{
	size_t size = 0;
	const char *text = op_source_file_line(&printer->annotation->sources.files.items[line.file],
					       line.number, &size);
	for (size_t at = 0; at < size;) {
		const size_t length = text[at] == '\t' ? 1 : op_escape_printable_length(text + at);
		if (length)
			op_buffer_append(&printer->text, text + at, length);
		else
			op_buffer_printf(&printer->text, "\\x%02x", (unsigned char)text[at]);
		at += OP_MAX(length, 1);
	}
	return text;
}

void op_print_function_total(struct op_printer *printer, uint32_t row)
{
	struct op_annotation *annotation = printer->annotation;
	const uint32_t function = op_annotation_function(annotation, row);
	op_buffer_printf(&printer->text, " /* ");
	op_print_comment_text(printer, op_profile_function_name(annotation->profile, function));
	op_buffer_printf(&printer->text, " total: ");
	op_print_figures(printer, (struct op_row_ref){ &annotation->code, row });
	op_buffer_printf(&printer->text, " */");
}

static void comment_lines(struct op_printer *printer, const struct op_strings *lines)
{
	OP_VEC_EACH(line, lines) {
		op_buffer_printf(&printer->text, " * ");
		op_print_comment_text(printer, *line);
		op_buffer_u8(&printer->text, '\n');
	}
}

struct op_error *op_print_heading(struct op_printer *printer)
{
	OP_LOCAL(op_strings) lines = { 0 };
	OP_TRY(op_profile_preamble(printer->annotation->profile, &lines));
	OP_TRY(op_profile_note_skid(printer->annotation->profile, &lines));
	if (printer->annotation->samples_without_file && !printer->assembly)
		OP_TRY(op_strings_addf(&lines,
				       "Note: %" PRIu64 " samples are in code without line "
				       "information, and are not shown",
				       printer->annotation->samples_without_file));
	op_buffer_printf(&printer->text, "/* \n");
	comment_lines(printer, &printer->summary);
	comment_lines(printer, &lines);
	op_buffer_printf(&printer->text, " */\n");
	return NULL;
}
