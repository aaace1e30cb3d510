/* --stats: the ledger, in which every sample received is stored, left out or lost. */
#include <inttypes.h>

#include "libop/base/escape.h"
#include "pp/views/text/layout.h"

static void write_fact(struct op_buffer *text, const char *title, const char *value)
{
	op_buffer_printf(text, "%s: ", title);
	op_escape_text(text, value);
	op_buffer_u8(text, '\n');
}

static struct op_error *write_heading(struct op_report *report)
{
	const struct op_profile *profile = report->profile;
	OP_VEC_EACH(path, &profile->session_paths)
		write_fact(&report->text, "Session", *path);
	const struct op_recording *recording = op_profile_recording(profile);
	if (recording && recording->hostname)
		write_fact(&report->text, "Host", recording->hostname);
	if (recording && recording->kernel_release)
		write_fact(&report->text, "Kernel", recording->kernel_release);
	if (profile->spans.count) {
		op_buffer_printf(&report->text, "Recorded: %.1f s, ", op_profile_seconds(profile));
		op_profile_describe_time(profile, &report->text);
		op_buffer_u8(&report->text, '\n');
	}
	return op_layout_preamble(report);
}

static void write_entry(struct op_buffer *text, const struct op_ledger_entry *entry,
			uint64_t received)
{
	const double percent = received ? 100.0 * (double)entry->value / (double)received : 0;
	const bool loss = op_ledger_is_loss(entry->item);
	const bool filter = op_ledger_is_filter(entry->item);
	const bool summed = loss || filter || entry->item <= OP_LEDGER_STORED;
	if ((!summed && !entry->value) || entry->item >= OP_LEDGER_BURST_BRANCHES)
		return;
	op_buffer_printf(text, "%12" PRIu64 " %7s %s%s%s%s\n", entry->value,
			 summed ? op_format_percent(percent, false).text : "", loss ? "lost: " : "",
			 filter ? "left out: " : "", summed ? "" : "note: ", entry->label);
}

static void write_bursts(struct op_buffer *text, const struct op_profile *profile)
{
	const double target_ns =
		(double)op_profile_ledger_total(profile, OP_LEDGER_BURST_TARGET_NS);
	const double cost_ns = (double)op_profile_ledger_total(profile, OP_LEDGER_BURST_COST_NS);
	const double stopped_ns =
		(double)op_profile_ledger_total(profile, OP_LEDGER_BURST_STOPPED_NS);
	if (target_ns + cost_ns <= 0)
		return;
	const uint64_t bursts = op_report_bursts(profile);
	op_buffer_printf(text,
			 "\nBranches were found by running ahead:\n%12" PRIu64 " %7s branches\n",
			 op_profile_ledger_total(profile, OP_LEDGER_BURST_BRANCHES), "");
	op_buffer_printf(text, "%12" PRIu64 " %7s bursts\n", bursts, "");
	OP_VEC_EACH(entry, &profile->ledger) {
		const bool ended = op_ledger_is_burst_end(entry->item);
		if (!entry->value || !(ended || op_ledger_is_burst_skip(entry->item)))
			continue;
		const double percent = ended ? 100.0 * (double)entry->value / (double)bursts : 0;
		op_buffer_printf(text, "%12" PRIu64 " %7s %s: %s\n", entry->value,
				 ended ? op_format_percent(percent, false).text : "",
				 ended ? "ended" : "not taken", entry->label);
	}
	if (target_ns > 0)
		op_buffer_printf(
			text,
			"Overhead: %.2f%% of %.3f s of CPU time; threads were stopped for %.3f s\n",
			100 * cost_ns / target_ns, target_ns / 1e9, stopped_ns / 1e9);
}

struct op_error *op_view_stats(struct op_report *report)
{
	const struct op_profile *profile = report->profile;
	if (!op_report_has(report, OP_OPTION_NO_HEADER))
		OP_TRY(write_heading(report));

	const uint64_t received = op_profile_ledger_total(profile, OP_LEDGER_RECEIVED);
	uint64_t accounted = op_profile_ledger_total(profile, OP_LEDGER_STORED);
	OP_VEC_EACH(entry, &profile->ledger) {
		write_entry(&report->text, entry, received);
		if (op_ledger_is_loss(entry->item) || op_ledger_is_filter(entry->item))
			accounted += entry->value;
	}
	write_bursts(&report->text, profile);
	if (accounted == received)
		return NULL;
	return op_profile_warn(profile,
			       "WARNING: the ledger does not balance: %" PRIu64
			       " samples were received, and %" PRIu64 " are accounted for.",
			       received, accounted);
}
