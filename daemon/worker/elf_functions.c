#include "daemon/worker/elf_functions.h"

#include <gelf.h>

#include "libop/arch/arch.h"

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

struct op_error *op_read_elf_functions(int fd, struct op_queries *queries)
{
	static const uint32_t tables[] = { SHT_SYMTAB, SHT_DYNSYM };
	elf_version(EV_CURRENT);
	Elf *elf = elf_begin(fd, ELF_C_READ, NULL);
	struct op_named_code code = { 0 };
	struct op_error *err = NULL;
	for (size_t i = 0; elf && i < OP_COUNT_OF(tables); i++) {
		GElf_Shdr header;
		for (Elf_Scn *section = NULL; !err && (section = elf_nextscn(elf, section));)
			if (gelf_getshdr(section, &header) && header.sh_type == tables[i])
				err = offer_table(elf, section, &header, &code, queries);
	}
	elf_end(elf);
	return err;
}
