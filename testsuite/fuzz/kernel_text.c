/* What the kernel writes, with names that any user or module chooses: a process's maps, stat,
 * status and cgroups, kallsyms, and tracepoints' formats. A copy of kallsyms may also come from
 * another machine. */
#include "daemon/task/cgroup.h"
#include "libop/kernel/cgroup_list.h"
#include "libop/kernel/kallsyms.h"
#include "libop/kernel/procfs.h"
#include "libop/kernel/trace_format.h"

static void try_as_maps(const uint8_t *bytes, size_t size)
{
	OP_AUTO_FREE char *line = strndup((const char *)bytes, size);
	struct op_maps_line mapping;
	if (line && op_maps_line_parse(line, &mapping) && strlen(mapping.path) > size)
		abort();
}

static void try_as_stat(const uint8_t *bytes, size_t size)
{
	OP_AUTO_FREE char *line = strndup((const char *)bytes, size);
	struct op_process_stat stat;
	if (line && op_process_stat_parse(line, &stat) && !strchr(line, ')'))
		abort();
}

static void try_as_status(const uint8_t *bytes, size_t size)
{
	OP_AUTO_FREE char *text = strndup((const char *)bytes, size);
	struct op_thread_status status;
	if (text && op_thread_status_parse(text, &status) && !strstr(text, status.name))
		abort();
}

static void try_as_cgroups(const uint8_t *bytes, size_t size)
{
	OP_AUTO_FREE char *text = strndup((const char *)bytes, size);
	const struct op_cgroup_list list = op_cgroup_list_parse(text);
	for (int i = 0; i < OP_HIERARCHY_COUNT; i++)
		if (list.paths[i] && (*list.paths[i] != '/' || strlen(list.paths[i]) > size))
			abort();
	struct op_cgroup_name name;
	if (text && op_cgroup_name_parse(text, &name) &&
	    (name.path[0] != '/' || !strstr(text, name.controller)))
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

static void try_as_trace_format(const uint8_t *bytes, size_t size)
{
	OP_AUTO_FREE char *text = strndup((const char *)bytes, size);
	uint64_t id;
	struct op_trace_field field;
	if (text && op_trace_format_id(text, &id) && op_trace_format_field(text, "pid", &field) &&
	    op_trace_field_read(field, op_cursor_over(bytes, size, false)) &&
	    (size_t)field.offset + field.size > size)
		abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
	if (size) {
		try_as_maps(bytes, size);
		try_as_stat(bytes, size);
		try_as_status(bytes, size);
		try_as_cgroups(bytes, size);
		try_as_kallsyms(bytes, size);
		try_as_trace_format(bytes, size);
	}
	return 0;
}
