/* The structures are those of Go's runtime/symtab.go: pcHeader, functab, _func, inlinedCall and
 * moduledata. */
#include "libop/elf/go_table.h"

#include <elf.h>

#include "libop/elf/headers.h"

/* Each layout is named for the release that brought it. */
enum layout {
	GO_1_2,
	GO_1_16,
	GO_1_18,
	GO_1_20
};

static const uint32_t magics[] = { 0xfffffffb, 0xfffffffa, 0xfffffff0, 0xfffffff1 };

enum {
	HEADER_BYTES = 8,
	MOST_HEADERS_TRIED = 16,
	PCDATA_INLINE_INDEX = 2,
	FUNCDATA_INLINE_TREE = 3,

	/* Positions of words in moduledata. That of `gofunc` moves between releases. */
	MODULE_NAMES = 1,
	MODULE_FUNCTIONS_1_2 = 3,
	MODULE_TEXT = 22,
	MODULE_FIRST_GOFUNC = 38,
	MODULE_LAST_GOFUNC = 47,
	TREES_CHECKED = 32,
};

struct op_go_table {
	struct op_elf_headers elf;
	uint8_t word_bytes;

	enum layout layout;
	uint8_t quantum; /* instructions are a multiple of this long */
	size_t count;
	uint64_t text_vaddr;     /* from 1.18, what a function's address is measured from */
	uint64_t funcdata_vaddr; /* the same for its inline tree; 0 if that was not found */

	/* Each runs to the end of its segment. Before 1.16 all offsets are from the header. */
	struct op_cursor index, records, names, units, files, values;
};

void op_go_table_free(struct op_go_table *table)
{
	if (table)
		op_elf_headers_release(&table->elf);
	free(table);
}

static struct op_cursor after(struct op_cursor cursor, uint64_t offset)
{
	op_cursor_take(&cursor, offset);
	return cursor;
}

static uint32_t u32_at(struct op_cursor cursor, uint64_t offset)
{
	op_cursor_take(&cursor, offset);
	const uint32_t value = op_cursor_u32(&cursor);
	return cursor.failed ? UINT32_MAX : value;
}

/* NULL unless a string starts there. */
static const char *text_at(struct op_cursor cursor, uint32_t offset)
{
	op_cursor_take(&cursor, offset);
	const char *text = op_cursor_string(&cursor);
	return *text ? text : NULL;
}

static struct op_cursor bytes_of(const struct op_go_table *table, const struct op_segment *extent)
{
	const struct op_elf_input *input = &table->elf.input;
	struct op_cursor file =
		after(op_cursor_over(input->bytes, input->size, table->elf.file.big_endian),
		      extent->file_offset);
	return op_cursor_split(&file, OP_MIN(extent->file_size, file.left));
}

static struct op_cursor bytes_at(const struct op_go_table *table, uint64_t vaddr)
{
	OP_VEC_EACH(segment, &table->elf.segments)
		if (segment->type == PT_LOAD &&
		    vaddr - segment->extent.vaddr < segment->extent.file_size)
			return after(bytes_of(table, &segment->extent),
				     vaddr - segment->extent.vaddr);
	return (struct op_cursor){ .failed = true };
}

/* Reading a function */

struct record {
	struct op_go_function function;
	uint32_t file_values, line_values, inline_values; /* offsets in `values`; 0 for none */
	uint32_t frame_values;
	uint32_t first_file; /* of its unit, in `units` */
	uint32_t declaration_line;
	uint64_t tree; /* from funcdata_vaddr; UINT64_MAX for none */
};

static uint8_t field_bytes(const struct op_go_table *table)
{
	return table->layout >= GO_1_18 ? 4 : table->word_bytes;
}

/* The index has a pair of fields for each function, and then the end of the last. */
static uint64_t index_field(const struct op_go_table *table, size_t position)
{
	struct op_cursor field = after(table->index, (uint64_t)position * field_bytes(table));
	return op_elf_take_word(&field, field_bytes(table));
}

static uint64_t start_of(const struct op_go_table *table, size_t number)
{
	return table->text_vaddr + index_field(table, 2 * number);
}

/* A value that varies along a function is a list of steps: a change of value, and a length. */
struct steps {
	struct op_cursor cursor;
	int64_t value;
	uint64_t end; /* of the step just taken, from the function's start */
};

static bool take_step(const struct op_go_table *table, struct steps *steps)
{
	const int32_t change = (int32_t)op_cursor_signed_varint(&steps->cursor);
	if (!change && steps->end)
		return false;
	const uint32_t length = (uint32_t)op_cursor_varint(&steps->cursor);
	steps->value += change;
	steps->end += (uint64_t)length * table->quantum;
	return !steps->cursor.failed && (length || change);
}

/* The value at a distance into the function, or -1. Lowers *end to where it changes. */
static int64_t value_at(const struct op_go_table *table, uint32_t list, uint64_t distance,
			uint64_t *end)
{
	struct steps steps = { after(table->values, list), -1, 0 };
	while (list && take_step(table, &steps))
		if (distance < steps.end) {
			*end = OP_MIN(*end, steps.end);
			return steps.value;
		}
	return -1;
}

/* Functions that Go did not compile have no lists, and reach to the next. */
static uint64_t measure(const struct op_go_table *table, uint32_t list, uint64_t room)
{
	struct steps steps = { after(table->values, list), -1, 0 };
	while (list && steps.end < room && take_step(table, &steps))
		continue;
	return steps.end ? OP_MIN(steps.end, room) : room;
}

/* What follows the fixed fields is a list of offsets of values, and then one of other data. */
static void read_inlining(const struct op_go_table *table, struct op_cursor fields,
			  struct record *record)
{
	const uint32_t lists = op_cursor_u32(&fields);
	record->first_file = op_cursor_u32(&fields);
	if (table->layout >= GO_1_20)
		record->declaration_line = op_cursor_u32(&fields);
	op_cursor_take(&fields, 3);
	if (op_cursor_u8(&fields) <= FUNCDATA_INLINE_TREE || lists <= PCDATA_INLINE_INDEX)
		return;
	record->inline_values = u32_at(fields, sizeof(uint32_t) * PCDATA_INLINE_INDEX);
	op_cursor_take(&fields, sizeof(uint32_t) * (uint64_t)lists);
	const uint8_t bytes = field_bytes(table);
	op_cursor_take(&fields, (table->records.left - fields.left) % bytes);
	op_cursor_take(&fields, (uint64_t)FUNCDATA_INLINE_TREE * bytes);
	const uint64_t tree = op_elf_take_word(&fields, bytes);
	if (!fields.failed && tree != (table->layout >= GO_1_18 ? UINT32_MAX : 0))
		record->tree = tree;
}

static bool read_record(const struct op_go_table *table, size_t number, struct record *record)
{
	const uint64_t vaddr = start_of(table, number);
	const uint64_t next_vaddr = start_of(table, number + 1);
	struct op_cursor fields = after(table->records, index_field(table, 2 * number + 1));
	*record = (struct record){ .function.vaddr = vaddr, .tree = UINT64_MAX };
	if (table->text_vaddr + op_elf_take_word(&fields, field_bytes(table)) != vaddr ||
	    next_vaddr <= vaddr)
		return false;
	record->function.name = text_at(table->names, op_cursor_u32(&fields));
	op_cursor_take(&fields, 2 * sizeof(uint32_t)); /* arguments and defers */
	record->frame_values = op_cursor_u32(&fields);
	record->file_values = op_cursor_u32(&fields);
	record->line_values = op_cursor_u32(&fields);
	record->function.size = measure(table, record->file_values, next_vaddr - vaddr);
	if (table->layout >= GO_1_16)
		read_inlining(table, fields, record);
	return !fields.failed && record->function.name;
}

static bool find_record(const struct op_go_table *table, uint64_t vaddr, struct record *record,
			uint64_t *end_vaddr)
{
	const size_t before = OP_COUNT_LEADING(at, table->count, start_of(table, at) <= vaddr);
	if (before < table->count && start_of(table, before) > vaddr)
		*end_vaddr = OP_MIN(*end_vaddr, start_of(table, before));
	return before && read_record(table, before - 1, record) &&
	       vaddr - record->function.vaddr < record->function.size;
}

size_t op_go_table_count(const struct op_go_table *table)
{
	return table->count;
}

bool op_go_table_function(const struct op_go_table *table, size_t number,
			  struct op_go_function *out)
{
	struct record record;
	const bool read = read_record(table, number, &record);
	*out = record.function;
	return read;
}

bool op_go_table_function_at(const struct op_go_table *table, uint64_t vaddr,
			     struct op_go_function *out)
{
	struct record record;
	if (!find_record(table, vaddr, &record, &(uint64_t){ UINT64_MAX }))
		return false;
	*out = record.function;
	return true;
}

int32_t op_go_table_frame_bytes(const struct op_go_table *table, uint64_t vaddr,
				struct op_go_function *function, uint64_t *end_vaddr)
{
	struct record record;
	if (!find_record(table, vaddr, &record, &(uint64_t){ UINT64_MAX }))
		return -1;
	uint64_t end = record.function.size;
	const int64_t bytes =
		value_at(table, record.frame_values, vaddr - record.function.vaddr, &end);
	if (bytes < 0 || bytes > INT32_MAX / 2)
		return -1;
	*function = record.function;
	*end_vaddr = record.function.vaddr + end;
	return (int32_t)bytes;
}

/* Lines and inlined calls */

static const char *file_called(const struct op_go_table *table, const struct record *record,
			       int64_t number)
{
	if (number < 0 || number > UINT32_MAX)
		return NULL;
	const uint64_t position = record->first_file + (uint64_t)number;
	return text_at(table->files, u32_at(table->units, sizeof(uint32_t) * position));
}

/* Names a frame after an inlined call, and sets *distance to a place with the call's position. */
static bool read_call(const struct op_go_table *table, const struct record *record, int64_t number,
		      struct op_go_frame *frame, uint64_t *distance)
{
	const bool is_short = table->layout >= GO_1_20;
	if (record->tree == UINT64_MAX || number > UINT32_MAX)
		return false;
	struct op_cursor call = bytes_at(table, table->funcdata_vaddr + record->tree);
	op_cursor_take(&call, is_short ? 16 * (uint64_t)number + 4 : 20 * (uint64_t)number + 12);
	const uint32_t name = op_cursor_u32(&call);
	*distance = op_cursor_u32(&call);
	frame->declaration_line = is_short ? op_cursor_u32(&call) : 0;
	frame->name = text_at(table->names, name);
	return !call.failed && frame->name && (!name || !frame->name[-1]) &&
	       *distance < record->function.size;
}

size_t op_go_table_frames(const struct op_go_table *table, uint64_t vaddr,
			  struct op_go_frame *frames, size_t most, uint64_t *end_vaddr)
{
	struct record record;
	if (!find_record(table, vaddr, &record, end_vaddr))
		return 0;
	uint64_t distance = vaddr - record.function.vaddr;
	uint64_t end = record.function.size;
	size_t count = 0;
	for (bool inlined = true; inlined && count < most; count++) {
		struct op_go_frame *frame = &frames[count];
		const int64_t line = value_at(table, record.line_values, distance, &end);
		frame->line = line > 0 ? (uint32_t)line : 0;
		frame->file = file_called(table, &record,
					  value_at(table, record.file_values, distance, &end));
		const int64_t call = value_at(table, record.inline_values, distance, &end);
		if (!count)
			*end_vaddr = OP_MIN(*end_vaddr, record.function.vaddr + end);
		inlined = call >= 0 && count + 1 < most &&
			  read_call(table, &record, call, frame, &distance);
		if (!inlined) {
			frame->name = record.function.name;
			frame->declaration_line = record.declaration_line;
		}
	}
	return count;
}

/* Finding the table. An external linker merges it into other sections, and a program may embed
 * another, so it is known by its header and by the runtime's `moduledata`, which points to it. */

/* Finds a relocation by its place or by its addend, and gives the other; or 0. lld leaves the
 * pointers of a position-independent program zero in the file. */
static uint64_t in_relocations(const struct op_go_table *table, uint64_t wanted, bool by_place)
{
	OP_VEC_EACH(section, &table->elf.sections) {
		struct op_cursor entries = bytes_of(table, &section->extent);
		while (section->type == SHT_RELA && entries.left) {
			const uint64_t place = op_elf_take_word(&entries, table->word_bytes);
			op_cursor_take(&entries, table->word_bytes);
			const uint64_t addend = op_elf_take_word(&entries, table->word_bytes);
			if (wanted == (by_place ? place : addend))
				return by_place ? addend : place;
		}
	}
	return 0;
}

static uint64_t module_word(const struct op_go_table *table, uint64_t module_vaddr,
			    unsigned position)
{
	const uint64_t vaddr = module_vaddr + (uint64_t)position * table->word_bytes;
	struct op_cursor word = bytes_at(table, vaddr);
	const uint64_t value = op_elf_take_word(&word, table->word_bytes);
	return value ? value : in_relocations(table, vaddr, true);
}

static bool is_module(const struct op_go_table *table, uint64_t vaddr)
{
	const bool is_old = table->layout == GO_1_2;
	const uint64_t part =
		module_word(table, vaddr, is_old ? MODULE_FUNCTIONS_1_2 : MODULE_NAMES);
	return bytes_at(table, part).at == (is_old ? table->index.at : table->names.at);
}

static uint64_t find_module(const struct op_go_table *table, uint64_t header_vaddr)
{
	unsigned tried = 0;
	OP_VEC_EACH(segment, &table->elf.segments) {
		if (segment->type != PT_LOAD || !(segment->extent.flags & PF_W))
			continue;
		uint64_t vaddr = segment->extent.vaddr + -segment->extent.vaddr % table->word_bytes;
		for (struct op_cursor words = bytes_at(table, vaddr);
		     words.left && tried < MOST_HEADERS_TRIED; vaddr += table->word_bytes)
			if (op_elf_take_word(&words, table->word_bytes) == header_vaddr &&
			    ++tried && is_module(table, vaddr))
				return vaddr;
	}
	const uint64_t vaddr = in_relocations(table, header_vaddr, false);
	return vaddr && is_module(table, vaddr) ? vaddr : 0;
}

static bool trees_are_readable(const struct op_go_table *table)
{
	unsigned checked = 0;
	for (size_t i = 0; i < table->count && checked < TREES_CHECKED; i++) {
		struct record record;
		struct op_go_frame frame;
		if (!read_record(table, i, &record) || record.tree == UINT64_MAX)
			continue;
		if (!read_call(table, &record, 0, &frame, &(uint64_t){ 0 }))
			return false;
		checked++;
	}
	return true;
}

static void find_funcdata(struct op_go_table *table, uint64_t module_vaddr)
{
	for (unsigned i = MODULE_FIRST_GOFUNC; i <= MODULE_LAST_GOFUNC; i++) {
		table->funcdata_vaddr = module_word(table, module_vaddr, i);
		if (table->funcdata_vaddr && trees_are_readable(table))
			return;
	}
	table->funcdata_vaddr = UINT64_MAX / 2; /* in no segment, so no call is read */
}

static bool read_header(struct op_go_table *table, const struct op_cursor start)
{
	struct op_cursor header = start;
	const uint32_t magic = op_cursor_u32(&header);
	size_t layout = 0;
	while (layout < OP_COUNT_OF(magics) && magics[layout] != magic)
		layout++;
	if (layout == OP_COUNT_OF(magics) || op_cursor_u16(&header))
		return false;
	table->layout = (enum layout)layout;
	table->quantum = op_cursor_u8(&header);
	const uint8_t word_bytes = op_cursor_u8(&header);
	const uint64_t count = op_elf_take_word(&header, word_bytes);
	if (word_bytes != table->word_bytes || !count || count > header.left / 8 ||
	    !table->quantum || table->quantum > 4)
		return false;
	table->count = (size_t)count;
	if (table->layout == GO_1_2) {
		table->index = header;
		table->records = table->names = table->files = table->values = start;
		table->units = after(start, u32_at(header, (2 * count + 1) * word_bytes));
	} else {
		/* The number of files, and then a copy of text_vaddr that is not always set. */
		op_cursor_take(&header, table->layout >= GO_1_18 ? 2 * word_bytes : word_bytes);
		struct op_cursor *const parts[] = { &table->names, &table->units, &table->files,
						    &table->values, &table->records };
		for (size_t i = 0; i < OP_COUNT_OF(parts); i++)
			*parts[i] = after(start, op_elf_take_word(&header, word_bytes));
		table->index = table->records;
	}
	return !table->names.failed && table->index.left >= (2 * count + 1) * field_bytes(table);
}

static bool is_table_at(struct op_go_table *table, uint64_t vaddr, struct op_cursor bytes,
			unsigned *tried)
{
	if (*tried >= MOST_HEADERS_TRIED || !read_header(table, bytes))
		return false;
	++*tried;
	const uint64_t module_vaddr = find_module(table, vaddr);
	if (module_vaddr && table->layout >= GO_1_18) {
		table->text_vaddr = module_word(table, module_vaddr, MODULE_TEXT);
		find_funcdata(table, module_vaddr);
	}
	return module_vaddr;
}

/* Searching every large library would be slow. */
static bool may_be_go(const struct op_go_table *table)
{
	const op_elf_parts *sections = &table->elf.sections;
	if (table->elf.file.names_section >= sections->count)
		return true;
	const struct op_cursor names =
		bytes_of(table, &sections->items[table->elf.file.names_section].extent);
	return names.left && memmem(names.at, names.left, ".noptrdata", strlen(".noptrdata"));
}

static bool find_table(struct op_go_table *table)
{
	unsigned tried = 0;
	OP_VEC_EACH(section, &table->elf.sections) {
		const uint64_t vaddr = section->extent.vaddr;
		if ((section->extent.flags & SHF_ALLOC) &&
		    is_table_at(table, vaddr, bytes_at(table, vaddr), &tried))
			return true;
	}
	for (size_t i = table->elf.segments.count; i--;) { /* relocated data comes last */
		const struct op_elf_part *segment = &table->elf.segments.items[i];
		uint64_t vaddr = segment->extent.vaddr + -segment->extent.vaddr % 4;
		struct op_cursor bytes = bytes_at(table, vaddr);
		for (; segment->type == PT_LOAD && bytes.left >= HEADER_BYTES;
		     vaddr += 4, op_cursor_take(&bytes, 4))
			if (bytes.at[1] == 0xff && is_table_at(table, vaddr, bytes, &tried))
				return true;
	}
	return false;
}

struct op_error *op_go_table_open(const uint8_t *bytes, size_t size, struct op_go_table **out)
{
	*out = NULL;
	OP_SCOPED(op_go_table) table = calloc(1, sizeof *table);
	if (!table)
		return op_error_no_memory();
	table->elf.input =
		(struct op_elf_input){ .name = "it", .fd = -1, .bytes = bytes, .size = size };
	struct op_error *err = op_elf_read_headers(&table->elf);
	if (err)
		return op_elf_ignore_damage(err);
	table->word_bytes = table->elf.file.word_bytes;
	if (may_be_go(table) && find_table(table))
		*out = OP_MOVE(table);
	return NULL;
}
