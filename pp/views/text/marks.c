/* --marks: each mark's time, and what to call it after --since or --until. */
#include "libop/base/escape.h"
#include "pp/output/command.h"
#include "pp/profile/timeline.h"
#include "pp/views/view.h"

#define ROW_FORMAT "%-24s "

struct op_error *op_view_marks(struct op_report *report)
{
	const struct op_profile *profile = report->profile;
	if (!profile->timeline.marks.count)
		return op_profile_warn(
			profile,
			"There are no marks%s; opcontrol --mark=TEXT makes one while "
			"the daemon records.",
			profile->windowed ? " in that time" : "");
	if (!op_report_has(report, OP_OPTION_NO_HEADER))
		op_buffer_printf(&report->text, ROW_FORMAT "%s\n", "time", "mark");
	OP_VEC_EACH(mark, &profile->timeline.marks) {
		const struct op_placed_mark *placed = op_profile_placed_mark(profile, mark);
		if (!placed)
			continue;
		OP_LOCAL(op_buffer) name = { 0 };
		OP_LOCAL(op_buffer) quoted = { 0 };
		op_marks_write_time(op_profile_marks(profile), placed, 0, &name);
		OP_TRY(op_buffer_check(&name));
		op_command_word(&quoted, "", op_buffer_text(&name));
		OP_TRY(op_buffer_check(&quoted));
		op_buffer_printf(&report->text, ROW_FORMAT,
				 op_profile_time_text(profile, mark->span, mark->time_ns).text);
		op_escape_text(&report->text, op_buffer_text(&quoted));
		op_buffer_u8(&report->text, '\n');
		op_report_write_pending(report);
	}
	return NULL;
}
