#include "pp/import/file/simpleperf.h"

#include <inttypes.h>
#include <sys/mman.h>

/* simpleperf's mark on a method that Android's runtime compiled. */
#define PROT_JIT_SYMFILE 0x4000

struct op_error *op_simpleperf_read_meta_info(struct op_simpleperf *simpleperf,
					      struct op_cursor *in, struct op_recording *recording)
{
	simpleperf->is_recorder = true;
	simpleperf->return_shift =
		op_arch_of_uname(recording->architecture)->instruction_alignment == 1 ? 1 : 2;
	while (in->left && *in->at) { /* zeroes may pad the end */
		const char *key = op_cursor_string(in);
		const char *value = op_cursor_string(in);
		if (!strcmp(key, "simpleperf_version")) {
			free(recording->recorder);
			recording->recorder = op_text_format("simpleperf %s", value);
		} else if (!strcmp(key, "trace_offcpu")) {
			simpleperf->traces_off_cpu = !strcmp(value, "true");
		} else if (!strcmp(key, "record_stat")) {
			const char *lost = strstr(value, "userspace_lost_samples=");
			simpleperf->dropped_samples =
				lost ? strtoull(strchr(lost, '=') + 1, NULL, 10) : 0;
		} else if (!strcmp(key, "event_type_info")) {
			OP_TRY(op_strings_split(&simpleperf->event_types, value, '\n'));
		}
	}
	return NULL;
}

bool op_simpleperf_event_name(const struct op_simpleperf *simpleperf,
			      const struct op_perf_attr *attr, struct op_buffer *name)
{
	char ending[48];
	OP_SET_TEXT(ending, ",%" PRIu32 ",%" PRIu64, attr->type, attr->config);
	const bool kernel = !(attr->flags & OP_PERF_EXCLUDE_KERNEL);
	const bool user = !(attr->flags & OP_PERF_EXCLUDE_USER);
	OP_VEC_EACH(type, &simpleperf->event_types)
		if (op_text_ends_with(*type, ending)) {
			op_buffer_append(name, *type, strlen(*type) - strlen(ending));
			if (kernel != user)
				op_buffer_printf(name, ":%c", user ? 'u' : 'k');
			return true;
		}
	return false;
}

/* Android's programs have no extension, and its libraries and compiled Java all have one. */
static bool may_be_program(const char *path)
{
	static const char *const others[] = { ".so", ".oat", ".odex", ".apk", ".jar", ".dex" };
	for (size_t i = 0; i < OP_COUNT_OF(others); i++)
		if (op_text_ends_with(path, others[i]))
			return false;
	return path[0] == '/' && path[1] != '/' && !strstr(path, ".so.") &&
	       !op_text_starts_with(path, "/memfd:") && !op_text_starts_with(path, "/dev/");
}

void op_simpleperf_adapt_mapping(struct op_simpleperf *simpleperf, struct op_perf_decoded *decoded)
{
	struct op_record *record = &decoded->record;
	struct op_mapping_record *mapping = &record->mapping;
	if (decoded->protection & PROT_JIT_SYMFILE)
		op_simpleperf_symbols_map_method(&simpleperf->symbols, mapping);
	mapping->not_program = !(decoded->protection & PROT_EXEC);
	if (mapping->not_program || mapping->file.inode || mapping->file.build_id_size)
		return;

	/* A running process is listed by address and without inodes, which the engine would take
	 * for a series of unannounced execs. The program lies below the dynamic linker. */
	mapping->not_program =
		simpleperf->described_pid == record->pid || !may_be_program(mapping->path);
	if (!mapping->not_program)
		simpleperf->described_pid = record->pid;
}

void op_simpleperf_restore_chain(const struct op_simpleperf *simpleperf, uint64_t *chain,
				 uint32_t length)
{
	for (uint32_t i = 1; i < length; i++)
		if (chain[i] < OP_CHAIN_FIRST_MARKER - 2 && chain[i - 1] < OP_CHAIN_FIRST_MARKER)
			chain[i] += simpleperf->return_shift;
}
