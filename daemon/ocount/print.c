#include "daemon/ocount/print.h"

#include <inttypes.h>
#include <stdio.h>

#include "libop/base/escape.h"

enum {
	COLUMN_WIDTH = 24,
	ID_WIDTH = 9,
};

/* The name alone, unless the other fields say something. */
static struct op_spec_text label_of(const struct op_spec *spec)
{
	struct op_spec_text label;
	if (spec->kernel && spec->user && !strcmp(spec->unit_mask, "0"))
		OP_SET_TEXT(label.text, "%s", spec->name);
	else if (spec->kernel && spec->user)
		OP_SET_TEXT(label.text, "%s:%s", spec->name, spec->unit_mask);
	else
		OP_SET_TEXT(label.text, "%s:%s:%d:%d", spec->name, spec->unit_mask, spec->kernel,
			    spec->user);
	return label;
}

/* Never rounded up to 100, which says that the count is whole. */
static double percent_counted(const struct op_count_row *row)
{
	if (row->running_ns >= row->enabled_ns)
		return 100;
	const double percent = 100 * (double)row->running_ns / (double)row->enabled_ns;
	return OP_MIN(percent, 99.99);
}

static void print_count(const struct op_count_row *row, struct op_buffer *out)
{
	const size_t start = out->size;
	if (row->enabled_ns && !row->running_ns) {
		op_buffer_printf(out, "not counted");
	} else {
		char digits[24];
		const int length = snprintf(digits, sizeof digits, "%" PRIu64, row->count);
		for (int i = 0; i < length; i++)
			op_buffer_printf(out, "%s%c", i && (length - i) % 3 == 0 ? "," : "",
					 digits[i]);
	}
	op_buffer_printf(out, "%*s ", COLUMN_WIDTH - (int)OP_MIN(out->size - start, COLUMN_WIDTH),
			 "");
}

void op_count_print_table(const struct op_counters *counters, const char *subject,
			  struct op_buffer *out)
{
	const struct op_count_request *request = counters->request;
	int width = COLUMN_WIDTH;
	OP_VEC_EACH(spec, &request->specs) {
		const int length = (int)strlen(label_of(spec).text);
		width = OP_MAX(width, length);
	}
	op_buffer_printf(out, "Event counts (%s) for ", counters->scaled ? "scaled" : "actual");
	op_escape_text(out, subject);
	op_buffer_printf(out, ":\n\t%-*s ", width, "Event");
	if (request->separate_thread)
		op_buffer_printf(out, "%-*s ", ID_WIDTH, "Task ID");
	if (request->separate_cpu)
		op_buffer_printf(out, "%-*s ", ID_WIDTH, "CPU");
	op_buffer_printf(out, "%-*s %% time counted\n", COLUMN_WIDTH, "Count");

	OP_VEC_EACH(row, &counters->rows) {
		op_buffer_printf(out, "\t%-*s ", width,
				 label_of(&request->specs.items[row->key.event]).text);
		if (request->separate_thread)
			op_buffer_printf(out, "%-*d ", ID_WIDTH, (int)row->key.thread);
		if (request->separate_cpu)
			op_buffer_printf(out, "%-*d ", ID_WIDTH, row->key.cpu);
		print_count(row, out);
		op_buffer_printf(out, "%.2f\n", percent_counted(row));
	}
}

void op_count_print_brief(const struct op_counters *counters, struct op_buffer *out)
{
	const struct op_count_request *request = counters->request;
	OP_VEC_EACH(row, &counters->rows) {
		if (request->separate_thread)
			op_buffer_printf(out, "%d,", (int)row->key.thread);
		if (request->separate_cpu)
			op_buffer_printf(out, "%d,", row->key.cpu);
		const struct op_spec_text label = label_of(&request->specs.items[row->key.event]);
		const char *quote = strchr(label.text, ',') ? "\"" : "";
		op_buffer_printf(out, "%s%s%s,%" PRIu64 ",%.2f\n", quote, label.text, quote,
				 row->count, percent_counted(row));
	}
}
