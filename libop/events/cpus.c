#include "libop/events/cpus.h"

#include <ctype.h>
#include <fcntl.h>
#include <inttypes.h>

#include "libop/base/file.h"
#include "libop/base/text.h"

enum {
	MOST_LIST_BYTES = 1 << 20
};

void op_cpus_release(struct op_cpus *cpus)
{
	op_vec_release(cpus);
}

/* Where cpu is, or would go. */
static size_t position_of(const struct op_cpus *cpus, uint32_t cpu)
{
	return OP_COUNT_LEADING(at, cpus->count, cpus->items[at] < cpu);
}

bool op_cpus_contain(const struct op_cpus *cpus, uint32_t cpu)
{
	const size_t at = position_of(cpus, cpu);
	return at < cpus->count && cpus->items[at] == cpu;
}

struct op_error *op_cpus_add(struct op_cpus *cpus, uint32_t cpu)
{
	if (op_cpus_contain(cpus, cpu))
		return NULL;
	const size_t at = position_of(cpus, cpu);
	OP_TRY(op_vec_reserve(cpus, 1));
	op_vec_splice(cpus, at, 0, 1);
	cpus->items[at] = cpu;
	return NULL;
}

static bool take_cpu(const char **at, uint32_t *cpu)
{
	if (!isdigit((unsigned char)**at))
		return false;
	char *end;
	const unsigned long value = strtoul(*at, &end, 10);
	*at = end;
	*cpu = (uint32_t)value;
	return value < OP_CPU_LIMIT;
}

static bool take_range(const char **at, uint32_t *first, uint32_t *last)
{
	if (!take_cpu(at, first))
		return false;
	*last = *first;
	if (**at != '-')
		return true;
	++*at;
	return take_cpu(at, last) && *last >= *first;
}

struct op_error *op_cpus_parse(struct op_cpus *cpus, const char *text)
{
	static const char separators[] = ", \t\n";
	for (const char *at = text; *(at += strspn(at, separators));) {
		uint32_t first;
		uint32_t last;
		if (!take_range(&at, &first, &last))
			return op_error_suggest(op_error_new("'%s' is not a list of CPUs", text),
						"write numbers and ranges, such as 0-3,8");
		for (uint32_t cpu = first; cpu <= last; cpu++)
			OP_TRY(op_cpus_add(cpus, cpu));
	}
	return NULL;
}

void op_cpus_print(const struct op_cpus *cpus, struct op_buffer *out)
{
	for (size_t first = 0, last = 0; first < cpus->count; first = ++last) {
		while (last + 1 < cpus->count && cpus->items[last + 1] == cpus->items[last] + 1)
			last++;
		op_buffer_printf(out, "%s%" PRIu32, first ? "," : "", cpus->items[first]);
		if (last > first)
			op_buffer_printf(out, "-%" PRIu32, cpus->items[last]);
	}
}

static bool read_under(const char *root, const char *name, struct op_buffer *text)
{
	OP_AUTO_FREE char *path = op_text_format("%s%s", root, name);
	if (!path)
		return false;
	OP_SCOPED(op_error) err = op_file_read(AT_FDCWD, path, MOST_LIST_BYTES, text);
	return !err;
}

struct op_error *op_cpus_online(const char *root, struct op_cpus *cpus)
{
	cpus->count = 0;
	OP_LOCAL(op_buffer) list = { 0 };
	if (read_under(root, "/sys/devices/system/cpu/online", &list))
		op_error_free(op_cpus_parse(cpus, op_buffer_text(&list)));

	OP_LOCAL(op_buffer) stat = { 0 };
	if (!cpus->count && read_under(root, "/proc/stat", &stat)) {
		for (const char *at = op_buffer_text(&stat); (at = strstr(at, "\ncpu"));) {
			at += strlen("\ncpu");
			uint32_t cpu;
			if (take_cpu(&at, &cpu))
				OP_TRY(op_cpus_add(cpus, cpu));
		}
	}
	return cpus->count ? NULL : op_cpus_add(cpus, 0);
}
