#include "libop/events/match.h"

#include <fnmatch.h>
#include <stdio.h>
#include <strings.h>

#include "libop/events/table.h"

/* What is known of the core whose table is wanted. */
struct core {
	const struct op_cpuinfo *info;
	struct op_core_id id;
	const char *pmu;
};

static bool is_code(const char *word, uint32_t expected)
{
	uint64_t code;
	return word && op_event_table_code(word, &code) && code == expected;
}

static enum op_table_match_strength match_part(struct op_core_id id, char *rest)
{
	if (!id.known || !is_code(op_table_text_word(&rest), id.implementer))
		return OP_MATCH_NONE;
	while (*rest)
		if (is_code(op_table_text_word(&rest), id.part))
			return OP_MATCH_PART;
	return OP_MATCH_NONE;
}

static enum op_table_match_strength match_cpuinfo(const struct op_cpuinfo *info, char *rest)
{
	char *colon = strchr(rest, ':');
	if (!colon)
		return OP_MATCH_NONE;
	const char *pattern = colon + 1 + strspn(colon + 1, " \t");
	while (colon > rest && strchr(" \t", colon[-1]))
		colon--;
	*colon = '\0';
	const char *value = op_cpuinfo_value(info, rest);
	return value && !fnmatch(pattern, value, FNM_CASEFOLD) ? OP_MATCH_CPUINFO : OP_MATCH_NONE;
}

/* Other lines are not checked here: a table is read in full only once it is chosen. */
static struct op_error *consider(const struct core *core, const char *name, bool builtin,
				 struct op_table_match *best)
{
	OP_LOCAL(op_table_text) file = { 0 };
	OP_TRY(op_table_text_open(name, builtin, &file));
	for (char *line; (line = op_table_text_line(&file));) {
		const char *keyword = op_table_text_word(&line);
		enum op_table_match_strength strength = OP_MATCH_NONE;
		if (!strcasecmp(keyword, "part"))
			strength = match_part(core->id, line);
		else if (!strcasecmp(keyword, "pmu") && *core->pmu &&
			 !fnmatch(line, core->pmu, FNM_CASEFOLD))
			strength = strchr(line, '*') ? OP_MATCH_PMU_PATTERN : OP_MATCH_PMU;
		else if (!strcasecmp(keyword, "cpuinfo"))
			strength = match_cpuinfo(core->info, line);
		else if (builtin && !strcmp(keyword, "event"))
			break; /* built-in tables have their match lines before any event */
		if (strength <= best->strength)
			continue;
		if (strlen(name) >= sizeof best->table)
			return op_error_suggest(op_error_new("the name %s is too long", name),
						"rename %s", file.label);
		best->strength = strength;
		OP_SET_TEXT(best->table, "%s", name);
	}
	return NULL;
}

struct op_error *op_table_match_find(const struct op_cpuinfo *info, struct op_core_id id,
				     const char *pmu, struct op_table_match *out)
{
	const struct core core = { info, id, pmu };
	struct op_table_match best = { .table = "generic" };
	OP_LOCAL(op_strings) users = { 0 };
	OP_TRY(op_table_text_user_names(&users));
	OP_VEC_EACH(name, &users)
		OP_TRY(consider(&core, *name, false, &best));
	for (const struct op_builtin_table *table = op_builtin_tables; table->name; table++)
		OP_TRY(consider(&core, table->name, true, &best));
	*out = best;
	return NULL;
}
