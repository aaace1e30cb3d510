#include "pp/report/report.h"

#include <errno.h>

#include "libop/base/cli.h"
#include "libop/base/terminal.h"
#include "pp/output/whole.h"

enum {
	DRAIN_BYTES = 1 << 16
};

static struct op_error *write_text(struct op_report *report)
{
	const char *path = report->options->output_file;
	OP_TRY(op_buffer_check(&report->text));
	if (!report->stream) {
		op_progress_end();
		OP_VEC_EACH(line, report->messages)
			op_cli_say("%s", *line);
		op_strings_release(report->messages);
		if (path)
			OP_TRY(op_output_spare_binary(path));
		report->stream = path ? fopen(path, "we") : stdout;
		if (!report->stream)
			return op_error_suggest(op_error_sys(errno, "cannot write %s", path),
						"give --output-file a place that you can write to");
	}
	const size_t size = report->text.size;
	if (fwrite(op_buffer_text(&report->text), 1, size, report->stream) != size)
		return op_error_sys(errno, "cannot write %s", path ? path : "the output");
	return NULL;
}

void op_report_drain(struct op_report *report)
{
	if (report->text.size < DRAIN_BYTES)
		return;
	if (!report->write_error)
		report->write_error = write_text(report);
	op_buffer_truncate(&report->text, 0);
}

struct op_error *op_report_close(struct op_report *report)
{
	OP_TRY(OP_MOVE(report->write_error));
	OP_TRY(write_text(report));
	if (report->stream != stdout && fclose(OP_MOVE(report->stream)))
		return op_error_sys(errno, "cannot write %s", report->options->output_file);
	return NULL;
}

void op_report_release(struct op_report *report)
{
	if (report->stream && report->stream != stdout)
		(void)fclose(report->stream);
	op_error_free(report->write_error);
	op_buffer_release(&report->text);
	op_profile_free(report->profile);
	op_profile_free(report->baseline);
}

bool op_report_shows(const struct op_report *report, const struct op_profile *profile,
		     struct op_row_ref part, struct op_row_ref whole)
{
	for (uint32_t column = 0; column < profile->columns.count; column++)
		if (op_report_percent(profile, part, whole, column) >= report->options->threshold)
			return true;
	return false;
}

struct op_error *op_report_totals(const struct op_profile *profile, struct op_rows *whole)
{
	OP_TRY(op_rows_add(whole, OP_WHOLE_KEY, 0, (struct op_tally){ 0 }, NULL));
	OP_VEC_EACH(column, &profile->columns)
		OP_TRY(op_rows_add(whole, OP_WHOLE_KEY, op_table_id(&profile->columns, column),
				   column->total, NULL));
	return NULL;
}

struct op_error *op_report_say_notes(const struct op_report *report)
{
	return op_profile_notes(report->profile, report->messages);
}
