#include "libop/store/directory/union.h"

#include <errno.h>
#include <inttypes.h>

void op_union_release(struct op_union *all)
{
	OP_VEC_EACH(input, &all->inputs) {
		op_snapshot_release(&input->snapshot);
		op_ids_release(&input->targets);
		op_ids_release(&input->refused);
		op_table_release(&input->damaged_timeline);
		op_table_release(&input->lost);
	}
	op_vec_release(&all->inputs);
	op_manifest_release(&all->whole);
	op_ids_release(&all->buckets);
	op_strings_release(&all->warnings);
	op_session_release(&all->counted);
	op_scan_release(&all->entry);
}

struct op_error *op_union_add(struct op_union *all, struct op_snapshot **snapshot)
{
	OP_TRY(op_vec_push(&all->inputs, (struct op_union_input){ 0 }));
	*snapshot = &all->inputs.items[all->inputs.count - 1].snapshot;
	return NULL;
}

bool op_union_is_stale(const struct op_union *all, size_t first)
{
	for (size_t i = first; i < all->inputs.count; i++)
		if (op_snapshot_is_stale(&all->inputs.items[i].snapshot))
			return true;
	return false;
}

static struct op_error *decode(struct op_union *all, struct op_fragment *fragment,
			       const struct op_ids *spans, const op_build_keys *lost,
			       const struct op_decode_request *request)
{
	const struct op_decode_setting setting = { &all->whole.head, spans, &all->buckets, lost,
						   &all->counted };
	OP_TRY(op_decode(fragment, &setting, request));
	return all->rewriting && fragment->extended ? op_format_too_new() : NULL;
}

static void to_targets(const struct op_union_input *input, struct op_ids *spans)
{
	OP_VEC_EACH(span, spans)
		if (*span != OP_NONE)
			*span = input->targets.items[*span];
}

struct taking {
	struct op_union *all;
	const struct op_union_input *input;
	const struct op_decode_request *request;
	const op_build_keys *lost;
	bool whole;
};

struct op_error *op_union_spans_of_file(const struct op_union_input *input,
					const struct op_fragment *fragment, struct op_ids *spans,
					bool *whole)
{
	OP_TRY(op_ids_reset(spans, fragment->spans.count));
	for (size_t i = 0; i < spans->count; i++) {
		const struct op_flush_range range = op_fragment_range(fragment, i);
		spans->items[i] = op_flush_ranges_holder(&input->snapshot.filed, &range);
		*whole &= spans->items[i] != OP_NONE;
	}
	return NULL;
}

static struct op_error *take_filed(void *argument, struct op_fragment *fragment)
{
	struct taking *taking = argument;
	const struct op_union_input *input = taking->input;
	OP_LOCAL(op_ids) spans = { 0 };
	OP_TRY(op_union_spans_of_file(input, fragment, &spans, &taking->whole));
	to_targets(input, &spans);
	return decode(taking->all, fragment, &spans, taking->lost, taking->request);
}

struct op_error *op_union_take_file(struct op_union *all, struct op_union_input *input,
				    const struct op_listed_file *file,
				    const struct op_decode_request *request)
{
	/* A recent file has the counts of its own stacks. */
	struct taking taking = { all, input, request,
				 file->member.kind == OP_MEMBER_RECENT ? NULL : &input->lost,
				 true };
	OP_SCOPED(op_error) err =
		op_snapshot_visit_file(&input->snapshot, file, take_filed, &taking, &taking.whole);
	if (err && (all->rewriting || err->errnum != EIO))
		return OP_MOVE(err);
	if ((taking.whole && !err) || op_table_find(&input->lost, &file->key))
		return NULL;
	if (!op_table_put(&input->lost, &file->key))
		return op_error_no_memory();
	all->damaged_files++;
	return op_strings_addf(
		&all->warnings,
		"%s/%s is damaged or missing: %s of up to %" PRIu64 " samples are lost",
		input->snapshot.path, file->member.name,
		file->member.kind == OP_MEMBER_STACKS ? "the call stacks" : "the counts",
		file->samples);
}

struct op_error *op_union_open_entry(struct op_union *all, const struct op_union_input *input,
				     size_t entry)
{
	const struct op_snapshot *snapshot = &input->snapshot;
	const struct op_journal_entry *wanted = &snapshot->entries.items[entry];
	if (all->open_entry == wanted)
		return NULL;
	all->open_entry = NULL;
	OP_AUTO_CLOSE int fd = -1;
	if (snapshot->spool_fd < 0)
		OP_TRY(op_directory_read(op_snapshot_directory(snapshot), snapshot->journal.name,
					 &fd, &(uint64_t){ 0 }));
	struct op_scan *scan = &all->entry;
	scan->fd = snapshot->spool_fd < 0 ? fd : snapshot->spool_fd;
	scan->name = "the journal";
	scan->end = wanted->start;
	scan->size = scan->fd < 0 ? 0 : wanted->end;
	bool found = false;
	OP_TRY(op_scan_next(scan, &found));
	if (!found)
		return op_error_sys(ESTALE, "%s/%s changed while it was read", snapshot->path,
				    snapshot->journal.name);
	all->open_entry = wanted;
	return NULL;
}

struct op_error *op_union_spans_of_entry(struct op_union *all, struct op_union_input *input,
					 size_t entry, struct op_ids *spans)
{
	OP_TRY(op_union_open_entry(all, input, entry));
	struct op_snapshot *snapshot = &input->snapshot;
	struct op_fragment *fragment = &all->entry.fragment;
	OP_TRY(op_ids_reset(spans, fragment->spans.count));
	for (size_t i = 0; i < spans->count; i++) {
		uint32_t id = 0;
		OP_TRY(op_fragment_add_span(fragment, i, &snapshot->manifest.head, &id));
		if (id >= snapshot->origins.count)
			return op_error_sys(ESTALE, "%s changed while it was read", snapshot->path);
		if (snapshot->origins.items[id] == entry)
			spans->items[i] = id;
	}
	return NULL;
}

struct op_error *op_union_take_entry(struct op_union *all, struct op_union_input *input,
				     size_t entry, const struct op_decode_request *request)
{
	OP_LOCAL(op_ids) spans = { 0 };
	OP_TRY(op_union_spans_of_entry(all, input, entry, &spans));
	to_targets(input, &spans);
	return op_snapshot_error_in(&input->snapshot, input->snapshot.journal.name,
				    decode(all, &all->entry.fragment, &spans, NULL, request));
}

struct op_error *op_union_account_for_damage(struct op_union *all)
{
	struct op_session *head = &all->whole.head;
	for (size_t i = all->damaged_files ? head->ledger.count : 0; i--;) {
		struct op_ledger_row *stored = &head->ledger.items[i];
		const struct op_ledger_row *seen =
			op_table_find(&all->counted.ledger, &stored->key);
		const uint64_t left = seen ? seen->value : 0;
		if (stored->key.item != OP_LEDGER_STORED || stored->value <= left)
			continue;
		const struct op_ledger_row lost = { { stored->key.span, stored->key.event,
						      OP_LEDGER_LOST_DAMAGE },
						    stored->value - left };
		stored->value = left;
		OP_TRY(op_session_add_to_ledger(head, &lost));
	}
	return NULL;
}
