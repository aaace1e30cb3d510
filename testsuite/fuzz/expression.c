/* The translation of DWARF's expressions, their evaluation, and the details that hold them. */
#include "libop/unwind/dwarf_expression.h"
#include "libop/unwind/rule.h"

static bool column(void *argument, unsigned number, uint64_t *value)
{
	if (number > OP_COLUMN_CFA)
		abort();
	*value = (uint64_t)number << 2 * number % 64;
	return number != 9;
}

static bool load(void *argument, uint64_t address, uint64_t *word)
{
	*word = ~address;
	return address % 8 != 7;
}

static void evaluate(struct op_cursor expression)
{
	uint64_t result;
	op_expression_evaluate(expression, &(struct op_expression_input){ column, load, NULL, 8 },
			       &result);
	if (op_expression_evaluate(
		    expression, &(struct op_expression_input){ column, load, NULL, 4 }, &result) &&
	    result > UINT32_MAX)
		abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
	struct op_cursor in = op_cursor_over(bytes, size, false);
	evaluate(in);

	Dwarf_Op ops[80];
	size_t count = 0;
	for (; in.left && !in.failed && count < OP_COUNT_OF(ops); count++) {
		ops[count].offset = size - in.left;
		ops[count].atom = op_cursor_u8(&in);
		ops[count].number = ops[count].number2 = (uint64_t)op_cursor_signed_varint(&in);
	}
	OP_LOCAL(op_buffer) translated = { 0 };
	op_dwarf_expression_translate(ops, count, size % 2, 16, &translated);

	OP_LOCAL(op_buffer) entries = { 0 };
	OP_LOCAL(op_rule_page) page = { 0 };
	struct op_rule rule = { 0 };
	op_details_put(&entries, OP_COLUMN_CFA, &translated);
	op_buffer_append(&entries, bytes, size);
	op_rule_page_add_details(&page, &entries, &rule);
	struct op_cursor details = op_rule_page_details(&page, &rule), expression;
	if (rule.has_details && op_details_find(details, OP_COLUMN_CFA).left != translated.size)
		abort();
	for (uint8_t number; op_details_next(&details, &number, &expression);)
		evaluate(expression);
	return 0;
}
