#include "pp/symbols/dwarf/package.h"

#include <dwarf.h>
#include <gelf.h>
#include <sys/mman.h>

#include "libop/elf/headers.h"

/* The numbers by which the index calls its columns. Version 2 has the last one for macros. */
static const uint32_t columns[] = {
	[OP_SPLIT_INFO] = 1,
	[OP_SPLIT_ABBREV] = 3,
	[OP_SPLIT_STR_OFFSETS] = 6,
	[OP_SPLIT_RNGLISTS] = 8,
};

enum {
	MOST_COLUMNS = 16
};

static struct op_cursor after(struct op_cursor cursor, uint64_t offset)
{
	op_cursor_take(&cursor, offset);
	return cursor;
}

static uint64_t item_at(struct op_cursor items, uint64_t position, uint8_t bytes)
{
	op_cursor_take(&items, position * bytes);
	return op_elf_take_word(&items, bytes);
}

/* The index is a hash table of ids, with a row number beside each. Row 0 is a free slot. */
static uint64_t row_of(struct op_cursor ids, struct op_cursor rows, uint64_t slots, uint64_t id)
{
	const uint64_t mask = slots - 1;
	for (uint64_t tries = 0, slot = id & mask; tries < slots; tries++) {
		const uint64_t row = item_at(rows, slot, 4);
		if (!row || item_at(ids, slot, 8) == id)
			return row;
		slot = (slot + ((id >> 32 & mask) | 1)) & mask;
	}
	return 0;
}

bool op_package_select(struct op_package *package, uint64_t id)
{
	struct op_cursor index = package->sections[OP_SPLIT_CU_INDEX];
	const bool is_gnu = item_at(index, 0, 4) == 2;
	if (op_cursor_u16(&index) != 5 && !is_gnu)
		return false;
	op_cursor_u16(&index);
	const uint64_t width = op_cursor_u32(&index);
	const uint64_t units = op_cursor_u32(&index);
	const uint64_t slots = op_cursor_u32(&index);
	if (width > MOST_COLUMNS)
		return false;
	const struct op_cursor ids = op_cursor_split(&index, 8 * slots);
	const struct op_cursor rows = op_cursor_split(&index, 4 * slots);
	const struct op_cursor offsets = op_cursor_split(&index, 4 * width * (1 + units));
	const struct op_cursor sizes = op_cursor_split(&index, 4 * width * units);
	const uint64_t row = index.failed ? 0 : row_of(ids, rows, slots, id);
	if (!row || row > units)
		return false;

	for (size_t section = 0; section < OP_COUNT_OF(columns); section++) {
		uint64_t column = 0; /* the first row of the offsets names the columns */
		while (column < width && item_at(offsets, column, 4) != columns[section])
			column++;
		const bool present = column < width && !(is_gnu && section == OP_SPLIT_RNGLISTS);
		struct op_cursor *bytes = &package->sections[section];
		op_cursor_take(bytes, present ? item_at(offsets, row * width + column, 4) : 0);
		*bytes = op_cursor_split(
			bytes, present ? item_at(sizes, (row - 1) * width + column, 4) : 0);
	}
	return package->sections[OP_SPLIT_INFO].left;
}

static uint64_t id_of(Dwarf_Die *unit)
{
	uint64_t id = 0;
	return dwarf_cu_info(unit->cu, NULL, NULL, NULL, NULL, &id, NULL, NULL) ? 0 : id;
}

bool op_package_has(const struct op_package *package, Dwarf_Die *skeleton)
{
	struct op_package share = *package;
	return op_package_select(&share, id_of(skeleton));
}

void op_packaged_unit_free(struct op_packaged_unit *unit)
{
	if (!unit)
		return;
	dwarf_end(unit->dwarf);
	elf_end(unit->elf);
	free(unit);
}

/* Gives the section's number, or 0. libdw does not write to the bytes. */
static size_t add_section(Elf *elf, size_t name, uint32_t type, const void *bytes, size_t size)
{
	Elf_Scn *section = elf_newscn(elf);
	Elf_Data *data = section ? elf_newdata(section) : NULL;
	GElf_Shdr header = { .sh_name = (uint32_t)name, .sh_type = type, .sh_size = size };
	if (!data || !gelf_update_shdr(section, &header))
		return 0;
	data->d_buf = (void *)bytes;
	data->d_size = size;
	return elf_ndxscn(section);
}

static bool make_elf(struct op_packaged_unit *unit)
{
	static const char names[][sizeof ".debug_str_offsets"] = {
		[OP_SPLIT_INFO] = ".debug_info",
		[OP_SPLIT_ABBREV] = ".debug_abbrev",
		[OP_SPLIT_STR_OFFSETS] = ".debug_str_offsets",
		[OP_SPLIT_STR] = ".debug_str",
		[OP_SPLIT_ADDR] = ".debug_addr",
	};
	const struct op_cursor *sections = unit->share.sections;
	OP_AUTO_CLOSE const int fd = memfd_create("never written", MFD_CLOEXEC);
	unit->elf = elf_begin(fd, ELF_C_WRITE, NULL);
	GElf_Ehdr header;
	if (!unit->elf || !gelf_newehdr(unit->elf, ELFCLASS64) || !gelf_getehdr(unit->elf, &header))
		return false;
	header.e_ident[EI_DATA] =
		sections[OP_SPLIT_INFO].swap != OP_HOST_BIG_ENDIAN ? ELFDATA2MSB : ELFDATA2LSB;
	header.e_shstrndx =
		(uint16_t)add_section(unit->elf, sizeof names - 1, SHT_STRTAB, names, sizeof names);
	for (size_t i = 0; i < OP_COUNT_OF(names); i++)
		if (*names[i] && !add_section(unit->elf, i * sizeof *names, SHT_PROGBITS,
					      sections[i].at, sections[i].left))
			return false;
	return header.e_shstrndx && gelf_update_ehdr(unit->elf, &header) &&
	       !elf_cntl(unit->elf, ELF_C_FDDONE);
}

/* An attribute that holds an offset or an index, as it is stored; 0 if it is absent. libdw would
 * check it against sections that it has not been given. */
static uint64_t stored_number(Dwarf_Die *die, unsigned name)
{
	Dwarf_Attribute attribute;
	uint8_t offset_bytes = 0;
	Dwarf_Word number = 0;
	if (!dwarf_attr(die, name, &attribute) ||
	    dwarf_cu_info(die->cu, NULL, NULL, NULL, NULL, NULL, NULL, &offset_bytes))
		return 0;
	if (attribute.form == DW_FORM_rnglistx)
		attribute.form = DW_FORM_udata;
	if (attribute.form == DW_FORM_sec_offset)
		attribute.form = offset_bytes == 8 ? DW_FORM_data8 : DW_FORM_data4;
	attribute.code = DW_AT_const_value;
	return dwarf_formudata(&attribute, &number) ? 0 : number;
}

struct op_packaged_unit *op_package_open_unit(const struct op_package *package, Dwarf_Die *skeleton)
{
	OP_SCOPED(op_packaged_unit) unit = calloc(1, sizeof *unit);
	if (!unit)
		return NULL;
	unit->share = *package;
	struct op_cursor *sections = unit->share.sections;
	if (!op_package_select(&unit->share, id_of(skeleton)))
		return NULL;
	op_cursor_take(&sections[OP_SPLIT_ADDR],
		       stored_number(skeleton, DW_AT_addr_base) |
			       stored_number(skeleton, DW_AT_GNU_addr_base));
	op_cursor_take(&sections[OP_SPLIT_RANGES], stored_number(skeleton, DW_AT_GNU_ranges_base));
	if (dwarf_lowpc(skeleton, &unit->base_address))
		unit->base_address = 0;

	unit->dwarf = make_elf(unit) ? dwarf_begin_elf(unit->elf, DWARF_C_READ, NULL) : NULL;
	Dwarf_CU *first = NULL;
	if (!unit->dwarf ||
	    dwarf_get_units(unit->dwarf, NULL, &first, &unit->version, NULL, &unit->root, NULL) ||
	    !unit->root.addr ||
	    dwarf_cu_info(first, NULL, NULL, NULL, NULL, NULL, &unit->address_bytes, NULL))
		return NULL;
	return OP_MOVE(unit);
}

/* DWARF 4: pairs of offsets from a base, which a pair that starts with all ones replaces. */
static struct op_error *read_pairs(const struct op_packaged_unit *unit, struct op_cursor list,
				   struct op_ranges *out)
{
	const uint64_t all_ones = unit->address_bytes == 8 ? UINT64_MAX : UINT32_MAX;
	for (uint64_t base = unit->base_address;;) {
		const uint64_t low = op_elf_take_word(&list, unit->address_bytes);
		const uint64_t end = op_elf_take_word(&list, unit->address_bytes);
		if (list.failed || (!low && !end))
			return NULL;
		if (low == all_ones)
			base = end;
		else
			OP_TRY(op_vec_push(
				out, (struct op_range){ .low = base + low, .end = base + end }));
	}
}

static uint64_t take_address(const struct op_packaged_unit *unit, struct op_cursor *list,
			     bool is_index)
{
	return is_index ? item_at(unit->share.sections[OP_SPLIT_ADDR], op_cursor_varint(list),
				  unit->address_bytes)
			: op_elf_take_word(list, unit->address_bytes);
}

static struct op_error *read_entries(const struct op_packaged_unit *unit, struct op_cursor list,
				     struct op_ranges *out)
{
	for (uint64_t base = unit->base_address;;) {
		const uint8_t kind = op_cursor_u8(&list);
		const bool is_index = kind <= DW_RLE_startx_length;
		struct op_range range = { 0 };
		switch (kind) {
		case DW_RLE_base_addressx:
		case DW_RLE_base_address:
			base = take_address(unit, &list, is_index);
			continue;
		case DW_RLE_startx_endx:
		case DW_RLE_start_end:
			range.low = take_address(unit, &list, is_index);
			range.end = take_address(unit, &list, is_index);
			break;
		case DW_RLE_startx_length:
		case DW_RLE_start_length:
			range.low = take_address(unit, &list, is_index);
			range.end = range.low + op_cursor_varint(&list);
			break;
		case DW_RLE_offset_pair:
			range.low = base + op_cursor_varint(&list);
			range.end = base + op_cursor_varint(&list);
			break;
		default:
			return NULL;
		}
		if (!list.failed)
			OP_TRY(op_vec_push(out, range));
	}
}

struct op_error *op_packaged_unit_ranges(const struct op_packaged_unit *unit, uint64_t list,
					 bool is_index, struct op_ranges *out)
{
	if (unit->version < 5)
		return read_pairs(unit, after(unit->share.sections[OP_SPLIT_RANGES], list), out);
	struct op_cursor lists = unit->share.sections[OP_SPLIT_RNGLISTS];
	if (is_index) { /* into the offsets that follow the header */
		const bool is_wide = op_cursor_u32(&lists) == UINT32_MAX;
		op_cursor_take(&lists, is_wide ? 16 : 8);
		list = item_at(lists, list, is_wide ? 8 : 4);
	}
	return read_entries(unit, after(lists, list), out);
}

struct op_error *op_packaged_die_ranges(const struct op_packaged_unit *unit, Dwarf_Die *die,
					struct op_ranges *out)
{
	Dwarf_Attribute attribute;
	const bool is_index =
		dwarf_hasform(dwarf_attr(die, DW_AT_ranges, &attribute), DW_FORM_rnglistx);
	return op_packaged_unit_ranges(unit, stored_number(die, DW_AT_ranges), is_index, out);
}
