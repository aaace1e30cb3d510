/* --html: the page, with the profile inside it as JSON. The page's scripts do all the adding up. */
#include "pp/views/html/html.h"
#include "libop/base/clock.h"
#include "pp/profile/calls/calls.h"
#include "pp/profile/messages/preamble.h"
#include "pp/profile/slices.h"
#include "pp/views/json/session.h"
#include "pp/views/tables/pairing.h"

enum {
	MOST_PARTS = 100,
	PACKED_BASE = 29
};

static const char data_marker[] = "@PROFILE@";

/* The page gives away no name of an image that it does not show. */
static struct op_error *write_images(struct op_json *json, const struct op_profile *profile)
{
	OP_AUTO_FREE bool *is_application =
		calloc(profile->images.count + 1, sizeof *is_application);
	if (!is_application)
		return op_error_no_memory();
	OP_VEC_EACH(stack, &profile->stacks)
		is_application[op_profile_stack_application(profile, stack)] = true;

	op_json_open(json, "images", '[');
	for (uint32_t id = 0; id < profile->images.count; id++) {
		const enum op_image_kind kind = op_profile_image(profile, id)->kind;
		const bool shown = profile->images.items[id].sampled || is_application[id];
		op_json_open(json, NULL, '{');
		op_json_string(json, "path", shown ? op_profile_image_name(profile, id, true) : "");
		op_json_string(json, "name",
			       shown ? op_profile_image_name(profile, id, false) : "");
		op_json_boolean(json, "kernel", kind == OP_IMAGE_KERNEL || kind == OP_IMAGE_MODULE);
		op_json_close(json, '}');
	}
	op_json_close(json, ']');
	return NULL;
}

static void write_functions(struct op_json *json, struct op_profile *profile)
{
	op_json_open(json, "functions", '[');
	for (uint32_t id = 0; id < op_profile_function_count(profile); id++) {
		op_json_open(json, NULL, '[');
		op_json_string(json, NULL, op_profile_function_name(profile, id));
		op_json_integer(json, NULL, op_profile_function(profile, id)->key.image);
		op_json_close(json, ']');
	}
	op_json_close(json, ']');
}

/* The keys by which the page pairs the images and functions of two profiles. */
static struct op_error *write_keys(struct op_json *json, const struct op_profile *profile,
				   const struct op_profile *other)
{
	OP_AUTO_FREE uint64_t *images = NULL;
	OP_TRY(op_pairing_key_images(profile, other, &images));
	op_json_open(json, "imageKeys", '[');
	for (size_t id = 0; id < profile->images.count; id++)
		op_json_hex(json, NULL, "", images[id]);
	op_json_close(json, ']');

	op_json_open(json, "functionKeys", '[');
	for (uint32_t id = 0; id < op_profile_function_count(profile); id++) {
		uint64_t key = 0;
		OP_TRY(op_pairing_key_function(op_profile_function(profile, id), &key));
		op_json_hex(json, NULL, "", key);
	}
	op_json_close(json, ']');
	return NULL;
}

static void write_slices(struct op_json *json, const struct op_profile *profile,
			 const struct op_slices *slices)
{
	op_json_open(json, "spans", '[');
	OP_VEC_EACH(slice, &slices->all) {
		int64_t start_ns = (int64_t)slice->start_ns;
		const bool dated =
			op_profile_wall_ns(profile, slice->span, slice->start_ns, &start_ns);
		const uint64_t end_ns = (uint64_t)start_ns + slice->end_ns - slice->start_ns;
		op_json_open(json, NULL, '{');
		op_json_integer(json, "start", (uint64_t)start_ns / OP_MILLISECOND_NS);
		op_json_integer(json, "end", end_ns / OP_MILLISECOND_NS);
		op_json_boolean(json, "dated", dated);
		op_json_boolean(json, "part", slice->is_part);
		op_json_real(json, "margin", slice->margin_percent);
		op_json_close(json, '}');
	}
	op_json_close(json, ']');
}

static void write_ledger(struct op_json *json, const struct op_profile *profile)
{
	op_json_open(json, "account", '[');
	OP_VEC_EACH(entry, &profile->ledger) {
		if (!entry->value && entry->item > OP_LEDGER_STORED)
			continue;
		op_json_open(json, NULL, '{');
		op_json_string(json, "label", entry->label);
		op_json_string(json, "remedy", entry->remedy);
		op_json_integer(json, "value", entry->value);
		op_json_boolean(json, "loss", op_ledger_is_loss(entry->item));
		op_json_close(json, '}');
	}
	op_json_close(json, ']');
}

/* Stacks that differ only in addresses, threads or CPUs are one to the page. */
struct page_stack {
	struct page_stack_key {
		uint32_t node;
		uint32_t application;
		uint32_t column;
		uint32_t span;
	} key;
	struct op_tally tally;
};

/* A page takes longer to open the larger it is, so the long lists of numbers are packed as digits
 * in base 29, lowest first. A number's last digit counts up from '?', and its others from ']'. None
 * of those characters needs escaping. */
static void pack(struct op_buffer *text, uint64_t number)
{
	for (; number >= PACKED_BASE; number /= PACKED_BASE)
		op_buffer_u8(text, (uint8_t)(']' + number % PACKED_BASE));
	op_buffer_u8(text, (uint8_t)('?' + number));
}

typedef OP_TABLE(struct page_stack) page_stacks;

static struct op_error *add_stack(page_stacks *stacks, const struct op_calls *calls,
				  const struct op_stack *stack, uint32_t slice)
{
	const struct page_stack_key key = {
		op_calls_leaf(calls, stack), op_profile_stack_application(calls->profile, stack),
		op_profile_column_of(calls->profile, stack->key.context), slice
	};
	struct page_stack *row = op_table_put(stacks, &key);
	if (!row)
		return op_error_no_memory();
	op_tally_add(&row->tally, stack->tally);
	return NULL;
}

/* A span that is split has its samples twice: in its parts, and as they were counted, for the sums
 * over all the time. Those are in a slice past the last. */
static struct op_error *write_stacks(struct op_json *json, const struct op_profile *profile,
				     const struct op_calls *calls, const struct op_slices *slices)
{
	__attribute__((cleanup(op_table_drop))) page_stacks stacks = { 0 };
	OP_VEC_EACH(stack, &profile->stacks) {
		const uint32_t span = profile->contexts.items[stack->key.context].span;
		OP_TRY(add_stack(
			&stacks, calls, stack,
			OP_MIN(slices->of_spans.items[span], (uint32_t)slices->all.count)));
	}
	OP_VEC_EACH(row, &slices->samples) {
		const struct op_stack stack = { { .leaf = row->leaf, .context = row->context },
						row->tally };
		OP_TRY(add_stack(&stacks, calls, &stack, row->slice));
	}

	OP_LOCAL(op_buffer) text = { 0 };
	OP_VEC_EACH(call, &calls->nodes) {
		const uint32_t id = op_table_id(&calls->nodes, call);
		pack(&text, call->key.function);
		pack(&text, call->key.parent == OP_NONE ? 0 : id - call->key.parent);
	}
	op_json_string(json, "nodes", op_buffer_text(&text));
	op_buffer_truncate(&text, 0);
	OP_VEC_EACH(row, &stacks) {
		pack(&text, row->key.node);
		pack(&text, row->key.application);
		pack(&text, row->key.column);
		pack(&text, row->key.span);
		pack(&text, row->tally.samples);
		pack(&text, op_column_weight(&profile->columns.items[row->key.column], row->tally));
	}
	op_json_string(json, "stacks", op_buffer_text(&text));
	return op_buffer_check(&text);
}

static struct op_error *write_profile(struct op_report *report, struct op_json *json,
				      const char *name, struct op_profile *profile)
{
	OP_LOCAL(op_slices) slices = { 0 };
	OP_LOCAL(op_ids) leaves = { 0 };
	OP_TRY(op_slices_build(profile, profile == report->profile ? MOST_PARTS : 1, &slices));
	OP_VEC_EACH(row, &slices.samples)
		OP_TRY(op_vec_push(&leaves, row->leaf));
	OP_LOCAL(op_calls) calls = { .more_leaves = &leaves };
	OP_LOCAL(op_strings) preamble = { 0 };
	OP_TRY(op_calls_build(profile, op_report_has(report, OP_OPTION_INLINE), &calls));
	OP_TRY(op_profile_preamble(profile, &preamble));
	OP_TRY(op_profile_note_skid(profile, &preamble));
	op_json_open(json, name, '{');
	if (profile == report->profile)
		OP_TRY(op_html_code(json, report));
	op_json_strings(json, "messages", report->messages);
	op_json_strings(json, "preamble", &preamble);
	op_json_boolean(json, "hasStacks", profile->has_stacks);
	OP_TRY(op_json_session(json, profile));
	write_ledger(json, profile);
	OP_TRY(write_images(json, profile));
	write_functions(json, profile);
	if (report->baseline)
		OP_TRY(write_keys(json, profile,
				  profile == report->profile ? report->baseline : report->profile));
	write_slices(json, profile, &slices);
	OP_TRY(write_stacks(json, profile, &calls, &slices));
	op_json_close(json, '}');
	return NULL;
}

/* The event that is most like `wanted`, of those with its name; or NULL. */
static const struct op_event *counterpart(const struct op_profile *profile,
					  const struct op_event *wanted)
{
	const struct op_event *found = NULL;
	OP_VEC_EACH(column, &profile->columns) {
		const struct op_event *event = op_column_event(profile, column);
		if (!strcmp(event->name, wanted->name) &&
		    (!found || event->sampling == wanted->sampling))
			found = event;
	}
	return found;
}

static struct op_error *check_comparable(const struct op_report *report)
{
	OP_VEC_EACH(column, &report->profile->columns) {
		const struct op_event *after = op_column_event(report->profile, column);
		const struct op_event *before = counterpart(report->baseline, after);
		if (!before)
			return op_error_suggest(
				op_error_new("the first profile has no samples of %s", after->name),
				"choose an event that both have, with event:NAME");
		OP_TRY(op_pairing_check_events(before, after));
	}
	return NULL;
}

struct op_error *op_view_html(struct op_report *report)
{
	const struct op_report_options *options = report->options;
	OP_TRY(op_symbol_filter_apply(&options->filter, report->profile));
	if (report->baseline) {
		OP_TRY(op_symbol_filter_apply(&options->filter, report->baseline));
		OP_TRY(check_comparable(report));
	}
	for (const char *const *line = op_html_lines; *line; line++) {
		if (strcmp(*line, data_marker) != 0) {
			op_buffer_printf(&report->text, "%s\n", *line);
			continue;
		}
		struct op_json json = { .out = &report->text, .in_script = true };
		op_json_open(&json, NULL, '{');
		op_json_strings(&json, "command", &options->command_line);
		OP_TRY(write_profile(report, &json, "profile", report->profile));
		if (report->baseline)
			OP_TRY(write_profile(report, &json, "baseline", report->baseline));
		op_json_close(&json, '}');
	}
	return NULL;
}
