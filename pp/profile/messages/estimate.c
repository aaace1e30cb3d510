/* Says how good the figures are that a window has taken from the timeline. */
#include <inttypes.h>

#include "libop/perf/record.h"
#include "pp/profile/messages/preamble.h"
#include "pp/profile/messages/warnings.h"

struct op_error *op_note_edge_samples(struct op_profile *profile, struct op_count_key place,
				      const struct op_timed *entry, uint64_t samples, bool is_cut)
{
	const struct op_edge_key key = { place.context, place.image };
	struct op_edge_row *row = op_table_put(&profile->internal->edges, &key);
	if (!row)
		return op_error_no_memory();
	row->sums.cut += is_cut ? samples : 0;
	if (!entry) {
		row->sums.untimed += samples;
	} else if (entry->leaf == OP_NONE) {
		if (op_profile_placeholder_of(profile, entry) == OP_PLACEHOLDER_THINNED)
			row->sums.only_names += samples;
	} else if (entry->kept < entry->tally.samples) {
		row->sums.thinned += samples;
		row->sums.kept += entry->kept * (double)samples / (double)entry->tally.samples;
		row->variance += op_entry_variance(entry, samples);
	}
	return NULL;
}

static double margin_percent(const struct op_profile *profile, const char *event)
{
	double variance = 0;
	double total = 0;
	OP_VEC_EACH(row, &profile->internal->edges)
		if (!strcmp(profile->contexts.items[row->key.context].event->name, event))
			variance += row->variance;
	OP_VEC_EACH(count, &profile->counts)
		if (!strcmp(profile->contexts.items[count->key.context].event->name, event))
			total += (double)count->tally.samples;
	return op_margin_percent(variance, total);
}

struct op_error *op_judge_edges(struct op_profile *profile, op_row_chooser *is_chosen,
				const void *argument)
{
	__auto_type rows = &profile->internal->edges;
	uint64_t in_doubt = 0;
	OP_VEC_EACH(row, rows)
		if (!is_chosen(argument, row->key.context, row->key.image) &&
		    is_chosen(argument, row->key.context, OP_NONE))
			in_doubt += row->sums.only_names;
	OP_TABLE_KEEP(rows, row, is_chosen(argument, row->key.context, row->key.image));

	struct op_accuracy *sums = &profile->estimate;
	OP_VEC_EACH(row, rows) {
		sums->thinned += row->sums.thinned;
		sums->kept += row->sums.kept;
		sums->cut += row->sums.cut;
		sums->untimed += row->sums.untimed;
		sums->only_names += row->sums.only_names;
	}
	if (sums->thinned)
		OP_VEC_EACH(event, &op_profile_session(profile)->events)
			sums->margin_percent =
				OP_MAX(sums->margin_percent, margin_percent(profile, event->name));
	if (!in_doubt)
		return NULL;
	return op_profile_warn(profile,
			       "warning: up to %" PRIu64
			       " more samples may belong here: only their "
			       "names are left for that time; choose them with command:NAME.",
			       in_doubt);
}

struct op_error *op_profile_note_estimate(const struct op_profile *profile,
					  struct op_strings *lines)
{
	const struct op_accuracy *sums = &profile->estimate;
	if (sums->thinned)
		OP_TRY(op_add_line_once(
			lines,
			"Note: images, functions and stacks are an estimate, good to %.1f points "
			"of the whole (95%%): %" PRIu64 " samples were thinned to %.0f.",
			OP_MAX(sums->margin_percent, 0.1), sums->thinned, OP_MAX(sums->kept, 1)));
	if (sums->only_names)
		OP_TRY(op_add_line_once(lines,
					"Note: %" PRIu64 " samples have only their names left, and "
					"are shown as " OP_NAME_THINNED
					"; --by=command names them, "
					"and a window of whole rows of --timeline has functions.",
					sums->only_names));
	if (sums->untimed)
		OP_TRY(op_add_line_once(lines,
					"Note: " OP_NAME_NOT_SAMPLED
					" has no times, so its %" PRIu64
					" samples are an estimate: the window's share by time.",
					sums->untimed));
	if (sums->cut > sums->untimed)
		OP_TRY(op_add_line_once(lines,
					"Note: the window cuts steps of the timeline, so %" PRIu64
					" samples are an estimate: their share by time.",
					sums->cut - sums->untimed));
	if (!profile->internal->cut_spans_lost_samples)
		return NULL;
	return op_add_line_once(lines, "Note: samples that were lost or left out have no times; "
				       "some may be from just outside the window.");
}
