/* op_union_take_timeline() reads one file of a timeline, or the timeline of one journal entry. */
#include <errno.h>

#include "libop/store/directory/union.h"

struct visit {
	struct op_union *all;
	struct op_union_input *input;
	const struct op_timeline_taking *taking;
	struct op_ids spans; /* the snapshot's, by position in the fragment */
	bool whole;
};

static void visit_release(struct visit *visit)
{
	op_ids_release(&visit->spans);
}

static struct op_error *find_span(void *argument, uint32_t position,
				  const struct op_time_range *time, uint32_t *span)
{
	const struct visit *visit = argument;
	const struct op_read_options *options = visit->taking->options;
	const struct op_union_input *input = visit->input;
	const uint32_t id = visit->spans.items[position];
	*span = OP_NONE;
	if (id == OP_NONE)
		return NULL;
	const struct op_session *head = &input->snapshot.manifest.head;
	const struct op_span *own = &head->spans.items[id];
	if (time && options->take_time &&
	    !options->take_time(own, &head->recordings.items[own->recording], time->start_ns,
				time->end_ns, options->argument))
		return NULL;
	if (input->targets.items[id] == OP_NONE && input->refused.items[id] != OP_NONE)
		OP_TRY(op_session_copy_span(&visit->all->whole.head, head, *own,
					    &input->targets.items[id]));
	*span = input->targets.items[id];
	if (*span != OP_NONE && visit->taking->spans)
		*span = visit->taking->spans->items[*span];
	return NULL;
}

static struct op_error *decode(struct visit *visit, struct op_fragment *fragment)
{
	const struct op_timeline_taking *taking = visit->taking;
	const struct op_timeline_request request = { .head = &visit->all->whole.head,
						     .body = taking->body,
						     .part = taking->options->timeline,
						     .waits = taking->options->waits,
						     .find_span = find_span,
						     .argument = visit };
	OP_TRY(op_decode_timeline(fragment, &request));
	if (taking->saved)
		OP_TRY(op_decode(
			fragment, &(struct op_decode_setting){ .head = request.head },
			&(struct op_decode_request){ .body = taking->saved, .symbols = true }));
	if (visit->all->rewriting && fragment->extended)
		return op_format_too_new();
	return taking->after_fragment ? taking->after_fragment(taking->options->argument) : NULL;
}

static struct op_error *take_filed(void *argument, struct op_fragment *fragment)
{
	struct visit *visit = argument;
	OP_TRY(op_union_spans_of_file(visit->input, fragment, &visit->spans, &visit->whole));
	return decode(visit, fragment);
}

static struct op_error *take_file(struct visit *visit, const struct op_timeline_file *file)
{
	struct op_union_input *input = visit->input;
	OP_SCOPED(op_error) err = op_snapshot_visit_file(&input->snapshot, &file->listed,
							 take_filed, visit, &visit->whole);
	if (err && (visit->all->rewriting || err->errnum != EIO))
		return OP_MOVE(err);
	const uint32_t position = (uint32_t)(file - input->snapshot.manifest.timeline.items);
	if ((visit->whole && !err) || op_table_find(&input->damaged_timeline, &position))
		return NULL;
	if (!op_table_put(&input->damaged_timeline, &position))
		return op_error_no_memory();
	return op_strings_addf(&visit->all->warnings,
			       "%s/%s is damaged or missing: some of the timeline is lost, but no "
			       "counts",
			       input->snapshot.path, file->listed.member.name);
}

struct op_error *op_union_take_timeline(struct op_union *all,
					const struct op_timeline_source *source,
					const struct op_timeline_taking *taking)
{
	OP_LOCAL(visit)
	visit = { .all = all, .input = source->input, .taking = taking, .whole = true };
	if (source->file)
		return take_file(&visit, source->file);
	const struct op_snapshot *snapshot = &source->input->snapshot;
	if (!snapshot->entries.items[source->entry].timeline.bytes && !taking->saved)
		return NULL;
	OP_TRY(op_union_spans_of_entry(all, source->input, source->entry, &visit.spans));
	return op_snapshot_error_in(snapshot, snapshot->journal.name,
				    decode(&visit, &all->entry.fragment));
}
