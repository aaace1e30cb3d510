#include "libop/unwind/tables.h"

#include <gelf.h>

#include "libop/arch/arch.h"
#include "libop/base/text.h"
#include "libop/unwind/cfi.h"
#include "libop/unwind/derive/derive.h"
#include "libop/unwind/exidx.h"
#include "libop/unwind/frame_index.h"
#include "libop/unwind/go.h"

enum {
	LOADER_START_BYTES = 80,
	CALL_BYTES = 8 /* a call may end where a page begins, so marking starts this much before */
};

struct range {
	uint64_t start, end;
};

struct op_tables {
	struct op_frame_code code; /* first, so that code_at() can find the rest */
	const struct op_arch *arch;
	Elf *elf;
	GElf_Ehdr header;
	struct op_cursor file;
	struct op_cfi cfi;
	struct op_cursor frame_index;
	uint64_t frame_index_vaddr;
	struct op_go_rules go;
	struct op_buffer details; /* for the latest rule that is not from `cfi` */
	struct op_exidx exidx;
	struct op_rule exidx_rule; /* the latest, and where it holds */
	struct range exidx_range;
	struct op_deriver deriver;
	uint64_t covered_end; /* of the latest rule from a DWARF table or for a PLT */
	OP_VEC(struct range) plts;
	uint64_t code_end; /* of the executable sections, or 0 if it has none */
	bool is_loader;
	bool is_go; /* whose runtime changes stacks in ways that its code does not show */
};

void op_tables_free(struct op_tables *tables)
{
	if (!tables)
		return;
	op_cfi_release(&tables->cfi);
	op_deriver_release(&tables->deriver);
	op_vec_release(&tables->plts);
	op_go_table_free(tables->go.table);
	op_buffer_release(&tables->details);
	elf_end(tables->elf);
	free(tables);
}

static struct op_cursor part_of_file(const struct op_tables *tables, uint64_t offset, uint64_t size)
{
	struct op_cursor file = tables->file;
	op_cursor_take(&file, offset);
	return op_cursor_split(&file, OP_MIN(size, file.left));
}

static struct op_cursor bytes_at(void *argument, uint64_t vaddr)
{
	const struct op_tables *tables = argument;
	GElf_Phdr segment;
	for (int i = 0; gelf_getphdr(tables->elf, i, &segment); i++)
		if (segment.p_type == PT_LOAD && vaddr - segment.p_vaddr < segment.p_filesz)
			return part_of_file(tables, segment.p_offset + vaddr - segment.p_vaddr,
					    segment.p_filesz - (vaddr - segment.p_vaddr));
	return (struct op_cursor){ .failed = true };
}

static struct op_cursor code_at(const struct op_frame_code *code, uint64_t vaddr)
{
	const struct op_flow_map *latest = &((const struct op_tables *)code)->deriver.map;
	struct op_cursor bytes = latest->code;
	if (vaddr - latest->vaddr < bytes.left)
		op_cursor_take(&bytes, vaddr - latest->vaddr);
	else
		bytes = bytes_at((void *)code, vaddr);
	bytes.swap = OP_HOST_BIG_ENDIAN;
	return bytes;
}

/* Whether a dynamic section names its file as the dynamic loader: ld-linux.so.2, ld64.so.1. */
static bool names_loader(Elf *elf, Elf_Scn *section, const GElf_Shdr *header)
{
	Elf_Data *data = elf_getdata(section, NULL);
	GElf_Dyn entry;
	for (int i = 0; data && gelf_getdyn(data, i, &entry); i++) {
		const char *name = entry.d_tag == DT_SONAME
					   ? elf_strptr(elf, header->sh_link, entry.d_un.d_val)
					   : NULL;
		if (name)
			return op_text_starts_with(name, "ld-") ||
			       op_text_starts_with(name, "ld.so") ||
			       op_text_starts_with(name, "ld64.so");
	}
	return false;
}

static struct op_error *find_tables(struct op_tables *tables)
{
	size_t size = 0;
	const char *bytes = elf_rawfile(tables->elf, &size);
	tables->file = op_cursor_over(bytes, size, tables->header.e_ident[EI_DATA] == ELFDATA2MSB);
	tables->cfi = op_cfi_open(tables->elf, &tables->arch->frames);

	GElf_Phdr segment;
	for (int i = 0; tables->arch->frames.has_exidx && gelf_getphdr(tables->elf, i, &segment);
	     i++)
		if (segment.p_type == PT_ARM_EXIDX)
			tables->exidx =
				(struct op_exidx){ part_of_file(tables, segment.p_offset,
								segment.p_filesz),
						   (uint32_t)segment.p_vaddr, bytes_at, tables };
	for (int i = 0; gelf_getphdr(tables->elf, i, &segment); i++)
		if (segment.p_type == PT_GNU_EH_FRAME) {
			tables->frame_index =
				part_of_file(tables, segment.p_offset, segment.p_filesz);
			tables->frame_index_vaddr = segment.p_vaddr;
		}

	size_t names;
	GElf_Shdr header;
	for (Elf_Scn *section = NULL; !elf_getshdrstrndx(tables->elf, &names) &&
				      (section = elf_nextscn(tables->elf, section));) {
		const char *name = gelf_getshdr(section, &header)
					   ? elf_strptr(tables->elf, names, header.sh_name)
					   : NULL;
		if (!name)
			continue;
		const struct range range = { header.sh_addr, header.sh_addr + header.sh_size };
		if (header.sh_flags & SHF_EXECINSTR) {
			if (!tables->code_end || range.start < tables->code.start_vaddr)
				tables->code.start_vaddr = range.start;
			tables->code_end = OP_MAX(tables->code_end, range.end);
		}
		tables->is_go |= !strcmp(name, ".go.buildinfo") || strstr(name, ".gopclntab");
		if (header.sh_type == SHT_DYNAMIC)
			tables->is_loader = names_loader(tables->elf, section, &header);
		if (op_text_starts_with(name, ".plt") || !strcmp(name, ".iplt"))
			OP_TRY(op_vec_push(&tables->plts, range));
	}
	tables->go = (struct op_go_rules){ .arch = tables->arch, .code = &tables->code };
	return tables->is_go ? op_go_table_open((const uint8_t *)bytes, size, &tables->go.table)
			     : NULL;
}

/* The code that a process starts in, which often has no table to say so. */
static bool is_start(const struct op_tables *tables, uint64_t vaddr)
{
	const uint64_t entry = op_arch_code_address(tables->arch, tables->header.e_entry);
	return entry && vaddr - entry < (tables->is_loader ? LOADER_START_BYTES
							   : tables->arch->frames.entry_bytes);
}

static const struct range *plt_at(const struct op_tables *tables, uint64_t vaddr)
{
	OP_VEC_EACH(plt, &tables->plts)
		if (vaddr >= plt->start && vaddr < plt->end)
			return plt;
	return NULL;
}

static bool is_stub(const void *tables, uint64_t vaddr)
{
	return plt_at(tables, vaddr);
}

/* Gives the deriver the executable sections of a segment. */
static void derive_in(struct op_tables *tables, const GElf_Phdr *segment)
{
	struct op_flow_map *map = &tables->deriver.map;
	const uint64_t start = OP_MAX(segment->p_vaddr, tables->code.start_vaddr & ~UINT64_C(15));
	if (map->arch && map->vaddr == start)
		return;
	op_deriver_release(&tables->deriver);
	*map = (struct op_flow_map){ .arch = tables->arch,
				     .code = bytes_at(tables, start),
				     .vaddr = start,
				     .is_stub = is_stub,
				     .argument = tables };
	map->code.swap = OP_HOST_BIG_ENDIAN;
	const uint64_t size = tables->code_end ? tables->code_end - start : UINT64_MAX;
	map->code.left = (size_t)OP_MIN(OP_MIN(size, INT32_MAX), map->code.left);
}

static struct op_rule exidx_rule_at(struct op_tables *tables, uint64_t vaddr)
{
	if (tables->exidx.index.left &&
	    (vaddr < tables->exidx_range.start || vaddr >= tables->exidx_range.end)) {
		tables->exidx_range.start = vaddr;
		tables->exidx_rule = op_exidx_rule(&tables->exidx, vaddr, &tables->exidx_range.end);
	}
	return tables->exidx_rule;
}

/* Whether the halfword at an address is the last of an Arm or a Thumb call. */
static bool ends_call(const struct op_tables *tables, uint64_t vaddr)
{
	const uint64_t start = (vaddr - 4) & ~UINT64_C(3);
	struct op_cursor code = code_at(&tables->code, start);
	uint8_t bits = 0;
	const struct op_return_marks marks = { &bits, (size_t)(vaddr + 2 - start), 2 };
	tables->arch->frames.mark_returns(op_cursor_split(&code, marks.first), marks);
	return bits;
}

/* .ARM.exidx is right only in a function's body, and would skip a caller in its prologue. So it is
 * a witness against a derived rule, and stands in for a missing one only at calls. */
static struct op_rule rule_from_code(struct op_tables *tables, uint64_t vaddr, uint64_t *end)
{
	const struct op_rule stated = exidx_rule_at(tables, vaddr);
	if (stated.kind == OP_RULE_SIGNAL) {
		*end = OP_MAX(*end, tables->exidx_range.end);
		return stated;
	}
	if (!tables->arch->frames.effects || tables->is_go)
		return stated;
	uint64_t derived_end;
	const struct op_rule derived =
		op_derive_rule(&tables->deriver, vaddr, vaddr == tables->covered_end, &derived_end);
	const bool disputed = stated.kind == OP_RULE_FRAME && stated.return_at != OP_RULE_KEPT &&
			      derived.return_at != OP_RULE_KEPT &&
			      derived.return_at != stated.return_at;
	if (derived.kind != OP_RULE_NONE && !disputed) {
		if (!tables->code.is_vdso) /* whose return from a signal must not be passed over */
			*end = OP_MAX(*end, derived_end);
		return derived;
	}
	return stated.kind != OP_RULE_NONE && ends_call(tables, vaddr)
		       ? stated
		       : (struct op_rule){ .kind = OP_RULE_NONE };
}

/* Functions may be aligned to pages, and each byte between them would be looked up in vain. */
static uint64_t skip_padding(struct op_tables *tables, uint64_t vaddr)
{
	if (!tables->arch->frames.effects || tables->is_go || tables->cfi.dwarf)
		return vaddr;
	const uint64_t next =
		op_frame_index_next(tables->frame_index, tables->frame_index_vaddr, vaddr);
	return next ? op_derive_skip_padding(&tables->deriver, vaddr,
					     OP_MIN(next, vaddr + OP_RULE_PAGE_BYTES))
		    : vaddr;
}

/* The rule holds until *end. Where no table applies, that is the next place where an instruction
 * could start. Sets *details if the rule has any. */
static struct op_rule rule_at(struct op_tables *tables, uint64_t vaddr, uint64_t *end,
			      const struct op_buffer **details)
{
	const struct op_frame_layout *layout = &tables->arch->frames;
	struct op_rule rule = { .kind = OP_RULE_NONE };
	uint64_t table_end = 0;
	*end = vaddr + tables->arch->instruction_alignment;
	if (tables->code_end && (vaddr < tables->code.start_vaddr || vaddr >= tables->code_end)) {
		*end = vaddr < tables->code.start_vaddr ? tables->code.start_vaddr : UINT64_MAX;
		return rule;
	}
	if (layout->preempt_tables && layout->preempt_tables(&tables->code, vaddr, &rule))
		return rule;
	op_buffer_truncate(&tables->details, 0);
	if (op_go_rule(&tables->go, vaddr, &rule, &table_end, &tables->details)) {
		*end = OP_MAX(*end, table_end);
		*details = tables->details.size ? &tables->details : NULL;
		return rule;
	}
	const bool go_knows_it = table_end; /* its DWARF would say no more */
	if (!go_knows_it && op_cfi_rule(&tables->cfi, vaddr, &rule, &table_end)) {
		*end = OP_MAX(*end, table_end);
		tables->covered_end = *end;
		*details = &tables->cfi.details;
		return rule;
	}
	const struct range *plt = plt_at(tables, vaddr);
	if (plt) { /* some linkers give these stubs no tables */
		tables->covered_end = plt->end;
		*details = &tables->details;
		return op_rule_of_leaf(layout->pushed_bytes);
	}
	if (is_start(tables, vaddr) && exidx_rule_at(tables, vaddr).kind == OP_RULE_NONE)
		return (struct op_rule){ .kind = OP_RULE_OUTERMOST };
	rule = rule_from_code(tables, vaddr, end);
	if (rule.kind == OP_RULE_NONE) {
		const uint64_t skipped_to = skip_padding(tables, vaddr);
		*end = OP_MAX(*end, skipped_to);
	}
	if (layout->amend_rule)
		layout->amend_rule(&tables->code, vaddr, &rule, end);
	return rule;
}

static struct op_error *add_rule(struct op_rule_page *page, struct op_rule rule, uint64_t offset)
{
	if (page->rules.count) {
		const struct op_rule *last = &page->rules.items[page->rules.count - 1];
		rule.start = last->start;
		if (!memcmp(&rule, last, sizeof rule))
			return NULL;
		/* A return address is looked up a byte early, which not every kernel allows for. */
		if (rule.kind == OP_RULE_SIGNAL && (last->kind == OP_RULE_NONE || last->is_derived))
			offset--;
	}
	rule.start = (uint16_t)(offset % OP_RULE_PAGE_BYTES);
	return op_vec_push(&page->rules, rule);
}

static struct op_error *add_segment(struct op_tables *tables, const GElf_Phdr *segment,
				    struct range offsets, struct op_rule_page *page)
{
	derive_in(tables, segment);
	for (uint64_t offset = offsets.start; offset < offsets.end;) {
		const uint64_t vaddr = offset - segment->p_offset + segment->p_vaddr;
		uint64_t end_vaddr;
		const struct op_buffer *details = NULL;
		struct op_rule rule = rule_at(tables, vaddr, &end_vaddr, &details);
		if (details)
			op_rule_page_add_details(page, details, &rule);
		OP_TRY(add_rule(page, rule, offset));
		offset += OP_MIN(end_vaddr - vaddr, OP_RULE_PAGE_BYTES);
	}
	if (offsets.end % OP_RULE_PAGE_BYTES)
		return add_rule(page, (struct op_rule){ .kind = OP_RULE_NONE }, offsets.end);
	return NULL;
}

static struct op_error *mark_returns(const struct op_tables *tables, uint64_t offset,
				     struct op_rule_page *page)
{
	uint8_t *bits = op_buffer_extend(&page->marks, OP_RULE_MARK_BYTES);
	if (!bits)
		return op_error_no_memory();
	memset(bits, 0, OP_RULE_MARK_BYTES);
	const size_t lead = offset ? CALL_BYTES : 0;
	tables->arch->frames.mark_returns(
		part_of_file(tables, offset - lead, lead + OP_RULE_PAGE_BYTES),
		(struct op_return_marks){ bits, lead, OP_RULE_PAGE_BYTES });
	return NULL;
}

struct op_error *op_tables_make_page(struct op_tables *tables, uint64_t offset,
				     struct op_rule_page *page)
{
	if (!op_arch_can_unwind(tables->arch))
		return NULL;
	GElf_Phdr segment;
	uint64_t done = offset;
	for (int i = 0; gelf_getphdr(tables->elf, i, &segment); i++) {
		const struct range offsets = { OP_MAX(done, segment.p_offset),
					       OP_MIN(offset + OP_RULE_PAGE_BYTES,
						      segment.p_offset + segment.p_filesz) };
		if (segment.p_type != PT_LOAD || !(segment.p_flags & PF_X) ||
		    offsets.start >= offsets.end)
			continue;
		OP_TRY(add_segment(tables, &segment, offsets, page));
		done = offsets.end;
	}
	return tables->arch->frames.mark_returns ? mark_returns(tables, offset, page) : NULL;
}

struct op_error *op_tables_open(const struct op_tables_source *source, struct op_tables **out)
{
	OP_SCOPED(op_tables) tables = calloc(1, sizeof *tables);
	if (!tables)
		return op_error_no_memory();
	/* Mapped, so that a page costs little however large the tables. */
	elf_version(EV_CURRENT);
	tables->elf = source->fd < 0 ? elf_memory((char *)source->bytes.at, source->bytes.left)
				     : elf_begin(source->fd, ELF_C_READ_MMAP_PRIVATE, NULL);
	tables->code = (struct op_frame_code){ .bytes_at = code_at, .is_vdso = source->fd < 0 };
	tables->arch = op_arch_of_elf(
		gelf_getehdr(tables->elf, &tables->header) ? tables->header.e_machine : EM_NONE);
	if (op_arch_can_unwind(tables->arch))
		OP_TRY(find_tables(tables));
	if (source->path)
		OP_TRY(op_text_set(&tables->cfi.path, source->path));
	if (source->debug_path)
		OP_TRY(op_text_set(&tables->cfi.debug_path, source->debug_path));
	*out = OP_MOVE(tables);
	return NULL;
}

struct op_error *op_rule_pages_make(const struct op_tables_source *source, struct op_cursor offsets,
				    struct op_buffer *out)
{
	OP_SCOPED(op_tables) tables = NULL;
	OP_TRY(op_tables_open(source, &tables));
	while (offsets.left) {
		OP_LOCAL(op_rule_page) page = { 0 };
		OP_TRY(op_tables_make_page(tables, op_cursor_u64(&offsets), &page));
		op_rule_page_encode(&page, out);
	}
	return NULL;
}
