/* --xml: see doc/opreport.xsd. Symbols in the body refer to tables that follow it. */
#include <inttypes.h>

#include "pp/profile/messages/preamble.h"
#include "pp/views/tables/symbol_table.h"
#include "pp/views/xml/xml.h"

struct writer {
	struct op_report *report;
	struct op_buffer *out;
	const struct op_xml_table *table;

	/* The functions referred to; a position is a symbol's id. */
	OP_TABLE(struct referred {
		uint32_t key;
		OP_VEC(uint32_t) details; /* rows of the table */
	}) symbols;
};

static void writer_release(struct writer *w)
{
	OP_VEC_EACH(symbol, &w->symbols)
		op_vec_release(&symbol->details);
	op_table_release(&w->symbols);
}

static const struct op_row_key *key_of(const struct writer *w, uint32_t row)
{
	return &w->table->rows.rows.items[row].key;
}

static void write_counts(struct writer *w, uint32_t row)
{
	const size_t classes = w->table->classes.count;
	for (uint32_t class = 0; class < classes; class ++) {
		const uint64_t samples =
			op_column_amount(w->table->classes.items[class].column,
					 op_rows_tally(&w->table->rows, row, class));
		if (classes == 1)
			op_buffer_printf(w->out, "<count>\n%" PRIu64 "</count>\n", samples);
		else if (samples)
			op_buffer_printf(w->out,
					 "<count class=\"c%" PRIu32 "\">\n%" PRIu64 "</count>\n",
					 class, samples);
	}
	op_report_write_pending(w->report);
}

static bool reaches_threshold(const struct writer *w, uint32_t row)
{
	OP_VEC_EACH(class, &w->table->classes) {
		const struct op_tally tally =
			op_rows_tally(&w->table->rows, row, op_table_id(&w->table->classes, class));
		if (op_column_percent(class->column, tally, class->total) >=
		    w->report->options->threshold)
			return true;
	}
	return false;
}

static struct op_row_ids heaviest_first(const struct writer *w, uint32_t parent)
{
	const struct op_row_ids children = op_children_of(&w->table->children, parent);
	op_rows_sort_by_weight(&w->table->rows, w->table->classes.items[0].column->weight,
			       children);
	return children;
}

static void write_image_name(struct writer *w, uint64_t image)
{
	op_xml_attribute(w->out, "name",
			 op_profile_image_name(w->report->profile, (uint32_t)image, true));
}

/* Leaves the start tag open. */
static struct op_error *start_symbol(struct writer *w, uint32_t row, uint32_t *id)
{
	const uint32_t function = (uint32_t)key_of(w, row)->subject;
	const struct referred *symbol = op_table_put(&w->symbols, &function);
	if (!symbol)
		return op_error_no_memory();
	*id = op_table_id(&w->symbols, symbol);
	op_buffer_printf(w->out, "<symbol idref=\"%" PRIu32 "\"", *id);
	return NULL;
}

static struct op_error *write_arc(struct writer *w, uint32_t row, bool self)
{
	uint32_t id = 0;
	op_buffer_printf(w->out, "<module");
	const uint32_t function = (uint32_t)key_of(w, row)->subject;
	write_image_name(w, op_profile_function(w->report->profile, function)->key.image);
	op_buffer_printf(w->out, ">\n");
	OP_TRY(start_symbol(w, row, &id));
	op_buffer_printf(w->out, "%s>\n", self ? " self=\"true\"" : "");
	write_counts(w, row);
	op_buffer_printf(w->out, "</symbol>\n</module>\n");
	return NULL;
}

static struct op_error *write_arcs(struct writer *w, uint32_t row, enum op_xml_level level)
{
	const char *element = level == OP_XML_CALLER ? "callers" : "callees";
	const struct op_row_ids arcs = heaviest_first(w, row);
	op_buffer_printf(w->out, "<%s>\n", element);
	OP_VEC_EACH(arc, &arcs)
		if (key_of(w, *arc)->owner == level)
			OP_TRY(write_arc(w, *arc, false));
	if (level == OP_XML_CALLEE)
		OP_TRY(write_arc(w, row, true));
	op_buffer_printf(w->out, "</%s>\n", element);
	return NULL;
}

static struct op_error *write_symbol(struct writer *w, uint32_t row)
{
	uint32_t id = 0;
	OP_TRY(start_symbol(w, row, &id));
	if (op_report_has(w->report, OP_OPTION_DETAILS)) {
		const struct op_row_ids details = op_children_of(&w->table->children, row);
		struct referred *symbol = &w->symbols.items[id];
		op_buffer_printf(w->out, " detaillo=\"%zu\" detailhi=\"%zu\"",
				 symbol->details.count, symbol->details.count + details.count - 1);
		op_rows_sort_by_subject(&w->table->rows, details);
		OP_VEC_EACH(detail, &details)
			OP_TRY(op_vec_push(&symbol->details, *detail));
	}
	op_buffer_printf(w->out, ">\n");
	if (op_report_has(w->report, OP_OPTION_CALLGRAPH)) {
		OP_TRY(write_arcs(w, row, OP_XML_CALLER));
		OP_TRY(write_arcs(w, row, OP_XML_CALLEE));
	}
	write_counts(w, row);
	op_buffer_printf(w->out, "</symbol>\n");
	return NULL;
}

/* A process or thread that was not separated is 0. */
static uint32_t number_of(uint64_t id)
{
	return (uint32_t)id == OP_NONE ? 0 : (uint32_t)id;
}

static const char *start_container(struct writer *w, const struct op_row_key *key)
{
	static const char *const elements[] = { [OP_XML_BINARY] = "binary",
						[OP_XML_PROCESS] = "process",
						[OP_XML_THREAD] = "thread",
						[OP_XML_MODULE] = "module" };
	op_buffer_printf(w->out, "<%s", elements[key->owner]);
	if (key->owner == OP_XML_PROCESS)
		op_buffer_printf(w->out, " pid=\"%" PRIu32 "\"", number_of(key->subject >> 32));
	if (key->owner == OP_XML_THREAD)
		op_buffer_printf(w->out, " tid=\"%" PRIu32 "\"", number_of(key->subject));
	else
		write_image_name(w, key->subject);
	op_buffer_printf(w->out, ">\n");
	return elements[key->owner];
}

/* Symbols, and then what holds more of them. */
/* NOLINTNEXTLINE(misc-no-recursion): process, thread, module and no deeper */
static struct op_error *write_children(struct writer *w, uint32_t parent)
{
	const struct op_row_ids children = heaviest_first(w, parent);
	OP_VEC_EACH(child, &children)
		if (key_of(w, *child)->owner == OP_XML_SYMBOL && reaches_threshold(w, *child))
			OP_TRY(write_symbol(w, *child));
	OP_VEC_EACH(child, &children) {
		if (key_of(w, *child)->owner == OP_XML_SYMBOL || !reaches_threshold(w, *child))
			continue;
		const char *element = start_container(w, key_of(w, *child));
		write_counts(w, *child);
		OP_TRY(write_children(w, *child));
		op_buffer_printf(w->out, "</%s>\n", element);
	}
	return NULL;
}

static void write_place(struct writer *w, const char *address, struct op_symbol_row row)
{
	row.profile = w->report->profile;
	const struct op_shown_address place = op_symbol_row_address(w->report, &row);
	op_buffer_printf(w->out, " %s=\"%08" PRIx64 "\"", address, place.vma);
	if (!place.position.file)
		return;
	op_xml_attribute(w->out, "file", place.position.file);
	op_buffer_printf(w->out, " line=\"%" PRIu32 "\"", place.position.line);
}

static void write_symbol_table(struct writer *w)
{
	struct op_profile *profile = w->report->profile;
	op_buffer_printf(w->out, "<symboltable>\n");
	OP_VEC_EACH(referred, &w->symbols) {
		op_buffer_printf(w->out, "<symboldata id=\"%" PRIu32 "\"",
				 op_table_id(&w->symbols, referred));
		op_xml_attribute(w->out, "name", op_profile_function_name(profile, referred->key));
		write_place(w, "startingaddr", (struct op_symbol_row){ .function = referred->key });
		const struct op_symbol *symbol =
			op_profile_function(profile, referred->key)->symbol;
		if (symbol && op_report_has(w->report, OP_OPTION_DETAILS))
			op_buffer_printf(w->out, " codelength=\"%" PRIu64 "\"", symbol->size);
		op_buffer_printf(w->out, "/>\n");
		op_report_write_pending(w->report);
	}
	op_buffer_printf(w->out, "</symboltable>\n");
}

static void write_detail_table(struct writer *w)
{
	op_buffer_printf(w->out, "<detailtable>\n");
	OP_VEC_EACH(symbol, &w->symbols) {
		op_buffer_printf(w->out, "<symboldetails id=\"%" PRIu32 "\">\n",
				 op_table_id(&w->symbols, symbol));
		struct op_symbol_row detail = { .function = symbol->key, .kind = OP_ROW_DETAIL };
		OP_VEC_EACH(row, &symbol->details) {
			op_buffer_printf(w->out, "<detaildata id=\"%td\"",
					 row - symbol->details.items);
			detail.offset = key_of(w, *row)->subject;
			write_place(w, "vmaoffset", detail);
			op_buffer_printf(w->out, ">\n");
			write_counts(w, *row);
			op_buffer_printf(w->out, "</detaildata>\n");
		}
		op_buffer_printf(w->out, "</symboldetails>\n");
	}
	op_buffer_printf(w->out, "</detailtable>\n");
}

static struct op_error *write_bytes_table(struct writer *w)
{
	op_buffer_printf(w->out, "<bytestable>\n");
	OP_VEC_EACH(referred, &w->symbols) {
		const struct op_function *function =
			op_profile_function(w->report->profile, referred->key);
		if (!function->symbol)
			continue;
		struct op_binary *binary = NULL;
		OP_TRY(op_profile_binary(w->report->profile, function->key.image, &binary));
		size_t size = 0;
		const uint8_t *code = op_binary_code(binary, function->vaddr, &size);
		if (!code)
			continue;
		size = (size_t)OP_MIN(size, function->symbol->size);
		op_buffer_printf(w->out, "<bytes id=\"%" PRIu32 "\">",
				 op_table_id(&w->symbols, referred));
		uint8_t *digits = op_buffer_extend(w->out, 2 * size);
		if (digits)
			op_text_hex(code, size, (char *)digits);
		op_buffer_printf(w->out, "</bytes>\n");
		op_report_write_pending(w->report);
	}
	op_buffer_printf(w->out, "</bytestable>\n");
	return NULL;
}

struct op_error *op_view_xml(struct op_report *report)
{
	OP_LOCAL(op_xml_table) table = { 0 };
	OP_TRY(op_xml_table_build(report, &table));
	OP_TRY(op_profile_notes(report->profile, report->messages));
	OP_LOCAL(writer) w = { .report = report, .out = &report->text, .table = &table };
	op_xml_header(report, &table);
	OP_TRY(write_children(&w, OP_NONE));
	write_symbol_table(&w);
	if (op_report_has(report, OP_OPTION_DETAILS)) {
		write_detail_table(&w);
		OP_TRY(write_bytes_table(&w));
	}
	op_buffer_printf(w.out, "</profile>\n");
	return NULL;
}
