#include "libop/events/cpuinfo.h"

#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <strings.h>

#include "libop/base/file.h"
#include "libop/base/text.h"

enum {
	MOST_CPUINFO_BYTES = 32 << 20
};

struct op_error *op_cpuinfo_read(const char *root, struct op_cpuinfo *out)
{
	out->root = root;
	OP_AUTO_FREE char *path = op_text_format("%s/proc/cpuinfo", root);
	if (!path)
		return op_error_no_memory();
	OP_SCOPED(op_error) unread = op_file_read(AT_FDCWD, path, MOST_CPUINFO_BYTES, &out->text);
	if (unread || !out->text.size)
		return NULL;

	uint32_t cpu = 0;
	char *state = NULL;
	for (char *line = strtok_r((char *)out->text.bytes, "\n", &state); line;
	     line = strtok_r(NULL, "\n", &state)) {
		char *colon = strchr(line, ':');
		if (!colon)
			continue;
		*colon = '\0';
		const char *key = op_text_trim(line);
		const char *value = op_text_trim(colon + 1);
		uint64_t number;
		if (!strcmp(key, "processor") && op_text_to_u64(value, 10, &number))
			cpu = (uint32_t)number;
		OP_TRY(op_vec_push(&out->lines, (struct op_cpuinfo_line){ key, value, cpu }));
	}
	return NULL;
}

void op_cpuinfo_release(struct op_cpuinfo *info)
{
	op_buffer_release(&info->text);
	op_vec_release(&info->lines);
}

const char *op_cpuinfo_value(const struct op_cpuinfo *info, const char *key)
{
	OP_VEC_EACH(line, &info->lines)
		if (!strcasecmp(line->key, key))
			return line->value;
	return NULL;
}

const char *op_cpuinfo_model(const struct op_cpuinfo *info)
{
	static const char *const keys[] = { "model name", "cpu type", "cpu model", "cpu", "uarch" };
	for (size_t i = 0; i < OP_COUNT_OF(keys); i++) {
		const char *value = op_cpuinfo_value(info, keys[i]);
		if (value && *value)
			return value;
	}
	return NULL;
}

static bool read_cpu_number(const struct op_cpuinfo *info, uint32_t cpu, const char *file,
			    uint64_t *out)
{
	char path[PATH_MAX];
	char line[32];
	OP_SET_TEXT(path, "%s/sys/devices/system/cpu/cpu%" PRIu32 "/%s", info->root, cpu, file);
	return op_file_first_line(path, line, sizeof line) && op_text_to_u64(line, 0, out);
}

static bool listed_number(const struct op_cpuinfo *info, uint32_t cpu, const char *key,
			  uint64_t *out)
{
	OP_VEC_EACH(line, &info->lines)
		if (line->cpu == cpu && !strcmp(line->key, key))
			return op_text_to_u64(line->value, 0, out);
	return false;
}

struct op_core_id op_cpuinfo_id(const struct op_cpuinfo *info, uint32_t cpu)
{
	uint64_t midr;
	if (read_cpu_number(info, cpu, "regs/identification/midr_el1", &midr))
		return (struct op_core_id){ true, (midr >> 24) & 0xff, (midr >> 4) & 0xfff };
	uint64_t implementer;
	uint64_t part;
	if (listed_number(info, cpu, "CPU implementer", &implementer) &&
	    listed_number(info, cpu, "CPU part", &part))
		return (struct op_core_id){ true, (uint32_t)implementer, (uint32_t)part };
	return (struct op_core_id){ 0 };
}

uint32_t op_cpuinfo_speed_khz(const struct op_cpuinfo *info, uint32_t cpu)
{
	uint64_t khz;
	if (read_cpu_number(info, cpu, "cpufreq/cpuinfo_max_freq", &khz) && khz <= UINT32_MAX)
		return (uint32_t)khz;
	const char *text = op_cpuinfo_value(info, "cpu MHz");
	if (!text)
		text = op_cpuinfo_value(info, "clock");
	const double mhz = text ? strtod(text, NULL) : 0;
	return mhz > 0 && mhz < 1e6 ? (uint32_t)(mhz * 1000) : 0;
}
