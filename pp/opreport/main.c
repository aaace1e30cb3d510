/* opreport: where the samples fell, by image, symbol, address or caller. */
#include "libop/base/terminal.h"
#include "pp/views/view.h"

static struct op_error *write_view(struct op_report *report)
{
	const struct op_report_options *options = report->options;
	const struct {
		bool wanted;
		struct op_error *(*write)(struct op_report *report);
	} views[] = {
		{ options->html, op_view_html },
		{ options->json, op_view_json },
		{ options->xml, op_view_xml },
		{ options->stats, op_view_stats },
		{ options->explain, op_view_explain },
		{ options->timeline, op_view_timeline },
		{ options->branches, op_view_branches },
		{ options->specs.differential, op_view_differential },
		{ options->tree, op_view_tree },
		{ options->callgraph, op_view_callgraph },
		{ options->symbols, op_view_symbols },
	};
	for (size_t i = 0; i < OP_COUNT_OF(views); i++)
		if (views[i].wanted)
			return views[i].write(report);
	return op_view_images(report);
}

static struct op_error *run(const struct op_report_options *options, struct op_strings *messages)
{
	if (options->live)
		return op_view_live(options);
	op_progress_begin();
	OP_LOCAL(op_report) report = { .options = options, .messages = messages };
	struct op_profile_request request = options->request;
	request.only_with_stacks = !options->html;
	request.images_only = !options->symbols;
	request.ledger_only = options->stats && !options->json;
	if (options->specs.differential) {
		struct op_profile_request earlier = request;
		earlier.spec = &options->specs.baseline;
		OP_TRY(op_profile_load(&earlier, messages, &report.baseline));
	}
	OP_TRY(op_profile_load(&request, messages, &report.profile));
	if (options->request.stacks && !options->html && !report.profile->has_stacks)
		OP_TRY(op_profile_warn(report.profile,
				       "warning: no call stacks were recorded, so no callers are "
				       "known; record with opcontrol --callgraph=N or operf -g."));
	OP_TRY(write_view(&report));
	return op_report_close(&report);
}

int main(int argc, const char **argv)
{
	OP_LOCAL(op_report_options) options = { 0 };
	struct op_strings messages = { 0 };
	bool answered = false;
	struct op_error *err = op_report_options_parse(argc, argv, &options, &answered);
	if (!err && !answered)
		err = run(&options, &messages);
	return op_profile_finish("opreport", &messages, err);
}
