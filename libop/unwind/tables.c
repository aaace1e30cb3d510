#include "libop/unwind/tables.h"

#include <gelf.h>

#include "libop/arch/arm_frame.h"
#include "libop/arch/x86_frame.h"
#include "libop/base/text.h"
#include "libop/unwind/cfi.h"
#include "libop/unwind/exidx.h"
#include "libop/unwind/go.h"

enum {
	ARM_START_BYTES = 48,
	LOADER_START_BYTES = 80,
	ARM_CALL_BYTES = 8
};

struct range {
	uint64_t start, end;
};

struct tables {
	Elf *elf;
	GElf_Ehdr header;
	struct op_cursor file;
	struct op_cfi *cfi;
	struct op_exidx exidx;
	OP_VEC(struct range) plts;
	struct op_vaddr_ranges stack_switches;
	struct range code; /* the bounds of the executable sections, if it has any */
	struct op_x86_frame frame;
	uint64_t frame_vaddr; /* the next byte for `frame` to take */
	bool is_vdso;
	bool is_loader;
};

static void tables_release(struct tables *tables)
{
	op_cfi_free(tables->cfi);
	op_vec_release(&tables->plts);
	op_vec_release(&tables->stack_switches);
	elf_end(tables->elf);
}

static struct op_cursor part_of_file(const struct tables *tables, uint64_t offset, uint64_t size)
{
	struct op_cursor file = tables->file;
	op_cursor_take(&file, offset);
	return op_cursor_split(&file, OP_MIN(size, file.left));
}

static struct op_cursor bytes_at(void *argument, uint64_t vaddr)
{
	const struct tables *tables = argument;
	GElf_Phdr segment;
	for (int i = 0; gelf_getphdr(tables->elf, i, &segment); i++)
		if (segment.p_type == PT_LOAD && vaddr - segment.p_vaddr < segment.p_filesz)
			return part_of_file(tables, segment.p_offset + vaddr - segment.p_vaddr,
					    segment.p_filesz - (vaddr - segment.p_vaddr));
	return (struct op_cursor){ .failed = true };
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

static struct op_error *find_tables(struct tables *tables)
{
	size_t size = 0;
	const char *bytes = elf_rawfile(tables->elf, &size);
	tables->file = op_cursor_over(bytes, size, tables->header.e_ident[EI_DATA] == ELFDATA2MSB);
	tables->cfi = op_cfi_open(tables->elf);

	GElf_Phdr segment;
	for (int i = 0;
	     tables->header.e_machine == EM_ARM && gelf_getphdr(tables->elf, i, &segment); i++)
		if (segment.p_type == PT_ARM_EXIDX)
			tables->exidx =
				(struct op_exidx){ part_of_file(tables, segment.p_offset,
								segment.p_filesz),
						   (uint32_t)segment.p_vaddr, bytes_at, tables };

	size_t names;
	GElf_Shdr header;
	Elf_Scn *symbols = NULL;
	bool is_go = false;
	for (Elf_Scn *section = NULL; !elf_getshdrstrndx(tables->elf, &names) &&
				      (section = elf_nextscn(tables->elf, section));) {
		const char *name = gelf_getshdr(section, &header)
					   ? elf_strptr(tables->elf, names, header.sh_name)
					   : NULL;
		if (name && (header.sh_flags & SHF_EXECINSTR)) {
			if (!tables->code.end || header.sh_addr < tables->code.start)
				tables->code.start = header.sh_addr;
			tables->code.end =
				OP_MAX(tables->code.end, header.sh_addr + header.sh_size);
		}
		if (name && header.sh_type == SHT_SYMTAB)
			symbols = section;
		is_go |= name && (!strcmp(name, ".go.buildinfo") || strstr(name, ".gopclntab"));
		if (name && header.sh_type == SHT_DYNAMIC)
			tables->is_loader = names_loader(tables->elf, section, &header);
		if (name && (op_text_starts_with(name, ".plt") || !strcmp(name, ".iplt")))
			OP_TRY(op_vec_push(
				&tables->plts,
				(struct range){ header.sh_addr, header.sh_addr + header.sh_size }));
	}
	return is_go && symbols
		       ? op_go_find_stack_switches(tables->elf, symbols, &tables->stack_switches)
		       : NULL;
}

/* arm64's signal return has no tables, or misleading ones. It is "mov x8, #139; svc 0", after a nop
 * for the sake of unwinders, and the registers lie in the kernel's rt_sigframe. */
static bool is_arm64_signal_return(struct tables *tables, uint64_t vaddr, struct op_rule *rule)
{
	enum {
		REGISTERS_AT = 312
	};
	struct op_cursor code = bytes_at(tables, vaddr - 4);
	code.swap = OP_HOST_BIG_ENDIAN;
	uint32_t before = op_cursor_u32(&code);
	for (int i = 0; i < 3; i++) {
		const uint32_t word = op_cursor_u32(&code);
		if (before == 0xd2801168 && word == 0xd4000001) {
			*rule = (struct op_rule){ .kind = OP_RULE_SIGNAL,
						  .base = OP_USER_SP,
						  .fp_at = REGISTERS_AT + 29 * 8,
						  .lr_at = REGISTERS_AT + 30 * 8,
						  .cfa_offset = REGISTERS_AT + 31 * 8,
						  .return_at = REGISTERS_AT + 32 * 8,
						  .fp2_at = OP_RULE_KEPT };
			return true;
		}
		before = word;
	}
	return false;
}

/* The start-up files' "mov (%esp), %reg; ret" has no tables, and all of a program may share it. */
static bool is_i386_pc_thunk(struct tables *tables, uint64_t vaddr)
{
	struct op_cursor code = bytes_at(tables, vaddr);
	return (op_cursor_u32(&code) & 0xffffc7ff) == 0xc324048b;
}

/* A new thread of 32-bit Arm calls its function from clone(), and then "mov r7, #1; svc 0" ends it.
 * This is true from the last halfword of that call to the instruction that it returns to. */
static bool is_arm_thread_start(struct tables *tables, uint64_t vaddr)
{
	for (unsigned ahead = 0; ahead <= 2; ahead += 2) {
		struct op_cursor code = bytes_at(tables, vaddr + ahead);
		code.swap = OP_HOST_BIG_ENDIAN;
		const uint32_t first = op_cursor_u32(&code);
		const uint32_t second = op_cursor_u32(&code);
		if ((first == 0x0701f04f && (second & 0xffff) == 0xdf00) || first == 0xdf002701 ||
		    (first == 0xe3a07001 && second == 0xef000000))
			return true;
	}
	return false;
}

/* The code that a process or a thread starts in, which often has no table to say so. */
static bool is_start(struct tables *tables, uint64_t vaddr)
{
	const bool arm = tables->header.e_machine == EM_ARM;
	const uint64_t entry = tables->header.e_entry & ~(uint64_t)arm;
	const uint64_t size = tables->is_loader ? LOADER_START_BYTES : arm ? ARM_START_BYTES : 0;
	return (entry && vaddr - entry < size) || (arm && is_arm_thread_start(tables, vaddr));
}

/* A correction is for the instruction's first byte alone, since return addresses are looked up at
 * odd ones, and a halfword that was taken for an instruction may be the second of a call. */
static void correct_arm_rule(struct tables *tables, uint64_t vaddr, struct op_rule *rule,
			     uint64_t *end)
{
	const struct op_rule body = *rule;
	const uint64_t lead =
		OP_MIN(vaddr - tables->code.start / 4 * 4, OP_ARM_PROLOGUE_BYTES + vaddr % 4);
	op_arm_frame_correct(bytes_at(tables, vaddr - lead), (size_t)lead, rule);
	if (vaddr % 2 || memcmp(&body, rule, sizeof body) != 0)
		*end = vaddr + 1;
}

/* Quickest for one address after another. */
static int32_t x86_frame_size(struct tables *tables, uint64_t vaddr)
{
	if (vaddr - tables->frame_vaddr > OP_X86_FUNCTION_BYTES) {
		tables->frame = (struct op_x86_frame){ 0 };
		tables->frame_vaddr =
			vaddr - OP_MIN(vaddr - tables->code.start, OP_X86_FUNCTION_BYTES);
	}
	for (struct op_cursor code = bytes_at(tables, tables->frame_vaddr);
	     tables->frame_vaddr <= vaddr; tables->frame_vaddr++) {
		op_x86_frame_advance(&tables->frame, code);
		op_cursor_take(&code, 1);
	}
	return tables->frame.size;
}

/* Where no table applies, *end is the next place where an instruction could start. */
static struct op_rule rule_at(struct tables *tables, uint64_t vaddr, uint64_t *end)
{
	const uint16_t machine = tables->header.e_machine;
	const uint8_t pushed = machine == EM_X86_64 ? 8 : machine == EM_386 ? 4 : 0;
	struct op_rule rule = { .kind = OP_RULE_NONE };
	uint64_t table_end = 0;
	*end = vaddr + (pushed ? 1 : machine == EM_ARM ? 2 : 4);
	if (tables->code.end && (vaddr < tables->code.start || vaddr >= tables->code.end)) {
		*end = vaddr < tables->code.start ? tables->code.start : UINT64_MAX;
		return rule;
	}
	if (machine == EM_AARCH64 && tables->is_vdso &&
	    is_arm64_signal_return(tables, vaddr, &rule))
		return rule;
	if (tables->cfi && op_cfi_rule(tables->cfi, vaddr, &rule, &table_end)) {
		*end = OP_MAX(*end, table_end);
		OP_VEC_EACH(range, &tables->stack_switches)
			if (vaddr >= range->start && vaddr < range->end)
				return (struct op_rule){ .kind = OP_RULE_UNUSABLE };
		return rule;
	}
	if (machine == EM_386 && is_i386_pc_thunk(tables, vaddr)) {
		*end = vaddr + 4;
		return op_rule_of_leaf(pushed);
	}
	OP_VEC_EACH(plt, &tables->plts) /* some linkers give these stubs no tables */
		if (vaddr >= plt->start && vaddr < plt->end)
			return op_rule_of_leaf(pushed);
	if (tables->exidx.index.left)
		rule = op_exidx_rule(&tables->exidx, vaddr, &table_end);
	if (rule.kind == OP_RULE_NONE && is_start(tables, vaddr))
		rule.kind = OP_RULE_OUTERMOST;
	else if (machine == EM_X86_64)
		rule.cfa_offset = x86_frame_size(tables, vaddr);
	else if (rule.kind == OP_RULE_FRAME)
		correct_arm_rule(tables, vaddr, &rule, end);
	else if (rule.kind != OP_RULE_NONE)
		*end = OP_MAX(*end, table_end);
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
		if (rule.kind == OP_RULE_SIGNAL && last->kind == OP_RULE_NONE)
			offset--;
	}
	rule.start = (uint16_t)(offset % OP_RULE_PAGE_BYTES);
	return op_vec_push(&page->rules, rule);
}

static struct op_error *add_segment(struct tables *tables, const GElf_Phdr *segment,
				    struct range offsets, struct op_rule_page *page)
{
	for (uint64_t offset = offsets.start; offset < offsets.end;) {
		const uint64_t vaddr = offset - segment->p_offset + segment->p_vaddr;
		uint64_t end_vaddr;
		OP_TRY(add_rule(page, rule_at(tables, vaddr, &end_vaddr), offset));
		offset += OP_MIN(end_vaddr - vaddr, OP_RULE_PAGE_BYTES);
	}
	if (offsets.end % OP_RULE_PAGE_BYTES)
		return add_rule(page, (struct op_rule){ .kind = OP_RULE_NONE }, offsets.end);
	return NULL;
}

static struct op_error *make_page(struct tables *tables, uint64_t offset, struct op_rule_page *page)
{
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
	if (tables->header.e_machine != EM_ARM)
		return NULL;
	uint8_t *marks = op_buffer_extend(&page->marks, OP_RULE_MARK_BYTES);
	if (!marks)
		return op_error_no_memory();
	const size_t lead = offset ? ARM_CALL_BYTES : 0;
	op_exidx_mark(part_of_file(tables, offset - lead, OP_RULE_PAGE_BYTES + lead + 2), lead,
		      memset(marks, 0, OP_RULE_MARK_BYTES));
	return NULL;
}

struct op_error *op_rule_pages_make(int fd, struct op_cursor bytes, struct op_cursor offsets,
				    struct op_buffer *out)
{
	/* Mapped, so that a page costs little however large the tables. If the file shrinks, only
	 * the worker dies. */
	elf_version(EV_CURRENT);
	OP_LOCAL(tables) tables = { .elf = fd < 0 ? elf_memory((char *)bytes.at, bytes.left)
						  : elf_begin(fd, ELF_C_READ_MMAP_PRIVATE, NULL),
				    .is_vdso = fd < 0 };
	if (gelf_getehdr(tables.elf, &tables.header))
		OP_TRY(find_tables(&tables));
	while (offsets.left) {
		OP_LOCAL(op_rule_page) page = { 0 };
		OP_TRY(make_page(&tables, op_cursor_u64(&offsets), &page));
		op_rule_page_encode(&page, out);
	}
	return NULL;
}
