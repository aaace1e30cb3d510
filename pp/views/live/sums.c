#include "pp/views/live/sums.h"

#include "pp/profile/groups.h"
#include "pp/profile/load/load.h"

enum {
	FIELD_WIDTH = 20
};

static const struct op_grouping groupings[OP_LIVE_TABLES] = {
	[OP_LIVE_CHOSEN] = { 2, { OP_GROUP_IMAGE, OP_GROUP_SYMBOL } },
	[OP_LIVE_COMMANDS] = { 1, { OP_LABEL_COMMAND } },
	[OP_LIVE_THREADS] = { 2, { OP_LABEL_COMMAND, OP_LABEL_THREAD } },
	[OP_LIVE_CGROUPS] = { 1, { OP_LABEL_CGROUP } },
	[OP_LIVE_MODES] = { 1, { OP_LABEL_MODE } },
};

void op_live_sums_release(struct op_live_sums *sums)
{
	OP_VEC_EACH(row, &sums->rows)
		free(row->fields);
	op_table_release(&sums->rows);
	for (size_t table = 0; table < OP_LIVE_TABLES; table++)
		op_buffer_release(&sums->titles[table]);
	op_vec_release(&sums->columns);
	free(sums->session_dir);
}

static void add_field(const struct op_groups *groups, size_t at, const char *text,
		      struct op_buffer *line)
{
	if (at + 1 == groups->by.count)
		op_buffer_printf(line, "%s", text);
	else
		op_buffer_printf(line, "%-*.*s ", FIELD_WIDTH,
				 groups->long_filenames ? -1 : FIELD_WIDTH, text);
}

/* Appends a group's fields, and bytes that stand for it in every reading of the session. An image
 * goes by its key, since its name changes once another build has run from its path. */
static void describe(const struct op_groups *groups, uint32_t group, struct op_buffer *fields,
		     struct op_buffer *identity)
{
	for (size_t at = 0; at < groups->by.count; at++) {
		OP_LOCAL(op_buffer) text = { 0 };
		op_group_print(groups, group, at, &text);
		add_field(groups, at, op_buffer_text(&text), fields);
		fields->failed |= text.failed;
		struct op_label image;
		if (groups->by.keys[at] == OP_GROUP_IMAGE &&
		    op_group_value(groups, group, at, &image))
			op_buffer_append(identity, &groups->profile->images.items[image.number].key,
					 sizeof(struct op_digest));
		else
			op_buffer_append(identity, op_buffer_text(&text), text.size + 1);
	}
}

static struct op_error *add_row(struct op_live_sums *sums, uint32_t table,
				const struct op_groups *groups, uint32_t group, uint32_t column)
{
	const struct op_tally tally = op_rows_tally(&groups->rows, group, column);
	if (!tally.samples)
		return NULL;
	OP_LOCAL(op_buffer) fields = { 0 };
	OP_LOCAL(op_buffer) identity = { 0 };
	op_buffer_printf(&identity, "%u %s ", table, sums->columns.items[column].title);
	describe(groups, group, &fields, &identity);
	OP_TRY(op_buffer_check(&fields));
	OP_TRY(op_buffer_check(&identity));
	const struct op_digest key = op_digest_of(identity.bytes, identity.size);
	struct op_live_row *row = op_table_put(&sums->rows, &key);
	if (!row)
		return op_error_no_memory();
	op_tally_add(&row->total, tally);
	row->recent = row->total;
	row->table = table;
	row->column = column;
	return op_text_set(&row->fields, op_buffer_text(&fields));
}

static struct op_error *add_table(struct op_live_sums *sums, struct op_profile *profile,
				  const struct op_report_options *options, uint32_t table)
{
	OP_LOCAL(op_groups) groups = { .by = groupings[table] };
	groups.long_filenames = options->has[OP_OPTION_LONG_FILENAMES];
	if (table == OP_LIVE_CHOSEN && options->by.count)
		groups.by = options->by;
	for (size_t at = 0; at < groups.by.count; at++)
		add_field(&groups, at, op_group_key_name(groups.by.keys[at]), &sums->titles[table]);
	OP_TRY(op_groups_build(profile, &groups));
	OP_VEC_EACH(group, &groups.order)
		for (uint32_t column = 0; column < profile->columns.count; column++)
			OP_TRY(add_row(sums, table, &groups, *group, column));
	return op_buffer_check(&sums->titles[table]);
}

static void subtract(struct op_live_sums *now, const struct op_live_sums *before)
{
	now->recent_seconds -= before->seconds;
	OP_VEC_EACH(row, &now->rows) {
		const struct op_live_row *old = op_table_find(&before->rows, &row->key);
		if (!old)
			continue;
		row->recent.samples -= OP_MIN(old->total.samples, row->total.samples);
		row->recent.period -= OP_MIN(old->total.period, row->total.period);
	}
}

struct op_error *op_live_sums_update(struct op_live_sums *sums,
				     const struct op_report_options *options,
				     struct op_strings *messages)
{
	OP_SCOPED(op_profile) profile = NULL;
	OP_TRY(op_profile_load(&options->request, messages, &profile));
	if (profile->counts.count)
		OP_TRY(op_grouping_check(profile, &options->by));
	/* A filter that nothing passes is no error here, since its symbols may yet be sampled. */
	OP_SCOPED(op_error) err = op_symbol_filter_apply(&options->filter, profile);
	if (err && profile->counts.count)
		return OP_MOVE(err);

	OP_LOCAL(op_live_sums) next = { .start_boot_ns = UINT64_MAX };
	OP_TRY(op_text_set(&next.session_dir, profile->session_dir));
	OP_VEC_EACH(column, &profile->columns)
		OP_TRY(op_vec_push(&next.columns, *column));
	for (uint32_t table = 0; table < OP_LIVE_TABLES; table++)
		OP_TRY(add_table(&next, profile, options, table));
	OP_VEC_EACH(span, &profile->spans)
		next.start_boot_ns = OP_MIN(next.start_boot_ns, span->start_boot_ns);
	OP_VEC_EACH(entry, &profile->ledger)
		next.lost += op_ledger_is_loss(entry->item) ? entry->value : 0;
	next.seconds = next.recent_seconds = op_profile_seconds(profile);
	if (next.start_boot_ns == sums->start_boot_ns)
		subtract(&next, sums);

	OP_SWAP(*sums, next);
	return NULL;
}
