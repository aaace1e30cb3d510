/* --html: the page, with the profile inside it as JSON. The page's scripts do all the adding up. */
#include "pp/views/html/html.h"
#include "libop/base/clock.h"
#include "pp/profile/calls/calls.h"
#include "pp/profile/messages/preamble.h"
#include "pp/views/json/session.h"
#include "pp/views/tables/pairing.h"

enum {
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

static void write_spans(struct op_json *json, const struct op_profile *profile)
{
	op_json_open(json, "spans", '[');
	OP_VEC_EACH(span, &profile->spans) {
		const uint64_t offset_ns =
			span->wall_clock_set ? (uint64_t)span->wall_offset_ns : 0;
		op_json_open(json, NULL, '{');
		op_json_integer(json, "start",
				(span->start_boot_ns + offset_ns) / OP_MILLISECOND_NS);
		op_json_integer(json, "end", (span->end_boot_ns + offset_ns) / OP_MILLISECOND_NS);
		op_json_boolean(json, "dated", span->wall_clock_set);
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

static struct op_error *write_stacks(struct op_json *json, const struct op_profile *profile,
				     const struct op_calls *calls)
{
	OP_LOCAL_TABLE(struct page_stack) stacks = { 0 };
	OP_VEC_EACH(stack, &profile->stacks) {
		const struct op_profile_context *context =
			&profile->contexts.items[stack->key.context];
		const struct page_stack_key key = { op_calls_leaf(calls, stack),
						    op_profile_stack_application(profile, stack),
						    context->column, context->span };
		struct page_stack *row = op_table_put(&stacks, &key);
		if (!row)
			return op_error_no_memory();
		op_tally_add(&row->tally, stack->tally);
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
	OP_LOCAL(op_calls) calls = { 0 };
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
	write_spans(json, profile);
	OP_TRY(write_stacks(json, profile, &calls));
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
