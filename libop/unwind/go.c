#include "libop/unwind/go.h"

#include <gelf.h>

#include "libop/base/text.h"

static bool switches_stacks(const char *name)
{
	static const char prefix[] = "runtime.";
	static const char *const functions[] = {
		"asmcgocall",          "callCgoMmap", "callCgoMunmap", "callCgoSigaction",
		"cgocallback",         "clone",       "gogo",          "mcall",
		"morestack",           "nanotime1",   "rt0_go",        "sigfwd",
		"switchToCrashStack0", "systemstack", "vgetrandom1",   "walltime",
		"walltime1",
	};
	if (op_text_starts_with(name, "time.now"))
		return !name[8] || !strcmp(name + 8, ".abi0");
	if (!op_text_starts_with(name, prefix))
		return !strcmp(name, "gogo");
	name += strlen(prefix);
	const size_t length = strlen(name) - (op_text_ends_with(name, ".abi0") ? 5 : 0);
	for (size_t i = 0; i < OP_COUNT_OF(functions); i++)
		if (strlen(functions[i]) == length && !strncmp(name, functions[i], length))
			return true;
	return false;
}

struct op_error *op_go_find_stack_switches(Elf *elf, Elf_Scn *symbols,
					   struct op_vaddr_ranges *ranges)
{
	GElf_Shdr header;
	GElf_Sym symbol;
	Elf_Data *data = gelf_getshdr(symbols, &header) ? elf_getdata(symbols, NULL) : NULL;
	for (int i = 0; data && gelf_getsym(data, i, &symbol); i++) {
		const char *name = elf_strptr(elf, header.sh_link, symbol.st_name);
		const struct op_vaddr_range range = { symbol.st_value,
						      symbol.st_value + symbol.st_size };
		if (name && switches_stacks(name))
			OP_TRY(op_vec_push(ranges, range));
	}
	return NULL;
}
