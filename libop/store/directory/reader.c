#include "libop/store/directory/reader.h"

#include <errno.h>

#include "libop/store/directory/union.h"

struct reading {
	struct op_session *session;
	const char *const *paths;
	size_t path_count;
	const struct op_read_options *options;
	struct op_strings *warnings;
};

static struct op_error *choose_buckets(struct op_union *all, bool by_span)
{
	const struct op_span *const spans = all->whole.head.spans.items;
	OP_TRY(op_ids_reset(&all->buckets, all->whole.head.spans.count));
	for (uint32_t i = 0; i < all->buckets.count; i++)
		all->buckets.items[i] =
			!by_span && i && spans[i].recording == spans[i - 1].recording
				? all->buckets.items[i - 1]
				: i;
	return NULL;
}

static struct op_error *read_input(struct op_union *all, struct op_union_input *input,
				   const struct op_decode_request *request)
{
	/* Stacks come after the counts, so that those of a damaged file can be left out.
	 * Each kind of file gives only its own kind of row, as it does to a checkpoint. */
	struct op_decode_request of_image = *request;
	struct op_decode_request of_stacks = *request;
	of_image.stacks = of_stacks.counts = of_stacks.branches = false;
	const struct op_listed_file *stacks = NULL;
	OP_VEC_EACH(file, &input->snapshot.manifest.files)
		if (file->member.kind == OP_MEMBER_STACKS)
			stacks = file;
		else
			OP_TRY(op_union_take_file(all, input, file, &of_image));
	if (stacks && request->stacks)
		OP_TRY(op_union_take_file(all, input, stacks, &of_stacks));
	for (size_t entry = 0; entry < input->snapshot.entries.count; entry++)
		OP_TRY(op_union_take_entry(all, input, entry, request));
	return NULL;
}

static struct op_error *read_union(const struct reading *reading, struct op_union *all)
{
	const struct op_read_options *options = reading->options;
	for (size_t i = 0; i < reading->path_count; i++) {
		struct op_snapshot *snapshot = NULL;
		OP_TRY(op_union_add(all, &snapshot));
		OP_TRY(op_snapshot_take(snapshot, (struct op_directory){ -1, reading->paths[i] }));
	}
	OP_TRY(op_unfinished_report_copies(all));
	OP_TRY(op_union_plan(all, reading->session, options));
	if (options->ledger_only)
		return NULL;

	OP_TRY(choose_buckets(all, options->by_span));
	const struct op_decode_request request = { .body = &all->whole.head,
						   .counts = true,
						   .branches = options->branches,
						   .stacks = options->stacks };
	OP_VEC_EACH(input, &all->inputs)
		if (input->taken)
			OP_TRY(read_input(all, input, &request));
	return op_union_account_for_damage(all);
}

static struct op_error *attempt(void *argument, bool *stale)
{
	const struct reading *reading = argument;
	OP_LOCAL(op_union) all = { 0 };
	struct op_error *err = read_union(reading, &all);
	*stale = (err && err->errnum == ESTALE) || op_union_is_stale(&all, 0);
	if (err || *stale)
		return err;

	if (reading->warnings)
		OP_VEC_EACH(warning, &all.warnings)
			OP_TRY(op_strings_add(reading->warnings, *warning));
	struct op_session *session = reading->session;
	if (session->recordings.count || session->events.count || session->images.count)
		return op_session_add(session, &all.whole.head);
	op_session_release(session);
	*session = all.whole.head;
	all.whole.head = (struct op_session){ 0 };
	return NULL;
}

struct op_error *op_session_read(struct op_session *session, const char *path,
				 const struct op_read_options *options, struct op_strings *warnings)
{
	return op_snapshot_retry(attempt,
				 &(struct reading){ session, &path, 1, options, warnings });
}

struct op_error *op_session_read_all(struct op_session *session, const struct op_strings *paths,
				     const struct op_read_options *options,
				     struct op_strings *warnings)
{
	return op_snapshot_retry(attempt,
				 &(struct reading){ session, (const char *const *)paths->items,
						    paths->count, options, warnings });
}
