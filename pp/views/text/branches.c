/* --branches: the taken branches, the most frequent first. */
#include <inttypes.h>

#include "libop/base/escape.h"
#include "pp/profile/messages/preamble.h"
#include "pp/views/text/layout.h"

/* With fewer bursts, one of them alone can make a branch seem hot. */
enum {
	FEW_BURSTS = 20
};

struct jump {
	struct jump_key {
		uint64_t from, to;
		uint32_t from_image, to_image;
	} key;
	uint64_t taken, judged, mispredicted;
};

struct jumps {
	OP_TABLE(struct jump) table;
	uint64_t taken;
	bool emulated, recorded, judged;
};

static void jumps_release(struct jumps *jumps)
{
	op_table_release(&jumps->table);
}

static struct op_error *gather(const struct op_profile *profile, struct jumps *jumps)
{
	OP_VEC_EACH(branch, &profile->branches) {
		const struct jump_key key = { branch->key.from, branch->key.to,
					      branch->key.from_image, branch->key.to_image };
		struct jump *jump = op_table_put(&jumps->table, &key);
		if (!jump)
			return op_error_no_memory();
		jump->taken += branch->taken;
		jump->judged += branch->judged;
		jump->mispredicted += branch->mispredicted;
		jumps->taken += branch->taken;
		jumps->judged |= branch->judged > 0;
		const struct op_event *event = profile->contexts.items[branch->key.context].event;
		const bool emulated = event->sampling == OP_SAMPLING_EMULATED;
		jumps->emulated |= emulated;
		jumps->recorded |= !emulated;
	}
	if (!jumps->taken)
		return op_error_suggest(
			op_error_new("the session has no branch records"),
			op_profile_ledger_total(profile, OP_LEDGER_BURST_TARGET_NS) ||
					op_profile_ledger_total(profile, OP_LEDGER_BURST_COST_NS)
				? "opreport --stats says why bursts were not taken"
				: "record with operf --branches or opcontrol --branches");
	if (jumps->emulated && jumps->recorded)
		return op_error_suggest(
			op_error_new("some branches were emulated and others recorded by "
				     "hardware, and their counts cannot be added"),
			"choose one event with event:NAME");
	return NULL;
}

static int compare_jumps(const void *left, const void *right)
{
	const struct jump *a = left;
	const struct jump *b = right;
	if (a->taken != b->taken)
		return OP_ORDER(b->taken, a->taken);
	if (a->key.from != b->key.from)
		return OP_ORDER(a->key.from, b->key.from);
	return a->key.to != b->key.to ? OP_ORDER(a->key.to, b->key.to)
				      : OP_ORDER(a->key.from_image, b->key.from_image);
}

/* image:symbol+offset, with as much of that as is known. */
static struct op_error *write_end(struct op_report *report, uint32_t image, uint64_t offset,
				  uint32_t function)
{
	struct op_profile *profile = report->profile;
	struct op_buffer *text = &report->text;
	struct op_binary *binary = NULL;
	OP_TRY(op_profile_binary(profile, image, &binary));
	op_escape_text(text, op_report_image_name(report, profile, image));
	uint64_t vaddr = 0;
	if (op_profile_image(profile, image)->kind == OP_IMAGE_UNKNOWN ||
	    offset == OP_OFFSET_OTHER || !op_binary_vaddr(binary, offset, &vaddr))
		return NULL;
	op_buffer_u8(text, ':');
	const struct op_function *found = op_profile_function(profile, function);
	if (found->symbol) {
		op_escape_text(text, op_profile_function_name(profile, function));
		op_buffer_printf(text, "+0x%" PRIx64, vaddr - found->vaddr);
	} else {
		op_buffer_printf(text, "0x%" PRIx64, op_binary_shown_vaddr(binary, vaddr));
	}
	struct op_source_position position;
	if (op_report_has(report, OP_OPTION_DEBUG_INFO) &&
	    op_binary_position(binary, vaddr, &position) && position.file) {
		op_buffer_printf(text, " (");
		op_report_write_position(report, position);
		op_buffer_u8(text, ')');
	}
	return NULL;
}

static struct op_error *write_jump(struct op_report *report, const struct jumps *jumps,
				   const struct jump *jump, double percent)
{
	const struct op_report_options *options = report->options;
	uint32_t from = 0;
	uint32_t to = 0;
	OP_TRY(op_profile_function_at(report->profile, jump->key.from_image, jump->key.from,
				      &from));
	if (!op_symbol_filter_passes(&options->filter, report->profile, from))
		return NULL;
	OP_TRY(op_profile_function_at(report->profile, jump->key.to_image, jump->key.to, &to));
	op_buffer_printf(&report->text, "%-10" PRIu64 " %7s  ", jump->taken,
			 op_format_percent(percent, false).text);
	const double missed = 100.0 * (double)jump->mispredicted / (double)OP_MAX(jump->judged, 1);
	if (jumps->judged)
		op_buffer_printf(&report->text, "%7s  ",
				 jump->judged ? op_format_percent(missed, false).text : "-");
	OP_TRY(write_end(report, jump->key.from_image, jump->key.from, from));
	op_buffer_printf(&report->text, " -> ");
	OP_TRY(write_end(report, jump->key.to_image, jump->key.to, to));
	op_buffer_u8(&report->text, '\n');
	op_report_write_pending(report);
	return NULL;
}

struct op_error *op_view_branches(struct op_report *report)
{
	OP_LOCAL(jumps) jumps = { 0 };
	OP_TRY(gather(report->profile, &jumps));
	const uint64_t bursts = op_report_bursts(report->profile);
	if (jumps.emulated && bursts && bursts < FEW_BURSTS)
		OP_TRY(op_profile_warn(report->profile,
				       "WARNING: these counts come from only %" PRIu64
				       " burst%s; record for longer, or raise --branch-overhead.",
				       bursts, bursts == 1 ? "" : "s"));
	op_vec_sort(&jumps.table, compare_jumps);
	if (op_report_has(report, OP_OPTION_NO_HEADER))
		OP_TRY(op_profile_notes(report->profile, report->messages));
	else
		op_buffer_printf(&report->text,
				 "%" PRIu64
				 " taken branches, %s\ntaken      %%        %sfrom -> to\n",
				 jumps.taken,
				 jumps.emulated ? "found by running ahead" : "recorded by hardware",
				 jumps.judged ? "missed%  " : "");
	OP_VEC_EACH(jump, &jumps.table) {
		const double percent = 100.0 * (double)jump->taken / (double)jumps.taken;
		if (percent < report->options->threshold)
			break;
		OP_TRY(write_jump(report, &jumps, jump, percent));
	}
	return NULL;
}
