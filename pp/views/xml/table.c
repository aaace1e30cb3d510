#include "pp/views/xml/xml.h"

#include "pp/profile/calls/calls.h"

static uint32_t class_of(const struct op_profile *profile, const struct op_xml_table *table,
			 uint32_t context)
{
	return table->column_classes[op_profile_column_of(profile, context)];
}

static struct op_error *find_classes(const struct op_profile *profile, struct op_xml_table *table)
{
	table->column_classes = calloc(profile->columns.count + 1, sizeof *table->column_classes);
	if (!table->column_classes)
		return op_error_no_memory();
	OP_VEC_EACH(column, &profile->columns) {
		const uint32_t labels = column->key.labels;
		if (op_column_is_first_of_event(profile, column))
			OP_TRY(op_vec_push(&table->events, op_column_event(profile, column)));
		const struct op_xml_class_key key = { (uint32_t)table->events.count - 1,
						      op_profile_label(profile, labels,
								       OP_LABEL_CPU) };
		struct op_xml_class *class = op_table_put(&table->classes, &key);
		if (!class)
			return op_error_no_memory();
		op_tally_add(&class->total, column->total);
		if (!class->column || column->weight != OP_WEIGHT_SAMPLES)
			class->column = column;
		table->column_classes[op_table_id(&profile->columns, column)] =
			op_table_id(&table->classes, class);
		table->by_process |= op_profile_label(profile, labels, OP_LABEL_TGID) != OP_NONE;
	}
	return NULL;
}

/* Adds to a row under *row, and steps down to it. */
static struct op_error *descend(struct op_xml_table *table, enum op_xml_level level,
				uint64_t subject, uint32_t class, struct op_tally tally,
				uint32_t *row)
{
	return op_rows_add(&table->rows, (struct op_row_key){ subject, level, *row }, class, tally,
			   row);
}

/* Adds the tally to a function's row and to all that hold it. */
static struct op_error *add_symbol(const struct op_profile *profile, struct op_xml_table *table,
				   uint32_t context, uint32_t function, struct op_tally tally,
				   uint32_t *row)
{
	const uint32_t labels =
		profile->columns.items[op_profile_column_of(profile, context)].key.labels;
	const uint32_t class = class_of(profile, table, context);
	const uint32_t image = op_profile_function(profile, function)->key.image;
	uint32_t owner = op_profile_owner(profile, context, image);
	*row = OP_NONE;
	if (table->by_process) {
		owner = op_profile_application(profile, context, image);
		const uint64_t tgid = op_profile_label(profile, labels, OP_LABEL_TGID);
		OP_TRY(descend(table, OP_XML_PROCESS, tgid << 32 | owner, class, tally, row));
		OP_TRY(descend(table, OP_XML_THREAD,
			       op_profile_label(profile, labels, OP_LABEL_TID), class, tally, row));
	} else {
		OP_TRY(descend(table, OP_XML_BINARY, owner, class, tally, row));
	}
	if (table->by_process || image != owner)
		OP_TRY(descend(table, OP_XML_MODULE, image, class, tally, row));
	return descend(table, OP_XML_SYMBOL, function, class, tally, row);
}

static struct op_error *add_counts(const struct op_report *report, struct op_xml_table *table)
{
	const struct op_report_options *options = report->options;
	struct op_profile *profile = report->profile;
	OP_LOCAL(op_ids) chain = { 0 };
	OP_VEC_EACH(count, &profile->counts) {
		const struct op_count_key *at = &count->key;
		OP_TRY(op_profile_functions_at(profile, at->image, at->offset,
					       options->has[OP_OPTION_INLINE], &chain));
		const uint32_t function = chain.items[chain.count - 1];
		if (!op_symbol_filter_passes(&options->filter, profile, function))
			continue;
		uint32_t row = 0;
		OP_TRY(add_symbol(profile, table, at->context, function, count->tally, &row));
		if (options->has[OP_OPTION_DETAILS])
			OP_TRY(descend(table, OP_XML_DETAIL, at->offset,
				       class_of(profile, table, at->context), count->tally, &row));
	}
	return NULL;
}

static struct op_error *add_arc_end(const struct op_report *report, struct op_xml_table *table,
				    const struct op_stack *stack, uint32_t function,
				    enum op_xml_level level, uint32_t other)
{
	struct op_profile *profile = report->profile;
	if (!op_symbol_filter_passes(&report->options->filter, profile, function))
		return NULL;
	uint32_t row = 0;
	OP_TRY(add_symbol(profile, table, stack->key.context, function, (struct op_tally){ 0 },
			  &row));
	return descend(table, level, other, class_of(profile, table, stack->key.context),
		       stack->tally, &row);
}

static struct op_error *add_arcs(const struct op_report *report, struct op_xml_table *table)
{
	OP_LOCAL(op_calls) calls = { .exclude_dependent =
					     report->options->request.exclude_dependent };
	OP_TRY(op_calls_build(report->profile, op_report_has(report, OP_OPTION_INLINE), &calls));
	OP_VEC_EACH(stack, &report->profile->stacks) {
		OP_TRY(op_calls_trace(&calls, stack));
		OP_VEC_EACH(call, &calls.path) {
			if (call->caller == OP_NONE)
				continue;
			OP_TRY(add_arc_end(report, table, stack, call->function, OP_XML_CALLER,
					   call->caller));
			OP_TRY(add_arc_end(report, table, stack, call->caller, OP_XML_CALLEE,
					   call->function));
		}
	}
	return NULL;
}

struct op_error *op_xml_table_build(const struct op_report *report, struct op_xml_table *table)
{
	OP_TRY(find_classes(report->profile, table));
	OP_TRY(add_counts(report, table));
	if (op_report_has(report, OP_OPTION_CALLGRAPH))
		OP_TRY(add_arcs(report, table));
	if (!table->rows.rows.count)
		return op_symbol_filter_too_strict();
	return op_children_build(&table->rows, table->rows.rows.count, &table->children);
}

void op_xml_table_release(struct op_xml_table *table)
{
	op_vec_release(&table->events);
	op_table_release(&table->classes);
	op_rows_release(&table->rows);
	op_children_release(&table->children);
	free(table->column_classes);
}
