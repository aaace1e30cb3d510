#include "pp/symbols/linkage.h"

#include <errno.h>
#include <fcntl.h>
#include <gelf.h>
#include <sys/stat.h>

#include "libop/base/vec.h"

struct symbol {
	const char *name;
	uint64_t vaddr;
	bool local;
};

struct op_linkage {
	Elf *elf;
	OP_VEC(struct symbol) symbols; /* by name, and then address */
};

static int by_name_and_address(const void *left, const void *right)
{
	const struct symbol *a = left;
	const struct symbol *b = right;
	const int order = strcmp(a->name, b->name);
	return order ? order : OP_ORDER(a->vaddr, b->vaddr);
}

static Elf_Scn *find_section(Elf *elf, const char *wanted, GElf_Shdr *header)
{
	size_t names = 0;
	if (elf_getshdrstrndx(elf, &names))
		return NULL;
	for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
		const char *name = gelf_getshdr(section, header)
					   ? elf_strptr(elf, names, header->sh_name)
					   : NULL;
		if (name && !strcmp(name, wanted) && header->sh_type != SHT_NOBITS)
			return section;
	}
	return NULL;
}

static struct op_error *read_symbols(struct op_linkage *linkage)
{
	GElf_Shdr header = { 0 };
	Elf_Scn *section = find_section(linkage->elf, ".symtab", &header);
	Elf_Data *data = section ? elf_getdata(section, NULL) : NULL;
	GElf_Sym raw;
	for (int i = 1; data && gelf_getsym(data, i, &raw); i++) {
		const struct symbol symbol = {
			.name = elf_strptr(linkage->elf, header.sh_link, raw.st_name),
			.vaddr = raw.st_value,
			.local = GELF_ST_BIND(raw.st_info) == STB_LOCAL,
		};
		if (symbol.name && raw.st_shndx != SHN_UNDEF &&
		    GELF_ST_TYPE(raw.st_info) != STT_FILE)
			OP_TRY(op_vec_push(&linkage->symbols, symbol));
	}
	op_vec_sort(&linkage->symbols, by_name_and_address);
	return NULL;
}

struct op_error *op_linkage_open(const char *path, struct op_linkage **out)
{
	OP_AUTO_CLOSE const int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	struct stat status;
	if (fd < 0 || fstat(fd, &status))
		return op_error_sys(errno, "cannot open %s", path);
	OP_SCOPED(op_linkage) linkage = calloc(1, sizeof *linkage);
	if (!linkage)
		return op_error_no_memory();
	if (S_ISREG(status.st_mode) && elf_version(EV_CURRENT) != EV_NONE)
		linkage->elf = elf_begin(fd, ELF_C_READ_MMAP, NULL);
	if (elf_kind(linkage->elf) != ELF_K_ELF || elf_cntl(linkage->elf, ELF_C_FDREAD))
		return op_error_new("%s is not an ELF file", path);
	OP_TRY(read_symbols(linkage));
	*out = OP_MOVE(linkage);
	return NULL;
}

void op_linkage_free(struct op_linkage *linkage)
{
	if (!linkage)
		return;
	elf_end(linkage->elf);
	op_vec_release(&linkage->symbols);
	free(linkage);
}

bool op_linkage_has_section(const struct op_linkage *linkage, const char *name)
{
	GElf_Shdr header;
	return find_section(linkage->elf, name, &header);
}

/* The symbol of this name at a position, or NULL if another name is there. */
static const struct symbol *named_at(const struct op_linkage *linkage, const char *name, size_t at)
{
	return at < linkage->symbols.count && !strcmp(linkage->symbols.items[at].name, name)
		       ? &linkage->symbols.items[at]
		       : NULL;
}

static size_t first_named(const struct op_linkage *linkage, const char *name)
{
	return OP_COUNT_LEADING(at, linkage->symbols.count,
				strcmp(linkage->symbols.items[at].name, name) < 0);
}

bool op_linkage_has_symbol(const struct op_linkage *linkage, const char *name)
{
	return named_at(linkage, name, first_named(linkage, name));
}

uint32_t op_linkage_local_number(const struct op_linkage *linkage, const char *name, uint64_t vaddr)
{
	uint32_t number = 0;
	const struct symbol *symbol = NULL;
	for (size_t at = first_named(linkage, name); (symbol = named_at(linkage, name, at)); at++) {
		number += symbol->local;
		if (symbol->local && symbol->vaddr == vaddr)
			return number;
	}
	return 0;
}

struct op_error *op_linkage_pointer_targets(const struct op_linkage *linkage,
					    struct op_vaddrs *targets)
{
	GElf_Shdr header;
	Elf_Scn *section = find_section(linkage->elf, ".rela.dyn", &header);
	Elf_Data *data = section ? elf_getdata(section, NULL) : NULL;
	GElf_Rela raw;
	for (int i = 0; data && gelf_getrela(data, i, &raw); i++)
		if (!GELF_R_SYM(raw.r_info))
			OP_TRY(op_vec_push(targets, (uint64_t)raw.r_addend));
	return NULL;
}
