/* What the kernel writes, with names that any user or module chooses: a process's maps and
 * stat, and kallsyms. A copy of kallsyms may also come from another machine. */
#include "daemon/task/procfs.h"
#include "daemon/task/stat.h"
#include "libop/kernel/kallsyms.h"

static void try_as_maps(const uint8_t *bytes, size_t size)
{
	OP_AUTO_FREE char *line = strndup((const char *)bytes, size);
	struct op_mapping_record mapping;
	if (line && op_procfs_parse_mapping(line, &mapping) && strlen(mapping.path) > size)
		abort();
}

static void try_as_stat(const uint8_t *bytes, size_t size)
{
	OP_AUTO_FREE char *line = strndup((const char *)bytes, size);
	struct op_process_stat stat;
	if (line && op_process_stat_parse(line, &stat) && !strchr(line, ')'))
		abort();
}

static void try_as_kallsyms(const uint8_t *bytes, size_t size)
{
	FILE *file = fmemopen((void *)bytes, size, "r");
	if (!file)
		return;
	OP_AUTO_FREE char *line = NULL;
	size_t capacity = 0;
	for (struct op_kallsym symbol; op_kallsyms_next(file, &line, &capacity, &symbol);)
		if (strlen(symbol.name) + (symbol.module ? strlen(symbol.module) : 0) > size)
			abort();
	(void)fclose(file);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
	if (size) {
		try_as_maps(bytes, size);
		try_as_stat(bytes, size);
		try_as_kallsyms(bytes, size);
	}
	return 0;
}
