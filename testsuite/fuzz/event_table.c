/* Any file in $OPROFILE_EVENTS_DIR is refused, or else can be matched, listed and used. */
#include <stdio.h>

#include "libop/events/list.h"
#include "libop/events/match.h"

static char dir[] = "/tmp/op-fuzz.XXXXXX";
static char path[sizeof dir + sizeof "/mine"];

static void clean_up(void)
{
	(void)remove(path);
	(void)remove(dir);
}

static void write_table(const uint8_t *bytes, size_t size)
{
	if (!path[0]) {
		if (!mkdtemp(dir) || setenv("OPROFILE_EVENTS_DIR", dir, 1) || atexit(clean_up))
			abort();
		(void)snprintf(path, sizeof path, "%s/mine", dir);
	}
	(void)remove(path); /* ext4 flushes a file that is truncated and rewritten */
	FILE *file = fopen(path, "w");
	if (!file || fwrite(bytes, 1, size, file) != size || fclose(file))
		abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
	write_table(bytes, size);
	struct op_table_match match;
	op_error_free(op_table_match_find(&(struct op_cpuinfo){ 0 },
					  (struct op_core_id){ true, 0x42, 0x100 }, "cpu", &match));
	OP_SCOPED(op_machine) machine = NULL;
	OP_SCOPED(op_error) err = op_machine_of_type("mine", &machine);
	if (err)
		return 0;
	OP_LOCAL(op_buffer) list = { 0 };
	const struct op_spec spec = op_spec_default(machine, &(struct op_spec_rules){ 0 });
	struct op_encoding encoding;
	if (op_events_list(machine, &list) || op_spec_resolve(machine, &spec, 0, &encoding) ||
	    !encoding.available)
		abort();
	return 0;
}
