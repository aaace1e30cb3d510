/* Whatever parses as an event must print as text that parses to the same, and must resolve. */
#include "libop/base/text.h"
#include "libop/events/spec.h"

static void try_spec(const struct op_machine *machine, const char *text,
		     const struct op_spec_rules *rules)
{
	struct op_spec spec;
	OP_SCOPED(op_error) err = op_spec_parse(machine, text, rules, &spec);
	if (err)
		return;
	struct op_encoding encoding;
	if (op_spec_resolve(machine, &spec, 0, &encoding) || !encoding.available)
		abort();
	const struct op_spec_text printed = op_spec_print(&spec);
	if (!rules->counting && (op_spec_parse(machine, printed.text, rules, &spec) ||
				 strcmp(printed.text, op_spec_print(&spec).text) != 0))
		abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
	static struct op_machine *machine;
	if (!machine && op_machine_of_type("arm/armv7-ca5", &machine))
		abort();
	OP_LOCAL(op_buffer) text = { 0 };
	op_buffer_append(&text, bytes, size);
	OP_LOCAL(op_strings) specs = { 0 };
	op_error_free(op_spec_split(&specs, op_buffer_text(&text)));
	const struct op_spec_rules rules = { .frequency_hz = size & 1,
					     .callgraph = size & 2,
					     .counting = size & 4 };
	OP_VEC_EACH(spec, &specs)
		try_spec(machine, *spec, &rules);
	OP_LOCAL(op_cpus) cpus = { 0 };
	op_error_free(op_cpus_parse(&cpus, op_buffer_text(&text)));
	return 0;
}
