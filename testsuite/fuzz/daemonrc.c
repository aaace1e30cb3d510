/* Whatever parses as a daemonrc must be written back as text that means the same. */
#include "libop/control/daemonrc.h"

static bool rewrite(const struct op_buffer *text, struct op_buffer *out, size_t *warning_count)
{
	OP_LOCAL(op_settings) settings = { 0 };
	OP_LOCAL(op_strings) warnings = { 0 };
	OP_SCOPED(op_error) err = op_settings_init(&settings);
	if (!err)
		err = op_daemonrc_parse(text, "daemonrc", &settings, &warnings);
	if (!err)
		err = op_daemonrc_format(&settings, out);
	*warning_count = warnings.count;
	return !err;
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
	OP_LOCAL(op_buffer) input = { 0 };
	OP_LOCAL(op_buffer) once = { 0 };
	OP_LOCAL(op_buffer) twice = { 0 };
	op_buffer_append(&input, bytes, size);
	size_t warning_count;
	if (!rewrite(&input, &once, &warning_count))
		return 0;
	if (!rewrite(&once, &twice, &warning_count) || warning_count ||
	    strcmp(op_buffer_text(&once), op_buffer_text(&twice)))
		abort();
	return 0;
}
