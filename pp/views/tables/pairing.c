#include "pp/views/tables/pairing.h"

struct op_error *op_pairing_check_events(const struct op_event *before,
					 const struct op_event *after)
{
	const bool same_name = !strcmp(before->name, after->name);
	if (same_name && before->sampling == after->sampling)
		return NULL;
	return op_error_suggest(
		op_error_new("the two profiles do not measure the same thing: one has %s where the "
			     "other has %s%s",
			     before->name, after->name,
			     same_name ? ", sampled in another way" : ""),
		"record both with one event, or choose it with event:NAME");
}

static struct op_error *check_columns(const struct op_profile *before,
				      const struct op_profile *after)
{
	bool alike = before->columns.count == after->columns.count;
	for (size_t i = 0; alike && i < after->columns.count; i++) {
		const struct op_column *a = &before->columns.items[i];
		const struct op_column *b = &after->columns.items[i];
		OP_TRY(op_pairing_check_events(op_column_event(before, a),
					       op_column_event(after, b)));
		alike = after->columns.count == 1 ||
			!op_columns_compare_labels(before, a, after, b);
	}
	if (alike)
		return NULL;
	return op_error_suggest(op_error_new("the two profiles have different columns"),
				"add --merge=tgid,cpu, or choose one event with event:NAME");
}

static uint64_t hash_of(const char *text)
{
	return op_checksum_of(text, strlen(text));
}

/* A name for the image that stays the same from one run and build to the next. */
static const char *stable_name(const struct op_profile *profile, uint32_t id)
{
	const struct op_image *image = op_profile_image(profile, id);
	if (image->kind == OP_IMAGE_ANON)
		return "[anon]";
	if (image->kind == OP_IMAGE_KERNEL)
		return "[kernel]";
	return image->kind == OP_IMAGE_VDSO || !image->paths.count ? "[vdso]"
								   : image->paths.items[0];
}

struct op_error *op_pairing_key_images(const struct op_profile *profile,
				       const struct op_profile *other, uint64_t **out)
{
	uint64_t *keys = *out = calloc(profile->images.count + 1, sizeof *keys);
	if (!keys)
		return op_error_no_memory();
	OP_LOCAL_TABLE(struct { uint64_t key; }) theirs = { 0 };
	for (uint32_t i = 0; i < other->images.count; i++) {
		const uint64_t key = hash_of(stable_name(other, i));
		if (other->images.items[i].sampled && !op_table_put(&theirs, &key))
			return op_error_no_memory();
	}
	for (uint32_t i = 0; i < profile->images.count; i++) {
		keys[i] = hash_of(stable_name(profile, i));
		if (!op_table_find(&theirs, &keys[i]))
			keys[i] = hash_of(op_text_base_name(stable_name(profile, i)));
	}
	return NULL;
}

/* Rust's hashes and the suffixes of link-time optimisation change with every build. */
struct op_error *op_pairing_key_function(const struct op_function *function, uint64_t *key)
{
	if (function->key.kind == OP_FUNCTION_UNNAMED) {
		*key = 0;
		return NULL;
	}
	OP_AUTO_FREE char *stem = strdup(function->name);
	if (!stem)
		return op_error_no_memory();
	static const char *const suffixes[] = { ".llvm.", ".lto_priv." };
	for (size_t i = 0; i < OP_COUNT_OF(suffixes); i++) {
		char *suffix = strstr(stem, suffixes[i]);
		if (suffix)
			*suffix = '\0';
	}
	OP_AUTO_FREE char *name = op_demangle(stem, OP_DEMANGLE_NORMAL);
	if (!name)
		return op_error_no_memory();
	*key = hash_of(name) + function->key.kind;
	return NULL;
}

static struct op_error *add_side(struct op_pairing *pairing, bool later)
{
	const struct op_symbol_table *table = &pairing->tables[later];
	const struct op_profile *profile = table->profile;
	struct op_rows *own = later ? &pairing->after : &pairing->before;
	struct op_rows *other = later ? &pairing->before : &pairing->after;
	OP_AUTO_FREE uint64_t *images = NULL;
	OP_TRY(op_pairing_key_images(profile, pairing->tables[!later].profile, &images));

	OP_VEC_EACH(symbol, &table->shown) {
		uint64_t parts[] = { 0, images[op_symbol_row_image(symbol)],
				     images[symbol->owner] };
		OP_TRY(op_pairing_key_function(op_profile_function(profile, symbol->function),
					       &parts[0]));
		const struct op_row_key key = { op_checksum_of(parts, sizeof parts), OP_NONE,
						OP_NONE };
		uint32_t pair = 0;
		OP_TRY(op_rows_add_row(own, key, symbol->self, profile->columns.count, &pair));
		if (pair < pairing->shown.count)
			continue;
		OP_TRY(op_rows_add(other, key, 0, (struct op_tally){ 0 }, NULL));
		struct op_symbol_row first = *symbol;
		first.self = first.total = (struct op_row_ref){ own, pair };
		OP_TRY(op_vec_push(&pairing->shown, first));
	}
	return NULL;
}

struct op_change op_pairing_change(const struct op_pairing *pairing, uint32_t pair, uint32_t column)
{
	const struct op_symbol_table *tables = pairing->tables;
	struct op_change change = {
		.before = op_report_percent(tables[0].profile,
					    op_rows_tally(&pairing->before, pair, column),
					    tables[0].whole, column),
		.after = op_report_percent(tables[1].profile,
					   op_rows_tally(&pairing->after, pair, column),
					   tables[1].whole, column),
	};
	if (change.before > 0)
		change.relative = 100 * (change.after - change.before) / change.before;
	return change;
}

/* Either side counts: the reader wants to see a symbol that has shrunk below the threshold. */
static bool reaches_threshold(const struct op_report *report, const struct op_pairing *pairing,
			      uint32_t pair)
{
	for (uint32_t column = 0; column < report->profile->columns.count; column++) {
		const struct op_change change = op_pairing_change(pairing, pair, column);
		if (OP_MAX(change.before, change.after) >= report->options->threshold)
			return true;
	}
	return false;
}

struct op_error *op_pairing_build(const struct op_report *report, struct op_pairing *pairing)
{
	OP_TRY(check_columns(report->baseline, report->profile));
	OP_TRY(op_symbol_table_build(report, report->baseline, true, &pairing->tables[0]));
	OP_TRY(op_symbol_table_build(report, report->profile, true, &pairing->tables[1]));
	OP_TRY(add_side(pairing, true));
	OP_TRY(add_side(pairing, false));
	if (!pairing->shown.count)
		return op_symbol_filter_too_strict();

	size_t kept = 0;
	OP_VEC_EACH(symbol, &pairing->shown)
		if (reaches_threshold(report, pairing, symbol->self.row))
			pairing->shown.items[kept++] = *symbol;
	pairing->shown.count = kept;
	op_symbol_list_sort(report, &pairing->shown);
	return NULL;
}

void op_pairing_release(struct op_pairing *pairing)
{
	op_symbol_table_release(&pairing->tables[0]);
	op_symbol_table_release(&pairing->tables[1]);
	op_rows_release(&pairing->before);
	op_rows_release(&pairing->after);
	op_vec_release(&pairing->shown);
}
