#include "pp/formats/format.h"

#include <ctype.h>

static const struct op_format *const formats[] = {
	/* clang-format off */
	&op_format_bolt,
	&op_format_bolt_preagg,
	&op_format_llvm,
	&op_format_gcc,
	&op_format_folded,
	&op_format_pprof,
	&op_format_callgrind,
	/* clang-format on */
};

void op_format_list(struct op_buffer *out)
{
	for (size_t i = 0; i < OP_COUNT_OF(formats); i++)
		op_buffer_printf(out, "%s%s", i ? "|" : "", formats[i]->name);
}

struct op_error *op_format_find(const char *name, const struct op_format **out)
{
	for (size_t i = 0; name && i < OP_COUNT_OF(formats); i++) {
		if (!strcmp(name, formats[i]->name)) {
			*out = formats[i];
			return NULL;
		}
	}
	OP_LOCAL(op_buffer) names = { 0 };
	op_format_list(&names);
	return op_error_suggest(name ? op_error_new("there is no format called \"%s\"", name)
				     : op_error_new("no format was chosen"),
				"use --format=%s", op_buffer_text(&names));
}

void op_command_word(struct op_buffer *command, const char *before, const char *word)
{
	bool plain = *word;
	for (const char *at = word; *at; at++)
		plain &= isalnum((unsigned char)*at) || strchr("_-+./,:@", *at);
	op_buffer_printf(command, "%s%s", before, plain ? "" : "'");
	for (; *word; word++) {
		if (*word == '\'')
			op_buffer_printf(command, "'\\''");
		else
			op_buffer_u8(command, (uint8_t)*word);
	}
	op_buffer_printf(command, "%s", plain ? "" : "'");
}
