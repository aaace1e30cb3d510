#include "pp/views/tables/timeline_table.h"

#include <math.h>

#include "libop/perf/record.h"

enum {
	MOST_PARTS = 40
};

void op_timeline_table_release(struct op_timeline_table *table)
{
	op_slices_release(&table->slices);
	op_rows_release(&table->totals);
	op_rows_release(&table->functions);
	op_rows_release(&table->parts);
	op_children_release(&table->parts_of);
}

static struct op_row_key top_key(uint64_t subject)
{
	return (struct op_row_key){ subject, OP_NONE, OP_NONE };
}

static struct op_tally top_tally(const struct op_rows *rows, uint64_t subject, uint32_t column)
{
	return op_rows_tally(rows, op_rows_find(rows, top_key(subject)), column);
}

static struct op_error *add(struct op_profile *profile, struct op_timeline_table *table,
			    uint32_t slice, struct op_count count)
{
	const uint32_t column = op_profile_column_of(profile, count.key.context);
	uint32_t function = 0;
	OP_TRY(op_profile_function_at(profile, count.key.image, count.key.offset, &function));
	OP_TRY(op_rows_add(&table->totals, top_key(slice), column, count.tally, NULL));
	OP_TRY(op_rows_add(&table->functions, top_key(function), column, count.tally, NULL));
	return op_rows_add(&table->parts, (struct op_row_key){ function, OP_NONE, slice }, column,
			   count.tally, NULL);
}

struct op_error *op_timeline_table_build(struct op_profile *profile,
					 struct op_timeline_table *table)
{
	OP_TRY(op_slices_build(profile, MOST_PARTS, &table->slices));
	OP_VEC_EACH(count, &profile->counts) {
		const uint32_t span = profile->contexts.items[count->key.context].span;
		if (table->slices.of_spans.items[span] != OP_NONE)
			OP_TRY(add(profile, table, table->slices.of_spans.items[span], *count));
		else if (op_image_is_untimed(op_profile_image(profile, count->key.image)))
			OP_TRY(op_profile_warn(profile,
					       "Note: " OP_NAME_NOT_SAMPLED
					       " has no times, and is left out of these rows."));
	}
	OP_VEC_EACH(row, &table->slices.samples) {
		const struct op_frame_key *leaf = &profile->frames.items[row->leaf].key;
		const struct op_count count = { { leaf->offset, leaf->image, row->context },
						row->tally };
		OP_TRY(add(profile, table, row->slice, count));
	}
	double margin = 0;
	OP_VEC_EACH(slice, &table->slices.all)
		margin = OP_MAX(margin, slice->margin_percent);
	if (margin > 0)
		OP_TRY(op_profile_warn(profile,
				       "Note: the percentages are an estimate from a thinned "
				       "timeline, good to %.0f points (95%%) in the worst row.",
				       ceil(margin)));
	return op_children_build(&table->parts, table->slices.all.count, &table->parts_of);
}

static struct op_tally without(struct op_tally whole, struct op_tally part)
{
	return (struct op_tally){ .samples = whole.samples - OP_MIN(whole.samples, part.samples),
				  .period = whole.period - OP_MIN(whole.period, part.period) };
}

struct op_standout op_timeline_table_row(const struct op_profile *profile,
					 const struct op_timeline_table *table, uint32_t slice,
					 uint32_t column)
{
	const struct op_column *of = &profile->columns.items[column];
	const struct op_tally whole = top_tally(&table->totals, slice, column);
	const struct op_row_ids parts = op_children_of(&table->parts_of, slice);
	op_rows_sort_by_weight(&table->parts, of->weight, parts); /* settles ties */

	struct op_standout best = { whole, .function = OP_NONE };
	OP_VEC_EACH(row, &parts) {
		const uint32_t function = (uint32_t)table->parts.rows.items[*row].key.subject;
		const struct op_tally part = op_rows_tally(&table->parts, *row, column);
		const struct op_tally rest =
			without(top_tally(&table->functions, function, column), part);
		const struct op_standout next = {
			.total = whole,
			.function = function,
			.here = op_column_percent(of, part, whole),
			.elsewhere = op_column_percent(of, rest, without(of->total, whole)),
		};
		if (part.samples && (best.function == OP_NONE ||
				     next.here - next.elsewhere > best.here - best.elsewhere))
			best = next;
	}
	return best;
}
