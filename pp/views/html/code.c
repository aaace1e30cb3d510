/* The instructions and source lines that --html carries. Only what is near samples goes in: the
 * page stays small, and gives away little source to whoever it is mailed to. */
#include "pp/annotate/code.h"
#include "pp/views/html/html.h"

enum {
	HOT_FUNCTIONS = 40, /* of each column */
	WHOLE_FUNCTION_STEPS = 400,
	CONTEXT_STEPS = 8,
	CONTEXT_LINES = 4,
	LINE_BYTES = 400,
};

struct writer {
	struct op_json *json;
	struct op_annotation *annotation;
	OP_TABLE(struct { struct op_line key; }) lines; /* of source, to be sent */
};

static void writer_release(struct writer *w)
{
	op_table_release(&w->lines);
}

static bool is_near_samples(const struct op_annotated_code *code, size_t at)
{
	const size_t end = OP_MIN(at + CONTEXT_STEPS + 1, code->entries.count);
	for (size_t i = at - OP_MIN(at, (size_t)CONTEXT_STEPS); i < end; i++)
		if (code->entries.items[i].row != OP_NONE)
			return true;
	return false;
}

static struct op_error *want_lines_around(struct writer *w, struct op_line line)
{
	if (line.file == OP_NONE || !line.number)
		return NULL;
	for (int64_t offset = -CONTEXT_LINES; offset <= CONTEXT_LINES; offset++) {
		const struct op_line key = { line.file, (uint32_t)(line.number + offset) };
		if (line.number + offset > 0 && !op_table_put(&w->lines, &key))
			return op_error_no_memory();
	}
	return NULL;
}

static void write_step(struct writer *w, const struct op_annotated_code *code,
		       const struct op_code_entry *entry, bool after_gap)
{
	const struct op_profile *profile = w->annotation->profile;
	op_json_open(w->json, NULL, '{');
	if (entry->vaddr == OP_OFFSET_OTHER)
		op_json_string(w->json, "at", "");
	else
		op_json_hex(w->json, "at", "", entry->vaddr);
	op_json_string(w->json, "text", entry->text);
	if (after_gap)
		op_json_boolean(w->json, "gap", true);
	if (entry->line.file != OP_NONE && entry->line.number) {
		op_json_integer(w->json, "file", entry->line.file);
		op_json_integer(w->json, "line", entry->line.number);
	}
	if (entry->row != OP_NONE) {
		op_json_open(w->json, "hits", '[');
		for (uint32_t id = 0; id < profile->columns.count; id++) {
			const struct op_tally tally = op_rows_tally(&code->tallies, entry->row, id);
			op_json_integer(w->json, NULL,
					op_column_amount(&profile->columns.items[id], tally));
			op_json_integer(w->json, NULL,
					op_column_weight(&profile->columns.items[id], tally));
		}
		op_json_close(w->json, ']');
	}
	op_json_close(w->json, '}');
}

static struct op_error *write_function(struct writer *w, uint32_t row)
{
	OP_LOCAL(op_annotated_code) code = { 0 };
	OP_TRY(op_annotate_function(w->annotation, row, true, &code));
	op_json_open(w->json, NULL, '{');
	op_json_integer(w->json, "id", op_annotation_function(w->annotation, row));
	op_json_open(w->json, "steps", '[');
	bool skipped = false;
	for (size_t at = 0; at < code.entries.count; at++) {
		const struct op_code_entry *entry = &code.entries.items[at];
		const bool shown =
			code.entries.count <= WHOLE_FUNCTION_STEPS || is_near_samples(&code, at);
		if (shown)
			write_step(w, &code, entry, skipped || entry->after_gap);
		skipped = !shown;
		if (entry->row != OP_NONE)
			OP_TRY(want_lines_around(w, entry->line));
	}
	op_json_close(w->json, ']');
	op_json_close(w->json, '}');
	return NULL;
}

struct candidate {
	uint64_t weight;
	uint32_t row;
};

static int compare_candidates(const void *left, const void *right)
{
	const struct candidate *a = left;
	const struct candidate *b = right;
	return a->weight != b->weight ? OP_ORDER(b->weight, a->weight) : OP_ORDER(a->row, b->row);
}

/* Marks the rows of a column's hottest functions. */
static struct op_error *choose_hot(const struct op_annotation *annotation, uint32_t column,
				   bool *hot)
{
	OP_LOCAL_VEC(struct candidate) all = { 0 };
	const struct op_row_ids images = op_children_of(&annotation->code_below, OP_NONE);
	OP_VEC_EACH(image, &images) {
		const struct op_row_ids functions = op_children_of(&annotation->code_below, *image);
		OP_VEC_EACH(row, &functions) {
			const uint64_t weight =
				op_column_weight(&annotation->profile->columns.items[column],
						 op_rows_tally(&annotation->code, *row, column));
			const uint32_t id = op_annotation_function(annotation, *row);
			if (weight && op_profile_function(annotation->profile, id)->symbol)
				OP_TRY(op_vec_push(&all, (struct candidate){ weight, *row }));
		}
	}
	op_vec_sort(&all, compare_candidates);
	for (size_t i = 0; i < all.count && i < HOT_FUNCTIONS; i++)
		hot[all.items[i].row] = true;
	return NULL;
}

static struct op_error *write_files(struct writer *w)
{
	struct op_source_files *sources = &w->annotation->sources;
	op_json_open(w->json, "files", '[');
	OP_VEC_EACH(file, &sources->files)
		op_json_string(w->json, NULL, file->path);
	op_json_close(w->json, ']');

	op_json_open(w->json, "lines", '[');
	OP_VEC_EACH(line, &w->lines) {
		OP_TRY(op_source_files_read(sources, line->key.file, w->annotation->profile));
		size_t size = 0;
		const char *bytes = op_source_file_line(&sources->files.items[line->key.file],
							line->key.number, &size);
		if (!bytes)
			continue;
		char text[LINE_BYTES];
		OP_SET_TEXT(text, "%.*s", (int)OP_MIN(size, sizeof text - 1), bytes);
		op_json_open(w->json, NULL, '[');
		op_json_integer(w->json, NULL, line->key.file);
		op_json_integer(w->json, NULL, line->key.number);
		op_json_string(w->json, NULL, text);
		op_json_close(w->json, ']');
	}
	op_json_close(w->json, ']');
	return NULL;
}

struct op_error *op_html_code(struct op_json *json, const struct op_report *report)
{
	struct op_profile *profile = report->profile;
	/* Most libraries have no source at hand, and the page says so beside each function. */
	OP_LOCAL(op_annotation) annotation = { .profile = profile, .sources.may_be_missing = true };
	OP_TRY(op_option_split(report->options->search_dirs, &annotation.sources.search_dirs));
	OP_TRY(op_option_split(report->options->base_dirs, &annotation.sources.base_dirs));
	OP_TRY(op_annotation_build(&annotation));
	OP_AUTO_FREE bool *hot = calloc(annotation.code.rows.count + 1, sizeof *hot);
	if (!hot)
		return op_error_no_memory();
	for (uint32_t column = 0; column < profile->columns.count; column++)
		OP_TRY(choose_hot(&annotation, column, hot));

	OP_LOCAL(writer) w = { .json = json, .annotation = &annotation };
	op_json_open(json, "code", '[');
	for (uint32_t row = 0; row < annotation.code.rows.count; row++)
		if (hot[row])
			OP_TRY(write_function(&w, row));
	op_json_close(json, ']');
	return write_files(&w);
}
