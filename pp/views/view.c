#include "pp/views/view.h"

#include <errno.h>
#include <inttypes.h>

#include "libop/base/cli.h"
#include "libop/base/escape.h"
#include "libop/base/terminal.h"
#include "pp/output/command.h"
#include "pp/output/file.h"

enum {
	PENDING_BYTES = 1 << 16
};

static struct op_error *write_text(struct op_report *report)
{
	const char *path = report->options->output_file;
	OP_TRY(op_buffer_check(&report->text));
	if (!report->begun) {
		op_progress_end();
		OP_VEC_EACH(line, report->messages)
			op_cli_say("%s", *line);
		op_strings_release(report->messages);
	}
	report->begun = true;
	if (path)
		return op_output_write(path, &report->text);
	const size_t size = report->text.size;
	if (fwrite(op_buffer_text(&report->text), 1, size, stdout) != size)
		return op_error_sys(errno, "cannot write the output");
	return NULL;
}

/* An output file is replaced in one step, so all of its text is kept until the end. */
void op_report_write_pending(struct op_report *report)
{
	if (report->text.size < PENDING_BYTES || report->options->output_file)
		return;
	if (!report->write_error)
		report->write_error = write_text(report);
	op_buffer_truncate(&report->text, 0);
}

struct op_error *op_report_close(struct op_report *report)
{
	OP_TRY(OP_MOVE(report->write_error));
	return write_text(report);
}

void op_report_release(struct op_report *report)
{
	op_error_free(report->write_error);
	op_buffer_release(&report->text);
	op_profile_free(report->profile);
	op_profile_free(report->baseline);
}

bool op_report_shows(const struct op_report *report, struct op_row_ref part,
		     struct op_row_ref whole)
{
	const struct op_profile *profile = report->profile;
	for (uint32_t column = 0; column < profile->columns.count; column++)
		if (op_report_percent(profile, op_row_tally(part, column), whole, column) >=
		    report->options->threshold)
			return true;
	return false;
}

void op_report_write_position(struct op_report *report, struct op_source_position position)
{
	const bool full = op_report_has(report, OP_OPTION_LONG_FILENAMES);
	op_escape_text(&report->text, full ? position.file : op_text_base_name(position.file));
	op_buffer_printf(&report->text, ":%" PRIu32, position.line);
}

void op_report_repeat_paths(const struct op_report_options *options, struct op_buffer *line)
{
	const struct op_profile_options *common = &options->common;
	if (common->session_dir)
		op_command_word(line, " --session-dir=", common->session_dir);
	if (common->search.root)
		op_command_word(line, " -R ", common->search.root);
	for (const char **path = common->search.image_paths; path && *path; path++)
		op_command_word(line, " -p ", *path);
}

uint64_t op_report_bursts(const struct op_profile *profile)
{
	uint64_t bursts = 0;
	OP_VEC_EACH(entry, &profile->ledger)
		bursts += op_ledger_is_burst_end(entry->item) ? entry->value : 0;
	return bursts;
}
