#include "pp/symbols/dwarf/line_table.h"

#include <dwarf.h>

#include "libop/elf/headers.h"
#include "pp/symbols/dwarf/discarded.h"

void op_line_table_release(struct op_line_table *table)
{
	op_vec_release(&table->rows);
	op_vec_release(&table->sequences);
	op_ranges_release(&table->extents);
}

/* The state machine of the DWARF standard's section 6.2. */
struct machine {
	struct op_cursor program;
	uint8_t instruction_bytes;
	int8_t line_base;
	uint8_t line_range;
	uint8_t opcode_base;
	const uint8_t *operand_counts; /* of the standard opcodes, from 1 */

	struct op_line_row row;
	size_t first_row; /* of the open sequence */
	const struct op_ranges *code;
	struct op_line_table *table;
};

static const struct op_line_row first_state = { .file = 1, .line = 1 };

/* A signed LEB128 number, in two's complement, ready to be added to an address or a line. */
static uint64_t take_sleb128(struct op_cursor *cursor)
{
	uint64_t value = 0;
	for (unsigned shift = 0; shift < 64 && !cursor->failed;) {
		const uint8_t byte = op_cursor_u8(cursor);
		value |= (uint64_t)(byte & 0x7f) << shift;
		shift += 7;
		if (!(byte & 0x80))
			return (byte & 0x40) && shift < 64 ? value | UINT64_MAX << shift : value;
	}
	op_cursor_fail(cursor);
	return 0;
}

static bool read_header(struct op_cursor section, struct machine *machine)
{
	const uint32_t length = op_cursor_u32(&section);
	const uint8_t offset_bytes = length == UINT32_MAX ? 8 : 4;
	struct op_cursor unit =
		op_cursor_split(&section, offset_bytes == 8 ? op_cursor_u64(&section) : length);
	const uint16_t version = op_cursor_u16(&unit);
	if (version >= 5)
		op_cursor_take(&unit, 2); /* the sizes of an address and of a segment selector */
	struct op_cursor header = op_cursor_split(&unit, op_elf_take_word(&unit, offset_bytes));
	machine->program = unit;
	machine->instruction_bytes = op_cursor_u8(&header);
	const uint8_t operations = version >= 4 ? op_cursor_u8(&header) : 1; /* more is for VLIW */
	op_cursor_u8(&header); /* whether rows start as statements */
	machine->line_base = (int8_t)op_cursor_u8(&header);
	machine->line_range = op_cursor_u8(&header);
	machine->opcode_base = op_cursor_u8(&header);
	machine->operand_counts = op_cursor_take(&header, machine->opcode_base - UINT64_C(1));
	return !header.failed && version >= 2 && version <= 5 && operations <= 1 &&
	       machine->line_range;
}

static struct op_error *close_sequence(struct machine *machine, uint64_t end)
{
	struct op_line_table *table = machine->table;
	const struct op_line_sequence sequence = { machine->first_row,
						   table->rows.count - machine->first_row };
	const uint64_t low = sequence.rows ? table->rows.items[sequence.first_row].address : end;
	const bool real = op_address_is_code(machine->code, low);
	if (!real)
		table->discarded_bytes = OP_MAX(table->discarded_bytes, end - low);
	if (!real || low >= end) {
		table->rows.count = sequence.first_row;
		return NULL;
	}
	machine->first_row = table->rows.count;
	OP_TRY(op_vec_push(&table->extents,
			   (struct op_range){ .low = low,
					      .end = end,
					      .item = (uint32_t)table->sequences.count }));
	return op_vec_push(&table->sequences, sequence);
}

static struct op_error *add_row(struct machine *machine)
{
	struct op_line_table *table = machine->table;
	struct op_line_row *last = table->rows.count > machine->first_row
					   ? &table->rows.items[table->rows.count - 1]
					   : NULL;
	const struct op_line_row row = machine->row;
	machine->row.discriminator = 0;
	if (last && last->address == row.address) {
		*last = row;
		return NULL;
	}
	/* Addresses should only rise. Those after a tombstone of -1 wrap, and stay with it. */
	if (last && last->address > row.address &&
	    op_address_is_code(machine->code, table->rows.items[machine->first_row].address))
		OP_TRY(close_sequence(machine, last->address));
	return op_vec_push(&table->rows, row);
}

static struct op_error *run_extended(struct machine *machine)
{
	struct op_cursor operands =
		op_cursor_split(&machine->program, op_cursor_varint(&machine->program));
	const uint8_t opcode = op_cursor_u8(&operands);
	if (opcode == DW_LNE_set_address) {
		machine->row.address = op_elf_take_word(&operands, operands.left == 8 ? 8 : 4);
	} else if (opcode == DW_LNE_set_discriminator) {
		machine->row.discriminator = (uint32_t)op_cursor_varint(&operands);
	} else if (opcode == DW_LNE_end_sequence) {
		OP_TRY(close_sequence(machine, machine->row.address));
		machine->row = first_state;
	}
	return NULL;
}

static uint64_t special_advance(const struct machine *machine, uint8_t opcode)
{
	return (uint64_t)((opcode - machine->opcode_base) / machine->line_range) *
	       machine->instruction_bytes;
}

static struct op_error *run_one(struct machine *machine)
{
	struct op_cursor *program = &machine->program;
	struct op_line_row *row = &machine->row;
	const uint8_t opcode = op_cursor_u8(program);
	if (opcode >= machine->opcode_base) {
		row->address += special_advance(machine, opcode);
		row->line += (uint32_t)(machine->line_base +
					(opcode - machine->opcode_base) % machine->line_range);
		return add_row(machine);
	}
	switch (opcode) {
	case 0:
		return run_extended(machine);
	case DW_LNS_copy:
		return add_row(machine);
	case DW_LNS_advance_pc:
		row->address += op_cursor_varint(program) * machine->instruction_bytes;
		break;
	case DW_LNS_const_add_pc:
		row->address += special_advance(machine, UINT8_MAX);
		break;
	case DW_LNS_fixed_advance_pc:
		row->address += op_cursor_u16(program);
		break;
	case DW_LNS_advance_line:
		row->line += (uint32_t)take_sleb128(program);
		break;
	case DW_LNS_set_file:
		row->file = (uint32_t)op_cursor_varint(program);
		break;
	case DW_LNS_set_column:
		row->column = (uint32_t)op_cursor_varint(program);
		break;
	default:
		for (unsigned i = 0; i < machine->operand_counts[opcode - 1]; i++)
			op_cursor_varint(program);
	}
	return NULL;
}

struct op_error *op_line_table_read(struct op_cursor program, const struct op_ranges *code,
				    struct op_line_table *table)
{
	struct machine machine = { .row = first_state, .code = code, .table = table };
	if (!read_header(program, &machine))
		return op_error_new("the header of its line table is damaged");
	while (machine.program.left)
		OP_TRY(run_one(&machine));
	if (machine.program.failed)
		return op_error_new("its line table is cut short");
	return op_ranges_index(&table->extents);
}

const struct op_line_row *op_line_table_find(const struct op_line_table *table, uint64_t address,
					     uint64_t *end)
{
	const struct op_range *extent = op_ranges_find(&table->extents, address, end);
	if (!extent)
		return NULL;
	const struct op_line_sequence *sequence = &table->sequences.items[extent->item];
	const struct op_line_row *rows = &table->rows.items[sequence->first_row];
	const size_t begun = OP_COUNT_LEADING(at, sequence->rows, rows[at].address <= address);
	if (begun < sequence->rows)
		*end = OP_MIN(*end, rows[begun].address);
	return &rows[begun - 1];
}
