#include "pp/profile/profile.h"

#include <inttypes.h>

#include "libop/base/cli.h"
#include "pp/profile/internal.h"

void op_profile_free(struct op_profile *profile)
{
	if (!profile)
		return;
	struct op_profile_internal *internal = profile->internal;
	OP_VEC_EACH(function, &internal->functions)
		free(function->demangled);
	op_table_release(&internal->functions);
	op_inline_chain_release(&internal->chain);
	op_table_release(&internal->problems);
	free(internal->image_samples);
	op_notice_release(&internal->notice);
	OP_VEC_EACH(image, &profile->images) {
		op_binary_free(image->binary);
		free(image->full);
	}
	op_finder_free(internal->finder);
	op_strings_release(&internal->search.named);
	op_strings_release(&internal->search.archives);
	op_session_release(op_profile_session(profile));
	op_window_release(&internal->window);
	op_timeline_release(&internal->unchosen);
	op_ids_release(&internal->cut_spans);
	op_table_release(&internal->edges);
	free(internal);
	op_vec_release(&profile->images);
	op_vec_release(&profile->contexts);
	op_vec_release(&profile->ledger);
	op_table_release(&profile->columns);
	op_strings_release(&profile->session_paths);
	free(profile->session_dir);
	free(profile);
}

#define SLICE_OF(slice, table) ((slice).items = (table).items, (slice).count = (table).count)

void op_profile_update(struct op_profile *profile)
{
	const struct op_session *session = op_profile_session(profile);
	SLICE_OF(profile->counts, session->counts);
	SLICE_OF(profile->stacks, session->stacks);
	SLICE_OF(profile->branches, session->branches);
	SLICE_OF(profile->frames, session->frames);
	SLICE_OF(profile->spans, session->spans);
	SLICE_OF(profile->recordings, session->recordings);
	SLICE_OF(profile->timeline.intervals, session->timeline.intervals);
	SLICE_OF(profile->timeline.entries, session->timeline.entries);
	SLICE_OF(profile->timeline.waits, session->timeline.waits);
	SLICE_OF(profile->timeline.marks, session->timeline.marks);
	SLICE_OF(profile->timeline.other_entries, profile->internal->unchosen.entries);
	SLICE_OF(profile->timeline.other_waits, profile->internal->unchosen.waits);
	if (!profile->columns.count)
		return;
	struct op_column *columns = profile->columns.items;
	OP_VEC_EACH(column, &profile->columns)
		column->total = (struct op_tally){ 0 };
	OP_VEC_EACH(count, &profile->counts)
		op_tally_add(&columns[op_profile_column_of(profile, count->key.context)].total,
			     count->tally);
}

static bool is_placeholder(const struct op_image *image, const char *name)
{
	return image->kind == OP_IMAGE_UNKNOWN && op_strings_contain(&image->paths, name);
}

bool op_profile_is_kernel(const struct op_profile *profile, uint32_t id)
{
	const struct op_image *image = &op_profile_session(profile)->images.items[id];
	return image->kind == OP_IMAGE_KERNEL || image->kind == OP_IMAGE_MODULE ||
	       is_placeholder(image, OP_NAME_NO_VMLINUX);
}

bool op_profile_is_other(const struct op_profile *profile, uint32_t image)
{
	return image != OP_NONE &&
	       is_placeholder(&op_profile_session(profile)->images.items[image], OP_NAME_OTHER);
}

uint32_t op_profile_owner(const struct op_profile *profile, uint32_t context, uint32_t image)
{
	uint32_t needed = OP_SEPARATE_LIB;
	if (op_profile_session(profile)->images.items[image].kind == OP_IMAGE_ANON)
		needed = OP_SEPARATE_ANON;
	else if (op_profile_is_kernel(profile, image))
		needed = OP_SEPARATE_KERNEL;
	return profile->contexts.items[context].separate & needed
		       ? op_profile_application(profile, context, image)
		       : image;
}

bool op_profile_lost_labels(const struct op_profile *profile, uint32_t id)
{
	const struct op_profile_context *context = &profile->contexts.items[id];
	const uint32_t separated =
		op_label_keys_separated_by(profile->recordings.items[context->recording].separate);
	return separated && !(op_labels_keys(profile->labels, context->labels) & separated);
}

uint32_t op_profile_unknown_labels(const struct op_profile *profile, uint32_t context,
				   uint32_t keys)
{
	struct op_label list[OP_MOST_LABELS];
	const size_t count =
		op_labels_list(profile->labels, profile->contexts.items[context].labels, list);
	for (size_t i = 0; i < count; i++)
		if (!list[i].text || strcmp(list[i].text, OP_NAME_OTHER) != 0)
			keys &= ~OP_LABEL_BIT(list[i].key);
	return keys;
}

const char *op_label_recording_advice(uint32_t key)
{
	if (key == OP_LABEL_WAIT)
		return "record with --waits";
	if (op_label_types[key].separate == OP_SEPARATE_THREAD)
		return "record with --separate=thread (operf -t), or use thread names: --by=thread";
	if (op_label_types[key].separate == OP_SEPARATE_CPU)
		return "record with --separate=cpu (operf -c)";
	if (key == OP_LABEL_CGROUP)
		return "record again with this version, on a kernel with cgroups; "
		       "perf record needs --all-cgroups";
	return "record or import it again with this version";
}

const struct op_event *op_column_event(const struct op_profile *profile,
				       const struct op_column *column)
{
	return &op_profile_session(profile)->events.items[column->key.event];
}

void op_column_print_label(const struct op_profile *profile, const struct op_column *column,
			   uint32_t key, struct op_buffer *out)
{
	struct op_label label;
	if (!op_labels_find(profile->labels, column->key.labels, key, &label))
		op_buffer_printf(out, "all");
	else if (label.text)
		op_buffer_printf(out, "%s", label.text);
	else
		op_buffer_printf(out, "%" PRIu64, label.number);
}

int op_columns_compare_labels(const struct op_profile *profile_a, const struct op_column *a,
			      const struct op_profile *profile_b, const struct op_column *b)
{
	int order = 0;
	for (uint32_t key = 0; !order && key < OP_LABEL_KEY_COUNT; key++) {
		struct op_label left, right;
		const bool has_left = op_labels_find(profile_a->labels, a->key.labels, key, &left);
		const bool has_right =
			op_labels_find(profile_b->labels, b->key.labels, key, &right);
		if (!has_left || !has_right)
			order = OP_ORDER(has_right, has_left);
		else if (left.text && right.text)
			order = strcmp(left.text, right.text);
		else
			order = OP_ORDER(left.number, right.number);
	}
	return order;
}

const struct op_recording *op_profile_recording(const struct op_profile *profile)
{
	size_t end = 0;
	OP_VEC_EACH(context, &profile->contexts)
		if (context->column != OP_NONE)
			end = OP_MAX(end, context->recording + 1);
	end = end ? end : profile->recordings.count;
	return end ? &profile->recordings.items[end - 1] : NULL;
}

double op_profile_seconds(const struct op_profile *profile)
{
	double seconds = 0;
	OP_VEC_EACH(span, &profile->spans)
		if (span->end_boot_ns > span->start_boot_ns)
			seconds += (double)(span->end_boot_ns - span->start_boot_ns) / 1e9;
	return seconds;
}

void op_profile_describe_time(const struct op_profile *profile, struct op_buffer *out)
{
	op_describe_session_time(op_profile_session(profile), profile->internal->cut_spans.count,
				 out);
}

uint64_t op_profile_ledger_total(const struct op_profile *profile, enum op_ledger_item item)
{
	return op_session_ledger_total(op_profile_session(profile), item);
}

void op_profile_ledger_by_recording(const struct op_profile *profile, enum op_ledger_item item,
				    uint64_t *totals)
{
	OP_VEC_EACH(row, &op_profile_session(profile)->ledger)
		if (row->key.item == item)
			totals[profile->spans.items[row->key.span].recording] += row->value;
}

int op_profile_finish(const char *program, struct op_strings *messages, struct op_error *err)
{
	OP_VEC_EACH(line, messages)
		op_cli_say("%s", *line);
	op_strings_release(messages);
	return op_cli_finish(err && op_text_starts_with(err->cause, "error: ") ? NULL : program,
			     err);
}
