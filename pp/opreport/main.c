/* opreport: where the samples fell, by image, symbol, address or caller. */
#include "libop/base/terminal.h"
#include "pp/opreport/options.h"
#include "pp/profile/load/load.h"

static struct op_error *run(const struct op_report_options *options, const struct op_view *view,
			    struct op_strings *messages)
{
	OP_LOCAL(op_report) report = { .options = options, .messages = messages };
	if (view->needs & OP_LOADS_ITSELF)
		return view->write(&report);
	op_progress_begin();
	if (options->specs.differential) {
		struct op_profile_request earlier = options->request;
		earlier.spec = &options->specs.baseline;
		OP_TRY(op_profile_load(&earlier, messages, &report.baseline));
	}
	OP_TRY(op_profile_load(&options->request, messages, &report.profile));
	if (view->needs & OP_NEEDS_CALLERS && !report.profile->has_stacks)
		OP_TRY(op_profile_warn(report.profile,
				       "warning: no call stacks were recorded, so no callers are "
				       "known; record with opcontrol --callgraph=N or operf -g."));
	OP_TRY(view->write(&report));
	return op_report_close(&report);
}

int main(int argc, const char **argv)
{
	OP_LOCAL(op_report_options) options = { 0 };
	struct op_strings messages = { 0 };
	struct op_view view = { 0 };
	bool answered = false;
	struct op_error *err = op_report_options_parse(argc, argv, &options, &view, &answered);
	if (!err && !answered)
		err = run(&options, &view, &messages);
	return op_profile_finish("opreport", &messages, err);
}
