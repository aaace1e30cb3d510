#include "daemon/worker/elf_functions.h"

#include <gelf.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "libop/arch/arch.h"
#include "libop/elf/go_table.h"

static bool file_offset_of(Elf *elf, uint64_t vaddr, uint64_t *offset)
{
	GElf_Phdr segment;
	for (int i = 0; gelf_getphdr(elf, i, &segment); i++)
		if (segment.p_type == PT_LOAD && vaddr - segment.p_vaddr < segment.p_filesz) {
			*offset = vaddr - segment.p_vaddr + segment.p_offset;
			return true;
		}
	return false;
}

/* Of two symbols that hold an address, the inner one is its name. Of aliases the later one is,
 * so that an exported name wins over a local one, unless it has more leading underscores. */
static bool is_better(const struct op_named_code *code, const struct op_query *query)
{
	if (!query->answer || code->start != query->answer->start)
		return !query->answer || code->start > query->answer->start;
	return strspn(code->name, "_") <= strspn(query->answer->name, "_");
}

/* A symbol without a size covers no address, so its name is not given to the code after it. */
static struct op_error *offer(struct op_queries *queries, const struct op_named_code *code)
{
	if (!queries->count)
		return NULL;
	for (struct op_query *query = op_queries_from(queries, code->start);
	     query < queries->items + queries->count && query->address - code->start < code->size;
	     query++)
		if (is_better(code, query))
			OP_TRY(op_queries_offer(&(struct op_queries){ .items = query, .count = 1 },
						code));
	return NULL;
}

static struct op_error *offer_table(Elf *elf, Elf_Scn *section, const GElf_Shdr *header,
				    struct op_named_code *code, struct op_queries *queries)
{
	GElf_Ehdr file;
	const struct op_arch *arch =
		op_arch_of_elf(gelf_getehdr(elf, &file) ? file.e_machine : EM_NONE);
	Elf_Data *data = elf_getdata(section, NULL);
	GElf_Sym symbol;
	for (int i = 0; data && gelf_getsym(data, i, &symbol); i++, code->ordinal++) {
		const int type = GELF_ST_TYPE(symbol.st_info);
		code->name = elf_strptr(elf, header->sh_link, symbol.st_name);
		code->size = symbol.st_size;
		if ((type == STT_FUNC || type == STT_GNU_IFUNC) && symbol.st_shndx != SHN_UNDEF &&
		    symbol.st_shndx != SHN_ABS && code->name &&
		    file_offset_of(elf, op_arch_code_address(arch, symbol.st_value), &code->start))
			OP_TRY(offer(queries, code));
	}
	return NULL;
}

static bool vaddr_of(Elf *elf, uint64_t offset, uint64_t *vaddr)
{
	GElf_Phdr segment;
	for (int i = 0; gelf_getphdr(elf, i, &segment); i++)
		if (segment.p_type == PT_LOAD && (segment.p_flags & PF_X) &&
		    offset - segment.p_offset < segment.p_filesz) {
			*vaddr = offset - segment.p_offset + segment.p_vaddr;
			return true;
		}
	return false;
}

static struct op_error *offer_go_functions(Elf *elf, struct op_cursor contents, uint64_t ordinal,
					   struct op_queries *queries)
{
	OP_SCOPED(op_go_table) table = NULL;
	OP_TRY(op_go_table_open(contents.at, contents.left, &table));
	if (!table)
		return NULL;
	OP_VEC_EACH(query, queries) {
		uint64_t vaddr;
		struct op_go_function function;
		if (query->answer || !vaddr_of(elf, query->address, &vaddr) ||
		    !op_go_table_function_at(table, vaddr, &function))
			continue;
		OP_TRY(offer(queries, &(struct op_named_code){ .name = function.name,
							       .start = query->address -
									(vaddr - function.vaddr),
							       .size = function.size,
							       .ordinal = ordinal++ }));
	}
	return NULL;
}

/* The file is mapped, since only a few pages of a large table are needed. */
static struct op_error *offer_go_table(Elf *elf, int fd, uint64_t ordinal,
				       struct op_queries *queries)
{
	struct stat status;
	const size_t size = fstat(fd, &status) ? 0 : (size_t)status.st_size;
	void *bytes = mmap(NULL, size, PROT_READ, MAP_PRIVATE, fd, 0);
	if (bytes == MAP_FAILED)
		return NULL;
	struct op_error *err =
		offer_go_functions(elf, op_cursor_over(bytes, size, false), ordinal, queries);
	munmap(bytes, size);
	return err;
}

struct op_error *op_read_elf_functions(int fd, struct op_cursor contents,
				       struct op_queries *queries)
{
	static const uint32_t tables[] = { SHT_SYMTAB, SHT_DYNSYM };
	elf_version(EV_CURRENT);
	Elf *elf = contents.left ? elf_memory((char *)contents.at, contents.left)
				 : elf_begin(fd, ELF_C_READ, NULL);
	struct op_named_code code = { 0 };
	struct op_error *err = NULL;
	for (size_t i = 0; elf && i < OP_COUNT_OF(tables); i++) {
		GElf_Shdr header;
		for (Elf_Scn *section = NULL; !err && (section = elf_nextscn(elf, section));)
			if (gelf_getshdr(section, &header) && header.sh_type == tables[i])
				err = offer_table(elf, section, &header, &code, queries);
	}
	if (elf && !err)
		err = contents.left ? offer_go_functions(elf, contents, code.ordinal, queries)
				    : offer_go_table(elf, fd, code.ordinal, queries);
	elf_end(elf);
	return err;
}
