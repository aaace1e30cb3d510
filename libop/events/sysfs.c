#include "libop/events/sysfs.h"

#include <dirent.h>
#include <errno.h>
#include <limits.h>

#include "libop/base/file.h"

#define DEVICES "%s/sys/bus/event_source/devices"

enum {
	LINE_BYTES = 512
};

static const char *const config_names[] = { "config", "config1", "config2" };

struct pmu {
	const char *root;
	const char *name;
};

static bool read_line(struct pmu pmu, const char *dir, const char *file, char line[LINE_BYTES])
{
	char path[PATH_MAX];
	OP_SET_TEXT(path, DEVICES "/%s/%s%s", pmu.root, pmu.name, dir, file);
	return op_file_first_line(path, line, LINE_BYTES);
}

bool op_sysfs_list(const char *root, const char *pmu, struct op_strings *names)
{
	char path[PATH_MAX];
	OP_SET_TEXT(path, DEVICES "/%s%s", root, pmu ? pmu : "", pmu ? "/events" : "");
	DIR *dir = opendir(path);
	if (!dir)
		return false;
	OP_SCOPED(op_error) err = NULL;
	/* NAME.scale and NAME.unit are not events. */
	for (const struct dirent *entry; !err && (entry = readdir(dir));)
		if (entry->d_name[0] != '.' && !(pmu && strchr(entry->d_name, '.')))
			err = op_strings_add(names, entry->d_name);
	closedir(dir);
	op_strings_sort_from(names, 0);
	return !err;
}

bool op_sysfs_type(const char *root, const char *pmu, uint32_t *out)
{
	char line[LINE_BYTES];
	uint64_t type;
	if (!read_line((struct pmu){ root, pmu }, "", "type", line) ||
	    !op_text_to_u64(line, 10, &type) || type > UINT32_MAX)
		return false;
	*out = (uint32_t)type;
	return true;
}

bool op_sysfs_cpus(const char *root, const char *pmu, const char *file, struct op_cpus *cpus)
{
	char line[LINE_BYTES];
	if (!read_line((struct pmu){ root, pmu }, "", file, line))
		return false;
	OP_SCOPED(op_error) err = op_cpus_parse(cpus, line);
	return !err;
}

unsigned op_sysfs_most_precise(const char *root, const char *pmu)
{
	char line[LINE_BYTES];
	uint64_t level;
	if (read_line((struct pmu){ root, pmu }, "caps/", "max_precise", line) &&
	    op_text_to_u64(line, 10, &level) && level)
		return (unsigned)OP_MIN(level, 3);
	/* AMD's driver hands a precise event to IBS, or refuses it. */
	uint32_t type;
	return op_sysfs_type(root, "ibs_op", &type) ? 2 : 0;
}

/* Where a term's value goes: format/NAME holds, for one, "config:0-7,32-35". */
struct field {
	size_t config;
	uint64_t bits;
};

static bool find_config(const char *name, size_t *out)
{
	for (*out = 0; *out < OP_COUNT_OF(config_names); ++*out)
		if (!strcmp(name, config_names[*out]))
			return true;
	return false;
}

static bool find_field(struct pmu pmu, const char *name, struct field *out)
{
	out->bits = UINT64_MAX;
	if (find_config(name, &out->config))
		return true;
	char line[LINE_BYTES];
	char *colon = read_line(pmu, "format/", name, line) ? strchr(line, ':') : NULL;
	if (!colon)
		return false;
	*colon = '\0';
	OP_LOCAL(op_cpus) positions = { 0 }; /* bits are listed as CPUs are */
	OP_SCOPED(op_error) err = op_cpus_parse(&positions, colon + 1);
	out->bits = 0;
	OP_VEC_EACH(position, &positions)
		out->bits |= *position < 64 ? UINT64_C(1) << *position : 0;
	return !err && out->bits && find_config(line, &out->config);
}

uint64_t op_sysfs_greatest_code(const char *root, const char *pmu)
{
	struct field field;
	if (!find_field((struct pmu){ root, pmu }, "event", &field))
		return UINT64_MAX;
	return UINT64_MAX >> (64 - __builtin_popcountll(field.bits));
}

static struct op_error *apply_term(struct pmu pmu, char *term, uint64_t configs[3])
{
	uint64_t value = 1;
	char *equals = strchr(term, '=');
	if (equals) {
		*equals = '\0';
		if (!op_text_to_u64(equals + 1, 0, &value))
			return op_error_new("%s of PMU %s needs a number, not '%s'", term, pmu.name,
					    equals + 1);
	}
	struct field field;
	if (!find_field(pmu, term, &field))
		return op_error_suggest(
			op_error_new("PMU %s has no event or term called %s", pmu.name, term),
			"see events/ and format/ in /sys/bus/event_source/devices/%s", pmu.name);
	configs[field.config] &= ~field.bits;
	for (uint64_t bit = 1; bit; bit <<= 1) {
		if (field.bits & bit) {
			configs[field.config] |= value & 1 ? bit : 0;
			value >>= 1;
		}
	}
	return value ? op_error_new("the value of %s is too large for PMU %s", term, pmu.name)
		     : NULL;
}

/* An event's file holds terms. Those marked "?" are left for the user to give. */
static struct op_error *apply_event(struct pmu pmu, const char *definition, const char *given,
				    uint64_t configs[3])
{
	OP_LOCAL(op_strings) terms = { 0 };
	OP_TRY(op_strings_split(&terms, definition, ','));
	OP_VEC_EACH(term, &terms) {
		if (!op_text_ends_with(*term, "=?")) {
			OP_TRY(apply_term(pmu, *term, configs));
			continue;
		}
		(*term)[strlen(*term) - 1] = '\0';
		if (!strstr(given, *term))
			return op_error_new("%s/%s/ also needs %sNUMBER", pmu.name, given, *term);
	}
	return NULL;
}

struct op_error *op_sysfs_encode(const char *root, const char *pmu_name, const char *terms,
				 uint64_t configs[3])
{
	const struct pmu pmu = { root, pmu_name };
	OP_LOCAL(op_strings) list = { 0 };
	OP_TRY(op_strings_split(&list, terms, ','));
	if (!list.count)
		return op_error_new("%s// names no event", pmu_name);
	OP_VEC_EACH(term, &list) {
		char definition[LINE_BYTES];
		if (read_line(pmu, "events/", *term, definition))
			OP_TRY(apply_event(pmu, definition, terms, configs));
		else
			OP_TRY(apply_term(pmu, *term, configs));
	}
	return NULL;
}
