#include "libop/store/directory/reader.h"

#include <errno.h>

#include "libop/model/intervals.h"
#include "libop/store/directory/union.h"

struct reading {
	struct op_session *session;
	const char *const *paths;
	size_t path_count;
	const struct op_read_options *options;
	struct op_strings *warnings;
};

static struct op_error *choose_buckets(struct op_union *all, const struct op_read_options *options)
{
	const struct op_session *head = &all->whole.head;
	OP_TRY(op_ids_reset(&all->buckets, head->spans.count));
	uint32_t shared = OP_NONE;
	for (uint32_t i = 0; i < all->buckets.count; i++) {
		const struct op_span *span = &head->spans.items[i];
		const bool apart =
			options->by_span ||
			(options->keep_apart &&
			 options->keep_apart(span, &head->recordings.items[span->recording],
					     options->argument));
		if (!apart &&
		    (shared == OP_NONE || head->spans.items[shared].recording != span->recording))
			shared = i;
		all->buckets.items[i] = apart ? i : shared;
	}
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
		else if (file->member.kind == OP_MEMBER_RECENT)
			OP_TRY(op_union_take_file(all, input, file, request));
		else
			OP_TRY(op_union_take_file(all, input, file, &of_image));
	if (stacks && request->stacks)
		OP_TRY(op_union_take_file(all, input, stacks, &of_stacks));
	for (size_t entry = 0; entry < input->snapshot.entries.count; entry++)
		OP_TRY(op_union_take_entry(all, input, entry, request));
	return NULL;
}

static bool needs_symbols(const struct op_read_options *options)
{
	return options->timeline == OP_TIMELINE_SAMPLES || options->waits;
}

static struct op_error *read_timeline(struct op_union *all, const struct op_read_options *options)
{
	struct op_session *session = &all->whole.head;
	const struct op_timeline_taking of_entry = { .options = options, .body = session };
	struct op_timeline_taking of_file = of_entry;
	of_file.saved = needs_symbols(options) ? session : NULL;
	OP_VEC_EACH(input, &all->inputs) {
		OP_VEC_EACH(file, &input->snapshot.manifest.timeline)
			OP_TRY(op_union_take_timeline(
				all, &(struct op_timeline_source){ input, file, 0 }, &of_file));
		for (size_t entry = 0; entry < input->snapshot.entries.count; entry++)
			OP_TRY(op_union_take_timeline(
				all, &(struct op_timeline_source){ input, NULL, entry },
				&of_entry));
	}
	return op_timeline_settle(session);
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
	OP_TRY(choose_buckets(all, options));

	const bool counts = !options->ledger_only;
	const struct op_decode_request request = { .body = &all->whole.head,
						   .counts = counts,
						   .symbols = needs_symbols(options),
						   .branches = counts && options->branches,
						   .stacks = counts && options->stacks };
	OP_VEC_EACH(input, &all->inputs)
		if (request.symbols || (counts && input->taken))
			OP_TRY(read_input(all, input, &request));
	OP_TRY(counts ? op_union_account_for_damage(all) : NULL);
	return options->timeline || options->waits ? read_timeline(all, options) : NULL;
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
