#include "pp/views/text/layout.h"

#include <inttypes.h>

#include "libop/base/escape.h"
#include "pp/profile/messages/preamble.h"

enum width {
	WIDTH_VMA = 9,
	WIDTH_WIDE_VMA = 17,
	WIDTH_SAMPLES = 9,
	WIDTH_RUNNING_SAMPLES = 14,
	WIDTH_PERCENT = 9,
	WIDTH_RUNNING_PERCENT = 11,
	WIDTH_DIFFERENCE = 10,
	WIDTH_SOURCE = 28,
	WIDTH_IMAGE = 25,
};

struct op_error *op_layout_preamble(struct op_report *report)
{
	if (op_report_has(report, OP_OPTION_NO_HEADER))
		return op_profile_notes(report->profile, report->messages);
	OP_LOCAL(op_strings) lines = { 0 };
	OP_TRY(op_profile_preamble(report->profile, &lines));
	OP_VEC_EACH(line, &lines) {
		op_escape_text(&report->text, *line);
		op_buffer_u8(&report->text, '\n');
	}
	return NULL;
}

void op_layout_release(struct op_layout *layout)
{
	free(layout->running);
}

void op_layout_measure(struct op_layout *layout, const op_symbol_list *rows)
{
	OP_VEC_EACH(row, rows) {
		const char *owner = op_profile_image_name(row->profile, row->owner, true);
		if (!layout->first_owner)
			layout->first_owner = owner;
		layout->application |= strcmp(owner, layout->first_owner) != 0;
		layout->image |= row->owner != op_symbol_row_image(row);
		layout->wide_vma |=
			op_profile_function(row->profile, row->function)->vaddr > UINT32_MAX;
	}
}

/* Writes the padding that was held back, and returns where the field starts. */
static size_t begin_field(struct op_layout *layout)
{
	struct op_buffer *text = &layout->report->text;
	uint8_t *spaces = layout->padding ? op_buffer_extend(text, layout->padding) : NULL;
	if (spaces)
		memset(spaces, ' ', layout->padding);
	return text->size;
}

static void end_field(struct op_layout *layout, size_t start, size_t width)
{
	const struct op_buffer *text = &layout->report->text;
	size_t characters = 0;
	for (size_t at = start; at < text->size; at++)
		characters += (text->bytes[at] & 0xc0) != 0x80;
	layout->padding = characters < width ? width - characters : 1;
}

static void put_text(struct op_layout *layout, size_t width, const char *text)
{
	const size_t start = begin_field(layout);
	op_escape_text(&layout->report->text, text);
	end_field(layout, start, width);
}

static void put_number(struct op_layout *layout, size_t width, uint64_t number)
{
	char digits[24];
	(void)snprintf(digits, sizeof digits, "%" PRIu64, number);
	put_text(layout, width, digits);
}

static void end_line(struct op_layout *layout)
{
	op_buffer_u8(&layout->report->text, '\n');
	layout->padding = 0;
	op_report_write_pending(layout->report);
}

static void write_titles(struct op_layout *layout)
{
	const struct op_report_options *options = layout->report->options;
	const struct {
		bool shown;
		size_t width;
		const char *title, *in_time;
	} of_column[] = {
		{ layout->self, WIDTH_SAMPLES, "samples", "ms" },
		{ options->has[OP_OPTION_ACCUMULATED], WIDTH_RUNNING_SAMPLES, "cum. samples",
		  "cum. ms" },
		{ layout->self, WIDTH_PERCENT, "%", "%" },
		{ options->has[OP_OPTION_ACCUMULATED], WIDTH_RUNNING_PERCENT, "cum. %", "cum. %" },
		{ layout->pairing, WIDTH_DIFFERENCE, "diff %", "diff %" },
		{ layout->total, WIDTH_SAMPLES, "total", "total ms" },
		{ layout->total, WIDTH_PERCENT, "total %", "total %" },
	};
	if (options->has[OP_OPTION_SHOW_ADDRESS])
		put_text(layout, layout->wide_vma ? WIDTH_WIDE_VMA : WIDTH_VMA, "vma");
	OP_VEC_EACH(column, &layout->report->profile->columns)
		for (size_t i = 0; i < OP_COUNT_OF(of_column); i++)
			if (of_column[i].shown)
				put_text(layout, of_column[i].width,
					 column->in_time ? of_column[i].in_time
							 : of_column[i].title);
	if (options->has[OP_OPTION_DEBUG_INFO])
		put_text(layout, WIDTH_SOURCE, "linenr info");
	if (layout->image)
		put_text(layout, WIDTH_IMAGE, "image name");
	if (layout->application)
		put_text(layout, WIDTH_IMAGE, "app name");
	put_text(layout, 0, "symbol name");
	end_line(layout);
}

struct op_error *op_layout_open(struct op_layout *layout, const op_symbol_list *rows)
{
	const struct op_report_options *options = layout->report->options;
	layout->self = !options->has[OP_OPTION_INVERT];
	layout->total = options->has[OP_OPTION_INCLUSIVE] || options->has[OP_OPTION_TREE];
	op_layout_measure(layout, rows);
	layout->running =
		calloc(2 * layout->report->profile->columns.count, sizeof *layout->running);
	if (!layout->running)
		return op_error_no_memory();
	OP_TRY(op_layout_preamble(layout->report));
	if (!options->has[OP_OPTION_NO_HEADER])
		write_titles(layout);
	return NULL;
}

static void put_difference(struct op_layout *layout, const struct op_symbol_row *row,
			   uint32_t column)
{
	const struct op_change change = op_pairing_change(layout->pairing, row->self.row, column);
	if (row->profile == layout->report->baseline)
		put_text(layout, WIDTH_DIFFERENCE, "---");
	else if (change.before <= 0 && change.after > 0)
		put_text(layout, WIDTH_DIFFERENCE, "+++");
	else
		put_text(layout, WIDTH_DIFFERENCE, op_format_percent(change.relative, true).text);
}

/* A symbol that only the baseline has gets no share. */
static void put_share(struct op_layout *layout, size_t width, bool gone, double percent)
{
	put_text(layout, width, gone ? "---" : op_format_percent(percent, false).text);
}

static void put_column(struct op_layout *layout, const struct op_symbol_row *row,
		       struct op_row_ref whole, uint32_t column)
{
	const bool gone = row->profile == layout->report->baseline;
	const bool accumulated = op_report_has(layout->report, OP_OPTION_ACCUMULATED);
	const struct op_column *of = &row->profile->columns.items[column];
	const struct op_tally self = op_row_tally(row->self, column);
	struct op_tally *running = &layout->running[column];
	if (row->kind != OP_ROW_SYMBOL)
		running += layout->report->profile->columns.count;
	if (!gone)
		op_tally_add(running, self);
	if (layout->self)
		put_number(layout, WIDTH_SAMPLES, op_column_amount(of, self));
	if (accumulated)
		put_number(layout, WIDTH_RUNNING_SAMPLES, op_column_amount(of, *running));
	if (layout->self)
		put_share(layout, WIDTH_PERCENT, gone,
			  op_report_percent(row->profile, self, whole, column));
	if (accumulated)
		put_share(layout, WIDTH_RUNNING_PERCENT, gone,
			  op_report_percent(row->profile, *running, whole, column));
	if (layout->pairing)
		put_difference(layout, row, column);
	if (layout->total && row->kind != OP_ROW_SYMBOL) {
		layout->padding += WIDTH_SAMPLES + WIDTH_PERCENT;
	} else if (layout->total) {
		const struct op_tally total = op_row_tally(row->total, column);
		put_number(layout, WIDTH_SAMPLES, op_column_amount(of, total));
		put_share(layout, WIDTH_PERCENT, gone,
			  op_report_percent(row->profile, total, whole, column));
	}
}

static void put_names(struct op_layout *layout, const struct op_symbol_row *row)
{
	const struct op_report *report = layout->report;
	if (layout->image)
		put_text(layout, WIDTH_IMAGE,
			 op_report_image_name(report, row->profile, op_symbol_row_image(row)));
	if (layout->application)
		put_text(layout, WIDTH_IMAGE,
			 op_report_image_name(report, row->profile, row->owner));
	layout->padding += 2 * (size_t)row->depth;
	put_text(layout, 0, op_profile_function_name(row->profile, row->function));
	if (row->kind == OP_ROW_SELF)
		put_text(layout, 0, "[self]");
}

void op_layout_write(struct op_layout *layout, const struct op_symbol_row *row,
		     struct op_row_ref whole)
{
	struct op_report *report = layout->report;
	const struct op_shown_address place = op_symbol_row_address(report, row);
	layout->padding = row->kind == OP_ROW_SYMBOL ? 0 : 2;
	if (op_report_has(report, OP_OPTION_SHOW_ADDRESS)) {
		const size_t start = begin_field(layout);
		op_buffer_printf(&report->text, "%0*" PRIx64,
				 layout->wide_vma || place.vma > UINT32_MAX ? 16 : 8, place.vma);
		end_field(layout, start, WIDTH_VMA);
	}
	for (uint32_t column = 0; column < report->profile->columns.count; column++)
		put_column(layout, row, whole, column);
	if (place.position.file) {
		const size_t start = begin_field(layout);
		op_report_write_position(report, place.position);
		end_field(layout, start, WIDTH_SOURCE);
	} else if (op_report_has(report, OP_OPTION_DEBUG_INFO)) {
		put_text(layout, WIDTH_SOURCE, "(no location information)");
	}
	if (row->kind != OP_ROW_DETAIL)
		put_names(layout, row);
	end_line(layout);
}

void op_layout_write_nested(struct op_layout *layout, const op_symbol_list *rows,
			    struct op_row_ref whole)
{
	const size_t count = layout->report->profile->columns.count;
	memset(layout->running + count, 0, count * sizeof *layout->running);
	OP_VEC_EACH(row, rows)
		op_layout_write(layout, row, whole);
}
