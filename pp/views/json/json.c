/* --json: the figures of the text views, for scripts. The layout is in opreport(1). */
#include "pp/views/json/session.h"
#include "pp/views/json/time.h"
#include "pp/views/tables/call_tree.h"
#include "pp/views/tables/group_table.h"
#include "pp/views/tables/image_table.h"
#include "pp/views/tables/pairing.h"

enum {
	JSON_VERSION = 1
};

struct writer {
	struct op_report *report;
	struct op_json json;
};

static void write_shares(struct writer *w, const char *const names[3],
			 const struct op_profile *profile, struct op_row_ref row,
			 struct op_row_ref whole)
{
	op_json_open(&w->json, names[0], '[');
	for (uint32_t column = 0; column < profile->columns.count; column++)
		op_json_integer(&w->json, NULL, op_row_tally(row, column).samples);
	op_json_close(&w->json, ']');
	op_json_open(&w->json, names[1], '[');
	for (uint32_t column = 0; column < profile->columns.count; column++)
		op_json_real(&w->json, NULL,
			     op_report_percent(profile, op_row_tally(row, column), whole, column));
	op_json_close(&w->json, ']');
	bool any_in_time = false;
	OP_VEC_EACH(column, &profile->columns)
		any_in_time |= column->in_time;
	if (any_in_time) {
		op_json_open(&w->json, names[2], '[');
		for (uint32_t column = 0; column < profile->columns.count; column++)
			op_json_integer(&w->json, NULL, op_row_tally(row, column).period);
		op_json_close(&w->json, ']');
	}
	op_report_write_pending(w->report);
}

static const char *const self_names[] = { "samples", "percent", "period" };
static const char *const total_names[] = { "total_samples", "total_percent", "total_period" };
static const char *const baseline_names[] = { "baseline_samples", "baseline_percent",
					      "baseline_period" };

/* The applications, or the images of one. */
/* NOLINTNEXTLINE(misc-no-recursion): two levels deep */
static void write_images(struct writer *w, const struct op_image_table *table, uint32_t parent)
{
	const struct op_profile *profile = w->report->profile;
	const struct op_row_ids rows = op_image_table_shown(table, parent);
	op_json_open(&w->json, parent == OP_NONE ? "applications" : "images", '[');
	OP_VEC_EACH(row, &rows) {
		const uint32_t id = op_image_table_image(table, *row);
		const struct op_identity *identity = &op_profile_image(profile, id)->identity;
		char build_id[2 * OP_BUILD_ID_MAX + 1];
		op_text_hex(identity->build_id, identity->build_id_size, build_id);
		op_json_open(&w->json, NULL, '{');
		op_json_string(&w->json, "image", op_profile_image_name(profile, id, true));
		op_json_string(&w->json, "build_id", *build_id ? build_id : NULL);
		write_shares(w, self_names, profile, (struct op_row_ref){ &table->rows, *row },
			     OP_ALL_SAMPLES);
		if (parent == OP_NONE)
			write_images(w, table, *row);
		op_json_close(&w->json, '}');
	}
	op_json_close(&w->json, ']');
}

static void write_names(struct op_json *json, const struct op_symbol_row *row)
{
	struct op_profile *profile = row->profile;
	const struct op_function *function = op_profile_function(profile, row->function);
	const bool named = function->symbol || function->key.kind == OP_FUNCTION_INLINED;
	op_json_string(json, "symbol", op_profile_function_name(profile, row->function));
	op_json_string(json, "mangled", named ? function->name : NULL);
	op_json_string(json, "image", op_profile_image_name(profile, function->key.image, true));
	op_json_string(json, "application", op_profile_image_name(profile, row->owner, true));
}

/* Leaves the row's object open. */
static void open_row(struct writer *w, const struct op_symbol_row *row)
{
	op_json_open(&w->json, NULL, '{');
	if (row->kind != OP_ROW_DETAIL)
		write_names(&w->json, row);
	const struct op_shown_address place = op_symbol_row_address(w->report, row);
	op_json_hex(&w->json, "vma", "0x", place.vma);
	if (!op_report_has(w->report, OP_OPTION_DEBUG_INFO))
		return;
	op_json_string(&w->json, "file", place.position.file);
	op_json_integer(&w->json, "line", place.position.line);
}

static struct op_error *write_nested(struct writer *w, const char *name,
				     const struct op_symbol_table *table,
				     const struct op_symbol_row *symbol, enum op_row_kind kind)
{
	OP_AUTO_FREE op_symbol_list rows = { 0 };
	OP_TRY(op_symbol_table_nested(table, symbol, kind, &rows));
	op_json_open(&w->json, name, '[');
	OP_VEC_EACH(row, &rows) {
		if (row->kind == OP_ROW_SELF)
			continue;
		open_row(w, row);
		write_shares(w, self_names, table->profile, row->self, table->whole);
		op_json_close(&w->json, '}');
	}
	op_json_close(&w->json, ']');
	return NULL;
}

static struct op_error *write_symbols(struct writer *w, const struct op_symbol_table *table)
{
	op_json_open(&w->json, "symbols", '[');
	OP_VEC_EACH(symbol, &table->shown) {
		open_row(w, symbol);
		write_shares(w, self_names, table->profile, symbol->self, table->whole);
		if (op_report_has(w->report, OP_OPTION_INCLUSIVE))
			write_shares(w, total_names, table->profile, symbol->total, table->whole);
		if (op_report_has(w->report, OP_OPTION_DETAILS))
			OP_TRY(write_nested(w, "details", table, symbol, OP_ROW_DETAIL));
		if (op_report_has(w->report, OP_OPTION_CALLGRAPH)) {
			OP_TRY(write_nested(w, "callers", table, symbol, OP_ROW_CALLER));
			OP_TRY(write_nested(w, "callees", table, symbol, OP_ROW_CALLEE));
		}
		op_json_close(&w->json, '}');
	}
	op_json_close(&w->json, ']');
	return NULL;
}

/* Flat, with depths: readers limit how deep a document may nest. */
static void write_tree(struct writer *w, const struct op_call_tree *tree)
{
	op_json_open(&w->json, "tree", '[');
	OP_VEC_EACH(node, &tree->shown) {
		open_row(w, node);
		op_json_integer(&w->json, "depth", node->depth);
		write_shares(w, self_names, w->report->profile, node->self, OP_ALL_SAMPLES);
		write_shares(w, total_names, w->report->profile, node->total, OP_ALL_SAMPLES);
		op_json_close(&w->json, '}');
	}
	op_json_close(&w->json, ']');
}

static struct op_error *write_pairs(struct writer *w, const struct op_pairing *pairing)
{
	op_json_open(&w->json, "baseline", '{');
	OP_TRY(op_json_session(&w->json, w->report->baseline));
	op_json_close(&w->json, '}');
	op_json_open(&w->json, "symbols", '[');
	OP_VEC_EACH(symbol, &pairing->shown) {
		const uint32_t pair = symbol->self.row;
		open_row(w, symbol);
		write_shares(w, self_names, w->report->profile,
			     (struct op_row_ref){ &pairing->after, pair },
			     pairing->tables[1].whole);
		write_shares(w, baseline_names, w->report->baseline,
			     (struct op_row_ref){ &pairing->before, pair },
			     pairing->tables[0].whole);
		op_json_close(&w->json, '}');
	}
	op_json_close(&w->json, ']');
	return NULL;
}

static void write_groups(struct writer *w, const struct op_groups *groups)
{
	op_json_open(&w->json, "groups", '[');
	OP_VEC_EACH(group, &groups->order) {
		op_json_open(&w->json, NULL, '{');
		for (size_t at = 0; at < groups->by.count; at++) {
			const char *name = op_group_key_name(groups->by.keys[at]);
			struct op_label value = { 0 };
			if (op_group_value(groups, *group, at, &value) && !value.text)
				op_json_integer(&w->json, name, value.number);
			else
				op_json_string(&w->json, name, value.text);
		}
		write_shares(w, self_names, groups->profile,
			     (struct op_row_ref){ &groups->rows, *group }, OP_ALL_SAMPLES);
		op_json_close(&w->json, '}');
	}
	op_json_close(&w->json, ']');
}

struct op_error *op_view_json(struct op_report *report)
{
	/* Whatever may be refused comes before the first byte. */
	const struct op_report_options *options = report->options;
	OP_LOCAL(op_symbol_table) table = { 0 };
	OP_LOCAL(op_call_tree) tree = { 0 };
	OP_LOCAL(op_pairing) pairing = { 0 };
	OP_LOCAL(op_groups) groups = { .by = options->by, .long_filenames = true };
	if (options->has[OP_OPTION_BY])
		OP_TRY(op_symbol_filter_apply(&options->filter, report->profile));
	else if (report->baseline)
		OP_TRY(op_pairing_build(report, &pairing));
	else if (options->has[OP_OPTION_TREE])
		OP_TRY(op_call_tree_build(report, &tree));
	else if (options->has[OP_OPTION_SYMBOLS])
		OP_TRY(op_symbol_table_build(report, report->profile, false, &table));
	if (!groups.by.count)
		groups.by = op_grouping_of_names(report->profile->recorded_labels);
	if (groups.by.count)
		OP_TRY(op_group_table_build(report, &groups));

	OP_LOCAL(op_timeline_table) timeline = { 0 };
	if (options->has[OP_OPTION_TIMELINE])
		OP_TRY(op_timeline_table_build(report->profile, &timeline));

	struct writer w = { report, { .out = &report->text } };
	op_json_open(&w.json, NULL, '{');
	op_json_integer(&w.json, "version", JSON_VERSION);
	op_json_strings(&w.json, "messages", report->messages);
	OP_TRY(op_json_session(&w.json, report->profile));
	OP_LOCAL(op_image_table) images = { 0 };
	OP_TRY(op_image_table_build(report, &images));
	write_images(&w, &images, OP_NONE);
	if (groups.by.count)
		write_groups(&w, &groups);
	if (options->has[OP_OPTION_TIMELINE])
		op_json_timeline(&w.json, report->profile, &timeline);
	if (report->baseline)
		OP_TRY(write_pairs(&w, &pairing));
	else if (options->has[OP_OPTION_TREE])
		write_tree(&w, &tree);
	else if (options->has[OP_OPTION_SYMBOLS] && !options->has[OP_OPTION_BY])
		OP_TRY(write_symbols(&w, &table));
	op_json_close(&w.json, '}');
	return NULL;
}
