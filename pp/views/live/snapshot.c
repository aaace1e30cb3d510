#include "pp/views/live/snapshot.h"

#include "pp/profile/load/load.h"

void op_live_snapshot_release(struct op_live_snapshot *snapshot)
{
	OP_VEC_EACH(row, &snapshot->rows) {
		free(row->image);
		free(row->symbol);
	}
	op_table_release(&snapshot->rows);
	op_vec_release(&snapshot->columns);
	free(snapshot->session_dir);
	snapshot->session_dir = NULL;
}

static struct op_error *add_count(struct op_live_snapshot *snapshot, struct op_profile *profile,
				  const struct op_report_options *options,
				  const struct op_count *count)
{
	uint32_t function = 0;
	OP_TRY(op_profile_function_at(profile, count->key.image, count->key.offset, &function));
	if (!op_symbol_filter_passes(&options->filter, profile, function))
		return NULL;
	const uint32_t column = op_profile_column_of(profile, count->key.context);
	const char *symbol = op_profile_function_name(profile, function);
	const char *title = profile->columns.items[column].title;
	const struct op_live_snapshot_key key = { profile->images.items[count->key.image].key,
						  op_checksum_of(title, strlen(title)),
						  op_checksum_of(symbol, strlen(symbol)) };

	struct op_live_snapshot_row *row = op_table_put(&snapshot->rows, &key);
	if (!row)
		return op_error_no_memory();
	op_tally_add(&row->total, count->tally);
	row->recent = row->total;
	if (row->symbol)
		return NULL;
	row->column = column;
	OP_TRY(op_text_set(&row->image,
			   op_profile_image_name(profile, count->key.image,
						 options->has[OP_OPTION_LONG_FILENAMES])));
	return op_text_set(&row->symbol, symbol);
}

static void subtract(struct op_live_snapshot *now, const struct op_live_snapshot *before)
{
	now->recent_seconds -= before->seconds;
	OP_VEC_EACH(row, &now->rows) {
		const struct op_live_snapshot_row *old = op_table_find(&before->rows, &row->key);
		if (!old)
			continue;
		row->recent.samples -= OP_MIN(old->total.samples, row->total.samples);
		row->recent.period -= OP_MIN(old->total.period, row->total.period);
	}
}

struct op_error *op_live_snapshot_update(struct op_live_snapshot *snapshot,
					 const struct op_report_options *options,
					 struct op_strings *messages)
{
	OP_SCOPED(op_profile) profile = NULL;
	OP_TRY(op_profile_load(&options->request, messages, &profile));
	OP_LOCAL(op_live_snapshot) next = { .start_boot_ns = UINT64_MAX };
	OP_TRY(op_text_set(&next.session_dir, profile->session_dir));
	OP_VEC_EACH(column, &profile->columns)
		OP_TRY(op_vec_push(&next.columns, *column));
	OP_VEC_EACH(count, &profile->counts)
		OP_TRY(add_count(&next, profile, options, count));
	OP_VEC_EACH(span, &profile->spans)
		next.start_boot_ns = OP_MIN(next.start_boot_ns, span->start_boot_ns);
	OP_VEC_EACH(entry, &profile->ledger)
		next.lost += op_ledger_is_loss(entry->item) ? entry->value : 0;
	next.seconds = next.recent_seconds = op_profile_seconds(profile);
	if (next.start_boot_ns == snapshot->start_boot_ns)
		subtract(&next, snapshot);

	OP_SWAP(*snapshot, next);
	return NULL;
}
